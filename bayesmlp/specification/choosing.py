"""The one step from a raw table and the user's options to a recipe. Every default is set here."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from bayesmlp.evaluation.censoring import split_limits
from bayesmlp.families import Family, Regression
from bayesmlp.features import TableEncoder
from bayesmlp.features.robust import RobustScaler
from bayesmlp.features.rows import CENSORED, WEIGHTS, Rows
from bayesmlp.features.scaling import Scaler
from bayesmlp.inference.runs.budget import CHAIN, affords, gradient_work
from bayesmlp.models.defaults.random_slopes import choose_slopes
from bayesmlp.models.fitting.density import Density
from bayesmlp.models.fitting.parts import Parts
from bayesmlp.models.infinite.sample import Sample
from bayesmlp.models.infinite.search import Search
from bayesmlp.models.parts.coefficients import Coefficients
from bayesmlp.models.parts.groups import RandomSlopes
from bayesmlp.models.parts.likelihoods import NORMAL_LIKELIHOODS
from bayesmlp.models.parts.priors import Prior, prior_named
from bayesmlp.models.sparse.prior import MOST_ROWS as MOST_SPARSE_ROWS
from bayesmlp.specification.blueprint import Blueprint
from bayesmlp.specification.clinical import FEW, clinical_inputs
from bayesmlp.specification.contract import bind
from bayesmlp.specification.gaps import Donors
from bayesmlp.specification.recipe import Recipe
from bayesmlp.specification.request import Checked, Options, Request, check_table
from bayesmlp.specification.target import choose_target, with_piles
from bayesmlp.specification.terms import coefficient_part

_OF_FINITE_LAYERS = {"hidden_layer_sizes", "activation"}
_MOST_CHANNELS = 400


def draw_up(request: Request) -> Blueprint:
    """The recipe, with the training rows and the model that follow from it."""
    file, encoder, table = request.file, request.encoder, check_table(request)
    options, reasons = (file.defaults if file.shipped else {}) | request.options, {}
    if choice := _choose_prior(request, table):
        options["prior"], reasons["prior"] = choice
    prior = prior_named((file.defaults | options).get("prior", ""))
    if not prior.finite and (named := _finite_options(request.options, prior.may_be_linear)):
        raise ValueError(f"An infinite layer takes no {named.pop()}. Leave out one of the two.")

    # A linear model, and a coefficient with a prior, are linear in the user's own units.
    automatic = prior.transforms and request.scaling == "auto"
    in_own_units = bool(_is_linear(file.defaults | options) or request.coefficient_priors)
    warps = automatic and not in_own_units
    table = _with_limits(request, table, prior.learns_scales, in_own_units)
    if prior.transforms and not automatic:
        table.remarks.append(
            "Since `scaling` is set, gaps get the mean and the target no transform."
        )
    # Only a finite network needs its inputs transformed. The infinite layer does that itself.
    plain = Scaler("standard" if automatic else request.scaling).set_output(transform="default")
    scaler = RobustScaler() if warps and prior.finite else plain
    fills_gaps = automatic or prior.for_wide_tables
    rows = _training_rows(request, table, scaler, prior if fills_gaps else None)

    recipe = Recipe(
        *(encoder, scaler, table.family),
        options={name: value for name, value in options.items() if value is not None},
        parts=_random_slopes(encoder, table.family, rows),
        reading=getattr(request.X, "attrs", {}).get("reading", {}),
        reasons=reasons,
        remarks=table.remarks,
        weight_kind=table.weight_kind,
        fills_gaps=fills_gaps,
    )
    blueprint = Blueprint(file, recipe, rows)
    if table.family.takes_warp and file.standardize_y and (warps or not prior.may_be_linear):
        blueprint = _with_target(blueprint, table, warps, _chooses_limits(request))
    if priors := request.coefficient_priors:
        own = coefficient_part(priors, rows.X, encoder, scaler, blueprint.family)
        recipe.parts[own.name] = own
    if "likelihood" not in request.options and file.likelihood and prior.likelihood is not None:
        blueprint = _with_likelihood(blueprint, prior.likelihood or file.likelihood)

    blueprint = blueprint.fitted()
    if priors and not blueprint.full.build.calls[Coefficients.name]:
        raise file.error(
            "build does not use coefficient_priors. `bayesmlp template` shows the two lines "
            "with own_coefficients that do"
        )
    if not file.unedited:
        file.check_reads(
            request.options, blueprint.rows, blueprint.recipe.options, blueprint.new_build()
        )
    return blueprint


def _with_limits(request: Request, table: Checked, by_default: bool, in_own_units: bool) -> Checked:
    """With the ends at which a numeric target piles up, unless the user has stated its bounds."""
    family, file = table.family, request.file
    if not (isinstance(family, Regression) and family.takes_warp):
        return table
    if family.bounds is not None:
        table = table._replace(family=replace(family, of_latent=in_own_units))
    unstated = _chooses_limits(request)
    table = with_piles(table, guess=unstated and by_default and not in_own_units, remark=unstated)
    if split_limits(table.y)[1].all(axis=0).any():
        raise ValueError("Every target is censored. A fit needs some that were measured.")
    if table.family.extras(table.y) and CENSORED not in file.defaults:
        raise file.error(
            "some targets are censored, or lie on a bound, and build does not take `censored`. "
            "`bayesmlp template regression` shows the two lines that do"
        )
    return table


def _chooses_limits(request: Request) -> bool:
    file, bounds = request.file, (request.family_options or {}).get("bounds")
    is_normal = request.options.get("likelihood", "normal") in NORMAL_LIKELIHOODS
    return bounds is None and is_normal and file.standardize_y and CENSORED in file.defaults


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

    def new_search() -> Search:
        weights, groups = (rows.extras.get(name) for name in (WEIGHTS, "groups"))
        columns = blueprint.new_build().columns
        return Search(Sample(columns, rows.y, weights=weights, groups=groups, may_be_designed=True))

    family = choose_target(family, table, new_search if warps else None, shares)
    rows = replace(rows, y=family.encode(table.y)[0])
    return replace(blueprint, recipe=replace(blueprint.recipe, family=family), rows=rows)


def _with_likelihood(blueprint: Blueprint, likelihood: str) -> Blueprint:
    """With the prior's default noise, unless the file would then pass over its own line for y."""
    recipe = blueprint.recipe
    options = recipe.options | {"likelihood": likelihood}

    def log_densities(options: Options) -> np.ndarray:
        build = replace(blueprint.new_build(), any_prior_stands_in=True)
        bind(blueprint.file, blueprint.rows, options, recipe.family, build)
        if not build.stand_in:
            return np.zeros(1)
        density = Density(build)
        f = np.random.default_rng(0).normal(size=(1, *density.log_noise.shape))
        return density.logs(f, density.initial)

    if not blueprint.file.unedited:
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
    arrays = choose_slopes(X, family.as_columns(rows.y), rows.extras["groups"], given)
    return Parts({RandomSlopes.name: RandomSlopes(arrays)} if arrays else {})


