"""A PyTensor graph as a function of a flat vector, compiled for each shape of its data."""

import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from pytensor.compile import SharedVariable
from pytensor.graph import Variable
from pytensor.graph.traversal import graph_inputs
from pytensor.tensor.random.type import RandomType

from bayesmlp.inference.backend.fallback import (
    GraphFunction,
    OnPyTensor,
    compiled_by_pymc,
    interpreted,
)
from bayesmlp.inference.backend.flags import in_doubles, untraced
from bayesmlp.inference.backend.lowering import Lowering
from bayesmlp.inference.backend.machine.assembly import (
    CACHE_LINE,
    DOUBLE,
    Machine,
    Precision,
    UnsupportedError,
    aligned,
)
from bayesmlp.inference.backend.rewriting import as_pymc_runs
from bayesmlp.inference.backend.standing import (
    SWITCH,
    CompilerMismatchError,
    Standing,
    switched_off,
)

__all__ = ["Bound", "Program", "in_doubles", "untraced"]

type Data = Mapping[Variable, np.ndarray]
"""Values that take the place of some of a graph's shared variables."""

_lock = threading.Lock()


class Bound(NamedTuple):
    """Machine code with its data, `values`, and the sizes of its memory and of its result.

    If it is `guarded`, the result's last number says whether the graph's assertions held.
    """

    machine: Machine
    values: np.ndarray
    work: int
    size: int
    guarded: bool

    def __reduce__(self) -> tuple:
        return _restored, tuple(self)

    def __call__(self, q: np.ndarray) -> np.ndarray:
        """The result for each row of q: (len(q), size)."""
        out = np.empty((len(q), self.size))
        q = np.ascontiguousarray(q, dtype=float)
        self.machine(q, self.values, aligned(self.work), out, len(q))
        return out


def _restored(machine: Machine, values: np.ndarray, work: int, size: int, guarded: bool) -> Bound:
    if values.ctypes.data % CACHE_LINE:
        values, given = aligned(len(values), values.dtype.name), values
        values[:] = given
    return Bound(machine, values, work, size, guarded)


class Program:
    """From the `parameters`, laid end to end, to the `outputs`, flattened and joined.

    It runs as our machine code if that can be exact, and otherwise `falls_back` to PyTensor's own
    backend. The graph's shared data are taken as they are now.
    """

    def __init__(
        self,
        outputs: Sequence[Variable],
        parameters: Mapping[Variable, tuple[int, ...]],
        standing: Standing | None = None,
        precision: Precision = DOUBLE,
    ) -> None:
        self._outputs, self._parameters, self._precision = outputs, parameters, precision
        self.standing = standing or Standing()
        self._data = {
            variable: variable.get_value(borrow=True)
            for variable in graph_inputs(outputs)
            if isinstance(variable, SharedVariable) and not isinstance(variable.type, RandomType)
        }
        self._lowered: dict[tuple, Lowering] = {}
        self._fallback = GraphFunction(outputs, parameters, list(self._data), compiled_by_pymc)
        self.falls_back = self._has_agreed = False
        if switched_off():
            self.fall_back(f"{SWITCH} is off")

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_lowered": {}}

    def fall_back(self, reason: str) -> None:
        """Let PyTensor run whatever is bound from now on."""
        self.falls_back = True
        self.standing.note(f"The model runs on PyTensor's own backend, which is slower: {reason}.")

    @cached_property
    def _rewritten(self) -> Sequence[Variable]:
        if self.standing.shipped:
            return self._outputs
        with in_doubles(), untraced():
            return as_pymc_runs(self._outputs)

    @cached_property
    def _reference(self) -> GraphFunction:
        return GraphFunction(self._rewritten, self._parameters, list(self._data), interpreted)

    def _all_data(self, data: Data) -> list:
        return [data.get(variable, value) for variable, value in self._data.items()]

    def bind(self, data: Data | None = None) -> Bound | OnPyTensor:
        """The function of the parameters, with these `data` in the place of the graph's own."""
        data = data or {}
        if not self.falls_back:
            try:
                with np.errstate(all="ignore"):
                    return self._machine_code(data)
            except UnsupportedError as error:
                self.fall_back(f"bayesmlp's compiler {error}")
        return OnPyTensor(self._fallback, self._all_data(data))

    def _machine_code(self, data: Data) -> Bound:
        key = tuple((variable, np.shape(value)) for variable, value in data.items())
        lowered = self._lowered.get(key)
        values = lowered.values_for(data) if lowered else None
        if lowered is None or values is None:
            with _lock, in_doubles():
                lowered = Lowering(
                    self._rewritten,
                    self._parameters,
                    {**self._data, **data},
                    shipped=self.standing.shipped,
                    precision=self._precision,
                )
                lowered.machine.link()
            self._lowered[key], values = lowered, lowered.values_for({})
        assert values is not None
        work, size = lowered.loops.work, lowered.outputs_size
        return Bound(lowered.machine, values, work, size, lowered.guarded)

    def expected(self, q: np.ndarray, data: Data | None = None) -> np.ndarray:
        """What PyTensor itself gives at one point, by running the graph in Python."""
        return self._reference(q[None], self._all_data(data or {}))[0]

    def checked(self, data: Data) -> Callable[[np.ndarray], np.ndarray]:
        """As `bind`, for predictions. Unless the model is shipped, some draws are checked.

        Those are the middle draw of the first call, and in any call the first whose result is not
        finite. A mismatch falls back if nothing has been returned yet, and is an error otherwise.
        """
        bound, calls = self.bind(data), 0

        def run(draws: np.ndarray) -> np.ndarray:
            nonlocal bound, calls
            results = bound(draws)
            if isinstance(bound, OnPyTensor):
                return results
            if bound.guarded:
                results, held = results[:, :-1], results[:, -1]
                for i in np.flatnonzero(held == 0):
                    results[i] = self.expected(draws[i], data)  # which raises PyMC's own error
            if self.standing.shipped:
                return results
            chosen = [*np.flatnonzero(~np.isfinite(results).all(axis=1))[:1]]
            chosen += [] if calls else [len(draws) // 2]
            calls += 1
            if all(_agree(results[i], self.expected(draws[i], data)) for i in chosen):
                self._has_agreed = True
                return results
            if self._has_agreed:
                raise CompilerMismatchError("a prediction")
            self.fall_back("bayesmlp's compiler and PyMC disagreed on a prediction")
            bound = self.bind(data)
            return bound(draws)

        return run


def _agree(found: np.ndarray, expected: np.ndarray) -> bool:
    """Whether they differ by rounding alone, which grows with the largest of them."""
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return found.shape == expected.shape and np.allclose(
        found, expected, rtol=1e-6, atol=1e-7 + 1e-12 * largest, equal_nan=True
    )
