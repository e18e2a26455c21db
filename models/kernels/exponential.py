"""The exponential kernel of the inputs' ranks, which makes steps as trees do."""

from typing import ClassVar

import numpy as np
import scipy  # whose `spatial` loads on first use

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

_POWER, _FINER = 1.5, 20
JITTER = 1e-5
"""What `with_slopes` adds to each variance, as a share, against the rounding of single precision.

Equal rows share it. Otherwise a search could pass their different targets off as that rounding.
"""


class Exponential(KernelTerm):
    """amplitude² exp(−inverse_length × Σⱼ sⱼ^1.5 |uⱼ − u′ⱼ| / d), for ranks u and relevances s."""

    scales: ClassVar[dict[str, LogPrior]] = {
        "amplitude": (-0.7, 1.2),
        "inverse_length": (-0.7, 1.0),
    }

    def _rates(self, at: FittedTerm) -> np.ndarray:
        return at.scales["inverse_length"] * at.relevance**_POWER / at.columns

    def coordinates(self, view: View, at: FittedTerm) -> np.ndarray:
        return view.ranks[:, at.inputs] * self._rates(at)

    def _indicator_distances(self, a: View, b: View, at: FittedTerm) -> np.ndarray | float:
        """For values that differ by 0 or 1, a distance is its square, which one product gives."""
        is_indicator = ~a.inputs.measured[at.inputs]
        if not is_indicator.any():
            return 0.0
        places, roots = at.inputs[is_indicator], np.sqrt(self._rates(at)[is_indicator])
        return squared_distances(a.ranks[:, places] * roots, b.ranks[:, places] * roots)

    def between(self, a: View, b: View, at: FittedTerm) -> np.ndarray:
        measured = a.inputs.measured[at.inputs]
        x, z = (np.ascontiguousarray(self.coordinates(own, at)[:, measured]) for own in (a, b))
        distances = scipy.spatial.distance.cdist(x, z, "cityblock")
        distances += self._indicator_distances(a, b, at)
        return np.exp(np.log(self.variances(a, at)) - distances)

    def variances(self, view: View, at: FittedTerm) -> float:
        return at.scales["amplitude"] ** 2

    def with_slopes(self, view: View, at: FittedTerm) -> tuple[np.ndarray, Slopes]:
        measured, rates = view.inputs.measured[at.inputs], self._rates(at)
        gaps = view.rank_gaps(at.inputs[measured])
        distances = np.tensordot(rates[measured].astype(np.float32), gaps, 1)
        distances = distances + self._indicator_distances(view, view, at)
        K = np.exp(-distances, dtype=float)
        K[view.equal_ranks(at.inputs)] += JITTER
        K *= self.variances(view, at)

        def slopes(weights: np.ndarray) -> dict[str, np.ndarray]:
            weighted = weights * K
            by_rate = np.empty((len(K), len(rates)))
            by_rate[:, measured] = np.vecdot(gaps, weighted.astype(np.float32)).T
            by_rate[:, ~measured] = weighted_squares(weighted, view.ranks[:, at.inputs[~measured]])
            by_rate *= -rates
            return {
                "amplitude": 2 * weighted.sum(axis=1),
                "inverse_length": by_rate.sum(axis=1),
                RELEVANCE: _POWER * by_rate,
            }

        return K, slopes

    def waves(self, view: View, at: FittedTerm, rng: np.random.Generator) -> Waves:
        """What the training rows leave of f is its fine detail, which plain draws would miss.

        So half of the units are finer along one input, and importance weights make up for that.
        """
        count = len(at.inputs)
        frequencies = rng.standard_cauchy((count, UNITS))
        finer = np.arange(UNITS // 2)
        frequencies[rng.permutation(count)[finer % count], finer] *= _FINER
        ratios = (1 + frequencies**2) / (_FINER + frequencies**2 / _FINER)
        weights = 2 / (1 + ratios.mean(axis=0))
        waves = cosine_waves(frequencies, self.variances(view, at), rng)
        return waves._replace(sds=waves.sds * np.sqrt(weights))
