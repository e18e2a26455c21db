"""Metropolis–Hastings over slots, in which a slot can jump to any column at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import pymc as pm
from pymc.step_methods.compound import BlockedStep, Competence, StepMethodState
from pymc.step_methods.state import dataclass_state
from pymc.util import RandomGenerator, get_random_generator
from pytensor.graph import Variable

from bayesmlp.inference.slots.target import Place, Target, layout_of
from bayesmlp.inference.slots.working import Rotated, Scaled, Whitening

_MOST_TURNS = 8
_SCALE_ACCEPTANCE, _PATH_ACCEPTANCE = 0.44, 0.8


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
    angle: float
    stand_in: StandIn | None


class _Visit(NamedTuple):
    """A place in whitened coordinates, with the log density and its gradient in those."""

    place: Place
    maps: list[Whitening]
    white: np.ndarray
    height: float
    by_weights: np.ndarray


class SlotMetropolis(pm.Metropolis):
    """The step method for `prior="sparse"`. It moves the slots, the weights and their scales.

    Each slot in turn gets a column that is drawn from its odds among all columns, with the weights
    integrated out. The weights follow it. Those odds come from a Normal stand-in for the
    likelihood, which warm-up fits. The model's own density accepts or rejects every move, so the
    draws are exact for any likelihood. Under a Normal one, a slot's move is a Gibbs draw.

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
    stand_in: StandIn | None
    steps_done: int
    angle: float

    def __init__(
        self,
        vars: Sequence[Variable] | None = None,
        *,
        model: pm.Model | None = None,
        rng: RandomGenerator = None,
        initial_point: dict[str, np.ndarray] | None = None,
        compile_kwargs: dict | None = None,
        blocked: bool = True,
    ) -> None:
        model = pm.modelcontext(model)
        if (layout := layout_of(model)) is None:
            raise ValueError("SlotMetropolis needs a model with prior='sparse'.")
        if vars is not None or compile_kwargs:
            raise ValueError("SlotMetropolis finds its variables and compiles: give it neither.")
        self.target = Target(model, layout)
        self.vars, self.blocked, self.rng = self.target.variables, True, get_random_generator(rng)
        self.var_names = tuple(variable.name for variable in self.vars)
        self._rotated: list[Rotated] = []
        self._outcomes: list[bool] = []
        self.reset_tuning()
        start = self.target.place(self.target.start)
        jitter = np.random.default_rng(0).uniform(-0.5, 0.5, start.weights.shape)
        self._check(start._replace(slots=1 + 0 * start.slots, weights=jitter), starting=True)

    def __getstate__(self) -> dict:
        return self.__dict__ | {"_rotated": []}

    def setup_chain(self, rng: np.random.Generator, tune: int, draws: int) -> None:
        BlockedStep.setup_chain(self, rng, tune, draws)
        self.reset_tuning()

    def reset_tuning(self) -> None:
        self.tune, self.steps_done, self.stand_in = True, 0, None
        self.strides, self.angle = np.full(self.target.scales, 0.6), np.pi / 4

    def _check(self, place: Place, *, starting: bool) -> None:
        self.target.density.hold_one("slots", place.slots)
        self.target.density.check(self.target.vector(place), starting=starting)

    def step(self, point: dict[str, np.ndarray]) -> tuple[dict[str, np.ndarray], list[dict]]:
        place, self._outcomes = self.target.place(point), []
        self.steps_done += 1
        if self.steps_done.bit_count() == 1:
            self._check(place, starting=self.steps_done == 1)
        with np.errstate(all="ignore"):
            visit = self._enter(place)
            for batches in self._schedule():
                visit = self._move_weights(visit)
                for number in range(len(place.logs)):
                    visit = self._move_scale(visit, number)
                visit = self._move_slots(visit, batches)
        rate = np.mean(self._outcomes)  # PyMC's progress bar reads `accept` and `scaling`
        stats = {"accepted": rate, "accept": rate, "scaling": self.angle}
        stats["evaluations"] = len(self._outcomes)
        return point | self.target.point(visit.place), [stats]

    def _schedule(self) -> list[list[np.ndarray]]:
        """For each round of a step, the batches of slots that are judged together.

        Where the stand-in is so good that paths can take their longest turns, a whole sweep is
        accepted. Otherwise each slot is judged alone, and the weights move more often.
        """
        count = self.target.slots
        if self.angle > 1.5:
            return [[self.rng.permutation(count)] for _ in range(2)]
        return [list(some[:, None]) for some in np.array_split(self.rng.permutation(count), 4)]

    def _enter(self, place: Place) -> _Visit:
        """Bring the stand-in up to date, and whiten the place under it."""
        if self.tune or self.stand_in is None:
            self.stand_in = self._learn(place)
        precisions = self.stand_in.precisions
        if not np.array_equal([each.precisions for each in self._rotated], precisions):
            self._rotated.clear()
            self._rotated += [Rotated(self.target.design, own) for own in precisions]
        pulls = self.stand_in.pulls + self.target.row_slopes(self.stand_in.reference)
        for rotated, own in zip(self._rotated, pulls, strict=True):
            rotated.aim(np.nan_to_num(own))
        maps = self._maps(self._scaled(place.logs), place.slots)
        white = np.array([each.white(own) for each, own in zip(maps, place.weights, strict=True)])
        return self._visit(place, maps, white)

    def _learn(self, place: Place) -> StandIn:
        """Match the likelihood's mean slope and curvature, over windows that double in length."""
        target, old = self.target, self.stand_in
        slopes, reference = target.row_slopes(place), old.reference if old else place
        seen = [target.row_curvatures(place, slopes), target.function(place)]
        seen += [slopes - target.row_slopes(reference), np.ones(1)]
        if old:
            old.sums = [a + b for a, b in zip(old.sums, seen, strict=True)]
            if self.steps_done.bit_count() > 1:
                return old
        curvatures, function, excess, count = old.sums if old else seen
        least = 1e-3 * np.abs(curvatures).mean(axis=1, keepdims=True) + 1e-12
        precisions = np.nan_to_num(np.fmax(curvatures, least) / count, nan=1, posinf=1)
        # Rounded, so that a Normal likelihood keeps its rotation from one window to the next.
        precisions = np.exp(np.log(precisions).round(3))
        pulls = (precisions * function + excess) / count + target.row_slopes(reference) - slopes
        return StandIn(precisions, pulls, place, [0 * part for part in seen])

    def _scaled(self, logs: np.ndarray) -> list[Scaled]:
        scales = zip(self._rotated, np.exp(logs), self.target.variances(logs), strict=False)
        return [Scaled(*each) for each in scales]

    @staticmethod
    def _maps(scaled: list[Scaled], slots: np.ndarray) -> list[Whitening]:
        return [Whitening(each, slots) for each in scaled]

    def _visit(self, place: Place, maps: list[Whitening], white: np.ndarray) -> _Visit:
        weights = np.array([each.weights(own) for each, own in zip(maps, white, strict=True)])
        place = place._replace(weights=weights)
        height, by_weights = self.target(place)
        return _Visit(place, maps, white, height + sum(m.log_jacobian for m in maps), by_weights)

    def _choose(self, old: _Visit, new: _Visit, log_hastings: float = 0.0) -> _Visit:
        log_ratio = new.height - old.height + log_hastings
        self._outcomes.append(
            bool(np.isfinite(log_ratio) and np.log(self.rng.random()) < log_ratio)
        )
        return new if self._outcomes[-1] else old

    def _retuned(self, value: float, aim: float) -> float:
        """A step's size after the last move: larger if that was accepted."""
        return value * np.exp(self.tune * (self._outcomes[-1] - aim) / np.sqrt(3 + self.steps_done))

    def _move_weights(self, start: _Visit) -> _Visit:
        """A Hamiltonian path that is exact under the stand-in (Shahbaba and others, 2014)."""

        def force(visit: _Visit) -> np.ndarray:
            pairs = zip(visit.maps, visit.by_weights, strict=True)
            return np.array([each.slopes(own) for each, own in pairs]) + visit.white

        turns = min(int(np.ceil(1.2 / self.angle)), _MOST_TURNS)
        angle, first = (
            self.angle * self.rng.uniform(0.6, 1),
            self.rng.normal(size=start.white.shape),
        )
        visit, momentum = start, first + angle / 2 * force(start)
        for turn in range(turns):
            white = np.cos(angle) * visit.white + np.sin(angle) * momentum
            momentum = np.cos(angle) * momentum - np.sin(angle) * visit.white
            visit = self._visit(start.place, start.maps, white)
            momentum += angle / (1 if turn + 1 < turns else 2) * force(visit)
        visit = self._choose(start, visit, (np.sum(first**2) - np.sum(momentum**2)) / 2)
        self.angle = min(self._retuned(self.angle, _PATH_ACCEPTANCE), np.pi / 2)
        return visit

    def _move_scale(self, visit: _Visit, number: int) -> _Visit:
        logs = visit.place.logs.copy()
        logs[number] += self.strides[number] * self.rng.normal()
        maps = self._maps(self._scaled(logs), visit.place.slots)
        visit = self._choose(visit, self._visit(visit.place._replace(logs=logs), maps, visit.white))
        self.strides[number] = self._retuned(self.strides[number], _SCALE_ACCEPTANCE)
        return visit

    def _move_slots(self, visit: _Visit, batches: list[np.ndarray]) -> _Visit:
        """Gibbs draws under the stand-in, in a random order."""
        scaled, rng = [each.scaled for each in visit.maps], self.rng
        known: dict[bytes, tuple[np.ndarray, np.ndarray]] = {}  # empty slots share their odds
        for batch in batches:
            slots, log_hastings = visit.place.slots.copy(), 0.0
            for number in batch:
                old, slots[number] = slots[number], 0
                others = np.sort(slots[slots > 0])
                if (key := others.tobytes()) not in known:
                    known[key] = self._odds(scaled, others)
                log_odds, totals = known[key]
                slots[number] = totals.searchsorted(totals[-1] * rng.random())
                log_hastings += float(log_odds[old]) - float(log_odds[slots[number]])
            if (slots != visit.place.slots).any():
                place = visit.place._replace(slots=slots)
                moved = self._visit(place, self._maps(scaled, slots), visit.white)
                visit = self._choose(visit, moved, log_hastings)
        return visit

    def _odds(self, scaled: list[Scaled], others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log odds of each value of a slot, and the running sums of those odds."""
        log_odds = self.target.log_chances.copy()
        for each in scaled:
            log_odds[1:] += each.log_odds(others)
        return log_odds, np.exp(log_odds - log_odds.max()).cumsum(dtype=float)

    @staticmethod
    def competence(var: Variable, has_grad: bool = False) -> Competence:
        return Competence.INCOMPATIBLE
