"""The dose for a response: where each draw of the average curve along a column crosses a level."""

from collections.abc import Hashable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesmlp.answers.dependence import spaced
from bayesmlp.answers.effects import MOST_SUBGROUPS, Effects, against_first
from bayesmlp.answers.explaining import average_means, described, with_inputs
from bayesmlp.answers.laboratory.outcome import is_probability, single_outcome
from bayesmlp.answers.laboratory.settings import checked_ends, representatives
from bayesmlp.answers.subgroups import as_list, row_weights, subgroups
from bayesmlp.evaluation.arguments import Table
from bayesmlp.features.rows import Rows
from bayesmlp.fit.posterior import Posterior, tail_probabilities
from bayesmlp.fit.result import Fit
from bayesmlp.labels import counted, quote

_POINTS, _DRAWS, _MOST_ROWS = 120, 2000, 64
_CLEAR = 0.99  # the probability with which a curve lies on one side of a level


class Curves(NamedTuple):
    """`draws` of the average curve: (subgroups, draws, doses).

    `rows` are those that were averaged, at each dose, and `marks` has each subgroup's.
    """

    doses: np.ndarray
    axis: str
    levels: list[tuple]
    draws: np.ndarray
    posterior: Posterior
    rows: list[Rows]
    marks: np.ndarray


def dose_curves(
    effects: Effects, column: Hashable, splits: list, limits: Sequence | None, X: Table | None
) -> Curves:
    fit, encoder = effects.fit, effects.fit.encoder
    scale, training = single_outcome(fit, "dose_for"), fit.posterior.blueprint.rows
    if (kind := encoder.kinds_[encoder.place(column)]) != "number":
        raise ValueError(f"A dose must be a number, and {quote(column)} is a {kind}.")
    if column in splits:
        raise ValueError(f"{quote(column)} is the dose, so it cannot also stand in `by`.")
    seen = fit.values(column, training).dropna().to_numpy()
    low, high = (seen.min(), seen.max()) if limits is None else checked_ends(column, limits)
    if not (ends := (max(low, seen.min()), min(high, seen.max())))[0] < ends[1]:
        raise ValueError(
            f"{quote(column)} was tested from {seen.min():g} to {seen.max():g}, which leaves no "
            "range in which to look."
        )
    doses, axis = spaced(seen, *ends, _POINTS)
    places, settings = fit.setting(column, encoder.setting(column, pd.Series(doses)))

    rows = training if X is None else fit.rows(X)
    weights = row_weights(fit, X, rows, None)[0]
    levels, subsets, marks = subgroups(fit, splits, X, rows)
    chosen, shares = representatives(rows, places, subsets * weights, _MOST_ROWS)
    # Each group's own slope is the question only where the groups themselves are asked about.
    own_slopes, used = any(name in encoder.roles_.groups for name in splits), shares > 0
    if own_slopes or len(levels) > MOST_SUBGROUPS or not marks.any():
        used, marks = np.ones((1, len(chosen)), bool), np.ones((1, len(training)), bool)
    variants = [with_inputs(chosen, places, setting) for setting in settings]
    posterior, variants = effects.answering(column, marks, variants, chosen, used)
    draws = average_means(posterior, variants, shares, _DRAWS, own_slopes, scale.quantity)
    return Curves(doses, axis, levels, np.moveaxis(draws, -1, 0), posterior, variants, shares > 0)


def dose_for(
    effects: Effects,
    column: Hashable,
    response: float | Sequence[float] | None = None,
    by: Hashable | list[Hashable] | None = None,
    compare: bool = False,
    replicates: int | None = None,
    limits: Sequence | None = None,
    X: Table | None = None,
    prob: float = 0.9,
) -> pd.DataFrame:
    """`median`, `lower`, `upper` and `prob_reached`. What lies beyond the doses is NaN."""
    fit, splits, tails = effects.fit, as_list(by), tail_probabilities(prob)
    what, responses = single_outcome(fit, "dose_for").meaning, _responses(fit, response, replicates)
    curves = dose_curves(effects, column, splits, limits, X)
    if compare and (len(curves.levels) < 2 or curves.doses[0] < 0):
        raise ValueError("compare=True needs `by` with two levels or more, and no negative dose.")
    found = np.array(
        [
            [_doses(curves, group, column, level, replicates) for level in responses]
            for group in range(len(curves.levels))
        ]
    )
    meaning = f"{column} at which {what} " + (
        f"goes half way from its value at {curves.doses[0]:g} to that at {curves.doses[-1]:g}"
        if response is None
        else "reaches the response"
    )
    if replicates:
        meaning = f"{column} of a sample whose {counted(replicates, 'replicate')} had that mean"
    if compare:
        with np.errstate(all="ignore"):
            found = np.where(np.isfinite(found[1:] + found[:1]), found[1:] / found[:1], np.nan)
        meaning += ", over that in the first subgroup, so under 1 is more potent"
    rows = [_summary(draws, tails) for draws in found.reshape(-1, found.shape[-1])]
    index = _index(splits, curves.levels, compare, responses)
    table = pd.DataFrame(rows, index, ["median", "lower", "upper", "prob_reached"])
    basis = f"{effects.basis} A value beyond the doses that were searched is left out."
    return described(table, meaning, basis=basis, ratio=compare)


