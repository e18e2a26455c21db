"""What may hide in an array that a user passes: row labels in another order, and a mask."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

type Table = pd.DataFrame | np.ndarray | Sequence
"""A user's rows. Polars and Arrow frames serve too."""
type Target = pd.Series | Table
"""A user's targets, or anything else with a value for each row."""


def check_order(**tables: Target | None) -> None:
    """Rows meet by position, so refuse labels that are the same but in another order."""
    labelled = {n: t.index for n, t in tables.items() if isinstance(t, pd.Series | pd.DataFrame)}
    for (first, ours), (name, theirs) in combinations(labelled.items(), 2):
        if len(ours) == len(theirs) and not ours.equals(theirs) and set(ours) == set(theirs):
            raise ValueError(
                f"{name} has the same row labels as {first}, in another order. Match them by label "
                f"with {name}.loc[{first}.index], or by position with {name}.to_numpy()."
            )


def unmasked(values: Any) -> Any:
    """A masked array, or a list of them, with NaN in its masked cells. Anything else as it is."""
    if isinstance(values, list | tuple) and any(map(np.ma.isMaskedArray, values)):
        values = np.ma.array(values)
    if not np.ma.isMaskedArray(values):
        return values
    return np.ma.filled(values.astype(float if values.dtype.kind in "biuf" else object), np.nan)
