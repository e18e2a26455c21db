"""The classification model of Monemi, Taheri and Amini (2025).

    θ ~ N(0, τ₀² I),   y ~ Categorical(softmax f(x; θ)),   where y holds codes from 0

Edit a copy, and pass it as `model_file=` or `--model-file`. docs/models.md has the rules.
"""

from typing import Any

import numpy as np
import pymc as pm

import bayesmlp.models as bm

SAMPLER = "auto"  # the paper's own is "metropolis"


def build(X: np.ndarray, y: np.ndarray, **options: Any) -> pm.Model:
    with pm.Model() as model:
        inputs, targets = pm.Data("X", X), pm.Data("targets", y)
        outputs = bm.class_outputs("normal", y)  # one for each class
        network = bm.choose_network(inputs, outputs, bm.Outcome("classification", y), **options)
        tau = network.prior_scale

        f = network(lambda name, shape: pm.Normal(name, 0, 0.8 * tau, shape=shape))
        pm.Categorical("y", logit_p=f, observed=targets, shape=f.shape[:1])
    return model
