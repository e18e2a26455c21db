"""The one object that knows where the training rows are."""

from collections.abc import Callable, Hashable
from functools import cached_property

import numpy as np

from bayesmlp.features import TableEncoder
from bayesmlp.features.rows import Rows
from bayesmlp.features.scaling import Scaler
from bayesmlp.fit.region.distances import Distances, margins
from bayesmlp.fit.region.levels import LevelRange, find_level_ranges
from bayesmlp.fit.region.relations import Relations

_MOST_INPUTS = 200  # of a table whose relations, and whose ranges by level, are sought


class TrainingRegion:
    """The rows' extent, the linear relations that they keep, and the ranges of their levels.

    `view` transforms each column of some scaled rows, as the model does. `unseen` marks those
    that are new to the model in another way, as by their weekday.
    """

    def __init__(
        self,
        rows: Rows,
        encoder: TableEncoder,
        scaler: Scaler,
        view: Callable[[np.ndarray], np.ndarray] = np.asarray,
        unseen: Callable[[np.ndarray], np.ndarray | bool] = lambda _: False,
    ) -> None:
        self._unseen = unseen
        self._rows, self._encoder, self._scaler, self._view = rows, encoder, scaler, view
        self._is_narrow = rows.X.shape[1] <= _MOST_INPUTS
        self._kinds = np.array(encoder.kinds_)[encoder.owners_]

    @cached_property
    def _distances(self) -> Distances:
        return Distances(self._rows.X, self._view)

    @cached_property
    def _known(self) -> np.ndarray:
        """The rows in the user's units, with NaN in the cells that were missing."""
        encoded = self._scaler.inverse_transform(self._rows.X)
        gaps = self._rows.gaps
        return encoded if gaps is None else np.where(gaps > 0, np.nan, encoded)

    @cached_property
    def relations(self) -> Relations:
        """Among the inputs of numbers and categories, in the user's units."""
        if not self._is_narrow:
            return Relations.none(len(self._kinds))
        return Relations.find(self._known * (self._kinds != "date"))

    @cached_property
    def level_ranges(self) -> list[LevelRange]:
        """Where a level of a category has been seen over only part of a number's range."""
        if not self._is_narrow:
            return []
        encoder = self._encoder
        numbers = np.flatnonzero((self._kinds == "number") & ~encoder.indicators_)
        categories = [
            group[: len(group) - encoder.marked_[group[0]]]
            for group, kind in zip(encoder.groups_, encoder.kinds_, strict=True)
            if kind == "category"
        ]
        return list(find_level_ranges(self._known, categories, numbers))

    def outside(self, X: np.ndarray) -> np.ndarray:
        """Whether each scaled row is far, breaks a relation, or leaves its level's range."""
        far = self._distances.outside(X) | self._unseen(X)
        if not self._is_narrow:
            return far
        encoded = self._scaler.inverse_transform(X)
        far |= np.any(np.abs(self.relations.residuals(encoded)) > self._usual_residuals, axis=1)
        if not self._distances.judges_ranges:
            return far
        viewed = self._view(X)
        for own, (low, high) in zip(self.level_ranges, self._widened_ranges, strict=True):
            values = viewed[:, own.number]
            far |= own.marks(encoded) & ((values < low) | (values > high))
        return far

    @cached_property
    def _usual_residuals(self) -> np.ndarray:
        """Generous enough for rounded and for imputed cells."""
        encoded = self._scaler.inverse_transform(self._rows.X)
        largest = np.abs(self.relations.residuals(encoded)).max(axis=0)
        return 3 * largest + 0.1 * self.relations.scales

    @cached_property
    def _widened_ranges(self) -> list[tuple[float, float]]:
        viewed, found = self._view(self._rows.X), []
        for own in self.level_ranges:
            values = viewed[own.marks(self._known), own.number]
            # A level with a narrow range may only have missed the rarer values.
            margin = max(margins(values), margins(viewed[:, own.number]) / 2)
            found.append((values.min() - margin, values.max() + margin))
        return found

    def beyond(self, columns: np.ndarray, values: np.ndarray) -> np.ndarray:
        """For each row of `values` of these scaled inputs, whether any is far outside its range."""
        return self._distances.beyond(columns, values)

    def tested(self, column: Hashable, encoded: np.ndarray) -> np.ndarray:
        """(rows, 2): the ends within which a number was seen with each row's levels.

        Rows and ends are in the user's units. An end is infinite where no level sets a limit.
        """
        number = self._encoder.groups_[self._encoder.place(column)][0]
        ends = np.tile([-np.inf, np.inf], (len(encoded), 1))
        for own in self.level_ranges:
            if own.number == number:
                marks = own.marks(encoded)
                ends[marks, 0] = np.maximum(ends[marks, 0], own.low)
                ends[marks, 1] = np.minimum(ends[marks, 1], own.high)
        return ends

    def untested(self, X: np.ndarray) -> np.ndarray:
        """Whether each scaled row has a number beyond the range that its level was seen over."""
        leaves = np.zeros(len(X), bool)
        if not self.level_ranges:
            return leaves
        encoded = self._scaler.inverse_transform(X)
        for own in self.level_ranges:
            values = encoded[:, own.number]
            slack = 1e-9 * np.nanmax(np.abs(self._known[:, own.number]))
            is_beyond = (values < own.low - slack) | (values > own.high + slack)
            leaves |= own.marks(encoded) & is_beyond
        return leaves

    def tied(self, columns: list[Hashable]) -> list[Hashable]:
        """The other columns that relations tie to these, directly or in turn."""
        encoder = self._encoder
        reached = np.isin(encoder.owners_, [encoder.place(name) for name in columns])
        for _ in range(len(self.relations.constants)):
            linked = self.relations.involving(reached).inputs
            reached |= np.isin(encoder.owners_, encoder.owners_[linked])
        names = (encoder.columns_[place] for place in np.unique(encoder.owners_[reached]))
        return [name for name in names if name not in columns]

    def mixture(self, column: Hashable) -> tuple[list[Hashable], float] | None:
        """If a column is one of some shares with a constant sum: the others, and that sum."""
        encoder = self._encoder
        own = self.relations.involving(encoder.owners_ == encoder.place(column))
        inputs = own.inputs
        if (
            len(self.relations.involving(inputs).constants) != 1
            or encoder.indicators_[inputs].any()
        ):
            return None
        coefficients = own.coefficients[0, inputs]
        lowest = np.nanmin(self._known[:, inputs])
        if not np.allclose(coefficients, coefficients[0], rtol=0.05) or lowest < -1e-9:
            return None
        return self.tied([column]), float(own.constants[0] / coefficients.mean())
