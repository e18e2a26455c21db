"""Frequency weights: how many times each row counts."""

import numpy as np

from bayesmlp.evaluation.arguments import Target, unmasked
from bayesmlp.labels import quote, refuse

_REPEATED_UP_TO_ROWS = 5000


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


def weighted_rows(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """The rows to fit, and their weights if they still need any.

    Where whole weights allow it the rows are simply repeated, so that scaling counts them too.
    """
    if not (weights % 1).any() and weights.sum() <= max(_REPEATED_UP_TO_ROWS, len(weights)):
        return np.repeat(np.arange(len(weights)), weights.astype(int)), None
    return np.flatnonzero(weights), weights[weights > 0]
