"""Signs, in a fit's training rows, that another model would suit them better."""

import numpy as np

from bayesmlp.fit.posterior import Posterior

LOG_HINT = (
    "The target is positive, but some intervals reach below zero: "
    "try target_transform='log' (--log-target)."
)
_NOISE_HINT = (
    "The targets share one noise level, as in the paper, but some are far noisier than others, so "
    "their intervals will be too narrow: try likelihood='heteroscedastic', or fit them apart."
)


def hints(posterior: Posterior) -> list[str]:
    family, rows = posterior.family, posterior.blueprint.rows
    draws = posterior.spaced_draws(200)
    some = rows[posterior.subsample]
    found = posterior.predictions.hints(draws, some, posterior.blueprint.data(some))
    if rows.y[0].size > 1 and posterior.noise.shared:
        some = rows[posterior.subsample[:200]]
        means = posterior.predictor.mean(posterior.draws[::10], posterior.blueprint.data(some))
        noise = (some.y - means.mean(axis=0)).std(axis=0)
        if noise.max() > 1.5 * noise.min():
            found.append(_NOISE_HINT)
    if family.may_take_log:
        lowest = np.argsort(rows.y.reshape(len(rows), -1).min(axis=1))[:50]
        if (posterior.interval(rows[lowest], 0.9) < 0).any():
            found.append(LOG_HINT)
    return found
