"""Likelihoods for regression. Each declares the observed variable `y` around f(x).

To add one, write such a function and list it in `LIKELIHOODS`.
"""

from collections.abc import Callable
from dataclasses import replace
from inspect import signature

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor import shared
from pytensor.compile import Mode
from pytensor.tensor import TensorVariable as Tensor

from bayesmlp.models.network import Network, lookup


def student_t(f: Tensor, sigma: Tensor, targets: Tensor, network: Network) -> Tensor:
    """Heavy tails, with learned degrees of freedom: above 2, so that the variance exists."""
    nu = 2 + pm.Gamma("nu_excess", 2, 0.1)
    return pm.StudentT("y", nu=nu, mu=f, sigma=sigma, observed=targets, shape=f.shape)


def heteroscedastic(
    f: Tensor, sigma: Tensor, targets: Tensor, network: Network, noise_floor: bool = False
) -> Tensor:
    """Normal noise whose log sd is a second, small network of the inputs."""
    noise = replace(network, hidden_layer_sizes=(4,), activation="relu", fan_in=True, input_gain=1)
    g = noise(lambda name, shape: pm.Normal(f"noise_{name}", 0, 0.7, shape=shape))
    # Softly bounded, so that far from the data the sd stays within a factor e⁴ of σ.
    sd = sigma * pt.exp(g / pt.sqrt(1 + (g / 4) ** 2))
    if noise_floor:
        rounding = np.apply_along_axis(_rounding_variance, 0, targets.eval(mode=Mode("py", None)))
        sd = pt.sqrt(sd**2 + shared(rounding)) if rounding.any() else sd
    return pm.Normal("y", f, sd, observed=targets, shape=f.shape)


def _rounding_variance(y: np.ndarray) -> float:
    """step² / 12 for a target on a coarse scale, such as grades, and otherwise 0.

    Where neighbouring rows tie, the density grows without bound as the sd shrinks, and the next
    row there with another value is then all but impossible.
    """
    values = np.unique(y)
    return float(np.diff(values).min() ** 2 / 12) if 1 < len(values) <= len(y) / 10 else 0.0


LIKELIHOODS: dict[str, Callable[[Tensor, Tensor, Tensor, Network], Tensor]] = {
    "student_t": student_t,
    "heteroscedastic": heteroscedastic,
}


def with_likelihood(
    likelihood: str,
    f: Tensor,
    sigma: Tensor,
    targets: Tensor,
    network: Network,
    noise_floor: bool = False,
) -> Tensor:
    """Declare `y` under the likelihood of that name. The Normal one stands in the model file.

    `noise_floor` goes to those that take it: their noise stays above the targets' rounding error.
    """
    lookup({"normal": None, **LIKELIHOODS}, likelihood, "likelihood")
    declare = LIKELIHOODS[likelihood]
    options = {"noise_floor": noise_floor} if "noise_floor" in signature(declare).parameters else {}
    return declare(f, sigma, targets, network, **options)
