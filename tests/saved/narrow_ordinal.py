"""A Bayesian neural network for ordered classes: the cumulative logit model (McCullagh, 1980).

    θ ~ N(0, τ₀² I),   P(y > k) = sigmoid(1.5 f(x; θ) − cₖ),   cₖ₊₁ − cₖ ~ HalfNormal(5)

The cutpoints c are centred, since f has an intercept.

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
    class_codes,
    learned_scale,
    usual_activation,
    with_groups,
    with_prior,
)

TASK = "ordinal"
PRIOR = "infinite"  # what an estimator passes as `prior`, unless told otherwise or on a wide table
SAMPLER = "auto"  # or "metropolis", "hamiltonian", "nuts", a step method such as pm.Slice...
# The default priors' own scales. "features" is for the infinite layer and the sparse prior, "slots"
# for the latter's strong columns, and "line", "curves" and "network" for the adaptive prior.
SCALES = {"features": 1, "slots": 1, "line": 1, "curves": 0.6, "network": 1.25, "intercept": 3}


def build(
    X: np.ndarray,
    y: np.ndarray,
    *,
    hidden_layer_sizes: Sequence[int] = (16,),
    activation: str | None = None,
    prior: str = "normal",
    prior_scale: float = 1.0,
    fan_in: bool = True,
    unreduced_X: np.ndarray | None = None,
    groups: np.ndarray | None = None,
) -> pm.Model:
    """The model for inputs X, (n, d), taken as given, and ordered codes y, (n,), from 0."""
    activation = activation or usual_activation(prior)

    def weights(name: str, shape: tuple[int, ...]) -> TensorVariable:
        return pm.Normal(name, 0, 0.8 * tau, shape=shape)

    with pm.Model() as model:
        inputs, tau = pm.Data("X", np.asarray(X, dtype=float)), pm.Data("tau", float(prior_scale))
        targets, cuts = pm.Data("targets", class_codes(y)), int(np.max(y))
        outcome = Outcome(TASK, y, {"groups": groups})
        network = Network(
            inputs, (), hidden_layer_sizes, activation, fan_in, 1.0, unreduced_X, outcome, SCALES
        )
        f = with_groups(with_prior(prior, network, weights, tau), groups)

        cutpoints = np.zeros(1)
        if cuts > 1:
            gaps = learned_scale("gaps", 5, shape=cuts - 1)
            sums = np.tri(cuts, cuts - 1, -1)
            cutpoints = pm.math.dot(sums - sums.mean(axis=0), gaps)

        pm.OrderedLogistic(
            "y", 1.5 * f, cutpoints, compute_p=False, observed=targets, shape=f.shape
        )
    return model
