"""Whether new rows lie far from those that a model has seen, taken as one cloud."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

_MOST_ROWS, _MOST_CELLS = 1000, 3e6  # of the rows whose principal axes are found
_RIDGES = np.array([1e-2, 1e-6])  # as shares of the columns' mean variance


def margins(X: np.ndarray) -> np.ndarray:
    """By how much a new value may exceed the range of each column."""
    return np.ptp(X, axis=0) * max(0.5, 10 / len(X)) + 1e-9


class Distances:
    """The extent of some scaled training rows, with a generous margin.

    A row is outside if its Mahalanobis distance is twice that of any training row, and of nearly
    any that is left out. The smaller of two ridges makes that the distance from the span of the
    training rows. With three rows or more for each column, it is also outside if one column exceeds
    its range by half of that range. `view` first transforms each column, as the model does.
    """

    def __init__(
        self, X: np.ndarray, view: Callable[[np.ndarray], np.ndarray] = np.asarray
    ) -> None:
        self._view, self._first, X = view, X[:1], view(X)
        self.judges_ranges = len(X) >= 3 * X.shape[1]
        margin = margins(X)
        self._low, self._high = X.min(axis=0) - margin, X.max(axis=0) + margin
        most = int(np.clip(_MOST_CELLS / X.shape[1], 60, _MOST_ROWS))
        reference = X[:: -(-len(X) // most)]
        self._centre, count = reference.mean(axis=0), len(reference)
        _, values, self._axes = linalg.svd(reference - self._centre, full_matrices=False)
        self._ridges = _RIDGES * (values @ values / X.shape[1] + 1e-12)
        self._scatter = values[:, None] ** 2 + self._ridges
        own = self._leverages(reference)
        left_out = own / np.maximum(1 - 1 / count - own, 1e-12)
        usual = np.quantile(left_out, 0.95, axis=0, method="higher")
        self._reach = 4 * np.maximum(usual, self._leverages(X).max(axis=0)) + 1e-9

    def _leverages(self, X: np.ndarray) -> np.ndarray:
        """Squared distances, up to a constant: (rows, ridges)."""
        found = []
        for block in np.array_split(X, -(-len(X) // 2000)):
            centred = block - self._centre
            along = (centred @ self._axes.T) ** 2
            across = np.maximum(np.vecdot(centred, centred) - along.sum(axis=1), 0)
            found.append(along @ (1 / self._scatter) + across[:, None] / self._ridges)
        return np.vstack(found)

    def outside(self, X: np.ndarray) -> np.ndarray:
        """A boolean for each scaled row."""
        far = np.any(self._leverages(self._view(X)) > self._reach, axis=1)
        return far | self.beyond(slice(None), X) if self.judges_ranges else far

    def beyond(self, columns: slice | np.ndarray, values: np.ndarray) -> np.ndarray:
        """For each row of `values` of these columns, whether any is far outside its range."""
        rows = np.repeat(self._first, len(values), axis=0)
        rows[:, columns] = values
        rows = self._view(rows)
        return ((rows < self._low) | (rows > self._high)).any(axis=1)
