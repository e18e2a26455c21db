"""Matrix products with few columns, which are most of a small network's cost.

BLAS first copies its operands into packed panels, and for a product 16 columns wide that takes
longer than the arithmetic. These kernels keep a tile of the result in vector registers instead.
`narrow_dot` swaps them in for PyTensor's `Dot` wherever the width is known and small.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic
from pytensor.graph import Apply, FunctionGraph, Op, node_rewriter
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key
from pytensor.tensor.math import Dot

_MAX_COLUMNS = 64
_TILE_COLUMNS = 16
# As many rows as leave the tile in registers: eight of 512 bits, or eight of 256.
_TILE_ROWS = 4 if binding.get_host_cpu_features().get("avx512f") else 2
_VERSION = 1  # part of the key of PyTensor's disk cache: raise it when a kernel changes


def _tile(rows: int, columns: int) -> Callable:
    """An intrinsic that sets out[i:i+rows, j:j+columns] to that part of a @ b."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        a, b, out = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[:3], args, strict=False)
        )
        i, j = args[3:]
        vector = ir.VectorType(ir.DoubleType(), columns)

        def address(array: Any, row: ir.Value, column: ir.Value, kind: ir.Type) -> ir.Value:
            down, across = cgutils.unpack_tuple(builder, array.strides)
            offset = builder.add(builder.mul(row, down), builder.mul(column, across))
            start = builder.bitcast(array.data, ir.IntType(8).as_pointer())
            return builder.bitcast(builder.gep(start, [offset]), kind.as_pointer())

        zeros, first = vector([0.0] * columns), ir.VectorType(ir.IntType(32), columns)(None)
        at = [builder.add(i, i.type(row)) for row in range(rows)]
        sums = [cgutils.alloca_once_value(builder, zeros) for _ in at]
        with cgutils.for_range(builder, builder.extract_value(a.shape, 1)) as loop:
            across = builder.load(address(b, loop.index, j, vector), align=8)
            for row, total in zip(at, sums, strict=True):
                value = builder.load(address(a, row, loop.index, ir.DoubleType()))
                spread = builder.insert_element(zeros, value, ir.IntType(32)(0))
                spread = builder.shuffle_vector(spread, zeros, first)
                term = builder.fmul(spread, across, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        for row, total in zip(at, sums, strict=True):
            builder.store(builder.load(total), address(out, row, j, vector), align=8)

    @intrinsic
    def tile(context: Any, a: Any, b: Any, out: Any, i: Any, j: Any) -> tuple:
        return types.void(a, b, out, types.intp, types.intp), generate

    return tile


def _matrix_kernel(columns: int) -> Callable:
    whole, rest = divmod(columns, _TILE_COLUMNS)
    edge = whole * _TILE_COLUMNS
    tall, flat = _tile(_TILE_ROWS, _TILE_COLUMNS), _tile(1, _TILE_COLUMNS)
    tall_rest, flat_rest = _tile(_TILE_ROWS, rest or 1), _tile(1, rest or 1)

    @numba_njit
    def narrow_product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        if a.shape[1] != b.shape[0] or b.shape[1] != columns:
            raise ValueError("The shapes of a matrix product do not match.")
        packed, out = np.ascontiguousarray(b), np.empty((len(a), columns))
        tiled = len(a) - len(a) % _TILE_ROWS
        for i in range(0, tiled, _TILE_ROWS):
            for j in range(0, edge, _TILE_COLUMNS):
                tall(a, packed, out, i, j)
            if rest:
                tall_rest(a, packed, out, i, edge)
        for i in range(tiled, len(a)):
            for j in range(0, edge, _TILE_COLUMNS):
                flat(a, packed, out, i, j)
            if rest:
                flat_rest(a, packed, out, i, edge)
        return out

    return narrow_product


@njit(fastmath={"contract", "reassoc"}, no_cpython_wrapper=True, no_cfunc_wrapper=True)
def _vector_kernel(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if a.shape[1] != b.shape[0] or b.shape[1] != 1:
        raise ValueError("The shapes of a matrix product do not match.")
    v = np.ascontiguousarray(b).ravel()
    if a.strides[0] < a.strides[1]:
        return np.dot(v, np.ascontiguousarray(a.T)).reshape(-1, 1)
    return np.dot(np.ascontiguousarray(a), v).reshape(-1, 1)


class NarrowDot(Op):
    """`Dot` of two float64 matrices, the second with a known, small number of columns."""

    __props__ = ("columns",)

    def __init__(self, columns: int) -> None:
        self.columns = columns

    def make_node(self, a: Any, b: Any) -> Apply:
        return Apply(self, [a, b], [a.type.clone(shape=(a.type.shape[0], self.columns))()])

    def perform(self, node: Apply, inputs: list, outputs: list) -> None:
        outputs[0][0] = inputs[0] @ inputs[1]

    def infer_shape(self, *args: Any) -> list:
        return [(args[-1][0][0], self.columns)]


@register_funcify_and_cache_key(NarrowDot)
def _funcify(op: NarrowDot, **kwargs: Any) -> tuple[Callable, str]:
    kernel = _vector_kernel if op.columns == 1 else _matrix_kernel(op.columns)
    return kernel, f"bayesmlp_narrow_dot_{_VERSION}_{op.columns}_{_TILE_ROWS}"


@node_rewriter([Dot])
def narrow_dot(fgraph: FunctionGraph, node: Apply) -> list | None:
    """Replace a float64 `Dot` of at most 64 columns."""
    columns = node.outputs[0].type.shape[1]
    if not columns or columns > _MAX_COLUMNS or any(x.dtype != "float64" for x in node.inputs):
        return None
    return [NarrowDot(columns)(*node.inputs)]
