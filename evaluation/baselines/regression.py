"""Baselines for numeric targets."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LassoCV, RidgeCV
from sklearn.model_selection import KFold
from sklearn.utils.metaestimators import available_if

from bayesmlp.evaluation.baselines.base import (
    NONLINEAR,
    Baseline,
    centre_and_scale,
    fit_nonlinear,
    fixed_budget,
)
from bayesmlp.evaluation.censoring import split_limits

# The models to average for one target, and their mean squared error on rows that they did not see
Fitted = tuple[list[BaseEstimator], float]


def _training_mean(X: np.ndarray, y: np.ndarray, seed: int) -> Fitted:
    return [DummyRegressor().fit(X, y)], float(y.var(ddof=1) * (1 + 1 / len(y)))


def _ridge(X: np.ndarray, y: np.ndarray, seed: int) -> Fitted:
    # X.size is the sum of the eigenvalues of XᵀX, so the grid suits a table of any shape.
    model = RidgeCV(alphas=X.size * np.logspace(-10, 2, 49)).fit(X, y)
    return [model], float(-model.best_score_)


def _lasso(X: np.ndarray, y: np.ndarray, seed: int) -> Fitted:
    n, p = X.shape
    folds = KFold(min(10, n), shuffle=True, random_state=seed)
    # On a wide table the smallest penalties only interpolate, and take nearly all of the time.
    model = LassoCV(alphas=40, eps=5e-3 if p >= n else 1e-4, tol=1e-3, cv=folds).fit(X, y)
    return [model], float(model.mse_path_.mean(axis=1).min())


_LINEAR = {"mean": _training_mean, "ridge": _ridge, "lasso": _lasso}


def _knows_its_error(baseline: "BaselineRegressor") -> bool:
    return baseline.method in _LINEAR


class BaselineRegressor(RegressorMixin, Baseline):
    """One of "mean", "ridge", "lasso", "default_network", "network", "bagging", "forest"
    and "boosting".

    `scaling` is "standard", "common" (centred, with one scale for all columns) or "none", which
    leaves the target unscaled too. The first three methods also give Normal intervals and
    densities, whose variance is their validation error within the training rows. Each output
    is fitted alone.
    """

    def __init__(
        self,
        method: str = "ridge",
        *,
        scaling: str = "standard",
        target_transform: str | None = None,
        random_state: int = 0,
    ) -> None:
        self.method = method
        self.scaling = scaling
        self.target_transform = target_transform
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to `X`, (n, d), and `y`, (n,) or (n, p)."""
        if self.target_transform not in (None, "log"):
            raise ValueError(f"target_transform is {self.target_transform!r}. Use None or 'log'.")
        if self.target_transform == "log" and np.min(np.asarray(y, dtype=float)) <= 0:
            raise ValueError("target_transform='log' needs a target that is above 0 in every row.")
        Z, targets = self._learn_scaling(X, _LINEAR), self._transformed(y)
        self.output_shape_ = np.shape(y)[1:]
        self.y_centre_, self.y_scale_ = centre_and_scale(
            targets, "none" if self.scaling == "none" else "standard"
        )
        self.models_, variances = [], []
        for target in ((targets - self.y_centre_) / self.y_scale_).T:
            with fixed_budget():
                if self.method in _LINEAR:
                    models, variance = _LINEAR[self.method](Z, target, self.random_state)
                else:
                    models = fit_nonlinear(self.method, Z, target, self.random_state, classes=False)
                    variance = float(np.mean((_average(models, Z) - target) ** 2))
            self.models_.append(models)
            variances.append(max(variance, 1e-24))
        self.sd_ = np.sqrt(variances) * self.y_scale_
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The predictive mean, (n,) or (n, p)."""
        mean = self._location(X)
        if self.target_transform == "log":
            mean = np.exp(mean + self.sd_**2 / 2)
        return mean.reshape(-1, *self.output_shape_)

    @available_if(_knows_its_error)
    def predict_interval(self, X: ArrayLike, prob: float = 0.9) -> np.ndarray:
        """Equal-tailed intervals, (n, 2) or (n, p, 2)."""
        ends = np.stack(stats.norm.interval(prob, self._location(X), self.sd_), axis=-1)
        if self.target_transform == "log":
            ends = np.exp(ends)
        return ends.reshape(-1, *self.output_shape_, 2)

    @available_if(_knows_its_error)
    def log_predictive_density(self, X: ArrayLike, y: ArrayLike) -> np.ndarray:
        """The log density of each row's target, in the target's own units, (n,).

        A cell such as "<0.05" gets the probability of lying beyond its limit.
        """
        values, sides = split_limits(y)
        targets = self._transformed(values)
        normal = stats.norm(self._location(X), self.sd_)
        density = normal.logpdf(targets)
        if self.target_transform == "log":
            density -= targets  # the Jacobian, 1 / y
        sides = sides.reshape(targets.shape)
        beyond = np.where(sides < 0, normal.logcdf(targets), normal.logsf(targets))
        return np.where(sides, beyond, density).sum(axis=1)

    def _transformed(self, y: ArrayLike) -> np.ndarray:
        targets = np.asarray(y, dtype=float)
        targets = targets.reshape(len(targets), -1)
        return np.log(targets) if self.target_transform == "log" else targets

    def _location(self, X: ArrayLike) -> np.ndarray:
        Z = self._scaled(X)
        scaled = np.column_stack([_average(models, Z) for models in self.models_])
        return self.y_centre_ + self.y_scale_ * scaled


def _average(models: list[BaseEstimator], Z: np.ndarray) -> np.ndarray:
    return np.mean([model.predict(Z) for model in models], axis=0)


def regression_baselines(
    *, target_transform: str | None = None, random_state: int = 0
) -> dict[str, BaselineRegressor]:
    """Every regression baseline, unfitted, by name."""
    recipes = {
        "training mean": ("mean", "standard"),
        "ridge (centred)": ("ridge", "common"),
        "ridge (standardised)": ("ridge", "standard"),
        "lasso (centred)": ("lasso", "common"),
        "lasso (standardised)": ("lasso", "standard"),
        **NONLINEAR,
    }
    return {
        name: BaselineRegressor(
            method, scaling=scaling, target_transform=target_transform, random_state=random_state
        )
        for name, (method, scaling) in recipes.items()
    }
