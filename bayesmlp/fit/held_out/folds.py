"""Folds of a fit's own training rows."""

import numpy as np

from bayesmlp.models.infinite.sample import row_codes
from bayesmlp.specification.blueprint import Blueprint

type Splits = list[tuple[np.ndarray, np.ndarray]]


def folds_of(blueprint: Blueprint, count: int, groups: np.ndarray | None = None) -> Splits:
    """The positions of each fold's training rows, and of its others. Copies share a fold."""
    from bayesmlp.evaluation.comparison import make_folds  # a fit can spare Matplotlib

    rows, family = blueprint.rows, blueprint.family
    of_y = family.extras(family.observed(rows)).keys()  # such as a time's event
    return make_folds(
        row_codes(rows.X, *(v for name, v in rows.extras.items() if name not in of_y)),
        row_codes(rows.y, *(rows.extras[name] for name in of_y)),
        folds=count,
        repeats=1,
        stratify=family.labelled,
        groups=groups,
    ).splits
