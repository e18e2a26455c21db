"""A Bayesian neural network for successes out of trials.

    θ ~ N(0, τ₀² I),   logit p = the overall log odds + f(x; θ),   y ~ Binomial(trials, p)

Copy this file, edit it, and pass it as `model_file=` or `--model-file`. Hold X, y and each extra
in `pm.Data`, an extra under its own name, and keep one observed variable `y`.
"""

from collections.abc import Sequence

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from bayesmlp.models import Network, Outcome, usual_activation, with_groups, with_prior

TASK = "binomial"
PRIOR = "infinite"  # what an estimator passes as `prior`, unless told otherwise or on a wide table
SAMPLER = "auto"  # or "metropolis", "hamiltonian", "nuts", a step method such as pm.Slice...
# The default priors' own scales. "features" is for the infinite layer and the sparse prior, "slots"
# for the latter's strong columns, and "line", "curves" and "network" for the adaptive prior.
SCALES = {"features": 1, "slots": 1, "line": 1, "curves": 0.6, "network": 1.25, "intercept": 3}


def build(
    X: np.ndarray,
    y: np.ndarray,
    *,
    trials: np.ndarray,
    hidden_layer_sizes: Sequence[int] = (16,),
    activation: str | None = None,
    prior: str = "normal",
    prior_scale: float = 1.0,
    fan_in: bool = True,
    unreduced_X: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    likelihood: str = "binomial",
) -> pm.Model:
    """The model for inputs X, (n, d), taken as given, and numbers of successes y, (n,)."""
    if likelihood != "binomial":
        raise ValueError(f"This file's likelihood is 'binomial', and not {likelihood!r}.")
    activation = activation or usual_activation(prior)

    def weights(name: str, shape: tuple[int, ...]) -> TensorVariable:
        return pm.Normal(name, 0, 0.8 * tau, shape=shape)

    with pm.Model() as model:
        inputs, tau = pm.Data("X", np.asarray(X, dtype=float)), pm.Data("tau", float(prior_scale))
        targets = pm.Data("targets", np.asarray(y, dtype=float))
        outcome = Outcome(TASK, y, {"groups": groups, "trials": trials})
        network = Network(
            inputs, (), hidden_layer_sizes, activation, fan_in, 1.0, unreduced_X, outcome, SCALES
        )
        f = with_groups(with_prior(prior, network, weights, tau), groups)

        overall = np.log((np.sum(y) + 0.5) / (np.sum(trials) - np.sum(y) + 0.5))
        n = pm.Data("trials", np.asarray(trials, dtype="int64"))
        pm.Binomial("y", n=n, logit_p=overall + f, observed=targets, shape=f.shape)
    return model
