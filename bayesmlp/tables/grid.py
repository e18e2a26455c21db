"""Find the table among a file's rows: its header, its width and its body."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bayesmlp.features import cells
from bayesmlp.features.identifiers import is_id_name
from bayesmlp.labels import counted, quote, quote_some
from bayesmlp.limits import check_size
from bayesmlp.tables.options import FileOptions, option

EMPTY = "The file is empty. It needs a header and rows of values."
_TOTAL = re.compile(r"(?i)(grand )?(totals?|sum)")
_STATISTIC = re.compile(r"(?i)mean|average|median|variance|st(d|andard)? ?(dev(iation)?|err(or)?)")
# These can also name a row of data: nitrogen, South Dakota, Max.
_SHORT_STATISTIC = re.compile(r"(?i)n|count|avg|std|sd|sem?|var|cv|iqr|range|(min|max)(imum)?")


class Row(NamedTuple):
    """One row of a file. `stored` marks the cells that a workbook holds as numbers."""

    line: int
    cells: list[str]
    stored: Iterable[bool] = ()
    quoted: Iterable[bool] = ()


@dataclass
class Grid:
    """A rectangle of text under column names."""

    names: list[str]
    text: pa.Array  # Column after column.
    stored: NDArray[np.bool_]  # (n_columns, n_rows): numbers that have a point in any locale.
    quoted: NDArray[np.bool_]  # (n_columns, n_rows)
    lines: NDArray[np.intp]  # The line of the file for each row, or for each column if transposed.
    transposed: bool = False
    semicolons: bool = False

    @property
    def n_rows(self) -> int:
        return self.stored.shape[1]

    def column(self, position: int) -> pa.Array:
        return self.text.slice(position * self.n_rows, self.n_rows)

    def point_at(self, position: int, wrong: NDArray[np.bool_]) -> str:
        """Say what and where the first wrong cell of a column is."""
        row = int(np.argmax(wrong))
        line = self.lines[position if self.transposed else row]
        name, cell = self.names[position], self.column(position)[row].as_py()
        return f"Column {quote(name)} holds {quote(cell)} on line {line} (data row {row + 1})"


def build_grid(
    rows: Iterator[Row], empty: list[int], options: FileOptions, notes: list[str], *, padded: bool
) -> Grid:
    """Gather the rows that are not blank. Reading them puts the other lines into `empty`.

    With `padded`, as in a sheet, rows may end early.
    """
    sample = list(islice(rows, 200))
    if not sample:
        raise ValueError(EMPTY)
    start = 0 if options.skip_rows is not None else _find_start(sample, options)
    if start:
        notes.append(f"Skipped {counted(start, 'line')} above the table.")
    sample = sample[start:]
    text, stored, quoted, lines = _gather(sample, rows, options, notes, padded=padded)

    index = np.arange(len(text)).reshape(len(lines), -1)
    filled = cells.as_mask(pc.not_equal(text, "")).reshape(index.shape)
    if not filled.any():
        raise ValueError(EMPTY)
    index = index[np.ix_(filled.any(axis=1), filled.any(axis=0))]
    lines = lines[filled.any(axis=1)]
    if options.transpose:
        index = index.T
        notes.append("Transposed: each line of the file is a column.")
    elif inside := [line for line in empty if lines[0] < line < lines[-1]]:
        notes.append(f"Left out {counted(len(inside), 'empty row')}, from line {inside[0]}.")
    if options.header is False:
        names = [f"x{position}" for position in range(index.shape[1])]
    else:
        names, index = text.take(index[0]).to_pylist(), index[1:]
        if not len(index):
            raise ValueError(f"The table has a header, {quote_some(names)}, and no rows.")
        if options.header is None and names[0] != "ID_REF":  # GEO's probes may be numbers
            _refuse_headless(names, text.take(index[:50].ravel()), int(lines[0]))
        lines = lines if options.transpose else lines[1:]
    if not options.transpose and len(index) > 1 and _is_rule(text.take(index[0])):
        notes.append(f"Left out line {lines[0]}, which holds only dashes.")
        index, lines = index[1:], lines[1:]
    if not options.transpose and (footer := _footer(text, index)):
        kept = len(index) - len(footer)
        notes.append(f"Left out the summary from line {lines[kept]} on: {quote_some(footer)}.")
        index, lines = index[:kept], lines[:kept]
    check_size(*index.shape)
    names = [" ".join(name.split()) or f"Unnamed: {i}" for i, name in enumerate(names)]
    body = text.take(index.T.ravel())
    if codes := list(filter(None, options.missing or ())):
        declared = cells.are_among(body, cells.as_text(codes))
        body = cells.blanked(body, declared).fill_null("")
        notes.append(f"Read {counted(int(declared.sum()), 'cell')} as missing, as asked.")
    return Grid(names, body, stored[index.T], quoted[index.T], lines, options.transpose)


def _is_comment(row: Row) -> bool:
    first = row.cells[0].strip()
    return first.startswith(("#", "//")) and first not in cells.MISSING


def _filled(row: Row) -> list[int]:
    return [position for position, cell in enumerate(row.cells) if cell.strip()]


def _find_start(sample: list[Row], options: FileOptions) -> int:
    """How many rows are titles or comments, judged against rows from further down."""
    body = sample[len(sample) // 2 :][:20]
    used = sorted(set().union(*map(_filled, body)))
    usual = int(np.median([len(_filled(row)) for row in body]))

    def judge(row: Row) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Which of the used cells are values, and which are words."""
        text = cells.as_text([row.cells[i] if i < len(row.cells) else "" for i in used[:500]])
        values = cells.look_like_values(text)
        return values, ~values & ~cells.is_missing(text, among_numbers=True)

    numeric = np.mean([judge(row)[0] for row in body], axis=0) > 0.5

    def is_sparse(row: Row) -> bool:
        filled = _filled(row)
        if len(filled) > 1 or usual == 1:
            return options.header is not False and len(filled) < usual / 2
        # A lone cell on the right of two is a header over row names.
        placed = len(used) > 2 or filled[0] <= used[0]
        return placed and not cells.look_like_values(cells.as_text(row.cells))[filled[0]]

    def is_above_table(row: Row, after: Row) -> bool:
        if is_sparse(row):
            return True
        values, _ = judge(after)
        # "#,a,b" and "# a,b" can be headers, and "#1,2,3" a row. Values follow those.
        remark = row.cells[0].startswith("# ")
        if options.header is False:
            return remark
        if remark and (after.cells[0].startswith("# ") or not numeric.any()):
            return True
        if is_sparse(after) and not values.any():
            return _is_comment(row) or len(_filled(row)) < usual - 1
        return is_header_below(row, after)

    def is_header_below(row: Row, after: Row) -> bool:
        values, words = judge(after)
        if values.any() or not numeric.any() or words[numeric].mean() <= 0.5:
            return False
        # Unless something sets it apart from the row above, a row of words is a mistake.
        other_shape = len(row.cells) != len(after.cells) or len(_filled(row)) < usual - 1
        signs = [other_shape, after.line > row.line + 1, numeric.sum() > 1 or len(used) == 1]
        return _is_comment(row) or signs.count(True) >= 2

    def is_in_preamble(start: int) -> bool:
        """Whether narrow rows such as "Exported, 2024" lead from here to a header."""
        for row, after in pairwise(sample[start:]):
            if options.header is False or len(_filled(row)) >= usual:
                break
            if len(_filled(after)) >= usual - 1 and is_header_below(row, after):
                return True
        return False

    for start, (row, after) in enumerate(pairwise(sample)):
        if not (is_above_table(row, after) or is_in_preamble(start)):
            return start
    return len(sample) - 1


