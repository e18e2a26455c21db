"""Average contrasts: how much the prediction changes when one column does."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from bayesmlp.features import TableWarning
from bayesmlp.fit.explaining import average_means, labelled, telling_outputs
from bayesmlp.fit.result import Fit
from bayesmlp.labels import quote, quote_some

_DRAWS, _MOST_LEVELS = 2000, 12


def effect(fit: Fit, column: Any, values: Any, by: Any, X: Any, prob: float) -> pd.DataFrame:
    """The change from `values[0]` to each later value, averaged over rows, in each draw."""
    posterior = fit.posterior
    training = posterior.blueprint.rows
    if values is None:
        values = _usual_values(fit.encoder.values(column, fit.scaler.inverse_transform(training.X)))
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
        warnings.warn(f"{message}, so the effect rests on the prior.", TableWarning, stacklevel=3)
    rows = training if X is None else fit.rows(X)
    codes, levels = np.zeros(len(rows)), [None]
    if by is not None:
        codes, levels = pd.factorize(_subgroups(fit, by, X, rows), sort=True)
    subsets = codes == np.arange(len(levels))[:, None]
    most = (
        int(np.clip(2e9 // rows.X.size, 400, _DRAWS)) if posterior.blueprint.basis is None else 500
    )
    means = average_means(posterior, rows, group, settings, subsets, most)
    changes, outputs = telling_outputs(posterior.family, means[:, 1:] - means[:, :1])
    positive = posterior.supported((changes > 0).mean(axis=0))
    summary = np.concatenate([posterior.summary(changes, prob), positive[..., None]], axis=-1)
    first, *later = map(_shown, given)
    index = pd.Index([f"{value} vs {first}" for value in later], name=column)
    if by is not None:
        index = pd.MultiIndex.from_product(
            [index, list(levels)], names=[column, by if by != column else None]
        )
    table = summary.reshape(len(index), -1)
    return labelled(table, index, outputs, ["mean", "lower", "upper", "prob_positive"])


def _usual_values(column: pd.Series) -> list[Any]:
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


def _subgroups(fit: Fit, by: Any, X: Any, rows: Any) -> pd.Series:
    """Each row's level of `by`. A number with many values is cut at its quartiles."""
    if isinstance(X, pd.DataFrame) and by in X.columns:
        column = X[by]
    elif by in fit.encoder.roles_.columns:
        column = fit.encoder.roles_.values(by, rows.extras)
    else:
        column = fit.encoder.values(by, fit.scaler.inverse_transform(rows.X))
    if column.dtype.kind == "f" and not (column.dropna() % 1).any():
        column = column.astype("Int64") if column.nunique() <= _MOST_LEVELS else column
    if column.dtype.kind in "iufM" and column.nunique() > _MOST_LEVELS:
        return pd.qcut(column, 4, duplicates="drop")
    return column


def _shown(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value).removesuffix(" 00:00:00")
