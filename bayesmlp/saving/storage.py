"""The saved model: one netCDF file with no pickle and no code to run. See docs/saving.md."""

import io
import json
import os
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

import bayesmlp
from bayesmlp.atomic import replacing
from bayesmlp.families import FAMILIES
from bayesmlp.features.encoder import TableEncoder
from bayesmlp.features.rows import Rows
from bayesmlp.features.scaling import Scaler
from bayesmlp.features.taming import Tamer
from bayesmlp.fit.posterior import Posterior
from bayesmlp.fit.result import Fit, joint_log_density
from bayesmlp.inference.convergence import Convergence
from bayesmlp.specification.blueprint import Blueprint
from bayesmlp.specification.model_file import ModelFile

FORMAT_VERSION = 2
_FROZEN = Path(__file__).with_name("format1.py")


def write(path: str | os.PathLike[str], fit: Fit, parameters: dict[str, Any]) -> None:
    """Save a fit, and the estimator's `parameters`."""
    posterior, blueprint = fit.posterior, fit.posterior.blueprint
    file, rows = blueprint.file, blueprint.rows
    state = {
        "task": posterior.family.task,
        "parameters": parameters,
        "options": blueprint.options,
        "model_file": {
            "name": Path(file.name).name,
            "shipped": file.shipped,
            "text": file.text,
            "defaults": _plain_defaults(file),
            "standardize_y": file.standardize_y,
        },
        "encoder": fit.encoder.to_state(),
        "scaler": fit.scaler.to_state(),
        "target": posterior.family.to_state(),
        "reduced": blueprint.reduced,
        "seed": posterior.seed,
        "convergence": asdict(fit.convergence),
        "notes": fit.notes,
    }
    training: dict[str, Any] = {
        "X": (("row", "input"), rows.X),
        "y": (("row", "output")[: rows.y.ndim], rows.y),
        **{f"extra_{name}": ("row", values) for name, values in rows.extras.items()},
    }
    if blueprint.basis is not None:
        training["basis"] = (("input", "component"), blueprint.basis)
    checks = _checks(posterior)
    attrs = {
        "bayesmlp_format": FORMAT_VERSION,
        "bayesmlp_version": bayesmlp.__version__,
        "bayesmlp_state": json.dumps(state, default=_plain),
    }
    groups = fit.stored_groups | {
        "/": xr.Dataset(attrs=attrs),
        "monitored": fit.monitored,
        "tuning": fit.tuning,
        "training": xr.Dataset(training),
        "checks": xr.Dataset({name: (f"{name}_dim", value) for name, value in checks.items()}),
    }
    with replacing(path) as scratch:
        xr.DataTree.from_dict(groups).to_netcdf(scratch, engine="h5netcdf")


def read(
    path: str | os.PathLike[str], model_file: str | os.PathLike[str] | None
) -> tuple[Fit, dict[str, Any]]:
    """The saved fit and the estimator's parameters, once the rebuilt model passes the checks."""
    tree = _open(path)
    try:
        state = json.loads(tree.attrs["bayesmlp_state"])
        file = _model_file(path, state, model_file, tree.attrs["bayesmlp_format"] == 1)
        fit = _restore(tree, state, file)
        saved = {name: array.values for name, array in tree["checks"].to_dataset().items()}
    except (KeyError, json.JSONDecodeError) as error:
        raise ValueError(f"{path} is damaged: {error} is missing or unreadable.") from None
    if not _passes(fit.posterior, saved):
        raise _edited(path, fit.posterior.blueprint.file, "its predictions or log density differ")
    return fit, {name: _tupled(value) for name, value in state["parameters"].items()}


