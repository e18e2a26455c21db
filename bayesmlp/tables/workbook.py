"""Take the cells of one sheet out of an xlsx workbook."""

import datetime
import warnings
from collections.abc import Iterator
from contextlib import closing
from typing import Any, BinaryIO

from bayesmlp.labels import quote, quote_some
from bayesmlp.tables.grid import Grid, Row, build_grid
from bayesmlp.tables.options import FileOptions, option


def read_workbook(stream: BinaryIO, options: FileOptions, notes: list[str]) -> Grid:
    """The cells of the chosen sheet, or else of the first visible one that holds a table."""
    with warnings.catch_warnings():
        # openpyxl warns of styles and extensions that it cannot keep. Only values are wanted.
        warnings.filterwarnings("ignore", module="openpyxl")
        with closing(_open(stream, values=True)) as book:
            sheet = _choose_sheet(book.worksheets, options.sheet)
            if len(book.worksheets) > 1 and options.sheet is None:
                others = quote_some(other.title for other in book.worksheets if other is not sheet)
                notes.append(f"Read sheet {quote(sheet.title)}; {option('sheet')} picks {others}.")
            blanks: set[str] = set()
            empty: list[int] = []
            rows = _rows(sheet, options.skip_rows or 0, empty, blanks)
            try:
                grid = build_grid(rows, empty, options, notes, padded=True)
            finally:
                if blanks:
                    _refuse_uncalculated(stream, sheet.title, blanks)
    return grid


def _open(stream: BinaryIO, *, values: bool) -> Any:
    import openpyxl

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


def _choose_sheet(sheets: list[Any], wanted: str | int | None) -> Any:
    if wanted is None:
        for sheet in sheets:
            start = sheet.iter_rows(max_row=100, values_only=True)
            full = sum(sum(value is not None for value in row) > 1 for row in start)
            if sheet.sheet_state == "visible" and full > 1:
                return sheet
        wanted = 0
    for sheet in sheets:
        if isinstance(wanted, str) and sheet.title.casefold() == wanted.casefold():
            return sheet
    if str(wanted).isdecimal() and int(wanted) < len(sheets):
        return sheets[int(wanted)]
    raise ValueError(
        f"There is no sheet {quote(wanted)}. Set {option('sheet')} to one of "
        f"{quote_some((sheet.title for sheet in sheets), 20)}."
    )


def _rows(sheet: Any, skip: int, empty: list[int], blanks: set[str]) -> Iterator[Row]:
    """The rows with values. Other lines go to `empty`, and cells without a value to `blanks`."""
    for line, row in enumerate(sheet.iter_rows(), start=1):
        if line <= skip:
            continue
        blanks.update(
            cell.coordinate
            for cell in row
            if cell.value is None and cell.data_type == "n" and hasattr(cell, "coordinate")
        )
        values = [cell.value for cell in row]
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
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _refuse_uncalculated(stream: BinaryIO, title: str, blanks: set[str]) -> None:
    with closing(_open(stream, values=False)) as book:
        for row in book[title].iter_rows():
            for cell in row:
                if cell.data_type == "f" and cell.coordinate in blanks:
                    raise ValueError(
                        f"Cell {cell.coordinate} holds a formula that was never calculated. "
                        "Open the workbook in a spreadsheet program, and save it."
                    )
