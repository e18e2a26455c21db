"""Fit the layer's scales by their evidence, the marginal likelihood of a sample of the rows.

It is exact for numbers. For classes, counts and times it is Laplace's approximation, with the
gradient of Rasmussen and Williams (2006, section 5.5).
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize, special
from scipy.linalg import lapack

from bayesmlp.models.infinite.kernel import AMPLITUDES, Pairs

LEAST_NOISE = 1e-6  # a variance, which keeps the covariance invertible
INTERCEPT_VARIANCE = 1.0
_LEAST_GAIN = 0.1  # in log evidence, for a step to be worth another


class Evidence(NamedTuple):
    """Its log; its slopes in the covariance and in the log of the noise's sd; and its parts.

    `precision` is the inverse of the covariance with the noise, and `pull` is that times y.
    """

    value: float
    by_covariance: np.ndarray
    by_noise: float
    precision: np.ndarray
    pull: np.ndarray
    noise_variances: np.ndarray | float


def _inverse(matrix: np.ndarray) -> tuple[np.ndarray, float]:
    """Of a positive definite matrix, which is overwritten; and half its log determinant."""
    root = linalg.cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)
    half = float(np.log(np.diag(root)).sum())
    lower = lapack.dpotri(root, lower=True, overwrite_c=True)[0]
    inverse = lower + lower.T
    np.fill_diagonal(inverse, np.diag(lower))
    return inverse, half


class Numbers:
    """y is Normal, with the variance σ² × `factors`. Each row stands for `counts` equal ones."""

    noise_prior = (-1.5, 2.0)
    size = 1.0

    def __init__(self, y: np.ndarray, counts: np.ndarray, factors: np.ndarray | float = 1) -> None:
        self.y, self.counts, self.factors = y, counts, factors

    def evidence(self, K: np.ndarray, noise: float) -> Evidence:
        variances = noise**2 * self.factors / self.counts
        precision, half = _inverse(K + np.diag(variances + LEAST_NOISE))
        pull, copies = precision @ self.y, np.sum(self.counts - 1)
        slopes = (np.outer(pull, pull) - precision) / 2
        value = -self.y @ pull / 2 - half - copies * np.log(noise)
        by_noise = 2 * np.diag(slopes) @ variances - copies
        return Evidence(value, slopes, by_noise, precision, pull, variances)


class Latent:
    """y depends on f through a link. The `noise` is in f, as in counts that are overdispersed."""

    noise_prior: tuple[float, float] | None = None
    size = 1.0
    """How widely f ranges, compared with a standardised number."""

    def __init__(self, y: np.ndarray, counts: np.ndarray, offset: np.ndarray | float) -> None:
        self.y, self.counts, self.offset, self.pull = y, counts, offset, np.zeros(len(y))

    def terms(self, f: np.ndarray) -> np.ndarray:
        """Each row's log likelihood, its slope, its curvature, and the slope of that."""
        raise NotImplementedError

    def evidence(self, K: np.ndarray, noise: float) -> Evidence:
        K = K + noise**2 * np.eye(len(K)) if noise else K

        def height(pull: np.ndarray) -> float:
            f = K @ pull
            return self.terms(f)[0].sum() - pull @ f / 2

        pull = max(self.pull, 0 * self.pull, key=height)
        for _ in range(30):  # Newton's method, for the mode of f
            f = K @ pull
            _, slope, curvature, _ = self.terms(f)
            root, working = np.sqrt(curvature), curvature * f + slope
            spread = np.eye(len(K)) + root[:, None] * K * root
            factor = linalg.cho_factor(spread, check_finite=False)
            step = working - root * linalg.cho_solve(factor, root * (K @ working)) - pull
            before = height(pull)
            while not height(pull + step) >= before - 1e-9:
                step /= 2
            pull = pull + step
            if height(pull) - before < 0.01:
                break
        self.pull = pull
        _, _, curvature, third = self.terms(K @ pull)
        root = np.sqrt(curvature)
        inverse, half = _inverse(np.eye(len(K)) + root[:, None] * K * root)
        precision = root[:, None] * inverse * root
        # The scales also move the mode, and with it the curvature.
        by_mode = -(1 - np.diag(inverse)) / curvature * third / 2
        moved = np.outer(by_mode - precision @ (K @ by_mode) + pull / 2, pull)
        slopes = (moved + moved.T - precision) / 2
        by_noise = 2 * noise**2 * np.trace(slopes)
        return Evidence(height(pull) - half, slopes, by_noise, precision, pull, noise**2)


