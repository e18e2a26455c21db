"""Find the layer's scales, and for numbers the noise, from the training rows."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy  # whose `stats` is slow to import, and loads on first use
from scipy import linalg

from bayesmlp.models.infinite.arrays import by_block, packed, stacked
from bayesmlp.models.infinite.evidence import (
    INTERCEPT_VARIANCE,
    Evidence,
    Latent,
    Numbers,
    ScalePosterior,
    Scales,
)
from bayesmlp.models.infinite.kernel import Kernel, Pairs
from bayesmlp.models.infinite.sample import MOST_RESPONSES, Sample
from bayesmlp.models.infinite.spread import Spread, tails
from bayesmlp.models.parts.derived import Arrays

_QUICK_ROWS = 250
_GAP_SHARES = 0.5 ** np.arange(6)
_OUTLYING = 4.5  # in sds: a row beyond it gets the variance that brings it back to there
# The scales' own uncertainty is mixed in where they use up this share of the rows' freedom.
_MIXED_FROM, _MIXED_UP_TO_ROWS, _MIXED_DRAWS = 0.03, 700, 8


class Found(NamedTuple):
    """The kernel on the scale of the link, and the likelihood's curvature in each distinct row."""

    kernel: Kernel
    curvatures: np.ndarray
    noise: Arrays


def bulk(y: np.ndarray) -> np.ndarray:
    """y, with its wild values moved to the edge of the others."""
    low, high = np.quantile(y, [0.05, 0.95], axis=0, method="nearest")
    return np.where(high > low, np.clip(y, 3 * low - 2 * high, 3 * high - 2 * low), y)


