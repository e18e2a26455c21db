"""From a raw table to a `Fit`: encode, scale, build, sample."""

from typing import Any

import numpy as np
import xarray as xr

from bayesmlp.families import Family
from bayesmlp.features import TableEncoder
from bayesmlp.features.rows import Rows
from bayesmlp.features.scaling import Scaler
from bayesmlp.fit.monitoring import Monitor
from bayesmlp.fit.posterior import Posterior
from bayesmlp.fit.result import Fit, joint_log_density
from bayesmlp.inference.parameters import Parameters
from bayesmlp.inference.runs.problem import Lengths, Problem
from bayesmlp.inference.runs.progress import Progress
from bayesmlp.inference.runs.samplers import check_sampler, sample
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
    encoder = TableEncoder()
    encoded = encoder.fit_transform(X)
    scaler = Scaler(scaling).fit(encoded, indicators=encoder.indicators_)
    rows = Rows(scaler.transform(encoded), family.encode(y)[0], family.extras(y))
    del encoded

    progress.phase("Building the model")
    blueprint, notes = Blueprint.draw_up(file, options, rows, family)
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
        result, reason = sample(problem, sampler)

    variables, convergence = problem.parameters.posterior(result.q), result.convergence
    posterior = Posterior(blueprint, variables, seed, at_mode=convergence.sampler == "map")
    if blueprint.reduced:
        posterior.redraw_unseen()
    notes = [*encoder.notes_, scaler.note_, *notes, f"Sampler: {convergence.sampler}, {reason}."]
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
