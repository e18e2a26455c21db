"""PyTensor graphs as Numba functions that other compiled code can call.

Every graph gets one signature, `f(q, values, layout) -> vector`: `q` holds the parameters, and
`values` all the data, at the offsets and shapes that `layout` gives. So the loops that call such
functions are compiled once for all models, and a graph once for any data and number of rows.

This file and `narrow_dot` are the only ones that reach into PyTensor's Numba backend.
"""

import math
import threading
import uuid
import warnings
from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any

import cloudpickle
import numpy as np
import pytensor
import pytensor.tensor as pt
from numba import NumbaExperimentalFeatureWarning, types
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pytensor.compile import SharedVariable, get_mode
from pytensor.compile.maker import FunctionMaker
from pytensor.graph import Constant, FunctionGraph, Variable
from pytensor.graph.replace import graph_replace
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.traversal import ancestors, toposort
from pytensor.link.numba.cache import compile_numba_function_src
from pytensor.link.numba.dispatch.basic import numba_funcify_and_cache_key, numba_njit
from pytensor.tensor.basic import Alloc

from bayesmlp.inference.backend.narrow_dot import narrow_dot
from bayesmlp.inference.backend.sealing import Sealed

VECTOR, LAYOUT, LAYOUTS = types.float64[::1], types.int64[::1], types.int64[:, ::1]
FUNCTION = types.FunctionType(VECTOR(VECTOR, VECTOR, LAYOUT))

_KEPT = 64
_lock = threading.RLock()  # fits in threads, as on a Dask worker, compile one at a time
_known: OrderedDict[Hashable, "Compiled"] = OrderedDict()


def specialised(dispatcher: Any, signature: Any) -> Callable:
    """Compile a Numba function for one signature. Calls to the result skip type dispatch."""
    arguments = tuple(signature.args)
    if arguments not in dispatcher.overloads:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", NumbaExperimentalFeatureWarning)
            dispatcher.compile(signature)
    return dispatcher.overloads[arguments].entry_point


class Compiled:
    """One optimised graph as machine code: `call` it, or hand `function` to a compiled loop.

    Machine code does not survive pickling, so the graph travels instead, and each process links
    it once, from PyTensor's disk cache.
    """

    def __init__(self, graph: FunctionGraph, token: str) -> None:
        self._graph, self._token = graph, token
        inner, key = numba_funcify_and_cache_key(graph)
        inner = numba_njit(inner.py_func, inline="always")
        outer = compile_numba_function_src(
            "def program(q, values, layout): return contiguous(inner(q, values, layout)[0])",
            "program",
            {"inner": inner, "contiguous": np.ascontiguousarray, "__name__": __name__},
            cache_key=key and f"{key}_bayesmlp_private{pytensor.config.numba__fastmath:d}",
        )
        self.function = numba_njit(
            outer, final_function=True, cache=key is not None, pipeline_class=Sealed
        )
        self.call = specialised(self.function, FUNCTION.signature)

    @cached_property
    def _pickled(self) -> bytes:
        return cloudpickle.dumps(self._graph)

    def __reduce__(self) -> tuple:
        _remember(self._token, lambda: self)
        return _restore, (self._token, self._pickled)


def _restore(token: str, pickled: bytes) -> Compiled:
    return _remember(token, lambda: Compiled(cloudpickle.loads(pickled), token))


def _remember(key: Hashable, make: Callable[[], Compiled]) -> Compiled:
    with _lock:
        _known[key] = _known.pop(key) if key in _known else make()
        if len(_known) > _KEPT:
            _known.popitem(last=False)
        return _known[key]


class Program:
    """A graph compiled over a flat vector of its `parameters` and over its shared data.

    The result is the `outputs`, flattened and joined; with `gradient`, followed by the first
    output's gradient. Graphs that differ only in their data share one compilation.
    """

    def __init__(
        self,
        outputs: Sequence[Variable],
        parameters: Mapping[Variable, tuple[int, ...]],
        *,
        gradient: bool = False,
    ) -> None:
        self.data = [v for v in ancestors(outputs) if isinstance(v, SharedVariable)]
        widths = {len(v.get_value(borrow=True).T) for v in self.data if v.ndim == 2}
        outputs, shapes = _open_widths(outputs, parameters, widths)
        self._lengths = [shape[0] for shape in parameters.values() if shape]
        key = (_structure(outputs, [*shapes, *self.data]), *shapes.values(), gradient)
        self.compiled = _remember(key, lambda: _link(outputs, shapes, self.data, gradient))

    def pack(self, replace: Mapping[Variable, np.ndarray] | None = None) -> "Packed":
        """The data's current values, with those in `replace` in their place."""
        replace = replace or {}
        arrays = [replace[v] if v in replace else v.get_value(borrow=True) for v in self.data]
        return Packed(arrays, self._lengths)

    def positions(self, variables: Collection[Variable]) -> list[int]:
        """Where those of `variables` that the graph reads stand among its data."""
        return [i for i, variable in enumerate(self.data) if variable in variables]


