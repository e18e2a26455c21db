"""Fit a changed model, or the same one without some of its rows."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from bayesmlp.fit.fitting import fit_blueprint
from bayesmlp.fit.held_out.folds import folds_of
from bayesmlp.fit.result import Fit
from bayesmlp.inference.backend.compiled import untraced
from bayesmlp.inference.runs.problem import Lengths
from bayesmlp.inference.runs.progress import Progress
from bayesmlp.models.infinite.left_out import FOLDS
from bayesmlp.specification.blueprint import Blueprint


def refit(
    fit: Fit, sampler: str | Callable, lengths: Lengths, n_jobs: int | None, blueprint: Blueprint
) -> Fit:
    """Sample another blueprint quietly, with the seed of a fit."""
    with threadpool_limits(1), untraced():
        found = fit_blueprint(
            blueprint, sampler, lengths, fit.posterior.seed, n_jobs, Progress(False)
        )
    return replace(found, warned=True)


def fold_fits(fit: Fit) -> Iterator[tuple[Fit, np.ndarray]]:
    """Each fold's fit, and the positions of the rows that it has not seen."""
    blueprint, run = fit.posterior.blueprint, fit.convergence
    sampler = run.sampler if run.approximate else "auto"
    lengths = Lengths(chains=2, draws=100)
    if run.draws < 100 and not run.approximate:  # a trial run gets trial folds
        lengths = Lengths(chains=2, draws=run.draws, tune=run.draws)
    for train, test in folds_of(blueprint, FOLDS):
        with threadpool_limits(1), untraced():
            fold = blueprint.on_rows(train)
        yield refit(fit, sampler, lengths, None, fold), test
