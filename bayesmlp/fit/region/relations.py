"""Linear relations that all rows keep, such as the constant sum of a mixture's shares."""

from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

_MOST_ROWS = 2000  # in which relations are sought. All rows must then keep them
# What the other inputs may leave of one, as a share of its sd. Rounded shares miss their sum a
# little, but among few rows a near relation may be chance.
_EXACT, _ROUNDED = 1e-6, 0.03


class Relations(NamedTuple):
    """`coefficients` (relations, inputs) times a row gives the `constants`.

    Rows do so to within the `tolerances`. `scales` has the sd of each relation's leading term.
    """

    coefficients: np.ndarray
    constants: np.ndarray
    tolerances: np.ndarray
    scales: np.ndarray

    @classmethod
    def none(cls, inputs: int) -> Self:
        return cls(np.zeros((0, inputs)), *np.zeros((3, 0)))

    @classmethod
    def find(cls, X: np.ndarray) -> Self:
        """Those of the rows without NaN."""
        rows = X[~np.isnan(X).any(axis=1)]
        if len(rows) < 2:
            return cls.none(X.shape[1])
        some = np.unique(rows[np.random.default_rng(0).permutation(len(rows))[:_MOST_ROWS]], axis=0)
        found = []
        for coefficients, scale in _candidates(some):
            coefficients, constant = _simplest(coefficients, some, _EXACT * scale)
            largest = np.abs(rows @ coefficients - constant).max()
            if largest <= 4 * _ROUNDED * scale:
                found.append((coefficients, constant, largest + _EXACT * scale, scale))
        return cls(*map(np.array, zip(*found, strict=True))) if found else cls.none(X.shape[1])

    @property
    def inputs(self) -> np.ndarray:
        """A mask of the inputs that take part."""
        return np.any(self.coefficients != 0, axis=0)

    def involving(self, inputs: np.ndarray) -> Self:
        """The relations in which any input of this mask takes part."""
        return self.only(self.coefficients[:, inputs].any(axis=1))

    def only(self, kept: np.ndarray) -> Self:
        """The relations of this mask."""
        return type(self)(*(field[kept] for field in self))

    def residuals(self, X: np.ndarray) -> np.ndarray:
        """(rows, relations)."""
        return X @ self.coefficients.T - self.constants


def _candidates(some: np.ndarray) -> list[tuple[np.ndarray, float]]:
    """The coefficients and the scale of each relation of some distinct rows, by pivoted QR."""
    sds = some.std(axis=0)
    varying = np.flatnonzero(sds > 1e-12 * np.abs(some).max(axis=0))
    if len(varying) < 2:
        return []
    standardised = (some - some.mean(axis=0))[:, varying] / sds[varying]
    triangle, order = linalg.qr(standardised / np.sqrt(len(some)), mode="r", pivoting=True)
    tolerance = _ROUNDED if len(some) > 2 * len(varying) else _EXACT
    rank = int(np.sum(np.abs(np.diag(triangle)) > tolerance))
    if rank >= len(some) - 1:
        # Any k + 1 rows lie in k dimensions, so only the plainest relation can be no accident.
        ones = np.isin(np.arange(len(sds)), varying).astype(float)
        return [(ones, sds.max())] if np.ptp(some @ ones) < _EXACT * sds.max() else []
    found = []
    for dependent in order[rank:]:
        others, slopes = _regression(standardised, dependent, order[:rank])
        coefficients, scale = np.zeros(len(sds)), sds[varying[dependent]]
        coefficients[varying[dependent]] = 1
        coefficients[varying[others]] = -slopes * scale / sds[varying[others]]
        found.append((coefficients, scale))
    return found


def _regression(Z: np.ndarray, target: int, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The `others` that explain more of a column than is left of it, and their slopes."""
    slopes = linalg.lstsq(Z[:, others], Z[:, target])[0]
    left = np.std(Z[:, target] - Z[:, others] @ slopes)
    others = others[np.abs(slopes) > left + _EXACT]
    return others, linalg.lstsq(Z[:, others], Z[:, target])[0]


def _simplest(coefficients: np.ndarray, X: np.ndarray, slack: float) -> tuple[np.ndarray, float]:
    """With the fewest digits that fit about as well, so that rounded shares sum to 1 exactly."""
    sums = X @ coefficients
    allowed = 2 * np.abs(sums - sums.mean()).max() + slack
    for digits in range(1, 8):
        rounded = np.array([float(f"{each:.{digits}g}") for each in coefficients])
        own = X @ rounded
        for constant in (0.0, *(float(f"{own.mean():.{count}g}") for count in range(1, 13))):
            if np.abs(own - constant).max() <= allowed:
                return rounded, constant
    return coefficients, float(sums.mean())
