"""The three views that the infinite layer takes of each input: as a line, smoothly, and by rank."""

from typing import NamedTuple, Self

import numpy as np
import scipy  # whose `stats` is slow to import, and loads on first use

_SKEWED, _BENT_FROM, _QUANTILES = 0.75, 3.0, 65
_OFFSETS = np.geomspace(0.02, 5, 12)  # of a log, in the column's interquartile ranges


class View(NamedTuple):
    """Some rows: (n, inputs) for the two layers, and for the line also the warped inputs again."""

    smooth: np.ndarray
    ranks: np.ndarray
    line: np.ndarray


class Inputs(NamedTuple):
    """What was learned of each input from the training rows.

    `columns` numbers the table's column that each belongs to. Those that are not `measured` are
    indicators. A skewed input is warped to log(x − `lowest` + `offsets`).
    """

    columns: np.ndarray
    measured: np.ndarray
    lowest: np.ndarray
    offsets: np.ndarray
    centres: np.ndarray
    spreads: np.ndarray
    quantiles: np.ndarray
    shares: np.ndarray
    bent_from: np.ndarray

    @classmethod
    def learn(cls, X: np.ndarray, columns: np.ndarray, indicators: np.ndarray) -> Self:
        lowest, highest = X.min(axis=0), X.max(axis=0)
        measured = ~indicators & ((lowest < X) & (highest > X)).any(axis=0)
        offsets = np.zeros(X.shape[1])
        some = X[:: max(1, len(X) // 5000)]
        offsets[measured] = [log_offset(x) for x in (some - lowest)[:, measured].T]
        both = np.hstack([_warped(some, lowest, offsets), some[:, offsets > 0]])
        bulk = clipped_to_bulk(both)
        spreads = bulk.std(axis=0)
        spreads[: X.shape[1]][~measured] = (highest - lowest)[~measured]
        quantiles = np.quantile(X[:, measured], np.linspace(0, 1, _QUANTILES), 0, method="nearest")
        shares = (scipy.stats.rankdata(quantiles, axis=0) - 0.5) / _QUANTILES
        return cls(
            *(columns, measured, lowest, offsets, bulk.mean(axis=0)),
            *(np.where(spreads > 0, spreads, 1), quantiles, shares, np.array(_BENT_FROM)),
        )

    def warped(self, X: np.ndarray) -> np.ndarray:
        """Each input standardised, and in its log if it is skewed."""
        count = X.shape[1]
        return (_warped(X, self.lowest, self.offsets) - self.centres[:count]) / self.spreads[:count]

    def view(self, X: np.ndarray) -> View:
        both = np.hstack([_warped(X, self.lowest, self.offsets), X[:, self.offsets > 0]])
        line = (both - self.centres) / self.spreads
        plain = line[:, : X.shape[1]]
        beyond = plain - np.clip(plain, -self.bent_from, self.bent_from)
        ranks = plain.copy()
        for place, knots, shares in zip(
            np.flatnonzero(self.measured), self.quantiles.T, self.shares.T, strict=True
        ):
            ranks[:, place] = 3 * np.interp(X[:, place], knots, shares)
        return View(plain - beyond + np.arcsinh(beyond), ranks, line)


def _warped(X: np.ndarray, lowest: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Below the training rows the log goes on as its tangent."""
    X, skewed = X.copy(), offsets > 0
    above = (X[:, skewed] - lowest[skewed]) / offsets[skewed]
    X[:, skewed] = np.log1p(np.maximum(above, 0)) + np.minimum(above, 0)
    return X


def clipped_to_bulk(X: np.ndarray) -> np.ndarray:
    """For a mean and an sd: a lone wild cell would squeeze all the others into one point."""
    low, high = np.quantile(X, [0.05, 0.95], axis=0)
    return np.where(high > low, np.clip(X, 2 * low - high, 2 * high - low), X)


def log_offset(x: np.ndarray) -> float:
    """The offset under which the log of x, from 0, is most symmetric; or 0 if x is not skewed."""
    x = np.minimum(x, np.quantile(x, 0.995))
    if not np.ptp(x) or not scipy.stats.skew(x) > _SKEWED:
        return 0.0
    # Where many values are the lowest, a small offset would only mark them.
    least = np.quantile(x[x > 0], 0.25) if np.mean(x == 0) > 0.05 else 0
    offsets = np.maximum(_OFFSETS * np.median(x[x > 0]), least)
    return offsets[np.argmin(np.abs(scipy.stats.skew(np.log1p(x[:, None] / offsets))))]
