"""The marginal likelihood of a Gaussian process with Normal noise (Rasmussen and Williams, 2006).

Every other likelihood comes to this one through working targets, which have their own variances.
"""

from functools import cached_property

import numpy as np
from scipy import linalg
from scipy.linalg import lapack


class Marginal:
    """y ~ N(0, K + diag(variances)), where y is (rows,), or (rows, p) for p independent outputs."""

    def __init__(self, K: np.ndarray, y: np.ndarray, variances: np.ndarray | float) -> None:
        self.y, self.variances, total = y, variances, K.copy()
        total[np.diag_indices_from(total)] += variances
        self._root = linalg.cholesky(total.T, lower=True, overwrite_a=True, check_finite=False)
        self.half_log_determinant = float(np.log(np.diag(self._root)).sum())
        self.weights = linalg.cho_solve((self._root, True), y, check_finite=False)
        """The posterior mean of f is K times these."""

    @property
    def log(self) -> float:
        """Up to a constant."""
        return -np.sum(self.y * self.weights) / 2 - self.y[0].size * self.half_log_determinant

    @property
    def profile_log(self) -> np.ndarray:
        """The same for each centred output, with a factor on all the variance at its best."""
        misfits = np.sum(self.y * self.weights, axis=0)
        return -(len(self.y) - 1) / 2 * np.log(misfits) - self.half_log_determinant

    @cached_property
    def precision(self) -> np.ndarray:
        """The inverse of the covariance of y."""
        lower = lapack.dpotri(self._root, lower=True)[0]
        inverse = lower + lower.T
        np.fill_diagonal(inverse, np.diag(lower))
        return inverse

    def left_out(self) -> tuple[np.ndarray, np.ndarray]:
        """For one output, the mean and variance of each row's y, given all the other rows."""
        variances = 1 / np.diag(self.precision)
        return self.y - self.weights * variances, variances

    def slopes(self) -> np.ndarray:
        """For one output, the gradient of `log` in the covariance."""
        return (np.outer(self.weights, self.weights) - self.precision) / 2