class Logistic(Latent):
    """y is 0 or 1, or the share of 1s."""

    size = 2.0

    def terms(self, f: np.ndarray) -> np.ndarray:
        f = f + self.offset
        p = special.expit(f)
        curvature = np.maximum(p * (1 - p), 1e-9)
        fit = self.y * f - np.logaddexp(0, f)
        return self.counts * np.array([fit, self.y - p, curvature, curvature * (1 - 2 * p)])


class Shares(Logistic):
    """Of successes. What varies from row to row beyond the binomial must not pass for signal."""

    noise_prior = (-1.5, 1.5)


class Poisson(Latent):
    """y counts events, whose expected number is exp(f + offset)."""

    def terms(self, f: np.ndarray) -> np.ndarray:
        mean = np.exp(np.clip(f + self.offset, -20, 40))
        return self.counts * np.array([self.y * f - mean, self.y - mean, mean, mean])


class Overdispersed(Poisson):
    noise_prior = (-1.5, 1.5)


type Response = Numbers | Latent


class Scales(NamedTuple):
    """The logs of the scales and of any noises, with each response's evidence there."""

    logs: np.ndarray
    evidences: list[Evidence]
    height: float


class ScalePosterior:
    """The posterior of the logs of the scales of `pairs`, followed by each response's noise."""

    def __init__(self, pairs: Pairs, responses: Sequence[Response]) -> None:
        self.pairs, self.responses, self.count = pairs, responses, len(pairs.priors)
        noises = [response.noise_prior for response in responses if response.noise_prior]
        self.centres, self.sds = np.vstack([pairs.priors, *noises]).T
        self.centres[AMPLITUDES] += np.log(responses[0].size)

    def noises(self, logs: np.ndarray) -> np.ndarray:
        return (
            np.exp(logs[self.count :]) if len(logs) > self.count else np.zeros(len(self.responses))
        )

    def other_variances(self, logs: np.ndarray) -> np.ndarray:
        """Those of the groupings."""
        return np.exp(2 * logs[self.count - len(self.pairs.others) : self.count])

    def at(self, logs: np.ndarray) -> Scales:
        K = self.pairs.covariance(logs[: self.count])
        K += INTERCEPT_VARIANCE
        found = [r.evidence(K, sd) for r, sd in zip(self.responses, self.noises(logs), strict=True)]
        prior = -np.sum(((logs - self.centres) / self.sds) ** 2) / 2
        return Scales(logs, found, prior + sum(each.value for each in found))

    def _slopes(self, last: Scales) -> np.ndarray:
        slopes = self.pairs.slopes(reduce(np.add, (e.by_covariance for e in last.evidences))).sum(
            axis=0
        )
        slopes = np.r_[slopes, [each.by_noise for each in last.evidences]][: len(last.logs)]
        return slopes - (last.logs - self.centres) / self.sds**2

    def curvature(self, last: Scales) -> np.ndarray:
        """The prior's, plus the average information of Gilmour, Thompson and Cullis (1995).

        `last` must be the latest result of `at`.
        """
        total = np.diag(self.sds**-2.0)
        for number, each in enumerate(last.evidences):
            moves = np.zeros((len(each.pull), len(total)))
            pulls = np.broadcast_to(each.pull, each.precision.shape)
            moves[:, : self.count] = self.pairs.slopes(pulls)
            if len(total) > self.count:
                moves[:, self.count + number] = 2 * each.noise_variances * each.pull
            total += moves.T @ each.precision @ moves / 2
        return total

    def mode(self, start: np.ndarray | None = None, steps: int = 20) -> Scales:
        """By L-BFGS, in coordinates in which the posterior is nearly round."""
        if start is None:
            start = np.where(np.arange(len(self.sds)) < self.count, self.centres, -1.0)
        best = first = self.at(start)
        slopes, stretch = self._slopes(first), linalg.inv(linalg.cholesky(self.curvature(first)))
        bounds = self.centres - 6 * self.sds, self.centres + 6 * self.sds

        def loss(z: np.ndarray) -> tuple[float, np.ndarray]:
            nonlocal best
            here = self.at(np.clip(first.logs + stretch @ z, *bounds)) if z.any() else first
            best = max(best, here, key=lambda scales: scales.height)
            # L-BFGS stops at a relative gain, which the constant turns into an absolute one.
            value = 1000 + first.height - here.height
            return value, -stretch.T @ (self._slopes(here) if z.any() else slopes)

        options = {"maxfun": steps, "ftol": _LEAST_GAIN / 1000, "gtol": 0.05}
        optimize.minimize(loss, np.zeros(len(slopes)), jac=True, method="L-BFGS-B", options=options)
        return best
