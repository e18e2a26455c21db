"""Walk a PyTensor graph, and write the loops of each operation.

Whatever does not depend on the parameters is computed beforehand, by NumPy. An operation that has
no loops here calls back into Python, so that any model works, if more slowly.
"""

import ctypes
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph import Apply, Variable
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import basic, subtensor
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import Reshape, Shape_i, SpecifyShape
from pytensor.tensor.shape import Shape as ShapeOf

from bayesmlp.inference.backend.arithmetic import DEAR, operation
from bayesmlp.inference.backend.arrays import Array, Loops, Shape, Source
from bayesmlp.inference.backend.assembly import LANES
from bayesmlp.inference.backend.cholesky import InverseRoot, inverse_root

_UNCHANGED = (
    TypeCastingOp,
    CheckAndRaise,
    basic.ScalarFromTensor,
    basic.TensorFromScalar,
    SpecifyShape,
)


class Fixed:
    """A value that follows from constants, shapes and the `data` variables alone."""

    value: Any
    data: frozenset

    def __init__(self, recipe: Callable, parts: Sequence["Fixed"] = (), data: Any = None) -> None:
        self.recipe, self.parts = recipe, parts
        self.value = recipe(*(part.value for part in parts))
        self.own, self.shape = data, np.shape(self.value)
        self.data = frozenset([] if data is None else [data]).union(*(part.data for part in parts))

    def given(self, data: Mapping[Variable, Any], known: dict["Fixed", Any]) -> Any:
        """Its value with other data."""
        if self.data.isdisjoint(data):
            return self.value
        if self not in known:
            parts = [part.given(data, known) for part in self.parts]
            known[self] = self.recipe(*parts) if self.own is None else data[self.own]
        return known[self]


def _constant(value: Any, data: Variable | None = None) -> Fixed:
    return Fixed(lambda: value, data=data)


def _perform(node: Apply, *values: Any) -> list:
    cells, out = [[value] for value in values], [[None] for _ in node.outputs]
    try:
        node.op.perform(node, list(values), out)
    except NotImplementedError:  # such as a Scan, which has to be linked first
        storage = dict(zip([*node.inputs, *node.outputs], [*cells, *out], strict=True))
        node.op.make_thunk(node, storage, {v: [True] for v in storage}, [], impl="py")()
    return [cell[0] for cell in out]


