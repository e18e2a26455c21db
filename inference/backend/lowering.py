"""Walk a PyTensor graph, and write the loops of each operation.

Each variable becomes a `Fixed` value, which NumPy computes beforehand, or an `Array`, which depends
on the parameters. An operation on an `Array` that has no loops here raises `UnsupportedError`.
"""

import hashlib
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph import Apply, Op, Variable
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.scalar import Clip, ScalarType
from pytensor.tensor import basic, subtensor
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.math import Dot
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import Reshape, Shape_i, SpecifyShape
from pytensor.tensor.shape import Shape as ShapeOf
from pytensor.tensor.type import DenseTensorType

from bayesmlp.inference.backend.fixed import Fixed, constant, performed
from bayesmlp.inference.backend.machine.arithmetic import DEAR, operation, reduction
from bayesmlp.inference.backend.machine.arrays import Array, Shape, Source
from bayesmlp.inference.backend.machine.assembly import DOUBLE, Precision, UnsupportedError, aligned
from bayesmlp.inference.backend.machine.cholesky import InverseRoot, inverse_root
from bayesmlp.inference.backend.machine.loops import Loops
from bayesmlp.inference.backend.machine.products import multiplied

type Item = Array | Fixed

_UNCHANGED = TypeCastingOp | basic.ScalarFromTensor | basic.TensorFromScalar
_MOST_AXES = 8


