"""Choose how a model sees a numeric target: as itself, as its square root or as its log."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy  # whose `stats` is slow to import, and loads on first use
from scipy import special

from bayesmlp.evaluation.arguments import Target
from bayesmlp.families import Regression
from bayesmlp.features.warps import Warp
from bayesmlp.models.infinite.search import Search, bulk

_SKEWED = 0.3
_PLAINER = 2.0  # the log density that a transform must gain
_NODES, _WEIGHTS = special.roots_hermitenorm(8)


def choose_target(
    family: Regression, y: Target, new_search: Callable[[], Search] | None
) -> Regression:
    """The transform under which left-out rows are likeliest, standardised by its bulk.

    A transform must not raise their squared error by more than a tenth. Rows that are wild under
    every transform have no say. Without a search, y is only standardised.
    """
    values, options = family.read(y), [_standardised(family, y)]
    if not new_search or family.log or values[0].size > 1 or not np.ptp(values):
        return options[0]
    if scipy.stats.skew(bulk(values.ravel())) > _SKEWED:
        for warp in Warp.candidates(values.ravel()):
            unit = replace(family, center=0 * family.center, scale=np.ones_like(family.scale))
            options.append(_standardised(replace(unit, warp=warp), y))
    if not options[1:]:
        return options[0]
    search, encoded = new_search(), [option.encode(y) for option in options]
    tame = np.any([(z == bulk(z)).ravel() for z, _ in encoded], axis=0)[search.few]
    rows, densities, misses = search.few[tame], [], []
    for option, (z, jacobian) in zip(options, encoded, strict=True):
        means, variances = (part[tame] for part in search.quick(z).marginals[0].left_out())
        sds = np.sqrt(variances)
        density = scipy.stats.t.logpdf(z.ravel()[rows], 8, means, 0.9 * sds) + jacobian[rows]
        densities.append(density.sum() - (_PLAINER if option.warp else 0))
        predicted = _WEIGHTS @ option.decode(means + _NODES[:, None] * sds) / _WEIGHTS.sum()
        misses.append(np.mean((predicted - values.ravel()[rows]) ** 2))
    return options[np.argmax(np.where(np.array(misses) <= 1.1 * misses[0], densities, -np.inf))]


def _standardised(family: Regression, y: Target) -> Regression:
    """One wild value would otherwise squeeze all the others into a point."""
    z = bulk(family.encode(y)[0])
    sd = np.where(np.ptp(z, axis=0) > 0, z.std(axis=0), 1)
    return replace(
        family, center=family.center + family.scale * z.mean(axis=0), scale=family.scale * sd
    )
