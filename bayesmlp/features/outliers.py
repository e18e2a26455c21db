"""Cells that are too far from their column to be measurements, such as -999 for missing."""

import re
import warnings
from collections.abc import Hashable, Sequence
from itertools import product

import numpy as np

from bayesmlp.features.codings import TableWarning
from bayesmlp.labels import counted, quote

_FEWEST_ROWS, _MOST_VALUES, _MOST_WARNINGS = 10, 3, 5
_FAR = 30  # in ranges of the column's other values; for a code of nines, one range is enough
_NINES = re.compile(r"(-9+|9{2,})(\.9+)?")


def warn_of_wild_cells(
    values: np.ndarray, names: Sequence[Hashable], rows: Sequence[Hashable]
) -> None:
    """Warn of up to three values at each end of a column, far from the rest. NaN is ignored."""
    highs, lows = [np.fmax.reduce(values)], [np.fmin.reduce(values)]
    for _ in range(_MOST_VALUES):
        highs.append(values.max(axis=0, where=values < highs[-1], initial=-np.inf))
        lows.append(values.min(axis=0, where=values > lows[-1], initial=np.inf))
    found: dict[tuple[int, float], None] = {}
    for sign, near, far in ((1, highs, lows), (-1, lows, highs)):
        for k, j in product(range(1, _MOST_VALUES + 1), range(_MOST_VALUES)):
            # The k most extreme values are suspects, and the other end may have j of its own.
            with np.errstate(invalid="ignore"):
                gap, span = sign * (near[k - 1] - near[k]), sign * (near[k] - far[j])
            lone_negative = (near[k - 1] < 0) & (near[k] >= 0)
            for i in np.flatnonzero((span > 0) & ((gap > span) | lone_negative)).tolist():
                code = any(_NINES.fullmatch(f"{end[i]:.15g}") for end in near[:k])
                if (code or gap[i] > _FAR * span[i]) and _is_bulk(
                    values[:, i], near[k][i], far[j][i]
                ):
                    found |= {(i, end[i]): None for end in near[:k]}
    for i, value in list(found)[:_MOST_WARNINGS]:
        where = np.flatnonzero(values[:, i] == value).tolist()
        warnings.warn(
            f"Column {quote(names[i])} holds {value:.15g} in {counted(len(where), 'row')}, first "
            f"in row {quote(rows[where[0]])}, far from its other values. Correct it if it is a "
            f"mistake. If it stands for missing, replace it with NaN, or read the file with "
            f"missing={value:.15g} (--missing).",
            TableWarning,
            stacklevel=3,
        )


def _is_bulk(column: np.ndarray, *ends: float) -> bool:
    """Whether most cells lie between the `ends`, and enough of them differ to show a range."""
    inside = column[(min(ends) <= column) & (column <= max(ends))]
    varied = min(np.sum(inside != end) for end in ends) >= _FEWEST_ROWS / 2
    return bool(varied and len(inside) >= max(_FEWEST_ROWS, np.isfinite(column).sum() / 2))
