"""Find the weights that can be integrated out exactly.

If y is Normal with one σ, and its mean is a sum of terms Φw in zero-mean Normal weights w, then
given everything else the model is a Bayesian linear regression. A sampler can move the rest alone,
and draw w exactly. The built model's graph decides whether this holds, and a trial confirms it.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import ancestors
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import Dot
from pytensor.tensor.random.basic import NormalRV
from pytensor.tensor.subtensor import AdvancedSubtensor

_PYTHON = pytensor.compile.Mode("py", "minimum_compile")


@dataclass(frozen=True)
class OutputLayer:
    """y ~ N([fixed, moving] diag(scales) u, variance), with standard Normal u.

    The graphs are of the model's value variables. The rows of u, multiplied by `sds`, are the
    `weights` laid end to end. `fixed` depends on the data alone. `size` is the shape of u.
    """

    weights: list[Variable]
    fixed: Variable
    moving: Variable | None
    scales: Variable
    sds: Variable
    variance: Variable
    targets: Variable
    counts: Variable
    potentials: list[Variable]
    size: tuple[int, int]

    def work(self, rows: int) -> float:
        """The multiplications that integrating it out adds to a gradient."""
        moving = 0 if self.moving is None else self.moving.type.shape[1] or self.size[0]
        return rows * moving * self.size[0] + self.size[0] ** 3 / 2


def output_layer(model: pm.Model) -> OutputLayer | None:
    """The model's output layer, or None if it is not conjugate."""
    y = model.observed_RVs[0]
    if len(model.observed_RVs) > 1 or not _is_normal(y) or model.discrete_value_vars:
        return None
    mean, sd = y.owner.op.dist_params(y.owner)
    if not all(sd.type.broadcastable) or y.ndim > 2:
        return None
    targets = model.rvs_to_values[y]
    targets = targets if y.ndim == 2 else targets[:, None]
    ones = pt.ones_like(targets[:, :1], dtype="float64")
    terms = []
    for design, coefficient in _terms(mean):
        own = [rv for rv in _random(model, [coefficient]) if _is_normal(rv)]
        if len(own) != 1 or model.rvs_to_transforms[own[0]] or None in own[0].type.shape:
            return None
        terms.append((own[0], ones if design is None else design, coefficient))
    terms.sort(key=lambda term: bool(_random(model, [term[1]])))
    try:
        return _assembled(model, terms, mean, sd, targets)
    except (ValueError, TypeError, AssertionError):  # the shapes are not a layer's
        return None


def _assembled(
    model: pm.Model, terms: list[tuple], mean: Variable, sd: Variable, targets: Variable
) -> OutputLayer | None:
    weights, designs, coefficients = map(list, zip(*terms, strict=True))
    priors = [rv.owner.op.dist_params(rv.owner) for rv in weights]
    # Frequency weights enter through a potential, which the layer's `counts` stand in for.
    potentials = [p for p in model.potentials if p.name != "weighting"]
    counts = model.named_vars.get("sample_weight", pt.ones(targets.shape[:1]))
    others = [rv for rv in model.free_RVs if rv not in weights]
    readers = [*designs, sd, *potentials, *(v for pair in priors for v in pair)]
    readers += [parameter for rv in others for parameter in rv.owner.inputs]
    if (
        not others
        or len(set(weights)) < len(weights)
        or set(weights) & set(_random(model, readers))
    ):
        return None

    count, p = len(weights), targets.eval(mode=_PYTHON).shape[1]
    graphs = model.replace_rvs_by_values(
        [*designs, *coefficients, *(pt.add(0.0, s) for _, s in priors), mean, sd.sum() ** 2]
    )
    designs, coefficients, sds = (graphs[i * count : (i + 1) * count] for i in range(3))
    values = [model.rvs_to_values[rv] for rv in weights]
    units = {v: pt.constant(np.ones(v.type.shape)) for v in values}
    sds = [s * unit for s, unit in zip(sds, units.values(), strict=True)]
    multipliers = clone_replace(coefficients, units)
    sds = pt.concatenate([s.reshape((-1, p)) for s in sds])
    scales = pt.concatenate([m.reshape((-1, p)) for m in multipliers]) * sds

    rng = np.random.default_rng(0)
    shapes = [v.type.shape for v in model.value_vars]
    if any(None in shape for shape in shapes):
        shapes = [value.shape for value in model.initial_point(0).values()]
    flat = pt.concatenate([v.reshape((-1, p)) for v in values])
    rebuilt = pt.concatenate(designs, axis=1) @ (scales / sds * flat)
    centres = model.replace_rvs_by_values([pt.add(0.0, centre) for centre, _ in priors])
    trial = pytensor.function(
        model.value_vars, [graphs[-2], rebuilt, scales, *centres], _PYTHON, on_unused_input="ignore"
    )
    true, found, at_point, *centred = trial(*(np.asarray(rng.normal(0, 0.5, s)) for s in shapes))
    if (
        any(np.any(centre) for centre in centred)
        or not np.allclose(at_point, at_point[:, :1], rtol=1e-12, atol=0)
        or not np.allclose(true.reshape(found.shape), found, rtol=1e-9, atol=1e-11)
    ):
        return None
    moves = [bool(set(ancestors([design])) & set(model.value_vars)) for design in designs]
    fixed = [d for d, moving in zip(designs, moves, strict=True) if not moving]
    moving = designs[len(fixed) :]
    return OutputLayer(
        values,
        pt.concatenate(fixed or [targets[:, :0]], axis=1),
        pt.concatenate(moving, axis=1) if moving else None,
        *(scales[:, 0], sds, graphs[-1], targets, counts, potentials, at_point.shape),
    )


def _terms(expression: Variable) -> Iterator[tuple[Variable | None, Variable]]:
    """The (design, coefficients) of each term of a sum. An intercept has no design."""
    op, inputs = (expression.owner.op, expression.owner.inputs) if expression.owner else (None, [])
    if op == pt.add or isinstance(op, DimShuffle):
        for part in inputs:
            yield from _terms(part)
    elif isinstance(getattr(op, "core_op", op), Dot):
        yield inputs[0], inputs[1]
    elif isinstance(op, AdvancedSubtensor) and len(inputs) == 2 and inputs[0].type.shape[0]:
        levels = np.arange(inputs[0].type.shape[0])
        yield pt.eq(inputs[1][:, None], levels).astype("float64"), inputs[0]
    else:
        yield None, expression


def _is_normal(rv: Variable) -> bool:
    return isinstance(rv.owner.op, NormalRV)


def _random(model: pm.Model, graphs: list[Variable]) -> list[Variable]:
    """The free variables that these graphs read directly."""
    read = set(ancestors(graphs, blockers=model.free_RVs))
    return [rv for rv in model.free_RVs if rv in read]
