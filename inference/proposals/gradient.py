"""The warm-up that the gradient proposals share: a step size, and a scale for each element."""

from typing import ClassVar

import numpy as np

from bayesmlp.inference.proposals.base import UPDATES, Proposal, Tuning, positive


class GradientProposal(Proposal):
    """Scales are (variance of draws ÷ variance of gradients)^¼, from three growing windows.

    For a Normal posterior that is the geometric mean of an element's marginal and conditional sd.
    A given `step_size` turns all tuning off.
    """

    step_size: float | None
    target_accept: float

    uses_gradient = True
    stages: ClassVar[tuple[float, ...]] = (0.1, 0.25, 0.45, 0.75)

    def __post_init__(self) -> None:
        positive("step_size", self.step_size)
        if not 0 < self.target_accept < 1:
            raise ValueError(f"target_accept={self.target_accept!r} must lie between 0 and 1.")

    def settings(self) -> np.ndarray:
        """The numbers that the kernel needs."""
        return np.empty(0)

    def start(self, transformed: np.ndarray) -> Tuning:
        size = len(transformed)
        target = 0.0 if self.step_size else self.target_accept
        tuning = Tuning(np.ones(size), self.settings(), target, moments=np.zeros((4, size)))
        tuning.restart(self.step_size or 0.02)
        return tuning

    def next_stage(self, tuning: Tuning) -> None:
        step, count = tuning.settled_step, tuning.adaptation[UPDATES]
        *_, draws, gradients = tuning.moments
        # The first window only finds the posterior.
        if tuning.stage > 1 and count >= 10 and draws.all():
            # A weight of a dead unit sees a nearly constant gradient: bound the outliers.
            with np.errstate(divide="ignore"):
                scales = (draws / gradients) ** 0.25
            scales = np.minimum(scales, 30 * np.sqrt(draws / count))
            # Keep the stiffest directions' step as it was.
            stiffness = np.sqrt(gradients)
            step *= np.linalg.norm(tuning.scales * stiffness) / np.linalg.norm(scales * stiffness)
            tuning.scales = scales
        tuning.restart(step if np.isfinite(step) else tuning.settled_step)
