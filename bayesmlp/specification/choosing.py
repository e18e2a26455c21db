"""The one step from a raw table and the user's options to a recipe. Every default is set here."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bayesmlp.evaluation.arguments import Table, Target, check_order
from bayesmlp.families import Family, Regression
from bayesmlp.features import TableEncoder
from bayesmlp.features.robust import RobustScaler
from bayesmlp.features.rows import WEIGHTS, Rows, take
from bayesmlp.features.scaling import Scaler
from bayesmlp.features.weights import checked_weights, weighted_rows
from bayesmlp.inference.runs.budget import CHAIN, affords, gradient_work
from bayesmlp.models import choose_settings, usual_activation
from bayesmlp.models.parts.derived import Arrays
from bayesmlp.models.parts.priors import prior_named
from bayesmlp.specification.blueprint import Blueprint
from bayesmlp.specification.contract import bind
from bayesmlp.specification.evidence import fitted_arrays, needs_evidence, search_for
from bayesmlp.specification.model_file import ModelFile
from bayesmlp.specification.recipe import Recipe
from bayesmlp.specification.target import choose_target

type Options = dict[str, Any]

# What a file of the user's own is assumed to do about the options that it does not name.
_ASSUMED: Options = {
    "hidden_layer_sizes": (16,),
    "activation": "relu",
    "fan_in": True,
    "prior_scale": 1.0,
    "input_gain": 1.0,
    "prior": "normal",
}
_OF_FINITE_LAYERS = {"hidden_layer_sizes", "activation"}


class Request(NamedTuple):
    """A user's training rows, and all that they said about them."""

    X: Table
    y: Target
    weights: Target | None
    file: ModelFile
    options: Options
    encoder: TableEncoder
    learn: Callable[[Target], Family]
    scaling: str = "auto"
    sampler: str | Callable = "auto"


def draw_up(request: Request) -> Blueprint:
    """The recipe, with the training rows and the model that follow from it."""
    X, y, weights, file, given, encoder, learn = request[:7]
    y = y.to_pandas() if hasattr(y, "to_pandas") else y  # Polars and Arrow
    check_order(X=X, y=y, sample_weight=weights)
    family, encoded = learn(y), encoder.fit_transform(X)
    Rows(encoded, family.encode(y)[0])  # refuses unequal lengths
    remarks, extras = family.doubts(y, encoder.columns_), encoder.extras(X)
    kept = np.arange(len(encoded))
    if weights is not None:
        kept, weights, remark = _weigh(checked_weights(weights, len(encoded)))
        y, extras = take(y, kept), {name: values[kept] for name, values in extras.items()}
        family, remarks = learn(y), [*remarks, remark]
        extras |= {} if weights is None else {WEIGHTS: weights}

    options, reasons = dict(given), {}
    if choice := _choose_prior(request, len(kept), encoded.shape[1]):
        options["prior"], reasons["prior"] = choice
    needs = prior_named((file.defaults | options).get("prior", ""))
    if not needs.finite and (named := given.keys() & _OF_FINITE_LAYERS):
        raise ValueError(f"An infinite layer takes no {named.pop()}. Leave out one of the two.")
    if not needs.finite and "likelihood" not in given and file.likelihood:
        options["likelihood"] = file.likelihood
    asked = file.defaults | options
    transforms = needs.transforms and request.scaling == "auto"
    if transforms:
        encoder.mark_gaps()
        encoded = encoder.transform(X)
    scaler = _choose_scaler(request, asked, transforms).fit(
        encoded[kept], indicators=encoder.indicators_
    )
    rows = Rows(scaler.transform(encoded[kept]), family.encode(y)[0], extras | family.extras(y))
    family, rows, derived = _fit_to_targets(request, asked, transforms, family, y, rows)

    settings = _choose_settings(file, asked, rows, family)
    if not needs.learns_scales:  # otherwise they follow from the prior alone
        reasons |= {
            name: "chosen from the training rows" for name in settings if name != "activation"
        }
    options = (asked if file.shipped else options) | settings
    options = {name: value for name, value in options.items() if value is not None}
    reading = getattr(X, "attrs", {}).get("reading", {})
    recipe = Recipe(
        encoder,
        scaler,
        family,
        options,
        {},
        reading,
        reasons,
        remarks,
        None if request.weights is None else "frequency",
    )

    model = bind(file, rows, options, family, derived)
    blueprint = Blueprint(file, replace(recipe, derived=derived), rows)
    blueprint.full = model
    if not file.shipped:
        file.check_reads(given, rows, options, derived)
    return blueprint


