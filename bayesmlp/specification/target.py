"""Choose how a model sees a numeric target: where it piles up, and under which transform."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
import scipy  # whose `stats` is slow to import, and loads on first use
from scipy import special

from bayesmlp.evaluation.arguments import Target
from bayesmlp.evaluation.censoring import drawn_beyond, split_limits
from bayesmlp.families import Regression
from bayesmlp.features.rows import WEIGHTS
from bayesmlp.features.warps import Logit, Warp
from bayesmlp.labels import quote
from bayesmlp.models.infinite.search import Search
from bayesmlp.models.views.inputs import clipped_to_bulk
from bayesmlp.specification.request import Checked

_SKEWED = 0.3
_PLAINER = 2.0  # the log density that a transform must gain
_NODES, _WEIGHTS = special.roots_hermitenorm(8)
_PILE_ROWS, _PILE_SHARE = 5, 0.05
_REPLICATED = 0.2  # the share of repeated inputs whose targets differ
_NATURAL_TOPS = (0, 1, 100)
_IMPUTATION_ROUNDS = 3
_UNSEEN_RANGE = 1000  # how far beyond its limit a transform follows a censored value


def piles(family: Regression, y: Target, observations: np.ndarray) -> np.ndarray:
    """The ends that many rows have: over twice as many as the values next to them. Or else ∓∞.

    The result is (2, ...), as `bounds` is. Each row counts as so many `observations`.
    """
    values = family.read(y)
    columns = values.reshape(len(values), -1).T
    exact = split_limits(family.cells(y))[1].reshape(len(values), -1).T == 0
    ends = np.repeat([[-np.inf], [np.inf]], len(columns), axis=1)
    for output, column in enumerate(columns):
        levels, codes = np.unique(column, return_inverse=True)
        for side, step in enumerate((1, -1)):
            end, counts = levels[::step][0], np.bincount(codes, observations)[::step]
            inner = counts[1:-1][:3]
            many = counts[0] >= max(_PILE_ROWS, _PILE_SHARE * counts.sum())
            stands_out = counts[0] > 2 * inner.mean() if len(inner) else len(levels) == 2
            if many and stands_out and exact[output][column == end].all():
                ends[side, output] = end
        if len(levels) == 2 and np.isfinite(ends[:, output]).any() and exact[output].all():
            ends[:, output] = levels
    return ends.reshape(2, *values.shape[1:])


def count_rows(
    inputs: np.ndarray, y: np.ndarray, frequencies: np.ndarray | None = None
) -> np.ndarray:
    """How much each row counts towards a pile. One row is no pile, whatever its weight or copies.

    Only where equal inputs often differ in y, as in a table of counts, are equal rows replicates.
    """
    frequencies = np.ones(len(y)) if frequencies is None else frequencies
    rows = pd.DataFrame({"cell": _codes(inputs), "y": _codes(y), "count": frequencies})
    cells = rows.groupby("cell").agg(values=("y", "nunique"), size=("count", "sum"))
    repeated = cells["values"][cells["size"] > 1]
    if len(repeated) and np.mean(repeated > 1) > _REPLICATED:
        return frequencies
    return 1.0 * ~rows.duplicated(["cell", "y"]).to_numpy()


def _observations(table: Checked) -> np.ndarray:
    assert isinstance(table.family, Regression)
    others = [own for name, own in table.extras.items() if name != WEIGHTS]
    frequencies = table.extras.get(WEIGHTS) if table.weight_kind == "frequency" else None
    inputs = np.column_stack([table.encoded, *others])
    return count_rows(inputs, table.family.read(table.y), frequencies)


def _codes(table: np.ndarray) -> np.ndarray:
    """A number for each row, which equal rows share."""
    rows = table.reshape(len(table), -1)
    return pd.factorize(np.array([hash((row + 0.0).tobytes()) for row in rows]))[0]


def natural_limits(family: Regression, y: Target, ends: np.ndarray) -> np.ndarray:
    """Those of the piles that are limits by their nature: zero, full marks, and one of two values.

    Any other may be where a series has come to rest, or the largest of a few rounded values.
    """
    values = family.read(y)
    two_values = np.all((values == ends[0]) | (values == ends[1]), axis=0)
    low = np.where(two_values | (ends[0] == 0), ends[0], -np.inf)
    high = np.where(two_values | np.isin(ends[1], _NATURAL_TOPS), ends[1], np.inf)
    return np.array([low, high])


def with_piles(table: Checked, guess: bool, remark: bool) -> Checked:
    """With the target's piles. To `guess` makes the natural ones bounds; others get a `remark`."""
    family = table.family
    assert isinstance(family, Regression)
    ends = piles(family, table.y, _observations(table))
    if not np.isfinite(ends).any():
        return table
    family, unbounded = replace(family, piles=ends), np.isfinite(ends)
    if guess and np.isfinite(limits := natural_limits(family, table.y, ends)).any():
        family, unbounded = replace(family, bounds=limits), unbounded & ~np.isfinite(limits)
    remarks = []
    for side, output in np.argwhere(unbounded.reshape(2, -1) & remark):
        own = ends.reshape(2, -1)[:, output]
        stated = ", ".join(f"{end:.12g}" if np.isfinite(end) else "None" for end in own)
        remarks.append(
            f"Many rows of {quote(family.names[output])} lie at {own[side]:g}, which is not taken "
            f"for a limit. If no value can be {('below', 'above')[side]} it, set bounds=({stated})."
        )
    return table._replace(family=family, remarks=table.remarks + remarks)


