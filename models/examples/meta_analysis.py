"""A random-effects meta-analysis. Each row is a study: its estimate y, and its standard error.

    f ~ GaussianProcess
    study's true effect ~ Normal(f(x), tau²)
    y ~ Normal(study's true effect, se²), so that y ~ Normal(f(x), tau² + se²)

x is the columns other than `se`. Without any, f is one number: the pooled effect.
A new row with se = 0 gets the interval for the true effect of a new study.
"""

import numpy as np
import pymc as pm

import bayesmlp.models as bm

TASK = "regression"
STANDARD_ERROR = "se"


def build(X: np.ndarray, y: np.ndarray) -> pm.Model:
    with pm.Model() as model:
        inputs = pm.Data("X", X)
        targets = pm.Data("targets", y)
        se = bm.column(inputs, STANDARD_ERROR)
        f = bm.gaussian_process(bm.without(inputs, STANDARD_ERROR))
        # Studies that happen to agree must not make this prior narrow, so se counts too.
        spread = np.sqrt(y.var() + np.median(bm.value_of(se)) ** 2)
        tau = pm.HalfNormal("tau", spread)
        pm.Normal("y", f, pm.math.sqrt(tau**2 + se**2), observed=targets)
    return model