class Packed:
    """Arrays laid end to end in `values`.

    `layout` has the parameters' `lengths`, and then each array's start, end and shape.
    """

    def __init__(self, arrays: Sequence[Any], lengths: Sequence[int]) -> None:
        self._lengths = lengths
        self._shapes = [np.shape(array) for array in arrays]
        self._starts = np.cumsum([0, *(np.size(array) for array in arrays)])
        self.values = np.concatenate([[], *(np.ravel(array) for array in arrays)], dtype=float)
        self.layout = self.window([], 0, 0)

    def array(self, position: int) -> np.ndarray:
        """A view of one array, which can be written to."""
        start, end = self._starts[position : position + 2]
        return self.values[start:end].reshape(self._shapes[position])

    def window(self, positions: Collection[int], first: int, last: int) -> np.ndarray:
        """A layout in which the arrays at `positions` have only rows `first` to `last` − 1."""
        layout = list(self._lengths)
        for position, shape in enumerate(self._shapes):
            start, end = self._starts[position : position + 2]
            if position in positions:
                width = (end - start) // shape[0]
                start, end = start + first * width, start + last * width
                shape = (last - first, *shape[1:])
            layout += [start, end, *shape]
        return np.array(layout, dtype=np.int64)


def _open_widths(
    outputs: Sequence[Variable], parameters: Mapping[Variable, tuple[int, ...]], widths: set[int]
) -> tuple[list[Variable], dict[Variable, tuple]]:
    """Make unknown each parameter's length that is a data matrix's width.

    Tables of every width then share the machine code. Other lengths stay fixed, which is faster.
    """
    widths = widths - {1, *(length for shape in parameters.values() for length in shape[1:])}
    shapes: dict[Variable, tuple] = {}
    rebuilt: dict[Variable, Variable] = {}
    for variable, shape in parameters.items():
        if shape and shape[0] in widths:
            opened = pt.tensor(dtype=variable.dtype, shape=(None, *variable.type.shape[1:]))
            rebuilt[variable], shapes[opened] = opened, (None, *shape[1:])
        else:
            shapes[variable] = shape
    for node in toposort(outputs):
        if not any(variable in rebuilt for variable in node.inputs):
            continue
        inputs = [rebuilt.get(variable, variable) for variable in node.inputs]
        shape = getattr(node.outputs[0].type, "shape", ())
        if isinstance(node.op, Alloc) and None not in shape and shape == node.inputs[0].type.shape:
            # PyMC broadcasts each log density to its variable's size, which would pin the width.
            rebuilt[node.outputs[0]] = inputs[0]
        else:
            remade = node.clone_with_new_inputs(inputs, strict=False)
            rebuilt |= zip(node.outputs, remade.outputs, strict=True)
    return [rebuilt.get(output, output) for output in outputs], shapes


def _structure(outputs: Sequence[Variable], inputs: Sequence[Variable]) -> Hashable:
    """A key that two graphs share when they compute the same thing from their inputs."""
    names: dict[Variable, Hashable] = {v: (i, v.type) for i, v in enumerate(inputs)}

    def name(variable: Variable) -> Hashable:
        if isinstance(variable, Constant):
            data = variable.data
            return variable.type, data.tobytes() if isinstance(data, np.ndarray) else repr(data)
        return names[variable]

    nodes = []
    for node in toposort(outputs, blockers=inputs):
        nodes.append((node.op, *map(name, node.inputs)))
        names |= {out: (len(nodes), i, out.type) for i, out in enumerate(node.outputs)}
    return *nodes, *map(name, outputs)


def _link(
    outputs: Sequence[Variable],
    parameters: Mapping[Variable, tuple[int, ...]],
    data: Sequence[Variable],
    gradient: bool,
) -> Compiled:
    if gradient:
        # Stabilise first, so that log(softmax) is not differentiated as a quotient.
        (value,) = pytensor.graph.rewrite_graph(
            [outputs[0]], include=("canonicalize", "stabilize"), exclude=("shape_unsafe",)
        )
        slopes = pt.grad(value, list(parameters), disconnected_inputs="ignore")
        outputs = [value, *outputs[1:], *slopes]
    q, values, layout = pt.dvector("q"), pt.dvector("values"), pt.lvector("layout")
    views, start, at = {}, 0, 0
    for variable, shape in parameters.items():
        if shape:
            shape, at = (layout[at] if shape[0] is None else shape[0], *shape[1:]), at + 1
        end = start + math.prod(shape)
        views[variable] = q[start:end].reshape(shape) if shape else q[start]
        start = end
    for variable in data:
        start, end, *lengths = (layout[at + i] for i in range(2 + variable.ndim))
        views[variable] = values[start:end].reshape(lengths) if lengths else values[start]
        at += 2 + variable.ndim
    views = {v: v.type.filter_variable(view.astype(v.dtype)) for v, view in views.items()}
    flat = [pt.flatten(out).astype("float64") for out in outputs]
    result = graph_replace(pt.concatenate(flat), views, strict=False)
    mode = get_mode("NUMBA").register(
        (in2out(local_check_parameter_to_ninf_switch), 0.05), (in2out(narrow_dot), 48.9)
    )
    inputs = [pytensor.In(variable) for variable in (q, values, layout)]
    maker = FunctionMaker(inputs, [result], mode=mode, on_unused_input="ignore")
    return Compiled(maker.fgraph, uuid.uuid4().hex)
