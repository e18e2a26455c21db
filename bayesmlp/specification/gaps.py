"""What a missing cell, or a level that training never saw, could be.

A ridge regression predicts each column from the others. A row with gaps then borrows from the
training rows whose predictions are nearest to its own (predictive mean matching; Little, 1988): a
number gets their residuals, and a category their levels. Everything is on the model's scale.
"""

import numpy as np
import scipy  # whose `stats` is slow to import, and loads on first use
from scipy import linalg

from bayesmlp.features import TableEncoder
from bayesmlp.features.rows import MISSING, UNSEEN, Rows

IMPUTATIONS = 40
_MOST_DONORS, _FEWEST_DONORS, _PREDICTORS, _FEW_VALUES = 1000, 10, 30, 5
_ROWS_AN_INPUT = 4
_PENALTIES = np.geomspace(1e-4, 100, 13)  # for each row


class Donors:
    """The training rows, as a source of values for the gaps of other rows.

    Where inputs are many, a predictor must be stronger than chance would make it, unless it is a
    category or is `clinical`.
    """

    def __init__(
        self, rows: Rows, encoder: TableEncoder, clinical: np.ndarray | bool = False
    ) -> None:
        self._owners, self._indicators = encoder.owners_, encoder.indicators_
        few = rows.X.shape[1] <= max(len(rows) / _ROWS_AN_INPUT, _PREDICTORS)
        self._trusted = self._indicators | clinical | few
        self._lowest, self._highest = rows.X.min(axis=0), rows.X.max(axis=0)
        rows = rows[np.random.default_rng(0).permutation(len(rows))[:_MOST_DONORS]]
        self._X = rows.X
        self._known = np.ones(rows.X.shape, bool) if rows.gaps is None else rows.gaps == 0
        self._means = rows.X.sum(axis=0, where=self._known) / np.maximum(self._known.sum(axis=0), 1)
        self._centred = np.where(self._known, rows.X - self._means, 0)
        self._sds = np.sqrt(np.mean(self._centred**2, axis=0)) + 1e-12
        self._regressions: dict[int, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}

    def _regression(self, place: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """An input's predictors, their slopes, and each donor's error when it is left out."""
        rows, target = self._known[:, place], self._centred[:, place]
        strength = (
            np.abs(target @ self._centred) / self._sds * (self._owners != self._owners[place])
        )
        # The best of many columns would seem to predict anything, also in left-out rows.
        by_chance = np.sqrt(2 * np.log(len(strength)) * target @ target)
        strength *= self._trusted | (strength > by_chance)
        predictors = np.argsort(-strength)[: min(_PREDICTORS, np.count_nonzero(strength > 1e-9))]
        if rows.sum() < 3 or not len(predictors):
            return predictors[:0], np.zeros(0), target
        design = self._centred[np.ix_(rows, predictors)] / self._sds[predictors]
        left, values, right = linalg.svd(design, full_matrices=False)
        shrunk = values / (values**2 + len(design) * _PENALTIES[:, None])
        moments = target[rows] @ left
        leverages = 1 / len(design) + (shrunk * values) @ left.T**2
        errors = (target[rows] - (shrunk * values * moments) @ left.T) / np.maximum(
            1 - leverages, 0.02
        )
        best, left_out = np.argmin(np.sum(errors**2, axis=1)), np.zeros(len(target))
        left_out[rows] = errors[best]
        return predictors, (shrunk[best] * moments) @ right / self._sds[predictors], left_out

    def _predict(self, X: np.ndarray, absent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The `absent` inputs of these rows, and of the donors as if they lacked the same ones."""
        own, donors = [], []
        for place in np.flatnonzero(absent).tolist():
            if place not in self._regressions:
                self._regressions[place] = self._regression(place)
            predictors, slopes, left_out = self._regressions[place]
            present = ~absent[predictors]
            own.append(
                self._means[place]
                + (X[:, predictors] - self._means[predictors]) @ (slopes * present)
            )
            lost = self._centred[:, predictors[~present]] @ slopes[~present]
            donors.append(self._X[:, place] - left_out - lost)
        return np.column_stack(own), np.column_stack(donors)

    def _patterns(self, gaps: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """The rows that share each pattern of gaps, and that pattern."""
        rows: dict[bytes, list[int]] = {}
        for row in np.flatnonzero(gaps.any(axis=1)).tolist():
            rows.setdefault(gaps[row].tobytes(), []).append(row)
        return [(np.array(own), gaps[own[0]]) for own in rows.values()]

    def filled(self, rows: Rows) -> np.ndarray:
        """X, with each missing cell at its expected value given the row's other columns."""
        X = rows.X.copy()
        for own, pattern in [] if rows.gaps is None else self._patterns(rows.gaps):
            expected, missing = self._predict(X[own], pattern > 0)[0], pattern == MISSING
            expected = expected[:, missing[pattern > 0]]
            X[np.ix_(own, missing)] = expected.clip(self._lowest[missing], self._highest[missing])
        return X

    def imputations(self, rows: Rows, count: int = IMPUTATIONS) -> np.ndarray:
        """(rows, count, inputs): each row, with its gaps filled in so many plausible ways."""
        imputations = np.repeat(rows.X[:, None], count, axis=1)
        for own, pattern in [] if rows.gaps is None else self._patterns(rows.gaps):
            if (missing := pattern == MISSING).any():
                borrowed = self._borrowed(rows.X[own], pattern, count)
                imputations[np.ix_(own, np.arange(count), missing)] = borrowed
            for owner in np.unique(self._owners[pattern == UNSEEN]):
                places = np.flatnonzero((pattern == UNSEEN) & (self._owners == owner))
                imputations[np.ix_(own, np.arange(count), places)] = self._new_levels(places, count)
        return imputations

    def _borrowed(self, X: np.ndarray, pattern: np.ndarray, count: int) -> np.ndarray:
        missing = pattern == MISSING
        own, donors = (part[:, missing[pattern > 0]] for part in self._predict(X, pattern > 0))
        values, lacking = self._X[:, missing], np.sum(~self._known[:, missing], axis=1)
        usable = lacking <= np.sort(lacking)[:_FEWEST_DONORS].max()
        values, donors = values[usable], donors[usable]
        few = np.array([len(np.unique(column)) <= _FEW_VALUES for column in values.T])
        moved = ~(self._indicators[missing] | few)
        # Residuals can come from any donor, and levels only from near ones.
        near = min(len(donors), count if moved.any() else np.clip(len(donors) // 4, 8, count))
        distances = np.sum(donors**2, axis=1) - 2 * own @ donors.T
        nearest = np.argsort(distances.round(9), axis=1, kind="stable")[:, np.arange(count) % near]
        borrowed = values[nearest] + moved * (own[:, None] - donors[nearest])
        return borrowed.clip(self._lowest[missing], self._highest[missing])

    def _new_levels(self, places: np.ndarray, count: int) -> np.ndarray:
        """Mixtures of the known levels, whose effects spread as that of one more level would.

        For k levels with Normal effects, that is a t with k − 1 degrees of freedom.
        """
        levels = np.eye(len(places)) if len(places) > 1 else np.array([[0.0], [1.0]])
        k, rng = len(levels), np.random.default_rng([0, places[0]])
        steps = rng.normal(size=(count // 2, k))
        left, values, right = linalg.svd(steps, full_matrices=False)
        steps = left @ right * np.sqrt(steps.size / len(values))  # an even spread in all directions
        reach = np.sqrt((k + 1) / (k * (k - 1))) * scipy.stats.t.ppf(0.95, max(k - 1, 3)) / 1.645
        mixtures = levels.mean(axis=0) + reach * np.vstack([steps, -steps]) @ (
            levels - levels.mean(axis=0)
        )
        return self._lowest[places] + mixtures * (self._highest - self._lowest)[places]
