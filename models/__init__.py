"""PyMC models: the files that a statistician edits, and the parts that they call."""

from bayesmlp.models.likelihoods import with_likelihood
from bayesmlp.models.network import Network
from bayesmlp.models.priors import with_prior
from bayesmlp.models.row_space import RowSpace
from bayesmlp.models.settings import choose_settings, class_codes

# isort: split
# The model files import the names above from here, as a user's copy of them does.
from bayesmlp.models.classification import build as classification_model
from bayesmlp.models.regression import build as regression_model

__all__ = [
    "Network",
    "RowSpace",
    "choose_settings",
    "class_codes",
    "classification_model",
    "regression_model",
    "with_likelihood",
    "with_prior",
]
