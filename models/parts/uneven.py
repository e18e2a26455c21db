"""Noise whose log sd is linear in a few inputs, such as a treatment beside genes."""

from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from bayesmlp.models.fitting.building import Build, derived, required
from bayesmlp.models.fitting.declared import Function
from bayesmlp.models.fitting.graphs import shape_of, value_of
from bayesmlp.models.fitting.parts import Names, Part, Question

_MOST_INPUTS = 24
_GAPS_TO_LEARN = 2


@dataclass(frozen=True)
class FollowedInputs(Part):
    """The few `inputs` that a parameter of y follows."""

    inputs: np.ndarray
    centres: np.ndarray
    units: np.ndarray
    limits: np.ndarray

    variable: ClassVar[str]
    """The name of the slopes."""
    subject: ClassVar[str]
    widening: ClassVar[float]
    """How much wider the prior is for the input whose effect is the question."""

    @classmethod
    def usual(cls, function: Function, build: Build) -> Self:
        """Under the sparse prior they are the clinical inputs, and otherwise all, if few."""
        X = value_of(function.inputs)
        if build.calls["sparse"]:
            return cls.among(X, function.given.marks(build.columns.clinical))
        return cls.among(X, np.ones(X.shape[1], bool))

    @classmethod
    def among(cls, X: np.ndarray, *wanted: np.ndarray) -> Self:
        """The inputs of each mask in `wanted` that marks only a few.

        An input's unit is its sd; or half the gap if it has two values, so a rare level is tame.
        """
        varies = np.ptp(X, axis=0) > 0
        few = [marks for marks in wanted if np.sum(marks & varies) <= _MOST_INPUTS]
        places = np.flatnonzero(varies & np.any(few, axis=0))
        own = X[:, places]
        units = np.array([np.ptp(x) / 2 if len(np.unique(x)) == 2 else x.std() for x in own.T])
        limits = np.array([own.min(axis=0), own.max(axis=0)])
        return cls(places, own.mean(axis=0), units, limits)

    @property
    def count(self) -> int:
        return len(self.inputs)

    def standardised(self, X: Tensor) -> Tensor:
        """Beyond the training rows they stay level."""
        within = pt.clip(X[:, self.inputs], *self.limits)
        return (within - self.centres) / self.units

    def _followed(self, names: Names) -> list[str]:
        return [names.network_inputs[place] for place in self.inputs]

    def notes(self, names: Names) -> list[str]:
        listed = ", ".join(dict.fromkeys(self._followed(names)))
        return [f"{self.subject} may vary with {listed}."] if listed else []

    def axis_labels(self, names: Names) -> dict[str, list[str]]:
        return {self.variable: self._followed(names)}

    def freed(self, question: Question) -> Self:
        followed = np.isin(np.arange(len(question.asked)), self.inputs)
        both = self.among(question.X, followed, question.asked)
        widening = np.where(question.asked[both.inputs], self.widening, 1)
        return replace(both, units=both.units / widening)


@dataclass(frozen=True)
class UnevenNoise(FollowedInputs):
    name = "uneven"
    variable = "noise_slopes"
    subject = "The size of the noise"
    widening = 2.5

    def imputed_share(self, missing: np.ndarray) -> np.ndarray | float:
        """The noise follows the mark of a gap, and learns the rest from the rows that have it."""
        return _GAPS_TO_LEARN / (_GAPS_TO_LEARN + missing) if self.count else 1.0


def uneven_factor(f: Tensor, sd: float = 0.8, *, if_few: bool = False) -> Tensor | float:
    """Each row's factor on σ. Its log is a line in k inputs of f, with slopes of sd / √k.

    It follows only a few inputs. Of more, it gives 1 `if_few`, and is otherwise an error.
    """
    build = required("Uneven noise")
    function = build.function_behind(f)
    (count,) = shape_of(function.inputs)
    if count > _MOST_INPUTS and not (if_few or build.calls["sparse"]):
        raise ValueError(
            f"likelihood='uneven' follows at most {_MOST_INPUTS} inputs, and there are "
            f"{count:,}. Leave it out, or use 'heteroscedastic'."
        )
    part = derived(UnevenNoise, partial(UnevenNoise.usual, function, build))
    if not part.count:
        return 1.0
    shape = (part.count, *function.outputs)
    slopes = pm.Normal(part.variable, 0, sd / np.sqrt(part.count), shape=shape)
    return pt.exp(pt.dot(part.standardised(function.inputs), slopes))
