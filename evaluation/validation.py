"""What TRIPOD (Collins and others, 2015) asks of predicted risks, and intervals for any score.

An `outcome` is 0 or 1. Its `weights` allow for censoring, or count trials.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import special

from bayesmlp.evaluation.metrics import area_under_roc

THRESHOLDS = np.array([0.05, 0.1, 0.2, 0.3, 0.5])
type Scorer = Callable[[np.ndarray], dict[str, float]]
"""Gives the scores, by name, of the rows at some positions."""


def risk_scores(outcome: np.ndarray, risk: np.ndarray, weights: np.ndarray) -> dict[str, float]:
    """Discrimination, the Brier score, calibration, and the net benefit at a few thresholds."""
    benefits = zip(THRESHOLDS, net_benefit(outcome, risk, weights, THRESHOLDS), strict=True)
    return {
        "auc": area_under_roc(outcome, risk, weights),
        "brier": weights @ (outcome - risk) ** 2 / weights.sum(),
        **calibration(outcome, risk, weights),
    } | {f"net_benefit ({threshold:g})": benefit for threshold, benefit in benefits}


def calibration(outcome: np.ndarray, risk: np.ndarray, weights: np.ndarray) -> dict[str, float]:
    """The slope of the outcome on the log odds, and the intercept with that slope held at 1."""
    log_odds, ones = special.logit(np.clip(risk, 1e-12, 1 - 1e-12)), np.ones(len(risk))
    line = np.column_stack([ones, log_odds])
    return {
        "calibration_slope": _logistic(line, 0 * ones, outcome, weights)[1],
        "calibration_intercept": _logistic(line[:, :1], log_odds, outcome, weights)[0],
        "observed_over_expected": weights @ outcome / (weights @ risk),
    }


def _logistic(
    design: np.ndarray, offset: np.ndarray, outcome: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Newton's method. The coefficients are NaN where none exist, as under separation."""
    found = np.zeros(design.shape[1])
    for _ in range(50):
        p = special.expit(offset + design @ found)
        curvature = (design.T * (weights * p * (1 - p))) @ design
        if np.linalg.cond(curvature) > 1e12:
            break
        step = np.linalg.solve(curvature, design.T @ (weights * (outcome - p)))
        found += step / max(1, np.abs(step).max())
        if np.abs(step).max() < 1e-8:
            return found
    return found * np.nan


def net_benefit(
    outcome: np.ndarray, risk: np.ndarray, weights: np.ndarray, thresholds: np.ndarray
) -> np.ndarray:
    """Of treating each row whose risk reaches a threshold (Vickers and Elkin, 2006)."""
    treated, shares = risk >= thresholds[:, None], weights / weights.sum()
    harm = thresholds / (1 - thresholds)
    return treated @ (shares * outcome) - harm * (treated @ (shares * (1 - outcome)))


def bootstrapped(
    scorer: Scorer, rows: np.ndarray, units: np.ndarray, prob: float, count: int
) -> pd.DataFrame:
    """Each score's `value`, `lower` and `upper`. Rows that share a unit are resampled together.

    An interval is NaN if its score does not exist in more of the resamples than one tail holds.
    """
    codes, rng = pd.factorize(units[rows])[0], np.random.default_rng(0)
    kinds, tail = codes.max() + 1, (1 - prob) / 2
    with np.errstate(all="ignore"):
        values = pd.Series(scorer(rows), dtype=float)
        resampled = pd.DataFrame(
            scorer(
                np.repeat(rows, np.bincount(rng.integers(kinds, size=kinds), None, kinds)[codes])
            )
            for _ in range(count)
        )
    resampled = resampled.where(np.isfinite(resampled))
    known = (resampled.isna().mean() <= tail) & (kinds > 1)
    lower, upper = (resampled.quantile(end).where(known) for end in (tail, 1 - tail))
    return pd.DataFrame({"value": values, "lower": lower, "upper": upper}).rename_axis("score")
