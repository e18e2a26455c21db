"""Metropolis–Hastings with a conjugate output layer integrated out (Liu, 1994).

For Y ~ N(Φ S u, σ² I), with standard Normal u and diagonal S, the posterior of u has the precision
A = I + S ΦᵀΦ S / σ². One Cholesky factor of A gives the marginal density, its gradient and a draw.
"""

import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable

from bayesmlp.inference.backend.cholesky import InverseRoot
from bayesmlp.inference.density import LogDensity, Marginal
from bayesmlp.inference.metropolis import JointMetropolis


class Layer(Protocol):
    """y ~ N([fixed, moving] diag(scales) u, variance), as the models' `OutputLayer` gives it."""

    @property
    def weights(self) -> list[Variable]: ...
    @property
    def fixed(self) -> Variable: ...
    @property
    def moving(self) -> Variable | None: ...
    @property
    def scales(self) -> Variable: ...
    @property
    def sds(self) -> Variable: ...
    @property
    def variance(self) -> Variable: ...
    @property
    def targets(self) -> Variable: ...
    @property
    def counts(self) -> Variable: ...
    @property
    def potentials(self) -> list[Variable]: ...
    @property
    def size(self) -> tuple[int, int]: ...
    def work(self, rows: int) -> float: ...


def marginal(layer: Layer, noise: Variable) -> Marginal:
    """The likelihood without the layer's weights, and a draw of them from Normal `noise`."""
    (m, p), variance, scales = layer.size, layer.variance, layer.scales
    root = pt.sqrt(layer.counts)[:, None]
    known = root * pt.concatenate([layer.fixed, layer.targets], axis=1)
    k, squares = layer.fixed.shape[1], known.T @ known
    gram, projected = squares[:k, :k], squares[:k, k:]
    if layer.moving is not None:
        moving = root * layer.moving
        cross = known.T @ moving
        below = pt.concatenate(
            [pt.zeros((m - k, k)), moving.T @ moving], axis=1
        )  # zeros are unread
        gram = pt.concatenate([pt.concatenate([gram, cross[:k]], axis=1), below])
        projected = pt.concatenate([projected, cross[k:].T])
    relative = scales / variance
    inverse = InverseRoot()(np.eye(m) + gram * scales[:, None] * relative)
    white = inverse @ (relative[:, None] * projected)
    mean, draw = inverse.T @ white, inverse.T @ (white + noise)
    misfit, count = (known[:, k:] ** 2).sum() / variance - (white**2).sum(), p * layer.counts.sum()
    value = p * pt.log(inverse.ravel()[:: m + 1]).sum()  # its diagonal
    value -= (misfit + count * pt.log(2 * np.pi * variance)) / 2

    by_log_scale = (mean**2).sum(axis=1) - p * (1 - (inverse**2).sum(axis=0))
    slopes = {
        scales: by_log_scale / scales,
        variance: (misfit - by_log_scale.sum() - count) / (2 * variance),
    }
    if layer.moving is not None:
        moments = p * (inverse[k:].T @ inverse[k:, k:]) + mean @ mean[k:].T
        mix = -scales[:, None] * moments * relative[k:]
        by_known = pt.concatenate([mix[:k], mean[k:].T * relative[k:]])
        slopes[layer.moving] = root * (known @ by_known + moving @ mix[k:])
    return Marginal(value, slopes, draw * layer.sds, layer.potentials)


class CollapsedMetropolis(JointMetropolis):
    """Moves the other variables under their marginal posterior, and draws the layer exactly.

    `layer` is the model's `OutputLayer`. The evaluation that gives the density gives the draw too,
    from Normal numbers that are renewed at each kept step.
    """

    def __init__(
        self,
        vars: Sequence[Variable] | None = None,
        *,
        layer: Layer,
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
