"""Between the layer's NumPy code, the arrays that a recipe keeps, and PyTensor's graphs."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Op, Variable

from bayesmlp.models.parts.derived import Arrays

_BLOCK_ROWS = 256
_REMEMBERED_NUMBERS = 10_000_000


def packed(*parts: NamedTuple) -> Arrays:
    """The fields of some named tuples, each under the name of its class and its own."""
    return {
        f"{type(part).__name__.lower()}_{name}": np.asarray(value)
        for part in parts
        for name, value in part._asdict().items()
    }


def unpacked[Part: NamedTuple](kind: type[Part], arrays: Arrays) -> Part:
    return kind._make(arrays[f"{kind.__name__.lower()}_{name}"] for name in kind._fields)


def stacked[Part: NamedTuple](parts: Sequence[Part]) -> Part:
    """Several named tuples as one, whose fields have a new first axis."""
    return parts[0]._make(map(np.array, zip(*parts, strict=True)))


def unstacked[Part: NamedTuple](parts: Part) -> list[Part]:
    return [parts._make(fields) for fields in zip(*parts, strict=True)]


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
