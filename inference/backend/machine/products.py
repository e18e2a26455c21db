"""The product of two matrices. A tile of the result stays in registers, and nothing is repacked."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayesmlp.inference.backend.machine.arrays import Array
from bayesmlp.inference.backend.machine.assembly import LANE, ONE, Index, host_features
from bayesmlp.inference.backend.machine.loops import Loops


class _Sum(NamedTuple):
    """The running sums of `width` neighbours in one row of the result, and their `local`."""

    row: Index
    column: Index
    width: int
    local: str


def multiplied(loops: Loops, a: Array, b: Array) -> Array:
    """a @ b."""
    (rows, inner), (other, columns) = a.shape, b.shape
    if inner != other:
        raise ValueError(f"Matrices of shapes {a.shape} and {b.shape} cannot be multiplied.")
    if not rows * columns:
        return loops.empty((rows, columns))
    if inner == 1:
        return loops.mapped(loops.math.mul, 1, [a, b])
    a, b = loops.stored(a), loops.stored(b)
    if columns == 1 and rows > 1 and a.stride(0) == 1:  # the vectors run down the columns of a
        return multiplied(loops, b.shuffled([1, 0]), a.shuffled([1, 0])).shuffled([1, 0])
    if columns == 1:
        terms = loops.mapped(loops.math.mul, 1, [a, b.shuffled([1, 0])])
        return loops.reduced(loops.math.add, 0.0, terms, [1]).shuffled([0, "x"])
    return _in_tiles(loops, a, b if b.stride(1) == 1 else loops.copy(b))


def _in_tiles(loops: Loops, a: Array, b: Array) -> Array:
    """Each step adds a[i, k] times a vector from row k of b, whose rows must be dense."""
    code, (rows, inner), columns = loops.code, a.shape, b.shape[1]
    out = loops.empty((rows, columns))
    # A tile is `down` rows of `across` vectors: as many running sums as the registers hold.
    registers = 16 if "+avx512f" in host_features() else 4
    across = min(math.ceil(columns / loops.lanes), max(2, registers // 2 // rows))
    down = min(registers // across, 8)
    for top, height in code.spans(rows, down):
        for left, breadth in code.spans(columns, across * loops.lanes):
            tile = []
            for i in range(height):
                for j, width in _vectors(breadth, loops.lanes):
                    code.width = width
                    local = code.local(code.vector(), "zeroinitializer")
                    tile.append(_Sum(top + i * ONE, left + j * ONE + LANE, width, local))
            for k, _ in code.spans(inner, 1):
                for row, column, width, local in tile:
                    code.width = width
                    factors = loops.at(a, np.array([row, k])), loops.at(b, np.array([k, column]))
                    loops.accumulate(local, loops.math.add, loops.math.mul(*factors))
            for row, column, width, local in tile:
                code.width = width
                loops.put(out, np.array([row, column]), code.read(local))
    return out


def _vectors(length: int, lanes: int) -> Iterator[tuple[int, int]]:
    """Starts and widths that cover a length. Without AVX-512, only powers of two are fast."""
    start = 0
    while start < length:
        rest = length - start
        width = min(lanes, rest if "+avx512f" in host_features() else 2 ** int(math.log2(rest)))
        yield start, width
        start += width
