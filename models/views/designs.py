"""How much a table looks like a designed experiment. Its looks set only the prior odds."""

import numpy as np

_MOST_LEVELS, _MOST_RUNS, _MOST_INPUTS = 5, 100, 16
_MOST_IMBALANCE = 0.25
_ALIKE = 0.04  # as a share of a column's range: settings as they were measured are that close
_LEAST_ON_LEVELS = 0.7  # the share of the runs, beside which some may have been added


def is_small(X: np.ndarray) -> bool:
    """Whether it has so few distinct rows and inputs that it could be an experiment."""
    return X.shape[1] <= _MOST_INPUTS and len(X) <= 10 * _MOST_RUNS and _runs(X) <= _MOST_RUNS


def count_replicates(X: np.ndarray) -> int:
    """How many rows repeat the settings of another."""
    return len(X) - _runs(X)


def looks_planned(X: np.ndarray, columns: np.ndarray, measured: np.ndarray) -> bool:
    """Whether most runs are at a few levels, which are nearly symmetric and uncorrelated.

    That takes two numbers, or three columns of two levels each.
    """
    count = columns.max() + 1
    two_levels = not measured.any() and count == len(columns) > 2
    planned = measured | two_levels
    if planned.sum() < 2 or 2 * planned.sum() < count:
        return False
    codes = _levels(X)
    on_levels = np.all([_is_on_a_level(own) for own in codes.T[planned]], axis=0)
    if on_levels.mean() < _LEAST_ON_LEVELS or _runs(X[on_levels]) <= X.shape[1]:
        return False
    runs = X[on_levels]
    Z = (runs - runs.mean(axis=0)) / (runs.std(axis=0) + 1e-12)
    correlations = (Z.T @ Z / len(Z) * ~np.eye(len(planned), dtype=bool))[planned]
    skews = np.mean(Z[:, planned] ** 3, axis=0)
    return bool(max(np.abs(correlations).max(), np.abs(skews).max() / 2) <= _MOST_IMBALANCE)


def _runs(X: np.ndarray) -> int:
    return len(np.unique(_levels(X), axis=0))


def _levels(X: np.ndarray) -> np.ndarray:
    """For each column, codes that nearly equal values share."""
    codes = np.empty(X.shape, int)
    for place, x in enumerate(X.T):
        values, inverse = np.unique(x, return_inverse=True)
        level, first, own = 0, values[0], []
        for value in values:
            if value - first > _ALIKE * np.ptp(values):
                level, first = level + 1, value
            own.append(level)
        codes[:, place] = np.array(own)[inverse]
    return codes


def _is_on_a_level(codes: np.ndarray) -> np.ndarray:
    """Planned levels are the few that several runs share, and the ends, as axial runs have them."""
    counts = np.bincount(codes)
    is_planned = counts > 2
    is_planned[[0, -1]] = True
    return is_planned[codes] & (is_planned.sum() <= _MOST_LEVELS)
