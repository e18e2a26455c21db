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
    rare, order = rare_levels(fit, visit, every_value=True), _order(fit, visit)
    contrasts, means = (own.drop(index=rare, level=1, errors="ignore") for own in by_visit)
    if order:
        contrasts, means = (own.reindex(order, level=1) for own in (contrasts, means))
    return found._replace(
        visit=visit,
        is_in_order=order is not None,
        contrasts_by_visit=contrasts,
        means_by_visit=means,
    )


def compared_values(fit: Fit, column: Hashable) -> list:
    """Its levels or its few values, less any that could identify someone; or else its quartiles."""
    fit.encoder.check_has_features()
    fit.encoder.place(column)
    seen = fit.values(column, fit.posterior.blueprint.rows)
    values, rare = usual_values(seen), rare_levels(fit, column)
    if seen.dtype.kind == "f" and seen.nunique() <= MOST_LEVELS:  # as arms coded 1 to 4 are
        values, rare = sorted(seen.dropna().unique()), rare_levels(fit, column, every_value=True)
    values = [value for value in values if value not in rare]
    if len(values) < 2:
        raise ValueError(
            f"A report shows no level with fewer than {FEWEST_ROWS} rows, which leaves nothing of "
            f"{quote(column)} to compare. Ask for its effect instead."
        )
    return values


def _finest_groups(fit: Fit) -> np.ndarray:
    """Patients, and not their sites."""
    rows = fit.posterior.blueprint.rows
    groupings = rows.extras["groups"].reshape(len(rows), -1).T
    return max(groupings, key=lambda own: len(np.unique(own)))


def _order(fit: Fit, visit: Hashable) -> list | None:
    """Words in the order in which every group's rows have them, or None if there is no such order.

    Numbers and dates are in order already, and give an empty list.
    """
    visits = fit.values(visit, fit.posterior.blueprint.rows)
    if not isinstance(visits.dtype, pd.CategoricalDtype):
        return []
    groups, words = _finest_groups(fit), visits.astype(object)
    places = words.groupby(groups).cumcount().groupby(words).mean().sort_values()
    steps = words.map(places).groupby(groups).diff().dropna()
    return places.index.tolist() if np.mean(steps < 0) <= _REPEATED else None


def _visit(fit: Fit, about: Hashable) -> Hashable | None:
    """The column that tells a group's rows apart, with the fewest values, if rows are repeated."""
    rows = fit.posterior.blueprint.rows
    if "groups" not in rows.extras:
        return None
    groups, counts = _finest_groups(fit), {}
    for column in fit.encoder.columns_:
        values = fit.values(column, rows)
        repeats = pd.DataFrame({"group": groups, "value": values}).duplicated().mean()
        is_planned = values.nunique() <= max(MOST_LEVELS, 2 * np.bincount(groups.astype(int)).max())
        if column != about and repeats <= _REPEATED and (is_planned or values.dtype.kind == "M"):
            counts[column] = values.nunique()
    return min(counts, key=counts.__getitem__, default=None)
