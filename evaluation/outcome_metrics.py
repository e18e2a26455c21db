"""The scores of counts, of ordered classes and of survival times.

A survival target here is an (n, 2) array: the time, and 1 for an event or 0 for censoring.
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


def ranked_probability_score(y: ArrayLike, proba: ArrayLike, classes: ArrayLike) -> float:
    """The mean squared error of P(y ≤ k), over the rows and the cuts between ordered `classes`."""
    codes, probabilities, _ = encode_labels(y, proba, classes)
    below = probabilities.cumsum(axis=1)[:, :-1]
    return float(np.mean((below - (codes[:, None] <= np.arange(below.shape[1]))) ** 2))


def concordance(y: np.ndarray, risk: ArrayLike, weights: ArrayLike | None = None) -> float:
    """Harrell's C: of the pairs whose order is known, the share in which the riskier ends first."""
    check_order(y=y, risk=risk, weights=weights)
    (time, event), risk, right, pairs = np.asarray(y, dtype=float).T, np.ravel(risk), 0.0, 0.0
    counts = np.ones(len(risk)) if weights is None else np.ravel(weights)
    for i in np.flatnonzero(event):
        later = counts[i] * counts * ((time > time[i]) | ((time == time[i]) & (event == 0)))
        right, pairs = right + later @ (1 + np.sign(risk[i] - risk)) / 2, pairs + later.sum()
    return right / pairs if pairs else np.nan


def kaplan_meier(y: np.ndarray, times: np.ndarray, *, before: bool = False) -> np.ndarray:
    """The estimated share that outlasts each time, or the moment `before` it."""
    from statsmodels.duration.survfunc import SurvfuncRight

    if not y[:, 1].any():
        return np.ones(len(times))
    curve = SurvfuncRight(*y.T)
    side = "left" if before else "right"
    return np.append(1, curve.surv_prob)[curve.surv_times.searchsorted(times, side)]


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
    (time, event), censoring = y.T[:, :, None], train * [1, -1] + [0, 1]
    at_event = np.maximum(kaplan_meier(censoring, y[:, 0], before=True), 0.01)[:, None]
    at_time = np.maximum(kaplan_meier(censoring, times), 0.01)
    errors = np.where(time > times, (1 - alive) ** 2 / at_time, event * alive**2 / at_event)
    return float(errors.mean())
