"""Open the earlier formats. The numbers here are theirs: never change them.

Formats 1 and 2 held no recipe. In format 3, the default priors had neither an offset nor a scale,
and counts, successes and grades had their classical distributions. Up to format 4, one file for
each outcome served every prior, and the errors of left-out rows reached σ² through a potential.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import scipy  # whose `optimize` loads on first use
import xarray as xr

from bayesmlp.features.roles import Groups
from bayesmlp.fit.monitoring import Monitor
from bayesmlp.fit.result import Fit
from bayesmlp.labels import from_json_labels
from bayesmlp.models.fitting.inputs import NetworkInputs
from bayesmlp.models.fitting.packing import Arrays
from bayesmlp.models.fitting.parts import Parts
from bayesmlp.models.infinite.noise.learned import LearnedNoise
from bayesmlp.models.parts.curves import CurveShapes
from bayesmlp.models.parts.departures import Departures, NoDepartures
from bayesmlp.models.released.priors import NamedSlopes
from bayesmlp.models.sparse.prior import Sparse
from bayesmlp.models.templates.catalogue import prior_named, usual_likelihood
from bayesmlp.saving.kernels import with_terms
from bayesmlp.specification.blueprint import Blueprint
from bayesmlp.specification.recipe import Recipe

_CLIP = 3.0
_CONSTANTS: dict[str, dict[str, float]] = {
    "curves": {"quantiles": 13, "shapes_a_column": 6, "most_shapes": 64},
    "coarse_target": {"rows_a_value": 10},
    "hazard_steps": {"at_visits": False},
    "follow_up": {"exact_times": True, "later_steps": 0},
}
_ROLES = {"exposure": "exposure", "groups": "random_effects"}


def recipe_state(state: dict[str, Any]) -> dict[str, Any]:
    """The recipe of an older file's state, without the arrays that `with_every_part` adds."""
    file, options = state["model_file"], state["options"]
    if file["shipped"]:
        options = file["defaults"] | options
        if state["task"] == "regression":
            options = {"noise_floor": False} | options  # the first files had none
    encoder = {"marks_gaps": False, "missing": None, "ranges": [], **state["encoder"]}
    columns = encoder.get("aside", {})
    encoder["roles"] = {
        "names": {_ROLES[role]: [i] for role, i in columns.items()},
        "groups": [],
        "parents": [],
    }
    if "groups" in columns:
        labels = list(from_json_labels(encoder["levels"]))
        encoder["roles"]["groups"] = [
            [columns["groups"], vars(Groups.of([[label] for label in labels]))]
        ]
    return {
        "task": state["task"],
        "encoder": encoder,
        "scaler": state["scaler"] | {"clip": _CLIP},
        "target": state["target"],
        "options": {name: value for name, value in options.items() if value is not None},
        **{
            "derived": [],
            "reading": {},
            "reasons": {},
            "remarks": [],
            "weight_kind": None,
            "fills_gaps": False,
        },
    }


def arrays_of_format_3(parts: dict[str, Arrays], task: str, sizes: Mapping) -> dict[str, Arrays]:
    """The parts' arrays as they are now. `sizes` are those of the posterior's dimensions."""
    parts = {"random_slopes" if name == "slopes" else name: own for name, own in parts.items()}
    outputs, plain = sizes.get("b1_dim_0", 1), {"offset": np.zeros(()), "scale": np.ones(())}
    for name, arrays in parts.items():
        if "inputs_lowest" in arrays:  # ranks stopped at the ends, and dates were plain numbers
            zeros = np.zeros(len(arrays["inputs_lowest"]))
            arrays |= {"inputs_rank_offsets": zeros, "inputs_onward": np.zeros(())}
            arrays |= {"inputs_days": zeros, "inputs_seasons": np.zeros((0, 2), int)}
            arrays["inputs_designed"] = np.array(False)
            arrays["kernel_gaussian"] = np.zeros(arrays["kernel_variances"].shape[:-1], bool)
            arrays["kernel_wandering"] = np.zeros(arrays["kernel_variances"].shape)
        if name.startswith("layer"):
            arrays |= plain | {"conjugate": np.array(task == "regression")}
            arrays["start"] = np.zeros((len(arrays["curvatures"]), outputs))
        if name.startswith("sparse"):
            arrays |= plain | {"places": np.arange(len(arrays["means"]))}
            arrays.setdefault("power", np.ones(()))
        if name.startswith("noise"):
            arrays |= {"weights": arrays.pop("pulls"), "white": np.zeros(())}
            arrays["factors"] = arrays["factors"][:, None]
    return parts


def arrays_of_format_4(parts: dict[str, Arrays]) -> dict[str, Arrays]:
    """A part `line` held the name of the adaptive line's weights, and a kernel was one piece."""
    parts = {name: with_terms(own) if "kernel_line" in own else own for name, own in parts.items()}
    lines = [parts.pop(key) for key in list(parts) if re.fullmatch(r"line(_\d+)?", key)]
    if any(line["name"] == "slopes" for line in lines):
        parts[NamedSlopes.name] = {}
    return parts


def with_marks_of_its_day(recipe: Recipe, version: int) -> Recipe:
    if version > 3:
        return recipe
    marks = {part.name: part for part in (NoDepartures(), NamedSlopes())}
    return replace(recipe, parts=Parts(recipe.parts | marks))


def with_usable_tuning(fit: Fit, version: int) -> Fit:
    """Up to format 4, departures were sampled untransformed, so further draws need a warm-up."""
    stale = version < 5 and Departures.variable in fit.posterior.variables
    return replace(fit, tuning=xr.Dataset()) if stale else fit


