"""Scores with intervals on new rows, for each kind of outcome."""

from collections.abc import Hashable
from typing import cast

import numpy as np
import pandas as pd

from bayesmlp.answers.explaining import described
from bayesmlp.answers.subgroups import as_list, subgroups
from bayesmlp.evaluation import metrics, outcome_metrics
from bayesmlp.evaluation.arguments import Table, Target, check_order
from bayesmlp.evaluation.censoring import covered, expected_errors, explained_share, split_limits
from bayesmlp.evaluation.validation import Scorer, bootstrapped, calibration, risk_scores
from bayesmlp.families import Regression, Survival
from bayesmlp.families.predictions import SurvivalPredictions
from bayesmlp.features.rows import Rows
from bayesmlp.fit.posterior import Posterior, tail_probabilities
from bayesmlp.fit.result import Fit
from bayesmlp.labels import quote_some, refuse


def validate(
    fit: Fit,
    X: Table,
    y: Target,
    by: Hashable | list[Hashable],
    time: float | None,
    prob: float,
    positive: Hashable,
) -> pd.DataFrame:
    """By score, and by level of `by`: `value`, `lower` and `upper`."""
    posterior, family, splits = fit.posterior, fit.posterior.family, as_list(by)
    tail_probabilities(prob)
    rows, code = checked_rows(fit, X, y, time), family.positive_code(positive)
    event = family.event(positive)
    meaning = f"on {len(rows):,} rows" + (f", for the risk of {event}" if event else "")
    if time := family.risk_time(time):
        scorer, meaning = (
            _times(posterior, rows, y, time),
            f"{meaning} by {cast(Survival, family).moment(time)}",
        )
    elif family.levels:
        scorer = _classes(posterior, rows, y, code)
    else:
        scorer = _numbers(posterior, rows, y, prob)
    units = rows.extras.get("groups", np.arange(len(rows))).reshape(len(rows), -1)[:, 0]
    groupings = (
        fit.encoder.roles_.groups if fit.encoder.featureless else fit.encoder.roles_.groupings
    )
    if any(name in groupings for name in splits):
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
    family.risk_time(time)
    return rows


def risks(
    posterior: Posterior, rows: Rows, y: Target, time: float | None, positive: Hashable
) -> tuple[np.ndarray, np.ndarray, np.ndarray, str]:
    """The outcomes as 0 or 1, their predicted risks, their weights, and the event in words."""
    family, code = posterior.family, posterior.family.positive_code(positive)
    if time := family.risk_time(time):
        observed, risk = _followed(posterior, rows, y, time)
        outcome, weights = outcome_metrics.outcomes_by(observed, time)
        return outcome, risk, weights, f"{family.event()} by {cast(Survival, family).moment(time)}"
    if code is None:
        raise ValueError("A decision curve is for two classes, a `positive` class, or survival.")
    outcome, risk = 1.0 * (family.encode(y)[0] == code), posterior.mean(rows)[:, code]
    return outcome, risk, np.ones(len(rows)), str(family.event(positive))


def _followed(
    posterior: Posterior, rows: Rows, y: Target, time: float
) -> tuple[np.ndarray, np.ndarray]:
    """A survival target as the scores take it, and each row's risk by that time."""
    family, predictions = posterior.family, cast(SurvivalPredictions, posterior.predictions)
    observed = np.asarray(family.scored(y, family.decode_extras(rows.extras)))
    if not outcome_metrics.outcomes_by(observed, time)[1].any():
        first, last = observed[:, 2].min(), observed[:, 0].max()
        raise ValueError(
            f"These rows cannot show the risk by {time:g}, since nobody is followed at some time "
            f"up to then. They are followed from {first:g}, and only up to {last:g}. Give another "
            "`time`."
        )
    times = np.array([time], float)
    return observed, posterior.by_block(
        rows,
        lambda data, _: predictions.incidence(posterior.draws, data, times).mean(axis=0)[0],
        30,
    )


def _times(posterior: Posterior, rows: Rows, y: Target, time: float) -> Scorer:
    lost, (observed, risk) = posterior.mean(rows), _followed(posterior, rows, y, time)

    def scorer(some: np.ndarray) -> dict[str, float]:
        outcome, weights = outcome_metrics.outcomes_by(observed[some], time)
        concordance = outcome_metrics.concordance(observed[some], lost[some])
        return {"concordance": concordance} | risk_scores(outcome, risk[some], weights)

    return scorer


def _classes(posterior: Posterior, rows: Rows, y: Target, positive: int | None) -> Scorer:
    family, proba = posterior.family, posterior.mean(rows)
    codes, classes = family.encode(y)[0], np.arange(proba.shape[1])

    def scorer(some: np.ndarray) -> dict[str, float]:
        p, ones = proba[some], np.ones(len(some))
        occurred = 1.0 * (codes[some, None] == classes)
        usual = metrics.classification_scores(codes[some], p, classes)
        scores = {name: usual[name] for name in ("auc", "log_loss", "accuracy")}
        if positive is not None:
            return scores | risk_scores(occurred[:, positive], p[:, positive], ones)
        scores["brier"] = np.mean(np.sum((occurred - p) ** 2, axis=1))
        scores |= family.scoring.further_scores(codes[some], p, {})
        for label, outcome, risk in zip(family.decode(classes), occurred.T, p.T, strict=True):
            scores |= {
                f"{name} ({label})": v for name, v in calibration(outcome, risk, ones).items()
            }
        return scores

    return scorer


def _numbers(posterior: Posterior, rows: Rows, y: Target, prob: float) -> Scorer:
    family = cast(Regression, posterior.family)
    family.check_extras(y, rows.extras)
    observed = family.read(y).reshape(len(rows), -1)
    sides = split_limits(family.cells(y))[1].reshape(observed.shape)
    means = posterior.mean(rows).reshape(observed.shape)
    ends = posterior.interval(rows, prob).reshape(*observed.shape, 2)
    inside = covered(observed, sides, ends, prob)
    densities = posterior.log_density(rows, family.as_measured(y))

    def of_output(some: np.ndarray, output: int) -> dict[str, float]:
        seen, side, mean = observed[some, output], sides[some, output], means[some, output]
        errors = expected_errors(seen - mean, side)
        expected = np.where(side, mean + errors.signed, seen)
        extras = {name: own[some] for name, own in rows.extras.items()}
        return {
            "rmse": np.sqrt(errors.squared.mean()),
            "mae": errors.absolute.mean(),
            "r2": explained_share(seen, side, mean),
            "coverage": inside[some, output].mean(),
        } | family.scoring.further_scores(expected, mean, extras)

    def scorer(some: np.ndarray) -> dict[str, float]:
        return {
            f"{name} ({target})" if family.names[1:] else name: value
            for output, target in enumerate(family.names)
            for name, value in of_output(some, output).items()
        } | {"log_density": densities[some].mean()}

    return scorer
