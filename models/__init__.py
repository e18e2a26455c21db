"""PyMC models: the files that a statistician edits, and the parts that they call."""

from bayesmlp.models.defaults.settings import choose_settings, class_codes
from bayesmlp.models.parts.adaptive import learned_scale
from bayesmlp.models.parts.groups import with_groups
from bayesmlp.models.parts.hazards import cause_count, hazard_steps, piecewise_exponential
from bayesmlp.models.parts.likelihoods import with_likelihood
from bayesmlp.models.parts.network import Network, Outcome
from bayesmlp.models.parts.priors import class_outputs, usual_activation, with_prior
from bayesmlp.models.reductions.row_space import RowSpace

# isort: split
# The model files import the names above from here, as a user's copy of them does.
from bayesmlp.models.binomial import build as binomial_model
from bayesmlp.models.classification import build as classification_model
from bayesmlp.models.counts import build as counts_model
from bayesmlp.models.ordinal import build as ordinal_model
from bayesmlp.models.regression import build as regression_model
from bayesmlp.models.survival import build as survival_model

__all__ = [
    "Network",
    "Outcome",
    "RowSpace",
    "binomial_model",
    "cause_count",
    "choose_settings",
    "class_codes",
    "class_outputs",
    "classification_model",
    "counts_model",
    "hazard_steps",
    "learned_scale",
    "ordinal_model",
    "piecewise_exponential",
    "regression_model",
    "survival_model",
    "usual_activation",
    "with_groups",
    "with_likelihood",
    "with_prior",
]
