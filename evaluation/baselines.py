"""The simpler models that a Bayesian network has to beat.

They take a float array without missing values, learn their scaling and their penalties from
the training rows alone, and answer through the same methods as the Bayesian estimators.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.decomposition import PCA
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LassoCV, LogisticRegression, RidgeCV
from sklearn.model_selection import KFold
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.metaestimators import available_if

__all__ = [
    "BaselineClassifier",
    "BaselineRegressor",
    "classification_baselines",
    "regression_baselines",
]

HIDDEN_UNITS = 32
BAGGED_NETWORKS = 10

# A regression method fits one target. It returns the models to average, and the mean squared
# error of predictions for rows that they did not see, or None if it has no such rows.
Fitted = tuple[list[Any], float | None]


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


def _default_network(kind: Any, X: np.ndarray, seed: int) -> Any:
    epochs = int(np.clip(1_000_000 // len(X), 20, 500))
    return kind(hidden_layer_sizes=(HIDDEN_UNITS,), max_iter=epochs, random_state=seed)


def _network(kind: Any, X: np.ndarray, seed: int) -> Any:
    """A network with fixed weight decay."""
    network = _default_network(kind, X, seed).set_params(alpha=0.01)
    if X.shape[1] <= len(X):
        return network.set_params(learning_rate_init=0.003)
    # On a wide table most weights never meet the data, and their random start would ruin the
    # predictions. Decay takes them to 0 in the end; dropping them gets there at once.
    network.set_params(solver="lbfgs", alpha=1.0, max_iter=200)
    return make_pipeline(PCA(svd_solver="full"), network)


def _default_regression_network(X: np.ndarray, y: np.ndarray, seed: int) -> Fitted:
    return [_default_network(MLPRegressor, X, seed).fit(X, y)], None


def _one_regression_network(X: np.ndarray, y: np.ndarray, seed: int) -> Fitted:
    return [_network(MLPRegressor, X, seed).fit(X, y)], None


def _bag(kind: Any, X: np.ndarray, y: np.ndarray, seed: int) -> list[Any]:
    rng = np.random.default_rng(seed)
    return [
        _network(kind, X, int(rng.integers(2**31))).fit(X[rows], y[rows])
        for rows in rng.integers(len(y), size=(BAGGED_NETWORKS, len(y)))
    ]


def _bagged_regression_networks(X: np.ndarray, y: np.ndarray, seed: int) -> Fitted:
    return _bag(MLPRegressor, X, y, seed), None


def _class_shares(X: np.ndarray, y: np.ndarray, seed: int) -> list[Any]:
    return [DummyClassifier().fit(X, y)]


def _logistic(X: np.ndarray, y: np.ndarray, seed: int) -> list[Any]:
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
            model.set_params(alpha=alpha).fit(Z[~held_out], y[~held_out])
            given = model.predict_proba(Z[held_out])[np.arange(held_out.sum()), y[held_out]]
            loss[i] -= np.log(np.maximum(given, 1e-15)).sum()
    return [LogisticRegression(alpha=penalties[loss.argmin()], max_iter=1000).fit(X, y)]


def _default_classification_network(X: np.ndarray, y: np.ndarray, seed: int) -> list[Any]:
    return [_default_network(MLPClassifier, X, seed).fit(X, y)]


def _one_classification_network(X: np.ndarray, y: np.ndarray, seed: int) -> list[Any]:
    return [_network(MLPClassifier, X, seed).fit(X, y)]


def _bagged_classification_networks(X: np.ndarray, y: np.ndarray, seed: int) -> list[Any]:
    return _bag(MLPClassifier, X, y, seed)


_REGRESSION: dict[str, Callable[[np.ndarray, np.ndarray, int], Fitted]] = {
    "mean": _training_mean,
    "ridge": _ridge,
    "lasso": _lasso,
    "default_network": _default_regression_network,
    "network": _one_regression_network,
    "bagging": _bagged_regression_networks,
}
_CLASSIFICATION: dict[str, Callable[[np.ndarray, np.ndarray, int], list[Any]]] = {
    "shares": _class_shares,
    "logistic": _logistic,
    "default_network": _default_classification_network,
    "network": _one_classification_network,
    "bagging": _bagged_classification_networks,
}
_SCALINGS = ("standard", "common", "none")


def _centre_and_scale(values: np.ndarray, scaling: str) -> tuple[np.ndarray, np.ndarray]:
    if scaling == "none":
        return np.zeros(values.shape[1]), np.ones(values.shape[1])
    moments = StandardScaler().fit(values)
    if scaling == "common":
        return moments.mean_, np.full(values.shape[1], np.sqrt(moments.var_.mean()) or 1.0)
    return moments.mean_, moments.scale_


@contextmanager
def _fixed_budget() -> Iterator[None]:
    """The solvers' iteration limits are part of each baseline, so reaching one is no news."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield


class _Baseline(BaseEstimator):
    method: str
    scaling: str

    def _learn_scaling(self, X: ArrayLike, methods: dict[str, Any]) -> np.ndarray:
        for name, value, choices in [
            ("method", self.method, methods),
            ("scaling", self.scaling, _SCALINGS),
        ]:
            if value not in choices:
                raise ValueError(f"{name} is {value!r}. Choose from {', '.join(choices)}.")
        self.centre_, self.scale_ = _centre_and_scale(np.asarray(X, dtype=float), self.scaling)
        return self._scaled(X)

    def _scaled(self, X: ArrayLike) -> np.ndarray:
        return (np.asarray(X, dtype=float) - self.centre_) / self.scale_


def _knows_its_error(baseline: "BaselineRegressor") -> bool:
    return baseline.method in ("mean", "ridge", "lasso")


class BaselineRegressor(RegressorMixin, _Baseline):
    """One of "mean", "ridge", "lasso", "default_network", "network" and "bagging".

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
        Z, targets = self._learn_scaling(X, _REGRESSION), self._transformed(y)
        self.output_shape_ = np.shape(y)[1:]
        self.y_centre_, self.y_scale_ = _centre_and_scale(
            targets, "none" if self.scaling == "none" else "standard"
        )
        self.models_, variances = [], []
        for target in ((targets - self.y_centre_) / self.y_scale_).T:
            with _fixed_budget():
                models, variance = _REGRESSION[self.method](Z, target, self.random_state)
            if variance is None:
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
        """The log density of each row's target, in the target's own units, (n,)."""
        targets = self._transformed(y)
        density = stats.norm.logpdf(targets, self._location(X), self.sd_)
        if self.target_transform == "log":
            density -= targets  # the Jacobian, 1 / y
        return density.sum(axis=1)

    def _transformed(self, y: ArrayLike) -> np.ndarray:
        targets = np.asarray(y, dtype=float)
        targets = targets.reshape(len(targets), -1)
        return np.log(targets) if self.target_transform == "log" else targets

    def _location(self, X: ArrayLike) -> np.ndarray:
        Z = self._scaled(X)
        scaled = np.column_stack([_average(models, Z) for models in self.models_])
        return self.y_centre_ + self.y_scale_ * scaled


def _average(models: list[Any], Z: np.ndarray) -> np.ndarray:
    return np.mean([model.predict(Z) for model in models], axis=0)


class BaselineClassifier(ClassifierMixin, _Baseline):
    """One of "shares", "logistic", "default_network", "network" and "bagging".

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
        Z = self._learn_scaling(X, _CLASSIFICATION)
        self.classes_, codes = np.unique(np.ravel(y), return_inverse=True)
        with _fixed_budget():
            self.models_ = _CLASSIFICATION[self.method](Z, codes, self.random_state)
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """The probability of each of `classes_`, (n, k)."""
        Z = self._scaled(X)
        total = np.zeros((len(Z), len(self.classes_)))
        for model in self.models_:  # a bootstrap sample may have lacked a class
            total[:, model.classes_] += model.predict_proba(Z) if len(model.classes_) > 1 else 1.0
        return total / len(self.models_)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The most probable class, (n,)."""
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


_NETWORKS = {
    "network (unscaled)": ("default_network", "none"),
    "network (scaled)": ("network", "standard"),
    "bagged networks": ("bagging", "standard"),
}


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
        **_NETWORKS,
    }
    return {
        name: BaselineRegressor(
            method, scaling=scaling, target_transform=target_transform, random_state=random_state
        )
        for name, (method, scaling) in recipes.items()
    }


def classification_baselines(*, random_state: int = 0) -> dict[str, BaselineClassifier]:
    """Every classification baseline, unfitted, by name."""
    recipes = {
        "class shares": ("shares", "standard"),
        "logistic regression (centred)": ("logistic", "common"),
        "logistic regression (standardised)": ("logistic", "standard"),
        **_NETWORKS,
    }
    return {
        name: BaselineClassifier(method, scaling=scaling, random_state=random_state)
        for name, (method, scaling) in recipes.items()
    }
