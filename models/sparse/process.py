"""The default prior of a wide table: a network on all the columns, plus a few strong columns.

    f(x) = offset + amplitude × Φ(x) W1 + strength × Σₖ slot_weightsₖ z[slotsₖ] + 3 b1

Φ holds the features of the paper's ReLU layer at infinite width, or of a line if there is no hidden
layer. It spreads a signal over all the columns. z is the standardised row.
Each slot is empty or holds one column, whose weight can then be large. This is the sparse mixed
model of Zhou, Carbonetto and Stephens (2013), in the slots of Wang and others (2020).
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor
from scipy import linalg

from bayesmlp.models.fitting.building import Build, kept, required
from bayesmlp.models.fitting.declared import Function, SlotLayout
from bayesmlp.models.parts.coefficients import hidden_inputs
from bayesmlp.models.parts.freed import freed_terms
from bayesmlp.models.parts.scales import Weights, normal_weights
from bayesmlp.models.sparse.dense import dense_features
from bayesmlp.models.sparse.prior import EMPTY, SLOTS, Sparse


class SparseOptions(NamedTuple):
    """`tau` is the sd of the weights, and the next three are factors on the parts of f."""

    tau: Tensor | float = 1.0
    features: float = 1.0
    slots: float = 1.0
    intercept: float = 3.0
    empty: float = EMPTY
    mix: np.ndarray | None = None
    """Where fewer functions than outputs are needed, the (functions, outputs) that join them."""


def sparse_process(
    inputs: Tensor,
    outputs: tuple[int, ...] = (),
    *,
    scale: float = 1.0,
    empty: float = EMPTY,
    linear: bool = False,
    softmax: bool = False,
    varying: int | None = None,
) -> Tensor:
    """f(x), with its intercept: (rows, *outputs).

    `scale` is the sd of the weights, and `empty` each slot's prior chance of holding no column. A
    `softmax` sees only the contrasts of its outputs, so it gets one function fewer. If only the
    first few outputs are `varying`, the others are constants.
    """
    if not 0 < empty < 1:
        raise ValueError(f"empty={empty!r} must be a chance between 0 and 1")
    build = required("The sparse prior")
    function = build.add_function(inputs, tuple(outputs), linear)
    mix = linalg.helmert(*outputs) if softmax and outputs else None
    if varying is not None:
        mix = np.eye(varying, outputs[0])
    options = SparseOptions(tau=scale, empty=empty, mix=mix)
    return declare_sparse(build, function, normal_weights(scale), options)


def variance_left(y: np.ndarray) -> float:
    """The variance of y; or less, where a few strong columns explain nearly all of it."""
    part = kept(Sparse)
    return float(y.var() * (part.rest**2 if part else 1))


def declare_sparse(
    build: Build, function: Function, weights: Weights, options: SparseOptions
) -> Tensor:
    """f(x). A slot's value is 0 if it is empty, and otherwise its input's position from 1."""
    function.hidden = hidden_inputs(build, function)
    part = build.fitted(Sparse, partial(Sparse.fit, function=function, empty=options.empty))
    if part is None:
        return build.stand_for(function, _draft_variables(build, function.outputs, weights))
    X, dense, mix = function.inputs, part.dense, options.mix
    if np.any(function.hidden):
        X = X * np.logical_not(function.hidden)
    own = function.outputs if mix is None else mix.shape[:1]

    features = options.features * dense_features(X, dense)
    amplitude, strength = _learned_scales(build, part.scales[0], part.shapes, own)
    intercept = options.intercept * part.scale
    W1 = weights("W1", (dense.mix.shape[1] + dense.signs.shape[1], *own))
    b1 = weights("b1", own)
    f = pt.dot(features, amplitude * W1) + intercept * b1

    slots = pm.Categorical("slots", part.chances, shape=part.slots)
    held = pt.clip(slots - 1, 0, len(dense.means) - 1)
    sizes = options.slots * part.scales[1] * dense.inverse_sds
    z = (X[:, held] - pt.constant(dense.means)[held]) * pt.constant(sizes)[held] * (slots > 0)
    slot_weights = weights("slot_weights", (part.slots, *own))
    f += pt.dot(z, strength * slot_weights)

    fixed = {b1.name or "b1": intercept * pt.ones_like(X[:, :1])}
    if (terms := freed_terms()) is not None:
        fixed["freed_weights"] = terms
        f += pt.dot(terms, weights("freed_weights", (terms.get_value().shape[1], *own)))
    build.declared.slots = SlotLayout(
        table=X,
        features=features,
        fixed=fixed,
        tau=pt.as_tensor(options.tau).astype("float64"),
        means=dense.means,
        sizes=sizes,
        chances=part.chances,
        feature_weights=W1.name or "W1",
        slot_weights=slot_weights.name or "slot_weights",
        amplitude=amplitude.name,
        strength=getattr(strength, "name", ""),
    )
    offset = part.offset if function.outputs else part.offset.item()
    function.f = (f if mix is None else pt.dot(f, mix)) + offset
    return function.f


def _draft_variables(build: Build, outputs: tuple[int, ...], weights: Weights) -> list[Tensor]:
    model = pm.modelcontext(None)
    earlier = len(model.free_RVs)
    _learned_scales(build, 1.0, np.full(3, 0.5), outputs)
    for name, count in {"W1": (SLOTS,), "b1": (), "slot_weights": (SLOTS,)}.items():
        weights(name, (*count, *outputs))
    pm.Categorical("slots", [EMPTY, 1 - EMPTY], shape=SLOTS)
    return model.free_RVs[earlier:]


def _learned_scales(
    build: Build, spread: float, shapes: np.ndarray | None, outputs: tuple[int, ...]
) -> tuple[Tensor, Tensor | float]:
    """The amplitude may be faint, which leaves the whole signal to the slots."""
    name = build.own_name("amplitude")
    if shapes is None:  # as some saved models have it
        return pm.HalfNormal(name, spread, shape=outputs), 1.0
    chance, faint, strength_sd = shapes
    kinds = pm.HalfNormal.dist([faint * spread, spread])
    amplitude = pm.Mixture(name, [chance, 1 - chance], kinds, shape=outputs)
    return amplitude, pm.LogNormal(build.own_name("strength"), 0, strength_sd)
