"""Rotate the weights of three or more classes together, so that their posterior is independent.

The rows hold the differences between classes firmly and their sum not at all, which no rotation of
the features alone can separate. Independent Normal weights have the same prior after any rotation.
"""

from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor
from scipy import linalg, special

_MOST_WEIGHTS = 480  # those of the intercept and of the features that the rows hold most firmly
MOST_ROWS = 5000


class JointRotation(NamedTuple):
    """The axes of the rotation, and the likelihood's curvature in each weight after it."""

    joint_axes: np.ndarray
    curvatures: np.ndarray
    intercept_curvatures: np.ndarray


def joint_rotation(
    features: np.ndarray,
    curvatures: np.ndarray,
    codes: np.ndarray,
    counts: np.ndarray,
    classes: int,
) -> JointRotation:
    count = min(np.sum(curvatures > 0.2), _MOST_WEIGHTS // classes - 1)
    design = np.column_stack([np.full(len(codes), 3), features[:, :count]])
    joint, axes = _joint_axes(design, codes, counts, classes)
    own = np.vstack([joint[1:], np.tile(curvatures[count:, None], classes)])
    return JointRotation(axes, own, joint[0])


def _joint_axes(design: np.ndarray, codes: np.ndarray, counts: np.ndarray, classes: int) -> tuple:
    """The curvatures and axes of a softmax regression's log likelihood, near its posterior mode."""
    observed, weights = np.eye(classes)[codes], np.zeros((design.shape[1], classes))

    def log_density(weights: np.ndarray) -> float:
        fit = special.log_softmax(design @ weights, axis=1)
        return counts @ np.vecdot(observed, fit) - np.sum(weights**2) / 2

    for _ in range(15):  # Newton's method
        f = design @ weights
        # Draws are less sure of a row than the mode is, and so see more curvature than it does.
        curvature = _curvature(design, special.softmax(0.8 * f, axis=1), counts)
        slope = design.T @ (counts[:, None] * (observed - special.softmax(f, axis=1))) - weights
        step = linalg.solve(curvature + np.eye(slope.size), slope.ravel(), assume_a="pos")
        step, before = step.reshape(slope.shape), log_density(weights)
        for _ in range(30):
            if log_density(weights + step) >= before - 1e-9:
                break
            step /= 2
        weights += step
        if log_density(weights) - before < 0.5:
            break
    values, axes = linalg.eigh(curvature, driver="evd")
    return np.maximum(values[::-1], 0).reshape(weights.shape), np.ascontiguousarray(axes[:, ::-1])


def _curvature(design: np.ndarray, p: np.ndarray, counts: np.ndarray) -> np.ndarray:
    (rows, size), classes = design.shape, p.shape[1]
    spread = (np.sqrt(counts)[:, None, None] * design[:, :, None] * p[:, None]).reshape(rows, -1)
    total = -(spread.T @ spread).reshape(size, classes, size, classes)
    for k in range(classes):
        total[:, k, :, k] += design.T @ ((counts * p[:, k])[:, None] * design)
    return total.reshape(size * classes, -1)


def rotated(axes: np.ndarray, b1: Tensor, W1: Tensor, classes: int) -> tuple[Tensor, Tensor]:
    """The intercepts and the features' weights that these variables stand for."""
    count = len(axes) // classes - 1
    leading = pt.dot(axes, pt.concatenate([b1, W1[:count].ravel()])).reshape((-1, classes))
    return leading[0], pt.concatenate([leading[1:], W1[count:]])


def unrotated(axes: np.ndarray, b1: np.ndarray, W1: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The inverse of `rotated`."""
    count = len(axes) // len(b1) - 1
    leading = (np.r_[b1, W1[:count].ravel()] @ axes).reshape(-1, len(b1))
    return leading[0], np.vstack([leading[1:], W1[count:]])
