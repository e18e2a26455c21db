"""The dose for a response: where each draw of the average curve along a column crosses a level."""

from collections.abc import Hashable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesmlp.answers.effects import Effects, against_first, shown
from bayesmlp.answers.explaining import described
from bayesmlp.answers.laboratory.curves import Curve, Curves, dose_curves
from bayesmlp.answers.laboratory.outcome import is_probability, single_outcome
from bayesmlp.answers.subgroups import as_list
from bayesmlp.evaluation.arguments import Table
from bayesmlp.features.rows import Rows
from bayesmlp.fit.posterior import Posterior, tail_probabilities
from bayesmlp.fit.result import Fit
from bayesmlp.labels import counted, quote_some

_CLEAR = 0.99  # the probability with which a curve changes, or lies on one side of a level
_LEVELLED = 0.5  # a slope, over that in the middle. A logistic curve has it 15% from its plateau
_END = 0.15  # the share of the tested doses over which the slope at an end is taken


class Crossing(NamedTuple):
    """For each draw, the dose for a response: −∞ or ∞ beyond that end, and NaN if unknown.

    A dose between zero and the `least` is −∞ too, although the response is `reached` there.
    """

    doses: np.ndarray
    reached: float
    least: float = np.nan
    findings: tuple[str, ...] = ()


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
    if compare and (len(curves.each) < 2 or min(curve.doses[0] for curve in curves.each) < 0):
        raise ValueError("compare=True needs `by` with two levels or more, and no negative dose.")
    crossings = [
        [_crossing(curves.posterior, curve, column, level, replicates) for level in responses]
        for curve in curves.each
    ]
    levels = [curve.level for curve in curves.each]
    labels = [", ".join(map(shown, level)) for level in levels]
    findings = {
        label: list(dict.fromkeys(text for crossing in own for text in crossing.findings))
        for label, own in zip(labels, crossings, strict=True)
    }
    aim = _half_way(curves) if response is None else "reaches the response"
    meaning = f"{column} at which {what} {aim}"
    if replicates:
        meaning = f"{column} of a sample whose {counted(replicates, 'replicate')} had that mean"
    meaning += curves.clause
    if compare:
        crossings = [list(map(_ratio, own, crossings[0])) for own in crossings[1:]]
        meaning += ", over that in the first subgroup, so under 1 is more potent"
    rows = [_summary(crossing, tails) for own in crossings for crossing in own]
    index = _index(splits, levels, compare, responses)
    table = pd.DataFrame(rows, index, ["median", "lower", "upper", "prob_reached"])
    basis = f"{effects.basis} A value beyond the doses that were searched is left out."
    meaning += _sentences(findings)
    return described(table, meaning, basis=basis, ratio=compare, findings=findings)


def _half_way(curves: Curves) -> str:
    ends = {(curve.doses[0], curve.doses[-1]) for curve in curves.each if curve.has_range}
    if len(ends) > 1:
        return "goes half way between its values at the ends of each subgroup's own doses"
    low, high = ends.pop()
    return f"goes half way from its value at {low:g} to that at {high:g}"


def _sentences(findings: dict[str, list[str]]) -> str:
    """Each finding once, with the subgroups that it concerns."""
    sentences = ""
    for text in dict.fromkeys(text for own in findings.values() for text in own):
        labels = [label for label, own in findings.items() if label and text in own]
        sentences += (
            f". For {quote_some(labels)}, {text}" if labels else f". {text[0].upper()}{text[1:]}"
        )
    return sentences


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


def _crossing(
    posterior: Posterior,
    curve: Curve,
    column: Hashable,
    response: float | None,
    replicates: int | None,
) -> Crossing:
    """As far as the rows show it."""
    draws, unknown = curve.draws, np.full(len(curve.draws), np.nan)
    if not curve.has_range:
        return Crossing(unknown, np.nan, findings=("no range of doses was tested",))
    _refuse_two_crossings(draws, curve.doses, column, response)
    levels = (
        draws[:, [0, -1]].mean(axis=1) if response is None else np.full(len(draws), 1.0 * response)
    )
    if replicates:
        nearest = int(np.abs(draws.mean(axis=0) - response).argmin())
        levels -= _noise(posterior, curve.rows[nearest], len(draws), replicates)
    doses = _doses_at(curve, levels, from_the_start=response is None)
    reached = float(np.isfinite(doses).mean())

    rises = np.mean(draws[:, -1] > draws[:, 0])
    if 1 - _CLEAR < rises < _CLEAR or not np.ptp(draws, axis=1).any():
        finding = "the response does not clearly change" + ", so there is no EC50" * (
            response is None
        )
        return Crossing(unknown, np.nan if response is None else reached, findings=(finding,))

    least, findings = _least_dose(curve, response), []
    unresolved = np.isfinite(doses) & (doses < least)
    if unresolved.mean() > 0.5:
        findings.append(f"the rows show only that it is under the least dose, {least:g}")
    if response is None and (ends := _unlevelled_ends(curve)):
        where = " or the ".join(ends)
        findings.append(
            f"the curve has not levelled off at the {where} dose, so half way is no EC50"
        )
    doses[unresolved] = -np.inf
    return Crossing(doses, reached, least if unresolved.any() else np.nan, tuple(findings))


