"""Which of the table's inputs a network is given. An edited file may select or transform them."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pymc as pm
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable as Tensor

from bayesmlp.models.fitting.building import Build, Columns
from bayesmlp.models.fitting.graphs import row_data, value_of
from bayesmlp.models.fitting.parts import Part

_PROBED_ROWS = 16


class NetworkInputs(Part):
    """It has no arrays if the network is given the table as it is.

    `places` has the table's input behind each of the network's, or −1 for a mix of several.
    `seen` marks the table's inputs that the network reads at all.
    """

    name = "inputs"

    @classmethod
    def of(cls, inputs: Tensor, build: Build) -> "NetworkInputs":
        """From nudging each of the table's inputs in turn."""
        free = set(pm.modelcontext(None).free_RVs)
        if inputs.owner is None or not free.isdisjoint(ancestors([inputs])):
            return cls({})
        X, given = build.columns.X, _as_function(inputs, build)
        rows = np.linspace(0, len(X) - 1, _PROBED_ROWS).astype(int)
        some, seen = X[rows], np.zeros(X.shape[1], bool)
        before = given(rows, some).copy()
        places, sources = np.zeros((2, before.shape[1]), int)
        for place, column in enumerate(X.T):
            some[:, place] = np.where(column[rows] > column.mean(), column.min(), column.max() + 1)
            moved = np.any(given(rows, some) != before, axis=0)
            some[:, place], places[moved], seen[place] = column[rows], place, moved.any()
            sources += moved
        return cls({"places": np.where(sources == 1, places, -1), "seen": seen})

    @classmethod
    def behind(cls, inputs: Tensor) -> "NetworkInputs":
        """Those that `with_prior` has found for a network with these inputs."""
        return getattr(inputs.tag, "given", cls({}))

    @property
    def is_the_table(self) -> bool:
        return not self.arrays

    @property
    def mixes(self) -> bool:
        return bool(np.any(self.arrays.get("places", 0) < 0))

    def places(self, count: int) -> np.ndarray:
        """`count` is the number of the table's inputs."""
        return self.arrays.get("places", np.arange(count))

    def seen(self, count: int) -> np.ndarray:
        return self.arrays.get("seen", np.ones(count, bool))

    def marks(self, marks: np.ndarray) -> np.ndarray:
        """A mask of the network's inputs, from one of the table's."""
        return np.append(marks, False)[self.places(len(marks))]

    def names(self, names: Sequence[str]) -> list[str]:
        """From those of the table's inputs."""
        places = enumerate(self.places(len(names)))
        return [names[place] if place >= 0 else f"input {number}" for number, place in places]

    def columns(self, inputs: Tensor, build: Build) -> Columns:
        """What is known of the network's inputs. A mix is a numeric column of its own."""
        if not set(build.model.free_RVs).isdisjoint(ancestors([inputs])):
            raise ValueError(
                "the network's inputs depend on a free variable, so its prior cannot be fitted to "
                "them before sampling. Use fixed inputs, or prior='adaptive'"
            )
        table = build.columns
        if self.is_the_table:
            return table
        X, places = np.asarray(value_of(inputs), dtype=float), self.arrays["places"]
        if not np.isfinite(X).all():
            raise ValueError("the network's inputs are not all finite. X is centred and scaled")
        owners = np.where(places < 0, -1 - np.arange(len(places)), table.owners[places])
        unchanged = np.all(table.X[:, places] == X, axis=0)
        return Columns(
            X,
            np.unique(owners, return_inverse=True)[1],
            self.marks(table.indicators),
            self.marks(table.clinical),
            table.impute and partial(_imputed, _as_function(inputs, build), table.impute),
            np.broadcast_to(table.days, len(table.owners))[places] * unchanged,
        )


def _as_function(inputs: Tensor, build: Build) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """The network's inputs for the positions of some rows, with other values of X in those rows."""
    X = build.columns.X
    data = {v: v.get_value(borrow=True) for v in row_data([inputs], len(X))}
    tensors, is_table = [v.type() for v in data], [np.array_equal(v, X) for v in data.values()]
    graph = graph_replace(inputs, dict(zip(data, tensors, strict=True)), strict=False)
    function = build.interpret(tensors, [graph])

    def given(rows: np.ndarray, some: np.ndarray) -> np.ndarray:
        arrays = zip(data.values(), is_table, strict=True)
        with np.errstate(all="ignore"):
            return function(*(some if table else values[rows] for values, table in arrays))[0]

    return given


def _imputed(given: Callable, impute: Callable, rows: np.ndarray) -> np.ndarray:
    return np.stack([given(rows, X) for X in impute(rows).swapaxes(0, 1)], axis=1)
