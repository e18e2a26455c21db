"""What a saved model holds. It has no pickle and no code to run: see docs/saving.md."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from bayesmlp.families import FAMILIES
from bayesmlp.features.roles import ROLES
from bayesmlp.features.rows import Rows
from bayesmlp.fit.posterior import Posterior
from bayesmlp.fit.result import Fit, joint_log_density
from bayesmlp.inference.convergence import Convergence
from bayesmlp.labels import from_json_labels, to_json_labels
from bayesmlp.models.fitting.parts import Parts
from bayesmlp.outputs import FilePath
from bayesmlp.saving import migrations
from bayesmlp.saving.container import read_tree, write_tree
from bayesmlp.specification.blueprint import Blueprint
from bayesmlp.specification.model_file import ModelFile
from bayesmlp.specification.recipe import Recipe, with_tuples
from bayesmlp.specification.shipped import shipped_file


def write(path: FilePath, fit: Fit, parameters: dict[str, Any]) -> None:
    """Save a fit, and the estimator's `parameters`."""
    posterior, blueprint = fit.posterior, fit.posterior.blueprint
    file, rows = blueprint.file, blueprint.rows
    state = {
        "recipe": fit.recipe.to_state(),
        "parameters": parameters | _labelled(parameters),
        "model_file": {
            "name": Path(file.name).name,
            "shipped": file.shipped,
            "text": file.text,
            "defaults": _plain_defaults(file),
            "standardize_y": file.standardize_y,
        },
        "reduced": blueprint.reduced,
        "seed": posterior.seed,
        "convergence": asdict(fit.convergence),
        "notes": fit.notes,
    }
    training = {"X": rows.X, "y": rows.y}
    training |= {f"extra_{name}": values for name, values in rows.extras.items()}
    optional = {"basis": blueprint.basis, "gaps": rows.gaps}
    training |= {name: values for name, values in optional.items() if values is not None}
    groups = fit.stored_groups | {
        "/": xr.Dataset(attrs={"bayesmlp_state": json.dumps(state, default=_plain)}),
        "monitored": fit.monitored,
        "tuning": fit.tuning,
        "training": _dataset(training),
        "checks": _dataset(_checks(posterior)),
        **{f"recipe_{name}": _dataset(part.arrays) for name, part in fit.recipe.parts.items()},
    }
    write_tree(path, xr.DataTree.from_dict(groups))


def read(path: FilePath, model_file: FilePath | None) -> tuple[Fit, dict[str, Any]]:
    """The saved fit and the estimator's parameters, once the rebuilt model passes the checks."""
    tree = read_tree(path)
    version = tree.attrs["bayesmlp_format"]
    older = version < 3
    try:
        state = json.loads(tree.attrs["bayesmlp_state"])
        if older:
            state["recipe"] = migrations.recipe_state(state)
        file = _model_file(path, state, model_file)
        recipe, rows = _recipe(tree, state), _rows(tree)
        variables, saved = tree["posterior"].to_dataset(), _arrays(tree["checks"])
        recipe = migrations.with_marks_of_its_day(recipe, version)
        if file is None and version < 5:
            recipe, variables, saved = migrations.for_templates(recipe, variables, saved)
        file = file or shipped_file(recipe, rows, state["parameters"].get("sampler"))
        basis = _arrays(tree["training"]).get("basis")
        blueprint = Blueprint(file, recipe, rows, basis, state["reduced"])
        fit = _fit(tree, state, migrations.with_every_part(blueprint, version), variables)
    except (KeyError, json.JSONDecodeError) as error:
        raise ValueError(f"{path} is damaged: {error} is missing or unreadable.") from None
    passes = _fits_model(fit.posterior) and _passes(fit.posterior, saved)
    if older and not passes and _fits_model(fit.posterior):
        fit = migrations.with_saved_signs(fit)
        passes = _passes(fit.posterior, saved)
    if not passes or (older and not migrations.gives_monitored(fit)):
        raise _edited(path, blueprint.file, "its predictions or log density differ")
    parameters = with_tuples(state["parameters"])
    for name, value in parameters.pop("labelled", {}).items():
        parameters[name] = from_json_labels(value)[0]
    return migrations.with_usable_tuning(fit, version), parameters


def _labelled(parameters: dict[str, Any]) -> dict[str, Any]:
    """The parameters that name columns or cells, which keep their types."""
    names = [
        name
        for name in (*ROLES, "missing", "cause", "censored", "coefficient_priors")
        if name in parameters
    ]
    return dict.fromkeys(names) | {"labelled": {n: to_json_labels([parameters[n]]) for n in names}}


def _dataset(arrays: Mapping[str, np.ndarray]) -> xr.Dataset:
    """Single values go into one attribute, since each variable takes a while to write and read."""
    single = {name: own.item() for name, own in arrays.items() if not own.ndim}
    variables = {
        name: ([f"{name}_dim_{axis}" for axis in range(own.ndim)], own)
        for name, own in arrays.items()
        if own.ndim
    }
    return xr.Dataset(variables, attrs={"single_values": json.dumps(single)} if single else {})


