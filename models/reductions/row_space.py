"""The exact reduction of a wide table to the space that its training rows span.

Under a zero-mean Normal prior with one scale across inputs, the part of the first layer's
weights outside that space never meets the data and keeps its prior. So the rest can be sampled
alone, and the unseen part drawn from the prior when new rows need it.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
import pymc as pm
import pytensor
from pytensor.graph import Variable
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.random.basic import NormalRV
from scipy import linalg
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from bayesmlp.models.fitting.graphs import is_product, lengths, value_of

_PYTHON = pytensor.compile.Mode("py", "minimum_compile")


class RowSpace(TransformerMixin, BaseEstimator):
    """Map rows to their coordinates in the training rows' span, and their distance from it.

    `transform` returns (n, rank + 1). The last column is 0 on training rows, so its weights keep
    their prior, and give a new row the right variance for the unseen part. That is exact for each
    row alone, but overstates the correlation between new rows; the estimators' `sample_mean` draws
    the unseen part in full. Pass the original table to a shipped model as `unreduced_X`, so that
    its fan-in stays the original width.

    Attributes
    ----------
    basis_ : (columns, rank) array with orthonormal columns.
    """

    def fit(self, X: np.ndarray, y: None = None) -> Self:
        X = validate_data(self, X, dtype=float)
        vectors, values, _ = linalg.svd(X.T, full_matrices=False, check_finite=False)
        self.basis_ = np.ascontiguousarray(vectors[:, values > 1e-10 * values[0]])
        return self

    def transform(self, X: np.ndarray) -> np.ndarray:
        check_is_fitted(self)
        return coordinates(validate_data(self, X, dtype=float, reset=False), self.basis_)


def coordinates(X: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Each row's coordinates in the basis, and then its distance from their span."""
    inside = X @ basis
    distance = np.linalg.norm(X - inside @ basis.T, axis=-1)
    distance[distance < 1e-8 * np.linalg.norm(X, axis=-1)] = 0
    return np.concatenate([inside, distance[..., None]], axis=-1)


class NotReducibleError(ValueError):
    """The reduced model is not the full model's equal. The message says why."""


class Reduced(NamedTuple):
    """`weights` names those that act on the row space. Other readers of the table get it whole,
    as the data named in `unreduced`. `further` are the graphs that were passed along.
    """

    model: pm.Model
    weights: list[str]
    unreduced: list[str]
    further: list[Variable]


def in_row_space(
    model: pm.Model, table: Variable, Z: np.ndarray, further: Sequence[Variable] = ()
) -> Reduced:
    """The model in which each product of the `table` with Normal weights is one of Z with fewer.

    All else in the graph stays, such as a division by the root of the table's width.
    """
    width = table.get_value(borrow=True).shape[1]
    variables = [*model.named_vars.values(), *further]
    variables = _rebuilt(
        variables, {v: own for v, own in lengths(variables).items() if own.data == width}
    )
    named = dict(zip(model.named_vars, variables, strict=False))
    free = [named[rv.name] for rv in model.free_RVs]

    inputs = pytensor.shared(Z, name=table.name)
    smaller: dict[Variable, Variable] = {}
    products = {}
    for product, weights in _products(variables, table, free, width):
        if weights not in smaller:
            smaller[weights] = _with_rows(weights, Z.shape[1])
        (products[product],) = _rebuilt([product], {table: inputs, weights: smaller[weights]})
    if not products:
        raise NotReducibleError("no weights act on all the inputs under one prior")
    whole = pytensor.shared(table.get_value(borrow=True), f"{table.name}_unreduced", borrow=True)
    variables = _rebuilt(variables, products | smaller | {table: whole})

    named = dict(zip(model.named_vars, variables, strict=False)) | {table.name: inputs}
    reduced = _registered(model, named, resized=[weights.name for weights in smaller])
    readers = [variable for variable in variables if variable is not whole]
    unreduced = [whole.name] if whole in set(ancestors(readers)) else []
    if unreduced:
        reduced.register_data_var(whole)
    further = variables[len(named) :]
    return Reduced(reduced, [weights.name for weights in smaller], unreduced, further)


def _rebuilt(graphs: Sequence[Variable], replacements: dict[Variable, Variable]) -> list[Variable]:
    """As `graph_replace` gives them, but a replacement may have another shape."""
    new = dict(replacements)
    for node in toposort(graphs, blockers=replacements):
        if any(variable in new for variable in node.inputs):
            inputs = [new.get(variable, variable) for variable in node.inputs]
            outputs = node.clone_with_new_inputs(inputs, strict=False).outputs
            for old, output in zip(node.outputs, outputs, strict=True):
                output.name = old.name
                new.setdefault(old, output)
    return [new.get(graph, graph) for graph in graphs]


