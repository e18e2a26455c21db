"""Take the cells of one sheet out of a workbook.

openpyxl streams xlsx. python-calamine would be faster, but it holds a sheet as one rectangle, which
a single far cell makes enormous. An xls sheet is small, so calamine reads those.
"""

import datetime
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice
from typing import Any, BinaryIO, NamedTuple

import openpyxl
from openpyxl.utils import escape, range_boundaries

from bayesmlp.labels import quote, quote_some
from bayesmlp.limits import check_unpacked
from bayesmlp.tables.grid import Grid, Row, build_grid
from bayesmlp.tables.options import FileOptions, option

_MARKUP = re.compile(
    rb'<(?:\w+:)?(?:mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"|f[ >/])'
    rb'|fullCalcOnLoad="(?:1|true)"|calcOnSave="(?:0|false)"'
)


class _Sheet(NamedTuple):
    title: str
    visible: bool
    rows: Iterable[Iterable[Any]]
    source: Any


def read_xls(stream: BinaryIO, options: FileOptions, notes: list[str]) -> Grid:
    """The same as `read_workbook`, for the format of Excel 97 to 2003."""
    import python_calamine as calamine

    try:
        book = calamine.CalamineWorkbook.from_filelike(stream)
        sheets = [
            _Sheet(
                about.name,
                about.visible == calamine.SheetVisibleEnum.Visible,
                sheet.to_python(False),
                sheet,
            )
            for about in book.sheets_metadata
            for sheet in [book.get_sheet_by_name(about.name)]
        ]
    except calamine.CalamineError:
        raise ValueError(
            "This is a damaged workbook, or one with a password. Save it as xlsx."
        ) from None
    sheet, empty = _choose_sheet(sheets, options.sheet, notes), []  # type: _Sheet, list[int]
    merged = [
        (left + 1, top + 1, 0, last + 1)
        for (top, left), (last, _) in sheet.source.merged_cell_ranges or []
    ]
    return build_grid(_rows(sheet.rows, merged, options, empty), empty, options, notes, padded=True)


def read_workbook(stream: BinaryIO, options: FileOptions, notes: list[str]) -> Grid:
    """The cells of the chosen sheet, or else of the first visible one that holds a table."""
    if zipfile.is_zipfile(stream):
        parts = zipfile.ZipFile(stream).infolist()
        check_unpacked(sum(p.compress_size for p in parts), sum(p.file_size for p in parts))
    # openpyxl warns of styles and extensions that it cannot keep. Only values are wanted.
    with warnings.catch_warnings(action="ignore"), closing(_open(stream, values=True)) as book:
        sheets = [_Sheet(s.title, s.sheet_state == "visible", s.values, s) for s in book.worksheets]
        sheet, empty = _choose_sheet(sheets, options.sheet, notes).source, []  # type: Any, list[int]
        marks = _markup(sheet._get_source())
        if any(not mark[1] for mark in marks):
            stale = bool(_markup(book._archive.open("xl/workbook.xml")))
            _refuse_uncalculated(
                stream, sheet, options.skip_rows or 0, (None, 0) if stale else (None,)
            )
        merged = [range_boundaries(mark[1].decode()) for mark in marks if mark[1]]
        return build_grid(
            _rows(sheet.values, merged, options, empty), empty, options, notes, padded=True
        )


def _markup(xml: BinaryIO) -> list[re.Match]:
    """Merged ranges and signs of formulas, which openpyxl does not give while it streams."""
    found: dict[bytes, re.Match] = {}
    tail = b""
    with xml:
        while block := xml.read(1 << 22):
            found |= {mark[0]: mark for mark in _MARKUP.finditer(tail + block)}
            tail = block[-100:]
    return list(found.values())


def _open(stream: BinaryIO, *, values: bool) -> Any:
    try:
        book = openpyxl.load_workbook(stream, read_only=True, data_only=values)
    except Exception as error:  # A damaged archive fails in many ways, none of them documented.
        raise ValueError(
            "This is a damaged workbook, or another kind of zip archive. Save the table as xlsx "
            "or CSV."
        ) from error
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # Some programs record a wrong size, which would hide cells.
    return book


def _choose_sheet(sheets: list[_Sheet], wanted: str | int | None, notes: list[str]) -> _Sheet:
    if wanted is None:
        sheet = next(filter(_holds_a_table, sheets), sheets[0])
        if others := quote_some(other.title for other in sheets if other is not sheet):
            notes.append(f"Read sheet {quote(sheet.title)}; {option('sheet')} picks {others}.")
        return sheet
    for sheet in sheets:
        if isinstance(wanted, str) and sheet.title.casefold() == wanted.casefold():
            return sheet
    if str(wanted).isdecimal() and int(wanted) < len(sheets):
        return sheets[int(wanted)]
    raise ValueError(
        f"There is no sheet {quote(wanted)}. Set {option('sheet')} to one of "
        f"{quote_some((sheet.title for sheet in sheets), 20)}."
    )


def _holds_a_table(sheet: _Sheet) -> bool:
    filled = (sum(value not in (None, "") for value in row) for row in islice(sheet.rows, 100))
    return sheet.visible and sum(count > 1 for count in filled) > 1


def _rows(
    rows: Iterable[Iterable[Any]], merged: list, options: FileOptions, empty: list[int]
) -> Iterator[Row]:
    """The rows with values. Other lines go to `empty`. A merged cell stands in each of its rows."""
    starts = {(top, left - 1): last for left, top, _, last in merged if last > top}
    spans: dict[int, tuple[int, Any]] = {}
    tall = {column for _, column in starts}
    for line, row in enumerate(rows, start=1):
        values = [None if value == "" else value for value in row]
        for column in tall if any(value is not None for value in values) else ():
            values += [None] * (column + 1 - len(values))
            if (line, column) in starts:
                spans[column] = starts[line, column], values[column]
            elif line <= spans.get(column, (0, None))[0]:
                values[column] = spans[column][1]
        if line <= (options.skip_rows or 0):
            continue
        while values and values[-1] is None:
            values.pop()
        text = [_spell(value) for value in values]
        if any(map(str.strip, text)):
            yield Row(line, text, [isinstance(value, float) for value in values])
        else:
            empty.append(line)


def _spell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, datetime.timedelta):
        return str(value.total_seconds())
    if isinstance(value, str):
        return escape.unescape(value).replace("\r\n", "\n").replace("\r", "\n")
    return str(value).removesuffix(".0")


def _refuse_uncalculated(stream: BinaryIO, sheet: Any, skip: int, stand_ins: tuple) -> None:
    """A program that cannot calculate saves no result, or 0 and a request to calculate."""
    with closing(_open(stream, values=False)) as book:
        for formulas, results in islice(
            zip(book[sheet.title].rows, sheet.rows, strict=False), skip, None
        ):
            for formula, result in zip(formulas, results, strict=False):
                if (
                    formula.data_type == "f"
                    and result.data_type == "n"
                    and result.value in stand_ins
                ):
                    raise ValueError(
                        f"Cell {formula.coordinate} holds a formula that was never calculated. "
                        "Open the workbook in a spreadsheet program, turn automatic calculation "
                        "on, and save it."
                    )
