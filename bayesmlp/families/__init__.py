"""The kinds of outcome, one a file. Nothing here imports PyMC until a fit needs it."""

from bayesmlp.families.base import FAMILIES, Family
from bayesmlp.families.regression import Regression

# isort: split
from bayesmlp.families.classification import Classification

__all__ = ["FAMILIES", "Classification", "Family", "Regression"]
