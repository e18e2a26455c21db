"""Marginal likelihood of the network's infinite-width limit, which is a Gaussian process.

It only ranks prior scales before a fit; no prediction comes from it. The kernels are those of
Cho and Saul (2009) for ReLU and of Williams (1997) for erf, which stands in for tanh.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import special

from bayesmlp.models.defaults.options import ACTIVATION_GAINS
from bayesmlp.models.fitting.marginal import Marginal


def relu_products(covariances: Any, norms: Any, math: Any = np) -> Any:
    """E[relu(u) relu(v)], where `norms` is sd(u) sd(v). `math` is NumPy or PyTensor."""
    cos = math.minimum(math.maximum(covariances / norms, -1 + 1e-12), 1 - 1e-12)
    return norms * (math.sqrt(1 - cos**2) + (np.pi - math.arccos(cos)) * cos) / (2 * np.pi)


def _relu(K: np.ndarray) -> np.ndarray:
    return relu_products(K, np.sqrt(np.outer(np.diag(K), np.diag(K))))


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
        weight = ACTIVATION_GAINS[activation] ** 2 if fan_in else width
        K = tau**2 * (weight * _EXPECTED_PRODUCT[activation](K) + 1)
    return K


def class_log_likelihood(K: np.ndarray, codes: np.ndarray) -> float:
    """log p(y) by Laplace's method, from the commonest classes, each against the rest."""
    counts = np.bincount(codes)
    classes = np.argsort(-counts, kind="stable")[: 1 if len(counts) == 2 else 3]
    # A log odds is a difference of outputs; and k such problems hold k − 1 problems' information.
    k = max(2, len(counts))
    share = 1 if k == 2 else (k - 1) / k
    return share * sum(_laplace(K * k / (k - 1), codes == c) for c in classes)


def _laplace(K: np.ndarray, positive: np.ndarray) -> float:
    f = np.zeros(len(K))
    for _ in range(20):  # Newton's method, for the mode of f
        p = special.expit(f)
        curvatures = np.maximum(p * (1 - p), 1e-12)
        working = Marginal(K, f + (positive - p) / curvatures, 1 / curvatures)
        f, previous = K @ working.weights, f
        if np.abs(f - previous).max() < 0.05:
            break
    fit = special.log_expit(np.where(positive, f, -f)).sum() - working.weights @ f / 2
    return float(fit - working.half_log_determinant - np.log(curvatures).sum() / 2)
