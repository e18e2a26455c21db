"""Let PyTensor run a graph: on its own backend in place of our code, or in Python to check it."""

import ctypes
import math
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.compile import Mode
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.rewriting import inline_ofg_node
from pytensor.graph import Apply, Variable
from pytensor.graph.replace import clone_replace
from pytensor.graph.rewriting.basic import dfs_rewriter, node_rewriter

from bayesmlp.inference.backend.flags import in_doubles, untraced, user_mode
from bayesmlp.inference.backend.machine.assembly import RUN

# To run an inner graph, PyTensor would first build a C extension, which takes seconds.
_INLINE = dfs_rewriter(node_rewriter([OpFromGraph])(lambda _, node: inline_ofg_node(node)))


@node_rewriter([pt.softplus])
def _whole_softplus(_: object, node: Apply) -> list[Variable]:
    """PyTensor would interpret its own one element at a time."""
    (x,) = node.inputs
    return [pt.maximum(x, 0) + pt.log1p(pt.exp(-abs(x)))]


@node_rewriter([pt.second])
def _whole_fill(_: object, node: Apply) -> list[Variable]:
    """The same goes for `zeros_like`, of which a gradient has many."""
    like, value = node.inputs
    return [pt.switch(pt.eq(like, like), value, value)]


INTERPRETED = Mode("py", "minimum_compile").register(
    (_INLINE, -2), (dfs_rewriter(_whole_softplus, _whole_fill), -1)
)


def interpreted(
    inputs: Iterable[Variable], outputs: Sequence[Variable], updates: dict | None = None
) -> Callable:
    """A function of the graph that needs no compilation."""
    with untraced():
        return pytensor.function(
            list(inputs), list(outputs), updates=updates, mode=INTERPRETED, on_unused_input="ignore"
        )


def compiled_by_pymc(inputs: Iterable[Variable], outputs: Sequence[Variable]) -> Callable:
    """A function of the graph on PyTensor's own backend, which is Numba unless the user says."""
    return pm.compile(
        list(inputs), list(outputs), random_seed=0, mode=user_mode(), on_unused_input="ignore"
    )


class GraphFunction:
    """From rows of `parameters`, laid end to end, to the `outputs`, flattened and joined.

    `make` is `interpreted` or `compiled_by_pymc`, and runs at the first call in each process. The
    shared variables in `data` become inputs, so one function serves data of any shape.
    """

    def __init__(
        self,
        outputs: Sequence[Variable],
        parameters: Mapping[Variable, tuple[int, ...]],
        data: Sequence[Variable],
        make: Callable[..., Callable],
    ) -> None:
        self._outputs, self._parameters, self._data, self._make = outputs, parameters, data, make
        self._ends = np.cumsum([math.prod(shape) for shape in parameters.values()])
        self._function: Callable | None = None
        self._lock = threading.Lock()  # a PyTensor function has one store for its inputs

    def __reduce__(self) -> tuple:
        return GraphFunction, (self._outputs, self._parameters, self._data, self._make)

    def __call__(self, q: np.ndarray, data: Sequence) -> np.ndarray:
        with self._lock, np.errstate(all="ignore"):
            function = self._function = self._function or self._made()
            return np.array([_joined(function(*self._split(row), *data)) for row in q])

    def _made(self) -> Callable:
        with in_doubles(), untraced():
            inputs = {variable: variable.type() for variable in self._data}
            outputs = clone_replace(list(self._outputs), inputs)
            return self._make([*self._parameters, *inputs.values()], outputs)

    def _split(self, row: np.ndarray) -> list[np.ndarray]:
        return [
            row[end - math.prod(shape) : end].reshape(shape).astype(variable.dtype)
            for (variable, shape), end in zip(self._parameters.items(), self._ends, strict=True)
        ]


def _joined(results: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.ravel(result) for result in results], dtype=float)


class OnPyTensor(NamedTuple):
    """A `GraphFunction` with its data. It is called as a `Bound` is."""

    function: GraphFunction
    data: list

    def __call__(self, q: np.ndarray) -> np.ndarray:
        """The result for each row of q: (len(q), size)."""
        return self.function(q, self.data)


class Callback:
    """A Python function of one vector, at an `address` where a compiled loop can call it.

    An exception cannot pass through that loop. So the loop gets NaN from then on, and its caller
    must call `raise_pending` afterwards.
    """

    def __init__(
        self, function: Callable[[np.ndarray], np.ndarray], inputs: int, size: int
    ) -> None:
        self._pending: list[BaseException] = []
        pending = self._pending

        def run(q: int, values: int, work: int, out: int, count: int) -> None:
            result = _memory(out, size)
            result[:] = np.nan
            try:
                if not pending:
                    result[:] = function(_memory(q, inputs))
            except BaseException as error:
                pending.append(error)

        self._run = RUN(run)
        self.address = ctypes.c_void_p.from_buffer(self._run).value or 0

    def raise_pending(self) -> None:
        if self._pending:
            raise self._pending.pop()


def _memory(address: int, size: int) -> np.ndarray:
    return np.frombuffer((ctypes.c_double * size).from_address(address))
