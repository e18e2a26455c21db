"""A Bayesian neural network for right-censored times to an event.

The hazard is constant within each of up to ten steps of time. In step k,

    log hazard = log of the overall rate + baselineₖ + ½ (f₁(x; θ) + drift × zₖ × f₂(x; θ))

where θ ~ N(0, τ₀² I), the baseline is a random walk, and z runs from −1 to 1. So an effect can
grow, fade or reverse with time. Without hidden layers f₂ is left out and the baseline is hardly
smoothed, which gives Cox's model. parts/hazards.py deals with tied times, and with later ones.

Competing causes each have a hazard of that form. Under late entry a row is at risk only after its
`entry`, and the first step starts at the earliest one.

Copy this file, edit it, and pass it as `model_file=` or `--model-file`. Hold X, y and each extra
in `pm.Data`, an extra under its own name, and keep one observed variable `y`.
"""

from collections.abc import Sequence

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from bayesmlp.models import (
    Network,
    Outcome,
    cause_count,
    hazard_steps,
    learned_scale,
    piecewise_exponential,
    usual_activation,
    with_groups,
    with_prior,
)

TASK = "survival"
PRIOR = "infinite"  # what an estimator passes as `prior`, unless told otherwise or on a wide table
SAMPLER = "auto"  # or "metropolis", "hamiltonian", "nuts", a step method such as pm.Slice...
# The default priors' own scales. "features" is for the infinite layer and the sparse prior, "slots"
# for the latter's strong columns, and "line", "curves" and "network" for the adaptive prior.
SCALES = {"features": 1, "slots": 1, "line": 1, "curves": 0.6, "network": 1.25, "intercept": 3}


def build(
    X: np.ndarray,
    y: np.ndarray,
    *,
    event: np.ndarray,
    hidden_layer_sizes: Sequence[int] = (16,),
    activation: str | None = None,
    prior: str = "normal",
    prior_scale: float = 1.0,
    fan_in: bool = True,
    unreduced_X: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    entry: np.ndarray | None = None,
) -> pm.Model:
    """The model for inputs X, (n, d), taken as given, and times y, (n,).

    `event` is 0 where a time is censored, and otherwise numbers its cause from 1.
    """
    activation = activation or usual_activation(prior)

    def weights(name: str, shape: tuple[int, ...]) -> TensorVariable:
        return pm.Normal(name, 0, 0.8 * tau, shape=shape)

    with pm.Model() as model:
        inputs, tau = pm.Data("X", np.asarray(X, dtype=float)), pm.Data("tau", float(prior_scale))
        targets = pm.Data("targets", np.asarray(y, dtype=float))
        starts = hazard_steps(y, event, entry=entry)
        steps, causes, drifts = len(starts), cause_count(event), bool(np.size(hidden_layer_sizes))
        outcome = Outcome(TASK, y, {"groups": groups, "event": event, "entry": entry})
        outputs = (2 * causes if drifts else causes,)
        network = Network(
            inputs,
            outputs,
            hidden_layer_sizes,
            activation,
            fan_in,
            1.0,
            unreduced_X,
            outcome,
            SCALES,
        )
        f = 0.5 * with_prior(prior, network, weights, tau)

        sums, baselines = np.tri(steps) - np.tri(steps).mean(axis=0), []
        at_risk = np.sum(y) - (0 if entry is None else np.sum(entry))
        if entry is not None:  # Weibull's trend carries the hazard back to where few rows are seen
            trend = np.log((starts + np.append(starts[1:], np.max(y))) / 2)
            trend -= trend.mean()
            # The walk is what the trend leaves.
            sums -= np.outer(trend, trend @ sums) / (trend @ trend or 1)
        for cause in range(1, causes + 1):
            ending = f"_{cause}" if cause > 1 else ""
            roughness = 0.5 * learned_scale(f"baseline_sd{ending}") if drifts else 1.0
            walk = roughness * pm.Normal(f"baseline_steps{ending}", 0, 1, shape=steps)
            rate = max(np.sum(event == cause), 0.5) / at_risk
            baselines.append(np.log(rate) + pm.math.dot(sums, walk))
            if entry is not None:
                baselines[-1] += pm.Normal(f"baseline_trend{ending}", 0, 1) * trend

        if causes == 1:
            levels = with_groups(f[:, 0], groups)[:, None]
        else:
            levels = with_groups(f[:, :causes], groups, (causes,))
        log_hazards = [baseline + levels[:, k, None] for k, baseline in enumerate(baselines)]
        if drifts:
            z = learned_scale("drift") * np.linspace(-1, 1, steps)
            log_hazards = [own + f[:, causes + k, None] * z for k, own in enumerate(log_hazards)]

        seen = pm.Data("event", np.asarray(event, dtype=float))
        entered = None if entry is None else pm.Data("entry", np.asarray(entry, dtype=float))
        piecewise_exponential("y", log_hazards, starts, seen, observed=targets, entry=entered)
    return model
