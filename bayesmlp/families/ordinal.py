"""Outcomes that are ordered classes, such as grades."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesmlp.evaluation.arguments import Target
from bayesmlp.families.classification import Classification
from bayesmlp.families.columns import OrdinalColumns
from bayesmlp.families.predictions import GradePredictions, Scale
from bayesmlp.families.scoring import OrdinalScoring
from bayesmlp.labels import quote, quote_some


@dataclass(frozen=True)
class Ordinal(Classification):
    """`classes` run from the lowest to the highest."""

    task, unordered = "ordinal", False
    predictions, scoring, columns = GradePredictions, OrdinalScoring(), OrdinalColumns()

    @classmethod
    def learn(cls, y: Target, transform: str | None = None, standardize: bool = True) -> Self:
        family, kind = super().learn(y), cls._categorical(y)
        if kind is not None and kind.ordered:
            return family
        if family.classes.dtype.kind not in "biuf":
            raise ValueError(
                f"The order of {quote_some(family.classes.tolist())} in {quote(family.names[0])} "
                "is unknown. Give it with pandas.Categorical(y, categories=[lowest, ..., highest], "
                "ordered=True), or with --order."
            )
        return replace(family, classes=np.sort(family.classes))

    def probability(self, time: float | None) -> Scale:
        if self.levels == 2:
            return self.predicted(time)
        cuts = [f"above {grade}" for grade in self.classes[:-1]]
        return Scale(f"a higher {self.names[0]}", GradePredictions.above, cuts)

    @staticmethod
    def _refuse_quantities(labels: np.ndarray) -> None:
        """Grades such as 2.5 are in order."""
