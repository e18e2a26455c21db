"""The inverse of a Cholesky factor. On a hundred rows, LAPACK takes ten times as long.

If A = L Lᵀ, then L⁻¹ [A | I] = [Lᵀ | L⁻¹]. So the row operations that make A triangular leave L⁻¹
where I stood. With T for that table, row i is finished from the finished rows above it:

    T[i] −= Σₖ T[k, i] T[k]  over k < i,   and then   T[i] /= √T[i, i]

This is done in tiles of `LANES` rows by one vector, whose sums stay in registers.
"""

import math

import numpy as np
from pytensor.graph import Apply, Op, Variable
from scipy import linalg

from bayesmlp.inference.backend.machine.arrays import Array, Source
from bayesmlp.inference.backend.machine.assembly import DOUBLE, LANE, ONE, Index
from bayesmlp.inference.backend.machine.loops import Loops

LANES = DOUBLE.lanes


class InverseRoot(Op):
    """L⁻¹, where L Lᵀ is a matrix of which the upper triangle is read. Without a root, NaN."""

    __props__ = ()

    def make_node(self, upper: Variable) -> Apply:
        return Apply(self, [upper], [upper.type()])

    def infer_shape(self, node: Apply, shapes: list[tuple]) -> list[tuple]:
        return shapes

    def perform(self, node: Apply, inputs: list, outputs: list) -> None:
        root, failed = linalg.lapack.dpotrf(inputs[0])
        inverse = linalg.lapack.dtrtri(root)[0].T
        outputs[0][0] = np.full(root.shape, np.nan) if failed else np.ascontiguousarray(inverse)


def inverse_root(loops: Loops, upper: Array) -> Array:
    """Write the loops of `InverseRoot`."""
    count = upper.shape[0]
    tiles = math.ceil(count / LANES)
    table = _Table(loops, upper, tiles * LANES)
    # Left of the diagonal Lᵀ is zero, as L⁻¹ is right of its own. So the work in each band of rows
    # is the tile on the diagonal and the next `tiles`, which reach from A into I.
    for band in loops.code.counting(tiles * ONE):
        top = LANES * band
        table.finish_tile(top, top, on_diagonal=True)
        for later in loops.code.counting(tiles * ONE):
            table.finish_tile(top, top + LANES * (later + ONE), on_diagonal=False)
    return table.cells.sliced([slice(count), slice(tiles * LANES, tiles * LANES + count)])


class _Table:
    """[A | I], where A is padded to `size` rows with ones on its diagonal."""

    def __init__(self, loops: Loops, upper: Array, size: int) -> None:
        self.loops, self.code, self.math = loops, loops.code, loops.math
        self.cells = loops.empty((size, 2 * size))
        self._scales = loops.empty((LANES,))  # 1 / √T[i, i], for the rows of the present band
        loops.copy(Array.of(Source(self.cells.shape, lambda _: 0.0)), self.cells)
        for i in self.code.counting(size * ONE):
            self.code.width = 1
            for column in (i, i + size * ONE):
                loops.put(self.cells, np.array([i, column]), 1.0)
        loops.copy(upper, self.cells.sliced([slice(upper.shape[0])] * 2))

    def _read(self, row: Index, column: Index) -> str:
        """A vector along a row; or one cell in all lanes, if `column` does not include `LANE`."""
        address = self.cells.source.address(np.array([row, column]))
        return self.code.load("%work", address, again=True)

    def finish_tile(self, top: Index, left: Index, *, on_diagonal: bool) -> None:
        """Finish the tile with this corner. The one on the diagonal finds its band's scales."""
        code, m = self.code, self.math
        code.width = LANES
        rows, columns = [top + i * ONE for i in range(LANES)], left + LANE
        sums = [code.local(code.vector(), self._read(row, columns)) for row in rows]
        # The rows above the band are taken from all of the tile's rows in one loop.
        for k in code.counting(top):
            above = self._read(k, columns)
            for row, local in zip(rows, sums, strict=True):
                self.loops.accumulate(local, m.sub, m.mul(self._read(k, row), above))
        # Within the band, each row needs those before it.
        finished: list[str] = []
        for i, (row, local) in enumerate(zip(rows, sums, strict=True)):
            rest = code.read(local)
            for earlier, values in zip(rows[:i], finished, strict=True):
                rest = m.sub(rest, m.mul(self._read(earlier, row), values))
            scale_at = (self._scales.source.start + i) * ONE
            if on_diagonal:
                pivot = code.lane(rest, i)
                code.width = 1
                code.store("%work", scale_at, m.div(1.0, m.call("sqrt", code.from_lanes([pivot]))))
                code.width = LANES
            finished.append(m.mul(rest, code.load("%work", scale_at, again=True)))
            self.loops.put(self.cells, np.array([row, columns]), finished[-1])
