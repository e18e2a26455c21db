"""The one step from a raw table and the user's options to a recipe. Every default is set here."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bayesmlp.evaluation.arguments import Table, Target, check_order
from bayesmlp.families import Family, Regression
from bayesmlp.families.targets import check_not_censored, check_target_codes
from bayesmlp.features import TableEncoder
from bayesmlp.features.identifiers import check_idle
from bayesmlp.features.robust import RobustScaler
from bayesmlp.features.rows import WEIGHTS, Rows, take
from bayesmlp.features.scaling import Scaler
from bayesmlp.features.weights import checked_weights, weight_kind_of, weighted_rows
from bayesmlp.inference.runs.budget import CHAIN, affords, gradient_work
from bayesmlp.models import Outcome, choose_settings, usual_activation
from bayesmlp.models.defaults.slopes import choose_slopes
from bayesmlp.models.parts.derived import Arrays
from bayesmlp.models.parts.likelihoods import uneven_arrays
from bayesmlp.models.parts.priors import prior_named
from bayesmlp.models.parts.sparse import MOST_ROWS as MOST_SPARSE_ROWS
from bayesmlp.models.parts.sparse import sparse_arrays
from bayesmlp.specification.blueprint import Blueprint
from bayesmlp.specification.clinical import FEW, clinical_inputs
from bayesmlp.specification.contract import bind
from bayesmlp.specification.evidence import fitted_arrays, needs_evidence, search_for
from bayesmlp.specification.gaps import Donors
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
    family: type[Family]
    scaling: str = "auto"
    sampler: str | Callable = "auto"
    target_transform: str | None = None
    weight_kind: str | None = None
    family_options: Options | None = None

    def learn(self, y: Target) -> Family:
        return self.family.learn(
            y, self.target_transform, self.file.standardize_y, **self.family_options or {}
        )


def draw_up(request: Request) -> Blueprint:
    """The recipe, with the training rows and the model that follow from it."""
    file, given, encoder = request.file, request.options, request.encoder
    table = _checked_table(request)
    options, reasons = dict(given), {}
    if choice := _choose_prior(request, len(table.kept), len(encoder.owners_)):
        options["prior"], reasons["prior"] = choice
    needs = prior_named((file.defaults | options).get("prior", ""))
    if not needs.finite and (named := _finite_options(given, needs.by_evidence)):
        raise ValueError(f"An infinite layer takes no {named.pop()}. Leave out one of the two.")
    if needs.by_evidence and "likelihood" not in given and file.likelihood:
        options["likelihood"] = file.likelihood
    elif options.get("prior") == "sparse" and "likelihood" not in given and file.likelihood:
        options["likelihood"] = "uneven"
    asked = file.defaults | options

    transforms = needs.transforms and request.scaling == "auto"
    sparse, scaler = asked.get("prior") == "sparse", _choose_scaler(request, asked, transforms)
    if transforms:
        encoder.mark_gaps()
    elif sparse:
        encoder.mark_gaps(_worth_marking(request, table, scaler))
    elif needs.transforms:
        table.remarks.append(
            "Since `scaling` is set, gaps get the mean and the target no transform."
        )
    rows = _scaled_rows(request, table, scaler)
    clinical = clinical_inputs(rows, encoder, scaler)
    if rows.gaps is not None and encoder.marked_.any():
        marked = replace(rows, gaps=rows.gaps * encoder.marked_)
        rows = replace(rows, X=Donors(rows, encoder, clinical).filled(marked))
    slopes = _choose_slopes(encoder, table.family, rows)
    family, rows, derived = _fit_to_targets(request, asked, transforms, table, rows, slopes)

    if sparse:
        outcome = Outcome(family.task, rows.y, rows.extras)
        derived["sparse"] = sparse_arrays(rows.X, outcome, _is_linear(asked), clinical)
        if asked.get("likelihood") == "uneven":
            derived["uneven"] = uneven_arrays(rows.X, clinical)

    settings = _choose_settings(file, asked, rows, family)
    if not needs.learns_scales:  # otherwise they follow from the prior alone
        searched = [name for name in settings if name != "activation"]
        reasons |= dict.fromkeys(searched, "chosen from the training rows")
    options = (asked if file.shipped else options) | settings
    options = {name: value for name, value in options.items() if value is not None}
    model = bind(file, rows, options, family, derived)
    if not file.shipped:
        file.check_reads(given, rows, options, derived)
    recipe = Recipe(
        *(encoder, scaler, family, options, derived),
        reading=getattr(request.X, "attrs", {}).get("reading", {}),
        reasons=reasons,
        remarks=table.remarks,
        weight_kind=table.weight_kind,
        fills_gaps=transforms or sparse,
    )
    blueprint = Blueprint(file, recipe, rows)
    blueprint.full = model
    return blueprint


class _Table(NamedTuple):
    """The positions of the rows to fit, which their weights may repeat, and what goes with them."""

    kept: np.ndarray
    y: Target
    family: Family
    extras: dict[str, np.ndarray]
    weight_kind: str | None
    remarks: list[str]


def _checked_table(request: Request) -> _Table:
    """Learn the columns and the target, and refuse what would be misread."""
    X, y, weights, encoder = request.X, request.y, request.weights, request.encoder
    y = y.to_pandas() if hasattr(y, "to_pandas") else y  # Polars and Arrow
    check_order(X=X, y=y, sample_weight=weights)
    encoded = encoder.fit_transform(X)
    check_target_codes(y, encoder.missing, numbers=request.family.task != "classification")
    family = request.learn(y)
    rows = Rows(encoded, family.encode(y)[0], encoder.extras(X))  # which refuses unequal lengths
    family.check_extras(y, rows.extras)
    check_idle(encoder.guessed_ids(X), encoded, family.as_columns(rows.y))
    if encoder.roles_.guessed and not request.file.takes("groups"):
        encoder.asked["random_effects"] = []
        rows = Rows(encoder.fit_transform(X), rows.y, encoder.extras(X))
    settled = "likelihood" in request.options or not request.file.shipped
    if family.task == "regression" and not (settled or getattr(X, "attrs", {}).get("task_given")):
        check_not_censored(y, encoder.columns_, lambda name: encoder.values(name, encoded))
    remarks = family.doubts(y)
    if (first := np.min(rows.extras.get("entry", 0))) > 0:
        remarks.append(f"Nobody is seen before {first:g}, so risks are for those who reach it.")
    if weights is None:
        return _Table(np.arange(len(rows)), y, family, rows.extras, None, remarks)
    weights = checked_weights(weights, len(rows))
    kind = weight_kind_of(weights, rows.X, rows.y, request.weight_kind)
    kept, rest = weighted_rows(weights, kind)
    count = len(kept) if rest is None else rest.sum()
    remarks.append(f"With their {kind} weights, the rows count as {count:,.6g}.")
    if rest is not None:
        remarks[-1] += " Scaling, and the report's scores and plots, ignore the weights."
    extras, y = rows[kept].extras | ({} if rest is None else {WEIGHTS: rest}), take(y, kept)
    return _Table(kept, y, request.learn(y), extras, kind, remarks)


def _scaled_rows(request: Request, table: _Table, scaler: Scaler) -> Rows:
    """The training rows, to which this fits the scaler."""
    encoded, gaps = request.encoder.with_gaps(request.X)
    rows = Rows(encoded, gaps=gaps)[table.kept]
    scaler.fit(rows.X, indicators=request.encoder.indicators_)
    extras = table.family.encode_extras(table.extras) | table.family.extras(table.y)
    return Rows(scaler.transform(rows.X), table.family.encode(table.y)[0], extras, rows.gaps)


def _worth_marking(request: Request, table: _Table, scaler: Scaler) -> np.ndarray | bool:
    """A wide table's columns whose gaps get an input: all, or if those are many the clinical."""
    encoder = request.encoder
    if encoder.had_gaps_.sum() <= FEW:
        return True
    clinical = clinical_inputs(_scaled_rows(request, table, scaler), encoder, scaler)
    return np.bincount(encoder.owners_, clinical) > 0


