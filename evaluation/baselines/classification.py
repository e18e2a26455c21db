"""Baselines for classes."""

from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression

from bayesmlp.evaluation.baselines.base import (
    NONLINEAR,
    TREES,
    Baseline,
    fit_nonlinear,
    fixed_budget,
)


def _class_shares(X: np.ndarray, y: np.ndarray, seed: int) -> list[BaseEstimator]:
    return [DummyClassifier().fit(X, y)]


def _penalty(alpha: float) -> dict[str, float]:
    """scikit-learn 1.10 replaces C with its inverse, alpha."""
    return {"alpha": alpha} if "alpha" in LogisticRegression().get_params() else {"C": 1 / alpha}


def _logistic(X: np.ndarray, y: np.ndarray, seed: int) -> list[BaseEstimator]:
    """Logistic regression, with the L2 penalty that has the best cross-validated log loss."""
    n, p = X.shape
    penalties = X.size * np.logspace(0, -7, 15)
    # An L2 penalty sees a wide table only through its row space, where the search is quick.
    Z = np.linalg.qr(X.T, mode="r").T if p > n else X
    shuffled = np.random.default_rng(seed).permutation(n)
    fold = np.empty(n, dtype=int)
    fold[shuffled[np.argsort(y[shuffled], kind="stable")]] = np.arange(n) % 5
    fold[np.bincount(y)[y] == 1] = -1  # a class of one row always trains
    loss = np.zeros(len(penalties))
    for held_out in (fold == number for number in np.unique(fold[fold >= 0])):
        model = LogisticRegression(warm_start=True)
        for i, alpha in enumerate(penalties):
            model.set_params(**_penalty(alpha)).fit(Z[~held_out], y[~held_out])
            given = model.predict_proba(Z[held_out])[np.arange(held_out.sum()), y[held_out]]
            loss[i] -= np.log(np.maximum(given, 1e-15)).sum()
    return [LogisticRegression(max_iter=1000, **_penalty(penalties[loss.argmin()])).fit(X, y)]


_LINEAR = {"shares": _class_shares, "logistic": _logistic}


class BaselineClassifier(ClassifierMixin, Baseline):
    """One of "shares", "logistic", "default_network", "network", "bagging", "forest"
    and "boosting".

    `scaling` is as in `BaselineRegressor`.
    """

    def __init__(
        self, method: str = "logistic", *, scaling: str = "standard", random_state: int = 0
    ) -> None:
        self.method = method
        self.scaling = scaling
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to `X`, (n, d), and the labels `y`, (n,)."""
        Z = self._learn_scaling(X, _LINEAR)
        self.classes_, codes = np.unique(np.ravel(y), return_inverse=True)
        with fixed_budget():
            fit = _LINEAR.get(self.method, partial(fit_nonlinear, self.method, classes=True))
            self.models_ = fit(Z, codes, self.random_state)
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """The probability of each of `classes_`, (n, k)."""
        Z = self._scaled(X)
        total = np.zeros((len(Z), len(self.classes_)))
        for model in self.models_:  # a bootstrap sample may have lacked a class
            total[:, model.classes_] += model.predict_proba(Z) if len(model.classes_) > 1 else 1.0
        if self.method == "forest":  # one more vote, shared out, so that no class is impossible
            return (TREES * total + 1 / len(self.classes_)) / (TREES + 1)
        return total / len(self.models_)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The most probable class, (n,)."""
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


def classification_baselines(*, random_state: int = 0) -> dict[str, BaselineClassifier]:
    """Every classification baseline, unfitted, by name."""
    recipes = {
        "class shares": ("shares", "standard"),
        "logistic regression (centred)": ("logistic", "common"),
        "logistic regression (standardised)": ("logistic", "standard"),
        **NONLINEAR,
    }
    return {
        name: BaselineClassifier(method, scaling=scaling, random_state=random_state)
        for name, (method, scaling) in recipes.items()
    }