def _choose_prior(request: Request, table: Checked) -> tuple[str, str] | None:
    """The prior and the reason for it, unless the user or their model file has settled it."""
    file, asked = request.file, request.file.defaults | request.options
    if not file.prior or "prior" in request.options or asked.get("prior", "normal") != "normal":
        return None
    tau_given = "prior_scale" in request.options or asked.get("prior_scale", 1) not in ("auto", 1)
    if tau_given or not asked.get("fan_in", True):
        return "normal", "the paper's in place of the default, since prior_scale or fan_in is set"
    if file.unedited and (callable(request.sampler) or request.sampler == "metropolis"):
        # A random walk cannot cross the default prior, and a callable may name the variables.
        return "normal", f"the paper's, with this sampler. Or set prior={file.prior!r}"
    needs, default = prior_named(file.prior), "For the paper's model, set prior='normal'"
    usual = file.defaults.get("hidden_layer_sizes") in (None, (16,)) and not asked.get("activation")
    rows, inputs = len(table.kept), len(request.encoder.owners_)
    if needs.learns_scales and _is_wide(table.encoded):
        layers = not usual or _finite_options(request.options, may_be_linear=True)
        if layers or request.sampler != "auto" or rows > MOST_SPARSE_ROWS:
            return "normal", "the paper's, since the table is wide"
        return (
            "sparse",
            f"a few strong columns beside the network, since the table is wide. {default}",
        )
    if not needs.finite and usual and not _finite_options(request.options, needs.may_be_linear):
        return file.prior, f"an infinitely wide layer. {default}"
    if needs.learns_scales and not affords(gradient_work(rows, 16 * inputs + 400), CHAIN):
        return "normal", "the paper's, since the table is very large"
    return file.prior if needs.finite else "adaptive", f"a finite network. {default}"


def _is_wide(X: np.ndarray) -> bool:
    """Whether inputs outnumber rows; unless not by far, and they move together as spectra do."""
    rows, inputs = X.shape
    if not rows < inputs <= min(2 * rows, _MOST_CHANNELS):
        return inputs > rows
    variances = linalg.svdvals((X - X.mean(axis=0)) / (X.std(axis=0) + 1e-300)) ** 2
    return variances[: rows // 4].sum() < 0.99 * variances.sum()


def _finite_options(given: Options, may_be_linear: bool) -> set[str]:
    """Those that ask for finite layers. The sparse prior can also have no hidden layer at all."""
    named = given.keys() & _OF_FINITE_LAYERS
    return named - {"hidden_layer_sizes"} if may_be_linear and _is_linear(given) else named


def _is_linear(asked: Options) -> bool:
    return not np.size(asked.get("hidden_layer_sizes", 1))
