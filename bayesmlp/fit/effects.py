"""Average contrasts: how much the prediction changes when one column does."""

import warnings
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from bayesmlp.evaluation.arguments import Table
from bayesmlp.features import TableWarning
from bayesmlp.features.rows import FREED, Rows
from bayesmlp.fit.explaining import average_means, labelled, telling_outputs, with_inputs
from bayesmlp.fit.freeing import Freed, free
from bayesmlp.fit.posterior import tail_probabilities
from bayesmlp.fit.result import Fit
from bayesmlp.labels import quote, quote_some
from bayesmlp.specification.blueprint import Blueprint

_DRAWS, _MOST_LEVELS, _MOST_SUBGROUPS, _KEPT_FITS = 2000, 12, 60, 4
_FREED = (
    "The model was fitted again with a weak prior on each effect, so that it is not shrunk, and "
    "with adjustment for what the other columns predict of that column."
)
_AS_FITTED = "This is the posterior of the model that you chose, whose prior may shrink an effect."


class Effects(NamedTuple):
    """`sample` fits a blueprint as the fit was sampled. Without it, no column is freed.

    The columns that are listed in `together` are freed in one run.
    """

    fit: Fit
    sample: Callable[[Blueprint], Fit] | None
    together: Sequence[Hashable] = ()

    def __call__(
        self,
        column: Hashable,
        values: Sequence | None = None,
        by: Hashable | list[Hashable] | None = None,
        X: Table | None = None,
        prob: float = 0.9,
        compare: bool = False,
    ) -> pd.DataFrame:
        """The change from `values[0]` to each later value, averaged over rows, in each draw."""
        fit, training = self.fit, self.fit.posterior.blueprint.rows
        tail_probabilities(prob)
        given, group, settings = _settings(fit, column, values)
        splits = by if isinstance(by, list) else [] if by is None else [by]
        rows = training if X is None else fit.rows(X)
        levels, subsets, marks = _subgroups(fit, splits, X, rows)
        if compare and len(levels) < 2:
            raise ValueError("compare=True needs `by`, a column with two levels or more.")
        variants = [with_inputs(rows, group, setting) for setting in settings]
        # Each group's own slope is the question only where the groups themselves are asked about.
        own_slopes = any(name in fit.encoder.roles_.groups for name in splits)
        if self.sample:
            used = subsets
            if own_slopes or len(levels) > _MOST_SUBGROUPS or not marks.any():
                _, used, marks = _subgroups(fit, [], X, rows)
            freed = self._freed(column, marks, self.sample)
            fit, observed = freed.fit, None if X is None else rows
            variants = [
                replace(each, extras=each.extras | {FREED: freed.design(observed, each, used)})
                for each in variants
            ]
        posterior = fit.posterior
        most = 500 if posterior.blueprint.reduced else int(np.clip(2e9 // rows.X.size, 400, _DRAWS))
        means = average_means(posterior, variants, subsets, most, own_slopes)
        changes, outputs = telling_outputs(posterior.family, means[:, 1:] - means[:, :1])
        if compare:
            changes = changes[:, :, 1:] - changes[:, :, :1]
        positive = posterior.supported((changes > 0).mean(axis=0))
        summary = np.concatenate([posterior.summary(changes, prob), positive[..., None]], axis=-1)
        index = _index(column, given, splits, levels, compare)
        parts = ["mean", "lower", "upper", "prob_positive"]
        table = labelled(summary.reshape(len(index), -1), index, outputs, parts)
        table.attrs["basis"] = _FREED if self.sample else _AS_FITTED
        return table

    def _freed(
        self, column: Hashable, marks: np.ndarray, sample: Callable[[Blueprint], Fit]
    ) -> Freed:
        columns, kept = tuple(self.together) or (column,), self.fit.freed
        if (key := (columns, marks.tobytes())) not in kept:
            if len(kept) >= _KEPT_FITS:
                del kept[next(iter(kept))]
            kept[key] = free(self.fit, columns, marks, sample)
            run = kept[key].fit.convergence
            if self.fit.convergence.converged and not run.converged:
                message = f"The run for the effect of {quote_some(columns)} says: {run.verdict}"
                warnings.warn(message, ConvergenceWarning, stacklevel=4)
        return kept[key]


def _settings(
    fit: Fit, column: Hashable, values: Sequence | None
) -> tuple[pd.Series, np.ndarray, np.ndarray]:
    """The values to compare, the column's places among the inputs, and those values scaled."""
    fit.encoder.place(column)
    usual = _usual_values(fit.values(column, fit.posterior.blueprint.rows))  # it must have varied
    values = usual if values is None else values
    if isinstance(values, str) or np.ndim(values) != 1 or len(values) < 2:
        raise ValueError(
            f"values={values!r} must list two or more: the first is compared with the rest."
        )
    given = pd.Series(list(values), dtype=object).infer_objects()
    group, settings = fit.setting(column, fit.encoder.setting(column, given))
    if (far := fit.region.beyond(group, settings)).any():
        message = (
            f"{quote_some(given[far])} lies far outside the training values of {quote(column)}"
        )
        warnings.warn(f"{message}, so the effect rests on the prior.", TableWarning, stacklevel=4)
    return given, group, settings


def _index(
    column: Hashable, given: pd.Series, splits: list[Hashable], levels: list[tuple], compare: bool
) -> pd.Index:
    first, *later = map(_shown, given)
    contrasts = [f"{value} vs {first}" for value in later]
    if not splits:
        return pd.Index(contrasts, name=column)
    names: list = [name if name != column else None for name in splits]
    if compare:
        first, *later = (", ".join(map(_shown, level)) for level in levels)
        levels = [(f"{level} vs {first}",) for level in later]
        names = [", ".join(map(str, splits))] if splits[1:] else names
    pairs = [(contrast, *level) for contrast in contrasts for level in levels]
    return pd.MultiIndex.from_tuples(pairs, names=[column, *names])


def _usual_values(column: pd.Series) -> list:
    """Every level, or the quartiles. Where those tie, their value and a usual other one."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        values = list(column.cat.categories)
    else:
        values = column.quantile(
            [0.25, 0.75], "nearest" if column.nunique() == 2 else "linear"
        ).tolist()
        if column.dtype.kind == "f" and column.nunique() > _MOST_LEVELS and values[0] < values[1]:
            digits = 2 - int(np.floor(np.log10(values[1] - values[0])))
            values = [round(value, digits) for value in values]
        if values[0] == values[1] and len(others := column[column != values[0]].dropna()):
            values = sorted([values[0], others.quantile(0.5, "nearest")])
    if len(set(values)) < 2:
        raise ValueError(
            f"{quote(column.name)} was constant in training, so its effect is unknown."
        )
    return values


def _subgroups(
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
    if column.dtype.kind in "iufM" and own.nunique() > _MOST_LEVELS:
        edges = pd.qcut(own, 4, duplicates="drop", retbins=True)[1]
        return pd.cut(column.clip(own.min(), own.max()), edges, include_lowest=True)
    if column.dtype.kind == "f" and not (column.dropna() % 1).any():
        return column.astype("Int64")
    return column


def _shown(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value).removesuffix(" 00:00:00")
