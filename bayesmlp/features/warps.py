"""Monotone maps that take the skew out of a positive column or target, or out of shares."""

from types import ModuleType
from typing import NamedTuple, Self

import numpy as np
from scipy import special

_POWERS = (0.5, 0.0)
_MANY = 0.05  # of the rows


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
    """The log odds of a value's place between `low` and `high`, each moved out by a `margin`.

    Where `high` is only a guess, the curve goes on as its tangent above the `knot`, so that no
    larger value is impossible.
    """

    low: float
    high: float
    margin: float
    knot: float | None = None

    @classmethod
    def candidates(
        cls, values: np.ndarray, ends: np.ndarray, counts: np.ndarray | None = None
    ) -> list[Self]:
        """Between these ends. Without them, from 0 to 1 or 100 if values crowd towards that.

        The top is a true bound if many rows have full marks. `counts` are the rows' weights there.
        """
        (low, high), knot = ends.tolist(), None
        if not np.isfinite(ends).all():
            low, high = 0.0, 1.0 if values.max() <= 1 else 100.0
            if values.min() < 0 or values.max() > high or not _crowd_towards(high, values, counts):
                return []
            full_marks = np.average(values == high, weights=counts) >= _MANY
            knot = None if full_marks else float(values.max())
        if len(np.unique(values)) < 3:
            return []
        distances = np.minimum(values - low, high - values)
        margin = 0.0 if distances.min() else np.quantile(distances[distances > 0], 0.1)
        return [cls(low, high, float(max(margin, distances.min() / 100)), knot)]

    @property
    def name(self) -> str:
        return f"logit between {self.low:g} and {self.high:g}"

    @property
    def ceiling(self) -> float:
        """The largest value that is possible."""
        return self.high if self.knot is None else np.inf

    def _distances(self, x: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        x = np.clip(x, self.low, self.high if self.knot is None else self.knot)
        return x - self.low + self.margin, self.high - x + self.margin

    def __call__(self, x: np.ndarray | float) -> np.ndarray:
        log_odds = np.log(np.divide(*self._distances(x)))
        if self.knot is None:
            return log_odds
        return log_odds + self.slope(self.knot) * np.maximum(x - self.knot, 0)

    def slope(self, x: np.ndarray | float) -> np.ndarray:
        below, above = self._distances(x)
        return 1 / below + 1 / above

    def inverse(self, z: np.ndarray, library: ModuleType = np) -> np.ndarray:
        width = self.high - self.low + 2 * self.margin
        x = self.low - self.margin + width / (1 + library.exp(-z))
        if self.knot is None:
            return library.clip(x, self.low, self.high)
        beyond = library.maximum(z - self(self.knot), 0)
        return library.clip(x, self.low, self.knot) + beyond / self.slope(self.knot)


def _crowd_towards(top: float, values: np.ndarray, counts: np.ndarray | None) -> bool:
    """Whether the last tenth of the range holds many values, and hardly fewer than the one before.

    A quantity that only happens to end below the top thins out on its way there.
    """
    edges = top * np.array([0.8, 0.9])
    # A rounded value that lies on an edge belongs half to each side.
    above = np.where(np.isclose(values[:, None], edges), 0.5, values[:, None] > edges)
    both, last = np.average(above, axis=0, weights=counts)
    return bool(last >= max(_MANY, 0.75 * (both - last)))
