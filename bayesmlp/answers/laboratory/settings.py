"""The settings of some columns that may be chosen, as points of the unit cube."""

from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import replace
from numbers import Real

import numpy as np
import pandas as pd
import scipy  # whose `stats` is slow to import, and loads on first use

from bayesmlp.answers.explaining import with_inputs
from bayesmlp.answers.laboratory.allowed import Constraints
from bayesmlp.answers.laboratory.factors import factor_of
from bayesmlp.answers.laboratory.outcome import single_outcome
from bayesmlp.answers.subgroups import as_list
from bayesmlp.features.rows import WEIGHTS, Rows
from bayesmlp.fit.result import Fit
from bayesmlp.labels import quote, quote_some
from bayesmlp.models.infinite.sample import row_codes

type Columns = Hashable | list[Hashable] | None
type Goal = str | float | None

_MOST_COLUMNS, _MOST_ROWS, _DRAWS = 30, 24, 1000
_SPREAD_POINTS, _NEAR_POINTS, _KNOWN_POINTS = 1024, 128, 256
_STEPS = (0.15, 0.05, 0.015)  # the sds of the points near the best so far, in turn


class Settings:
    """Points are (points, factors). Columns that are neither chosen nor fixed are averaged over.

    A point stands for the nearest setting that keeps the `constraints` of the training rows.
    """

    def __init__(
        self,
        fit: Fit,
        question: str,
        columns: Columns,
        limits: Mapping | None,
        fixed: Mapping | None,
    ) -> None:
        self.fit, self.scale = fit, single_outcome(fit, question)
        self._rng = np.random.default_rng(0)
        for name, given in {"limits": limits, "fixed": fixed}.items():
            if not isinstance(given, Mapping | None):
                raise ValueError(f"{name}={given!r} must be a dict, whose keys are columns.")
        limits, self.fixed = limits or {}, dict(fixed or {})
        self.factors = {
            name: factor_of(fit, name, limits.get(name))
            for name in _chosen(fit, columns, limits, self.fixed)
        }
        rows = fit.posterior.blueprint.rows
        for name, value in self.fixed.items():
            places, (setting,) = fit.setting(name, fit.encoder.setting(name, pd.Series([value])))
            rows = with_inputs(rows, places, setting)
        self._rows, encoder = rows, fit.encoder
        self._places = np.concatenate([encoder.groups_[encoder.place(c)] for c in self.factors])
        self._draws = list(fit.posterior.whole_draws(_DRAWS))
        self.constraints = Constraints(fit, self.factors, rows, self.fixed, limits)

    def table(self, points: np.ndarray) -> pd.DataFrame:
        """The settings of some allowed points."""
        return self.constrained(points)[0]

    def constrained(
        self, points: np.ndarray, held: Collection = ()
    ) -> tuple[pd.DataFrame, np.ndarray]:
        """The settings of any points, and whether each is allowed. `held` columns do not move."""
        pairs = zip(self.factors.items(), points.T, strict=True)
        table = pd.DataFrame({name: factor.at(own) for (name, factor), own in pairs})
        return self.constraints.apply(table.infer_objects(), held)

    def allowed(self, points: np.ndarray) -> np.ndarray:
        """Those points that lead to an allowed setting, moved to where that is."""
        if not self.constraints:
            return points
        table, allowed = self.constrained(points)
        moved = np.column_stack([own.points(table[name]) for name, own in self.factors.items()])
        return moved[allowed & self.constrained(np.nan_to_num(moved))[1]]

    def were_run(self, table: pd.DataFrame) -> np.ndarray:
        """Whether a training row has each setting, and the fixed values too."""
        fit, training = self.fit, self.fit.posterior.blueprint.rows
        rows = training[np.all(np.isclose(training.X, self._rows.X), axis=1)]
        if not len(rows):
            return np.zeros(len(table), bool)
        runs = set(zip(*(fit.values(name, rows) for name in self.factors), strict=True))
        return np.array([row in runs for row in table.itertuples(index=False, name=None)])

    def runs(self) -> np.ndarray:
        """The points of the training rows, each once, as far as they may be chosen."""
        rows, factors = self._rows[self.fit.posterior.subsample], self.factors.items()
        points = np.column_stack([own.points(self.fit.values(name, rows)) for name, own in factors])
        points = np.unique(points[~np.isnan(points).any(axis=1)], axis=0)
        return self.allowed(points) if len(points) else points

    def spread(self) -> np.ndarray:
        """Points that fill the cube evenly, and reach its faces and corners."""
        sobol = scipy.stats.qmc.Sobol(len(self.factors), seed=0).random(_SPREAD_POINTS)
        points = self.allowed(np.clip(1.2 * sobol - 0.1, 0, 1))
        if self.constraints.tied:  # whose corners an even spread would seldom reach
            points = np.vstack([points, self._rng.permutation(self.runs())[:_KNOWN_POINTS]])
        if not len(points):
            raise ValueError(self._why_none_is_allowed())
        return points

    def _why_none_is_allowed(self) -> str:
        if tied := self.constraints.tied:
            return (
                f"All training rows keep a linear relation among {quote_some(tied)}, such as a "
                "constant sum, and no setting within these limits and fixed values does. Widen "
                "the limits, or fix fewer columns."
            )
        return (
            "The levels of a category were tested over different ranges, which leave no setting "
            "here. Choose or fix each category, or give limits to the numbers to choose."
        )

    def rows(self, table: pd.DataFrame, most: int = _MOST_ROWS) -> tuple[Rows, np.ndarray]:
        """For each setting in turn, the few rows to average over; and their shares."""
        fit, every = self.fit, np.ones((1, len(self._rows)))
        others, (shares,) = representatives(self._rows, self._places, every, most)
        rows = others[np.tile(np.arange(len(others)), len(table))]
        for name, values in table.items():
            places, settings = fit.setting(name, fit.encoder.setting(name, values))
            rows = with_inputs(rows, places, np.repeat(settings, len(others), axis=0))
        return rows, shares

    def outcomes(self, points: np.ndarray, most: int = _MOST_ROWS) -> np.ndarray:
        """Joint draws of the average outcome: (draws, points)."""
        return self.outcomes_at(self.table(points), most)

    def outcomes_at(self, table: pd.DataFrame, most: int = _MOST_ROWS) -> np.ndarray:
        """The same, for settings."""
        rows, shares = self.rows(table, most)
        posterior = self.fit.posterior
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
            if len(near := self.allowed(near.clip(0, 1))):
                points = np.vstack([points, near])
                draws = np.hstack([draws, self.outcomes(near)])
        return points, draws

    @property
    def usual_goal(self) -> Goal:
        """Survival has none, since its event may be a death or a recovery."""
        return "max" if self.fit.posterior.family.risk_time(None) is None else None

    def goal(self, given: Goal) -> Goal:
        """The one that the user gave, or else the usual one."""
        if given is None and self.usual_goal is None:
            raise ValueError(
                f"The outcome is {self.scale.meaning}. Set goal='min' (--goal min) if the event is "
                "bad, as death is, or goal='max' if it is good, as recovery is."
            )
        return self.usual_goal if given is None else given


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
    # A share cannot be set while the rest of its mixture is averaged over.
    tied = fit.region.tied([*names, *fixed])
    if len(names) <= _MOST_COLUMNS < len(names) + len(tied):
        raise ValueError(
            f"The training rows tie {quote_some([*names, *fixed])} to {len(tied):,} other columns, "
            f"and at most {_MOST_COLUMNS} can be chosen together. Fit again with fewer of those."
        )
    names += tied
    if idle := [name for name in limits if name not in names]:
        raise ValueError(f"{quote_some(idle)} has limits, and is not among the columns to choose.")
    if not 0 < len(names) <= _MOST_COLUMNS:
        raise ValueError(f"Name from 1 to {_MOST_COLUMNS} columns to choose, not {len(names):,}.")
    return names
