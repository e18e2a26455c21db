"""The likelihoods of every kind of outcome. Each declares the observed variable `y` around f(x).

To add one, write such a function and list it in `LIKELIHOODS`. Saved models rely on what each name
means, so a changed likelihood needs a new name.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor import shared
from pytensor.tensor import TensorVariable as Tensor

from bayesmlp.models.fitting.building import derived
from bayesmlp.models.fitting.graphs import value_of
from bayesmlp.models.fitting.parts import Arrays
from bayesmlp.models.infinite.noise import learned_factor
from bayesmlp.models.parts.adaptive import learned_scale
from bayesmlp.models.parts.departures import departure
from bayesmlp.models.parts.network import Network, lookup
from bayesmlp.models.parts.uneven import uneven_factor

_FACTORS = {"learned": learned_factor, "uneven": uneven_factor}
NORMAL_LIKELIHOODS = ("normal", *_FACTORS)


class Terms(NamedTuple):
    """What a model file gives a likelihood. For counts, f is the log of the mean, without σ."""

    f: Tensor
    sigma: Tensor | None
    targets: Tensor
    network: Network
    noise_floor: bool

    def observe(self, distribution: type[pm.Distribution], **parameters: Tensor) -> Tensor:
        """Declare `y`."""
        return distribution("y", **parameters, observed=self.targets, shape=self.f.shape)


def noise_factor(likelihood: str, network: Network) -> Tensor | float:
    """Each row's factor on σ: 1, unless the likelihood is "learned" or "uneven"."""
    return _FACTORS[likelihood](network) if likelihood in _FACTORS else 1.0


def _normal(likelihood: str, terms: Terms) -> Tensor:
    sigma = pt.mul(terms.sigma, noise_factor(likelihood, terms.network))
    return terms.observe(pm.Normal, mu=terms.f, sigma=sigma)


def student_t(terms: Terms) -> Tensor:
    """Heavy tails, with learned degrees of freedom: above 2, so that the variance exists."""
    nu = 2 + pm.Gamma("nu_excess", 2, 0.1)
    return terms.observe(pm.StudentT, nu=nu, mu=terms.f, sigma=terms.sigma)


def heteroscedastic(terms: Terms) -> Tensor:
    """Normal noise whose log sd is a second, small network of the inputs."""
    sd = _varying(terms, spread=0.7, floor=12**-0.5)  # the floor is the rounding error
    return terms.observe(pm.Normal, mu=terms.f, sigma=sd)


def heteroscedastic_t(terms: Terms) -> Tensor:
    """Both: a scale that varies with the inputs, and moderately heavy tails.

    ν is fixed, since a badly fitted row could be put down either to a learned ν or to the scale.
    """
    scale = _varying(terms, spread=0.5, floor=0.1)  # these tails allow a lower floor
    return terms.observe(pm.StudentT, nu=8, mu=terms.f, sigma=scale)


def poisson(terms: Terms) -> Tensor:
    """Counts whose variance is their mean."""
    return terms.observe(pm.Poisson, mu=pt.exp(terms.f))


def zero_inflated_poisson(terms: Terms) -> Tensor:
    """The same, but a share of the rows is zero whatever their rate."""
    return terms.observe(pm.ZeroInflatedPoisson, **_with_extra_zeros(terms))


def zero_inflated_negative_binomial(terms: Terms) -> Tensor:
    """Extra zeros, and counts whose variance is μ + (dispersion × μ)²."""
    alpha = 1 / (1e-6 + learned_scale("dispersion") ** 2)
    return terms.observe(pm.ZeroInflatedNegativeBinomial, alpha=alpha, **_with_extra_zeros(terms))


def _with_extra_zeros(terms: Terms) -> dict[str, Tensor]:
    """exp f stays the mean of all rows, so that the share and the intercept hardly correlate."""
    others = 1 - pm.Beta("zero_share", 1, 1)
    if (line := departure(terms.network, 0.02)) is not None:
        others = pt.sigmoid(pm.math.logit(others) - line)
    return {"psi": others, "mu": pt.exp(terms.f) / others}


def _varying(terms: Terms, spread: float, floor: float) -> Tensor:
    """σ exp g(x), for a small network g whose weights have a prior sd of `spread`.

    On a coarse target, such as grades, it stays above `floor` steps of the target. Where rows tie,
    the density grows without bound as the scale shrinks, and the next grade becomes impossible.
    """
    noise = replace(
        terms.network, hidden_layer_sizes=(4,), activation="relu", fan_in=True, input_gain=1
    )
    g = noise(lambda name, shape: pm.Normal(f"noise_{name}", 0, spread, shape=shape))
    # Softly bounded, so that far from the data the result stays within a factor e⁴ of σ.
    scale = terms.sigma * pt.exp(g / pt.sqrt(1 + (g / 4) ** 2))
    if not terms.noise_floor:
        return scale

    def steps(rows_a_value: int = 10) -> Arrays:
        return {"step": np.apply_along_axis(coarse_step, 0, value_of(terms.targets), rows_a_value)}

    least = floor * derived("coarse_target", steps)["step"]
    return pt.sqrt(scale**2 + shared(np.asarray(least**2))) if least.any() else scale


def coarse_step(y: np.ndarray, rows_a_value: int = 10) -> float:
    """The smallest gap between values, if there are so many rows for each; otherwise 0."""
    values = np.unique(y)
    return float(np.diff(values).min()) if 1 < len(values) <= len(y) / rows_a_value else 0.0


class Likelihood(NamedTuple):
    """The kind of outcome that a likelihood is for, and its function.

    The usual likelihood of each kind has no function here, since it stands in the model file.
    """

    task: str
    declare: Callable[[Terms], Tensor] | None = None


LIKELIHOODS: dict[str, Likelihood] = {
    "normal": Likelihood("regression"),
    "learned": Likelihood("regression", partial(_normal, "learned")),
    "uneven": Likelihood("regression", partial(_normal, "uneven")),
    "student_t": Likelihood("regression", student_t),
    "heteroscedastic": Likelihood("regression", heteroscedastic),
    "heteroscedastic_t": Likelihood("regression", heteroscedastic_t),
    "negative_binomial": Likelihood("counts"),
    "poisson": Likelihood("counts", poisson),
    "zero_inflated_poisson": Likelihood("counts", zero_inflated_poisson),
    "zero_inflated_negative_binomial": Likelihood("counts", zero_inflated_negative_binomial),
    "binomial": Likelihood("binomial"),
    "categorical": Likelihood("classification"),
    "ordinal": Likelihood("ordinal"),
}


def usual_likelihood(task: str) -> str:
    """The name of the likelihood that stands in this task's model file."""
    return next(name for name, entry in LIKELIHOODS.items() if entry == Likelihood(task))


def with_likelihood(
    likelihood: str,
    f: Tensor,
    sigma: Tensor | None,
    targets: Tensor,
    network: Network,
    noise_floor: bool = False,
) -> Tensor:
    """Declare `y` under the likelihood of that name: for numbers or, without a `sigma`, counts.

    With `noise_floor`, noise that varies with the inputs cannot vanish on a coarse target.
    """
    task = "counts" if sigma is None else "regression"
    own = {name: entry.declare for name, entry in LIKELIHOODS.items() if entry.task == task}
    declare = lookup(own, likelihood, "likelihood")
    if declare is None:
        raise ValueError(f"likelihood={likelihood!r} is declared by the model file itself.")
    return declare(Terms(f, sigma, targets, network, noise_floor))
