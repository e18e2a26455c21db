"""The values that one column may be set to."""

from collections.abc import Hashable, Sequence
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesmlp.answers.dependence import spaced
from bayesmlp.fit.result import Fit
from bayesmlp.labels import quote


class Factor(NamedTuple):
    """A column takes one of its `values`, or if it has an `axis` any number between them."""

    values: np.ndarray
    axis: str | None = None
    whole: bool = False
    is_category: bool = False

    def at(self, points: np.ndarray) -> np.ndarray:
        values = self.values
        if self.axis is None:
            return values[np.minimum((points * len(values)).astype(int), len(values) - 1)]
        found = np.interp(points, np.linspace(0, 1, len(values)), values)
        if self.whole:
            return found.round().astype(int)
        return np.where((points <= 0) | (points >= 1), found, self.rounded(found)) + 0.0

    def rounded(self, numbers: np.ndarray) -> np.ndarray:
        """Whole, or to three digits of the local scale, as one would weigh it out."""
        if self.whole:
            return numbers.round()
        values = self.values
        local = np.interp(numbers, values, np.gradient(values)) * len(values)
        digits = 10.0 ** (2 - np.floor(np.log10(local)))
        return np.clip(np.round(numbers * digits) / digits, values[0], values[-1])

    def points(self, values: pd.Series) -> np.ndarray:
        """The inverse. It is NaN for a value that may not be chosen."""
        if self.axis is None:
            codes = pd.Index(self.values).get_indexer(pd.Index(values.astype(object)))
            return np.where(codes < 0, np.nan, (codes + 0.5) / len(self.values))
        return np.interp(values, self.values, np.linspace(0, 1, len(self.values)), np.nan, np.nan)


def checked_ends(column: Hashable, limits: Sequence) -> tuple[float, float]:
    ends = np.asarray(limits)
    if ends.shape != (2,) or ends.dtype.kind not in "iuf" or not np.isfinite(ends).all():
        raise ValueError(f"The limits of {quote(column)} must be two numbers, not {limits!r}.")
    if not ends[0] < ends[1]:
        raise ValueError(f"The limits of {quote(column)} must go from low to high, not {limits!r}.")
    return float(ends[0]), float(ends[1])


def factor_of(fit: Fit, column: Hashable, limits: Sequence | None) -> Factor:
    """Limits that are not two numbers list the levels."""
    encoder, seen = fit.encoder, fit.values(column, fit.posterior.blueprint.rows).dropna()
    is_category = isinstance(seen.dtype, pd.CategoricalDtype)
    if limits is not None and (is_category or isinstance(limits, set) or np.size(limits) != 2):
        given = pd.Series([limits] if isinstance(limits, str | Real) else list(limits))
        if given.empty:
            raise ValueError(f"The limits of {quote(column)} list no level.")
        own = np.zeros((len(given), len(encoder.owners_)))
        own[:, encoder.groups_[encoder.place(column)]] = encoder.setting(column, given)
        seen = encoder.values(column, own, np.zeros(own.shape))  # as training spelled them
    elif not is_category and (limits is not None or seen.nunique() > 2):
        low, high = (seen.min(), seen.max()) if limits is None else checked_ends(column, limits)
        # The codes −1, 0 and 1 of a design stand for any number between them.
        coded = seen.min() == -seen.max() and seen.nunique() <= 5
        if whole := column in encoder.whole_ and not coded:
            low, high = np.ceil(low), np.floor(high)
        if low > high:
            raise ValueError(f"No whole number lies within the limits of {quote(column)}.")
        if low < high:
            return Factor(*spaced(seen.to_numpy(), low, high, 64), whole)
        seen = pd.Series([low])
    levels = seen.drop_duplicates().sort_values()
    if column in encoder.whole_ and not (levels % 1).any():
        levels = levels.astype(int)
    return Factor(np.array(levels.tolist(), dtype=object), is_category=is_category)
