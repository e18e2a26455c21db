"""Choose how a model sees a numeric target: where it piles up, and under which transform."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy  # whose `stats` is slow to import, and loads on first use
from scipy import special

from bayesmlp.evaluation.arguments import Target
from bayesmlp.families import Regression
from bayesmlp.features.warps import Logit, Warp
from bayesmlp.models.infinite.search import Search, bulk

_SKEWED = 0.3
_PLAINER = 2.0  # the log density that a transform must gain
_NODES, _WEIGHTS = special.roots_hermitenorm(8)
_PILE_ROWS, _PILE_SHARE = 5, 0.05
_IMPUTATION_ROUNDS = 3
_UNSEEN_RANGE = 1000  # how far beyond its limit a transform follows a censored value


def piles(family: Regression, y: Target) -> np.ndarray | None:
    """As `bounds`, the ends that many rows have: over twice as many as the values next to them."""
    values = family.read(y)
    columns = values.reshape(len(values), -1).T
    exact = family.sides(y).reshape(len(values), -1).T == 0
    bounds = np.repeat([[-np.inf], [np.inf]], len(columns), axis=1)
    for output, column in enumerate(columns):
        for side, step in enumerate((1, -1)):
            levels, counts = (each[::step] for each in np.unique(column, return_counts=True))
            inner = counts[1:-1][:3]
            many = counts[0] >= max(_PILE_ROWS, _PILE_SHARE * len(column))
            stands_out = counts[0] > 2 * inner.mean() if len(inner) else len(levels) == 2
            if many and stands_out and exact[output][column == levels[0]].all():
                bounds[side, output] = levels[0]
        if len(levels) == 2 and np.isfinite(bounds[:, output]).any() and exact[output].all():
            bounds[:, output] = column.min(), column.max()
    return bounds.reshape(2, *values.shape[1:]) if np.isfinite(bounds).any() else None


def choose_target(
    family: Regression, y: Target, new_search: Callable[[], Search] | None, shares: bool
) -> Regression:
    """The transform under which left-out rows are likeliest, standardised by its bulk.

    A transform must not raise their squared error by more than a tenth. Rows that are wild under
    every transform have no say. Without a search, y is only standardised. With
    `shares`, a target within 1 or 100 may be taken for a share.
    """
    values, options = family.read(y), [_standardised(family, y)]
    if not new_search or family.log or values[0].size > 1 or not np.ptp(values):
        return options[0]
    sides = family.sides(y).ravel()
    unit = replace(family, center=0 * family.center, scale=np.ones_like(family.scale))
    for warp in _candidates(family, values.ravel(), sides, shares):
        options.append(_standardised(replace(unit, warp=warp), y))
    if not options[1:]:
        return options[0]
    search, encoded = new_search(), [option.encode(y) for option in options]
    tame = np.any([(z == bulk(z)).ravel() for z, _ in encoded], axis=0)[search.few]
    rows, densities, misses = search.few[tame], [], []
    for option, (z, jacobian) in zip(options, encoded, strict=True):
        means, sds = (part[tame] for part in _left_out(search, z.ravel(), sides))
        errors = scipy.stats.t(8, means, 0.9 * sds)
        own, side = z.ravel()[rows], sides[rows]
        density = np.choose(
            side.astype(int) + 1, [errors.logcdf(own), errors.logpdf(own), errors.logsf(own)]
        )
        densities.append(np.sum(density + jacobian[rows]) - (_PLAINER if option.warp else 0))
        predicted = _WEIGHTS @ option.decode(means + _NODES[:, None] * sds) / _WEIGHTS.sum()
        miss = predicted - values.ravel()[rows]
        misses.append(np.mean(np.where(side * miss > 0, 0, miss) ** 2))
    return options[np.argmax(np.where(np.array(misses) <= 1.1 * misses[0], densities, -np.inf))]


def _candidates(
    family: Regression, values: np.ndarray, sides: np.ndarray, shares: bool
) -> list[Warp | Logit]:
    found: list[Warp | Logit] = []
    if scipy.stats.skew(bulk(values)) > _SKEWED:
        below, above = (_UNSEEN_RANGE if side in sides else 1 for side in (-1, 1))
        for warp in Warp.candidates(values):
            found.append(warp._replace(low=warp.low / below, high=warp.high * above))
    ends = np.array([-np.inf, np.inf]) if family.bounds is None else family.bounds.ravel()
    if shares or np.isfinite(ends).all():
        found += Logit.candidates(values, ends)
    return found


def _left_out(search: Search, z: np.ndarray, sides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the sd of each of the search's few rows, given the others.

    In a dated table, the later rows are forecast instead, since a series can be filled in about as
    well on any scale. Censored rows get values beyond their limits, by stochastic EM.
    """
    filled, side, limits = z.copy(), sides[search.few], z[search.few]
    shares = np.random.default_rng(0).uniform(0.01, 0.99, len(side))
    for _ in range(1 + _IMPUTATION_ROUNDS * side.any()):
        means, variances = search.unseen(filled)
        sds = np.sqrt(variances)
        log_beyond = special.log_ndtr(side * (means - limits) / sds)
        drawn = means - side * sds * special.ndtri_exp(log_beyond + np.log(shares))
        filled[search.few] = np.where(side, drawn, limits)
    return means, sds


def _standardised(family: Regression, y: Target) -> Regression:
    """One wild value would otherwise squeeze all the others into a point."""
    z = bulk(family.encode(y)[0])
    sd = np.where(np.ptp(z, axis=0) > 0, z.std(axis=0), 1)
    return replace(
        family, center=family.center + family.scale * z.mean(axis=0), scale=family.scale * sd
    )
