"""What the report says of each column, on the scale of the regression table."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesmlp.answers.coefficients import (
    MOST_INPUTS,
    CoefficientDraws,
    column_slopes,
    freed_together,
)
from bayesmlp.answers.dependence import grid, residuals
from bayesmlp.answers.effects import Effects, shown, usual_values
from bayesmlp.answers.explaining import average_means, with_inputs
from bayesmlp.answers.laboratory.mixtures import giving_way
from bayesmlp.answers.scales import EventSpans
from bayesmlp.answers.subgroups import MOST_LEVELS
from bayesmlp.evaluation.report.findings import FEWEST_ROWS, Trend
from bayesmlp.features.rows import WEIGHTS, Rows
from bayesmlp.fit.posterior import LINEAR
from bayesmlp.fit.result import Fit

_CURVE_DRAWS, _CURVE_ROWS, _MOST_STRETCHES = 400, 128, 4
_SURE = 0.99  # of a band around a whole curve, since a page judges several
_PARTS = ["mean", "lower", "upper"]


def trends(effects: Effects, columns: Sequence[Hashable], prob: float) -> list[Trend]:
    """One for each of these columns that has two values to compare, as `coefficients` has it."""
    fit, training, found = effects.fit, effects.fit.posterior.blueprint.rows, []
    together = fit.encoder.columns_ if len(fit.encoder.owners_) <= MOST_INPUTS else columns
    effects = freed_together(effects, together)
    for column in columns:
        values = fit.values(column, training).dropna()
        if not _has_levels(values):
            found.append(_of_number(effects, values, column_slopes(effects, column), prob))
            continue
        rare = rare_levels(fit, column)
        if len(levels := [v for v in values.drop_duplicates().sort_values() if v not in rare]) > 1:
            found.append(_compared(fit, values, levels, column_slopes(effects, column), prob)[0])
    return found


def rare_levels(fit: Fit, column: Hashable, every_value: bool = False) -> list:
    """The levels of a column that so few training rows have that they could identify someone.

    A number has levels if it has only two values, or if `every_value` is to count as one.
    """
    rows = fit.posterior.blueprint.rows
    values = fit.values(column, rows)
    if not (every_value or _has_levels(values)):
        return []
    weights = rows.extras.get(WEIGHTS, 1) if fit.recipe.weight_kind == "frequency" else 1
    counts = pd.Series(weights, values.index).groupby(values, observed=False).sum()
    return counts.index[counts < FEWEST_ROWS].tolist()


def _has_levels(values: pd.Series) -> bool:
    return isinstance(values.dtype, pd.CategoricalDtype) or values.nunique() <= 2


def _predictors(
    effects: Effects, column: Hashable, points: Sequence, rows: Rows, count: int
) -> np.ndarray:
    """The mean linear predictor with the column set to each point: (draws, points, outputs)."""
    fit = effects.fit
    places, settings = fit.setting(column, fit.encoder.setting(column, pd.Series(points)))
    marks, subsets = (
        np.ones((1, len(each)), bool) for each in (fit.posterior.blueprint.rows, rows)
    )
    variants = [with_inputs(rows, places, setting) for setting in settings]
    variants = giving_way(fit, column, variants)[0]
    posterior, variants = effects.answering(column, marks, variants, rows, subsets)
    spans = EventSpans.of(fit)
    quantity = spans.log_hazards if spans else LINEAR
    means = average_means(posterior, variants, subsets, count, of=quantity)
    means = spans.overall(means) if spans else means
    return means.reshape(len(means), len(points), -1)


def _contrasts(fit: Fit, values: pd.Series, points: Sequence) -> np.ndarray:
    """The matrix that turns a column's coefficients into each later point less the first."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        levels = values.cat.categories
        design = np.eye(len(levels))[levels.get_indexer(pd.Index(points)), 1:]
    else:
        design = fit.encoder.setting(values.name, pd.Series(points))[:, :1]
    return design[1:] - design[0]


