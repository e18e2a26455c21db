"""The search for a kernel's scales on a sample of the rows, and what it predicts of other rows."""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from bayesmlp.models.fitting.graphs import by_block
from bayesmlp.models.fitting.marginal import Marginal
from bayesmlp.models.fitting.packing import Arrays, stacked
from bayesmlp.models.fitting.propagation import MOST_OUTPUTS
from bayesmlp.models.infinite.noise.factors import LeftOutErrors, NoiseFactors
from bayesmlp.models.infinite.noise.spread import Spread
from bayesmlp.models.infinite.sample import Sample
from bayesmlp.models.infinite.scales import INTERCEPT_VARIANCE, ScalePosterior, Scales
from bayesmlp.models.kernels.kernel import Kernel, KernelFamily, Pairs
from bayesmlp.models.views.inputs import clipped_to_bulk

_QUICK_ROWS = 250


class Working(NamedTuple):
    """The Normal stand-in for each row's likelihood, of (f − `offset`) / `unit`: (rows, outputs).

    Only the learned noise of a plainly Normal y has the last four.
    """

    targets: np.ndarray
    variances: np.ndarray
    offset: np.ndarray
    unit: float
    sigmas: np.ndarray | None = None
    factors: np.ndarray | None = None
    imputed: np.ndarray | None = None
    """The variance that a row's gaps add."""
    white: float = 0.0

    def of_rows(self, rows: np.ndarray) -> Self:
        by_row = {name: v[rows] for name, v in self._asdict().items() if np.ndim(v) == 2}
        return self._replace(**by_row)


class Found(NamedTuple):
    """A Gaussian process for (f − `offset`) / `unit`.

    For each distinct row it has the posterior `means`, (rows, outputs), and the `curvatures` of the
    log likelihood. `guesses` concern the model's other variables.
    """

    kernel: Kernel
    means: np.ndarray
    curvatures: np.ndarray
    working: Working
    guesses: Arrays
    noise: NoiseFactors | None = None
    errors: LeftOutErrors | None = None

    @property
    def offset(self) -> np.ndarray:
        return self.working.offset

    @property
    def unit(self) -> float:
        return self.working.unit

    @property
    def white(self) -> float:
        """The variance that the kernel has in every direction, which may as well be noise."""
        return self.working.white


class Search:
    """The scales are first fitted to a `few` rows, from where the whole sample needs few steps."""

    def __init__(self, sample: Sample, family: KernelFamily) -> None:
        self.sample, self.family = sample, family
        self.few = sample.rows[:_QUICK_ROWS]
        self._start: np.ndarray | None = None

    @cached_property
    def few_pairs(self) -> Pairs:
        return self.sample.pairs(self.few, self.family)

    @cached_property
    def pairs(self) -> Pairs:
        rows = self.sample.rows
        return (
            self.few_pairs if len(rows) == len(self.few) else self.sample.pairs(rows, self.family)
        )

    def quick(self, y: np.ndarray) -> Scales:
        """The scales for the `few` rows of these standardised numbers, with Normal noise."""
        scales = self._quick_posterior(y).mode(self._start)
        self._start = scales.logs
        return scales

    def log_evidence(self, y: np.ndarray) -> float:
        """The log marginal likelihood of the same, with the scales integrated out."""
        return self._quick_posterior(y).log_evidence(self.quick(y).logs)

    def _quick_posterior(self, y: np.ndarray) -> ScalePosterior:
        outputs = clipped_to_bulk(y).reshape(len(y), -1).T
        targets = [self.sample.targets(each[self.few]) for each in outputs[:MOST_OUTPUTS]]
        return ScalePosterior(self.few_pairs, targets)

    def unseen(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the variance of each of the `few` rows, given the others.

        Along a date, each of the last four eighths of the rows is given only the earlier ones.
        """
        scales = self.quick(y)
        dates = self.few_pairs.view.wandering[:, self.sample.inputs.days > 0]
        fit, count = scales.marginals[0], len(self.few_pairs.priors)
        (means, variances), noise = fit.left_out(), np.asarray(fit.variances)
        if dates.size and len(dates) >= 16:
            K = self.few_pairs.covariance(scales.logs[:count]) + INTERCEPT_VARIANCE
            order = np.argsort(dates[:, 0])
            for later in np.array_split(np.arange(len(order) // 2, len(order)), 4):
                past, rows = order[: later[0]], order[later]
                known = Marginal(K[np.ix_(past, past)], fit.y[past], noise[past])
                between = K[np.ix_(rows, past)]
                means[rows] = between @ known.weights
                explained = np.vecdot(between @ known.precision, between)
                variances[rows] = np.maximum(K[rows, rows] - explained, 0) + noise[rows]
        return means, variances

    def solved(self, logs: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """At these scales, the sample's weights and left-out means for each column of y.

        Columns beyond those that the scales were fitted to get the mean noise of those.
        """
        rows, count = self.sample.rows, len(self.pairs.priors)
        K = self.pairs.covariance(logs[:count]) + INTERCEPT_VARIANCE
        sigmas = np.exp(np.r_[logs[count:], np.full(y.shape[1], logs[count:].mean())])[: y.shape[1]]
        weights, left_out = np.empty((2, len(rows), y.shape[1]))
        for sigma in np.unique(sigmas):
            own = y[rows][:, sigmas == sigma]
            found = self.sample.targets(own).marginal(K, sigma)
            weights[:, sigmas == sigma] = found.weights
            left_out[:, sigmas == sigma] = own - found.weights / np.diag(found.precision)[:, None]
        return weights, left_out

    def means(self, kernel: Kernel, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """What the sample predicts of some training rows, apart from their groups."""
        return self.predict(kernel, weights, self.sample.X[rows])

    def predict(self, kernel: Kernel, weights: np.ndarray, X: np.ndarray) -> np.ndarray:
        """The same for any rows."""
        inputs = self.sample.inputs

        def predict(X: np.ndarray) -> np.ndarray:
            return kernel.between(inputs.view(X), self.pairs.view) @ weights

        return by_block(predict, X) + INTERCEPT_VARIANCE * weights.sum(axis=0)

    def noise_factors(
        self,
        kernel: Kernel,
        weights: np.ndarray,
        spreads: list[Spread],
        factors: np.ndarray,
        sizes: np.ndarray,
    ) -> NoiseFactors:
        """The noise whose `spreads` follow the means that `predict` gives."""
        return NoiseFactors(
            factors=factors,
            inputs=self.sample.inputs,
            kernels=[kernel],
            rows=self.sample.X[self.sample.rows],
            weights=weights[None],
            intercepts=INTERCEPT_VARIANCE * weights.sum(axis=0)[None],
            spread=stacked(spreads),
            sizes=sizes,
        )
