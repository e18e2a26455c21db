"""The seasons of a date, and the months or quarters for which some dates stand."""

from typing import NamedTuple

import numpy as np

from bayesmlp.models.views.strays import is_in_bulk

YEAR = 365.2425


class Season(NamedTuple):
    """Its `period` is in days, and it gives so many `inputs`."""

    name: str
    period: float
    inputs: int


# Saved models hold these numbers. The weekday's waves are those of format 4.
TIME_OF_YEAR, WEEKDAY_WAVES, TIME_OF_DAY, WEEKDAY, DAY_OF_MONTH = range(5)
SEASONS = {
    TIME_OF_YEAR: Season("the time of year", YEAR, 2),
    WEEKDAY_WAVES: Season("the weekday", 7.0, 2),
    TIME_OF_DAY: Season("the time of day", 1.0, 2),
    WEEKDAY: Season("the weekday", 7.0, 7),
    DAY_OF_MONTH: Season("the day of the month", YEAR / 12, 0),
}
_OFFERED = (TIME_OF_YEAR, WEEKDAY, TIME_OF_DAY, DAY_OF_MONTH)
_TOLERANCE = 1.02  # since months and years differ in length
_MOMENT = 1e-6  # of a day, which scaling may have rounded away


def find_seasons(X: np.ndarray, days: np.ndarray) -> np.ndarray:
    """(seasons, 2): a date's place among the inputs, and a key of `SEASONS`.

    `days` is how many days a unit of each input is, or 0. A date has a season if its rows span more
    than one cycle, and often come twice within one. So monthly rows have no weekday. Strays do not
    count. Whether the season matters is left to the kernel's scales.
    """
    found = []
    for place in np.flatnonzero(days):
        dates = X[is_in_bulk(X[:, place]), place]
        gaps = np.diff(np.unique(dates)) * days[place]
        if not len(gaps):
            continue
        for key in _OFFERED:
            period = SEASONS[key].period
            is_spanned = gaps.sum() > _TOLERANCE * period
            is_resolved = 2 * np.quantile(gaps, 0.25) <= _TOLERANCE * period
            if is_spanned and is_resolved:
                found.append((place, key))
    return np.array(found, dtype=int).reshape(-1, 2)


def season_inputs(
    X: np.ndarray, days: np.ndarray, origins: np.ndarray, seasons: np.ndarray
) -> np.ndarray:
    """A sine and a cosine for each season, or an indicator for each weekday."""
    parts = [X[:, :0]]
    for place, key in seasons:
        x = X[:, place, None]
        if key == WEEKDAY:
            weekdays = np.floor(x * days[place] + origins[place] + _MOMENT) % 7
            parts.append(1.0 * (weekdays == np.arange(7)))
        elif SEASONS[key].inputs:
            angles = 2 * np.pi * x * days[place] / SEASONS[key].period
            parts += [np.sin(angles), np.cos(angles)]
    return np.hstack(parts)


def day_of_month(days: np.ndarray) -> np.ndarray:
    """From 0, for days since 1970. A month's last day is 30, however long the month is."""
    dates = _dates(days)
    months = dates.astype("M8[M]")
    is_last = (dates + np.timedelta64(1, "D")).astype("M8[M]") != months
    return np.where(is_last, 30, (dates - months).astype(int))


def months_a_row(days: np.ndarray) -> int:
    """1 if these dates stand for months, 3 if for quarters, and otherwise 0."""
    distinct = np.unique(days[is_in_bulk(days)].round(5))
    if len(distinct) < 3:
        return 0
    steps = np.diff(_dates(distinct).astype("M8[M]").astype(int))
    is_regular = np.ptp(np.minimum(day_of_month(distinct), 27)) <= 6  # as first working days are
    if not (is_regular and steps.min() > 0 and np.median(steps) in (1, 3)):
        return 0
    return 1 if np.any(steps % 3) else 3


def mid_period(days: np.ndarray, months: int) -> np.ndarray:
    """The middle of each date's month or quarter, in a calendar whose months are all alike."""
    periods = _dates(days).astype("M8[M]").astype(int) // months
    return (periods + 0.5) * months * YEAR / 12


def _dates(days: np.ndarray) -> np.ndarray:
    return np.floor(days + _MOMENT).astype("int64").astype("M8[D]")
