"""The inverse of a Cholesky factor. On a hundred rows, LAPACK takes ten times as long."""

from typing import Any

import numpy as np
from pytensor.graph import Apply, Op
from scipy import linalg

from bayesmlp.inference.backend.arrays import Array, Loops, Source
from bayesmlp.inference.backend.assembly import LANE, LANES, ONE


class InverseRoot(Op):
    """L⁻¹, where L Lᵀ is a positive definite matrix of which the upper triangle is read."""

    __props__ = ()

    def make_node(self, upper: Any) -> Apply:
        return Apply(self, [upper], [upper.type()])

    def perform(self, node: Apply, inputs: list, outputs: list) -> None:
        outputs[0][0] = linalg.inv(linalg.cholesky(inputs[0]).T)


def inverse_root(loops: Loops, upper: Array) -> Array:
    """Eliminate [A | I] into [Lᵀ | L⁻¹], in square tiles. A matrix that has no root gives NaN."""
    code, m, size = loops.code, loops.math, len(range(0, upper.shape[0], LANES)) * LANES
    table, pivots = loops.empty((size, 2 * size)), loops.empty((LANES,))
    loops.copy(Array.of(Source(table.shape, lambda _: 0.0)), table)
    for i in code.counting(size * ONE):
        code.width = 1
        for column in (i, i + size * ONE):
            loops.put(table, np.array([i, column]), 1.0)
    loops.copy(upper, table.sliced([slice(upper.shape[0])] * 2))

    def read(row: np.ndarray, column: np.ndarray) -> str:
        return code.load("%work", table.source.address(np.array([row, column])), again=True)

    def eliminate(top: np.ndarray, left: np.ndarray, *, diagonal: bool) -> None:
        code.width, places = LANES, [top + i * ONE for i in range(LANES)]
        sums = [code.local(code.vector(), read(row, left + LANE)) for row in places]
        for k in code.counting(top):
            above = read(k, left + LANE)
            for row, local in zip(places, sums, strict=True):
                loops.accumulate(local, m.sub, m.mul(read(k, row), above))
        done: list[str] = []
        for i, (row, local) in enumerate(zip(places, sums, strict=True)):
            rest, pivot = (
                code.fresh(f"load {code.vector()}, ptr {local}"),
                (pivots.source.start + i) * ONE,
            )
            for earlier, values in zip(places, done, strict=False):
                rest = m.sub(rest, m.mul(read(earlier, row), values))
            if diagonal:
                square, code.width = code.lane(rest, i), 1
                code.store("%work", pivot, m.div(1.0, m.call("sqrt", code.from_lanes([square]))))
                code.width = LANES
            done.append(m.mul(rest, code.load("%work", pivot, again=True)))
            loops.put(table, np.array([row, left + LANE]), done[-1])

    # Left of the diagonal Lᵀ is zero, as L⁻¹ is right of it, so each row has `size` more to do.
    for block in code.counting(size // LANES * ONE):
        eliminate(LANES * block, LANES * block, diagonal=True)
        for later in code.counting(size // LANES * ONE):
            eliminate(LANES * block, LANES * (block + later + ONE), diagonal=False)
    return table.sliced([slice(upper.shape[0]), slice(size, size + upper.shape[0])])
