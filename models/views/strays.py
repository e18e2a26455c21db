"""Dates that lie far from the others, as one with a mistyped year does.

One such row would pin the trend's line, and leave the true trend to the wandering. So the strays
leave that line, and get a slope of their own, which serves whether they are mistakes or not.
"""

import numpy as np


def is_in_bulk(dates: np.ndarray) -> np.ndarray:
    """Whether each date is no further from the middle 90% than those are from end to end."""
    low, high = np.quantile(dates, [0.05, 0.95], method="nearest")
    reach = high - low if high > low else np.inf
    return (dates >= low - reach) & (dates <= high + reach)


def find_strays(X: np.ndarray, days: np.ndarray) -> np.ndarray:
    """(sides, 3): a date's place among the inputs, and two of its values on a side with strays.

    Their own slope sets in between these values, which span the outer half of the gap.
    """
    found = []
    for place in np.flatnonzero(days):
        dates = X[:, place]
        bulk = dates[is_in_bulk(dates)]
        earlier, later = dates[dates < bulk.min()], dates[dates > bulk.max()]
        if len(earlier):
            found.append((place, (bulk.min() + earlier.max()) / 2, earlier.max()))
        if len(later):
            found.append((place, (bulk.max() + later.min()) / 2, later.min()))
    return np.array(found, dtype=float).reshape(-1, 3)


def with_stray_terms(
    line: np.ndarray, X: np.ndarray, standardised: np.ndarray, strays: np.ndarray
) -> np.ndarray:
    """The line's terms, and one more for each side. From the strays on, the date moves to that."""
    for place, start, end in strays:
        share = np.clip((X[:, int(place)] - start) / (end - start), 0, 1)
        own_term = share * standardised[:, int(place)]
        line = np.column_stack([line, own_term])
        line[:, int(place)] -= own_term
    return line
