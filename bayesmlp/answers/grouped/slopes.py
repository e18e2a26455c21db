"""The random slopes that a column gets while its effect is the question.

No test can show that groups share an effect: with one row for each arm of a trial, it has no power
at all. So the effect may always vary, and the prior of its sd has its mode at zero.
"""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from bayesmlp.features.rows import WEIGHTS
from bayesmlp.fit.result import Fit
from bayesmlp.models.parts.groups import RandomSlopes

MOST_SLOPES = 12
_LEAST_WITHIN = 0.05  # the share of an input's variance that must lie within the groups


def further_slopes(fit: Fit, columns: Sequence[Hashable]) -> list[tuple[int, int]]:
    """The grouping and the input of each slope that these columns could have, and the fit lacks."""
    encoder, rows = fit.encoder, fit.posterior.blueprint.rows
    roles = encoder.roles_
    if "groups" not in rows.extras or roles.slopes is not None:
        return []
    # A column that is also a grouping, as in a split plot, varies between blocks already.
    inputs = [
        int(place)
        for column in columns
        if column not in roles.groups
        for place in encoder.groups_[encoder.place(column)]
    ]
    present = fit.recipe.parts.find(RandomSlopes)
    taken = set(_pairs(present)) if present else set()
    table = pd.DataFrame(rows.X[:, inputs], columns=inputs)
    found = []
    for grouping, codes in enumerate(rows.extras["groups"].reshape(len(rows), -1).T):
        if not _can_show_a_slope(fit, codes):
            continue
        within = table - table.groupby(codes).transform("mean")
        varies = within.var() > _LEAST_WITHIN * table.var() + 1e-12
        found += [(grouping, place) for place in inputs if varies[place]]
    return [pair for pair in found if pair not in taken]


def with_further_slopes(fit: Fit, columns: Sequence[Hashable]) -> RandomSlopes | None:
    """The fit's slopes and those of these columns, unless there are none to add or too many."""
    further = further_slopes(fit, columns)
    if not 0 < len(further) <= MOST_SLOPES:
        return None
    groupings, inputs = np.transpose(further)
    values = fit.posterior.blueprint.rows.X[:, inputs]
    # Over two sds, so that the prior is that of the difference between two equal arms
    slopes = RandomSlopes(groupings, inputs, values.mean(axis=0), 2 * values.std(axis=0))
    present = fit.recipe.parts.find(RandomSlopes)
    return present + slopes if present else slopes


def _pairs(slopes: RandomSlopes) -> list[tuple[int, int]]:
    return list(zip(slopes.groupings.tolist(), slopes.inputs.tolist(), strict=True))


def _can_show_a_slope(fit: Fit, codes: np.ndarray) -> bool:
    """In pairs of single events, a slope is only more of the noise that the link has already."""
    family, rows = fit.posterior.family, fit.posterior.blueprint.rows
    single_events = bool(family.levels) or "event" in rows.extras
    sizes = np.bincount(codes, rows.extras.get(WEIGHTS))
    return not single_events or bool(sizes[sizes > 0].mean() > 2)
