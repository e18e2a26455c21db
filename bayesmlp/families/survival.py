"""Outcomes that are times to an event, some of them right-censored."""

from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesmlp.evaluation.arguments import Target
from bayesmlp.families.base import Family
from bayesmlp.families.columns import SurvivalColumns
from bayesmlp.families.predictions import Scale, SurvivalPredictions
from bayesmlp.families.scoring import SurvivalScoring
from bayesmlp.families.targets import MOST_CAUSES, event_marks, find_status, times_and_status
from bayesmlp.features.codings import Category
from bayesmlp.features.rows import Extras, Rows
from bayesmlp.labels import from_json_labels, quote, quote_some, refuse, to_json_labels


@dataclass(frozen=True)
class Survival(Family):
    """The model sees (time + `offset`) / `scale`. The offset gives events at time 0 their room.

    The risk score is the mean time lost before `horizon`. Where the user named a cause, `statuses`
    lists the value for censoring, then that cause, and then those that compete with it. `mean_time`
    is that of the training rows, as the model sees it.
    """

    scale: float
    horizon: float
    offset: float = 0.0
    statuses: list | None = None
    mean_time: float = 1.0

    task = "survival"
    options = ("cause", "censored", "horizon")
    predictions, scoring, columns = SurvivalPredictions, SurvivalScoring(), SurvivalColumns()

    @classmethod
    def learn(
        cls,
        y: Target,
        transform: str | None = None,
        standardize: bool = True,
        cause: object = None,
        censored: object = None,
        horizon: float | None = None,
    ) -> Self:
        time, table = times_and_status(y)
        names, named = table.columns.tolist(), cause is not None or censored is not None
        statuses = _statuses(table.iloc[:, 1], cause, censored) if named else None
        family = cls(names, 1.0, 1.0, statuses=statuses)
        if not (event := family._split(y)[1]).any():
            raise ValueError(
                f"{quote(names[1])} shows no event in any row, so nothing can be learned."
            )
        if not time.any():
            raise ValueError(f"{quote(names[0])} is 0 in every row, so nothing can be learned.")
        first = float(time[time > 0].min())
        if horizon is None:
            # Rounding up must not pass the time at which a study ends for nearly all.
            usual, late = np.quantile(time, 0.9), np.quantile(time, 0.95, method="higher")
            horizon = min(float(f"{max(usual, first):.2g}"), max(late, first))
        elif not (isinstance(horizon, Real) and 0 < float(horizon) <= time.max()):
            raise ValueError(
                f"horizon={horizon!r} must be a time above 0, and no later than the end of "
                f"follow-up, which is {time.max():g}."
            )
        offset = 0.0 if time[event > 0].all() else first
        mean = float(time.mean())
        scale = mean if standardize else 1.0
        return replace(
            family, scale=scale, horizon=float(horizon), offset=offset, mean_time=mean / scale
        )

    @property
    def causes(self) -> int:
        """How many kinds of event there are."""
        return len(self.statuses) - 1 if self.statuses else 1

    def event(self, positive: object = None) -> str:
        return f"{self.names[1]} = {self.statuses[1]}" if self.statuses else "the event"

    def risk_time(self, time: float | None) -> float:
        if time is not None and not (isinstance(time, Real) and 0 < float(time) < np.inf):
            raise ValueError(f"time={time!r} must be one number above 0, in the target's unit.")
        return self.horizon if time is None else time

    def moment(self, time: float | None) -> str:
        """The time by which a risk is scored, in words."""
        return f"{self.names[0]} = {self.risk_time(time):g}"

    def predicted(self, time: float | None) -> Scale:
        end = self.moment(time)
        if time is None:
            return Scale(f"the time lost to {self.event()} before {end}", SurvivalPredictions.means)
        of, what = SurvivalPredictions.alive, "the probability of outlasting"
        if self.causes > 1:
            of, what = SurvivalPredictions.incidence, f"the incidence of {self.event()} by"
        chance = partial(of, times=np.array([time], float))
        return Scale(f"{what} {end}", lambda *given: chance(*given)[:, 0])

    def probability(self, time: float | None) -> Scale:
        return super().probability(time) if time is None else self.predicted(time)

    def hazard_ratio(self, time: float | None) -> Scale:
        when = ", on average over the events" if time is None else f" up to {self.moment(time)}"
        meaning = f"{'cause-specific ' * (self.causes > 1)}hazard ratio{when}"
        return Scale(meaning, partial(SurvivalPredictions.linear, time=time), ratio=True)

    def restricted_mean(self, time: float | None) -> Scale:
        if self.causes > 1 or time is not None:
            raise ValueError(
                "The restricted mean is for survival with one kind of event. It ends at the "
                "estimator's `horizon`, and takes no `time`."
            )
        meaning = f"difference in restricted mean survival up to {self.moment(time)}"
        return Scale(meaning, SurvivalPredictions.means, link=np.negative)

    def cause_code(self, cause: object) -> int:
        """The model's number for one of them. None is the cause of interest."""
        if cause is None:
            return 1
        events = pd.Series(self.statuses[1:] if self.statuses else [1], name=self.names[1])
        return 1 + events.tolist().index(find_status(events, cause, "cause"))

    def _split(self, y: Target) -> tuple[np.ndarray, np.ndarray]:
        """The times, and the events: 0 for censoring, and otherwise the cause from 1."""
        if isinstance(y, pd.DataFrame) and set(self.names) <= set(y.columns):
            y = y[self.names]
        time, table = times_and_status(y)
        if self.statuses is None:
            return time, event_marks(table.iloc[:, 1])
        codes, values = pd.factorize(table.iloc[:, 1])
        event = Category(self.statuses).find(values.tolist())[codes]
        fault = f"The event {quote(self.names[1])} is none of {quote_some(self.statuses, 9)}"
        refuse(table, event < 0, fault, "Code it as in training")
        return time, event.astype(float)

    def encode(self, y: Target) -> tuple[np.ndarray, np.ndarray]:
        time, event = self._split(y)
        return self.scaled(time), -np.log(self.scale) * (event > 0)

    def scaled(self, time: np.ndarray) -> np.ndarray:
        """A time as the model sees it."""
        return (time + self.offset) / self.scale

    def extras(self, y: Target) -> Extras:
        return {"event": self._split(y)[1]}

    def check_extras(self, y: Target, extras: Extras) -> None:
        if (entry := extras.get("entry")) is not None:
            early = (entry > 0) & (self._split(y)[0] <= entry)
            remedy = "Count both from one origin, and leave out rows that were never followed"
            refuse(y, early, f"The time {quote(self.names[0])} is not after the entry", remedy)

    def encode_extras(self, extras: Extras) -> Extras:
        if (entry := extras.get("entry")) is None:
            return extras
        return extras | {"entry": np.where(entry > 0, self.scaled(entry), 0)}

    def decode_extras(self, extras: Extras) -> Extras:
        return extras | ({"entry": self.decode(extras["entry"])} if "entry" in extras else {})

    def scored(self, y: Target, extras: Extras) -> np.ndarray:
        """(rows, 3): the time, the event, and the entry."""
        time, event = self._split(y)
        self.check_extras(y, extras)
        return np.column_stack([time, event, extras.get("entry", 0 * time)])

    def decode(self, values: np.ndarray) -> np.ndarray:
        return np.maximum(values * self.scale - self.offset, 0)

    def observed(self, rows: Rows) -> pd.DataFrame:
        event = rows.extras["event"].astype(int)
        status = pd.Index(self.statuses)[event] if self.statuses else event > 0
        return pd.DataFrame(dict(zip(self.names, (self.decode(rows.y), status), strict=True)))

    def doubts(self, y: Target) -> list[str]:
        censored, events, *others = np.bincount(self._split(y)[1].astype(int), minlength=2)
        notes = [
            f"{events:,} events, and {censored:,} censored times. The risk score is the mean "
            f"time lost to the event within the first {self.horizon:g}."
        ]
        if others and self.statuses:
            notes.append(
                f"The event is {quote(self.statuses[1])}. {sum(others):,} rows end in "
                f"{quote_some(self.statuses[2:])}, which competes with it and is not censoring."
            )
        return notes

    def to_state(self) -> dict[str, Any]:
        return super().to_state() | {"statuses": self.statuses and to_json_labels(self.statuses)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        family, statuses = super().from_state(state | {"statuses": None}), state.get("statuses")
        return replace(family, statuses=statuses and from_json_labels(statuses).tolist())

    @property
    def outputs(self) -> None:
        return None

    def meaning(self) -> str:
        if self.scale != 1:
            return f", where y is the time divided by {self.scale:.3g}"
        return ", where y is the time" + (f" plus {self.offset:g}" if self.offset else "")


def _statuses(status: pd.Series, cause: object, censored: object) -> list:
    """The value for censoring, the cause of interest, and the other values of the column."""
    values = sorted(status.unique().tolist(), key=str)
    if len(values) > MOST_CAUSES + 1:
        raise ValueError(
            f"{quote(status.name)} holds {quote_some(values)}, and at most {MOST_CAUSES} causes "
            "can compete. Give the time first, and join the rarer causes."
        )
    known = Category(values)
    if alike := known.lookalikes() or [v for i, v in enumerate(values) if known.find([v])[0] != i]:
        raise ValueError(
            f"{quote(status.name)} spells one value in several ways, as in {quote_some(alike)}. "
            "Spell them alike."
        )
    if censored is None and 0 not in values:
        raise ValueError(
            f"{quote(status.name)} holds {quote_some(values)}. Set `censored` (--censored) to the "
            "value that marks a row without any event."
        )
    # A table may well have no censored row, but a mistyped word must not make one more cause.
    none = 0 if censored in (None, 0, "0") else find_status(status, censored, "censored")
    events = [value for value in values if value != none]
    if cause is None and len(events) != 1:
        raise ValueError(f"Set `cause` (--cause) to the one of {quote_some(events)} to predict.")
    wanted = events[0] if cause is None else find_status(status, cause, "cause")
    if wanted == none:
        raise ValueError(f"cause={cause!r} is the value for censoring. Name an event.")
    return [none, wanted, *(value for value in events if value != wanted)]
