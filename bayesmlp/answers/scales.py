"""The scales on which an effect can be given: what is averaged over the rows, and how compared."""

import numpy as np
from scipy import special

from bayesmlp.families import Family
from bayesmlp.families.predictions import Scale
from bayesmlp.models.parts.network import lookup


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


_SCALES = {
    "difference": _difference,
    "ratio": _ratio,
    "odds_ratio": _odds_ratio,
    "hazard_ratio": lambda family, time: family.hazard_ratio(time),
    "restricted_mean": lambda family, time: family.restricted_mean(time),
}
