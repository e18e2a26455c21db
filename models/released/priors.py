"""`with_prior`, and each prior as a function of the model file's own `weights`, of sd `tau`."""

from dataclasses import dataclass, replace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor
from scipy import linalg

from bayesmlp.models.defaults.options import layer_widths, lookup
from bayesmlp.models.fitting.building import current, kept, required
from bayesmlp.models.fitting.parts import Part
from bayesmlp.models.infinite.process import declare_process
from bayesmlp.models.parts.coefficients import hidden_inputs
from bayesmlp.models.parts.curves import column_curves
from bayesmlp.models.parts.freed import plus_freed_terms
from bayesmlp.models.parts.scales import Weights, learned_scale
from bayesmlp.models.released.kernel import kernel_options
from bayesmlp.models.released.network import Network
from bayesmlp.models.sparse.process import SparseOptions, declare_sparse
from bayesmlp.models.templates.catalogue import PRIORS, prior_named


@dataclass(frozen=True)
class NamedSlopes(Part):
    """It marks a model that was saved while the adaptive line's weights were called `slopes`."""

    name = "named_slopes"


def with_prior(prior: str, network: Network, weights: Weights, tau: Tensor | None = None) -> Tensor:
    """f(x) under the prior of that name. `tau` is the sd of the weights, if not the network's."""
    tau = network.prior_scale if tau is None else tau
    if not lookup(PRIORS, prior, "prior").finite:
        return _fitted(prior, network, weights, tau)
    if (build := current()) is None:
        return _FINITE[prior](network, weights, tau)
    function = build.add_function(network.inputs, network.outputs, network.is_linear)
    function.hidden = hidden_inputs(build, function)
    function.frees = PRIORS[prior].learns_scales
    if np.any(function.hidden):
        network = replace(network, inputs=network.inputs * np.logical_not(function.hidden))
    function.f = plus_freed_terms(_FINITE[prior](network, weights, tau), network.outputs)
    return function.f


def _fitted(prior: str, network: Network, weights: Weights, tau: Tensor) -> Tensor:
    build = required(f"prior={prior!r}")
    function = build.add_function(network.inputs, network.outputs, network.is_linear)
    features, slots, intercept = map(network.scale, ("features", "slots", "intercept"))
    if prior == "sparse":
        options = SparseOptions(tau, features, slots, intercept, mix=_output_mix(network))
        return declare_sparse(build, function, weights, options)

    function.kernel = None if network.kernel is None else kernel_options(network.kernel)
    return declare_process(build, function, weights, features, intercept)


def _output_mix(network: Network) -> np.ndarray | None:
    task = network.outcome and network.outcome.task
    if task == "classification" and network.outputs:  # a softmax sees only contrasts
        return linalg.helmert(*network.outputs)
    if task == "survival" and not network.is_linear:  # whose later outputs, the drifts, stay 0
        return np.eye(network.outputs[0] // 2, network.outputs[0])
    return None


def adaptive(network: Network, weights: Weights, tau: Tensor) -> Tensor:
    """A line, plus a curve for each column, plus the network. Without hidden layers, the line."""
    X, outputs = network.inputs, network.outputs
    columns = network.table_shape[1]
    last = len(layer_widths(network.hidden_layer_sizes)) + 1

    def scaled(name: str, scales: Tensor, count: int) -> Tensor:
        return (weights(name, (count, *outputs)).T * scales).T

    relevance = learned_scale("relevance", shape=columns)
    line = network.scale("line") * learned_scale("line_scale")
    intercept = network.scale("intercept")
    name = "slopes" if kept(NamedSlopes) else "line_raw"
    f = pt.dot(X, scaled(name, line * relevance / columns**0.5, columns))
    if network.is_linear:
        return f + intercept * weights("b1", outputs)
    if curves := column_curves(X):
        scales = curves.sds(learned_scale("curvature", shape=curves.columns))
        scales = network.scale("curves") * learned_scale("curve_scale") * scales
        f += pt.dot(curves.basis, scaled("curves", scales, curves.count))

    def layers(name: str, shape: tuple[int, ...]) -> Tensor:
        own = weights(name, shape)
        if name == "W1":
            return own * (1.25 * relevance[:, None])
        if name == f"W{last}":
            return own * (network.scale("network") * learned_scale("network_scale"))
        return own * (intercept if name == f"b{last}" else 1)

    return f + network(layers)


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


_FINITE = {
    prior.__name__: prior
    for prior in (adaptive, normal, laplace, hierarchical, ard, hierarchical_ard, horseshoe)
}


def usual_activation(prior: str) -> str:
    """The activation that suits this prior."""
    return prior_named(prior).activation


def class_outputs(prior: str, codes: np.ndarray) -> tuple[int, ...]:
    """The shape of a classifier's output for one row."""
    classes = int(codes.max()) + 1
    return () if classes == 2 and prior_named(prior).learns_scales else (classes,)
