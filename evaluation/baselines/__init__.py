"""The simpler models that a Bayesian network has to beat.

They take a float array without missing values, learn their scaling and their penalties from
the training rows alone, and answer through the same methods as the Bayesian estimators.
"""

from bayesmlp.evaluation.baselines.classification import classification_baselines
from bayesmlp.evaluation.baselines.regression import regression_baselines

__all__ = ["classification_baselines", "regression_baselines"]
