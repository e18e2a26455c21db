"""Give each column of text its type: numbers, booleans, dates or words."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pandas.api.extensions import ExtensionArray

from bayesmlp.evaluation.censoring import with_marks
from bayesmlp.features import cells
from bayesmlp.features.codings import Category, Coding, Date
from bayesmlp.features.dates import spellings
from bayesmlp.features.dates.clocks import with_offsets
from bayesmlp.labels import quote_some
from bayesmlp.tables.grid import Grid
from bayesmlp.tables.options import FileOptions, option

_UNITS = "%$€£¥₹"
_LIMIT = "^[<>≤≥]=? *"
_BLOCK = 1_000_000


def as_labels(grid: Grid, position: int, options: FileOptions) -> pd.Series:
    """Cells that name things: integers if that alters no spelling, or else the text as it is."""
    text = grid.column(position)
    missing = cells.is_missing(text) & ~_meant_as_words(grid, position, options)
    kept = cells.blanked(text, missing)
    digits = cells.to_ascii(kept.fill_null("0"))
    if (
        missing.all()
        or not pc.all(pc.match_substring_regex(digits, r"^(0|-?[1-9]\d{0,17})$")).as_py()
    ):
        return pd.Series(kept, dtype=cells.WORDS)
    numbers = pd.Series(pc.cast(digits, pa.int64()).to_numpy().copy())
    return numbers.astype("Int64").mask(missing) if missing.any() else numbers


def _meant_as_words(grid: Grid, position: int, options: FileOptions) -> NDArray[np.bool_]:
    """Which cells such as NA are words, as their quotes or the user's `missing` say."""
    text = grid.column(position)
    if not (marks := cells.are_wordlike(text)).any():
        return marks
    others = pc.unique(text.filter(pa.array(~cells.is_missing(text, among_numbers=True))))
    truths = cells.as_mask(pc.match_substring_regex(others, "^(?i:true|false)$"))
    if len(others) and (truths | cells.look_like_values(others)).all():
        return np.zeros_like(marks)
    if "" in (options.missing or ()) and not _quotes_its_words(grid, position):
        return marks
    return marks & grid.quoted[position]


def _quotes_its_words(grid: Grid, position: int) -> bool:
    """Whether a column has quotes that no cell needs, as in R's files. A bare NA is missing."""
    quoted = grid.column(position).filter(pa.array(grid.quoted[position]))
    return bool(pc.any(pc.match_substring_regex(quoted, r"^[\pL\d]+$")).as_py())


def check_words(
    grid: Grid, words: Mapping[int, pd.Series], trained: Mapping[int, Coding], notes: list[str]
) -> None:
    """Note where a cell such as NA became a word, and refuse it where that is in doubt."""
    kept = []
    for position, column in words.items():
        text = grid.column(position)
        marks, missing = cells.are_wordlike(text), column.isna().to_numpy()
        if (marks & ~missing).any():
            kept.append(grid.names[position])
        for mark in pc.unique(text.filter(pa.array(marks & missing))).to_pylist():
            coding = trained.get(position)
            known = isinstance(coding, Category) and mark in coding.levels
            if (known or _is_like(mark, column)) and not _quotes_its_words(grid, position):
                raise ValueError(
                    f"{grid.point_at(position, cells.as_mask(pc.equal(text, mark)))}, which could "
                    f"be a category or a missing cell. Set {option('missing', mark)} if it is "
                    "missing, or missing=() (--missing='') if it is a category."
                )
    if kept:
        notes.append(f"Cells such as NA are words, and not missing, in {quote_some(kept)}.")


def _is_like(mark: str, column: pd.Series) -> bool:
    """Whether at least half of a column's words have the shape of `mark`, as EU has that of NA."""
    if mark not in ("NA", "NAN"):
        return False
    # NO beside YES is no code.
    shape = re.compile(f"(?!NO$|YES$)[A-Z]{{{len(mark)}}}")
    alike = [bool(shape.fullmatch(str(word))) for word in column.dropna().unique()]
    return any(alike) and 2 * sum(alike) >= len(alike)


