"""The exact search, for Normal noise whose size and tails follow the errors of left-out rows."""

from collections.abc import Iterable

import numpy as np
import scipy  # whose `stats` is slow to import, and loads on first use
from scipy import linalg

from bayesmlp.models.fitting.marginal import Marginal
from bayesmlp.models.fitting.propagation import LEAST_NOISE, MOST_OUTPUTS
from bayesmlp.models.infinite.noise.factors import LeftOutErrors
from bayesmlp.models.infinite.noise.spread import Spread, tails
from bayesmlp.models.infinite.scales import ScalePosterior, Targets
from bayesmlp.models.infinite.search import Found, Search, Working
from bayesmlp.models.views.inputs import clipped_to_bulk

_GAP_SHARES = 0.5 ** np.arange(6)
_OUTLYING = 4.5  # in sds: a row beyond it gets the variance that brings it back to there


class NormalSearch:
    """Fit the scales, then the noise to the left-out errors, and both again. Arrays are (rows, p).

    A training row's variance is σ² times its factor: the outputs' mean `Spread`, plus what its
    gaps or an outlying target add. Wild targets are held back in the first round, to spare their
    neighbours.
    """

    def __init__(self, search: Search, y: np.ndarray) -> None:
        self.search, self.sample, self.offset = (
            search,
            search.sample,
            clipped_to_bulk(y).mean(axis=0),
        )
        self.unit = float(np.sqrt(clipped_to_bulk(y).var(axis=0).mean())) or 1.0
        self.y = (y - self.offset) / self.unit
        rows, self.logs = self.sample.rows, search.quick(self.y).logs
        self.factors, self.own = np.ones(len(rows)), np.ones(self.y[rows].shape)
        self._round(clipped_to_bulk(self.y)[rows], steps=0 if len(rows) == len(search.few) else 8)
        has_changed = np.log(self.factors).std() > 0.15 or np.any(clipped_to_bulk(self.y) != self.y)
        self._round(self.y[rows], steps=5 if has_changed else 0)
        # The sampler will see the last factors, so σ and the errors must go with those.
        outputs = [self.sample.targets(each, self.factors) for each in self.y[rows].T]
        self._take(self._with_best_sigmas(outputs, np.sqrt(self.noises)))
        self.model += self.gaps

    def _round(self, targets: np.ndarray, steps: int) -> None:
        sample, view = self.sample, self.search.pairs.view
        self.outputs = [sample.targets(each, self.factors) for each in targets.T]
        self.posterior = ScalePosterior(self.search.pairs, self.outputs[:MOST_OUTPUTS])
        scales = self.posterior.mode(self.logs, steps) if steps else self.posterior.at(self.logs)
        self.logs, self.kernel = scales.logs, self.search.family.at(scales.logs)
        further, sigma = self.outputs[MOST_OUTPUTS:], self.posterior.sigmas(self.logs).mean()
        fits = scales.marginals + self._with_best_sigmas(further, [sigma] * len(further))
        self._take(fits)
        self._let_wild_rows_agree(fits)
        means = self.y[sample.rows] - self.errors
        self.gaps = self._gap_variances()
        self.gap_share = self._share_shown(self.gaps)
        self.gaps *= self.gap_share
        self.model += self.gaps
        if self.search.pairs.others:
            means = self.search.means(self.kernel, self.weights, sample.rows)
        squares = self.errors**2 / (self.model / self.own + self.noises)
        self.spreads = [
            Spread.fit(view, *columns, role=self.kernel.role)
            for columns in zip(means.T, self.model.T, squares.T, strict=True)
        ]
        self.own, self.factors = self._factors(sample.rows, means, self.errors, self.model)
        self.factors += np.mean(self.gaps / self.noises, axis=1)

    def _let_wild_rows_agree(self, fits: list[Marginal]) -> None:
        """A target that was held back is no outlier if other wild ones predict it."""
        for y, errors, fit in zip(self.y[self.sample.rows].T, self.errors.T, fits, strict=True):
            if np.any(y != fit.y):
                unrestrained = fit.precision @ y / np.diag(fit.precision)
                is_better = (y != fit.y) & (np.abs(unrestrained) < np.abs(errors))
                errors[is_better] = unrestrained[is_better]

    def _gap_variances(self) -> np.ndarray:
        """How much each row's mean could differ, since some of its cells were filled in."""
        variances = np.zeros(self.weights.shape)
        if self.sample.impute is not None:
            X = self.sample.impute(self.sample.rows)
            if (gappy := np.ptp(X, axis=1).any(axis=1)).any():
                means = self.search.predict(
                    self.kernel, self.weights, X[gappy].reshape(-1, X.shape[2])
                )
                variances[gappy] = means.reshape(gappy.sum(), X.shape[1], -1).var(axis=1, ddof=1)
        return variances

    def _share_shown(self, gaps: np.ndarray) -> float:
        """The share of that variance in the errors. It is 1 unless the rows with gaps are alike."""
        variances = self.model + self.noises * self.own + _GAP_SHARES[:, None, None] * gaps
        fits = scipy.stats.t.logpdf(self.errors, 8, scale=np.sqrt(variances)).sum(axis=(1, 2))
        return float(_GAP_SHARES[np.argmax(fits - 2 * (_GAP_SHARES < 1))])

    def _take(self, fits: list[Marginal]) -> None:
        """Keep each output's weights, σ² and left-out errors."""
        sample, counts = self.sample, self.sample.counts[: len(self.sample.rows)]
        self.weights = np.column_stack([fit.weights for fit in fits])
        noises = np.column_stack([fit.variances - LEAST_NOISE for fit in fits])
        self.noises = np.mean(noises * (counts / self.factors)[:, None], axis=0)
        means, variances = np.stack([fit.left_out() for fit in fits], axis=-1)
        self.errors, self.model = self.y[sample.rows] - means, np.maximum(variances - noises, 0)

    def _with_best_sigmas(self, outputs: list[Targets], sigmas: Iterable[float]) -> list[Marginal]:
        """Under the kernel as it is, by MacKay's iteration from these values of σ."""
        K, fits = self.posterior.covariance(self.logs) if outputs else np.empty(0), []
        for output, sigma in zip(outputs, sigmas, strict=True):
            for _ in range(5):
                fit = output.marginal(K, sigma)
                rows = sigma**2 * np.diag(fit.precision) @ output.variances + (output.repeats or 0)
                squares = sigma**2 * fit.weights**2 @ output.variances
                ratio = (squares + 2) / (rows + 2 * sigma**2)  # the twos are the prior's
                if abs(np.log(ratio)) < 0.05:
                    break
                sigma = max(sigma * np.sqrt(ratio), 1e-3)
            fits.append(fit)
        return fits

    def _factors(
        self, rows: np.ndarray, means: np.ndarray, errors: np.ndarray, model: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each output's own factors, and those that all share in training."""
        inputs = self.sample.inputs
        view = inputs.view(self.sample.X[rows])
        pairs = zip(self.spreads, means.T, strict=True)
        own = np.column_stack([spread(view, mean) for spread, mean in pairs])
        added = np.maximum((errors**2 / _OUTLYING**2 - model) / self.noises - own, 0)
        return own, own.mean(axis=1) + added.max(axis=1)

    def found(self, with_layer: bool) -> Found:
        """Without the layer, the kernel has served only to find the left-out errors."""
        sample, rest = self.sample, self.sample.order[len(self.sample.rows) :]
        factors, fitted = self.factors, self.search.means(self.kernel, self.weights, sample.order)
        if len(rest):
            means = fitted[len(sample.rows) :]
            unseen = self.model.mean(axis=0) + self.posterior.group_variances(self.logs).sum()
            factors = np.r_[factors, self._factors(rest, means, self.y[rest] - means, unseen)[1]]
        degrees, sizes = tails(self.errors, self.model, self.noises * self.own)
        if len(rest):
            # σ² will come from all the rows, and hold what the centres leave of the layer. The
            # sample cannot tell that it is too large, so a new row gets at least that variance.
            sizes = np.maximum(sizes, 1 - 2 / degrees)

        # Fitting the scales takes their degrees of freedom from the errors, as in least squares.
        # New rows then have that much more noise, and the error in the scales adds to it.
        # The factor of 4 is what simulated tables with linear and curved truths asked for.
        spent = self.posterior.degrees_of_freedom(self.logs) / len(sample.order)
        # Variance that the kernel has in all or most directions could as well be noise. In a
        # designed experiment it cannot: the kernel is smooth, and the runs are just far apart.
        values = linalg.eigvalsh(self.posterior.covariance(self.logs), check_finite=False)
        share = (with_layer and self.kernel.role == "usual") * len(sample.rows) / len(sample.order)
        white, nearly_white = share * np.quantile(values, [0, 0.25]).clip(0)
        noise = self.search.noise_factors(
            self.kernel,
            self.weights,
            self.spreads,
            factors=factors[sample.codes, None],
            sizes=sizes * (1 + 4 * spent),
        )
        errors = LeftOutErrors(
            variances=self.noises * self.unit**2,
            degrees=float(degrees),
            white=float(white * self.unit**2),
            copies=float(sample.copies),
            gap_share=self.gap_share,
            nearly_white=float(nearly_white * self.unit**2),
            spent=float(spent * with_layer),
            has_pure_error=self.search.pairs.has_pure_error,
        )
        counts = sample.counts[: len(sample.rows)]
        working = Working(
            targets=self.y[sample.rows],
            variances=np.outer(self.factors / counts, self.noises),
            offset=self.offset,
            unit=self.unit,
            sigmas=np.sqrt(self.noises),
            factors=self.own,
            imputed=self.gaps,
            white=float(white),
        )
        curvatures = sample.weights / factors / self.noises.min()
        return Found(self.kernel, fitted, curvatures, working, {}, noise, errors)
