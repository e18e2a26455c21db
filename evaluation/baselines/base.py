"""What the baselines share: their scaling, the ordinary networks and the trees."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone, is_regressor
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

HIDDEN_UNITS = 32
BAGGED_NETWORKS = 10
TREES = 200

_SCALINGS = ("standard", "common", "none")

NONLINEAR = {
    "random forest": ("forest", "standard"),
    "gradient boosting": ("boosting", "standard"),
    "network (unscaled)": ("default_network", "none"),
    "network (scaled)": ("network", "standard"),
    "bagged networks": ("bagging", "standard"),
}


def default_network(kind: type[BaseEstimator], X: np.ndarray, seed: int) -> BaseEstimator:
    epochs = int(np.clip(1_000_000 // len(X), 20, 500))
    return kind(hidden_layer_sizes=(HIDDEN_UNITS,), max_iter=epochs, random_state=seed)


def decayed_network(kind: type[BaseEstimator], X: np.ndarray, seed: int) -> BaseEstimator:
    """A network with fixed weight decay."""
    network = default_network(kind, X, seed).set_params(alpha=0.01)
    if X.shape[1] <= len(X):
        return network.set_params(learning_rate_init=0.003)
    # On a wide table most weights never meet the data, and their random start would ruin the
    # predictions. Decay takes them to 0 in the end; dropping them gets there at once.
    network.set_params(solver="lbfgs", alpha=1.0, max_iter=200)
    return make_pipeline(PCA(svd_solver="full"), network)


def bag(kind: type[BaseEstimator], X: np.ndarray, y: np.ndarray, seed: int) -> list[BaseEstimator]:
    rng = np.random.default_rng(seed)
    return [
        decayed_network(kind, X, int(rng.integers(2**31))).fit(X[rows], y[rows])
        for rows in rng.integers(len(y), size=(BAGGED_NETWORKS, len(y)))
    ]


def forest(kind: type[BaseEstimator], X: np.ndarray, y: np.ndarray, seed: int) -> BaseEstimator:
    """A random forest. Each tree sees at most 10,000 rows, and a third of very many columns."""
    model = kind(
        TREES, max_samples=10_000 if len(y) > 10_000 else None, n_jobs=1, random_state=seed
    )
    if X.shape[1] > 50 and is_regressor(model):
        model.set_params(max_features=1 / 3 if X.shape[1] <= 500 else "sqrt")
    return model.fit(X, y)


def boosting(kind: type[BaseEstimator], X: np.ndarray, y: np.ndarray, seed: int) -> BaseEstimator:
    """Gradient boosting, with as many trees as suit a fifth of the rows when those are held out."""
    model = kind(
        learning_rate=0.05,
        max_depth=4,
        min_samples_leaf=int(np.clip(len(y) // 50, 1, 20)),
        subsample=min(0.7, 5000 / len(y)),
        max_features=min(X.shape[1], max(10, int(X.shape[1] ** 0.5))),
        random_state=seed,
    )
    held = np.random.default_rng(seed).permutation(len(y)) % 5 == 0
    if not is_regressor(model):
        held[np.unique(y, return_index=True)[1]] = False  # every class trains
    trial, losses = clone(model).set_params(warm_start=True), [np.inf]
    while held.any() and len(losses) <= min(40, int(np.argmin(losses)) + 2):
        trial.set_params(n_estimators=25 * len(losses)).fit(X[~held], y[~held])
        if is_regressor(model):
            losses.append(np.mean((trial.predict(X[held]) - y[held]) ** 2))
        else:
            losses.append(log_loss(y[held], trial.predict_proba(X[held]), labels=trial.classes_))
    return model.set_params(n_estimators=25 * max(1, int(np.argmin(losses)))).fit(X, y)


def fit_nonlinear(
    method: str, X: np.ndarray, y: np.ndarray, seed: int, *, classes: bool
) -> list[BaseEstimator]:
    """The fitted models, to be averaged, of one of the `NONLINEAR` methods."""
    if method == "forest":
        return [forest(RandomForestClassifier if classes else RandomForestRegressor, X, y, seed)]
    if method == "boosting":
        trees = GradientBoostingClassifier if classes else GradientBoostingRegressor
        return [boosting(trees, X, y, seed)]
    kind = MLPClassifier if classes else MLPRegressor
    if method == "bagging":
        return bag(kind, X, y, seed)
    network = decayed_network if method == "network" else default_network
    return [network(kind, X, seed).fit(X, y)]


def centre_and_scale(values: np.ndarray, scaling: str) -> tuple[np.ndarray, np.ndarray]:
    if scaling == "none":
        return np.zeros(values.shape[1]), np.ones(values.shape[1])
    moments = StandardScaler().fit(values)
    if scaling == "common":
        return moments.mean_, np.full(values.shape[1], np.sqrt(moments.var_.mean()) or 1.0)
    return moments.mean_, moments.scale_


@contextmanager
def fixed_budget() -> Iterator[None]:
    """The solvers' iteration limits are part of each baseline, so reaching one is no news."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield


class Baseline(BaseEstimator):
    method: str
    scaling: str
    takes: str | None = None
    """The extra, such as an exposure, that it expects as the last column of X."""

    @property
    def role(self) -> str:
        """Its part in a verdict: "trivial", "linear", "rival", or "none" if nobody would use it."""
        if self.scaling == "none" or self.method == "bagging":
            return "none"
        roles = {"mean": "trivial", "shares": "trivial", "ridge": "linear", "logistic": "linear"}
        classical = self.method in ("classical", "poisson", "negative_binomial")
        return "linear" if classical else roles.get(self.method, "rival")

    def _learn_scaling(self, X: ArrayLike, linear: Iterable[str]) -> np.ndarray:
        for name, value, choices in [
            ("method", self.method, [*linear, *(method for method, _ in NONLINEAR.values())]),
            ("scaling", self.scaling, _SCALINGS),
        ]:
            if value not in choices:
                raise ValueError(f"{name} is {value!r}. Choose from {', '.join(choices)}.")
        self.centre_, self.scale_ = centre_and_scale(np.asarray(X, dtype=float), self.scaling)
        return self._scaled(X)

    def _scaled(self, X: ArrayLike) -> np.ndarray:
        return (np.asarray(X, dtype=float) - self.centre_) / self.scale_
