"""Write a DataFrame so that its text stays text in a spreadsheet."""

import csv
import datetime
import math
import os
import re
from pathlib import Path

import pandas as pd

from bayesmlp.features.cells import WORDLIKE, WORDS, guarded
from bayesmlp.labels import counted, quote, quote_some
from bayesmlp.outputs import check_output, replacing
from bayesmlp.tables.replacing import table_kind

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".csv.gz": ",", ".tsv.gz": "\t"}
_LIKE_AN_ESCAPE = re.compile(r"_(?=x[0-9A-Fa-f]{4}_)")  # A workbook reads _x0041_ as "A".


def check_table_path(path: str | os.PathLike[str]) -> str:
    """Refuse a path that `write_table` could not write, or return its ending."""
    name = check_output(path).name.lower()
    for ending in (*_SEPARATORS, ".xlsx", ".parquet"):
        if name.endswith(ending):
            return ending
    raise ValueError(
        f"Cannot tell the format of {path}. End its name in .csv, .tsv, .xlsx or .parquet."
    )


def write_table(
    frame: pd.DataFrame, path: str | os.PathLike[str], overwrite: bool = False
) -> list[str]:
    """Write CSV, TSV (either may end in .gz), xlsx or Parquet, whole or not at all.

    An index other than the default becomes the first columns. In CSV and TSV, text that a
    spreadsheet would run as a formula gets a leading apostrophe, which `read_table` takes off
    again. Returns a note if any did. Without `overwrite`, an existing file is replaced only if it
    is a table with the same columns.
    """
    ending = check_table_path(path)
    check_output(path, table_kind(list(_flatten(frame[:1]).columns)), overwrite)
    notes: list[str] = []
    with replacing(path) as scratch:
        if ending == ".xlsx":
            _write_workbook(_flatten(frame), scratch)
        elif ending == ".parquet":
            _write_parquet(_flatten(frame), scratch)
        else:
            safe, notes = defuse_formulas(frame)
            # No name inside the archive: it would be that of the scratch file.
            packing = {"method": "gzip", "filename": ""} if ending.endswith(".gz") else None
            # Only quotes tell a word such as NA from a missing cell.
            wordlike = safe.select_dtypes(exclude=["number", "bool", "datetime"]).isin(WORDLIKE)
            with scratch.open("wb") as stream:
                safe.to_csv(
                    stream,
                    sep=_SEPARATORS[ending],
                    index=False,
                    quoting=csv.QUOTE_NONNUMERIC if wordlike.any(axis=None) else csv.QUOTE_MINIMAL,
                    compression=packing,
                )
    return notes


def defuse_formulas(frame: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """The table as CSV should hold it, index included, and a note if that alters any cell."""
    altered: list[str] = []

    def defuse(value: object) -> object:
        if isinstance(value, str) and guarded(value) != value:
            altered.append(value)
            return guarded(value)
        return value

    safe = _flatten(frame)
    for position, dtype in enumerate(safe.dtypes):
        if dtype.kind in "OU":
            values = [defuse(value) for value in safe.iloc[:, position]]
            safe.isetitem(position, pd.Series(values, dtype=object))
    safe.columns = [defuse(name) for name in safe.columns]
    if not altered:
        return safe, []
    return safe, [
        f"Put an apostrophe before {counted(len(altered), 'cell')} that a spreadsheet would run "
        f"as a formula: {quote_some(dict.fromkeys(altered), 3)}. bayesmlp reads them without it, "
        "and xlsx and Parquet keep them exact."
    ]


def _flatten(frame: pd.DataFrame) -> pd.DataFrame:
    """A copy with text names, and with the index among its columns."""
    flat = frame.set_axis([str(name) for name in frame.columns], axis=1)
    flat.attrs = {}
    if isinstance(frame.index, pd.RangeIndex) and frame.index.name is None:
        return flat.reset_index(drop=True)
    names: list[str] = []
    for level in frame.index.names:
        name = "id" if level is None else str(level)
        while name in flat.columns or name in names:
            name += "_id"
        names.append(name)
    return flat.reset_index(names=names)


def _write_parquet(frame: pd.DataFrame, path: Path) -> None:
    for position, dtype in enumerate(frame.dtypes):
        # A Parquet column has one type.
        if dtype.kind == "O" and "mixed" in pd.api.types.infer_dtype(frame.iloc[:, position]):
            frame.isetitem(position, frame.iloc[:, position].astype(WORDS))
    frame.to_parquet(path, index=False)


def _write_workbook(frame: pd.DataFrame, path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    if len(frame) >= 2**20 or frame.shape[1] > 2**14:
        raise ValueError("The table is too large for a worksheet. Write CSV or Parquet instead.")
    words = frame.select_dtypes(exclude=["number", "bool"]).to_numpy(dtype=object).ravel()
    for word in (*frame.columns, *words):
        if isinstance(word, str) and (len(word) >= 2**15 or ILLEGAL_CHARACTERS_RE.search(word)):
            raise ValueError(f"A worksheet cannot hold {quote(word)}. Write CSV or Parquet.")
    book = Workbook(write_only=True)
    sheet = book.create_sheet("table")

    def to_cell(value: object) -> object:
        if pd.isna(value):
            return None
        if isinstance(value, float) and math.isfinite(value):
            return value
        # A spreadsheet keeps 15 digits, and no time zone.
        if isinstance(value, int) and abs(value) < 10**15:
            return value
        if isinstance(value, datetime.date) and getattr(value, "tzinfo", None) is None:
            return value
        cell = WriteOnlyCell(sheet, _LIKE_AN_ESCAPE.sub("_x005F_", str(value)))
        cell.data_type = "s"
        return cell

    sheet.append([to_cell(name) for name in frame.columns])
    for row in frame.astype(object).itertuples(index=False, name=None):
        sheet.append([to_cell(value) for value in row])
    book.save(path)
