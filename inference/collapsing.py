"""Metropolis–Hastings with a conjugate output layer integrated out (Liu, 1994)."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable

from bayesmlp.inference.density import LogDensity
from bayesmlp.inference.marginal import ConjugateLayer, marginal
from bayesmlp.inference.metropolis import JointMetropolis


class CollapsedMetropolis(JointMetropolis):
    """Moves the other variables under their marginal posterior, and draws the layer exactly.

    `layer` is the model's `OutputLayer`. The evaluation that gives the density gives the draw too,
    from Normal numbers that are renewed at each kept step.
    """

    def __init__(
        self,
        vars: Sequence[Variable] | None = None,
        *,
        layer: ConjugateLayer,
        model: pm.Model,
        **options: Any,
    ) -> None:
        self._layer, self._size = layer, layer.size
        self._drawn = {v.name: v.type.shape for v in layer.weights}
        moved = [v for v in model.value_vars if v not in layer.weights]
        super().__init__(moved, model=model, **options)
        del self._layer  # workers need only the compiled code

    def __getnewargs_ex__(self) -> tuple:
        args, options = super().__getnewargs_ex__()
        return args, options | {"layer": None}

    def _log_density(self, model: pm.Model, shapes: dict, held: dict) -> LogDensity:
        noise = pt.dmatrix("noise")
        found = marginal(self._layer, noise)
        return LogDensity(model, shapes, gradient=True, held={noise: self._size}, marginal=found)

    def _hold(self, point: dict[str, np.ndarray]) -> bool:
        self.density.hold({"noise": self.rng.standard_normal(self._size)})
        return False

    def check(self, point: dict[str, np.ndarray], *, starting: bool = False) -> None:
        noise = np.random.default_rng(0).standard_normal(self._size)  # not the chain's own numbers
        super().check(point | {"noise": noise}, starting=starting)
        self.density.hold({"noise": np.zeros(self._size)})  # as it was made

    def step(self, point: dict[str, np.ndarray]) -> tuple[dict[str, np.ndarray], list[dict]]:
        point, stats = super().step(point)
        q, density = self._last
        if not stats[0]["accepted"]:  # then it still holds the last step's draw
            density = self.density(q)
        start = 1 + len(q)
        for name, shape in self._drawn.items():
            end = start + math.prod(shape)
            point[name], start = density[start:end].reshape(shape), end
        return point, stats
