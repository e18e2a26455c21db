"""The likelihoods of successes out of trials, whose log odds are f."""

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable as Tensor

import bayesmlp.models as bm


def binomial_likelihood(f: Tensor, targets: Tensor, trials: np.ndarray) -> None:
    """y ~ Binomial(trials, sigmoid f)."""
    n = pm.Data("trials", trials.astype(int))
    pm.Binomial("y", n=n, logit_p=f, observed=targets, shape=f.shape)


def beta_binomial_likelihood(f: Tensor, targets: Tensor, trials: np.ndarray) -> None:
    """y ~ BetaBinomial: a row's chance has the mean p = sigmoid f, and a dispersion about it."""
    n = pm.Data("trials", trials.astype(int))
    dispersion = pm.HalfNormal("dispersion", 0.3, default_transform=bm.Softplus())
    size = 1 / (1e-6 + dispersion**2)  # so the chance's variance is about dispersion² p (1 − p)
    alpha = size * pm.math.sigmoid(f)
    beta = size * pm.math.sigmoid(-f)
    pm.BetaBinomial("y", n=n, alpha=alpha, beta=beta, observed=targets, shape=f.shape)
