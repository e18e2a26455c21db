"""The layers between the inputs and the mean of y."""

from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Variable
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors, toposort
from scipy import special

from bayesmlp.inference.parameters import interpreted
from bayesmlp.models.fitting.graphs import is_product, shape_of
from bayesmlp.specification.contract import BoundModel

_GRID = np.linspace(-3, 3, 25)
_ACTIVATIONS = {
    "relu": np.maximum(_GRID, 0),
    "smooth_relu": np.maximum(_GRID, 0) + np.maximum(0.5 - np.abs(_GRID), 0) ** 2 / 2,
    "tanh": np.tanh(_GRID),
    "sigmoid": special.expit(_GRID),
}


class Layers(NamedTuple):
    """The products with weights along the longest way from the inputs, first to last."""

    products: list[Apply]

    @classmethod
    def of(cls, bound: BoundModel) -> "Layers":
        model = bound.model
        inputs = {model[name] for name in bound.inputs}
        ways: dict[Variable, list[Apply]] = {}
        for node in toposort([bound.new_y], blockers=model.free_RVs):
            if not is_product(node.op):
                continue
            left, right = (set(ancestors([own], blockers=model.free_RVs)) for own in node.inputs)
            if left & inputs and not right.isdisjoint(model.free_RVs) and not right & inputs:
                earlier = [way for product, way in ways.items() if product in left]
                ways[node.outputs[0]] = [*max(earlier, key=len, default=[]), node]
        # The scale may have a network too.
        mean = next(iter(_parameters(bound.new_y)), bound.new_y)
        of_mean = set(ancestors([mean]))
        found = [way for product, way in ways.items() if product in of_mean] or [*ways.values()]
        return cls(max(found, key=len, default=[]))

    @property
    def widths(self) -> list[int]:
        """Of the inputs, and of each hidden layer."""
        return [shape_of(node.inputs[0])[0] for node in self.products]

    @property
    def are_hidden(self) -> bool:
        return len(self.products) > 1

    @property
    def activation(self) -> str | None:
        """That of the first hidden layer, if it is one of ours, scaled or shifted."""
        first, second = self.products[:2]
        after = second.inputs[0]
        sums = [node.outputs[0] for node in toposort([after]) if node.op == pt.add]
        before = next((own for own in sums if first.outputs[0] in set(ancestors([own]))), None)
        if before is None:
            return None
        grid = pt.constant(np.repeat(_GRID[:, None], self.widths[1], axis=1))
        graph = graph_replace(after, {before: before.type.filter_variable(grid)}, strict=False)
        try:
            values = interpreted([], [graph])()[0][:, 0]
        except (ValueError, AssertionError):  # the layer also reads the rows themselves
            return None
        for name, known in _ACTIVATIONS.items():
            found, known = values - values[0], known - known[0]
            if np.allclose(found * known[-1], known * found[-1]):
                return name
        return None


def _parameters(y: Variable) -> list[Variable]:
    """Those of a Normal or a Student-t, without the degrees of freedom."""
    is_known = getattr(y.owner.op, "name", None) in ("normal", "t")
    return list(y.owner.op.dist_params(y.owner)[-2:]) if is_known else []
