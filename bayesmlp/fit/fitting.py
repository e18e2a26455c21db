"""From a raw table to a `Fit`: write the recipe, build its model, and sample."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import xarray as xr

from bayesmlp.fit.held_out import selecting
from bayesmlp.fit.hints import hints
from bayesmlp.fit.monitoring import Monitor
from bayesmlp.fit.noise import Noise
from bayesmlp.fit.posterior import Posterior
from bayesmlp.fit.result import Fit, joint_log_density
from bayesmlp.inference.backend.compiled import in_doubles
from bayesmlp.inference.backend.standing import compiler_notes
from bayesmlp.inference.parameters import Parameters
from bayesmlp.inference.runs.problem import Lengths, Problem, Result
from bayesmlp.inference.runs.progress import Progress
from bayesmlp.inference.runs.samplers import check_sampler, sample
from bayesmlp.models.reductions.output_layer import output_layer
from bayesmlp.specification.blueprint import Blueprint
from bayesmlp.specification.choosing import draw_up
from bayesmlp.specification.graph.checks import check_model
from bayesmlp.specification.graph.layers import Layers
from bayesmlp.specification.request import Request

_CLOSE_FIT = 0.2


@in_doubles()
def fit_table(
    request: Request, lengths: Lengths, seed: int, n_jobs: int | None, progress: Progress
) -> Fit:
    """Fit the model of a request's file to its table."""
    check_sampler(request.sampler)
    progress.phase("Choosing the model")

    def trial(blueprint: Blueprint, lengths: Lengths) -> Posterior:
        return fit_blueprint(blueprint, "auto", lengths, seed, n_jobs, Progress(False)).posterior

    if selecting.is_asked(request):
        blueprint, lengths, coverage = selecting.select(request, lengths, trial, progress)
    else:
        blueprint, coverage = draw_up(request), None
    check_model(blueprint)
    notes = [*blueprint.recipe.notes, *blueprint.reduce()]
    fit = fit_blueprint(blueprint, request.sampler, lengths, seed, n_jobs, progress)
    fit.convergence = replace(fit.convergence, held_out_coverage=coverage)
    fit.notes = [*notes, *fit.notes, *hints(fit.posterior)]
    return fit


@in_doubles()
def fit_blueprint(
    blueprint: Blueprint,
    sampler: str | Callable,
    lengths: Lengths,
    seed: int,
    n_jobs: int | None,
    progress: Progress,
) -> Fit:
    """Sample a model that is settled. The fit's notes are those on the run."""
    progress.phase("Compiling")
    with blueprint.file.blamed():
        parameters = Parameters(
            blueprint.sampled.model, guesses=blueprint.full.build.declared.guesses
        )
        trial = parameters.posterior(parameters.scattered(np.random.default_rng(0))[None, None])
        if not blueprint.file.unedited:
            _check_runs(blueprint, trial)
        monitor = Monitor(blueprint, Noise.find(blueprint, trial))
        problem = _problem(blueprint, monitor, lengths, seed, n_jobs, progress)
        result, reason = sample(problem, sampler)
    notes = [f"Sampler: {result.convergence.sampler}, {reason}.", *problem.remarks]
    return _finished(blueprint, problem, monitor, result, notes)


@in_doubles()
def continue_fit(fit: Fit, sampler: str | Callable, n_jobs: int | None, progress: Progress) -> Fit:
    """Double the chains, and extend them further if they need it. Only what is saved is used."""
    posterior, run, blueprint = fit.posterior, fit.convergence, fit.posterior.blueprint
    if run.approximate:
        raise ValueError(
            f"This fit is an approximation ({run.sampler}), so it has no chains to continue."
        )
    progress.phase("Compiling")
    monitor = Monitor(blueprint, posterior.noise)
    problem = _problem(blueprint, monitor, Lengths(run.chains), posterior.seed, n_jobs, progress)
    stats = {name: fit.stats[name].values for name in ("accepted", "divergences", "evaluations")}
    stats["energy"] = fit.stats.get("energy", np.nan * fit.stats["accepted"]).values
    # NUTS cannot go on, and a step method is not saved. The same posterior is sampled regardless.
    ours = run.sampler in ("metropolis", "langevin", "hamiltonian", "preconditioned")
    tuning = {str(name): array.values for name, array in fit.tuning.items()} if ours else None
    problem.earlier = Result(
        problem.parameters.unconstrained(posterior.variables), stats, run, tuning
    )
    if not callable(sampler):
        sampler = "auto" if blueprint.sparse else "hamiltonian"
    result, _ = sample(problem, run.sampler if ours else sampler)
    judged = replace(result.convergence, held_out_coverage=run.held_out_coverage)
    return _finished(blueprint, problem, monitor, result._replace(convergence=judged), fit.notes)


