"""The parts of a model that are settled before sampling, such as the scales of a kernel.

A fit keeps them in its recipe, and hands them back whenever it builds the model again. So a saved
model depends neither on a later release's constants nor on the signs that a machine gives an SVD.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Self

import numpy as np
import pymc as pm

from bayesmlp.models.fitting.packing import Arrays, packed, unpacked

_KINDS: dict[str, type["Part"]] = {}


class Names(NamedTuple):
    """The user's names for the table's inputs and the network's, and for the groupings."""

    inputs: Sequence[str]
    network_inputs: Sequence[str]
    groupings: Sequence[str]


class Guess(NamedTuple):
    """A variable's rough posterior, on the scale that samplers use. Chains start from it.

    Weights that are `independent` are also nearly Normal.
    """

    mean: np.ndarray
    sd: np.ndarray
    independent: bool = False


class Question(NamedTuple):
    """The network's training rows, the inputs whose effect is `asked`, and the terms for them."""

    X: np.ndarray
    y: np.ndarray
    asked: np.ndarray
    terms: np.ndarray


@dataclass(frozen=True)
class Part:
    """A subclass is a dataclass, whose fields a saved file holds. See `packing.py`."""

    name: ClassVar[str]
    of_targets: ClassVar[bool] = False
    """Whether it is fitted to the targets, so that a fold must fit its own."""

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            _KINDS[cls.name] = cls

    @property
    def arrays(self) -> Arrays:
        return packed(self)

    def notes(self, names: Names) -> list[str]:
        """What the user should know of it."""
        return []

    def axis_labels(self, names: Names) -> Mapping[str, Sequence[str]]:
        """By a variable's name, the labels of its first axis."""
        return {}

    def guesses(self, model: pm.Model) -> dict[str, Guess]:
        """By their names, where the chains may start some of the finished model's variables."""
        return {}

    def freed(self, question: Question) -> Self:
        """The same part in the model that has the further terms of an effect."""
        return self

    def imputed_share(self, missing: np.ndarray) -> np.ndarray | float:
        """How much of the variance of an imputed cell it leaves to the imputations.

        `missing` counts each input's missing cells in training.
        """
        return 1.0


@dataclass(frozen=True, kw_only=True)
class NetworkPart(Part):
    """What a prior has fitted for f(x). The defaults are those of a finite network."""

    scale: float = 1.0
    """The unit of f(x) in which weak priors are stated."""
    guess: dict[str, np.ndarray] = field(default_factory=dict)
    """By name, the rough posterior mean and sd of the model's other variables."""

    kind: ClassVar[str] = ""
    """What a title calls such a model."""

    def guesses(self, model: pm.Model) -> dict[str, Guess]:
        return {name: Guess(mean, sd) for name, (mean, sd) in self.guess.items()}

    @property
    def dates(self) -> np.ndarray:
        """The network's inputs along which it can tell a trend from wandering, if any."""
        return np.zeros(0, bool)

    def view(self, X: np.ndarray) -> np.ndarray:
        """The table's inputs on the scales on which the prior sees them."""
        return X

    def unseen(self, X: np.ndarray) -> np.ndarray:
        """Marks the rows that have a level of the prior's own that training lacked."""
        return np.zeros(len(X), bool)

    def formula(self, inputs: int, outputs: int) -> str | None:
        """The network in one line, unless its layers say it all."""
        return None


class Parts(dict[str, Part]):
    """By name. Where a file asks for a part twice, the second name ends in _2."""

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Arrays]) -> Self:
        kinds = {key: _KINDS[re.sub(r"_\d+$", "", key)] for key in arrays}
        return cls({key: unpacked(kind, arrays[key]) for key, kind in kinds.items()})

    def find[Kind: Part](self, kind: type[Kind]) -> Kind | None:
        return next((part for part in self.values() if isinstance(part, kind)), None)

    @property
    def network(self) -> NetworkPart:
        return self.find(NetworkPart) or NetworkPart()

    @property
    def of_targets(self) -> bool:
        return any(part.of_targets for part in self.values())

    @property
    def has_one_network(self) -> bool:
        return "inputs_2" not in self

    def without_targets(self) -> Self:
        """Those that a fold can keep."""
        return type(self)({key: part for key, part in self.items() if not part.of_targets})

    def freed(self, question: Question) -> Self:
        """Of several networks, the first takes the terms as they are."""
        alone = self.has_one_network
        return type(self)({key: own.freed(question) if alone else own for key, own in self.items()})
