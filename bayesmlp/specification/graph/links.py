"""The link between f and the mean of y.

A link is the right one if it turns the mean into a straight line in some weight, as in an
intercept. So it is found by moving each weight in turn.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from bayesmlp.features.rows import Rows
from bayesmlp.inference.parameters import Parameters
from bayesmlp.specification.contract import BoundModel

_LINKS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "identity": np.asarray,
    "log": np.log,
    "logit": special.logit,
    "probit": special.ndtri,
    "complementary log-log": lambda p: np.log(-np.log1p(-p)),
}
_ROWS, _STEP = 16, 0.2


def link_of(bound: BoundModel, rows: Rows) -> str | None:
    """Its name, if it is a usual one. For two classes or trials, the mean is a probability."""
    predictor, model = bound.predictor, bound.model
    if predictor.mean_graph is None or (bound.family.levels or 2) > 2:
        return None
    parameters, some = Parameters(model), rows[:_ROWS]
    rng = np.random.default_rng(0)
    start = parameters.flatten(parameters.initial)
    is_continuous = parameters.flatten(
        {v.name: np.full(shape, v.dtype == "float64") for v, shape in parameters.shapes.items()}
    )
    start += 0.1 * is_continuous * rng.normal(size=parameters.size)

    stand_in = bound.build.stand_in
    candidates = stand_in.variables[:1] if stand_in and "stand_in" in model else model.free_RVs
    points = []
    for rv in candidates:
        if model.rvs_to_transforms[rv] is None and rv.dtype == "float64":
            direction = np.zeros(parameters.size)
            marks = {v.name: np.full(s, v.name == rv.name) for v, s in parameters.shapes.items()}
            places = np.flatnonzero(parameters.flatten(marks))
            direction[places] = _STEP * rng.uniform(0.5, 1, len(places)) / np.sqrt(len(places))
            points.append([start, start + direction, start + 2 * direction])
    if not points:
        return None
    draws = predictor.stack(parameters.posterior(np.array(points)))
    means = predictor.mean(draws, bound.data(some))
    if bound.family.levels:
        means = means[..., 1]
    elif "trials" in some.extras:
        means = means / some.extras["trials"]
    means = means.reshape(len(points), 3, -1)
    return next((name for name, link in _LINKS.items() if _is_a_line(link, means)), None)


def _is_a_line(link: Callable[[np.ndarray], np.ndarray], means: np.ndarray) -> bool:
    """`means` is (weights, three evenly spaced values of each, rows)."""
    with np.errstate(all="ignore"):
        steps = np.diff(link(means), axis=1)
        slopes = np.abs(steps[:, 0]).max(axis=1)
        bends = np.abs(steps[:, 1] - steps[:, 0]).max(axis=1)
    return bool(np.any((slopes > 1e-3 * _STEP) & (bends < 1e-8 * slopes)))
