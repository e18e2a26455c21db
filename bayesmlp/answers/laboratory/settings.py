"""The settings of some columns that may be chosen, as points of the unit cube."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy  # whose `stats` is slow to import, and loads on first use

from bayesmlp.answers.dependence import spaced
from bayesmlp.answers.explaining import with_inputs
from bayesmlp.answers.laboratory.outcome import single_outcome
from bayesmlp.answers.subgroups import as_list
from bayesmlp.features.rows import WEIGHTS, Rows
from bayesmlp.fit.result import Fit
from bayesmlp.labels import quote, quote_some
from bayesmlp.models.infinite.sample import row_codes

type Columns = Hashable | list[Hashable] | None
type Goal = str | float

_MOST_COLUMNS, _MOST_ROWS, _DRAWS = 30, 24, 1000
_SPREAD_POINTS, _NEAR_POINTS = 1024, 128
_STEPS = (0.15, 0.05, 0.015)  # the sds of the points near the best so far, in turn


class Factor(NamedTuple):
    """A column takes one of its `values`, or if it has an `axis` any number between them."""

    values: np.ndarray
    axis: str | None = None
    whole: bool = False

    def at(self, points: np.ndarray) -> np.ndarray:
        values = self.values
        if self.axis is None:
            return values[np.minimum((points * len(values)).astype(int), len(values) - 1)]
        found = np.interp(points, np.linspace(0, 1, len(values)), values)
        if self.whole:
            return found.round().astype(int)
        # To three digits of the local scale, as one would weigh it out
        local = np.interp(found, values, np.gradient(values)) * len(values)
        digits = 10.0 ** (2 - np.floor(np.log10(local)))
        rounded = np.clip(np.round(found * digits) / digits, values[0], values[-1])
        return np.where((points <= 0) | (points >= 1), found, rounded) + 0.0

    def points(self, values: pd.Series) -> np.ndarray:
        """The inverse. It is NaN for a value that may not be chosen."""
        if self.axis is None:
            codes = pd.Index(self.values).get_indexer(pd.Index(values.astype(object)))
            return np.where(codes < 0, np.nan, (codes + 0.5) / len(self.values))
        return np.interp(values, self.values, np.linspace(0, 1, len(self.values)), np.nan, np.nan)


class Settings:
    """Points are (points, factors). Columns that are neither chosen nor fixed are averaged over."""

    def __init__(
        self,
        fit: Fit,
        question: str,
        columns: Columns,
        limits: Mapping | None,
        fixed: Mapping | None,
    ) -> None:
        self.fit, self.scale, self._rng = (
            fit,
            single_outcome(fit, question),
            np.random.default_rng(0),
        )
        for name, given in {"limits": limits, "fixed": fixed}.items():
            if not isinstance(given, Mapping | None):
                raise ValueError(f"{name}={given!r} must be a dict, whose keys are columns.")
        limits, self.fixed = limits or {}, dict(fixed or {})
        self.factors = {
            name: _factor(fit, name, limits.get(name))
            for name in _chosen(fit, columns, limits, self.fixed)
        }
        rows = fit.posterior.blueprint.rows
        for name, value in self.fixed.items():
            places, (setting,) = fit.setting(name, fit.encoder.setting(name, pd.Series([value])))
            rows = with_inputs(rows, places, setting)
        self._rows, encoder = rows, fit.encoder
        self._places = np.concatenate([encoder.groups_[encoder.place(c)] for c in self.factors])
        self._draws = list(fit.posterior.whole_draws(_DRAWS))

    def table(self, points: np.ndarray) -> pd.DataFrame:
        pairs = zip(self.factors.items(), points.T, strict=True)
        return pd.DataFrame({name: factor.at(own) for (name, factor), own in pairs}).infer_objects()

    def runs(self) -> np.ndarray:
        """The points of the training rows, with NaN for a value that may not be chosen."""
        rows, factors = self._rows[self.fit.posterior.subsample], self.factors.items()
        return np.column_stack([own.points(self.fit.values(name, rows)) for name, own in factors])

    def spread(self) -> np.ndarray:
        """Points that fill the cube evenly, and reach its faces and corners."""
        sobol = scipy.stats.qmc.Sobol(len(self.factors), seed=0).random(_SPREAD_POINTS)
        return np.clip(1.2 * sobol - 0.1, 0, 1)

    def rows(self, points: np.ndarray, most: int = _MOST_ROWS) -> tuple[Rows, np.ndarray]:
        """For each point in turn, the few rows to average over; and their shares."""
        fit, every = self.fit, np.ones((1, len(self._rows)))
        others, (shares,) = representatives(self._rows, self._places, every, most)
        rows = others[np.tile(np.arange(len(others)), len(points))]
        for name, values in self.table(points).items():
            places, settings = fit.setting(name, fit.encoder.setting(name, values))
            rows = with_inputs(rows, places, np.repeat(settings, len(others), axis=0))
        return rows, shares

    def outcomes(self, points: np.ndarray, most: int = _MOST_ROWS) -> np.ndarray:
        """Joint draws of the average outcome: (draws, points)."""
        (rows, shares), posterior = self.rows(points, most), self.fit.posterior
        size, found = len(shares) * max(1, 4096 // len(shares)), []
        for start in range(0, len(rows), size):
            block = rows[start : start + size]
            means = np.concatenate(
                [posterior.whole_means(own, block, self.scale.quantity) for own in self._draws]
            )
            found.append(means.reshape(len(means), -1, len(shares)) @ shares)
        return np.hstack(found)

    def climb(
        self, points: np.ndarray, draws: np.ndarray, score: Callable[..., np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """These points and their outcomes, with more near those whose `score` is highest."""
        for step in _STEPS:
            leaders = points[np.argsort(-score(points, draws))[:4]]
            near = self._rng.normal(np.resize(leaders, (_NEAR_POINTS, points.shape[1])), step)
            points = np.vstack([points, near.clip(0, 1)])
            draws = np.hstack([draws, self.outcomes(points[-_NEAR_POINTS:])])
        return points, draws


def utility(goal: Goal, others: str = "") -> Callable[[np.ndarray], np.ndarray]:
    """How good some outcomes are. `others` names any further goals that the question has."""
    if isinstance(goal, Real) and not isinstance(goal, bool) and np.isfinite(float(goal)):
        return lambda outcomes: -np.abs(outcomes - goal)
    if not isinstance(goal, str) or goal not in ("max", "min"):
        raise ValueError(f"goal={goal!r} must be 'max', 'min'{others} or a number to hit.")
    return np.positive if goal == "max" else np.negative


def representatives(
    rows: Rows, changed: np.ndarray, weights: np.ndarray, most: int
) -> tuple[Rows, np.ndarray]:
    """Some rows, and their `weights` (subsets, rows), that stand for all once inputs are `changed`.

    Rows that then coincide are merged, and a subset that still has too many is sampled.
    """
    extras = {name: values for name, values in rows.extras.items() if name != WEIGHTS}
    weights = weights * rows.extras.get(WEIGHTS, 1.0)
    codes = row_codes(np.delete(rows.X, changed, axis=1), (weights > 0).T, *extras.values())
    totals = np.array([np.bincount(codes, own) for own in weights])
    for own in totals:
        if np.count_nonzero(own) > most:  # by systematic sampling
            taken = own.cumsum().searchsorted((np.arange(most) + 0.5) / most * own.sum())
            own[:] = np.bincount(taken, minlength=len(own))
    kept = np.flatnonzero(totals.any(axis=0))
    chosen = replace(rows, extras=extras)[np.unique(codes, return_index=True)[1][kept]]
    return chosen, totals[:, kept] / totals.sum(axis=1, keepdims=True)


def checked_ends(column: Hashable, limits: Sequence) -> tuple[float, float]:
    ends = np.asarray(limits)
    if ends.shape != (2,) or ends.dtype.kind not in "iuf" or not np.isfinite(ends).all():
        raise ValueError(f"The limits of {quote(column)} must be two numbers, not {limits!r}.")
    if not ends[0] < ends[1]:
        raise ValueError(f"The limits of {quote(column)} must go from low to high, not {limits!r}.")
    return float(ends[0]), float(ends[1])


def listed(fit: Fit, columns: Columns) -> list[Hashable]:
    """The columns that a user has named; or else all numbers and categories that vary."""
    encoder, X = fit.encoder, fit.posterior.blueprint.rows.X
    usable = [
        name
        for name, kind, group in zip(encoder.columns_, encoder.kinds_, encoder.groups_, strict=True)
        if kind != "date" and np.ptp(X[:, group[0]]) > 0
    ]
    if columns is None:
        return usable
    names = as_list(
        list(columns) if isinstance(columns, tuple | pd.Index | np.ndarray) else columns
    )
    for name in names:
        kind = encoder.kinds_[encoder.place(name)]
        if name not in usable:
            raise ValueError(f"{quote(name)} {'is a date' if kind == 'date' else 'never varied'}.")
    return list(dict.fromkeys(names))


def _chosen(fit: Fit, columns: Columns, limits: Mapping, fixed: Mapping) -> list[Hashable]:
    names = [name for name in listed(fit, columns) if columns is not None or name not in fixed]
    listed(fit, list(limits))
    if both := [name for name in names if name in fixed]:
        raise ValueError(f"{quote_some(both)} cannot be both chosen and fixed.")
    if idle := [name for name in limits if name not in names]:
        raise ValueError(f"{quote_some(idle)} has limits, and is not among the columns to choose.")
    if not 0 < len(names) <= _MOST_COLUMNS:
        raise ValueError(f"Name from 1 to {_MOST_COLUMNS} columns to choose, not {len(names):,}.")
    return names


def _factor(fit: Fit, column: Hashable, limits: Sequence | None) -> Factor:
    """Limits that are not two numbers list the levels."""
    encoder, seen = fit.encoder, fit.values(column, fit.posterior.blueprint.rows).dropna()
    is_category = isinstance(seen.dtype, pd.CategoricalDtype)
    if limits is not None and (is_category or isinstance(limits, set) or np.size(limits) != 2):
        given = pd.Series([limits] if isinstance(limits, str | Real) else list(limits))
        if given.empty:
            raise ValueError(f"The limits of {quote(column)} list no level.")
        own = np.zeros((len(given), len(encoder.owners_)))
        own[:, encoder.groups_[encoder.place(column)]] = encoder.setting(column, given)
        seen = encoder.values(column, own, np.zeros(own.shape))  # as training spelled them
    elif not is_category and (limits is not None or seen.nunique() > 2):
        low, high = (seen.min(), seen.max()) if limits is None else checked_ends(column, limits)
        # The codes −1, 0 and 1 of a design stand for any number between them.
        coded = seen.min() == -seen.max() and seen.nunique() <= 5
        if whole := column in encoder.whole_ and not coded:
            low, high = np.ceil(low), np.floor(high)
        if low > high:
            raise ValueError(f"No whole number lies within the limits of {quote(column)}.")
        if low < high:
            return Factor(*spaced(seen.to_numpy(), low, high, 64), whole)
        seen = pd.Series([low])
    levels = seen.drop_duplicates().sort_values()
    if column in encoder.whole_ and not (levels % 1).any():
        levels = levels.astype(int)
    return Factor(np.array(levels.tolist(), dtype=object))
