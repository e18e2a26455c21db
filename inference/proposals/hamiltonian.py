"""Hamiltonian Monte Carlo (Neal, 2011) as a Metropolis–Hastings proposal."""

from dataclasses import dataclass

import numpy as np

from bayesmlp.inference.backend.calling import evaluate, kept
from bayesmlp.inference.proposals.base import State, positive
from bayesmlp.inference.proposals.gradient import GradientProposal
from bayesmlp.inference.proposals.normals import standard_normals


@kept
def _leapfrog(data: tuple, state: State, rng: np.random.Generator) -> tuple:
    q, density, step, scales = state.q, state.density, state.step, state.scales
    path_length, max_steps = state.settings
    # A path of random length cannot fall in step with the posterior's own period.
    steps = min(path_length / step, max_steps / 1.5) * rng.uniform(0.5, 1.5)
    steps = max(1, int(steps + rng.random()))
    if rng.random() < 0.2:
        step *= rng.uniform(0.2, 0.7)  # so that a chain can leave a corner that is too stiff for it
    new, momentum, kinetic = q.copy(), standard_normals(len(q), rng), 0.0
    for i in range(len(q)):
        kinetic += 0.5 * momentum[i] ** 2
    kick = 0.5 * step
    for taken in range(1, steps + 1):
        for i in range(len(q)):
            momentum[i] += kick * scales[i] * density[1 + i]
            new[i] += step * scales[i] * momentum[i]
        density, kick = evaluate(data, new), step
        if not np.isfinite(density[0]):
            return new, density, 0.0, taken
    for i in range(len(q)):
        kinetic -= 0.5 * (momentum[i] + 0.5 * step * scales[i] * density[1 + i]) ** 2
    return new, density, kinetic, steps


@dataclass(frozen=True)
class Hamiltonian(GradientProposal):
    """A leapfrog path from a random momentum.

    Parameters
    ----------
    step_size : of one leapfrog step. None tunes it, and a scale for each element.
    target_accept : the acceptance rate that warm-up aims at.
    path_length : the mean length of a path, in units of the scales; each is jittered by half.
    max_steps : the most leapfrog steps in one path.
    """

    step_size: float | None = None
    target_accept: float = 0.8
    path_length: float = 2.0
    max_steps: int = 256

    kernel = staticmethod(_leapfrog)

    def __post_init__(self) -> None:
        super().__post_init__()
        positive("path_length", self.path_length)
        positive("max_steps", self.max_steps)

    def settings(self) -> np.ndarray:
        return np.array([self.path_length, self.max_steps], dtype=float)
