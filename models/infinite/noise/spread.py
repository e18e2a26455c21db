"""Fit how the noise varies and how heavy its tails are, to the errors of left-out rows."""

from typing import NamedTuple, Self

import numpy as np
import scipy  # whose `stats` is slow to import, and loads on first use
from scipy import special

from bayesmlp.models.views.designs import count_replicates
from bayesmlp.models.views.inputs import View

_AMPLITUDES = np.array([0, 0.1, 0.25, 0.6, 1.5, 3])  # of one term of the log variance
_LARGEST_SQUARE = 12.0  # of a standardised error: beyond it, a row says no more about its region
_QUANTILES = 33
_DEGREES = (3, 4, 5, 7, 10, 15)


class Spread(NamedTuple):
    """The log of the noise's variance, as a sum of gentle curves.

    There is one in the prediction, whose `quantiles` these are; one in each column; and a line in
    all. The sum stays within its `limits` on the training rows.
    """

    quantiles: np.ndarray
    weights: np.ndarray
    limits: np.ndarray

    def __call__(self, view: View, means: np.ndarray) -> np.ndarray:
        """The factor of each row's variance."""
        logs = _basis(view, means, self.quantiles) @ self.weights[1:] + self.weights[0]
        return np.exp(np.clip(logs, *self.limits))

    @classmethod
    def fit(
        cls,
        view: View,
        means: np.ndarray,
        doubts: np.ndarray,
        squares: np.ndarray,
        role: str = "usual",
    ) -> Self:
        """From `squares`, each the row's variance times a χ²₁. The factors have a mean of 1.

        Each term's amplitude is averaged by its marginal likelihood, with zero as the likeliest, so
        that even noise stays even.
        """
        # Where f is flat, a left-out mean is low just because the row's own y is high. So each is
        # drawn from its posterior, whose variance is in `doubts`.
        means = means + np.sqrt(doubts) * np.random.default_rng(0).normal(size=len(means))
        quantiles = np.quantile(means, np.linspace(0, 1, _QUANTILES))
        inputs = view.inputs
        raw = _basis(view, means, quantiles)
        basis, count = raw - raw.mean(axis=0), inputs.columns.max() + 1
        owners = np.r_[
            [-2] * 6,
            [-1] * len(inputs.columns),
            inputs.columns,
            np.tile(inputs.columns[inputs.measured], 3),
        ]
        # Under a smooth kernel the errors are mostly those of f, unless runs are replicated.
        informed = role == "usual" or 2 * count_replicates(view.line) >= len(means)
        terms = [
            _Term(basis, owners == owner, chance=0.5 if owner < 0 else min(0.2, 0.5 / count))
            for owner in np.unique(owners)
            if informed
        ]
        squares = squares + 1e-12  # a target without noise has errors of zero
        weights, level = np.zeros(len(owners)), np.log(np.median(squares) / 0.455)
        for _ in range(12):  # Fisher's scoring, with one term at a time
            working = np.minimum(squares * np.exp(-level - basis @ weights), _LARGEST_SQUARE)
            level += np.log(working.mean())
            working = working / working.mean() - 1
            dispersion = max(2.0, working.var())
            for term in terms:
                working += term.columns @ weights[term.places]
                step = term.weights(working, dispersion) - weights[term.places]
                # A whole step would swing between too much and too little, as for a rare level.
                weights[term.places] += step / max(2, np.abs(term.columns @ step).max())
                working -= term.columns @ weights[term.places]
        logs = raw @ weights
        constant = np.log(len(logs)) - special.logsumexp(logs)
        limits = np.array([logs.min(), logs.max()]) + constant
        return cls(quantiles, np.r_[constant, weights], limits)


def _basis(view: View, means: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    measured = view.inputs.measured
    share = np.interp(means, quantiles, np.linspace(0, 1, len(quantiles)))
    scaled = (means - quantiles.mean()) / (quantiles.std() or 1)
    lines, shares = np.clip(view.smooth, -3, 3), np.clip(view.ranks[:, measured] / 3, 0, 1)
    return np.column_stack(
        [
            scaled / 2,
            *(np.cos(np.pi * k * share) / k for k in range(1, 6)),
            lines / np.sqrt(lines.shape[1]),
            np.where(measured, lines / 2, lines),
            *(np.cos(np.pi * k * shares) / k for k in range(1, 4)),
        ]
    )


class _Term:
    """Some columns of the basis, whose weights share an amplitude that is 0 but for a `chance`."""

    def __init__(self, basis: np.ndarray, places: np.ndarray, chance: float) -> None:
        self.places, self.columns = np.flatnonzero(places), basis[:, places]
        self._values, self._axes = np.linalg.eigh(self.columns.T @ self.columns)
        others = len(_AMPLITUDES) - 1
        self._log_prior = np.log([1 - chance, *[chance / others] * others])

    def weights(self, working: np.ndarray, dispersion: float) -> np.ndarray:
        """Their posterior mean, given a response with this variance."""
        moments, variances = working @ self.columns @ self._axes, _AMPLITUDES[:, None] ** 2
        totals = dispersion + self._values * variances
        means = variances * moments / totals
        logs = self._log_prior + (means * moments / dispersion - np.log(totals)).sum(axis=1) / 2
        odds = np.exp(logs - logs.max())
        return self._axes @ (odds @ means / odds.sum())


def tails(errors: np.ndarray, model: np.ndarray, noise: np.ndarray) -> tuple[float, np.ndarray]:
    """The degrees of freedom of the noise, and the factor of its squared scale, for each output.

    The arguments are (rows, outputs): left-out errors, and the two parts of their variances. The
    noise is Normal, with infinite degrees, unless a Student-t is clearly more likely.
    """
    factors = np.geomspace(0.15, 4, 80)[:, None, None]
    # Past 6 sd, one wild row would widen the intervals of all the others.
    errors, best = np.minimum(np.abs(errors), 6 * np.sqrt(model + noise)), {}
    for degrees in (np.inf, *_DEGREES):
        # The model's part is Normal, so as a t of the same central width it has a smaller scale.
        narrower = scipy.stats.norm.ppf(0.95) / scipy.stats.t.ppf(0.95, degrees)
        variances = narrower**2 * model + factors * noise
        z = errors / np.sqrt(variances)
        fits = (scipy.stats.t.logpdf(z, degrees) - np.log(variances) / 2).sum(axis=1)
        fits -= np.log(factors[:, 0]) ** 2 / 2  # for noise too small to show its own size
        log_density = fits.max(axis=0).sum() - (2 if np.isfinite(degrees) else 0)
        best[log_density] = degrees, factors.ravel()[fits.argmax(axis=0)]
    return best[max(best)]
