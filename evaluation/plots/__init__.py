"""Pictures of predictions, chains and explanations.

Each function draws on `ax` and returns it, or makes a new figure if `ax` is None. One that
needs several panels takes and returns an array of axes.
"""

from bayesmlp.evaluation.plots.draws import (
    plot_acf,
    plot_posterior_predictive,
    plot_prior_predictive,
    plot_rank,
    plot_trace,
)
from bayesmlp.evaluation.plots.explanations import (
    plot_contrasts,
    plot_importance,
    plot_inclusion,
    plot_partial_dependence,
    plot_uncertainty,
)
from bayesmlp.evaluation.plots.outcomes import (
    plot_decision_curve,
    plot_kaplan_meier,
    plot_rootogram,
    plot_survival,
)
from bayesmlp.evaluation.plots.predictions import (
    plot_calibration,
    plot_comparison,
    plot_confusion,
    plot_intervals,
    plot_residuals,
    plot_roc,
)

__all__ = [
    "plot_acf",
    "plot_calibration",
    "plot_comparison",
    "plot_confusion",
    "plot_contrasts",
    "plot_decision_curve",
    "plot_importance",
    "plot_inclusion",
    "plot_intervals",
    "plot_kaplan_meier",
    "plot_partial_dependence",
    "plot_posterior_predictive",
    "plot_prior_predictive",
    "plot_rank",
    "plot_residuals",
    "plot_roc",
    "plot_rootogram",
    "plot_survival",
    "plot_trace",
    "plot_uncertainty",
]