def _least_dose(curve: Curve, response: float | None) -> float:
    """The dose next to a control's 0, under which the curve's shape is unknown; or else NaN.

    The first of several even steps is like any other, when a given response is read off.
    """
    steps = np.diff(curve.tested)
    is_even = len(steps) > 1 and np.allclose(steps, steps[0], rtol=0.05, atol=0)
    if curve.tested[0] != 0 or (is_even and response is not None):
        return np.nan
    return float(curve.tested[1])


def _unlevelled_ends(curve: Curve) -> list[str]:
    """The ends at which the mean curve is still steep, in the log of the dose if it has one.

    A dose of zero is a plateau by itself.
    """
    mean = curve.draws.mean(axis=0)
    progress = (mean - mean[0]) / (mean[-1] - mean[0])
    doses = curve.doses
    steps = np.unique(np.clip(curve.tested, doses[0], doses[-1]))
    has_control = doses[0] == 0
    if doses[0] >= 0:
        progress, doses, steps = (
            progress[doses > 0],
            np.log(doses[doses > 0]),
            np.log(steps[steps > 0]),
        )
    if len(steps) < 2:
        return ["highest"]
    # The middle half of the change takes so long, so its slope is a half over this.
    middle = np.ptp(np.interp([0.25, 0.75], np.maximum.accumulate(progress), doses))
    count = max(1, round(_END * (len(steps) - 1)))
    windows = {"lowest": steps[[0, count]], "highest": steps[[-1 - count, -1]]}
    if has_control:
        del windows["lowest"]
    slopes = {
        end: np.diff(np.interp(window, doses, progress)).item() / np.ptp(window)
        for end, window in windows.items()
    }
    return [end for end, slope in slopes.items() if 2 * middle * slope > _LEVELLED]


def _doses_at(curve: Curve, level: np.ndarray, from_the_start: bool) -> np.ndarray:
    """Where each draw crosses its level. `from_the_start`, it must begin on the near side of it."""
    draws, doses, mean = curve.draws, curve.doses, curve.draws.mean(axis=0)
    rising = 1 if mean[-1] >= mean[0] else -1
    gaps = rising * (draws - level[:, None])
    crosses = (gaps[:, :-1] < 0) & (gaps[:, 1:] >= 0)
    if from_the_start:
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


def _noise(posterior: Posterior, rows: Rows, count: int, replicates: int) -> np.ndarray:
    """`count` draws of the error in a mean of so many measurements of some rows."""
    rows = rows[np.arange(min(replicates, 64)) % len(rows)]
    simulated = posterior.simulate(posterior.whole_draws(count), rows, posterior.seed)
    means = np.concatenate([posterior.whole_means(d, rows) for d in posterior.whole_draws(count)])
    errors = posterior.family.decode(simulated) - means
    return errors.mean(axis=1) * np.sqrt(len(rows) / replicates)


def _ratio(later: Crossing, first: Crossing) -> Crossing:
    with np.errstate(all="ignore"):
        known = np.isfinite(later.doses + first.doses)
        ratios = np.where(known, later.doses / first.doses, np.nan)
    return Crossing(ratios, float(np.isfinite(ratios).mean()))


def _summary(crossing: Crossing, tails: np.ndarray) -> list[float]:
    """A draw on an unknown side counts against both ends."""
    doses, unknown = crossing.doses, np.isnan(crossing.doses)
    lower = np.quantile(np.where(unknown, -np.inf, doses), tails[0], method="nearest")
    upper = np.quantile(np.where(unknown, np.inf, doses), tails[1], method="nearest")
    if upper == -np.inf:
        upper = crossing.least
    is_known = np.isfinite(doses).mean() > 0.5
    median = np.nanquantile(doses, 0.5, method="nearest") if is_known else np.nan
    numbers = [value if np.isfinite(value) else np.nan for value in (median, lower, upper)]
    return [*numbers, crossing.reached]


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
