"""Draws of the average curve along a dose, for each subgroup over the doses that it was given."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesmlp.answers.dependence import spaced
from bayesmlp.answers.effects import MOST_SUBGROUPS, Effects, shown
from bayesmlp.answers.explaining import average_means, with_inputs
from bayesmlp.answers.laboratory.factors import checked_ends
from bayesmlp.answers.laboratory.mixtures import giving_way
from bayesmlp.answers.laboratory.outcome import is_probability, single_outcome
from bayesmlp.answers.laboratory.settings import representatives
from bayesmlp.answers.subgroups import row_weights, subgroups
from bayesmlp.evaluation.arguments import Table
from bayesmlp.features.rows import Rows
from bayesmlp.fit.posterior import Posterior
from bayesmlp.fit.result import Fit
from bayesmlp.labels import quote

_POINTS, _DRAWS, _MOST_ROWS = 120, 2000, 64


class Curve(NamedTuple):
    """One subgroup's `draws` (draws, doses), at `doses` that are even on their `axis`.

    `tested` has its distinct training doses. `rows` are those that were averaged, at each dose.
    """

    level: tuple
    tested: np.ndarray
    doses: np.ndarray
    axis: str
    draws: np.ndarray
    rows: list[Rows]

    @property
    def has_range(self) -> bool:
        """A control group, for one, has a single dose."""
        return bool(self.doses[0] < self.doses[-1])


class Curves(NamedTuple):
    """`clause` says what else changes with the dose, if anything does."""

    each: list[Curve]
    posterior: Posterior
    clause: str


def dose_curves(
    effects: Effects, column: Hashable, splits: list, limits: Sequence | None, X: Table | None
) -> Curves:
    fit, encoder = effects.fit, effects.fit.encoder
    scale, training = single_outcome(fit, "dose_for"), fit.posterior.blueprint.rows
    if (kind := encoder.kinds_[encoder.place(column)]) != "number":
        raise ValueError(f"A dose must be a number, and {quote(column)} is a {kind}.")
    if column in splits:
        raise ValueError(f"{quote(column)} is the dose, so it cannot also stand in `by`.")
    rows = training if X is None else fit.rows(X)
    weights = row_weights(fit, X, rows, None)[0]
    levels, subsets, marks = subgroups(fit, splits, X, rows)
    tested = [
        _tested_doses(fit, column, rows[asked], own)
        for asked, own in zip(subsets, marks, strict=True)
    ]
    grids, axes = _grids(fit, column, tested, limits)

    places = encoder.groups_[encoder.place(column)]
    chosen, shares = representatives(rows, places, subsets * weights, _MOST_ROWS)
    members = shares > 0
    settings = fit.setting(column, encoder.setting(column, pd.Series(grids.ravel())))[1]
    by_row = settings.reshape(*grids.shape, -1)[members.argmax(axis=0)]
    variants = [with_inputs(chosen, places, by_row[:, point]) for point in range(_POINTS)]
    variants, clause = giving_way(fit, column, variants)

    # Each group's own slope is the question only where the groups themselves are asked about.
    own_slopes, used = any(name in encoder.roles_.groupings for name in splits), members
    if own_slopes or len(levels) > MOST_SUBGROUPS or not marks.any():
        used, marks = np.ones((1, len(chosen)), bool), np.ones((1, len(training)), bool)
    posterior, variants = effects.answering(column, marks, variants, chosen, used)
    draws = average_means(posterior, variants, shares, _DRAWS, own_slopes, scale.quantity)
    curves = [
        Curve(
            level,
            np.unique(tested[group]),
            grids[group],
            axes[group],
            draws[..., group],
            [variant[members[group]] for variant in variants],
        )
        for group, level in enumerate(levels)
    ]
    return Curves(curves, posterior, clause)


def _tested_doses(fit: Fit, column: Hashable, asked: Rows, own: np.ndarray) -> np.ndarray:
    """Those of a subgroup's `own` training rows, within the range of every level in its average.

    A subgroup that training lacks has the doses of all rows.
    """
    doses = fit.values(column, fit.posterior.blueprint.rows)
    doses = (doses[own] if doses[own].notna().any() else doses).dropna().to_numpy()
    low, high = fit.region.tested(column, fit.scaler.inverse_transform(asked.X)).T
    return doses[(doses >= low.max()) & (doses <= high.min())]


def _grids(
    fit: Fit, column: Hashable, tested: list[np.ndarray], limits: Sequence | None
) -> tuple[np.ndarray, list[str]]:
    """(subgroups, points), and the axis of each. A subgroup with no range stays at one dose."""
    lowest, highest = (-np.inf, np.inf) if limits is None else checked_ends(column, limits)
    every = fit.values(column, fit.posterior.blueprint.rows).dropna()
    grids, axes = np.full((len(tested), _POINTS), every.min()), ["linear"] * len(tested)
    for group, own in enumerate(tested):
        low, high = max(lowest, own.min(initial=np.inf)), min(highest, own.max(initial=-np.inf))
        if low < high:
            grids[group], axes[group] = spaced(own, low, high, _POINTS)
    if np.ptp(grids, axis=1).any():
        return grids, axes
    if max(lowest, every.min()) >= min(highest, every.max()):
        raise ValueError(
            f"{quote(column)} was tested from {every.min():g} to {every.max():g}, which leaves no "
            "range in which to look."
        )
    raise ValueError(
        f"The levels of these rows were tested at different values of {quote(column)}, which "
        "leaves no range in which to look. Name their column in `by` (--by), or widen any limits."
    )


def _observed_points(fit: Fit, column: Hashable, splits: list) -> dict[tuple, pd.Series]:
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


def for_a_plot(fit: Fit, curves: Curves, column: Hashable, splits: list, prob: float) -> dict:
    """Each subgroup's band and points, and an axis that suits them all."""
    points, bands = _observed_points(fit, column, splits), {}
    for curve in curves.each:
        summary = curves.posterior.summary(curve.draws, prob)
        index = pd.Index(curve.doses, name=column)
        band = pd.DataFrame(summary, index, ["mean", "lower", "upper"])
        bands[", ".join(map(shown, curve.level))] = band if curve.has_range else band[:0]
    axes = {curve.axis for curve in curves.each}
    lowest = min(curve.doses[0] for curve in curves.each)
    axis = "linear" if axes == {"linear"} or lowest < 0 else "log" if lowest > 0 else "symlog"
    return {
        "curves": bands,
        "points": [points.get(curve.level) for curve in curves.each],
        "axis": axis,
        "label": fit.posterior.family.predicted(None).meaning,
    }
