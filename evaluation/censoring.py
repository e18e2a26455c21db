"""Numeric targets in which some cells give only a limit, such as <0.05 or >200.

A measured row has its own error. A censored row has the error that is expected of it, given its
limit, if errors are Normal with the sd that makes all the rows likeliest (Schmee and Hahn, 1979).
So no row's limit hides another row's error, and any model's predictions can be scored.
"""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from bayesmlp.evaluation.arguments import Target, unmasked

_MOST_STEPS, _IMPUTATION_ROUNDS = 500, 20
_LIMIT = re.compile(r"\s*([<≤>≥])=?\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*")


def split_limits(y: Target) -> tuple[Target, np.ndarray]:
    """y with each limit as a number; and the sides: −1 below the limit, 1 above, and 0 exact."""
    cells = np.asarray(unmasked(y))
    sides = np.zeros(cells.shape)
    if cells.dtype.kind not in "OU":
        return y, sides
    cells = cells.astype(object)
    for place, cell in np.ndenumerate(cells):
        if isinstance(cell, str) and (found := _LIMIT.fullmatch(cell)):
            cells[place], sides[place] = float(found[2]), -1 if found[1] in "<≤" else 1
    if not sides.any():
        return y, sides
    if isinstance(y, pd.DataFrame):
        return pd.DataFrame(cells, y.index, y.columns), sides
    return (pd.Series(cells, y.index, name=y.name) if isinstance(y, pd.Series) else cells), sides


def with_marks(values: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """The reverse of `split_limits`."""
    if not sides.any():
        return values
    cells = values.astype(object)
    for place in zip(*np.nonzero(sides), strict=True):
        cells[place] = f"{'<' if sides[place] < 0 else '>'}{values[place]:.12g}"
    return cells


class Errors(NamedTuple):
    """For each row, the target less its prediction; and the size and the square of that."""

    signed: np.ndarray
    absolute: np.ndarray
    squared: np.ndarray


def expected_errors(gaps: np.ndarray, sides: np.ndarray, *, centred: bool = False) -> Errors:
    """From each value or limit less its prediction. They are NaN if no row was measured.

    With `centred`, the predictions are first moved by the constant that fits best.
    """
    if not sides.any():
        gaps = gaps - gaps.mean() if centred else gaps
        return Errors(gaps, np.abs(gaps), gaps**2)
    if sides.all():
        return Errors(*np.full((3, len(gaps)), np.nan))
    sd = np.sqrt(np.mean(gaps[sides == 0] ** 2)) or np.abs(gaps).max() or 1.0
    for _ in range(_MOST_STEPS):  # of the EM algorithm
        errors = _given_limits(gaps, sides, sd)
        shift = errors.signed.mean() if centred else 0.0
        new_sd = np.sqrt(max(errors.squared.mean() - shift**2, 0))
        if not new_sd or abs(shift) + abs(new_sd - sd) < 1e-6 * sd:
            break
        gaps, sd = gaps - shift, new_sd
    return errors


def _given_limits(gaps: np.ndarray, sides: np.ndarray, sd: float) -> Errors:
    """The moments of a truncated Normal, for the rows that are censored."""
    censored = sides != 0
    side = sides[censored]
    z = -side * gaps[censored] / sd  # mirrored, so that each error lies below its limit
    mills = np.sqrt(2 / np.pi) / special.erfcx(-z / np.sqrt(2))  # φ(z) / Φ(z)
    past_zero = np.sqrt(2 / np.pi) / special.ndtr(np.maximum(z, 0)) - mills
    errors = Errors(gaps.copy(), np.abs(gaps), gaps**2)
    errors.signed[censored] = side * sd * mills
    errors.absolute[censored] = sd * np.where(z > 0, past_zero, mills)
    errors.squared[censored] = sd**2 * (1 - z * mills)
    return errors


def covered(values: np.ndarray, sides: np.ndarray, ends: np.ndarray, prob: float) -> np.ndarray:
    """Whether each value lies between its two `ends`, which hold it with probability `prob`.

    A censored row gets the chance of that given its limit, under the Normal that has those ends.
    """
    low, high = np.moveaxis(ends, -1, 0)
    inside = np.where(np.isnan(low), np.nan, (low <= values) & (values <= high))
    tail = (1 - prob) / 2
    with np.errstate(all="ignore"):
        z = special.ndtri(1 - tail) * (2 * values - low - high) / (high - low)
        beyond = special.ndtr(-sides * z)
        chance = np.clip(beyond - tail, 0, prob) / np.maximum(beyond, tail)
    return np.where((sides != 0) & (low < high), chance, inside)


def explained_share(
    values: np.ndarray, sides: np.ndarray, mean: np.ndarray, *, weights: np.ndarray | None = None
) -> float:
    """R² of one output."""
    left = expected_errors(values - mean, sides).squared
    centre = np.average(values[sides == 0]) if not sides.all() else 0
    total = expected_errors(values - centre, sides, centred=True)
    variance = np.average(total.squared, weights=weights)
    variance -= np.average(total.signed, weights=weights) ** 2
    return 1 - np.average(left, weights=weights) / variance


def imputed(y: Target, X: np.ndarray, *, log: bool = False) -> np.ndarray:
    """A training target for a model that takes no limits, by stochastic EM for a ridge regression.

    Each censored cell gets a value beyond its own limit. With `log`, the regression is of log y.
    """
    from sklearn.linear_model import RidgeCV  # which a fit can spare
    from sklearn.preprocessing import scale

    cells, sides = split_limits(y)
    limits = np.asarray(cells, float).reshape(len(X), -1)
    limits, sides = np.log(limits) if log else limits, sides.reshape(limits.shape)
    shares = np.random.default_rng(0).uniform(1e-9, 1, limits.shape)
    Z, filled = scale(X), limits
    ridge = RidgeCV(alphas=Z.size * np.logspace(-8, 2, 21), alpha_per_target=True)
    for _ in range(_IMPUTATION_ROUNDS):
        means = ridge.fit(Z, filled).predict(Z).reshape(limits.shape)
        sds = np.sqrt(-ridge.best_score_) + 1e-300
        filled = drawn_beyond(limits, sides, means, sds, shares)
    return (np.exp(filled) if log else filled).reshape(np.shape(cells))


def drawn_beyond(
    limits: np.ndarray, sides: np.ndarray, means: np.ndarray, sds: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """The values, with each censored one at its quantile `shares` of a Normal beyond its limit."""
    log_beyond = special.log_ndtr(sides * (means - limits) / sds)
    drawn = means - sides * sds * special.ndtri_exp(log_beyond + np.log(shares))
    return np.where(sides, drawn, limits)


def marked_at(y: Target, ends: np.ndarray) -> Target:
    """y with each cell that lies on one of its two `ends` written as a limit."""
    cells, sides = split_limits(y)
    values = np.asarray(cells, float)
    low, high = np.reshape(ends, (2, -1) if values.ndim > 1 else (2,))
    marks = np.select([sides != 0, values == low, values == high], [sides, -1, 1], 0)
    if np.array_equal(marks, sides):
        return y
    marked = with_marks(values, marks)
    if isinstance(y, pd.DataFrame):
        return pd.DataFrame(marked, y.index, y.columns)
    return pd.Series(marked, y.index, name=y.name) if isinstance(y, pd.Series) else marked
