"""Random intercepts and slopes, for rows that share a patient, a farm or a site."""

import re

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from bayesmlp.models.parts.adaptive import learned_scale
from bayesmlp.models.parts.derived import derived, kept

_MOST_BESIDE_SLOTS = 200  # effects, whose square the slots' moves cost


def with_groups(f: Tensor, groups: np.ndarray | None, outputs: tuple[int, ...] = ()) -> Tensor:
    """f(x) + u[group] for each grouping, where u ~ N(0, group_sd²).

    `groups` holds each row's code from 0, with a column for each grouping if there are several.
    One more effect belongs to no training row, and so keeps its prior. A new group gets that.

    An estimator's recipe may add slopes, v[group] × (x − origin) for an input x of the data "X".
    The origin is where a group's level is independent of its slope, which stands in for their
    correlation.
    """
    if groups is None:
        return f
    table = np.reshape(groups, (len(groups), -1))
    counts = derived("groups", lambda: {"counts": table.max(axis=0) + 1})["counts"].astype(int)
    data, slopes = pm.Data("groups", np.asarray(groups, "int64")), kept("slopes")
    model, total = pm.modelcontext(None), counts.sum() + counts[slopes.get("groupings", [])].sum()
    beside_slots = (
        "slots" in model and hasattr(model["slots"].tag, "layout") and total <= _MOST_BESIDE_SLOTS
    )

    def effects(name: str, sd: str, grouping: int, x: Tensor | None = None) -> Tensor:
        size = int(counts[grouping]) + 1
        raw = pm.Normal(name, 0, 1, shape=(size, *outputs))
        codes = pt.minimum(data if data.ndim == 1 else data[:, grouping], size - 1)
        if beside_slots:  # whose step method integrates the effects out, and moves the sd's log
            columns = pt.eye(size)[codes] * (1 if x is None else x[:, None])
            model["slots"].tag.layout.groups[name] = sd, columns
        own = ((pm.HalfNormal(sd, 1) if beside_slots else learned_scale(sd)) * raw)[codes]
        return own if x is None else own * pt.shape_padright(x, len(outputs))

    for grouping in range(len(counts)):
        ending = f"_{grouping + 1}" if grouping else ""
        f = f + effects(f"group_effects{ending}", f"group_sd{ending}", grouping)
    for number, grouping in enumerate(slopes.get("groupings", [])):
        x = model["X"][:, int(slopes["inputs"][number])]
        x = (x - slopes["origins"][number]) / slopes["spreads"][number]
        ending = f"_{grouping + 1}_{number + 1}"
        f = f + effects(f"group_slopes{ending}", f"slope_sd{ending}", grouping, x)
    return f


def group_variables(model: pm.Model, grouping: int) -> list[str]:
    """The names of one grouping's standardised intercepts and slopes."""
    pattern = (
        rf"group_effects{f'_{grouping + 1}' if grouping else ''}|group_slopes_{grouping + 1}_\d+"
    )
    return [rv.name for rv in model.free_RVs if re.fullmatch(pattern, rv.name)]
