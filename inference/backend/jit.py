"""How Numba compiles a sampler's loop, keeps it on disk, and calls a compiled log density."""

import hashlib
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np
from llvmlite import ir
from numba import NumbaExperimentalFeatureWarning, njit, typeof, types
from numba.core.base import BaseContext
from numba.core.compiler import CompileResult
from numba.core.dispatcher import Dispatcher
from numba.core.typing import Context, Signature
from numba.experimental import structref
from numba.extending import intrinsic, overload, register_jitable

from bayesmlp.inference.backend.calling import CALLEES, evaluate

_SOURCES = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
).hexdigest()[:12]
_lock = threading.Lock()


def loop_around(
    loop: Callable, kernel: Callable, example: tuple, kernel_example: tuple
) -> Callable:
    """Compile `loop(holder, *example)`, which calls `holder.kernel(*kernel_example)`.

    The loop takes the kernel as a value, so that it is compiled once for all of them.
    """
    with _lock:
        inner = _kept(getattr(kernel, "py_func", kernel))
        kind = types.FunctionType(_specialised(inner, *map(typeof, kernel_example)).signature)
        holder = _specialised(_kept(_hold), kind).entry_point(inner)
        whole = _specialised(_kept(loop), *map(typeof, (holder, *example)))
    return partial(whole.entry_point, holder)


def compiled(function: Callable, example: tuple) -> Callable:
    """The function for arguments of exactly these types, which are not checked again."""
    with _lock:
        return _specialised(_kept(function), *map(typeof, example)).entry_point


@cache
def _kept(function: Callable) -> Dispatcher:
    """`njit`, with the machine code kept on disk.

    Numba's own key ignores the functions that this one calls, so all of our sources join its name.
    """
    named = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    named.__qualname__ = f"{function.__qualname__}_{_SOURCES}"
    dispatcher = njit(fastmath={"contract", "reassoc"}, nogil=True, error_model="numpy")(named)
    with suppress(RuntimeError):  # there is no folder to write to
        dispatcher.enable_caching()
    return dispatcher


def _specialised(dispatcher: Any, *arguments: types.Type) -> CompileResult:
    """Compile for these types. Calls to the result's `entry_point` skip type dispatch."""
    while CALLEES:
        register_jitable(no_cpython_wrapper=True, no_cfunc_wrapper=True)(CALLEES.pop())
    with warnings.catch_warnings(action="ignore", category=NumbaExperimentalFeatureWarning):
        try:
            dispatcher.compile(arguments)
        except Exception:  # a damaged cache fails in many ways, and should only cost time
            with suppress(OSError):
                dispatcher._cache.flush()
            dispatcher._cache.disable()
            dispatcher.compile(arguments)
    return dispatcher.overloads[arguments]


# Numba takes 20 µs to look up each function that is passed to it, and no time for this holder.
@structref.register
class _HolderType(types.StructRef):
    pass


class _Holder(structref.StructRefProxy):
    pass


structref.define_proxy(_Holder, _HolderType, ["kernel"])


def _hold(kernel: Callable) -> _Holder:
    return _Holder(kernel)


@intrinsic
def _run(
    context: Context,
    code: types.Type,
    q: types.Type,
    values: types.Type,
    work: types.Type,
    out: types.Type,
) -> tuple:
    def generate(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        args: tuple[ir.Value, ...],
    ) -> None:
        word = ir.IntType(64)
        function = ir.FunctionType(ir.VoidType(), [word] * 5).as_pointer()
        builder.call(builder.inttoptr(args[0], function), [*args[1:], word(1)])

    return types.void(*[types.int64] * 5), generate


@overload(evaluate, strict=False)
def _compiled_evaluate(target: types.Type, q: types.Type) -> Callable:
    def over_blocks(target: tuple, q: np.ndarray) -> np.ndarray:
        """`target` is a `LogDensity`'s `data`."""
        blocks, inputs, work, size = target
        for i in range(len(q)):
            inputs[i] = q[i]
        total, out = np.empty(size), work[len(work) - size :]
        for block in range(len(blocks)):
            code, values, to = blocks[block, 0], blocks[block, 1], out if block else total
            _run(code, inputs.ctypes.data, values, work.ctypes.data, to.ctypes.data)
            for i in range(size if block else 0):
                total[i] += out[i]
        return total

    return over_blocks
