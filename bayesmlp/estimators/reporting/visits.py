"""The visits of a study with repeated rows: their column, their order, and who missed one."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from bayesmlp.answers.subgroups import MOST_LEVELS
from bayesmlp.features.rows import Rows
from bayesmlp.fit.result import Fit

_REPEATED = 0.1  # the share of rows that may have the same visit as another row of their group
_LEAST_ATTENDED = 0.25  # below this share, the groups have times of their own and no common plan


def visit_column(fit: Fit, about: Hashable) -> Hashable | None:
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


def visit_order(fit: Fit, visit: Hashable) -> list | None:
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


def with_missed_visits(fit: Fit, visit: Hashable, rare: list) -> Rows | None:
    """The training rows, and one for each visit that a group missed, unless that visit is `rare`.

    Those who stay in a trial differ from those who leave, so a mean over the observed rows would
    show a trend where there is none. An added row is the group's last, but for the inputs that
    follow from the visit. The result is None if the groups share no plan of visits.
    """
    rows = fit.posterior.blueprint.rows
    visits = fit.values(visit, rows)
    seen = pd.DataFrame({"group": _finest_groups(fit), "visit": visits.to_numpy(object)})
    of_group = seen.drop_duplicates("group", keep="last")["group"]
    of_visit = seen["visit"][~visits.isin(rare).to_numpy()].dropna().drop_duplicates()
    if of_visit.empty or len(rows) < _LEAST_ATTENDED * len(of_group) * len(of_visit):
        return None
    plan = pd.MultiIndex.from_product([of_group, of_visit])
    is_missed = ~plan.isin(pd.MultiIndex.from_frame(seen))
    own = np.repeat(of_group.index, len(of_visit))[is_missed]
    attending = np.tile(of_visit.index, len(of_group))[is_missed]
    follows = pd.DataFrame(rows.X).groupby(seen["visit"]).nunique().max().to_numpy() == 1
    added = rows[np.r_[np.arange(len(rows)), own]]
    added.X[len(rows) :, follows] = rows.X[attending][:, follows]
    if added.gaps is not None:
        added.gaps[len(rows) :, follows] = 0
    return added


def _finest_groups(fit: Fit) -> np.ndarray:
    """Patients, and not their sites."""
    rows = fit.posterior.blueprint.rows
    groupings = rows.extras["groups"].reshape(len(rows), -1).T
    return max(groupings, key=lambda own: len(np.unique(own)))
