"""Columns of a table that are not features: an exposure, and the groups of random effects."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesmlp.features.codings import Category, Number, categories, factorize
from bayesmlp.labels import quote, refuse


@dataclass
class Aside:
    """`names` holds the column of each extra, and `levels` the groups of the training rows."""

    names: dict[str, Any]
    levels: list[Any]

    @classmethod
    def learn(cls, table: pd.DataFrame, names: dict[str, Any]) -> Self:
        if "groups" not in names:
            return cls(names, [])
        column = table[names["groups"]]
        found = categories(column)
        aside = cls(names, found.levels if isinstance(found, Category) else [])
        unknown = aside._codes(column) == len(aside.levels)
        refuse(column, unknown, f"The group {quote(column.name)} is missing", "Give every row one")
        if len(aside.levels) < 2:
            raise ValueError(f"{quote(column.name)} holds one group, and random effects need more.")
        return aside

    def encode(self, columns: dict[str, pd.Series]) -> dict[str, np.ndarray]:
        """A group's code is its position among `levels`. All new groups get the next one."""
        extras = {}
        if (column := columns.get("exposure")) is not None:
            extras["exposure"] = values = Number().encode(column)[:, 0]
            fault = f"The exposure {quote(column.name)} is not a positive number"
            refuse(column, ~((values > 0) & (values < np.inf)), fault, "Correct or drop those rows")
        if (column := columns.get("groups")) is not None:
            extras["groups"] = self._codes(column)
        return extras

    def _codes(self, column: pd.Series) -> np.ndarray:
        codes, values = factorize(column)
        found = np.append(Category(self.levels).find(values), -1)[codes]
        return np.where(found < 0, len(self.levels), found).astype(np.int64)

    @property
    def notes(self) -> list[str]:
        texts = {
            "exposure": "Exposure: {}, to which a count's mean is proportional.",
            "groups": f"Random intercepts: {{}}, with {len(self.levels):,} groups.",
        }
        return [texts[role].format(quote(name)) for role, name in self.names.items()]
