"""What `JointMetropolis` asks of a proposal, and the tuning that the two share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

type Shapes = tuple[tuple[int, ...], ...]


class State(NamedTuple):
    """What a kernel proposes from. `density` is the log density at q, and then its gradient."""

    q: np.ndarray
    density: np.ndarray
    step: float
    scales: np.ndarray
    settings: np.ndarray


# The entries of `Tuning.adaptation`, which the compiled loop updates.
LOG_STEP, MEAN_LOG_STEP, UPDATES = range(3)


@dataclass
class Tuning:
    """A chain's tuned values, and the running sums from which they come."""

    scales: np.ndarray
    settings: np.ndarray
    target: float
    """The acceptance rate that the step size is tuned to; 0 leaves the step size alone."""
    adaptation: np.ndarray = field(default_factory=lambda: np.zeros(3))
    moments: np.ndarray = field(default_factory=lambda: np.zeros((4, 0)))
    """Running means of q and its gradient, and their sums of squared deviations."""
    stage: int = 0
    found: dict[str, Any] = field(default_factory=dict)

    @property
    def step(self) -> float:
        return float(np.exp(self.adaptation[LOG_STEP]))

    @property
    def settled_step(self) -> float:
        """The step size averaged over this stage, which is less noisy than its last value."""
        return float(np.exp(self.adaptation[MEAN_LOG_STEP]))

    def restart(self, step: float) -> None:
        """Begin a new average, from this step size."""
        self.adaptation[:] = np.log(step), np.log(step), 0
        self.moments[:] = 0


class Proposal(ABC):
    """A way to propose a new value for all variables at once.

    A proposal holds only its options. What it learns in warm-up lives in a `Tuning`.
    """

    kernel: ClassVar[Callable[..., tuple]]
    """A `staticmethod` of (target, state, rng), where `evaluate(target, q)` gives a `density`.

    It returns the proposed point, `density` there, log q(old | new) − log q(new | old), and how
    many evaluations it spent.
    """
    compiled: ClassVar[bool] = True
    """Whether Numba compiles it. That gains nothing where a call spends many evaluations."""
    uses_gradient: ClassVar[bool]
    rough_gradient: bool = False
    """Whether a gradient in single precision will do."""
    keeps_tuning: ClassVar[bool] = False
    """Whether the step size goes on adapting after warm-up, by ever smaller changes.

    Such a chain keeps its target (Roberts and Rosenthal, 2007). A fixed step would strand it
    wherever the posterior is narrower than it was in warm-up.
    """
    stages: ClassVar[tuple[float, ...]] = ()
    """The shares of warm-up after which `next_stage` is called."""

    @abstractmethod
    def start(self, transformed: np.ndarray, shapes: Shapes) -> Tuning:
        """The tuning of a new chain. `transformed` marks the elements such as log σ²."""

    def observe(self, tuning: Tuning, gradient: np.ndarray) -> None:  # noqa: B027
        """A step of warm-up has ended at a point with this gradient."""

    def next_stage(self, tuning: Tuning) -> None:  # noqa: B027
        """Stage number `tuning.stage` begins: use what the last one found."""

    def compare(self, tunings: list[Tuning]) -> None:  # noqa: B027
        """Warm-up is over: the chains may learn from one another's tuning."""


def positive(name: str, value: float | None) -> None:
    """Refuse an option that is neither None nor a positive number."""
    if value is not None and not 0 < value < np.inf:
        raise ValueError(f"{name}={value!r} must be a positive number.")
