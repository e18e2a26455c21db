"""The one step from a raw table and the user's options to a recipe. Every default is set here."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from bayesmlp.evaluation.censoring import split_limits
from bayesmlp.families import Family, Regression
from bayesmlp.features import TableEncoder
from bayesmlp.features.robust import RobustScaler
from bayesmlp.features.rows import CENSORED, Rows
from bayesmlp.features.scaling import Scaler
from bayesmlp.inference.runs.budget import CHAIN, affords, gradient_work
from bayesmlp.models.defaults.options import checked_options
from bayesmlp.models.defaults.random_slopes import choose_slopes
from bayesmlp.models.fitting.density import Density
from bayesmlp.models.fitting.parts import Parts
from bayesmlp.models.parts.coefficients import Coefficients
from bayesmlp.models.sparse.prior import MOST_ROWS as MOST_SPARSE_ROWS
from bayesmlp.models.templates.catalogue import NORMAL_LIKELIHOODS, PRIORS, Prior, prior_named
from bayesmlp.models.templates.choice import ModelChoice
from bayesmlp.specification.blueprint import Blueprint
from bayesmlp.specification.clinical import FEW, clinical_inputs
from bayesmlp.specification.contract import bind
from bayesmlp.specification.gaps import Donors
from bayesmlp.specification.graph.probing import probe
from bayesmlp.specification.recipe import Recipe
from bayesmlp.specification.request import Checked, Options, Request, check_table
from bayesmlp.specification.shipped import (
    FOR_THE_PAPERS,
    check_layers,
    finite_options,
    is_linear,
    prior_by_options,
    shipped_file,
)
from bayesmlp.specification.target import choose_target, with_piles
from bayesmlp.specification.terms import coefficient_part

_MOST_CHANNELS = 400


class Preparation(NamedTuple):
    """What the model lets a fit do to its table."""

    prior: Prior
    is_linear: bool
    standardizes: bool = True
    imputes: bool = True
    transforms: bool = True


def draw_up(request: Request) -> Blueprint:
    """The recipe, with the training rows and the model that follow from it."""
    request = request._replace(options=checked_options(request.options))
    file, table = request.file, check_table(request)
    options, reasons = dict(request.options), {}
    if choice := _choose_prior(request, table):
        options["prior"], reasons["prior"] = choice
    if file is None:
        needs = ModelChoice.of(table.family.task, options).needs
        check_layers(needs, options)
        preparation = Preparation(needs, is_linear(options))
    else:
        preparation = _for_file(request, table, options)
    if not preparation.standardizes:
        request = request._replace(standardizes=False)
        table = table._replace(family=request.learn(table.y))

    blueprint = _prepared(request, table, preparation, options, reasons).fitted()
    if file is None:
        return blueprint
    if request.coefficient_priors and not blueprint.full.build.calls[Coefficients.name]:
        raise file.error(
            "build does not use coefficient_priors. `bayesmlp template` prints the lines that do "
            "with --coefficient-priors, as does template() after a fit"
        )
    if not file.unedited:
        chosen = blueprint.recipe.options
        file.check_reads(request.options, blueprint.rows, chosen, blueprint.new_build())
    return blueprint


def _of_a_shipped_model(
    options: Options, task: str, rows: Rows, reasons: dict[str, str]
) -> Options:
    """The options, with those that a later release might default otherwise."""
    choice = ModelChoice.of(task, options, rows.extras)
    settled: Options = {"likelihood": choice.likelihood, "activation": choice.activation}
    if not choice.needs.learns_scales and "since the table is" in reasons.get("prior", ""):
        settled["effect_terms"] = True  # the user did not ask for this prior's shrinkage
    return options | settled


def _for_file(request: Request, table: Checked, options: Options) -> Preparation:
    """From a first run of the user's file, on plainly scaled inputs and y as it is."""
    file, request = request.file, request._replace(standardizes=False)
    assert file is not None
    asked = file.defaults | options
    if file.takes("prior"):  # as a released template does
        check_layers(prior_named(asked.get("prior")), request.options)
    table = table._replace(family=request.learn(table.y))
    scaler = Scaler("standard").set_output(transform="default")
    rows = _training_rows(request, table, scaler, None)
    recipe = Recipe(request.encoder, scaler, table.family, options)
    needs = probe(_with_coefficients(Blueprint(file, recipe, rows), request))

    linear = needs.is_linear or is_linear(asked)
    if file.takes("prior"):
        return Preparation(prior_named(asked.get("prior")), linear, needs.standardizes)
    finite = "adaptive" if file.imputes or file.transforms else "normal"
    prior = PRIORS[needs.fitted_prior or finite]
    imputes = file.imputes or needs.fitted_prior is not None
    return Preparation(prior, linear, needs.standardizes, imputes, file.transforms)


