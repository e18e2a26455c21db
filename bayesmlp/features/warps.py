"""Monotone maps that take the skew out of a positive column or target."""

from types import ModuleType
from typing import NamedTuple, Self

import numpy as np
from scipy import special

_POWERS = (0.5, 0.0)


class Warp(NamedTuple):
    """Box and Cox's power of x + `shift` between `low` and `high`, and its tangent outside them.

    The tangents give every real number an image, and keep the inverse from exploding.
    """

    power: float
    shift: float
    low: float
    high: float

    @classmethod
    def candidates(cls, values: np.ndarray) -> list[Self]:
        """The square root and the log, or neither if the values are ever negative or too few."""
        if values.min() < 0 or len(np.unique(values)) < 3:
            return []
        shift = 0.0 if values.min() else float(np.quantile(values[values > 0], 0.25))
        ends = float(values.min()) / 20, 1.5 * float(values.max())
        return [cls(power, shift, *ends) for power in _POWERS]

    @property
    def name(self) -> str:
        return {0.5: "square root", 0.0: "log"}.get(self.power, f"power {self.power:g}")

    def __call__(self, x: np.ndarray) -> np.ndarray:
        inside = np.clip(x, self.low, self.high)
        return self._curve(inside) + self.slope(inside) * (x - inside)

    def slope(self, x: np.ndarray) -> np.ndarray:
        return ((np.clip(x, self.low, self.high) + self.shift) / self.high) ** (
            self.power - 1
        ) / self.high

    def inverse(self, z: np.ndarray, library: ModuleType = np) -> np.ndarray:
        """With PyTensor as the `library`, this gives a graph."""
        ends = np.array([self.low, self.high])
        (bottom, top), (steep, gentle) = self._curve(ends), self.slope(ends)
        inside = library.clip(z, bottom, top)
        curved = (
            library.exp(inside)
            if self.power == 0
            else (1 + self.power * inside) ** (1 / self.power)
        )
        beyond = z - inside
        return self.high * curved - self.shift + beyond / library.where(beyond > 0, gentle, steep)

    def _curve(self, x: np.ndarray) -> np.ndarray:
        return special.boxcox((x + self.shift) / self.high, self.power)
