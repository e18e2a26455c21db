"""Cells that are too far from their column to be measurements, such as -999 for missing."""

import re
import warnings
from collections.abc import Hashable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesmlp.features import cells
from bayesmlp.features.codings import TableWarning
from bayesmlp.labels import counted, quote

_FEWEST_ROWS, _MOST_VALUES, _MOST_WARNINGS = 10, 3, 5
_FAR = 30  # in ranges of the column's other values; for a code of nines, one range is enough
_DATES_IN_BULK = 0.8  # as a share of the rows. A wave of a survey is no slip of the hand
_NINES = re.compile(r"(-9+|9{2,})(\.9+)?")


def spelled_codes(missing: object) -> list[str]:
    """The codes for missing that a user gave, as text."""
    return [] if missing is None else list(map(str, np.ravel(np.array(missing, object))))


def without_codes(column: pd.Series, missing: Sequence[str]) -> pd.Series:
    """The column, with the cells missing that hold one of the user's codes for that."""
    if not missing:
        return column
    codes = cells.as_text(missing)
    if column.dtype.kind == "f":  # in its own precision, where -9.9 may be -9.8999996
        values = column.to_numpy(na_value=np.nan)
        return column.mask(np.isin(values, cells.parse_numbers(codes).astype(values.dtype)))
    return column.mask(cells.are_among(cells.as_text(column.astype(str).fillna("")), codes))


class Outliers(NamedTuple):
    """Some `values` at one end of a column, and their `distance` in ranges of its other values."""

    place: int
    values: list[float]
    distance: float
    bulk: tuple[float, float]


def check_cells(
    values: np.ndarray, names: Sequence[Hashable], rows: Sequence[Hashable], all_real: bool = False
) -> None:
    """Look for up to three values at each end of a column, far from the rest. NaN is ignored.

    A usual code for missing is refused, and any other value warned of, unless `all_real`.
    """
    if all_real:
        return
    found: dict[tuple[int, float], None] = {}
    for place, suspects, distance, bulk in _outliers(values):
        is_far = distance > _FAR or any(map(_is_code, suspects))
        if is_far and _is_bulk(values[:, place], *bulk):
            found |= {(place, value): None for value in suspects}
    for i, value in found:
        _refuse_code(values[:, i], value, names[i], rows)
    for i, value in list(found)[:_MOST_WARNINGS]:
        _warn(_far(values[:, i], value, names[i], rows))


def check_dates(days: np.ndarray, column: pd.Series, all_real: bool = False) -> None:
    """Warn of up to three dates at each end that are far from the rest, as a mistyped year is."""
    if all_real:
        return
    found: set[float] = set()
    for _, suspects, distance, bulk in _outliers(days[:, None]):
        if distance > 1 and _is_bulk(days, *bulk, share=_DATES_IN_BULK):
            found.update(suspects)
    for value in sorted(found)[:_MOST_WARNINGS]:
        date = str(column.iloc[np.argmax(days == value)]).removesuffix(" 00:00:00")
        _warn(_far(days, value, column.name, column.index, date))


def _outliers(values: np.ndarray) -> Iterator[Outliers]:
    """The extremes that are over one range from the rest, or are alone in being negative."""
    highs, lows = [np.fmax.reduce(values)], [np.fmin.reduce(values)]
    for _ in range(_MOST_VALUES):
        highs.append(values.max(axis=0, where=values < highs[-1], initial=-np.inf))
        lows.append(values.min(axis=0, where=values > lows[-1], initial=np.inf))
    for sign, near, far in ((1, highs, lows), (-1, lows, highs)):
        for k, j in product(range(1, _MOST_VALUES + 1), range(_MOST_VALUES)):
            # The k most extreme values are suspects, and the other end may have j of its own.
            with np.errstate(invalid="ignore"):
                gap, span = sign * (near[k - 1] - near[k]), sign * (near[k] - far[j])
            lone_negative = (near[k - 1] < 0) & (near[k] >= 0)
            for i in np.flatnonzero((span > 0) & ((gap > span) | lone_negative)).tolist():
                suspects = [end[i] for end in near[:k]]
                yield Outliers(i, suspects, gap[i] / span[i], (near[k][i], far[j][i]))


def _warn(finding: str) -> None:
    warnings.warn(f"{finding} Correct it if it is a mistake.", TableWarning, stacklevel=4)


def check_new_cells(
    values: np.ndarray, ranges: np.ndarray, names: Sequence[Hashable], rows: Sequence[Hashable]
) -> None:
    """Refuse a usual code for missing that lies far outside its column's training range."""
    (low, high), span = ranges, np.ptp(ranges, axis=0)
    far = (values > high + span) | (
        values < np.where(low < 0, low - span, np.maximum(low - span, 0))
    )
    for i in np.flatnonzero((far & (span > 0)).any(axis=0)).tolist():
        for value in np.unique(values[far[:, i], i]):
            _refuse_code(values[:, i], value, names[i], rows)


def _is_code(value: float) -> bool:
    """With the digits of a single-precision number, in which -9.9 is -9.8999996."""
    return bool(_NINES.fullmatch(f"{value:.7g}" if abs(value) < 1e7 else f"{value:.15g}"))


def _refuse_code(
    column: np.ndarray, value: float, name: Hashable, rows: Sequence[Hashable]
) -> None:
    if _is_code(value):
        raise ValueError(
            f"{_far(column, value, name, rows)} If it is a code for missing, set "
            f"missing={value:.15g} (--missing={value:.15g}). If every value is real, set "
            "missing=() (--missing='')."
        )


def _far(
    column: np.ndarray,
    value: float,
    name: Hashable,
    rows: Sequence[Hashable] | pd.Index,
    shown: str = "",
) -> str:
    where = np.flatnonzero(column == value).tolist()
    shown = shown or f"{value:.15g}"
    return (
        f"Column {quote(name)} holds {shown} in {counted(len(where), 'row')}, first in row "
        f"{quote(rows[where[0]])}, far from its other values."
    )


def _is_bulk(column: np.ndarray, *ends: float, share: float = 0.5) -> bool:
    """Whether a `share` of cells lie between the `ends`, and enough differ to show a range."""
    inside = column[(min(ends) <= column) & (column <= max(ends))]
    varied = min(np.sum(inside != end) for end in ends) >= _FEWEST_ROWS / 2
    return bool(varied and len(inside) >= max(_FEWEST_ROWS, share * np.isfinite(column).sum()))
