"""Recognise the columns that name rows instead of describing them."""

import re
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from bayesmlp.labels import quote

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
_DISTINCT = 0.8  # of an identifier's values, which leaves room for a few repeated rows
_FEWEST_GROUPS, _MOST_TREATMENTS = 5, 12
_PLACES = re.compile(
    r"(?i:(cent(er|re)|site|clinic|hospital|school|study|trial|cohort|farm|country)[ ._]?(id|no)?)"
)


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
    return values.nunique() >= _DISTINCT * len(values)


def _counts_rows(numbers: pd.Series) -> bool:
    """Whether whole numbers only rise, or fill a range with few gaps."""
    return numbers.is_monotonic_increasing or numbers.max() - numbers.min() < 1.25 * len(numbers)


def is_distinct_text(column: pd.Series) -> bool:
    """Whether no word occurs twice, so that a model could learn nothing from the column."""
    if column.dtype.kind not in "OU" or isinstance(column.dtype, pd.CategoricalDtype):
        return False
    values = column.dropna()
    return len(values) >= max(10, len(column) / 2) and values.is_unique


def names_groups(name: Hashable, column: pd.Series) -> bool:
    """Whether a column has an identifier's name and repeats, as that of repeated measures does."""
    if not is_id_name(name) or _MEASURED_TOO.fullmatch(str(name)) or _UNNAMED.fullmatch(str(name)):
        return False
    if column.dtype.kind in "Mmb" or (column.dtype.kind == "f" and (column.dropna() % 1).any()):
        return False
    return column.notna().all() and _FEWEST_GROUPS <= column.nunique() < _DISTINCT * len(column)


def is_treatment(name: Hashable, column: pd.Series, groups: int) -> bool:
    """Whether the labels of some nested `groups` are a few that recur, as a split plot's are."""
    return not is_id_name(name) and 1 < column.nunique() <= min(_MOST_TREATMENTS, groups / 2)


def check_groupings(table: Any, names: list[Hashable], X: np.ndarray, y: np.ndarray) -> None:
    """Refuse a guessed grouping that the rows contradict. X and y are encoded, as columns."""
    table = table.to_pandas() if hasattr(table, "to_pandas") else table
    for name in names:
        if (place := _restarts_within(table, name)) is not None:
            raise ValueError(
                f"{quote(name)} looks like an identifier of groups, but its values seem to start "
                f"again in each {quote(place)}. If so, set random_effects='{place}/{name}' "
                f"(--random-effects {place}/{name}). If a value means one group throughout, set "
                f"random_effects={name!r}."
            )
        if _orders_the_groups(table[name], X, y):
            raise ValueError(
                f"{quote(name)} looks like an identifier of groups, and yet the target rises or "
                "falls with its value. If it is a measurement, such as a diameter, give it another "
                f"name or set random_effects=[]. If it names groups, set random_effects={name!r} "
                "(--random-effects)."
            )


def _restarts_within(table: pd.DataFrame, name: Hashable) -> Hashable | None:
    """The column, if any, whose levels each number their own groups.

    A patient's age and sex are then constant only once the identifier is split by that column.
    """
    ids, others = table[name], table.drop(columns=[name])
    others = others.iloc[:, :200].apply(lambda column: pd.factorize(column)[0])
    levels = others.nunique()
    others = others.loc[:, levels > 1]

    def traits(*keys: pd.Series) -> set[Hashable]:
        counts = others.groupby([key.to_numpy() for key in keys]).nunique()
        return set(counts.columns[counts.max() == 1])

    of_ids, found = traits(ids), {}
    for place, column in others.items():
        if place in of_ids or levels[place] > ids.nunique() / 2:
            continue
        gained = set()
        if 2 * pd.MultiIndex.from_arrays([ids, column]).nunique() <= len(table):
            gained = traits(ids, column) - of_ids - traits(column)
        is_place = bool(_PLACES.fullmatch(str(place)))
        if len(gained) > max(1, len(of_ids)) or (is_place and (gained or not of_ids)):
            found[place] = (is_place, len(gained))
    return max(found, key=found.__getitem__, default=None)


def _orders_the_groups(ids: pd.Series, X: np.ndarray, y: np.ndarray) -> bool:
    """Whether the groups' means, beyond what X explains, follow their numbers closely."""
    from scipy import stats

    numbers = pd.to_numeric(ids, errors="coerce")
    if numbers.isna().any() or isinstance(ids.dtype, pd.CategoricalDtype):
        return False
    known = np.column_stack([np.ones(len(y)), X[:, : X.shape[1] if 2 * X.shape[1] < len(y) else 0]])
    residuals = y - known @ np.linalg.lstsq(known, y)[0]
    means = pd.DataFrame(residuals).groupby(numbers.to_numpy(float)).mean()
    for _, own in means.loc[:, means.std() > 1e-9 * y.std(axis=0)].items():
        for test in (stats.pearsonr, stats.spearmanr):
            correlation, chance = test(means.index, own)
            if correlation**2 > 0.5 and chance < 0.005 / means.shape[1]:
                return True
    return False


def check_idle(ids: pd.DataFrame, X: np.ndarray, y: np.ndarray) -> None:
    """Refuse a guessed identifier of numbers that predicts what the features X leave of y."""
    from scipy import stats

    for name, column in ids.items():
        numbers = pd.to_numeric(column, errors="coerce")
        if name is None or _UNNAMED.fullmatch(str(name)) or numbers.isna().any():
            continue
        shares, rows = (stats.rankdata(numbers) - 0.5) / len(y), len(y)
        curves = np.cos(np.pi * shares[:, None] * np.arange(1, min(12, rows // 8) + 1))
        known = np.column_stack([np.ones(rows), X[:, : X.shape[1] if 2 * X.shape[1] < rows else 0]])
        left = rows - known.shape[1] - curves.shape[1]
        if not curves.size or left < 1:
            continue
        before, after = (_squares_left(d, y) for d in (known, np.column_stack([known, curves])))
        gain = 1 - (after + 1e-9 * y.var(axis=0) * rows + 1e-300) / (before + 1e-300)
        if np.any((gain > 0.2) & (stats.beta.sf(gain, curves.shape[1] / 2, left / 2) < 1e-4)):
            raise ValueError(
                f"{quote(name)} looks like an identifier of the rows, and yet it predicts the "
                "target. If it is a measurement, such as a dose or a time, give it another name. "
                "If it only names the rows, make it the index (id_column=, --id) or drop it."
            )


def _squares_left(design: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.sum((y - design @ np.linalg.lstsq(design, y)[0]) ** 2, axis=0)
