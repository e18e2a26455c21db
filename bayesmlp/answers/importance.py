"""Which columns matter: how far each moves the output, and what it adds for left-out rows."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
import scipy  # whose `stats` is slow to import, and loads on first use
from scipy import special

from bayesmlp.answers.explaining import labelled
from bayesmlp.features.encoder import TableEncoder
from bayesmlp.features.rows import WEIGHTS
from bayesmlp.fit.left_out import TooFewRowsError, left_out
from bayesmlp.fit.posterior import Posterior, tail_probabilities
from bayesmlp.fit.result import Fit

_DRAWS, _ROWS = 200, 256
_SHUFFLED_UP_TO_COLUMNS, _LEADING = 100, 20
_GOLDEN = (np.sqrt(5) - 1) / 2
_GAIN = ["gain", "gain_lower", "gain_upper"]


def importance(posterior: Posterior, encoder: TableEncoder, prob: float) -> pd.DataFrame:
    """Each draw's RMS change in output when one column is shuffled, summarised."""
    encoder.check_has_features()
    measure = _measure(posterior, encoder.groups_)
    draws = np.concatenate([measure(batch) for batch in posterior.whole_draws(_DRAWS)])
    try:
        with np.errstate(all="ignore"):
            prior = np.concatenate([measure(b) for b in posterior.prior_draws(_DRAWS, 0)]).mean(0)
    except NotImplementedError:  # a flat prior has no draws
        prior = np.full(draws.shape[1:], np.nan)
    mean, family = draws.mean(axis=0), posterior.family
    frame = labelled(
        np.dstack([posterior.summary(draws, prob), prior]),
        pd.Index(encoder.columns_, name="column", tupleize_cols=False),
        None if family.levels else family.outputs,
        ["mean", "lower", "upper", "prior"],
    )
    # Several outputs, each in its own units, count alike in the order.
    shares = (mean / np.maximum(mean.max(axis=0), 1e-300)).sum(axis=1)
    return frame.iloc[np.argsort(-shares, kind="stable")]


