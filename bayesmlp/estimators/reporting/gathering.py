"""Gather what the diagnostic report shows from a fitted estimator."""

import re
import warnings
from collections.abc import Callable, Hashable
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.base import BaseEstimator

from bayesmlp.estimators.reporting.about import subject
from bayesmlp.estimators.reporting.rows import predicted, predicted_rows, reweighted
from bayesmlp.estimators.reporting.trends import rare_levels, trends
from bayesmlp.evaluation.arguments import Table, Target
from bayesmlp.evaluation.plots.explanations import has_gains, split_outputs
from bayesmlp.evaluation.report.findings import FEWEST_ROWS, Findings, PredictedRows, ReportParts
from bayesmlp.features.rows import Rows

type Folds = Callable[[], list[tuple[BaseEstimator, Table, np.ndarray, np.ndarray | None]]]
"""Gives estimators, each with training rows that it has not seen and with their positions.

One that has seen them comes with weights (draws, rows), which take each row's own influence out.
"""

# No training row has them, so the page does not name them.
_UNSEEN_LEVELS = re.compile(r" holds .*,(?= not seen in training)", re.DOTALL)
# sigma includes the first, and the variance components give the others in the target's units.
_SHOWN_ELSEWHERE = re.compile(r"sigma_doubt|(group|slope)_sd[_\d]*")
_KNOWN_GROUPS = (
    "These scores are for known groups. A row that is left out still has the rest of its group "
    "in the fit. For new groups, expect worse scores, and measure them with evaluate's groups."
)


def gather(
    estimator: BaseEstimator,
    parts: ReportParts,
    X_test: Table | None = None,
    y_test: Target | None = None,
    folds: Folds | None = None,
    about: Hashable = None,
) -> Findings:
    """Predictions are judged on `X_test` and `y_test` if they are given.

    Otherwise each training row is left out, by the `folds`.
    """
    if (X_test is None) != (y_test is None):
        raise ValueError("Give both X_test and y_test, or neither.")
    # What the estimator warns of, such as a category that is new in the test rows, belongs on
    # the page, where every reader sees it.
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        fit = _gather(estimator, parts, X_test, y_test, folds, about)
    messages = (str(w.message) for w in caught if issubclass(w.category, UserWarning))
    hints = dict.fromkeys(_UNSEEN_LEVELS.sub(" holds levels", message) for message in messages)
    return replace(fit, hints=[*fit.hints, *hints])


