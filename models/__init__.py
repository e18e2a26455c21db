"""PyMC models: the files that a statistician edits, and the parts that they call."""

from bayesmlp.models.defaults.network import choose_network
from bayesmlp.models.defaults.settings import choose_settings, class_codes
from bayesmlp.models.fitting.beforehand import fitted
from bayesmlp.models.parts.adaptive import learned_scale
from bayesmlp.models.parts.censoring import with_censoring
from bayesmlp.models.parts.coefficients import own_coefficients
from bayesmlp.models.parts.departures import is_classical, varying_gaps
from bayesmlp.models.parts.groups import with_groups
from bayesmlp.models.parts.hazards import (
    baseline_shapes,
    cause_count,
    hazard_steps,
    piecewise_exponential,
)
from bayesmlp.models.parts.likelihoods import NORMAL_LIKELIHOODS, noise_factor, with_likelihood
from bayesmlp.models.parts.network import Network, Outcome
from bayesmlp.models.parts.priors import class_outputs, usual_activation, with_prior
from bayesmlp.models.reductions.row_space import RowSpace

# isort: split
# The model files use the names above, as a user's copy of them does.
from bayesmlp.models import binomial, classification, counts, ordinal, regression, survival

binomial_model, classification_model = fitted(binomial.build), fitted(classification.build)
counts_model, ordinal_model = fitted(counts.build), fitted(ordinal.build)
regression_model, survival_model = fitted(regression.build), fitted(survival.build)

__all__ = [
    "NORMAL_LIKELIHOODS",
    "Network",
    "Outcome",
    "RowSpace",
    "baseline_shapes",
    "binomial_model",
    "cause_count",
    "choose_network",
    "choose_settings",
    "class_codes",
    "class_outputs",
    "classification_model",
    "counts_model",
    "fitted",
    "hazard_steps",
    "is_classical",
    "learned_scale",
    "noise_factor",
    "ordinal_model",
    "own_coefficients",
    "piecewise_exponential",
    "regression_model",
    "survival_model",
    "usual_activation",
    "varying_gaps",
    "with_censoring",
    "with_groups",
    "with_likelihood",
    "with_prior",
]
