"""Scales that a sampler learns."""

from collections.abc import Callable

import pymc as pm
from pymc.distributions.transforms import LogExpM1
from pytensor.tensor import TensorVariable as Tensor

from bayesmlp.models.fitting.building import required

type Weights = Callable[[str, tuple[int, ...]], Tensor]
"""Makes the random variable of a given name and shape."""


class Softplus(LogExpM1):
    """PyMC's transform, under a name without underscores, which PyMC itself cannot take apart.

    Sampled as a log, a scale's effect would grow exponentially, and force tiny steps on a chain.
    """

    name = "softplus"


def learned_scale(name: str, sd: float = 1.0, **shape: int) -> Tensor:
    """Half-Normal, and sampled through softplus."""
    return pm.HalfNormal(name, sd, default_transform=Softplus(), **shape)


def normal_weights(sd: float) -> Weights:
    """For our own functions, whose variables give way to those that the file names."""

    def weights(name: str, shape: tuple[int, ...]) -> Tensor:
        return pm.Normal(required("This prior").own_name(name), 0, sd, shape=shape)

    return weights
