"""Arrays of known shape in a function that is being written.

No numbers exist yet. A `Source` says how the code will get them: from memory, or from a formula.
An `Array` is a view of a source, so a transpose, a slice or a broadcast writes no code at all.

An `index` here has one `Index` for each axis, as its rows. Since an `Index` is a vector of
coefficients, every view is a linear map of it, and so is the step from an index to an address.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from bayesmlp.inference.backend.machine.arithmetic import Operand
from bayesmlp.inference.backend.machine.assembly import LANE, ONE, Index

type Shape = tuple[int, ...]


@dataclass(eq=False)
class Source:
    """Numbers that are a `formula` of an index, or that lie in memory from `base[start]` on.

    Calling the formula writes the instructions for one vector of elements, and `cost` is roughly
    how many those are. `base` names a pointer, such as "%work", and the numbers are in C's order.
    """

    shape: Shape
    formula: Callable[[np.ndarray], Operand] | None = None
    cost: int = 0
    base: str = ""
    start: int = 0

    def address(self, index: np.ndarray) -> Index:
        """How many doubles after `base` the element at this index lies."""
        strides = [math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape))]
        return self.start * ONE + np.array(strides, dtype=np.int64) @ index


@dataclass(eq=False)
class Array:
    """A view of a `source`: its element at `index` is the source's at `axes @ index + corner`.

    For a matrix x, the view x.T has axes [[0, 1], [1, 0]]. The view x[3, ::2] has axes [[0], [2]]
    and the corner [3, 0]. A column of zeros in `axes` repeats the source along that axis.
    """

    source: Source
    shape: Shape
    axes: np.ndarray
    corner: np.ndarray

    @classmethod
    def of(cls, source: Source) -> "Array":
        """The whole of a source."""
        count = len(source.shape)
        return cls(source, source.shape, np.eye(count, dtype=int), np.zeros(count, int))

    def inner(self, index: np.ndarray) -> np.ndarray:
        """The source's index of this view's element."""
        return self.axes @ index + np.outer(self.corner, ONE)

    def view(self, shape: Shape, axes: np.ndarray, corner: np.ndarray | int = 0) -> "Array":
        """A view of this view, as one view of the source."""
        moved = self.axes @ (corner + np.zeros(len(self.shape), int))
        return Array(self.source, tuple(shape), self.axes @ axes, self.corner + moved)

    def shuffled(self, order: Sequence[int | str]) -> "Array":
        """Its axes in this order, with a new one of length 1 for each "x"."""
        shape = tuple(self.shape[axis] if isinstance(axis, int) else 1 for axis in order)
        axes = [[axis == old for axis in order] for old in range(len(self.shape))]
        return self.view(shape, np.array(axes, dtype=int).reshape(len(self.shape), len(order)))

    def broadcast(self, shape: Shape) -> "Array":
        """Repeated to this shape, by NumPy's rule."""
        if np.broadcast_shapes(self.shape, shape) != shape:
            raise ValueError(f"An array of shape {self.shape} does not fit one of shape {shape}.")
        added = len(shape) - len(self.shape)
        trailing = np.eye(len(self.shape), len(shape), added, dtype=int)
        varies = np.array(self.shape) != 1
        return self.view(shape, trailing * varies[:, None])

    def sliced(self, parts: Sequence[int | slice]) -> "Array":
        """self[*parts]. A `range` of each axis's length resolves negative and open ends."""
        parts = [*parts, *[slice(None)] * (len(self.shape) - len(parts))]
        picked = [range(length)[part] for length, part in zip(self.shape, parts, strict=True)]
        kept = {axis: part for axis, part in enumerate(picked) if isinstance(part, range)}
        steps = np.array([part.step for part in kept.values()], int)
        axes = np.eye(len(parts), dtype=int)[:, list(kept)] * steps
        corner = np.array([part.start if isinstance(part, range) else part for part in picked], int)
        return self.view(tuple(len(part) for part in kept.values()), axes, corner)

    def pieces(self, axis: int, lengths: Sequence[int]) -> list["Array"]:
        """Cut along an axis, into pieces of these lengths."""
        before, ends = [slice(None)] * (axis % len(self.shape)), np.cumsum(lengths)
        return [
            self.sliced([*before, slice(end - length, end)])
            for length, end in zip(lengths, ends, strict=True)
        ]

    def stride(self, axis: int) -> int:
        """How many doubles apart in memory two neighbours along this axis are."""
        return int(self.source.address(np.outer(self.axes[:, axis], LANE))[1])
