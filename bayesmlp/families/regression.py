"""Numeric outcomes."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesmlp.evaluation.arguments import Target
from bayesmlp.families.base import Family
from bayesmlp.families.columns import Columns
from bayesmlp.families.predictions import NumberPredictions
from bayesmlp.families.scoring import Scoring
from bayesmlp.families.targets import numbers, target_names
from bayesmlp.features.warps import Warp


@dataclass(frozen=True)
class Regression(Family):
    """Numeric targets. The model sees (y − center) / scale, or that of log y or `warp`(y)."""

    center: np.ndarray
    scale: np.ndarray
    log: bool
    positive: bool
    warp: Warp | None = None

    task = "regression"
    predictions, scoring, columns = NumberPredictions, Scoring(), Columns()

    @classmethod
    def learn(cls, y: Target, transform: str | None = None, standardize: bool = True) -> Self:
        if transform not in (None, "log"):
            raise ValueError(f"target_transform={transform!r} is unknown. Use None or 'log'.")
        values = numbers(y)
        positive = bool((values > 0).all())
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
        return cls(target_names(y, center.size), center, scale, bool(transform), positive)

    @property
    def transformed(self) -> bool:
        return self.log or self.warp is not None

    @property
    def takes_warp(self) -> bool:
        return self.task == Regression.task

    @property
    def may_take_log(self) -> bool:
        return self.positive and not self.transformed

    @property
    def link_units(self) -> np.ndarray:
        return self.scale

    @property
    def notes(self) -> list[str]:
        if self.warp is None:
            return []
        return [f"The model sees the target's {self.warp.name}, which fits better."]

    def read(self, y: Target) -> np.ndarray:
        """The user's targets as an array of the training shape."""
        y = y.to_pandas() if hasattr(y, "to_pandas") and hasattr(y, "columns") else y
        if isinstance(y, pd.DataFrame) and set(self.names) <= set(y.columns):
            y = y[self.names]
        values = numbers(y)
        if values[0].size != self.center.size:
            raise ValueError(f"y has {values[0].size} columns, and the model {self.center.size}.")
        return values.reshape(-1, *self.center.shape)

    def encode(self, y: Target) -> tuple[np.ndarray, np.ndarray]:
        values = self.read(y)
        jacobian = np.broadcast_to(-np.log(self.scale), values.shape)
        if self.log:
            possible, values = values > 0, np.log(np.where(values > 0, values, 1))
            jacobian = np.where(possible, jacobian - values, -np.inf)
        if self.warp:
            values, jacobian = self.warp(values), jacobian + np.log(self.warp.slope(values))
        return (values - self.center) / self.scale, jacobian.reshape(len(values), -1).sum(axis=1)

    def decode(self, values: np.ndarray, library: ModuleType = np) -> np.ndarray:
        """With PyTensor as the `library`, this gives a graph."""
        if not (self.transformed or self.center.any() or (self.scale != 1).any()):
            return values  # counts stay integers
        values = values * self.scale + self.center
        with np.errstate(over="ignore"):
            if self.warp:  # of a target that is never negative, but its tangent goes below zero
                return library.maximum(self.warp.inverse(values, library), 0)
            return library.exp(values) if self.log else values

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

    def meaning(self, standardized: bool) -> str:
        seen = "the target"
        if self.transformed:
            seen = f"the {self.warp.name if self.warp else 'log'} of the target"
        if standardized:
            return f", where y is {seen}, standardised"
        return f", where y is {seen}" if self.transformed else ""

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        arrays = {name: np.array(state[name]) for name in ("center", "scale")}
        warp = Warp(*state["warp"]) if state.get("warp") else None
        return super().from_state(state | arrays | {"warp": warp})
