"""Regression by the network of Monemi, Taheri and Amini (2025).

X arrives encoded and scaled, and bm.column(inputs, "name") gives a column in its own units.
y arrives standardised, unless the file has a link or states a unit, as bm.column does.
"""

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable as Tensor

import bayesmlp.models as bm

SAMPLER = "auto"  # or "metropolis", which is the paper's, "nuts", or a step method


def relu(z: Tensor) -> Tensor:
    return np.sqrt(2) * pm.math.maximum(z, 0)  # √2 keeps the variance from layer to layer


def normal_network(inputs: Tensor, outputs: tuple, sizes: tuple, tau: float, gain: float) -> Tensor:
    """In each layer: W, b ~ Normal(0, τ₀),  f = h W / √width + b,  and the next h = relu(f)."""
    h = gain * inputs
    shapes = [(size,) for size in sizes] + [outputs]
    for layer, shape in enumerate(shapes, start=1):
        width = bm.width(h)
        W = pm.Normal(f"W{layer}", 0, tau, shape=(width, *shape))
        b = pm.Normal(f"b{layer}", 0, tau, shape=shape)
        f = pm.math.dot(h, W) / np.sqrt(width) + b
        h = relu(f)
    return f


def normal_likelihood(f: Tensor, targets: Tensor, alpha: float, beta: float) -> None:
    """σ² ~ InverseGamma(α₀, β₀),  y ~ Normal(f, σ)."""
    sigma2 = pm.InverseGamma("sigma2", alpha, beta)
    sigma = pm.math.sqrt(sigma2)
    pm.Normal("y", f, sigma, observed=targets, shape=f.shape)


def build(
    X: np.ndarray,
    y: np.ndarray,
    hidden_layer_sizes: tuple | None = None,
    prior_scale: float | str = "auto",
    input_gain: float | str = "auto",
    noise_prior: tuple | str = "auto",
) -> pm.Model:
    # What is None or "auto" above is chosen from the rows. notes_ gives the values.
    asked = hidden_layer_sizes, prior_scale, input_gain, noise_prior
    sizes, tau, gain, (alpha, beta) = bm.empirical_bayes(X, y, *asked)
    outputs = y.shape[1:]  # () for one target
    with pm.Model() as model:
        inputs = pm.Data("X", X)
        targets = pm.Data("targets", y)
        f = normal_network(inputs, outputs, sizes, tau, gain)
        normal_likelihood(f, targets, alpha, beta)
    return model