class Search:
    """The scales are first fitted to a `few` rows, from where the whole sample needs few steps."""

    def __init__(self, sample: Sample) -> None:
        self.sample, self.few = sample, sample.rows[:_QUICK_ROWS]
        self._start: np.ndarray | None = None
        self._tried: dict[bytes, Scales] = {}

    @cached_property
    def _few_pairs(self) -> Pairs:
        return self.sample.pairs(self.few)

    @cached_property
    def pairs(self) -> Pairs:
        rows = self.sample.rows
        return self._few_pairs if len(rows) == len(self.few) else self.sample.pairs(rows)

    def quick(self, y: np.ndarray) -> Scales:
        """The scales for the `few` rows of these standardised numbers."""
        if (key := y[self.few].tobytes()) not in self._tried:
            counts, outputs = self.sample.counts[: len(self.few)], bulk(y).reshape(len(y), -1).T
            responses = [Numbers(each[self.few], counts) for each in outputs[:MOST_RESPONSES]]
            self._tried[key] = ScalePosterior(self._few_pairs, responses).mode(self._start)
            self._start = self._tried[key].logs
        return self._tried[key]

    def left_out(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For one standardised target, the mean and sd of each of the `few` rows without it."""
        (found,) = self.quick(y).evidences
        precisions = np.diag(found.precision)
        return bulk(y).ravel()[self.few] - found.pull / precisions, precisions**-0.5

    def solved(self, logs: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """At these scales, the sample's pulls and left-out means for each column of y.

        Columns beyond those that the scales were fitted to get the mean noise of those.
        """
        rows, count = self.sample.rows, len(self.pairs.priors)
        K = self.pairs.covariance(logs[:count]) + INTERCEPT_VARIANCE
        noises = np.exp(np.r_[logs[count:], np.full(y.shape[1], logs[count:].mean())])
        precisions, counts = {}, self.sample.counts[: len(rows)]
        for noise in np.unique(noises[: y.shape[1]]):
            precisions[noise] = Numbers(y[rows, 0], counts).evidence(K, noise).precision
        own = [precisions[noise] for noise in noises[: y.shape[1]]]
        pulls = np.column_stack(
            [each @ column for each, column in zip(own, y[rows].T, strict=True)]
        )
        return pulls, y[rows] - pulls / np.column_stack(list(map(np.diag, own)))

    def means(self, kernel: Kernel, pulls: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """What the sample predicts of some training rows, apart from their groups."""
        return self.predict(kernel, pulls, self.sample.X[rows])

    def predict(self, kernel: Kernel, pulls: np.ndarray, X: np.ndarray) -> np.ndarray:
        """The same for any rows."""
        inputs = self.sample.inputs

        def predict(X: np.ndarray) -> np.ndarray:
            return kernel.between(inputs.view(X), self.pairs.view, inputs.measured) @ pulls

        return by_block(predict, X) + INTERCEPT_VARIANCE * pulls.sum(axis=0)

    def find(self, y: np.ndarray, mix: bool = False) -> Found:
        """The result for these targets. With `mix`, new rows also get the scales' uncertainty."""
        if self.sample.outcome.task == "regression":
            return _NoiseSearch(self, y).found(mix)
        sample, start = self.sample, None
        if len(self.few) < len(sample.rows):
            start = ScalePosterior(self._few_pairs, sample.responses(len(self.few))).mode().logs
        posterior = ScalePosterior(self.pairs, sample.responses(len(sample.rows)))
        scales = posterior.mode(start, steps=20 if start is None else 10)
        kernel, noises = Kernel.of(scales.logs, sample.inputs), posterior.noises(scales.logs)
        everyone = [r for r in sample.responses(len(sample.order)) if isinstance(r, Latent)]
        if not everyone:  # Grades. A logistic link has noise of sd 1.8, and a curvature near 0.3.
            return Found(kernel.times(1.8 / max(noises[0], 0.2)), 0.3 * sample.weights, {})
        pulls = np.column_stack([each.pull for each in scales.evidences])
        fitted = self.means(kernel, pulls, sample.order).T
        curvatures = np.mean([r.terms(f)[2] for r, f in zip(everyone, fitted, strict=True)], axis=0)
        if len(everyone) > 1:  # a class's log odds against the rest is a difference of outputs
            kernel = kernel.times(np.sqrt(1 - 1 / len(everyone)))
        return Found(kernel, sample.weights / (sample.counts / curvatures + noises[0] ** 2), {})


class _NoiseSearch:
    """Fit the scales, then the noise to the left-out errors, and both again. Arrays are (rows, p).

    A training row's variance is σ² times its factor: the outputs' mean `Spread`, plus what its
    gaps or an outlying target add. Wild targets are held back in the first round, to spare their
    neighbours.
    """

    def __init__(self, search: Search, y: np.ndarray) -> None:
        self.search, self.sample, self.y = search, search.sample, y.reshape(len(y), -1)
        rows, self.logs = self.sample.rows, search.quick(y).logs
        self.factors, self.own = np.ones(len(rows)), np.ones(self.y[rows].shape)
        self._round(bulk(self.y)[rows], steps=0 if len(rows) == len(search.few) else 8)
        self._round(self.y[rows], steps=5 if np.log(self.factors).std() > 0.15 else 0)

    def _round(self, targets: np.ndarray, steps: int) -> None:
        sample, view, inputs = self.sample, self.search.pairs.view, self.sample.inputs
        counts = sample.counts[: len(targets)]
        self.responses = [Numbers(each, counts, self.factors) for each in targets.T]
        self.posterior = ScalePosterior(self.search.pairs, self.responses[:MOST_RESPONSES])
        scales = self.posterior.mode(self.logs, steps) if steps else self.posterior.at(self.logs)
        self.logs, fits = scales.logs, self._every_output(scales)
        self.kernel = Kernel.of(self.logs, inputs)
        self.pulls = np.column_stack([fit.pull for fit in fits])
        self.noises = np.array([np.mean(f.noise_variances * counts / self.factors) for f in fits])
        precisions = np.column_stack([np.diag(fit.precision) for fit in fits])
        means = targets - self.pulls / precisions
        self.errors = self.y[sample.rows] - means
        self.model = np.maximum(1 / precisions - np.outer(self.factors / counts, self.noises), 0)
        self.gaps = self._gap_variances()
        self.gap_share = self._share_shown(self.gaps)
        self.gaps *= self.gap_share
        self.model += self.gaps
        if self.search.pairs.others:
            means = self.search.means(self.kernel, self.pulls, sample.rows)
        squares = self.errors**2 / (self.model / self.own + self.noises)
        self.spreads = [
            Spread.fit(inputs, view, *columns) for columns in zip(means.T, squares.T, strict=True)
        ]
        self.own, self.factors = self._factors(sample.rows, means, self.errors, self.model)
        self.factors += np.mean(self.gaps / self.noises, axis=1)

    def _gap_variances(self) -> np.ndarray:
        """How much each row's mean could differ, since some of its cells were filled in."""
        variances, versions = np.zeros(self.pulls.shape), self.sample.outcome.versions
        if versions is not None:
            X = versions(self.sample.rows)
            if (gappy := np.ptp(X, axis=1).any(axis=1)).any():
                means = self.search.predict(
                    self.kernel, self.pulls, X[gappy].reshape(-1, X.shape[2])
                )
                variances[gappy] = means.reshape(gappy.sum(), X.shape[1], -1).var(axis=1, ddof=1)
        return variances

    def _share_shown(self, gaps: np.ndarray) -> float:
        """The share of that variance in the errors. It is 1 unless the rows with gaps are alike."""
        variances = self.model + self.noises * self.own + _GAP_SHARES[:, None, None] * gaps
        fits = scipy.stats.t.logpdf(self.errors, 8, scale=np.sqrt(variances)).sum(axis=(1, 2))
        return float(_GAP_SHARES[np.argmax(fits - 2 * (_GAP_SHARES < 1))])

    def _every_output(self, scales: Scales) -> list[Evidence]:
        """Outputs beyond those that set the scales get their noise by MacKay's iteration."""
        fits, noise = list(scales.evidences), self.posterior.noises(scales.logs).mean()
        for response in self.responses[MOST_RESPONSES:]:
            K = self.search.pairs.covariance(scales.logs[: self.posterior.count])
            for _ in range(4):
                fit = response.evidence(K + INTERCEPT_VARIANCE, noise)
                variances = np.broadcast_to(fit.noise_variances, len(K))
                noise *= np.sqrt(fit.pull**2 @ variances / (np.diag(fit.precision) @ variances))
                noise = max(noise, 1e-3)
            fits.append(fit)
        return fits

    def _factors(
        self, rows: np.ndarray, means: np.ndarray, errors: np.ndarray, model: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each output's own factors, and those that all share in training."""
        inputs = self.sample.inputs
        view = inputs.view(self.sample.X[rows])
        pairs = zip(self.spreads, means.T, strict=True)
        own = np.column_stack([spread(view, inputs.measured, mean) for spread, mean in pairs])
        added = np.maximum((errors**2 / _OUTLYING**2 - model) / self.noises - own, 0)
        return own, own.mean(axis=1) + added.max(axis=1)

    def found(self, mix: bool) -> Found:
        sample, rest = self.sample, self.sample.order[len(self.sample.rows) :]
        factors = self.factors
        if len(rest):
            means = self.search.means(self.kernel, self.pulls, rest)
            unseen = self.model.mean(axis=0) + self.posterior.other_variances(self.logs).sum()
            factors = np.r_[factors, self._factors(rest, means, self.y[rest] - means, unseen)[1]]
        degrees, sizes = tails(self.errors, self.model, self.noises * self.own)
        if len(rest):
            # σ² will come from all the rows, and hold what the centres leave of the layer. The
            # sample cannot tell that it is too large, so a new row gets at least that variance.
            sizes = np.maximum(sizes, 1 - 2 / degrees)

        # Fitting the scales flatters the left-out errors, by a multiple of their degrees of
        # freedom for each row. A part of that is doubt of the mean, which draws of them can carry.
        curvature = self.posterior.curvature(self.posterior.at(self.logs))
        spent = np.sum(1 - np.diag(linalg.inv(curvature)) / self.posterior.sds**2) / len(self.own)
        kernels, pulls = [self.kernel], [self.pulls]
        mix = mix and spent > _MIXED_FROM and len(sample.order) <= _MIXED_UP_TO_ROWS
        if mix and self.y.shape[1] <= MOST_RESPONSES:
            steps = np.random.default_rng(0).normal(size=(len(curvature), _MIXED_DRAWS // 2))
            steps = linalg.solve_triangular(linalg.cholesky(curvature), steps).T
            for logs in self.logs + np.vstack([steps, -steps]):
                kernels.append(Kernel.of(logs, sample.inputs))
                pulls.append(np.column_stack([f.pull for f in self.posterior.at(logs).evidences]))
        noise = packed(sample.inputs, stacked(kernels), stacked(self.spreads)) | {
            "rows": sample.X[sample.rows],
            "pulls": np.array(pulls),
            "intercepts": INTERCEPT_VARIANCE * np.sum(pulls, axis=1),
            "sizes": sizes * (1 + spent * (2 if kernels[1:] else 3)),
            "degrees": np.array(degrees),
            "factors": factors[sample.codes],
            "variances": self.noises,
            "gap_share": np.array(self.gap_share),
            "copies": np.array(sample.copies),
        }
        return Found(self.kernel, sample.weights / factors / self.noises.min(), noise)
