"""The values in a graph that do not depend on the parameters. NumPy computes them, once."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from pytensor.graph import Apply, Variable


class Fixed:
    """A value that follows from constants, shapes and the `data` variables alone.

    It keeps its `recipe` and the `parts` that the recipe takes, so that it can follow new data.
    """

    data: frozenset[Variable]

    def __init__(
        self, recipe: Callable, parts: Sequence["Fixed"] = (), data: Variable | None = None
    ) -> None:
        self.recipe, self.parts = recipe, parts
        self.own, self.shape = data, np.shape(self.value)
        self.data = frozenset([] if data is None else [data]).union(*(part.data for part in parts))

    @cached_property
    def value(self) -> Any:
        """An array, or whatever else an operation passes on, such as a sparse matrix."""
        return self.recipe(*(part.value for part in self.parts))

    def forget(self) -> None:
        """Free the value's memory. It is computed again if it is ever needed."""
        self.__dict__.pop("value", None)

    def given(self, data: Mapping[Variable, np.ndarray], known: dict["Fixed", Any]) -> Any:
        """Its value with other data. `known` keeps the values that are computed on the way."""
        if self.data.isdisjoint(data):
            return self.value
        if self not in known:
            parts = [part.given(data, known) for part in self.parts]
            known[self] = self.recipe(*parts) if self.own is None else data[self.own]
        return known[self]


def constant(value: object, data: Variable | None = None) -> Fixed:
    """A value that is given: a constant, or that of the shared variable `data`."""
    return Fixed(lambda: value, data=data)


def performed(node: Apply, inputs: Sequence[Fixed]) -> list[Fixed]:
    """The outputs of an operation, by PyTensor's Python code for it."""
    return [Fixed(lambda *v, i=i: _perform(node, *v)[i], inputs) for i in range(node.nout)]


def _perform(node: Apply, *values: object) -> list:
    cells, out = [[value] for value in values], [[None] for _ in node.outputs]
    try:
        node.op.perform(node, list(values), out)
    except NotImplementedError:  # such as a Scan, which has to be linked first
        storage = dict(zip([*node.inputs, *node.outputs], [*cells, *out], strict=True))
        node.op.make_thunk(node, storage, {v: [True] for v in storage}, [], impl="py")()
    return [cell[0] for cell in out]
