"""PyMC models. regression.py and classification.py are the paper's, and README.md has a map.

A model file imports this as `bm`.
"""

from bayesmlp.models.defaults.options import class_codes
from bayesmlp.models.defaults.settings import empirical_bayes
from bayesmlp.models.fitting.beforehand import fitted
from bayesmlp.models.fitting.graphs import value_of
from bayesmlp.models.infinite.noise.learned import learned_noise
from bayesmlp.models.infinite.process import gaussian_process
from bayesmlp.models.kernels.calendar import DayOfMonth, Seasons
from bayesmlp.models.kernels.either import Either
from bayesmlp.models.kernels.exponential import Exponential
from bayesmlp.models.kernels.line import Line
from bayesmlp.models.kernels.periodic import Periodic
from bayesmlp.models.kernels.quadratic import Quadratic
from bayesmlp.models.kernels.radial import Gaussian, Matern32, Matern52
from bayesmlp.models.kernels.term import KernelTerm, squared_distances
from bayesmlp.models.kernels.wandering import OrnsteinUhlenbeck
from bayesmlp.models.parts.censoring import with_censoring
from bayesmlp.models.parts.coefficients import own_coefficients
from bayesmlp.models.parts.columns import column, width, without
from bayesmlp.models.parts.curves import column_curves
from bayesmlp.models.parts.departures import departing_gaps, departure
from bayesmlp.models.parts.freed import with_effect_terms
from bayesmlp.models.parts.groups import with_groups
from bayesmlp.models.parts.hazards import (
    baseline_shapes,
    cause_count,
    hazard_steps,
    piecewise_exponential,
)
from bayesmlp.models.parts.rounding import with_rounding
from bayesmlp.models.parts.scales import Softplus, learned_scale
from bayesmlp.models.parts.uneven import uneven_factor
from bayesmlp.models.reductions.row_space import RowSpace
from bayesmlp.models.released.choosing import choose_network, choose_settings
from bayesmlp.models.released.likelihoods import (
    is_classical,
    noise_factor,
    varying_gaps,
    with_likelihood,
)
from bayesmlp.models.released.network import Network, Outcome
from bayesmlp.models.released.priors import class_outputs, usual_activation, with_prior
from bayesmlp.models.sparse.process import sparse_process, variance_left
from bayesmlp.models.templates.catalogue import NORMAL_LIKELIHOODS
from bayesmlp.models.templates.plain import plain_model
from bayesmlp.models.views.axes import principal_components

regression_model = plain_model("regression")
classification_model = plain_model("classification")
counts_model = plain_model("counts")
binomial_model = plain_model("binomial")
ordinal_model = plain_model("ordinal")
survival_model = plain_model("survival")

__all__ = [
    "NORMAL_LIKELIHOODS",
    "DayOfMonth",
    "Either",
    "Exponential",
    "Gaussian",
    "KernelTerm",
    "Line",
    "Matern32",
    "Matern52",
    "Network",
    "OrnsteinUhlenbeck",
    "Outcome",
    "Periodic",
    "Quadratic",
    "RowSpace",
    "Seasons",
    "Softplus",
    "baseline_shapes",
    "binomial_model",
    "cause_count",
    "choose_network",
    "choose_settings",
    "class_codes",
    "class_outputs",
    "classification_model",
    "column",
    "column_curves",
    "counts_model",
    "departing_gaps",
    "departure",
    "empirical_bayes",
    "fitted",
    "gaussian_process",
    "hazard_steps",
    "is_classical",
    "learned_noise",
    "learned_scale",
    "noise_factor",
    "ordinal_model",
    "own_coefficients",
    "piecewise_exponential",
    "principal_components",
    "regression_model",
    "sparse_process",
    "squared_distances",
    "survival_model",
    "uneven_factor",
    "usual_activation",
    "value_of",
    "variance_left",
    "varying_gaps",
    "width",
    "with_censoring",
    "with_effect_terms",
    "with_groups",
    "with_likelihood",
    "with_prior",
    "with_rounding",
    "without",
]
