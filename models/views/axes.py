"""The principal components of a network's inputs."""

from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor
from scipy import linalg

from bayesmlp.models.fitting.building import derived
from bayesmlp.models.fitting.graphs import value_of
from bayesmlp.models.fitting.parts import Part

_LEAST_VARIANCE = 1e-4  # as a share of a column's, so that rounding is not magnified
_NO_VARIANCE = 1e-12
_BENT_FROM = 3.0


@dataclass(frozen=True)
class PrincipalAxes(Part):
    centre: np.ndarray
    axes: np.ndarray
    sds: np.ndarray
    column_sd: np.ndarray
    bent_from: np.ndarray

    name = "axes"


def principal_components(inputs: Tensor) -> tuple[Tensor, np.ndarray, np.ndarray]:
    """The rows' scores, the axes as columns, and the log of each axis's sd over a column's.

    A score is compressed beyond three sds, as a column is. Otherwise a network that magnifies a
    narrow axis would throw a row that breaks the columns' usual relation far out. An axis on
    which the rows do not vary counts as wide as a column, since they show nothing to magnify.
    """

    def find() -> PrincipalAxes:
        X = value_of(inputs)
        centre = X.mean(axis=0)
        variances, axes = linalg.eigh((X - centre).T @ (X - centre) / len(X))
        of_column = variances.mean() or 1.0
        shares = variances / of_column
        shares = np.where(shares < _NO_VARIANCE, 1, shares + _LEAST_VARIANCE)
        sds = np.sqrt(shares * of_column)
        return PrincipalAxes(centre, axes, sds, np.array(of_column**0.5), np.array(_BENT_FROM))

    found = derived(PrincipalAxes, find)
    standardised = pt.dot(inputs - found.centre, found.axes / found.sds)
    bulk = pt.clip(standardised, -found.bent_from, found.bent_from)
    scores = found.sds * (bulk + pt.arcsinh(standardised - bulk))
    return scores, found.axes, np.log(found.sds / found.column_sd)
