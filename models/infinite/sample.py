"""The distinct training rows, and the sample of them on which the layer's scales are fitted."""

from collections.abc import Sequence

import numpy as np

from bayesmlp.models.fitting.inputs import InputColumns
from bayesmlp.models.infinite.scales import Targets
from bayesmlp.models.kernels.kernel import KernelFamily, Pairs
from bayesmlp.models.views.inputs import Inputs

_MOST_ROWS, _MOST_PAIRS = 1200, 1.5e8  # of the sample: its cost is their cube, and its memory


def row_codes(*parts: np.ndarray) -> np.ndarray:
    """A number from 0 for each row, which equal rows share, in the order of first appearance."""
    table = np.column_stack(parts)
    keys = (table * np.random.default_rng(0).uniform(1, 2, table.shape[1])).sum(axis=1)
    _, first, codes = np.unique(keys, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[codes]


class Sample:
    """`order` lists the distinct rows at random, and `rows` the first of them.

    `codes` gives each row's place in `order`. Each distinct row has its `weights` in the
    likelihood, copies included, and its `counts` in the marginal likelihood. `covariates` are what
    else the likelihood reads of a row. In a tall table, each of the `strata` gets its share of the
    sample, however rare it is. `slopes` has the grouping and the values of each random slope.
    """

    def __init__(
        self,
        columns: InputColumns,
        y: np.ndarray,
        *,
        weights: np.ndarray | None = None,
        covariates: Sequence[np.ndarray] = (),
        groups: np.ndarray | None = None,
        slopes: Sequence[tuple[int, np.ndarray]] = (),
        strata: np.ndarray | None = None,
        has_seasons: bool = True,
    ) -> None:
        X = self.X = columns.X
        self.impute, self._slopes = columns.impute, slopes
        self._groups = np.empty((len(X), 0)) if groups is None else groups.reshape(len(X), -1)
        self.inputs = Inputs.learn(
            X, columns.owners, columns.indicators, columns.days, columns.origins, has_seasons
        )
        own = np.ones(len(X)) if weights is None else weights

        self.cells = row_codes(X, self._groups, *covariates)
        codes = row_codes(self.cells, y)
        self.order = _shuffled(np.unique(codes, return_index=True)[1], strata)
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

    def repeats(self, places: np.ndarray | slice) -> float:
        """How many further rows equal those at these places of the `order`, and so tell of σ.

        A sample keeps a row's copies, but may have lost every replicate that differs from its row.
        The copies alone would then drive σ to zero.
        """
        cells = self.cells[self.order[places]]
        has_replicates = len(np.unique(cells)) < len(cells)
        return float(np.sum(self.counts[places] - 1)) if has_replicates else 0.0

    def targets(self, y: np.ndarray, factors: np.ndarray | float = 1) -> Targets:
        """One output of the first rows. Each stands for equal ones, of variance σ² × `factors`."""
        first = slice(len(y))
        return Targets(y, factors / self.counts[first], self.repeats(first))

    def pairs(self, rows: np.ndarray, family: KernelFamily) -> Pairs:
        """The covariance of these rows, with that of each random intercept and slope."""
        shared = [1.0 * np.equal.outer(codes, codes) for codes in self._groups[rows].T]
        for grouping, x in self._slopes:
            shared.append(shared[grouping] * np.outer(x[rows], x[rows]))
        return Pairs(family, self.X[rows], shared)


def _shuffled(rows: np.ndarray, strata: np.ndarray | None) -> np.ndarray:
    """At random, except that rare strata come early."""
    rows = np.random.default_rng(0).permutation(rows)
    if strata is None or len(rows) <= _MOST_ROWS:
        return rows
    kinds = np.unique(strata)
    early = np.concatenate(
        [rows[strata[rows] == k][: _MOST_ROWS // (4 * len(kinds))] for k in kinds]
    )
    first, rest = np.split(np.r_[early, rows[~np.isin(rows, early)]], [_MOST_ROWS])
    return np.r_[np.random.default_rng(0).permutation(first), rest]
