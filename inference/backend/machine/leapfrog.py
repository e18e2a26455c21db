"""Leapfrog steps in machine code, so that a whole path is one call from Python."""

from collections.abc import Callable, Sequence

import numpy as np

from bayesmlp.inference.backend.calling import Addresses
from bayesmlp.inference.backend.kronecker import Block, Kronecker
from bayesmlp.inference.backend.machine.arrays import Array, Source
from bayesmlp.inference.backend.machine.assembly import ONE, aligned
from bayesmlp.inference.backend.machine.loops import Loops
from bayesmlp.inference.backend.machine.products import multiplied


class Leapfrog:
    """Repeats q += v; v += A ∇log p(q), for the `size` first inputs of a `LogDensity`'s `data`.

    A is a `Kronecker` matrix with these `blocks`, and so diagonal if there are none.
    """

    def __init__(self, data: Addresses, size: int, blocks: Sequence[Block]) -> None:
        self._addresses, self._inputs, work, self._results = data
        loops = Loops()
        code, m = loops.code, loops.math
        lengths = size, Kronecker.length(size, blocks), self._results
        velocity, factor, part = (loops.empty((n,)) for n in lengths)
        q = Array.of(Source((size,), base="%q"))
        total = Array.of(Source(part.shape, base="%out"))

        loops.copy(loops.mapped(m.add, 1, [q, velocity]), q)
        loops.copy(Array.of(Source(part.shape, lambda _: 0.0)), total)
        for block in code.counting(len(self._addresses) * ONE):
            run, values = (
                code.fresh(f"load ptr, ptr {code.pointer('%values', 2 * block + i * ONE)}")
                for i in range(2)
            )
            rest, to = (code.pointer("%work", at * ONE) for at in (loops.work, part.source.start))
            code.do(f"call void {run}(ptr %q, ptr {values}, ptr {rest}, ptr {to}, i64 1)")
            loops.copy(loops.mapped(m.add, 1, [total, part]), total)
        gradient = total.sliced([slice(1, 1 + size)])
        kick = loops.copy(loops.mapped(m.mul, 1, [factor.sliced([slice(size)]), gradient]))
        for own, left, right in Kronecker.layout(size, blocks):
            matrix = _matrix(kick, own)
            halfway = multiplied(loops, _matrix(factor, left), matrix)
            loops.copy(multiplied(loops, halfway, _matrix(factor, right)), matrix)
        loops.copy(loops.mapped(m.add, 1, [velocity, kick]), velocity)

        # With strides of zero, each repeat of the code works on the same memory.
        self._machine, self._work = code.finish(0, 0), aligned(loops.work + len(work))
        self._velocity, self._factor = (
            self._work[array.source.start :][: array.shape[0]] for array in (velocity, factor)
        )

    def __call__(
        self, q: np.ndarray, velocity: np.ndarray, factor: np.ndarray, steps: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The position and velocity after so many steps, and the density's result there."""
        position, density = self._inputs[: len(q)], np.empty(self._results)
        position[:], self._velocity[:], self._factor[:] = q, velocity, factor
        self._machine(self._inputs, self._addresses, self._work, density, steps)
        return position.copy(), self._velocity.copy(), density


def _matrix(vector: Array, block: Block) -> Array:
    start = vector.source.start + block.start
    return Array.of(Source((block.rows, block.columns), base="%work", start=start))


def leapfrog_in_python(
    density: Callable[[np.ndarray], np.ndarray],
    blocks: tuple[Block, ...],
    q: np.ndarray,
    velocity: np.ndarray,
    factor: np.ndarray,
    steps: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The same steps, for a density that PyTensor runs."""
    for _ in range(steps):
        q = q + velocity
        result = density(q)
        velocity = velocity + Kronecker(len(q), blocks, factor).times(result[1 : 1 + len(q)])
        if not np.isfinite(velocity).all():  # the path is lost, and the model might raise on NaN
            break
    return q, velocity, result
