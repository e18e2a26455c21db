"""A sparse line beside the paper's network."""

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable as Tensor

import bayesmlp.models as bm
from bayesmlp.models.regression import normal_network


def horseshoe_network(
    X: np.ndarray, inputs: Tensor, outputs: tuple, sizes: tuple, tau: float, gain: float
) -> Tensor:
    """f = scale × network + x·β, under a regularised horseshoe (Piironen and Vehtari, 2017)."""
    columns = bm.width(inputs)
    expected = min(5, columns / 2)  # how many columns may matter
    overall = pm.HalfNormal("global_scale", expected / (columns - expected) / np.sqrt(len(X)))
    scales = overall * pm.HalfCauchy("local_scale", 1, shape=columns)
    raw = pm.Normal("beta_raw", 0, 1, shape=(columns, *outputs))
    slopes = (raw.T * scales / pm.math.sqrt(1 + scales**2)).T  # no sd exceeds 1
    scale = pm.HalfNormal("network_scale", 1)
    return scale * normal_network(inputs, outputs, sizes, tau, gain) + pm.math.dot(inputs, slopes)
