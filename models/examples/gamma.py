"""A positive amount, such as a cost, whose sd is in proportion to its mean.

    f ~ GaussianProcess
    y ~ Gamma(shape, rate = shape / exp(f(x)))

So y has the mean exp(f(x)), and the coefficient of variation 1 / √shape. It keeps its own units.
"""

import numpy as np
import pymc as pm

import bayesmlp.models as bm

TASK = "regression"


def build(X: np.ndarray, y: np.ndarray) -> pm.Model:
    with pm.Model() as model:
        inputs = pm.Data("X", X)
        targets = pm.Data("targets", y)
        mean = pm.math.exp(bm.gaussian_process(inputs))
        shape = pm.LogNormal("shape", 1.5, 2)
        pm.Gamma("y", shape, shape / mean, observed=targets)
    return model
