"""Signs, in a fit's training rows, that another model would suit them better."""

import numpy as np

from bayesmlp.families import Binomial, Counts, Regression
from bayesmlp.fit.posterior import Posterior

LOG_HINT = (
    "The target is positive, but some intervals reach below zero: "
    "try target_transform='log' (--log-target)."
)
_NOISE_HINT = (
    "The targets share one noise level, as in the paper, but some are far noisier than others, so "
    "their intervals will be too narrow: try likelihood='heteroscedastic', or fit them apart."
)
_TRIALS_HINT = (
    "No count exceeds its exposure. If that counts trials, try likelihood='binomial' with `trials`."
)
_SPREAD_HINT = (
    "The successes vary more than binomial ones do, so the intervals will be too narrow: give "
    "`random_effects` a column of the rows' groups, or one that names each row."
)


def hints(posterior: Posterior) -> list[str]:
    family, rows, found = posterior.family, posterior.blueprint.rows, []
    if not isinstance(family, Regression):
        return []
    if isinstance(family, Counts):
        return _of_counts(posterior)
    if rows.y[0].size > 1 and posterior.noise.shared:
        some = rows[posterior.subsample[:200]]
        means = posterior.predictor.mean(posterior.draws[::10], posterior.blueprint.data(some))
        noise = (some.y - means.mean(axis=0)).std(axis=0)
        if noise.max() > 1.5 * noise.min():
            found.append(_NOISE_HINT)
    if family.positive and not family.transformed:
        lowest = np.argsort(rows.y.reshape(len(rows), -1).min(axis=1))[:50]
        if (posterior.interval(rows[lowest], 0.9) < 0).any():
            found.append(LOG_HINT)
    return found


def _of_counts(posterior: Posterior) -> list[str]:
    """Compare the counts with some that are simulated from the fit."""
    rows, found = posterior.blueprint.rows[posterior.subsample], []
    draws, data = (
        posterior.draws[:: max(1, len(posterior.draws) // 200)],
        posterior.blueprint.data(rows),
    )
    if isinstance(posterior.family, Binomial):
        trials, means = rows.extras["trials"], posterior.predictor.mean(draws, data).mean(axis=0)
        variances = np.maximum(means * (1 - means / trials), 0.1)
        if np.mean((rows.y - means) ** 2 / variances) > 1.3 + 3 / np.sqrt(len(rows)):
            found.append(_SPREAD_HINT)
        return found
    if posterior.predictor.distribution in ("poisson", "negative_binomial"):
        zeros = np.sum(posterior.predictor.simulate(draws, data, 0) == 0, axis=1)
        if np.sum(rows.y == 0) > zeros.mean() + 2 * zeros.std() + 2:
            found.append(
                f"There are {np.sum(rows.y == 0):,} zeros where the model expects "
                f"{zeros.mean():,.0f}: try "
                f"likelihood='zero_inflated_{posterior.predictor.distribution}'."
            )
    exposure = rows.extras.get("exposure", np.zeros(1))
    if not (exposure % 1).any() and (rows.y <= exposure).all() and np.any(rows.y > exposure / 2):
        found.append(_TRIALS_HINT)
    return found
