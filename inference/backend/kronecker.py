"""Matrices that act on a flat vector of variables, and are cheap since they follow its shapes."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

_LONGEST_AXIS = 130  # beyond it, a full factor would cost more than the gradient does


class Block(NamedTuple):
    """The elements of a vector from `start` on, as a matrix."""

    start: int
    rows: int
    columns: int

    @property
    def place(self) -> slice:
        return slice(self.start, self.start + self.rows * self.columns)

    def of(self, vectors: np.ndarray) -> np.ndarray:
        """Its part of the vectors along the last axis."""
        return vectors[..., self.place].reshape(*vectors.shape[:-1], self.rows, self.columns)


@lru_cache(maxsize=16)
def blocks_of(shapes: tuple[tuple[int, ...], ...]) -> tuple[Block, ...]:
    """One for each array. A variable that is shaped like a row of the one before it joins that.

    A layer's bias is then the weight of a constant input.
    """
    blocks: list[Block] = []
    start, open_row = 0, None
    for shape in shapes:
        if shape == open_row:
            blocks[-1], open_row = blocks[-1]._replace(rows=blocks[-1].rows + 1), None
        elif shape:
            blocks.append(Block(start, shape[0], math.prod(shape[1:])))
            open_row = shape[1:]
        else:
            open_row = None
        start += math.prod(shape)
    return tuple(own for own in blocks if 1 < max(own.rows, own.columns) <= _LONGEST_AXIS)


class Kronecker(NamedTuple):
    """A symmetric matrix, which takes each block G to A G B and scales every element.

    `values` holds a scale for each of the `size` elements, which is the same throughout a block,
    and then each block's A and B.
    """

    size: int
    blocks: tuple[Block, ...]
    values: np.ndarray

    @staticmethod
    def length(size: int, blocks: Sequence[Block]) -> int:
        """Of `values`."""
        return size + sum(own.rows**2 + own.columns**2 for own in blocks)

    @staticmethod
    def layout(size: int, blocks: Sequence[Block]) -> Iterator[tuple[Block, Block, Block]]:
        """Each block, and where its A and B lie among the values."""
        start = size
        for block in blocks:
            left = Block(start, block.rows, block.rows)
            right = Block(left.place.stop, block.columns, block.columns)
            start = right.place.stop
            yield block, left, right

    def times(self, vectors: np.ndarray) -> np.ndarray:
        """Its product with the vectors along the last axis."""
        product = self.values[: self.size] * vectors
        for block, left, right in self.layout(self.size, self.blocks):
            block.of(product)[...] = (
                left.of(self.values) @ block.of(product) @ right.of(self.values)
            )
        return product
