"""Dates as people write them. Files and DataFrames share these rules."""

import calendar
import contextlib
import datetime
import re
from collections import defaultdict

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bayesmlp.features.cells import as_mask, is_missing, to_ascii

_TIME = (
    r"(?:(?:T|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r" ?(?P<half>[AP]M)? ?(?:Z|UTC|GMT|(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?)?"
)
_ZONE = re.compile(
    r":\d\d(?:[.,]\d+)? ?(?:[AP]M)? ?(?:Z|UTC|GMT|([+-])(\d\d):?(\d\d)?)$", re.IGNORECASE
)
_YEAR = r"(?P<year>1[6-9]\d\d|2[0-2]\d\d)"  # with no day beside it, any other is likelier a code
_MONTH_AND_TWO_DIGITS = r"(?P<month>[a-z]{3,9})\.?(?:[-/ ]| ?')(?P<year>\d\d)"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}\.?,? )?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_PERIOD_FORMS = [
    re.compile(form, re.IGNORECASE)
    for form in (
        _YEAR + r"(?:[-/]|-?M)(?P<month>\d\d?)",
        _YEAR + r"[-/ ]?(?P<month>[a-z]{3,9})\.?",
        r"(?P<month>\d\d?)[-/]" + _YEAR,
        r"(?P<month>[a-z]{3,9})\.?,?[-/ ]?" + _YEAR,
        _MONTH_AND_TWO_DIGITS,
        _YEAR + r"[-/ ]?Q(?P<quarter>[1-4])",
        r"Q(?P<quarter>[1-4])[-/ ]?" + _YEAR,
    )
]
_DATE_FORMS = [
    re.compile(_WEEKDAY + form + _TIME, re.IGNORECASE)
    for form in (
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?|[a-z]{3,9})[-/.](?P<day>\d\d?)",
        r"(?P<first>\d\d?)(?:[-/]|\. ?)(?P<next>\d\d?)(?:[-/]|\. ?)(?P<year>\d{4})",
        r"(?P<first>\d\d?)/(?P<next>\d\d?)/(?P<year>\d\d)",
        r"(?P<first>\d\d)[-.](?P<next>\d\d)[-.](?P<year>\d\d)",
        _DAY + r"\.?[-/ ]?(?P<month>[a-z]{3,9})\.?,?[-/ ]?(?P<year>\d{4}|\d\d)",
        r"(?P<month>[a-z]{3,9})\.?[-/ ]" + _DAY + r",?[-/ ](?P<year>\d{4})",
    )
]
POSIX_YEARS = (1969, 2068)
_NEAR_YEARS = 20
_MONTHS = {
    spelling: month.value
    for month in calendar.Month
    for spelling in (month.name, month.name[:3], month.name[:4])
}


def parse_dates(
    text: pa.Array, *, dayfirst: bool, first_year: int = POSIX_YEARS[0]
) -> NDArray[np.datetime64]:
    """The date in each cell, or NaT. A month or a quarter is given as its first day.

    A time with a zone is given in UTC. A year of two digits falls in the hundred years that start
    with `first_year`.
    """
    text = to_ascii(text)
    dates = np.full(len(text), "NaT", dtype="datetime64[us]")
    likely = pc.match_substring_regex(text, r"\d[-/.]\d+[-/.]\d|[A-Za-z]{3}.*\d\d|\d{4}")
    codes, cells = pd.factorize(text.filter(likely).to_numpy(zero_copy_only=False))
    distinct = np.array([_parse_date(cell, dayfirst, first_year) for cell in cells], dates.dtype)
    dates[as_mask(likely)] = distinct[codes]
    return dates


def _parse_date(cell: str, dayfirst: bool, first_year: int) -> datetime.datetime | None:
    for form in (*_DATE_FORMS, *_PERIOD_FORMS):
        if found := form.fullmatch(cell):
            with contextlib.suppress(ValueError, OverflowError):
                return _assemble(defaultdict(str, found.groupdict()), dayfirst, first_year)
    return None


def _assemble(parts: dict[str, str], dayfirst: bool, first_year: int) -> datetime.datetime:
    if "first" in parts:
        parts["day"], parts["month"] = (parts["first"], parts["next"])[:: 1 if dayfirst else -1]
    if "quarter" in parts:
        parts["month"] = str(3 * int(parts["quarter"]) - 2)
    year, hour = int(parts["year"]), int(parts["hour"] or 0)
    if len(parts["year"]) == 2:
        year = first_year + (year - first_year) % 100
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"].upper() == "PM")
    month = _MONTHS.get(parts["month"].upper()) or int(parts["month"])
    zone = 60 * int(parts["hours"] or 0) + int(parts["minutes"] or 0)
    start = datetime.datetime(year, month, int(parts["day"] or 1), hour, int(parts["minute"] or 0))
    return start + datetime.timedelta(
        seconds=float((parts["second"] or "0").replace(",", ".")),
        minutes=zone if parts["sign"] == "-" else -zone,
    )


