"""Expectation propagation (Minka, 2001), which makes any likelihood look Normal in f(x).

Each row's likelihood is replaced by a site: a working target with a variance. The site is chosen
so that the row's f gets the mean and variance that the true likelihood would give it, starting
from what the other rows say of f, which is called the cavity. That takes only values of the
density, at the nodes of a quadrature. Several outputs are taken in turn, each given the rest.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from bayesmlp.models.fitting.baseline import ConstantFit, conditional_sds, maximise
from bayesmlp.models.fitting.density import Density, Slopes
from bayesmlp.models.fitting.marginal import Marginal

MOST_OUTPUTS = 6
LEAST_NOISE = 1e-6  # a variance, which keeps the covariance invertible
_NODES, _WEIGHTS = special.roots_hermitenorm(8)
_LOG_WEIGHTS = (np.log(_WEIGHTS / _WEIGHTS.sum()) + _NODES**2 / 2)[:, None]
_DAMPING = 0.8
_FURTHEST = 5.0  # in sds, of a working target. Only a density that is not log-concave gets there


class Quadrature(NamedTuple):
    """Values of one output, (nodes, rows), and their log weights under the cavity."""

    nodes: np.ndarray
    log_weights: np.ndarray


class Sites:
    """Arrays are (rows, outputs), and measure f from the baseline's offset, in its unit.

    `means` and `variances` are those of the cavities. Only the `fitted` outputs, of which the rows
    tell most, leave the baseline.
    """

    def __init__(
        self, density: Density, baseline: ConstantFit, scores: np.ndarray, counts: np.ndarray
    ) -> None:
        self.density, self.baseline, self.counts = density, baseline, counts
        information = np.mean((baseline.scores * baseline.unit) ** 2, axis=0) + 1e-12
        self.fitted = np.argsort(-information, kind="stable")[:MOST_OUTPUTS]
        precisions = np.minimum(information, 1)
        self.precisions = np.outer(counts, precisions)
        targets = scores * baseline.unit / np.sqrt(information * precisions)
        self.targets = targets.clip(-_FURTHEST / precisions**0.5, _FURTHEST / precisions**0.5)
        self.means, self.variances = np.zeros(scores.shape), np.ones(scores.shape)
        self._quadratures: dict[int, Quadrature] = {}

    def marginal(self, K: np.ndarray, output: int) -> Marginal:
        return Marginal(K, self.targets[:, output], 1 / self.precisions[:, output] + LEAST_NOISE)

    def listen(self, output: int, marginal: Marginal) -> None:
        """Take an output's cavities from the marginal likelihood of its sites."""
        self.means[:, output], total = marginal.left_out()
        self.variances[:, output] = np.maximum(total - 1 / self.precisions[:, output], LEAST_NOISE)

    def update(self, output: int, damping: float = _DAMPING) -> None:
        """Match an output's sites to the likelihood."""
        cavity_mean, cavity_variance = self.means[:, output], self.variances[:, output]
        mean, variance = self._tilted(output)
        slopes = (mean - cavity_mean) / cavity_variance
        least = np.maximum(slopes**2 / _FURTHEST**2, 1e-4)
        precisions = np.maximum(1 / variance - 1 / cavity_variance, least)
        natural = precisions * mean + slopes
        old = (1 - damping) * self.precisions[:, output]
        self.precisions[:, output] = new = old + damping * precisions
        self.targets[:, output] = (old * self.targets[:, output] + damping * natural) / new

    def _f(self, output: int, nodes: np.ndarray) -> np.ndarray:
        f = np.repeat(self.means[None], len(nodes), axis=0)
        f[..., output] = nodes
        return self.baseline.offset + self.baseline.unit * f

    def _shares(self, output: int) -> tuple[np.ndarray, np.ndarray]:
        """Each node's share of its row, and the log density of each row given the others."""
        nodes, log_weights = self._quadratures[output]
        logs = self.density.logs(self._f(output, nodes), self.baseline.others)
        logs = log_weights + np.maximum(self.counts * logs, -1e12)
        shares = np.exp(logs - logs.max(axis=0))
        return shares / shares.sum(axis=0), logs.max(axis=0) + np.log(shares.sum(axis=0))

    def _tilted(self, output: int) -> tuple[np.ndarray, np.ndarray]:
        """The moments of cavity × likelihood, by adaptive quadrature (Naylor and Smith, 1982)."""
        cavity_mean, cavity_variance = self.means[:, output], self.variances[:, output]
        width = (1 / cavity_variance + self.precisions[:, output]) ** -0.5
        centre = self.posterior_means()[:, output]
        for _ in range(12):
            nodes = centre + width * _NODES[:, None]
            cavity = (
                np.log(width**2 / cavity_variance) - (nodes - cavity_mean) ** 2 / cavity_variance
            )
            self._quadratures[output] = Quadrature(nodes, _LOG_WEIGHTS + cavity / 2)
            shares = self._shares(output)[0]
            mean = np.sum(shares * nodes, axis=0)
            sd, moved = np.sum(shares * (nodes - mean) ** 2, axis=0) ** 0.5, np.abs(mean - centre)
            if np.all((moved < width) & (np.abs(sd / width - 1) < 0.35)):
                break
            centre, width = mean, np.max([sd, moved / 3, width / 3], axis=0)
        return mean, np.maximum(sd, width / 3) ** 2

    def posterior_means(self) -> np.ndarray:
        trust = self.precisions / (self.precisions + 1 / self.variances)
        return self.means + trust * (self.targets - self.means)

    def _weighted_slopes(self, output: int) -> tuple[np.ndarray, Slopes]:
        shares, logs = self._shares(output)
        nodes = self._quadratures[output].nodes
        # A node outside the likelihood's support has no share, and no gradient either.
        nodes = np.where(shares > 0, nodes, np.sum(shares * nodes, axis=0))
        f = self._f(output, nodes)
        return logs, self.density.slopes(f, self.baseline.others, shares * self.counts)

    def fit_others(self) -> float:
        """Move the model's other variables to where left-out rows are likeliest. Gives the gain."""
        start, sds = self.baseline.others, self.baseline.sds[self.density.outputs :]
        if not len(start):
            return 0.0

        def objective(others: np.ndarray) -> tuple[float, np.ndarray]:
            self.baseline = self.baseline._replace(others=others)
            logs, (_, _, slopes, log_prior) = self._weighted_slopes(self.fitted[0])
            return logs.sum() + log_prior, slopes

        best, gain = maximise(objective, start, sds, steps=6)
        self.baseline = self.baseline._replace(others=best)
        return gain

    def other_sds(self) -> np.ndarray:
        """Their rough posterior sds."""
        f = (self.baseline.offset + self.baseline.unit * self.means)[None]

        def objective(others: np.ndarray) -> tuple[float, np.ndarray]:
            return 0.0, self.density.slopes(f, others, self.counts[None]).others

        return conditional_sds(objective, self.baseline.others)

    def noise_squares(self, output: int) -> np.ndarray:
        """Each row's squared noise, in units of σ², as the slope in its log factor shows it."""
        self._tilted(output)
        slopes = self._weighted_slopes(output)[1].log_noise[:, output] / self.counts
        return np.maximum(1 + slopes, 0) * np.exp(2 * self.density.log_noise[:, output])
