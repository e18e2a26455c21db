"""Weights of rows: frequencies, or a survey's sampling weights."""

import numpy as np
import pandas as pd
from scipy import linalg

from bayesmlp.evaluation.arguments import Target, unmasked
from bayesmlp.labels import quote, refuse

_REPEATED_UP_TO_ROWS = 5000
_MOST_INPUTS = 200
_LIKE_A_SURVEY = 10  # the median of whole weights


def checked_weights(weights: Target | float, count: int) -> np.ndarray:
    """One finite weight for each of `count` rows, none negative and not all zero."""
    name = getattr(weights, "name", None)
    name = "sample_weight" if name is None else f"The weight {quote(name)}"
    try:
        if np.asarray(weights).dtype.kind in "mM":
            raise TypeError("not dates or durations")
        values = np.asarray(unmasked(weights), dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers ({error}).") from None
    values = np.full(count, values) if not values.ndim else values
    if values.shape != (count,):
        raise ValueError(f"{name} has shape {values.shape}. Give one for each of {count:,} rows.")
    wrong = ~((values >= 0) & (values < np.inf))
    refuse(weights, wrong, f"{name} is negative, infinite or missing", "Use 0 to leave a row out")
    if not values.any():
        raise ValueError(f"{name} is zero in every row. Some weights must be above zero.")
    return values


def weight_kind_of(weights: np.ndarray, X: np.ndarray, y: np.ndarray, given: str | None) -> str:
    """Fractions are sampling weights, and whole numbers frequencies, unless the user says."""
    if given not in (None, "frequency", "sampling"):
        raise ValueError(f"weight_kind={given!r} is unknown. Use 'frequency' or 'sampling'.")
    if given or (weights % 1).any():
        return given or "sampling"
    if np.median(weights[weights > 0]) >= _LIKE_A_SURVEY and not _are_cells(X, y):
        raise ValueError(
            f"The weights are whole numbers that add up to {weights.sum():,.0f}, as a survey's do. "
            "Set weight_kind='sampling' (--weight-kind) if each row is one observation that stands "
            "for many, or 'frequency' if it was observed so many times."
        )
    return "frequency"


def _are_cells(X: np.ndarray, y: np.ndarray) -> bool:
    """Whether the rows are the cells of a table of counts: X and y recur, but never together."""
    inputs, targets, both = (
        pd.DataFrame(a).duplicated().mean() for a in (X, y, np.column_stack([X, y]))
    )
    return inputs >= 0.2 and targets >= 0.4 and both == 0


def effective_weights(weights: np.ndarray, X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Sampling weights on the scale at which a posterior is as wide as the sandwich estimator's.

    They are divided by the mean design effect of a regression's slopes (Rao and Scott, 1981). That
    comes from the scores of a rough weighted fit of y, (rows, columns), to X and its squares. Where
    the scores are unrelated to the weights, the weights add up to Kish's effective number of rows.
    """
    shares, some = weights / weights.sum(), weights > 0
    if not np.ptp(weights[some]):
        return 1.0 * some
    effective, lines = 1 / (shares @ shares), _standardised(X, shares)
    if not 0 < lines.shape[1] <= min(effective / 4, _MOST_INPUTS):  # then Kish's number serves
        return shares * effective
    design = np.column_stack([np.ones(len(X)), lines, _standardised(lines**2, shares) / 4])
    penalty = np.diag(np.r_[0, np.ones(design.shape[1] - 1)]) / effective
    inverse = linalg.pinvh(design.T @ (shares[:, None] * design) + penalty)
    leverages = shares * np.vecdot(design @ inverse, design)
    errors = _standardised(y - design @ (inverse @ (design.T @ (shares[:, None] * y))), shares)
    squares = np.sum(errors**2, axis=1) / (1 - leverages) * np.vecdot(lines, lines)
    squares = np.where(some, squares + 1e-12, 0)
    return shares * (shares @ squares) / (shares**2 @ squares)


def _standardised(columns: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Those that vary."""
    centred = columns - shares @ columns
    sds = np.sqrt(shares @ centred**2)
    varies = sds > 1e-12 * np.abs(columns).max(axis=0)
    return centred[:, varies] / sds[varies]


def weighted_rows(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """The rows to fit, and their weights if they still need any.

    Where whole frequencies allow it the rows are simply repeated, so that scaling counts them too.
    """
    if not (weights % 1).any() and weights.sum() <= max(_REPEATED_UP_TO_ROWS, len(weights)):
        kept, rest = np.repeat(np.arange(len(weights)), weights.astype(int)), None
    else:
        kept, rest = np.flatnonzero(weights), weights[weights > 0]
    if np.count_nonzero(weights) < 2:
        raise ValueError("The weights leave 1 sample (row), and a fit needs at least 2 rows.")
    return kept, rest
