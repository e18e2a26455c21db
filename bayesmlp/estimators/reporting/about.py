"""The part of a report that answers for one column, such as a trial's arm."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from bayesmlp.answers.effects import Effects, usual_values
from bayesmlp.answers.subgroups import MOST_LEVELS
from bayesmlp.estimators.reporting.trends import rare_levels
from bayesmlp.evaluation.report.findings import FEWEST_ROWS, Subject
from bayesmlp.fit.result import Fit
from bayesmlp.labels import quote

_REPEATED = 0.1  # the share of rows that may have the same visit as another row of their group


def subject(effects: Effects, column: Hashable, prob: float) -> Subject:
    """Its effect against the reference level and its adjusted means, overall and by visit."""
    fit = effects.fit
    values = compared_values(fit, column)
    found = Subject(
        column,
        effects(column, values, prob=prob),
        effects.adjusted_means(column, values, None, prob),
    )
    if (visit := _visit(fit, column)) is None:
        return found
    try:
        by_visit = (
            effects(column, values, visit, prob=prob),
            effects.adjusted_means(column, values, visit, prob),
        )
    except ValueError as error:  # the design may not tell that interaction from another column
        return found._replace(omission=f"{column} by {visit}: {error}")
    rare = rare_levels(fit, visit, every_value=True)
    contrasts, means = (own.drop(index=rare, level=1, errors="ignore") for own in by_visit)
    return found._replace(visit=visit, contrasts_by_visit=contrasts, means_by_visit=means)


def compared_values(fit: Fit, column: Hashable) -> list:
    """Those that `effect` compares, less any level that could identify someone."""
    fit.encoder.check_has_features()
    fit.encoder.place(column)
    rare = rare_levels(fit, column)
    seen = fit.values(column, fit.posterior.blueprint.rows)
    values = [value for value in usual_values(seen) if value not in rare]
    if len(values) < 2:
        raise ValueError(
            f"A report shows no level with fewer than {FEWEST_ROWS} rows, which leaves nothing of "
            f"{quote(column)} to compare. Ask for its effect instead."
        )
    return values


def _visit(fit: Fit, about: Hashable) -> Hashable | None:
    """The column that tells a group's rows apart, with the fewest values, if rows are repeated."""
    rows = fit.posterior.blueprint.rows
    if "groups" not in rows.extras:
        return None
    groupings = rows.extras["groups"].reshape(len(rows), -1).T
    groups = max(groupings, key=lambda own: len(np.unique(own)))  # patients, and not their sites
    counts = {}
    for column in fit.encoder.columns_:
        values = fit.values(column, rows)
        repeats = pd.DataFrame({"group": groups, "value": values}).duplicated().mean()
        is_planned = values.nunique() <= max(MOST_LEVELS, 2 * np.bincount(groups.astype(int)).max())
        if column != about and repeats <= _REPEATED and (is_planned or values.dtype.kind == "M"):
            counts[column] = values.nunique()
    return min(counts, key=counts.__getitem__, default=None)
