"""Noise whose log sd is linear in a few inputs, such as a treatment beside genes."""

from typing import ClassVar, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from bayesmlp.models.fitting.building import current, derived
from bayesmlp.models.fitting.graphs import value_of
from bayesmlp.models.fitting.inputs import NetworkInputs
from bayesmlp.models.fitting.parts import Arrays, Names, Part, Question
from bayesmlp.models.parts.network import Network

_MOST_INPUTS = 24
_GAPS_TO_LEARN = 2


class FollowedInputs(Part):
    """The few `inputs` that a parameter of y follows, with their centres, units and limits."""

    variable: ClassVar[str]
    """The name of the slopes."""
    subject: ClassVar[str]
    widening: ClassVar[float]
    """How much wider the prior is for the input whose effect is the question."""

    @staticmethod
    def usual(inputs: Tensor) -> Arrays:
        """Under the sparse prior they are the clinical inputs, and otherwise all, if few."""
        X = value_of(inputs)
        if (build := current()) and build.calls["sparse"]:
            return _arrays(X, NetworkInputs.behind(inputs).marks(build.columns.clinical))
        return _arrays(X, np.ones(X.shape[1], bool))

    @property
    def count(self) -> int:
        return len(self.arrays["inputs"])

    def standardised(self, X: Tensor) -> Tensor:
        """Beyond the training rows they stay level."""
        within = pt.clip(X[:, self.arrays["inputs"]], *self.arrays["limits"])
        return (within - self.arrays["centres"]) / self.arrays["units"]

    def _followed(self, names: Names) -> list[str]:
        return [names.network_inputs[place] for place in self.arrays["inputs"]]

    def notes(self, names: Names) -> list[str]:
        listed = ", ".join(dict.fromkeys(self._followed(names)))
        return [f"{self.subject} may vary with {listed}."] if listed else []

    def labels(self, names: Names) -> dict[str, list[str]]:
        return {self.variable: self._followed(names)}

    def freed(self, question: Question) -> Self:
        followed = np.isin(np.arange(len(question.asked)), self.arrays["inputs"])
        arrays = _arrays(question.X, followed, question.asked)
        arrays["units"] /= np.where(question.asked[arrays["inputs"]], self.widening, 1)
        return type(self)(arrays)


class UnevenNoise(FollowedInputs):
    name, variable, subject, widening = "uneven", "noise_slopes", "The size of the noise", 2.5

    def imputed_share(self, missing: np.ndarray) -> np.ndarray | float:
        """The noise follows the mark of a gap, and learns the rest from the rows that have it."""
        return _GAPS_TO_LEARN / (_GAPS_TO_LEARN + missing) if self.count else 1.0


def uneven_factor(network: Network) -> Tensor | float:
    """Each row's factor on σ."""
    part = UnevenNoise(derived(UnevenNoise.name, lambda: _usual_noise(network.inputs)))
    if not part.count:
        return 1.0
    shape = (part.count, *network.outputs)
    slopes = pm.Normal(part.variable, 0, 0.8 / np.sqrt(part.count), shape=shape)
    return pt.exp(pt.dot(part.standardised(network.inputs), slopes))


def _usual_noise(inputs: Tensor) -> Arrays:
    count, build = value_of(inputs).shape[1], current()
    if count > _MOST_INPUTS and not (build and build.calls["sparse"]):
        raise ValueError(
            f"likelihood='uneven' follows at most {_MOST_INPUTS} inputs, and there are "
            f"{count:,}. Leave it out, or use 'heteroscedastic'."
        )
    return UnevenNoise.usual(inputs)


def _arrays(X: np.ndarray, *wanted: np.ndarray) -> Arrays:
    """For the inputs of each mask in `wanted` that marks only a few.

    An input's unit is its sd; or half the gap if it has two values, so that a rare level is tame.
    """
    varies = np.ptp(X, axis=0) > 0
    few = [marks for marks in wanted if np.sum(marks & varies) <= _MOST_INPUTS]
    places = np.flatnonzero(varies & np.any(few, axis=0))
    own = X[:, places]
    return {
        "inputs": places,
        "centres": own.mean(axis=0),
        "units": np.array([np.ptp(x) / 2 if len(np.unique(x)) == 2 else x.std() for x in own.T]),
        "limits": np.array([own.min(axis=0), own.max(axis=0)]),
    }