def _gather(
    sample: list[Row], rest: Iterator[Row], options: FileOptions, notes: list[str], *, padded: bool
) -> tuple[pa.Array, NDArray[np.bool_], NDArray[np.bool_], NDArray[np.intp]]:
    """All cells, row after row; which are stored numbers; which are quoted; and each row's line."""
    first = sample[0]
    if re.match(r"# (?!of )\S", first.cells[0]):  # As numpy.savetxt writes a header.
        first.cells[0] = first.cells[0][2:]
    usual = Counter(len(row.cells) for row in sample[1:] or sample).most_common(1)[0][0]
    if not padded and options.header is not False and _lacks_name_for_row_names(sample, usual):
        first.cells.insert(0, "")
    width = max(len(row.cells) for row in sample) if padded else len(first.cells)
    named = _filled(first)[-1] + 1

    blocks, pending, lines = [], [], []
    stored, quoted = bytearray(), bytearray()
    for row in chain(sample, rest):
        fields = row.cells
        if row is not first and _is_comment(row) and _is_remark(row, usual, width):
            notes.append(f"Skipped a comment on line {row.line}.")
            continue
        if len(fields) != width:
            spare = any(map(str.strip, fields[width:]))
            if spare or not (padded or (len(fields) >= named and len(fields) in (usual, named))):
                raise ValueError(
                    f"Line {row.line} has {counted(len(fields), 'cell')}, but line {first.line} "
                    f"has {width}. Give every row the same number, with quotes around a cell that "
                    f"holds the separator; or set {option('sep')} or {option('skip_rows')}."
                )
            fields = (fields + [""] * width)[:width]
        pending += fields
        lines.append(row.line)
        stored += bytes(row.stored)[:width].ljust(width, b"\0")
        quoted += bytes(row.quoted)[:width].ljust(width, b"\0")
        if len(pending) > 200_000 or row is first:
            check_size(len(lines) - 2, named - 1 or 1, partial=True, transposed=options.transpose)
            blocks.append(cells.as_text(pending))
            pending = []
    text = pa.concat_arrays([*blocks, cells.as_text(pending)])
    return text, np.frombuffer(stored, bool), np.frombuffer(quoted, bool), np.array(lines)


