"""The table's columns, by name and in their own units."""

from collections.abc import Hashable, Iterable
from difflib import get_close_matches

import numpy as np
from pytensor.tensor import TensorVariable as Tensor

from bayesmlp.models.fitting.building import required
from bayesmlp.models.fitting.graphs import OfEachRow, shape_of
from bayesmlp.models.fitting.inputs import InputColumns

_DIGITS = 13  # that survive the scaling, so that a 0 or a whole number comes back as itself


def width(inputs: Tensor) -> int:
    """The number of columns of the inputs, or of a layer."""
    if inputs.ndim != 2:
        raise ValueError("a layer's inputs must have two axes: (rows, columns)")
    return shape_of(inputs)[0]


def column(inputs: Tensor, name: Hashable) -> Tensor:
    """A column in its own units, for training rows and new ones alike.

    A category of two levels is 1 for the later one, and "site: north" is 1 for that level. A date
    is in days. A file that calls this gets y in its own units too.
    """
    build = required("bm.column")
    table = _checked_table(inputs, build.columns, "bm.column")
    place = _place(table, name)
    build.declared.reads_own_units = True
    largest = np.abs(table.unscaled(table.X)[:, place]).max() or 1.0
    decimals = _DIGITS - int(np.ceil(np.log10(largest)))
    unscaled = table.unscaled
    return OfEachRow(lambda X: unscaled(X)[:, place].round(decimals), ())(inputs)


def without(inputs: Tensor, *names: Hashable) -> Tensor:
    """The inputs, less those of these columns. If none are left, it is one column of zeros."""
    table = _checked_table(inputs, required("bm.without").columns, "bm.without")
    kept = np.flatnonzero(~marks_of(table, names))
    return inputs[:, kept] if len(kept) else 0 * inputs[:, :1]


def marks_of(table: InputColumns, names: Iterable[Hashable]) -> np.ndarray:
    """Marks the inputs of these columns."""
    return np.isin(table.owners, [_position(table, name) for name in names])


def _checked_table(inputs: Tensor, table: InputColumns, function: str) -> InputColumns:
    is_data = hasattr(inputs, "get_value")
    if not (is_data and np.array_equal(inputs.get_value(borrow=True), table.X)):
        raise ValueError(f'{function} takes the inputs as they are given: pm.Data("X", X)')
    return table


def _position(table: InputColumns, name: Hashable) -> int:
    if name in table.names:
        return list(table.names).index(name)
    names = list(map(str, table.names))
    near = get_close_matches(str(name), names) or names[:8]
    raise ValueError(
        f"the inputs have no column {name!r}; they have {', '.join(map(repr, near))}. A column "
        "with a role, such as an exposure, is an argument of build instead"
    )


def _place(table: InputColumns, name: Hashable) -> int:
    """A number's input comes before the one that marks its gaps."""
    if name in table.labels:
        return list(table.labels).index(name)
    places = np.flatnonzero(table.owners == _position(table, name))
    if table.indicators[places[0]] and len(places) > 1:
        levels = ", ".join(repr(table.labels[place]) for place in places[:8])
        raise ValueError(f"{name!r} is a category. Ask for the indicator of a level: {levels}")
    return int(places[0])
