"""The odds of every column for one slot under the stand-in, with the weights integrated out.

This is the only work that grows with the table's width. Numba compiles it to vector loops, in
single precision.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32

from bayesmlp.inference.backend.calling import callee
from bayesmlp.inference.slots.whitening import STRENGTH, Whitening
from bayesmlp.inference.slots.working import Rotated

_BLOCK = 1024  # so many columns' sums stay in the processor's nearest cache
_SQUARINGS = 12
_LOWEST = -50.0  # no odds are smaller than the best by more than this, in logs


class Products(NamedTuple):
    """Sums over the rows, weighted by their precisions, for each output and column of the table."""

    sums: np.ndarray
    """Of that column times each of a `Whitening`'s columns, then the targets, and then itself."""
    slots: np.ndarray
    """What the slots held when those were found."""


@callee
def update_products(
    products: Products, rotated: Rotated, mapping: Whitening, slots: np.ndarray, anew: np.bool_
) -> None:
    """Find those of the slots that have changed. Once a scale has changed, find all `anew`."""
    outputs, count, rows = mapping.columns.shape
    wanted, weights = np.full(count + 2, anew), np.zeros((count + 2, rows + 3), float32)
    for k in range(len(slots)):
        wanted[count - len(slots) + k] = slots[k] > 0 and (anew or slots[k] != products.slots[k])
        products.slots[k] = slots[k]
    for o in range(outputs):
        for i in range(rows):
            for a in range(count):
                weights[a, i] = mapping.precisions[o, i] * mapping.columns[o, a, i]
            weights[count, i] = mapping.precisions[o, i] * rotated.targets[o, i]
            weights[count + 1, i] = mapping.precisions[o, i]
        _weighted_sums(weights, rotated.table[o], wanted, products.sums[o])


@callee
def _weighted_sums(
    weights: np.ndarray, table: np.ndarray, wanted: np.ndarray, sums: np.ndarray
) -> None:
    """sums[a] = weights[a] @ table if a is wanted, in one pass. The last is of the squares."""
    rows, width = table.shape
    for start in range(0, width, _BLOCK):
        end = min(start + _BLOCK, width)
        for i in range(0, rows, 4):
            # Four rows at once spare three stores. Any beyond the last have a weight of zero.
            x0, x1 = table[i, start:end], table[min(i + 1, rows - 1), start:end]
            x2 = table[min(i + 2, rows - 1), start:end]
            x3 = table[min(i + 3, rows - 1), start:end]
            for a in range(len(wanted)):
                if not wanted[a]:
                    continue
                total, w0, w1 = sums[a, start:end], weights[a, i], weights[a, i + 1]
                w2, w3 = weights[a, i + 2], weights[a, i + 3]
                for j in range(0 if i else len(total)):
                    total[j] = 0
                if a + 1 < len(wanted):
                    for j in range(len(total)):
                        total[j] += w0 * x0[j] + w1 * x1[j] + w2 * x2[j] + w3 * x3[j]
                else:
                    for j in range(len(total)):
                        first = w0 * x0[j] * x0[j] + w1 * x1[j] * x1[j]
                        total[j] += first + w2 * x2[j] * x2[j] + w3 * x3[j] * x3[j]


@callee
def find_odds(
    odds: np.ndarray,
    chances: np.ndarray,
    products: Products,
    scales: np.ndarray,
    others: Whitening,
    slots: np.ndarray,
    any_scale: bool,
) -> None:
    """Set the odds of staying empty, and of each column, for one more slot beside these `slots`.

    A column's Bayes factor is exp(pull² / (2 precision)) / √precision, where both are its weight's.
    With `any_scale`, a factor on all the scales is integrated out too.
    """
    (outputs, count), width = others.centre.shape, len(odds) - 1
    fixed = count - len(slots)
    heights, white = np.zeros(width, float32), np.empty((count + 2, _BLOCK), float32)
    for j in range(len(odds)):
        odds[j] = chances[j]
    for start in range(0, width, _BLOCK):
        end = min(start + _BLOCK, width)
        size, height, factor = end - start, heights[start:end], odds[1 + start : 1 + end]
        for o in range(outputs):
            rest, pull = white[count], white[count + 1]
            _copy(products.sums[o, count + 1, start:end], rest)
            _copy(products.sums[o, count, start:end], pull)
            for a in range(count):  # take out what each other column explains
                if a >= fixed and not slots[a - fixed]:
                    continue
                own, inverse = white[a], float32(1 / others.root[o, a, a])
                _copy(products.sums[o, a, start:end], own)
                for b in range(a):
                    earlier, overlap = white[b], float32(others.root[o, a, b])
                    for j in range(size if overlap else 0):
                        own[j] -= overlap * earlier[j]
                centre = float32(others.centre[o, a])
                for j in range(size):
                    own[j] *= inverse
                    rest[j] -= own[j] * own[j]
                    pull[j] -= centre * own[j]
            variance = float32(scales[o, STRENGTH] ** 2)
            for j in range(size):
                sd = float32(1) / np.sqrt(float32(1) + variance * abs(rest[j]))
                height[j] += float32(0.5) * variance * (pull[j] * sd) * (pull[j] * sd)
                factor[j] *= sd
            if o % 4 == 3:  # logs are slow, but the factors of many outputs would underflow
                for j in range(size):
                    height[j], factor[j] = height[j] + np.log(factor[j]), 1
    if any_scale:
        half_rows, to_share = float32(others.precisions.size / 2), float32(2 / others.misfit)
        for j in range(width):  # −log(1 − x) by Padé's approximation, for the share x explained
            x = heights[j] * to_share
            x = x if x < float32(1) else float32(1)
            heights[j] = half_rows * x * (float32(6) - x) / (float32(6) - float32(4) * x)
    _times_exp(odds, heights)


@callee
def _copy(source: np.ndarray, to: np.ndarray) -> None:
    for j in range(len(source)):
        to[j] = source[j]


@callee
def _times_exp(odds: np.ndarray, heights: np.ndarray) -> None:
    """Multiply by about exp(height − the top one). The empty slot, which is first, has height 0.

    The library's exp takes one number at a time. (1 + x / n)ⁿ is near enough for a proposal.
    """
    bits, highest = heights.view(np.int32), np.int32(0)
    for j in range(len(bits)):  # floats above 0 sort as their bits do, and these compare sooner
        highest = max(highest, bits[j])
    top, filled = np.int32(highest).view(float32), odds[1:]
    odds[0] *= np.exp(np.maximum(-top, _LOWEST))
    for j in range(len(heights)):
        gap = heights[j] - top
        gap = gap if gap > float32(_LOWEST) else float32(_LOWEST)
        power = float32(1) + gap * float32(0.5**_SQUARINGS)
        for _ in range(_SQUARINGS):
            power *= power
        filled[j] *= power


@callee
def _total(odds: np.ndarray) -> float:
    total = 0.0
    for j in range(len(odds)):
        total += odds[j]
    return total


@callee
def draw_value(odds: np.ndarray, share: float) -> int:
    """The position at which the running sum of the odds passes this share of their total."""
    rest, start = share * _total(odds), 0
    for stride in (4096, 64, 1):
        while start + stride < len(odds):
            part = _total(odds[start : start + stride])
            if not rest >= part:
                break
            rest, start = rest - part, start + stride
    return start
