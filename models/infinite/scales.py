"""Empirical Bayes for the kernel's scales: the peak of prior × marginal likelihood."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import scipy  # whose `optimize` loads on first use
from scipy import linalg, special

from bayesmlp.models.fitting.marginal import Marginal
from bayesmlp.models.fitting.propagation import LEAST_NOISE
from bayesmlp.models.kernels.kernel import Pairs

INTERCEPT_VARIANCE = 1.0
_NOISE_RANGE = (-6.0, 1.25)  # the middle of the search for log σ, and a twelfth of its length
_LEAST_GAIN = 0.1  # in log density, for a step to be worth another


class Targets(NamedTuple):
    """One output of some rows, with Normal noise of these `variances`.

    If `repeats` is a number, the variances are in units of a σ² that is fitted too. It counts the
    further rows that equal one of these, each of which says that σ is small.
    """

    y: np.ndarray
    variances: np.ndarray
    repeats: float | None = None

    def marginal(self, K: np.ndarray, sigma: float) -> Marginal:
        return Marginal(K, self.y, sigma**2 * self.variances + LEAST_NOISE)


class Scales(NamedTuple):
    """The logs of the scales and of any σ, with each output's marginal likelihood there."""

    logs: np.ndarray
    marginals: list[Marginal]
    log_density: float


class ScalePosterior:
    """The posterior of the logs of the scales of `pairs`, followed by each output's log σ."""

    def __init__(self, pairs: Pairs, outputs: Sequence[Targets]) -> None:
        self.pairs, self.outputs, self.count = pairs, outputs, len(pairs.priors)
        self._repeats = np.array([own.repeats for own in outputs if own.repeats is not None])
        self.centres, self.sds = np.vstack([pairs.priors, *[_NOISE_RANGE] * len(self._repeats)]).T

    def sigmas(self, logs: np.ndarray) -> np.ndarray:
        return np.exp(logs[self.count :]) if len(self._repeats) else np.ones(len(self.outputs))

    def group_variances(self, logs: np.ndarray) -> np.ndarray:
        return np.exp(2 * logs[self.count - len(self.pairs.others) : self.count])

    def covariance(self, logs: np.ndarray) -> np.ndarray:
        K = self.pairs.covariance(logs[: self.count])
        K += INTERCEPT_VARIANCE
        return K

    def at(self, logs: np.ndarray) -> Scales:
        K, sigmas = self.covariance(logs), self.sigmas(logs)
        found = [own.marginal(K, sigma) for own, sigma in zip(self.outputs, sigmas, strict=True)]
        total = self._prior(logs)[0] + sum(each.log for each in found)
        return Scales(logs, found, total - self._repeats @ logs[self.count :])

    def _prior(self, logs: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """Its log density, with the slopes and the curvatures of that.

        At a short length the stepped part is white noise, and the rows cannot tell it from σ. So σ²
        has an exponential prior, of mean 1 on a standardised target, which prefers noise there.
        A few replicates would lose against that prior, so with those it is weaker. So it is under
        the smooth kernel, which has no stepped part.
        """
        own, sds = logs[: self.count] - self.centres[: self.count], self.sds[: self.count]
        log_variances = 2 * logs[self.count :]
        variances, power = np.exp(log_variances), self._noise_power
        value = np.sum(power * log_variances - variances) - np.sum((own / sds) ** 2) / 2
        return (
            value,
            np.r_[-own / sds**2, 2 * power - 2 * variances],
            np.r_[sds**-2.0, 4 * variances + 0.25],
        )

    def _slopes(self, last: Scales) -> np.ndarray:
        by_covariance = [each.slopes() for each in last.marginals]
        slopes = self.pairs.slopes(reduce(np.add, by_covariance)).sum(axis=0)
        by_sigma = [
            2 * np.diag(own) @ (each.variances - LEAST_NOISE) - repeats
            for own, each, repeats in zip(
                by_covariance, last.marginals, self._repeats, strict=False
            )
        ]
        return np.r_[slopes, by_sigma] + self._prior(last.logs)[1]

    def curvature(self, last: Scales) -> np.ndarray:
        """The prior's, plus the average information of Gilmour, Thompson and Cullis (1995).

        `last` must be the latest result of `at`.
        """
        total = np.diag(self._prior(last.logs)[2])
        for number, each in enumerate(last.marginals):
            moves = np.zeros((len(each.weights), len(total)))
            weights = np.broadcast_to(each.weights, each.precision.shape)
            moves[:, : self.count] = self.pairs.slopes(weights)
            if len(self._repeats):
                moves[:, self.count + number] = 2 * (each.variances - LEAST_NOISE) * each.weights
            total += moves.T @ each.precision @ moves / 2
        return total

    def log_evidence(self, logs: np.ndarray) -> float:
        """The integral of prior × marginal likelihood, by Laplace's method about their peak."""
        peak = self.at(logs)
        normaliser = np.log(self.sds[: self.count]).sum()
        normaliser += len(self._repeats) * special.gammaln(self._noise_power)
        return peak.log_density - normaliser - np.linalg.slogdet(self.curvature(peak))[1] / 2

    @property
    def _noise_power(self) -> float:
        return 0.2 if self.pairs.has_pure_error or self.pairs.family.role == "smooth" else 1

    def degrees_of_freedom(self, logs: np.ndarray) -> float:
        """How many of the kernel's scales the rows have determined (MacKay, 1992)."""
        doubts = np.diag(linalg.inv(self.curvature(self.at(logs)))) * self._prior(logs)[2]
        return float(np.sum(1 - doubts[: self.count]))

    def mode(self, start: np.ndarray | None = None, steps: int = 20) -> Scales:
        """By L-BFGS, in coordinates in which the posterior is nearly round."""
        if start is None:
            start = np.r_[self.pairs.start, np.full(len(self._repeats), -1.0)]
        best = first = self.at(start)
        slopes, stretch = self._slopes(first), linalg.inv(linalg.cholesky(self.curvature(first)))
        bounds = self.centres - 6 * self.sds, self.centres + 6 * self.sds

        def loss(z: np.ndarray) -> tuple[float, np.ndarray]:
            nonlocal best
            here = self.at(np.clip(first.logs + stretch @ z, *bounds)) if z.any() else first
            best = max(best, here, key=lambda scales: scales.log_density)
            # L-BFGS stops at a relative gain, which the constant turns into an absolute one.
            value = 1000 + first.log_density - here.log_density
            return value, -stretch.T @ (self._slopes(here) if z.any() else slopes)

        options = {"maxfun": steps, "ftol": _LEAST_GAIN / 1000, "gtol": 0.05}
        scipy.optimize.minimize(loss, 0 * slopes, jac=True, method="L-BFGS-B", options=options)
        self.gain = best.log_density - first.log_density
        return best
