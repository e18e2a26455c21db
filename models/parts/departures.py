"""How far a share of zeros, or the gaps between grades, follow the inputs.

The classical models hold them constant. Here each gets a line in the inputs, whose slopes have a
narrow prior with heavy tails. So they stay near zero unless the rows show otherwise.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from bayesmlp.models.fitting.building import derived, kept
from bayesmlp.models.fitting.parts import Part
from bayesmlp.models.parts.network import Network
from bayesmlp.models.parts.uneven import FollowedInputs

_MOST_SHAPES = 4  # in which the gaps can change: all alike, low against high, and so on


class Classical(Part):
    """It marks a model that was saved before there were departures."""

    name = "classical"


class Departures(FollowedInputs):
    name = variable = "departures"
    subject, widening = "The shape of y's distribution", 2.0


def is_classical(network: Network) -> bool:
    """Whether y has just its textbook distribution, as it does without hidden layers."""
    return network.is_linear or kept(Classical) is not None


def departure(network: Network, scale: float, shape: tuple[int, ...] = ()) -> Tensor | None:
    """A line in the inputs that is 0 for the average row, unless the model is classical.

    `scale` is that of the prior on each slope, for a standardised input.
    """
    if is_classical(network):
        return None
    part = Departures(derived(Departures.name, lambda: Departures.usual(network.inputs)))
    if not part.count:
        return None
    slopes = pm.Cauchy(part.variable, 0, 1, shape=(part.count, *shape))
    return pt.dot(part.standardised(network.inputs), scale * slopes)


def varying_gaps(gaps: Tensor, network: Network, scale: float) -> Tensor:
    """The gaps between cutpoints, each times a positive factor that follows the inputs."""
    count = gaps.type.shape[0]
    orders = np.arange(min(count, _MOST_SHAPES))[:, None]
    shapes = np.cos(np.pi * orders * (np.arange(count) + 0.5) / count)
    line = departure(network, scale, (len(shapes),))
    return gaps if line is None else gaps * pt.exp(pt.dot(line, shapes))