def choose_target(
    family: Regression, table: Checked, new_search: Callable[[], Search] | None, shares: bool
) -> Regression:
    """The transform under which left-out rows are likeliest, standardised by its bulk.

    A transform must not raise their squared error by more than a tenth. Rows that are wild under
    every transform have no say. Without a search, y is only standardised. With
    `shares`, a target within 1 or 100 may be taken for a share.
    """
    y = table.y
    values, options = family.read(y), [_standardised(family, y)]
    if not new_search or family.log or values[0].size > 1 or not np.ptp(values):
        return options[0]
    sides = family.sides(y).ravel()
    unit = replace(family, center=0 * family.center, scale=np.ones_like(family.scale))
    for warp in _candidates(family, table, shares):
        options.append(_standardised(replace(unit, warp=warp), y))
    if not options[1:]:
        return options[0]
    search, encoded = new_search(), [option.encode(y) for option in options]
    tame = np.any([(z == clipped_to_bulk(z)).ravel() for z, _ in encoded], axis=0)[search.few]
    rows, densities, misses = search.few[tame], [], []
    # The errors are those of what can be seen. Or else a long tail beyond a limit, which raises
    # the means of the measured rows, would count against the transform that is right about it.
    lowest = values.min() if -1 in sides else -np.inf
    highest = values.max() if 1 in sides else np.inf
    for option, (z, jacobian) in zip(options, encoded, strict=True):
        means, sds = (part[tame] for part in _left_out(search, z.ravel(), sides))
        errors = scipy.stats.t(8, means, 0.9 * sds)
        own, side = z.ravel()[rows], sides[rows]
        density = np.choose(
            side.astype(int) + 1, [errors.logcdf(own), errors.logpdf(own), errors.logsf(own)]
        )
        densities.append(np.sum(density + jacobian[rows]) - (_PLAINER if option.warp else 0))
        outcomes = option.decode(means + _NODES[:, None] * sds)
        predicted = _WEIGHTS @ outcomes.clip(lowest, highest) / _WEIGHTS.sum()
        miss = predicted - values.ravel()[rows]
        misses.append(np.mean(np.where(side * miss > 0, 0, miss) ** 2))
    return options[np.argmax(np.where(np.array(misses) <= 1.1 * misses[0], densities, -np.inf))]


def _candidates(family: Regression, table: Checked, shares: bool) -> list[Warp | Logit]:
    values, sides = family.read(table.y).ravel(), family.sides(table.y).ravel()
    found: list[Warp | Logit] = []
    tail_is_hidden = 1 in split_limits(family.cells(table.y))[1]
    if tail_is_hidden or scipy.stats.skew(clipped_to_bulk(values)) > _SKEWED:
        below, above = (_UNSEEN_RANGE if side in sides else 1 for side in (-1, 1))
        for warp in Warp.candidates(values):
            found.append(warp._replace(low=warp.low / below, high=warp.high * above))
    ends = np.array([-np.inf, np.inf]) if family.bounds is None else family.bounds.ravel()
    if shares or np.isfinite(ends).all():
        found += Logit.candidates(values, ends, _observations(table))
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
        filled[search.few] = drawn_beyond(limits, side, means, sds, shares)
    return means, sds


def _standardised(family: Regression, y: Target) -> Regression:
    """One wild value would otherwise squeeze all the others into a point."""
    z = clipped_to_bulk(family.encode(y)[0])
    sd = np.where(np.ptp(z, axis=0) > 0, z.std(axis=0), 1)
    return replace(
        family, center=family.center + family.scale * z.mean(axis=0), scale=family.scale * sd
    )
