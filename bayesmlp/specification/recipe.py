"""All that a fit settles before it samples, as plain frozen data."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from bayesmlp.evaluation.arguments import Table
from bayesmlp.families import FAMILIES, Family
from bayesmlp.features import TableEncoder
from bayesmlp.features.robust import RobustScaler
from bayesmlp.features.rows import MISSING, Rows
from bayesmlp.features.scaling import Scaler
from bayesmlp.labels import quote
from bayesmlp.models.parts.derived import Arrays


@dataclass(frozen=True)
class Recipe:
    """How a table's rows become numbers, and which model they get. `choosing.py` makes it.

    It holds every constant and array that this took, so that a later release builds the same model.
    """

    encoder: TableEncoder
    scaler: Scaler
    family: Family
    options: dict[str, Any]
    """The arguments of the model file's `build`."""
    derived: dict[str, Arrays] = field(default_factory=dict)
    """What the model's parts derived from the rows."""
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
    def notes(self) -> list[str]:
        """The recipe in sentences."""
        inputs = [self.encoder.columns_[place] for place in self.encoder.owners_]
        notes = [*self.encoder.notes_, *self.remarks, *self.family.notes]
        notes += self.scaler.notes(inputs)
        for reason in dict.fromkeys(self.reasons.values()):
            names = [name for name in self.reasons if self.reasons[name] == reason]
            listed = ", ".join(f"{name}={self.options[name]!r}" for name in names)
            notes.append(f"Model: {listed}, {reason}.")
        groupings = self.encoder.roles_.names.get("random_effects", [])
        if slopes := self.derived.get("slopes"):
            pairs = zip(slopes["inputs"], slopes["groupings"], strict=True)
            listed = ", ".join(
                dict.fromkeys(f"{quote(inputs[i])} by {quote(groupings[g])}" for i, g in pairs)
            )
            notes.append(f"Random slopes: {listed}.")
        if (uneven := self.derived.get("uneven")) and len(uneven["inputs"]):
            listed = ", ".join(dict.fromkeys(quote(inputs[place]) for place in uneven["inputs"]))
            notes.append(f"The size of the noise may vary with {listed}.")
        return notes + self._fitted_beforehand()

    def _fitted_beforehand(self) -> list[str]:
        notes = []
        if layer := self.derived.get("layer"):
            notes.append(
                "Fitted beforehand, by their evidence: the scales of the columns and of the layer, "
                f"which has {len(layer['centres']):,} rows as its centres. The weights are sampled."
            )
        if noise := self.derived.get("noise"):
            lowest, highest = np.exp(noise["spread_limits"].T / 2)
            ratio, degrees = (highest / lowest).max(), noise["degrees"]
            size = f"varies up to {ratio:.1f}-fold with the inputs" if ratio > 1.5 else "is even"
            tails = f"heavy tails, a t with ν = {degrees:g}" if degrees < np.inf else "Normal tails"
            notes.append(
                f"Fitted to left-out rows: the noise {size}, and has {tails}. Its level is sampled."
            )
            if (draws := len(noise["pulls"]) - 1) > 0:
                notes.append(f"Rows are few, so predictions mix {draws} draws of the scales.")
        return notes

    def to_state(self) -> dict[str, Any]:
        """Plain values for JSON: all but the derived arrays, of which it gives the names."""
        return {
            "task": self.family.task,
            "encoder": self.encoder.to_state(),
            "scaler": self.scaler.to_state(),
            "target": self.family.to_state(),
            "options": self.options,
            "derived": list(self.derived),
            "reading": self.reading,
            "reasons": self.reasons,
            "remarks": self.remarks,
            "weight_kind": self.weight_kind,
            "fills_gaps": self.fills_gaps,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], derived: dict[str, Arrays]) -> Self:
        scaler = RobustScaler if "warps" in state["scaler"] else Scaler
        return cls(
            TableEncoder.from_state(state["encoder"]),
            scaler.from_state(state["scaler"]),
            FAMILIES[state["task"]].from_state(state["target"]),
            with_tuples(state["options"]),
            derived,
            *(
                state[name]
                for name in ("reading", "reasons", "remarks", "weight_kind", "fills_gaps")
            ),
        )


def with_tuples(options: dict[str, Any]) -> dict[str, Any]:
    """Options from JSON, which turned their tuples into lists."""
    return {name: tuple(v) if isinstance(v, list) else v for name, v in options.items()}
