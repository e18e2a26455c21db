"""A Bayesian neural network for regression (Monemi, Taheri and Amini, 2025).

    θ ~ N(0, τ₀² I),   σ² ~ InverseGamma(α₀, β₀),   y ~ N(f(x; θ), σ²)

Edit a copy, and pass it as `model_file=` or `--model-file`. docs/models.md has the rules.
"""

from typing import Any

import numpy as np
import pymc as pm

import bayesmlp.models as bm

PRIOR = "infinite"  # a Gaussian process. A wide table gets "sparse", and given layers "adaptive"
LIKELIHOOD = "learned"  # with that prior, each row's factor on σ is fitted beforehand too
SAMPLER = "auto"  # or "metropolis", "hamiltonian", "nuts", a step method such as pm.Slice...
STANDARDIZE_Y = True  # False when the likelihood needs y as it is: Gamma, Beta, Poisson

# The kernel is a sum of parts: delete a line to leave one out. Its scales are fitted beforehand, by
# empirical Bayes. Each pair is the mean and the sd of the Normal prior on the log of a scale.
KERNEL = {
    "smooth": {"amplitude": (-0.3, 1.2), "inverse_length": (-0.7, 1.0)},  # Matérn 3/2
    "stepped": {"amplitude": (-0.7, 1.2), "inverse_length": (-0.7, 1.0)},  # exponential, of ranks
    "line": {"amplitude": (-0.5, 1.5)},
    "wandering": {"step": (-2.0, 4.0), "inverse_length": (-4.0, 2.0)},  # AR(1), along a date
    "columns": {"scale": (0.0, 0.7)},  # one for each column, in every part
    # In a designed experiment, a quadratic and a Gaussian kernel take the place of the first two.
    "design": {"quadratic": (0.0, 1.0), "amplitude": (0.0, 0.3), "inverse_length": (0.3, 0.1)},
}
SCALES = {"features": 1, "intercept": 2}  # factors on the fitted layer's prior sds


def build(
    X: np.ndarray,
    y: np.ndarray,
    *,
    prior: str = "normal",
    likelihood: str = "normal",
    noise_floor: bool = True,
    groups: np.ndarray | None = None,
    censored: np.ndarray | None = None,
    **options: Any,
) -> pm.Model:
    with pm.Model() as model:
        inputs, targets = pm.Data("X", X), pm.Data("targets", y.astype(float))
        outputs, outcome = y.shape[1:], bm.Outcome("regression", y)
        network = bm.choose_network(inputs, outputs, outcome, prior, KERNEL, SCALES, **options)
        tau = network.prior_scale
        f = bm.with_prior(prior, network, lambda name, shape: pm.Normal(name, 0, 0.8 * tau, shape=shape))
        f = bm.with_groups(f, groups, outputs)
        if own := bm.own_coefficients(outputs):  # of the option coefficient_priors
            f += own.times(pm.Normal("coefficients", own.mean, own.sd))

        # In the paper, several outputs share one σ². Under the defaults each has its own.
        shape = outputs if likelihood == "learned" or prior == "sparse" else ()
        sigma2 = pm.InverseGamma("sigma2", *network.noise_prior, shape=shape)
        sigma = pm.math.sqrt(sigma2) * bm.noise_factor(likelihood, network)
        if likelihood in bm.NORMAL_LIKELIHOODS:
            pm.Normal("y", f, sigma, observed=targets, shape=f.shape)
        else:  # the option likelihood names another
            bm.with_likelihood(likelihood, f, sigma, targets, network, noise_floor)
        bm.with_censoring(censored)  # of targets such as "<0.05", or in a pile at either end
    return model