def _weigh(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray | None, str]:
    """The rows to fit, the weights that they still need, and a remark on that."""
    kept, rest = weighted_rows(weights)
    caveat = (
        "The report takes each repeat of a row for an observation of its own."
        if rest is None
        else "Scaling, and the report's scores and plots, ignore the weights."
    )
    return kept, rest, f"With their weights, the rows count as {weights.sum():,.6g}. {caveat}"


def _choose_prior(request: Request, rows: int, inputs: int) -> tuple[str, str] | None:
    """The prior and the reason for it, unless the user or their model file has settled it."""
    file, asked = request.file, request.file.defaults | request.options
    if not file.prior or "prior" in request.options or asked.get("prior", "normal") != "normal":
        return None
    tau_given = "prior_scale" in request.options or asked.get("prior_scale", 1) not in ("auto", 1)
    if tau_given or not asked.get("fan_in", True):
        return "normal", "the paper's, since prior_scale or fan_in is set"
    if file.shipped and (callable(request.sampler) or request.sampler == "metropolis"):
        # A random walk cannot cross the default prior, and a callable may name the variables.
        return "normal", f"the paper's, with this sampler. Or set prior={file.prior!r}"
    needs, default = prior_named(file.prior), "For the paper's model, set prior='normal'"
    if needs.learns_scales and inputs > rows:
        return "normal", "the paper's, since the table is wide"
    usual = request.file.defaults.get("hidden_layer_sizes") in (None, (16,)) and not asked.get(
        "activation"
    )
    if not needs.finite and usual and not request.options.keys() & _OF_FINITE_LAYERS:
        return file.prior, f"an infinitely wide layer. {default}"
    if needs.learns_scales and not affords(gradient_work(rows, 16 * inputs + 400), CHAIN):
        return "normal", "the paper's, since the table is very large"
    return file.prior if needs.finite else "adaptive", f"a finite network. {default}"


def _choose_scaler(request: Request, asked: Options, transforms: bool) -> Scaler:
    """Only a finite network needs its inputs transformed. The infinite layer does that itself."""
    if transforms and prior_named(asked["prior"]).finite and not _is_linear(asked):
        return RobustScaler()
    return Scaler("standard" if transforms else request.scaling).set_output(transform="default")


def _is_linear(asked: Options) -> bool:
    return not np.size(asked.get("hidden_layer_sizes", 1))


def _fit_to_targets(
    request: Request, asked: Options, transforms: bool, family: Family, y: Target, rows: Rows
) -> tuple[Family, Rows, dict[str, Arrays]]:
    """What the infinite layer's evidence settles: the target's transform, and the layer itself."""
    # Without hidden layers, the user is promised a model that is linear in their own target.
    warps = transforms and not _is_linear(asked)
    numbers = isinstance(family, Regression) and family.task == "regression"
    if not (needs_evidence(asked) or (warps and numbers)):
        return family, rows, {}
    search = search_for(request.encoder, family, rows)
    if isinstance(family, Regression) and numbers and request.file.standardize_y:
        family = choose_target(family, y, search, warps)
        rows = replace(rows, y=family.encode(y)[0])
    return family, rows, fitted_arrays(search, asked, rows)


def _choose_settings(file: ModelFile, asked: Options, rows: Rows, family: Family) -> Options:
    """Settle once the options that are left open, so that every later build agrees."""
    left_open = [
        name for name in ("hidden_layer_sizes", "activation") if asked.get(name, 0) is None
    ]
    for name in ("prior_scale", "noise_prior", "input_gain"):
        if isinstance(asked.get(name), str) and asked[name] == "auto":
            left_open.append(name)
    if not left_open:
        return {}
    asked = {name: asked.get(name, value) for name, value in (_ASSUMED | family.settings).items()}
    asked["activation"] = asked["activation"] or usual_activation(asked["prior"])
    if not file.standardize_y and "prior_scale" in left_open:
        asked["prior_scale"] = 1.0  # the evidence is of Normal noise, and would misread counts
    settings = asked | choose_settings(rows.X, rows.y, **asked)._asdict()
    return {name: settings[name] for name in left_open}
