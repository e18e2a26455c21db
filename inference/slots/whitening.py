"""The map from standard Normal numbers to the stand-in's posterior of the weights [u, β].

Numba compiles these functions. They are plain loops, which it compiles several times sooner than
expressions of arrays. The first axis of every array is the output.
"""

from typing import NamedTuple

import numpy as np

from bayesmlp.inference.backend.calling import callee
from bayesmlp.inference.slots.working import Rotated

AMPLITUDE, STRENGTH, VARIANCE = range(3)


class Whitening(NamedTuple):
    """The map at some scales and slots."""

    precisions: np.ndarray
    """Of the rotated rows, with u integrated out."""
    gains: np.ndarray
    sds: np.ndarray
    """Given β, an axis of u has this sd, and its row's residual times its gain for a mean."""
    columns: np.ndarray
    """The fixed ones, and then those of the slots. An empty slot's is zero."""
    root: np.ndarray
    """The Cholesky factor of β's precision."""
    centre: np.ndarray
    """β's mean, times the transpose of that factor."""
    misfit: float
    """The targets' sum of squares under their covariance, with all weights integrated out."""
    log_jacobian: float


@callee
def dot(a: np.ndarray, b: np.ndarray, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += a[i] * b[i]
    return total


@callee
def whitening(rotated: Rotated, scales: np.ndarray, slots: np.ndarray) -> Whitening:
    """`scales` holds each output's amplitude, strength and variance, and any sds of groups."""
    outputs, fixed, rows = rotated.fixed.shape
    count = fixed + len(slots)
    precisions, gains, sds = (
        np.empty((outputs, rows)),
        np.empty((outputs, rows)),
        np.empty((outputs, rows)),
    )
    columns, root = np.zeros((outputs, count, rows)), np.zeros((outputs, count, count))
    centre, weighted, log_jacobian = np.zeros((outputs, count)), np.empty(rows), 0.0
    misfit = 0.0
    for o in range(outputs):
        for i in range(rows):
            spread = scales[o, AMPLITUDE] * rotated.sds[o, i]
            precisions[o, i] = 1 / (scales[o, VARIANCE] + spread * spread)
            gains[o, i] = spread * precisions[o, i]
            sds[o, i] = np.sqrt(scales[o, VARIANCE] * precisions[o, i])
            log_jacobian += np.log(sds[o, i])
            misfit += precisions[o, i] * rotated.targets[o, i] ** 2
        for a in range(count):
            if a >= fixed and not slots[a - fixed]:
                root[o, a, a] = 1.0
                continue
            kind = rotated.kinds[a] if a < fixed else STRENGTH
            scale = scales[o, kind] if kind >= 0 else 1.0
            for i in range(rows):
                if a < fixed:
                    columns[o, a, i] = scale * rotated.fixed[o, a, i]
                else:
                    columns[o, a, i] = scale * rotated.table[o, i, slots[a - fixed] - 1]
                weighted[i] = precisions[o, i] * columns[o, a, i]
            for b in range(a + 1):
                rest = dot(weighted, columns[o, b], rows) - dot(root[o, a], root[o, b], b)
                root[o, a, b] = rest / root[o, b, b] if b < a else np.sqrt(1 + max(rest, 0.0))
            pull = dot(weighted, rotated.targets[o], rows) - dot(root[o, a], centre[o], a)
            centre[o, a] = pull / root[o, a, a]
            log_jacobian -= np.log(root[o, a, a])
            misfit -= centre[o, a] ** 2
    return Whitening(precisions, gains, sds, columns, root, centre, misfit, log_jacobian)


@callee
def _means(rotated: Rotated, mapping: Whitening, o: int, beta: np.ndarray) -> np.ndarray:
    """Of the axes of u that the rows see, given β."""
    means = rotated.targets[o].copy()
    for a in range(len(beta)):
        for i in range(len(means)):
            means[i] -= mapping.columns[o, a, i] * beta[a]
    for i in range(len(means)):
        means[i] *= mapping.gains[o, i]
    return means


@callee
def to_weights(rotated: Rotated, mapping: Whitening, white: np.ndarray) -> np.ndarray:
    """Along the axes of u that no row sees, the map only rotates."""
    weights, count = np.zeros(white.shape), rotated.axes.shape[1]
    for o in range(len(white)):
        beta, root = weights[o, count:], mapping.root[o]
        for a in range(len(beta) - 1, -1, -1):
            rest = mapping.centre[o, a] + white[o, count + a]
            for b in range(a + 1, len(beta)):
                rest -= root[b, a] * beta[b]
            beta[a] = rest / root[a, a]
        means = _means(rotated, mapping, o, beta)
        for i in range(count):
            along = means[i] + mapping.sds[o, i] * white[o, i] if i < len(means) else white[o, i]
            for j in range(count):
                weights[o, j] += along * rotated.axes[o, i, j]
    return weights


@callee
def to_white(rotated: Rotated, mapping: Whitening, weights: np.ndarray) -> np.ndarray:
    """The inverse of `to_weights`."""
    white, count = np.zeros(weights.shape), rotated.axes.shape[1]
    for o in range(len(white)):
        beta = weights[o, count:]
        means = _means(rotated, mapping, o, beta)
        for i in range(count):
            along = dot(rotated.axes[o, i], weights[o], count)
            white[o, i] = (along - means[i]) / mapping.sds[o, i] if i < len(means) else along
        for a in range(len(beta)):
            for b in range(a, len(beta)):
                white[o, count + a] += mapping.root[o, b, a] * beta[b]
            white[o, count + a] -= mapping.centre[o, a]
    return white


@callee
def white_slopes(rotated: Rotated, mapping: Whitening, by_weights: np.ndarray) -> np.ndarray:
    """A gradient in the weights, as one in the standard numbers."""
    slopes, count = np.zeros(by_weights.shape), rotated.axes.shape[1]
    rows = rotated.targets.shape[1]
    for o in range(len(slopes)):
        by_residuals, by_beta, root = np.zeros(rows), slopes[o, count:], mapping.root[o]
        for i in range(count):
            slopes[o, i] = dot(rotated.axes[o, i], by_weights[o], count)
            if i < rows:
                by_residuals[i] = mapping.gains[o, i] * slopes[o, i]
                slopes[o, i] *= mapping.sds[o, i]
        for a in range(len(by_beta)):
            rest = by_weights[o, count + a] - dot(by_residuals, mapping.columns[o, a], rows)
            by_beta[a] = (rest - dot(root[a], by_beta, a)) / root[a, a]
    return slopes
