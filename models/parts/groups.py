"""Random intercepts and slopes, for rows that share a patient, a farm or a site."""

import re
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from bayesmlp.models.fitting.building import current, derived, kept
from bayesmlp.models.fitting.parts import Names, Part
from bayesmlp.models.parts.adaptive import learned_scale
from bayesmlp.models.parts.freed import LeftOut

_MOST_BESIDE_SLOTS = 200  # effects, whose square the slots' moves cost


class Groups(Part):
    """The `counts` of the groups that training has, for each grouping."""

    name = "groups"

    def new(self, codes: np.ndarray) -> np.ndarray:
        """(rows, groupings): 0 for a known or a missing group, and a number for each new one."""
        return np.maximum(codes.reshape(len(codes), -1) - self.arrays["counts"], 0)


class RandomSlopes(Part):
    """The arrays of `choose_slopes`."""

    name = "random_slopes"

    def along(self, X: Any) -> list[tuple[int, Any]]:
        """Each slope's grouping, and its standardised input, from an array or a tensor."""
        keys = ("groupings", "inputs", "origins", "spreads")
        slopes = zip(*(self.arrays[key].tolist() for key in keys), strict=True)
        return [(own, (X[:, place] - origin) / spread) for own, place, origin, spread in slopes]

    def notes(self, names: Names) -> list[str]:
        pairs = zip(self.arrays["inputs"], self.arrays["groupings"], strict=True)
        listed = dict.fromkeys(f"{names.inputs[i]} by {names.groupings[g]}" for i, g in pairs)
        return [f"Random slopes: {', '.join(listed)}."]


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
    counts = derived(Groups.name, lambda: {"counts": table.max(axis=0) + 1})["counts"].astype(int)
    data, model = pm.Data("groups", np.asarray(groups, "int64")), pm.modelcontext(None)
    # In a draft, and for left-out rows, the groups are a part of the kernel.
    if (build := current()) and (build.stand_in or kept(LeftOut)):
        build.groups = table
        return f
    slopes = chosen.along(model["X"]) if (chosen := kept(RandomSlopes)) else []
    total = counts.sum() + sum(counts[grouping] for grouping, _ in slopes)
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
    for number, (grouping, x) in enumerate(slopes):
        ending = f"_{grouping + 1}_{number + 1}"
        f = f + effects(f"group_slopes{ending}", f"slope_sd{ending}", grouping, x)
    return f


def group_variables(model: pm.Model, grouping: int) -> list[str]:
    """The names of one grouping's standardised intercepts and slopes."""
    pattern = (
        rf"group_effects{f'_{grouping + 1}' if grouping else ''}|group_slopes_{grouping + 1}_\d+"
    )
    return [rv.name for rv in model.free_RVs if re.fullmatch(pattern, rv.name)]