class Lowering:
    """Writes the function from `parameters`, laid end to end, to the flattened `outputs`."""

    def __init__(
        self, outputs: Sequence[Variable], parameters: Mapping[Variable, Shape], data: Mapping
    ) -> None:
        self.loops, self._data = Loops(), data
        self.slots: dict[Fixed, Array] = {}
        self.values_size, self.inputs_size, self.outputs_size = 0, 0, 0
        self._known: dict[Variable, Any] = {}
        self._examples: dict[Variable, Any] = {}
        self._repeats: dict[tuple, list] = {}
        self._readers: Counter = Counter(outputs)
        for variable, size in parameters.items():
            self._known[variable] = Array.of(Source(size, base="%q", start=self.inputs_size))
            self._examples[variable] = (
                np.random.default_rng(0).uniform(0.1, 0.9, size).astype(variable.dtype)
            )
            self.inputs_size += math.prod(size)
        for array in map(self._array, self._walk(outputs)):
            self.loops.copy(
                array, Array.of(Source(array.shape, base="%out", start=self.outputs_size))
            )
            self.outputs_size += math.prod(array.shape)
        self.machine = self.loops.code.finish(self.inputs_size, self.outputs_size)

    def _walk(self, outputs: Sequence[Variable]) -> list:
        nodes = list(toposort(outputs, blockers=self._known))
        self._readers.update(variable for node in nodes for variable in node.inputs)
        for node in nodes:
            inputs = [self._found(variable) for variable in node.inputs]
            if (key := (node.op, *inputs)) not in self._repeats:
                self._repeats[key] = self._node(node, inputs)
            for variable, result in zip(node.outputs, self._repeats[key], strict=True):
                self._known[variable] = result
                most = DEAR - 5 if self._readers[variable] > 1 else 5 * DEAR
                if isinstance(result, Array) and result.source.cost > most:
                    self.loops.stored(result)
        return [self._found(variable) for variable in outputs]

    def _found(self, variable: Variable) -> Any:
        if variable not in self._known:
            if hasattr(variable, "get_value"):
                value = self._data.get(variable, variable.get_value(borrow=True))
                self._known[variable] = _constant(value, variable)
            else:
                value = variable.data
                key = (
                    variable.type,
                    value.tobytes() if isinstance(value, np.ndarray) else repr(value),
                )
                self._known[variable] = self._repeats.setdefault(key, [_constant(value)])[0]
        return self._known[variable]

    def _array(self, item: Any) -> Array:
        """A fixed value becomes a literal, or gets a slot among the values that are passed in."""
        if isinstance(item, Array):
            return item
        flat = np.ravel(item.value)
        if not item.data and flat.size and (flat == flat[0]).all():
            return Array.of(Source(item.shape, lambda _: float(flat[0])))
        if item not in self.slots:
            self.slots[item] = Array.of(Source(item.shape, base="%values", start=self.values_size))
            self.values_size += -(-flat.size // LANES) * LANES
        return self.slots[item]

    def _node(self, node: Apply, inputs: list) -> list:
        op = node.op
        if isinstance(op, ShapeOf | Shape_i):
            return [_constant(np.array(inputs[0].shape[getattr(op, "i", slice(None))], np.int64))]
        if isinstance(op, OpFromGraph):
            return self._walk(_inlined(node))
        if isinstance(op, Blockwise) and not op.batch_ndim(node):
            return self._walk(op.core_op.make_node(*node.inputs).outputs)
        if getattr(op, "can_be_replaced_by_ninf", False):  # PyMC's check of a parameter's range
            valid = pt.all([pt.as_tensor(condition) for condition in node.inputs[1:]])
            return self._walk([pt.switch(valid, node.inputs[0], -np.inf)])
        if isinstance(op, Elemwise) and type(op.scalar_op).__name__ == "Second":
            size = np.broadcast_shapes(*(item.shape for item in inputs))
            if isinstance(inputs[1], Fixed):
                return [Fixed(partial(np.broadcast_to, shape=size), inputs[1:])]
            return [inputs[1].broadcast(size)]
        if all(isinstance(item, Fixed) for item in inputs):
            if len(node.outputs) == 1:
                return [Fixed(lambda *values: _perform(node, *values)[0], inputs)]
            return [Fixed(lambda *v, i=i: _perform(node, *v)[i], inputs) for i in range(node.nout)]
        result = self._loops(node, inputs)
        if result is None:
            return self._called_back(node, inputs)
        return result if isinstance(result, list) else [result]

    def _loops(self, node: Apply, inputs: list) -> Any:
        op, loops, m = node.op, self.loops, self.loops.math
        if isinstance(op, Elemwise):
            found = operation(m, op.scalar_op, [v.dtype for v in [*node.inputs, *node.outputs]])
            return found and loops.mapped(*found, [self._array(item) for item in inputs])
        if isinstance(op, Dot):
            a, b = inputs
            if isinstance(a, Fixed) and b.shape[1] == 1:  # then its columns are the better vectors
                return loops.multiplied(self._array(Fixed(np.transpose, [a])).shuffled([1, 0]), b)
            return loops.multiplied(self._array(a), self._array(b))
        if isinstance(op, basic.Join | basic.MakeVector):
            parts = [self._array(item) for item in inputs]
            parts = [part if part.shape else part.shuffled(["x"]) for part in parts]
            return self._joined(parts, getattr(op, "axis", 0))
        if isinstance(op, subtensor.IncSubtensor | subtensor.AdvancedIncSubtensor):
            return self._updated(node, inputs[0], self._array(inputs[1]), inputs[2:])
        x, *rest = inputs
        if isinstance(op, _UNCHANGED):
            return x
        if not all(isinstance(item, Fixed) for item in rest):
            return None
        values = [item.value for item in rest]
        if isinstance(op, DimShuffle):
            return x.shuffled(op.new_order)
        if isinstance(op, basic.Alloc):
            return x.broadcast(tuple(map(int, values)))
        if isinstance(op, Reshape):
            return loops.reshaped(x, np.empty(x.shape, bool).reshape(values[0]).shape)
        if isinstance(op, subtensor.Subtensor):
            return x.sliced(subtensor.unflatten_index_variables(values, op.idx_list))
        if isinstance(op, subtensor.AdvancedSubtensor):
            return loops.gathered(x, self._positions(op, x.shape, rest))
        if isinstance(op, basic.Split):
            return _pieces(x, op.axis, values[0])
        if isinstance(op, InverseRoot):
            return inverse_root(loops, x)
        if isinstance(op, CAReduce):
            combine: Any = {
                **{"Add": (m.add, 0.0), "Mul": (m.mul, 1.0)},
                **{"Maximum": (m.maximum, -np.inf), "Minimum": (m.minimum, np.inf)},
                **{"AND": (partial(m.logical, "and"), 1.0), "OR": (partial(m.logical, "or"), 0.0)},
            }.get(type(op.scalar_op).__name__)
            axes = sorted(range(len(x.shape)) if op.axis is None else op.axis)
            return combine and loops.reduced(combine[0], combine[1], x, axes)
        return None

    def _joined(self, parts: list[Array], axis: int) -> Array:
        size = np.concatenate([np.empty(part.shape, bool) for part in parts], axis).shape
        out = self.loops.empty(size)
        for part, place in zip(
            parts, _pieces(out, axis, [p.shape[axis] for p in parts]), strict=True
        ):
            self.loops.copy(part, place)
        return out

    def _positions(self, op: Any, size: Shape, indices: list[Fixed]) -> Array:
        """NumPy checks the indices, and turns them into positions in the flattened array."""
        counted = np.arange(math.prod(size)).reshape(size)
        unflatten = partial(subtensor.unflatten_index_variables, idx_list=op.idx_list)
        return self._array(Fixed(lambda *values: counted[tuple(unflatten(values))], indices))

    def _updated(self, node: Apply, x: Any, terms: Array, indices: list) -> Array | None:
        op, loops = node.op, self.loops
        if not all(isinstance(item, Fixed) for item in indices) or getattr(
            op, "ignore_duplicates", False
        ):
            return None
        x, add = self._array(x), not op.set_instead_of_inc
        if isinstance(op, subtensor.AdvancedIncSubtensor):
            return loops.scattered(x, terms, self._positions(op, x.shape, indices), add=add)
        where = subtensor.unflatten_index_variables([item.value for item in indices], op.idx_list)
        out, before = loops.copy(x), x.sliced(where)
        terms = loops.mapped(loops.math.add, 1, [before, terms]) if add else terms
        loops.copy(terms.broadcast(before.shape), out.sliced(where))
        return out

    def _example(self, variable: Variable) -> Any:
        """Its value at some point, which shows the shape of a result that Python computes."""
        for node in toposort([variable], blockers=self._examples):
            values = [
                self._examples[v] if v in self._examples else self._found(v).value
                for v in node.inputs
            ]
            with np.errstate(all="ignore"):
                results = (
                    values[:1] if isinstance(node.op, CheckAndRaise) else _perform(node, *values)
                )
            self._examples |= zip(node.outputs, results, strict=True)
        return self._examples[variable]

    def _called_back(self, node: Apply, inputs: list) -> list[Array]:
        outputs = [self.loops.empty(np.shape(self._example(variable))) for variable in node.outputs]
        places = [
            (*self.loops.dense(self._array(item)), item.shape)
            if hasattr(v, "dtype")
            else item.value
            for v, item in zip(node.inputs, inputs, strict=True)
        ]
        alone = node.op.make_node(
            *(v.clone() if v.owner is None else v.type() for v in node.inputs)
        )
        call = _Callback(alone, places, [("%work", a.source.start, a.shape) for a in outputs])
        self.loops.code.do(
            f"call void {self.loops.code.routine(call)}(ptr %q, ptr %values, ptr %work)"
        )
        return outputs


def _inlined(node: Apply) -> list[Variable]:
    return node.op.fgraph.bind(dict(zip(node.op.fgraph.inputs, node.inputs, strict=True)))


def _pieces(array: Array, axis: int, lengths: Sequence[int]) -> list[Array]:
    before, ends = [slice(None)] * (axis % len(array.shape)), np.cumsum(lengths)
    return [
        array.sliced([*before, slice(end - n, end)]) for n, end in zip(lengths, ends, strict=True)
    ]


class _Callback:
    """One operation, run by Python on arrays in the machine code's memory. Failure gives NaN."""

    def __init__(self, node: Apply, inputs: list, outputs: list) -> None:
        self.node, self.inputs, self.outputs = node, inputs, outputs

    def __reduce__(self) -> tuple:
        return _Callback, (self.node, self.inputs, self.outputs)

    def __call__(self) -> int:
        return ctypes.cast(self._function, ctypes.c_void_p).value or 0

    @cached_property
    def _function(self) -> Any:
        return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3)(self._run)

    def _run(self, *addresses: int) -> None:
        bases = dict(zip(("%q", "%values", "%work"), addresses, strict=True))

        def memory(base: str, start: int, size: Shape) -> np.ndarray:
            numbers = (ctypes.c_double * math.prod(size)).from_address(bases[base] + 8 * start)
            return np.frombuffer(numbers).reshape(size)

        outputs = [memory(*place) for place in self.outputs]
        for out in outputs:
            out[...] = np.nan
        with suppress(Exception), np.errstate(all="ignore"):
            values = [
                memory(*place).astype(v.dtype) if hasattr(v, "dtype") else place
                for v, place in zip(self.node.inputs, self.inputs, strict=True)
            ]
            for out, value in zip(outputs, _perform(self.node, *values), strict=True):
                out[...] = np.reshape(value, out.shape)
