"""Split a text file into rows of cells, working out its encoding and separator."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import BinaryIO

import numpy as np

from bayesmlp.features import cells
from bayesmlp.limits import MAX_CELLS, MAX_COLUMNS, check_size
from bayesmlp.tables.grid import Grid, Row, build_grid
from bayesmlp.tables.options import FileOptions, option
from bayesmlp.text import encoding_of

# In order of preference: commas also occur inside numbers and names.
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "pipes", ",": "commas"}
_GEO_LINE = re.compile(r"!(series|sample|platform)_\w+", re.IGNORECASE)  # around a series matrix
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\n?', re.IGNORECASE)
_BLOCK = 1 << 22
_LONGEST_LINE = 200 * MAX_COLUMNS


def read_delimited(stream: BinaryIO, options: FileOptions, notes: list[str]) -> Grid:
    """The cells of a CSV, TSV or similar file."""
    _refuse_oversized(stream)
    encoding = options.encoding or encoding_of(stream.read())
    if encoding == "Windows-1252" and not options.encoding:
        notes.append(f"Read as Windows-1252. If letters look wrong, set {option('encoding')}.")
    text = io.TextIOWrapper(stream, encoding=encoding)
    try:
        sample = list(islice(filter(str.strip, _lines(text, options)), 300))
        declared = _SEP_LINE.fullmatch(next(_lines(text, FileOptions()), ""))
        sep = options.sep or (declared[1] if declared else _guess_separator(sample))
        if sep not in ",\0":
            notes.append(f"Separated by {_SEPARATORS.get(sep, 'spaces' if sep == ' ' else sep)}.")
        empty: list[int] = []
        rows = _rows(_lines(text, options), sep, empty)
        grid = build_grid(rows, empty, options, notes, padded=False)
    except UnicodeError:
        raise ValueError(
            f"This is not {encoding} text. If it is a text table, set {option('encoding')}, or "
            "save it as UTF-8."
        ) from None
    finally:
        text.detach()  # The stream is the caller's to close.
    grid.semicolons = sep == ";"
    return grid


def _lines(text: io.TextIOWrapper, options: FileOptions) -> Iterator[str]:
    """The file from its start. Skipped lines come out blank, so that line numbers stay true."""
    text.seek(0)
    for number, line in enumerate(iter(lambda: text.readline(_LONGEST_LINE), "")):
        if len(line) == _LONGEST_LINE:
            raise ValueError(
                f"Line {number + 1} is past the limit of {_LONGEST_LINE:,} characters. Leave some "
                "columns out, or save the table as Parquet."
            )
        if "\0" in line:
            raise ValueError(
                "This is not a text table, or any other format that can be read. If it is text, "
                f"set {option('encoding')}."
            )
        line = line.lstrip("\ufeff").rstrip("\x1a")
        yield "\n" if number < (options.skip_rows or 0) or _GEO_LINE.match(line) else line


def _refuse_oversized(stream: BinaryIO) -> None:
    """Count separators in the raw bytes, which needs no memory, before any cell is kept."""
    counts: Counter[bytes] = Counter()
    while block := stream.read(_BLOCK):
        counts.update({mark: block.count(mark) for mark in (b"\n", b",", b";", b"\t", b"|")})
    stream.seek(0)
    lines = max(1, counts.pop(b"\n", 0))
    width = 1 + max(counts.values(), default=0) // lines
    if (lines - 1) * width > MAX_CELLS:
        check_size(lines - 1, width)


def _rows(lines: Iterable[str], sep: str, empty: list[int] | None = None) -> Iterator[Row]:
    """The rows that are not blank. Lines of nothing but separators are added to `empty`."""
    record: list[str] = []

    def remembered() -> Iterator[str]:
        for line in lines:
            if not record and (_SEP_LINE.fullmatch(line) or _is_unbalanced_comment(line)):
                line = "\n"
            record.append(line.replace("\t", " ").strip() + "\n" if sep == " " else line)
            yield record[-1]

    reader = csv.reader(remembered(), delimiter=sep, skipinitialspace=True)
    start = 1
    try:
        for fields in reader:
            if len(record) > 1:
                # A stray quotation mark swallows the rows after it; a strict reading shows that.
                tight = [re.sub(r'" +(?=[,;|\t\n])', '"', line) for line in record]
                list(csv.reader(tight, delimiter=sep, skipinitialspace=True, strict=True))
            if any("'" in line for line in record):
                fields = list(map(cells.unguarded, fields))
            if any(map(str.strip, fields)):
                yield Row(start, fields, quoted=_are_quoted("".join(record), sep))
            elif empty is not None:
                empty.append(start)
            record.clear()
            start = reader.line_num + 1
    except csv.Error as error:
        fault = f"a quotation mark that is never closed. Correct it, or set {option('sep')}"
        if "field limit" in str(error):
            long = f"a cell past the limit of {csv.field_size_limit():,} characters"
            fault = f"{long}, or {fault}" if record[1:] else f"{long}. Shorten it, or use Parquet"
        raise ValueError(f"Line {start} has {fault}.") from None


def _are_quoted(record: str, sep: str) -> Iterator[bool]:
    """Which cells of a row stand in quotes. The csv module does not tell, so they get a mark."""
    if '"' in record:
        marked = record.replace('""', "").replace('"', '"\x01')
        for cell in next(csv.reader([marked], delimiter=sep, skipinitialspace=True)):
            yield "\x01" in cell


def _is_unbalanced_comment(line: str) -> bool:
    return line.startswith("# ") and line.count('"') % 2 == 1


def _guess_separator(sample: list[str]) -> str:
    """The separator that gives the most rows of one width, or NUL for a single column."""
    lines = [line for line in sample if not line.startswith("#")] or sample
    support = {sep: _support(lines, sep) for sep in _SEPARATORS}
    if support["\t"] <= max(support[sep] for sep in ",;|") and all(map(_tabs_only_pad, lines)):
        support["\t"] = 0
    best = max(support, key=lambda sep: support[sep])
    filled = [line for line in lines if line.strip()]
    if best == "\t" and support[best] < len(filled) == _support(lines, " "):
        header, *body = filled[-support[best] :]
        titled = (
            all("\t" in line for line in [header, *body]) and not _are_numbers(header.split()).any()
        )
        return best if titled else " "  # Aligned by hand, with both tabs and spaces.
    if support[best]:
        named_alone = best == "," and "," not in filled[0] and len(filled) > 1
        return "\0" if named_alone and _are_numbers(filled[1:], ",", ".").all() else best
    if _support(lines, " ") and not _are_numbers(filled[-1:]).all():
        return " " if _are_numbers(filled[-1].split()).any() else "\0"
    # With commas, a quoted cell of a single column still reads properly, and a ragged row shows.
    return "\0" if filled[1:] and _are_numbers(filled[1:], ",", ".").all() else ","


def _tabs_only_pad(line: str) -> bool:
    """Whether every tab stands beside another separator, or at an end of the line."""
    return "\t" not in line or not any("\t" in part.strip() for part in re.split("[,;|]", line))


def _support(lines: list[str], sep: str) -> int:
    """How many rows have the usual width, or 0 if most rows are not split at all."""
    widths: Counter[int] = Counter()
    try:
        for row in _rows(lines, sep):
            widths[len(row.cells)] += 1
    except ValueError:
        pass  # The sample may end inside a quoted cell. Real faults show when the file is read.
    unsplit = widths.pop(1, 0)
    most = max(widths.values(), default=0)
    return most if 3 * most >= unsplit else 0


def _are_numbers(values: list[str], decimal: str = ".", thousands: str = "") -> np.ndarray:
    text = cells.as_text(values)
    return ~np.isnan(cells.parse_numbers(text, decimal, thousands)) | cells.is_missing(text)
