"""The scikit-learn estimators."""

from bayesmlp.estimators.base import load
from bayesmlp.estimators.classifier import BayesianMLPClassifier
from bayesmlp.estimators.regressor import BayesianMLPRegressor
from bayesmlp.estimators.survival import BayesianMLPSurvival

__all__ = ["BayesianMLPClassifier", "BayesianMLPRegressor", "BayesianMLPSurvival", "load"]