def convert_columns(
    grid: Grid,
    positions: list[int],
    options: FileOptions,
    trained: Mapping[int, Coding],
    notes: list[str],
) -> pd.DataFrame:
    """The columns at these positions, labelled by position, in no particular order."""
    wanted = np.isin(np.arange(len(grid.names)), positions)
    readings = _Readings(grid, wanted, options)
    coded = readings.set_codes_aside()
    wanted[coded] = False
    if coded:
        names = quote_some(grid.names[i] for i in coded)
        notes.append(f"Codes that numbers would alter, read as categories: {names}.")
    numeric, values = readings.settle(notes), readings.values
    if options.missing:  # Only now is it known whether 9.999 is the code 9999.
        values[np.isin(values, cells.parse_numbers(cells.as_text(options.missing)))] = np.nan
    exact = ((np.abs(values) < 2**53) & (values == np.round(values))).all(axis=1)
    whole = numeric & readings.whole & exact & ~readings.percent
    if readings.percent.any():
        values[readings.percent] /= 100
        notes.append(f"Percentages, read as fractions: {readings.named(readings.percent)}.")
    censored = numeric & readings.sides.any(axis=1)
    if censored.any():
        notes.append(
            f"Numbers with limits, which only a target may be: {readings.named(censored)}."
        )
    plain = numeric & ~censored
    parts = [
        pd.DataFrame(values[chosen].T.astype(dtype), columns=np.flatnonzero(chosen))
        for chosen, dtype in ((plain & whole, np.int64), (plain & ~whole, np.float64))
    ]
    others = {i: as_labels(grid, i, options).astype("category") for i in coded}
    for position in np.flatnonzero(censored).tolist():
        sides = readings.sides[position] * ~np.isnan(values[position])
        others[position] = pd.Series(with_marks(values[position], sides))
    for position in np.flatnonzero(wanted & ~numeric).tolist():
        readings.refuse_strays(position)
        others[position] = _convert_other(grid, position, options, trained.get(position), notes)
    return pd.concat([*parts, pd.DataFrame(others, index=parts[0].index)], axis=1)


