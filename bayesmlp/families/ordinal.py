"""Outcomes that are ordered classes, such as grades."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from bayesmlp.evaluation.arguments import Target
from bayesmlp.families.classification import Classification
from bayesmlp.families.columns import OrdinalColumns
from bayesmlp.families.predictions import GradePredictions
from bayesmlp.families.scoring import OrdinalScoring
from bayesmlp.labels import quote, quote_some


@dataclass(frozen=True)
class Ordinal(Classification):
    """`classes` run from the lowest to the highest."""

    task, unordered = "ordinal", False
    predictions, scoring, columns = GradePredictions, OrdinalScoring(), OrdinalColumns()

    @classmethod
    def learn(cls, y: Target, transform: str | None = None, standardize: bool = True) -> Self:
        y = y.iloc[:, 0] if isinstance(y, pd.DataFrame) and y.shape[1] == 1 else y
        family, kind = super().learn(y), getattr(y, "dtype", None)
        if isinstance(kind, pd.CategoricalDtype) and kind.ordered:
            order = np.argsort(kind.categories.get_indexer(pd.Index(family.classes)))
            return replace(family, classes=family.classes[order])
        if family.classes.dtype.kind not in "biuf":
            raise ValueError(
                f"The order of {quote_some(family.classes.tolist())} in {quote(family.names[0])} "
                "is unknown. Give it with pandas.Categorical(y, categories=[lowest, ..., highest], "
                "ordered=True), or with --order."
            )
        return family

    @staticmethod
    def _refuse_quantities(labels: np.ndarray) -> None:
        """Grades such as 2.5 are in order."""
