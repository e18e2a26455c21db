"""Outcomes that count something: events, or the successes among some trials."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesmlp.evaluation.arguments import Target
from bayesmlp.families.predictions import BinomialPredictions, CountPredictions, Scale
from bayesmlp.families.regression import Regression
from bayesmlp.families.scoring import BinomialScoring, CountScoring
from bayesmlp.families.targets import numbers, target_names
from bayesmlp.features.rows import Extras
from bayesmlp.labels import quote, refuse


@dataclass(frozen=True)
class Counts(Regression):
    """Whole numbers from 0, which the model sees as they are."""

    task = "counts"
    predictions, scoring = CountPredictions, CountScoring()

    @classmethod
    def learn(
        cls,
        y: Target,
        transform: str | None = None,
        standardize: bool = True,
        bounds: object = None,
    ) -> Self:
        values = numbers(y)
        if transform or bounds is not None or values[0].size > 1:
            raise ValueError(
                "A model of counts takes one target, and no target_transform or bounds."
            )
        (name,) = target_names(y, 1)
        fault = f"The count {quote(name)} is negative or not a whole number"
        remedy = "For a rate or a share, give its count, and its exposure or trials"
        refuse(y, (values < 0) | (values % 1 != 0), fault, remedy)
        return cls([name], np.zeros(()), np.ones(()), log=False, positive=False)

    def encode(self, y: Target) -> tuple[np.ndarray, np.ndarray]:
        values = self.read(numbers(self._in_order(y)))
        possible = (values >= 0) & (values % 1 == 0)
        return np.where(possible, values, 0).astype(np.int64), np.where(possible, 0.0, -np.inf)

    def doubts(self, y: Target) -> list[str]:
        return []

    def predicted(self, time: float | None) -> Scale:
        return Scale(f"the expected count of {self.names[0]}", self.predictions.means)


@dataclass(frozen=True)
class Binomial(Counts):
    """Whole numbers from 0 up to each row's trials."""

    task = "binomial"
    predictions, scoring = BinomialPredictions, BinomialScoring()

    def check_extras(self, y: Target, extras: Extras) -> None:
        if "trials" not in extras:
            raise ValueError(
                "likelihood='binomial' needs `trials` (--trials), the column that holds each "
                "row's number of trials. For one trial a row, use BayesianMLPClassifier."
            )
        fault = f"{quote(self.names[0])} counts more successes than there are trials"
        refuse(y, self.read(y) > extras["trials"], fault, "Give the trials, and not the failures")

    def scored(self, y: Target, extras: Extras) -> np.ndarray:
        """(rows, 2): the successes, and the trials."""
        self.check_extras(y, extras)
        return np.column_stack([self.read(y), extras["trials"]])

    def event(self, positive: object = None) -> str:
        return f"{self.names[0]} in a trial"

    def predicted(self, time: float | None) -> Scale:
        return Scale(f"the probability of {self.event()}", BinomialPredictions.chance)

    probability = predicted
