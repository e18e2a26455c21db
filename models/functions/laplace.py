"""The paper's network with heavier tails."""

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable as Tensor

import bayesmlp.models as bm
from bayesmlp.models.regression import relu


def laplace_network(
    inputs: Tensor, outputs: tuple, sizes: tuple, tau: float, gain: float
) -> Tensor:
    """In each layer: W, b ~ Laplace of sd τ₀,  f = h W / √width + b,  and the next h = relu(f)."""
    h = gain * inputs
    shapes = [(size,) for size in sizes] + [outputs]
    for layer, shape in enumerate(shapes, start=1):
        width = bm.width(h)
        W = pm.Laplace(f"W{layer}", 0, tau / np.sqrt(2), shape=(width, *shape))
        b = pm.Laplace(f"b{layer}", 0, tau / np.sqrt(2), shape=shape)
        f = pm.math.dot(h, W) / np.sqrt(width) + b
        h = relu(f)
    return f
