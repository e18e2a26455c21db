"""A first look at the strong columns: how many there are, and how much of y they leave."""

from typing import NamedTuple

import numpy as np

_MOST_COLUMNS = 32


class Screen(NamedTuple):
    """`left` is the sd of what those columns leave of y, as a share of its own sd."""

    columns: int
    left: float


def screen(Z: np.ndarray, y: np.ndarray) -> Screen:
    """Forward selection among standardised columns, each at a price of 2 log p in deviance.

    That is the risk inflation criterion (Foster and George, 1994).
    """
    rows, columns = Z.shape
    errors, lengths = y - y.mean(), np.vecdot(Z.T, Z.T)
    total, basis = errors @ errors, np.zeros((rows, 0))
    best, score, best_score = Screen(0, 1.0), 0.0, 0.0
    for count in range(1, min(rows // 4, columns // 2, _MOST_COLUMNS) + 1):
        before, free = errors @ errors, rows - count - 1
        if before <= 1e-12 * total or lengths.max() <= 1e-6 * rows:
            break
        gains = (errors @ Z) ** 2 / np.where(lengths > 1e-6 * rows, lengths, np.inf)
        direction = Z[:, gains.argmax()] - basis @ (basis.T @ Z[:, gains.argmax()])
        direction /= np.linalg.norm(direction)
        basis, lengths = np.column_stack([basis, direction]), lengths - (direction @ Z) ** 2
        errors = errors - direction * (direction @ errors)
        after = max(errors @ errors, 1e-12 * total)
        score += free * np.log(before / after) - 2 * np.log(columns)
        if score > best_score:
            best, best_score = Screen(count, (after / free / total * (rows - 1)) ** 0.5), score
    return best
