"""Outcomes that count the successes among some trials."""

from dataclasses import dataclass

import numpy as np

from bayesmlp.evaluation.arguments import Target
from bayesmlp.families.base import Extras
from bayesmlp.families.counts import Counts
from bayesmlp.families.predictions import BinomialPredictions, Scale
from bayesmlp.families.scoring import BinomialScoring
from bayesmlp.labels import quote, refuse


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

    def meaning(self, standardized: bool) -> str:
        return ", with a logit link"
