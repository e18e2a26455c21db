"""Recognise the columns that name rows instead of describing them."""

import re
from collections.abc import Hashable

import numpy as np
import pandas as pd

# What pandas, readr and Spark call a column that had no name.
_UNNAMED = re.compile(r"|Unnamed: ?0(\.\d+)?|\.\.\.1|__index_level_0__|level_0")
_ID_WORDS = re.compile(
    r"(?i:index|idx|row|row[ ._]?(names?|n|no|num|number)|name|no\.?|nr\.?|#|obs|case|key"
    r"|(sample|subject|patient|participant|specimen|record|case)[ ._]?(id|name|no\.?|number)?"
    r"|(.*[ ._-])?(id|uuid|identifier)|id[ ._-].*|rowid)"
    r"|.*[a-z](Id|ID)"
)
# Also the names of quantities: nitric oxide, an observed value, an inner diameter in its unit.
_MEASURED_TOO = re.compile(r"NO|(?i:index|obs|case|key|id[ ._-]+([(\[].*|[cmuµ]?m|in|inch))")


def is_id_name(name: Hashable) -> bool:
    """Whether a column of this name would usually identify rows."""
    return isinstance(name, str) and bool(_UNNAMED.fullmatch(name) or _ID_WORDS.fullmatch(name))


def is_named_id(name: Hashable, column: pd.Series, *, leading: bool) -> bool:
    """Whether both the name and the values say that a column identifies rows.

    `leading` says that it is the first of several columns, where R puts row numbers as "X".
    """
    if name == "X" and leading and column.dtype.kind in "iu":
        return np.array_equal(column, np.arange(1, len(column) + 1))
    if not (isinstance(name, str) and is_id_name(name)) or column.dtype == "category":
        return False
    values = column.dropna().infer_objects()
    if values.empty or values.dtype.kind not in "iufOU":
        return False
    if values.dtype.kind == "f" and (values % 1 != 0).any():
        return False
    if _UNNAMED.fullmatch(name) and values.dtype.kind in "iu":
        return True
    doubtful = _MEASURED_TOO.fullmatch(name) and not (leading and name == "index")  # reset_index
    if doubtful and values.dtype.kind in "iuf" and not _counts_rows(values):
        return False
    # Some slack, for tables in which a few rows are repeated.
    return values.nunique() >= 0.8 * len(values)


def _counts_rows(numbers: pd.Series) -> bool:
    """Whether whole numbers only rise, or fill a range with few gaps."""
    return numbers.is_monotonic_increasing or numbers.max() - numbers.min() < 1.25 * len(numbers)


def is_distinct_text(column: pd.Series) -> bool:
    """Whether no word occurs twice, so that a model could learn nothing from the column."""
    if column.dtype.kind not in "OU" or isinstance(column.dtype, pd.CategoricalDtype):
        return False
    values = column.dropna()
    return len(values) >= max(10, len(column) / 2) and values.is_unique
