"""Each kind of outcome in the command line's tables: its target columns, and its predictions."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesmlp.evaluation.censoring import split_limits
from bayesmlp.features.cells import WORDS
from bayesmlp.features.codings import Category
from bayesmlp.labels import quote, quote_some

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator


class Columns:
    """For numbers. The other kinds of outcome replace what differs."""

    def target(self, y: pd.DataFrame) -> pd.Series | pd.DataFrame:
        """A file's target columns as a training target."""
        for name, column in y.items():
            if column.dtype.kind not in "biuf" and not split_limits(column)[1].any():
                raise ValueError(
                    f"The target {quote(name)} holds {quote(column.iloc[0])}, and regression needs "
                    "numbers. For labels, give one target and --task classification."
                )
        return (y if split_limits(y)[1].any() else y.astype(float)).squeeze(axis=1)

    def new_target(self, model: BaseEstimator, y: pd.DataFrame) -> pd.Series | pd.DataFrame:
        """The same for the targets of new rows."""
        return self.target(y)

    def predictions(
        self, model: BaseEstimator, X: pd.DataFrame, prob: float | None
    ) -> pd.DataFrame:
        """What `bayesmlp predict` writes."""
        means = model.predict(X).reshape(len(X), -1)
        bounds = model.predict_interval(X, prob=prob or 0.9).reshape(len(X), -1, 2)
        columns = {}
        for output, name in enumerate(model.target_names_):
            prefix = f"{name}_" if means.shape[1] > 1 else ""
            columns[f"{prefix}prediction"] = means[:, output]
            columns[f"{prefix}lower"], columns[f"{prefix}upper"] = bounds[:, output].T
        return pd.DataFrame(columns, index=X.index)


class ClassColumns(Columns):
    def target(self, y: pd.DataFrame) -> pd.Series:
        if y.shape[1] > 1:
            raise ValueError("Classification takes one target. Fit a model for each.")
        labels = pd.Series(y.iloc[:, 0].tolist(), index=y.index, name=y.columns[0])
        if labels.dtype.kind == "f":
            return labels.astype(np.int64 if (labels % 1 == 0).all() else WORDS)
        if alike := Category(labels.unique().tolist()).lookalikes():
            raise ValueError(
                f"The target {quote(labels.name)} holds {quote_some(alike)}, which look like one "
                "class. Spell them alike, or more differently."
            )
        kind = y.dtypes.iloc[0]  # a file's own order of its labels says which is the event
        return labels.astype(kind) if isinstance(kind, pd.CategoricalDtype) else labels

    def new_target(self, model: BaseEstimator, y: pd.DataFrame) -> pd.Series:
        codes, values = pd.factorize(y.iloc[:, 0])
        found = Category(model.classes_.tolist()).find(values.tolist())
        if (found < 0).any():
            raise ValueError(
                f"The target {quote(y.columns[0])} holds {quote_some(values[found < 0])}, but the "
                f"model's classes are {quote_some(model.classes_.tolist())}. Leave such rows out."
            )
        return pd.Series(model.classes_[found[codes]], index=y.index, name=y.columns[0])

    def predictions(
        self, model: BaseEstimator, X: pd.DataFrame, prob: float | None
    ) -> pd.DataFrame:
        if prob is not None:
            raise ValueError(
                "--prob sets a regression's intervals, and this model is a classifier."
            )
        probabilities, labels = model._predict(X), model._labels_by_code  # grades stay in order
        names = [f"probability_{label}" for label in labels]
        table = pd.DataFrame(probabilities, index=X.index, columns=names)
        table.insert(0, "prediction", labels[probabilities.argmax(axis=1)])
        return table


class OrdinalColumns(ClassColumns):
    def target(self, y: pd.DataFrame) -> pd.Series:
        column = y.iloc[:, 0]
        in_order = column.dtype.kind == "f" or getattr(column.dtype, "ordered", False)
        return column if in_order and y.shape[1] == 1 else super().target(y)


class SurvivalColumns(Columns):
    def target(self, y: pd.DataFrame) -> pd.DataFrame:
        if y.shape[1] != 2:
            raise ValueError("Survival takes one --target, the time, and one --event.")
        return y

    def predictions(
        self, model: BaseEstimator, X: pd.DataFrame, prob: float | None
    ) -> pd.DataFrame:
        tail = (1 - (prob or 0.9)) / 2
        times = model.predict_quantiles(X, [0.5, tail, 1 - tail])
        table = pd.DataFrame(times, X.index, ["prediction", "lower", "upper"])
        return table.assign(risk=model.predict(X))
