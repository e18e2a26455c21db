"""Random intercepts and slopes, for rows that share a patient, a farm or a site."""

import re
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from bayesmlp.models.fitting.building import current, derived, kept
from bayesmlp.models.fitting.parts import Names, Part
from bayesmlp.models.parts.freed import LeftOut
from bayesmlp.models.parts.scales import learned_scale

_MOST_BESIDE_SLOTS = 200  # effects, whose square the slots' moves cost


@dataclass(frozen=True)
class GroupCounts(Part):
    counts: np.ndarray
    """How many groups training has, for each grouping."""

    name = "groups"

    def new(self, codes: np.ndarray) -> np.ndarray:
        """(rows, groupings): 0 for a known or a missing group, and a number for each new one."""
        return np.maximum(codes.reshape(len(codes), -1) - self.counts, 0)


@dataclass(frozen=True)
class RandomSlopes(Part):
    """The grouping and the input of each slope, and that input's origin and spread."""

    groupings: np.ndarray
    inputs: np.ndarray
    origins: np.ndarray
    spreads: np.ndarray

    name = "random_slopes"

    def __add__(self, other: "RandomSlopes") -> "RandomSlopes":
        return RandomSlopes(*map(np.concatenate, zip(astuple(self), astuple(other), strict=True)))

    def along(self, X: Any) -> list[tuple[int, Any]]:
        """Each slope's grouping, and its standardised input, from an array or a tensor."""
        fields = self.groupings, self.inputs, self.origins, self.spreads
        slopes = zip(*(values.tolist() for values in fields), strict=True)
        return [(own, (X[:, place] - origin) / spread) for own, place, origin, spread in slopes]

    def notes(self, names: Names) -> list[str]:
        pairs = zip(self.inputs, self.groupings, strict=True)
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
    counts = derived(GroupCounts, lambda: GroupCounts(table.max(axis=0) + 1)).counts.astype(int)
    data = pm.Data("groups", np.asarray(groups, "int64"))
    if build := current():
        build.groups = table
        # In a draft, and for left-out rows, the groups are a part of the kernel.
        if build.stand_in or kept(LeftOut):
            return f
    chosen = kept(RandomSlopes)
    slopes = chosen.along(pm.modelcontext(None)["X"]) if chosen else []
    total = counts.sum() + sum(counts[grouping] for grouping, _ in slopes)
    slots = build.declared.slots if build and total <= _MOST_BESIDE_SLOTS else None

    def effects(name: str, sd: str, grouping: int, x: Tensor | None = None) -> Tensor:
        size = int(counts[grouping]) + 1
        raw = pm.Normal(name, 0, 1, shape=(size, *outputs))
        codes = pt.minimum(data if data.ndim == 1 else data[:, grouping], size - 1)
        if slots:  # whose step method integrates the effects out, and moves the sd's log
            columns = pt.eye(size)[codes] * (1 if x is None else x[:, None])
            slots.groups[name] = sd, columns
        scale = pm.HalfNormal(sd, 1) if slots else learned_scale(sd)
        own = (scale * raw)[codes]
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
