"""The warm-up that the gradient proposals share: a step size, and a scale for each element."""

from typing import ClassVar

import numpy as np

from bayesmlp.inference.proposals.base import UPDATES, Proposal, Shapes, Tuning, positive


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

    def start(self, transformed: np.ndarray, shapes: Shapes) -> Tuning:
        size = len(transformed)
        target = 0.0 if self.step_size else self.target_accept
        tuning = Tuning(np.ones(size), self.settings(), target, moments=np.zeros((4, size)))
        tuning.found["shapes"] = shapes
        tuning.restart(self.step_size or 0.02)
        return tuning

    def compare(self, tunings: list[Tuning]) -> None:
        """A short warm-up sees only a part of the posterior, so each stride moves to the mean."""
        strides = np.log([tuning.scales * tuning.settled_step for tuning in tunings])
        step = float(np.exp(np.mean([np.log(tuning.settled_step) for tuning in tunings])))
        for tuning, own in zip(tunings, strides, strict=True):
            tuning.scales = np.exp(0.3 * own + 0.7 * strides.mean(axis=0)) / step
            tuning.restart(step)

    def next_stage(self, tuning: Tuning) -> None:
        step, count = tuning.settled_step, tuning.adaptation[UPDATES]
        draws, gradients = (_pooled(sums, tuning.found["shapes"]) for sums in tuning.moments[2:])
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


def _pooled(sums: np.ndarray, shapes: Shapes) -> np.ndarray:
    """Move each matrix's values most of the way to their row's mean: units swap their roles."""
    parts = np.split(sums.copy(), np.cumsum([int(np.prod(shape)) for shape in shapes])[:-1])
    for part, shape in zip(parts, shapes, strict=True):
        if len(shape) == 2:
            rows = part.reshape(shape)
            rows += 0.9 * (rows.mean(axis=1, keepdims=True) - rows)
    return np.concatenate(parts)
