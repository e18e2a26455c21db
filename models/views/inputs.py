"""The three views that the infinite layer takes of each input: as a line, smoothly, and by rank."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import scipy  # whose `stats` is slow to import, and loads on first use

from bayesmlp.models.views.seasons import (
    SEASONS,
    WEEKDAY,
    find_seasons,
    mid_period,
    months_a_row,
    season_inputs,
)
from bayesmlp.models.views.strays import find_strays, with_stray_terms

_SKEWED, _BENT_FROM, _QUANTILES = 0.75, 3.0, 65
_OFFSETS = np.geomspace(0.02, 5, 12)  # of a log, as multiples of the column's median
_DIGITS = 7
_WIDE_GAP = 0.2  # as a share of the range
_MAGNITUDES = 100  # the ratio of large values to small ones, from which a log is taken of them all


@dataclass(frozen=True)
class View:
    """Some rows, in each of the ways that a kernel's term may see them: (rows, inputs)."""

    inputs: "Inputs"
    smooth: np.ndarray
    """Standardised, in its log if it is skewed, and compressed beyond three sds."""
    ranks: np.ndarray
    line: np.ndarray
    """The same as `smooth`, without the compression."""
    further: np.ndarray
    """The further lines: of skewed inputs as they were, and of stray dates."""
    wandering: np.ndarray
    """The given inputs, standardised, with the dates along which f wanders."""
    seasonal: np.ndarray
    """The given inputs as they are, with the dates that the seasons see."""
    _gaps: dict[bytes, np.ndarray] = field(default_factory=dict, init=False, repr=False)
    _ties: dict[bytes, tuple] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.line)

    def __getitem__(self, rows: np.ndarray) -> "View":
        arrays = self.smooth, self.ranks, self.line, self.further, self.wandering, self.seasonal
        return View(self.inputs, *(own[rows] for own in arrays))

    def rank_gaps(self, places: np.ndarray) -> np.ndarray:
        """(places, rows, rows), in single precision. They are kept, since a search repeats."""
        if places.tobytes() not in self._gaps:
            ranks = np.ascontiguousarray(self.ranks[:, places].T, dtype=np.float32)
            gaps = ranks[:, :, None] - ranks[:, None, :]
            self._gaps[places.tobytes()] = np.abs(gaps, out=gaps)
        return self._gaps[places.tobytes()]

    def equal_ranks(self, places: np.ndarray) -> tuple[np.ndarray, ...]:
        """The pairs of rows that agree in these inputs, as an index into (rows, rows)."""
        if places.tobytes() not in self._ties:
            codes = np.unique(self.ranks[:, places], axis=0, return_inverse=True)[1]
            self._ties[places.tobytes()] = np.nonzero(codes[:, None] == codes)
        return self._ties[places.tobytes()]