class _Readings:
    """Every cell as a number with a decimal point and with a decimal comma: (n_columns, n_rows)."""

    def __init__(self, grid: Grid, wanted: NDArray[np.bool_], options: FileOptions) -> None:
        self.grid, self.wanted, self.options = grid, wanted.copy(), options
        self.missing = cells.is_missing(grid.text, among_numbers=True).reshape(grid.stored.shape)
        self.percent = np.zeros(len(wanted), bool)
        self.sides = np.zeros(self.missing.shape, np.int8)
        self.text = self._without_units(self._without_limits())
        self.point = self._parse(".", ",")
        doubtful = grid.semicolons or options.decimal or self._matches(r",|\..*\.").any()
        self.comma = self._parse(",", ".") if doubtful else self.point
        self.comma[grid.stored] = self.point[grid.stored]
        if options.decimal:
            self.point = self.comma = self.point if options.decimal == "." else self.comma
        self.values = self.point
        self.whole = np.zeros(len(wanted), bool)

    def named(self, mask: NDArray[np.bool_]) -> str:
        return quote_some(self.grid.names[position] for position in np.flatnonzero(mask))

    def set_codes_aside(self) -> list[int]:
        """The positions of the columns of codes, which are then not read as numbers."""
        likely = (self._matches(cells.CODE) | self.missing).all(axis=1)
        likely &= self._matches(r"^0\d|\d{16}|[.,]\d+0$").any(axis=1)
        coded = [i for i in np.flatnonzero(likely).tolist() if cells.are_codes(self.grid.column(i))]
        self.wanted[coded] = False
        return coded

    def settle(self, notes: list[str]) -> NDArray[np.bool_]:
        """Choose a reading for each column, into `values`, and say which columns are numeric."""
        # A column with nothing but "None" or "-" holds words.
        blank = cells.is_missing(self.grid.text).reshape(self.missing.shape).all(axis=1)
        for position in np.flatnonzero(blank & self.wanted).tolist():
            blank[position] = not _meant_as_words(self.grid, position, self.options).any()
        candidates = self.wanted & (blank | ~self.missing.all(axis=1))
        by_point = candidates & (self.missing | ~np.isnan(self.point)).all(axis=1)
        by_comma = candidates & (self.missing | ~np.isnan(self.comma)).all(axis=1)
        differ = by_point & by_comma & ((self.point != self.comma) & ~self.missing).any(axis=1)
        use_comma = by_comma & ~by_point
        if self.options.decimal == ",":
            use_comma = by_comma
        elif differ.any():
            shows_point, shows_comma = (by_point & ~by_comma).any(), use_comma.any()
            if shows_point == shows_comma:
                self._refuse_ambiguous(differ, lenient=not (shows_comma or self.grid.semicolons))
            elif shows_comma:
                use_comma |= differ
        self._refuse_lone_groups(by_comma & ~by_point, ".")
        self._refuse_lone_groups(by_point & ~by_comma, ",")
        self.values[use_comma] = self.comma[use_comma]

        numeric = by_point | by_comma
        commas, points = (self._matches(mark).any(axis=1) for mark in (",", r"\."))
        for title, mask in {
            "Decimal commas": use_comma & commas,
            "Points read as thousands separators": use_comma & points & ~self.grid.stored.any(1),
            "Commas read as thousands separators": numeric & ~use_comma & commas,
        }.items():
            if mask.any():
                notes.append(f"{title}: {self.named(mask)}.")
        self.percent &= numeric
        fractions = self._matches("[eE٫]").any(axis=1) | self.grid.stored.any(axis=1)
        self.whole = ~fractions & ~np.where(use_comma, commas, points)
        return numeric

    def refuse_strays(self, position: int) -> None:
        """Refuse a column that is numeric but for a few cells."""
        point, comma = (~np.isnan(values[position]) for values in (self.point, self.comma))
        parsed = point if point.sum() >= comma.sum() else comma
        words = ~parsed & ~self.missing[position]
        column = self.grid.column(position)
        if words.any() and (point | comma)[words].all():
            raise ValueError(
                f"{self.grid.point_at(position, words)}, but its other numbers use another "
                "decimal mark. Write them all alike."
            )
        decimal = self.options.decimal
        if decimal and words.any():
            other = cells.parse_numbers(column, *(",." if decimal == "." else ".,"))
            if not np.isnan(other[words]).any():
                raise ValueError(
                    f"{self.grid.point_at(position, words)}, which does not suit "
                    f"{option('decimal', decimal)}. Change the option, or correct the cell."
                )
        if cells.words_are_strays(column, parsed, words):
            message = _describe_stray(self.grid, position, words, "a number")
            across = np.isnan(self.point) & np.isnan(self.comma) & ~self.missing
            if len(across) > 2 and across[:, np.argmax(words)].all():
                message += (
                    " That whole row is words: delete it if it is a second header, or set "
                    f"{option('transpose', True)} if each line is a variable."
                )
            raise ValueError(message)

    def _refuse_ambiguous(self, differ: NDArray[np.bool_], *, lenient: bool) -> None:
        """With `lenient`, 1.234 is taken at face value, and only 1,234 is in doubt."""
        doubtful = (self.point != self.comma) & ~self.missing & differ[:, None]
        if lenient:
            doubtful &= self._matches(",")
        if doubtful.any():
            position = int(np.argmax(doubtful.any(axis=1)))
            row = np.argmax(doubtful[position])
            raise ValueError(
                f"{self.grid.point_at(position, doubtful[position])}, which could have a decimal "
                f"mark or a thousands separator. Set {option('decimal', '.')} to read it as "
                f"{self.point[position, row]:g}, or {option('decimal', ',')} for "
                f"{self.comma[position, row]:g}."
            )

    def _refuse_lone_groups(self, columns: NDArray[np.bool_], mark: str) -> None:
        """Refuse 4.125 among 2,5, unless a cell such as 1.234,5 shows that `mark` groups digits."""
        if self.comma is self.point or not columns.any():
            return
        columns = columns & ~self._matches(f"[{mark}].*[.,]").any(axis=1)
        doubtful = self._matches(f"[{mark}]") & (self.point != self.comma) & columns[:, None]
        if doubtful.any():
            position = int(np.argmax(doubtful.any(axis=1)))
            raise ValueError(
                f"{self.grid.point_at(position, doubtful[position])}, which could have a thousands "
                "separator, or another decimal mark than the other numbers. Set "
                f"{option('thousands', mark)} if it groups digits, or else write them all alike."
            )

    def _matches(self, pattern: str) -> NDArray[np.bool_]:
        found = cells.as_mask(pc.match_substring_regex(self.grid.text, pattern))
        return found.reshape(self.missing.shape) & ~self.missing & self.wanted[:, None]

    def _without_limits(self) -> pa.Array:
        """Strip the < and > of censored cells, from columns whose other cells are measurements."""
        marked = self._matches(_LIMIT)
        for position in np.flatnonzero(marked.any(axis=1)).tolist():
            column, missing = self.grid.column(position), self.missing[position]
            bare = pc.replace_substring_regex(column, f"{_LIMIT}|[{_UNITS}]", "")
            bare = pc.utf8_trim_whitespace(bare)
            numbers = missing | ~np.isnan(
                np.fmin(*(cells.parse_numbers(bare, *marks) for marks in (".,", ",.")))
            )
            exact = ~marked[position] & ~missing
            fractions = pc.any(pc.match_substring_regex(column, r"[.,]\d")).as_py()
            measured = cells.words_are_strays(column, exact, marked[position]) or (
                fractions and exact.any()
            )
            marked[position] &= numbers.all() and measured
        if not marked.any():
            return self.grid.text
        self.sides[marked] = np.where(self._matches("^[<≤]")[marked], -1, 1)
        mask = pa.array(marked.ravel())
        bare = pc.replace_substring_regex(self.grid.text.filter(mask), _LIMIT, "")
        return pc.replace_with_mask(self.grid.text, mask, bare)

    def _without_units(self, text: pa.Array) -> pa.Array:
        """Strip a currency sign, or a percent sign that every cell has, from whole columns."""
        marked = self._matches(f"[{_UNITS}٪]")
        for position in np.flatnonzero(marked.any(axis=1)).tolist():
            spelled = cells.to_ascii(self.grid.column(position)).to_pylist()
            signs = set("".join(spelled)) & set(_UNITS)
            everywhere = (marked[position] | self.missing[position]).all()
            self.percent[position] = signs == {"%"} and everywhere
            marked[position] &= self.percent[position] or (len(signs) == 1 and signs != {"%"})
        if not marked.any():
            return text
        mask = pa.array(marked.ravel())
        around = f"^([-+]?)[{_UNITS}] ?| ?[{_UNITS}]$"
        bare = pc.replace_substring_regex(cells.to_ascii(text.filter(mask)), around, r"\1")
        return pc.replace_with_mask(text, mask, bare)

    def _parse(self, decimal: str, thousands: str) -> NDArray[np.float64]:
        values = np.empty(len(self.text))
        for start in range(0, len(values), _BLOCK):
            block = self.text.slice(start, _BLOCK)
            values[start : start + _BLOCK] = cells.parse_numbers(block, decimal, thousands)
        return values.reshape(self.missing.shape)