def _problem(
    blueprint: Blueprint,
    monitor: Monitor,
    lengths: Lengths,
    seed: int,
    n_jobs: int | None,
    progress: Progress,
) -> Problem:
    """What a sampler must know of the model."""
    bound, rows, noise = blueprint.sampled, blueprint.rows, monitor.noise
    model, starts = bound.model, {}
    if noise.level and noise.power == 0.5:
        # From its prior's tiny mean, every row would be an outlier.
        starts[model[noise.level]] = np.full(bound.shapes[noise.level], rows.y.var() or 1.0)
    return Problem(
        *(model, len(rows), monitor, lengths, seed, n_jobs, progress),
        initvals=starts,
        guesses=bound.build.declared.guesses,
        slots=bound.build.declared.slots,
        hidden_layers=max(len(Layers.of(bound).products) - 1, 0),
        close_fit=partial(_close_fit, blueprint, noise),
        noise_variables=[model.rvs_to_values[model[name]].name for name in noise.shape],
        find_layer=partial(output_layer, model),
    )


def _close_fit(blueprint: Blueprint, noise: Noise) -> dict[str, np.ndarray]:
    """log σ², at a share of the squared error with which a Gaussian process predicts a row.

    From far below the true noise, a chain would go on fitting that noise for all of its run.
    """
    bound, y = blueprint.sampled, blueprint.rows.y
    if not (noise.level and noise.power == 0.5 and y.std()):
        return {}
    fits = blueprint.kernel_search().quick((y - y.mean(axis=0)) / y.std()).marginals
    errors = [np.mean((fit.left_out()[0] - fit.y) ** 2) * y.var() for fit in fits]
    shape = bound.shapes[noise.level]
    variances = np.reshape(errors, shape) if len(errors) == np.prod(shape) else np.mean(errors)
    name = bound.model.rvs_to_values[bound.model[noise.level]].name
    return {name: np.full(shape, np.log(_CLOSE_FIT * variances + 1e-12))}


def _finished(
    blueprint: Blueprint, problem: Problem, monitor: Monitor, result: Result, notes: list[str]
) -> Fit:
    variables = problem.parameters.posterior(result.q)
    posterior = Posterior(blueprint, variables, problem.seed, result.convergence.sampler == "map")
    posterior.noise = monitor.noise
    if blueprint.reduced:
        posterior.redraw_unseen()
    stats = xr.Dataset({key: (("chain", "draw"), stat) for key, stat in result.stats.items()})
    if "energy" in stats and stats["energy"].isnull().all():  # only Hamiltonian paths have one
        stats = stats.drop_vars("energy")
    if stats:
        stats = stats.assign(diverging=stats["divergences"] > 0)
        stats = stats.assign_coords(chain=variables["chain"], draw=variables["draw"])
    tuned = (result.tuning or {}).items()
    tuning = xr.Dataset({name: (("chain", f"{name}_dim")[: v.ndim], v) for name, v in tuned})
    shown = monitor.shown(variables)
    notes = notes + [note for note in compiler_notes(problem.model) if note not in notes]
    return Fit(posterior, stats, shown, result.convergence, notes, tuning)


def _check_runs(blueprint: Blueprint, point: xr.Dataset) -> None:
    """Try a user's model at one point, before any time is spent on sampling it."""
    try:
        values = {str(name): array.values[0, 0] for name, array in point.items()}
        finite = bool(np.isfinite(joint_log_density(blueprint, [values])).all())
    except ValueError:  # PyMC's check of a parameter, such as a rate that is negative
        finite = False
    if not finite:
        raise blueprint.file.error(
            "the log density is not finite at a random start. A parameter may be out of its "
            "range (a rate needs pm.math.exp), or the targets outside the likelihood's support"
        )
