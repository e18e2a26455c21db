"""Random intercepts, for rows that share a patient, a farm or a site."""

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable as Tensor

from bayesmlp.models.parts.adaptive import learned_scale


def with_groups(f: Tensor, groups: np.ndarray | None, outputs: tuple[int, ...] = ()) -> Tensor:
    """f(x) + u[group], where u ~ N(0, group_sd²). `groups` holds each row's code, from 0.

    One more intercept belongs to no training row, and so keeps its prior. A new group gets that.
    """
    if groups is None:
        return f
    raw = pm.Normal("group_effects", 0, 1, shape=(int(np.max(groups)) + 2, *outputs))
    return f + (learned_scale("group_sd") * raw)[pm.Data("groups", np.asarray(groups, "int64"))]
