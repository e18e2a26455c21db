"""How one column of words, dates or mixed objects becomes numbers."""

import datetime
import decimal
import numbers
import unicodedata
import warnings
from collections.abc import Hashable
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bayesmlp.features import cells
from bayesmlp.features.dates import spellings
from bayesmlp.features.dates.clocks import Clock, zone_name
from bayesmlp.labels import counted, from_json_labels, quote, quote_some, to_json_labels

_EPOCH = np.datetime64("1970-01-01", "us")
_DAY = np.timedelta64(1, "D")
_DURATION = r"^-?\d{1,4} days \+?\d\d:[0-5]\d:[0-5]\d(\.\d+)?$"  # as pandas writes one
_TRUTH = {"true": "1", "yes": "1", "false": "0", "no": "0"}


class TableWarning(UserWarning):
    """Something in a table was worked around, and the user should know."""


class Label(str):
    """The name that a file gives to a numeric code.

    One file may show a column as categories and another as numbers. The code lets them meet.
    """

    code: float

    @classmethod
    def of(cls, name: str, code: float | str) -> Self:
        label = cls(name)
        label.code = float(code)
        return label


@dataclass
class Number:
    """A quantity. Durations count in seconds."""

    kind: ClassVar[str] = "number"
    width: ClassVar[int] = 1

    def encode(self, column: pd.Series) -> NDArray[np.float64]:
        """(n_rows, width), with NaN where a value is missing."""
        if column.dtype.kind in "biuf":
            return column.to_numpy(dtype=np.float64, na_value=np.nan)[:, None]
        if column.dtype.kind == "m":
            return self.encode(column.dt.total_seconds())
        text = _spell_column(column, by_code=True)
        values = cells.parse_numbers(text)
        _refuse_unread(column, text, ~np.isnan(values), "a number")
        return values[:, None]

    def to_state(self) -> dict[str, Any]:
        return {}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls()


@dataclass
class Empty(Number):
    """A column with no value in training, which is 0 whatever it holds later."""

    kind: ClassVar[str] = "empty"

    def encode(self, column: pd.Series) -> NDArray[np.float64]:
        return np.zeros((len(column), 1))


@dataclass
class Time(Number):
    """A time of day, or a duration that is written like one, in hours."""

    kind: ClassVar[str] = "time"

    def encode(self, column: pd.Series) -> NDArray[np.float64]:
        if column.dtype.kind in "iufm":
            return super().encode(column) / (3600 if column.dtype.kind == "m" else 1)
        text = _spell_column(column)
        hours = cells.parse_times(text)
        _refuse_unread(column, text, ~np.isnan(hours), "a time such as 13:45")
        colons = pc.count_substring(text, ":").to_numpy()
        if (colons == 2).any() and (doubtful := (colons == 1) & (hours > 24)).any():
            raise ValueError(
                f"{_point_at(column, doubtful)}, which could be hours or minutes. Write every "
                "time with hours, minutes and seconds, as in 0:45:30."
            )
        return hours[:, None]


