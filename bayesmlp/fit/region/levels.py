"""Levels that were seen over only part of a number's range, as drugs with their own doses are."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

_SIGNIFICANCE = 0.05  # for all the levels of a category and both ends of a number together


class LevelRange(NamedTuple):
    """Where the input `indicator` has this `value`, the input `number` lay from `low` to `high`."""

    indicator: int
    value: int
    number: int
    low: float
    high: float

    def marks(self, encoded: np.ndarray) -> np.ndarray:
        """The rows of that level."""
        return np.abs(encoded[:, self.indicator] - self.value) < 1e-6


def find_level_ranges(
    encoded: np.ndarray, categories: list[np.ndarray], numbers: np.ndarray
) -> Iterator[LevelRange]:
    """`categories` has the indicators of each. NaN is ignored.

    Any sample misses the ends of a range. So a level gets a range of its own only if too many rows
    lie beyond one of its ends for that to be chance, by Fisher's exact test.
    """
    if not categories or not len(numbers):
        return
    columns = np.array([_without_rounding_error(encoded[:, number]) for number in numbers])
    ordered = [np.sort(column[~np.isnan(column)]) for column in columns]
    for indicators in categories:
        levels = [(int(indicator), 1) for indicator in indicators]
        if len(levels) == 1:  # one indicator serves two levels
            levels.append((int(indicators[0]), 0))
        for indicator, value in levels:
            own = columns[:, np.abs(encoded[:, indicator] - value) < 1e-6]
            for number, values, every in zip(numbers.tolist(), own, ordered, strict=True):
                if not len(values := values[~np.isnan(values)]):
                    continue
                low, high = float(values.min()), float(values.max())
                from_low = len(every) - every.searchsorted(low)
                up_to_high = every.searchsorted(high, side="right")
                chance = _chance_within(int(min(from_low, up_to_high)), len(every), len(values))
                if chance < _SIGNIFICANCE / (2 * len(levels)):
                    yield LevelRange(indicator, value, number, low, high)


def _chance_within(part: int, whole: int, drawn: int) -> float:
    """That so many rows, drawn from the whole, all come from a given part of it."""
    sizes = np.array([part, whole])
    log_ways = special.gammaln(sizes + 1) - special.gammaln(sizes - drawn + 1)
    return float(np.exp(log_ways[0] - log_ways[1]))


def _without_rounding_error(column: np.ndarray) -> np.ndarray:
    """That of scaling the values and back."""
    largest = np.abs(np.nan_to_num(column)).max() or 1
    return column.round(11 - int(np.log10(largest))) + 0.0
