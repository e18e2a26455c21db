"""The scores of counts, of ordered classes and of survival times.

A survival target here is an array of two or three columns: the time; 0 for censoring, 1 for the
event and more for one that competes with it; and the time of entry, if that can be late.
"""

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


def binomial_deviance(y: np.ndarray, trials: np.ndarray, mean: np.ndarray) -> float:
    """The same for successes out of trials, which is that of the successes and of the failures."""
    return poisson_deviance(y, mean) + poisson_deviance(trials - y, trials - mean)


def ranked_probability_score(y: ArrayLike, proba: ArrayLike, classes: ArrayLike) -> float:
    """The mean squared error of P(y ≤ k), over the rows and the cuts between ordered `classes`."""
    codes, probabilities, _ = encode_labels(y, proba, classes)
    below = probabilities.cumsum(axis=1)[:, :-1]
    return float(np.mean((below - (codes[:, None] <= np.arange(below.shape[1]))) ** 2))


def concordance(y: np.ndarray, risk: ArrayLike, weights: ArrayLike | None = None) -> float:
    """Harrell's C: of the pairs whose order is known, the share in which the riskier ends first.

    A row that ends in a competing event never has the event (Wolbers and others, 2009), and a row
    is compared only with events after its entry.
    """
    check_order(y=y, risk=risk, weights=weights)
    time, event, entry = _columns(y)
    counts = np.ones(len(time)) if weights is None else np.ravel(weights).astype(float)
    if np.isnan(np.asarray(risk, dtype=float)).any():
        return np.nan
    # A copy of each late row, which ends at its entry, takes away the pairs before that.
    late, risk = entry > 0, np.ravel(risk)
    time, event = (
        np.r_[np.where(event > 1, np.inf, time), entry[late]],
        np.r_[event, 0 * entry[late]],
    )
    counts, risk = np.r_[counts, -counts[late]], _ranks(np.r_[risk, risk[late]])
    # A row that is censored at the time of an event outlasts it.
    ending, events = 2 * _ranks(time) + (event != 1), counts * (event == 1)
    pairs, right, wrong = (
        _falling_pairs(ending, _ranks(score), events, counts) for score in (-ending, risk, -risk)
    )
    return (pairs + right - wrong) / 2 / pairs if pairs else np.nan


def _columns(y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    time, event, *entry = np.asarray(y, dtype=float).T
    return time, event, entry[0] if entry else np.zeros(len(time))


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


def at_risk(y: np.ndarray, times: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """How many rows have entered before each time, and have not ended before it."""
    time, _, entry = _columns(y)
    counts = np.ones(len(time)) if weights is None else weights

    def not_before(ends: np.ndarray) -> np.ndarray:
        later = np.append(counts[np.argsort(ends)][::-1].cumsum()[::-1], 0)
        return later[np.sort(ends).searchsorted(times)]

    return not_before(time) - not_before(np.where(entry > 0, entry, -1))


def _curves(y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The times of events; and, from the start on, the shares with none and with the event."""
    time, event, _ = _columns(y)
    moments, places = np.unique(time[event > 0], return_inverse=True)
    followed = np.maximum(at_risk(y, moments), 1)
    alive = np.append(1, np.cumprod(1 - np.bincount(places) / followed))
    rises = alive[:-1] * np.bincount(places, event[event > 0] == 1) / followed
    return moments, alive, np.append(0, np.cumsum(rises))


def kaplan_meier(y: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The estimated share that outlasts each time without an event of any kind."""
    moments, alive, _ = _curves(y)
    return alive[moments.searchsorted(times, "right")]


def aalen_johansen(y: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The estimated share that has had the event by each time."""
    moments, _, incidence = _curves(y)
    return incidence[moments.searchsorted(times, "right")]


def brier_times(train: np.ndarray) -> np.ndarray:
    """Even steps between the 10th and the 80th percentile of the training times."""
    first, last = np.quantile(train[:, 0], [0.1, 0.8])
    return np.linspace(first, last, 15)


def integrated_brier_score(y: np.ndarray, alive: np.ndarray, times: np.ndarray) -> float:
    """The mean squared error of `alive`, (n, times), the chance of not having had the event.

    It is averaged over those of the times at which the rows can show it.
    """
    scores = []
    for time, chance in zip(times, alive.T, strict=True):
        occurred, weights = outcomes_by(y, time)
        if weights.any():
            scores.append(np.average((1 - occurred - chance) ** 2, weights=weights))
    return float(np.mean(scores)) if scores else np.nan


def outcomes_by(y: np.ndarray, horizon: float) -> tuple[np.ndarray, np.ndarray]:
    """Whether each row has had the event by the horizon, and a weight: 0 where that is unknown.

    The weight is the inverse chance, among these rows, of being followed at the moment when the
    outcome is settled (Graf and others, 1999). A row that is censored at a time has outlasted it.
    All weights are 0 if the rows cannot show the risk, as when nobody is followed for so long.
    """
    time, event, entry = _columns(y)
    # Times that were scaled and restored may miss the horizon by a rounding error.
    time, entry = (np.where(np.isclose(t, horizon, 1e-9, 0), horizon, t) for t in (time, entry))
    y, settled = np.column_stack([time, event, entry]), np.minimum(time, horizon)
    known = ((event > 0) | (time >= horizon)) & ((entry < horizon) | (entry == 0))
    moments, alive, _ = _curves(y)
    expected = len(y) * alive[moments.searchsorted(settled)]
    weights = known * expected / np.maximum(at_risk(y, settled), 1)
    # With late entry, the curve can fall to 0 before most rows have even entered.
    shown = np.isclose(weights.mean(), 1) and weights[known].all()
    return 1.0 * ((time <= horizon) & (event == 1)), weights * shown
