"""Between NumPy's functions of a table's rows and PyTensor's graphs."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile import Mode, SharedVariable
from pytensor.graph import Apply, Op, Variable
from pytensor.graph.traversal import graph_inputs, toposort
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import Shape
from pytensor.tensor.subtensor import Subtensor

_BLOCK_ROWS = 256
_REMEMBERED_NUMBERS = 10_000_000


def value_of(data: Variable) -> np.ndarray:
    """What a `pm.Data`, or an expression of one, holds now."""
    return data.eval(mode=Mode("py", None))


def is_product(op: Op) -> bool:
    """Whether it multiplies matrices, as `dot` and `@` do."""
    return isinstance(getattr(op, "core_op", op), Dot)


def lengths(
    graphs: Sequence[Variable], blockers: Sequence[Variable] = ()
) -> dict[Variable, pt.TensorConstant]:
    """Each length of an axis that these graphs read, as `inputs.shape[1]` is, with its value."""
    found = [
        node.outputs[0]
        for node in toposort(graphs, blockers)
        if isinstance(node.op, Subtensor) and not node.outputs[0].ndim
        if node.inputs[0].owner and isinstance(node.inputs[0].owner.op, Shape)
    ]
    values = pytensor.function([], found, Mode("py", "minimum_compile"))() if found else []
    return {own: pt.constant(v, dtype=own.dtype) for own, v in zip(found, values, strict=True)}


def shape_of(tensor: Variable) -> tuple[int, ...]:
    """Its shape in one training row: that of its axes after the first."""
    if None not in tensor.type.shape[1:]:
        return tensor.type.shape[1:]
    return tuple(value_of(pt.shape(tensor)).tolist()[1:])


def row_data(graphs: Iterable[Variable], rows: int) -> Sequence[SharedVariable]:
    """The `pm.Data` in these graphs that have a value for each of so many rows."""
    shared = (v for v in graph_inputs(graphs) if isinstance(v, pt.sharedvar.TensorSharedVariable))
    return [v for v in shared if v.name and v.get_value(borrow=True).shape[:1] == (rows,)]


def by_block(function: Callable[[np.ndarray], np.ndarray], X: np.ndarray) -> np.ndarray:
    """A function of each row, a few rows at a time, so that its work stays in the cache."""
    first = function(X[:_BLOCK_ROWS])
    result = np.empty((len(X), *first.shape[1:]))
    result[:_BLOCK_ROWS] = first
    for start in range(_BLOCK_ROWS, len(X), _BLOCK_ROWS):
        result[start : start + _BLOCK_ROWS] = function(X[start : start + _BLOCK_ROWS])
    return result


class OfEachRow(Op):
    """A fixed NumPy function of each row of the inputs, whose result has this `shape`.

    It remembers its last result, since PyTensor's own backends ask for it at every evaluation.
    """

    def __init__(
        self, function: Callable[[np.ndarray], np.ndarray], shape: tuple[int, ...]
    ) -> None:
        self.function, self.shape = function, shape
        self._last = np.empty(0), np.empty(0)

    def make_node(self, X: Variable) -> Apply:
        return Apply(self, [X], [pt.tensor(dtype="float64", shape=(None, *self.shape))])

    def infer_shape(self, node: Apply, shapes: list) -> list:
        return [(shapes[0][0], *self.shape)]

    def perform(self, node: Apply, inputs: list, outputs: list) -> None:
        X, result = self._last
        if not np.array_equal(X, inputs[0]):
            result = by_block(self.function, np.asarray(inputs[0], dtype=float))
        if result.size <= _REMEMBERED_NUMBERS:
            self._last, result = (np.array(inputs[0]), result), result.copy()
        outputs[0][0] = result
