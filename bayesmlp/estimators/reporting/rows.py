"""What was observed and predicted for some rows, as the report of each kind of outcome takes it."""

from dataclasses import replace
from functools import singledispatch
from typing import cast

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from bayesmlp.evaluation.arguments import Table, Target
from bayesmlp.evaluation.censoring import split_limits
from bayesmlp.evaluation.report.classification import ClassificationParts, OrdinalParts
from bayesmlp.evaluation.report.findings import PredictedRows, ReportParts
from bayesmlp.evaluation.report.regression import BinomialParts, CountParts, RegressionParts
from bayesmlp.evaluation.report.survival import SurvivalParts
from bayesmlp.families import Binomial, Classification, Counts, Family, Ordinal, Survival


@singledispatch
def report_parts(family: Family) -> ReportParts:
    """What the report says and draws of a fit."""
    return RegressionParts()


report_parts.register(Counts, lambda family: CountParts())
report_parts.register(Binomial, lambda family: BinomialParts())
report_parts.register(Classification, lambda family: ClassificationParts(family.classes))
report_parts.register(Ordinal, lambda family: OrdinalParts(family.classes))


@report_parts.register
def _survival_parts(family: Survival) -> ReportParts:
    cause = family.statuses[1] if family.statuses and family.causes > 1 else None
    return SurvivalParts(family.horizon, lambda y: family.scored(y, {})[:, :2], cause)


def predicted_rows(
    estimator: BaseEstimator, parts: ReportParts, X: Table, y: Target | None
) -> PredictedRows:
    """What was observed and what is predicted, once y is checked."""
    names = list(estimator.target_names_)
    if isinstance(y, pd.DataFrame) and set(names) <= set(y.columns):
        y = y[names]
    targets = parts.frame(y, names)
    shape = (np.shape(X)[0] if hasattr(X, "shape") else len(X), len(names))
    if targets.shape != shape:
        raise ValueError(
            f"y_test has shape {targets.shape}. It needs {shape[0]:,} rows, as X_test has, and a "
            f"column for each target: {', '.join(map(str, names))}."
        )
    missing = np.flatnonzero(targets.isna().any(axis=1))
    if len(missing):
        raise ValueError(f"y_test is missing in row {missing[0] + 1}. Leave such rows out.")
    targets.columns = pd.Index(names)
    return predicted(parts, estimator, X, targets)


def extra(parts: ReportParts, estimator: BaseEstimator, X: Table) -> np.ndarray | None:
    """Each row's exposure, trials or entry, if this kind of outcome has one."""
    return None if parts.role is None else estimator._extra(X, *parts.role)


@singledispatch
def predicted(
    parts: ReportParts, estimator: BaseEstimator, X: Table, y: pd.DataFrame
) -> PredictedRows:
    """The same for targets that are in order."""
    interval = np.reshape(estimator.predict_interval(X, prob=parts.prob), (*y.shape, 2))
    values, sides = split_limits(y)
    return PredictedRows(
        pd.DataFrame(values).astype(float),
        np.reshape(estimator.predict(X), y.shape),
        None if np.isnan(interval).all() else interval,
        np.asarray(estimator.log_predictive_density(X, y)),
        extra=extra(parts, estimator, X),
        sides=sides,
    )


@predicted.register
def _predicted_classes(
    parts: ClassificationParts, estimator: BaseEstimator, X: Table, y: pd.DataFrame
) -> PredictedRows:
    return PredictedRows(y, estimator._predict(X))


@predicted.register
def _predicted_times(
    parts: SurvivalParts, estimator: BaseEstimator, X: Table, y: pd.DataFrame
) -> PredictedRows:
    posterior, rows = estimator._posterior, estimator._fitted.rows(X)
    lost, draws = estimator.predict(X)[:, None], posterior.spaced_draws(400)

    def ended(data: dict, _: object) -> np.ndarray:
        return posterior.predictions.incidence(draws, data, parts.times).mean(axis=0).T

    alive = 1 - posterior.by_block(rows, ended, len(parts.times))
    return PredictedRows(y, lost, alive=alive, extra=extra(parts, estimator, X))


def reweighted(
    parts: ReportParts, estimator: BaseEstimator, X: Table, rows: PredictedRows, weights: np.ndarray
) -> PredictedRows:
    """The training rows again, with each row's own `weights` (draws, rows) on the draws."""
    posterior = estimator._posterior
    means = estimator.sample_mean(X).to_numpy().reshape(*weights.shape, -1)
    rows = replace(rows, mean=np.einsum("sr,sro->ro", weights, means), log_density=None)
    if rows.interval is not None:
        simulated = estimator._fitted.sampled_groups["posterior_predictive"]["y"].to_numpy()
        simulated = simulated.reshape(means.shape)
        spread = np.broadcast_to(weights[..., None], simulated.shape)
        ends = np.quantile(simulated, parts.tails, axis=0, weights=spread, method="inverted_cdf")
        rows = replace(rows, interval=np.moveaxis(ends, 0, -1))
    if rows.alive is not None:
        data, incidence = posterior.blueprint.data(X), posterior.predictions.incidence
        ended = [
            np.sum(weights * incidence(posterior.draws, data, time)[:, 0], axis=0)
            for time in cast(SurvivalParts, parts).times[:, None]
        ]
        rows = replace(rows, alive=1 - np.transpose(ended))
    return rows
