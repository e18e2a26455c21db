"""The default prior: a hidden layer of infinitely many units, which is a Gaussian process.

With its kernel's scales fitted, it is a linear model in fixed features Φ (Neal, 1996):

    f(x) = offset + Φ(x) W1 + 3 b1,   W1, b1 ~ Normal(0, 1)

so the posterior of the weights has one mode.
"""

from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from bayesmlp.models.fitting.building import Build, free_variables, required
from bayesmlp.models.fitting.declared import Function
from bayesmlp.models.fitting.graphs import OfEachRow, value_of
from bayesmlp.models.infinite.choosing import KernelOptions
from bayesmlp.models.infinite.features import UNSPANNED
from bayesmlp.models.infinite.layer import Layer
from bayesmlp.models.kernels.either import usual_kernel
from bayesmlp.models.kernels.kernel import USUAL_RELEVANCE
from bayesmlp.models.kernels.term import KernelPart, KernelTerm, LogPrior, checked_prior
from bayesmlp.models.parts.coefficients import hidden_inputs
from bayesmlp.models.parts.columns import marks_of
from bayesmlp.models.parts.freed import LAGS, LeftOut, freed_terms, plus_freed_terms
from bayesmlp.models.parts.scales import Weights, normal_weights
from bayesmlp.models.reductions import softmax


def gaussian_process(
    inputs: Tensor,
    kernel: KernelPart | None = None,
    outputs: tuple[int, ...] = (),
    *,
    scale: float = 1.0,
    relevance: LogPrior = USUAL_RELEVANCE,
) -> Tensor:
    """f(x), with its intercept: (rows, *outputs).

    The scales of the `kernel` are fitted beforehand, to the model that the file builds. Each column
    has one more, whose log has the prior `relevance`. `scale` then multiplies the prior sd of f.
    """
    if kernel is not None and not isinstance(kernel, KernelPart):
        raise ValueError(f"kernel={kernel!r} must be a sum of terms, such as bm.Line()")
    build = required("A Gaussian process")
    function = build.add_function(inputs, tuple(outputs), linear=False)
    candidates = [
        own._replace(terms=tuple(_on_its_columns(term, function, build) for term in own.terms))
        for own in (kernel or usual_kernel()).candidates()
    ]
    function.kernel = KernelOptions(candidates, checked_prior("relevance", relevance))
    return declare_process(build, function, normal_weights(scale))


def _on_its_columns(term: KernelTerm, function: Function, build: Build) -> KernelTerm:
    if not term.columns:
        return term
    table, X = build.columns, value_of(function.inputs)
    for name in term.columns:
        if not function.given.marks(marks_of(table, [name])).any():
            raise ValueError(f"the kernel names {name!r}, which is not among its inputs")
    places = function.given.places(table.X.shape[1])
    is_as_given = np.all(table.X[:, places] == X, axis=0) & ~table.indicators[places]
    at_zero, at_one = table.unscaled(np.outer([0, 1], np.ones(table.X.shape[1])))
    units = (at_one - at_zero)[places] * is_as_given
    return term.on(function.given.marks(marks_of(table, term.columns)), units)


def declare_process(
    build: Build,
    function: Function,
    weights: Weights,
    feature_scale: float = 1.0,
    intercept_scale: float = 3.0,
) -> Tensor:
    """The same, given what makes the weights. In a draft it is a stand-in."""
    outputs = function.outputs
    # They leave only the kernel, so that the noise can still follow them.
    function.hidden = hidden_inputs(build, function)
    layer = build.fitted(Layer, partial(Layer.fit, function=function))
    count = UNSPANNED if layer is None else len(layer.curvatures)
    W1 = weights("W1", (count, *outputs))
    b1 = weights("b1", outputs)
    function.weights = [W1, b1]
    function.feature_scale = feature_scale
    if layer is None:
        return build.stand_for(function, free_variables([W1, b1]))

    for variable, guess in zip((b1, W1), layer.weight_guesses(outputs), strict=True):
        if variable.name:
            build.declared.guesses[variable.name] = guess
    if layer.joint_axes is not None:
        b1, W1 = softmax.rotated(layer.joint_axes, b1, W1, *outputs)
    if len(sds := layer.amplitude_sds):  # it lets the rows revise the size of f
        shape = outputs if len(sds) > 1 else ()
        W1 = W1 * pm.LogNormal(build.own_name("amplitude"), 0, sds[0], shape=shape)
    if left_out := build.parts.find(LeftOut):
        function.f = left_out.f(function.inputs, outputs)
        return function.f

    features = _features(layer, function.inputs, feature_scale)
    intercept = intercept_scale * layer.scale * b1
    offset = layer.offset if outputs else layer.offset.item()
    function.f = plus_freed_terms(pt.dot(features, W1) + intercept + offset, outputs)
    return function.f


def _features(layer: Layer, inputs: Tensor, scale: float) -> Tensor:
    if layer.lags is not None:
        inputs = pt.concatenate([inputs, pm.Data(LAGS, layer.lags)], axis=1)
    features = OfEachRow(layer.features, (layer.features.count,))(inputs)
    if scale != 1:
        features = scale * features
    if layer.further_axes is None:
        return features
    return pt.dot(pt.concatenate([features, freed_terms()], axis=1), layer.further_axes)
