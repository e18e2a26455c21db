"""Shapley values of each row's prediction, against the training rows, under each draw.

The row's columns replace those of a background row one by one, in a random order and then in the
reverse one (Štrumbelj and Kononenko, 2014). Each background row gets its own orders. That is exact
when the columns act alone or in pairs, and close otherwise.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from bayesmlp.answers.explaining import labelled, telling_outputs
from bayesmlp.features.roles import ROLES
from bayesmlp.features.rows import WEIGHTS, Rows
from bayesmlp.fit.posterior import Posterior
from bayesmlp.fit.result import Fit
from bayesmlp.inference.runs.workers import worker_count

_BACKGROUND_ROWS, _FEWEST_ORDERS = 1000, 300
_WORK = 1_500_000_000  # the multiplications for each row, over all draws
_ORDERED_UP_TO_COLUMNS, _MOST_TURNS = 100, 10_000


def explain(fit: Fit, rows: Rows, labels: pd.Index, prob: float) -> pd.DataFrame:
    """Each row's and column's `mean`, `lower` and `upper`; and the baseline in `attrs`."""
    posterior = fit.posterior
    names = {  # the columns of one role take their turn together
        ROLES[role].extra: " and ".join(map(str, own)) if own[1:] else own[0]
        for role, own in fit.encoder.roles_.names.items()
    }
    training, rng = posterior.blueprint.rows, np.random.default_rng(0)
    counts = training.extras.get(WEIGHTS, np.ones(len(training)))
    chosen = np.sort(rng.permutation(len(training))[:_BACKGROUND_ROWS])
    columns = [*fit.encoder.columns_, *names.values()]
    background = Rows(
        training.X[chosen], None, {role: training.extras[role][chosen] for role in names}
    )
    shares = counts[chosen] / counts[chosen].sum()
    baseline = np.tensordot(shares, posterior.mean(background), 1)
    owner = fit.encoder.owners_
    if len(columns) <= _ORDERED_UP_TO_COLUMNS or not posterior.blueprint.has_gradient:
        orders = min(_FEWEST_ORDERS, max(20, _MOST_TURNS // len(columns)))
        again = np.tile(np.arange(len(chosen)), -(-orders // len(chosen)))
        if len(columns) > _ORDERED_UP_TO_COLUMNS:
            again = rng.permutation(again)[:orders]
        ranks = rng.permuted(np.tile(np.arange(len(columns)), (len(again), 1)), axis=1)
        again, ranks = np.tile(again, 2), np.vstack([ranks, len(columns) - 1 - ranks])
        method = partial(
            _by_orders,
            posterior,
            background[again],
            shares[again] / shares[again].sum(),
            ranks,
            owner,
        )
        most = max(200, _WORK // (ranks.size * (posterior.blueprint.full.size + 60)))
    else:
        method, most = partial(_by_slopes, posterior, background, shares, owner), 100
    gaps, batches = posterior.mean(rows) - baseline, list(posterior.whole_draws(most))

    def one(number: int) -> np.ndarray:
        row = replace(rows[number : number + 1], gaps=None)
        values = np.concatenate([method(draws, row) for draws in batches])
        # These draws are only some of all. What they miss goes to the columns that vary the most.
        spread = values.var(axis=0) + 1e-300
        values += (gaps[number] - values.mean(axis=0).sum(axis=0)) * spread / spread.sum(axis=0)
        values = telling_outputs(posterior.family, values)[0]
        return posterior.summary(values, prob)

    with ThreadPoolExecutor(worker_count(None, len(rows))) as pool:
        table = np.concatenate(list(pool.map(one, range(len(rows)))))
    baseline, outputs = telling_outputs(posterior.family, baseline)
    index = pd.MultiIndex.from_product(
        [labels, pd.Index(columns, tupleize_cols=False)], names=["row", "column"]
    )
    frame = labelled(table, index, outputs, ["mean", "lower", "upper"])
    if fit.encoder.featureless:  # the empty feature that stands in has no share
        frame = frame[np.arange(len(frame)) % len(columns) > 0]
    frame.attrs["baseline"] = (
        float(baseline) if outputs is None else dict(zip(outputs, baseline.tolist(), strict=True))
    )
    return frame


def _by_orders(
    posterior: Posterior,
    background: Rows,
    shares: np.ndarray,
    ranks: np.ndarray,
    owner: np.ndarray,
    draws: np.ndarray,
    row: Rows,
) -> np.ndarray:
    """(draws, columns, ...). `ranks` gives each column's turn, for each background row."""
    total, before = np.zeros(()), None
    for turn in range(ranks.shape[1] + 1):
        taken = ranks < turn
        extras = {
            role: np.where(taken[:, owner[-1] + 1 + i], row.extras[role].T, values.T).T
            for i, (role, values) in enumerate(background.extras.items())
        }
        now = posterior.whole_means(
            draws, Rows(np.where(taken[:, owner], row.X, background.X), None, extras)
        )
        if before is not None:
            credit = (ranks == turn - 1) * shares[:, None]
            total = total + np.moveaxis(np.tensordot(now - before, credit, (1, 0)), -1, 1)
        before = now
    return total


def _by_slopes(
    posterior: Posterior,
    background: Rows,
    shares: np.ndarray,
    owner: np.ndarray,
    draws: np.ndarray,
    row: Rows,
) -> np.ndarray:
    """The same for many columns, from the slope halfway to each background row.

    One of very many columns moves the output little, and Shapley values tend to the integral of
    its slope (Aumann and Shapley, 1974). An exposure and a group take their turns first.
    """
    full, steps, means = posterior.blueprint.full, [], posterior.whole_means(draws, background)
    for role in background.extras:
        own = np.repeat(row.extras[role], len(background), axis=0)
        background = replace(background, extras=background.extras | {role: own})
        before, means = means, posterior.whole_means(draws, background)
        steps.append(np.tensordot(means - before, shares, (1, 0))[:, None])
    halfway, moves = replace(background, X=(background.X + row.X) / 2), row.X - background.X
    slopes = full.predictor.slopes(full.inputs[0], full.data(halfway))
    units = posterior.predictions.stretch(posterior.whole_means(draws, halfway))
    values = np.array(
        [
            [
                np.bincount(owner, (shares * unit) @ (slope * moves))
                for slope, unit in zip(slopes(draw), own.reshape(len(shares), -1).T, strict=True)
            ]
            for draw, own in zip(draws, units, strict=True)
        ]
    )
    values = np.moveaxis(values, 1, -1).reshape(len(draws), -1, *means.shape[2:])
    missed = posterior.whole_means(draws, row) - np.tensordot(means, shares, (1, 0))[:, None]
    missed -= values.sum(axis=1, keepdims=True)
    values += missed * np.abs(values) / (np.abs(values).sum(axis=1, keepdims=True) + 1e-300)
    return np.concatenate([values, *steps], axis=1)
