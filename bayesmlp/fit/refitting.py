"""Fit a changed model, or the same one without some rows so that it predicts those honestly."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from bayesmlp.fit.fitting import fit_blueprint
from bayesmlp.fit.result import Fit
from bayesmlp.inference.backend.compiled import untraced
from bayesmlp.inference.runs.problem import Lengths
from bayesmlp.inference.runs.progress import Progress
from bayesmlp.models.infinite.sample import row_codes
from bayesmlp.specification.blueprint import Blueprint

FOLDS = 5
_FLATTERED_UP_TO_ROWS = 3000  # in a taller table, the scales have seen few of the rows
_SHORT = Lengths(chains=2, draws=100)


def refit(
    fit: Fit, sampler: str | Callable, lengths: Lengths, n_jobs: int | None, blueprint: Blueprint
) -> Fit:
    """Sample another blueprint quietly, with the seed of a fit."""
    with threadpool_limits(1), untraced():
        found = fit_blueprint(
            blueprint, sampler, lengths, fit.posterior.seed, n_jobs, Progress(False)
        )
    return replace(found, warned=True)


def needs_folds(fit: Fit) -> bool:
    """Whether leaving a row out of the draws alone would flatter the model.

    It would where scales were fitted to that row beforehand, or where its copies stay in. With
    slots, one row can sway the posterior too far for weights on the draws to undo.
    """
    rows = fit.posterior.blueprint.rows
    if fit.convergence.approximate or len(rows) < 2 * FOLDS:
        return False
    fitted = fit.recipe.parts.of_targets and len(rows) <= _FLATTERED_UP_TO_ROWS
    return bool(fitted or fit.recipe.weight_kind)


def fold_fits(fit: Fit) -> Iterator[tuple[Fit, np.ndarray]]:
    """Each fold's fit, and the positions of the rows that it has not seen. Copies share a fold."""
    from bayesmlp.evaluation.comparison import make_folds  # a fit can spare Matplotlib

    blueprint = fit.posterior.blueprint
    rows, recipe = blueprint.rows, blueprint.recipe
    plan = make_folds(
        row_codes(rows.X, *rows.extras.values()),
        rows.y,
        folds=FOLDS,
        repeats=1,
        stratify=recipe.family.labelled,
    )
    for train, test in plan.splits:
        with threadpool_limits(1), untraced():
            kept = replace(recipe, parts=recipe.parts.without_targets())
            fold = Blueprint(blueprint.file, kept, rows[train]).fitted()
            fold.reduce()
        yield refit(fit, "auto", _SHORT, None, fold), test