class Lowering:
    """Writes the function from `parameters`, laid end to end, to the flattened `outputs`.

    `data` holds a value for each shared variable. Every shape that follows from them is written
    into the code, so `values_for` says whether that code also serves other data.
    """

    def __init__(
        self,
        outputs: Sequence[Variable],
        parameters: Mapping[Variable, Shape],
        data: Mapping[Variable, np.ndarray],
        *,
        shipped: bool = False,
        precision: Precision = DOUBLE,
    ) -> None:
        self.loops, self._data, self._shipped = Loops(precision), data, shipped
        self._slots: dict[Fixed, Array] = {}
        self._values_size, self._inputs_size, self.outputs_size = 0, 0, 0
        self._known: dict[Variable, Item] = {}
        self._repeats: dict[object, list[Item]] = {}
        self._readers = Counter(outputs)
        self._assumed: list[tuple[Fixed, Any]] = []  # the code is right only at these values
        self._assertions: list[Array] = []
        for variable, size in parameters.items():
            if variable.dtype in ("float16", "float32"):
                raise UnsupportedError("works in double precision only")
            given = Array.of(Source(size, base="%q", start=self._inputs_size))
            self._known[variable] = given if precision == DOUBLE else self.loops.copy(given)
            self._inputs_size += math.prod(size)
        results = [self._array(item) for item in self._walk(outputs)]
        self.guarded = bool(self._assertions)
        if self.guarded:
            every = partial(self.loops.math.logical, "and")
            results.append(self.loops.mapped(every, 1, self._assertions))
        for array in results:
            place = Source(array.shape, base="%out", start=self.outputs_size)
            self.loops.copy(array, Array.of(place))
            self.outputs_size += math.prod(array.shape)
        self.machine = self.loops.code.finish(self._inputs_size, self.outputs_size)
        # The steps from the data to what the code reads can each be as large as the table.
        for item in self._known.values():
            if isinstance(item, Fixed) and item.data and item not in self._slots:
                item.forget()

    def values_for(self, data: Mapping[Variable, np.ndarray]) -> np.ndarray | None:
        """The fixed values that the code reads, with these data; None if it needs other code."""
        known: dict[Fixed, Any] = {}
        for fixed, assumed in self._assumed:
            if not fixed.data.isdisjoint(data) and not np.array_equal(
                fixed.given(data, known), assumed
            ):
                return None
        values = aligned(self._values_size, self.loops.code.precision.dtype)
        for fixed, slot in self._slots.items():
            value = fixed.given(data, known)
            if np.shape(value) != slot.shape:
                return None
            values[slot.source.start :][: math.prod(slot.shape)] = np.ravel(value)
        values.flags.writeable = False  # so that threads share them
        return values

    def _walk(self, outputs: Sequence[Variable]) -> list[Item]:
        nodes = list(toposort(outputs, blockers=self._known))
        self._readers.update(variable for node in nodes for variable in node.inputs)
        for node in nodes:
            inputs = [self._found(variable) for variable in node.inputs]
            if (key := (node.op, *inputs)) not in self._repeats:
                self._repeats[key] = self._node(node, inputs)
            for variable, result in zip(node.outputs, self._repeats[key], strict=True):
                self._known[variable] = result
                # A formula is computed anew by each reader, so one that costs much is stored.
                most = DEAR - 5 if self._readers[variable] > 1 else 5 * DEAR
                if isinstance(result, Array) and result.source.cost > most:
                    self.loops.stored(result)
        return [self._found(variable) for variable in outputs]

    def _found(self, variable: Variable) -> Item:
        if variable in self._known:
            return self._known[variable]
        if isinstance(variable.type, RandomType):
            raise UnsupportedError("draws no random numbers")
        if isinstance(variable, SharedVariable):
            self._known[variable] = constant(self._data[variable], variable)
        else:
            value = variable.data
            numbers = isinstance(value, np.ndarray | np.generic)
            key = (variable.type, hashlib.sha256(value.tobytes()).digest()) if numbers else variable
            self._known[variable] = self._repeats.setdefault(key, [constant(value)])[0]
        return self._known[variable]

    def _array(self, item: Item) -> Array:
        """A fixed value becomes a literal, or gets a slot among the values that are passed in."""
        if isinstance(item, Array):
            return item
        flat = np.ravel(item.value)
        if not item.data and flat.size and (flat == flat[0]).all():
            return Array.of(Source(item.shape, lambda _: float(flat[0])))
        if item not in self._slots:
            place = Source(item.shape, base="%values", start=self._values_size)
            self._slots[item] = Array.of(place)
            self._values_size += -(-flat.size // self.loops.lanes) * self.loops.lanes
        return self._slots[item]

    def _value(self, item: Fixed) -> Any:
        """A value that is to be written into the code, such as the end of a slice."""
        if item.data:
            self._assumed.append((item, item.value))
        return item.value

    def _shape(self, item: Item) -> Shape:
        if isinstance(item, Fixed):  # even its shape may follow the data, as that of x[x > 0] does
            self._value(Fixed(np.shape, [item]))
        return item.shape

    def _node(self, node: Apply, inputs: list[Item]) -> list[Item]:
        op = node.op
        if isinstance(op, ShapeOf | Shape_i):
            shape = self._shape(inputs[0])
            return [constant(np.array(shape[getattr(op, "i", slice(None))], np.int64))]
        if isinstance(op, OpFromGraph):
            return self._walk(inlined(node))
        if isinstance(op, Blockwise) and not op.batch_ndim(node):
            return self._walk(op.core_op.make_node(*node.inputs).outputs)
        if getattr(op, "can_be_replaced_by_ninf", False):  # PyMC's check of a parameter's range
            valid = pt.all([pt.as_tensor(condition) for condition in node.inputs[1:]])
            return self._walk([pt.switch(valid, node.inputs[0], -np.inf)])
        if isinstance(op, Elemwise) and type(op.scalar_op).__name__ == "Second":
            size, value = np.broadcast_shapes(*map(self._shape, inputs)), inputs[1]
            if isinstance(value, Fixed):
                return [Fixed(partial(np.broadcast_to, shape=size), [value])]
            return [value.broadcast(size)]
        fixed = [item for item in inputs if isinstance(item, Fixed)]
        if len(fixed) == len(inputs):
            return [*performed(node, fixed)]
        if isinstance(op, CheckAndRaise):
            for condition in inputs[1:]:
                self._assert(op, condition)
            return inputs[:1]
        result = self._loops(node, inputs) if _of_plain_numbers(node) else None
        if result is None:
            raise UnsupportedError(f"has no code for this use of the operation {op}")
        return [result] if isinstance(result, Array) else [*result]

    def _assert(self, op: CheckAndRaise, condition: Item) -> None:
        if isinstance(condition, Array):
            self._assertions.append(condition)
        elif not self._value(condition):
            raise op.exc_type(op.msg)

    def _loops(self, node: Apply, inputs: list[Item]) -> Array | list[Array] | None:
        op, loops = node.op, self.loops
        if isinstance(op, Elemwise):
            dtypes = [variable.dtype for variable in [*node.inputs, *node.outputs]]
            found = operation(loops.math, op.scalar_op, dtypes, shipped=self._shipped)
            return loops.mapped(*found, [self._array(item) for item in inputs]) if found else None
        if isinstance(op, Dot):
            a, b = inputs
            if isinstance(a, Fixed) and b.shape[1] == 1:  # then its columns are the better vectors
                a = self._array(Fixed(np.transpose, [a])).shuffled([1, 0])
            return multiplied(loops, self._array(a), self._array(b))
        if isinstance(op, basic.Join | basic.MakeVector):
            parts = [self._array(item) for item in inputs]
            parts = [part if part.shape else part.shuffled(["x"]) for part in parts]
            return loops.joined(parts, getattr(op, "axis", 0))
        # In what remains, the arrays come first. A shape or a slice follows, and must be fixed.
        updates = isinstance(op, subtensor.IncSubtensor | subtensor.AdvancedIncSubtensor)
        count = 2 if updates else 1
        if isinstance(op, subtensor.AdvancedSubtensor | subtensor.AdvancedIncSubtensor):
            return self._indexed(node, [self._array(item) for item in inputs[:count]])
        rest = [item for item in inputs[count:] if isinstance(item, Fixed)]
        if count + len(rest) < len(inputs):
            return None
        if updates:
            terms = self._array(inputs[1])
            return self._updated(op, self._array(inputs[0]), terms, rest)
        return self._of_one_array(node, self._array(inputs[0]), rest)

    def _of_one_array(self, node: Apply, x: Array, rest: list[Fixed]) -> Array | list[Array] | None:
        op, loops = node.op, self.loops
        values = [self._value(item) for item in rest]
        if isinstance(op, _UNCHANGED):
            return x
        if isinstance(op, SpecifyShape):
            if any(n is not None and n != own for n, own in zip(values, x.shape, strict=True)):
                raise AssertionError(f"An array of shape {x.shape} was declared as {values}.")
            return x
        if isinstance(op, DimShuffle):
            return x.shuffled(op.new_order)
        if isinstance(op, basic.Alloc):
            return x.broadcast(tuple(map(int, values)))
        if isinstance(op, Reshape):
            return loops.reshaped(x, np.empty(x.shape, bool).reshape(values[0]).shape)
        if isinstance(op, subtensor.Subtensor):
            return x.sliced(subtensor.unflatten_index_variables(values, op.idx_list))
        if isinstance(op, basic.Split):
            return x.pieces(op.axis, values[0])
        if isinstance(op, InverseRoot) and loops.code.precision == DOUBLE:
            return inverse_root(loops, x)
        if isinstance(op, CAReduce):
            found = reduction(loops.math, op.scalar_op, node.outputs[0].dtype)
            axes = sorted(range(len(x.shape)) if op.axis is None else op.axis)
            return loops.reduced(*found, x, axes) if found else None
        return None

    def _indexed(self, node: Apply, arrays: list[Array]) -> Array | None:
        """x[indices], or x with terms added or put there."""
        op, x = node.op, arrays[0]
        positions = self._positions(op, x.shape, node.inputs[len(arrays) :])
        if positions is None or getattr(op, "ignore_duplicates", False):
            return None
        if isinstance(op, subtensor.AdvancedSubtensor):
            return self.loops.gathered(x, positions)
        return self.loops.scattered(x, arrays[1], positions, add=not op.set_instead_of_inc)

    def _positions(self, op: Op, size: Shape, indices: list[Variable]) -> Array | None:
        """NumPy checks the indices, and turns them into positions in the flattened array.

        One index may depend on the parameters, if a clip proves that it stays within its axis.
        """
        items, unflatten = list(map(self._found, indices)), subtensor.unflatten_index_variables
        fixed = [i if isinstance(i, Fixed) else constant(np.zeros(i.shape, int)) for i in items]
        moving = [place for place, item in enumerate(items) if isinstance(item, Array)]

        def positions(*values: np.ndarray) -> np.ndarray:
            where, grids = tuple(unflatten(values, op.idx_list)), np.indices(size, sparse=True)
            return np.ravel_multi_index([np.broadcast_to(g, size)[where] for g in grids], size)

        if not moving:
            return self._array(Fixed(positions, fixed))
        place, index = moving[0], self._array(items[moving[0]])
        if moving[1:] or place not in op.idx_list or any(i.dtype == "bool" for i in indices):
            return None
        axis, count = op.idx_list.index(place), math.prod(index.shape)
        if not self._stays_within(indices[place], size[axis]):
            return None

        def elements(*values: np.ndarray) -> np.ndarray:
            """Which element of the moving index each position takes."""
            numbers = [*values[:place], np.arange(count).reshape(index.shape), *values[place + 1 :]]
            shape = (*size[:axis], count, *size[axis + 1 :])
            grid = np.broadcast_to(np.indices(shape, sparse=True)[axis], shape)
            return grid[tuple(unflatten(numbers, op.idx_list))]

        steps = self.loops.gathered(index, self._array(Fixed(elements, fixed)))
        arithmetic, stride = self.loops.math, float(math.prod(size[axis + 1 :]))
        return self.loops.mapped(
            lambda start, step: arithmetic.add(start, arithmetic.mul(step, stride)),
            2,
            [self._array(Fixed(positions, fixed)), steps],
        )

    def _stays_within(self, index: Variable, length: int) -> bool:
        while index.owner and isinstance(index.owner.op, DimShuffle):
            index = index.owner.inputs[0]
        if not index.owner or not isinstance(getattr(index.owner.op, "scalar_op", None), Clip):
            return False
        ends = [self._found(end) for end in index.owner.inputs[1:]]
        values = [self._value(end) for end in ends if isinstance(end, Fixed)]
        return len(values) == 2 and all(np.all((v >= 0) & (v < length)) for v in values)

    def _updated(self, op: Op, x: Array, terms: Array, indices: list[Fixed]) -> Array:
        loops, add = self.loops, not op.set_instead_of_inc
        values = [self._value(item) for item in indices]
        where = subtensor.unflatten_index_variables(values, op.idx_list)
        out, before = loops.copy(x), x.sliced(where)
        terms = loops.mapped(loops.math.add, 1, [before, terms]) if add else terms
        loops.copy(terms.broadcast(before.shape), out.sliced(where))
        return out


def inlined(node: Apply) -> list[Variable]:
    """The outputs of an `OpFromGraph`, written out in the operations of its inner graph."""
    return node.op.fgraph.bind(dict(zip(node.op.fgraph.inputs, node.inputs, strict=True)))


def _of_plain_numbers(node: Apply) -> bool:
    """Whether all of its arrays are dense and real, with few enough axes for our nested loops."""
    return all(
        isinstance(variable.type, DenseTensorType | ScalarType)
        and "complex" not in variable.dtype
        and variable.ndim <= _MOST_AXES
        for variable in [*node.inputs, *node.outputs]
        if hasattr(variable, "dtype")
    )
