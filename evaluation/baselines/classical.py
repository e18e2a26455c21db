"""The classical models of counts, ordered classes and survival times, from statsmodels."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import optimize, special, stats
from sklearn.base import ClassifierMixin

from bayesmlp.evaluation.baselines.base import Baseline, centre_and_scale
from bayesmlp.evaluation.outcome_metrics import aalen_johansen, at_risk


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


class GLM(Classical):
    """Its intervals and densities are those of a SciPy distribution."""

    _distribution: Callable[[np.ndarray], Any]

    def _fit_glm(self, Z: np.ndarray, y: np.ndarray, family: Any, **options: Any) -> np.ndarray:
        """Keep the coefficients, and return the fitted means."""
        from statsmodels.genmod import generalized_linear_model

        design = np.column_stack([np.ones(len(y)), Z])
        result = generalized_linear_model.GLM(y, design, family, **options).fit()
        self.intercept_, self.slopes_ = result.params[0], result.params[1:]
        return result.mu

    def predict_interval(self, X: np.ndarray, prob: float = 0.9) -> np.ndarray:
        return np.column_stack(self._distribution(X).interval(prob))

    def log_predictive_density(self, X: np.ndarray, y: ArrayLike) -> np.ndarray:
        return self._distribution(X).logpmf(np.ravel(y))


class CountGLM(GLM):
    """A "poisson" or "negative_binomial" GLM, or the "mean" rate. X ends in the exposure."""

    takes = "exposure"

    def fit(self, X: np.ndarray, y: ArrayLike) -> Self:
        from statsmodels.genmod import families

        y = np.ravel(y).astype(float)
        with self._fitting(X[:, :-1], len(y)) as Z:
            mean, self.size_ = self._fit_glm(Z, y, families.Poisson(), exposure=X[:, -1]), 1e8

            def loss(log_size: float) -> float:
                size = np.exp(log_size)
                return -stats.nbinom.logpmf(y, size, 1 / (1 + mean / size)).sum()

            for _ in range(0 if self.method == "poisson" else 3):  # as MASS's glm.nb alternates
                self.size_ = np.exp(optimize.minimize_scalar(loss, bounds=(-5, 12)).x)
                family = families.NegativeBinomial(alpha=1 / self.size_)
                mean = self._fit_glm(Z, y, family, exposure=X[:, -1])
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return X[:, -1] * np.exp(self.intercept_ + self._linear(X[:, :-1]))

    def _distribution(self, X: np.ndarray) -> Any:
        return stats.nbinom(self.size_, 1 / (1 + np.maximum(self.predict(X), 1e-7) / self.size_))


class ZeroInflatedGLM(CountGLM):
    """The same with a constant share of extra zeros. It starts from the plain fit."""

    def fit(self, X: np.ndarray, y: ArrayLike) -> Self:
        super().fit(X, y)
        Z, slopes = self._scaled(X[:, :-1]) @ self.axes_, len(self.slopes_)

        def loss(values: np.ndarray) -> float:
            self.intercept_, self.zeros_ = values[0], special.expit(values[1])
            self.slopes_ = values[2 : 2 + slopes]
            self.size_ = np.exp(min(values[-1], 12)) if self.method != "poisson" else 1e8
            return -self._log_density(X[:, -1] * np.exp(values[0] + Z @ self.slopes_), y).mean()

        start = np.r_[self.intercept_, -1.5, self.slopes_, min(np.log(self.size_), 4)]
        with np.errstate(all="ignore"):
            loss(optimize.minimize(loss, start, jac="3-point").x)
        self.range_ = (Z @ self.slopes_).min() - 1, (Z @ self.slopes_).max() + 1
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return (1 - self.zeros_) * super().predict(X)

    def _counts(self, mean: np.ndarray) -> Any:
        if self.method == "poisson":
            return stats.poisson(mean)
        return stats.nbinom(self.size_, 1 / (1 + np.maximum(mean, 1e-7) / self.size_))

    def _log_density(self, mean: np.ndarray, y: ArrayLike) -> np.ndarray:
        counted = np.log1p(-self.zeros_) + self._counts(mean).logpmf(np.ravel(y))
        return np.where(np.ravel(y) == 0, np.logaddexp(np.log(self.zeros_), counted), counted)

    def predict_interval(self, X: np.ndarray, prob: float = 0.9) -> np.ndarray:
        tails = (np.array([[1 - prob], [1 + prob]]) / 2 - self.zeros_) / (1 - self.zeros_)
        return self._counts(super().predict(X)).ppf(np.maximum(tails, 0)).clip(0).T

    def log_predictive_density(self, X: np.ndarray, y: ArrayLike) -> np.ndarray:
        return self._log_density(super().predict(X), y)


class BinomialGLM(GLM):
    """Logistic regression of successes, or the "mean" share. X and y end in the trials."""

    takes = "trials"

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        from statsmodels.genmod import families

        successes, trials = y.T
        with self._fitting(X[:, :-1], trials.sum()) as Z:
            self._fit_glm(Z, np.column_stack([successes, trials - successes]), families.Binomial())
        return self

    def _distribution(self, X: np.ndarray) -> Any:
        return stats.binom(
            X[:, -1].astype(int), special.expit(self.intercept_ + self._linear(X[:, :-1]))
        )

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self._distribution(X).mean()


def count_baselines(extra_zeros: bool = False) -> dict[str, CountGLM]:
    """The baselines of counts, unfitted, by name."""
    methods = {
        "overall rate": "mean",
        "Poisson GLM": "poisson",
        "negative binomial GLM": "negative_binomial",
    }
    found = {name: CountGLM(method) for name, method in methods.items()}
    inflated = list(methods)[1:] if extra_zeros else []
    return found | {f"zero-inflated {name}": ZeroInflatedGLM(methods[name]) for name in inflated}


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
    """Cox's model with Breslow's baseline, or with "mean" one curve for all rows.

    y holds the time, the event and the entry. Each of several causes gets a model of its own.
    """

    def fit(self, X: ArrayLike, y: np.ndarray) -> Self:
        from statsmodels.duration.hazard_regression import PHReg

        time, event, entry = y.T
        # statsmodels counts a row as at risk at its very entry.
        since = np.nextafter(entry, np.inf) if entry.any() else None
        with self._fitting(X, np.sum(event == 1)) as Z:
            self.y_, self.slopes_ = y, np.zeros(Z.shape[1])
            if Z.size:
                model = PHReg(time, Z, event == 1, since, ties="efron")
                self.slopes_ = model.fit(method="lbfgs", disp=False).params
        self.hazards_ = np.exp(self._linear(X))
        self.rivals_ = [
            Cox(self.method).fit(X, np.column_stack([time, event == cause, entry]))
            for cause in np.unique(event[event > 1])
        ]
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        if not self.rivals_:
            return self._linear(X)
        return self.incidence(X, np.linspace(0, np.quantile(self.y_[:, 0], 0.9), 12)).mean(axis=1)

    def _jumps(self, X: ArrayLike, moments: np.ndarray) -> np.ndarray:
        """Of each row's cumulative hazard, at the times of events: (rows, moments)."""
        time, event, _ = self.y_.T
        events = np.bincount(moments.searchsorted(time[event == 1]), minlength=len(moments))
        jumps = events / at_risk(self.y_, moments, weights=self.hazards_)
        return np.exp(self._linear(X))[:, None] * jumps

    def incidence(self, X: ArrayLike, times: np.ndarray) -> np.ndarray:
        """The probability of the event by each time: (rows, times)."""
        X, moments = np.asarray(X), np.unique(self.y_[self.y_[:, 1] > 0, 0])
        if self.method == "mean":
            return np.tile(aalen_johansen(self.y_, times), (len(X), 1))
        found = []
        for part in np.array_split(X, 1 + len(X) * len(moments) // 5_000_000):
            own = self._jumps(part, moments)
            total = own + sum(rival._jumps(part, moments) for rival in self.rivals_)
            ended = -np.diff(np.exp(-total.cumsum(axis=1)), prepend=1)
            found.append(ended * own / total @ (moments[:, None] <= times))
        return np.concatenate(found)

    def predict_incidence(self, X: ArrayLike, times: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame({"mean": self.incidence(X, times).ravel()})
