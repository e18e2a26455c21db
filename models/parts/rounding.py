"""A floor under noise that varies with the inputs, for a coarse target such as grades.

Where rows tie, the density would grow without bound as the scale shrinks, and the next grade would
become impossible.
"""

from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
from pytensor import shared
from pytensor.tensor import TensorVariable as Tensor

from bayesmlp.models.fitting.building import derived
from bayesmlp.models.fitting.graphs import value_of
from bayesmlp.models.fitting.parts import Part


@dataclass(frozen=True)
class CoarseTarget(Part):
    step: np.ndarray
    """For each output, the smallest gap between its values; or 0, if it is not coarse."""

    name = "coarse_target"


def with_rounding(scale: Tensor, targets: Tensor, steps: float) -> Tensor:
    """√(scale² + (steps × the target's step)²)."""

    def find(rows_a_value: int = 10) -> CoarseTarget:
        return CoarseTarget(np.apply_along_axis(_step, 0, value_of(targets), rows_a_value))

    least = steps * derived(CoarseTarget, find).step
    return pt.sqrt(scale**2 + shared(np.asarray(least**2))) if least.any() else scale


def _step(y: np.ndarray, rows_a_value: int) -> float:
    values = np.unique(y)
    return float(np.diff(values).min()) if 1 < len(values) <= len(y) / rows_a_value else 0.0
