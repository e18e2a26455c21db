"""The scikit-learn estimators."""

from bayesmlp.estimators.base import load
from bayesmlp.estimators.classifier import BayesianMLPClassifier
from bayesmlp.estimators.regressor import BayesianMLPRegressor

__all__ = ["BayesianMLPClassifier", "BayesianMLPRegressor", "load"]
