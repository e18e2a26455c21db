"""The subgroups of some rows, by the levels of one column or of several."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from bayesmlp.evaluation.arguments import Table
from bayesmlp.features.rows import Rows
from bayesmlp.fit.result import Fit

MOST_LEVELS = 12


def as_list(by: Hashable | list[Hashable] | None) -> list[Hashable]:
    return by if isinstance(by, list) else [] if by is None else [by]


def subgroups(
    fit: Fit, splits: list[Hashable], X: Table | None, rows: Rows
) -> tuple[list[tuple], np.ndarray, np.ndarray]:
    """The combinations of levels that the rows have, and which rows and training rows have each."""
    training = fit.posterior.blueprint.rows
    if not splits:
        return [()], np.ones((1, len(rows)), bool), np.ones((1, len(training)), bool)
    columns = [pd.factorize(_levels(fit, name, X, rows), sort=True) for name in splits]
    codes = np.column_stack([own for own, _ in columns])
    present = np.unique(codes[: len(rows)], axis=0)
    present = present[(present >= 0).all(axis=1)]
    marks = (codes == present[:, None]).all(axis=2)
    levels = [tuple(own[i] for (_, own), i in zip(columns, row, strict=True)) for row in present]
    return levels, marks[:, : len(rows)], marks[:, len(rows) :]


def _levels(fit: Fit, name: Hashable, X: Table | None, rows: Rows) -> pd.Series:
    """A column of the rows, followed by that of the training rows, which may lack it.

    A number with many values is cut at its quartiles.
    """
    training, encoder = fit.posterior.blueprint.rows, fit.encoder
    if isinstance(X, pd.DataFrame) and name in X.columns and name not in encoder.columns_:
        column = X[name].reset_index(drop=True)
        if name in encoder.roles_.groups:
            column = column.astype("category")
        column = column.convert_dtypes().reindex(range(len(rows) + len(training)))
    else:
        column = pd.concat([fit.values(name, rows), fit.values(name, training)], ignore_index=True)
    own = column[: len(rows)]
    if column.dtype.kind in "iufM" and own.nunique() > MOST_LEVELS:
        edges = pd.qcut(own, 4, duplicates="drop", retbins=True)[1]
        return pd.cut(column.clip(own.min(), own.max()), edges, include_lowest=True)
    if column.dtype.kind == "f" and not (column.dropna() % 1).any():
        return column.astype("Int64")
    return column
