"""Propensity models: what the other inputs predict of the columns whose effect is the question.

Each class takes the training rows' `lines`. `training` predicts those rows, each left out.
"""

import numpy as np
import pandas as pd
from scipy import linalg

from bayesmlp.features.rows import Rows
from bayesmlp.fit.result import Fit
from bayesmlp.models.fitting.inputs import InputColumns
from bayesmlp.models.fitting.marginal import Marginal
from bayesmlp.models.infinite.choosing import KernelOptions
from bayesmlp.models.infinite.sample import Sample
from bayesmlp.models.sparse.prior import Sparse

_MANY_INPUTS, _MOST_STRONG, _ROWS_AN_INPUT = 200, 5, 4
_FEWEST_UNITS, _MOST_WITHIN = 3, 0.05  # the latter is a share of the variance
_DENSE_SHARES = (0.01, 0.3, 3.0, 30.0)  # of the noise's variance


class ByLayer:
    """By an infinite layer of its own."""

    def __init__(self, fit: Fit, others: np.ndarray, lines: np.ndarray) -> None:
        rows, encoder = fit.posterior.blueprint.rows, fit.encoder
        self._others, self.training = others, np.zeros(lines.shape)
        if not others.any():
            return
        columns = np.unique(encoder.owners_[others], return_inverse=True)[1]
        columns = columns if others.sum() <= _MANY_INPUTS else 0 * columns  # then one scale for all
        known = InputColumns.plain(rows.X[:, others])
        known = known._replace(owners=columns, indicators=encoder.indicators_[others])
        sample = Sample(known, lines, groups=rows.extras.get("groups"))
        self._search = search = KernelOptions.usual().search(sample, "usual")
        logs = search.quick(lines).logs
        self._kernel = search.family.at(logs)
        self._weights, left_out = search.solved(logs, lines)
        self.training = self(rows)
        if not search.pairs.others:  # with groups, a left-out row would still have its group
            inside = sample.codes < len(sample.rows)
            own = sample.codes[inside]
            # Replicates are hardly left out. Without them, a balanced design would predict the
            # opposite of each row's own value.
            shares = sample.counts[own, None] ** -2.0
            self.training[inside] += shares * (left_out[own] - self.training[inside])

    def __call__(self, rows: Rows) -> np.ndarray:
        if not self._others.any():
            return np.zeros((len(rows), self.training.shape[1]))
        return self._search.predict(self._kernel, self._weights, rows.X[:, self._others])


class BySparseLine:
    """On a wide table: by ridge regression, beside the few columns that the rows ask for."""

    def __init__(self, rows: Rows, sparse: Sparse, others: np.ndarray, lines: np.ndarray) -> None:
        self._means, units = rows.X.mean(axis=0), _units(rows, ~others)
        X, (inverse_sds, gains) = rows.X - self._means, others * np.array(sparse.factors(rows.X))
        if units.max() + 1 < len(rows):
            X, lines = _means_by(units, X), _means_by(units, lines)
        else:
            units = np.arange(len(rows))
        found = [_sparse_line(X, line, gains, inverse_sds) for line in lines.T]
        self._weights = np.column_stack([weights for weights, _ in found])
        self.training = np.column_stack([left_out[units] for _, left_out in found])

    def __call__(self, rows: Rows) -> np.ndarray:
        return (rows.X - self._means) @ self._weights


def _units(rows: Rows, asked: np.ndarray) -> np.ndarray:
    """What is left out together: the largest groups in which those inputs hardly vary, or rows.

    A patient's other rows have much the same genes, and would give away the patient's treatment.
    """
    units, X = np.arange(len(rows)), rows.X[:, asked]
    for groups in np.reshape(rows.extras.get("groups", units), (len(rows), -1)).T:
        codes = np.unique(groups, return_inverse=True)[1]
        within = (X - _means_by(codes, X)[codes]).var(axis=0).sum() / X.var(axis=0).sum()
        if _FEWEST_UNITS <= codes.max() + 1 <= units.max() and within < _MOST_WITHIN:
            units = codes
    return units


def _means_by(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    return pd.DataFrame(values).groupby(codes).mean().to_numpy()


def _sparse_line(
    X: np.ndarray, line: np.ndarray, gains: np.ndarray, inverse_sds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The weights of the centred inputs, and the prediction of each row when it is left out."""
    dense, Z = X * gains, X * inverse_sds
    covariance = dense @ dense.T
    strong: list[int] = []
    while True:
        rest = Z[:, strong] @ Z[:, strong].T + 1e3  # with an intercept
        fits = {share: Marginal(share * covariance + rest, line, 1.0) for share in _DENSE_SHARES}
        share, best = max(fits.items(), key=lambda each: each[1].profile_log)
        precision = best.precision
        own = 1 + np.einsum("rc,rc->c", Z, precision @ Z)
        explained = (best.weights @ Z) ** 2 / own / (best.weights @ line)
        odds = -(len(X) * np.log1p(-np.minimum(explained, 1 - 1e-12)) + np.log(own)) / 2
        if odds.max() < np.log(len(odds)) or len(strong) == _MOST_STRONG:
            break
        strong.append(int(odds.argmax()))
    weights = share * gains * (best.weights @ dense)
    weights[strong] += inverse_sds[strong] * (best.weights @ Z[:, strong])
    return weights, best.left_out()[0]


class ByLeastSquares:
    """Left in, and not shrunk: what this leaves of a line has no trend in any other input.

    So, by Frisch and Waugh's theorem, many confounders that are each too weak for a prior to keep
    cannot add up to a bias. It predicts nothing where rows are too few to spare.
    """

    def __init__(self, rows: Rows, others: np.ndarray, lines: np.ndarray) -> None:
        self._means, self._others = rows.X.mean(axis=0), others
        self._weights = np.zeros((others.sum(), lines.shape[1]))
        self.used = 0 < others.sum() <= min(len(rows) / _ROWS_AN_INPUT, _MANY_INPUTS)
        if self.used:
            self._weights = linalg.lstsq((rows.X - self._means)[:, others], lines, cond=1e-6)[0]

    def __call__(self, rows: Rows) -> np.ndarray:
        return (rows.X - self._means)[:, self._others] @ self._weights
