"""Outcomes that are class labels."""

import warnings
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesmlp.evaluation.arguments import Target
from bayesmlp.families.base import Family
from bayesmlp.families.columns import ClassColumns
from bayesmlp.families.predictions import Predictions, Scale
from bayesmlp.families.scoring import ClassScoring
from bayesmlp.families.targets import present, target_names
from bayesmlp.features.cells import SPACES
from bayesmlp.features.codings import Category, TableWarning
from bayesmlp.labels import from_json_labels, quote, quote_some, to_json_labels
from bayesmlp.limits import check_size

_PLAIN = ("boolean", "integer", "floating", "mixed-integer-float")


@dataclass(frozen=True)
class Classification(Family):
    """Class labels. The model sees their positions in `classes`.

    Those are sorted, unless y is a categorical with its own order. Of two, the second is the event.
    """

    classes: np.ndarray

    task = "classification"
    labelled = unordered = True
    predictions, scoring, columns = Predictions, ClassScoring(), ClassColumns()

    @classmethod
    def learn(cls, y: Target, transform: str | None = None, standardize: bool = True) -> Self:
        from sklearn.utils import check_array, column_or_1d

        labels = column_or_1d(cls._labels(y), warn=True)
        if labels.dtype.kind in "fc":
            cls._refuse_quantities(check_array(labels, ensure_2d=False, input_name="y"))
        try:
            classes, counts = np.unique(labels, return_counts=True)
        except TypeError:
            raise ValueError("The class labels mix words and numbers. Use one kind.") from None
        # Labels that differ only in the kind of their spaces, or by outer ones, take
        # their commonest spelling.
        commonest = {_spaced(classes[i]): i for i in np.argsort(counts, kind="stable")}
        classes = classes[sorted(commonest.values())] if classes.dtype.kind in "OU" else classes
        if len(classes) < 2:
            raise ValueError(
                f"The target has one class, {quote(classes[0])}, and needs two or more."
            )
        check_size(len(labels), 1, len(classes))
        if (kind := cls._categorical(y)) is not None:
            classes = classes[np.argsort(kind.categories.get_indexer(pd.Index(classes)))]
        return cls(target_names(y, 1), classes)

    @staticmethod
    def _categorical(y: Target) -> pd.CategoricalDtype | None:
        kind = y.dtypes.iloc[0] if isinstance(y, pd.DataFrame) else getattr(y, "dtype", None)
        return kind if isinstance(kind, pd.CategoricalDtype) else None

    @staticmethod
    def _refuse_quantities(labels: np.ndarray) -> None:
        if (labels % 1).any():
            raise ValueError(
                "Unknown label type: continuous. For quantities, use BayesianMLPRegressor."
            )

    def doubts(self, y: Target) -> list[str]:
        alone = self.classes[np.bincount(self.encode(y)[0]) == 1].tolist()
        if alone:
            message = (
                f"Only one row has the class {quote_some(alone)}, so little can be learned of it."
            )
            warnings.warn(message, TableWarning, stacklevel=2)
        return []

    @staticmethod
    def _labels(y: Target) -> np.ndarray:
        labels = present(y)
        if labels.dtype == object and pd.api.types.infer_dtype(labels.ravel()) in _PLAIN:
            return np.array(labels.tolist())
        return labels

    def encode(self, y: Target) -> tuple[np.ndarray, np.ndarray]:
        from sklearn.utils import column_or_1d

        position = {label: code for code, label in enumerate(self.classes.tolist())}
        position = {_spaced(label): code for label, code in position.items()} | position
        labels = column_or_1d(self._labels(y)).tolist()
        codes = np.array(
            [position.get(x, position.get(_spaced(x), -1)) for x in labels], dtype=np.int64
        )
        return np.maximum(codes, 0), np.where(codes < 0, -np.inf, 0.0)

    def decode(self, values: np.ndarray) -> np.ndarray:
        return self.classes[values]

    @property
    def outputs(self) -> list:
        return list(self.classes)

    @property
    def levels(self) -> int:
        return len(self.classes)

    def positive_code(self, positive: object = None) -> int | None:
        if positive is None:
            return 1 if self.levels == 2 else None
        if (code := Category(self.classes.tolist()).find([positive])[0]) < 0:
            classes = quote_some(self.classes.tolist(), 9)
            raise ValueError(f"positive={positive!r} is none of the classes {classes}.")
        return int(code)

    def predicted(self, time: float | None) -> Scale:
        means = self.predictions.means
        if self.levels == 2:
            return Scale(f"the probability of {self.event()}", lambda *given: means(*given)[..., 1])
        return Scale(f"the probability of each {self.names[0]}", means, self.outputs)

    probability = predicted

    def meaning(self) -> str:
        return ", where f(x) gives the class probabilities"

    def to_state(self) -> dict[str, Any]:
        return super().to_state() | {"classes": to_json_labels(self.classes)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return super().from_state(state | {"classes": from_json_labels(state["classes"])})


def _spaced(label: Hashable) -> Hashable:
    return label.translate(SPACES).strip() if isinstance(label, str) else label
