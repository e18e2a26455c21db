"""How far a share of zeros, or the gaps between grades, follow the inputs.

The classical models hold them constant. Here each gets a line in the inputs, whose slopes have a
narrow prior with heavy tails. So they stay near zero unless the rows show otherwise.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pytensor.graph import Variable
from pytensor.tensor import TensorVariable as Tensor

from bayesmlp.models.fitting.building import derived, required
from bayesmlp.models.fitting.parts import Part
from bayesmlp.models.parts.uneven import FollowedInputs

_MOST_SHAPES = 4  # in which the gaps can change: all alike, low against high, and so on


@dataclass(frozen=True)
class NoDepartures(Part):
    """It marks a model that was saved before there were departures."""

    name = "classical"


@dataclass(frozen=True)
class Departures(FollowedInputs):
    name = variable = "departures"
    subject = "The shape of y's distribution"
    widening = 2.0


class _Arcsinh(Transform):
    """A chain crosses a Cauchy's tails slowly, so it moves u, where a slope is k sinh(u / k).

    With k of 2 or less, the likelihood would rise so steeply along u that paths diverge.
    """

    name = "arcsinh"
    k = 3.5

    def forward(self, value: Tensor, *inputs: Variable) -> Tensor:
        return self.k * pt.arcsinh(value / self.k)

    def backward(self, value: Tensor, *inputs: Variable) -> Tensor:
        return self.k * (pt.exp(value / self.k) - pt.exp(-value / self.k)) / 2

    def log_jac_det(self, value: Tensor, *inputs: Variable) -> Tensor:
        return pt.log((pt.exp(value / self.k) + pt.exp(-value / self.k)) / 2)


def departure(f: Tensor, scale: float, shape: tuple[int, ...] = ()) -> Tensor:
    """A line in the inputs of f, which is 0 for the average row.

    For a standardised input, its slope is `scale` × Cauchy(0, 1).
    """
    build = required("A departure")
    function = build.function_behind(f)
    part = derived(Departures, partial(Departures.usual, function, build))
    if not part.count:
        return pt.zeros(shape)
    slopes = pm.Cauchy(
        part.variable, 0, 1, shape=(part.count, *shape), default_transform=_Arcsinh()
    )
    return pt.dot(part.standardised(function.inputs), scale * slopes)


def departing_gaps(gaps: Tensor, f: Tensor, scale: float) -> Tensor:
    """The gaps between cutpoints, each times a positive factor that follows the inputs of f."""
    count = gaps.type.shape[0]
    orders = np.arange(min(count, _MOST_SHAPES))[:, None]
    shapes = np.cos(np.pi * orders * (np.arange(count) + 0.5) / count)
    line = departure(f, scale, (len(shapes),))
    return gaps * pt.exp(pt.dot(line, shapes))
