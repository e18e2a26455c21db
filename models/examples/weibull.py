"""A time to one kind of event, with Weibull's hazard. Some times are censored.

    f ~ GaussianProcess
    P(time > t) = exp(−(t / exp(f(x)))^shape)

f stretches time, and hazards are proportional: the log hazard ratio is −shape times a change in f.
The hazard rises with time if shape > 1. A row whose event is 0 is only known to outlast its y.
"""

import numpy as np
import pymc as pm

import bayesmlp.models as bm

TASK = "survival"


def build(X: np.ndarray, y: np.ndarray, event: np.ndarray) -> pm.Model:
    with pm.Model() as model:
        inputs = pm.Data("X", X)
        targets = pm.Data("targets", y)
        seen = pm.Data("event", event)
        scale = pm.math.exp(bm.gaussian_process(inputs))
        shape = pm.LogNormal("shape", 0, 1)
        time = pm.Weibull.dist(shape, scale)
        last_seen = pm.math.where(seen > 0, np.inf, targets)
        pm.Censored("y", time, None, last_seen, observed=targets)
    return model