def _responses(fit: Fit, response: float | Sequence[float] | None, replicates: int | None) -> list:
    family = fit.posterior.family
    if replicates is not None:
        if not isinstance(replicates, int | np.integer) or replicates < 1 or response is None:
            raise ValueError(
                "`replicates` is how many measurements of a sample have the mean `response`. Give "
                "a whole number from 1, and that response."
            )
        if is_probability(family) or family.risk_time(None) is not None:
            raise ValueError("`replicates` is for a measured number or a count. Leave it out.")
    if response is None:
        return [None]
    values = np.atleast_1d(response)
    if values.dtype.kind not in "iuf" or values.ndim > 1 or not np.isfinite(values).all():
        raise ValueError(f"response={response!r} must be a number, or a list of numbers.")
    if not len(values) or (is_probability(family) and np.any((values <= 0) | (values >= 1))):
        raise ValueError(f"response={response!r} must be one or more values that can be reached.")
    return values.tolist()


def _doses(
    curves: Curves, group: int, column: Hashable, response: float | None, replicates: int | None
) -> np.ndarray:
    """For each draw. It is −∞ or ∞ if the response lies beyond that end, and NaN if unknown."""
    draws, doses = curves.draws[group], curves.doses
    mean, ends = draws.mean(axis=0), draws[:, [0, -1]]
    _refuse_two_crossings(draws, doses, column, response)
    level = ends.mean(axis=1) if response is None else np.full(len(draws), float(response))
    if replicates:
        level -= _noise(curves, group, int(np.abs(mean - response).argmin()), replicates)
    rising = 1 if mean[-1] >= mean[0] else -1
    gaps = rising * (draws - level[:, None])
    crosses = (gaps[:, :-1] < 0) & (gaps[:, 1:] >= 0)
    if response is None:
        crosses &= gaps[:, :1] < 0
    # A rough draw crosses several times. This crossing leaves the fewest points on the wrong side.
    step = np.where(crosses, np.cumsum(np.sign(gaps), axis=1)[:, :-1], np.inf).argmin(axis=1)
    before, after = (gaps[np.arange(len(gaps)), step + shift] for shift in (0, 1))
    with np.errstate(all="ignore"):
        found = doses[step] + np.diff(doses)[step] * before / (before - after)
    beyond = np.select([gaps.min(axis=1) >= 0, gaps.max(axis=1) < 0], [-np.inf, np.inf], np.nan)
    return np.where(crosses.any(axis=1), found, beyond)


def _refuse_two_crossings(
    draws: np.ndarray, doses: np.ndarray, column: Hashable, response: float | None
) -> None:
    mean = draws.mean(axis=0)
    halves = [(mean[0] + mean[-1]) / 2, (mean.min() + mean.max()) / 2]
    for level in halves if response is None else [response]:
        above = np.mean(draws > level, axis=0)
        clear = np.flatnonzero((above > _CLEAR) | (above < 1 - _CLEAR))
        if len(turns := np.flatnonzero(np.diff(above[clear] > 0.5))) > 1:
            between = np.arange(clear[turns[0] + 1], clear[turns[1]] + 1)
            turn = doses[between[np.abs(mean[between] - level).argmax()]]
            raise ValueError(
                f"The curve crosses {level:.3g} twice, since it turns near {column} = {turn:.3g}. "
                f"Pick a side: limits=({doses[0]:g}, {turn:.3g}) or ({turn:.3g}, {doses[-1]:g})."
            )


def _noise(curves: Curves, group: int, point: int, replicates: int) -> np.ndarray:
    """Draws of the error in a mean of so many measurements, at one of the doses."""
    posterior, own = curves.posterior, np.flatnonzero(curves.marks[group])
    rows, count = curves.rows[point][np.resize(own, min(replicates, 64))], curves.draws.shape[1]
    simulated = posterior.simulate(posterior.whole_draws(count), rows, posterior.seed)
    means = np.concatenate([posterior.whole_means(d, rows) for d in posterior.whole_draws(count)])
    errors = posterior.family.decode(simulated) - means
    return errors.mean(axis=1) * np.sqrt(len(rows) / replicates)


def _summary(draws: np.ndarray, tails: np.ndarray) -> list[float]:
    """A draw on an unknown side counts against both ends."""
    reached, (below, above) = np.isfinite(draws).mean(), (-np.inf, np.inf)
    lower, upper = (
        np.quantile(np.where(np.isnan(draws), end, draws), tail, method="nearest")
        for end, tail in zip((below, above), tails, strict=True)
    )
    median = np.nanquantile(draws, 0.5, method="nearest") if reached > 0.5 else np.nan
    return [*(value if np.isfinite(value) else np.nan for value in (median, lower, upper)), reached]


def _index(splits: list, levels: list[tuple], compare: bool, responses: list) -> pd.Index:
    names, labels = list(splits), ["half way" if each is None else each for each in responses]
    if compare:
        levels = against_first(levels)
        names = [", ".join(map(str, splits))] if splits[1:] else names
    if labels[1:] or not splits:
        levels = [(*level, label) for level, label in product(levels, labels)]
        names.append("response")
    index = pd.MultiIndex.from_tuples(levels, names=names)
    return index if names[1:] else index.get_level_values(0)


def observed_points(fit: Fit, column: Hashable, splits: list) -> dict[tuple, pd.Series]:
    """By subgroup, the training outcomes along the doses. Those of a probability are shares."""
    family, rows = fit.posterior.family, fit.posterior.blueprint.rows
    if family.risk_time(None) is not None:
        return {}
    trials = np.ones(len(rows)) * rows.extras.get("trials", 1)
    table = pd.DataFrame({"y": family.as_numbers(rows.y).ravel(), "trials": trials})
    table.index, (levels, marks, _) = fit.values(column, rows), subgroups(fit, splits, None, rows)
    found = {}
    for level, own in zip(levels, marks, strict=True):
        points = table[own].groupby(level=0).sum() if is_probability(family) else table[own]
        found[level] = points["y"] / points["trials"]
    return found
