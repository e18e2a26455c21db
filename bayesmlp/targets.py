"""Targets between the user's units or labels, and the numbers that a model sees."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import type_of_target

from bayesmlp.labels import from_json_labels, quote, to_json_labels


def _names(y: Any, count: int) -> list:
    if isinstance(y, pd.DataFrame):
        if y.columns.has_duplicates:
            raise ValueError("The targets' names are repeated. Give each its own.")
        return y.columns.tolist()
    if isinstance(y, pd.Series) and y.name is not None:
        return [y.name]
    return ["y"] if count == 1 else [f"y{i}" for i in range(count)]


def _present(y: Any) -> np.ndarray:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if hasattr(y, "toarray"):
        raise ValueError("The target is a sparse matrix. Pass y.toarray().")
    values = np.asarray(y)
    as_given = np.array(y, dtype=object) if isinstance(y, list | tuple) else values
    if values.dtype.kind == "U" and not all(isinstance(label, str) for label in as_given.flat):
        values = as_given  # or NaN would become the word "nan"
    if not values.ndim:
        raise ValueError("The target needs one value for each row. Pass the column, not its name.")
    missing = pd.isna(values).reshape(len(values), -1).any(axis=1) if values.size else np.zeros(0)
    if missing.any():
        row = getattr(y, "iloc", None) and y.index[missing.argmax()]
        raise ValueError(
            f"The target is missing (NaN) in {missing.sum():,} of {len(values):,} rows, first in "
            f"row {quote(missing.argmax() if row is None else row)}. Leave those rows out."
        )
    return values


def _numbers(y: Any) -> np.ndarray:
    values = _present(y)
    try:
        values = values if values.dtype.kind == "c" else values.astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"The target must be numbers ({error}). For classes, use BayesianMLPClassifier."
        ) from None
    return check_array(values, ensure_2d=False, order="C", input_name="y")


@dataclass(frozen=True)
class Quantities:
    """Numeric targets. The model sees (y − center) / scale, or the same of log y."""

    names: list
    center: np.ndarray
    scale: np.ndarray
    log: bool
    positive: bool

    @classmethod
    def learn(cls, y: Any, transform: str | None, standardize: bool) -> Self:
        if transform not in (None, "log"):
            raise ValueError(f"target_transform={transform!r} is unknown. Use None or 'log'.")
        values = _numbers(y)
        positive = bool((values > 0).all())
        if transform and not positive:
            raise ValueError(
                f"target_transform='log' needs a positive target, and its least value is "
                f"{values.min():g}. Shift it, or leave the transform out."
            )
        values = np.log(values) if transform else values
        center, scale = np.zeros(values.shape[1:]), np.ones(values.shape[1:])
        if standardize:
            constant = np.ptp(values, axis=0) == 0
            center = np.where(constant, values[0], values.mean(axis=0))
            # A constant comes back as itself, to within rounding, whatever the draws.
            scale = np.where(constant, 1e-13 * np.where(center, abs(center), 1), values.std(axis=0))
        return cls(_names(y, center.size), center, scale, bool(transform), positive)

    def read(self, y: Any) -> np.ndarray:
        """The user's targets as an array of the training shape."""
        if isinstance(y, pd.DataFrame) and set(self.names) <= set(y.columns):
            y = y[self.names]
        values = _numbers(y)
        if values[0].size != self.center.size:
            raise ValueError(f"y has {values[0].size} columns, and the model {self.center.size}.")
        return values.reshape(-1, *self.center.shape)

    def encode(self, y: Any) -> tuple[np.ndarray, np.ndarray]:
        """The model's values, and for each row the log Jacobian: −∞ if y cannot occur."""
        values = self.read(y)
        jacobian = np.broadcast_to(-np.log(self.scale), values.shape)
        if self.log:
            possible, values = values > 0, np.log(np.where(values > 0, values, 1))
            jacobian = np.where(possible, jacobian - values, -np.inf)
        return (values - self.center) / self.scale, jacobian.reshape(len(values), -1).sum(axis=1)

    def decode(self, values: np.ndarray) -> np.ndarray:
        """The model's values, with the outputs last, in the user's units."""
        if not (self.log or self.center.any() or (self.scale != 1).any()):
            return values  # counts stay integers
        values = values * self.scale + self.center
        with np.errstate(over="ignore"):
            return np.exp(values) if self.log else values

    @property
    def outputs(self) -> list | None:
        """The labels of the output axis, if there is one."""
        return self.names if self.center.ndim else None

    def to_state(self) -> dict[str, Any]:
        return {
            "names": to_json_labels(self.names),
            "center": self.center.tolist(),
            "scale": self.scale.tolist(),
            "log": self.log,
            "positive": self.positive,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        names = list(from_json_labels(state["names"]))
        center, scale = np.array(state["center"]), np.array(state["scale"])
        return cls(names, center, scale, state["log"], state["positive"])


@dataclass(frozen=True)
class Classes:
    """Class labels. The model sees their positions in `classes`."""

    names: list
    classes: np.ndarray

    @classmethod
    def learn(cls, y: Any) -> Self:
        labels = column_or_1d(cls._labels(y), warn=True)
        if labels.dtype.kind in "fc":
            check_array(labels, ensure_2d=False, input_name="y")
            if type_of_target(labels) == "continuous":
                raise ValueError(
                    "Unknown label type: continuous. For quantities, use BayesianMLPRegressor."
                )
        try:
            classes = np.unique(labels)
        except TypeError:
            raise ValueError("The class labels mix words and numbers. Use one kind.") from None
        if len(classes) < 2:
            raise ValueError(
                f"The target has one class, {quote(classes[0])}, and needs two or more."
            )
        return cls(_names(y, 1), classes)

    @staticmethod
    def _labels(y: Any) -> np.ndarray:
        labels = _present(y)
        if labels.dtype == object and pd.api.types.infer_dtype(labels.ravel()) in _PLAIN:
            return np.array(labels.tolist())
        return labels

    def encode(self, y: Any) -> tuple[np.ndarray, np.ndarray]:
        """The codes, and for each row 0, or −∞ for a class that training did not have."""
        position = {label: code for code, label in enumerate(self.classes.tolist())}
        labels = column_or_1d(self._labels(y)).tolist()
        codes = np.array([position.get(label, -1) for label in labels], dtype=np.int64)
        return np.maximum(codes, 0), np.where(codes < 0, -np.inf, 0.0)

    def decode(self, codes: np.ndarray) -> np.ndarray:
        return self.classes[codes]

    @property
    def outputs(self) -> list:
        return list(self.classes)

    def to_state(self) -> dict[str, Any]:
        return {"names": to_json_labels(self.names), "classes": to_json_labels(self.classes)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(list(from_json_labels(state["names"])), from_json_labels(state["classes"]))


_PLAIN = ("boolean", "integer", "floating", "mixed-integer-float")
