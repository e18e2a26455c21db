"""Chebyshev series for the error functions, fitted to SciPy's, whose own code is not a vector."""

import math
from functools import cache

import numpy as np
from numpy.polynomial import Chebyshev
from scipy import special

PIVOT = 3.75
LOG_ROOTS = math.log(math.log(2)) / 2, math.log(745) / 2
"""The range of log √(−log(y / 2)), as y falls from 1 to the smallest double."""


@cache
def erfcx_series() -> list[float]:
    """Of (1 + 2x) erfcx x, in (x − `PIVOT`) / (x + `PIVOT`): Shepherd and Laframboise (1981)."""

    def scaled(t: np.ndarray) -> np.ndarray:
        x = PIVOT * (1 + t) / (1 - t)
        return (1 + 2 * x) * special.erfcx(x)

    return Chebyshev.interpolate(scaled, 22).coef.tolist()


@cache
def erfcinv_series() -> list[float]:
    """Of erfcinv y over w = √(−log(y / 2)), in log w, with `LOG_ROOTS` moved to −1 and 1."""

    def scaled(t: np.ndarray) -> np.ndarray:
        root = np.exp(np.interp(t, [-1, 1], LOG_ROOTS))
        return -special.ndtri_exp(-(root**2)) / math.sqrt(2) / root

    return Chebyshev.interpolate(scaled, 28).coef.tolist()