def _open(path: str | os.PathLike[str]) -> xr.DataTree:
    file = Path(path).expanduser()
    if not file.is_file():
        raise ValueError(f"There is no saved model {path}.")
    try:
        content = file.read_bytes()  # HDF5 itself would refuse a file that another program has open
    except OSError as error:
        raise ValueError(
            f"{path} cannot be read ({error.strerror}). It may be locked by another program."
        ) from None
    foreign = ValueError(f"{path} is not a bayesmlp model. `save` and `bayesmlp fit` write them.")
    if not b"\x89HDF\r\n\x1a\n".startswith(content[:8]):
        raise foreign
    try:
        with xr.open_datatree(io.BytesIO(content), engine="h5netcdf", phony_dims="sort") as tree:
            version = tree.attrs.get("bayesmlp_format")
            if version in range(1, FORMAT_VERSION + 1):
                return tree.load()
    except (OSError, ValueError, KeyError, RuntimeError):
        raise ValueError(f"{path} is truncated or damaged. Copy or save it again.") from None
    if version is None:
        raise foreign
    raise ValueError(
        f"{path} has format {version}, from a newer bayesmlp; this one reads formats up to "
        f"{FORMAT_VERSION}. Upgrade bayesmlp."
    )


def _model_file(path: Any, state: dict[str, Any], given: Any, format_1: bool) -> ModelFile:
    saved = state["model_file"]
    if given is None and not saved["shipped"]:
        raise ValueError(
            f"{path} was fitted with your own model file, {saved['name']}, and saved models run "
            "no code of their own. Pass that file as model_file= or --model-file."
        )
    file = ModelFile.read(given, FAMILIES[state["task"]].model_path())
    if file.shipped and (format_1 or saved["name"] == _FROZEN.name):
        return ModelFile.read(None, _FROZEN)
    if not file.shipped:
        now = _plain_defaults(file) | {"STANDARDIZE_Y": file.standardize_y}
        before = saved["defaults"] | {"STANDARDIZE_Y": saved["standardize_y"]}
        for name, value in before.items():
            if state["parameters"].get(name) is None and now.get(name, value) != value:
                raise _edited(path, file, f"{name} was {value!r}, and is now {now[name]!r}")
    return file


def _restore(tree: xr.DataTree, state: dict[str, Any], file: ModelFile) -> Fit:
    training = tree["training"].to_dataset()
    extras = {str(n)[6:]: a.values for n, a in training.items() if str(n).startswith("extra_")}
    # The defaults of the day of the fit, whatever a later release's shipped files say.
    options = (state["model_file"]["defaults"] if file.shipped else {}) | state["options"]
    blueprint = Blueprint(
        file,
        {name: _tupled(value) for name, value in options.items() if value is not None},
        Rows(training["X"].values, training["y"].values, extras),
        FAMILIES[state["task"]].from_state(state["target"]),
        training["basis"].values if "basis" in training else None,
        state["reduced"],
    )
    variables, convergence = tree["posterior"].to_dataset(), Convergence(**state["convergence"])
    if "sigma" not in blueprint.sampled.model:  # then it was derived, in the user's units
        variables = variables.drop_vars(["sigma", "output"], errors="ignore")
    return Fit(
        TableEncoder.from_state(state["encoder"]),
        (Tamer if "warps" in state["scaler"] else Scaler).from_state(state["scaler"]),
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


def _passes(posterior: Posterior, saved: Mapping[Any, np.ndarray]) -> bool:
    bound, variables = posterior.blueprint.sampled, posterior.variables
    for rv in bound.model.free_RVs:
        if rv.name not in variables or variables[rv.name].shape[2:] != bound.shapes[rv.name]:
            return False
    try:
        found = _checks(posterior)
    except ValueError:  # the draws are outside the new model's support
        return False
    return all(
        value.shape == saved[name].shape and np.allclose(value, saved[name], rtol=1e-7, atol=1e-7)
        for name, value in found.items()
    )


def _edited(path: Any, file: ModelFile, how: str) -> ValueError:
    if file.shipped:
        return ValueError(f"{path} is damaged: its draws do not give the results saved with them.")
    return ValueError(
        f"{file.name} does not define the model whose draws are in {path}: {how}. Fit again, or "
        "go back to the file as it was; the saved model keeps its text (docs/saving.md)."
    )


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else list(value)


def _plain_defaults(file: ModelFile) -> dict[str, Any]:
    """The file's defaults as JSON gives them back. The checks cover those that it cannot hold."""
    return json.loads(json.dumps(file.defaults, default=lambda value: type(value).__name__))


def _tupled(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value
