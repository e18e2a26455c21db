"""The loop that proposes, accepts or rejects, and tunes. Python can run it, and so can Numba."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from bayesmlp.inference.backend.calling import Target, callee
from bayesmlp.inference.proposals.base import LOG_STEP, MEAN_LOG_STEP, UPDATES, Proposal, State

_DIVERGENCE = 1000.0  # Stan's and PyMC's threshold for the error in a path's energy


def metropolis_hastings(
    proposal: Proposal,
    target: Target,
    q: np.ndarray,
    density: np.ndarray,
    proposals: int,
    scales: np.ndarray,
    settings: np.ndarray,
    aim: float,
    adaptation: np.ndarray,
    moments: np.ndarray,
    rng: np.random.Generator,
) -> tuple:
    """Make `proposals` proposals from q. With an acceptance rate to `aim` at, tune on the way."""
    kernel = proposal.kernel
    probabilities, accepted, divergences, evaluations = 0.0, 0, 0, 1
    for _ in range(proposals):
        state = State(q, density, np.exp(adaptation[LOG_STEP]), scales, settings)
        new, new_density, log_hastings, spent = kernel(target, state, rng)
        log_ratio = float(new_density[0]) - float(density[0]) + log_hastings
        if not (np.isfinite(new_density[0]) and log_ratio > -_DIVERGENCE):
            log_ratio, divergences = -np.inf, divergences + 1
        probability = np.exp(min(log_ratio, 0.0))
        if rng.random() < probability:
            q, density, accepted = new, new_density, accepted + 1
        probabilities, evaluations = probabilities + probability, evaluations + spent
        if aim:
            _adapt(adaptation, moments, probability - aim, q, density)
    return q, density, probabilities, accepted, divergences, evaluations


@callee
def _adapt(
    adaptation: np.ndarray, moments: np.ndarray, excess: float, q: np.ndarray, density: np.ndarray
) -> None:
    """One Robbins–Monro update of the step size, and one of Welford's for the moments."""
    adaptation[UPDATES] += 1
    n = adaptation[UPDATES]
    adaptation[LOG_STEP] += 2 * excess / (n + 3) ** 0.7
    adaptation[MEAN_LOG_STEP] += 2 / (n + 1) * (adaptation[LOG_STEP] - adaptation[MEAN_LOG_STEP])
    for row, values in enumerate((q, density[1 : 1 + len(q)])):
        if moments.shape[1]:
            deviations = values - moments[row]
            moments[row] += deviations / n
            moments[2 + row] += deviations**2 * (1 - 1 / n)


@lru_cache(maxsize=16)
def compiled_loop(kernel: Callable) -> Callable:
    """The loop around this kernel, compiled by Numba. Its `target` is a `LogDensity`'s `data`."""
    from bayesmlp.inference.backend.jit import loop_around

    v, rng = np.zeros(2), np.random.default_rng(0)
    data = (np.zeros((1, 2), np.int64), v, v, 0)
    example = (data, v, v, 0, v, v, 0.0, v, np.zeros((4, 2)), rng)
    return loop_around(metropolis_hastings, kernel, example, (data, State(v, v, 0.0, v, v), rng))
