"""What every kind of outcome has."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from bayesmlp.evaluation.arguments import Target
from bayesmlp.families.columns import Columns
from bayesmlp.families.predictions import Predictions, Scale
from bayesmlp.families.scoring import Scoring
from bayesmlp.features.rows import Extras, Rows
from bayesmlp.labels import from_json_labels, to_json_labels

FAMILIES: dict[str, type["Family"]] = {}
"""Every family by its `task`. Defining one lists it here."""


@dataclass(frozen=True)
class Family(ABC):
    """A kind of outcome. An instance holds what was learned of one training target.

    It turns targets into the numbers that a model sees, and back. Its `predictions`, `scoring` and
    `columns` do the other jobs that differ by the kind of outcome.
    """

    names: list[Hashable]

    task: ClassVar[str]
    """Its name on the command line and in saved files."""
    labelled: ClassVar[bool] = False
    """Whether its values are labels: files keep their spelling, and folds are stratified."""
    unordered: ClassVar[bool] = False
    """Whether those labels have no order, so that −999 is one like any other."""
    options: ClassVar[tuple[str, ...]] = ()
    """The estimator's further arguments that `learn` takes."""
    predictions: ClassVar[type[Predictions]]
    scoring: ClassVar[Scoring]
    columns: ClassVar[Columns]

    def __init_subclass__(cls) -> None:
        FAMILIES[cls.task] = cls

    @classmethod
    def options_of(cls, holder: object) -> dict[str, Any]:
        """The `options` that an estimator, or the command line, has set."""
        return {name: own for name in cls.options if (own := getattr(holder, name)) is not None}

    @classmethod
    def model_path(cls) -> Path | None:
        """Its own model file, if `models/templates` cannot join one for it."""
        return None

    @classmethod
    @abstractmethod
    def learn(cls, y: Target, transform: str | None = None, standardize: bool = True) -> Self:
        """Check a training target, and learn how to encode it."""

    @abstractmethod
    def encode(self, y: Target) -> tuple[np.ndarray, np.ndarray]:
        """The model's values, and for each row the log Jacobian: −∞ if y cannot occur."""

    @abstractmethod
    def decode(self, values: np.ndarray) -> np.ndarray:
        """The model's values, with the outputs last, as the user knows them."""

    def extras(self, y: Target) -> dict[str, np.ndarray]:
        """What else y says of each row. A model file asks for each by naming it as an argument."""
        return {}

    def as_measured(self, y: Target) -> Target:
        """A target as every model of this table is scored on it, by density or by probability."""
        return y

    def check_extras(self, y: Target, extras: Extras) -> None:
        """Refuse a target that its rows' other values, such as their trials, rule out."""
        return

    def encode_extras(self, extras: Extras) -> Extras:
        """The values of the columns with a role, as the model sees them."""
        return extras

    def decode_extras(self, extras: Extras) -> Extras:
        return extras

    def scored(self, y: Target, extras: Extras) -> Target:
        """A target as the scores and the baselines take it."""
        return y

    def observed(self, rows: Rows) -> Target:
        """The targets of some `Rows`, as the user would give them."""
        return self.decode(rows.y)

    def remarks(self, y: Target) -> list[str]:
        """What a reader of this target's scores must know."""
        return []

    def doubts(self, y: Target) -> list[str]:
        """Signs, in a training target, that it is of another kind."""
        return []

    @property
    def notes(self) -> list[str]:
        """What was chosen for this target."""
        return []

    def as_columns(self, values: np.ndarray) -> np.ndarray:
        """The model's values as (rows, columns) of numbers, for a rough linear check."""
        if self.levels and self.unordered:
            return 1.0 * (values[:, None] == np.arange(self.levels))[:, :10]
        values = values.reshape(len(values), -1).astype(float)
        return np.sqrt(values) if self.task in ("counts", "binomial", "survival") else values

    @property
    def takes_warp(self) -> bool:
        """Whether the target is a plain number, which a fit may transform."""
        return False

    @property
    def is_standardized(self) -> bool:
        """Whether the model sees a number that was centred and scaled."""
        return False

    @property
    def may_take_log(self) -> bool:
        """Whether the target is positive, and not yet transformed."""
        return False

    @property
    def link_units(self) -> np.ndarray:
        """What 1 on the scale of the model's f(x) is in the units of `coefficients()`."""
        return np.ones(())

    def as_numbers(self, values: np.ndarray) -> np.ndarray:
        """The same as `decode`, except that labels stay codes, which ArviZ needs."""
        return values if self.labelled else self.decode(values)

    @property
    @abstractmethod
    def outputs(self) -> list | None:
        """The labels of a prediction's last axis, if it has one."""

    @property
    def levels(self) -> int | None:
        """How many codes the model's y takes, if it is predicted as their probabilities."""
        return None

    def positive_code(self, positive: object = None) -> int | None:
        """The code of the class whose risk is scored, if there is one."""
        if positive is not None:
            raise ValueError(f"`positive` names a class, and {self.task} has none. Leave it out.")
        return None

    def event(self, positive: object = None) -> str | None:
        """What a risk is the risk of, in words, if this outcome has one."""
        code = self.positive_code(positive)
        return None if code is None else f"{self.names[0]} = {self.decode(np.array(code))}"

    def risk_time(self, time: float | None) -> float | None:
        """The time by which a risk is scored, if risks have one. Refuses a `time` of no use."""
        if time is not None:
            raise ValueError("`time` is for survival. Leave it out.")
        return None

    def predicted(self, time: float | None) -> Scale:
        """The quantity whose averages a difference or a ratio compares."""
        target = "each target" if self.outputs else self.names[0]
        return Scale(f"the mean of {target}", self.predictions.means, self.outputs)

    def probability(self, time: float | None) -> Scale:
        """The one whose averages an odds ratio compares."""
        raise ValueError(
            "An odds ratio needs a probability: of a class, a success, or survival to a `time`."
        )

    def meaning(self) -> str:
        """A clause for the formulas, on what the model's y stands for."""
        return ""

    def to_state(self) -> dict[str, Any]:
        """Plain values for JSON."""
        state = {field.name: getattr(self, field.name) for field in fields(self)}
        return state | {"names": to_json_labels(self.names)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        state = {name: np.array(v) if isinstance(v, list) else v for name, v in state.items()}
        return cls(**state | {"names": list(from_json_labels(state["names"]))})
