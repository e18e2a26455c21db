"""Algorithm 1 of Monemi, Taheri and Amini (2025): propose everything, accept or reject once."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
import pymc as pm
from numba import njit, types
from numba.experimental import structref
from pymc.blocking import RaveledVars
from pymc.step_methods.arraystep import ArrayStepShared
from pymc.step_methods.compound import Competence, StepMethodState
from pymc.step_methods.state import dataclass_state
from pymc.util import get_value_vars_from_user_vars
from pymc.vartypes import continuous_types

from bayesmlp.inference.backend.calling import DATA, VECTOR, evaluate, kept, specialised
from bayesmlp.inference.density import LogDensity
from bayesmlp.inference.parameters import Parameters
from bayesmlp.inference.proposals.base import (
    GENERATOR,
    KERNEL,
    LOG_STEP,
    MEAN_LOG_STEP,
    UPDATES,
    Proposal,
    State,
    Tuning,
)
from bayesmlp.inference.proposals.random_walk import RandomWalk

_DIVERGENCE = 1000.0  # Stan's and PyMC's threshold for the error in a path's energy


# Numba takes 20 µs to look up each function that is passed to it, and no time for this holder.
@structref.register
class _HeldType(types.StructRef):
    pass


class _Held(structref.StructRefProxy):
    pass


structref.define_proxy(_Held, _HeldType, ["kernel"])
_HELD = _HeldType([("kernel", types.FunctionType(KERNEL))])


@kept
def _hold(kernel: Callable) -> _Held:
    return _Held(kernel)


@lru_cache(maxsize=16)
def _loop(kernel: Callable) -> Callable:
    specialised(kernel, KERNEL)
    held = specialised(_hold, _HELD(types.FunctionType(KERNEL)))(kernel)
    return partial(specialised(_metropolis_hastings, _LOOP), held)


_LOOP = types.Tuple((VECTOR, VECTOR, types.float64, types.int64, types.int64, types.int64))(
    *(_HELD, DATA, VECTOR, VECTOR, types.int64),
    *(VECTOR, VECTOR, types.float64, VECTOR, types.float64[:, ::1], GENERATOR),
)


@kept
def _metropolis_hastings(
    held: Any,
    data: tuple,
    q: np.ndarray,
    density: np.ndarray,
    proposals: int,
    scales: np.ndarray,
    settings: np.ndarray,
    target: float,
    adaptation: np.ndarray,
    moments: np.ndarray,
    rng: np.random.Generator,
) -> tuple:
    """Make `proposals` proposals from q. With a `target` acceptance rate, tune on the way."""
    kernel = held.kernel
    if not len(density):
        density = evaluate(data, q)
    probabilities, accepted, divergences, evaluations = 0.0, 0, 0, 1
    for _ in range(proposals):
        state = State(q, density, np.exp(adaptation[LOG_STEP]), scales, settings)
        new, new_density, log_hastings, spent = kernel(data, state, rng)
        log_ratio = new_density[0] - density[0] + log_hastings
        if not (np.isfinite(new_density[0]) and log_ratio > -_DIVERGENCE):
            log_ratio, divergences = -np.inf, divergences + 1
        probability = np.exp(min(log_ratio, 0.0))
        if rng.random() < probability:
            q, density, accepted = new, new_density, accepted + 1
        probabilities, evaluations = probabilities + probability, evaluations + spent
        if target:
            _adapt(adaptation, moments, probability - target, q, density)
    return q, density, probabilities, accepted, divergences, evaluations


@njit
def _adapt(
    adaptation: np.ndarray, moments: np.ndarray, excess: float, q: np.ndarray, density: np.ndarray
) -> None:
    """One Robbins–Monro update of the step size, and one of Welford's for the moments."""
    adaptation[UPDATES] += 1
    n = adaptation[UPDATES]
    adaptation[LOG_STEP] += 2 * excess / (n + 3) ** 0.7
    adaptation[MEAN_LOG_STEP] += 2 / (n + 1) * (adaptation[LOG_STEP] - adaptation[MEAN_LOG_STEP])
    for i in range(moments.shape[1]):
        in_q, in_gradient = q[i] - moments[0, i], density[1 + i] - moments[1, i]
        moments[0, i] += in_q / n
        moments[1, i] += in_gradient / n
        moments[2, i] += in_q**2 * (1 - 1 / n)
        moments[3, i] += in_gradient**2 * (1 - 1 / n)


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
    proposal : `RandomWalk()`, the default, `Langevin()` or `Hamiltonian()`.
    thin : proposals for each draw. `pm.sample`'s `tune` and `draws` count the kept steps.
    model, rng : as for any PyMC step method.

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
        "diverging": (bool, []),
        "divergences": (np.int64, []),
        "evaluations": (np.int64, []),
    }
    _state_class = JointMetropolisState
    density: LogDensity
    thin: int
    warm_up: int
    _transformed: np.ndarray
    _shapes: list[tuple[int, ...]]
    _last: tuple[np.ndarray, ...]

    def __init__(
        self,
        vars: Sequence | None = None,
        *,
        proposal: Proposal | None = None,
        thin: int = 1,
        model: pm.Model | None = None,
        rng: Any = None,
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
            raise ValueError("JointMetropolis always compiles with Numba: drop compile_kwargs.")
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
        self._shapes = list(shapes.values())
        self._transformed = np.concatenate(
            [np.full(shape, parameters.transformed(v)).ravel() for v, shape in shapes.items()]
        )
        self.thin, self.warm_up = int(thin), 0
        self.reset_tuning()
        # pm.Metropolis's own set-up would compile a second log density, for single elements.
        ArrayStepShared.__init__(self, vars, {}, blocked=blocked, rng=rng)

    def _log_density(self, model: pm.Model, shapes: dict, held: dict) -> LogDensity:
        return LogDensity(model, shapes, gradient=self.proposal.uses_gradient, held=held)

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        super().setup_chain(rng, tune, draws)
        self.warm_up = tune
        self.reset_tuning()

    def reset_tuning(self) -> None:
        self.tune, self.steps_done = True, 0
        self.tuning = self.proposal.start(self._transformed)
        self.tuning.found["shapes"] = self._shapes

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

    def step(self, point: dict[str, np.ndarray]) -> tuple[dict[str, np.ndarray], list[dict]]:
        if self._hold(point):
            self._last = np.empty(0), np.empty(0)
        moved, stats = super().step({name: point[name] for name in self.var_names})
        return point | moved, stats

    def astep(self, q0: RaveledVars) -> tuple[RaveledVars, list[dict]]:
        if self.tune and self.warm_up:
            self._enter_stages(self.steps_done / self.warm_up)
        self.steps_done += 1
        tuning, data, loop = self.tuning, self.density.data, _loop(self.proposal.kernel)
        # The last step's density still holds, unless another step method has moved since.
        q, density = self._last
        known = np.array_equal(q, q0.data)
        q, density, probabilities, accepted, divergences, evaluations = loop(
            *(data, q0.data.astype(float), density if known else np.empty(0), self.thin),
            *(tuning.scales, tuning.settings, tuning.target if self.tune else 0.0),
            *(tuning.adaptation, tuning.moments, self.rng),
        )
        self._last = q, density
        # A random walk has no path to diverge from: a hopeless proposal is just a rejection.
        divergences *= self.proposal.uses_gradient
        stats = {
            "accept": probabilities / self.thin,
            "accepted": accepted / self.thin,
            "scaling": tuning.step,
            "diverging": divergences > 0,
            "divergences": divergences,
            "evaluations": evaluations,
        }
        return RaveledVars(q, q0.point_map_info), [stats]

    @staticmethod
    def competence(var: Any, has_grad: bool = False) -> Competence:
        return Competence.COMPATIBLE if var.dtype in continuous_types else Competence.INCOMPATIBLE
