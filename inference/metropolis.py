"""Algorithm 1 of Monemi, Taheri and Amini (2025): propose everything, accept or reject once."""

from collections.abc import Callable, Sequence
from functools import partial
from numbers import Integral
from typing import ClassVar

import numpy as np
import pymc as pm
from pymc.blocking import RaveledVars
from pymc.step_methods.arraystep import ArrayStepShared
from pymc.step_methods.compound import Competence, StepMethodState
from pymc.step_methods.state import dataclass_state
from pymc.util import RandomGenerator, get_value_vars_from_user_vars
from pymc.vartypes import continuous_types
from pytensor.graph import Variable

from bayesmlp.inference.density import LogDensity
from bayesmlp.inference.loop import compiled_loop, metropolis_hastings
from bayesmlp.inference.parameters import Parameters
from bayesmlp.inference.proposals.base import Proposal, Tuning
from bayesmlp.inference.proposals.random_walk import RandomWalk


@dataclass_state
class JointMetropolisState(StepMethodState):
    tune: bool
    thin: int
    tuning: Tuning
    steps_done: int
    warm_up: int


class JointMetropolis(pm.Metropolis):
    """Metropolis–Hastings on all continuous variables at once, in a compiled loop.

    Stock `pm.Metropolis` updates a tensor one element at a time. This step makes one proposal
    for everything and accepts or rejects it once, as the paper does.

    Parameters
    ----------
    vars : the variables to sample; by default, all of the model's.
    proposal : `RandomWalk()`, the default, `Langevin()`, `Hamiltonian()` or `Preconditioned()`.
    thin : proposals for each draw. `pm.sample`'s `tune` and `draws` count the kept steps.
    model, rng : as for any PyMC step method.

    The compiled log density is checked against PyMC's where each chain starts, after warm-up, and
    at a few kept draws. See docs/compiler.md.

    Examples
    --------
    >>> with model:
    ...     idata = pm.sample(step=JointMetropolis(thin=200))
    """

    name = "joint_metropolis"
    default_blocked = True
    stats_dtypes_shapes: ClassVar[dict] = {
        "accept": (np.float64, []),
        "accepted": (np.float64, []),
        "scaling": (np.float64, []),
        "energy": (np.float64, []),
        "diverging": (bool, []),
        "divergences": (np.int64, []),
        "evaluations": (np.int64, []),
    }
    _state_class = JointMetropolisState
    density: LogDensity
    thin: int
    warm_up: int
    checks_itself = True
    """False if whoever runs the chains calls `check`, which spares each worker the set-up."""
    _transformed: np.ndarray
    _last: tuple[np.ndarray, ...]

    def __init__(
        self,
        vars: Sequence[Variable] | None = None,
        *,
        proposal: Proposal | None = None,
        thin: int = 1,
        model: pm.Model | None = None,
        rng: RandomGenerator = None,
        initial_point: dict[str, np.ndarray] | None = None,
        compile_kwargs: dict | None = None,
        blocked: bool = True,
    ) -> None:
        model = pm.modelcontext(model)
        self.proposal = RandomWalk() if proposal is None else proposal
        if not isinstance(self.proposal, Proposal):
            raise ValueError(
                f"proposal={proposal!r} must be such as RandomWalk() or Hamiltonian()."
            )
        if not isinstance(thin, Integral) or thin < 1:
            raise ValueError(f"thin={thin!r} must be a positive whole number.")
        if compile_kwargs:
            raise ValueError("JointMetropolis does its own compiling: drop compile_kwargs.")
        chosen = model.value_vars if vars is None else get_value_vars_from_user_vars(vars, model)
        # PyMC flattens a point in the model's order, whatever the order here.
        vars = [variable for variable in model.value_vars if variable in chosen]
        if discrete := [v.name for v in vars if v.dtype not in continuous_types]:
            raise ValueError(
                f"JointMetropolis samples continuous variables only, not {', '.join(discrete)}. "
                "Pass the continuous ones as `vars`, and PyMC picks a step for the rest."
            )
        parameters = Parameters(model)
        held = {v: shape for v, shape in parameters.shapes.items() if v not in vars}
        shapes = {variable: parameters.shapes[variable] for variable in vars}
        self.density, self._last = self._log_density(model, shapes, held), (np.empty(0),) * 2
        self._transformed = np.concatenate(
            [np.full(shape, parameters.transformed(v)).ravel() for v, shape in shapes.items()]
        )
        self.thin, self.warm_up = int(thin), 0
        self.reset_tuning()
        # pm.Metropolis's own set-up would compile a second log density, for single elements.
        ArrayStepShared.__init__(self, vars, {}, blocked=blocked, rng=rng)
        # PyMC's usual start is all zeros, where a wrong term could hide.
        jitter = np.random.default_rng(0).uniform(-0.5, 0.5, parameters.size)
        nearby = parameters.split(parameters.flatten(parameters.initial) + jitter)
        self.check(parameters.initial | {v.name: nearby[v.name] for v in vars}, starting=True)

    def _log_density(self, model: pm.Model, shapes: dict, held: dict) -> LogDensity:
        gradient, rough = self.proposal.uses_gradient, self.proposal.rough_gradient
        return LogDensity(model, shapes, gradient=gradient, rough=rough, held=held)

    def setup_chain(self, rng: np.random.Generator, tune: int, draws: int) -> None:
        super().setup_chain(rng, tune, draws)
        self.warm_up = tune
        self.reset_tuning()

    def reset_tuning(self) -> None:
        self.tune, self.steps_done = True, 0
        self._draws_done = 0
        self.tuning = self.proposal.start(self._transformed, self.density.shapes)

    def stop_tuning(self) -> None:
        if self.tune and self.steps_done:
            self._enter_stages(1.0)
            self.tuning.restart(self.tuning.settled_step)
        self.tune = False

    def _enter_stages(self, share: float) -> None:
        while self.tuning.stage < sum(share >= edge for edge in self.proposal.stages):
            self.tuning.stage += 1
            self.proposal.next_stage(self.tuning)

    def _hold(self, point: dict[str, np.ndarray]) -> bool:
        """Tell the density of the variables that this step leaves alone, if there are any."""
        self.density.hold(point)
        return bool(self.density.held)

    def check(self, point: dict[str, np.ndarray], *, starting: bool = False) -> None:
        """Compare the density at this point with PyMC's, as `LogDensity.check` does."""
        self.density.hold(point)
        q = np.concatenate([np.ravel(point[name]) for name in self.var_names], dtype=float)
        self.density.check(q, starting=starting)
        if starting:  # it may have fallen back
            self._last = np.empty(0), np.empty(0)

    def step(self, point: dict[str, np.ndarray]) -> tuple[dict[str, np.ndarray], list[dict]]:
        self._draws_done += not self.tune
        # The first draw starts from where warm-up ended. Later ones are checked ever less often.
        if self.checks_itself and (not self.steps_done or self._draws_done.bit_count() == 1):
            self.check(point, starting=not self.steps_done)
        if self._hold(point):
            self._last = np.empty(0), np.empty(0)
        moved, stats = super().step({name: point[name] for name in self.var_names})
        return point | moved, stats

    @property
    def _loop(self) -> Callable:
        if self.proposal.compiled:
            return partial(compiled_loop(self.proposal.kernel), self.density.data)
        return partial(metropolis_hastings, self.proposal, self.density)

    def astep(self, q0: RaveledVars) -> tuple[RaveledVars, list[dict]]:
        if self.tune and self.warm_up:
            self._enter_stages(self.steps_done / self.warm_up)
        self.steps_done += 1
        # The last step's density still holds, unless another step method has moved since.
        tuning, (q, density) = self.tuning, self._last
        if not np.array_equal(q, q0.data):
            q = q0.data.astype(float)
            density = self.density(q)
        aim = tuning.target if self.tune or self.proposal.keeps_tuning else 0.0
        q, density, probabilities, accepted, divergences, evaluations = self._loop(
            *(q, density, self.thin),
            *(tuning.scales, tuning.settings, aim),
            *(tuning.adaptation, tuning.moments, self.rng),
        )
        self.density.raise_pending()
        self._last = q, density
        if self.tune:
            self.proposal.observe(tuning, density[1 : 1 + len(q)])
        # A random walk has no path to diverge from: a hopeless proposal is just a rejection.
        divergences *= self.proposal.uses_gradient
        stats = {
            "accept": probabilities / self.thin,
            "accepted": accepted / self.thin,
            "scaling": tuning.step,
            "energy": self.density.energy,
            "diverging": divergences > 0,
            "divergences": divergences,
            "evaluations": evaluations,
        }
        return RaveledVars(q, q0.point_map_info), [stats]

    @staticmethod
    def competence(var: Variable, has_grad: bool = False) -> Competence:
        return Competence.COMPATIBLE if var.dtype in continuous_types else Competence.INCOMPATIBLE
