"""The random walk of Monemi, Taheri and Amini (2025), Algorithms 2 and 3."""

from dataclasses import dataclass

import numpy as np

from bayesmlp.inference.backend.calling import Target, evaluate
from bayesmlp.inference.proposals.base import Proposal, Shapes, State, Tuning, positive
from bayesmlp.inference.proposals.normals import standard_normals

_TARGET = 0.3  # inside the paper's 0.23 to 0.45, with room for the error of tuning


def _walk(target: Target, state: State, rng: np.random.Generator) -> tuple:
    q = state.q
    new = standard_normals(len(q), rng)
    for i in range(len(q)):
        new[i] = q[i] + (state.step * state.scales[i] + state.settings[i]) * new[i]
    return new, evaluate(target, new), 0.0, 1


@dataclass(frozen=True)
class RandomWalk(Proposal):
    """Normal steps around the current point, for all variables at once.

    Parameters
    ----------
    scale : the paper's c, the sd of a step in the weights and any other unbounded variable.
    noise_scale : the paper's d, the sd of a step in log σ² and any other transformed variable.

    A scale left at None is tuned in warm-up. Each is first tuned alone, which gives their ratio,
    and then both together, to an acceptance rate of 0.3.
    """

    scale: float | None = None
    noise_scale: float | None = None

    kernel = staticmethod(_walk)
    uses_gradient = False
    stages = (0.2, 0.25, 0.35)  # burn in; d alone; c alone; both

    def __post_init__(self) -> None:
        positive("scale", self.scale)
        positive("noise_scale", self.noise_scale)

    def start(self, transformed: np.ndarray, shapes: Shapes) -> Tuning:
        fixed = np.where(transformed, self.noise_scale or 0.0, self.scale or 0.0)
        tuned = (fixed == 0).astype(float)
        tuning = Tuning(tuned, fixed, _TARGET if tuned.any() else 0.0)
        tuning.found = {"transformed": transformed, "fixed": fixed}
        tuning.restart(1 / np.sqrt(len(tuned)))
        return tuning

    def next_stage(self, tuning: Tuning) -> None:
        noise, fixed = tuning.found["transformed"], tuning.found["fixed"]
        step = tuning.found[f"step {tuning.stage}"] = tuning.settled_step
        if noise.all() or not noise.any() or self.noise_scale is not None:
            tuning.restart(step)  # at most one scale to tune, and no ratio to find
        elif tuning.stage < 3:
            tuning.scales = (noise if tuning.stage == 1 else ~noise).astype(float)
            tuning.settings = np.zeros(len(noise))
            tuning.restart(tuning.found["step 1"])
        else:
            # Each group spends a share of the acceptance rate: a lone σ² needs little of it.
            share = np.sqrt(np.maximum(np.where(noise, noise.mean(), 1 - noise.mean()), 0.03))
            scales = share * np.where(noise, tuning.found["step 2"], step)
            tuning.scales, tuning.settings = np.where(fixed == 0, scales / step, 0.0), fixed
            tuning.target = _TARGET if self.scale is None else 0.0
            tuning.restart(step)
