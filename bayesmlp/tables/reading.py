"""From a file of any supported kind to a DataFrame."""

import bz2
import gzip
import io
import lzma
import os
import re
import traceback
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Literal

import numpy as np
import pandas as pd

from bayesmlp.features import cells
from bayesmlp.features.codings import Coding, TableWarning
from bayesmlp.features.dates import spellings
from bayesmlp.features.identifiers import is_distinct_text, is_id_name, is_named_id
from bayesmlp.labels import quote, quote_some
from bayesmlp.limits import check_size, check_unpacked
from bayesmlp.tables.columns import as_labels, check_words, convert_columns
from bayesmlp.tables.delimited import read_delimited
from bayesmlp.tables.grid import EMPTY, Grid
from bayesmlp.tables.names import ColumnNames
from bayesmlp.tables.options import FileOptions, option
from bayesmlp.tables.typed import Typed, read_parquet, read_statistical

# Each format is known by a pattern of its first bytes.
_FOREIGN = {
    rb"\x89HDF": "an HDF5 or netCDF file, such as a saved model",
    rb"%PDF": "a PDF file",
    rb"RD[XA]\d\n": "an R workspace, and not one table saved by saveRDS",
    rb".{440,480}SPSSPORT": "an SPSS portable file (.por), which SPSS can save as .sav",
}
_PACKED: dict[bytes, Callable] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_STATISTICAL = {
    rb"\$FL[23]@": "sav",
    rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01\x00": "dta",
    rb"\x00{12}\xc2\xea\x81\x60": "sas7bdat",
    rb"HEADER RECORD\*{7}LIB": "xport",
}
_FORMATS = "a CSV, TSV, Excel, Parquet, SPSS, Stata, SAS or .rds file"
_VARIABLES = re.compile(r"(gene|probe|probeset|transcript|feature|variable)s?([ ._]?\w+)?", re.I)
_WITH_UNIT = r"[-+]?\d+([.,]\d+ ?| )[^\d\s]{1,6}"
_SAMPLES = re.compile(r"(s|sample|gsm|patient|subject|mouse)[ ._-]?\d+", re.I)


