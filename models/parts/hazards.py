"""The piecewise exponential distribution of a time that may be censored, or known only roughly."""

from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from bayesmlp.models.fitting.building import current, derived
from bayesmlp.models.fitting.graphs import value_of
from bayesmlp.models.fitting.parts import Part

_TIED = 0.5  # the share of events that share their time, from which times count as visits


@dataclass(frozen=True)
class CauseCount(Part):
    count: int

    name = "causes"


@dataclass(frozen=True)
class HazardSteps(Part):
    starts: np.ndarray

    name = "hazard_steps"


@dataclass(frozen=True)
class FollowUp(Part):
    """The `visits`, if times are only known to those, and the starts of the `later` steps."""

    visits: np.ndarray
    later: np.ndarray

    name = "follow_up"


def _are_visits(seen: np.ndarray) -> bool:
    return len(np.unique(seen)) < _TIED * len(seen)


def cause_count(event: np.ndarray) -> int:
    """How many kinds of event compete. A fold that lacks one keeps the whole table's number."""
    return derived(CauseCount, lambda: CauseCount(int(max(np.max(event), 1)))).count


def hazard_steps(
    times: np.ndarray, event: np.ndarray, most: int = 10, entry: np.ndarray | None = None
) -> np.ndarray:
    """Where each step of the hazard starts. The steps hold equally many events, five or more.

    Where times are those of visits, steps start at visits, and at every one if there are few.
    """

    def derive(at_visits: bool = True) -> HazardSteps:
        seen = times[event > 0]
        count = int(np.clip(len(seen) // 5, 1, most))
        inner = np.quantile(seen, np.arange(1, count) / count)
        if at_visits and _are_visits(seen):
            visits = np.unique(seen)
            inner = visits if len(visits) <= 2 * count else visits[np.searchsorted(visits, inner)]
        first = 0.0 if entry is None else np.min(entry)
        if entry is not None and np.any(entry > first) and len(inner) and not _are_visits(seen):
            # Few rows have entered early on, so the first step's events say little of its start.
            inner = np.r_[first + (inner[0] - first) * np.array([0.25, 0.5]), inner]
        return HazardSteps(np.unique([first, *inner[inner < seen.max()]]))

    return derived(HazardSteps, derive).starts


def _follow_up(
    times: np.ndarray, event: np.ndarray, exact_times: bool = False, later_steps: int = 5
) -> FollowUp:
    """The later steps go on to 8 times the last time."""
    visits = np.unique(times[event > 0])
    if exact_times or not _are_visits(times[event > 0]):
        visits = visits[:0]
    elif len(censored := times[event == 0]):
        values, counts = np.unique(censored, return_counts=True)
        visits = np.union1d(visits, values[(counts > 1) & (values > 0)])
    return FollowUp(visits, times.max() * np.array([1, 1.3, 2, 4, 8])[:later_steps])


def baseline_shapes(
    starts: np.ndarray, times: np.ndarray, entry: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The matrix that turns steps into a centred random walk, and the trend in the log of time.

    Under late entry, Weibull's trend carries the hazard back to where few rows are seen. The walk
    is then what that trend leaves.
    """
    walk = np.tri(len(starts)) - np.tri(len(starts)).mean(axis=0)
    if entry is None:
        return walk, np.zeros(len(starts))
    trend = np.log((starts + np.append(starts[1:], np.max(times))) / 2)
    trend -= trend.mean()
    return walk - np.outer(trend, trend @ walk) / (trend @ trend or 1), trend


def piecewise_exponential(
    name: str,
    log_hazard: Tensor | list[Tensor],
    starts: np.ndarray,
    event: Tensor,
    observed: Tensor,
    entry: Tensor | None = None,
) -> Tensor:
    """Declare times whose hazard is exp(log_hazard[row, k]) after `starts[k]`, up to the next.

    Where `event` is 0, the density is the probability of outlasting the time. Where most events
    share their time with others, each is only known to lie between its visit and the one before,
    and its density is the mean over that span. Past the last time the hazard drifts at random.

    A list holds the log hazards of competing causes, which `event` numbers from 1. The time is then
    that of the first event. With `entry`, the density is that given no event before it.
    """
    causes = log_hazard if isinstance(log_hazard, list) else [log_hazard]
    if (found := int(value_of(event).max())) > len(causes):
        raise ValueError(
            f"{found} causes compete, and the model has a hazard for {len(causes)}. "
            "`bayesmlp template survival --competing` prints a model with one for each"
        )
    log_hazard = reduce(pt.logaddexp, causes)
    further = {}
    if causes[1:]:
        further["log_share"] = sum(
            pt.eq(event, k)[:, None] * (own - log_hazard) for k, own in enumerate(causes, start=1)
        )
    if entry is not None:
        further["entry"] = entry
    follow_up = derived(FollowUp, partial(_follow_up, value_of(observed), value_of(event)))
    visits, later = follow_up.visits, follow_up.later
    drift = _drift(later, starts[-1]) if len(later) else pt.zeros(0)
    steps, starts = len(starts), np.r_[starts, later]
    ends, spans = np.append(starts[1:], np.inf), np.diff(visits, prepend=0)

    def logp(
        time: Tensor, log_hazard: Tensor, event: Tensor, drift: Tensor, *rest: Tensor
    ) -> Tensor:
        given = dict(zip(further, rest, strict=True))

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

        inside = (time[..., None] > np.r_[-1, starts[1:]]) & (time[..., None] <= ends)

        def in_step(values: Tensor) -> Tensor:
            found = (inside[..., :steps] * values).sum(axis=-1)
            return found + (time > later[0]) * values[..., -1] if len(later) else found

        ended, since = in_step(log_hazard), time
        if len(later):
            ended += (inside[..., steps:] * drift).sum(axis=-1)
        if "log_share" in given:
            event = pt.minimum(event, 1)
        density = event * ended
        if len(visits):
            span = event * (spans * (pt.abs(time[..., None] / visits - 1) < 1e-9)).sum(axis=-1)
            span = pt.minimum(span, time - given["entry"]) if "entry" in given else span
            exact, since = pt.eq(span, 0), time - span
            within = pt.log1mexp(-total(spent(time) - spent(since)) - exact) - pt.log(span + exact)
            density = pt.switch(exact, density, within)
        if "log_share" in given:
            density += in_step(given["log_share"])
        followed = spent(since) - spent(given["entry"]) if "entry" in given else spent(since)
        return density - total(followed)

    def random(
        log_hazard: np.ndarray,
        event: np.ndarray,
        drift: np.ndarray,
        *_: np.ndarray,
        rng: np.random.Generator,
        size: tuple,
    ) -> np.ndarray:
        log_hazard = np.concatenate([log_hazard, log_hazard[..., -1:] + drift], axis=-1)
        waits = rng.standard_exponential(log_hazard.shape) * np.exp(-log_hazard)
        return np.where(waits < ends - starts, starts + waits, np.inf).min(axis=-1)

    cores = ["(k)", "()", "(m)", *("(k)" if key == "log_share" else "()" for key in further)]
    time = pm.CustomDist(
        *(name, log_hazard, event, drift, *further.values()),
        logp=logp,
        random=random,
        signature=f"{','.join(cores)}->()",
        observed=observed,
        class_name="PiecewiseExponential",
    )
    if build := current():
        build.declared.hazard_starts = starts[:steps]
    return time


def _drift(later: np.ndarray, last_start: float) -> Tensor:
    """How the log hazard moves on: along log time, with a slope of sd 1 and a random walk of ½."""
    middles = np.log(
        [(last_start + later[0]) / 2, *np.sqrt(later * np.r_[later[1:], 2 * later[-1]])]
    )
    walk = np.tri(len(later)) * 0.5 * np.sqrt(np.diff(middles))
    steps = pm.Normal("later_steps", 0, 1, shape=len(later) + 1)
    return pt.dot(np.column_stack([middles[1:] - middles[0], walk]), steps)
