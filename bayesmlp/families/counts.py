"""Outcomes that count something."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesmlp.evaluation.arguments import Target
from bayesmlp.families.predictions import CountPredictions, Scale
from bayesmlp.families.regression import Regression
from bayesmlp.families.scoring import CountScoring
from bayesmlp.families.targets import numbers, target_names
from bayesmlp.labels import quote, refuse


@dataclass(frozen=True)
class Counts(Regression):
    """Whole numbers from 0, which the model sees as they are."""

    task = "counts"
    predictions, scoring = CountPredictions, CountScoring()

    @classmethod
    def learn(cls, y: Target, transform: str | None = None, standardize: bool = True) -> Self:
        values = numbers(y)
        if transform or values[0].size > 1:
            raise ValueError("A model of counts takes one target, and no target_transform.")
        (name,) = target_names(y, 1)
        fault = f"The count {quote(name)} is negative or not a whole number"
        remedy = "For a rate or a share, give its count, and its exposure or trials"
        refuse(y, (values < 0) | (values % 1 != 0), fault, remedy)
        return cls([name], np.zeros(()), np.ones(()), log=False, positive=False)

    def encode(self, y: Target) -> tuple[np.ndarray, np.ndarray]:
        values = self.read(y)
        possible = (values >= 0) & (values % 1 == 0)
        return np.where(possible, values, 0).astype(np.int64), np.where(possible, 0.0, -np.inf)

    def doubts(self, y: Target) -> list[str]:
        return []

    def predicted(self, time: float | None) -> Scale:
        return Scale(f"the expected count of {self.names[0]}", self.predictions.means)

    def meaning(self, standardized: bool) -> str:
        return ", with a log link"