def _choose_slopes(encoder: TableEncoder, family: Family, rows: Rows) -> Arrays:
    """The random slopes that the user listed, or else those that the rows show."""
    roles, given = encoder.roles_, None
    if "groups" not in rows.extras:
        return {}
    if roles.slopes is not None:
        listed = [roles.slopes.get(name, []) for name in roles.names["random_effects"]]
        given = [
            [i for name in own for i in encoder.groups_[encoder.place(name)]] for own in listed
        ]
    return choose_slopes(rows.X, family.as_columns(rows.y), rows.extras["groups"], given)


def _choose_prior(request: Request, rows: int, inputs: int) -> tuple[str, str] | None:
    """The prior and the reason for it, unless the user or their model file has settled it."""
    file, asked = request.file, request.file.defaults | request.options
    if not file.prior or "prior" in request.options or asked.get("prior", "normal") != "normal":
        return None
    tau_given = "prior_scale" in request.options or asked.get("prior_scale", 1) not in ("auto", 1)
    if tau_given or not asked.get("fan_in", True):
        return "normal", "the paper's in place of the default, since prior_scale or fan_in is set"
    if file.shipped and (callable(request.sampler) or request.sampler == "metropolis"):
        # A random walk cannot cross the default prior, and a callable may name the variables.
        return "normal", f"the paper's, with this sampler. Or set prior={file.prior!r}"
    needs, default = prior_named(file.prior), "For the paper's model, set prior='normal'"
    usual = file.defaults.get("hidden_layer_sizes") in (None, (16,)) and not asked.get("activation")
    if needs.learns_scales and inputs > rows:
        layers = not usual or _finite_options(request.options, by_evidence=False)
        if layers or request.sampler != "auto" or rows > MOST_SPARSE_ROWS:
            return "normal", "the paper's, since the table is wide"
        return (
            "sparse",
            f"a few strong columns beside the network, since the table is wide. {default}",
        )
    if not needs.finite and usual and not _finite_options(request.options, needs.by_evidence):
        return file.prior, f"an infinitely wide layer. {default}"
    if needs.learns_scales and not affords(gradient_work(rows, 16 * inputs + 400), CHAIN):
        return "normal", "the paper's, since the table is very large"
    return file.prior if needs.finite else "adaptive", f"a finite network. {default}"


