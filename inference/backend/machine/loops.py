"""The loops over arrays.

A Python `for` over `Loops.over` or `Code.counting` does not repeat its body for each element. It
writes the head of a loop, lets the body write its instructions once, and then writes the foot.

An element-wise result stays a formula until something needs it in memory, so that a chain of
operations becomes one loop.
"""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from bayesmlp.inference.backend.machine.arithmetic import Arithmetic, Operand
from bayesmlp.inference.backend.machine.arrays import Array, Shape, Source
from bayesmlp.inference.backend.machine.assembly import (
    DOUBLE,
    LANE,
    ONE,
    ZERO,
    Code,
    Precision,
    UnsupportedError,
)

type Combine = Callable[[Operand, Operand], str]


class Loops:
    """Writes loops over arrays, and counts in `work` the numbers of working memory they need."""

    def __init__(self, precision: Precision = DOUBLE) -> None:
        self.code, self.work, self.lanes = Code(precision), 0, precision.lanes
        self.math = Arithmetic(self.code)

    def empty(self, shape: Shape) -> Array:
        """A new array in the working memory, which starts on a whole vector."""
        start = self.work
        self.work += math.ceil(math.prod(shape) / self.lanes) * self.lanes
        return Array.of(Source(shape, base="%work", start=start))

    def at(self, array: Array, index: np.ndarray) -> Operand:
        """Read or compute the vector of elements at this index."""
        source, inner = array.source, array.inner(index)
        if source.formula:
            return source.formula(inner)
        return self.code.load(source.base, source.address(inner))

    def put(self, array: Array, index: np.ndarray, value: Operand) -> None:
        """Write the vector of elements at this index."""
        address = array.source.address(array.inner(index))
        self.code.store(array.source.base, address, self.math.named(value))

    def over(
        self,
        shape: Shape,
        axes: Sequence[int] | None = None,
        index: np.ndarray | None = None,
        lanes: int | None = None,
    ) -> Iterator[np.ndarray]:
        """Loop over some `axes` of a shape, inside the loops that gave `index`.

        The shape's last axis that is longer than 1 is taken `lanes` elements at a time. If some are
        left over, the body is written again for them, with a smaller `code.width`.
        """
        if index is None:
            index = np.tile(ZERO, (len(shape), 1))
            self.code.width = 1
        axes = range(len(shape)) if axes is None else axes
        if not axes:
            yield index
            return
        axis = axes[0]
        in_vectors = shape[axis] > 1 and all(length == 1 for length in shape[axis + 1 :])
        for start, size in self.code.spans(shape[axis], (lanes or self.lanes) if in_vectors else 1):
            index = index.copy()
            index[axis] = start
            if in_vectors:
                index[axis] += LANE
                self.code.width = size
            yield from self.over(shape, axes[1:], index, lanes)

    def copy(self, array: Array, to: Array | None = None) -> Array:
        """Write every element into `to`, or into new memory."""
        to = to or self.empty(array.shape)
        for index in self.over(to.shape):
            self.put(to, index, self.at(array, index))
        return to

    def stored(self, array: Array) -> Array:
        """The same array, once its source is in memory. All views of that source gain by it."""
        source = array.source
        if source.formula and source.cost:  # a formula without a cost is a literal
            kept = self.copy(Array.of(source)).source
            source.formula, source.cost = None, 0
            source.base, source.start = kept.base, kept.start
        return array

    def dense(self, array: Array) -> tuple[str, int]:
        """Where the array, or a copy of it, lies in C's order: its base and start."""
        shape, source = array.shape, self.stored(array).source
        long = [axis for axis in range(len(shape)) if shape[axis] > 1]
        if source.formula or any(array.stride(a) != math.prod(shape[a + 1 :]) for a in long):
            array = self.copy(array)
        return array.source.base, int(array.source.address(np.outer(array.corner, ONE))[0])

    def reshaped(self, array: Array, shape: Shape) -> Array:
        long = [axis for axis, length in enumerate(array.shape) if length != 1]
        if [array.shape[axis] for axis in long] == [length for length in shape if length != 1]:
            # Only axes of length 1 come or go, so a formula can stay one.
            return array.shuffled(["x" if length == 1 else long.pop(0) for length in shape])
        base, start = self.dense(array)
        return Array.of(Source(shape, base=base, start=start))

    def joined(self, parts: Sequence[Array], axis: int) -> Array:
        # NumPy checks that the shapes fit together.
        out = self.empty(np.concatenate([np.empty(p.shape, bool) for p in parts], axis).shape)
        places = out.pieces(axis, [part.shape[axis] for part in parts])
        for part, place in zip(parts, places, strict=True):
            self.copy(part, place)
        return out

    def mapped(self, function: Callable[..., str], cost: int, arrays: Sequence[Array]) -> Array:
        """The formula that applies an element-wise function to these arrays, broadcast."""
        shape = np.broadcast_shapes(*(array.shape for array in arrays))
        for array in arrays:
            if math.prod(array.source.shape) < math.prod(shape):
                self.stored(array)  # or it would be computed again for each repeat
        views = [array.broadcast(shape) for array in arrays]
        cost += sum(array.source.cost for array in arrays)
        return Array.of(Source(shape, lambda i: function(*(self.at(v, i) for v in views)), cost))

    def reduced(self, combine: Combine, start: float, array: Array, axes: Sequence[int]) -> Array:
        """A sum, a maximum or the like over some `axes`, from the value `start`."""
        code, shape = self.code, array.shape
        kept = [axis for axis in range(len(shape)) if axis not in axes]
        out = self.empty(tuple(shape[axis] for axis in kept))
        if not math.prod(shape):
            return self.copy(Array.of(Source(out.shape, lambda _: start)), out)
        # If the axis that is taken in vectors is reduced, a vector's lanes belong to one result.
        last = max((axis for axis, length in enumerate(shape) if length > 1), default=-1)
        across_lanes = last in axes
        for outer in self.over(shape, kept):
            outer_width = code.width
            widths = {outer_width}
            if across_lanes:  # the whole vectors and the remainder each get a running total
                widths = {min(shape[last], self.lanes), shape[last] % self.lanes} - {0}
            totals = {}
            for width in widths:
                code.width = width
                totals[width] = code.local(code.vector(), code.constant(start))
            code.width = outer_width
            for index in self.over(shape, list(axes), outer):
                self.accumulate(totals[code.width], combine, self.at(array, index))
            if across_lanes:
                total = self._across_lanes(combine, totals)
            else:
                total = code.read(totals[outer_width])
            self.put(out, outer[kept], total)
        return out

    def _across_lanes(self, combine: Combine, totals: dict[int, str]) -> str:
        """Combine all lanes of these locals, which are listed by their widths, in pairs."""
        code, lanes = self.code, []
        for width, local in totals.items():
            code.width = width
            vector = code.read(local)
            lanes += [code.lane(vector, lane) for lane in range(width)]
        code.width = 1
        parts = [code.from_lanes([lane]) for lane in lanes]
        while len(parts) > 1:
            parts = [*parts[2:], combine(parts[0], parts[1])]
        return parts[0]

    def accumulate(self, local: str, combine: Combine, term: Operand) -> None:
        """local = combine(local, term)."""
        total = combine(self.code.read(local), term)
        self.code.do(f"store {self.code.vector()} {total}, ptr {local}")

    def gathered(self, array: Array, positions: Array) -> Array:
        """The elements at these positions of the flattened array."""
        self._check_countable(array)
        base, start = self.dense(array)
        out = self.empty(positions.shape)
        for index in self.over(out.shape, lanes=1):
            where = self._pointed_at(base, start, positions, index)
            self.put(out, index, self.code.load(where, ZERO))
        return out

    def scattered(self, array: Array, terms: Array, positions: Array, *, add: bool) -> Array:
        """A copy of the array, with `terms` added to those positions or put in their place."""
        self._check_countable(array)
        terms = self.stored(terms).broadcast(positions.shape)
        out = self.copy(array)
        for index in self.over(positions.shape, lanes=1):
            where = self._pointed_at("%work", out.source.start, positions, index)
            before = self.code.load(where, ZERO, again=True) if add else 0.0
            self.code.store(where, ZERO, self.math.add(before, self.at(terms, index)))
        return out

    def _check_countable(self, array: Array) -> None:
        if math.prod(array.shape) > 2 ** np.finfo(self.code.precision.dtype).nmant:
            raise UnsupportedError("cannot index so large an array in this precision")

    def _pointed_at(self, base: str, start: int, positions: Array, index: np.ndarray) -> str:
        """A pointer to base[start + positions[index]]. Positions are numbers like any other."""
        position = self.code.lane(self.math.named(self.at(positions, index)), 0)
        offset = self.code.value(f"fptosi {self.code.precision.name} {position} to i64")
        return self.code.moved(self.code.pointer(base, start * ONE), offset)
