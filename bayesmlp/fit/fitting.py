"""From a raw table to a `Fit`: encode, scale, build, sample."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from bayesmlp.features import TableEncoder
from bayesmlp.features.scaling import Scaler
from bayesmlp.fit.monitoring import Monitor
from bayesmlp.fit.posterior import Posterior
from bayesmlp.fit.preparing import Table, prepare_table
from bayesmlp.fit.result import Fit, joint_log_density
from bayesmlp.inference.backend.compiled import in_doubles
from bayesmlp.inference.parameters import Parameters
from bayesmlp.inference.runs.problem import Lengths, Problem, Result
from bayesmlp.inference.runs.progress import Progress
from bayesmlp.inference.runs.samplers import check_sampler, sample
from bayesmlp.models.reductions.output_layer import output_layer
from bayesmlp.specification.blueprint import Blueprint
from bayesmlp.specification.contract import check_predicts
from bayesmlp.specification.model_file import ModelFile
from bayesmlp.specification.noise import Noise


@in_doubles()
def fit_table(
    table: Table,
    *,
    file: ModelFile,
    options: dict[str, Any],
    sampler: Any,
    lengths: Lengths,
    n_jobs: int | None,
    seed: int,
    progress: Progress,
) -> Fit:
    """Fit the file's model to a raw table."""
    check_sampler(sampler)
    progress.phase("Reading the table")
    encoder, scaler, family, rows, options, notes = prepare_table(table, file, options, sampler)
    progress.phase("Building the model")
    blueprint, chosen = Blueprint.draw_up(file, options, rows, family)
    progress.phase("Compiling")
    with file.blamed():
        model = blueprint.sampled.model
        parameters = Parameters(model)
        trial = parameters.posterior(parameters.scattered(np.random.default_rng(0))[None, None])
        if not file.shipped:
            _check_runs(blueprint, trial)
        noise = Noise.find(blueprint, trial)
        monitor = Monitor(blueprint, noise)
        problem = Problem(model, len(rows), monitor, lengths, seed, n_jobs, progress)
        # Fitted early, the variables that shape the noise would excuse the hard rows.
        problem.late = [model.rvs_to_values[model[name]].name for name in noise.shape]
        if noise.level and noise.squared:
            # From its prior's tiny mean, every row would be an outlier.
            start = np.full(blueprint.sampled.shapes[noise.level], rows.y.var() or 1.0)
            problem.initvals = {model[noise.level]: start}
        problem.find_layer = partial(output_layer, model)
        result, reason = sample(problem, sampler)

    posterior = _posterior(blueprint, problem, result)
    notes += [*chosen, f"Sampler: {result.convergence.sampler}, {reason}.", *problem.remarks]
    return _finished(encoder, scaler, posterior, monitor, result, notes + family.hints(posterior))


@in_doubles()
def continue_fit(fit: Fit, sampler: Any, n_jobs: int | None, progress: Progress) -> Fit:
    """Double the chains, and extend them further if they need it. Only what is saved is used."""
    posterior, run, blueprint = fit.posterior, fit.convergence, fit.posterior.blueprint
    if run.approximate:
        raise ValueError(
            f"This fit is an approximation ({run.sampler}), so it has no chains to continue."
        )
    progress.phase("Compiling")
    model, monitor = blueprint.sampled.model, Monitor(blueprint, posterior.noise)
    problem = Problem(
        model, len(blueprint.rows), monitor, Lengths(run.chains), posterior.seed, n_jobs, progress
    )
    problem.find_layer = partial(output_layer, model)
    stats = {name: fit.stats[name].values for name in ("accepted", "divergences", "evaluations")}
    # NUTS cannot go on, and a step method is not saved. The same posterior is sampled regardless.
    ours = run.sampler in ("metropolis", "langevin", "hamiltonian")
    tuning = {str(name): array.values for name, array in fit.tuning.items()} if ours else None
    problem.earlier = Result(
        problem.parameters.unconstrained(posterior.variables), stats, run, tuning
    )
    result, _ = sample(
        problem, run.sampler if ours else sampler if callable(sampler) else "hamiltonian"
    )
    return _finished(
        fit.encoder, fit.scaler, _posterior(blueprint, problem, result), monitor, result, fit.notes
    )


def _posterior(blueprint: Blueprint, problem: Problem, result: Result) -> Posterior:
    variables = problem.parameters.posterior(result.q)
    posterior = Posterior(blueprint, variables, problem.seed, result.convergence.sampler == "map")
    if blueprint.reduced:
        posterior.redraw_unseen()
    return posterior


def _finished(
    encoder: TableEncoder,
    scaler: Scaler,
    posterior: Posterior,
    monitor: Monitor,
    result: Result,
    notes: list[str],
) -> Fit:
    variables, posterior.noise = posterior.variables, monitor.noise
    stats = xr.Dataset({key: (("chain", "draw"), stat) for key, stat in result.stats.items()})
    if stats:
        stats = stats.assign(diverging=stats["divergences"] > 0)
        stats = stats.assign_coords(chain=variables["chain"], draw=variables["draw"])
    tuned = (result.tuning or {}).items()
    tuning = xr.Dataset({name: (("chain", f"{name}_dim")[: v.ndim], v) for name, v in tuned})
    return Fit(
        encoder,
        scaler,
        posterior,
        stats,
        monitor.shown(variables),
        result.convergence,
        notes,
        tuning,
    )


def _check_runs(blueprint: Blueprint, point: xr.Dataset) -> None:
    """Try a user's model at one point, before any time is spent on sampling it."""
    draw = blueprint.sampled.predictor.stack(point)
    check_predicts(blueprint.file, blueprint.sampled, draw, blueprint.data(blueprint.rows[:5]))
    try:
        values = {str(name): array.values[0, 0] for name, array in point.items()}
        finite = bool(np.isfinite(joint_log_density(blueprint, [values])).all())
    except ValueError:  # PyMC's check of a parameter, such as a rate that is negative
        finite = False
    if not finite:
        raise blueprint.file.error(
            "the log density is not finite at a random start. A parameter may be out of its "
            "range (a rate needs pm.math.exp), or the targets outside the likelihood's support "
            "(then set STANDARDIZE_Y = False)"
        )
