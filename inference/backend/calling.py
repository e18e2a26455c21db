"""How Numba's loops are compiled and kept, and how they call a compiled log density."""

import hashlib
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from llvmlite import ir
from numba import NumbaExperimentalFeatureWarning, njit, types
from numba.extending import intrinsic

VECTOR = types.float64[::1]
DATA = types.Tuple((types.int64[:, ::1], VECTOR, VECTOR, types.int64))
"""The addresses of each block's code and values; all inputs; working memory; a result's size."""


_SOURCES = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
).hexdigest()[:12]


def kept(function: Callable) -> Any:
    """`njit`, with the machine code kept on disk.

    Numba's own key ignores the functions that this one calls, so all of our sources join its name.
    """
    function.__qualname__ += f"_{_SOURCES}"
    dispatcher = njit(fastmath={"contract", "reassoc"})(function)
    with suppress(RuntimeError):  # there is no folder to write to
        dispatcher.enable_caching()
    return dispatcher


def specialised(dispatcher: Any, signature: Any) -> Callable:
    """Compile a Numba function for one signature. Calls to the result skip type dispatch."""
    if signature.args not in dispatcher.overloads:
        with warnings.catch_warnings(action="ignore", category=NumbaExperimentalFeatureWarning):
            try:
                dispatcher.compile(signature)
            except Exception:  # a damaged cache fails in many ways, and should only cost time
                with suppress(OSError):
                    dispatcher._cache.flush()
                dispatcher._cache.disable()
                dispatcher.compile(signature)
    return dispatcher.overloads[signature.args].entry_point


@intrinsic
def _run(context: Any, code: Any, q: Any, values: Any, work: Any, out: Any) -> tuple:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        word = ir.IntType(64)
        function = ir.FunctionType(ir.VoidType(), [word] * 5).as_pointer()
        builder.call(builder.inttoptr(args[0], function), [*args[1:], word(1)])

    return types.void(*[types.int64] * 5), generate


@njit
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
