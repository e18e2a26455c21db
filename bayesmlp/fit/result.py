"""All that a fit has learned."""

import warnings
from collections.abc import Hashable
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
from bayesmlp.fit.priors import named, prior_variables, with_sigma
from bayesmlp.fit.region import TrainingRegion
from bayesmlp.inference.backend.compiled import in_doubles
from bayesmlp.inference.convergence import Convergence
from bayesmlp.inference.parameters import interpreted
from bayesmlp.pickling import Rebuilt
from bayesmlp.specification.blueprint import Blueprint
from bayesmlp.specification.contract import observed_log_density
from bayesmlp.specification.recipe import Recipe

_PACKAGE = str(Path(__file__).parents[1])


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
        table = blueprint.rows, self.encoder, self.scaler
        if (given := blueprint.network_inputs) and not given.is_the_table:
            return TrainingRegion(*table)
        network = self.recipe.parts.network
        return TrainingRegion(*table, network.view, network.unseen)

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

    @cached_property
    def found(self) -> dict[str, Any]:
        """Results that are dear to compute, by name."""
        return {}

    def warn_if_unconverged(self) -> None:
        """Say so before the first answer of a loaded fit, which has not warned yet."""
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
        """The stored groups, and y's predictive draws."""
        posterior, groups = self.posterior, self.stored_groups
        family, index = posterior.family, posterior.subsample
        data = posterior.blueprint.data(posterior.blueprint.rows[index])
        values = family.as_numbers(
            posterior.predictor.simulate(posterior.draws, data, posterior.seed)
        )
        draws = per_draw(values, self.convergence.chains, index, list(map(str, family.names)))
        attrs = groups["observed_data"].attrs
        return groups | {"posterior_predictive": draws.to_dataset().assign_attrs(attrs)}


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
    terms = [pm.logp(rv, value, warn_rvs=False) for rv, value in values.items()]
    likelihood = observed_log_density(model).sum()
    prior = sum(term.sum() for term in [*terms, *model.potentials])
    prior, likelihood = graph_replace([prior, likelihood], values, strict=False)
    density = interpreted(list(values.values()), [prior, likelihood])
    with np.errstate(all="ignore"):
        return np.array([density(*(point[rv.name] for rv in values)) for point in points])
