"""The likelihoods of numbers, beside the paper's Normal one."""

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable as Tensor

import bayesmlp.models as bm


def learned_likelihood(
    f: Tensor, targets: Tensor, alpha: float, beta: float, *, given_noise: bool
) -> None:
    """σ² ~ InverseGamma(α, β),  y ~ Normal(f, σ × the row's factor)."""
    if given_noise:
        noise = bm.learned_noise(f)  # the factors, fitted beforehand to left-out errors
        sigma2 = pm.InverseGamma("sigma2", alpha, beta)
    else:
        noise = bm.learned_noise(f)  # α, β and the factors, fitted beforehand to left-out errors
        sigma2 = pm.InverseGamma("sigma2", noise.alpha, noise.beta)
    sigma = pm.math.sqrt(sigma2)
    # This gives outlying rows a large factor, new rows a Student-t if the errors have heavy tails,
    # and the reported σ a `sigma_doubt`. pm.Normal("y", f, sigma, observed=targets) does none.
    noise.observe("y", f, sigma, observed=targets)


def uneven_likelihood(f: Tensor, targets: Tensor, alpha: float, beta: float) -> None:
    """σ² ~ InverseGamma(α₀, β₀),  y ~ Normal(f, σ exp g(x)),  where g is a line in a few inputs."""
    sigma2 = pm.InverseGamma("sigma2", alpha, beta)
    sigma = pm.math.sqrt(sigma2)
    factor = bm.uneven_factor(f, 0.8)  # its k `noise_slopes` ~ Normal(0, 0.8 / √k)
    pm.Normal("y", f, sigma * factor, observed=targets, shape=f.shape)


def student_t_likelihood(f: Tensor, targets: Tensor, alpha: float, beta: float) -> None:
    """σ² ~ InverseGamma(α₀, β₀),  y ~ StudentT(ν, f, σ)."""
    sigma2 = pm.InverseGamma("sigma2", alpha, beta)
    sigma = pm.math.sqrt(sigma2)
    nu = 2 + pm.Gamma("nu_excess", 2, 0.1)  # above 2, so that the variance exists
    pm.StudentT("y", nu=nu, mu=f, sigma=sigma, observed=targets, shape=f.shape)


def flexible_likelihood(f: Tensor, targets: Tensor, alpha: float, beta: float) -> None:
    """y ~ StudentT(ν, f, σ exp g),  where g is a gentle line in the inputs and in f."""
    sigma2 = pm.InverseGamma("sigma2", alpha, beta)
    nu = 4 + pm.Gamma("nu_excess", 3, 0.5)
    factor = bm.uneven_factor(f, 0.15, if_few=True)  # its k `noise_slopes` ~ Normal(0, 0.15 / √k)
    trend = pm.Normal("noise_trend", 0, 0.15) * f / pm.math.sqrt(1 + (f / 3) ** 2)
    scale = bm.with_rounding(pm.math.sqrt(sigma2) * factor * pm.math.exp(trend), targets, 0.1)
    pm.StudentT("y", nu=nu, mu=f, sigma=scale, observed=targets, shape=f.shape)


def noise_network(inputs: Tensor, outputs: tuple, sd: float) -> Tensor:
    """g(x): one layer of four ReLU units, softly bounded at ±4."""
    columns = bm.width(inputs)
    W1 = pm.Normal("noise_W1", 0, sd, shape=(columns, 4))
    b1 = pm.Normal("noise_b1", 0, sd, shape=4)
    W2 = pm.Normal("noise_W2", 0, sd, shape=(4, *outputs))
    b2 = pm.Normal("noise_b2", 0, sd, shape=outputs)
    h = pm.math.maximum(pm.math.dot(inputs, W1) / np.sqrt(columns) + b1, 0)
    g = pm.math.dot(h, W2) / np.sqrt(2) + b2
    return g / pm.math.sqrt(1 + (g / 4) ** 2)


def heteroscedastic_likelihood(
    f: Tensor,
    inputs: Tensor,
    targets: Tensor,
    outputs: tuple,
    alpha: float,
    beta: float,
    *,
    noise_floor: bool,
) -> None:
    """σ² ~ InverseGamma(α₀, β₀),  y ~ Normal(f, σ exp g(x))."""
    sigma2 = pm.InverseGamma("sigma2", alpha, beta)
    sd = pm.math.sqrt(sigma2) * pm.math.exp(noise_network(inputs, outputs, 0.7))
    if noise_floor:
        sd = bm.with_rounding(sd, targets, 12**-0.5)  # on a coarse target, at least so many steps
    pm.Normal("y", f, sd, observed=targets, shape=f.shape)


def heteroscedastic_t_likelihood(
    f: Tensor,
    inputs: Tensor,
    targets: Tensor,
    outputs: tuple,
    alpha: float,
    beta: float,
    *,
    noise_floor: bool,
) -> None:
    """σ² ~ InverseGamma(α₀, β₀),  y ~ StudentT(8, f, σ exp g(x))."""
    sigma2 = pm.InverseGamma("sigma2", alpha, beta)
    scale = pm.math.sqrt(sigma2) * pm.math.exp(noise_network(inputs, outputs, 0.5))
    if noise_floor:
        scale = bm.with_rounding(scale, targets, 0.1)  # on a coarse target, at least so many steps
    # ν is fixed, since a badly fitted row could be put down either to ν or to the scale.
    pm.StudentT("y", nu=8, mu=f, sigma=scale, observed=targets, shape=f.shape)
