"""R's .rds files. rdata only parses them: its conversion loses the meaning of most classes."""

from typing import BinaryIO

import numpy as np
import pandas as pd
from rdata.conversion import convert_char
from rdata.parser import RObject, parse_data

from bayesmlp.features.outliers import without_codes
from bayesmlp.labels import quote
from bayesmlp.tables.options import FileOptions, option
from bayesmlp.tables.typed import DAY, Typed, as_formatted, as_times, with_labels

_SECONDS = {"secs": 1, "mins": 60, "hours": 3600, "days": DAY, "weeks": 7 * DAY}
_DTYPES = {"INT": "Int32", "LGL": "boolean", "REAL": "float64", "STR": "string"}
# haven leaves months and the like as numbers, with the display format of their source.
_FORMATS = {"format.stata": "dta", "format.spss": "sav", "format.sas": "sas7bdat"}
# Classes that leave the meaning of the values as it is. Hmisc gives "labelled" to any column.
_PLAIN = {"AsIs", "ts", "labelled", "glue", "numeric", "integer", "logical", "character"}


class _Vector:
    """An R object, with the encoding of the text in it that is not marked with one."""

    def __init__(self, node: RObject, encoding: str) -> None:
        self.node, self.encoding = node, encoding
        self.attributes: dict[str, RObject] = {}
        link = self.node.attributes
        while link is not None and link.tag is not None:
            symbol = link.tag.referenced_object or link.tag
            self.attributes[symbol.value.value.decode(self.encoding)], link = link.value

    def attribute(self, name: str) -> list:
        """The values of an attribute, or none."""
        found = self.attributes.get(name)
        return [] if found is None else _Vector(found, self.encoding).values().tolist()

    def values(self) -> pd.Series:
        """The values as they are stored, whatever the class."""
        kind, values = self.node.info.type.name, self.node.value
        if kind not in _DTYPES:
            raise ValueError("holds lists, or other values that a table cannot. Convert it in R")
        if kind == "STR":
            values = [convert_char(cell, default_encoding=self.encoding) for cell in values]
            if any(isinstance(cell, bytes) for cell in values):
                raise ValueError(f"holds text in another encoding. Set {option('encoding')}")
            return pd.Series(values, dtype=_DTYPES[kind])
        stored = pd.Series(np.ma.getdata(values), dtype=_DTYPES[kind])
        # R's NA is a special NaN, which would make NumPy warn.
        return stored.mask(np.ma.getmaskarray(values) | stored.isna())


def read_rds(stream: BinaryIO, options: FileOptions) -> Typed:
    parsed = parse_data(stream.read(), extension=".rds")
    table = _Vector(parsed.object, options.encoding or parsed.extra.encoding or "utf-8")
    if "data.frame" not in table.attribute("class"):
        raise ValueError("It holds no data frame. Save one in R with saveRDS(as.data.frame(x)).")
    rows = table.attribute("row.names")
    # R stores the row numbers 1 to n as NA and -n.
    n_rows = abs(rows[1]) if len(rows) == 2 and rows[0] is pd.NA else len(rows)
    names, columns, faults = table.attribute("names"), {}, {}
    for position, (name, node) in enumerate(zip(names, table.node.value, strict=True)):
        try:
            columns[position] = _column(_Vector(node, table.encoding), n_rows, options)
        except ValueError as fault:
            columns[position], faults[name] = pd.Series(np.full(n_rows, np.nan)), str(fault)
    frame = pd.DataFrame(columns).set_axis(names, axis=1)
    return frame.set_axis(rows) if rows and isinstance(rows[0], str) else frame, faults


def _column(vector: _Vector, n_rows: int, options: FileOptions) -> pd.Series:
    column, classes = vector.values(), vector.attribute("class")
    if "factor" in classes:
        levels = pd.Series(vector.attribute("levels"), dtype=object)
        words = levels.reindex(column.fillna(0).to_numpy(int) - 1)
        column = pd.Series(pd.Categorical(words, levels.dropna().unique(), "ordered" in classes))
    elif "integer64" in classes:  # the bits of an integer, kept in a double
        whole = vector.node.value.view(np.int64)
        column = pd.Series(whole, dtype="Int64").mask(whole == np.iinfo(np.int64).min)
    elif "Date" in classes:
        column = as_times(column, DAY, "1970-01-01")
    elif "POSIXct" in classes:
        column = as_times(column, 1, "1970-01-01").dt.tz_localize("UTC")
    elif "difftime" in classes:
        column = as_times(column, _SECONDS[vector.attribute("units")[0]], None)
    elif "haven_labelled" in classes or ("labelled" in classes and "labels" in vector.attributes):
        return _from_haven(vector, options)
    elif unknown := [name for name in classes if name not in _PLAIN]:
        raise ValueError(f"has the class {quote(unknown[0])}, which is not read. Convert it in R")
    if len(column) != n_rows:
        raise ValueError("is a matrix. Give each of its columns a name of its own in R")
    column = without_codes(column, options.missing)
    for attribute, kind in _FORMATS.items():
        if column.dtype.kind in "if" and (form := vector.attribute(attribute)):
            column = as_formatted(column, kind, form[0])
    return column


def _from_haven(vector: _Vector, options: FileOptions) -> pd.Series:
    """A column that came from SPSS or Stata, with its labels and its codes for missing."""

    def present(values: pd.Series) -> pd.Series:
        values = values.mask(values.isin(vector.attribute("na_values")))
        span = vector.attribute("na_range")
        return values.mask(values.between(*span).fillna(True)) if span else values

    labels = {}
    if "labels" in vector.attributes:
        codes = _Vector(vector.attributes["labels"], vector.encoding)
        named = zip(present(codes.values()), codes.attribute("names"), strict=True)
        labels = {code: name for code, name in named if pd.notna(code)}
    return with_labels(present(vector.values()), labels, options)
