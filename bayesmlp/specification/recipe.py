"""All that a fit settles before it samples, as plain frozen data."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from bayesmlp.evaluation.arguments import Table
from bayesmlp.families import FAMILIES, Family
from bayesmlp.features import TableEncoder
from bayesmlp.features.codings import Date
from bayesmlp.features.robust import RobustScaler
from bayesmlp.features.rows import MISSING, Rows
from bayesmlp.features.scaling import Scaler
from bayesmlp.labels import quote
from bayesmlp.models.fitting.inputs import NetworkInputs
from bayesmlp.models.fitting.parts import Names, Parts

SEARCHED = "chosen from the training rows"
"""The reason of an option that empirical Bayes has settled."""


@dataclass(frozen=True)
class Recipe:
    """How a table's rows become numbers, and which model they get. `choosing.py` makes it.

    It holds every constant and array that this took, so that a later release builds the same model.
    """

    encoder: TableEncoder
    scaler: Scaler
    family: Family
    options: dict[str, Any]
    """Those of the model. `build` gets the ones that the file's own lines do not settle."""
    parts: Parts = field(default_factory=Parts)
    """What was fitted beforehand."""
    reading: dict[str, Any] = field(default_factory=dict)
    """The options with which the table's file was read."""
    reasons: dict[str, str] = field(default_factory=dict)
    """Why an option has its value, where the user did not give it."""
    remarks: list[str] = field(default_factory=list)
    """What else the user should know of the target and the weights."""
    weight_kind: str | None = None
    """What the rows' weights mean, if they had any."""
    fills_gaps: bool = False
    """Whether a marked training gap got its expected value given its row, or else the mean."""

    def rows(self, X: Table) -> Rows:
        """A user's rows, encoded and scaled, with the mean in their gaps."""
        encoded, gaps = self.encoder.with_gaps(X)
        if gaps is not None and not self.fills_gaps:
            # Such a model learned by itself what a mean beside the mark of a gap stands for.
            gaps[(gaps == MISSING) & self.encoder.marked_] = 0
        extras = self.family.encode_extras(self.encoder.extras(X))
        return Rows(self.scaler.transform(encoded), None, extras, gaps)

    @property
    def days(self) -> np.ndarray:
        """How many days a scaled unit of each input is: 0 unless it is a date, scaled evenly."""
        dates = (np.array(self.encoder.kinds_) == Date.kind)[self.encoder.owners_]
        evenly = not isinstance(self.scaler, RobustScaler)
        return self.scaler.scale_ * (dates & ~self.encoder.indicators_ & evenly)

    @property
    def choices(self) -> list[str]:
        """The notes that change what the numbers mean: the transform, the limits and the roles."""
        return [*self.family.notes, *self.encoder.roles_.notes]

    @property
    def notes(self) -> list[str]:
        """The recipe in sentences."""
        inputs = [self.encoder.columns_[place] for place in self.encoder.owners_]
        notes = list(dict.fromkeys([*self.choices, *self.encoder.notes_, *self.remarks]))
        notes += self.scaler.notes(inputs)
        for reason in dict.fromkeys(self.reasons.values()):
            chosen = [name for name in self.reasons if self.reasons[name] == reason]
            listed = ", ".join(f"{name}={self.options[name]!r}" for name in chosen)
            notes.append(f"Model: {listed}, {reason}.")
        names = self.names([quote(column) for column in inputs])
        return notes + [note for part in self.parts.values() for note in part.notes(names)]

    def names(self, inputs: Sequence[str]) -> Names:
        """For the parts, given a name for each of the table's inputs."""
        given = self.parts.find(NetworkInputs) or NetworkInputs()
        groupings = self.encoder.roles_.names.get("random_effects", [])
        return Names(inputs, given.names(inputs), list(map(quote, groupings)))

    def to_state(self) -> dict[str, Any]:
        """Plain values for JSON: all but the parts, of which it gives the names."""
        return {
            "task": self.family.task,
            "encoder": self.encoder.to_state(),
            "scaler": self.scaler.to_state(),
            "target": self.family.to_state(),
            "options": self.options,
            "derived": list(self.parts),
            "reading": self.reading,
            "reasons": self.reasons,
            "remarks": self.remarks,
            "weight_kind": self.weight_kind,
            "fills_gaps": self.fills_gaps,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], parts: Parts) -> Self:
        scaler = RobustScaler if "warps" in state["scaler"] else Scaler
        return cls(
            TableEncoder.from_state(state["encoder"]),
            scaler.from_state(state["scaler"]),
            FAMILIES[state["task"]].from_state(state["target"]),
            with_tuples(state["options"]),
            parts,
            *(
                state[name]
                for name in ("reading", "reasons", "remarks", "weight_kind", "fills_gaps")
            ),
        )


def with_tuples(options: dict[str, Any]) -> dict[str, Any]:
    """Options from JSON, which turned their tuples into lists."""
    return {name: tuple(v) if isinstance(v, list) else v for name, v in options.items()}
