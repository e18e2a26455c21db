"""A Bayesian neural network for right-censored times to an event.

The hazard is constant within each of up to ten steps of time. In step k,

    log hazard = log of the overall rate + baselineₖ + ½ (f₁(x; θ) + drift × zₖ × f₂(x; θ))

where θ ~ N(0, τ₀² I), the baseline is a random walk, and z runs from −1 to 1. So an effect can
grow, fade or reverse with time. Without hidden layers f₂ is left out and the baseline is hardly
smoothed, which gives Cox's model. parts/hazards.py deals with tied times, and with later ones.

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
) -> pm.Model:
    """The model for inputs X, (n, d), taken as given, and times y, (n,)."""
    activation = activation or usual_activation(prior)

    def weights(name: str, shape: tuple[int, ...]) -> TensorVariable:
        return pm.Normal(name, 0, tau, shape=shape)

    with pm.Model() as model:
        inputs, tau = pm.Data("X", np.asarray(X, dtype=float)), pm.Data("tau", float(prior_scale))
        targets, starts = pm.Data("targets", np.asarray(y, dtype=float)), hazard_steps(y, event)
        steps, outputs = len(starts), (2,) if np.size(hidden_layer_sizes) else (1,)
        outcome = Outcome(TASK, y, {"groups": groups, "event": event})
        network = Network(
            inputs, outputs, hidden_layer_sizes, activation, fan_in, 1.0, unreduced_X, outcome
        )
        f = 0.5 * with_prior(prior, network, weights, tau)

        sums = np.tri(steps) - np.tri(steps).mean(axis=0)
        roughness = 0.5 * learned_scale("baseline_sd") if outputs == (2,) else 1.0
        walk = roughness * pm.Normal("baseline_steps", 0, 1, shape=steps)
        baseline = np.log(np.sum(event) / np.sum(y)) + pm.math.dot(sums, walk)
        log_hazard = baseline + with_groups(f[:, 0], groups)[:, None]
        if outputs == (2,):
            log_hazard += f[:, 1:] * (learned_scale("drift") * np.linspace(-1, 1, steps))

        seen = pm.Data("event", np.asarray(event, dtype=float))
        piecewise_exponential("y", log_hazard, starts, seen, observed=targets)
    return model
