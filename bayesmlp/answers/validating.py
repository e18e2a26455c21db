"""Scores with intervals on new rows, for each kind of outcome."""

from collections.abc import Hashable
from typing import cast

import numpy as np
import pandas as pd

from bayesmlp.answers.explaining import described
from bayesmlp.answers.scales import check_time
from bayesmlp.answers.subgroups import as_list, subgroups
from bayesmlp.evaluation import metrics, outcome_metrics
from bayesmlp.evaluation.arguments import Table, Target, check_order
from bayesmlp.evaluation.validation import Scorer, bootstrapped, calibration, risk_scores
from bayesmlp.families import Binomial, Classification, Counts, Ordinal, Regression, Survival
from bayesmlp.families.predictions import SurvivalPredictions
from bayesmlp.features.rows import Rows
from bayesmlp.fit.posterior import Posterior, tail_probabilities
from bayesmlp.fit.result import Fit
from bayesmlp.labels import quote_some, refuse


def validate(
    fit: Fit, X: Table, y: Target, by: Hashable | list[Hashable], time: float | None, prob: float
) -> pd.DataFrame:
    """By score, and by level of `by`: `value`, `lower` and `upper`."""
    posterior, family, splits = fit.posterior, fit.posterior.family, as_list(by)
    tail_probabilities(prob)
    rows = checked_rows(fit, X, y, time)
    meaning = f"on {len(rows):,} rows"
    if isinstance(family, Survival):
        time = family.horizon if time is None else time
        scorer, meaning = (
            _times(posterior, rows, y, time),
            f"{meaning}, at {family.names[0]} = {time:g}",
        )
    elif isinstance(family, Classification):
        scorer = _classes(posterior, family, rows, y)
    else:
        scorer = _numbers(posterior, cast(Regression, family), rows, y, prob)
    units = rows.extras.get("groups", np.arange(len(rows))).reshape(len(rows), -1)[:, 0]
    if any(name in fit.encoder.roles_.groups for name in splits):
        units = np.arange(len(rows))
    levels, subsets, _ = subgroups(fit, splits, X, rows)
    count = int(np.clip(2_000_000 // len(rows) // len(levels), 200, 1000))
    tables = [bootstrapped(scorer, np.flatnonzero(own), units, prob, count) for own in subsets]
    if not splits:
        return described(tables[0], meaning)
    index = pd.MultiIndex.from_tuples(
        [(score, *level) for score in tables[0].index for level in levels], names=["score", *splits]
    )
    values = np.stack(tables, axis=1).reshape(len(index), -1)
    return described(pd.DataFrame(values, index, tables[0].columns), meaning)


def checked_rows(fit: Fit, X: Table, y: Target, time: float | None) -> Rows:
    """New rows, once it is clear that y and `time` go with them."""
    check_order(X=X, y=y)
    rows, family = fit.rows(X), fit.posterior.family
    values, possible = family.encode(y)
    Rows(rows.X, values)  # which refuses unequal lengths
    if family.levels:
        fault = f"The target is none of {quote_some(family.outputs or [], 9)}"
        refuse(y, possible < 0, fault, "Leave those rows out")
    check_time(family, time)
    return rows


def risks(
    posterior: Posterior, rows: Rows, y: Target, time: float | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The outcomes as 0 or 1, their predicted risks, and their weights."""
    family = posterior.family
    if isinstance(family, Survival):
        times = np.array([family.horizon if time is None else time], float)
        observed, risk = _followed(posterior, rows, y, times)
        outcome, weights = outcome_metrics.outcomes_by(observed, times, observed)
        return outcome[:, 0], risk, weights[:, 0]
    if family.levels != 2:
        raise ValueError("A decision curve is for two classes, or for survival.")
    return 1.0 * family.encode(y)[0], posterior.mean(rows)[:, 1], np.ones(len(rows))


def _followed(
    posterior: Posterior, rows: Rows, y: Target, times: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A survival target as the scores take it, and each row's risk by the one time."""
    family, predictions = posterior.family, cast(SurvivalPredictions, posterior.predictions)
    observed = np.asarray(family.scored(y, family.decode_extras(rows.extras)))
    if times[0] > observed[:, 0].max():
        raise ValueError(
            f"These rows are followed only up to {observed[:, 0].max():g}, so they cannot show the "
            f"risk by {times[0]:g}. Give an earlier `time`."
        )
    return observed, posterior.by_block(
        rows,
        lambda data, _: predictions.incidence(posterior.draws, data, times).mean(axis=0)[0],
        30,
    )


def _times(posterior: Posterior, rows: Rows, y: Target, time: float) -> Scorer:
    times, lost = np.array([time], float), posterior.mean(rows)
    observed, risk = _followed(posterior, rows, y, times)

    def scorer(some: np.ndarray) -> dict[str, float]:
        own = observed[some]
        outcome, weights = outcome_metrics.outcomes_by(own, times, own)
        scores = risk_scores(outcome[:, 0], risk[some], weights[:, 0])
        if own[:, 0].max() < time and np.any(own[own[:, 0] == own[:, 0].max(), 1] == 0):
            scores = dict.fromkeys(scores, np.nan)  # nobody here is followed for that long
        return {"concordance": outcome_metrics.concordance(own, lost[some])} | scores

    return scorer


def _classes(posterior: Posterior, family: Classification, rows: Rows, y: Target) -> Scorer:
    codes, proba, classes = family.encode(y)[0], posterior.mean(rows), np.arange(family.levels)

    def scorer(some: np.ndarray) -> dict[str, float]:
        p, ones = proba[some], np.ones(len(some))
        occurred = 1.0 * (codes[some, None] == classes)
        usual = metrics.classification_scores(codes[some], p, classes)
        scores = {name: usual[name] for name in ("auc", "log_loss", "accuracy")}
        if family.levels == 2:
            return scores | risk_scores(occurred[:, 1], p[:, 1], ones)
        scores["brier"] = np.mean(np.sum((occurred - p) ** 2, axis=1))
        if isinstance(family, Ordinal):
            scores["rps"] = outcome_metrics.ranked_probability_score(codes[some], p, classes)
        for label, outcome, risk in zip(family.classes, occurred.T, p.T, strict=True):
            scores |= {
                f"{name} ({label})": v for name, v in calibration(outcome, risk, ones).items()
            }
        return scores

    return scorer


def _numbers(
    posterior: Posterior, family: Regression, rows: Rows, y: Target, prob: float
) -> Scorer:
    family.check_extras(y, rows.extras)
    observed = family.read(y).reshape(len(rows), -1)
    means = posterior.mean(rows).reshape(observed.shape)
    ends = posterior.interval(rows, prob).reshape(*observed.shape, 2)
    densities = posterior.log_density(rows, y)

    def of_output(some: np.ndarray, output: int) -> dict[str, float]:
        seen, mean, (low, high) = observed[some, output], means[some, output], ends[some, output].T
        errors, centred = seen - mean, mean - mean.mean()
        scores = {
            "rmse": np.sqrt(np.mean(errors**2)),
            "mae": np.mean(np.abs(errors)),
            "r2": 1 - np.mean(errors**2) / seen.var(),
            "coverage": np.mean(np.where(np.isnan(low), np.nan, (low <= seen) & (seen <= high))),
        }
        if isinstance(family, Binomial):
            trials = rows.extras["trials"][some]
            outcome, weights = np.repeat([1.0, 0.0], len(some)), np.r_[seen, trials - seen]
            scores["deviance"] = outcome_metrics.binomial_deviance(seen, trials, mean)
            scores |= risk_scores(outcome, np.tile(mean / trials, 2), weights)
        elif isinstance(family, Counts):
            scores["deviance"] = outcome_metrics.poisson_deviance(seen, mean)
        else:
            slope = centred @ seen / (centred @ centred)
            return scores | {"calibration_slope": slope, "calibration_intercept": errors.mean()}
        return scores | {"observed_over_expected": seen.sum() / mean.sum()}

    def scorer(some: np.ndarray) -> dict[str, float]:
        return {
            f"{name} ({target})" if family.names[1:] else name: value
            for output, target in enumerate(family.names)
            for name, value in of_output(some, output).items()
        } | {"log_density": densities[some].mean()}

    return scorer
