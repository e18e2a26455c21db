"""The rows that an average runs over: their subgroups, and how much each row counts."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from bayesmlp.evaluation.arguments import Table, Target, check_order
from bayesmlp.features.rows import WEIGHTS, Rows
from bayesmlp.features.weights import checked_weights
from bayesmlp.fit.result import Fit

MOST_LEVELS = 12


def as_list(by: Hashable | list[Hashable] | None) -> list[Hashable]:
    return by if isinstance(by, list) else [] if by is None else [by]


def subgroups(
    fit: Fit, splits: list[Hashable], X: Table | None, rows: Rows, counted: np.ndarray | bool = True
) -> tuple[list[tuple], np.ndarray, np.ndarray]:
    """The combinations of levels in the `counted` rows, and the rows and training rows of each."""
    training = fit.posterior.blueprint.rows
    if not splits:
        return [()], np.ones((1, len(rows)), bool), np.ones((1, len(training)), bool)
    columns = [pd.factorize(_levels(fit, name, X, rows), sort=True) for name in splits]
    codes = np.column_stack([own for own, _ in columns])
    given = codes[: len(rows)]
    present = np.unique(given[counted & (given >= 0).all(axis=1)], axis=0)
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
    elif encoder.featureless and name in encoder.roles_.groups:
        labels = [encoder.roles_.values(name, each.extras) for each in (rows, training)]
        column = pd.concat(labels, ignore_index=True)
    else:
        column = pd.concat([fit.values(name, rows), fit.values(name, training)], ignore_index=True)
    own = column[: len(rows)]
    if column.dtype.kind in "iufM" and own.nunique() > MOST_LEVELS:
        edges = pd.qcut(own, 4, duplicates="drop", retbins=True)[1]
        return pd.cut(column.clip(own.min(), own.max()), edges, include_lowest=True)
    if column.dtype.kind == "f" and not (column.dropna() % 1).any():
        return column.astype("Int64")
    return column


def row_weights(
    fit: Fit, X: Table | None, rows: Rows, sample_weight: Target | None
) -> tuple[np.ndarray, str]:
    """The weights of the rows of X, and a clause on them wherever they are in question."""
    if sample_weight is not None:
        if X is None:
            raise ValueError("sample_weight holds the weights of the rows of X. Give X too.")
        check_order(X=X, sample_weight=sample_weight)
        return checked_weights(sample_weight, len(rows)), ", over rows with the given weights"
    if X is None or isinstance(X, Rows) or not fit.recipe.weight_kind:
        return np.ones(len(rows)), ""  # the fit's own rows carry theirs
    if (weights := _training_weights(fit, X, rows)) is not None:
        return weights, ", over rows with their training weights"
    return np.ones(len(rows)), ", over rows that count equally"


def _training_weights(fit: Fit, X: Table, rows: Rows) -> np.ndarray | None:
    """The weights that these rows had in the fit, or None if they are other rows.

    A fit keeps no row labels, so rows are known by their values, and equal rows share their total.
    """
    training = fit.posterior.blueprint.rows
    values = np.vstack([_values(each, list(rows.extras)) for each in (rows, training)])
    kinds = np.unique(values, axis=0, return_inverse=True)[1]
    own, seen, count = kinds[: len(rows)], kinds[len(rows) :], kinds.max() + 1
    totals = np.bincount(seen, training.extras.get(WEIGHTS), count)
    copies = np.bincount(own, minlength=count)
    # Without weights of their own, the training rows were repeated as often as they count.
    originals = np.bincount(seen, minlength=count) if WEIGHTS in training.extras else totals > 0
    is_part = (copies == originals)[own].all()
    is_whole = copies[seen].all() and _has_training_means(fit, X)
    return totals[own] / copies[own] if is_part or is_whole else None


def _values(rows: Rows, extras: list[str]) -> np.ndarray:
    X = rows.X if rows.gaps is None else np.where(rows.gaps > 0, np.inf, rows.X)
    return np.column_stack([X, *(rows.extras[name] for name in extras)])


def _has_training_means(fit: Fit, X: Table) -> bool:
    """Those are of the table as it was given, before rows were repeated or left out."""
    firsts = [group[0] for group in fit.encoder.groups_]
    means, learned = fit.encoder.transform(X).mean(axis=0), fit.encoder.to_state()["fill"]
    return np.allclose(means[firsts], np.take(learned, firsts), rtol=1e-9, atol=1e-12)
