"""Outcomes that count something."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from bayesmlp.families.base import target_names
from bayesmlp.families.regression import Regression, numbers
from bayesmlp.labels import quote, refuse


@dataclass(frozen=True)
class Counts(Regression):
    """Whole numbers from 0, which the model sees as they are."""

    task = "counts"
    likelihoods = ("poisson", "negative_binomial")
    settings: ClassVar[dict[str, Any]] = {}

    @classmethod
    def learn(cls, y: Any, transform: str | None = None, standardize: bool = True) -> Self:
        values = numbers(y)
        if transform or values[0].size > 1:
            raise ValueError("A model of counts takes one target, and no target_transform.")
        (name,) = target_names(y, 1)
        fault = f"The count {quote(name)} is negative or not a whole number"
        refuse(
            y, (values < 0) | (values % 1 != 0), fault, "For a rate, give its count and exposure"
        )
        return cls([name], np.zeros(()), np.ones(()), log=False, positive=False)

    def encode(self, y: Any) -> tuple[np.ndarray, np.ndarray]:
        values = self.read(y)
        possible = (values >= 0) & (values % 1 == 0)
        return np.where(possible, values, 0).astype(np.int64), np.where(possible, 0.0, -np.inf)

    def adapt(self, y: Any, tables: list[np.ndarray]) -> tuple[Self, int, list[str]]:
        return self, 0, []

    def doubts(self, y: Any, columns: list) -> list[str]:
        return []

    def meaning(self, standardized: bool) -> str:
        return ", with a log link"

    def quantiles(
        self, predictor: Any, draws: np.ndarray, data: Mapping, tails: np.ndarray
    ) -> np.ndarray:
        try:
            return predictor.whole_quantiles(draws, data, tails)
        except NotImplementedError:  # an edited file's distribution may have no logcdf
            return super().quantiles(predictor, draws, data, tails)

    def uncertainty(self, predictor: Any, draws: np.ndarray, data: Mapping) -> tuple:
        means = predictor.mean(draws, data)
        if predictor.distribution not in ("poisson", "negative_binomial"):
            return super().uncertainty(predictor, draws, data)
        p = 1 if predictor.distribution == "poisson" else predictor.parameters(draws, data)[1]
        return (means / p).mean(axis=0), means.var(axis=0)

    @classmethod
    def baselines(cls, candidates: Collection[Any], seed: int) -> dict[str, Any]:
        from bayesmlp.evaluation.baselines.classical import count_baselines

        return count_baselines()

    @classmethod
    def scores(cls, model: Any, X: Any, y: Any, y_train: Any) -> dict[str, float]:
        from bayesmlp.evaluation.outcome_metrics import poisson_deviance

        deviance = poisson_deviance(y, model.predict(X))
        return {"deviance": deviance} | super().scores(model, X, y, y_train)

    @classmethod
    def shown(cls, scores: Collection[str]) -> list[str]:
        return ["deviance", "rmse", "log_density", "coverage"]

    def report_parts(self) -> Any:
        from bayesmlp.evaluation.report.regression import CountParts

        return CountParts()
