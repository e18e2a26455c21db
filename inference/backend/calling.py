"""How Numba's loops call a compiled log density."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

VECTOR = types.float64[::1]
DATA = types.Tuple((types.int64[:, ::1], VECTOR, VECTOR, types.int64))
"""The addresses of each block's code and values; further inputs; working memory; a result's size."""


@intrinsic
def _run(context: Any, code: Any, q: Any, values: Any, work: Any, out: Any) -> tuple:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        word = ir.IntType(64)
        function = ir.FunctionType(ir.VoidType(), [word] * 5).as_pointer()
        builder.call(builder.inttoptr(args[0], function), [*args[1:], word(1)])

    return types.void(*[types.int64] * 5), generate


@njit(cache=True)
def evaluate(data: tuple, q: np.ndarray) -> np.ndarray:
    """The log density at q, followed by its gradient if that was compiled: a sum over blocks."""
    blocks, inputs, work, size = data
    for i in range(len(q)):
        inputs[i] = q[i]
    total, out = np.empty(size), work[len(work) - size :]
    for block in range(len(blocks)):
        to = out if block else total
        _run(
            blocks[block, 0], inputs.ctypes.data, blocks[block, 1], work.ctypes.data, to.ctypes.data
        )
        for i in range(size if block else 0):
            total[i] += out[i]
    return total
