"""The default prior of a network with several hidden layers."""

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable as Tensor

import bayesmlp.models as bm
from bayesmlp.models.functions.adaptive import half_normal
from bayesmlp.models.regression import relu


def deep_network(inputs: Tensor, outputs: tuple, sizes: tuple, tau: float) -> Tensor:
    """f = a line + layers, each with Normal weights × a learned scale."""
    columns = bm.width(inputs)
    relevance = half_normal("relevance", shape=columns)
    sds = half_normal("line_scale") * relevance / np.sqrt(columns)
    slopes = pm.Normal("line_raw", 0, tau, shape=(columns, *outputs))
    f = pm.math.dot(inputs, (slopes.T * sds).T)
    whitening = pm.Uniform("whitening", 0, 1)  # at 1, every principal axis counts equally
    h, axes, log_sds = bm.principal_components(inputs)
    gains = pm.math.exp(-whitening * log_sds)[:, None]
    for layer, size in enumerate(sizes, start=1):
        scale = 1.25 * half_normal(f"scale{layer}") / np.sqrt(bm.width(h))
        W = pm.Normal(f"W{layer}", 0, tau, shape=(bm.width(h), size))
        b = pm.Normal(f"b{layer}", 0, tau, shape=size)
        W = gains * pm.math.dot(axes.T, relevance[:, None] * W) if layer == 1 else W
        h = relu(pm.math.dot(h, scale * W) + b) - 0.5  # roughly centred
    scale = 1.25 * half_normal("network_scale") / np.sqrt(bm.width(h))
    W = pm.Normal(f"W{len(sizes) + 1}", 0, tau, shape=(bm.width(h), *outputs))
    b = pm.Normal(f"b{len(sizes) + 1}", 0, tau, shape=outputs)
    f = f + pm.math.dot(h, scale * W) + 3 * b
    return bm.with_effect_terms(f, inputs)  # effect() adds weak terms here for its column
