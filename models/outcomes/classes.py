"""The likelihoods of classes under the default priors, and of ordered classes."""

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable as Tensor

import bayesmlp.models as bm


def categorical_likelihood(f: Tensor, targets: Tensor, outputs: tuple) -> None:
    """y ~ Categorical(softmax f). Two classes need only one f, which is their log odds."""
    if outputs:
        pm.Categorical("y", logit_p=f, observed=targets, shape=f.shape[:1])
    else:
        pm.Bernoulli("y", logit_p=f, observed=targets, shape=f.shape)


def ordinal_likelihood(f: Tensor, targets: Tensor, y: np.ndarray, *, departures: bool) -> None:
    """P(y > k) = sigmoid(f − cₖ),  cₖ₊₁ − cₖ ~ HalfNormal(5): the model of McCullagh (1980)."""
    cutpoints = np.zeros(1)
    if (cuts := int(y.max())) > 1:
        gaps = pm.HalfNormal("gaps", 5, shape=cuts - 1, default_transform=bm.Softplus())
        if departures:
            # Cauchy `departures` let gaps follow the inputs. Without them, odds are proportional.
            gaps = bm.departing_gaps(gaps, f, 0.007)
        sums = np.tri(cuts, cuts - 1, -1)
        cutpoints = pm.math.dot(gaps, (sums - sums.mean(axis=0)).T)  # f has the intercept
    pm.OrderedLogistic("y", f, cutpoints, compute_p=False, observed=targets, shape=f.shape)
