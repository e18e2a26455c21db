"""A model's prior as ArviZ takes it, and the user's names for the axes of its variables."""

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.graph.replace import graph_replace

from bayesmlp.fit.monitoring import in_user_units
from bayesmlp.fit.noise import Noise
from bayesmlp.inference.backend.compiled import in_doubles
from bayesmlp.inference.parameters import for_each_draw, seeded
from bayesmlp.specification.blueprint import Blueprint

# The shipped scales whose first axis runs over the inputs. Weights are left with numbers, since
# under a column's name they would look like its coefficient.
_BY_INPUT = ("relevance", "local_scale")


def prior_variables(model: pm.Model, draws: int, seed: int) -> xr.Dataset:
    """One chain of draws from a model's prior."""
    variables = [*model.free_RVs, *model.deterministics]
    draw = seeded(variables, seed)
    columns = zip(*(draw() for _ in range(draws)), strict=True)
    arrays = {}
    for variable, column in zip(variables, columns, strict=True):
        dims = model.named_vars_to_dims.get(variable.name) or [None] * variable.ndim
        named = (dim or f"{variable.name}_dim_{axis}" for axis, dim in enumerate(dims))
        arrays[variable.name] = ("chain", "draw", *named), np.array(column)[None]
    found = xr.Dataset(arrays)
    return found.assign_coords(
        {dim: list(model.coords.get(dim) or range(size)) for dim, size in found.sizes.items()}
    )


@in_doubles()
def log_prior(blueprint: Blueprint, variables: xr.Dataset) -> xr.Dataset:
    """The log prior density of each element of each draw."""
    model = blueprint.sampled.model
    values = {rv: rv.type(rv.name) for rv in model.free_RVs}
    terms = [pm.logp(rv, value, warn_rvs=False) for rv, value in values.items()]
    flat = {
        value: variables[rv.name].stack(sample=("chain", "draw")).transpose("sample", ...).values
        for rv, value in values.items()
    }
    found, arrays = for_each_draw(graph_replace(terms, values, strict=False), flat), {}
    for rv, logs in zip(values, found, strict=True):
        dims = variables[rv.name].dims[: logs.ndim + 1]  # a vector may have one joint density
        arrays[rv.name] = dims, logs.reshape(variables[rv.name].shape[: logs.ndim + 1])
    return xr.Dataset(arrays, variables.coords)


def with_sigma(blueprint: Blueprint, variables: xr.Dataset, noise: Noise) -> xr.Dataset:
    """The variables, and `sigma` in the user's units if the model has noise."""
    sigma = noise.sd(variables)
    # A model's own `sigma` keeps the model's scale: PyMC would read it back from here.
    if sigma is None or "sigma" in blueprint.sampled.model:
        return variables
    return variables.assign(sigma=in_user_units(sigma, blueprint))


def named(blueprint: Blueprint, variables: xr.Dataset) -> xr.Dataset:
    """With the user's columns and outputs as labels, where the axes were only numbered."""
    recipe, outputs = blueprint.recipe, blueprint.family.outputs
    names = recipe.names(list(map(str, recipe.encoder.input_labels)))
    labels = dict.fromkeys(_BY_INPUT, names.network_inputs)
    for part in recipe.parts.values():
        labels |= part.axis_labels(names)
    if outputs and not blueprint.family.levels:
        labels |= {name: list(map(str, outputs)) for name in ("sigma2", "amplitude")}
    axes = {f"{name}_dim_0": list(own) for name, own in labels.items()}
    return variables.assign_coords(
        {d: v for d, v in axes.items() if variables.sizes.get(d) == len(set(v))}
    )
