"""Hamiltonian Monte Carlo (Neal, 2011) as a Metropolis–Hastings proposal."""

from dataclasses import dataclass, field

import numpy as np

from bayesmlp.inference.density import LogDensity
from bayesmlp.inference.proposals.base import Shapes, State, Tuning, positive
from bayesmlp.inference.proposals.gradient import GradientProposal


def path_steps(step: float, settings: np.ndarray, rng: np.random.Generator) -> int:
    """A path of random length cannot fall in step with the posterior's own period."""
    path_length, max_steps = settings
    steps = min(path_length / step, max_steps / 1.5) * rng.uniform(0.5, 1.5)
    return max(1, int(steps + rng.random()))


def _path(target: LogDensity, state: State, rng: np.random.Generator) -> tuple:
    q, density, step, scales, settings = state
    steps = path_steps(step, settings, rng)
    if rng.random() < 0.2:
        step *= rng.uniform(0.2, 0.7)  # so that a chain can leave a corner that is too stiff for it
    stride = step * scales
    slope = slice(1, 1 + len(q))
    momentum = rng.standard_normal(len(q))
    target.energy = 0.5 * (momentum @ momentum) - density[0]
    with np.errstate(all="ignore"):
        velocity = stride * (momentum + 0.5 * stride * density[slope])
        new, velocity, density = target.leapfrog(q, velocity, stride**2, steps)
        final = velocity / stride - 0.5 * stride * density[slope]
        return new, density, 0.5 * (momentum @ momentum - final @ final), steps


@dataclass(frozen=True)
class Hamiltonian(GradientProposal):
    """A leapfrog path from a random momentum.

    Parameters
    ----------
    step_size : of one leapfrog step. None tunes it, and a scale for each element.
    target_accept : the acceptance rate that warm-up aims at.
    path_length : the mean length of a path, in units of the scales; each is jittered by half.
    max_steps : the most leapfrog steps in one path.
    scales : each element's rough posterior sd, if that is known, from which tuning starts.
    rough_gradient : whether a path takes its gradients in single precision. Its test stays exact.
    """

    step_size: float | None = None
    target_accept: float = 0.8
    path_length: float = 2.0
    max_steps: int = 256
    scales: np.ndarray | None = field(default=None, repr=False, compare=False)
    rough_gradient: bool = False

    kernel = staticmethod(_path)
    compiled = False

    def __post_init__(self) -> None:
        super().__post_init__()
        positive("path_length", self.path_length)
        positive("max_steps", self.max_steps)

    def start(self, transformed: np.ndarray, shapes: Shapes) -> Tuning:
        tuning = super().start(transformed, shapes)
        if self.scales is not None:
            tuning.scales = np.array(self.scales, dtype=float)
            tuning.restart(self.step_size or 0.3)
        return tuning

    def settings(self) -> np.ndarray:
        return np.array([self.path_length, self.max_steps], dtype=float)
