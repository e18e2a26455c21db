"""Which existing tables an output may replace unasked."""

import re
import warnings
import zipfile
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow.parquet

from bayesmlp.features.cells import unguarded
from bayesmlp.outputs import OutputKind

_PREDICTED = re.compile(
    r"(.*_)?(prediction|lower|upper|risk|baseline)|(.*_)?(probability|share)_.*", re.DOTALL
)


def table_kind(columns: Sequence[str]) -> OutputKind:
    """A table with just these columns or, if they are predictions, any table of predictions."""

    def recognises(path: Path) -> bool:
        found = _header(path)
        return found == list(columns) or (_predictions(columns) and _predictions(found))

    name = "a table of predictions" if _predictions(columns) else "a table with the same columns"
    return OutputKind(name, recognises)


def _predictions(columns: Sequence[str]) -> bool:
    """Whether, after any identifiers, there are the columns of `bayesmlp predict` and no others."""
    first = next((i for i, name in enumerate(columns) if name.endswith("prediction")), len(columns))
    return len(columns[first:]) > 2 and all(map(_PREDICTED.fullmatch, columns[first:]))


def _header(path: Path) -> list[str]:
    """The names in a file that `write_table` could have written, and otherwise none."""
    endings = [ending.lower() for ending in path.suffixes]
    try:
        if endings[-1] == ".parquet":
            return pyarrow.parquet.read_schema(path).names
        if endings[-1] == ".xlsx":
            with warnings.catch_warnings(action="ignore"):
                sheets = pd.read_excel(path, sheet_name=None, nrows=0, engine="openpyxl")
            return list(map(str, sheets["table"].columns)) if list(sheets) == ["table"] else []
        names = pd.read_csv(path, sep="\t" if ".tsv" in endings else ",", nrows=0).columns
        return [unguarded(name) for name in names]
    except (ValueError, OSError, KeyError, EOFError, zipfile.BadZipFile):
        return []
