"""Rows as a model sees them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

# The extras that a model file need not know of
WEIGHTS, FREED = "sample_weight", "freed"
# −1 where a target is at most its value, and 1 where it is at least that
CENSORED = "censored"
MISSING, UNSEEN = 1, 2

type Extras = dict[str, np.ndarray]


@dataclass(frozen=True)
class Rows:
    """Scaled inputs, encoded targets if they are known, and named extras with a value a row.

    `gaps` marks the inputs that were filled in: a cell that is `MISSING`, or a level `UNSEEN` in
    training. X may have an axis of imputations after the rows', which the draws take in turn.
    """

    X: np.ndarray
    y: Any = None  # an array, or None for new rows
    extras: dict[str, np.ndarray] = field(default_factory=dict)
    gaps: np.ndarray | None = None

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
        y, gaps = (part if part is None else part[which] for part in (self.y, self.gaps))
        return Rows(self.X[which], y, extras, gaps)


def take(table: Any, rows: np.ndarray) -> Any:
    """Some rows of a user's table or target, in the form that it has."""
    if hasattr(table, "iloc"):
        return table.iloc[rows]
    return table[rows] if hasattr(table, "ordered") else np.asanyarray(table)[rows]
