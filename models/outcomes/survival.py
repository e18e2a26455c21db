"""The likelihoods of a time that may be censored: with one kind of event, or competing ones."""

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable as Tensor

import bayesmlp.models as bm
from bayesmlp.models.functions.adaptive import half_normal


def hazard_likelihood(
    f: Tensor,
    g: Tensor,
    targets: Tensor,
    y: np.ndarray,
    event: np.ndarray,
    entry: np.ndarray,
    *,
    late_entry: bool,
    drifts: bool,
) -> None:
    """In up to ten steps of time, log hazard = the overall rate's log + a random walk + f."""
    if late_entry:
        starts = bm.hazard_steps(y, event, entry=entry)
        walk, trend = bm.baseline_shapes(starts, y, entry)
        log_hazard = np.log(event.sum() / np.sum(y - entry)) + f[:, None]
    else:
        starts = bm.hazard_steps(y, event)
        walk, _ = bm.baseline_shapes(starts, y)
        log_hazard = np.log(event.sum() / y.sum()) + f[:, None]
    if drifts:
        walk = 0.5 * half_normal("baseline_sd") * walk
    log_hazard += pm.math.dot(walk, pm.Normal("baseline_steps", 0, 1, shape=len(starts)))
    if late_entry:
        log_hazard += pm.Normal("baseline_trend", 0, 1) * trend  # Weibull's, in the log of time
    if drifts:
        # Without this line, hazards are proportional.
        log_hazard += half_normal("drift") * np.linspace(-1, 1, len(starts)) * g[:, None]
    # Past the last time, the hazard moves on by random `later_steps`.
    seen = pm.Data("event", event)
    if late_entry:
        entered = pm.Data("entry", entry)
        bm.piecewise_exponential("y", log_hazard, starts, seen, observed=targets, entry=entered)
    else:
        bm.piecewise_exponential("y", log_hazard, starts, seen, observed=targets)


def competing_likelihood(
    f: Tensor,
    g: Tensor,
    targets: Tensor,
    y: np.ndarray,
    event: np.ndarray,
    entry: np.ndarray,
    causes: int,
    *,
    late_entry: bool,
    drifts: bool,
) -> None:
    """In steps of time, a cause's log hazard = its overall rate's log + a random walk + its f."""
    if late_entry:
        starts = bm.hazard_steps(y, event, entry=entry)
        walk, trend = bm.baseline_shapes(starts, y, entry)
        at_risk = np.sum(y - entry)
    else:
        starts = bm.hazard_steps(y, event)
        walk, _ = bm.baseline_shapes(starts, y)
        at_risk = y.sum()
    log_hazards = []
    for k in range(causes):
        ending = f"_{k + 1}" if k else ""
        if drifts:
            sd = 0.5 * half_normal(f"baseline_sd{ending}")
            steps = sd * pm.Normal(f"baseline_steps{ending}", 0, 1, shape=len(starts))
        else:
            steps = pm.Normal(f"baseline_steps{ending}", 0, 1, shape=len(starts))
        baseline = np.log(max(np.sum(event == k + 1), 0.5) / at_risk) + pm.math.dot(walk, steps)
        if late_entry:
            baseline += pm.Normal(f"baseline_trend{ending}", 0, 1) * trend  # Weibull's
        log_hazards.append(baseline + f[:, k, None])
    if drifts:
        drift = half_normal("drift") * np.linspace(-1, 1, len(starts))  # of the hazard ratios
        log_hazards = [own + drift * g[:, k, None] for k, own in enumerate(log_hazards)]
    seen = pm.Data("event", event)
    if late_entry:
        entered = pm.Data("entry", entry)
        bm.piecewise_exponential("y", log_hazards, starts, seen, observed=targets, entry=entered)
    else:
        bm.piecewise_exponential("y", log_hazards, starts, seen, observed=targets)