class Inputs(NamedTuple):
    """What was learned of each input from the training rows.

    The given inputs are followed by those of their `seasons`. `columns` numbers the table's
    column, or the season, that each belongs to. Those that are not `measured` are indicators.
    A skewed input is warped to log(x − `lowest` + `offsets`). Between its `quantiles`, a rank is
    linear in the log with `rank_offsets`. Beyond them it goes `onward` by so much for each range.
    A date is its `origins` plus its `days` for each unit, and may stand for so many `months`.
    Unless it `rounds_seasons`, rounding errors give the same hour of two days different ranks.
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
    origins: np.ndarray
    months: np.ndarray
    strays: np.ndarray = np.zeros((0, 3))
    rounds_seasons: np.ndarray = np.array(False)

    @classmethod
    def learn(
        cls,
        X: np.ndarray,
        columns: np.ndarray,
        indicators: np.ndarray,
        days: np.ndarray | float = 0.0,
        origins: np.ndarray | float = 0.0,
        has_seasons: bool = True,
    ) -> Self:
        """`days` is how many days a unit of each input is, if it is a date."""
        days = np.zeros(X.shape[1]) + days
        origins = np.zeros(X.shape[1]) + origins
        months = np.zeros(len(days), int)
        for place in np.flatnonzero(days * has_seasons):
            months[place] = months_a_row(origins[place] + days[place] * X[:, place])
        seasons = find_seasons(X, days * has_seasons)
        seasonal = _in_periods(X, days, origins, months)
        of_seasons = season_inputs(seasonal, days, origins, seasons).round(_DIGITS)
        X, given = np.hstack([X, of_seasons]), len(days)

        keys = [key for key in seasons[:, 1] if SEASONS[key].inputs]
        widths = np.array([SEASONS[key].inputs for key in keys], dtype=int)
        columns = np.r_[columns, columns.max() + 1 + np.repeat(np.arange(len(keys)), widths)]
        is_wave = np.repeat(np.array(keys) != WEEKDAY, widths)
        lowest, highest = X.min(axis=0), X.max(axis=0)
        measured = ((lowest < X) & (highest > X)).any(axis=0)
        measured[:given] &= ~indicators
        measured[given:] = is_wave

        offsets, some = np.zeros(X.shape[1]), X[:: max(1, len(X) // 5000)]
        for place in np.flatnonzero(measured[:given] & (days == 0)):
            offsets[place] = log_offset(some[:, place] - lowest[place])
        bulk = clipped_to_bulk(
            np.hstack([_warped(some, lowest, offsets), some[:, offsets > 0]]), reach=1
        )
        spreads = bulk.std(axis=0)
        spreads[: X.shape[1]][~measured] = (highest - lowest)[~measured]
        spreads[given : X.shape[1]] = np.where(is_wave, np.sqrt(0.5), 1)  # that of a whole wave

        steps = np.linspace(0, 1, _QUANTILES)
        quantiles = np.quantile(X[:, measured], steps, axis=0, method="nearest")
        knots = _warped(quantiles, lowest[measured], offsets[measured])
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
            origins=origins,
            months=months,
            strays=find_strays(X, days),
            rounds_seasons=np.array(True),
        )

    @property
    def further(self) -> np.ndarray:
        """The input behind each of the line's further terms."""
        return np.r_[np.flatnonzero(self.offsets), self.strays[:, 0].astype(int)]

    @property
    def sources(self) -> np.ndarray:
        """The given input behind each input: itself, or a season's date."""
        widths = np.array([SEASONS[key].inputs for key in self.seasons[:, 1]], dtype=int)
        return np.r_[np.arange(len(self.days)), np.repeat(self.seasons[:, 0], widths)]

    def calendar_days(self, X: np.ndarray) -> np.ndarray:
        """The dates among the given inputs, in days since 1970."""
        return self.origins + self.days * X

    def has_unseen_weekday(self, X: np.ndarray) -> np.ndarray:
        """For each row, whether no training row fell on its day of the week."""
        seasons = season_inputs(X, self.days, self.origins, self.seasons)
        of_seasons = slice(len(self.days), len(self.columns))
        is_unseen = ~self.measured[of_seasons] & (self.centres[of_seasons] == 0)
        return seasons[:, is_unseen].any(axis=1)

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
        lags = wandering is not seasonal or self.months.any()
        with_strays = wandering
        wandering = _in_periods(wandering, self.days, self.origins, self.months)
        seasonal = _in_periods(seasonal, self.days, self.origins, self.months)
        of_seasons = season_inputs(seasonal, self.days, self.origins, self.seasons)
        X = np.hstack([X, of_seasons.round(_DIGITS) if self.rounds_seasons else of_seasons])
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
        standardised = self.warped(wandering) if lags else plain[:, : len(self.days)]
        if len(self.strays):
            line = with_stray_terms(line, with_strays, self.warped(with_strays), self.strays)
        line, further = np.split(line, [X.shape[1]], axis=1)
        smooth = plain - beyond + np.arcsinh(beyond)
        return View(self, smooth, ranks, line, further, standardised, seasonal)


def _in_periods(
    X: np.ndarray, days: np.ndarray, origins: np.ndarray, months: np.ndarray
) -> np.ndarray:
    """With each date that stands for a month or a quarter moved to the middle of that."""
    X = X.copy() if months.any() else X
    for place in np.flatnonzero(months):
        middles = mid_period(origins[place] + days[place] * X[:, place], months[place])
        X[:, place] = (middles - origins[place]) / days[place]
    return X


def _ranks(knots: np.ndarray) -> np.ndarray:
    """From 0 to 1, plus the width of any wide gap: the rows on its two sides are no neighbours."""
    shares = (scipy.stats.rankdata(knots, axis=0) - 0.5) / len(knots)
    widths = np.diff(knots, axis=0) / (np.ptp(knots, axis=0) + 1e-300)
    shares[1:] += np.maximum(widths - np.diff(shares, axis=0) - _WIDE_GAP, 0).cumsum(axis=0)
    return shares


def _warped(X: np.ndarray, lowest: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Below the training rows the log goes on as its tangent."""
    X, skewed = X.copy(), offsets > 0
    above = (X[:, skewed] - lowest[skewed]) / offsets[skewed]
    X[:, skewed] = np.log1p(np.maximum(above, 0)) + np.minimum(above, 0)
    return X


def clipped_to_bulk(X: np.ndarray, reach: float = 2) -> np.ndarray:
    """For a mean and an sd: a lone wild cell would squeeze all the others into one point.

    A value may lie beyond the middle nine tenths of its column by `reach` times their span.
    """
    low, high = np.quantile(X, [0.05, 0.95], axis=0, method="nearest")
    margin = reach * (high - low)
    return np.where(high > low, np.clip(X, low - margin, high + margin), X)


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
