"""The piecewise exponential distribution of a time that may be censored, or known only roughly."""

from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from bayesmlp.models.parts.derived import Arrays, derived
from bayesmlp.models.parts.network import value_of

_TIED = 0.5  # the share of events that share their time, from which times count as visits


def _are_visits(seen: np.ndarray) -> bool:
    return len(np.unique(seen)) < _TIED * len(seen)


def hazard_steps(times: np.ndarray, event: np.ndarray, most: int = 10) -> np.ndarray:
    """Where each step of the hazard starts. The steps hold equally many events, five or more.

    Where times are those of visits, steps start at visits, and at every one if there are few.
    """

    def derive(at_visits: bool = True) -> Arrays:
        seen = times[event > 0]
        count = int(np.clip(len(seen) // 5, 1, most))
        inner = np.quantile(seen, np.arange(1, count) / count)
        if at_visits and _are_visits(seen):
            visits = np.unique(seen)
            inner = visits if len(visits) <= 2 * count else visits[np.searchsorted(visits, inner)]
        return {"starts": np.unique([0.0, *inner[inner < seen.max()]])}

    return derived("hazard_steps", derive)["starts"]


def _follow_up(
    times: np.ndarray, event: np.ndarray, exact_times: bool = False, later_steps: int = 5
) -> Arrays:
    """The visits, if times are only known to those, and steps to 8 times the last time."""
    visits = np.unique(times[event > 0])
    if exact_times or not _are_visits(times[event > 0]):
        visits = visits[:0]
    elif len(censored := times[event == 0]):
        values, counts = np.unique(censored, return_counts=True)
        visits = np.union1d(visits, values[(counts > 1) & (values > 0)])
    return {"visits": visits, "later": times.max() * np.array([1, 1.3, 2, 4, 8])[:later_steps]}


def piecewise_exponential(
    name: str, log_hazard: Tensor, starts: np.ndarray, event: Tensor, observed: Tensor
) -> Tensor:
    """Declare times whose hazard is exp(log_hazard[row, k]) after `starts[k]`, up to the next.

    Where `event` is 0, the density is the probability of outlasting the time. Where most events
    share their time with others, each is only known to lie between its visit and the one before,
    and its density is the mean over that span. Past the last time the hazard drifts at random.
    """
    follow_up = derived("follow_up", partial(_follow_up, value_of(observed), value_of(event)))
    visits, later = follow_up["visits"], follow_up["later"]
    drift = _drift(later, starts[-1]) if len(later) else pt.zeros(0)
    steps, starts = len(starts), np.r_[starts, later]
    ends, spans = np.append(starts[1:], np.inf), np.diff(visits, prepend=0)

    def logp(time: Tensor, log_hazard: Tensor, event: Tensor, drift: Tensor) -> Tensor:
        def spent(time: Tensor) -> Tensor:
            return pt.minimum(pt.maximum(time[..., None], starts), ends) - starts

        def total(at_risk: Tensor) -> Tensor:
            """The cumulative hazard. The later steps are multiples of the last of the others."""
            found = (at_risk[..., :steps] * pt.exp(log_hazard)).sum(axis=-1)
            if len(later):
                found += pt.exp(log_hazard[..., -1]) * (at_risk[..., steps:] * pt.exp(drift)).sum(
                    axis=-1
                )
            return found

        inside = (time[..., None] > starts) & (time[..., None] <= ends)
        ended = (inside[..., :steps] * log_hazard).sum(axis=-1)
        if len(later):
            ended += (time > later[0]) * log_hazard[..., -1] + (inside[..., steps:] * drift).sum(
                axis=-1
            )
        if not len(visits):
            return event * ended - total(spent(time))
        span = event * (spans * (pt.abs(time[..., None] / visits - 1) < 1e-9)).sum(axis=-1)
        exact = pt.eq(span, 0)
        within = pt.log1mexp(-total(spent(time) - spent(time - span)) - exact) - pt.log(
            span + exact
        )
        return pt.switch(exact, event * ended, within) - total(spent(time - span))

    def random(
        log_hazard: np.ndarray,
        event: np.ndarray,
        drift: np.ndarray,
        rng: np.random.Generator,
        size: tuple,
    ) -> np.ndarray:
        log_hazard = np.concatenate([log_hazard, log_hazard[..., -1:] + drift], axis=-1)
        waits = rng.standard_exponential(log_hazard.shape) * np.exp(-log_hazard)
        return np.where(waits < ends - starts, starts + waits, np.inf).min(axis=-1)

    options = {"logp": logp, "random": random, "signature": "(k),(),(m)->()"}
    return pm.CustomDist(
        name,
        log_hazard,
        event,
        drift,
        observed=observed,
        class_name="PiecewiseExponential",
        **options,
    )


def _drift(later: np.ndarray, last_start: float) -> Tensor:
    """How the log hazard moves on: along log time, with a slope of sd 1 and a random walk of ½."""
    middles = np.log(
        [(last_start + later[0]) / 2, *np.sqrt(later * np.r_[later[1:], 2 * later[-1]])]
    )
    walk = np.tri(len(later)) * 0.5 * np.sqrt(np.diff(middles))
    steps = pm.Normal("later_steps", 0, 1, shape=len(later) + 1)
    return pt.dot(np.column_stack([middles[1:] - middles[0], walk]), steps)
