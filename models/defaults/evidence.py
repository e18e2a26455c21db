"""Marginal likelihood of the network's infinite-width limit, which is a Gaussian process.

It only ranks prior scales before a fit; no prediction comes from it. The kernels are those of
Cho and Saul (2009) for ReLU and of Williams (1997) for erf, which stands in for tanh.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import linalg, special

from bayesmlp.models.parts.network import ACTIVATIONS


def _relu(K: np.ndarray) -> np.ndarray:
    sd = np.sqrt(np.diag(K))
    norms = np.outer(sd, sd)
    cos = np.clip(K / norms, -1, 1)
    return norms * (np.sqrt(1 - cos**2) + (np.pi - np.arccos(cos)) * cos) / (2 * np.pi)


def _tanh(K: np.ndarray) -> np.ndarray:
    sd = np.sqrt(2 / np.pi + np.diag(K))
    return 2 / np.pi * np.arcsin(K / np.outer(sd, sd))


# E[φ(u) φ(v)] for (u, v) ~ N(0, K). The sigmoid is (1 + tanh(z / 2)) / 2.
_EXPECTED_PRODUCT: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "relu": _relu,
    "smooth_relu": _relu,  # the two differ by 1/8 at most
    "tanh": _tanh,
    "sigmoid": lambda K: (1 + _tanh(K / 4)) / 4,
}


def kernel(
    gram: np.ndarray, sizes: Sequence[int], activation: str, fan_in: bool, tau: float, gain: float
) -> np.ndarray:
    """Prior covariance of f, given the rows' inner products as the first layer sees them."""
    K = tau**2 * (gain**2 * gram + 1)
    for width in sizes:
        weight = ACTIVATIONS[activation][1] ** 2 if fan_in else width
        K = tau**2 * (weight * _EXPECTED_PRODUCT[activation](K) + 1)
    return K


def regression_evidence(K: np.ndarray, y: np.ndarray, noise: float) -> float:
    """log p(y), up to a constant, for y of shape (n, p) and noise variance `noise`."""
    root = linalg.cholesky(K + noise * np.eye(len(K)), lower=True, check_finite=False)
    white = linalg.solve_triangular(root, y, lower=True, check_finite=False)
    return float(-0.5 * np.sum(white**2) - y.shape[1] * np.log(np.diag(root)).sum())


def classification_evidence(K: np.ndarray, codes: np.ndarray) -> float:
    """log p(y) by Laplace's method, from the commonest classes, each against the rest."""
    counts = np.bincount(codes)
    classes = np.argsort(-counts, kind="stable")[: 1 if len(counts) == 2 else 3]
    # A log odds is a difference of outputs; and k such problems hold k − 1 problems' information.
    k = max(2, len(counts))
    share = 1 if k == 2 else (k - 1) / k
    return share * sum(_binary_evidence(K * k / (k - 1), codes == c) for c in classes)


def _binary_evidence(K: np.ndarray, positive: np.ndarray) -> float:
    f = np.zeros(len(K))
    for _ in range(20):  # Newton's method, for the mode of f
        p = special.expit(f)
        sd = np.sqrt(p * (1 - p))
        root = linalg.cho_factor(np.eye(len(K)) + np.outer(sd, sd) * K, check_finite=False)
        b = sd**2 * f + positive - p
        a = b - sd * linalg.cho_solve(root, sd * (K @ b), check_finite=False)
        f, previous = K @ a, f
        if np.abs(f - previous).max() < 0.05:
            break
    fit = special.log_expit(np.where(positive, f, -f)).sum()
    return float(fit - 0.5 * a @ f - np.log(np.diag(root[0])).sum())
