"""Weights of rows: frequencies, or a survey's sampling weights."""

import numpy as np
import pandas as pd

from bayesmlp.evaluation.arguments import Target, unmasked
from bayesmlp.labels import quote, refuse

_REPEATED_UP_TO_ROWS = 5000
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


def weighted_rows(weights: np.ndarray, kind: str) -> tuple[np.ndarray, np.ndarray | None]:
    """The rows to fit, and their weights if they still need any.

    Sampling weights are scaled to add up to the effective number of rows (Kish, 1965). Where whole
    frequencies allow it the rows are simply repeated, so that scaling counts them too.
    """
    if kind == "sampling":
        weights = weights / weights.max()
        weights = weights * weights.sum() / (weights @ weights)
    if not (weights % 1).any() and weights.sum() <= max(_REPEATED_UP_TO_ROWS, len(weights)):
        kept, rest = np.repeat(np.arange(len(weights)), weights.astype(int)), None
    else:
        kept, rest = np.flatnonzero(weights), weights[weights > 0]
    if np.count_nonzero(weights) < 2:
        raise ValueError("The weights leave 1 sample (row), and a fit needs at least 2 rows.")
    return kept, rest