def _finite_options(given: Options, by_evidence: bool) -> set[str]:
    """Those that ask for finite layers. The sparse prior can also have no hidden layer at all."""
    named = given.keys() & _OF_FINITE_LAYERS
    return named if by_evidence or not _is_linear(given) else named - {"hidden_layer_sizes"}


def _choose_scaler(request: Request, asked: Options, transforms: bool) -> Scaler:
    """Only a finite network needs its inputs transformed. The infinite layer does that itself."""
    if transforms and prior_named(asked["prior"]).finite and not _is_linear(asked):
        return RobustScaler()
    return Scaler("standard" if transforms else request.scaling).set_output(transform="default")


def _is_linear(asked: Options) -> bool:
    return not np.size(asked.get("hidden_layer_sizes", 1))


def _fit_to_targets(
    request: Request, asked: Options, transforms: bool, table: _Table, rows: Rows, slopes: Arrays
) -> tuple[Family, Rows, dict[str, Arrays]]:
    """What the infinite layer's evidence settles: the target's transform, and the layer itself."""
    # Without hidden layers, the user is promised a model that is linear in their own target.
    family, warps = table.family, transforms and not _is_linear(asked)
    derived = {"slopes": slopes} if slopes else {}
    numbers = isinstance(family, Regression) and family.task == "regression"
    if not (needs_evidence(asked) or (warps and numbers)):
        return family, rows, derived
    search = search_for(request.encoder, family, rows, slopes)
    if isinstance(family, Regression) and numbers and request.file.standardize_y:
        family = choose_target(family, table.y, search, warps)
        rows = replace(rows, y=family.encode(table.y)[0])
    return family, rows, derived | fitted_arrays(search, asked, rows)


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
