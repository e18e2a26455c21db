"""From a raw table to a `Fit`: encode, scale, build, sample."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from bayesmlp.families import Family
from bayesmlp.fit.monitoring import Monitor
from bayesmlp.fit.posterior import Posterior
from bayesmlp.fit.preparing import prepare_table
from bayesmlp.fit.result import Fit, joint_log_density
from bayesmlp.inference.parameters import Parameters
from bayesmlp.inference.runs.problem import Lengths, Problem
from bayesmlp.inference.runs.progress import Progress
from bayesmlp.inference.runs.samplers import check_sampler, sample
from bayesmlp.models.reductions.output_layer import output_layer
from bayesmlp.specification.blueprint import Blueprint
from bayesmlp.specification.contract import check_predicts
from bayesmlp.specification.model_file import ModelFile
from bayesmlp.specification.noise import Noise


def fit_table(
    X: Any,
    y: Any,
    *,
    file: ModelFile,
    family: Family,
    options: dict[str, Any],
    scaling: str,
    sampler: Any,
    lengths: Lengths,
    n_jobs: int | None,
    seed: int,
    progress: Progress,
) -> Fit:
    """Fit the file's model to a raw table."""
    check_sampler(sampler)
    progress.phase("Reading the table")
    encoder, scaler, family, rows, options, notes = prepare_table(
        X, y, file, family, options, scaling
    )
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

    variables, convergence = problem.parameters.posterior(result.q), result.convergence
    posterior = Posterior(blueprint, variables, seed, at_mode=convergence.sampler == "map")
    if blueprint.reduced:
        posterior.redraw_unseen()
    notes = [*notes, *chosen, f"Sampler: {convergence.sampler}, {reason}."]
    notes += problem.remarks
    notes += family.hints(posterior)
    stats = xr.Dataset({key: (("chain", "draw"), stat) for key, stat in result.stats.items()})
    if stats:
        stats = stats.assign(diverging=stats["divergences"] > 0)
        stats = stats.assign_coords(chain=variables["chain"], draw=variables["draw"])
    return Fit(encoder, scaler, posterior, stats, monitor.shown(variables), convergence, notes)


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
