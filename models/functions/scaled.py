"""The paper's network with learned scales: for each layer, for each input, or for both.

A scale multiplies the weights instead of standing inside their prior, which spares the sampler a
funnel.
"""

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable as Tensor

import bayesmlp.models as bm
from bayesmlp.models.regression import relu


def hierarchical_network(
    inputs: Tensor, outputs: tuple, sizes: tuple, tau: float, gain: float
) -> Tensor:
    """In each layer: f = h (scale × W) / √width + b,  and the next h = relu(f)."""
    h = gain * inputs
    shapes = [(size,) for size in sizes] + [outputs]
    for layer, shape in enumerate(shapes, start=1):
        width = bm.width(h)
        scale = pm.LogNormal(f"W{layer}_scale", 0, 1)
        W = pm.Normal(f"W{layer}", 0, tau, shape=(width, *shape))
        b = pm.Normal(f"b{layer}", 0, tau, shape=shape)
        f = pm.math.dot(h, scale * W) / np.sqrt(width) + b
        h = relu(f)
    return f


def ard_network(inputs: Tensor, outputs: tuple, sizes: tuple, tau: float, gain: float) -> Tensor:
    """Automatic relevance determination (Neal, 1996): each input's weights have their own scale."""
    relevance = pm.HalfStudentT("relevance", nu=3, sigma=0.5, shape=bm.width(inputs))
    h = gain * inputs
    shapes = [(size,) for size in sizes] + [outputs]
    for layer, shape in enumerate(shapes, start=1):
        width = bm.width(h)
        W = pm.Normal(f"W{layer}", 0, tau, shape=(width, *shape))
        b = pm.Normal(f"b{layer}", 0, tau, shape=shape)
        if layer == 1:
            W = (W.T * relevance).T
        f = pm.math.dot(h, W) / np.sqrt(width) + b
        h = relu(f)
    return f


def hierarchical_ard_network(
    inputs: Tensor, outputs: tuple, sizes: tuple, tau: float, gain: float
) -> Tensor:
    """Each input's weights have their own scale, and so have those of each later layer."""
    h = gain * inputs
    shapes = [(size,) for size in sizes] + [outputs]
    for layer, shape in enumerate(shapes, start=1):
        width = bm.width(h)
        if layer == 1:
            scale = pm.HalfStudentT("relevance", nu=3, sigma=0.5, shape=width)
        else:
            scale = pm.LogNormal(f"W{layer}_scale", 0, 1)
        W = pm.Normal(f"W{layer}", 0, tau, shape=(width, *shape))
        b = pm.Normal(f"b{layer}", 0, tau, shape=shape)
        f = pm.math.dot(h, (W.T * scale).T) / np.sqrt(width) + b
        h = relu(f)
    return f
