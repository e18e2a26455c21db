"""Arrays of known shape in a function that is being written, and the loops over them.

An element-wise result stays a formula until something needs it in memory, so that a chain of
operations becomes one loop.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from llvmlite import binding

from bayesmlp.inference.backend.arithmetic import Arithmetic
from bayesmlp.inference.backend.assembly import LANE, LANES, ONE, ZERO, Code

type Shape = tuple[int, ...]
# How many vectors of a product's running sums fit in the processor's registers.
_SUMS = 16 if binding.get_host_cpu_features().get("avx512f") else 4


@dataclass(eq=False)
class Source:
    """Numbers that are a `formula` of an index, or that lie in memory from `base[start]` on."""

    shape: Shape
    formula: Callable[[np.ndarray], Any] | None = None
    cost: int = 0
    base: str = ""
    start: int = 0

    def address(self, index: np.ndarray) -> np.ndarray:
        strides = [math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape))]
        return self.start * ONE + np.array(strides, dtype=np.int64) @ index


@dataclass(eq=False)
class Array:
    """A view of a `source`: its element at `index` is the source's at `axes @ index + corner`."""

    source: Source
    shape: Shape
    axes: np.ndarray
    corner: np.ndarray

    @classmethod
    def of(cls, source: Source) -> "Array":
        count = len(source.shape)
        return cls(source, source.shape, np.eye(count, dtype=int), np.zeros(count, int))

    def inner(self, index: np.ndarray) -> np.ndarray:
        return self.axes @ index + np.outer(self.corner, ONE)

    def view(self, shape: Shape, axes: np.ndarray, corner: Any = 0) -> "Array":
        moved = self.axes @ (corner + np.zeros(len(self.shape), int))
        return Array(self.source, tuple(shape), self.axes @ axes, self.corner + moved)

    def shuffled(self, order: Sequence[int | str]) -> "Array":
        """Its axes in this order, with a new one for each "x"."""
        shape = tuple(self.shape[axis] if isinstance(axis, int) else 1 for axis in order)
        axes = [[axis == old for axis in order] for old in range(len(self.shape))]
        return self.view(shape, np.array(axes, dtype=int).reshape(len(self.shape), len(order)))

    def broadcast(self, shape: Shape) -> "Array":
        if np.broadcast_shapes(self.shape, shape) != shape:
            raise ValueError(f"An array of shape {self.shape} does not fit one of shape {shape}.")
        axes = np.eye(len(self.shape), len(shape), len(shape) - len(self.shape), dtype=int)
        return self.view(shape, axes * (np.array(self.shape) != 1)[:, None])

    def sliced(self, parts: Sequence[Any]) -> "Array":
        parts = [*parts, *[slice(None)] * (len(self.shape) - len(parts))]
        picked = [range(length)[part] for length, part in zip(self.shape, parts, strict=True)]
        kept = [axis for axis, part in enumerate(picked) if isinstance(part, range)]
        axes = np.eye(len(parts), dtype=int)[:, kept] * np.array(
            [picked[a].step for a in kept], int
        )
        corner = np.array([getattr(part, "start", part) for part in picked], int)
        return self.view(tuple(len(picked[axis]) for axis in kept), axes, corner)

    def stride(self, axis: int) -> int:
        return int(self.source.address(np.outer(self.axes[:, axis], LANE))[1])


def _vectors(length: int) -> Iterator[tuple[int, int]]:
    """Starts and widths that cover a length. Without AVX-512, only powers of two are fast."""
    start = 0
    while start < length:
        width = min(LANES, 1 << (length - start).bit_length() - 1)
        yield start, width
        start += width