def _compared(
    fit: Fit, values: pd.Series, points: Sequence, slopes: CoefficientDraws, prob: float
) -> tuple[Trend, int]:
    """Each later point against the first, in the output that moves most clearly; and that one."""
    predictions, contrasts = fit.posterior.predictions, _contrasts(fit, values, points)
    used = contrasts.any(axis=0)  # a level without rows has no coefficient
    draws = slopes.draws.reshape(len(slopes.draws), len(used), -1)
    changes = contrasts[:, used] @ draws[:, used]
    clarity = np.abs(changes.mean(axis=0)) / (changes.std(axis=0) + 1e-12)
    output, ratio = int(clarity.max(axis=0).argmax()), predictions.gives_ratios
    labels = [f"{shown(point)} vs {shown(points[0])}" for point in points[1:]]
    table = pd.DataFrame(fit.posterior.summary(changes[..., output], prob), labels, _PARTS)
    measure = predictions.measure((predictions.linear_scale[1] or [None])[output])
    if ratio and (groupings := fit.encoder.roles_.groupings):  # and not the population's ratio
        measure = f"{'group' if len(groupings) > 1 else next(iter(groupings))}-specific {measure}"
    trend = Trend(values.name, measure, ratio, np.exp(table) if ratio else table)
    if slopes.in_time is not None:
        in_time = contrasts[:, used] @ slopes.in_time[:, used]
        trend = replace(trend, in_time=_changing_ratios(fit, labels, in_time, prob))
    return trend, output


def _changing_ratios(
    fit: Fit, labels: list[str], in_time: np.ndarray, prob: float
) -> dict[str, pd.DataFrame]:
    """By contrast, the hazard ratio against time, where it clearly changes."""
    spans, posterior = EventSpans.of(fit), fit.posterior
    assert spans is not None
    times = pd.Index(spans.middles, name=posterior.family.names[0])
    return {
        labels[place]: np.exp(
            pd.DataFrame(posterior.summary(in_time[:, place], prob), times, _PARTS)
        )
        for place in np.flatnonzero(spans.clearly_change(in_time, posterior))
    }


def _of_number(effects: Effects, values: pd.Series, slopes: CoefficientDraws, prob: float) -> Trend:
    """The trend between its usual values, and its curve. Both are drawn less their means."""
    fit, column, ends = effects.fit, values.name, usual_values(values)

    def encoded(some: Sequence) -> np.ndarray:
        return fit.encoder.setting(column, pd.Series(some))[:, 0]

    trend, output = _compared(fit, values, ends, slopes, prob)
    slope = slopes.draws.reshape(len(slopes.draws), -1)[:, output].mean()
    points, attrs = grid(fit, column, smooth=True)
    index = pd.Index(np.unique(values) if values.nunique() <= MOST_LEVELS else points, name=column)
    training, x, seen = fit.posterior.blueprint.rows, encoded(index), encoded(values)
    rows = training[np.random.default_rng(0).permutation(len(training))[:_CURVE_ROWS]]
    shares = np.bincount(((x[1:] + x[:-1]) / 2).searchsorted(seen), minlength=len(x)) / len(seen)
    means = _predictors(effects, column, index, rows, _CURVE_DRAWS)[..., output]
    means = means - (means @ shares)[:, None]
    line = slope * (x - shares @ x)

    curve = pd.DataFrame(fit.posterior.summary(means, prob), index, _PARTS).assign(trend=line)
    curve = np.exp(curve) if trend.is_ratio else curve
    curve.attrs = attrs | {"ratio": trend.is_ratio}
    family = fit.posterior.family
    if "observed" in attrs and not any(getattr(family, own, False) for own in ("log", "of_latent")):
        marks = np.ones((1, len(training)), bool)
        answering = effects.answering(column, marks, [], None, marks)[0]
        seen_values = fit.values(column, training[fit.posterior.subsample])
        curve.attrs["residuals"] = residuals(answering, seen_values)
    nearest = values.iloc[np.abs(seen - x[:, None]).argmin(axis=1)]
    if nearest.dtype.kind == "f" and values.nunique() > MOST_LEVELS:
        nearest = nearest.round(2 - int(np.floor(np.log10(values.std()))))
    departure = "" if fit.posterior.at_mode else _departure(means, line, nearest.tolist())
    return replace(trend, curve=curve, departure=departure)


def _departure(means: np.ndarray, line: np.ndarray, points: list) -> str:
    """Where a simultaneous band around the draws of a curve misses a line."""
    mean, sd = means.mean(axis=0), means.std(axis=0) + 1e-3 * means.std() + 1e-12
    reach = np.quantile((np.abs(means - mean) / sd).max(axis=1), _SURE)
    sides, stretches = np.sign(mean - line) * (np.abs(mean - line) > reach * sd), []
    for run in np.split(np.arange(len(sides)), np.flatnonzero(np.diff(sides)) + 1):
        first, last, side = shown(points[run[0]]), shown(points[run[-1]]), sides[run[0]]
        where = f"at {first}" if first == last else f"from {first} to {last}"
        stretches += [f"{'above' if side > 0 else 'below'} it {where}"] if side else []
    if len(stretches) > _MOST_STRETCHES:
        return f"above or below it in {len(stretches)} stretches"
    return ", ".join(stretches)
