"""A fit as ArviZ takes it: its groups of draws, and the density of left-out rows."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr
from scipy import special
from xarray.backends import BackendArray
from xarray.core import indexing

from bayesmlp.features.rows import CENSORED, WEIGHTS
from bayesmlp.fit.left_out import (
    FLATTERED_UP_TO_ROWS,
    TooFewRowsError,
    as_measured,
    left_out,
    measured_targets,
)
from bayesmlp.fit.priors import log_prior, named
from bayesmlp.fit.result import Fit, per_draw, prior_groups
from bayesmlp.models.infinite.layer import Layer

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData

_PRIOR_NUMBERS, _LIKELIHOOD_NUMBERS, _FEWEST_DRAWS = 5_000_000, 20_000_000, 200
_FEWEST_FOR_PSIS = 50


def inference_data(fit: Fit, progressbar: bool | None) -> xr.DataTree:
    """A copy for each caller, so that nothing that is done to it reaches the fit."""
    if "idata" not in fit.found:
        fit.found["idata"] = _tree(fit, progressbar)
    return fit.found["idata"].copy(deep=True)


def _tree(fit: Fit, progressbar: bool | None) -> xr.DataTree:
    posterior, blueprint, groups = fit.posterior, fit.posterior.blueprint, dict(fit.sampled_groups)
    groups["posterior"] = named(blueprint, groups["posterior"])
    groups["log_prior"] = named(blueprint, log_prior(blueprint, posterior.variables))
    repeats = _counting(fit)[0]
    if repeats.sum() * _FEWEST_DRAWS <= _LIKELIHOOD_NUMBERS:
        # ArviZ needs the same draws in every group.
        kept = slice(None, None, -(-len(posterior.draws) * repeats.sum() // _LIKELIHOOD_NUMBERS))
        groups = {name: own.isel(draw=kept, missing_dims="ignore") for name, own in groups.items()}
        variables = groups["posterior"]
        shape = (variables.sizes["chain"], variables.sizes["draw"], int(repeats.sum()))
        values = _OnDemand(shape, partial(_observations, fit, variables, progressbar))
        logs = ("chain", "draw", "row"), indexing.LazilyIndexedArray(values)
        coords = {"chain": variables["chain"], "draw": variables["draw"], "row": range(shape[2])}
        groups["log_likelihood"] = xr.Dataset({"y": logs}, coords)
    with suppress(NotImplementedError):  # a flat prior has no draws
        count = int(np.clip(_PRIOR_NUMBERS // blueprint.sampled.size, 100, 500))
        groups |= prior_groups(blueprint, count, posterior.seed)
    # PyMC compares these with the model's, before it reuses the draws.
    settings = {v.name: v.get_value() for v in blueprint.sampled.model.data_vars if not v.ndim}
    return xr.DataTree.from_dict(groups | {"constant_data": xr.Dataset(settings)})


class _OnDemand(BackendArray):
    """An array that is computed when it is first read, as one in a file would be."""

    def __init__(self, shape: tuple[int, ...], compute: Callable[[], np.ndarray]) -> None:
        self.shape, self.dtype, self._values = shape, np.dtype(float), cache(compute)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        return indexing.explicit_indexing_adapter(
            key, self.shape, indexing.IndexingSupport.BASIC, lambda own: self._values()[own].copy()
        )

    def __deepcopy__(self, memo: dict) -> "_OnDemand":
        return self

    def __reduce__(self) -> tuple:
        return indexing.NumpyIndexingAdapter, (self._values(),)


def _observations(fit: Fit, variables: xr.Dataset, progressbar: bool | None) -> np.ndarray:
    """The log likelihood of each, plus a constant that makes its LOO honest and comparable."""
    repeats, weights = _counting(fit)
    logs = _log_likelihood(fit, variables)
    has_loo = logs.sizes["chain"] * logs.sizes["draw"] >= _FEWEST_FOR_PSIS
    honest = None
    if fit.recipe.parts.find(Layer) and len(repeats) <= FLATTERED_UP_TO_ROWS and has_loo:
        with suppress(TooFewRowsError):
            honest = _left_out_densities(fit, progressbar)
    if honest is None and has_loo and _is_remeasured(fit):
        honest = _remeasured(fit, variables, logs)
    logs = logs * weights
    if honest is not None:
        logs += honest * weights - _by_psis(variables, logs).elpd_i.to_numpy()
    return np.repeat(logs.to_numpy(), repeats, axis=-1)


def _counting(fit: Fit) -> tuple[np.ndarray, np.ndarray]:
    """How many observations each training row stands for, and the weight of each of those."""
    rows = fit.posterior.blueprint.rows
    weights, ones = rows.extras.get(WEIGHTS), np.ones(len(rows), int)
    if weights is not None and fit.recipe.weight_kind == "frequency" and not np.any(weights % 1):
        return weights.astype(int), ones
    return ones, ones if weights is None else weights


def _jacobian(fit: Fit, measured: bool) -> np.ndarray:
    family, rows = fit.posterior.family, fit.posterior.blueprint.rows
    return family.encode(measured_targets(fit) if measured else family.observed(rows))[1]


def _log_likelihood(fit: Fit, variables: xr.Dataset, measured: bool = False) -> xr.DataArray:
    """Of every training row at these draws, in the target's units; or as the row is `measured`."""
    posterior, rows = fit.posterior, replace(fit.posterior.blueprint.rows, gaps=None)
    rows = as_measured(rows, fit) if measured else rows
    draws, density = posterior.predictor.stack(variables), posterior.predictor.log_density
    logs = posterior.by_block(rows, lambda data, block: density(draws, data, block.y).T).T
    logs = logs + _jacobian(fit, measured)
    found = per_draw(logs, variables.sizes["chain"], np.arange(len(rows)), None)
    return found.assign_coords(draw=variables["draw"])