def _arrays(group: xr.DataTree | xr.DataArray) -> dict[str, np.ndarray]:
    single = json.loads(group.attrs.get("single_values", "{}"))
    arrays = {str(name): array.values for name, array in group.to_dataset().items()}
    return arrays | {name: np.asarray(value) for name, value in single.items()}


def _model_file(path: FilePath, state: dict[str, Any], given: FilePath | None) -> ModelFile | None:
    saved = state["model_file"]
    if given is None and not saved["shipped"]:
        raise ValueError(
            f"{path} was fitted with your own model file, {saved['name']}, and saved models run "
            "no code of their own. Pass that file as model_file= or --model-file."
        )
    file = ModelFile.given(given, FAMILIES[state["recipe"]["task"]])
    if file and not file.shipped:
        now = _plain_defaults(file) | {"STANDARDIZE_Y": file.standardize_y}
        before = saved["defaults"] | {"STANDARDIZE_Y": saved["standardize_y"]}
        for name, value in before.items():
            if state["parameters"].get(name) is None and now.get(name, value) != value:
                raise _edited(path, file, f"{name} was {value!r}, and is now {now[name]!r}")
    return file


def _recipe(tree: xr.DataTree, state: dict[str, Any]) -> Recipe:
    recipe, version = state["recipe"], tree.attrs["bayesmlp_format"]
    arrays = {name: _arrays(tree[f"recipe_{name}"]) for name in recipe["derived"]}
    if version == 3:
        arrays = migrations.arrays_of_format_3(arrays, recipe["task"], tree["posterior"].sizes)
    if version < 5:
        arrays = migrations.arrays_of_format_4(arrays)
    return Recipe.from_state(recipe, Parts.from_arrays(arrays))


def _rows(tree: xr.DataTree) -> Rows:
    training = _arrays(tree["training"])
    extras = {k.removeprefix("extra_"): v for k, v in training.items() if k.startswith("extra_")}
    return Rows(training["X"], training["y"], extras, training.get("gaps"))


def _fit(
    tree: xr.DataTree, state: dict[str, Any], blueprint: Blueprint, variables: xr.Dataset
) -> Fit:
    convergence = Convergence(**state["convergence"])
    if "sigma" not in blueprint.sampled.model:  # then it was derived, in the user's units
        variables = variables.drop_vars(["sigma", "output"], errors="ignore")
    return Fit(
        Posterior(blueprint, variables, state["seed"], convergence.sampler == "map"),
        tree["sample_stats"].to_dataset() if "sample_stats" in tree else xr.Dataset(),
        tree["monitored"].to_dataset(),
        convergence,
        state["notes"],
        tree["tuning"].to_dataset() if "tuning" in tree else xr.Dataset(),
    )


def _checks(posterior: Posterior) -> dict[str, np.ndarray]:
    """Predictions at each chain's first draw, and log densities, which show an edited prior."""
    blueprint, first = posterior.blueprint, posterior.variables.isel(draw=0)
    points = [
        {str(name): array.values[chain] for name, array in first.items()}
        for chain in range(first.sizes["chain"])
    ]
    draws = posterior.predictor.stack(first, leading=1)
    return {
        "prediction": posterior.predictor.mean(draws, blueprint.data(blueprint.rows[:5])).ravel(),
        "log_density": joint_log_density(blueprint, points).ravel(),
    }


def _fits_model(posterior: Posterior) -> bool:
    """Whether there are draws of each of the model's variables, in its shape."""
    bound, variables = posterior.blueprint.sampled, posterior.variables
    return all(
        rv.name in variables and variables[rv.name].shape[2:] == bound.shapes[rv.name]
        for rv in bound.model.free_RVs
    )


def _passes(posterior: Posterior, saved: Mapping[str, np.ndarray]) -> bool:
    try:
        found = _checks(posterior)
    except ValueError:  # the draws are outside the new model's support
        return False
    return all(
        value.shape == saved[name].shape and np.allclose(value, saved[name], rtol=1e-7, atol=1e-7)
        for name, value in found.items()
    )


def _edited(path: FilePath, file: ModelFile, how: str) -> ValueError:
    if file.shipped:
        return ValueError(f"{path} is damaged: its draws do not give the results saved with them.")
    return ValueError(
        f"{file.name} does not define the model whose draws are in {path}: {how}. Fit again, or "
        "go back to the file as it was; the saved model keeps its text (docs/saving.md)."
    )


def _plain(value: np.ndarray | np.generic | Iterable) -> object:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else list(value)


def _plain_defaults(file: ModelFile) -> dict[str, Any]:
    """The file's defaults as JSON gives them back. The checks cover those that it cannot hold."""
    return json.loads(json.dumps(file.defaults, default=lambda value: type(value).__name__))
