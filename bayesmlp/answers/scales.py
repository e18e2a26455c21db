"""The scales on which an effect can be given: what is averaged over the rows, and how compared."""

from collections.abc import Callable
from numbers import Real
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesmlp.families import Binomial, Family, Ordinal, Survival
from bayesmlp.families.predictions import SurvivalPredictions
from bayesmlp.fit.posterior import MEANS, Quantity, quantity
from bayesmlp.inference.predictive import Data
from bayesmlp.models.parts.network import lookup


class Scale(NamedTuple):
    """A `link` of the average `quantity` is compared by its difference. That is a `ratio`'s log."""

    meaning: str
    quantity: Quantity
    outputs: list | None = None
    link: Callable[[np.ndarray], np.ndarray] = np.asarray
    ratio: bool = False


def scale_named(name: str, family: Family, time: float | None) -> Scale:
    """Raises if the kind of outcome has no such scale."""
    check_time(family, time)
    return lookup(_SCALES, name, "scale")(family, time)


def check_time(family: Family, time: float | None) -> None:
    """Refuse a `time` that is no time, or that this kind of outcome has no use for."""
    if time is not None and not isinstance(family, Survival):
        raise ValueError("`time` is for survival. Leave it out.")
    if time is not None and not (isinstance(time, Real) and 0 < float(time) < np.inf):
        raise ValueError(f"time={time!r} must be one number above 0, in the target's unit.")


def _predicted(family: Family, time: float | None) -> Scale:
    """The quantity whose averages a difference or a ratio compares."""
    target = family.names[0]
    if isinstance(family, Survival):
        event = family.event()
        if time is None:
            return Scale(f"the time lost to {event} before {target} = {family.horizon:g}", MEANS)
        competing, times = family.causes > 1, np.array([time], float)

        def chance(predictions: SurvivalPredictions, draws: np.ndarray, data: Data) -> np.ndarray:
            of = predictions.incidence if competing else predictions.alive
            return of(draws, data, times)[:, 0]

        what = f"the incidence of {event} by" if competing else "the probability of outlasting"
        return Scale(f"{what} {target} = {time:g}", chance)
    if isinstance(family, Binomial):
        return Scale(f"the probability of {family.event()}", quantity("chance"))
    if family.levels == 2:
        second = f"the probability of {family.event()}"
        return Scale(second, lambda *arguments: MEANS(*arguments)[..., 1])
    if family.levels:
        return Scale(f"the probability of each {target}", MEANS, family.outputs)
    what = "the expected count of" if family.task == "counts" else "the mean of"
    return Scale(f"{what} {'each target' if family.outputs else target}", MEANS, family.outputs)


def _difference(family: Family, time: float | None) -> Scale:
    predicted = _predicted(family, time)
    return predicted._replace(meaning=f"difference in {predicted.meaning}")


def _ratio(family: Family, time: float | None) -> Scale:
    def log(averages: np.ndarray) -> np.ndarray:
        if (averages <= 0).any():
            raise ValueError(
                "A ratio needs averages that are surely above 0. Use scale='difference'."
            )
        return np.log(averages)

    predicted = _predicted(family, time)
    return predicted._replace(meaning=f"ratio of {predicted.meaning}", link=log, ratio=True)


def _odds_ratio(family: Family, time: float | None) -> Scale:
    if not (family.levels or isinstance(family, Binomial) or time is not None):
        raise ValueError(
            "An odds ratio needs a probability: of a class, a success, or survival to a `time`."
        )
    predicted = _predicted(family, time)
    if isinstance(family, Ordinal) and family.levels > 2:
        cuts = [f"above {grade}" for grade in family.classes[:-1]]
        predicted = Scale(f"a higher {family.names[0]}", quantity("above"), cuts)
    what = predicted.meaning.removeprefix("the probability of ")
    return predicted._replace(meaning=f"odds ratio of {what}", link=special.logit, ratio=True)


def _hazard_ratio(family: Family, time: float | None) -> Scale:
    if not isinstance(family, Survival):
        raise ValueError("A hazard ratio is for survival. For a rate or a risk, use scale='ratio'.")
    end = f"{family.names[0]} = {family.horizon if time is None else time:g}"
    meaning = f"{'cause-specific ' * (family.causes > 1)}hazard ratio up to {end}"
    return Scale(meaning, quantity("linear", time=time), ratio=True)


def _restricted_mean(family: Family, time: float | None) -> Scale:
    if not isinstance(family, Survival) or family.causes > 1 or time is not None:
        raise ValueError(
            "The restricted mean is for survival with one kind of event. It ends at the "
            "estimator's `horizon`, and takes no `time`."
        )
    end = f"{family.names[0]} = {family.horizon:g}"
    return Scale(f"difference in restricted mean survival up to {end}", MEANS, link=np.negative)


_SCALES = {
    "difference": _difference,
    "ratio": _ratio,
    "odds_ratio": _odds_ratio,
    "hazard_ratio": _hazard_ratio,
    "restricted_mean": _restricted_mean,
}