class Loops:
    """Writes loops over arrays, and keeps count of the working memory that they need."""

    def __init__(self) -> None:
        self.code, self.work = Code(), 0
        self.math = Arithmetic(self.code)

    def empty(self, shape: Shape) -> Array:
        start, self.work = self.work, self.work + -(-math.prod(shape) // LANES) * LANES
        return Array.of(Source(shape, base="%work", start=start))

    def at(self, array: Array, index: np.ndarray) -> Any:
        source, inner = array.source, array.inner(index)
        return (
            source.formula(inner)
            if source.formula
            else self.code.load(source.base, source.address(inner))
        )

    def put(self, array: Array, index: np.ndarray, value: Any) -> None:
        at = array.source.address(array.inner(index))
        self.code.store(array.source.base, at, self.math.named(value))

    def over(
        self, shape: Shape, axes: Sequence[int] | None = None, index: Any = None, lanes: int = LANES
    ) -> Iterator[np.ndarray]:
        """Loop over some `axes` of a shape. Its last long axis is taken a vector at a time."""
        if index is None:
            index, self.code.width = np.tile(ZERO, (len(shape), 1)), 1
        axes = range(len(shape)) if axes is None else axes
        if not axes:
            yield index
            return
        last = all(length == 1 for length in shape[axes[0] + 1 :]) and shape[axes[0]] > 1
        for start, size in self.code.spans(shape[axes[0]], lanes if last else 1):
            index = index.copy()
            index[axes[0]] = start + LANE * last
            self.code.width = size if last else self.code.width
            yield from self.over(shape, axes[1:], index, lanes)

    def copy(self, array: Array, to: Array | None = None) -> Array:
        to = to or self.empty(array.shape)
        for index in self.over(to.shape):
            self.put(to, index, self.at(array, index))
        return to

    def stored(self, array: Array) -> Array:
        """The same array, once its source is in memory."""
        source = array.source
        if source.formula and source.cost:
            kept = self.copy(Array.of(source)).source
            source.formula, source.cost, source.base, source.start = None, 0, kept.base, kept.start
        return array

    def dense(self, array: Array) -> tuple[str, int]:
        """Where a copy of the array lies in C's order: its base and start."""
        shape, source = array.shape, self.stored(array).source
        long = [axis for axis in range(len(shape)) if shape[axis] > 1]
        if source.formula or any(array.stride(a) != math.prod(shape[a + 1 :]) for a in long):
            array = self.copy(array)
        return array.source.base, int(array.source.address(np.outer(array.corner, ONE))[0])

    def reshaped(self, array: Array, shape: Shape) -> Array:
        long = [axis for axis, length in enumerate(array.shape) if length != 1]
        if [array.shape[axis] for axis in long] == [length for length in shape if length != 1]:
            return array.shuffled(["x" if length == 1 else long.pop(0) for length in shape])
        base, start = self.dense(array)
        return Array.of(Source(shape, base=base, start=start))

    def mapped(self, function: Callable, cost: int, arrays: Sequence[Array]) -> Array:
        shape = np.broadcast_shapes(*(array.shape for array in arrays))
        for array in arrays:
            if math.prod(array.source.shape) < math.prod(shape):
                self.stored(array)  # or it would be computed again for each repeat
        views = [array.broadcast(shape) for array in arrays]
        cost += sum(array.source.cost for array in arrays)
        return Array.of(Source(shape, lambda i: function(*(self.at(v, i) for v in views)), cost))

    def reduced(self, combine: Callable, start: float, array: Array, axes: Sequence[int]) -> Array:
        code, shape = self.code, array.shape
        kept = [axis for axis in range(len(shape)) if axis not in axes]
        out = self.empty(tuple(shape[axis] for axis in kept))
        last = max((axis for axis, length in enumerate(shape) if length > 1), default=-1)
        for outer in self.over(shape, kept):
            across, width = last in axes, code.width
            sums = {}
            for code.width in (
                {min(shape[last], LANES), shape[last] % LANES} - {0} if across else {width}
            ):
                sums[code.width] = code.local(code.vector(), code.constant(start))
            code.width = width
            for index in self.over(shape, list(axes), outer):
                self.accumulate(sums[code.width], combine, self.at(array, index))
            lanes = []
            for code.width, local in sums.items():
                total = code.fresh(f"load {code.vector()}, ptr {local}")
                lanes += [code.lane(total, lane) for lane in range(code.width * across)]
            if across:
                code.width = 1
                parts = [code.from_lanes([lane]) for lane in lanes]
                while parts[1:]:
                    parts = [*parts[2:], combine(*parts[:2])]
                (total,) = parts
            self.put(out, outer[kept], total)
        return out

    def accumulate(self, local: str, combine: Callable, term: Any) -> None:
        kind = self.code.vector()
        total = combine(self.code.fresh(f"load {kind}, ptr {local}"), term)
        self.code.do(f"store {kind} {total}, ptr {local}")

    def multiplied(self, a: Array, b: Array) -> Array:
        """A matrix product. A tile of the result stays in registers, and nothing is repacked."""
        (rows, inner), (other, columns), code = a.shape, b.shape, self.code
        if inner != other:
            raise ValueError(f"Matrices of shapes {a.shape} and {b.shape} cannot be multiplied.")
        if inner == 1:
            return self.mapped(self.math.mul, 1, [a, b])
        a, b = self.stored(a), self.stored(b)
        if columns == 1 and rows > 1 and a.stride(0) == 1:
            return self.multiplied(b.shuffled([1, 0]), a.shuffled([1, 0])).shuffled([1, 0])
        if columns == 1:
            terms = self.mapped(self.math.mul, 1, [a, b.shuffled([1, 0])])
            return self.reduced(self.math.add, 0.0, terms, [1]).shuffled([0, "x"])
        b, out = b if b.stride(1) == 1 else self.copy(b), self.empty((rows, columns))
        across = min(-(-columns // LANES), max(2, _SUMS // 2 // rows))
        down = min(_SUMS // across, 8)
        for top, height in code.spans(rows, down):
            for left, breadth in code.spans(columns, across * LANES):
                tile = []
                for i, (j, code.width) in product(range(height), _vectors(breadth)):
                    local = code.local(code.vector(), "zeroinitializer")
                    tile.append((top + i * ONE, left + j * ONE + LANE, code.width, local))
                for k, _ in code.spans(inner, 1):
                    for i, j, code.width, local in tile:
                        term = self.math.mul(
                            self.at(a, np.array([i, k])), self.at(b, np.array([k, j]))
                        )
                        self.accumulate(local, self.math.add, term)
                for i, j, code.width, local in tile:
                    self.put(
                        out, np.array([i, j]), code.fresh(f"load {code.vector()}, ptr {local}")
                    )
        return out

    def _pointed_at(self, base: str, start: int, positions: Array, index: np.ndarray) -> str:
        position = self.code.lane(self.math.named(self.at(positions, index)), 0)
        offset = self.code.value(f"fptosi double {position} to i64")
        first = self.code.pointer(base, start * ONE)
        return self.code.value(f"getelementptr double, ptr {first}, i64 {offset}")

    def gathered(self, array: Array, positions: Array) -> Array:
        """The elements at these positions of the flattened array."""
        (base, start), out = self.dense(array), self.empty(positions.shape)
        for index in self.over(out.shape, lanes=1):
            self.put(
                out, index, self.code.load(self._pointed_at(base, start, positions, index), ZERO)
            )
        return out

    def scattered(self, array: Array, terms: Array, positions: Array, *, add: bool) -> Array:
        """A copy of the array, with `terms` added to those positions or put in their place."""
        terms, out = self.stored(terms).broadcast(positions.shape), self.copy(array)
        for index in self.over(positions.shape, lanes=1):
            where = self._pointed_at("%work", out.source.start, positions, index)
            before = self.code.load(where, ZERO, again=True) if add else 0.0
            self.code.store(where, ZERO, self.math.add(before, self.at(terms, index)))
        return out
