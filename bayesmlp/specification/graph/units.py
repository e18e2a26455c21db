"""Whether a model means the same when y comes in another unit."""

import numpy as np
from pymc.distributions.censored import CensoredRV
from pymc.distributions.transforms import _default_transform
from pytensor.graph.traversal import ancestors

from bayesmlp.features.rows import Rows
from bayesmlp.inference.distributions.truncation import truncation_of
from bayesmlp.inference.parameters import seeded
from bayesmlp.specification.contract import BoundModel
from bayesmlp.specification.graph.links import link_of

MOST_SDS = 5
"""Of the prior, beyond which a mean is out of its reach."""
_PRIOR_DRAWS, _ROWS = 100, 200
_LOCATION_AND_SCALE = ("normal", "studentt", "t", "laplace", "logistic", "cauchy", "gumbel")


def centres_y_on_f(bound: BoundModel, rows: Rows) -> bool:
    """Whether y could be any number, and f moves it in a straight line."""
    y = bound.new_y
    if not y.dtype.startswith("float") or isinstance(y.owner.op, CensoredRV) or truncation_of(y):
        return False
    is_hurdle = getattr(y.owner.op, "_print_name", ("",))[0] == "Hurdle"
    if is_hurdle or _default_transform(y.owner.op, y) is not None:
        return False
    return link_of(bound, rows) == "identity"


def suits_a_standardised_y(bound: BoundModel, rows: Rows) -> bool:
    """Whether nothing in the model states y's unit or its origin."""
    if not centres_y_on_f(bound, rows) or _scale_has_units(bound):
        return False
    means = prior_means(bound, rows[:_ROWS])
    if means is None:
        return True
    levels = means.mean(axis=1)
    lower, middle, upper = np.quantile(levels, [0.16, 0.5, 0.84], axis=0)
    return bool(np.all(np.abs(middle) <= 1 + 3 * (upper - lower) / 2))


def _scale_has_units(bound: BoundModel) -> bool:
    """A known sd has y's unit, and one that follows the mean has its origin."""
    y = bound.model["y"]
    if getattr(y.owner.op, "name", None) not in _LOCATION_AND_SCALE:
        return False
    *_, location, scale = y.owner.op.dist_params(y.owner)
    read = set(ancestors([scale]))
    return location in read or read.isdisjoint(bound.model.free_RVs)


def prior_means(bound: BoundModel, rows: Rows) -> np.ndarray | None:
    """Draws of y's mean, (draws, rows, ...); or None if a prior is flat, as a stand-in's is."""
    free = bound.model.free_RVs
    try:
        draw = seeded(free, 0)
        columns = list(zip(*(draw() for _ in range(_PRIOR_DRAWS)), strict=True))
    except NotImplementedError:
        return None
    draws = {rv.name: np.array(own) for rv, own in zip(free, columns, strict=True)}
    return bound.predictor.mean(bound.predictor.stack(draws, leading=1), bound.data(rows))