def _prepared(
    request: Request,
    table: Checked,
    preparation: Preparation,
    options: Options,
    reasons: dict[str, str],
) -> Blueprint:
    """With the rows as the model gets them, and nothing fitted yet."""
    prior, file = preparation.prior, request.file
    automatic = prior.transforms and request.scaling == "auto"
    if prior.transforms and not automatic:
        table.remarks.append(
            "Since `scaling` is set, gaps get the mean and the target no transform."
        )
    # A linear model, and a coefficient with a prior, are linear in the user's own units.
    in_own_units = bool(preparation.is_linear or request.coefficient_priors)
    warps = automatic and preparation.transforms and not in_own_units
    table = _with_limits(request, table, prior.learns_scales, in_own_units)

    # Only a finite network needs its inputs transformed. The infinite layer does that itself.
    plain = Scaler("standard" if automatic else request.scaling).set_output(transform="default")
    scaler = RobustScaler() if warps and prior.finite else plain
    fills_gaps = (automatic and preparation.imputes) or prior.for_wide_tables
    rows = _training_rows(request, table, scaler, prior if fills_gaps else None)
    if file is None:
        options = _of_a_shipped_model(options, table.family.task, rows, reasons)
    recipe = Recipe(
        request.encoder,
        scaler,
        table.family,
        options,
        parts=_random_slopes(request.encoder, table.family, rows),
        reading=getattr(request.X, "attrs", {}).get("reading", {}),
        reasons=reasons,
        remarks=table.remarks,
        weight_kind=table.weight_kind,
        fills_gaps=fills_gaps,
    )
    blueprint = Blueprint(file or shipped_file(recipe, rows, request.sampler), recipe, rows)
    if (
        table.family.takes_warp
        and request.standardizes
        and (warps or not (prior.finite or prior.may_be_linear))
    ):
        blueprint = _with_target(blueprint, table, warps, _chooses_limits(request))
    blueprint = _with_coefficients(blueprint, request)

    if file is None:
        own = shipped_file(blueprint.recipe, rows, request.sampler)
        defaults = {name: v for name, v in own.defaults.items() if v not in (None, "auto")}
        return Blueprint(own, replace(blueprint.recipe, options=defaults | options), blueprint.rows)
    if file.likelihood and "likelihood" not in options and not prior.finite:
        return _with_likelihood(blueprint, "uneven" if prior.for_wide_tables else file.likelihood)
    return blueprint


def _with_coefficients(blueprint: Blueprint, request: Request) -> Blueprint:
    if not request.coefficient_priors:
        return blueprint
    recipe, X = blueprint.recipe, blueprint.rows.X
    own = coefficient_part(
        request.coefficient_priors, X, recipe.encoder, recipe.scaler, recipe.family
    )
    return replace(blueprint, recipe=replace(recipe, parts=Parts(recipe.parts | {own.name: own})))


def _with_limits(request: Request, table: Checked, by_default: bool, in_own_units: bool) -> Checked:
    """With the ends at which a numeric target piles up, unless the user has stated its bounds."""
    family = table.family
    if not (isinstance(family, Regression) and family.takes_warp):
        return table
    if family.bounds is not None:
        table = table._replace(family=replace(family, of_latent=in_own_units))
    guess = _chooses_limits(request) and by_default and not in_own_units
    table = with_piles(table, guess, remark=_may_have_limits(request))
    if split_limits(table.y)[1].all(axis=0).any():
        raise ValueError("Every target is censored. A fit needs some that were measured.")
    if request.file and table.family.extras(table.y) and not request.file.names(CENSORED):
        raise request.file.unused(CENSORED)
    return table


def _may_have_limits(request: Request) -> bool:
    """Whether y is Normal about f, and the user has not stated its bounds."""
    written = request.file.written if request.file else {}
    is_normal = (written | request.options).get("likelihood", "normal") in NORMAL_LIKELIHOODS
    bounds = (request.family_options or {}).get("bounds")
    return bounds is None and is_normal and request.standardizes


def _chooses_limits(request: Request) -> bool:
    return _may_have_limits(request) and (request.file is None or request.file.names(CENSORED))


