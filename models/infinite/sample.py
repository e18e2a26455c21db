"""The distinct training rows, and the sample of them on which the layer's scales are fitted."""

import numpy as np
import scipy  # whose `stats` is slow to import, and loads on first use
from scipy import special

from bayesmlp.models.infinite.evidence import (
    Logistic,
    Numbers,
    Overdispersed,
    Poisson,
    Response,
    Shares,
)
from bayesmlp.models.infinite.kernel import Pairs
from bayesmlp.models.infinite.views import Inputs
from bayesmlp.models.parts.network import Outcome

_MOST_ROWS, _MOST_PAIRS = 1200, 1.5e8  # of the sample: its cost is their cube, and its memory
MOST_RESPONSES = 6


def row_codes(*parts: np.ndarray) -> np.ndarray:
    """A number from 0 for each row, which equal rows share, in the order of first appearance."""
    table = np.column_stack(parts)
    keys = (table * np.random.default_rng(0).uniform(1, 2, table.shape[1])).sum(axis=1)
    _, first, codes = np.unique(keys, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[codes]


class Sample:
    """`order` lists the distinct rows at random, and `rows` the first of them.

    `codes` gives each row's place in `order`. Each distinct row has its `weights` in the
    likelihood, copies included, and its `counts` in the evidence.
    """

    def __init__(self, X: np.ndarray, outcome: Outcome) -> None:
        self.X, self.outcome = X, outcome
        self.extras = {name: v for name, v in outcome.extras.items() if v is not None}
        own = self.extras.pop("sample_weight", np.ones(len(X)))
        columns = np.arange(X.shape[1]) if outcome.columns is None else outcome.columns
        indicators = (
            np.zeros(X.shape[1], bool) if outcome.indicators is None else outcome.indicators
        )
        self.inputs = Inputs.learn(X, columns, indicators)

        self.cells = row_codes(X, *(v for name, v in self.extras.items() if name != "event"))
        codes = row_codes(self.cells, outcome.y, self.extras.get("event", self.cells))
        self.order = self._shuffled(np.unique(codes, return_index=True)[1])
        self.codes = np.argsort(codes[self.order])[codes]
        self.weights = np.bincount(self.codes, own)
        # Rows that share their inputs but often differ in y are replicates. If they hardly ever
        # differ they are copies, which would pass for a sign that there is no noise.
        # Fractional weights are sampling weights, and stand for no copies.
        times = np.ones(len(X)) if np.any(own % 1) else own
        distinct = np.bincount(self.cells[self.order])[np.bincount(self.cells, times) > 1]
        replicates = distinct.size > 0 and np.mean(distinct > 1) > 0.2
        self.counts = np.bincount(self.codes, times) if replicates else np.ones(len(self.order))
        self.copies = times.sum() - self.counts.sum()
        affordable = np.sqrt(_MOST_PAIRS / max(1, self.inputs.measured.sum()))
        self.rows = self.order[: int(min(_MOST_ROWS, affordable))]

    def _shuffled(self, rows: np.ndarray) -> np.ndarray:
        """At random, except that rare classes and rare events come early."""
        rows = np.random.default_rng(0).permutation(rows)
        labels = (
            self.outcome.y if self.outcome.task == "classification" else self.extras.get("event")
        )
        if labels is None or len(rows) <= _MOST_ROWS:
            return rows
        kinds = np.unique(labels)
        early = np.concatenate(
            [rows[labels[rows] == k][: _MOST_ROWS // (4 * len(kinds))] for k in kinds]
        )
        first, rest = np.split(np.r_[early, rows[~np.isin(rows, early)]], [_MOST_ROWS])
        return np.r_[np.random.default_rng(0).permutation(first), rest]

    def pairs(self, rows: np.ndarray) -> Pairs:
        """The covariance of these rows, with that of each random intercept and slope."""
        groups = self.extras.get("groups", np.empty((len(self.X), 0)))[rows]
        shared = [1.0 * np.equal.outer(codes, codes) for codes in groups.reshape(len(rows), -1).T]
        if slopes := self.outcome.slopes:
            along = (self.X[np.ix_(rows, slopes["inputs"])] - slopes["origins"]) / slopes["spreads"]
            pairs = zip(slopes["groupings"], along.T, strict=True)
            shared += [shared[grouping] * np.outer(x, x) for grouping, x in pairs]
        return Pairs(self.inputs, self.X[rows], shared)

    def responses(self, count: int) -> list[Response]:
        """The first so many rows of `order` as the evidence takes them, if y is not numbers."""
        rows, task = self.order[:count], self.outcome.task
        y, counts = self.outcome.y[rows], self.counts[:count]
        if task == "ordinal":  # by the Normal scores of their ranks
            scores = special.ndtri(scipy.stats.rankdata(y) / (len(y) + 1))
            return [Numbers(scores / (scores.std() or 1), counts)]
        if task == "counts":
            exposure = self.extras.get("exposure", np.ones(len(self.X)))[rows]
            rate = (counts @ y + 0.5) / (counts @ exposure)
            return [Overdispersed(y, counts, np.log(rate * exposure))]
        if task == "binomial":
            trials = self.extras["trials"][rows]
            share = (counts @ y + 0.5) / (counts @ trials + 1)
            return [Shares(y / trials, counts * trials, special.logit(share))]
        if task == "survival":  # each cause on its own
            event, entry = self.extras["event"], self.extras.get("entry", np.zeros(len(self.X)))
            return [
                Poisson(own, counts, np.log(expected_events(entry[rows], y, own, counts) + 1e-6))
                for own in 1.0 * (event[rows] == np.arange(1, event.max() + 1)[:, None])
            ]
        totals = np.bincount(self.outcome.y[self.rows])
        classes = [1] if len(totals) == 2 else np.argsort(-totals, kind="stable")[:MOST_RESPONSES]
        shares = [(counts @ (y == k) + 0.5) / (counts.sum() + 1) for k in classes]
        return [  # each class against the rest
            Logistic(1.0 * (y == k), counts, special.logit(share))
            for k, share in zip(classes, shares, strict=True)
        ]


def expected_events(
    entry: np.ndarray, time: np.ndarray, event: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Each row's expected events while it was followed, by Nelson and Aalen's estimate."""
    order = np.argsort(time)

    def not_before(moments: np.ndarray) -> np.ndarray:
        by_moment = np.argsort(moments)
        later = np.append(np.cumsum(counts[by_moment][::-1])[::-1], 0)
        return later[np.searchsorted(moments[by_moment], time[order])]

    at_risk = np.maximum(not_before(time) - not_before(entry), counts[order])
    hazard = np.append(0, np.cumsum((counts * event)[order] / at_risk))
    at_entry, at_end = hazard[np.searchsorted(time[order], [entry, time], "right")]
    return at_end - at_entry
