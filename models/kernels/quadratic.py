"""The quadratic kernel: the squares and products of the inputs, as in a response surface."""

from typing import ClassVar

import numpy as np

from bayesmlp.models.kernels.term import RELEVANCE, FittedTerm, KernelTerm, LogPrior, Slopes, Waves
from bayesmlp.models.views.inputs import View


class Quadratic(KernelTerm):
    """amplitude² (Σⱼ sⱼ² xⱼ x′ⱼ / d)²."""

    scales: ClassVar[dict[str, LogPrior]] = {"amplitude": (0.0, 1.0)}

    def coordinates(self, view: View, at: FittedTerm) -> np.ndarray:
        return view.line[:, at.inputs] * (at.relevance / np.sqrt(at.columns))

    def covariance(self, x: np.ndarray, z: np.ndarray, amplitude: float) -> np.ndarray:
        return (amplitude * x @ z.T) ** 2

    def with_slopes(self, view: View, at: FittedTerm) -> tuple[np.ndarray, Slopes]:
        x = np.sqrt(at.scales["amplitude"]) * self.coordinates(view, at)
        products = x @ x.T

        def slopes(weights: np.ndarray) -> dict[str, np.ndarray]:
            by_input = 4 * x * ((weights * products) @ x)
            return {"amplitude": by_input.sum(axis=1) / 2, RELEVANCE: by_input}

        return products**2, slopes

    def waves(self, view: View, at: FittedTerm, rng: np.random.Generator) -> Waves:
        first, second = np.triu_indices(len(at.inputs))
        sds = at.scales["amplitude"] * np.sqrt(1 + (first != second))
        return Waves(np.zeros(0), np.zeros(0), sds)

    def features(self, x: np.ndarray, frequencies: np.ndarray, phases: np.ndarray) -> np.ndarray:
        first, second = np.triu_indices(x.shape[1])
        return x[:, first] * x[:, second]
