"""The Ornstein-Uhlenbeck process, by which a series wanders along each date."""

from typing import ClassVar

import numpy as np

from bayesmlp.models.kernels.term import FittedTerm, KernelTerm, LogPrior, Slopes, Waves
from bayesmlp.models.views.inputs import Inputs, View

_FREQUENCIES = np.geomspace(0.05, 500, 64)  # saved models depend on them


class OrnsteinUhlenbeck(KernelTerm):
    """step² exp(−g |t − t′|) / 2g: AR(1) noise, or a random walk as the inverse length g falls.

    It acts along every date, or along the columns that it is given.
    """

    scales: ClassVar[dict[str, LogPrior]] = {"step": (-2.0, 4.0), "inverse_length": (-4.0, 2.0)}
    has_relevance = False
    starts_high = ("step",)

    def own_inputs(self, inputs: Inputs, allowed: np.ndarray) -> np.ndarray | None:
        given = allowed[: len(inputs.days)]
        own = np.flatnonzero(given if self.columns else given & (inputs.days > 0))
        return own if len(own) else None

    def coordinates(self, view: View, at: FittedTerm) -> np.ndarray:
        return view.wandering[:, at.inputs]

    def _parts(
        self, x: np.ndarray, z: np.ndarray, step: float, inverse_length: float
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each column, the covariances and the distances in units of the length."""
        pairs = zip(x.T, z.T, strict=True)
        distances = [inverse_length * np.abs(first[:, None] - second) for first, second in pairs]
        return [(step**2 / (2 * inverse_length) * np.exp(-own), own) for own in distances]

    def covariance(self, x: np.ndarray, z: np.ndarray, **scales: float) -> np.ndarray:
        return sum((part for part, _ in self._parts(x, z, **scales)), np.zeros(()))

    def variances(self, view: View, at: FittedTerm) -> float:
        return len(at.inputs) * at.scales["step"] ** 2 / (2 * at.scales["inverse_length"])

    def with_slopes(self, view: View, at: FittedTerm) -> tuple[np.ndarray, Slopes]:
        x = self.coordinates(view, at)
        parts = self._parts(x, x, **at.scales)
        K = sum((part for part, _ in parts), np.zeros(()))

        def slopes(weights: np.ndarray) -> dict[str, np.ndarray]:
            whole = np.vecdot(weights, K)
            by_distance = sum(np.vecdot(weights, part * distances) for part, distances in parts)
            return {"step": 2 * whole, "inverse_length": -whole - by_distance}

        return K, slopes

    def waves(self, view: View, at: FittedTerm, rng: np.random.Generator) -> Waves:
        """The spectrum is binned: random frequencies would miss a slow wandering's fine steps."""
        below = np.arctan(_FREQUENCIES / at.scales["inverse_length"]) * 2 / np.pi
        variances = self.variances(view, at) / len(at.inputs) * np.diff(below, prepend=0)
        return Waves(np.zeros(0), np.zeros(0), np.tile(np.sqrt(variances), 2 * len(at.inputs)))

    def features(self, x: np.ndarray, frequencies: np.ndarray, phases: np.ndarray) -> np.ndarray:
        turns = [np.outer(column, _FREQUENCIES) for column in x.T]
        return np.hstack([wave(own) for own in turns for wave in (np.sin, np.cos)])
