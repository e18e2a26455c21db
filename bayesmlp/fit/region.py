"""Whether new rows lie among those that a model has seen."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

_REFERENCE_ROWS = 1000


class TrainingRegion:
    """The region of some scaled training rows, with a generous margin.

    With three rows or more for each column, a row is outside if one column exceeds its range by
    half of that range, or if its Mahalanobis distance is twice the largest in training. Otherwise
    it is outside if its nearest training row is twice as far as any training row's is.
    `view` first transforms each column, as the model does.
    """

    def __init__(
        self, X: np.ndarray, view: Callable[[np.ndarray], np.ndarray] = np.asarray
    ) -> None:
        self._view, self._first, X = view, X[:1], view(X)
        self._long = len(X) >= 3 * X.shape[1]
        margin = np.ptp(X, axis=0) * max(0.5, 10 / len(X)) + 1e-9
        self._low, self._high = X.min(axis=0) - margin, X.max(axis=0) + margin
        if self._long:
            self._centre = X.mean(axis=0)
            covariance = np.atleast_2d(np.cov(X.T))
            variances, axes = linalg.eigh(covariance)
            self._whiten = axes / np.sqrt(np.abs(variances) + 0.01 * variances.mean() + 1e-12)
            self._reach = 2 * self._distances(X).max()
        else:
            self._reference = X[:: -(-len(X) // _REFERENCE_ROWS)]
            self._reach = 2 * self._distances(self._reference, nearest=1).max()

    def _distances(self, X: np.ndarray, nearest: int = 0) -> np.ndarray:
        if self._long:
            return np.linalg.norm((X - self._centre) @ self._whiten, axis=1)
        squares = (self._reference**2).sum(axis=1) - 2 * X @ self._reference.T
        return np.sqrt(np.abs(np.partition(squares, nearest)[:, nearest] + (X**2).sum(axis=1)))

    def outside(self, X: np.ndarray) -> np.ndarray:
        """A boolean for each scaled row."""
        blocks = np.array_split(self._view(X), -(-len(X) // 2000))
        far = np.concatenate([self._distances(block) for block in blocks]) > self._reach + 1e-6
        return far | self.beyond(slice(None), X) if self._long else far

    def beyond(self, columns: slice | np.ndarray, values: np.ndarray) -> np.ndarray:
        """For each row of `values` of these columns, whether any is far outside its range."""
        rows = np.repeat(self._first, len(values), axis=0)
        rows[:, columns] = values
        rows = self._view(rows)
        return ((rows < self._low) | (rows > self._high)).any(axis=1)
