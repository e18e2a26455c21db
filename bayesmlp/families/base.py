"""What estimators, commands, `evaluate` and the report ask of a kind of outcome."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from bayesmlp.evaluation.arguments import unmasked
from bayesmlp.labels import from_json_labels, refuse, to_json_labels

FAMILIES: dict[str, type["Family"]] = {}
"""Every family by its `task`. Defining one lists it here."""


@dataclass(frozen=True)
class Family(ABC):
    """A kind of outcome. An instance holds what was learned of one training target."""

    names: list

    task: ClassVar[str]
    """Its name on the command line and in saved files, and that of its shipped model file."""
    labelled: ClassVar[bool] = False
    """Whether its values are labels: files keep their spelling, and folds are stratified."""
    likelihoods: ClassVar[tuple[str, ...]] = ()
    """The values of `likelihood` that ask for it, among an estimator's families."""
    settings: ClassVar[dict[str, Any]] = {}
    """What `choose_settings` must be told of it."""

    def __init_subclass__(cls) -> None:
        FAMILIES[cls.task] = cls

    @classmethod
    def model_path(cls) -> Path:
        """The model file that applies unless the user gives one."""
        return Path(__file__).parents[1] / "models" / f"{cls.task}.py"

    # The target, between the user's units or labels and the numbers that a model sees

    @classmethod
    @abstractmethod
    def learn(cls, y: Any, transform: str | None = None, standardize: bool = True) -> Self:
        """Check a training target, and learn how to encode it."""

    @abstractmethod
    def encode(self, y: Any) -> tuple[np.ndarray, np.ndarray]:
        """The model's values, and for each row the log Jacobian: −∞ if y cannot occur."""

    @abstractmethod
    def decode(self, values: np.ndarray) -> np.ndarray:
        """The model's values, with the outputs last, as the user knows them."""

    def adapt(self, y: Any, tables: list[np.ndarray]) -> tuple[Self, int, list[str]]:
        """The encoding that suits y best, which of the scaled `tables` does, and notes on that."""
        return self, 0, []

    def extras(self, y: Any) -> dict[str, np.ndarray]:
        """What else y says of each row. A model file asks for each by naming it as an argument."""
        return {}

    def observed(self, rows: Any) -> Any:
        """The targets of some `Rows`, as the user would give them."""
        return self.decode(rows.y)

    def doubts(self, y: Any, columns: list) -> list[str]:
        """Signs, in a training target and the features' names, that it is of another kind."""
        return []

    def as_numbers(self, values: np.ndarray) -> np.ndarray:
        """The same as `decode`, except that labels stay codes, which ArviZ needs."""
        return values if self.labelled else self.decode(values)

    @property
    @abstractmethod
    def outputs(self) -> list | None:
        """The labels of a prediction's last axis, if it has one."""

    @property
    def levels(self) -> int | None:
        """How many codes the model's y takes, if it is predicted as their probabilities."""
        return None

    @abstractmethod
    def meaning(self, standardized: bool) -> str:
        """A clause for the formulas, on what the model's y stands for."""

    def to_state(self) -> dict[str, Any]:
        """Plain values for JSON."""
        state = {field.name: getattr(self, field.name) for field in fields(self)}
        return state | {"names": to_json_labels(self.names)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        state = {name: np.array(v) if isinstance(v, list) else v for name, v in state.items()}
        return cls(**state | {"names": list(from_json_labels(state["names"]))})

    # Predictions, from a `Predictor`, its draws, and the data of some rows

    @abstractmethod
    def means(self, predictor: Any, draws: np.ndarray, data: Mapping) -> np.ndarray:
        """What is predicted, under each draw: (draws, rows, ...)."""

    @abstractmethod
    def uncertainty(self, predictor: Any, draws: np.ndarray, data: Mapping) -> tuple:
        """The noise's part of each row's uncertainty, and the model's."""

    def summary(self, predictor: Any) -> Any:
        """The graph of what is predicted, unless that is y's mean or the class probabilities."""
        return None

    def quantiles(
        self, predictor: Any, draws: np.ndarray, data: Mapping, tails: np.ndarray
    ) -> np.ndarray:
        """Predictive quantiles, with `tails` on the last axis."""
        values = np.moveaxis(predictor.spread(draws, data), 0, -1).copy()
        values.sort()  # faster than the partitions that np.quantile would make
        tails = tails + 1e-12 * np.sign(tails - 0.5)  # so that rounding cannot break a tie
        at = np.clip(np.round(tails * values.shape[-1] - 0.5), 0, values.shape[-1] - 1)
        return np.stack([self.decode(values[..., int(i)]) for i in at], axis=-1).astype(float)

    def stretch(self, means: np.ndarray) -> np.ndarray:
        """How far `means` move when the mean of the model's y moves by 1."""
        return np.ones_like(means)

    def hints(self, posterior: Any) -> list[str]:
        """Signs, in the training rows, that another model would suit them better."""
        return []

    # Cross-validation and the report

    @classmethod
    @abstractmethod
    def baselines(cls, candidates: Collection[Any], seed: int) -> dict[str, Any]:
        """The `Baseline`s, by name, that these estimators have to beat."""

    @classmethod
    def for_baselines(cls, y: Any) -> Any:
        """A target in the form that those take."""
        return y

    @classmethod
    @abstractmethod
    def scores(cls, model: Any, X: Any, y: Any, y_train: Any) -> dict[str, float]:
        """Every score that a fitted model allows on the rows X and y."""

    @classmethod
    @abstractmethod
    def shown(cls, scores: Collection[str]) -> list[str]:
        """The scores to print. The first is the loss by which a verdict goes."""

    @abstractmethod
    def report_parts(self) -> Any:
        """The report's `Parts` that suit this outcome."""

    # The command line

    @classmethod
    @abstractmethod
    def from_table(cls, y: pd.DataFrame) -> Any:
        """A file's target columns as a training target."""

    def like_training(self, y: pd.DataFrame) -> Any:
        """The same for the targets of new rows."""
        return self.from_table(y)

    @abstractmethod
    def prediction_table(self, model: Any, X: pd.DataFrame, prob: float | None) -> pd.DataFrame:
        """What `bayesmlp predict` writes."""


def target_names(y: Any, count: int) -> list:
    """The names of y's `count` columns."""
    if isinstance(y, pd.DataFrame):
        if y.columns.has_duplicates:
            raise ValueError("The targets' names are repeated. Give each its own.")
        return y.columns.tolist()
    if isinstance(y, pd.Series) and y.name is not None:
        return [y.name]
    return ["y"] if count == 1 else [f"y{i}" for i in range(count)]


def present(y: Any) -> np.ndarray:
    """y as an array, in which nothing is missing."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if hasattr(y, "toarray"):
        raise ValueError("The target is a sparse matrix. Pass y.toarray().")
    y = unmasked(y)
    values = np.asarray(y)
    as_given = np.array(y, dtype=object) if isinstance(y, list | tuple) else values
    if values.dtype.kind == "U" and not all(isinstance(label, str) for label in as_given.flat):
        values = as_given  # or NaN would become the word "nan"
    if not values.ndim:
        raise ValueError("The target needs one value for each row. Pass the column, not its name.")
    refuse(y, pd.isna(values), "The target is missing (NaN or masked)", "Leave those rows out")
    return values


def family_named(likelihood: Any, model_file: Any) -> type[Family] | None:
    """The family that a likelihood asks for, or that a model file's `TASK` names."""
    for family in FAMILIES.values():
        if isinstance(likelihood, str) and likelihood in family.likelihoods:
            return family
    if isinstance(model_file, str | os.PathLike) and Path(model_file).expanduser().is_file():
        text = Path(model_file).expanduser().read_bytes().replace(b"\0", b"")  # UTF-16 too
        if found := re.search(rb"""(?m)^TASK *= *["'](\w+)""", text):
            return FAMILIES.get(found[1].decode())
    return None