def _is_remark(row: Row, usual: int, width: int) -> bool:
    """Whether a row that starts like a comment is one, and not a row named "#12"."""
    spaced = row.cells[0].startswith(("# ", "// "))
    return spaced and (len(_filled(row)) == 1 or len(row.cells) not in (usual, width))


def _lacks_name_for_row_names(sample: list[Row], usual: int) -> bool:
    """R's write.table gives the header one cell fewer than the rows."""
    header, body = sample[0].cells, sample[1:]
    if len(header) != usual - 1 or is_id_name(header[0].strip()):
        return False
    names = [row.cells[0].strip() for row in body]
    if len(set(names)) < len(names) or not any(row.cells[-1].strip() for row in body):
        return False
    counting = names == [str(number + 1) for number in range(len(names))]
    return counting or not cells.look_like_values(cells.as_text(names)).any()


def _refuse_headless(names: list[str], start: pa.Array, line: int) -> None:
    """Refuse a header that has numbers wherever the rows below it do."""
    header = cells.as_text(names)
    below = cells.look_like_values(start).reshape(-1, len(names))
    numeric, values = below.mean(axis=0) > 0.5, cells.look_like_values(header)
    words = ~values & ~cells.is_missing(header)
    if not values[numeric].any() or words[numeric].any():
        return
    # pandas' default names, or a run of wavelengths or years that the first row does not echo.
    labels = cells.parse_numbers(header)[values]
    next_row = cells.parse_numbers(start.slice(0, len(names)))[values]
    default = len(labels) > 1 and np.array_equal(labels, np.arange(len(labels)))
    if default or (len(labels) >= 8 and _is_monotone(labels) and not _is_monotone(next_row)):
        return
    raise ValueError(
        f"Line {line} holds values, {quote_some(names, 3)}, where column names are expected. If "
        f"the file has no header, set {option('header', False)}, and the columns will be x0, x1 "
        f"and so on. If these are names, set {option('header', True)}."
    )


def _is_monotone(values: NDArray[np.float64]) -> bool:
    return bool((values[1:] > values[:-1]).all() or (values[1:] < values[:-1]).all())


def _is_rule(row: pa.Array) -> bool:
    """Whether a row only underlines the header, or stands in for units."""
    return pc.all(pc.match_substring_regex(row, "^[-–—=]*$")).as_py()


def _footer(text: pa.Array, index: NDArray[np.intp]) -> list[str]:
    """The labels of the last rows, if those sum up the others. `index` places cells in `text`."""
    labels: list[str] = []
    for row in index[:1:-1]:
        column = int(np.argmax(cells.as_mask(pc.not_equal(text.take(row), ""))))
        label = text[row[column]].as_py()
        bare = re.sub(r"[.:]| ?\(.*\)", "", label)
        if not any(form.fullmatch(bare) for form in (_TOTAL, _STATISTIC, _SHORT_STATISTIC)):
            break
        if pc.sum(pc.equal(text.take(index[:, column]), label)).as_py() > 1:
            break
        labels.insert(0, bare)
    statistics = [label for label in labels if not _TOTAL.match(label)]
    if len(statistics) == 1 and not _STATISTIC.match(statistics[0]):
        return labels[labels.index(statistics[0]) + 1 :]
    return labels
