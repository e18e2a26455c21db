"""The classical models of counts, ordered classes and survival times, from statsmodels."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import optimize, stats
from sklearn.base import ClassifierMixin

from bayesmlp.evaluation.baselines.base import Baseline, centre_and_scale
from bayesmlp.evaluation.outcome_metrics import kaplan_meier


class Classical(Baseline):
    """Maximum likelihood on the table's principal components, or with "mean" on none of them.

    All components are used, which gives the usual fit, unless that leaves under 5 rows for each.
    """

    scaling = "standard"

    def __init__(self, method: str = "classical") -> None:
        self.method = method

    @contextmanager
    def _fitting(self, X: ArrayLike, rows: float) -> Iterator[np.ndarray]:
        self.centre_, self.scale_ = centre_and_scale(np.asarray(X, dtype=float), "standard")
        scaled = self._scaled(X)
        _, sizes, axes = np.linalg.svd(scaled / len(scaled) ** 0.5, full_matrices=False)
        count = 0 if self.method == "mean" else min(np.sum(sizes > 1e-6), max(1, int(rows // 5)))
        self.axes_ = axes[:count].T / sizes[:count]
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            yield scaled @ self.axes_
        fitted = scaled @ self.axes_ @ self.slopes_
        self.range_ = max(fitted.min() - 1, -30), min(fitted.max() + 1, 30)

    def _linear(self, X: ArrayLike) -> np.ndarray:
        """The linear predictor, kept near its training range."""
        return np.clip(self._scaled(X) @ self.axes_ @ self.slopes_, *self.range_)


class CountGLM(Classical):
    """A "poisson" or "negative_binomial" GLM, or the "mean" rate. X ends in the exposure."""

    takes_exposure = True

    def fit(self, X: np.ndarray, y: ArrayLike) -> Self:
        from statsmodels.genmod import families, generalized_linear_model

        y = np.ravel(y).astype(float)
        with self._fitting(X[:, :-1], len(y)) as Z:

            def glm(family: Any) -> Any:
                design = np.column_stack([np.ones(len(y)), Z])
                return generalized_linear_model.GLM(y, design, family, exposure=X[:, -1]).fit()

            result, self.size_ = glm(families.Poisson()), 1e8
            for _ in range(0 if self.method == "poisson" else 3):  # as MASS's glm.nb alternates

                def loss(log_size: float, mean: np.ndarray = result.mu) -> float:
                    return -stats.nbinom.logpmf(
                        y, np.exp(log_size), 1 / (1 + mean / np.exp(log_size))
                    ).sum()

                self.size_ = np.exp(optimize.minimize_scalar(loss, bounds=(-5, 12)).x)
                result = glm(families.NegativeBinomial(alpha=1 / self.size_))
            self.intercept_, self.slopes_ = result.params[0], result.params[1:]
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return X[:, -1] * np.exp(self.intercept_ + self._linear(X[:, :-1]))

    def _distribution(self, X: np.ndarray) -> Any:
        return stats.nbinom(self.size_, 1 / (1 + np.maximum(self.predict(X), 1e-7) / self.size_))

    def predict_interval(self, X: np.ndarray, prob: float = 0.9) -> np.ndarray:
        return np.column_stack(self._distribution(X).interval(prob))

    def log_predictive_density(self, X: np.ndarray, y: ArrayLike) -> np.ndarray:
        return self._distribution(X).logpmf(np.ravel(y))


def count_baselines() -> dict[str, CountGLM]:
    """The baselines of counts, unfitted, by name."""
    methods = {
        "overall rate": "mean",
        "Poisson GLM": "poisson",
        "negative binomial GLM": "negative_binomial",
    }
    return {name: CountGLM(method) for name, method in methods.items()}


class ProportionalOdds(ClassifierMixin, Classical):
    """The cumulative logit model, of numbers or of an ordered categorical."""

    def fit(self, X: ArrayLike, y: Any) -> Self:
        from statsmodels.miscmodels.ordinal_model import OrderedModel

        grades = pd.Categorical(y).remove_unused_categories()
        self.classes_ = np.asarray(grades.categories)
        with self._fitting(X, len(grades)) as Z:
            model = OrderedModel(grades.codes, Z, distr="logit")
            found = model.fit(method="bfgs", maxiter=300, disp=False, skip_hessian=True).params
            self.slopes_, self.cuts_ = found[: Z.shape[1]], model.transform_threshold_params(found)
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        return np.diff(stats.logistic.cdf(self.cuts_ - self._linear(X)[:, None]), axis=1)

    def predict(self, X: ArrayLike) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


class Cox(Classical):
    """Cox's model with Breslow's baseline, or with "mean" the Kaplan-Meier curve. y is (n, 2)."""

    def fit(self, X: ArrayLike, y: np.ndarray) -> Self:
        from statsmodels.duration.hazard_regression import PHReg

        with self._fitting(X, y[:, 1].sum()) as Z:
            self.y_, self.slopes_ = y, np.zeros(0)
            if Z.size:
                model = PHReg(y[:, 0], Z, y[:, 1], ties="efron")
                self.slopes_ = model.fit(method="lbfgs", disp=False).params
        self.hazards_ = np.exp(self._linear(X))
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        return self._linear(X)

    def predict_survival(self, X: ArrayLike, times: np.ndarray) -> pd.DataFrame:
        ratios, time = np.exp(self._linear(X))[:, None], self.y_[:, 0]
        if self.method == "mean":
            return pd.DataFrame({"mean": (kaplan_meier(self.y_, times) ** ratios).ravel()})
        order = np.argsort(time)
        at_risk = self.hazards_[order][::-1].cumsum()[::-1][time[order].searchsorted(time)]
        cumulative = (time <= times[:, None]) @ (self.y_[:, 1] / at_risk)
        return pd.DataFrame({"mean": np.exp(-ratios * cumulative).ravel()})
