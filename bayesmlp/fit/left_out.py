"""Predict each training row as if the fit had not seen it, in the cheapest way that is honest."""

import warnings
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import xarray as xr
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.basic import NormalRV
from scipy import special
from threadpoolctl import threadpool_limits

from bayesmlp.evaluation.arguments import Target
from bayesmlp.features.rows import WEIGHTS, Rows
from bayesmlp.fit.posterior import Posterior
from bayesmlp.fit.refitting import fold_fits
from bayesmlp.fit.result import Fit
from bayesmlp.inference.backend.compiled import in_doubles, untraced
from bayesmlp.inference.parameters import Parameters
from bayesmlp.inference.predictive import Data
from bayesmlp.inference.runs.progress import Progress
from bayesmlp.models.fitting.beforehand import Draft
from bayesmlp.models.fitting.graphs import value_of
from bayesmlp.models.fitting.parts import Parts
from bayesmlp.models.infinite.choosing import KernelOptions
from bayesmlp.models.infinite.finding import sample_for
from bayesmlp.models.infinite.layer import Layer
from bayesmlp.models.infinite.left_out import FOLDS, LeftOutLayer
from bayesmlp.models.parts.freed import LeftOut
from bayesmlp.specification.blueprint import Blueprint
from bayesmlp.specification.contract import WEIGHTING, bind

# In a taller table the scales have seen too few of the rows to flatter them.
FLATTERED_UP_TO_ROWS = 3000
_ROWS_A_SCALE, _OTHER_SCALES = 40, 10  # so many rows for each make that flattery negligible too
_LEAST_DRAWS = 400
_MOST_HELD = 6  # variables, such as cutpoints, that the closed form may hold as they were fitted
_DOUBTFUL_SHARE = 0.05  # of the rows, whose Pareto k may exceed 0.7


class TooFewRowsError(ValueError):
    """The table is too small for real folds."""


class LeftOutFit(NamedTuple):
    """A fit that has not seen the training rows at `places`.

    `rows` gives all the training rows as it takes them, with other inputs if it is given any. Where
    the fit has seen them after all, `log_weights` (draws, places) take each row out of its draws.
    `flattery` is what its log densities gain, for each row, from variables that stay as fitted.
    """

    fit: Fit
    places: np.ndarray
    rows: Callable[[np.ndarray | None], Rows]
    log_weights: np.ndarray | None = None
    flattery: float = 0.0

    def log_densities(self, rows: Rows, among: np.ndarray, most: int | None = None) -> np.ndarray:
        """Those of its rows that this mask of `places` marks, on the model's scale."""
        posterior, rows = self.fit.posterior, replace(rows[self.places[among]], gaps=None)
        if self.log_weights is not None:
            logs = posterior.predictor.log_density(
                posterior.draws, posterior.blueprint.data(rows), rows.y
            )
            return special.logsumexp(logs + self.log_weights[:, among], axis=0)
        draws = posterior.spaced_draws(most or len(posterior.draws))

        def mixed(data: Data, block: Rows) -> np.ndarray:
            return special.logsumexp(posterior.predictor.log_density(draws, data, block.y), axis=0)

        return posterior.by_block(rows, mixed) - np.log(len(draws)) - self.flattery


def as_measured(rows: Rows, fit: Fit) -> Rows:
    """The training rows, with those in a pile censored there, even if the model has no such bound.

    A density depends on the target's unit and a probability does not. So all models of a table
    must give the same one of the two to each row, or they could not be compared.
    """
    family = fit.posterior.family
    return replace(rows, extras=rows.extras | family.extras(measured_targets(fit)))


def measured_targets(fit: Fit) -> Target:
    family = fit.posterior.family
    return family.as_measured(family.observed(fit.posterior.blueprint.rows))


def left_out(fit: Fit, progressbar: bool | None = False) -> list[LeftOutFit]:
    """One fold in closed form or by weights on the draws, or else real ones. They are kept."""
    if "left_out" not in fit.found:
        with closing(Progress(progressbar)) as progress, threadpool_limits(1), untraced():
            progress.phase("Leaving rows out", FOLDS)
            whole = _in_closed_form(fit, progress) or _by_weights(fit)
            fit.found["left_out"] = [whole] if whole else _by_refitting(fit, progress)
    return fit.found["left_out"]


def _as_they_are(rows: Rows) -> Callable[[np.ndarray | None], Rows]:
    return lambda X: rows if X is None else replace(rows, X=X)


def _by_refitting(fit: Fit, progress: Progress) -> list[LeftOutFit]:
    rows, folds = fit.posterior.blueprint.rows, []
    if len(rows) < 2 * FOLDS:
        raise TooFewRowsError(f"Leaving rows out of this model needs at least {2 * FOLDS} rows.")
    for unseen, places in fold_fits(fit):
        folds.append(LeftOutFit(unseen, places, _as_they_are(rows)))
        progress.advance()
    # The only row of a class is in every fold's training rows, so the fit itself must score it.
    always = np.setdiff1d(np.arange(len(rows)), np.concatenate([fold.places for fold in folds]))
    return folds + [LeftOutFit(fit, always, _as_they_are(rows))] * bool(len(always))


