"""A model's log density, compiled from its own graph."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pymc as pm
import pytensor
from numba import njit, types
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.subtensor import AdvancedIncSubtensor, AdvancedSubtensor

from bayesmlp.inference.backend.compiled import FUNCTION, LAYOUTS, VECTOR, Program, specialised

BLOCK_ROWS = 1000  # a block's hidden layers then stay in the processor's cache
DATA = types.Tuple((VECTOR, LAYOUTS))


@njit(cache=True)
def evaluate(function: Callable, q: np.ndarray, data: tuple) -> np.ndarray:
    """The log density at q, followed by its gradient if that was compiled: a sum over blocks."""
    values, layouts = data
    total = function(q, values, layouts[0])
    for block in range(1, len(layouts)):
        total += function(q, values, layouts[block])
    return total


class LogDensity:
    """log p(q, y) as a function of the variables in `shapes`, laid end to end.

    Value variables in `held` belong to another step method, and are read from shared ones.
    The data are copied when this is made: later calls of `pm.set_data` do not reach it.
    """

    def __init__(
        self,
        model: pm.Model,
        shapes: Mapping[Variable, tuple[int, ...]],
        *,
        gradient: bool,
        jacobian: bool = True,
        held: Mapping[Variable, Variable] | None = None,
    ) -> None:
        held = held or {}
        # Each block of rows carries its share of the prior, so the blocks sum to the whole.
        share = pytensor.shared(np.float64(1))
        terms = [model.logp(model.free_RVs + model.potentials, jacobian=jacobian) * share]
        terms += [model.logp(model.observed_RVs)] if model.observed_RVs else []
        logp = pytensor.graph.graph_replace(sum(terms[1:], terms[0]), dict(held), strict=False)
        program = Program([logp], shapes, gradient=gradient)

        self.compiled, self.packed = program.compiled, program.pack()
        self.layouts = self.packed.layout[None]
        self._share = program.data.index(share)
        self._held = {v.name: program.data.index(s) for v, s in held.items() if s in program.data}
        self.row_data = program.positions(_row_data(model))
        self.rows = len(self.packed.array(self.row_data[0])) if self.row_data else 0
        self.separable = self.rows > BLOCK_ROWS // 2 and self._split(list(shapes.values()))

    @property
    def arguments(self) -> tuple:
        """What compiled code passes to `evaluate`, apart from q: the function and its data."""
        return self.compiled.function, (self.packed.values, self.layouts)

    def __call__(self, q: np.ndarray) -> np.ndarray:
        """The log density, followed by its gradient if that was compiled."""
        function, data = self.arguments
        return specialised(evaluate, VECTOR(FUNCTION, VECTOR, DATA))(function, q, data)

    def hold(self, point: Mapping[str, np.ndarray]) -> None:
        """Set the variables that another step method samples."""
        for name, position in self._held.items():
            self.packed.array(position)[...] = point[name]

    def use_blocks(self, count: int) -> None:
        """Sum over `count` blocks of rows, of nearly equal size."""
        edges = np.linspace(0, self.rows, count + 1).astype(int)
        self.layouts = np.array(
            [self.packed.window(self.row_data, *edges[i : i + 2]) for i in range(count)]
        )
        self.packed.array(self._share)[...] = 1 / count

    def _split(self, shapes: Sequence[tuple[int, ...]]) -> bool:
        """Go over to blocks, if the model's rows turn out to be independent terms."""
        q = 0.1 * np.random.default_rng(0).normal(size=sum(int(np.prod(s)) for s in shapes))
        whole = self(q)
        try:
            self.use_blocks(2)
            separable = np.isfinite(whole[0]) and np.allclose(self(q), whole, rtol=1e-9, atol=1e-7)
        except (ValueError, AssertionError, IndexError):  # some other term has a row's shape
            separable = False
        self.use_blocks(-(-self.rows // BLOCK_ROWS) if separable else 1)
        return bool(separable)


def _row_data(model: pm.Model) -> list[Variable]:
    """The `pm.Data` that has a row for each observation, when one variable is observed."""
    if len(model.observed_RVs) != 1:
        return []
    observed = model.rvs_to_values[model.observed_RVs[0]]
    data = [v for v in model.data_vars if v.ndim and hasattr(v, "get_value")]
    sources = [v for v in ancestors([observed]) if v in data]
    if len(sources) != 1:
        return []
    rows = len(sources[0].get_value(borrow=True))
    data = [v for v in data if len(v.get_value(borrow=True)) == rows]
    # Numba does not check indices, so data is never cut if the model picks rows out of it.
    for node in toposort(model.observed_RVs):
        picks = isinstance(node.op, AdvancedSubtensor | AdvancedIncSubtensor)
        if picks and set(data) & set(ancestors(node.inputs[:1])):
            return []
    return data
