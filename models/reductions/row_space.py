"""The exact reduction of a wide table to the space that its training rows span.

Under a zero-mean Normal prior with one scale across inputs, the part of the first layer's
weights outside that space never meets the data and keeps its prior. So the rest can be sampled
alone, and the unseen part drawn from the prior when new rows need it.
"""

from typing import Self

import numpy as np
import pymc as pm
import pytensor
from pytensor.graph.replace import graph_replace
from pytensor.tensor.random.basic import NormalRV
from scipy import linalg
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data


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


class NotReducibleError(Exception):
    """The reduced model is not the full model's equal. The message says why."""


def reduced_variables(full: pm.Model, reduced: pm.Model, basis: np.ndarray) -> list[str]:
    """Name the weights that act on the row space, having checked that the two models agree.

    Those weights must be zero-mean Normals with one scale across inputs, and at a matched random
    point the rest of the log density must be equal. Raises `NotReducibleError` otherwise.
    """
    if [rv.name for rv in full.free_RVs] != [rv.name for rv in reduced.free_RVs]:
        raise NotReducibleError("the model's variables depend on the number of inputs")
    rng = np.random.default_rng(0)
    small, large = _random_point(reduced, rng), _random_point(full, rng)
    changed = [rv.name for rv in full.free_RVs if small[rv.name].shape != large[rv.name].shape]
    for name in changed:
        shape = (len(basis), *small[name].shape[1:])
        if large[name].shape != shape or len(small[name]) != basis.shape[1] + 1:
            raise NotReducibleError(f"{name} is not a layer of weights on the inputs")
        if not isinstance(full[name].owner.op, NormalRV) or full.rvs_to_transforms[full[name]]:
            raise NotReducibleError(f"{name} does not have a Normal prior")
        # Inside the span the two points match; outside it the full one stays random.
        inside = small[name][:-1] - np.tensordot(basis.T, large[name], 1)
        large[name] = large[name] + np.tensordot(basis, inside, 1)
    if not changed:
        raise NotReducibleError("no weights act on the inputs")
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
    return changed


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
    return pytensor.function([], outputs, mode=pytensor.compile.Mode("py", "minimum_compile"))()
