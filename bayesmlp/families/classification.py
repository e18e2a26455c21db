"""Outcomes that are class labels."""

import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import special

from bayesmlp.families.base import Family, present, target_names
from bayesmlp.features.cells import SPACES, WORDS
from bayesmlp.features.codings import Category, TableWarning
from bayesmlp.labels import from_json_labels, quote, quote_some, to_json_labels
from bayesmlp.limits import check_size

_PLAIN = ("boolean", "integer", "floating", "mixed-integer-float")


@dataclass(frozen=True)
class Classification(Family):
    """Class labels. The model sees their positions in `classes`."""

    classes: np.ndarray

    task = "classification"
    labelled = True
    likelihoods: ClassVar[tuple[str, ...]] = ("categorical",)

    @classmethod
    def learn(cls, y: Any, transform: str | None = None, standardize: bool = True) -> Self:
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
        return cls(target_names(y, 1), classes)

    @staticmethod
    def _refuse_quantities(labels: np.ndarray) -> None:
        if (labels % 1).any():
            raise ValueError(
                "Unknown label type: continuous. For quantities, use BayesianMLPRegressor."
            )

    def doubts(self, y: Any, columns: list) -> list[str]:
        alone = self.classes[np.bincount(self.encode(y)[0]) == 1].tolist()
        if alone:
            message = (
                f"Only one row has the class {quote_some(alone)}, so little can be learned of it."
            )
            warnings.warn(message, TableWarning, stacklevel=2)
        return []

    @staticmethod
    def _labels(y: Any) -> np.ndarray:
        labels = present(y)
        if labels.dtype == object and pd.api.types.infer_dtype(labels.ravel()) in _PLAIN:
            return np.array(labels.tolist())
        return labels

    def encode(self, y: Any) -> tuple[np.ndarray, np.ndarray]:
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

    def meaning(self, standardized: bool) -> str:
        return ", where f(x) gives the class probabilities"

    def to_state(self) -> dict[str, Any]:
        return super().to_state() | {"classes": to_json_labels(self.classes)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return super().from_state(state | {"classes": from_json_labels(state["classes"])})

    def means(self, predictor: Any, draws: np.ndarray, data: Mapping) -> np.ndarray:
        return predictor.mean(draws, data)

    def uncertainty(self, predictor: Any, draws: np.ndarray, data: Mapping) -> tuple:
        p = predictor.mean(draws, data)
        noise = special.entr(p).sum(axis=-1).mean(axis=0)
        return noise, np.maximum(special.entr(p.mean(axis=0)).sum(axis=-1) - noise, 0)

    @classmethod
    def baselines(cls, candidates: Collection[Any], seed: int) -> dict[str, Any]:
        from bayesmlp.evaluation.baselines import classification_baselines

        return classification_baselines(random_state=seed)

    @classmethod
    def scores(cls, model: Any, X: Any, y: Any, y_train: Any) -> dict[str, float]:
        from bayesmlp.evaluation.metrics import classification_scores

        return classification_scores(y, model.predict_proba(X), model.classes_)

    @classmethod
    def shown(cls, scores: Collection[str]) -> list[str]:
        return ["log_loss", "accuracy", "f_measure", "auc"]

    def report_parts(self) -> Any:
        from bayesmlp.evaluation.report.classification import ClassificationParts

        return ClassificationParts(self.classes)

    @classmethod
    def from_table(cls, y: pd.DataFrame) -> pd.Series:
        if y.shape[1] > 1:
            raise ValueError("Classification takes one target. Fit a model for each.")
        labels = pd.Series(y.iloc[:, 0].tolist(), index=y.index, name=y.columns[0])
        if labels.dtype.kind == "f":
            return labels.astype(np.int64 if (labels % 1 == 0).all() else WORDS)
        if alike := Category(labels.unique().tolist()).lookalikes():
            raise ValueError(
                f"The target {quote(labels.name)} holds {quote_some(alike)}, which look like one "
                "class. Spell them alike, or more differently."
            )
        return labels

    def like_training(self, y: pd.DataFrame) -> pd.Series:
        codes, values = pd.factorize(y.iloc[:, 0])
        found = Category(self.classes.tolist()).find(values.tolist())
        if (found < 0).any():
            raise ValueError(
                f"The target {quote(y.columns[0])} holds {quote_some(values[found < 0])}, but the "
                f"model's classes are {quote_some(self.classes.tolist())}. Leave such rows out."
            )
        return pd.Series(self.classes[found[codes]], index=y.index, name=y.columns[0])

    def prediction_table(self, model: Any, X: pd.DataFrame, prob: float | None) -> pd.DataFrame:
        if prob is not None:
            raise ValueError(
                "--prob sets a regression's intervals, and this model is a classifier."
            )
        probabilities = model.predict_proba(X)
        names = [f"probability_{label}" for label in self.classes]
        table = pd.DataFrame(probabilities, index=X.index, columns=names)
        table.insert(0, "prediction", self.classes[probabilities.argmax(axis=1)])
        return table


def _spaced(label: Any) -> Any:
    return label.translate(SPACES).strip() if isinstance(label, str) else label
