"""Formats whose columns have types of their own: Parquet, SPSS, Stata and SAS."""

import re
from collections.abc import Mapping
from functools import partial
from typing import BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bayesmlp.features.outliers import without_codes
from bayesmlp.limits import MAX_SWELLING, check_size, check_unpacked
from bayesmlp.tables.options import FileOptions

# A file's columns, and by name the reasons why some of them cannot be used.
type Typed = tuple[pd.DataFrame, dict[str, str]]

DAY = 86_400
# The display formats that mark times: their names, the seconds in a unit, and the day of zero.
_SAS_TIMES: list[tuple[str, float, str | None]] = [
    ("TIME(AMPM)?|HHMM|HOUR|MMSS|TOD|(IS|E|B)8601TM", 1, None),
    ("DATETIME|DATEAMPM|MDYAMPM|DTDATE|(IS|E|B)8601D[TN]", 1, "1960-01-01"),
    ("DATE|WEEKDAT[EX]|(MMDDYY|DDMMYY|YYMMDD)[BCDNPS]?|(IS|E|B)8601DA", DAY, "1960-01-01"),
]
_TIMES: dict[str, list[tuple[str, float, str | None]]] = {
    "sav": [("[DM]?TIME", 1, None), ("[AEJS]?DATE|DATETIME|YMDHMS", 1, "1582-10-14")],
    "dta": [
        ("%-?t[cC][Hh][^DdNnYy]*", 0.001, None),
        ("%-?t[cC].*", 0.001, "1960-01-01"),
        ("%-?t?d.*", DAY, "1960-01-01"),
    ],
}


def as_times(numbers: pd.Series, seconds: float, origin: str | None) -> pd.Series:
    """Counts of a unit of so many `seconds`, as dates from an `origin`, or else as durations."""
    spans = numbers.to_numpy(float, na_value=np.nan) * seconds
    start = np.datetime64(origin or "5000-01-01", "us")
    first, last = (np.array(["0001", "10000"], start.dtype) - start) / np.timedelta64(1, "s")
    if ((spans < first) | (spans >= last)).any():
        raise ValueError("holds a time outside the years 1 to 9999. Correct it")
    durations = np.round(spans * 1e6).astype("timedelta64[us]")
    return pd.Series(start + durations if origin else durations)


def with_labels(
    column: pd.Series, labels: Mapping[float | str, str], options: FileOptions, measure: str = ""
) -> pd.Series:
    """Categories, unless the labels only mark points of a scale. The values have no say in that."""
    column = without_codes(column, options.missing)
    if column.dtype.kind in "Mm" or not labels:
        return column
    if column.dtype.kind in "iuf":
        labels = {code: label for code, label in labels.items() if not isinstance(code, str)}
        if _mark_a_scale([float(code) for code in labels], nominal=measure == "nominal"):
            return column
    else:
        column = column.mask(column == "")
    codes = sorted({*labels, *column.dropna().unique()})
    spelled = [str(code).removesuffix(".0") for code in codes]
    names = [labels.get(code) or text for code, text in zip(codes, spelled, strict=True)]
    for place in np.flatnonzero(pd.Index(names).duplicated(keep=False)):
        names[place] += f" ({spelled[place]})"
    places = pd.Index(codes, dtype=object).get_indexer(pd.Index(column, dtype=object))
    return pd.Series(pd.Categorical.from_codes(places, pd.Index(names), measure == "ordinal"))


def _mark_a_scale(codes: list[float], *, nominal: bool) -> bool:
    """Whether labelled codes are like 1 and 7, or 0, 5 and 10, and not like 1, 2 and 3."""
    # Negative codes, and those such as 98 or 999, say why there is no answer.
    points = sorted(c for c in codes if c >= 0 and not re.fullmatch(r"9+[5-9]", f"{c:.0f}"))
    if len(points) < 2:
        return not (nominal and len(codes) > 1 and points)
    apart = bool((np.diff(points) > 1).all())
    return apart and not nominal and (len(points) == 2 or points[0] <= 1)


def read_parquet(stream: BinaryIO, options: FileOptions) -> Typed:
    parquet = pq.ParquetFile(stream)
    about, schema = parquet.metadata, parquet.schema_arrow
    check_size(about.num_rows, about.num_columns, transposed=options.transpose)
    unpacked = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
    check_unpacked(packed := stream.seek(0, 2), unpacked)
    nested = [column.name for column in schema if pa.types.is_nested(column.type)]
    # Text stays packed as a dictionary until it is known how much its repeats come to.
    words = [c.name for c in schema if "string" in str(c.type) and c.name not in nested]
    for column in pq.ParquetFile(stream, read_dictionary=words).read(words).columns:
        for part in (chunk for chunk in column.chunks if hasattr(chunk, "dictionary")):
            unpacked += pc.sum(pc.binary_length(part.dictionary).take(part.indices)).as_py() or 0
    check_unpacked(packed, unpacked, swelling=10 * MAX_SWELLING)
    flat = parquet.read([name for name in schema.names if name not in nested] if nested else None)
    frame = flat.to_pandas(date_as_object=False)
    for position, (_, column) in enumerate(frame.items() if options.missing else ()):
        frame.isetitem(position, without_codes(column, options.missing).array)
    for name in nested:
        frame.insert(min(schema.names.index(name), frame.shape[1]), name, np.nan)
    fault = "holds lists or records. Give each value a column of its own"
    return frame, dict.fromkeys(nested, fault)


def read_statistical(kind: str, stream: BinaryIO, options: FileOptions) -> Typed:
    """An SPSS, Stata or SAS file, in which the codes that it declares missing are so."""
    import pyreadstat

    read = partial(getattr(pyreadstat, f"read_{kind}"), encoding=options.encoding)
    about = read(stream, metadataonly=True, **({"user_missing": True} if kind == "sav" else {}))[1]
    check_size(about.number_rows or 0, about.number_columns, transposed=options.transpose)
    width = sum(about.variable_storage_width.values())
    check_unpacked(stream.seek(0, 2), width * (about.number_rows or 0))
    stream.seek(0)
    # pyreadstat's own conversion would drop the days of a duration.
    columns, faults = dict(read(stream, disable_datetime_conversion=True)[0].items()), {}
    for name, storage in about.readstat_variable_types.items():
        column = columns[name] if storage == "string" else pd.to_numeric(columns[name])
        if storage == "float":
            column = without_codes(column.astype("float32"), options.missing).astype(float)
        declared = about.missing_ranges.get(name, [])
        labels = {
            code: label
            for code, label in about.variable_value_labels.get(name, {}).items()
            if not any(span["lo"] <= code <= span["hi"] for span in declared)
        }
        for form, seconds, origin in _TIMES.get(kind, _SAS_TIMES) if storage != "string" else ():
            if re.fullmatch(rf"({form})[\d.]*", about.original_variable_types[name] or ""):
                try:
                    column = as_times(without_codes(column, options.missing), seconds, origin)
                except ValueError as fault:
                    faults[name] = str(fault)
                break
        columns[name] = with_labels(column, labels, options, about.variable_measure.get(name, ""))
    return pd.DataFrame(columns), faults
