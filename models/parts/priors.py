"""Priors on the network. Each returns f(x), given the model file's own `weights`, of sd `tau`.

To add one, write such a function and list it in `PRIORS`. Saved models rely on what each name
means, so a changed prior needs a new name. Learned scales multiply the weights instead of standing
inside their prior, which spares the sampler a funnel.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from bayesmlp.models.fitting.building import current, derived
from bayesmlp.models.fitting.inputs import NetworkInputs
from bayesmlp.models.infinite.layer import infinite
from bayesmlp.models.parts.adaptive import adaptive
from bayesmlp.models.parts.coefficients import hidden_inputs
from bayesmlp.models.parts.freed import LeftOut, with_freed_terms
from bayesmlp.models.parts.network import Network, Weights, lookup
from bayesmlp.models.sparse.prior import sparse


def normal(network: Network, weights: Weights, tau: Tensor) -> Tensor:
    """The model file's prior as it stands: the paper's θ ~ N(0, τ₀² I)."""
    return network(weights)


def laplace(network: Network, weights: Weights, tau: Tensor) -> Tensor:
    """Heavier tails at the same variance."""
    return network(lambda name, shape: pm.Laplace(name, 0, tau / np.sqrt(2), shape=shape))


def hierarchical(network: Network, weights: Weights, tau: Tensor) -> Tensor:
    """A learned scale for each layer's weights."""
    return network(_by_layer(weights))


def ard(network: Network, weights: Weights, tau: Tensor) -> Tensor:
    """Automatic relevance determination: a learned scale for each input (Neal, 1996)."""
    return network(_by_input(weights))


def hierarchical_ard(network: Network, weights: Weights, tau: Tensor) -> Tensor:
    """Both: a learned scale for each input, and one for each later layer."""
    return network(_by_input(_by_layer(weights, but="W1")))


def horseshoe(network: Network, weights: Weights, tau: Tensor) -> Tensor:
    """A sparse linear path beside the network, which gets a learned share of the signal.

    The path has the regularised horseshoe of Piironen and Vehtari (2017), with a slab of sd 1
    and a global scale that expects about five columns to matter.
    """
    rows, columns = network.table_shape
    X = network.inputs if network.unreduced is None else pm.Data("X_unreduced", network.unreduced)
    expected = min(5, columns / 2)
    guess = pm.Data("global_guess", expected / (columns - expected) / np.sqrt(rows))
    overall = pm.HalfNormal("global_scale", guess)
    local = pm.HalfCauchy("local_scale", 1, shape=columns)
    z = pm.Normal("beta_raw", 0, 1, shape=(columns, *network.outputs))
    scale = overall * local
    beta = (z.T * scale / pt.sqrt(1 + scale**2)).T
    return pm.HalfNormal("network_scale", 1) * network(weights) + pt.dot(X, beta)


def _by_layer(weights: Weights, but: str = "") -> Weights:
    def scaled(name: str, shape: tuple[int, ...]) -> Tensor:
        learned = name.startswith("W") and name != but
        return (pm.LogNormal(f"{name}_scale", 0, 1) if learned else 1) * weights(name, shape)

    return scaled


def _by_input(weights: Weights) -> Weights:
    def scaled(name: str, shape: tuple[int, ...]) -> Tensor:
        if name != "W1":
            return weights(name, shape)
        relevance = pm.HalfStudentT("relevance", nu=3, sigma=0.5, shape=shape[0])
        return (weights(name, shape).T * relevance).T

    return scaled


class Prior(NamedTuple):
    """A prior's function, and what it needs of a fit."""

    declare: Callable[[Network, Weights, Tensor], Tensor]
    activation: str = "relu"
    learns_scales: bool = False
    """Whether it finds its own scales, as the three defaults do. No τ₀ is then searched for."""
    class_scale: float = 1.0
    noise_prior: tuple[float, float] = (0.5, 1e-4)
    """In place of that search: τ₀ for classes, and the prior of σ² on a standardised target."""
    finite: bool = True
    """Whether it has layers and an activation. Otherwise it has fixed features."""
    may_be_linear: bool = True
    for_wide_tables: bool = False
    likelihood: str | None = None
    """Its default for numbers, in a model file that has a LIKELIHOOD. "" stands for that one."""
    transforms: bool = False
    """Whether a skewed target is transformed for it, and missing cells are marked."""
    one_log_odds: bool = False
    """Whether two classes share one output. The paper's model has an output for each."""


PRIORS: dict[str, Prior] = {
    "infinite": Prior(
        infinite,
        learns_scales=True,
        finite=False,
        may_be_linear=False,
        likelihood="",
        transforms=True,
        one_log_odds=True,
    ),
    "sparse": Prior(
        sparse,
        learns_scales=True,
        noise_prior=(2.0, 0.2),
        finite=False,
        for_wide_tables=True,
        likelihood="uneven",
        one_log_odds=True,
    ),
    "adaptive": Prior(
        adaptive,
        activation="smooth_relu",
        learns_scales=True,
        class_scale=1.4,  # log odds range more widely than a standardised target does
        noise_prior=(0.5, 0.005),
        transforms=True,
        one_log_odds=True,
    ),
    "normal": Prior(normal),
    "laplace": Prior(laplace),
    "hierarchical": Prior(hierarchical),
    "ard": Prior(ard),
    "hierarchical_ard": Prior(hierarchical_ard),
    "horseshoe": Prior(horseshoe),
}


def prior_named(prior: str) -> Prior:
    """What a name needs. One that only a user's model file knows needs what the paper's does."""
    return PRIORS.get(prior, PRIORS["normal"]) if isinstance(prior, str) else PRIORS["normal"]


def with_prior(prior: str, network: Network, weights: Weights, tau: Tensor | None = None) -> Tensor:
    """f(x) under the prior of that name. `tau` is the sd of the weights, if not the network's.

    In a draft it is a stand-in. The prior's variables exist there too, since a file may name them.
    """
    tau = network.prior_scale if tau is None else tau
    declare = lookup(PRIORS, prior, "prior").declare
    if (build := current()) is None:
        return declare(network, weights, tau)
    arrays = derived(NetworkInputs.name, lambda: NetworkInputs.of(network.inputs, build).arrays)
    network.inputs.tag.given = NetworkInputs(arrays)
    # The infinite layer leaves them out of its kernel, so that the noise can still follow them.
    if np.any(hidden := hidden_inputs(build, network.inputs)) and declare is not infinite:
        network = replace(network, inputs=network.inputs * np.logical_not(hidden))
        network.inputs.tag.given = NetworkInputs(arrays)
    model, asked = pm.modelcontext(None), len(build.pending)
    earlier, f = len(model.free_RVs), declare(network, weights, tau)
    if len(build.pending) > asked or (build.any_prior_stands_in and not build.stand_in):
        return build.stand_for(network.inputs, network.outputs, model.free_RVs[earlier:])
    if left_out := build.parts.find(LeftOut):
        return left_out.f(network.inputs, network.outputs)
    return with_freed_terms(f, network.outputs)


def usual_activation(prior: str) -> str:
    """The activation that suits this prior."""
    return prior_named(prior).activation


def class_outputs(prior: str, codes: np.ndarray) -> tuple[int, ...]:
    """The shape of a classifier's output for one row."""
    classes = int(codes.max()) + 1
    return () if classes == 2 and prior_named(prior).one_log_odds else (classes,)
