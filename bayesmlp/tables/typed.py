"""Formats whose columns have types of their own: Parquet, SPSS, Stata, SAS and R's .rds."""

import re
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, BinaryIO

import pandas as pd
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bayesmlp.features import cells
from bayesmlp.limits import check_size, check_unpacked
from bayesmlp.tables.options import FileOptions

type Reader = Callable[[BinaryIO, FileOptions], pd.DataFrame]

_R_UNITS = {"secs": "s", "mins": "min", "hours": "h", "days": "D", "weeks": "W"}


def typed_reader(start: bytes) -> Reader | None:
    """The reader of the format that starts with these bytes, if it is one of these."""
    return next((read for mark, read in _READERS.items() if re.match(mark, start, re.DOTALL)), None)


def without_codes(table: Any, options: FileOptions) -> Any:
    """A frame or a column, with the cells missing that hold one of the user's codes for that."""
    if not (codes := options.missing):
        return table
    numbers = pd.Series(cells.parse_numbers(cells.as_text(codes))).dropna()
    return table.mask(table.isin([*codes, *numbers]))


def _labelled(column: pd.Series, labels: dict, options: FileOptions, ordered: bool = False) -> Any:
    """The labels in place of their codes, if every value has one."""
    column = without_codes(column, options)
    if not set(column.dropna()) <= set(labels):
        return column.array
    codes = sorted(labels, key=lambda code: (isinstance(code, str), code))
    return pd.Categorical(column.map(labels), list(dict.fromkeys(map(labels.get, codes))), ordered)


def read_parquet(stream: BinaryIO, options: FileOptions) -> pd.DataFrame:
    parquet = pq.ParquetFile(stream)
    about = parquet.metadata
    size = about.num_rows, about.num_columns
    check_size(*(size[::-1] if options.transpose else size))
    unpacked = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
    check_unpacked(packed := stream.seek(0, 2), unpacked)
    # Text stays packed as a dictionary until it is known how much its repeats come to.
    words = [field.name for field in parquet.schema_arrow if "string" in str(field.type)]
    for column in (
        pq.ParquetFile(stream, read_dictionary=words).read(words).columns if words else []
    ):
        for part in (chunk for chunk in column.chunks if hasattr(chunk, "dictionary")):
            unpacked += pc.sum(pc.binary_length(part.dictionary).take(part.indices)).as_py() or 0
    check_unpacked(10 * packed, unpacked)
    return parquet.read().to_pandas(date_as_object=False)


def _read_statistical(kind: str, stream: BinaryIO, options: FileOptions) -> pd.DataFrame:
    """Declared missing codes become missing, and a column whose values all have labels, those."""
    import pyreadstat

    read = partial(getattr(pyreadstat, f"read_{kind}"), encoding=options.encoding)
    try:
        about = read(stream, metadataonly=True)[1]
        check_size(about.number_rows or 0, about.number_columns)
        width = sum(about.variable_storage_width.values())
        check_unpacked(stream.seek(0, 2), width * (about.number_rows or 0))
        stream.seek(0)
        frame, about = read(stream, dates_as_pandas_datetime=True)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise OSError(error) from None
    for name, labels in about.variable_value_labels.items():
        ordered = about.variable_measure.get(name) == "ordinal"
        frame[name] = _labelled(frame[name], labels, options, ordered)
    return frame


def _read_rds(stream: BinaryIO, options: FileOptions) -> pd.DataFrame:
    import rdata

    def from_haven(values: Any, about: Any) -> Any:
        column, labels = pd.Series(values), about.get("labels")
        column = column.mask(column.isin(about.get("na_values", [])))
        column = column.mask(column.between(*about["na_range"])) if "na_range" in about else column
        labels = {} if labels is None else {c: name for name, c in labels.to_series().items()}
        return _labelled(column, labels, options)

    constructors: Any = {
        **rdata.conversion.DEFAULT_CLASS_MAP,
        "Date": lambda days, _: pd.to_datetime(days, unit="D"),
        "POSIXct": lambda seconds, _: pd.to_datetime(seconds, unit="s", utc=True),
        "difftime": lambda spans, about: pd.to_timedelta(spans, _R_UNITS[about["units"][0]]),
        "haven_labelled": from_haven,
    }
    try:
        with warnings.catch_warnings(action="ignore"):  # of classes that are kept as plain values
            frame = rdata.read_rds(
                stream,
                constructor_dict=constructors,
                default_encoding=options.encoding or "utf-8",
            )
    except (
        NotImplementedError,
        AssertionError,
        IndexError,
        KeyError,
        RuntimeError,
        ValueError,
    ) as error:
        raise OSError(error) from None
    if not isinstance(frame, pd.DataFrame):
        raise ValueError(
            "This R file holds no data frame. Save one with saveRDS(as.data.frame(x))."
        )
    return frame.reset_index(drop=True) if frame.index.dtype.kind in "iu" else frame


_READERS: dict[bytes, Reader] = {
    rb"PAR1\x15": read_parquet,
    rb"\$FL[23]@": partial(_read_statistical, "sav"),
    rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01\x00": partial(_read_statistical, "dta"),
    rb"\x00{12}\xc2\xea\x81\x60": partial(_read_statistical, "sas7bdat"),
    rb"HEADER RECORD\*{7}LIB": partial(_read_statistical, "xport"),
    rb"X\n\x00\x00\x00": _read_rds,
}
