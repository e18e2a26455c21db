"""Likelihoods for regression. Each declares the observed variable `y` around f(x).

To add one, write such a function and list it in `LIKELIHOODS`.
"""

from collections.abc import Callable
from dataclasses import replace

import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from bayesmlp.models.network import Network, lookup


def student_t(f: Tensor, sigma: Tensor, targets: Tensor, network: Network) -> Tensor:
    """Heavy tails, with learned degrees of freedom: above 2, so that the variance exists."""
    nu = 2 + pm.Gamma("nu_excess", 2, 0.1)
    return pm.StudentT("y", nu=nu, mu=f, sigma=sigma, observed=targets, shape=f.shape)


def heteroscedastic(f: Tensor, sigma: Tensor, targets: Tensor, network: Network) -> Tensor:
    """Normal noise whose log sd is a second, small network of the inputs."""
    noise = replace(network, hidden_layer_sizes=(4,), activation="relu", fan_in=True, input_gain=1)
    g = noise(lambda name, shape: pm.Normal(f"noise_{name}", 0, 0.7, shape=shape))
    # Softly bounded, so that far from the data the sd stays within a factor e⁴ of σ.
    sd = sigma * pt.exp(g / pt.sqrt(1 + (g / 4) ** 2))
    return pm.Normal("y", f, sd, observed=targets, shape=f.shape)


LIKELIHOODS: dict[str, Callable[[Tensor, Tensor, Tensor, Network], Tensor]] = {
    "student_t": student_t,
    "heteroscedastic": heteroscedastic,
}


def with_likelihood(
    likelihood: str, f: Tensor, sigma: Tensor, targets: Tensor, network: Network
) -> Tensor:
    """Declare `y` under the likelihood of that name. The Normal one stands in the model file."""
    lookup({"normal": None, **LIKELIHOODS}, likelihood, "likelihood")
    return LIKELIHOODS[likelihood](f, sigma, targets, network)
