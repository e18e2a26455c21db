"""Numeric targets in which some cells give only a limit, such as <0.05 or >200.

Such a target is known in every row once it is clipped to the strictest of its limits. So errors and
coverage are those of the clipped target, which any model can be asked to predict.
"""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from bayesmlp.evaluation.arguments import Table, Target, unmasked

_MIDPOINTS = (np.arange(100) + 0.5) / 100
_LIMIT = re.compile(r"\s*([<≤>≥])=?\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*")


def split_limits(y: Target) -> tuple[Target, np.ndarray]:
    """y with each limit as a number; and the sides: −1 below the limit, 1 above, and 0 exact."""
    cells = np.asarray(unmasked(y))
    sides = np.zeros(cells.shape)
    if cells.dtype.kind not in "OU":
        return y, sides
    cells = cells.astype(object)
    for place, cell in np.ndenumerate(cells):
        if isinstance(cell, str) and (found := _LIMIT.fullmatch(cell)):
            cells[place], sides[place] = float(found[2]), -1 if found[1] in "<≤" else 1
    if not sides.any():
        return y, sides
    if isinstance(y, pd.DataFrame):
        return pd.DataFrame(cells, y.index, y.columns), sides
    return (pd.Series(cells, y.index, name=y.name) if isinstance(y, pd.Series) else cells), sides


def with_marks(values: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """The reverse of `split_limits`."""
    if not sides.any():
        return values
    cells = values.astype(object)
    for place in zip(*np.nonzero(sides), strict=True):
        cells[place] = f"{'<' if sides[place] < 0 else '>'}{values[place]:.12g}"
    return cells


def seen_range(y: Target) -> tuple[np.ndarray, np.ndarray]:
    """For each column of y, its highest lower limit and its lowest upper one, or else ∓∞."""
    values, sides = split_limits(y)
    limits, sides = (np.asarray(each, float).reshape(len(sides), -1) for each in (values, sides))
    low = limits.max(axis=0, where=sides < 0, initial=-np.inf)
    high = limits.min(axis=0, where=sides > 0, initial=np.inf)
    if (low >= high).any():
        raise ValueError(
            "One target is below a limit that is at least as high as one that another is above, so "
            "errors cannot be measured. Compare models by loo() or log_predictive_density."
        )
    return low, high


def as_seen(y: Target, values: np.ndarray | None = None) -> np.ndarray:
    """Values clipped to that range: y's own, or some in its shape, perhaps with a further axis."""
    values = np.asarray(split_limits(y)[0] if values is None else values, float)
    low, high = seen_range(y)
    by_output = values.reshape(len(values), len(low), -1)
    return by_output.clip(low[:, None], high[:, None]).reshape(values.shape)


def seen_mean(y: Target, mean: np.ndarray, quantiles: Callable | None) -> np.ndarray:
    """The predicted mean of the clipped target, from its `quantiles` if a model has those."""
    if quantiles is None or not split_limits(y)[1].any():
        return as_seen(y, mean)
    return as_seen(y, quantiles(_MIDPOINTS)).mean(axis=-1).reshape(np.shape(mean))


def quantiles_of(model: object, X: Table) -> Callable | None:
    """A model's predictive quantiles of these rows, as `seen_mean` takes them."""
    predict = getattr(model, "predict_quantiles", None)
    return predict and (lambda shares: predict(X, shares))
