"""The principal axes of a network's inputs."""

from dataclasses import dataclass

import numpy as np
from pytensor.tensor import TensorVariable as Tensor
from scipy import linalg

from bayesmlp.models.fitting.building import derived
from bayesmlp.models.fitting.graphs import value_of
from bayesmlp.models.fitting.parts import Part

_LEAST_VARIANCE = 1e-4  # as a share of a column's, so that rounding is not magnified
_NO_VARIANCE = 1e-12


@dataclass(frozen=True)
class PrincipalAxes(Part):
    axes: np.ndarray
    log_sds: np.ndarray

    name = "axes"


def principal_axes(inputs: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """The axes as columns, and the log of the rows' sd along each, relative to that of a column.

    It is 0 along an axis on which the rows do not vary, since they show nothing there to magnify.
    """

    def find() -> PrincipalAxes:
        X = value_of(inputs)
        centred = X - X.mean(axis=0)
        squares, axes = linalg.eigh(centred.T @ centred)
        variances = squares / (squares.mean() or 1.0)
        variances = np.where(variances < _NO_VARIANCE, 1, variances + _LEAST_VARIANCE)
        return PrincipalAxes(axes, np.log(variances) / 2)

    found = derived(PrincipalAxes, find)
    return found.axes, found.log_sds
