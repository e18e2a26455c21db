"""The one number that a laboratory's question is about."""

from bayesmlp.families import Family
from bayesmlp.families.predictions import Scale
from bayesmlp.fit.result import Fit
from bayesmlp.labels import quote_some


def single_outcome(fit: Fit, question: str) -> Scale:
    """Refuses a model that predicts several numbers for a row, or that has no draws."""
    scale = fit.posterior.family.predicted(None)
    if scale.outputs:
        raise ValueError(
            f"{question} needs one number as the outcome, and this model gives one for each of "
            f"{quote_some(scale.outputs)}, so there is no best or half way. Fit it to a single "
            "target, or to one class against the rest."
        )
    if fit.posterior.at_mode:
        raise ValueError(f"{question} needs posterior draws. Leave `sampler` at its default.")
    return scale


def is_probability(family: Family) -> bool:
    """Whether that number is the probability of a class or of a success."""
    try:
        family.probability(None)
    except ValueError:
        return False
    return True
