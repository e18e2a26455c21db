"""Each training row's f(x), given all the other rows, under scales that did not see it either.

The scales are fitted five times, each time to four fifths of the rows. Under those of its fold, a
row is then left out in closed form (Rasmussen and Williams, 2006, section 5.4.2).
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesmlp.models.fitting.marginal import Marginal
from bayesmlp.models.fitting.propagation import LEAST_NOISE
from bayesmlp.models.infinite.noise.spread import Spread
from bayesmlp.models.infinite.scales import ScalePosterior, Targets
from bayesmlp.models.infinite.search import Search, Working
from bayesmlp.models.kernels.kernel import Kernel
from bayesmlp.models.views.inputs import View

FOLDS = 5


class _Fold(NamedTuple):
    """Its rows and its kernel; for each output and row, the weights of the other rows; and for each
    output, how the learned noise varies.
    """

    rows: np.ndarray
    kernel: Kernel
    weights: np.ndarray
    spreads: list[Spread]


class LeftOutLayer:
    """From a layer's `working` targets. `advance` is called after each fold."""

    def __init__(self, search: Search, working: Working, advance: Callable[[], None]) -> None:
        self._search, self._working = search, working
        sample = search.sample
        self._targets = working.targets[sample.rows]
        self._variances = working.variances[sample.rows]
        self._means, self._doubts = np.zeros((2, *self._targets.shape))
        # Rows with the same inputs share a fold.
        cells = np.unique(sample.cells[sample.rows], return_index=True, return_inverse=True)
        folds = np.argsort(np.argsort(cells[1]))[cells[2]] % FOLDS
        self._folds = []
        for fold in np.unique(folds):
            self._folds.append(self._leave_out(folds == fold))
            advance()

    def _posterior(self, rows: np.ndarray) -> ScalePosterior:
        """Of the scales, given some of the sample's rows."""
        sample, sigmas = self._search.sample, self._working.sigmas
        repeats = None if sigmas is None else sample.repeats(rows)
        variances = self._variances[rows] / (1 if sigmas is None else sigmas**2)
        columns = zip(self._targets[rows].T, variances.T, strict=True)
        pairs = sample.pairs(sample.rows[rows], self._search.family)
        return ScalePosterior(pairs, [Targets(y, own, repeats) for y, own in columns])

    def _leave_out(self, unseen: np.ndarray) -> _Fold:
        search, sample = self._search, self._search.sample
        seen, logs = np.flatnonzero(~unseen | unseen.all()), None
        if len(seen) > len(search.few):
            logs = self._posterior(seen[: len(search.few)]).mode().logs
        posterior = self._posterior(seen)
        logs = posterior.mode(logs, steps=20 if logs is None else 8).logs
        K = ScalePosterior(search.pairs, posterior.outputs).covariance(logs)
        sigmas, factors = self._working.sigmas, self._working.factors
        ratios = posterior.sigmas(logs) / (1 if sigmas is None else sigmas)
        # The sample counts a copy or a weighted row once, and the fit by its weight.
        fitted = self._variances * (sample.counts / sample.weights)[:, None]
        rows, weights, spreads = np.flatnonzero(unseen), [], []
        for output, (y, noise) in enumerate(zip(self._targets.T, fitted.T, strict=True)):
            marginal = Marginal(K, y, ratios[output] ** 2 * noise + LEAST_NOISE)
            mean, total = (values[rows] for values in marginal.left_out())
            site = np.asarray(marginal.variances)[rows] + search.pairs.jitter
            variance = np.maximum(total - site, LEAST_NOISE)
            # Of a row that stands for several alike, all but one stay in.
            kept = (1 - 1 / sample.counts[rows]) / site
            precision = 1 / variance + kept
            self._means[rows, output] = (mean / variance + kept * y[rows]) / precision
            self._doubts[rows, output] = 1 / precision
            leaving = (y[rows] - mean) * (1 - kept / precision * (variance + site) / variance)
            weights.append(marginal.weights - marginal.precision[rows] * leaving[:, None])
            if sigmas is not None and factors is not None:
                # The model adds its own noise, so f gets what the fold's noise has beyond that.
                own = sigmas[output] ** 2 * factors[sample.rows[rows], output]
                self._doubts[rows, output] += (ratios[output] ** 2 - 1) * own
                spreads.append(
                    self._spread(seen, output, marginal, ratios[output] * sigmas[output])
                )
        return _Fold(rows, search.family.at(logs), np.array(weights), spreads)

    def _spread(self, seen: np.ndarray, output: int, marginal: Marginal, sigma: float) -> Spread:
        """As the fit found it, from the errors of the `seen` rows alone."""
        sample, working = self._search.sample, self._working
        means, total = marginal.left_out()
        assert working.factors is not None
        assert working.imputed is not None
        own = working.factors[sample.rows, output]
        imputed = working.imputed[sample.rows, output]
        model = np.maximum(total - marginal.variances, 0) + imputed
        squares = (marginal.y - means) ** 2 / (model / own + sigma**2)
        view = sample.inputs.view(sample.X[sample.rows[seen]])
        return Spread.fit(view, means[seen], model[seen], squares[seen], self._search.family.role)

    def moments(self, X: np.ndarray | None = None) -> np.ndarray:
        """The mean and sd of f, and the factor of any learned noise: (training rows, outputs, 3).

        X may give the rows other inputs.
        """
        working, sample = self._working, self._search.sample
        means, factors = (values.copy() for values in self._as_observed)
        if X is not None:
            changed = np.flatnonzero((X != sample.X).any(axis=1))
            means[changed], factors[changed] = self._at(changed, X)
        imputed = 0 if working.imputed is None else working.imputed
        variances = self._doubts[sample.codes] + imputed - working.white
        sds = working.unit * np.sqrt(variances.clip(0))
        return np.stack([working.offset + working.unit * means, sds, factors], axis=-1)

    @cached_property
    def _as_observed(self) -> list[np.ndarray]:
        sample = self._search.sample
        return [values[sample.codes] for values in self._at(sample.rows, sample.X)]

    @cached_property
    def _of_groups(self) -> np.ndarray:
        """The part of each left-out mean that its inputs do not change."""
        found, sample = self._means.copy(), self._search.sample
        for fold in self._folds:
            view = sample.inputs.view(sample.X[sample.rows[fold.rows]])
            found[fold.rows] -= self._by_kernel(fold, np.arange(len(fold.rows)), view)
        return found

    def _by_kernel(self, fold: _Fold, places: np.ndarray, view: View) -> np.ndarray:
        between = fold.kernel.between(view, self._search.pairs.view)
        return np.vecdot(between, fold.weights[:, places]).T

    def _at(self, rows: np.ndarray, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The means and the factors of some training rows, if they have the inputs in X."""
        sample = self._search.sample
        codes = sample.codes[rows]
        means, factors = self._of_groups[codes], np.ones((len(rows), self._means.shape[1]))
        for fold in self._folds:
            own = np.isin(codes, fold.rows)
            view = sample.inputs.view(X[rows[own]])
            means[own] += self._by_kernel(fold, fold.rows.searchsorted(codes[own]), view)
            for output, spread in enumerate(fold.spreads):
                factors[own, output] = spread(view, means[own, output])
        return means, factors
