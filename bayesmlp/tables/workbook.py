"""Take the cells of one sheet out of an xlsx or xls workbook."""

import datetime
import io
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import BinaryIO
from xml.etree import ElementTree

import python_calamine as calamine
from openpyxl.utils import coordinate_to_tuple, get_column_letter
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel

from bayesmlp.labels import quote, quote_some
from bayesmlp.limits import check_extent, check_unpacked
from bayesmlp.tables.grid import Grid, Row, build_grid
from bayesmlp.tables.options import FileOptions, option

type Cell = str | float | datetime.date | datetime.time | datetime.timedelta


@dataclass
class _Survey:
    """What calamine does not tell of an xlsx sheet, by (line, column), both counted from 1."""

    errors: dict[tuple[int, int], str] = field(default_factory=dict)
    negatives: dict[tuple[int, int], float] = field(default_factory=dict)
    uncalculated: list[tuple[int, int]] = field(default_factory=list)
    epoch: datetime.datetime = WINDOWS_EPOCH


def read_workbook(stream: BinaryIO, options: FileOptions, notes: list[str]) -> Grid:
    """The cells of the chosen sheet, or else of the first visible one that holds a table."""
    content = stream.read()
    try:
        archive = zipfile.ZipFile(stream) if content.startswith(b"PK") else None
        if archive:
            check_unpacked(len(content), sum(part.file_size for part in archive.infolist()))
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
    except (zipfile.BadZipFile, calamine.CalamineError):
        book = None
    if book is None or (archive and "xl/workbook.xml" not in archive.namelist()):
        raise ValueError(
            "This is a damaged workbook, one with a password, or another kind of archive. Save "
            "the table as xlsx or CSV."
        )
    for title in _candidates(book, options.sheet):
        survey = _survey(archive, title) if archive else _Survey()
        rows = _cells(book.get_sheet_by_name(title, load_merged_cells=True), survey)
        if sum(len(row) - row.count("") > 1 for row in rows[:100]) > 1:
            break
    if options.sheet is None and (others := [name for name in book.sheet_names if name != title]):
        notes.append(f"Read sheet {quote(title)}; {option('sheet')} picks {quote_some(others)}.")
    skipped = options.skip_rows or 0
    for line, column in survey.uncalculated:
        if line > skipped:
            raise ValueError(
                f"Cell {get_column_letter(column)}{line} holds a formula that was never "
                "calculated. Open the workbook in a spreadsheet program, turn automatic "
                "calculation on, and save it."
            )
    empty: list[int] = []
    return build_grid(_rows(rows, skipped, empty), empty, options, notes, padded=True)


def _candidates(book: calamine.CalamineWorkbook, wanted: str | int | None) -> list[str]:
    """The sheets to try in turn. The last is read if none holds several rows and columns."""
    sheets = [s for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
    titles = [sheet.name for sheet in sheets]
    if wanted is None:
        visible = [s.name for s in sheets if s.visible == calamine.SheetVisibleEnum.Visible]
        return [*visible, (visible or titles)[0]]
    for title in titles:
        if isinstance(wanted, str) and title.casefold() == wanted.casefold():
            return [title]
    if str(wanted).isdecimal() and int(wanted) < len(titles):
        return [titles[int(wanted)]]
    raise ValueError(
        f"There is no sheet {quote(wanted)}. Set {option('sheet')} to one of "
        f"{quote_some(titles, 20)}."
    )


def _survey(archive: zipfile.ZipFile, title: str) -> _Survey:
    """Go through a sheet's markup, and refuse it if calamine's rectangle would be enormous."""
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    settings = {(key, value in ("1", "true")) for part in book for key, value in part.items()}
    # A program that cannot calculate saves no result, or 0 and a request to calculate.
    stale = settings & {("fullCalcOnLoad", True), ("calcOnSave", False)}
    no_result = ("", "0") if stale else ("",)
    survey = _Survey(epoch=MAC_EPOCH if ("date1904", True) in settings else WINDOWS_EPOCH)
    filled = height = width = 0
    for (line, column), cell in _written_cells(archive, book, title):
        kind, value = cell.get("t", "n"), cell.findtext("{*}v") or ""
        if kind == "e":
            survey.errors[line, column] = value
        elif kind == "n" and value.startswith("-") and cell.get("s"):
            survey.negatives[line, column] = float(value)
        elif kind == "n" and value in no_result and cell.find("{*}f") is not None:
            survey.uncalculated.append((line, column))
        filled, height, width = filled + 1, max(height, line), max(width, column)
    check_extent(height, width, filled)
    return survey


def _written_cells(
    archive: zipfile.ZipFile, book: ElementTree.Element, title: str
) -> Iterator[tuple[tuple[int, int], ElementTree.Element]]:
    """The markup of each cell that holds more than a style, with its line and column."""
    sheet = next(sheet for sheet in book.iterfind(".//{*}sheet") if sheet.get("name") == title)
    link = next(value for key, value in sheet.items() if key.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(entry.attrib["Target"] for entry in links if entry.get("Id") == link)
    line = 0
    with archive.open(target[1:] if target.startswith("/") else f"xl/{target}") as markup:
        for _, row in ElementTree.iterparse(markup):
            if row.tag.endswith("}row"):
                line, column = int(row.get("r", line + 1)), 0
                for cell in row:
                    name = cell.get("r")
                    line, column = coordinate_to_tuple(name) if name else (line, column + 1)
                    if cell.find("{*}f") is not None or any(cell.itertext()):
                        yield (line, column), cell
                row.clear()


def _cells(sheet: calamine.CalamineSheet, survey: _Survey) -> list[list[Cell]]:
    """All rows from the first line. A merged cell stands in each of its rows that has a value."""
    rows = sheet.to_python(skip_empty_area=False)
    for (line, column), error in survey.errors.items():
        rows[line - 1][column - 1] = error
    for (line, column), days in survey.negatives.items():
        if isinstance(rows[line - 1][column - 1], datetime.time):  # a date before the epoch
            rows[line - 1][column - 1] = from_excel(days, survey.epoch)
    for (top, left), (last, _) in sheet.merged_cell_ranges or []:
        for row in rows[top + 1 : last + 1]:
            if left < len(row) and row.count("") < len(row):
                row[left] = rows[top][left]
    return rows


def _rows(rows: list[list[Cell]], skipped: int, empty: list[int]) -> Iterator[Row]:
    """The rows with values. Other lines go to `empty`."""
    for line, values in enumerate(rows[skipped:], start=skipped + 1):
        text = [_spell(value) for value in values]
        while text and not text[-1]:
            text.pop()
        if any(map(str.strip, text)):
            stored = [isinstance(value, float) and not value.is_integer() for value in values]
            yield Row(line, text, stored)
        else:
            empty.append(line)


def _spell(value: Cell) -> str:
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, datetime.timedelta):
        return str(value.total_seconds())
    if isinstance(value, str):
        return value.replace("\r\n", "\n").replace("\r", "\n")
    return str(value).removesuffix(".0")
