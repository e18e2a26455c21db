"""The estimator of class labels."""

from collections.abc import Callable, Sequence
from typing import cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin

from bayesmlp.estimators.base import ARGUMENTS, BayesianMLP, Groupings
from bayesmlp.estimators.questions import RandomState
from bayesmlp.evaluation.arguments import Table, Target
from bayesmlp.families import Classification, Ordinal
from bayesmlp.outputs import FilePath
from bayesmlp.specification.terms import CoefficientPriors


class BayesianMLPClassifier(ClassifierMixin, BayesianMLP):
    __doc__ = "A Bayesian neural network for class labels." + ARGUMENTS.format(
        own='\n    likelihood : None, or "ordinal" for ordered classes.'
    )

    _families = (Classification, Ordinal)

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | str | None = None,
        *,
        activation: str | None = None,
        prior: str | None = None,
        prior_scale: float | None = None,
        fan_in: bool | None = None,
        scaling: str = "auto",
        sampler: str | Callable | None = None,
        model_file: FilePath | None = None,
        chains: int = 4,
        draws: int | None = None,
        tune: int | None = None,
        thin: int | None = None,
        n_jobs: int | None = None,
        progressbar: bool | None = None,
        random_state: RandomState = None,
        likelihood: str | None = None,
        random_effects: Groupings = None,
        weight_kind: str | None = None,
        missing: ArrayLike | None = None,
        coefficient_priors: CoefficientPriors | None = None,
        **roles: object,
    ) -> None:
        self._keep(locals())

    @property
    def classes_(self) -> np.ndarray:
        """The labels, sorted, which is the order of `predict_proba`'s columns."""
        return self._labels_by_code[self._sorted]

    @property
    def _labels_by_code(self) -> np.ndarray:
        """In the model's own order, which for grades is from the lowest to the highest."""
        return cast(Classification, self._posterior.family).classes

    @property
    def _sorted(self) -> np.ndarray:
        return np.argsort(self._labels_by_code, kind="stable")

    def predict_proba(self, X: Table) -> np.ndarray:
        """Posterior predictive class probabilities: (n, classes)."""
        return self._predict(X)[:, self._sorted]

    def predict(self, X: Table) -> np.ndarray:
        """The most probable class."""
        return self._labels_by_code[self._predict(X).argmax(axis=1)]

    def predict_interval(self, X: Table, prob: float = 0.9) -> np.ndarray:
        """Equal-tailed intervals for each class's probability: (n, classes, 2)."""
        return self._posterior.mean_interval(self._rows(X), prob)[:, self._sorted]

    def score(self, X: Table, y: Target, sample_weight: Target | None = None) -> float:
        """The share of rows whose most probable class is right."""
        from sklearn.metrics import accuracy_score  # slow to import

        weights = self._score_weights(X, y, sample_weight)
        codes, possible = self._posterior.family.encode(y)
        found = self._predict(X).argmax(axis=1)
        return accuracy_score(np.where(possible < 0, -1, codes), found, sample_weight=weights)
