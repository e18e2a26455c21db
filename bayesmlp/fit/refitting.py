"""Fit a changed model, or the same one without some of its rows."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from bayesmlp.fit.fitting import fit_blueprint
from bayesmlp.fit.result import Fit
from bayesmlp.inference.backend.compiled import untraced
from bayesmlp.inference.runs.problem import Lengths
from bayesmlp.inference.runs.progress import Progress
from bayesmlp.models.infinite.left_out import FOLDS
from bayesmlp.models.infinite.sample import row_codes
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
    """Each fold's fit, and the positions of the rows that it has not seen. Copies share a fold."""
    from bayesmlp.evaluation.comparison import make_folds  # a fit can spare Matplotlib

    blueprint = fit.posterior.blueprint
    rows, recipe = blueprint.rows, blueprint.recipe
    run, lengths = fit.convergence, Lengths(chains=2, draws=100)
    sampler = run.sampler if run.approximate else "auto"
    if run.draws < 100 and not run.approximate:  # a trial run gets trial folds
        lengths = Lengths(chains=2, draws=run.draws, tune=run.draws)
    of_y = recipe.family.extras(recipe.family.observed(rows)).keys()  # such as a time's event
    plan = make_folds(
        row_codes(rows.X, *(v for name, v in rows.extras.items() if name not in of_y)),
        row_codes(rows.y, *(rows.extras[name] for name in of_y)),
        folds=FOLDS,
        repeats=1,
        stratify=recipe.family.labelled,
    )
    for train, test in plan.splits:
        with threadpool_limits(1), untraced():
            kept = replace(recipe, parts=recipe.parts.without_targets())
            fold = Blueprint(blueprint.file, kept, rows[train]).fitted()
            fold.reduce()
        yield refit(fit, sampler, lengths, None, fold), test
