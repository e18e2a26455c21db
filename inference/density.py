"""A model's log density, compiled from its own graph."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors

from bayesmlp.inference.backend.assembly import aligned
from bayesmlp.inference.backend.compiled import Program, stabilised
from bayesmlp.inference.backend.leapfrog import Leapfrog

BLOCK_ROWS = 1000  # a block's hidden layers then stay in the processor's cache


class Marginal(NamedTuple):
    """A log likelihood with its own gradients, a further result, and the potentials that stay."""

    value: Variable
    slopes: dict[Variable, Variable]
    extra: Variable
    potentials: list[Variable]


class LogDensity:
    """log p(q, y) as a function of the variables in `shapes`, laid end to end.

    The variables in `held`, such as those of another step method, are set with `hold`. A `marginal`
    takes the place of the model's likelihood, and its extra result follows the gradient.
    The data are copied when this is made: later calls of `pm.set_data` do not reach it.
    """

    def __init__(
        self,
        model: pm.Model,
        shapes: Mapping[Variable, tuple[int, ...]],
        *,
        gradient: bool,
        jacobian: bool = True,
        held: Mapping[Variable, tuple[int, ...]] | None = None,
        marginal: Marginal | None = None,
    ) -> None:
        inputs = {**shapes, **(held or {})}
        ends = np.cumsum([math.prod(shape) for shape in inputs.values()])
        self.held = {
            v.name: slice(end - math.prod(inputs[v]), end)
            for v, end in zip(inputs, ends, strict=True)
            if v not in shapes
        }
        self._inputs = np.zeros(ends[-1])
        # Each block of rows carries its share of the prior, so the blocks sum to the whole.
        self._share = pytensor.shared(np.float64(1))
        free = [rv for rv in model.free_RVs if model.rvs_to_values[rv] in inputs]
        observed, potentials = (
            ([], marginal.potentials) if marginal else (model.observed_RVs, model.potentials)
        )
        terms = model.logp(free + potentials + observed, jacobian=jacobian, sum=False)
        self._row_data = {} if marginal else _row_data(model)
        by_row = observed + [p for p in potentials if self._row_data.keys() & set(ancestors([p]))]
        shares = [1 if v in by_row else self._share for v in free + potentials + observed]
        logp = sum(share * term.sum() for share, term in zip(shares, terms, strict=True))
        logp = logp if marginal else stabilised(logp)
        options = {"known_grads": marginal and marginal.slopes, "disconnected_inputs": "ignore"}
        slopes = pt.grad(logp, list(shapes), **options) if gradient else []
        outputs = [logp + marginal.value, *slopes, marginal.extra] if marginal else [logp, *slopes]
        self._program = Program(outputs, inputs)
        self.rows = min(map(len, self._row_data.values()), default=0)
        self.separable = self.rows > BLOCK_ROWS and self._split(int(ends[len(shapes) - 1]))
        if not self.separable:
            self.use_blocks(1)

    def __getstate__(self) -> dict[str, Any]:
        return {"held": self.held, "_inputs": self._inputs, "blocks": self.blocks}

    @cached_property
    def data(self) -> tuple:
        """Each block's addresses in this process, all inputs, working memory, a result's size."""
        table = [(block.machine.address, block.values.ctypes.data) for block in self.blocks]
        size = self.blocks[0].size
        work = aligned(max(block.work for block in self.blocks) + size)
        return np.array(table, dtype=np.int64), self._inputs, work, size

    @cached_property
    def leapfrog(self) -> Leapfrog:
        """Steps along the gradient, in machine code."""
        held = sum(place.stop - place.start for place in self.held.values())
        return Leapfrog(self.data, len(self._inputs) - held)

    def __call__(self, q: np.ndarray, blocks: Sequence[int] | None = None) -> np.ndarray:
        """The log density, followed by its gradient if that was compiled; or some blocks' part."""
        self._inputs[: len(q)] = q
        total, out = np.zeros((2, self.blocks[0].size))
        for number in range(len(self.blocks)) if blocks is None else blocks:
            self.blocks[number].machine(
                self._inputs, self.blocks[number].values, self.data[2], out, 1
            )
            total += out
        return total

    def hold(self, point: Mapping[str, np.ndarray]) -> None:
        """Set the variables that are held."""
        for name, place in self.held.items():
            self._inputs[place] = np.ravel(point[name])

    def use_blocks(self, count: int, order: np.ndarray | None = None) -> None:
        """Sum over `count` blocks of nearly equal size, of the rows in this `order`."""
        parts = np.array_split(np.arange(self.rows) if order is None else order, count)
        share = {self._share: np.array(1 / count)}
        self.blocks = [
            self._program.bind(share | {v: value[part] for v, value in self._row_data.items()})
            for part in parts
        ]
        for name in ("data", "leapfrog"):
            self.__dict__.pop(name, None)

    def _split(self, size: int) -> bool:
        """Go over to blocks, if the model's rows turn out to be independent terms."""
        q = 0.1 * np.random.default_rng(0).normal(size=size)
        self.use_blocks(1)
        whole = self(q)
        try:
            self.use_blocks(-(-self.rows // BLOCK_ROWS))
        except (ValueError, AssertionError, IndexError):  # some other term has a row's shape
            return False
        return bool(np.isfinite(whole[0]) and np.allclose(self(q), whole, rtol=1e-9, atol=1e-7))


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
