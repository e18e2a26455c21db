"""A Normal stand-in for the likelihood, under which all weights can be integrated out.

For one output, with standard Normal weights u and β, working targets are taken to be

    amplitude × Φ u + [fixed, strength × the slots' columns] β + noise

where a row's noise has the variance σ² / its precision. The fixed columns of groups' effects are
multiplied by their sd. The rows are rotated once, so that Φ's
part is diagonal. The stand-in only shapes proposals, so its faults cost time and not exactness.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg


class Design(NamedTuple):
    """Φ, the columns that are always in, and the table of those that a slot can hold."""

    features: np.ndarray
    fixed: np.ndarray
    table: np.ndarray
    kinds: np.ndarray
    """Which scale multiplies each fixed column, or −1 for none."""


class Rotated(NamedTuple):
    """The design after the rotation. The first axis of every array is the output."""

    rotation: np.ndarray
    """From the rows' pulls, which are their working targets times their precisions."""
    sds: np.ndarray
    """Of Φ's part in each rotated row. Row i sees only axis i of u."""
    axes: np.ndarray
    """Those axes, one in each row."""
    fixed: np.ndarray
    """One column in each row."""
    kinds: np.ndarray
    table: np.ndarray
    targets: np.ndarray


def rotate(design: Design, precisions: np.ndarray) -> Rotated:
    """`precisions` is (outputs, rows). The targets are left for `aim` to set."""
    (outputs, rows), count = precisions.shape, design.features.shape[1]
    rotated = Rotated(
        rotation=np.empty((outputs, rows, rows)),
        sds=np.zeros((outputs, rows)),
        axes=np.empty((outputs, count, count)),
        fixed=np.empty((outputs, design.fixed.shape[1], rows)),
        kinds=design.kinds,
        table=np.empty((outputs, *design.table.shape), np.float32),
        targets=np.zeros((outputs, rows)),
    )
    for output, roots in enumerate(np.sqrt(precisions)):
        left, sds, axes = linalg.svd(roots[:, None] * design.features, check_finite=False)
        rotated.rotation[output], rotated.axes[output] = left.T / roots, axes
        rotated.sds[output, : len(sds)] = sds
        rotated.fixed[output] = (left.T * roots @ design.fixed).T
        np.matmul((left.T * roots).astype(np.float32), design.table, out=rotated.table[output])
    return rotated


def aim(rotated: Rotated, pulls: np.ndarray) -> None:
    rotated.targets[:] = (rotated.rotation @ np.nan_to_num(pulls)[..., None])[..., 0]
