"""A PyTensor graph as a function of a flat vector, compiled for each shape of its data."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import numpy as np
import pytensor
from pytensor.graph import FunctionGraph, Variable, rewrite_graph

from bayesmlp.inference.backend.assembly import Machine, aligned
from bayesmlp.inference.backend.lowering import Lowering

_NEEDLESS = ("shape_unsafe", "dot_diag_to_elemwise")  # the second is slow to rule out
_lock = threading.Lock()


def untraced() -> Any:
    """A context in which PyTensor does not record where each variable was made, which is slow."""
    return pytensor.config.change_flags(traceback__limit=0)


@contextmanager
def in_doubles() -> Iterator[None]:
    """Build graphs in double precision, whatever the user has set PyTensor's floatX to."""
    with (
        nullcontext()
        if pytensor.config.floatX == "float64"
        else pytensor.config.change_flags(floatX="float64")
    ):
        yield


def stabilised(value: Variable) -> Variable:
    """The same value, with forms such as log(sigmoid(x)) rewritten so that they cannot overflow."""
    graph = FunctionGraph(outputs=[value], copy_inputs=False, copy_orphans=False)
    rewrite_graph(graph, include=("canonicalize", "stabilize"), exclude=_NEEDLESS)
    return graph.outputs[0]


class Bound(NamedTuple):
    """Machine code with its data, `values`, and the sizes of its memory and of its result."""

    machine: Machine
    values: np.ndarray
    work: int
    size: int

    def __reduce__(self) -> tuple:
        return _restored, tuple(self)

    def __call__(self, q: np.ndarray) -> np.ndarray:
        """The result for each row of q: (len(q), size)."""
        out = np.empty((len(q), self.size))
        q = np.ascontiguousarray(q, dtype=float)
        self.machine(q, self.values, aligned(self.work), out, len(q))
        return out


def _restored(machine: Machine, values: np.ndarray, work: int, size: int) -> Bound:
    bound = Bound(machine, aligned(len(values)), work, size)
    bound.values[:] = values
    return bound


class Program:
    """From the `parameters`, laid end to end, to the `outputs`, flattened and joined."""

    def __init__(self, outputs: Sequence[Variable], parameters: Mapping[Variable, tuple]) -> None:
        self._outputs, self._parameters = outputs, parameters
        self._lowered: dict[tuple, Lowering] = {}

    def bind(self, data: Mapping[Variable, Any] | None = None) -> Bound:
        """Take the graph's shared data as they are now, with those in `data` in their place."""
        data = data or {}
        key = tuple((variable, np.shape(value)) for variable, value in data.items())
        with _lock, in_doubles(), np.errstate(all="ignore"):
            if first := key not in self._lowered:
                self._lowered[key] = Lowering(self._outputs, self._parameters, data)
        lowered, known = self._lowered[key], {}  # type: ignore[var-annotated]
        values = aligned(lowered.values_size)
        with np.errstate(all="ignore"):
            for fixed, slot in lowered.slots.items():
                flat = np.ravel(fixed.value if first else fixed.given(data, known))
                values[slot.source.start :][: np.prod(slot.shape, dtype=int)] = flat
        return Bound(lowered.machine, values, lowered.loops.work, lowered.outputs_size)
