"""Fit the kernel's scales to a draft of the model, through the file's own density of y."""

from collections.abc import Callable
from functools import partial

import numpy as np

from bayesmlp.models.fitting.baseline import fit_baseline, guess_arrays
from bayesmlp.models.fitting.beforehand import Draft
from bayesmlp.models.fitting.declared import Function
from bayesmlp.models.fitting.density import Density
from bayesmlp.models.fitting.packing import Arrays
from bayesmlp.models.fitting.propagation import Sites
from bayesmlp.models.infinite.choosing import KernelOptions
from bayesmlp.models.infinite.noise.factors import NoiseFactors
from bayesmlp.models.infinite.noise.spread import Spread
from bayesmlp.models.infinite.normal import NormalSearch
from bayesmlp.models.infinite.sample import Sample
from bayesmlp.models.infinite.scales import INTERCEPT_VARIANCE, ScalePosterior, Targets
from bayesmlp.models.infinite.search import Found, Search, Working
from bayesmlp.models.kernels.kernel import Pairs
from bayesmlp.models.parts.groups import RandomSlopes

_ROUNDS, _LATER_ROUNDS = 10, 3  # on the few rows, and then on the whole sample
_LEAST_GAIN = 0.3  # in log density, for a round to be worth another
_BLOCK_ROWS = 5000


def find(draft: Draft, function: Function) -> tuple[Sample, Found]:
    """The layer and the noise both ask for this, and share the work."""
    if id(function.inputs) not in draft.searches:
        sample = sample_for(draft, function)
        options = function.kernel or KernelOptions.usual()
        choose = partial(options.best_search, sample, hidden=function.hidden)
        draft.searches[id(function.inputs)] = sample, _found(draft, sample, choose)
    return draft.searches[id(function.inputs)]


def sample_for(draft: Draft, function: Function) -> Sample:
    build, density = draft.build, draft.density
    slopes, event = build.parts.find(RandomSlopes), build.model.named_vars.get("event")
    strata = density.y if density.y.dtype.kind == "i" and density.y.ndim == 1 else None
    columns, hidden = build.columns_of(function), function.hidden
    return Sample(
        columns._replace(days=np.where(hidden, 0, columns.days)),
        density.y,
        weights=draft.weights,
        covariates=density.covariates,
        groups=build.groups,
        slopes=slopes.along(build.columns.X) if slopes and build.groups is not None else (),
        strata=strata if event is None else event.get_value(),
        has_seasons=(function.kernel or KernelOptions.usual()).has_seasons,
    )


def _found(draft: Draft, sample: Sample, choose: Callable[[np.ndarray], Search]) -> Found:
    """Normal noise that is learned has an exact marginal likelihood, if the draft proves it."""
    density, learns_noise = draft.density, draft.build.log_noise is not None
    if not (learns_noise and draft.build.learns_tails and density.is_normal):
        return _Propagation(sample, choose, density, learns_noise).found()
    others, guesses = density.initial, {}
    if density.shifts_with_others:
        first = _Propagation(sample, choose, density, learns_noise=False)
        others, guesses = first.baseline.others, first.guesses()
    shift, _ = density.normal_parameters(np.zeros(density.log_noise.shape), others)
    y = density.y.reshape(shift.shape) - shift
    exact = NormalSearch(choose(y), y)
    return exact.found(with_layer=len(draft.build.pending) > 1)._replace(guesses=guesses)


