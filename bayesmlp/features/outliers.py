"""Cells that are too far from their column to be measurements, such as -999 for missing."""

import re
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesmlp.features.codings import TableWarning
from bayesmlp.labels import counted, quote

_FEWEST_ROWS, _MOST_WARNINGS = 10, 5
_FAR, _FAR_FOR_NINES = 30, 2  # in ranges of the column's other values


def warn_of_wild_cells(values: np.ndarray, names: Sequence[Any], rows: Sequence[Any]) -> None:
    """Warn of a highest or lowest value that lies far from all the others. NaN is ignored."""
    top, bottom = np.fmax.reduce(values), np.fmin.reduce(values)
    inner = (values < top) & (values > bottom)
    high = values.max(axis=0, where=inner, initial=-np.inf)
    low = values.min(axis=0, where=inner, initial=np.inf)
    found = []
    for end, gap in ((top, top - high), (bottom, low - bottom)):
        suspects = (
            (high > low)
            & (inner.sum(axis=0) >= _FEWEST_ROWS)
            & (gap > _FAR_FOR_NINES * (high - low))
        )
        for i in np.flatnonzero(suspects).tolist():
            if re.fullmatch(r"-?9{2,}", f"{end[i]:.15g}") or gap[i] > _FAR * (high[i] - low[i]):
                found.append((i, end[i]))
    for i, value in found[:_MOST_WARNINGS]:
        where = np.flatnonzero(values[:, i] == value).tolist()
        warnings.warn(
            f"Column {quote(names[i])} holds {value:.15g} in {counted(len(where), 'row')}, first "
            f"in row {quote(rows[where[0]])}, far from its other values. Correct it if it is a "
            f"mistake. If it stands for missing, replace it with NaN, or read the file with "
            f"missing={value:.15g} (--missing).",
            TableWarning,
            stacklevel=3,
        )
