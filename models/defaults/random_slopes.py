"""Along which inputs groups get random slopes, judged from least squares within the groups."""

from collections.abc import Sequence

import numpy as np
import scipy  # whose `stats` is slow to import, and loads on first use

from bayesmlp.models.parts.groups import RandomSlopes

_MOST_SLOPES, _MOST_COVARIATES = 3, 50
# Leaving out a slope that is there makes intervals too narrow, and the reverse costs little. So the
# test is lenient.
_LEVEL = 0.2


def choose_slopes(
    X: np.ndarray, y: np.ndarray, groups: np.ndarray, given: Sequence[Sequence[int]] | None = None
) -> RandomSlopes | None:
    """The slopes, if there are any. `given` lists each grouping's inputs.

    y is a number for each row and output, on about the scale of the linear predictor.
    """
    y, chosen = y.reshape(len(y), -1), []
    for grouping, codes in enumerate(groups.reshape(len(X), -1).T):
        within = X - _means(X, codes)[codes]
        varying = np.flatnonzero(within.var(axis=0) > 0.05 * X.var(axis=0) + 1e-12)
        if given is None and not 0 < len(varying) <= min(_MOST_COVARIATES, len(X) // 4):
            continue
        design, inside = within[:, varying[:_MOST_COVARIATES]], y - _means(y, codes)[codes]
        common = np.linalg.lstsq(design, inside)[0]
        residuals = inside - design @ common
        levels = y - X[:, varying[:_MOST_COVARIATES]] @ common
        places = varying if given is None else given[grouping]
        tests = [(*_test(X[:, i], residuals, levels, codes), grouping, i) for i in places]
        if given is None:
            tests = [test for test in sorted(tests) if test[0] < _LEVEL / len(tests)][:_MOST_SLOPES]
        chosen += tests
    if not chosen:
        return None
    _, origins, groupings, inputs = map(np.array, zip(*chosen, strict=True))
    spreads = X[:, inputs].std(axis=0)
    return RandomSlopes(groupings, inputs, origins, np.where(spreads > 0, spreads, 1))


def _means(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    sums = np.zeros((codes.max() + 1, *values.shape[1:]))
    np.add.at(sums, codes, values)
    return (sums.T / np.maximum(np.bincount(codes), 1)).T


def _test(
    x: np.ndarray, residuals: np.ndarray, levels: np.ndarray, codes: np.ndarray
) -> tuple[float, float]:
    """The p-value that all groups share their slope in x, and the origin of those slopes."""
    centres, sizes = _means(x, codes), np.bincount(codes)
    inside = x - centres[codes]
    squares = np.bincount(codes, inside**2)
    own = squares > 1e-9 * len(x) * x.var()
    spare = len(x) - np.count_nonzero(sizes) - own.sum()
    if own.sum() < 2 or spare < 2:
        return 1.0, x.mean()
    slopes = (_means(inside[:, None] * residuals, codes) * sizes[:, None])[own] / squares[own, None]
    explained = squares[own] @ slopes**2
    noise = (np.sum(residuals**2, axis=0) - explained) / spare + 1e-12
    p_values = scipy.stats.f.sf(explained / (own.sum() - 1) / noise, own.sum() - 1, spare)
    k = int(np.argmin(p_values))
    # By moments, with each group weighted by how well it shows its slope
    weights, slopes = squares[own] / squares[own].sum(), slopes[:, k]
    error = own.sum() * noise[k] / squares[own].sum()
    variance = max(weights @ slopes**2 - error, error / 2)
    intercepts = _means(levels[:, k], codes)[own]
    origin = (
        weights @ centres[own] - weights @ (slopes * (intercepts - weights @ intercepts)) / variance
    )
    reach = 3 * x.std()
    return float(p_values[k] * len(p_values)), float(
        np.clip(origin, x.mean() - reach, x.mean() + reach)
    )
