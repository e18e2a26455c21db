"""Φ, the sparse prior's dense part: the paper's ReLU layer at infinite width, or a line.

Its covariance is that of Cho and Saul (2009), on columns that count by a power of their spread.
"""

from typing import Any

import numpy as np
import pytensor.tensor as pt
import scipy  # whose `stats` is slow to import, and loads on first use
from pytensor.tensor import TensorVariable as Tensor
from scipy import linalg, special

from bayesmlp.models.infinite.sample import MOST_RESPONSES, expected_events
from bayesmlp.models.parts.derived import Arrays
from bayesmlp.models.parts.network import Outcome

_LOUDEST = 3  # no column's spread counts for more than this many times the median
_BIAS = 0.1  # the variance of a unit's bias, where its weighted inputs have 1
_UNSPANNED = 16
# A power of 0 standardises the columns, and 1 keeps their common unit. Its prior is N(1, 1).
_POWERS = np.arange(0, 2.6, 0.5)
_SIGNAL_TO_NOISE = np.geomspace(0.03, 30, 20)
_POWER_ROWS = 400


def dense_arrays(X: np.ndarray, outcome: Outcome | None, linear: bool) -> Arrays:
    """What `dense_features` needs. Only the power depends on the targets."""
    means, sds, bias = X.mean(axis=0), X.std(axis=0), 0.0 if linear else _BIAS
    varies = sds > 1e-12 * np.maximum(X.max(axis=0), -X.min(axis=0))
    inverse_sds = np.divide(1, sds, out=np.zeros_like(sds), where=varies)
    spreads = varies * np.minimum(sds / np.median(sds[varies] if varies.any() else 1), _LOUDEST)
    rows = X - means
    rows *= inverse_sds
    power = _choose_power(rows, spreads, bias, _scores(outcome)) if outcome else 1.0
    rows *= (shares := _shares(spreads, power))

    middle, values, axes = _spectrum(rows, bias)
    held = values > 1e-8 * max(values[-1], 1e-3)
    mix = np.ascontiguousarray((axes[:, held] / np.sqrt(values[held]))[:, ::-1])
    signs = np.random.default_rng(0).choice(np.array([-1, 1], np.int8), (len(means), _UNSPANNED))
    return {
        "means": means,
        "inverse_sds": inverse_sds,
        "power": np.array(power),
        "gains": shares * inverse_sds,
        "centres": rows,
        "bias": np.array(bias),
        "signs": signs,
        "middle": middle,
        "mix": mix,
        "explained": mix.T @ (rows @ signs),
        "variance": np.array(max(values.mean(), 1e-3)),
    }


def _shares(spreads: np.ndarray, power: float) -> np.ndarray:
    counted = (spreads > 0) * spreads**power
    return counted / (np.linalg.norm(counted) or 1)


def _spectrum(rows: np.ndarray, bias: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean covariance of each row, and the eigenvalues and axes of the centred covariance."""
    K = _covariances(rows, rows, bias, np)[0]
    middle = K.mean(axis=0)
    return middle, *linalg.eigh(K - middle - middle[:, None] + middle.mean())


def _scores(outcome: Outcome) -> np.ndarray:
    """Any kind of outcome as a few columns of numbers: the Normal scores of its ranks."""
    y, extras = outcome.y, {name: v for name, v in outcome.extras.items() if v is not None}
    ones = np.ones(len(y))
    if outcome.task == "classification":
        y = y[:, None] == np.argsort(-np.bincount(y), kind="stable")
    elif outcome.task == "survival":
        event = 1.0 * (extras["event"] > 0)
        y = event - expected_events(extras.get("entry", 0 * ones), y, event, ones)
    elif outcome.task in ("counts", "binomial"):
        y = y / np.maximum(extras.get("exposure", extras.get("trials", ones)), 1e-12)
    ranks = scipy.stats.rankdata(y.reshape(len(y), -1)[:, :MOST_RESPONSES], axis=0)
    return special.ndtri(ranks / (len(y) + 1))


def _choose_power(Z: np.ndarray, spreads: np.ndarray, bias: float, scores: np.ndarray) -> float:
    """Its posterior mean, if the scores were Normal and the dense part had to explain them."""
    if len(Z) > _POWER_ROWS:
        some = np.random.default_rng(0).permutation(len(Z))[:_POWER_ROWS]
        Z, scores = Z[some], scores[some]
    scores = scores[:, np.ptp(scores, axis=0) > 0]
    if not scores.size:
        return 1.0
    scores, heights = scores - scores.mean(axis=0), -((_POWERS - 1) ** 2) / 2
    for number, power in enumerate(_POWERS):
        _, values, axes = _spectrum(Z * _shares(spreads, power), bias)
        precisions = 1 / (1 + np.outer(_SIGNAL_TO_NOISE, values / max(values.mean(), 1e-3)))
        misfits = (len(Z) - 1) * np.log(precisions @ (axes.T @ scores) ** 2)
        evidences = (np.log(precisions).sum(axis=1, keepdims=True) - misfits) / 2
        heights[number] += special.logsumexp(evidences, axis=0).mean()
    return float(special.softmax(heights) @ _POWERS)


def _covariances(rows: Any, centres: np.ndarray, bias: float, math: Any) -> tuple[Any, Any]:
    """Of some scaled rows with the centres, and of each with itself. `math` is `np` or `pt`."""
    products, squares = math.dot(rows, centres.T) + bias, (rows * rows).sum(axis=1) + bias
    if not bias:
        return products, squares
    norms = math.sqrt(squares)[:, None] * np.sqrt(np.vecdot(centres, centres) + bias)
    cos = math.minimum(math.maximum(products / norms, -1 + 1e-12), 1 - 1e-12)
    return norms * (math.sqrt(1 - cos**2) + (np.pi - math.arccos(cos)) * cos) / np.pi, squares


def dense_features(X: Tensor, arrays: Arrays) -> Tensor:
    """Φ, centred on the training rows, where its mean variance is 1.

    The last features are zero on those rows. They give a new row the rest of its prior variance,
    and share that among new rows much as the covariance does.
    """
    rows, middle = (X - arrays["means"]) * arrays["gains"], arrays["middle"]
    between, within = _covariances(rows, arrays["centres"], float(arrays["bias"]), pt)
    spanned = pt.dot(between - middle, arrays["mix"])
    rest = within - 2 * between.mean(axis=1) + middle.mean() - (spanned**2).sum(axis=1)
    directions = pt.dot(rows, arrays["signs"].astype(float)) - pt.dot(spanned, arrays["explained"])
    lengths = (directions**2).sum(axis=1) + 1e-12
    unspanned = directions * pt.sqrt(pt.maximum(rest, 1e-30) / lengths)[:, None]
    return pt.concatenate([spanned, unspanned], axis=1) / np.sqrt(arrays["variance"])
