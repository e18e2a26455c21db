"""The estimator of class labels."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from bayesmlp.estimators.base import ARGUMENTS, BayesianMLP
from bayesmlp.families import Classification


class BayesianMLPClassifier(ClassifierMixin, BayesianMLP):
    __doc__ = "A Bayesian neural network for class labels." + ARGUMENTS.format(own="")

    _families = (Classification,)

    @property
    def classes_(self) -> np.ndarray:
        """The labels, in the order of `predict_proba`'s columns."""
        return self._posterior.family.classes  # type: ignore[attr-defined]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Posterior predictive class probabilities: (n, classes)."""
        return self._posterior.mean(self._rows(X))

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class."""
        return self.classes_[self.predict_proba(X).argmax(axis=1)]
