"""What every sampler is given, and what every sampler returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from typing import NamedTuple

import numpy as np
import pymc as pm
import xarray as xr

from bayesmlp.inference.convergence import Convergence
from bayesmlp.inference.marginal import ConjugateLayer
from bayesmlp.inference.parameters import Parameters, RoughPosterior
from bayesmlp.inference.runs.budget import gradient_work
from bayesmlp.inference.runs.progress import Progress
from bayesmlp.inference.slots.target import SlotFunction

SECOND = 1.3e10
"""The work, in the units of `Problem.work`, that a recent core does in about a second.

Budgets count work and not time, so that a seed gives the same draws on a slower machine."""
STEP_WORK = 5e-5 * SECOND  # what Python adds to each kept step, which on a tiny table is most


@dataclass(frozen=True)
class Lengths:
    """How long to run. None lets the sampler choose; a number is obeyed."""

    chains: int = 4
    draws: int | None = None
    tune: int | None = None
    thin: int | None = None

    def __post_init__(self) -> None:
        for name, least in {"chains": 1, "draws": 1, "tune": 0, "thin": 1}.items():
            value = getattr(self, name)
            if value is None and name != "chains":
                continue
            if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
                raise ValueError(f"{name}={value!r} must be a whole number, at least {least}.")


class Result(NamedTuple):
    """Unconstrained draws (chain, draw, size), and statistics (chain, draw) about them.

    `tuning` holds each chain's tuned values, where a `JointMetropolis` made the draws.
    """

    q: np.ndarray
    stats: dict[str, np.ndarray]
    convergence: Convergence
    tuning: dict[str, np.ndarray] | None = None


@dataclass
class Problem:
    """A model of `rows` observations, and `monitor`, which maps draws to what must converge."""

    model: pm.Model
    rows: int
    monitor: Callable[[xr.Dataset], xr.Dataset]
    lengths: Lengths = field(default_factory=Lengths)
    seed: int = 0
    n_jobs: int | None = None
    progress: Progress = field(default_factory=lambda: Progress(shown=False))
    initvals: dict = field(default_factory=dict)
    """Centres for the chains' starts, for variables whose model gives none."""
    guesses: Mapping[str, RoughPosterior] = field(default_factory=dict)
    """By a variable's name, what is known of its posterior."""
    slots: SlotFunction | None = None
    """What the sparse prior's step method needs, if the model has that prior."""
    hidden_layers: int = 1
    close_fit: Callable[[], dict[str, np.ndarray]] = dict
    """Gives, by a value variable's name, a level of noise that is somewhat below the true one."""
    noise_variables: list[str] = field(default_factory=list)
    """Value variables that shape the noise. An optimiser fits the mean before it moves them."""
    find_layer: Callable[[], ConjugateLayer | None] = lambda: None
    """Gives the model's `OutputLayer`, if that can be integrated out."""
    earlier: Result | None = None
    """A run to continue."""
    extra_work: float = 0.0
    remarks: list[str] = field(default_factory=list)
    """What the sampler has to tell the user."""

    @cached_property
    def parameters(self) -> Parameters:
        return Parameters(self.model, self.initvals, self.guesses)

    @property
    def work(self) -> float:
        """The rough cost of one gradient or one random-walk proposal, in multiplications."""
        return self.work_on(self.rows) + self.extra_work

    def work_on(self, rows: int) -> float:
        """The same on a minibatch."""
        return gradient_work(rows, self.parameters.size)

    @property
    def most_draws(self) -> int:
        """How many draws a chain keeps unasked: 320 MB for all chains, if that allows 10 each."""
        return int(np.clip(4e7 / (self.lengths.chains * self.parameters.size), 10, 10_000))

    def generators(self, purpose: int) -> list[np.random.Generator]:
        """Independent random streams, one for each chain."""
        since = [self.earlier.q.shape[1], self.earlier.convergence.thin] if self.earlier else []
        return np.random.default_rng([self.seed, purpose, *since]).spawn(self.lengths.chains)

    def monitored(self, q: np.ndarray) -> xr.Dataset:
        """The monitored quantities at unconstrained draws of shape (chain, draw, size)."""
        return self.monitor(self.parameters.posterior(q))
