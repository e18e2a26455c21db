"""Noise whose log sd is linear in a few inputs, such as a treatment beside genes."""

from typing import Self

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
_ASKED = 2.5  # how much wider the prior is for the input whose effect is the question
_GAPS_TO_LEARN = 2


def uneven_factor(network: Network) -> Tensor | float:
    """Each row's factor on σ. Beyond the training rows it stays level."""
    X = network.inputs
    arrays = derived(UnevenNoise.name, lambda: _usual_arrays(X))
    if not len(places := arrays["inputs"]):
        return 1.0
    shape = (len(places), *network.outputs)
    slopes = pm.Normal("noise_slopes", 0, 0.8 / np.sqrt(len(places)), shape=shape)
    within = pt.clip(X[:, places], *arrays["limits"])
    return pt.exp(pt.dot((within - arrays["centres"]) / arrays["units"], slopes))


class UnevenNoise(Part):
    """The `inputs` that the noise follows, with their centres, units and limits."""

    name = "uneven"

    def _followed(self, names: Names) -> list[str]:
        return [names.network_inputs[place] for place in self.arrays["inputs"]]

    def notes(self, names: Names) -> list[str]:
        listed = ", ".join(dict.fromkeys(self._followed(names)))
        return [f"The size of the noise may vary with {listed}."] if listed else []

    def labels(self, names: Names) -> dict[str, list[str]]:
        return {"noise_slopes": self._followed(names)}

    def freed(self, question: Question) -> Self:
        followed = np.isin(np.arange(len(question.asked)), self.arrays["inputs"])
        arrays = _arrays(question.X, followed, question.asked)
        arrays["units"] /= np.where(question.asked[arrays["inputs"]], _ASKED, 1)
        return type(self)(arrays)

    def imputed_share(self, missing: np.ndarray) -> np.ndarray | float:
        """The noise follows the mark of a gap, and learns the rest from the rows that have it."""
        return _GAPS_TO_LEARN / (_GAPS_TO_LEARN + missing) if len(self.arrays["inputs"]) else 1.0


def _usual_arrays(inputs: Tensor) -> Arrays:
    """Under the sparse prior the noise follows the clinical inputs, and otherwise all."""
    X = value_of(inputs)
    if (build := current()) and build.calls["sparse"]:
        return _arrays(X, NetworkInputs.behind(inputs).marks(build.columns.clinical))
    if X.shape[1] > _MOST_INPUTS:
        raise ValueError(
            f"likelihood='uneven' follows at most {_MOST_INPUTS} inputs, and there are "
            f"{X.shape[1]:,}. Leave it out, or use 'heteroscedastic'."
        )
    return _arrays(X, np.ones(X.shape[1], bool))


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
