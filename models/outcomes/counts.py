"""The likelihoods of counts, whose mean is exp f."""

import pymc as pm
from pytensor.tensor import TensorVariable as Tensor

import bayesmlp.models as bm
from bayesmlp.models.functions.adaptive import half_normal


def poisson_likelihood(f: Tensor, targets: Tensor) -> None:
    """y ~ Poisson(exp f)."""
    pm.Poisson("y", pm.math.exp(f), observed=targets, shape=f.shape)


def negative_binomial_likelihood(f: Tensor, targets: Tensor) -> None:
    """y ~ NegativeBinomial, with the mean μ = exp f and the variance μ + (dispersion × μ)²."""
    size = 1 / (1e-6 + half_normal("dispersion") ** 2)  # a larger one would lose precision
    pm.NegativeBinomial("y", mu=pm.math.exp(f), alpha=size, observed=targets, shape=f.shape)


def zero_inflated_poisson_likelihood(f: Tensor, targets: Tensor, *, departures: bool) -> None:
    """y is Poisson with the chance ψ, and otherwise 0. exp f is the mean of both together."""
    psi = 1 - pm.Beta("zero_share", 1, 1)
    if departures:
        line = bm.departure(f, 0.02)  # in the inputs, with slopes of 0.02 × Cauchy `departures`
        psi = pm.math.sigmoid(pm.math.logit(psi) - line)
    pm.ZeroInflatedPoisson("y", psi, pm.math.exp(f) / psi, observed=targets, shape=f.shape)


def zero_inflated_negative_binomial_likelihood(
    f: Tensor, targets: Tensor, *, departures: bool
) -> None:
    """y is NegativeBinomial with the chance ψ, and otherwise 0. exp f is the mean of both."""
    size = 1 / (1e-6 + half_normal("dispersion") ** 2)  # a larger one would lose precision
    psi = 1 - pm.Beta("zero_share", 1, 1)
    if departures:
        line = bm.departure(f, 0.02)  # in the inputs, with slopes of 0.02 × Cauchy `departures`
        psi = pm.math.sigmoid(pm.math.logit(psi) - line)
    mu = pm.math.exp(f) / psi
    pm.ZeroInflatedNegativeBinomial("y", psi, mu=mu, alpha=size, observed=targets, shape=f.shape)
