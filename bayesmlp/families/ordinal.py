"""Outcomes that are ordered classes, such as grades."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesmlp.families.classification import Classification
from bayesmlp.labels import quote, quote_some


@dataclass(frozen=True)
class Ordinal(Classification):
    """`classes` run from the lowest to the highest."""

    task = "ordinal"
    likelihoods = ("ordinal",)

    @classmethod
    def learn(cls, y: Any, transform: str | None = None, standardize: bool = True) -> Self:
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

    @classmethod
    def baselines(cls, candidates: Collection[Any], seed: int) -> dict[str, Any]:
        from bayesmlp.evaluation.baselines.classical import ProportionalOdds

        return super().baselines(candidates, seed) | {"proportional odds": ProportionalOdds()}

    @classmethod
    def scores(cls, model: Any, X: Any, y: Any, y_train: Any) -> dict[str, float]:
        from bayesmlp.evaluation.outcome_metrics import ranked_probability_score

        # Another model's columns may be in alphabetical order.
        classes = cls.learn(y_train).classes
        proba = model.predict_proba(X)[:, pd.Index(model.classes_).get_indexer(pd.Index(classes))]
        return {"rps": ranked_probability_score(y, proba, classes)} | super().scores(
            model, X, y, y_train
        )

    @classmethod
    def shown(cls, scores: Collection[str]) -> list[str]:
        return ["rps", "log_loss", "accuracy"]

    def report_parts(self) -> Any:
        from bayesmlp.evaluation.report.classification import OrdinalParts

        return OrdinalParts(self.classes)

    @classmethod
    def from_table(cls, y: pd.DataFrame) -> pd.Series:
        column = y.iloc[:, 0]
        if y.shape[1] == 1 and (
            column.dtype.kind == "f" or getattr(column.dtype, "ordered", False)
        ):
            return column
        return super().from_table(y)
