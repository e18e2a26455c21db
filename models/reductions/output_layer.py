"""Find the weights that can be integrated out exactly.

If y is Normal with one σ for each output, times a known factor for each row, and its mean is an
offset plus terms Φw in zero-mean Normal weights w, then given everything else the model is a
Bayesian linear regression. A sampler can move the rest alone, and draw w exactly. The built model's
graph decides whether this holds, and a trial confirms it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.graph.replace import clone_replace, graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.random.basic import NormalRV
from pytensor.tensor.shape import Reshape
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor

from bayesmlp.models.fitting.graphs import is_product, lengths

_MOST_CELLS = 4e8  # of the design, which is held in memory
_PYTHON = pytensor.compile.Mode("py", "minimum_compile")


@dataclass
class OutputLayer:
    """y ~ N([fixed, moving] diag(scales) u, variances / precisions), with standard Normal u.

    The graphs are of the model's value variables. The rows of u, multiplied by `sds`, are the
    `weights` laid end to end, and `size` is the shape of u. `scales` and `variances` have a column
    for each output, or one that all share.

    The fixed design depends on the data alone. `squares` holds the products of [fixed, y] with
    itself, each row weighted by its precision; the first `orthogonal` columns have none with one
    another. Only beside a `moving` design are the rows themselves kept, in `known`, multiplied by
    their `roots`. `count` is the number of observations, and `constant` the rest of their density.
    """

    weights: list[Variable]
    squares: np.ndarray
    orthogonal: int
    moving: Variable | None
    known: np.ndarray
    roots: np.ndarray
    scales: Variable
    sds: Variable
    variances: Variable
    count: float
    constant: float
    potentials: list[Variable]
    size: tuple[int, int]

    def work(self, rows: int) -> float:
        """The multiplications that integrating it out adds to a gradient."""
        (size, outputs), dense = self.size, self.size[0] - self.orthogonal
        moving = size + outputs - len(self.squares)
        each = rows * moving * size + dense**3 / 2 + 2 * dense**2 * self.orthogonal
        return each * self.scales.type.shape[1] + 50 * size * outputs


class _LinearTerm(NamedTuple):
    weights: Variable
    design: Variable
    coefficients: Variable


def output_layer(model: pm.Model) -> OutputLayer | None:
    """The model's output layer, or None if it is not conjugate."""
    y = model.observed_RVs[0]
    if len(model.observed_RVs) > 1 or not _is_normal(y) or model.discrete_value_vars or y.ndim > 2:
        return None
    mean, sd = y.owner.op.dist_params(y.owner)
    # A division by the root of a layer's width does not depend on its weights.
    constants = lengths([mean], blockers=model.free_RVs)
    mean = graph_replace(mean, constants, strict=False) if constants else mean
    targets = model.rvs_to_values[y]
    targets = targets if y.ndim == 2 else targets[:, None]
    ones = pt.ones_like(targets[:, :1], dtype="float64")
    parts = sd.owner.inputs if sd.owner and sd.owner.op == pt.mul else [sd]
    by_row = [part for part in parts if not part.type.broadcastable[0]]
    if _random(model, by_row) or any(not all(part.type.broadcastable[1:]) for part in by_row):
        return None
    sigma = pt.mul(1.0, *(part for part in parts if part not in by_row))
    factors = pt.mul(ones[:, 0], 1.0, *(part.ravel() for part in by_row))
    terms = []
    for design, coefficients in _terms(model, mean):
        if design is None and not _random(model, [coefficients]):  # a known offset
            mean, targets = mean - coefficients, targets - _by_output(coefficients, y)
            continue
        own = [rv for rv in _random(model, [coefficients]) if _is_normal(rv)]
        if len(own) != 1 or model.rvs_to_transforms[own[0]] or None in own[0].type.shape:
            return None
        terms.append(_LinearTerm(own[0], ones if design is None else design, coefficients))
    try:
        return _assembled(model, terms, mean, sigma, factors, targets)
    except (ValueError, TypeError, AssertionError):  # the shapes are not a layer's
        return None


def _by_output(offset: Variable, y: Variable) -> Variable:
    return offset if y.ndim == 2 else pt.shape_padright(offset)


