"""One job of a comparison: fit a model to some rows, and score it on others."""

import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.exceptions import ConvergenceWarning

from bayesmlp.evaluation.arguments import Table, Target
from bayesmlp.evaluation.baselines.base import Baseline
from bayesmlp.evaluation.censoring import imputed, split_limits
from bayesmlp.families import Classification, Family, Regression
from bayesmlp.features.encoder import TableEncoder, TableWarning
from bayesmlp.features.rows import take


@dataclass(frozen=True)
class Fold:
    """All that a worker needs. With `details` it also returns predictions, and a report."""

    family: type[Family]
    estimator: BaseEstimator
    X: Table
    y: Target
    train: np.ndarray
    test: np.ndarray
    model_files: dict[str, bytes]
    details: bool = False
    roles: dict[str, object] = field(default_factory=dict)
    """The arguments of the table's encoder: columns with a role, and codes for missing."""
    scored: Target | None = None
    """y as `Family.scored` gives it, if that differs."""
    measured: Target | None = None
    """y with each cell that any model would give a probability written as a limit, if any is."""


def final_step(estimator: BaseEstimator) -> BaseEstimator:
    """A pipeline's last step, or the estimator itself."""
    return estimator[-1] if hasattr(estimator, "steps") else estimator


def family_of(estimator: BaseEstimator) -> type[Family]:
    """The kind of outcome that one of our estimators, or of scikit-learn's, predicts."""
    usual = Classification if is_classifier(estimator) else Regression
    return getattr(final_step(estimator), "_family", usual)


def prepare(estimator: BaseEstimator, seed: int) -> tuple[BaseEstimator, dict[str, bytes]]:
    """A quiet, seeded copy of `estimator`, and the present content of its model files."""
    copy, model_files = clone(estimator), {}
    for name, value in copy.get_params().items():
        setting = name.rpartition("__")[2]
        if setting == "progressbar":
            copy.set_params(**{name: False})
        elif setting == "random_state" and value is None:
            copy.set_params(**{name: seed})
        elif setting == "model_file" and value is not None:
            path = Path(value).expanduser()
            if not path.is_file():
                raise ValueError(f"The model file {path} does not exist. Check its path.")
            model_files[name] = path.read_bytes()
    return copy, model_files


def run_fold(fold: Fold) -> dict[str, Any]:
    """Fit and score, and return plain values: `scores`, `warnings`, and any details."""
    X_train, X_test = take(fold.X, fold.train), take(fold.X, fold.test)
    y_train, y_test = take(fold.y, fold.train), take(fold.y, fold.test)
    scored = fold.y if fold.scored is None else fold.scored
    seen, unseen = take(scored, fold.train), take(scored, fold.test)
    with _with_model_files(fold) as model, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        if isinstance(model, Baseline):
            (X_train, X_test), y_train = _encoded(fold, X_train, X_test), seen
        ours = hasattr(final_step(model), "_family")
        model.fit(X_train, y_train if ours else _without_limits(fold, y_train))
        result: dict[str, Any] = {"scores": score_model(fold.family, model, X_test, unseen, seen)}
        if fold.measured is not None and "log_density" in result["scores"]:
            logs = fold.family.scoring.log_densities(model, X_test, take(fold.measured, fold.test))
            result["scores"]["log_density"] = np.nan if logs is None else float(np.mean(logs))
        if fold.details:
            result["predictions"] = getattr(model, "predict_proba", model.predict)(X_test).tolist()
            result["classes"] = np.asarray(getattr(model, "classes_", [])).tolist()
            if hasattr(model, "convergence_"):
                result["report"] = model.report(None, X_test, y_test).html
    # Convergence is in the scores, and rare categories are bound to be missed by some folds.
    result["warnings"] = [
        str(warning.message)
        for warning in caught
        if issubclass(warning.category, UserWarning)
        and not issubclass(warning.category, ConvergenceWarning | TableWarning)
    ]
    return result


def _without_limits(fold: Fold, y: Target) -> Target:
    """The training target for a model that takes only values."""
    if fold.family is not Regression or not split_limits(y)[1].any():
        return y
    X = TableEncoder(**fold.roles).fit_transform(take(fold.X, fold.train))
    return imputed(y, X, log=getattr(fold.estimator, "target_transform", None) == "log")


def _encoded(fold: Fold, *tables: Table) -> list[np.ndarray]:
    """Arrays for a baseline. It sees groups as categories, and an extra if it takes one."""
    encoder, arrays = TableEncoder(**fold.roles).fit(tables[0]), []
    for table in tables:
        columns, extras = [encoder.transform(table)], encoder.extras(table)
        for number, groups in enumerate(encoder.roles_.groups.values()):
            codes = extras["groups"].reshape(len(table), -1)[:, number]
            columns.append(codes[:, None] == np.arange(len(groups)))
        if fold.estimator.takes:
            columns.append(extras.get(fold.estimator.takes, np.ones(len(table))))
        arrays.append(np.column_stack(columns))
    return arrays


def score_model(
    family: type[Family], model: BaseEstimator, X: Table, y: Target, y_train: Target
) -> dict[str, float]:
    """Every score that a fitted model allows on the rows `X` and `y`, and its convergence."""
    scores = family.scoring.scores(model, X, y, y_train)
    run = getattr(final_step(model), "convergence_", None)
    if run is not None and run.approximate:
        scores["approximate"] = 1.0
    elif run is not None:
        names = ("converged", "max_rhat", "min_ess", "acceptance")
        scores |= {name: float(getattr(run, name)) for name in names}
    return scores


@contextmanager
def _with_model_files(fold: Fold) -> Iterator[BaseEstimator]:
    """A fresh estimator whose model files read as they did when the run began.

    A worker on another machine may not have them, and the user may have edited them since.
    """
    model = clone(fold.estimator)
    with tempfile.TemporaryDirectory() as folder:
        for name, content in fold.model_files.items():
            path = Path(model.get_params()[name]).expanduser()
            if not path.is_file() or path.read_bytes() != content:
                copy = Path(folder, name, path.name)
                copy.parent.mkdir()
                copy.write_bytes(content)
                model.set_params(**{name: str(copy)})
        yield model
