"""The models of format 1, frozen. Saved files depend on every number and name: never edit this.

It imports nothing from `bayesmlp.models`, so that the shipped files and their parts may change.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

_ACTIVATIONS: dict[str, Callable] = {
    "relu": lambda z: pt.switch(z > 0, z, 0.0),
    "smooth_relu": lambda z: pt.switch(z > 0.5, z, 0.5 * pt.switch(z > -0.5, z + 0.5, 0.0) ** 2),
    "sigmoid": pt.sigmoid,
    "tanh": pt.tanh,
}


def build(X: np.ndarray, y: np.ndarray, unreduced_X: Any = None, **saved: Any) -> pm.Model:
    """The regression or, without a `noise_prior`, the classifier that has these `saved` options."""
    prior, likelihood = saved["prior"], saved.get("likelihood")
    rows, columns = (X if unreduced_X is None else unreduced_X).shape
    outputs = y.shape[1:] if likelihood else (int(y.max()) + 1,)

    def network(weights: Callable, sizes: Any, activation: str, fan_in: bool, gain: Any) -> Any:
        h, width, gain = inputs, X.shape[1], gain * (columns**-0.5 if fan_in else 1.0)
        for layer, shape in enumerate([*((int(size),) for size in np.ravel(sizes)), outputs], 1):
            W, b = weights(f"W{layer}", (width, *shape)), weights(f"b{layer}", shape)
            h = pt.dot(h, W * gain) + b
            if layer <= np.size(sizes):
                h, (width,) = _ACTIVATIONS[activation](h), shape
                gain = np.sqrt((2 if "relu" in activation else 1) / width) if fan_in else 1.0
        return h

    def weights(name: str, shape: tuple[int, ...]) -> Any:
        scale: Any = 1
        if name == "W1" and prior.endswith("ard"):
            scale = pm.HalfStudentT("relevance", nu=3, sigma=0.5, shape=shape[0])
        elif name[0] == "W" and prior.startswith("hierarchical"):
            scale = pm.LogNormal(f"{name}_scale", 0, 1)
        if prior == "laplace":
            return pm.Laplace(name, 0, tau / np.sqrt(2), shape=shape)
        return (pm.Normal(name, 0, tau, shape=shape).T * scale).T

    with pm.Model() as model:
        inputs, targets = pm.Data("X", X), pm.Data("targets", y)
        tau, gain = (
            pm.Data(name, float(saved[option]))
            for name, option in (("tau", "prior_scale"), ("input_gain", "input_gain"))
        )
        f = network(
            weights, saved["hidden_layer_sizes"], saved["activation"], saved["fan_in"], gain
        )
        if prior == "horseshoe":
            table = inputs if unreduced_X is None else pm.Data("X_unreduced", unreduced_X)
            expected = min(5, columns / 2)
            guess = pm.Data("global_guess", expected / (columns - expected) / np.sqrt(rows))
            scale = pm.HalfNormal("global_scale", guess)
            scale = scale * pm.HalfCauchy("local_scale", 1, shape=columns)
            z = pm.Normal("beta_raw", 0, 1, shape=(columns, *outputs))
            beta = (z.T * scale / pt.sqrt(1 + scale**2)).T
            f = pm.HalfNormal("network_scale", 1) * f + pt.dot(table, beta)
        if not likelihood:
            pm.Categorical("y", logit_p=f, observed=targets, shape=f.shape[:1])
            return model

        alpha, beta = map(pm.Data, ("alpha", "beta"), map(float, saved["noise_prior"]))
        sd = pt.sqrt(pm.InverseGamma("sigma2", alpha, beta))
        nu = 2 + pm.Gamma("nu_excess", 2, 0.1) if likelihood == "student_t" else 8
        if likelihood.startswith("heteroscedastic"):
            spread, steps = (0.5, 0.1) if likelihood.endswith("_t") else (0.7, 12**-0.5)
            g = network(
                lambda name, shape: pm.Normal(f"noise_{name}", 0, spread, shape=shape),
                *((4,), "relu", True, 1),
            )
            floor = saved.get("noise_floor", 0) * steps * np.apply_along_axis(_coarse_step, 0, y)
            sd = pt.sqrt((sd * pt.exp(g / pt.sqrt(1 + (g / 4) ** 2))) ** 2 + floor**2)
        if likelihood.endswith("_t"):
            pm.StudentT("y", nu=nu, mu=f, sigma=sd, observed=targets, shape=f.shape)
        else:
            pm.Normal("y", f, sd, observed=targets, shape=f.shape)
    return model


def _coarse_step(y: np.ndarray) -> float:
    values = np.unique(y)
    return float(np.diff(values).min()) if 1 < len(values) <= len(y) / 10 else 0.0
