"""The kinds of outcome, one a file. Nothing here imports PyMC until a fit needs it."""

from bayesmlp.families.base import FAMILIES, Family
from bayesmlp.families.classification import Classification
from bayesmlp.families.counts import Binomial, Counts
from bayesmlp.families.ordinal import Ordinal
from bayesmlp.families.regression import Regression
from bayesmlp.families.survival import Survival

__all__ = [
    "FAMILIES",
    "Binomial",
    "Classification",
    "Counts",
    "Family",
    "Ordinal",
    "Regression",
    "Survival",
]
