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

from bayesmlp.models.parts.network import Network, lookup


def student_t(f: Tensor, sigma: Tensor, targets: Tensor, network: Network) -> Tensor:
    """Heavy tails, with learned degrees of freedom: above 2, so that the variance exists."""
    nu = 2 + pm.Gamma("nu_excess", 2, 0.1)
    return pm.StudentT("y", nu=nu, mu=f, sigma=sigma, observed=targets, shape=f.shape)


def heteroscedastic(
    f: Tensor, sigma: Tensor, targets: Tensor, network: Network, noise_floor: bool = False
) -> Tensor:
    """Normal noise whose log sd is a second, small network of the inputs."""
    sd = _varying(sigma, network, spread=0.7)
    sd = _floored(sd, targets, steps=12**-0.5) if noise_floor else sd  # the rounding error
    return pm.Normal("y", f, sd, observed=targets, shape=f.shape)


def heteroscedastic_t(
    f: Tensor, sigma: Tensor, targets: Tensor, network: Network, noise_floor: bool = False
) -> Tensor:
    """Both: a scale that varies with the inputs, and moderately heavy tails.

    ν is fixed, since a learned one competes with the scale to excuse the rows that are hard to fit.
    """
    scale = _varying(sigma, network, spread=0.5)
    # These tails keep the next grade possible, so the floor can be lower.
    scale = _floored(scale, targets, steps=0.1) if noise_floor else scale
    return pm.StudentT("y", nu=8, mu=f, sigma=scale, observed=targets, shape=f.shape)


def _varying(sigma: Tensor, network: Network, spread: float) -> Tensor:
    """σ exp g(x), for a small network g whose weights have a prior sd of `spread`."""
    noise = replace(network, hidden_layer_sizes=(4,), activation="relu", fan_in=True, input_gain=1)
    g = noise(lambda name, shape: pm.Normal(f"noise_{name}", 0, spread, shape=shape))
    # Softly bounded, so that far from the data the result stays within a factor e⁴ of σ.
    return sigma * pt.exp(g / pt.sqrt(1 + (g / 4) ** 2))


def _floored(scale: Tensor, targets: Tensor, steps: float) -> Tensor:
    """Keep `scale` above so many `steps` of a target on a coarse scale, such as grades.

    Where neighbouring rows tie, the density grows without bound as the scale shrinks, and the next
    row there with another value is then all but impossible.
    """
    floor = steps * np.apply_along_axis(_coarse_step, 0, targets.eval(mode=Mode("py", None)))
    return pt.sqrt(scale**2 + shared(np.asarray(floor**2))) if floor.any() else scale


def _coarse_step(y: np.ndarray) -> float:
    """The smallest gap between values, if there is at most one value for ten rows; otherwise 0."""
    values = np.unique(y)
    return float(np.diff(values).min()) if 1 < len(values) <= len(y) / 10 else 0.0


LIKELIHOODS: dict[str, Callable[[Tensor, Tensor, Tensor, Network], Tensor]] = {
    "student_t": student_t,
    "heteroscedastic": heteroscedastic,
    "heteroscedastic_t": heteroscedastic_t,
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

    `noise_floor` goes to those that take it: their noise cannot vanish on a coarse target.
    """
    lookup({"normal": None, **LIKELIHOODS}, likelihood, "likelihood")
    declare = LIKELIHOODS[likelihood]
    options = {"noise_floor": noise_floor} if "noise_floor" in signature(declare).parameters else {}
    return declare(f, sigma, targets, network, **options)