def _assembled(
    model: pm.Model,
    terms: list[_LinearTerm],
    mean: Variable,
    sigma: Variable,
    factors: Variable,
    targets: Variable,
) -> OutputLayer | None:
    # Frequency weights enter through a potential, which the rows' precisions stand in for.
    potentials = [p for p in model.potentials if p.name != "weighting"]
    counts = model.named_vars.get("sample_weight", pt.ones_like(factors))
    y, factors, counts = pytensor.function([], [targets, factors, counts], _PYTHON)()
    weights, p = [term.weights for term in terms], y.shape[1]
    others = [rv for rv in model.free_RVs if rv not in weights]
    readers = [*(term.design for term in terms), sigma, *potentials]
    readers += [parameter for rv in model.free_RVs for parameter in rv.owner.inputs]
    if (
        not others
        or len(set(weights)) < len(weights)
        or set(weights) & set(_random(model, readers))
        or len(y) * sum(np.prod(rv.type.shape) for rv in weights) / p > _MOST_CELLS
    ):
        return None

    moving = [term for term in terms if _random(model, [term.design])]
    fixed = [term for term in terms if term not in moving]
    designs = pytensor.function([], [term.design for term in fixed], _PYTHON)()
    found = _trial(model, [*fixed, *moving], designs, mean, p)
    if found is None:
        return None
    roots = np.sqrt(counts)[:, None] / factors[:, None]
    known = np.hstack([*designs, y], dtype=float)
    widths = [design.shape[1] for design in designs]
    del designs
    known *= roots
    squares = known.T @ known
    order, places, orthogonal = _orthogonal_first(squares, widths, allowed=not moving)
    terms = [*(fixed[number] for number in order), *moving]
    scales, sds = _scales(model, terms, p)
    alike = found and all(sigma.type.broadcastable)
    (variances,) = model.replace_rvs_by_values([sigma.ravel() ** 2 * np.ones(1 if alike else p)])
    designs = model.replace_rvs_by_values([term.design for term in moving])
    if moving and not alike:
        return None
    return OutputLayer(
        weights=[model.rvs_to_values[term.weights] for term in terms],
        squares=squares[np.ix_(places, places)],
        orthogonal=orthogonal,
        moving=pt.concatenate(designs, axis=1) if moving else None,
        known=known if moving else np.empty(0),
        roots=roots,
        scales=pt.specify_shape(scales[:, :1] if alike else scales, (None, 1 if alike else p)),
        sds=sds,
        variances=pt.specify_shape(variances, (1 if alike else p,)),
        count=float(counts.sum()),
        constant=float(-p * counts @ np.log(factors)),
        potentials=potentials,
        size=(int(sum(np.prod(rv.type.shape) for rv in weights)) // p, p),
    )


def _scales(model: pm.Model, terms: list[_LinearTerm], p: int) -> tuple[Variable, Variable]:
    """The prior sds of the coefficients and of the weights, each (weights, outputs)."""
    priors = [pt.add(0.0, t.weights.owner.op.dist_params(t.weights.owner)[1]) for t in terms]
    graphs = model.replace_rvs_by_values([*(term.coefficients for term in terms), *priors])
    values = [model.rvs_to_values[term.weights] for term in terms]
    units = {value: pt.constant(np.ones(value.type.shape)) for value in values}
    multipliers = clone_replace(graphs[: len(terms)], units)
    sds = [sd * unit for sd, unit in zip(graphs[len(terms) :], units.values(), strict=True)]
    sds, multipliers = (
        pt.concatenate([m.reshape((-1, p)) for m in ms]) for ms in (sds, multipliers)
    )
    return multipliers * sds, sds


def _trial(
    model: pm.Model, terms: list[_LinearTerm], fixed: list[np.ndarray], mean: Variable, p: int
) -> bool | None:
    """None unless the terms give the mean at a random point; else whether outputs share scales."""
    scales, sds = _scales(model, terms, p)
    flat = pt.concatenate([model.rvs_to_values[t.weights].reshape((-1, p)) for t in terms])
    centres = [pt.add(0.0, t.weights.owner.op.dist_params(t.weights.owner)[0]) for t in terms]
    moving = [term.design for term in terms[len(fixed) :]]
    # The fixed designs are known already, and may be dear to compute again.
    known = {t.design: value for t, value in zip(terms, fixed, strict=False) if t.design.owner}
    given = {design: design.type() for design in known}
    graphs = graph_replace([mean, *centres, *moving], given, strict=False)
    graphs = model.replace_rvs_by_values(graphs)
    trial = pytensor.function(
        [*model.value_vars, *given.values()],
        [scales, scales / sds * flat, *graphs],
        _PYTHON,
        on_unused_input="ignore",
    )
    shapes = [v.type.shape for v in model.value_vars]
    if any(None in shape for shape in shapes):
        shapes = [value.shape for value in model.initial_point(0).values()]
    rng = np.random.default_rng(0)
    point = [np.asarray(rng.normal(0, 0.5, shape)) for shape in shapes]
    at_point, coefficients, true, *rest = trial(*point, *known.values())
    designs = [*fixed, *rest[len(terms) :]]
    parts = np.split(coefficients, np.cumsum([design.shape[1] for design in designs])[:-1])
    rebuilt = sum(design @ part for design, part in zip(designs, parts, strict=True))
    if any(np.any(centre) for centre in rest[: len(terms)]):
        return None
    if not np.allclose(true.reshape(len(true), p), rebuilt, rtol=1e-9, atol=1e-9):
        return None
    return np.allclose(at_point, at_point[:, :1], rtol=1e-12, atol=0)


def _orthogonal_first(
    squares: np.ndarray, widths: list[int], allowed: bool
) -> tuple[list[int], np.ndarray, int]:
    """An order of the fixed terms and of their columns, and how many of these are orthogonal."""
    *columns, targets = np.split(np.arange(len(squares)), np.cumsum(widths, dtype=int))
    first: list[int] = []
    for number in np.argsort(widths, kind="stable")[::-1] if allowed else []:
        places = np.concatenate([columns[each] for each in (*first, number)])
        own = squares[np.ix_(places, places)]
        norms = np.sqrt(np.diag(own))
        rounding = 1e-7 * np.outer(norms, norms) + 1e-11 * own.max()
        if (np.abs(own - np.diag(np.diag(own))) <= rounding).all():
            first.append(int(number))
    order = [*first, *(number for number in range(len(widths)) if number not in first)]
    places = np.concatenate([*(columns[number] for number in order), targets])
    return order, places, sum(widths[number] for number in first)


def _terms(
    model: pm.Model, expression: Variable, factor: Variable | None = None
) -> Iterator[tuple[Variable | None, Variable]]:
    """The (design, coefficients) of each term of a sum, times a factor that all rows share.

    An intercept has no design.
    """
    op, inputs = (expression.owner.op, expression.owner.inputs) if expression.owner else (None, [])

    def times(other: Variable | float) -> Variable:
        return pt.as_tensor(other) if factor is None else factor * other

    def scaled(coefficients: Variable) -> Variable:
        return coefficients if factor is None else factor * coefficients

    is_scalar = [all(getattr(part.type, "broadcastable", ())) for part in inputs]
    by_row = bool(inputs) and not all(expression.type.broadcastable) and _has_design(expression)
    if op == pt.add or isinstance(op, DimShuffle):
        for part in inputs:
            yield from _terms(model, part, factor)
    elif op == pt.sub:
        yield from _terms(model, inputs[0], factor)
        yield from _terms(model, inputs[1], times(-1.0))
    elif is_product(op):
        yield inputs[0], scaled(inputs[1])
    elif _is_lookup(expression):
        levels = np.arange(inputs[0].type.shape[0])
        yield pt.eq(inputs[1][:, None], levels).astype("float64"), scaled(inputs[0])
    elif by_row and op == pt.true_div and is_scalar[1]:
        yield from _terms(model, inputs[0], times(1 / inputs[1].squeeze()))
    elif by_row and op == pt.mul and is_scalar.count(False) == 1:
        scalars = [part.squeeze() for part, own in zip(inputs, is_scalar, strict=True) if own]
        yield from _terms(model, inputs[is_scalar.index(False)], times(pt.mul(1.0, *scalars)))
    elif by_row and isinstance(op, Subtensor | Reshape) and inputs[0].type.shape[1:] == (1,):
        yield from _terms(model, inputs[0], factor)  # the only output of a layer
    elif op == pt.mul and len(inputs) == 2 and sum(map(bool, _randoms(model, inputs))) == 1:
        random, known = inputs if _random(model, inputs[:1]) else inputs[::-1]
        if all(known.type.broadcastable):
            yield None, scaled(expression)
            return
        for design, coefficients in _terms(model, random, factor):  # a slope along known values
            column = known.ravel()[:, None]
            yield (column if design is None else design * column), coefficients
    else:
        yield None, scaled(expression)


def _has_design(expression: Variable) -> bool:
    """Whether it depends on the data, as an intercept of several outputs does not."""
    return any(
        isinstance(v, pt.sharedvar.TensorSharedVariable) and v.ndim for v in ancestors([expression])
    )


def _randoms(model: pm.Model, graphs: list[Variable]) -> list[list[Variable]]:
    return [_random(model, [graph]) for graph in graphs]


def _is_lookup(expression: Variable) -> bool:
    """Whether each row takes one of a known number of values, as in u[group]."""
    node = expression.owner
    indexed = node and isinstance(node.op, AdvancedSubtensor) and len(node.inputs) == 2
    return bool(indexed and node.inputs[0].type.shape[0])


def _is_normal(rv: Variable) -> bool:
    return isinstance(rv.owner.op, NormalRV)


def _random(model: pm.Model, graphs: list[Variable]) -> list[Variable]:
    """The free variables that these graphs read directly."""
    read = set(ancestors(graphs, blockers=model.free_RVs))
    return [rv for rv in model.free_RVs if rv in read]
