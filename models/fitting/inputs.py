"""The table's inputs, and which of them a network is given. A file may select or transform them."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from pytensor.graph.replace import graph_replace
from pytensor.tensor import TensorVariable as Tensor

from bayesmlp.models.fitting.graphs import row_data, value_of
from bayesmlp.models.fitting.parts import Part

type Interpret = Callable[[Iterable[Tensor], Sequence[Tensor]], Callable]
"""From a graph's inputs and outputs to a function of arrays."""

_PROBED_ROWS = 16


class InputColumns(NamedTuple):
    """What an estimator knows of the inputs X, and a bare array does not show."""

    X: np.ndarray
    owners: np.ndarray
    """The number of the table's column that each input belongs to."""
    indicators: np.ndarray
    """Marks the inputs of categories."""
    clinical: np.ndarray
    """Marks the few of a wide table that are not of its bulk."""
    impute: Callable[[np.ndarray], np.ndarray] | None = None
    """From the positions of some rows to (rows, imputations, inputs), if any cells are missing."""
    days: np.ndarray | float = 0.0
    """How many days a unit of each input is, if it is a date."""
    origins: np.ndarray | float = 0.0
    """The day, since 1970, at which each such input is 0."""
    names: Sequence[Hashable] = ()
    """Those of the table's columns."""
    labels: Sequence[Hashable] = ()
    """Those of the inputs, such as "site: north"."""
    unscaled: Callable[[np.ndarray], np.ndarray] = np.asarray
    """From rows of inputs to the same in their own units."""

    @classmethod
    def plain(cls, table: ArrayLike) -> Self:
        """Of an array or a DataFrame of numbers, which are taken as they are."""
        X = np.ascontiguousarray(table, dtype=float)
        every = np.ones(X.shape[-1], bool)
        names = list(getattr(table, "columns", range(len(every))))
        return cls(X, np.arange(len(every)), ~every, every, names=names, labels=names)


@dataclass(frozen=True)
class Selection:
    places: np.ndarray
    """The table's input behind each of the network's, or −1 for a mix of several."""
    seen: np.ndarray
    """Marks the table's inputs that the network reads at all."""


@dataclass(frozen=True)
class NetworkInputs(Part):
    """It has no `selection` if the network is given the table as it is."""

    selection: Selection | None = None

    name = "inputs"

    @classmethod
    def of(cls, inputs: Tensor, X: np.ndarray, interpret: Interpret) -> Self:
        """From nudging each of the table's inputs in turn."""
        given = _as_function(inputs, X, interpret)
        rows = np.linspace(0, len(X) - 1, _PROBED_ROWS).astype(int)
        some = X[rows]
        before = given(rows, some).copy()
        seen = np.zeros(X.shape[1], bool)
        places, sources = np.zeros((2, before.shape[1]), int)
        for place, column in enumerate(X.T):
            some[:, place] = np.where(column[rows] > column.mean(), column.min(), column.max() + 1)
            moved = np.any(given(rows, some) != before, axis=0)
            some[:, place] = column[rows]
            places[moved] = place
            seen[place] = moved.any()
            sources += moved
        return cls(Selection(np.where(sources == 1, places, -1), seen))

    @property
    def is_the_table(self) -> bool:
        return self.selection is None

    @property
    def mixes(self) -> bool:
        return self.selection is not None and bool(np.any(self.selection.places < 0))

    def places(self, count: int) -> np.ndarray:
        """`count` is the number of the table's inputs."""
        return self.selection.places if self.selection else np.arange(count)

    def seen(self, count: int) -> np.ndarray:
        return self.selection.seen if self.selection else np.ones(count, bool)

    def marks(self, marks: np.ndarray) -> np.ndarray:
        """A mask of the network's inputs, from one of the table's."""
        return np.append(marks, False)[self.places(len(marks))]

    def names(self, names: Sequence[str]) -> list[str]:
        """From those of the table's inputs."""
        places = enumerate(self.places(len(names)))
        return [names[place] if place >= 0 else f"input {number}" for number, place in places]

    def columns(self, inputs: Tensor, table: InputColumns, interpret: Interpret) -> InputColumns:
        """What is known of the network's inputs. A mix is a numeric column of its own."""
        if self.selection is None:
            return table
        X = np.asarray(value_of(inputs), dtype=float)
        if not np.isfinite(X).all():
            raise ValueError(
                "the network's inputs are not all finite. X is centred and scaled, and bm.column "
                "gives a column in its own units"
            )
        places = self.selection.places
        owners = np.where(places < 0, -1 - np.arange(len(places)), table.owners[places])
        unchanged = np.all(table.X[:, places] == X, axis=0)
        given = _as_function(inputs, table.X, interpret)
        return InputColumns(
            X,
            np.unique(owners, return_inverse=True)[1],
            self.marks(table.indicators),
            self.marks(table.clinical),
            table.impute and partial(_imputed, given, table.impute),
            np.broadcast_to(table.days, len(table.owners))[places] * unchanged,
            np.broadcast_to(table.origins, len(table.owners))[places],
        )


def _as_function(
    inputs: Tensor, X: np.ndarray, interpret: Interpret
) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """The network's inputs for the positions of some rows, with other values of X in those rows."""
    data = {v: v.get_value(borrow=True) for v in row_data([inputs], len(X))}
    tensors = [v.type() for v in data]
    is_table = [np.array_equal(values, X) for values in data.values()]
    graph = graph_replace(inputs, dict(zip(data, tensors, strict=True)), strict=False)
    function = interpret(tensors, [graph])

    def given(rows: np.ndarray, some: np.ndarray) -> np.ndarray:
        arrays = zip(data.values(), is_table, strict=True)
        with np.errstate(all="ignore"):
            return function(*(some if table else values[rows] for values, table in arrays))[0]

    return given


def _imputed(given: Callable, impute: Callable, rows: np.ndarray) -> np.ndarray:
    return np.stack([given(rows, X) for X in impute(rows).swapaxes(0, 1)], axis=1)