def _convert_other(
    grid: Grid, position: int, options: FileOptions, trained: Coding | None, notes: list[str]
) -> pd.Series | ExtensionArray | np.ndarray:
    """A column that is not numeric."""
    text = grid.column(position)
    missing = cells.is_missing(text)
    true, false = (cells.as_mask(pc.equal(pc.ascii_lower(text), w)) for w in ("true", "false"))
    if (true | false | missing).all() and not missing.all():
        return pd.arrays.BooleanArray(true, missing) if missing.any() else true

    if spellings.only_resemble_months(text):
        return as_labels(grid, position, options)
    if (dayfirst := options.dayfirst) is None:
        dates, dayfirst, doubtful = spellings.infer_dates(text)
    else:
        dates, doubtful = spellings.parse_dates(text, dayfirst=dayfirst), np.zeros(1, bool)
    parsed = ~np.isnat(dates)
    words = ~parsed & ~cells.is_missing(text, among_numbers=True)
    if cells.words_are_strays(text, parsed, words):
        raise ValueError(_describe_stray(grid, position, words, "a date like the others"))
    if words.any() or not parsed.any():
        if (
            options.dayfirst is not None
            and not np.isnat(spellings.infer_dates(text)[0][words]).all()
        ):
            raise ValueError(
                f"{grid.point_at(position, words)}, which is not a date under "
                f"{option('dayfirst', options.dayfirst)}. Change the option, or correct the cell."
            )
        return as_labels(grid, position, options)
    if doubtful.any():
        raise ValueError(
            f"{grid.point_at(position, doubtful)}, where the day or the month could come first. "
            f"Set {option('dayfirst', True)} or {option('dayfirst', False)}."
        )
    if (short := parsed & spellings.have_short_years(text)).any():
        first, last = (
            trained.years if isinstance(trained, Date) else spellings.settled_years(dates[~short])
        )
        if options.last_year:
            first, last = options.last_year - 99, options.last_year
        dates = spellings.parse_dates(text, dayfirst=bool(dayfirst), first_year=first)
        if (
            doubtful := spellings.lack_a_century(text, dates, last) | (short & np.isnat(dates))
        ).any():
            raise ValueError(
                f"{grid.point_at(position, doubtful)}, whose century is in doubt. Set "
                f"{option('last_year')} to the latest year that two digits can mean, such as this "
                "year for births, or write years with four digits."
            )
        notes.append(f"Two-digit years in {grid.names[position]!r} are read as {first} to {last}.")
    offsets = spellings.written_offsets(text)
    zoned = ~np.isnan(offsets)
    if zoned.any() and (parsed & ~zoned).any():
        raise ValueError(
            f"{grid.point_at(position, parsed & ~zoned)}, without the time zone that its other "
            "times have. Give every time a zone, or none."
        )
    return with_offsets(dates, offsets) if zoned.any() else dates


def _describe_stray(grid: Grid, position: int, words: NDArray[np.bool_], what: str) -> str:
    more = f", nor are {words.sum() - 1:,} more cells" if words.sum() > 1 else ""
    remedy = cells.remedy_for(grid.column(position)[int(np.argmax(words))].as_py())
    return (
        f"{grid.point_at(position, words)}, which is not {what}{more}. {remedy}; "
        f"or name the column in {option('categorical')} or {option('drop')}."
    )