@dataclass
class Date:
    """A moment, in days since 1970. The fields say how training wrote it, where that is known.

    A time with a zone is counted on the `clock`, or in UTC if there is none.
    """

    dayfirst: bool | None = None
    zoned: bool | None = None
    years: tuple[int, int] = spellings.POSIX_YEARS  # The first and last that two digits can mean.
    clock: Clock | None = None
    kind: ClassVar[str] = "date"
    width: ClassVar[int] = 1

    @classmethod
    def learn(cls, column: pd.Series, dates: NDArray[np.datetime64], dayfirst: bool | None) -> Self:
        """From a training column, and the dates that were found in it."""
        offsets = np.where(np.isnat(dates), np.nan, _offsets(column))
        clock = Clock.of(dates, offsets, zone_name(column))
        if not _holds_dates(column):
            dates = dates[~spellings.have_short_years(_spell_column(column))]
        return cls(
            dayfirst, bool(np.isfinite(offsets).any()), spellings.settled_years(dates), clock
        )

    def encode(self, column: pd.Series) -> NDArray[np.float64]:
        _refuse_numbers_as_nanoseconds(column)
        dates = _as_moments(column) if _holds_dates(column) else self._parse(column)
        present, offsets = ~np.isnat(dates), _offsets(column)
        wrong = present & (np.isfinite(offsets) != self.zoned)
        if self.zoned is not None and wrong.any():
            raise ValueError(
                f"{_point_at(column, wrong)}, {'without' if self.zoned else 'with'} a time zone, "
                f"but times in training had {'one' if self.zoned else 'none'}, so its hour is in "
                "doubt. Give every time a zone, or none; pandas does both with dt.tz_localize."
            )
        if self.clock:
            dates = self.clock.local(dates, offsets)
        if (doubtful := present & np.isnat(dates)).any():
            raise ValueError(
                f"{_point_at(column, doubtful)}, in another time zone than the times in training, "
                "so its local hour is in doubt. Write it in local time, with its offset; or fit "
                "with a named zone, as from dt.tz_convert('Europe/Berlin')."
            )
        return ((dates - _EPOCH) / _DAY)[:, None]

    def _parse(self, column: pd.Series) -> NDArray[np.datetime64]:
        text = _spell_column(column)
        dates = spellings.parse_dates(text, dayfirst=bool(self.dayfirst), first_year=self.years[0])
        if self.dayfirst is None:
            # Judge each cell alone: its meaning must not depend on the rows beside it.
            other = spellings.parse_dates(text, dayfirst=True, first_year=self.years[0])
            dates = np.where(np.isnat(dates), other, dates)
            if (doubtful := ~np.isnat(other) & (other != dates)).any():
                raise ValueError(
                    f"{_point_at(column, doubtful)}, where the day or the month could come "
                    "first. Write dates as 2024-01-31, or convert them with pandas.to_datetime."
                )
        _refuse_unread(column, text, ~np.isnat(dates), "a date")
        if (doubtful := spellings.lack_a_century(text, dates, self.years[1])).any():
            raise ValueError(
                f"{_point_at(column, doubtful)}, whose century is in doubt. Write years with four "
                "digits, or read the file with read_table's last_year (--last-year)."
            )
        return dates

    def decode(self, days: NDArray[np.float64]) -> np.ndarray:
        """The moments that these encoded values stand for, to the millisecond."""
        moments = _EPOCH + np.round(days * 86_400_000).astype("timedelta64[ms]")
        if self.clock:
            return self.clock.zoned(moments).to_numpy()
        return pd.DatetimeIndex(moments, tz="UTC").to_numpy() if self.zoned else moments

    def to_state(self) -> dict[str, Any]:
        return asdict(self) | {"years": list(self.years)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        first, last = state.get("years", spellings.POSIX_YEARS)
        clock = Clock(**state["clock"]) if state.get("clock") else None
        return cls(state["dayfirst"], state.get("zoned"), (first, last), clock)


@dataclass
class Category:
    """One indicator for each level. Of two levels, only the second needs one."""

    levels: list[Hashable]
    codes: dict[str, int] = field(default_factory=dict)  # The level that each labelled code means.
    kind: ClassVar[str] = "category"

    @property
    def width(self) -> int:
        return 1 if len(self.levels) == 2 else len(self.levels)

    def indicators(self, codes: NDArray[np.intp]) -> NDArray[np.float64]:
        """The rows for these positions among the levels; NaN for a negative one."""
        shown = np.arange(len(self.levels))[-self.width :]
        encoded = (codes[:, None] == shown).astype(np.float64)
        encoded[codes < 0] = np.nan
        return encoded

    def find(self, values: list[Hashable]) -> NDArray[np.intp]:
        """Each value's position among the levels, by its spelling or else its meaning; or -1."""
        spelled = cells.as_text([_spell(value) for value in values])
        known = cells.as_text([_spell(level) for level in self.levels])
        position = self.codes | {text: i for i, text in enumerate(known.to_pylist())}
        found = np.array([position.get(text, -1) for text in spelled.to_pylist()], dtype=np.intp)
        if (found < 0).any():
            meanings = pd.Series(range(len(known)), index=_meanings(known))
            meanings = meanings[~meanings.index.duplicated(keep=False)]
            loose = meanings.reindex(_meanings(spelled), fill_value=-1).to_numpy()
            found = np.where(found < 0, loose, found)
        return found

    def unseen(self, values: list[Hashable]) -> NDArray[np.intp]:
        """The positions of the values that are neither a level nor missing."""
        missing = cells.is_missing(cells.as_text([_spell(value) for value in values]))
        return np.flatnonzero((self.find(values) < 0) & ~missing)

    def lookalikes(self) -> list[Hashable]:
        """Levels that differ from another only in letter case, width or a closing full stop."""
        plain = [unicodedata.normalize("NFKC", _spell(level)) for level in self.levels]
        keys = pd.Index([text.casefold().rstrip(". ") for text in plain])
        # Short codes such as the genotypes AA, Aa and aa differ on purpose.
        alike = keys.duplicated(keep=False) & (keys.str.len() > 2)
        return [self.levels[place] for place in np.flatnonzero(alike)]

    def encode(self, column: pd.Series) -> NDArray[np.float64]:
        """As `Number.encode`. An unseen level warns, and counts as missing."""
        codes, values = factorize(column)
        if column.dtype.kind == "f":
            self._refuse_merged(column)
        found, unseen = self.find(values), self.unseen(values)
        if len(unseen):
            warnings.warn(
                f"Column {quote(column.name)} holds {quote_some(values[i] for i in unseen)}, not "
                f"seen in training, in {counted(int(np.isin(codes, unseen).sum()), 'row')}. "
                "The prediction allows for how much the known ones differ.",
                TableWarning,
                stacklevel=2,
            )
        return self.indicators(np.append(found, -1)[codes])

    def _refuse_merged(self, column: pd.Series) -> None:
        """Refuse a float that several levels would become, as 1.1 and 1.10 do."""
        spelled = cells.with_points(cells.as_text(map(_spell, self.levels)))
        known = pd.Index(cells.parse_numbers(spelled)).dropna()
        if (doubtful := column.isin(known[known.duplicated()]).to_numpy()).any():
            raise ValueError(
                f"{_point_at(column, doubtful)}, a number that could be more than one of its "
                "codes in training. Read the column as text, with read_table's categorical."
            )

    def to_state(self) -> dict[str, Any]:
        return {"levels": to_json_labels(self.levels), "codes": self.codes}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(list(from_json_labels(state["levels"])), state.get("codes", {}))


type Coding = Number | Date | Category
CODINGS: dict[str, type[Coding]] = {c.kind: c for c in (Number, Empty, Time, Date, Category)}


def choose_coding(column: pd.Series) -> Coding:
    """The coding that suits a training column."""
    if column.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, in column {quote(column.name)}.")
    if column.isna().all():
        return Empty()
    if column.dtype.kind == "b" or isinstance(column.dtype, pd.CategoricalDtype):
        return categories(column)
    if column.dtype.kind in "iu" and column.max() > 2**53:
        return categories(column) if cells.are_codes(_spell_column(column)) else Number()
    if column.dtype.kind in "iufm":
        return Number()
    if _holds_dates(column):
        return Date.learn(column, _as_moments(column), dayfirst=None)

    text = _spell_column(column)
    if cells.is_missing(text).all():
        return Empty()
    if cells.are_codes(text):
        return categories(column)
    present = ~cells.is_missing(text, among_numbers=True)

    def suits(parsed: NDArray[np.bool_]) -> bool:
        words = present & ~parsed
        return cells.words_are_strays(text, parsed, words) or bool(parsed.any() and not words.any())

    # Strays and decimal commas are refused, with their row, when the column is encoded.
    for marks in ((".", ""), (".", ","), (",", ".")):
        if suits(~np.isnan(cells.parse_numbers(text, *marks))):
            return Number()
    hours = cells.parse_times(text)
    ratios = cells.as_mask(pc.match_substring_regex(text, r"^1:\d\d$"))  # dilutions such as 1:40
    if suits(~np.isnan(hours)) and not ratios[~np.isnan(hours)].all():
        return Time()
    dates, dayfirst, _ = spellings.infer_dates(text)
    if suits(~np.isnat(dates)) and not spellings.only_resemble_months(text):
        return Date.learn(column, dates, dayfirst)
    return categories(column)


def _holds_dates(column: pd.Series) -> bool:
    return column.dtype.kind == "M" or isinstance(column.dtype, pd.PeriodDtype)


def _as_moments(column: pd.Series) -> NDArray[np.datetime64]:
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    return pd.to_datetime(column, utc=True).dt.tz_localize(None).to_numpy("datetime64[us]")


def _offsets(column: pd.Series) -> NDArray[np.float64]:
    """The minutes by which each time is ahead of UTC, or NaN if it has no zone."""
    if not _holds_dates(column):
        return spellings.written_offsets(_spell_column(column))
    if getattr(column.dtype, "tz", None) is None:
        return np.full(len(column), np.nan)
    local = column.dt.tz_localize(None).to_numpy("datetime64[us]")
    return (local - _as_moments(column)) / np.timedelta64(1, "m")


def _refuse_numbers_as_nanoseconds(column: pd.Series) -> None:
    """pandas.to_datetime puts a year, 20240131 or a Unix time into the first seconds of 1970."""
    if column.dtype.kind != "M":
        return
    counts = pd.DatetimeIndex(column.dropna())
    if counts.unit != "ns" or not len(numbers := counts.asi8):
        return
    if numbers.min() >= 0 and numbers.max() < 3e9 and (numbers % 1_000_000).any():
        raise ValueError(
            f"{_point_at(column, column.notna().to_numpy())}, as pandas.to_datetime makes of the "
            f"number {numbers[0]}, which it takes for nanoseconds of 1970. Say what the numbers "
            "mean: pandas.to_datetime(years.astype(str), format='%Y') for years, the same with "
            "format='%Y%m%d' for 20240131, or pandas.to_datetime(seconds, unit='s')."
        )


def categories(column: pd.Series) -> Category | Empty:
    _, values = factorize(column)
    spelled = cells.as_text([_spell(value) for value in values]).to_pylist()
    levels = {text: value for text, value in zip(spelled, values, strict=True) if text}
    for text in list(levels):
        # Other programs keep the apostrophe that guards a cell in the files that we write.
        if (guarded := cells.guarded(text)) != text and not text.startswith("'"):
            levels.pop(guarded, None)
    if isinstance(column.dtype, pd.CategoricalDtype):
        order = cells.as_text([_spell(value) for value in column.cat.categories]).to_pylist()
    else:
        order = sorted(levels)
    kept = [levels[text] for text in dict.fromkeys(order) if text in levels]
    codes = {_spell(level.code): i for i, level in enumerate(kept) if isinstance(level, Label)}
    return Category(kept, codes) if kept else Empty()


def factorize(column: pd.Series) -> tuple[NDArray[np.intp], list[Hashable]]:
    """Each cell's place among the distinct values, or -1 if it is missing; and those values."""
    try:
        codes, values = pd.factorize(column)
    except (TypeError, NotImplementedError):
        nested = ~column.astype(object).map(pd.api.types.is_scalar).to_numpy(dtype=bool)
        raise _NestedCellError(
            f"{_point_at(column, nested)}, but each argument must be a string, a date or a "
            "number. Give every value a column of its own."
        ) from None
    return codes, values.tolist()


class _NestedCellError(TypeError, ValueError):
    """A list or a dict in a cell: a TypeError to scikit-learn, and a refusal like any other."""


def _spell(value: object) -> str:
    """One spelling for 3, 3.0 and "3"."""
    if isinstance(value, str | bool | np.bool_ | numbers.Integral):
        return str(value)
    if isinstance(value, numbers.Real | decimal.Decimal):
        return repr(float(value)).removesuffix(".0")
    if isinstance(value, datetime.timedelta):
        return _spell(value.total_seconds())
    return str(value)


def _spell_column(column: pd.Series, *, by_code: bool = False) -> pa.Array:
    codes, values = factorize(column)
    if by_code:
        values = [value.code if isinstance(value, Label) else value for value in values]
    text = cells.as_text([*map(_spell, values), ""])
    return text.take(np.where(codes < 0, len(values), codes))


def _meanings(text: pa.Array) -> list[str]:
    """Keys under which "3.0" meets "3", "TRUE" meets "1", and "'+S9" meets "+S9".

    So do two spellings of a date.
    """
    quantities = cells.parse_numbers(cells.with_points(text))
    dates, _, doubtful = spellings.infer_dates(text)
    keys = [_TRUTH.get(cell.lower(), cells.unguarded(cell)) for cell in text.to_pylist()]
    # Past 2**53 a float no longer tells whole numbers apart.
    for place in np.flatnonzero(np.abs(quantities) < 2**53):
        keys[place] = _spell(quantities[place])
    for place in np.flatnonzero(cells.as_mask(pc.match_substring_regex(text, _DURATION))):
        keys[place] = _spell(pd.Timedelta(keys[place]))
    for place in np.flatnonzero(~np.isnat(dates) & ~doubtful):
        keys[place] = str(dates[place])
    return keys


def _point_at(column: pd.Series, wrong: NDArray[np.bool_]) -> str:
    row = int(np.argmax(wrong))
    return (
        f"Column {quote(column.name)} holds {quote(column.iloc[row])} "
        f"in row {quote(column.index[row])}"
    )


def _refuse_unread(column: pd.Series, text: pa.Array, read: NDArray[np.bool_], what: str) -> None:
    wrong = ~read & ~cells.is_missing(text, among_numbers=True)
    if not wrong.any():
        return
    first = text.slice(int(np.argmax(wrong)), 1)
    if what == "a number" and not all(
        np.isnan(cells.parse_numbers(first, *marks)[0]) for marks in (".,", ",.")
    ):
        raise ValueError(
            f"{_point_at(column, wrong)}: a number kept as text, with a decimal comma or a "
            "thousands separator. Convert the column, or read the file with bayesmlp.read_table."
        )
    raise ValueError(
        f"{_point_at(column, wrong)}, which is not {what} ({counted(int(wrong.sum()), 'such cell')}"
        f"). {cells.remedy_for(first[0].as_py())}. If the column holds categories, fit with its "
        "dtype set to 'category'."
    )


def keys_of(values: list[Hashable]) -> tuple[list[str], list[str]]:
    """Each value's spelling and its meaning, by which levels are matched."""
    spelled = cells.as_text([_spell(value) for value in values])
    return spelled.to_pylist(), _meanings(spelled)
