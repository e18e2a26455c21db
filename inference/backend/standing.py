"""What the compiler knows of a model: whether it is one of ours, and what fell back to PyTensor."""

import logging
import os
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import pymc as pm

SWITCH = "BAYESMLP_COMPILER"


class CompilerMismatchError(RuntimeError):
    """Our machine code and PyMC disagree, after some of its results were already used."""

    def __str__(self) -> str:
        return (
            f"bayesmlp's compiler and PyMC disagree on {self.args[0]}, so the results cannot be "
            f"trusted. Set the environment variable {SWITCH}=off and run again, and please report "
            "the model."
        )


def switched_off() -> bool:
    """Whether the user has turned our compiler off."""
    value = os.environ.get(SWITCH) or "on"
    if value.lower() not in ("on", "off"):
        raise ValueError(f"The environment variable {SWITCH}={value} must be on or off.")
    return value.lower() == "off"


@dataclass
class Standing:
    """The tests hold a `shipped` model to PyMC. Any other is checked as it runs."""

    shipped: bool = False
    notes: list[str] = field(default_factory=list)

    def note(self, sentence: str) -> None:
        if sentence not in self.notes:
            self.notes.append(sentence)
            logging.getLogger("pymc").info(sentence)  # since a long wait may follow


_declared: WeakKeyDictionary[pm.Model, tuple[int, Standing]] = WeakKeyDictionary()


def declare(model: pm.Model, *, shipped: bool) -> None:
    """Say whether a finished model is one of ours. A variable that is added later undoes this."""
    _declared[model] = len(model.named_vars), Standing(shipped)


def standing_of(model: pm.Model) -> Standing:
    if model not in _declared or _declared[model][0] != len(model.named_vars):
        declare(model, shipped=False)
    return _declared[model][1]


def compiler_notes(model: pm.Model) -> list[str]:
    """A sentence for each reason why some of this model has run on PyTensor's own backend."""
    return list(standing_of(model).notes)
