"""The three views that the infinite layer takes of each input: as a line, smoothly, and by rank."""

from typing import NamedTuple, Self

import numpy as np
import scipy  # whose `stats` is slow to import, and loads on first use

from bayesmlp.models.kernels.seasons import find_seasons, waves
from bayesmlp.models.kernels.strays import find_strays, with_stray_terms

_SKEWED, _BENT_FROM, _QUANTILES = 0.75, 3.0, 65
_OFFSETS = np.geomspace(0.02, 5, 12)  # of a log, as multiples of the column's median
_WIDE_GAP = 0.2  # as a share of the range
_MAGNITUDES = 100  # the ratio of large values to small ones, from which a log is taken of them all
_MOST_LEVELS, _MOST_RUNS, _MOST_IMBALANCE = 5, 100, 0.25  # of a designed experiment


class View(NamedTuple):
    """Some rows: (n, inputs) for the two layers, and for the line also its further terms.

    Those are the warped inputs as they were and the terms of stray dates, or in a designed
    experiment the inputs' products.
    `dates` has the standardised dates, along which f wanders.
    """

    smooth: np.ndarray
    ranks: np.ndarray
    line: np.ndarray
    dates: np.ndarray


class Inputs(NamedTuple):
    """What was learned of each input from the training rows.

    The given inputs are followed by two for each of their `seasons`. `columns` numbers the table's
    column, or the season, that each belongs to. Those that are not `measured` are indicators.
    A skewed input is warped to log(x − `lowest` + `offsets`). Between its `quantiles`, a rank is
    linear in the log with `rank_offsets`. Beyond them it goes `onward` by so much for each range.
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
    rank_offsets: np.ndarray
    onward: np.ndarray
    days: np.ndarray
    seasons: np.ndarray
    designed: np.ndarray
    strays: np.ndarray = np.zeros((0, 3))

    @classmethod
    def learn(
        cls,
        X: np.ndarray,
        columns: np.ndarray,
        indicators: np.ndarray,
        days: np.ndarray | float = 0.0,
        may_be_designed: bool = False,
    ) -> Self:
        """`days` is how many days a unit of each input is, if it is a date."""
        days = np.zeros(X.shape[1]) + days
        seasons = find_seasons(X, days)
        X, given = np.hstack([X, waves(X, days, seasons)]), len(days)
        columns = np.r_[columns, columns.max() + 1 + np.arange(2 * len(seasons)) // 2]
        lowest, highest = X.min(axis=0), X.max(axis=0)
        measured = ((lowest < X) & (highest > X)).any(axis=0)
        measured[:given] &= ~indicators
        measured[given:] = True

        offsets, some = np.zeros(X.shape[1]), X[:: max(1, len(X) // 5000)]
        for place in np.flatnonzero(measured[:given] & (days == 0)):
            offsets[place] = log_offset(some[:, place] - lowest[place])
        bulk = clipped_to_bulk(np.hstack([_warped(some, lowest, offsets), some[:, offsets > 0]]))
        spreads = bulk.std(axis=0)
        spreads[: X.shape[1]][~measured] = (highest - lowest)[~measured]
        spreads[given : X.shape[1]] = np.sqrt(0.5)  # that of a whole wave

        steps = np.linspace(0, 1, _QUANTILES)
        quantiles = np.quantile(X[:, measured], steps, axis=0, method="nearest")
        knots = _warped(quantiles, lowest[measured], offsets[measured])
        designed = (
            may_be_designed
            and not (offsets.any() or days.any())
            and _is_design(X, columns, measured)
        )
        return cls(
            *(columns, measured, lowest, offsets, bulk.mean(axis=0)),
            spreads=np.where(spreads > 0, spreads, 1),
            quantiles=knots,
            shares=_ranks(knots),
            bent_from=np.array(_BENT_FROM),
            rank_offsets=offsets,
            onward=np.array(1.0),
            days=days,
            seasons=seasons,
            designed=np.array(designed),
            strays=find_strays(X, days),
        )

    @property
    def further(self) -> np.ndarray:
        """The input behind each of the line's further terms, apart from products."""
        return np.r_[np.flatnonzero(self.offsets), self.strays[:, 0].astype(int)]

    @property
    def products(self) -> tuple[np.ndarray, ...]:
        """The first and the second input of each square and product, in a designed experiment."""
        return np.triu_indices(len(self.columns) if self.designed else 0)

    def warped(self, X: np.ndarray) -> np.ndarray:
        """Each given input standardised, and in its log if it is skewed."""
        given = slice(X.shape[1])
        warped = _warped(X, self.lowest[given], self.offsets[given])
        return (warped - self.centres[given]) / self.spreads[given]

    def view(self, X: np.ndarray) -> View:
        return self._view(X, wandering=X, seasonal=X)

    def lagging(self, X: np.ndarray, wandering: np.ndarray, seasons: np.ndarray) -> View:
        """The view in which the wandering, and the seasons, lag behind X's dates by so much.

        The slope of stray dates is no part of the trend, so it lags with the wandering.
        """
        return self._view(X, X - wandering, X - seasons)

    def _view(self, X: np.ndarray, wandering: np.ndarray, seasonal: np.ndarray) -> View:
        """The last two are X with the dates that the wandering and the seasons see."""
        X = np.hstack([X, waves(seasonal, self.days, self.seasons)])
        both = np.hstack([_warped(X, self.lowest, self.offsets), X[:, self.offsets > 0]])
        line = (both - self.centres) / self.spreads
        plain = line[:, : X.shape[1]]
        beyond = plain - np.clip(plain, -self.bent_from, self.bent_from)
        ranks, values = plain.copy(), _warped(X, self.lowest, self.rank_offsets)
        for place, knots, shares in zip(
            np.flatnonzero(self.measured), self.quantiles.T, self.shares.T, strict=True
        ):
            x = values[:, place]
            outside = (x - np.clip(x, knots[0], knots[-1])) / (np.ptp(knots) or 1)
            ranks[:, place] = 3 * (np.interp(x, knots, shares) + self.onward * outside)
        standardised = plain if wandering is seasonal else self.warped(wandering)
        dates = standardised[:, np.flatnonzero(self.days)]
        if len(self.strays):
            line = with_stray_terms(line, wandering, standardised, self.strays)
        if self.designed:
            first, second = self.products
            line = np.hstack([line, plain[:, first] * plain[:, second]])
        return View(plain - beyond + np.arcsinh(beyond), ranks, line, dates)


