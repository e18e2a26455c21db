"""A Bayesian neural network for counts.

    θ ~ N(0, τ₀² I),   μ = exposure × the overall rate × exp ½ f(x; θ)
    y ~ NegativeBinomial with variance μ + (dispersion × μ)²

Edit a copy, and pass it as `model_file=` or `--model-file`. docs/models.md has the rules.
"""

from typing import Any

import numpy as np
import pymc as pm

import bayesmlp.models as bm

TASK = "counts"
PRIOR = "infinite"  # a Gaussian process. A wide table gets "sparse", and given layers "adaptive"
SAMPLER = "auto"  # or "metropolis", "hamiltonian", "nuts", a step method such as pm.Slice...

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
    likelihood: str = "negative_binomial",
    groups: np.ndarray | None = None,
    exposure: np.ndarray | None = None,
    **options: Any,
) -> pm.Model:
    with pm.Model() as model:
        inputs, targets = pm.Data("X", X), pm.Data("targets", y.astype(float))  # may pass 2³¹
        outcome = bm.Outcome(TASK, y)
        network = bm.choose_network(inputs, (), outcome, prior, KERNEL, SCALES, **options)
        tau = network.prior_scale
        f = bm.with_prior(prior, network, lambda name, shape: pm.Normal(name, 0, 0.8 * tau, shape=shape))
        f = bm.with_groups(0.5 * f, groups)
        if own := bm.own_coefficients():  # of the option coefficient_priors
            f += own.times(pm.Normal("coefficients", own.mean, own.sd))

        at_risk = len(y) if exposure is None else np.sum(exposure)
        log_mean = f + np.log((np.sum(y) + 0.5) / at_risk)
        if exposure is not None:
            log_mean += pm.math.log(pm.Data("exposure", np.asarray(exposure, dtype=float)))

        if likelihood == "negative_binomial":
            # The floor keeps α where its density can still be computed to full precision.
            alpha = 1 / (1e-6 + bm.learned_scale("dispersion") ** 2)
            mean = pm.math.exp(log_mean)
            pm.NegativeBinomial("y", mu=mean, alpha=alpha, observed=targets, shape=f.shape)
        else:  # the option likelihood names another
            bm.with_likelihood(likelihood, log_mean, None, targets, network)
    return model
