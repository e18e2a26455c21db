"""A cycle of a known period and of any shape, on top of a trend.

    k(x, x′) = a² exp(−2 g² sin²(π (day − day′) / period)) + line(x, x′) + Matérn(x, x′)
    f ~ GaussianProcess(k)
    y ~ Normal(f(x), sigma²)

The first term repeats for ever. The other two take all the columns, and hold the trend and what
else bends. The period is in its column's units: for a date, in days. y arrives standardised.
"""

import numpy as np
import pymc as pm

import bayesmlp.models as bm

TASK = "regression"
COLUMN = "day"
PERIOD = 7


def build(X: np.ndarray, y: np.ndarray) -> pm.Model:
    with pm.Model() as model:
        inputs = pm.Data("X", X)
        targets = pm.Data("targets", y)
        kernel = bm.Periodic(COLUMN, period=PERIOD) + bm.Line() + bm.Matern32()
        f = bm.gaussian_process(inputs, kernel)
        sigma = pm.HalfNormal("sigma", 1)
        pm.Normal("y", f, sigma, observed=targets)
    return model