def _products(
    graphs: Sequence[Variable], table: Variable, free: list[Variable], width: int
) -> Iterator[tuple[Variable, Variable]]:
    """Each product of the table with one variable that has a row for each of its columns."""
    for node in toposort(graphs):
        if not is_product(node.op):
            continue
        left, right = node.inputs
        steps = toposort([left], blockers=free)
        is_table = all(isinstance(step.op, Elemwise | DimShuffle) for step in steps)
        if not (is_table and table in set(ancestors([left], blockers=free))):
            continue
        read = set(ancestors([right], blockers=free))
        by_column = [rv for rv in free if rv in read and _shape(rv)[:1] == (width,)]
        if len(by_column) == 1:
            yield node.outputs[0], by_column[0]


def _shape(rv: Variable) -> tuple[int, ...]:
    return rv.type.shape if None not in rv.type.shape else tuple(value_of(rv.shape).tolist())


def _with_rows(weights: Variable, rows: int) -> Variable:
    if not isinstance(weights.owner.op, NormalRV):
        raise NotReducibleError(f"{weights.name} does not have a Normal prior")
    mean, sd = weights.owner.op.dist_params(weights.owner)
    if not (mean.type.broadcastable[0] and sd.type.broadcastable[0]):
        raise NotReducibleError(f"{weights.name}'s prior does not have one scale for all inputs")
    smaller = pm.Normal.dist(mean, sd, shape=(rows, *_shape(weights)[1:]))
    smaller.name = weights.name
    return smaller


def _registered(model: pm.Model, named: dict[str, Variable], resized: list[str]) -> pm.Model:
    """A model like this one, of these variables in place of its own."""
    new = pm.Model(model=None)
    new.coords.update(model.coords)
    new.dim_lengths.update(model.dim_lengths)
    for name, variable in named.items():
        old = model.named_vars[name]
        dims = None if name in resized else model.named_vars_to_dims.get(name)
        if old in model.free_RVs:
            start = None if name in resized else model.rvs_to_initial_values[old]
            transform = model.rvs_to_transforms[old]
            new.register_rv(variable, name, dims=dims, default_transform=transform, initval=start)
        elif old in model.observed_RVs:
            new.register_rv(variable, name, dims=dims, observed=model.rvs_to_values[old])
        elif old in model.data_vars:
            new.register_data_var(variable)
        else:
            (new.potentials if old in model.potentials else new.deterministics).append(variable)
            new.add_named_variable(variable, dims)
    return new


def check_reduced(full: pm.Model, reduced: pm.Model, basis: np.ndarray) -> None:
    """Check that the two models agree.

    The weights on the row space must be zero-mean Normals with one scale across inputs, and at a
    matched random point the rest of the log density must be equal. Or it raises an error.
    """
    rng = np.random.default_rng(0)
    small, large = _random_point(reduced, rng), _random_point(full, rng)
    changed = [rv.name for rv in full.free_RVs if small[rv.name].shape != large[rv.name].shape]
    for name in changed:
        if full.rvs_to_transforms[full[name]]:
            raise NotReducibleError(f"{name} does not have a Normal prior")
        # Inside the span the two points match; outside it the full one stays random.
        inside = small[name][:-1] - np.tensordot(basis.T, large[name], 1)
        large[name] = large[name] + np.tensordot(basis, inside, 1)
    large |= {name: value for name, value in small.items() if name not in changed}

    (rest, *priors), (small_rest, *small_priors) = (
        _evaluate(model, point, changed) for model, point in ((full, large), (reduced, small))
    )
    for name, prior, small_prior in zip(changed, priors, small_priors, strict=True):
        mean, sd = np.concatenate([prior, small_prior], axis=1)
        if np.any(mean != 0) or not np.allclose(sd, sd[0], rtol=1e-12, atol=0):
            raise NotReducibleError(
                f"{name}'s prior is not zero-mean with one scale for all inputs"
            )
    if not (np.isfinite(rest) and np.isclose(rest, small_rest, rtol=1e-9, atol=1e-9)):
        raise NotReducibleError("the log density changes when the inputs are rotated")


def _random_point(model: pm.Model, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """A value for each free variable, on the unconstrained scale, under the variable's name."""
    if model.discrete_value_vars:
        raise NotReducibleError("the model has discrete variables")
    shapes = [value.type.shape for value in model.value_vars]
    if any(None in shape for shape in shapes):
        shapes = [value.shape for value in model.initial_point(0).values()]
    return {
        rv.name: np.asarray(0.5 * rng.standard_normal(shape))
        for rv, shape in zip(model.free_RVs, shapes, strict=True)
    }


def _evaluate(model: pm.Model, point: dict[str, np.ndarray], changed: list[str]) -> list:
    """The log density without the `changed` priors, then each one's stacked mean and sd."""
    others = [rv for rv in model.basic_RVs if rv.name not in changed] + model.potentials
    outputs = [model.logp(others)]
    for name in changed:
        mean, sd = model.replace_rvs_by_values(model[name].owner.op.dist_params(model[name].owner))
        ones = np.ones(point[name].shape)
        outputs.append(pm.math.stack([mean * ones, sd * ones]))
    values = {
        value: value.type.filter_variable(pm.math.constant(point[rv.name]))
        for rv, value in zip(model.free_RVs, model.value_vars, strict=True)
    }
    outputs = graph_replace(outputs, values, strict=False)
    return pytensor.function([], outputs, mode=_PYTHON)()