def _training_rows(
    request: Request, table: Checked, scaler: Scaler, marks_for: Prior | None
) -> Rows:
    """The rows, to which this fits the scaler. For a default prior, gaps are marked and imputed."""
    encoder = request.encoder

    def scaled() -> Rows:
        encoded, gaps = encoder.with_gaps(request.X)
        rows = Rows(encoded, gaps=gaps)[table.kept]
        scaler.fit(rows.X, indicators=encoder.indicators_)
        extras = table.family.encode_extras(table.extras) | table.family.extras(table.y)
        return Rows(scaler.transform(rows.X), table.family.encode(table.y)[0], extras, rows.gaps)

    if marks_for is None:
        return scaled()
    marked: np.ndarray | bool = True
    if marks_for.for_wide_tables and encoder.had_gaps_.sum() > FEW:  # too many genes to mark
        marked = np.bincount(encoder.owners_, clinical_inputs(scaled(), encoder, scaler)) > 0
    encoder.mark_gaps(marked)
    rows = scaled()
    if rows.gaps is None or not encoder.marked_.any():
        return rows
    donors = Donors(rows, encoder, clinical_inputs(rows, encoder, scaler))
    return replace(rows, X=donors.filled(replace(rows, gaps=rows.gaps * encoder.marked_)))


def _with_target(blueprint: Blueprint, table: Checked, warps: bool, shares: bool) -> Blueprint:
    """With y standardised by its bulk, and transformed if that `warps` and fits better."""
    family, rows = blueprint.family, blueprint.rows
    assert isinstance(family, Regression)

    family = choose_target(family, table, blueprint.kernel_search if warps else None, shares)
    rows = replace(rows, y=family.encode(table.y)[0])
    return replace(blueprint, recipe=replace(blueprint.recipe, family=family), rows=rows)


def _with_likelihood(blueprint: Blueprint, likelihood: str) -> Blueprint:
    """With a released file's default noise, unless it would then pass over its own line for y."""
    recipe = blueprint.recipe
    options = recipe.options | {"likelihood": likelihood}

    def log_densities(options: Options) -> np.ndarray:
        build = blueprint.new_build()
        bind(blueprint.file, blueprint.rows, options, recipe.family, build)
        if not build.stand_in:
            return np.zeros(1)
        density = Density(build)
        f = np.random.default_rng(0).normal(size=(1, *density.log_noise.shape))
        return density.logs(f, density.initial)

    with blueprint.file.blamed():
        if not np.allclose(log_densities(recipe.options), log_densities(options)):
            return blueprint
    return replace(blueprint, recipe=replace(recipe, options=options))


def _random_slopes(encoder: TableEncoder, family: Family, rows: Rows) -> Parts:
    """The random slopes that the user listed, or else those that the rows show."""
    roles, given = encoder.roles_, None
    if "groups" not in rows.extras:
        return Parts()
    if roles.slopes is not None:
        listed = [roles.slopes.get(name, []) for name in roles.names["random_effects"]]
        given = [
            [i for name in own for i in encoder.groups_[encoder.place(name)]] for own in listed
        ]
    # The treatment of a split plot varies between blocks through its own grouping.
    nested = np.isin(encoder.owners_, [encoder.place(name) for name in roles.features])
    X = np.where(nested, 0, rows.X) if given is None else rows.X
    slopes = choose_slopes(X, family.as_columns(rows.y), rows.extras["groups"], given)
    return Parts({slopes.name: slopes} if slopes else {})


def _choose_prior(request: Request, table: Checked) -> tuple[str, str] | None:
    """The prior and the reason for it, unless the user or their model file has settled it."""
    file, options, sampler = request.file, request.options, request.sampler
    if "prior" in options:
        return None
    usual, layers = "infinite", {}
    if file:  # only a released template leaves its prior open
        asked = file.defaults | options
        if not file.prior or asked.get("prior", "normal") != "normal":
            return None
        usual, sampler = file.prior, "auto"
        neutral = (None, "auto", 1, (16,))
        layers = {name: own for name, own in file.defaults.items() if own not in neutral}
        layers |= {"fan_in": asked.get("fan_in", True)}
    options = layers | options
    prior, reason = prior_by_options(options, sampler, usual, may_be_deep=file is None)
    if not prior_named(prior).learns_scales:
        return prior, reason

    rows, inputs = len(table.kept), len(request.encoder.owners_)
    if _is_wide(table.encoded):
        has_layers = finite_options(options, may_be_linear=True)
        if has_layers or request.sampler != "auto" or rows > MOST_SPARSE_ROWS:
            return "normal", "the paper's, since the table is wide"
        reason = "a few strong columns beside the network, since the table is wide"
        return "sparse", f"{reason}. {FOR_THE_PAPERS}"
    if prior_named(prior).finite and not affords(gradient_work(rows, 16 * inputs + 400), CHAIN):
        return "normal", "the paper's, since the table is very large"
    return prior, reason


def _is_wide(X: np.ndarray) -> bool:
    """Whether inputs outnumber rows; unless not by far, and they move together as spectra do."""
    rows, inputs = X.shape
    if not rows < inputs <= min(2 * rows, _MOST_CHANNELS):
        return inputs > rows
    variances = linalg.svdvals((X - X.mean(axis=0)) / (X.std(axis=0) + 1e-300)) ** 2
    return variances[: rows // 4].sum() < 0.99 * variances.sum()
