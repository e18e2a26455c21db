"""A model's log density, compiled from its own graph."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors

from bayesmlp.inference.backend.calling import Addresses
from bayesmlp.inference.backend.compiled import Bound, Program
from bayesmlp.inference.backend.fallback import Callback, OnPyTensor
from bayesmlp.inference.backend.flags import untraced
from bayesmlp.inference.backend.kronecker import Block
from bayesmlp.inference.backend.machine.assembly import SINGLE, aligned
from bayesmlp.inference.backend.machine.leapfrog import Leapfrog, leapfrog_in_python
from bayesmlp.inference.backend.rewriting import stabilised
from bayesmlp.inference.backend.rows import rows_are_independent
from bayesmlp.inference.backend.standing import CompilerMismatchError, standing_of

BLOCK_ROWS = 1000  # a block's hidden layers then stay in the processor's cache
_OF_THIS_PROCESS = ("data", "_leapfrogs", "_callback")


class CollapsedLikelihood(NamedTuple):
    """A log likelihood with its own gradients, a further result, and the potentials that stay."""

    value: Variable
    slopes: dict[Variable, Variable]
    extra: Variable
    potentials: list[Variable]


class LogDensity:
    """log p(q, y) as a function of the variables in `shapes`, laid end to end.

    The variables in `held`, such as those of another step method, are set with `hold`. A `marginal`
    takes the place of the model's likelihood, and its extra result follows the gradient.
    A `rough` gradient is in single precision, and takes half the time. The value is exact.
    The data are copied when this is made: later calls of `pm.set_data` do not reach it.
    """

    blocks: list[Bound | OnPyTensor]
    _program: Program

    rough: "LogDensity | None" = None
    """What gives the gradient, after a zero, if that is rough."""
    energy = np.nan
    """That at the start of the last Hamiltonian path."""

    def __init__(
        self,
        model: pm.Model,
        shapes: Mapping[Variable, tuple[int, ...]],
        *,
        gradient: bool,
        rough: bool = False,
        jacobian: bool = True,
        held: Mapping[Variable, tuple[int, ...]] | None = None,
        marginal: CollapsedLikelihood | None = None,
    ) -> None:
        inputs = {**shapes, **(held or {})}
        ends = np.cumsum([math.prod(shape) for shape in inputs.values()])
        self.held = {
            v.name: slice(end - math.prod(inputs[v]), end)
            for v, end in zip(inputs, ends, strict=True)
            if v not in shapes
        }
        self._inputs, self._size = np.zeros(ends[-1]), int(ends[len(shapes) - 1])
        self._gradient, standing = gradient and not rough, standing_of(model)
        self.shapes = tuple(shapes.values())
        self.shipped = standing.shipped
        # Each block of rows carries its share of the prior, so the blocks sum to the whole.
        self._share = pytensor.shared(np.float64(1))
        self._row_data = {} if marginal else _row_data(model)
        self.rows = min(map(len, self._row_data.values()), default=0)
        with untraced():
            terms = _terms(model, inputs, jacobian, marginal)
            by_row = [
                term
                for variable, term in terms.items()
                if variable not in model.free_RVs and self._row_data.keys() & set(ancestors([term]))
            ]
            others = [term for term in terms.values() if term not in by_row]
            self.separable = self.rows > BLOCK_ROWS and (
                self.shipped or rows_are_independent(by_row, others, self._row_data)
            )
            if self.separable or self.shipped:
                logp = sum((1 if t in by_row else self._share) * t.sum() for t in terms.values())
            else:  # as PyMC writes it, so that even its rounding is the same
                logp = pt.sum([term.sum() for term in terms.values()])
            outputs = self._outputs(logp, list(shapes) if gradient else [], marginal)
        count = -(-self.rows // BLOCK_ROWS) if self.separable else 1
        if rough:
            value, *slopes = outputs
            twin, outputs = object.__new__(LogDensity), [value]
            twin.__dict__ = self.__dict__ | {"_inputs": self._inputs.copy()}
            twin._program = Program([pt.zeros(()), *slopes], inputs, standing, SINGLE)
            twin.use_blocks(count)
            self.rough = twin
        self._program = Program(outputs, inputs, standing)
        self.use_blocks(count)

    def _outputs(
        self, logp: Variable, moved: list[Variable], marginal: CollapsedLikelihood | None
    ) -> list[Variable]:
        if not (marginal and self.shipped):  # our priors are stable as they are written
            logp = stabilised(logp, shipped=self.shipped)
        options = {"known_grads": marginal and marginal.slopes, "disconnected_inputs": "ignore"}
        slopes = pt.grad(logp, moved, **options) if moved else []
        return [logp + marginal.value, *slopes, marginal.extra] if marginal else [logp, *slopes]

    def __getstate__(self) -> dict[str, Any]:
        # A shipped model is never checked, so its copies need no graph.
        unused = ("_program", "_row_data", "_share", "_parts") if self.shipped else ()
        return {k: v for k, v in self.__dict__.items() if k not in (*_OF_THIS_PROCESS, *unused)}

    @property
    def falls_back(self) -> bool:
        """Whether PyTensor's own backend runs it, in place of our machine code."""
        return isinstance(self.blocks[0], OnPyTensor) or bool(self.rough and self.rough.falls_back)

    @property
    def inputs(self) -> np.ndarray:
        """A copy of the variables as they were last given, followed by those that are held."""
        return self._inputs.copy()

    @cached_property
    def data(self) -> Addresses:
        """What a compiled loop needs in order to call it. After the loop, call `raise_pending`."""
        bounds = [block for block in self.blocks if isinstance(block, Bound)]
        if bounds:
            table = [(bound.machine.link(), bound.values.ctypes.data) for bound in bounds]
            size, work = bounds[0].size, max(bound.work for bound in bounds)
        else:
            size, work = len(self(self._inputs)), 0
            self._callback = Callback(self, len(self._inputs), size)
            table = [(self._callback.address, 0)]
        return np.array(table, dtype=np.int64), self._inputs, aligned(work + size), size

    def raise_pending(self) -> None:
        """Raise any exception that the model met while a compiled loop was calling it."""
        if "_callback" in self.__dict__:
            self._callback.raise_pending()

    @cached_property
    def _leapfrogs(self) -> dict[tuple[Block, ...], Callable]:
        return {}

    def leapfrog(
        self,
        q: np.ndarray,
        velocity: np.ndarray,
        factor: np.ndarray,
        steps: int,
        blocks: tuple[Block, ...] = (),
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The steps of a `Leapfrog`, in machine code if the density is."""
        if self.rough:
            q, velocity, density = self.rough.leapfrog(q, velocity, factor, steps, blocks)
            density[0] = self._total(q)[0] if np.isfinite(q).all() else -np.inf
            return q, velocity, density
        if blocks not in self._leapfrogs:
            self._leapfrogs[blocks] = (
                partial(leapfrog_in_python, self, blocks)
                if self.falls_back
                else Leapfrog(self.data, self._size, blocks)
            )
        return self._leapfrogs[blocks](q, velocity, factor, steps)

    def __call__(self, q: np.ndarray, blocks: Sequence[int] | None = None) -> np.ndarray:
        """The log density, followed by its gradient if that was compiled; or some blocks' part."""
        total = self._total(q, blocks)
        return np.concatenate([total, self.rough(q, blocks)[1:]]) if self.rough else total

    def _total(self, q: np.ndarray, blocks: Sequence[int] | None = None) -> np.ndarray:
        self._inputs[: len(q)] = q
        chosen = self.blocks if blocks is None else [self.blocks[number] for number in blocks]
        total = self._evaluate(chosen[0])
        for block in chosen[1:]:
            total += self._evaluate(block)
        return total

    def _evaluate(self, block: Bound | OnPyTensor) -> np.ndarray:
        if isinstance(block, OnPyTensor):
            return block(self._inputs[None])[0]
        out = np.empty(block.size)
        block.machine(self._inputs, block.values, self.data[2], out, 1)
        return out

    def hold(self, point: Mapping[str, np.ndarray]) -> None:
        """Set the variables that are held."""
        for name in self.held:
            self.hold_one(name, point[name])

    def hold_one(self, name: str, value: np.ndarray) -> None:
        self._inputs[self.held[name]] = np.ravel(value)
        if self.rough:
            self.rough.hold_one(name, value)

    def use_blocks(self, count: int, order: np.ndarray | None = None) -> None:
        """Sum over `count` blocks of nearly equal size, of the rows in this `order`."""
        self._parts = np.array_split(np.arange(self.rows) if order is None else order, count)
        self._bind()
        if any(isinstance(block, Bound) and block.guarded for block in self.blocks):
            self._program.fall_back("bayesmlp's compiler cannot raise an assertion's error")
        if self._program.falls_back:
            self._bind()

    def _bind(self) -> None:
        share = {self._share: np.array(1 / len(self._parts))}
        # Rows that are not proven independent keep their place, whatever their data are used for.
        rows = self._row_data if self.separable else {}
        self.blocks = [
            self._program.bind(share | {variable: value[part] for variable, value in rows.items()})
            for part in self._parts
        ]
        for name in _OF_THIS_PROCESS:
            self.__dict__.pop(name, None)

    def check(self, q: np.ndarray, *, starting: bool = False) -> None:
        """Compare the result at q with PyMC's on all rows at once, unless the model is shipped.

        If they differ where a run is `starting`, it falls back. Later on, that is an error.
        """
        if self.shipped or isinstance(self.blocks[0], OnPyTensor):
            return
        found = self._total(q)
        if _agree(found, self._program.expected(self._inputs)):
            return
        what = "the log density or its gradient" if self._gradient else "the log density"
        if not starting:
            raise CompilerMismatchError(what)
        self._program.fall_back(f"bayesmlp's compiler and PyMC disagreed on {what}")
        self._bind()


def _agree(found: np.ndarray, expected: np.ndarray) -> bool:
    """Whether two results of a `LogDensity` differ by rounding alone."""
    if not np.isfinite(expected[0]):  # a sampler rejects such a point, whatever its gradient
        return not np.isfinite(found[0])
    finite = np.isfinite(expected)
    # A gradient sums large terms of both signs. Its error slows a chain, and does not bias it.
    slack = 1e-4 * (1 + np.abs(expected)) + 1e-9 * np.abs(expected[finite]).max()
    slack[0] = 1e-5 + 1e-9 * abs(expected[0])
    return bool((np.abs(found[finite] - expected[finite]) <= slack[finite]).all())


def _terms(
    model: pm.Model,
    inputs: Mapping[Variable, tuple],
    jacobian: bool,
    marginal: CollapsedLikelihood | None,
) -> dict[Variable, Variable]:
    """The log density of each variable and potential that counts, element by element."""
    variables = [rv for rv in model.free_RVs if model.rvs_to_values[rv] in inputs]
    variables += marginal.potentials if marginal else model.potentials + model.observed_RVs
    return dict(zip(variables, model.logp(variables, jacobian=jacobian, sum=False), strict=True))


def _row_data(model: pm.Model) -> dict[Variable, np.ndarray]:
    """The `pm.Data` that has a row for each observation, when one variable is observed."""
    data = {
        v: v.get_value(borrow=True) for v in model.data_vars if v.ndim and hasattr(v, "get_value")
    }
    sources = [
        v for v in ancestors([model.rvs_to_values[y] for y in model.observed_RVs]) if v in data
    ]
    if len(model.observed_RVs) != 1 or len(sources) != 1:
        return {}
    return {v: value for v, value in data.items() if len(value) == len(data[sources[0]])}
