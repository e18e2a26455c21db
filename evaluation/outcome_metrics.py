"""The scores of counts, of ordered classes and of survival times.

A survival target here is an (n, 2) array: the time, and 1 for an event or 0 for censoring.
"""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayesmlp.evaluation.arguments import check_order
from bayesmlp.evaluation.metrics import encode_labels


def poisson_deviance(y: ArrayLike, mean: ArrayLike) -> float:
    """The mean over the rows of 2 (y log(y / mean) − y + mean)."""
    check_order(y=y, mean=mean)
    return float(
        2 * special.kl_div(np.ravel(y).astype(float), np.maximum(np.ravel(mean), 1e-12)).mean()
    )


def ranked_probability_score(y: ArrayLike, proba: ArrayLike, classes: ArrayLike) -> float:
    """The mean squared error of P(y ≤ k), over the rows and the cuts between ordered `classes`."""
    codes, probabilities, _ = encode_labels(y, proba, classes)
    below = probabilities.cumsum(axis=1)[:, :-1]
    return float(np.mean((below - (codes[:, None] <= np.arange(below.shape[1]))) ** 2))


def concordance(y: np.ndarray, risk: ArrayLike, weights: ArrayLike | None = None) -> float:
    """Harrell's C: of the pairs whose order is known, the share in which the riskier ends first."""
    check_order(y=y, risk=risk, weights=weights)
    time, event = np.asarray(y, dtype=float).T
    counts = np.ones(len(time)) if weights is None else np.ravel(weights).astype(float)
    if np.isnan(np.asarray(risk, dtype=float)).any():
        return np.nan
    # A row that is censored at the time of an event outlasts it.
    ending, risk = 2 * _ranks(time) + (event == 0), _ranks(np.ravel(risk))
    events = counts * (event != 0)
    pairs, right, wrong = (
        _falling_pairs(ending, _ranks(score), events, counts) for score in (-ending, risk, -risk)
    )
    return (pairs + right - wrong) / 2 / pairs if pairs else np.nan


def _ranks(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]


def _falling_pairs(
    ending: np.ndarray, ranks: np.ndarray, first: np.ndarray, second: np.ndarray
) -> float:
    """The sum of first[i] × second[j] where row i ends before row j and has the higher rank.

    The higher of two ranks has a 1 in the first binary digit in which they differ. So one pass for
    each digit finds all pairs, in n log n steps. Rows whose earlier digits agree form a run in
    `order`, and within a run they stand in the order in which they end.
    """
    order, total = np.lexsort((ranks, ending)), 0.0
    for digit in reversed(range(int(ranks.max(initial=0)).bit_length())):
        run, high = np.divmod(ranks[order] >> digit, 2)
        ends = np.flatnonzero(np.diff(run, append=-1))
        low_so_far = np.cumsum(second[order] * (1 - high))
        low_later = np.repeat(low_so_far[ends], np.diff(ends, prepend=-1)) - low_so_far
        total += (first[order] * high) @ low_later
        order = np.concatenate([order[high == 0], order[high == 1]])
    return total


def kaplan_meier(y: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The estimated share that outlasts each time."""
    from statsmodels.duration.survfunc import SurvfuncRight

    if not y[:, 1].any():
        return np.ones(len(times))
    curve = SurvfuncRight(*y.T)
    return np.append(1, curve.surv_prob)[curve.surv_times.searchsorted(times, "right")]


def brier_times(train: np.ndarray) -> np.ndarray:
    """Even steps between the 10th and the 80th percentile of the training times."""
    first, last = np.quantile(train[:, 0], [0.1, 0.8])
    return np.linspace(first, last, 15)


def integrated_brier_score(
    y: np.ndarray, alive: np.ndarray, times: np.ndarray, train: np.ndarray
) -> float:
    """The mean squared error of `alive`, (n, times), as in Graf and others (1999).

    Each row is weighted by the inverse chance, in the `train` rows, of not yet being censored.
    """
    time, event = y.T[:, :, None]
    at_event = np.maximum(_uncensored(train, y[:, 0], "left"), 0.01)[:, None]
    at_time = np.maximum(_uncensored(train, times, "right"), 0.01)
    errors = np.where(time > times, (1 - alive) ** 2 / at_time, event * alive**2 / at_event)
    return float(errors.mean())


def _uncensored(train: np.ndarray, times: np.ndarray, side: Literal["left", "right"]) -> np.ndarray:
    """The chance of not being censored before each time ("left"), or up to it ("right").

    An event comes before a censoring at the same time, so it is no longer at risk of that one.
    """
    moments, censored = np.unique(train[train[:, 1] == 0, 0], return_counts=True)
    later = len(train) - np.sort(train[:, 0]).searchsorted(moments, "right")
    return np.append(1, np.cumprod(later / (later + censored)))[moments.searchsorted(times, side)]
