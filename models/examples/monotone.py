"""A response that only rises, or only falls, with one column.

    f ~ GaussianProcess, of the other columns x
    shares ~ Dirichlet(1, ..., 1)
    y ~ Normal(f(x) + rise Σₖ sharesₖ rampₖ(dose), sigma²)

Ramp k climbs from 0 to 1 between two neighbouring knots, which are quantiles of the column. No
share is negative, so every draw is monotone, and level beyond the training rows. `rise` is the
change over the whole range. Give it a HalfNormal prior if the response cannot fall.
"""

import numpy as np
import pymc as pm

import bayesmlp.models as bm

TASK = "regression"
COLUMN = "dose"
RAMPS = 10


def build(X: np.ndarray, y: np.ndarray) -> pm.Model:
    with pm.Model() as model:
        inputs = pm.Data("X", X)
        targets = pm.Data("targets", y)
        dose = bm.column(inputs, COLUMN)
        levels = np.linspace(0, 1, RAMPS + 1)
        knots = np.unique(np.quantile(bm.value_of(dose), levels, method="nearest"))
        ramps = pm.math.clip((dose[:, None] - knots[:-1]) / np.diff(knots), 0, 1)
        shares = pm.Dirichlet("shares", np.ones(len(knots) - 1))
        rise = pm.Normal("rise", 0, 5 * y.std())
        # The curve is centred, so that its size does not trade off with f's intercept.
        curve = rise * pm.math.dot(ramps - bm.value_of(ramps).mean(axis=0), shares)
        f = bm.gaussian_process(bm.without(inputs, COLUMN))
        sigma = pm.HalfNormal("sigma", y.std())
        pm.Normal("y", f + curve, sigma, observed=targets)
    return model
