"""Φ, the sparse prior's dense part: the paper's ReLU layer at infinite width, or a line.

Its covariance is that of Cho and Saul (2009), on columns that count by a power of their spread.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
import scipy  # whose `stats` is slow to import, and loads on first use
from pytensor.tensor import TensorVariable as Tensor
from scipy import linalg, special

from bayesmlp.models.defaults.limit import relu_products
from bayesmlp.models.fitting.marginal import Marginal
from bayesmlp.models.fitting.propagation import MOST_OUTPUTS

_LOUDEST = 3  # no column's spread counts for more than this many times the median
_BIAS = 0.1  # the variance of a unit's bias, where its weighted inputs have 1
_UNSPANNED = 16
# A power of 0 standardises the columns, and 1 keeps their common unit. Its prior is N(1, 1).
_POWERS = np.arange(0, 2.6, 0.5)
_SIGNAL_TO_NOISE = np.geomspace(0.03, 30, 20)
_POWER_ROWS = 400


@dataclass(frozen=True)
class DensePart:
    """What `dense_features` needs."""

    means: np.ndarray
    inverse_sds: np.ndarray
    power: float
    """That of its spread by which each column counts. Its `gains` then multiply a centred row."""
    gains: np.ndarray
    centres: np.ndarray
    """The training rows, so multiplied. `middle` is each one's mean covariance."""
    middle: np.ndarray
    bias: float
    mix: np.ndarray
    """From a row's centred covariances with the centres to its features."""
    signs: np.ndarray
    """Random directions, and what the features have `explained` of them."""
    explained: np.ndarray
    variance: float


def dense_part(X: np.ndarray, scores: np.ndarray, linear: bool) -> DensePart:
    """Only the power depends on the targets.

    `scores` are the slopes of each row's log likelihood at a constant f: (rows, outputs).
    """
    means = X.mean(axis=0)
    bias = 0.0 if linear else _BIAS
    inverse_sds, spreads = _spreads(X)
    rows = X - means
    rows *= inverse_sds
    power = _choose_power(rows, spreads, bias, scores)
    shares = _shares(spreads, power)
    rows *= shares

    middle, K = _centred(rows, bias)
    values, axes = linalg.eigh(K)
    held = values > 1e-8 * max(values[-1], 1e-3)
    mix = np.ascontiguousarray((axes[:, held] / np.sqrt(values[held]))[:, ::-1])
    signs = np.random.default_rng(0).choice(np.array([-1, 1], np.int8), (len(means), _UNSPANNED))
    return DensePart(
        means=means,
        inverse_sds=inverse_sds,
        power=power,
        gains=shares * inverse_sds,
        centres=rows,
        middle=middle,
        bias=bias,
        mix=mix,
        signs=signs,
        explained=mix.T @ (rows @ signs),
        variance=float(max(values.mean(), 1e-3)),
    )


def column_factors(X: np.ndarray, power: float) -> tuple[np.ndarray, np.ndarray]:
    """The factors that standardise the columns, and those by which the dense part counts them."""
    inverse_sds, spreads = _spreads(X)
    return inverse_sds, _shares(spreads, power) * inverse_sds


def _spreads(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One over each column's sd, and its sd over the median one. A constant has 0 for both."""
    sds = X.std(axis=0)
    varies = sds > 1e-12 * np.maximum(X.max(axis=0), -X.min(axis=0))
    spreads = varies * np.minimum(sds / np.median(sds[varies] if varies.any() else 1), _LOUDEST)
    return np.divide(1, sds, out=np.zeros_like(sds), where=varies), spreads


def _shares(spreads: np.ndarray, power: float) -> np.ndarray:
    counted = (spreads > 0) * spreads**power
    return counted / (np.linalg.norm(counted) or 1)


def _centred(rows: np.ndarray, bias: float) -> tuple[np.ndarray, np.ndarray]:
    """The mean covariance of each row, and the centred covariance."""
    K = _covariances(rows, rows, bias, np)[0]
    middle = K.mean(axis=0)
    return middle, K - middle - middle[:, None] + middle.mean()


def _choose_power(Z: np.ndarray, spreads: np.ndarray, bias: float, scores: np.ndarray) -> float:
    """Its posterior mean, if the dense part had to explain the Normal scores of these ranks."""
    some = np.sort(np.random.default_rng(0).permutation(len(Z))[:_POWER_ROWS])
    Z, scores = Z[some], scores[some][:, np.argsort(-scores.var(axis=0))[:MOST_OUTPUTS]]
    scores = special.ndtri(scipy.stats.rankdata(scores, axis=0) / (len(Z) + 1))
    scores = scores[:, np.ptp(scores, axis=0) > 0]
    if not scores.size:
        return 1.0
    scores, log_densities = scores - scores.mean(axis=0), -((_POWERS - 1) ** 2) / 2
    for number, power in enumerate(_POWERS):
        K = _centred(Z * _shares(spreads, power), bias)[1]
        K /= max(np.diag(K).mean(), 1e-3)
        fits = [Marginal(ratio * K, scores, 1.0).profile_log for ratio in _SIGNAL_TO_NOISE]
        log_densities[number] += special.logsumexp(fits, axis=0).mean()
    return float(special.softmax(log_densities) @ _POWERS)


def _covariances(rows: Any, centres: np.ndarray, bias: float, math: Any) -> tuple[Any, Any]:
    """Of some scaled rows with the centres, and of each with itself. `math` is `np` or `pt`."""
    products, squares = math.dot(rows, centres.T) + bias, (rows * rows).sum(axis=1) + bias
    if not bias:
        return products, squares
    norms = math.sqrt(squares)[:, None] * np.sqrt(np.vecdot(centres, centres) + bias)
    return 2 * relu_products(products, norms, math), squares


def dense_features(X: Tensor, dense: DensePart) -> Tensor:
    """Φ, centred on the training rows, where its mean variance is 1.

    The last features are zero on those rows. They give a new row the rest of its prior variance,
    and share that among new rows much as the covariance does.
    """
    rows, middle = (X - dense.means) * dense.gains, dense.middle
    between, within = _covariances(rows, dense.centres, dense.bias, pt)
    spanned = pt.dot(between - middle, dense.mix)
    rest = within - 2 * between.mean(axis=1) + middle.mean() - (spanned**2).sum(axis=1)
    directions = pt.dot(rows, dense.signs.astype(float)) - pt.dot(spanned, dense.explained)
    lengths = (directions**2).sum(axis=1) + 1e-12
    unspanned = directions * pt.sqrt(pt.maximum(rest, 1e-30) / lengths)[:, None]
    return pt.concatenate([spanned, unspanned], axis=1) / np.sqrt(dense.variance)
