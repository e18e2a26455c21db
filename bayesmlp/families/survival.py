"""Outcomes that are times to an event, some of them right-censored."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from bayesmlp.evaluation.arguments import Target
from bayesmlp.families.base import Family
from bayesmlp.families.columns import SurvivalColumns
from bayesmlp.families.predictions import SurvivalPredictions
from bayesmlp.families.scoring import SurvivalScoring
from bayesmlp.families.targets import times_and_events
from bayesmlp.features.rows import Rows
from bayesmlp.labels import quote


@dataclass(frozen=True)
class Survival(Family):
    """The model sees (time + `offset`) / `scale`. The offset gives events at time 0 their room.

    The risk score is the mean time lost before `horizon`.
    """

    scale: float
    horizon: float
    offset: float = 0.0

    task = "survival"
    predictions, scoring, columns = SurvivalPredictions, SurvivalScoring(), SurvivalColumns()

    @classmethod
    def learn(cls, y: Target, transform: str | None = None, standardize: bool = True) -> Self:
        names, time, event = times_and_events(y)
        if not event.any():
            raise ValueError(
                f"{quote(names[1])} shows no event in any row, so nothing can be learned."
            )
        if not time.any():
            raise ValueError(f"{quote(names[0])} is 0 in every row, so nothing can be learned.")
        first = float(time[time > 0].min())
        horizon = float(f"{max(np.quantile(time, 0.9), first):.2g}")
        return cls(names, float(time.mean()), horizon, 0.0 if time[event > 0].all() else first)

    def _split(self, y: Target) -> tuple[list, np.ndarray, np.ndarray]:
        if isinstance(y, pd.DataFrame) and set(self.names) <= set(y.columns):
            y = y[self.names]
        return times_and_events(y)

    def encode(self, y: Target) -> tuple[np.ndarray, np.ndarray]:
        _, time, event = self._split(y)
        return self.scaled(time), -np.log(self.scale) * event

    def scaled(self, time: np.ndarray) -> np.ndarray:
        """A time as the model sees it."""
        return (time + self.offset) / self.scale

    def extras(self, y: Target) -> dict[str, np.ndarray]:
        return {"event": self._split(y)[2]}

    def decode(self, values: np.ndarray) -> np.ndarray:
        return np.maximum(values * self.scale - self.offset, 0)

    def observed(self, rows: Rows) -> pd.DataFrame:
        columns = self.decode(rows.y), rows.extras["event"] > 0
        return pd.DataFrame(dict(zip(self.names, columns, strict=True)))

    def doubts(self, y: Target) -> list[str]:
        _, time, event = self._split(y)
        return [
            f"{event.sum():,.0f} events, and {len(time) - event.sum():,.0f} censored times. The "
            f"risk score is the mean time lost to the event within the first {self.horizon:g}."
        ]

    @property
    def outputs(self) -> None:
        return None

    def meaning(self, standardized: bool) -> str:
        return f", where y is the time divided by {self.scale:.3g}"
