"""The activations beside the paper's `relu`. A template has the one that its fit uses.

The smooth ReLU is that of Shamir, Lin and Coviello (2020). Its slope has no jump, so a leapfrog
path keeps its energy at longer steps.
"""

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable as Tensor


def smooth_relu(z: Tensor) -> Tensor:
    corner = 0.5 * pm.math.switch(z > -0.5, z + 0.5, 0.0) ** 2  # a parabola, from −½ to ½
    return np.sqrt(2) * pm.math.switch(z > 0.5, z, corner)


def sigmoid(z: Tensor) -> Tensor:
    return pm.math.sigmoid(z)


def tanh(z: Tensor) -> Tensor:
    return pm.math.tanh(z)
