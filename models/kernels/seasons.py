"""The seasons of a date: the time of year, the weekday and the time of day."""

import numpy as np

from bayesmlp.models.kernels.strays import is_in_bulk

SEASONS = {"the time of year": 365.2425, "the weekday": 7.0, "the time of day": 1.0}
_PERIODS = np.array(list(SEASONS.values()))  # in days
_TOLERANCE = 1.02  # since months and years differ in length


def find_seasons(X: np.ndarray, days: np.ndarray) -> np.ndarray:
    """(seasons, 2): a date's place among the inputs, and a period of `SEASONS` by its position.

    `days` is how many days a unit of each input is, or 0. A date has a season if its rows span two
    cycles, and often come twice within one. So monthly rows have no weekday. Strays do not count.
    """
    found = []
    for place in np.flatnonzero(days):
        dates = X[is_in_bulk(X[:, place]), place]
        if not len(gaps := np.diff(np.unique(dates)) * days[place]):
            continue
        step = np.quantile(gaps, 0.25)
        spanned = _TOLERANCE * (gaps.sum() + step) >= 2 * _PERIODS
        resolved = 2 * step <= _TOLERANCE * _PERIODS
        found += [(place, season) for season in np.flatnonzero(spanned & resolved)]
    return np.array(found, dtype=int).reshape(-1, 2)


def waves(X: np.ndarray, days: np.ndarray, seasons: np.ndarray) -> np.ndarray:
    """The sine and the cosine of each season: (rows, 2 × seasons)."""
    places, kinds = seasons.T
    angles = 2 * np.pi * X[:, places] * days[places] / _PERIODS[kinds]
    return np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(len(X), 2 * len(places))
