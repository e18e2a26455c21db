"""Gather what the diagnostic report shows from a fitted estimator."""

import os
import warnings
from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

import bayesmlp
from bayesmlp.atomic import check_writable, replacing
from bayesmlp.evaluation.findings import PROB, Fit, Predictions, Sampling
from bayesmlp.evaluation.fit_report import fit_report
from bayesmlp.evaluation.report import Report

__all__ = ["write_report"]

FOOTER = f"Made by bayesmlp {bayesmlp.__version__}."


def write_report(
    estimator: Any, path: str | os.PathLike[str] | None, X_test: Any = None, y_test: Any = None
) -> Report:
    """Write the report to `path`, unless that is None, and return it for a notebook to display.

    Predictions are judged on `X_test` and `y_test` if they are given, else on training rows.
    """
    if (X_test is None) != (y_test is None):
        raise ValueError("Give both X_test and y_test, or neither.")
    if path is not None:
        check_writable(path)
    # What the estimator warns of, such as a category that is new in the test rows, belongs on
    # the page, where every reader sees it.
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        fit = _gather(estimator, X_test, y_test)
    hints = dict.fromkeys(str(w.message) for w in caught if issubclass(w.category, UserWarning))
    report = fit_report(replace(fit, hints=list(hints)), footer=FOOTER)
    if path is not None:
        write_page(path, report.html)
    return report


def write_page(path: str | os.PathLike[str], html: str) -> None:
    """Write an HTML page whole or not at all."""
    with replacing(path) as scratch:
        scratch.write_text(html, encoding="utf-8")


def _gather(estimator: Any, X_test: Any, y_test: Any) -> Fit:
    X, y = estimator.training_data()
    held_out = None if X_test is None else _predict(estimator, X_test, y_test)
    classes = estimator.classes_ if is_classifier(estimator) else None
    simulated = estimator.idata_["posterior_predictive"]["y"]
    if classes is not None:
        some = simulated.isel(draw=slice(None, None, max(1, simulated.sizes["draw"] // 100)))
        simulated = some.copy(data=np.asarray(classes)[some.to_numpy().astype(int)])
    omissions: list[str] = []

    def optional(what: str, compute: Callable[[], Any]) -> Any:
        """A user's model file may not allow this part: a flat prior cannot be sampled."""
        try:
            return compute()
        except (ValueError, NotImplementedError) as error:
            omissions.append(f"{what}: {error}")
            return None

    importance = optional("Importance", estimator.importance)
    most = 4 if len(estimator.target_names_) == 1 else 2
    columns = [] if importance is None else importance.index[:most]
    dependence = optional(
        "Partial dependence", lambda: [estimator.partial_dependence(c, prob=PROB) for c in columns]
    )
    run = estimator.convergence_
    return Fit(
        notes=list(estimator.notes_),
        formulas=list(estimator.formulas_),
        sampling=Sampling(**{field.name: getattr(run, field.name) for field in fields(Sampling)}),
        monitored=estimator.monitored_,
        training=_predict(estimator, X, y),
        held_out=held_out,
        classes=classes,
        posterior_predictive=simulated,
        prior_predictive=optional("Prior predictive check", estimator.sample_prior_predictive),
        importance=importance,
        partial_dependence=dependence or [],
        uncertainty=optional(
            "Uncertainty", lambda: estimator.uncertainty(X if X_test is None else X_test)
        ),
        omissions=omissions,
    )


def _predict(estimator: Any, X: Any, y: Any) -> Predictions:
    names = list(estimator.target_names_)
    if isinstance(y, pd.DataFrame) and set(names) <= set(y.columns):
        y = y[names]
    targets = pd.DataFrame(y).reset_index(drop=True)
    mean = estimator.predict_proba(X) if is_classifier(estimator) else estimator.predict(X)
    shape = (len(mean), len(names))
    if targets.shape != shape:
        raise ValueError(
            f"y_test has shape {np.shape(y)}. It needs {shape[0]:,} rows, as X_test has, and a "
            f"column for each target: {', '.join(map(str, names))}."
        )
    missing = np.flatnonzero(targets.isna().any(axis=1))
    if len(missing):
        raise ValueError(f"y_test is missing in row {missing[0] + 1}. Leave such rows out.")
    targets.columns = pd.Index(names)
    if is_classifier(estimator):
        return Predictions(targets, np.asarray(mean))
    return Predictions(
        targets.astype(float),
        np.reshape(mean, shape),
        np.reshape(estimator.predict_interval(X, prob=PROB), (*shape, 2)),
        np.asarray(estimator.log_predictive_density(X, y)),
    )
