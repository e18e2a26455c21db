"""A Normal stand-in for the likelihood, under which all weights can be integrated out.

For one output, with standard Normal weights u and β, working targets are taken to be

    amplitude × Φ u + [fixed, the slots' columns] β + noise of variance σ² / the row's precision

The rows are rotated once, so that Φ's part is diagonal. The odds of every column for one slot are
then one product of a thin matrix with the rotated table. The stand-in only shapes proposals.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import lapack


class Design(NamedTuple):
    """Φ, the columns that are always in, and the table of those that a slot can hold."""

    features: np.ndarray
    fixed: np.ndarray
    table: np.ndarray


class Rotated:
    """The design under these precisions of the rows. `aim` sets the working targets."""

    def __init__(self, design: Design, precisions: np.ndarray) -> None:
        self.precisions, roots = precisions.copy(), np.sqrt(precisions)
        rows = len(precisions)
        left, sds, right = linalg.svd(roots[:, None] * design.features, check_finite=False)
        self._left, self.axes, self.rank = left.T, right.T, len(sds)
        self.sds = np.pad(sds, (0, rows - len(sds)))
        self.fixed = self._left * roots @ design.fixed
        self.table = (self._left * roots).astype(np.float32) @ design.table
        self.squares = self.table**2
        self.targets = np.zeros(rows)

    def aim(self, pulls: np.ndarray) -> None:
        """`pulls` is each row's working target times its precision."""
        self.targets = self._left @ (pulls / np.sqrt(self.precisions))

    def columns(self, slots: np.ndarray) -> np.ndarray:
        """The fixed columns, and then those of the slots."""
        columns = np.zeros((len(self.fixed), self.fixed.shape[1] + len(slots)), order="F")
        columns[:, : self.fixed.shape[1]] = self.fixed
        for place, slot in enumerate(slots.tolist(), self.fixed.shape[1]):
            if slot:
                columns[:, place] = self.table[:, slot - 1]
        return columns


class Scaled:
    """The stand-in at one amplitude and one variance of the noise."""

    def __init__(self, rotated: Rotated, amplitude: float, variance: float) -> None:
        self.rotated, count = rotated, rotated.rank
        self.precisions = 1 / (variance + (amplitude * rotated.sds) ** 2)
        self.gains = (amplitude * rotated.sds * self.precisions)[:count]
        self.sds = np.sqrt(variance * self.precisions[:count])
        self.log_jacobian = np.log(self.sds).sum()
        self._products: dict[int, np.ndarray] = {}

    def inverse_root(self, columns: np.ndarray) -> np.ndarray:
        """The inverse of the Cholesky factor of β's precision."""
        precision = (columns.T * self.precisions) @ columns
        precision.ravel("K")[:: len(precision) + 1] += 1
        return lapack.dtrtri(lapack.dpotrf(precision, lower=True)[0], lower=True)[0]

    def _with_table(self, column: np.ndarray) -> np.ndarray:
        return (self.precisions * column).astype(np.float32) @ self.rotated.table

    @cached_property
    def _shared(self) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        """Each column's weighted product with itself, the targets and the fixed columns."""
        rotated = self.rotated
        own = 1 + self.precisions.astype(np.float32) @ rotated.squares
        return own, self._with_table(rotated.targets), list(map(self._with_table, rotated.fixed.T))

    def log_odds(self, others: np.ndarray) -> np.ndarray:
        """The log Bayes factor of each column for one more slot, beside these filled ones."""
        rotated, (own, with_targets, with_fixed) = self.rotated, self._shared
        for slot in set(others.tolist()) - self._products.keys():
            self._products[slot] = self._with_table(rotated.table[:, slot - 1])
        columns = rotated.columns(others)
        root = self.inverse_root(columns)
        centre = root @ ((self.precisions * rotated.targets) @ columns)
        products = np.array([*with_fixed, *(self._products[slot] for slot in others.tolist())])
        white = root.astype(np.float32) @ products
        precision = np.maximum(own - np.einsum("kp,kp->p", white, white), 1)
        pull = with_targets - centre.astype(np.float32) @ white
        return (pull * pull / precision - np.log(precision)) / 2


class Whitening:
    """The map from standard Normal numbers to the stand-in's posterior of [u, β], given slots.

    Along the axes of u that no row sees, it is the identity.
    """

    def __init__(self, scaled: Scaled, slots: np.ndarray) -> None:
        self.scaled, rotated = scaled, scaled.rotated
        columns, self._count, self._seen = rotated.columns(slots), len(rotated.axes), rotated.rank
        self._root = scaled.inverse_root(columns)
        self._centre = self._root @ ((scaled.precisions * rotated.targets) @ columns)
        self._columns, self._targets = columns[: self._seen], rotated.targets[: self._seen]
        self.log_jacobian = np.log(self._root.diagonal()).sum() + scaled.log_jacobian

    def _mean(self, beta: np.ndarray) -> np.ndarray:
        return self.scaled.gains * (self._targets - self._columns @ beta)

    def weights(self, white: np.ndarray) -> np.ndarray:
        u, beta = white[: self._count].copy(), (self._centre + white[self._count :]) @ self._root
        u[: self._seen] = self._mean(beta) + self.scaled.sds * u[: self._seen]
        return np.concatenate([self.scaled.rotated.axes @ u, beta])

    def white(self, weights: np.ndarray) -> np.ndarray:
        """The inverse of `weights`."""
        u, beta = weights[: self._count] @ self.scaled.rotated.axes, weights[self._count :]
        u[: self._seen] = (u[: self._seen] - self._mean(beta)) / self.scaled.sds
        return np.concatenate([u, np.linalg.solve(self._root.T, beta) - self._centre])

    def slopes(self, by_weights: np.ndarray) -> np.ndarray:
        """A gradient in the weights, as one in the standard numbers."""
        by_u = by_weights[: self._count] @ self.scaled.rotated.axes
        by_beta = by_weights[self._count :] - self.scaled.gains * by_u[: self._seen] @ self._columns
        by_u[: self._seen] *= self.scaled.sds
        return np.concatenate([by_u, self._root @ by_beta])
