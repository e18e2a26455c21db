"""All that a fit has learned, and the same as ArviZ takes it."""

import warnings
from collections.abc import Hashable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from pytensor.graph.replace import graph_replace
from sklearn.exceptions import ConvergenceWarning

from bayesmlp.evaluation.arguments import Table
from bayesmlp.features import TableEncoder
from bayesmlp.features.rows import Rows
from bayesmlp.features.scaling import Scaler
from bayesmlp.fit.posterior import Posterior
from bayesmlp.fit.priors import log_prior, named, prior_variables, with_sigma
from bayesmlp.fit.region import TrainingRegion
from bayesmlp.inference.backend.compiled import in_doubles
from bayesmlp.inference.convergence import Convergence
from bayesmlp.inference.parameters import interpreted
from bayesmlp.pickling import Rebuilt
from bayesmlp.specification.blueprint import Blueprint
from bayesmlp.specification.recipe import Recipe

_PACKAGE = str(Path(__file__).parents[1])
_PRIOR_NUMBERS = 5_000_000


@dataclass
class Fit(Rebuilt):
    """All that a fit has learned. It is what a saved file holds."""

    posterior: Posterior
    stats: xr.Dataset
    monitored: xr.Dataset
    convergence: Convergence
    notes: list[str]
    tuning: xr.Dataset
    warned: bool = False

    @property
    def recipe(self) -> Recipe:
        return self.posterior.blueprint.recipe

    @property
    def encoder(self) -> TableEncoder:
        return self.recipe.encoder

    @property
    def scaler(self) -> Scaler:
        return self.recipe.scaler

    @cached_property
    def region(self) -> TrainingRegion:
        blueprint = self.posterior.blueprint
        if (given := blueprint.network_inputs) and given.arrays:  # an edit gives it other inputs
            return TrainingRegion(blueprint.rows.X)
        return TrainingRegion(blueprint.rows.X, self.recipe.parts.network.view)

    def rows(self, X: Table | Rows) -> Rows:
        """A user's rows as the model sees them."""
        return X if isinstance(X, Rows) else self.posterior.blueprint.new_rows(X)

    def values(self, column: Hashable, rows: Rows) -> pd.Series:
        """One column of some rows, as the user gave it."""
        if column in self.encoder.roles_.columns:
            return self.encoder.roles_.values(
                column, self.recipe.family.decode_extras(rows.extras)
            ).rename(column)
        return self.encoder.values(column, self.scaler.inverse_transform(rows.X), rows.gaps)

    @cached_property
    def freed(self) -> dict[tuple, Any]:
        """The last few fits with freed columns, by what was asked."""
        return {}

    def warn_if_unconverged(self) -> None:
        """Say so before the first answer that rests on such draws, and not again."""
        run = self.convergence
        if not (run.converged or run.approximate or self.warned):
            self.warned = True
            message = f"These answers rest on a fit that did not converge. {run.verdict}"
            warnings.warn(message, ConvergenceWarning, skip_file_prefixes=(_PACKAGE,))

    def setting(self, column: Hashable, encodings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A column's positions among the inputs, and some of its encoded values, scaled."""
        group = self.encoder.groups_[self.encoder.columns_.index(column)]
        encoded = np.tile(
            self.scaler.inverse_transform(self.posterior.blueprint.rows.X[0]), (len(encodings), 1)
        )
        encoded[:, group] = encodings
        return group, self.scaler.transform(encoded)[:, group]

    @property
    def stored_groups(self) -> dict[str, xr.Dataset]:
        """The groups of `idata` that need no computing."""
        posterior, blueprint = self.posterior, self.posterior.blueprint
        groups = {
            "posterior": with_sigma(blueprint, posterior.variables, posterior.noise),
            "observed_data": observed_data(posterior),
        }
        return groups | ({"sample_stats": self.stats} if self.stats else {})

    @cached_property
    def model(self) -> pm.Model:
        """A build of the sampled model that the user may change, as with `pm.set_data`."""
        blueprint = self.posterior.blueprint
        return replace(blueprint, rows=deepcopy(blueprint.rows)).sampled.model

    @cached_property
    def sampled_groups(self) -> dict[str, xr.Dataset]:
        """The stored groups, and y's predictive draws and log likelihood."""
        posterior, groups = self.posterior, self.stored_groups
        blueprint, family, index = posterior.blueprint, posterior.family, posterior.subsample
        rows, names = blueprint.rows[index], list(map(str, family.names))
        simulated = posterior.predictor.simulate(
            posterior.draws, blueprint.data(rows), posterior.seed
        )
        densities = posterior.predictor.log_density(posterior.draws, blueprint.data(rows), rows.y)
        for name, values in {
            "posterior_predictive": family.as_numbers(simulated),
            "log_likelihood": densities + family.encode(family.observed(rows))[1],
        }.items():
            group = per_draw(values, self.convergence.chains, index, names).to_dataset()
            groups[name] = group.assign_attrs(groups["observed_data"].attrs)
        return groups

    @cached_property
    def idata(self) -> xr.DataTree:
        posterior, blueprint, groups = (
            self.posterior,
            self.posterior.blueprint,
            dict(self.sampled_groups),
        )
        groups["posterior"] = named(blueprint, groups["posterior"])
        groups["log_prior"] = named(blueprint, log_prior(blueprint, posterior.variables))
        with suppress(NotImplementedError):  # a flat prior has no draws
            count = int(np.clip(_PRIOR_NUMBERS // blueprint.sampled.size, 100, 500))
            groups |= prior_groups(blueprint, count, posterior.seed)
        # PyMC compares these with the model's, before it reuses the draws.
        settings = {v.name: v.get_value() for v in blueprint.sampled.model.data_vars if not v.ndim}
        return xr.DataTree.from_dict(groups | {"constant_data": xr.Dataset(settings)})


def observed_data(posterior: Posterior) -> xr.Dataset:
    """The targets of the rows that per-row results use."""
    family, rows, index = posterior.family, posterior.blueprint.rows, posterior.subsample
    y = family.as_numbers(rows.y[index])
    coords: dict[str, Any] = {"row": index}
    coords |= {"output": list(map(str, family.names))} if y.ndim > 1 else {}
    attrs = {"rows": f"{len(index):,} of the {len(rows):,} training rows"}
    return xr.Dataset({"y": (list(coords), y)}, coords, attrs)


def prior_groups(blueprint: Blueprint, draws: int, seed: int) -> dict[str, xr.Dataset]:
    """`prior`, `prior_predictive` and `observed_data`."""
    variables, family = prior_variables(blueprint.sampled.model, draws, seed), blueprint.family
    prior = Posterior(blueprint, variables, seed, at_mode=False)
    data = blueprint.data(blueprint.rows[prior.subsample])
    with np.errstate(all="ignore"):
        simulated = family.as_numbers(prior.predictor.simulate(prior.draws, data, seed + 1))
    targets = per_draw(simulated, 1, prior.subsample, list(map(str, family.names)))
    return {
        "prior": named(blueprint, with_sigma(blueprint, variables, prior.noise)),
        "prior_predictive": targets.to_dataset(),
        "observed_data": observed_data(prior),
    }


def per_draw(
    values: np.ndarray, chains: int, rows: np.ndarray, outputs: list | None
) -> xr.DataArray:
    """(draws, rows, ...) as a DataArray named y, of (chain, draw, row[, output])."""
    coords: dict[str, Any] = {
        "chain": np.arange(chains),
        "draw": np.arange(len(values) // chains),
        "row": rows,
    }
    coords |= {"output": outputs} if values.ndim > 2 else {}
    values = values.reshape(chains, -1, *values.shape[1:])
    return xr.DataArray(values, coords=coords, dims=list(coords), name="y")


@in_doubles()
def joint_log_density(blueprint: Blueprint, points: list[dict[str, np.ndarray]]) -> np.ndarray:
    """The sampled model's log prior and log likelihood at untransformed points: (points, 2)."""
    model = blueprint.sampled.model
    values = {rv: rv.type(rv.name) for rv in model.free_RVs}
    given = values | {model["y"]: model.rvs_to_values[model["y"]]}
    *terms, likelihood = (pm.logp(rv, value, warn_rvs=False).sum() for rv, value in given.items())
    prior = sum(term.sum() for term in [*terms, *model.potentials])
    prior, likelihood = graph_replace([prior, likelihood], values, strict=False)
    density = interpreted(list(values.values()), [prior, likelihood])
    with np.errstate(all="ignore"):
        return np.array([density(*(point[rv.name] for rv in values)) for point in points])