def read_table(
    path: str | os.PathLike[str],
    *,
    sep: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    skip_rows: int | None = None,
    transpose: bool = False,
    sheet: str | int | None = None,
    dayfirst: bool | None = None,
    last_year: int | None = None,
    id_column: str | Sequence[str] | Literal[False] | None = None,
    categorical: str | Sequence[str] = (),
    drop: str | Sequence[str] = (),
    missing: float | str | Sequence[float | str] | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Parquet, SPSS, Stata, SAS or .rds file, compressed or not.

    What an option leaves open is worked out from the file. Where the file allows two readings,
    a `ValueError` names the cell and the option that settles it.

    Parameters
    ----------
    sep
        The character between cells, or "tab" or "space".
    decimal, thousands
        The decimal mark, "." or ","; or the mark that groups digits, which implies the other.
    encoding
        By default UTF-8, UTF-16 or Windows-1252, whichever the bytes show.
    header
        False if the first row holds values; the columns are then x0, x1 and so on. True if it
        holds names that look like values.
    skip_rows
        The number of lines above the table.
    transpose
        True if each line is a variable, such as a gene, and each column a sample.
    sheet
        A workbook's sheet, by name or by position from 0.
    dayfirst
        Whether 01/02/2024 is in February.
    last_year
        The latest year that two digits can mean. With 2025, 25/03/48 is in 1948.
    id_column
        The columns that name rows, or False for none.
    categorical
        Columns to read as categories, whatever they look like.
    drop
        Columns to leave out unread.
    missing
        Codes that stand for a missing cell in any column, such as -999. With `()`, a word such as
        NA among other words is a category.

    Returns
    -------
    DataFrame
        Identifiers are in the index, and `attrs["notes"]` lists what was done.
    """
    options = FileOptions(
        sep,
        decimal,
        thousands,
        encoding,
        header,
        skip_rows,
        transpose,
        sheet,
        dayfirst,
        missing,
        last_year,
    )
    file = TableFile(path, options)
    dropped, categories = file.locate(_listed(drop)), file.locate(_listed(categorical))
    if id_column is None:
        ids = file.guess_ids(besides={*dropped, *categories})
    else:
        ids = [] if id_column is False else file.locate(_listed(id_column))
    left_out = {*dropped, *ids}
    return file.to_frame([i for i in range(len(file.names)) if i not in left_out], ids, categories)


class TableFile:
    """An opened table whose columns have no types yet, so that unwanted ones are never judged."""

    def __init__(self, path: str | os.PathLike[str], options: FileOptions) -> None:
        self.path, self.options = Path(path).expanduser(), options
        self.notes: list[str] = []
        # By position, how a model read these columns. That settles what a few new rows cannot.
        self.trained: Mapping[int, Coding] = {}
        self._stored_ids: list[int] = []
        self._guessed_ids: list[int] = []
        self._faults: dict[str, str] = {}
        with self._blamed():
            self._content = self._load()
        content = self._content
        self.names: list[str] = list(content.names if isinstance(content, Grid) else content)
        self.lookup = ColumnNames(self.names)

    def locate(self, names: Sequence[object]) -> list[int]:
        """The positions of columns that must exist."""
        with self._blamed():
            for name in names:
                if self.lookup.find(name) is None and (self._labels(0) == name).any():
                    raise ValueError(
                        f"{name!r} names a row, not a column. If each line is a variable, set "
                        f"{option('transpose', not self.options.transpose)}."
                    )
            return self.lookup.locate(names)

    def guess_ids(self, besides: Collection[int]) -> list[int]:
        """The columns that seem to name rows."""
        self._guessed_ids = [
            position
            for position, name in enumerate(self.names)
            if (position == 0 or is_id_name(name) or position in self._stored_ids)
            and position not in besides
            and len(self.names) > 1
            and self._is_id(position)
        ]
        return list(self._guessed_ids)

    def to_frame(
        self, columns: list[int], ids: list[int], categorical: Collection[int]
    ) -> pd.DataFrame:
        """The columns at these positions, with their types, indexed by those at `ids`."""
        notes = list(self.notes)
        categories = sorted(set(categorical) & set(columns))
        rest = sorted(set(columns) - set(categories))
        with self._blamed():
            counts = Counter(self.names[position] for position in sorted({*columns, *ids}))
            if repeated := [name for name, count in counts.items() if count > 1]:
                raise ValueError(
                    f"Column names are repeated: {quote_some(repeated)}. Give each its own name."
                )
            self._refuse_faults(counts, f", or name it in {option('drop')}")
            if isinstance(self._content, Grid):
                frame = convert_columns(self._content, rest, self.options, self.trained, notes)
            else:
                frame = self._content.iloc[:, rest].set_axis(rest, axis=1)
        labelled = {position: self._labels(position).astype("category") for position in categories}
        frame = pd.concat([frame, pd.DataFrame(labelled, index=frame.index)], axis=1)
        if isinstance(self._content, Grid):
            words = {
                i: frame[i] for i in frame.columns[[dtype.kind == "O" for dtype in frame.dtypes]]
            }
            with self._blamed():
                check_words(
                    self._content, words | {i: self._labels(i) for i in ids}, self.trained, notes
                )
        frame = frame.loc[:, columns].set_axis([self.names[i] for i in columns], axis=1)
        if ids:
            names = [None if self.names[i] == "Unnamed: 0" else self.names[i] for i in ids]
            levels = pd.MultiIndex.from_arrays([self._labels(i) for i in ids], names=names)
            frame.index = levels if len(ids) > 1 else pd.Index(self._labels(ids[0]).array)
            frame.index.names = names
            shown = ", ".join(repr(name) if name else "the unnamed column" for name in names)
            notes.append(f"Row names, not features: {shown}.")
        if not self.options.transpose and _looks_transposed(frame):
            notes.append(
                "The lines of this file look like variables, and its columns like samples. If "
                f"so, set {option('transpose', True)}."
            )
            warnings.warn(notes[-1], TableWarning, stacklevel=3)
        guessed = [self.names[position] for position in self._guessed_ids]
        frame.attrs = {"notes": notes, "reading": self.options.given, "guessed_ids": guessed}
        return frame

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        """Name the file in our own refusals, and in whatever a library raises."""
        try:
            yield
        except PermissionError:
            raise ValueError(f"{self.path}: It may not be read. Check its permissions.") from None
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # A panic in a library written in Rust is no Exception.
            raiser, _ = list(traceback.walk_tb(error.__traceback__))[-1]
            if type(error) is ValueError and raiser.f_globals["__name__"].startswith("bayesmlp."):
                raise ValueError(f"{self.path}: {error}") from None
            raise ValueError(
                f"{self.path}: Reading failed with {type(error).__name__}: {error}. If the file "
                "is damaged or cut short, copy it again. Otherwise save the table as CSV."
            ) from error

    def _load(self) -> Grid | pd.DataFrame:
        if not self.path.is_file():
            problem = "This is not a file" if self.path.exists() else "There is no such file"
            raise ValueError(f"{problem}. Give the path of {_FORMATS}.")
        with self.path.open("rb") as raw:
            stream = _unpacked(raw, self.path.stat().st_size)
            start = _peek(stream)
            if kind := _recognise(start, _FOREIGN):
                raise ValueError(f"This is {kind}. Give {_FORMATS}.")
            if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
                from bayesmlp.tables.workbook import read_workbook  # slow to import

                return read_workbook(stream, self.options, self.notes)
            if self.options.sheet is not None:
                raise ValueError(f"This is not a workbook, so leave {option('sheet')} out.")
            if start.startswith(b"PAR1\x15") or self.path.suffix.lower() == ".parquet":
                return self._arranged(read_parquet(stream, self.options))
            if kind := _recognise(start, _STATISTICAL):
                return self._arranged(read_statistical(kind, stream, self.options))
            if re.match(rb"X\n\0\0\0|A\r?\n[23]\r?\n\d{6}\r?\n", start):
                from bayesmlp.tables.rds import read_rds  # slow to import

                return self._arranged(read_rds(stream, self.options))
            return read_delimited(stream, self.options, self.notes)

    def _arranged(self, typed: Typed) -> pd.DataFrame:
        """A table that came with types. A stored index becomes leading columns, like any other."""
        frame, self._faults = typed
        if frame.empty:
            raise ValueError(EMPTY)
        check_size(*frame.shape, transposed=self.options.transpose)
        if frame.index.names != [None] or not frame.index.equals(pd.RangeIndex(len(frame))):
            self._stored_ids = list(range(frame.index.nlevels))
            names = [str(name or f"Unnamed: {i}") for i, name in enumerate(frame.index.names)]
            frame = frame.reset_index(names=names, allow_duplicates=True)
        if self.options.transpose:
            self._refuse_faults(self._faults)
            frame = frame.set_index(frame.columns[0]).T.infer_objects()
            frame, self._stored_ids = frame.reset_index(names="Unnamed: 0"), [0]
        return frame.set_axis([str(name) for name in frame.columns], axis=1)

    def _refuse_faults(self, names: Collection[str], remedy: str = "") -> None:
        if unread := [name for name in names if name in self._faults]:
            raise ValueError(f"Column {quote(unread[0])} {self._faults[unread[0]]}{remedy}.")

    def _labels(self, position: int) -> pd.Series:
        if isinstance(self._content, Grid):
            return as_labels(self._content, position, self.options)
        return self._content.iloc[:, position]

    def _is_id(self, position: int) -> bool:
        if position in self._stored_ids:
            return True
        if position == 0 and self.options.transpose and self.options.header is not False:
            return True
        name, labels = self.names[position], self._labels(position)
        if isinstance(labels.dtype, pd.CategoricalDtype):
            return False
        if labels.dtype.kind == "O" and labels.dropna().astype(str).str.fullmatch(r"\d+\.0").all():
            labels = labels.astype(float)  # as pandas writes whole numbers in a column with a gap
        if labels.dtype.kind == "O" and name != "Unnamed: 0":
            # Measurements and dates are often all different too. Codes such as 007 are neither.
            start = labels.dropna().astype(str).head(100)
            text = cells.as_text(start.tolist())
            values = cells.look_like_values(text) | ~np.isnat(spellings.infer_dates(text)[0])
            values |= ~np.isnan(cells.parse_times(text))
            values |= start.str.fullmatch(_WITH_UNIT).to_numpy(dtype=bool)
            if 2 * values.sum() > len(text):
                coded = start.str.fullmatch(r"\d[\d-]*").all()
                return coded and is_named_id(name, labels, leading=False)
        leading = position == 0 and len(self.names) > 2
        return is_named_id(name, labels, leading=leading) or (
            position == 0 and is_distinct_text(labels)
        )


def _unpacked(raw: BinaryIO, size: int) -> BinaryIO:
    """The content of a compressed file, once a pass that keeps nothing has shown that it fits."""
    check_unpacked(size, size)
    if not (unpack := _recognise(_peek(raw), _PACKED)):
        return raw
    stream = unpack(raw)
    while stream.read(1 << 22):
        check_unpacked(size, stream.tell())
    stream.seek(0)
    return io.BytesIO(stream.read())


def _peek(stream: BinaryIO) -> bytes:
    start = stream.read(512)
    stream.seek(0)
    return start


def _recognise[T](start: bytes, kinds: dict[bytes, T]) -> T | None:
    return next((kind for mark, kind in kinds.items() if re.match(mark, start, re.DOTALL)), None)


def _listed(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _looks_transposed(frame: pd.DataFrame) -> bool:
    if frame.index.dtype.kind != "O" or not 1 < frame.shape[1] < len(frame):
        return False
    if any(dtype.kind not in "iuf" for dtype in frame.dtypes):
        return False
    return bool(_VARIABLES.fullmatch(str(frame.index.name))) or all(
        _SAMPLES.fullmatch(name) for name in frame.columns
    )
