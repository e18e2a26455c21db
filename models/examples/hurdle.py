"""An amount that is often exactly 0, such as a year's spending on health.

    f, g ~ GaussianProcess
    P(y > 0) = logistic(g(x))
    y | y > 0 ~ Gamma(shape, rate = shape / (m exp(f(x))))

m is the mean of the positive targets, so that f and g are both near 0 in any unit of y.
A prediction is the mean of y with its zeros: logistic(g(x)) m exp(f(x)).
"""

import numpy as np
import pymc as pm

import bayesmlp.models as bm

TASK = "regression"


def build(X: np.ndarray, y: np.ndarray) -> pm.Model:
    with pm.Model() as model:
        inputs = pm.Data("X", X)
        targets = pm.Data("targets", y)
        both = bm.gaussian_process(inputs, outputs=(2,))
        f, g = both[:, 0], both[:, 1]
        chance = pm.math.sigmoid(g)
        amount = y[y > 0].mean() * pm.math.exp(f)
        shape = pm.LogNormal("shape", 1.5, 2)
        pm.HurdleGamma("y", chance, shape, shape / amount, observed=targets)
    return model
