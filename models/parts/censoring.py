"""Targets that are only known to lie below or above a limit, as in Tobit's model."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors
from pytensor.scalar import BetaInc, GammaInc, GammaIncC
from pytensor.tensor import TensorVariable as Tensor

from bayesmlp.models.fitting.building import current


def with_censoring(censored: np.ndarray | None) -> None:
    """Make the model's `y` a `pm.Censored` of the distribution that it has.

    `censored` is −1 where the true value is at most the target, 1 where it is at least the target,
    and 0 where it is the target. Predictions concern the uncensored value.
    """
    if censored is None:
        return
    model = pm.modelcontext(None)
    latent = model.named_vars.pop("y")
    targets = model.rvs_to_values.pop(latent)
    _check_distribution_function(latent, targets, model)
    model.observed_RVs.remove(latent)
    del model.values_to_rvs[targets], model.rvs_to_transforms[latent]
    latent.name = None

    sides = pm.Data("censored", np.asarray(censored, float))
    lower = pt.where(sides < 0, targets, -np.inf)
    upper = pt.where(sides > 0, targets, np.inf)
    pm.Censored("y", latent, lower, upper, observed=targets, shape=latent.shape)
    if build := current():
        build.declared.uncensored = latent


def _check_distribution_function(y: Tensor, targets: Tensor, model: pm.Model) -> None:
    """An incomplete beta or gamma function's gradient in its shapes is a series, and too slow."""
    remedy = "If the targets only pile up at an end, you can set bounds=(None, None)"
    try:
        graph = pm.logcdf(y, targets, warn_rvs=False)
    except NotImplementedError:
        raise ValueError(
            f"PyMC has no logcdf with which to censor {y.owner.op}. {remedy}."
        ) from None
    for node in (variable.owner for variable in ancestors([graph]) if variable.owner):
        is_series = isinstance(getattr(node.op, "scalar_op", None), BetaInc | GammaInc | GammaIncC)
        if is_series and not set(ancestors(node.inputs[:-1])).isdisjoint(model.free_RVs):
            raise ValueError(
                "A Student-t, a Gamma or a Beta with a learned shape is too slow to censor. Fix "
                "its shape, as likelihood='heteroscedastic_t' does, or use a LogNormal or a "
                f"Weibull. {remedy}."
            )