def _measure(posterior: Posterior, groups: list[np.ndarray]) -> Callable[[np.ndarray], np.ndarray]:
    """A function from draws to their importances, (draws, columns, outputs)."""
    table, rng = posterior.blueprint.rows.X, np.random.default_rng(0)
    wide = len(groups) > _SHUFFLED_UP_TO_COLUMNS and posterior.blueprint.has_gradient
    affordable = max(20, min(4 * len(table), 500_000 // table.shape[1]))
    count = min(_ROWS, affordable) if wide else _ROWS
    # A small table is shuffled several times over, so that no one shuffle decides.
    chosen = np.resize(rng.permutation(len(table)), count)
    rows, shuffled = (
        replace(posterior.blueprint.rows[chosen], gaps=None),
        table[rng.permutation(chosen)],
    )
    X, pooled = rows.X, posterior.family.levels

    def rms(squares: np.ndarray) -> np.ndarray:
        return np.sqrt(squares.mean(axis=-1, keepdims=True) if pooled else squares)

    def by_shuffling(draws: np.ndarray) -> np.ndarray:
        before, squares = posterior.whole_means(draws, rows), []
        for group in groups:
            changed = X.copy()
            changed[:, group] = _even_samples(X[:, group], np.full(count, 1 / count), 1)[0]
            change = posterior.whole_means(draws, replace(rows, X=changed)) - before
            squares.append((change**2).mean(axis=1).reshape(len(draws), -1))
        return rms(np.stack(squares, axis=1))

    if not wide:
        return by_shuffling

    # One of thousands of columns moves the output little, so its slope gives the change.
    full, moves, starts = posterior.blueprint.full, shuffled - X, [group[0] for group in groups]
    slopes = full.predictor.slopes(full.inputs[0], full.data(rows))

    def squared_changes(draw: np.ndarray) -> Iterator[np.ndarray]:
        units = posterior.predictions.stretch(posterior.whole_means(draw[None], rows)).reshape(
            count, -1
        )
        for slope, unit in zip(slopes(draw), units.T, strict=True):
            change = slope * moves
            if len(starts) < X.shape[1]:
                change = np.add.reduceat(change, starts, axis=1)
            yield unit**2 @ change**2 / count

    return lambda draws: np.array([rms(np.column_stack([*squared_changes(d)])) for d in draws])


def _even_samples(values: np.ndarray, shares: np.ndarray, count: int) -> np.ndarray:
    """For each row, the values of `count` others at evenly spaced quantiles: (count, rows, inputs).

    A lattice pairs each part of the range with every other. Random partners would add an error of
    several percent, which no interval would show, and which the order of the rows would decide.
    """
    order = np.lexsort(values.T)
    offsets = (np.argsort(order) + 0.5) * _GOLDEN % 1
    quantiles = (np.arange(count)[:, None] + offsets) / count
    return values[order[np.searchsorted(np.cumsum(shares[order])[:-1], quantiles)]]


def with_gains(
    table: pd.DataFrame, fit: Fit, prob: float, progressbar: bool | None
) -> pd.DataFrame:
    """An importance table with each column's `gain`. Of many columns, only the leading get one."""
    count = len(table) if len(table) <= _SHUFFLED_UP_TO_COLUMNS else _LEADING
    gains = np.full((len(table), 3), np.nan)
    if fit.posterior.at_mode:
        return _with_columns(table, gains)
    with suppress(TooFewRowsError):
        if "gains" not in fit.found:
            groups = [fit.encoder.groups_[fit.encoder.place(name)] for name in table.index[:count]]
            fit.found["gains"] = _gains(fit, groups, progressbar)
        means, errors, rows = fit.found["gains"]
        ends = np.outer(errors, scipy.stats.t.ppf(tail_probabilities(prob), rows - 1))
        gains[:count] = means[:, None] + np.pad(ends, [(0, 0), (1, 0)])
    return _with_columns(table, gains)


def _with_columns(table: pd.DataFrame, gains: np.ndarray) -> pd.DataFrame:
    outputs = [None] if table.columns.nlevels == 1 else list(table.columns.unique(level=0))
    table = table.copy()
    for output in outputs:  # the density is that of all outputs together
        for name, values in zip(_GAIN, gains.T, strict=True):
            table[name if output is None else (output, name)] = values
    return table if outputs == [None] else table[outputs]


def _gains(fit: Fit, groups: list[np.ndarray], progressbar: bool | None) -> tuple:
    """Each group's mean gain in log density, its standard error, and the number of rows.

    Without a column, a row's density is averaged over the values that other rows have there.
    """
    training, chosen = fit.posterior.blueprint.rows, fit.posterior.subsample
    folds = left_out(fit, progressbar)
    weights = training.extras.get(WEIGHTS, np.ones(len(training)))[chosen]
    shares = weights / weights.sum()
    count = int(np.clip(1200 // len(chosen), 2, 6))

    def log_densities(X: np.ndarray | None) -> np.ndarray:
        found = np.zeros(len(training))
        for fold in folds:
            if (among := np.isin(fold.places, chosen)).any():
                found[fold.places[among]] = fold.log_densities(fold.rows(X), among, 2 * _DRAWS)
        return found[chosen]

    def without(group: np.ndarray) -> np.ndarray:
        X, found = training.X.copy(), []
        for values in _even_samples(training.X[np.ix_(chosen, group)], shares, count):
            X[np.ix_(chosen, group)] = values
            found.append(log_densities(X))
        return special.logsumexp(found, axis=0) - np.log(len(found))

    gains = log_densities(None) - np.array([without(group) for group in groups])
    means = gains @ shares
    squares = shares / weights.sum() if fit.recipe.weight_kind == "frequency" else shares**2
    # Each row also trains the fits that predict the others, which the spread of their gains does
    # not show. One degree of freedom adds a variance of 2 to the total, as to a χ².
    total = weights.sum() if fit.recipe.weight_kind == "frequency" else len(chosen)
    return means, np.sqrt((gains - means[:, None]) ** 2 @ squares + 2 / total**2), len(chosen)
