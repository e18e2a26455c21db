"""Put the columns of a numeric table on the scale that the priors expect."""

from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from bayesmlp.evaluation.arguments import unmasked
from bayesmlp.labels import quote_some

SCALINGS: dict[str, str] = {
    "standard": "each column divided by its own sd",
    "common": "all columns divided by one number",
    "none": "columns used as given",
}
# Gene expression in one unit reaches 5.7 and 3.7 on these two ratios, and ordered codes 2.9
# and 4.7. A change of unit is usually a factor of 10 or more.
_FURTHEST_FROM_MEDIAN = 8.0
_SPREAD_OF_BULK = 6.0
_MOST_APART = 0.05
_LEAST_APART, _FEW_APART = 2.5, 12


class Scaler(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Centre and scale columns, by their own sd or by one that they share.

    Parameters
    ----------
    scaling
        `"standard"` gives each column mean 0 and variance 1. `"common"` centres the columns and
        divides all by one number, so that their mean variance is 1. `"none"` changes nothing.
        `"auto"` is `"common"` for a table with more columns than rows whose sds look like one
        unit: the 95th percentile is at most 6 times the 5th. Columns that are more than a factor
        of 8 from the median, such as an age beside genes, then get their own sd, if they are at
        most one in twenty. So do up to twelve that are beyond the square of the percentiles' ratio,
        and beyond 2.5. Otherwise it is `"standard"`.

    Attributes
    ----------
    method_ : str
        The scaling that was used.
    center_, scale_ : arrays of shape (n_columns,)
        `transform` gives `(X - center_) / scale_`.
    apart_ : boolean array of shape (n_columns,)
        The columns that got their own sd while the others shared one.
    constant_ : boolean array of shape (n_columns,)
        Columns that did not vary in training. Nothing is known of their unit or their effect, so
        they become 0 in new rows too, unless the method is `"none"`.
    note_ : str
        What was chosen, and why.
    """

    def __init__(self, scaling: str = "auto") -> None:
        self.scaling = scaling

    def fit(
        self, X: ArrayLike, y: ArrayLike | None = None, indicators: ArrayLike | None = None
    ) -> Self:
        """Learn from (n_rows, n_columns). Columns in the mask `indicators` are only centred."""
        if not isinstance(self.scaling, str) or self.scaling not in ("auto", *SCALINGS):
            raise ValueError(
                f"scaling must be 'auto', 'standard', 'common' or 'none', not {self.scaling!r}."
            )
        values = validate_data(self, unmasked(X), dtype=np.float64)
        n_rows, n_columns = values.shape
        measured = np.ones(n_columns, bool) if indicators is None else ~np.asarray(indicators, bool)
        if measured.shape != (n_columns,):
            raise ValueError(f"indicators must hold one boolean for each of {n_columns} columns.")

        mean, sd = _moments(values)
        varying = measured & (sd > 0)
        self.apart_ = np.zeros(n_columns, bool)
        if self.scaling == "auto":
            self.method_, reason, self.apart_[varying] = _choose(
                n_rows, sd[varying], measured.sum()
            )
        else:
            self.method_, reason = self.scaling, ""
        self.note_ = f"Scaling: {self.method_} ({SCALINGS[self.method_]}){reason and ', '}{reason}."

        self.center_ = np.zeros(n_columns) if self.method_ == "none" else mean
        self.constant_ = (sd == 0) & (self.method_ != "none")
        self.scale_ = np.ones(n_columns)
        if self.method_ == "standard":
            self.scale_[varying] = sd[varying]
        if self.method_ == "common" and varying.any():
            shared, largest = measured & ~self.apart_, sd[varying & ~self.apart_].max()
            self.scale_[shared] = largest * np.sqrt(np.mean((sd[shared] / largest) ** 2))
            self.scale_[self.apart_] = sd[self.apart_]
        return self

    def transform(self, X: ArrayLike) -> NDArray[np.float64]:
        """Scale (n_rows, n_columns) into a new, C-ordered array."""
        check_is_fitted(self)
        values = validate_data(
            self, unmasked(X), dtype=np.float64, order="C", copy=True, reset=False
        )
        values -= self.center_
        values /= self.scale_
        values[:, self.constant_] = 0.0
        return values

    def inverse_transform(self, X: ArrayLike) -> NDArray[np.float64]:
        """Return scaled values, of shape (..., n_columns), to their own units."""
        check_is_fitted(self)
        values = np.asarray(X, dtype=np.float64)
        if values.shape[-1:] != self.scale_.shape:
            raise ValueError(f"X has shape {values.shape}, not (..., {len(self.scale_)}).")
        return values * self.scale_ + self.center_

    def notes(self, names: Sequence[Hashable]) -> list[str]:
        """What was done, given the name of each column."""
        apart = [name for name, own in zip(names, self.apart_, strict=True) if own]
        own = (
            [f"In another unit, so divided by their own sd: {quote_some(apart)}."] if apart else []
        )
        return [self.note_, *own]

    def to_state(self) -> dict[str, Any]:
        """What was learned, as plain values for JSON."""
        check_is_fitted(self)
        return {
            "scaling": self.scaling,
            "method": self.method_,
            "center": self.center_.tolist(),
            "scale": self.scale_.tolist(),
            "constant": np.flatnonzero(self.constant_).tolist(),
            "apart": np.flatnonzero(self.apart_).tolist(),
            "note": self.note_,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """The fitted scaler that gave this `to_state()`."""
        scaler = cls().set_output(transform="default")
        scaler.scaling = state["scaling"]
        scaler.method_, scaler.note_ = state["method"], state["note"]
        scaler.center_ = np.array(state["center"], dtype=np.float64)
        scaler.scale_ = np.array(state["scale"], dtype=np.float64)
        scaler.n_features_in_ = len(scaler.center_)
        scaler.constant_ = np.isin(np.arange(scaler.n_features_in_), state["constant"])
        scaler.apart_ = np.isin(np.arange(scaler.n_features_in_), state.get("apart", []))
        return scaler


def _moments(values: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Column means and sds. The sd is exactly 0 where only rounding error varies."""
    low, high = values.min(axis=0), values.max(axis=0)
    constant = high - low <= 4 * np.spacing(np.maximum(np.abs(low), np.abs(high)))
    # Work on [0, 1], so that squares neither overflow nor vanish.
    span = np.where(constant, 1.0, high - low)
    unit = values - low
    unit /= span
    mean = unit.mean(axis=0)
    unit -= mean
    sd = np.sqrt(np.einsum("ij,ij->j", unit, unit) / len(unit))
    return np.where(constant, low, low + span * mean), np.where(constant, 0.0, span * sd)


def _choose(
    n_rows: int, sds: NDArray[np.float64], n_measured: int
) -> tuple[str, str, np.ndarray | bool]:
    """The rule behind "auto": a method, the reason for it, and the columns that stand apart."""
    if n_measured <= n_rows or not len(sds):
        return "standard", "since the table is not wide", False
    low, median, high = np.quantile(sds, [0.05, 0.5, 0.95])
    ratios = np.maximum(sds / median, median / sds)
    apart = ratios > _FURTHEST_FROM_MEDIAN
    # Beside columns whose sds are much alike, as standardised genes' are, a smaller factor tells.
    unlike = apart | (ratios > max((high / low) ** 2, _LEAST_APART))
    apart = unlike if unlike.sum() <= min(_FEW_APART, _MOST_APART * len(sds)) else apart
    if apart.mean() <= _MOST_APART and high / low <= _SPREAD_OF_BULK:
        spread = f"sds from {sds[~apart].min():.2g} to {sds[~apart].max():.2g}"
        return "common", f"since the table is wide and looks like one unit ({spread})", apart
    spread = f"sds from {sds.min():.2g} to {sds.max():.2g}"
    return "standard", f"since the table is wide but looks like mixed units ({spread})", False
