"""Rows as a model sees them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

WEIGHTS = "sample_weight"  # the one extra that a model file need not know of


@dataclass(frozen=True)
class Rows:
    """Scaled inputs, encoded targets if they are known, and named extras with a value a row."""

    X: np.ndarray
    y: Any = None  # an array, or None for new rows
    extras: dict[str, np.ndarray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.y is not None and len(self.X) != len(self.y):
            raise ValueError(
                "Found input variables with inconsistent numbers of samples: X has "
                f"{len(self.X):,} rows and y has {len(self.y):,}."
            )

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, which: slice | np.ndarray) -> "Rows":
        extras = {name: values[which] for name, values in self.extras.items()}
        return Rows(self.X[which], None if self.y is None else self.y[which], extras)


def take(table: Any, rows: np.ndarray) -> Any:
    """Some rows of a user's table or target, in the form that it has."""
    if hasattr(table, "iloc"):
        return table.iloc[rows]
    return table[rows] if hasattr(table, "ordered") else np.asanyarray(table)[rows]