def _is_remeasured(fit: Fit) -> bool:
    """Whether some rows lie in a pile to which the model's own likelihood gives a density."""
    rows = fit.posterior.blueprint.rows
    own, measured = (each.extras.get(CENSORED, 0) for each in (rows, as_measured(rows, fit)))
    return bool(np.any(own != measured))


def _remeasured(fit: Fit, variables: xr.Dataset, logs: xr.DataArray) -> np.ndarray:
    """Each row's left-out score as it is measured. The likelihood's own `logs` take it out."""
    from arviz_stats.base import array_stats

    count = logs.sizes["row"]
    with warnings.catch_warnings(action="ignore"):
        log_weights = array_stats.psislw(logs.to_numpy().reshape(-1, count).T)[0].T
    scores = _log_likelihood(fit, variables, measured=True).to_numpy().reshape(-1, count)
    return special.logsumexp(scores + special.log_softmax(log_weights, axis=0), axis=0)


def _by_psis(variables: xr.Dataset, logs: xr.DataArray) -> "ELPDData":
    from arviz_stats import loo

    tree = xr.DataTree.from_dict({"posterior": variables, "log_likelihood": logs.to_dataset()})
    with warnings.catch_warnings(action="ignore"):
        return loo(tree, pointwise=True)


def _left_out_densities(fit: Fit, progressbar: bool | None) -> np.ndarray:
    """Of one observation of each training row."""
    folds = left_out(fit, progressbar)
    if folds[0].log_weights is not None:  # which are kept for only some of the rows
        variables = _affordable_draws(fit)
        logs = _log_likelihood(fit, variables)
        if _is_remeasured(fit):
            return _remeasured(fit, variables, logs)
        return _by_psis(variables, logs).elpd_i.to_numpy()
    found = _jacobian(fit, measured=True).copy()
    for fold in folds:
        rows = as_measured(fold.rows(None), fit)
        found[fold.places] += fold.log_densities(rows, np.ones(len(fold.places), bool))
    return found


def _affordable_draws(fit: Fit) -> xr.Dataset:
    posterior = fit.posterior
    step = -(-len(posterior.draws) * len(posterior.blueprint.rows) // (5 * _LIKELIHOOD_NUMBERS))
    return posterior.variables.isel(draw=slice(None, None, step))


def loo(fit: Fit, progressbar: bool | None) -> "ELPDData":
    """The log density of each observation, by a fit that has not seen it."""
    from arviz_stats.utils import ELPDDataLOO

    posterior, (repeats, weights) = fit.posterior, _counting(fit)
    folds = left_out(fit, progressbar)
    if folds[0].log_weights is not None and repeats.max() == 1 and not _is_remeasured(fit):
        variables = _affordable_draws(fit)
        return _by_psis(variables, _log_likelihood(fit, variables))
    each = np.repeat(_left_out_densities(fit, progressbar) * weights, repeats)
    some = posterior.variables.isel(draw=slice(None, None, max(1, fit.convergence.draws // 50)))
    logs = _log_likelihood(fit, some, measured=True).to_numpy().reshape(-1, len(repeats))
    in_sample = (special.logsumexp(logs, axis=0) - np.log(len(logs))) @ (weights * repeats)
    return ELPDDataLOO(
        elpd=float(each.sum()),
        se=float(np.sqrt(len(each) * each.var())),
        p=float(in_sample - each.sum()),
        n_samples=len(posterior.draws),
        n_data_points=len(each),
        scale="log",
        warning=any(fold.fit is fit and fold.log_weights is None for fold in folds),
        good_k=None,
        elpd_i=xr.DataArray(each, {"row": np.arange(len(each))}),
    )