def for_templates(
    recipe: Recipe, variables: xr.Dataset, checks: Arrays
) -> tuple[Recipe, xr.Dataset, Arrays]:
    """A shipped model as today's template of it has it: the recipe, the draws and their checks."""
    task, parts = recipe.family.task, Parts(recipe.parts)
    options: dict[str, Any] = {"prior": "normal", "likelihood": usual_likelihood(task)}
    options |= recipe.options
    prior = prior_named(options["prior"])
    if parts.pop(NamedSlopes.name, None) and "slopes" in variables:
        axes = map(str, variables["slopes"].dims[2:])
        names = {axis: axis.replace("slopes", "line_raw") for axis in axes}
        variables = variables.rename(names | {"slopes": "line_raw"})
    if prior.learns_scales:
        options.pop("input_gain", None)
    elif "since the table is" in recipe.reasons.get("prior", ""):
        options["effect_terms"] = True
    if not prior.may_be_linear and options.get("prior_scale") == 1:
        del options["prior_scale"]

    log_priors, log_likelihoods = checks["log_density"].reshape(-1, 2).T
    if noise := parts.find(LearnedNoise):
        alpha, beta = options["noise_prior"]
        parts[noise.name] = noise = replace(noise, alpha=alpha, beta=beta)
        log_priors = log_priors + _constant_of_the_potential(noise)
        options = {name: value for name, value in options.items() if name != "noise_prior"}
    checks = checks | {"log_density": np.column_stack([log_priors, log_likelihoods]).ravel()}
    reasons = {name: reason for name, reason in recipe.reasons.items() if name in options}
    return replace(recipe, options=options, parts=parts, reasons=reasons), variables, checks


def _constant_of_the_potential(noise: LearnedNoise) -> float:
    """What the log density gains as InverseGamma × potential becomes one InverseGamma."""
    if noise.errors is None:
        return 0.0
    power, weight = noise.errors.evidence()
    variances = noise.errors.variances
    before = scipy.stats.invgamma.logpdf(1, noise.alpha, scale=noise.beta)
    before = before + power * np.log(variances) - weight * variances
    after = scipy.stats.invgamma.logpdf(
        1, noise.alpha + power, scale=noise.beta + weight * variances
    )
    return float(np.sum(after - before))


def with_every_part(blueprint: Blueprint, version: int) -> Blueprint:
    """With the parts that an earlier format did not hold, under the constants of its day."""
    if version > 3:
        return blueprint
    recipe, build = blueprint.recipe, blueprint.new_build()
    encoder, X = recipe.encoder, recipe.scaler.inverse_transform(blueprint.rows.X)
    whole = np.isclose(X, X.round(), rtol=0, atol=1e-6).all(axis=0)  # the types were not saved
    encoder.whole_ = [encoder.columns_[i] for i in encoder.owners_[whole & ~encoder.indicators_]]
    if version < 3:
        encoder.learn_ranges(X)
    blueprint.file.build(blueprint.rows, recipe.options, replace(build, constants=_CONSTANTS))
    if (given := build.parts.find(NetworkInputs)) and (sparse := build.parts.find(Sparse)):
        places = given.places(blueprint.rows.X.shape[1]).clip(0)
        build.parts[Sparse.name] = replace(sparse, places=places)
    return replace(blueprint, recipe=replace(recipe, parts=build.parts))


def with_saved_signs(fit: Fit) -> Fit:
    """The fit with the signs of its curves that give its monitored predictions.

    The curves come from an SVD, whose signs may be other than on the machine that made the draws.
    """
    posterior, blueprint = fit.posterior, fit.posterior.blueprint
    part, monitor = fit.recipe.parts.find(CurveShapes), Monitor(blueprint, posterior.noise)
    ramps = part.ramps if part else None
    if ramps is None or "curves" not in posterior.variables:
        return fit
    some = {"draw": slice(None, None, max(1, fit.convergence.draws // 25))}
    draws, saved = posterior.variables.isel(some), fit.monitored["prediction"].isel(some)

    def errors(signs: np.ndarray) -> np.ndarray:
        weights = draws["curves"] * xr.DataArray(signs, dims="curves_dim_0")
        return _monitored_errors(monitor, draws.assign(curves=weights), saved)

    # Predictions are smooth in the factors, so a search between −1 and 1 ends at the signs.
    factors = scipy.optimize.least_squares(errors, np.full(len(ramps.sds), 0.1), bounds=(-1, 1)).x
    curves = CurveShapes(replace(ramps, mixes=ramps.mixes * np.where(factors < 0, -1, 1)))
    recipe = replace(fit.recipe, parts=Parts(fit.recipe.parts | {curves.name: curves}))
    return replace(fit, posterior=replace(posterior, blueprint=replace(blueprint, recipe=recipe)))


def gives_monitored(fit: Fit) -> bool:
    """Whether all draws give the predictions saved with them: these files have no digest."""
    posterior = fit.posterior
    monitor = Monitor(posterior.blueprint, posterior.noise)
    errors = _monitored_errors(monitor, posterior.variables, fit.monitored["prediction"])
    return bool(np.abs(errors).max() < 1e-6)


def _monitored_errors(monitor: Monitor, draws: xr.Dataset, saved: xr.DataArray) -> np.ndarray:
    found = monitor.in_units(monitor(draws)["prediction"]).drop_duplicates("point")
    errors = found.sel(point=saved["point"].values).values - saved.values
    return errors.ravel() / (np.abs(saved.values).max() or 1.0)