def _gather(
    estimator: BaseEstimator,
    parts: ReportParts,
    X_test: Table | None,
    y_test: Target | None,
    folds: Folds | None,
    about: Hashable,
) -> Findings:
    fit, effects = estimator._fitted, estimator._effects
    asked = None if about is None else subject(effects, about, parts.prob)
    X, y = estimator.training_data()
    held_out = None if X_test is None else predicted_rows(estimator, parts, X_test, y_test)
    sampled = fit.sampled_groups
    simulated = sampled["posterior_predictive"]["y"]
    if parts.classes is not None:
        few = simulated.isel(draw=slice(None, None, max(1, simulated.sizes["draw"] // 100)))
        simulated = few.copy(data=parts.classes[few.to_numpy().astype(int)])
    omissions = [asked.omission] if asked and asked.omission else []

    def optional[T](what: str, compute: Callable[[], T]) -> T | None:
        """A user's model file may not allow this part: a flat prior cannot be sampled."""
        try:
            return compute()
        except (ValueError, NotImplementedError) as error:
            omissions.append(f"{what}: {error}")
            return None

    importance, signals = optional("Importance", lambda: estimator.importance(parts.prob)), None
    leading = pd.Index([]) if importance is None else importance.index
    if importance is not None and "inclusion" in (
        first := next(iter(split_outputs(importance).values()))
    ):
        signals, leading = estimator.signals(parts.prob), leading[first["inclusion"] > 0.5]
    elif importance is not None and has_gains(importance):
        leading = first["gain"].sort_values(ascending=False, kind="stable").index
    training = predicted_rows(estimator, parts, X, y)
    found = optional("Left-out scores", folds) if held_out is None and folds else None
    targets = parts.frame(y, list(training.y)).set_axis(training.y.columns, axis=1)
    left_out = _left_out(parts, training, targets, found) if found else None
    count, prob, found_trends = len(leading), parts.prob, None
    if about is not None and count:
        leading = pd.Index([about, *leading.drop(about, errors="ignore")], tupleize_cols=False)
    leading = leading[: 8 if count <= 100 else 3]
    if signals is None and count:
        found_trends = optional("Effects", lambda: trends(effects, list(leading), prob))
    paired = list(leading) if found_trends else []
    pairs = optional("Interactions", lambda: estimator._clear_interactions(paired, prob))
    named = [*leading, *(() if signals is None else signals.attrs["columns"])]
    rare = {column: own for column in named if (own := rare_levels(fit, column))}
    omissions += [_rare_note(rare)] if rare else []
    most = 0 if found_trends is not None else 4 if len(estimator.target_names_) == 1 else 2
    dependence = optional(
        "Partial dependence",
        lambda: [
            estimator._curve(c, prob, list(leading[:most])).drop(index=rare.get(c, []))
            for c in leading[:most]
        ],
    )
    variances = pooled = None
    if "groups" in fit.posterior.blueprint.rows.extras:
        variances = optional("Variance components", lambda: estimator.variance_components(prob))
    if estimator.encoder_.featureless:
        pooled = optional("The pooled mean", lambda: estimator.coefficients(prob))
    some = f"These are the leading {len(leading)} of {count:,} columns. " * (count > len(leading))
    return Findings(
        parts=parts,
        notes=list(estimator.notes_),
        formulas=list(estimator.formulas_),
        kind=estimator.kind_,
        sampling=estimator.convergence_,
        monitored=estimator.monitored_,
        training=training,
        choices=fit.recipe.choices,
        subject=asked,
        chain_means=_chain_means(estimator, X),
        observed=targets,
        left_out=left_out,
        by_folds=len(found or ()) > 1,
        trends=found_trends or [],
        interactions=pairs,
        basis=some + effects.basis,
        signals=signals if signals is None else _unnamed(signals, rare),
        held_out=held_out,
        posterior_predictive=simulated,
        prior_predictive=optional("Prior predictive check", estimator.sample_prior_predictive),
        importance=importance,
        partial_dependence=[frame for frame in dependence or [] if len(frame) > 1],
        uncertainty=optional(
            "Uncertainty", lambda: estimator.uncertainty(X if X_test is None else X_test)
        ),
        dates=estimator._dates(X if X_test is None else X_test),
        parameters=_parameters(sampled["posterior"], parts.tails),
        variances=variances,
        pooled=pooled,
        omissions=omissions,
        hints=[_KNOWN_GROUPS]
        if left_out is not None and "groups" in fit.posterior.blueprint.rows.extras
        else [],
    )


def _chain_means(estimator: BaseEstimator, X: Rows) -> xr.DataArray | None:
    """Draws of some training rows' predictions, of the last output, if the chains disagree."""
    if not estimator.convergence_.chains_disagree:
        return None
    return estimator.sample_mean(X[:: -(-len(X) // 120)]).isel(output=-1, missing_dims="ignore")


def _left_out(
    parts: ReportParts, training: PredictedRows, y: pd.DataFrame, folds: list
) -> PredictedRows:
    with warnings.catch_warnings(action="ignore"):  # a fold's rows may well be unfamiliar to it
        found = [
            predicted(parts, fitted, X, y.iloc[places])
            if weights is None
            else reweighted(parts, fitted, X, training, weights)
            for fitted, X, places, weights in folds
            if len(places)
        ]
    return PredictedRows.joined(found)


def _parameters(posterior: xr.Dataset, tails: list[float]) -> pd.DataFrame | None:
    """The variables that are one number."""
    found = {
        name: [draws.values.mean(), *np.quantile(draws, tails)]
        for name, draws in posterior.items()
        if draws.ndim == 2 and not _SHOWN_ELSEWHERE.fullmatch(str(name))
    }
    return pd.DataFrame(found, ["mean", "lower", "upper"]).T if found else None


def _rare_note(rare: dict[Hashable, list]) -> str:
    counts = ", ".join(f"{len(levels):,} of {column}" for column, levels in rare.items())
    return f"Levels with fewer than {FEWEST_ROWS} rows, which could identify someone: {counts}."


def _unnamed(signals: pd.DataFrame, rare: dict[Hashable, list]) -> pd.DataFrame:
    """A signal's columns, without the names of rare levels."""
    labels = {
        f"{column}: {level}": f"{column}: a rare level"
        for column, levels in rare.items()
        for level in levels
    }
    return signals.rename(index=labels, level="column")
