"""A quick stand-in for the network, to compare transforms of a table before it is fitted.

It is kernel ridge regression, whose leave-one-out predictions have a closed form.
"""

import numpy as np
from scipy import linalg

_ROWS = 500  # the cost is their cube
_PENALTIES = np.logspace(-5, 2, 15)


class Pilot:
    """Leave-one-out fits on a fixed sample, `rows`, of the scaled table X."""

    def __init__(self, X: np.ndarray) -> None:
        self.rows = np.sort(np.random.default_rng(0).permutation(len(X))[:_ROWS])
        X = X[self.rows]
        linear = 1 + X @ X.T / (X.var(axis=0).sum() or 1.0)
        curved = np.exp((2 * linear - np.add.outer(np.diag(linear), np.diag(linear))) / 4)
        self._spectra = [linalg.eigh(K, driver="evd") for K in (linear, linear + curved)]

    def residuals(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The errors in y, given at `rows`, of the best linear fit and of the best of any kind."""
        found, y = [], y - y.mean()
        for values, vectors in self._spectra:
            inverses = 1 / (np.maximum(values, 0)[:, None] + _PENALTIES)
            errors = (vectors @ (inverses * (y @ vectors)[:, None])) / (vectors**2 @ inverses)
            found.append(min(errors.T, key=np.linalg.norm))
        return found[0], min(found, key=np.linalg.norm)
