"""Metropolis–Hastings over slots, in which a slot can jump to any column at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import ClassVar

import numpy as np
import pymc as pm
from pymc.step_methods.compound import BlockedStep, Competence, StepMethodState
from pymc.step_methods.state import dataclass_state
from pymc.util import RandomGenerator, get_random_generator
from pytensor.graph import Variable

from bayesmlp.inference.density import LogDensity
from bayesmlp.inference.slots.moves import sweep
from bayesmlp.inference.slots.odds import Products
from bayesmlp.inference.slots.target import Place, SlotFunction, Target
from bayesmlp.inference.slots.working import Design, Rotated, aim, rotate

# What a copy makes for itself; and PyMC's record of the arguments, which holds the whole model
_NOT_COPIED = ("_rotated", "_products", "_sweep", "_BlockedStep__newargs")
_MOST_BOOST = 10.0
_MOST_ROWS_TO_FOLLOW = 300  # with more, rotating for each new noise costs more than it gains


@dataclass
class StandIn:
    """What warm-up has learned of the likelihood. Arrays are (outputs, rows).

    A row's pull is its part in `pulls`, plus its slope at the `reference`. That slope follows the
    variables of other step methods, such as the effects of groups.
    """

    precisions: np.ndarray
    pulls: np.ndarray
    reference: Place
    sums: list[np.ndarray]


@dataclass_state
class SlotMetropolisState(StepMethodState):
    tune: bool
    steps_done: int
    strides: np.ndarray
    boost: float
    stand_in: StandIn | None


class SlotMetropolis(pm.Metropolis):
    """The step method for `prior="sparse"`. It moves the slots, the weights and their scales.

    Each slot in turn gets a column that is drawn from its odds among all columns, with the weights
    integrated out. The weights follow it. Those odds come from a Normal stand-in for the
    likelihood, which warm-up fits. The model's own density accepts or rejects every move, so the
    draws are exact for any likelihood.

    Parameters
    ----------
    sweeps : how often everything is moved for each draw.
    model, rng : as for any PyMC step method.

    Examples
    --------
    >>> with regression_model(X, y, prior="sparse"):
    ...     idata = pm.sample(step=SlotMetropolis())
    """

    name = "slot_metropolis"
    default_blocked = True
    stats_dtypes_shapes: ClassVar[dict] = {
        "accepted": (np.float64, []),
        "accept": (np.float64, []),
        "scaling": (np.float64, []),
        "evaluations": (np.int64, []),
    }
    _state_class = SlotMetropolisState
    target: Target
    vars: list[Variable]
    sweeps: int
    boost: float
    rng: np.random.Generator
    stand_in: StandIn | None
    steps_done: int
    checks_itself = True
    """False if whoever runs the chains calls `check`."""
    _is_normal: bool
    _rotated: tuple[np.ndarray, Rotated] | None = None

    def __init__(
        self,
        vars: Sequence[Variable] | None = None,
        *,
        sweeps: int = 8,
        layout: SlotFunction | None = None,
        model: pm.Model | None = None,
        rng: RandomGenerator = None,
        initial_point: dict[str, np.ndarray] | None = None,
        compile_kwargs: dict | None = None,
        blocked: bool = True,
    ) -> None:
        model = pm.modelcontext(model)
        if layout is None and hasattr(model, "declared"):  # as `regression_model` gives it
            layout = model.declared.slots
        if layout is None:
            raise ValueError("SlotMetropolis needs a model with prior='sparse'.")
        if vars is not None or compile_kwargs:
            raise ValueError("SlotMetropolis finds its variables and compiles: give it neither.")
        if not isinstance(sweeps, Integral) or sweeps < 1:
            raise ValueError(f"sweeps={sweeps!r} must be a positive whole number.")
        self.target = target = Target(model, layout)
        self.vars, self.blocked, self.rng = target.variables, True, get_random_generator(rng)
        self.var_names, self.sweeps = tuple(variable.name for variable in self.vars), int(sweeps)
        self.reset_tuning()
        # PyMC's usual start is all zeros, where a wrong term could hide.
        q = target.inputs(target.start | {"slots": np.ones(target.slots)})
        q[: target.size] += np.random.default_rng(0).uniform(-0.5, 0.5, target.size)
        self.density.check(q, starting=True)
        few = len(target.design.table) <= _MOST_ROWS_TO_FOLLOW
        self._is_normal = few and target.is_quadratic(target.place(q))
        _ = self._sweep  # compiled now, so that no worker has to

    @property
    def density(self) -> LogDensity:
        return self.target.density

    def __reduce__(self) -> tuple:
        state = {name: held for name, held in vars(self).items() if name not in _NOT_COPIED}
        return object.__new__, (type(self),), state

    def setup_chain(self, rng: np.random.Generator, tune: int, draws: int) -> None:
        BlockedStep.setup_chain(self, rng, tune, draws)
        self.reset_tuning()

    def reset_tuning(self) -> None:
        self.tune, self.steps_done, self.stand_in = True, 0, None
        self.strides = np.append(np.full(self.target.space.weights, 0.6), np.pi / 4)
        self.boost = 1.0

    def check(self, point: dict[str, np.ndarray], *, starting: bool = False) -> None:
        """Compare the density at this point with PyMC's, as `LogDensity.check` does."""
        self.density.check(self.target.inputs(point), starting=starting)

    def step(self, point: dict[str, np.ndarray]) -> tuple[dict[str, np.ndarray], list[dict]]:
        self.steps_done += 1
        if self.checks_itself and self.steps_done.bit_count() == 1:
            self.check(point, starting=self.steps_done == 1)
        target, q = self.target, self.target.inputs(point)
        with np.errstate(all="ignore"):
            rotated = self._current_stand_in(target.place(q))
        tuning_rate = float(self.tune / np.sqrt(self.sweeps * (3 + self.steps_done)))
        space = target.space._replace(boost=self.boost)
        q, accepted, made, done = self._sweep(
            *(self.density.data, space, rotated, self._products, q),
            *(self.strides, tuning_rate, self.sweeps, self.rng),
        )
        self.density.raise_pending()
        if self.tune:  # the boost may double the work, and no more
            self.boost = min(self.boost * (2 * self.sweeps / done) ** 0.2, _MOST_BOOST)
        rate = accepted / made  # PyMC's progress bar reads `accept` and `scaling`
        stats = {"accepted": rate, "accept": rate, "scaling": self.strides[-1], "evaluations": made}
        return point | target.point(q), [stats]

    @cached_property
    def _sweep(self) -> Callable:
        from bayesmlp.inference.backend.jit import compiled

        ones, q = np.ones((1, 1)), self.density.inputs
        rotated = rotate(Design(ones, ones, ones.astype(np.float32), np.ones(1, int)), ones)
        example = self.density.data, self.target.space, rotated, self._products, q
        return compiled(sweep, (*example, self.strides, 0.0, 0, self.rng))

    @cached_property
    def _products(self) -> Products:
        """Working memory."""
        target, design = self.target, self.target.design
        shape = target.outputs, design.fixed.shape[1] + target.slots + 2, design.table.shape[1]
        return Products(np.zeros(shape, np.float32), np.zeros(target.slots, np.int64))

    def _current_stand_in(self, place: Place) -> Rotated:
        if self._is_normal:  # so it is exact, however another step method has moved the noise
            zero = Place(*map(np.zeros_like, place))
            curvatures = self.target.row_curvatures(zero, self.target.row_slopes(zero))
            self.stand_in = StandIn(_rounded(curvatures), np.zeros_like(curvatures), zero, [])
        elif self.tune or self.stand_in is None:
            self.stand_in = self._learn(place)
        precisions = self.stand_in.precisions
        if self._rotated is None or not np.array_equal(self._rotated[0], precisions):
            self._rotated = None  # first, since it may be large
            self._rotated = precisions, rotate(self.target.design, precisions)
        aim(self._rotated[1], self.stand_in.pulls + self.target.row_slopes(self.stand_in.reference))
        return self._rotated[1]

    def _learn(self, place: Place) -> StandIn:
        """Match the likelihood's mean slope and curvature, over windows that double in length.

        The more the curvatures vary from draw to draw, the flatter the stand-in is made. Chains
        stick far less under one that is too flat than under one that is too sharp.
        """
        target, old = self.target, self.stand_in
        slopes, reference = target.row_slopes(place), old.reference if old else place
        curvatures = np.fmax(target.row_curvatures(place, slopes), 1e-12)
        seen = [curvatures, np.sqrt(curvatures), target.function(place)]
        seen += [slopes - target.row_slopes(reference), np.ones(1)]
        if old:
            old.sums = [a + b for a, b in zip(old.sums, seen, strict=True)]
            if self.steps_done.bit_count() > 1:
                return old
        sums = old.sums if old else seen
        curvatures, roots, function, excess = (part / sums[-1] for part in sums[:-1])
        steadiness = np.sum(roots**2) / np.sum(curvatures)  # 1 under a Normal likelihood
        precisions = _rounded(steadiness**2 * curvatures)
        pulls = precisions * function + excess + target.row_slopes(reference) - slopes
        return StandIn(precisions, pulls, place, [0 * part for part in seen])

    @staticmethod
    def competence(var: Variable, has_grad: bool = False) -> Competence:
        return Competence.INCOMPATIBLE


def _rounded(precisions: np.ndarray) -> np.ndarray:
    """Positive, and rounded so that even noise keeps its rotation from one step to the next."""
    least = np.fmax(1e-3 * precisions.mean(axis=1, keepdims=True), 1e-15)
    return np.exp(np.log(np.nan_to_num(np.fmax(precisions, least), nan=1, posinf=1)).round(3))
