"""The default prior of a finite network, in which the rows decide how each column acts."""

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable as Tensor

import bayesmlp.models as bm
from bayesmlp.models.regression import relu


def half_normal(name: str, **shape: int) -> Tensor:
    return pm.HalfNormal(name, 1, default_transform=bm.Softplus(), **shape)  # mixes well near 0


def adaptive_network(inputs: Tensor, outputs: tuple, sizes: tuple, tau: float) -> Tensor:
    """f = a line + a curve for each column + layers, each with Normal weights × learned scales."""
    columns = bm.width(inputs)
    relevance = half_normal("relevance", shape=columns)
    sds = half_normal("line_scale") * relevance / np.sqrt(columns)
    slopes = pm.Normal("line_raw", 0, tau, shape=(columns, *outputs))
    f = pm.math.dot(inputs, (slopes.T * sds).T)
    if curves := bm.column_curves(inputs):  # a random walk over each numeric column's quantiles
        sds = curves.sds(half_normal("curvature", shape=curves.columns))
        sds = 0.6 * half_normal("curve_scale") * sds
        weights = pm.Normal("curves", 0, tau, shape=(curves.count, *outputs))
        f = f + pm.math.dot(curves.basis, (weights.T * sds).T)
    h, scale = inputs, 1.25 * relevance[:, None]
    for layer, size in enumerate(sizes, start=1):
        width = bm.width(h)
        W = pm.Normal(f"W{layer}", 0, tau, shape=(width, size))
        b = pm.Normal(f"b{layer}", 0, tau, shape=size)
        h, scale = relu(pm.math.dot(h, scale * W) / np.sqrt(width) + b), 1
    width = bm.width(h)
    W = pm.Normal(f"W{len(sizes) + 1}", 0, tau, shape=(width, *outputs))
    scale = 1.25 * half_normal("network_scale")
    b = pm.Normal(f"b{len(sizes) + 1}", 0, tau, shape=outputs)
    f = f + pm.math.dot(h, scale * W) / np.sqrt(width) + 3 * b
    return bm.with_effect_terms(f, inputs)  # effect() adds weak terms here for its column


def adaptive_line(inputs: Tensor, outputs: tuple, tau: float) -> Tensor:
    """f = x·β + b, where each slope is a Normal weight × learned scales."""
    columns = bm.width(inputs)
    relevance = half_normal("relevance", shape=columns)
    sds = half_normal("line_scale") * relevance / np.sqrt(columns)
    slopes = pm.Normal("line_raw", 0, tau, shape=(columns, *outputs))
    b = pm.Normal("b1", 0, tau, shape=outputs)
    f = pm.math.dot(inputs, (slopes.T * sds).T) + 3 * b
    return bm.with_effect_terms(f, inputs, linear=True)  # effect() adds weak terms here