def _by_weights(fit: Fit) -> LeftOutFit | None:
    """Pareto-smoothed importance sampling (Vehtari, Gelman and Gabry, 2017), where it is reliable.

    It is not where a prior was fitted to the row beforehand, or where copies of the row stay in.
    """
    from arviz_stats.base import array_stats

    posterior, run, rows = fit.posterior, fit.convergence, fit.posterior.blueprint.rows
    counted = fit.recipe.weight_kind == "frequency" and WEIGHTS in rows.extras
    observations = rows.extras[WEIGHTS].sum() if counted else len(rows)
    enough = min(FLATTERED_UP_TO_ROWS, _ROWS_A_SCALE * (rows.X.shape[1] + _OTHER_SCALES))
    flattered = fit.recipe.parts.of_targets and observations <= enough
    rough = run.approximate or run.max_rhat > 1.1 or len(posterior.draws) < 100
    if flattered or rough or (fit.recipe.weight_kind and not counted):
        return None
    some = rows[posterior.subsample]
    logs = posterior.predictor.log_density(posterior.draws, posterior.blueprint.data(some), some.y)
    with warnings.catch_warnings(action="ignore"):
        log_weights, shapes = array_stats.psislw(logs.T)
    if np.mean(~(shapes <= 0.7)) > _DOUBTFUL_SHARE:
        return None
    log_weights = special.log_softmax(log_weights.T, axis=0)
    return LeftOutFit(fit, posterior.subsample, _as_they_are(rows), log_weights)


@in_doubles()
def _in_closed_form(fit: Fit, progress: Progress) -> LeftOutFit | None:
    """For the infinite layer, whose f(x) then takes the network's place in the file's own model."""
    posterior, blueprint = fit.posterior, fit.posterior.blueprint
    layer, recipe, rows = fit.recipe.parts.find(Layer), fit.recipe, blueprint.rows
    if not (layer and layer.working and _is_its_gaussian_process(blueprint)):
        return None
    if layer.guessed > _MOST_HELD:
        return None
    draft = replace(blueprint.new_build(), parts=recipe.parts.without_targets())
    bind(blueprint.file, rows, recipe.options, recipe.family, draft)
    function = draft.declared.functions[0]
    options, sample = function.kernel or KernelOptions.usual(), sample_for(Draft(draft), function)
    search = options.search(sample, layer.features.kernel.role, function.hidden)
    found = LeftOutLayer(search, layer.working, progress.advance)

    def with_moments(X: np.ndarray | None) -> Rows:
        extras = rows.extras | {LeftOut.name: found.moments(X)}
        return Rows(rows.X if X is None else X, rows.y, extras)

    own = with_moments(None)
    parts = Parts(recipe.parts | {LeftOut.name: LeftOut(own.extras[LeftOut.name])})
    changed = Blueprint(blueprint.file, replace(recipe, parts=parts), own)
    variables, spent = _at_their_guesses(posterior, changed)
    spent += 0 if layer.working.sigmas is None else len(layer.working.sigmas)
    unseen = Posterior(changed, variables, posterior.seed, at_mode=False)
    places, flattery = (
        np.arange(len(rows)),
        spent / np.sum(rows.extras.get(WEIGHTS, np.ones(len(rows)))),
    )
    return LeftOutFit(
        replace(fit, posterior=unseen, warned=True), places, with_moments, None, flattery
    )


def _is_its_gaussian_process(blueprint: Blueprint) -> bool:
    """Whether the file leaves the layer as it was fitted: standard weights, on the whole table."""
    bound = blueprint.full
    function, *others = bound.build.declared.functions
    if others or not function.given.is_the_table:
        return False
    W1 = function.weights[0]
    if W1 not in bound.model.free_RVs or not isinstance(W1.owner.op, NormalRV):
        return False
    penalties = [term for term in bound.model.potentials if term.name != WEIGHTING]
    if set(function.weights) & set(ancestors(penalties)):
        return False
    parameters = W1.owner.op.dist_params(W1.owner)
    if not set(ancestors(parameters)).isdisjoint(bound.model.free_RVs):
        return False
    mean, sd = map(value_of, parameters)
    return bool(function.feature_scale == 1 and np.all(mean == 0) and np.all(sd == 1))


def _at_their_guesses(posterior: Posterior, changed: Blueprint) -> tuple[xr.Dataset, float]:
    """Draws for the changed model, and how many degrees of freedom its fixed variables spent.

    The left-out f(x) goes with the values at which the other variables were fitted beforehand.
    """
    model, variables = changed.full.model, posterior.variables
    if variables.sizes["chain"] * variables.sizes["draw"] < _LEAST_DRAWS:
        variables = variables.isel(draw=np.arange(_LEAST_DRAWS) % variables.sizes["draw"])
    shape, rng = (variables.sizes["chain"], variables.sizes["draw"]), np.random.default_rng(0)
    outputs, count = changed.full.shapes["left_out_z"], np.prod(shape)
    evenly = special.ndtri((np.arange(count) + 0.5) / count)
    z = rng.permuted(np.tile(evenly[:, None], outputs or 1), axis=0).reshape(*shape, *outputs)
    variables = variables.assign(left_out_z=(("chain", "draw", "output")[: z.ndim], z))
    parameters = Parameters(model, guesses=changed.full.build.declared.guesses)
    (means, sds), q = parameters.guess, parameters.unconstrained(variables)
    read = set(ancestors([model["y"]]))
    fixed = parameters.flatten(
        {
            v.name: np.full(own, model.values_to_rvs[v] in read)
            for v, own in parameters.shapes.items()
        }
    )
    fixed = (fixed > 0) & ~np.isnan(means)
    spent = np.sum(1 - (sds[fixed] / parameters.spread[fixed]) ** 2)
    return parameters.posterior(np.where(fixed, means, q)), float(spent)
