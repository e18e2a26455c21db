"""Terms that depend on the distance r between two rows, times their inverse length."""

from typing import ClassVar

import numpy as np

from bayesmlp.models.kernels.term import (
    RELEVANCE,
    UNITS,
    FittedTerm,
    KernelTerm,
    LogPrior,
    Slopes,
    Waves,
    cosine_waves,
    squared_distances,
    weighted_squares,
)
from bayesmlp.models.views.inputs import View


class Radial(KernelTerm):
    scales: ClassVar[dict[str, LogPrior]] = {
        "amplitude": (-0.3, 1.2),
        "inverse_length": (-0.7, 1.0),
    }
    degrees: ClassVar[float]
    """Those of its spectrum, which is a Student-t."""

    def profile(self, squares: np.ndarray, variance: float) -> tuple[np.ndarray, np.ndarray]:
        """The covariance at these r², and how fast it falls with r² / 2. It may overwrite them."""
        raise NotImplementedError

    def covariance(
        self, x: np.ndarray, z: np.ndarray, amplitude: float, inverse_length: float
    ) -> np.ndarray:
        squares = squared_distances(inverse_length * x, inverse_length * z)
        return self.profile(squares, amplitude**2)[0]

    def variances(self, view: View, at: FittedTerm) -> float:
        return at.scales["amplitude"] ** 2

    def with_slopes(self, view: View, at: FittedTerm) -> tuple[np.ndarray, Slopes]:
        x = at.scales["inverse_length"] * self.coordinates(view, at)
        K, decay = self.profile(squared_distances(x, x), self.variances(view, at))

        def slopes(weights: np.ndarray) -> dict[str, np.ndarray]:
            by_input = -weighted_squares(weights * decay, x)
            return {
                "amplitude": 2 * np.vecdot(weights, K),
                "inverse_length": by_input.sum(axis=1),
                RELEVANCE: by_input,
            }

        return K, slopes

    def waves(self, view: View, at: FittedTerm, rng: np.random.Generator) -> Waves:
        count = self.coordinates(view, at).shape[1]
        frequencies = at.scales["inverse_length"] * rng.normal(size=(count, UNITS))
        if np.isfinite(self.degrees):
            frequencies /= np.sqrt(rng.chisquare(self.degrees, UNITS))
        return cosine_waves(frequencies, self.variances(view, at), rng)


class Matern32(Radial):
    """amplitude² (1 + r) exp(−r): curves that have a slope, and no more."""

    degrees = 3

    def profile(self, squares: np.ndarray, variance: float) -> tuple[np.ndarray, np.ndarray]:
        r = np.sqrt(squares, out=squares)
        decay = np.exp(np.log(variance) - r)
        r += 1
        return np.multiply(r, decay, out=r), decay


class Matern52(Radial):
    """amplitude² (1 + r + r² / 3) exp(−r): curves that also have a curvature."""

    degrees = 5

    def profile(self, squares: np.ndarray, variance: float) -> tuple[np.ndarray, np.ndarray]:
        r = np.sqrt(squares)
        falling = variance * np.exp(-r)
        return (1 + r + squares / 3) * falling, (1 + r) * falling / 3


class Gaussian(Radial):
    """amplitude² exp(−r² / 2), the squared exponential: curves that are wholly smooth."""

    degrees = np.inf

    def profile(self, squares: np.ndarray, variance: float) -> tuple[np.ndarray, np.ndarray]:
        K = variance * np.exp(-squares / 2)
        return K, K
