"""A Bayesian neural network for ordered classes: the cumulative logit model (McCullagh, 1980).

    θ ~ N(0, τ₀² I),   P(y > k) = sigmoid(1.5 f(x; θ) − cₖ),   cₖ₊₁ − cₖ ~ HalfNormal(5)

Edit a copy, and pass it as `model_file=` or `--model-file`. docs/models.md has the rules.
"""

from typing import Any

import numpy as np
import pymc as pm

import bayesmlp.models as bm

TASK = "ordinal"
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
    with pm.Model() as model:
        inputs, targets = pm.Data("X", X), pm.Data("targets", bm.class_codes(y))
        outcome, cuts = bm.Outcome(TASK, y), int(np.max(y))
        network = bm.choose_network(inputs, (), outcome, prior, KERNEL, SCALES, **options)
        tau = network.prior_scale
        f = bm.with_prior(prior, network, lambda name, shape: pm.Normal(name, 0, 0.8 * tau, shape=shape))
        f = 1.5 * bm.with_groups(f, groups)
        if own := bm.own_coefficients():  # of the option coefficient_priors
            f += own.times(pm.Normal("coefficients", own.mean, own.sd))

        cutpoints = np.zeros(1)
        if cuts > 1:  # they are centred, since f has an intercept
            gaps = bm.learned_scale("gaps", 5, shape=cuts - 1)
            gaps = bm.varying_gaps(gaps, network, 0.007)  # delete this for proportional odds
            sums = np.tri(cuts, cuts - 1, -1)
            cutpoints = pm.math.dot(gaps, (sums - sums.mean(axis=0)).T)

        pm.OrderedLogistic("y", f, cutpoints, compute_p=False, observed=targets, shape=f.shape)
    return model
