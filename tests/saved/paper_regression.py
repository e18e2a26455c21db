"""The regression model of Monemi, Taheri and Amini (2025).

    θ ~ N(0, τ₀² I),   σ² ~ InverseGamma(α₀, β₀),   y ~ N(f(x; θ), σ² I)

Edit a copy, and pass it as `model_file=` or `--model-file`. docs/models.md has the rules.
"""

from typing import Any

import numpy as np
import pymc as pm

import bayesmlp.models as bm

SAMPLER = "auto"  # the paper's own is "metropolis"
STANDARDIZE_Y = True  # False when the likelihood needs y as it is: Gamma, Beta, Poisson


def build(X: np.ndarray, y: np.ndarray, **options: Any) -> pm.Model:
    with pm.Model() as model:
        inputs, targets = pm.Data("X", X), pm.Data("targets", y)
        network = bm.choose_network(inputs, y.shape[1:], bm.Outcome("regression", y), **options)
        tau, (alpha, beta) = network.prior_scale, network.noise_prior

        f = network(lambda name, shape: pm.Normal(name, 0, 0.8 * tau, shape=shape))
        sigma2 = pm.InverseGamma("sigma2", alpha, beta)
        pm.Normal("y", f, pm.math.sqrt(sigma2), observed=targets, shape=f.shape)
    return model
