"""Formats whose columns have types of their own: Parquet, SPSS, Stata and SAS."""

import re
from collections.abc import Iterable, Mapping
from functools import partial
from typing import BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bayesmlp.features.codings import Label
from bayesmlp.features.outliers import without_codes
from bayesmlp.limits import MAX_SWELLING, check_size, check_unpacked
from bayesmlp.tables.options import FileOptions

# A file's columns, and by name the reasons why some of them cannot be used.
type Typed = tuple[pd.DataFrame, dict[str, str]]

DAY = 86_400
# The display formats that mark times: their names, the seconds in a unit, and the day of zero.
_SAS_DATES = (
    "DATE|DAY|DOWNAME|JUL(DAY|IAN)|MON(NAME|TH|YY)|QTRR?|WEEK(DAT[EX]|DAY|[UVW])|WORDDAT[EX]|YEAR"
    "|YYMON|(MMDDYY|DDMMYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|YYWEEK[UVW]|(IS|E|B)8601DA"
    "|NLDATE[A-Z]*|EURDF(DD|DE|DN|DWN|MN|MY|WDX|WKX)|MINGUO|NENGO"
)
_SAS_MOMENTS = (
    "DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|(IS|E|B)8601D[TNZ]"
    "|NLDATM[A-Z]*|EURDFDT"
)
_SAS_TIMES: list[tuple[str, float, str | None]] = [
    ("TIME(AMPM)?|HHMM|HOUR|MMSS|TOD|(IS|E|B)8601T[MZ]|NLTIM(E|AP)", 1, None),
    (_SAS_MOMENTS, 1, "1960-01-01"),
    (_SAS_DATES, DAY, "1960-01-01"),
]
_TIMES: dict[str, list[tuple[str, float, str | None]]] = {
    "sav": [("[DM]?TIME", 1, None), ("[AEJS]?DATE|DATETIME|YMDHMS|(MO|Q|WK)YR", 1, "1582-10-14")],
    "dta": [
        ("%-?t[cC][Hh][^DdNnYy]*", 0.001, None),
        ("%-?t[cC].*", 0.001, "1960-01-01"),
        ("%-?t?d.*", DAY, "1960-01-01"),
    ],
}
# Stata counts these from 1960: how many a year has, and the months and days in each.
_STATA_PERIODS = {"w": (52, 0, 7), "m": (12, 1, 0), "q": (4, 3, 0), "h": (2, 6, 0)}


def as_times(numbers: pd.Series, seconds: float, origin: str | None) -> pd.Series:
    """Counts of a unit of so many `seconds`, as dates from an `origin`, or else as durations."""
    spans = numbers.to_numpy(float, na_value=np.nan) * seconds
    start = np.datetime64(origin or "5000-01-01", "us")
    first, last = (np.array(["0001", "10000"], start.dtype) - start) / np.timedelta64(1, "s")
    if ((spans < first) | (spans >= last)).any():
        raise ValueError("holds a time outside the years 1 to 9999. Correct it")
    durations = np.round(spans * 1e6).astype("timedelta64[us]")
    return pd.Series(start + durations if origin else durations)


def as_formatted(numbers: pd.Series, kind: str, form: str) -> pd.Series:
    """Dates or durations, if the display format of this `kind` of file shows the numbers so."""
    if kind == "dta" and (period := re.match("%-?t([wmqh])", form)):
        return as_times(_first_days(numbers, *_STATA_PERIODS[period[1]]), DAY, "1960-01-01")
    for pattern, seconds, origin in _TIMES.get(kind, _SAS_TIMES):
        if re.fullmatch(rf"({pattern})[\d.]*", form):
            return as_times(numbers, seconds, origin)
    return numbers


def _first_days(periods: pd.Series, in_a_year: int, months: int, days: int) -> pd.Series:
    """The day on which each of Stata's periods starts, counted from 1960."""
    counts = np.floor(periods.to_numpy(float, na_value=np.nan))
    years, parts = np.divmod(counts.clip(-1e9, 1e9), in_a_year)
    zero = np.datetime64("1960-01")
    starts = (zero + (12 * years + months * parts).astype("timedelta64[M]")).astype("datetime64[D]")
    return pd.Series((starts - zero) / np.timedelta64(1, "D") + days * parts)


def with_labels(
    column: pd.Series, labels: Mapping[float | str, str], options: FileOptions, measure: str = ""
) -> pd.Series:
    """Categories, unless the labels only mark some points of a scale or a count."""
    column = without_codes(column, options.missing)
    if column.dtype.kind in "Mm" or not labels:
        return column
    if column.dtype.kind in "iuf":
        labels = {code: label for code, label in labels.items() if not isinstance(code, str)}
        if _mark_a_scale(column, [float(code) for code in labels], nominal=measure == "nominal"):
            return column
    else:
        column = column.mask(column == "")
    codes = sorted({*labels, *column.dropna().unique()})
    spelled = [str(code).removesuffix(".0") for code in codes]
    names = [labels.get(code) or text for code, text in zip(codes, spelled, strict=True)]
    for place in np.flatnonzero(pd.Index(names).duplicated(keep=False)):
        names[place] += f" ({spelled[place]})"
    if column.dtype.kind in "iuf":
        names = [Label.of(name, code) for name, code in zip(names, codes, strict=True)]
    levels = pd.CategoricalDtype(pd.Index(names, dtype=object), measure == "ordinal")
    places = pd.Index(codes, dtype=object).get_indexer(pd.Index(column, dtype=object))
    return pd.Series(pd.Categorical.from_codes(places, dtype=levels))


def _mark_a_scale(column: pd.Series, codes: list[float], *, nominal: bool) -> bool:
    """Whether the labelled codes are a few points among the column's values, and not their list."""
    points = _answers(codes)
    if len(points) < 2:
        return not (nominal and len(codes) > 1 and points)
    if nominal:
        return False
    unlabelled = _answers(set(column.dropna().unique()) - set(codes))
    apart = bool((np.diff(points) > 1).all())
    between = any(points[0] < value < points[-1] for value in unlabelled)
    ends = apart and between and (len(points) == 2 or points[0] <= 1)
    return ends or len(unlabelled) >= len(points)


def _answers(codes: Iterable[float]) -> list[float]:
    """Negative codes, and those such as 98 or 999, say why there is no answer."""
    return sorted(c for c in codes if c >= 0 and not re.fullmatch(r"9+[5-9]", f"{c:.0f}"))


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
        if storage != "string":
            form = about.original_variable_types[name] or ""
            try:
                column = as_formatted(without_codes(column, options.missing), kind, form)
            except ValueError as fault:
                faults[name] = str(fault)
        columns[name] = with_labels(column, labels, options, about.variable_measure.get(name, ""))
    return pd.DataFrame(columns), faults
