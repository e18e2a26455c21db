"""Monotone maps that take the skew out of a positive column or target, or out of shares."""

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


class Logit(NamedTuple):
    """The log odds of a value's place between `low` and `high`, each moved out by a `margin`."""

    low: float
    high: float
    margin: float

    @classmethod
    def candidates(cls, values: np.ndarray, ends: np.ndarray) -> list[Self]:
        """Between these ends. Without them, within 1 or 100 if 5% of values pass half of that."""
        if not np.isfinite(ends).all():
            top = 1.0 if values.max() <= 1 else 100.0
            if values.min() < 0 or values.max() > top or np.mean(values > top / 2) < 0.05:
                return []
            ends = np.array([0, top])
        if len(np.unique(values)) < 3:
            return []
        distances = np.minimum(values - ends[0], ends[1] - values)
        margin = 0.0 if distances.min() else np.quantile(distances[distances > 0], 0.1)
        return [cls(float(ends[0]), float(ends[1]), float(max(margin, distances.min() / 100)))]

    @property
    def name(self) -> str:
        return f"logit between {self.low:g} and {self.high:g}"

    def _distances(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x = np.clip(x, self.low, self.high)
        return x - self.low + self.margin, self.high - x + self.margin

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.log(np.divide(*self._distances(x)))

    def slope(self, x: np.ndarray) -> np.ndarray:
        below, above = self._distances(x)
        return 1 / below + 1 / above

    def inverse(self, z: np.ndarray, library: ModuleType = np) -> np.ndarray:
        width = self.high - self.low + 2 * self.margin
        x = self.low - self.margin + width / (1 + library.exp(-z))
        return library.clip(x, self.low, self.high)
