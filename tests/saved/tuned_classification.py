"""A Bayesian neural network for classification (Monemi, Taheri and Amini, 2025).

    θ ~ N(0, τ₀² I),   y ~ Categorical(softmax f(x; θ)),   where y holds codes from 0

Edit a copy, and pass it as `model_file=` or `--model-file`. docs/models.md has the rules.
"""

from typing import Any

import numpy as np
import pymc as pm

import bayesmlp.models as bm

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
    groups: np.ndarray | None = None,
    **options: Any,
) -> pm.Model:
    y = bm.class_codes(y)
    with pm.Model() as model:
        inputs, targets = pm.Data("X", X), pm.Data("targets", y)
        outputs, outcome = bm.class_outputs(prior, y), bm.Outcome("classification", y)
        network = bm.choose_network(inputs, outputs, outcome, prior, KERNEL, SCALES, **options)
        tau = network.prior_scale
        f = bm.with_prior(prior, network, lambda name, shape: pm.Normal(name, 0, 0.8 * tau, shape=shape))
        f = bm.with_groups(f, groups, outputs)
        if own := bm.own_coefficients(outputs, against_first=True):  # of coefficient_priors
            f += own.times(pm.Normal("coefficients", own.mean, own.sd))

        if outputs:  # one for each class
            pm.Categorical("y", logit_p=f, observed=targets, shape=f.shape[:1])
        else:  # two classes share one log odds
            pm.Bernoulli("y", logit_p=f, observed=targets, shape=f.shape)
    return model