class _Propagation:
    """Fit in turn the sites, the model's other variables, the scales, and how the noise varies."""

    def __init__(
        self,
        sample: Sample,
        choose: Callable[[np.ndarray], Search],
        density: Density,
        learns_noise: bool,
    ) -> None:
        self.density = density
        self.baseline = fit_baseline(density.at(sample.rows), sample.counts[: len(sample.rows)])
        scores = np.zeros((len(sample.X), density.outputs))
        scores[sample.rows] = self.baseline.scores
        self.search = search = choose(scores)
        self.logs, self.spreads = search.pairs.start, list[Spread]()
        self._fit(search.few_pairs, _ROUNDS)
        if len(search.few) < len(sample.rows):
            self._fit(search.pairs, _LATER_ROUNDS)
        if learns_noise:
            self._fit_noise()

    def _fit(self, pairs: Pairs, rounds: int) -> None:
        sample, count = self.search.sample, len(pairs.view.line)
        density, scores = self.density.at(sample.rows[:count]), self.baseline.scores[:count]
        self.sites = Sites(density, self.baseline, scores, sample.counts[:count])
        self._listen(pairs, self.logs)
        self._sweep()
        self._rounds(pairs, rounds)

    def _listen(self, pairs: Pairs, logs: np.ndarray) -> None:
        """Go over to these scales."""
        sites, self.logs, self.K = self.sites, logs, pairs.covariance(logs) + INTERCEPT_VARIANCE
        self.weights = np.zeros(sites.targets.shape)
        for output in sites.fitted:
            self._hear(output)

    def _hear(self, output: int) -> None:
        marginal = self.sites.marginal(self.K, output)
        self.sites.listen(output, marginal)
        self.weights[:, output] = marginal.weights

    def _sweep(self) -> None:
        for output in self.sites.fitted:
            self.sites.update(output)
            self._hear(output)

    def _rounds(self, pairs: Pairs, rounds: int) -> None:
        sites = self.sites
        for _ in range(rounds):
            gain = sites.fit_others()
            self._sweep()
            targets = [
                Targets(sites.targets[:, k], 1 / sites.precisions[:, k]) for k in sites.fitted
            ]
            posterior = ScalePosterior(pairs, targets)
            self._listen(pairs, posterior.mode(self.logs, steps=4).logs)
            self._sweep()
            if gain + posterior.gain < _LEAST_GAIN:
                break
        self.baseline, self.kernel = sites.baseline, self.search.family.at(self.logs)

    def _fit_noise(self) -> None:
        sites, pairs = self.sites, self.search.pairs
        for _ in range(3):
            means = self.search.means(self.kernel, self.weights, self.search.sample.rows)
            means = means if pairs.others else sites.means
            self.spreads = [
                Spread.fit(
                    pairs.view,
                    own,
                    sites.variances[:, output],
                    sites.noise_squares(output),
                    self.kernel.role,
                )
                for output, own in enumerate(means.T)
            ]
            before, log_noise = (
                sites.density.log_noise,
                self._log_noise(self.search.sample.rows, means),
            )
            sites.density.log_noise = log_noise
            if np.std(log_noise - before) < 0.05:
                break
            self._sweep()
            self._rounds(pairs, 1)

    def _log_noise(self, rows: np.ndarray, means: np.ndarray) -> np.ndarray:
        if not self.spreads:
            return np.zeros(means.shape)
        inputs = self.search.sample.inputs
        view, pairs = (
            inputs.view(self.search.sample.X[rows]),
            zip(self.spreads, means.T, strict=True),
        )
        return np.log([spread(view, own) for spread, own in pairs]).T / 2

    def guesses(self) -> Arrays:
        share = self.sites.counts.sum() / self.search.sample.weights.sum()
        return guess_arrays(self.density, self.baseline.others, self.sites.other_sds() * share**0.5)

    def found(self) -> Found:
        sample, fitted = self.search.sample, self.sites.fitted
        means = self.search.means(self.kernel, self.weights, sample.order)
        every = [self.sites]
        for start in range(len(sample.rows), len(sample.order), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            every.append(self._other_sites(sample.order[block], means[block], sample.counts[block]))
        precisions = np.vstack([sites.precisions[:, fitted] for sites in every]).mean(axis=1)
        factors = np.exp(2 * np.vstack([sites.density.log_noise for sites in every]))
        noise = self._noise(factors[sample.codes]) if self.spreads else None
        curvatures = precisions * sample.weights / sample.counts
        variances = 1 / self.sites.precisions
        working = Working(self.sites.targets, variances, self.baseline.offset, self.baseline.unit)
        return Found(self.kernel, means, curvatures, working, self.guesses(), noise)

    def _other_sites(self, rows: np.ndarray, means: np.ndarray, counts: np.ndarray) -> Sites:
        """Those of rows outside the sample, which says what their f may be."""
        sites = Sites(self.density.at(rows), self.baseline, means, counts)
        sites.density.log_noise = self._log_noise(rows, means)
        sites.means, sites.variances[:] = means, self.sites.variances.mean(axis=0)
        for output in sites.fitted:
            sites.update(output, damping=1)
        return sites

    def _noise(self, factors: np.ndarray) -> NoiseFactors:
        sizes = np.ones(len(self.spreads))
        return self.search.noise_factors(self.kernel, self.weights, self.spreads, factors, sizes)
