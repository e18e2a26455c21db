"""The scales on which an effect can be given: what is averaged over the rows, and how compared."""

from typing import NamedTuple, Self, cast

import numpy as np
from scipy import special

from bayesmlp.families import Family, Survival
from bayesmlp.families.predictions import Scale, SurvivalPredictions
from bayesmlp.features.rows import WEIGHTS
from bayesmlp.fit.posterior import Posterior
from bayesmlp.fit.result import Fit
from bayesmlp.inference.predictive import Data
from bayesmlp.models.defaults.options import lookup

_SPANS = 10
_SURE = 0.975  # that a hazard ratio rises with time, or that it falls


class EventSpans(NamedTuple):
    """Spans of time that hold about equally many of the training events.

    Each has its `ends`, its `shares` of the events, and the median of their times as its `middles`.
    The mean of a log hazard ratio over the events is what Cox's model estimates where hazards are
    not proportional (Xu and O'Quigley, 2000).
    """

    ends: np.ndarray
    shares: np.ndarray
    middles: np.ndarray

    @classmethod
    def of(cls, fit: Fit) -> Self | None:
        """Those of the cause of interest, or None if the outcome is no time to an event."""
        family, rows = fit.posterior.family, fit.posterior.blueprint.rows
        if not isinstance(fit.posterior.predictions, SurvivalPredictions):
            return None
        ended = rows.extras["event"] == 1
        times = family.decode(rows.y[ended])
        weights = rows.extras.get(WEIGHTS, np.ones(len(rows)))[ended]
        tenths = np.arange(1, _SPANS + 1) / _SPANS
        ends = np.unique(np.quantile(times, tenths, weights=weights, method="inverted_cdf"))
        spans = np.searchsorted(ends, times)
        middles = [np.median(times[spans == span]) for span in range(len(ends))]
        return cls(ends, np.bincount(spans, weights) / weights.sum(), np.array(middles))

    def log_hazards(self, predictions: object, draws: np.ndarray, data: Data) -> np.ndarray:
        """The log of the hazard that accrues in each span: (draws, rows, spans)."""
        accrued = cast(SurvivalPredictions, predictions).cumulative_hazard(draws, data, self.ends)
        within = np.diff(accrued, axis=1, prepend=0)
        return np.log(np.maximum(within, 1e-300)).swapaxes(1, 2)

    def overall(self, values: np.ndarray) -> np.ndarray:
        """The mean over the events, of values that have the spans on their last axis."""
        return values @ self.shares

    def drift(self, values: np.ndarray) -> np.ndarray:
        """The covariance of such values with the rank of an event's time."""
        ranks = np.cumsum(self.shares) - self.shares / 2
        return values @ (self.shares * (ranks - 0.5))

    def clearly_change(self, values: np.ndarray | None, posterior: Posterior) -> np.ndarray:
        """Whether the draws of log ratios, (draws, ..., spans), agree that they rise or fall."""
        drifts = self.drift(np.asarray(values))
        # Under proportional hazards, rounding is all that is left.
        rising, falling = np.mean(drifts > 1e-9, axis=0), np.mean(drifts < -1e-9, axis=0)
        return (np.maximum(rising, falling) > _SURE) & (not posterior.at_mode)


def scale_named(name: str, family: Family, time: float | None) -> Scale:
    """Raises if the kind of outcome has no such scale."""
    family.risk_time(time)
    return lookup(_SCALES, name, "scale")(family, time)


def _difference(family: Family, time: float | None) -> Scale:
    predicted = family.predicted(time)
    return predicted._replace(meaning=f"difference in {predicted.meaning}")


def _ratio(family: Family, time: float | None) -> Scale:
    def log(averages: np.ndarray) -> np.ndarray:
        if (averages <= 0).any():
            raise ValueError(
                "A ratio needs averages that are surely above 0. Use scale='difference'."
            )
        return np.log(averages)

    predicted = family.predicted(time)
    return predicted._replace(meaning=f"ratio of {predicted.meaning}", link=log, ratio=True)


def _odds_ratio(family: Family, time: float | None) -> Scale:
    chance = family.probability(time)
    what = chance.meaning.removeprefix("the probability of ")
    return chance._replace(meaning=f"odds ratio of {what}", link=special.logit, ratio=True)


def _survival(family: Family, scale: str) -> Survival:
    if not isinstance(family, Survival):
        raise ValueError(f"{scale} is for survival. For a rate or a risk, use scale='ratio'.")
    return family


_SCALES = {
    "difference": _difference,
    "ratio": _ratio,
    "odds_ratio": _odds_ratio,
    "hazard_ratio": lambda family, time: _survival(family, "A hazard ratio").hazard_ratio(time),
    "restricted_mean": lambda family, time: _survival(
        family, "The restricted mean"
    ).restricted_mean(time),
}
