"""A Bayesian neural network for counts.

    θ ~ N(0, τ₀² I),   μ = exposure × the overall rate × exp ½ f(x; θ)
    y ~ Poisson(μ),   or   y ~ NegativeBinomial with variance μ + (dispersion × μ)²

parts/likelihoods.py also has both with a share of extra zeros.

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
    learned_scale,
    usual_activation,
    with_groups,
    with_likelihood,
    with_prior,
)

TASK = "counts"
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
    likelihood: str = "negative_binomial",
    exposure: np.ndarray | None = None,
) -> pm.Model:
    """The model for inputs X, (n, d), taken as given, and counts y, (n,)."""
    activation = activation or usual_activation(prior)

    def weights(name: str, shape: tuple[int, ...]) -> TensorVariable:
        return pm.Normal(name, 0, 0.8 * tau, shape=shape)

    with pm.Model() as model:
        inputs, tau = pm.Data("X", np.asarray(X, dtype=float)), pm.Data("tau", float(prior_scale))
        targets = pm.Data("targets", np.asarray(y, dtype=float))  # PyMC's integers end at 2³¹
        outcome = Outcome(TASK, y, {"groups": groups, "exposure": exposure})
        network = Network(
            inputs, (), hidden_layer_sizes, activation, fan_in, 1.0, unreduced_X, outcome, SCALES
        )
        f = with_groups(0.5 * with_prior(prior, network, weights, tau), groups)

        at_risk = len(y) if exposure is None else np.sum(exposure)
        log_mean = f + np.log((np.sum(y) + 0.5) / at_risk)
        if exposure is not None:
            log_mean += pm.math.log(pm.Data("exposure", np.asarray(exposure, dtype=float)))

        if likelihood == "negative_binomial":
            # The floor keeps α where its density can still be computed to full precision.
            alpha = 1 / (1e-6 + learned_scale("dispersion") ** 2)
            mean = pm.math.exp(log_mean)
            pm.NegativeBinomial("y", mu=mean, alpha=alpha, observed=targets, shape=f.shape)
        else:
            with_likelihood(likelihood, log_mean, None, targets, network)
    return model
