"""A Bayesian neural network for classification (Monemi, Taheri and Amini, 2025).

    θ ~ N(0, τ₀² I),   y ~ Categorical(softmax f(x; θ))

Under the "infinite" prior, the same weights act on the features of an infinitely wide layer.

Copy this file, edit it, and pass it as `model_file=` or `--model-file`. Keep the inputs and
targets in `pm.Data`, and one observed variable `y`; give no other variable a value for each row.
"""

from collections.abc import Sequence

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from bayesmlp.models import (
    Network,
    Outcome,
    choose_settings,
    class_codes,
    class_outputs,
    usual_activation,
    with_groups,
    with_prior,
)

PRIOR = "infinite"  # what an estimator passes as `prior`, unless told otherwise or on a wide table
SAMPLER = "auto"  # or "metropolis", "hamiltonian", "nuts", a step method such as pm.Slice...
# The default priors' own scales. "features" is for the infinite layer and the sparse prior, "slots"
# for the latter's strong columns, and "line", "curves" and "network" for the adaptive prior.
SCALES = {"features": 1, "slots": 1, "line": 1, "curves": 0.6, "network": 1.25, "intercept": 3}


def build(
    X: np.ndarray,
    y: np.ndarray,
    *,
    hidden_layer_sizes: Sequence[int] | None = None,
    activation: str | None = None,
    prior: str = "normal",
    prior_scale: float | str = "auto",
    fan_in: bool = True,
    input_gain: float | str = "auto",
    unreduced_X: np.ndarray | None = None,
    groups: np.ndarray | None = None,
) -> pm.Model:
    """The model for inputs X, (n, d), taken as given, and class codes y, (n,), from 0 to k − 1.

    Settings left at None or "auto" are chosen from these rows. `input_gain` multiplies the first
    layer's weights. `unreduced_X` is the whole of a wide table when X is only its row space.
    """
    X, y = np.ascontiguousarray(X, dtype=float), class_codes(y)
    table = X if unreduced_X is None else unreduced_X
    activation = activation or usual_activation(prior)
    sizes, tau, gain, _ = choose_settings(
        table, y, hidden_layer_sizes, activation, fan_in, prior_scale, input_gain, prior=prior
    )

    def weights(name: str, shape: tuple[int, ...]) -> TensorVariable:
        return pm.Normal(name, 0, 0.8 * tau, shape=shape)

    with pm.Model() as model:
        inputs, targets = pm.Data("X", X), pm.Data("targets", y)
        # Settings held as data can change without a new compilation.
        tau, gain = pm.Data("tau", tau), pm.Data("input_gain", gain)
        outputs = class_outputs(prior, y)  # one for each class, or one log odds for two
        outcome = Outcome("classification", y, {"groups": groups})
        network = Network(
            inputs, outputs, sizes, activation, fan_in, gain, unreduced_X, outcome, SCALES
        )
        f = with_groups(with_prior(prior, network, weights, tau), groups, outputs)

        if outputs:
            pm.Categorical("y", logit_p=f, observed=targets, shape=f.shape[:1])
        else:
            pm.Bernoulli("y", logit_p=f, observed=targets, shape=f.shape)
    return model
