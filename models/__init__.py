"""PyMC models: the files that a statistician edits, and the parts that they call."""

from bayesmlp.models.defaults.settings import choose_settings, class_codes, usual_activation
from bayesmlp.models.parts.likelihoods import with_likelihood
from bayesmlp.models.parts.network import Network
from bayesmlp.models.parts.priors import with_prior
from bayesmlp.models.reductions.row_space import RowSpace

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
    "usual_activation",
    "with_likelihood",
    "with_prior",
]
