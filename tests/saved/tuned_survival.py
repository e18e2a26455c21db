"""A Bayesian neural network for right-censored times. In each of up to ten steps k of time,

    log hazard = log of the overall rate + baselineₖ + ½ (f₁(x; θ) + drift × zₖ × f₂(x; θ))

where θ ~ N(0, τ₀² I), the baseline is a random walk, and z runs from −1 to 1. Without hidden layers
f₂ is left out and the baseline is hardly smoothed, which gives Cox's model. `event` is 0 where a
time is censored, and otherwise numbers its cause from 1. Each cause has a hazard of that form.

Edit a copy, and pass it as `model_file=` or `--model-file`. docs/models.md has the rules.
"""

from typing import Any

import numpy as np
import pymc as pm

import bayesmlp.models as bm

TASK = "survival"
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
    event: np.ndarray,
    prior: str = "normal",
    groups: np.ndarray | None = None,
    entry: np.ndarray | None = None,
    **options: Any,
) -> pm.Model:
    with pm.Model() as model:
        inputs, targets = pm.Data("X", X), pm.Data("targets", y.astype(float))
        starts, causes = bm.hazard_steps(y, event, entry=entry), bm.cause_count(event)
        drifts = bool(np.size(options.get("hidden_layer_sizes", 1)))
        outputs, outcome = (2 * causes if drifts else causes,), bm.Outcome(TASK, y)
        network = bm.choose_network(inputs, outputs, outcome, prior, KERNEL, SCALES, **options)
        tau = network.prior_scale
        f = bm.with_prior(prior, network, lambda name, shape: pm.Normal(name, 0, 0.8 * tau, shape=shape))
        levels = 0.5 * (f[:, :causes] if causes > 1 else f[:, 0])
        levels = bm.with_groups(levels, groups, (causes,) if causes > 1 else ())
        if own := bm.own_coefficients((causes,) if causes > 1 else ()):  # of coefficient_priors
            levels += own.times(pm.Normal("coefficients", own.mean, own.sd))

        (walk, trend), steps = bm.baseline_shapes(starts, y, entry), len(starts)
        at_risk, log_hazards = np.sum(y) - (0 if entry is None else np.sum(entry)), []
        for k in range(causes):
            ending = f"_{k + 1}" if k else ""
            roughness = 0.5 * bm.learned_scale(f"baseline_sd{ending}") if drifts else 1.0
            moves = roughness * pm.Normal(f"baseline_steps{ending}", 0, 1, shape=steps)
            baseline = np.log(max(np.sum(event == k + 1), 0.5) / at_risk) + pm.math.dot(walk, moves)
            if entry is not None:
                baseline += pm.Normal(f"baseline_trend{ending}", 0, 1) * trend
            log_hazards.append(baseline + (levels[:, k, None] if causes > 1 else levels[:, None]))
        if drifts:
            z = 0.5 * bm.learned_scale("drift") * np.linspace(-1, 1, steps)
            log_hazards = [each + f[:, causes + k, None] * z for k, each in enumerate(log_hazards)]

        seen = pm.Data("event", np.asarray(event, dtype=float))
        entered = None if entry is None else pm.Data("entry", np.asarray(entry, dtype=float))
        bm.piecewise_exponential("y", log_hazards, starts, seen, observed=targets, entry=entered)
    return model