def _ranks(knots: np.ndarray) -> np.ndarray:
    """From 0 to 1, plus the width of any wide gap: the rows on its two sides are no neighbours."""
    shares = (scipy.stats.rankdata(knots, axis=0) - 0.5) / len(knots)
    widths = np.diff(knots, axis=0) / (np.ptp(knots, axis=0) + 1e-300)
    shares[1:] += np.maximum(widths - np.diff(shares, axis=0) - _WIDE_GAP, 0).cumsum(axis=0)
    return shares


def _is_design(X: np.ndarray, columns: np.ndarray, measured: np.ndarray) -> bool:
    """Whether there are few runs, at a few levels that are nearly symmetric and uncorrelated."""
    count = columns.max() + 1
    two_levels = not measured.any() and count == len(columns) > 2
    planned = measured | two_levels
    if 2 * planned.sum() < count or any(len(np.unique(x)) > _MOST_LEVELS for x in X.T[planned]):
        return False
    if not X.shape[1] < len(np.unique(X, axis=0)) <= _MOST_RUNS:
        return False
    Z = (X - X.mean(axis=0)) / (X.std(axis=0) + 1e-12)
    correlations = (Z.T @ Z / len(Z) * ~np.eye(len(planned), dtype=bool))[planned]
    skews = np.mean(Z[:, planned] ** 3, axis=0)
    return max(np.abs(correlations).max(), np.abs(skews).max() / 2) <= _MOST_IMBALANCE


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
    small, quartile, median, large = np.quantile(x[x > 0], [0.05, 0.25, 0.5, 0.95])
    if large >= _MAGNITUDES * small:  # as dilutions are, whose zero dose is then one more step
        x, offsets = np.unique(x), np.geomspace(small / 20, median, 40)
    else:  # where many values are the lowest, a small offset would only mark them
        offsets = np.maximum(_OFFSETS * median, quartile if np.mean(x == 0) > 0.05 else 0)
    return offsets[np.argmin(np.abs(scipy.stats.skew(np.log1p(x[:, None] / offsets))))]
