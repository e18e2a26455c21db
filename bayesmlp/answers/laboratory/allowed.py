"""Move settings to where the rows are: into their levels' ranges, and onto the rows' relations."""

from collections.abc import Collection, Hashable, Mapping

import numpy as np
import pandas as pd

from bayesmlp.answers.laboratory.factors import Factor
from bayesmlp.features.rows import Rows
from bayesmlp.fit.result import Fit


class Constraints:
    """Those on the `factors`. `rows` are the training rows, with the `fixed` columns set.

    A factor that the user has `limited` takes no further limits from the levels beside it.
    """

    def __init__(
        self,
        fit: Fit,
        factors: Mapping[Hashable, Factor],
        rows: Rows,
        fixed: Collection,
        limited: Collection,
    ) -> None:
        self._fit, self._factors = fit, factors
        encoder, region = fit.encoder, fit.region
        self._inputs = {name: encoder.groups_[encoder.place(name)] for name in (*factors, *fixed)}
        self._chosen = np.isin(encoder.owners_, [encoder.place(name) for name in factors])
        is_set = np.isin(encoder.owners_, [encoder.place(name) for name in self._inputs])
        self._first = fit.scaler.inverse_transform(rows.X[:1])

        relations = region.relations.involving(is_set)
        # Any setting keeps a relation within one column, such as the sum of its indicators.
        columns = [len(set(encoder.owners_[own != 0])) for own in relations.coefficients]
        self._relations = relations.only(np.greater(columns, 1))
        related = self._relations.inputs
        self.tied = [name for name, inputs in self._inputs.items() if related[inputs].any()]
        self._movable = [name for name in self.tied if name in factors and factors[name].axis]

        ranged = {own.number for own in region.level_ranges}
        by_level = [name for name, inputs in self._inputs.items() if inputs[0] in ranged]
        self._shared: dict[Hashable, tuple[float, float]] = {}
        """For each number to choose, the ends that all fixed and averaged levels allow."""
        self._fixed_values: dict[Hashable, float] = {}
        """A value beyond all rows counts as their end: the user has chosen to go there."""
        for name in by_level:
            if name in fixed:
                seen = fit.values(name, fit.posterior.blueprint.rows)
                value = fit.values(name, rows[:1]).item()
                self._fixed_values[name] = np.clip(value, seen.min(), seen.max())
            elif name not in limited:
                others = np.where(self._chosen, np.nan, fit.scaler.inverse_transform(rows.X))
                low, high = region.tested(name, others).T
                self._shared[name] = low.max(), high.min()

    def __bool__(self) -> bool:
        return bool(self.tied or self._shared or self._fixed_values)

    def ends(self, table: pd.DataFrame, name: Hashable) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and the highest value that a number may take in each setting."""
        values = self._factors[name].values
        low, high = (np.full(len(table), float(end)) for end in (min(values), max(values)))
        if name not in self._shared:
            return low, high
        own, shared = self._tested(table, name), self._shared[name]
        low = np.maximum(low, np.maximum(own[0], shared[0]))
        high = np.minimum(high, np.minimum(own[1], shared[1]))
        return low, high

    def _tested(self, table: pd.DataFrame, name: Hashable) -> np.ndarray:
        """(2, settings): the ends within which a number was seen with the chosen levels."""
        chosen = np.where(self._chosen, self._encoded(table), np.nan)
        return self._fit.region.tested(name, chosen).T

    def apply(self, table: pd.DataFrame, held: Collection = ()) -> tuple[pd.DataFrame, np.ndarray]:
        """The nearest allowed settings, and whether each has one. `held` columns do not move."""
        table, allowed = table.copy(), np.ones(len(table), bool)
        for name, value in self._fixed_values.items():
            low, high = self._tested(table, name)
            allowed &= (low <= value) & (value <= high)
        for name in self._shared:
            low, high = self.ends(table, name)
            if self._factors[name].axis and name not in held:
                table[name] = np.clip(table[name], low, high).astype(table[name].dtype)
            allowed &= table[name].between(low, high).to_numpy()
        if movable := [name for name in self._movable if name not in held]:
            for name, values in zip(movable, self._solved(table, movable).T, strict=True):
                table[name] = values.round().astype(int) if self._factors[name].whole else values
        if self.tied:
            residuals = self._relations.residuals(self._encoded(table))
            allowed &= np.all(np.abs(residuals) <= self._relations.tolerances, axis=1)
        return table, allowed

    def _encoded(self, table: pd.DataFrame) -> np.ndarray:
        encoded = np.repeat(self._first, len(table), axis=0)
        for name in self._factors:
            encoded[:, self._inputs[name]] = self._fit.encoder.setting(name, table[name])
        return encoded

    def _solved(self, table: pd.DataFrame, names: list[Hashable]) -> np.ndarray:
        """(settings, names): values that keep the relations, in round numbers as far as may be."""
        factors, relations = [self._factors[name] for name in names], self._relations
        places, encoded = [self._inputs[name][0] for name in names], self._encoded(table)
        values, coefficients = encoded[:, places], relations.coefficients[:, places]
        targets = values @ coefficients.T - relations.residuals(encoded)
        low, high = np.stack([self.ends(table, name) for name in names], axis=-1)
        widths = np.array([np.ptp(factor.values) for factor in factors])
        system = _System(
            coefficients / relations.scales[:, None], targets / relations.scales, low, high, widths
        )
        values, free = system.project(values, np.ones(values.shape, bool))
        # Each is rounded in turn, if those that are still free can make up for it. The widest is
        # last, since that makes up for the others with the least harm.
        for place in np.lexsort((widths, np.array([not factor.whole for factor in factors]))):
            rounded, still_free = values.copy(), free.copy()
            rounded[:, place] = factors[place].rounded(values[:, place])
            still_free[:, place] = False
            rounded, still_free = system.project(rounded.clip(low, high), still_free)
            taken = system.is_solved(rounded) | factors[place].whole
            values[taken], free[taken] = rounded[taken], still_free[taken]
        digits = 10.0 ** (12 - np.floor(np.log10(widths)))  # drops the error of the arithmetic
        return np.clip(np.round(values * digits) / digits, low, high) + 0.0


class _System:
    """For each of some settings x, the equations `coefficients` x = `targets`, within bounds."""

    def __init__(
        self,
        coefficients: np.ndarray,
        targets: np.ndarray,
        low: np.ndarray,
        high: np.ndarray,
        widths: np.ndarray,
    ) -> None:
        self._coefficients, self._targets = coefficients, targets
        self._low, self._high, self._widths = low, high, widths

    def is_solved(self, values: np.ndarray) -> np.ndarray:
        return np.all(np.abs(self._targets - values @ self._coefficients.T) < 1e-10, axis=1)

    def project(self, values: np.ndarray, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The least change to the `free` values, in shares of their widths; and those still free.

        A value that reaches a bound stays on it, and the others take up the rest.
        """
        while True:
            reach = free * self._widths
            shortfalls = self._targets - values @ self._coefficients.T
            inverses = np.linalg.pinv(self._coefficients * reach[:, None], rtol=1e-10)
            moved = values + reach * (inverses @ shortfalls[..., None])[..., 0]
            values = np.clip(moved, self._low, self._high)
            stopped = free & (values != moved)
            if not stopped.any():
                return values, free
            free = free & ~stopped
