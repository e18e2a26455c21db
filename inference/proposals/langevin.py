"""The Metropolis-adjusted Langevin algorithm (Roberts and Tweedie, 1996)."""

from dataclasses import dataclass

import numpy as np

from bayesmlp.inference.backend.calling import Target, evaluate
from bayesmlp.inference.proposals.base import State
from bayesmlp.inference.proposals.gradient import GradientProposal
from bayesmlp.inference.proposals.normals import standard_normals


def _drift(target: Target, state: State, rng: np.random.Generator) -> tuple:
    q, density, step, scales = state.q, state.density, state.step, state.scales
    new, forward, backward = standard_normals(len(q), rng), 0.0, 0.0
    for i in range(len(q)):
        sd, z = step * scales[i], new[i]
        new[i] = q[i] + 0.5 * sd * sd * density[1 + i] + sd * z
        forward += z * z
    new_density = evaluate(target, new)
    for i in range(len(q)):
        sd = step * scales[i]
        backward += ((q[i] - new[i]) / sd - 0.5 * sd * new_density[1 + i]) ** 2
    return new, new_density, 0.5 * (forward - backward), 1


@dataclass(frozen=True)
class Langevin(GradientProposal):
    """A Normal step whose centre drifts up the gradient.

    Parameters
    ----------
    step_size : the step's sd. None tunes it, and a scale for each element.
    target_accept : the acceptance rate that warm-up aims at.
    """

    step_size: float | None = None
    target_accept: float = 0.574

    kernel = staticmethod(_drift)
