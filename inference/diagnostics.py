"""Rank-normalised R-hat and bulk ESS (Vehtari and others, 2021), for many quantities at once.

The values are ArviZ's, and a test holds them to that. ArviZ takes one quantity at a time, which
over the rounds of a run adds a quarter to a small table's fit, and its import adds as much again.
"""

import numpy as np
from scipy import special


def rhat(draws: np.ndarray) -> np.ndarray:
    """For draws of (chain, draw, quantity), the worse of each one's bulk and folded R-hat."""
    halves = _halves(draws)
    folded = np.abs(halves - np.median(halves, axis=(0, 1)))
    with np.errstate(all="ignore"):
        ratios = [np.divide(*_variances(_normal_scores(part))) for part in (halves, folded)]
    return np.sqrt(np.fmax(*ratios))


def bulk_ess(draws: np.ndarray) -> np.ndarray:
    """Each quantity's effective sample size, by Geyer's (1992) initial monotone sequence."""
    z = _normal_scores(_halves(draws))
    (chains, n, _), (pooled, within) = z.shape, _variances(z)
    spectrum = np.fft.rfft(z - z.mean(axis=1, keepdims=True), 2 * n, axis=1)
    covariance = np.fft.irfft(np.mean(np.abs(spectrum) ** 2, axis=0), axis=0)[:n] / n
    with np.errstate(all="ignore"):
        rho = 1 - (within - covariance) / pooled
    rho[0], count = 1, (n - 1) // 2
    even, pairs = rho[: 2 * count : 2], rho[: 2 * count : 2] + rho[1 : 2 * count : 2]
    # The sum stops before the first pair that is not positive, or else before the last.
    end = np.minimum(np.logical_and.accumulate(pairs > 0).sum(axis=0), count - 1)[None]
    total = np.minimum.accumulate(pairs).sum(axis=0, where=np.arange(count)[:, None] < end)
    last, last_pair = (np.take_along_axis(values, end, axis=0)[0] for values in (even, pairs))
    time = 2 * total - 1 + np.where((last > 0) | (last_pair >= 0), last, 0)
    return chains * n / np.where(pooled == 0, 1, np.maximum(time, 1 / np.log10(chains * n)))


def _halves(draws: np.ndarray) -> np.ndarray:
    half = draws.shape[1] // 2
    return np.concatenate([draws[:, :half], draws[:, -half:]])


def _normal_scores(draws: np.ndarray) -> np.ndarray:
    """Of the ranks, of which ties share their mean."""
    values = np.ascontiguousarray(draws.reshape(-1, draws.shape[-1]).T)
    count, order = values.shape[1], np.argsort(values)
    order += count * np.arange(len(values))[:, None]
    ordered = values.ravel()[order]
    is_new = np.ones(values.shape, bool)
    is_new[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    firsts = np.flatnonzero(is_new)
    ties = np.diff(firsts, append=values.size)
    # A mean rank is a multiple of ½, so there are few scores to compute.
    by_half_rank = special.ndtri((np.arange(2 * count + 1) / 2 - 3 / 8) / (count + 1 / 4))
    scores = np.empty(values.size)
    scores[order.ravel()] = np.repeat(by_half_rank[2 * (firsts % count) + ties + 1], ties)
    return np.where(np.isnan(values), np.nan, scores.reshape(values.shape)).T.reshape(draws.shape)


def _variances(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The estimate of the posterior's variance from all chains, and that within a chain."""
    within, n = z.var(axis=1, ddof=1).mean(axis=0), z.shape[1]
    return within * (n - 1) / n + z.mean(axis=1).var(axis=0, ddof=1), within