def infer_dates(text: pa.Array) -> tuple[NDArray[np.datetime64], bool | None, NDArray[np.bool_]]:
    """Read a column in the order of day and month that suits more of its cells.

    Returns the dates, whether the day comes first (None if the column does not show it), and the
    cells whose meaning is then in doubt.
    """
    day, month = parse_dates(text, dayfirst=True), parse_dates(text, dayfirst=False)
    lead = int(np.isnat(month).sum() - np.isnat(day).sum())
    lead = lead or _are_regular_months(day) - _are_regular_months(month)
    if lead:
        return (day if lead > 0 else month), lead > 0, np.zeros(len(text), bool)
    return day, None, day.view(np.int64) != month.view(np.int64)


def _are_regular_months(dates: NDArray[np.datetime64]) -> bool:
    """Whether dates are the firsts of evenly spaced months, in more than one year.

    A spreadsheet saves months as 1/2/2016. Read the other way, they are days of each January.
    """
    distinct = np.unique(dates[~np.isnat(dates)])
    months = distinct.astype("datetime64[M]")
    years = np.unique(distinct.astype("datetime64[Y]"))
    if not 1 < len(years) < len(months) or (months != distinct).any():
        return False
    return len(np.unique(np.diff(months))) == 1


def only_resemble_months(text: pa.Array) -> bool:
    """Whether cells are spans such as 2011-12, dilutions such as 1/2000, or days such as Jan-16."""
    present = text.filter(pa.array(~is_missing(text, among_numbers=True)))
    distinct = pc.unique(to_ascii(present))

    def all_match(form: str) -> bool:
        return bool(pc.all(pc.match_substring_regex(distinct, f"(?i)^{form}$")).as_py())

    if all_match(r"\d{4}[-/]\d\d"):
        # Spans of years all have one length.
        lengths = [(int(cell[5:]) - int(cell[:4])) % 100 for cell in distinct.to_pylist()]
        return set(lengths) <= {1} or (len(lengths) > 2 and len(set(lengths)) == 1)
    if all_match(_MONTH_AND_TWO_DIGITS):
        # Days, taken for years, would leave most months empty. Quarterly rows fill a third.
        months = parse_dates(distinct, dayfirst=True).astype("datetime64[M]")
        numbers = months[~np.isnat(months)].astype(int)
        may_be_days = all(1 <= int(cell[-2:]) <= 31 for cell in distinct.to_pylist())
        return may_be_days and (len(numbers) < 2 or np.ptp(numbers) > 4 * len(numbers))
    return all_match(r"1/\d+")


def written_offsets(text: pa.Array) -> NDArray[np.float64]:
    """The minutes by which each cell's time zone is ahead of UTC, or NaN if it names none."""
    codes, cells = pd.factorize(to_ascii(text).to_numpy(zero_copy_only=False))
    return np.array([_written_offset(cell) for cell in cells], dtype=float)[codes]


def _written_offset(cell: str) -> float:
    if not (found := _ZONE.search(cell)):
        return np.nan
    sign, hours, minutes = found.groups("0")
    return (60 * int(hours) + int(minutes)) * (-1 if sign == "-" else 1)


def have_short_years(text: pa.Array) -> NDArray[np.bool_]:
    """Which cells, if they are dates, give their year in two digits."""
    return ~as_mask(pc.match_substring_regex(to_ascii(text), r"^[^:]*\d{4}"))


def settled_years(known: NDArray[np.datetime64]) -> tuple[int, int]:
    """The first and the last year for which two digits are enough, beside the `known` dates.

    These years are near the known ones, as no year with the same digits is. Where no date is
    known, they are the last fifty.
    """
    years = pd.DatetimeIndex(known).dropna().year
    if years.empty:
        today = datetime.date.today()
        return today.year - 49, today.year
    low, high = int(years.min()) - _NEAR_YEARS, int(years.max()) + _NEAR_YEARS
    return max(low, high - 99), min(high, low + 99)


def lack_a_century(
    text: pa.Array, dates: NDArray[np.datetime64], last_year: int
) -> NDArray[np.bool_]:
    """Which dates have a year of two digits that was read as later than the last settled one."""
    return have_short_years(text) & (dates >= np.datetime64(last_year + 1 - 1970, "Y"))
