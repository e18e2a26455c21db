"""Scaling that is robust to skewed and outlying columns."""

from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayesmlp.features.scaling import Scaler
from bayesmlp.features.warps import Warp
from bayesmlp.labels import quote_some
from bayesmlp.models.views.inputs import clipped_to_bulk, log_offset

_CLIP = 3.0


class RobustScaler(Scaler):
    """Standardise each column by the bulk of its values, and compress what lies beyond 3 sd.

    A skewed column first gets the log that the infinite layer would take of it. Every step is
    monotone and unbounded, so a far row stays far.
    """

    def __init__(self) -> None:
        self.scaling = "standard"

    def fit(
        self, X: ArrayLike, y: ArrayLike | None = None, indicators: ArrayLike | None = None
    ) -> Self:
        values = np.array(X, dtype=float)
        self.set_output(transform="default")
        super().fit(values, indicators=indicators)
        measured = (
            ~self.constant_ if indicators is None else ~self.constant_ & ~np.array(indicators)
        )
        self.warps_: dict[int, Warp] = {}
        for column in np.flatnonzero(measured).tolist():
            x = values[:, column]
            lowest, span = float(x.min()), float(np.ptp(x))
            shift = span * float(log_offset((x - lowest) / span)) - lowest
            if lowest + shift > 0 and len(np.unique(x)) > 2:
                self.warps_[column] = Warp(0.0, shift, lowest, 1.5 * float(abs(x).max()))
                x = self.warps_[column](x)
            own = Scaler("standard").fit(clipped_to_bulk(x[:, None], reach=1))
            self.center_[column], self.scale_[column] = own.center_[0], own.scale_[0]
        self.clip_ = _CLIP
        self.note_ = (
            f"Scaling: each column divided by its own sd, and compressed beyond {_CLIP:g} sd."
        )
        return self

    def transform(self, X: ArrayLike) -> NDArray[np.float64]:
        values = np.array(X, dtype=float)
        for column, warp in self.warps_.items():
            values[:, column] = warp(values[:, column])
        return self._beyond_clip(super().transform(values), np.arcsinh)

    def inverse_transform(self, X: ArrayLike) -> NDArray[np.float64]:
        values = super().inverse_transform(self._beyond_clip(np.array(X, dtype=float), np.sinh))
        for column, warp in self.warps_.items():
            values[..., column] = warp.inverse(values[..., column])
        return values

    def notes(self, names: Sequence[Hashable]) -> list[str]:
        """What was done, given the name of each column."""
        taken: dict[str, list] = {}
        for column, warp in self.warps_.items():
            taken.setdefault(warp.name, []).append(names[column])
        skewed = (
            f"Skewed, so the model sees their {k}: {quote_some(v)}." for k, v in taken.items()
        )
        return [self.note_, *skewed]

    def to_state(self) -> dict[str, Any]:
        return super().to_state() | {"warps": list(self.warps_.items()), "clip": self.clip_}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        scaler = super().from_state(state)
        scaler.warps_ = {column: Warp(*warp) for column, warp in state["warps"]}
        scaler.clip_ = state["clip"]
        return scaler

    def _beyond_clip(self, values: np.ndarray, bend: np.ufunc) -> np.ndarray:
        far = np.abs(values) > self.clip_
        values[far] = np.sign(values[far]) * (self.clip_ + bend(np.abs(values[far]) - self.clip_))
        return values
