"""Numeric outcomes."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesmlp.evaluation.arguments import Target
from bayesmlp.evaluation.censoring import marked_at, split_limits, with_marks
from bayesmlp.families.base import Family
from bayesmlp.families.columns import Columns
from bayesmlp.families.predictions import NumberPredictions
from bayesmlp.families.scoring import Scoring
from bayesmlp.families.targets import checked_bounds, numbers, target_names
from bayesmlp.features.rows import CENSORED, Rows
from bayesmlp.features.warps import Logit, Warp
from bayesmlp.labels import counted, quote


@dataclass(frozen=True)
class Regression(Family):
    """Numeric targets. The model sees (y − center) / scale, or that of log y or `warp`(y).

    With `bounds`, (2, ...), the model's number is latent, and is seen only between those ends. With
    `of_latent`, its coefficients concern the latent number. A row in one of the training table's
    `piles`, (2, ...), is scored by its probability, whether or not the model has those bounds.
    """

    center: np.ndarray
    scale: np.ndarray
    log: bool
    positive: bool
    warp: Warp | Logit | None = None
    bounds: np.ndarray | None = None
    of_latent: bool = False
    piles: np.ndarray | None = None

    task, options = "regression", ("bounds",)
    predictions, scoring, columns = NumberPredictions, Scoring(), Columns()

    @classmethod
    def learn(
        cls,
        y: Target,
        transform: str | None = None,
        standardize: bool = True,
        bounds: object = None,
    ) -> Self:
        if transform not in (None, "log"):
            raise ValueError(f"target_transform={transform!r} is unknown. Use None or 'log'.")
        values = numbers(split_limits(y)[0])
        positive, ends = bool((values > 0).all()), checked_bounds(bounds, y, values)
        if transform and not positive:
            raise ValueError(
                f"target_transform='log' needs a positive target, and its least value is "
                f"{values.min():g}. Shift it, or leave the transform out."
            )
        values = np.log(values) if transform else values
        center, scale = np.zeros(values.shape[1:]), np.ones(values.shape[1:])
        if standardize:
            constant = np.ptp(values, axis=0) == 0
            center = np.where(constant, values[0], values.mean(axis=0))
            # A constant comes back as itself, to within rounding, whatever the draws.
            scale = np.where(constant, 1e-13 * np.where(center, abs(center), 1), values.std(axis=0))
        names = target_names(y, center.size)
        return cls(names, center, scale, bool(transform), positive, bounds=ends)

    def as_measured(self, y: Target) -> Target:
        return y if self.piles is None else marked_at(self.cells(y), self.piles)

    @property
    def transformed(self) -> bool:
        return self.log or self.warp is not None

    @property
    def takes_warp(self) -> bool:
        return self.task == Regression.task

    @property
    def is_standardized(self) -> bool:
        return bool(np.any(self.center != 0) or np.any(self.scale != 1))

    @property
    def may_take_log(self) -> bool:
        return self.positive and not self.transformed and self.bounds is None

    @property
    def link_units(self) -> np.ndarray:
        return self.scale

    @property
    def notes(self) -> list[str]:
        notes = (
            [f"The model sees the target's {self.warp.name}, which fits better."]
            if self.warp
            else []
        )
        if isinstance(self.warp, Logit) and self.warp.knot is not None:
            notes.append(
                f"A value above {self.warp.high:g} stays possible. To rule that out, set "
                f"bounds=(0, {self.warp.high:g})."
            )
        if self.bounds is not None:
            for name, (low, high) in zip(self.names, self.bounds.reshape(2, -1).T, strict=True):
                ends = [
                    f"{word} {end:g}"
                    for word, end in (("below", low), ("above", high))
                    if np.isfinite(end)
                ]
                if ends:
                    notes.append(
                        f"{quote(name)} never goes {' or '.join(ends)}, and may pile up there, as "
                        "in Tobit's model. To change that, set `bounds`."
                    )
        return notes

    def _in_order(self, y: Target) -> Target:
        y = y.to_pandas() if hasattr(y, "to_pandas") and hasattr(y, "columns") else y
        if isinstance(y, pd.DataFrame) and set(self.names) <= set(y.columns):
            return y[self.names]
        return y

    def read(self, y: Target) -> np.ndarray:
        """The user's targets as an array of the training shape. A censored cell gives its limit."""
        values = numbers(split_limits(self._in_order(y))[0])
        if values[0].size != self.center.size:
            raise ValueError(f"y has {values[0].size} columns, and the model {self.center.size}.")
        return values.reshape(-1, *self.center.shape)

    def cells(self, y: Target) -> np.ndarray:
        """The same, but a censored cell stays text."""
        values = self.read(y)
        return with_marks(values, split_limits(self._in_order(y))[1].reshape(values.shape))

    def sides(self, y: Target) -> np.ndarray:
        """−1 where the model's number is at most the target, 1 where at least, and otherwise 0."""
        values = self.read(y)
        sides = split_limits(self._in_order(y))[1].reshape(values.shape)
        if self.bounds is None:
            return sides
        return np.select([values <= self.bounds[0], values >= self.bounds[1]], [-1.0, 1.0], sides)

    def extras(self, y: Target) -> dict[str, np.ndarray]:
        return {CENSORED: sides} if (sides := self.sides(y)).any() else {}

    def observed(self, rows: Rows) -> Target:
        values = self.decode(rows.y)
        for pile in () if self.piles is None else self.piles:  # without the rounding of `encode`
            values = np.where(np.abs(values - pile) <= 1e-9 * np.abs(values).max(0), pile, values)
        if (sides := rows.extras.get(CENSORED)) is None:
            return values
        if self.bounds is not None:
            for side, bound, end in zip((-1, 1), self.bounds, self.ends, strict=True):
                piled = (sides == side) & np.isclose(rows.y, end)
                values, sides = np.where(piled, bound, values), np.where(piled, 0, sides)
        return with_marks(values, sides)

    @property
    def ends(self) -> np.ndarray:
        """The `bounds` on the model's scale."""
        assert self.bounds is not None
        with np.errstate(divide="ignore"):
            ends = np.log(self.bounds.clip(0)) if self.log else self.bounds
        ends = np.where(np.isfinite(ends), self.warp(ends), ends) if self.warp else ends
        return (ends - self.center) / self.scale

    def encode(self, y: Target) -> tuple[np.ndarray, np.ndarray]:
        values = self.read(y)
        jacobian = np.broadcast_to(-np.log(self.scale), values.shape)
        possible = np.ones(values.shape, bool)
        if self.bounds is not None:
            possible = (self.bounds[0] <= values) & (values <= self.bounds[1])
        if self.log:
            possible, values = possible & (values > 0), np.log(np.where(values > 0, values, 1))
            jacobian = jacobian - values
        if isinstance(self.warp, Logit):
            possible = possible & (self.warp.low <= values) & (values <= self.warp.ceiling)
        if self.warp:
            values, jacobian = self.warp(values), jacobian + np.log(self.warp.slope(values))
        # A censored target has a probability, which no transform changes.
        jacobian = np.where(possible, np.where(self.sides(y), 0, jacobian), -np.inf)
        return (values - self.center) / self.scale, jacobian.reshape(len(values), -1).sum(axis=1)

    def decode(self, values: np.ndarray, library: ModuleType = np) -> np.ndarray:
        """With PyTensor as the `library`, this gives a graph."""
        if self.transformed or self.center.any() or (self.scale != 1).any():  # counts stay whole
            values = values * self.scale + self.center
        with np.errstate(over="ignore"):
            if self.warp:
                values = self.warp.inverse(values, library)
            if isinstance(self.warp, Warp):  # whose tangent goes below zero, as no target did
                values = library.maximum(values, 0)
            values = library.exp(values) if self.log else values
        return values if self.bounds is None else library.clip(values, *self.bounds)

    def remarks(self, y: Target) -> list[str]:
        if not (count := int(np.count_nonzero(split_limits(y)[1]))):
            return []
        return [
            f"Censored at a limit: {counted(count, 'target')}. Predictions concern the true value, "
            "and such a row is scored by the error that is expected of it beyond its limit."
        ]

    def doubts(self, y: Target) -> list[str]:
        values = self.read(y).reshape(len(self.read(y)), -1)
        first = values[:, 0]
        whole = values.shape[1] == 1 and not (first % 1).any() and len(np.unique(first)) > 2
        if whole and 0 <= first.min() <= 1 and np.median(first) < first.max() / 2:
            return ["The target looks like counts: try likelihood='negative_binomial'."]
        shares = values.shape[1] == 1 and (first.min() == 0 or first.max() == 1) and not whole
        if shares and 0 <= first.min() <= first.max() <= 1 and len(np.unique(first)) > 2:
            return [
                "The target looks like shares. If each is of a known number of trials, give the "
                "successes, with likelihood='binomial' and `trials`."
            ]
        return []

    @property
    def outputs(self) -> list | None:
        return self.names if self.center.ndim else None

    def meaning(self) -> str:
        seen = "the target"
        if self.transformed:
            seen = f"the {self.warp.name if self.warp else 'log'} of the target"
        if self.is_standardized:
            return f", where y is {seen}, standardised"
        return f", where y is {seen}" if self.transformed else ""

    def to_state(self) -> dict[str, Any]:
        return super().to_state() | {"is_logit": isinstance(self.warp, Logit)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        arrays = {name: np.array(state[name]) for name in ("center", "scale")}
        state, constants = dict(state), state.get("warp") or ()
        kind = Logit if state.pop("is_logit", len(constants) == 3) else Warp
        warp = kind(*constants) if constants else None
        return super().from_state(state | arrays | {"warp": warp})
