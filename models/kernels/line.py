"""The linear kernel: a straight line in the inputs, which goes on beyond the training rows."""

from typing import ClassVar

import numpy as np

from bayesmlp.models.kernels.term import RELEVANCE, FittedTerm, KernelTerm, LogPrior, Slopes, Waves
from bayesmlp.models.views.inputs import Inputs, View


class Line(KernelTerm):
    """amplitude² Σⱼ sⱼ² xⱼ x′ⱼ / d.

    A skewed column has one line in its log and a further one in itself, as stray dates have a
    further line. Those lines share the scale `further`.
    """

    scales: ClassVar[dict[str, LogPrior]] = {"amplitude": (-1.0, 1.5)}

    def priors(self, inputs: Inputs, own: np.ndarray) -> dict[str, LogPrior]:
        priors = super().priors(inputs, own)
        mean, sd = priors["amplitude"]
        has_further = np.isin(inputs.further, own).any()
        return priors | ({"further": (mean - 0.5, sd)} if has_further else {})

    def _further(self, view: View, at: FittedTerm) -> tuple[np.ndarray, np.ndarray]:
        """Which further lines are its own, and the place of each among its inputs."""
        is_own = np.isin(view.inputs.further, at.inputs)
        return is_own, np.searchsorted(at.inputs, view.inputs.further[is_own])

    def coordinates(self, view: View, at: FittedTerm) -> np.ndarray:
        factors = at.relevance / np.sqrt(at.columns)
        lines = view.line[:, at.inputs] * (at.scales["amplitude"] * factors)
        if "further" not in at.scales:
            return lines
        is_own, places = self._further(view, at)
        further = view.further[:, is_own] * (at.scales["further"] * factors[places])
        return np.hstack([lines, further])

    def covariance(self, x: np.ndarray, z: np.ndarray, **_: float) -> np.ndarray:
        return x @ z.T

    def variances(self, view: View, at: FittedTerm) -> np.ndarray:
        x = self.coordinates(view, at)
        return np.vecdot(x, x)

    def with_slopes(self, view: View, at: FittedTerm) -> tuple[np.ndarray, Slopes]:
        x = self.coordinates(view, at)

        def slopes(weights: np.ndarray) -> dict[str, np.ndarray]:
            by_input, by_further = np.split(2 * x * (weights @ x), [len(at.inputs)], axis=1)
            found = {"amplitude": by_input.sum(axis=1), RELEVANCE: by_input}
            if "further" in at.scales:
                np.add.at(by_input.T, self._further(view, at)[1], by_further.T)
                found["further"] = by_further.sum(axis=1)
            return found

        return x @ x.T, slopes

    def waves(self, view: View, at: FittedTerm, rng: np.random.Generator) -> Waves:
        return Waves(np.zeros(0), np.zeros(0), np.ones(self.coordinates(view, at).shape[1]))

    def features(self, x: np.ndarray, frequencies: np.ndarray, phases: np.ndarray) -> np.ndarray:
        return x
