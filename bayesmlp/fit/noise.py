"""Which of a model's variables describe the noise. The graph says, and not their names."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pymc as pm
import xarray as xr
from pymc.distributions.censored import CensoredRV
from pymc.logprob.transforms import LogTransform
from pytensor.graph import Variable
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.basic import NormalRV, StudentTRV

from bayesmlp.inference.parameters import interpreted
from bayesmlp.models.infinite.noise.learned import LearnedNoise
from bayesmlp.specification.blueprint import Blueprint


@dataclass(frozen=True)
class Noise:
    """σ is `factor` × the variable `level`, to this `power`. Only a Normal or a t has a σ.

    `shape` names the other variables that leave the mean alone. With `shared`, one σ serves every
    row and output.
    """

    shape: list[str]
    level: str | None = None
    power: float = 1.0
    factor: float = 1.0
    shared: bool = False
    learned: LearnedNoise | None = None

    @classmethod
    def find(cls, blueprint: Blueprint, point: xr.Dataset) -> Self:
        """Read the graph, and nudge each variable of one draw to see whether the mean moves."""
        bound = blueprint.sampled
        model = bound.model
        nudged = [point, *(point.assign({v.name: 0.9 * point[v.name]}) for v in model.free_RVs)]
        draws = np.vstack([bound.predictor.stack(each) for each in nudged])
        before, *after = bound.predictor.mean(draws, blueprint.data(blueprint.rows[:50]))
        idle = [
            rv.name
            for rv, mean in zip(model.free_RVs, after, strict=True)
            if np.allclose(mean, before, rtol=1e-14, atol=0)
        ]
        y = model["y"]
        y = y.owner.inputs[0] if isinstance(y.owner.op, CensoredRV) else y
        if not isinstance(y.owner.op, NormalRV | StudentTRV):
            return cls(idle)

        *others, scale = y.owner.op.dist_params(y.owner)
        in_scale, in_others = (set(ancestors(v, model.free_RVs)) for v in ([scale], others))
        levels = [
            rv
            for rv in model.free_RVs
            if rv in in_scale and rv not in in_others
            if isinstance(model.rvs_to_transforms[rv], LogTransform)
        ]
        if len(levels) != 1:
            return cls(idle)
        (level,) = levels
        power, factor = _power_law(model, scale, level, point)
        varies = any(data in in_scale and data.ndim for data in model.data_vars)
        if power is None:
            return cls(idle)
        return cls(
            shape=[name for name in idle if name != level.name],
            level=level.name,
            power=power,
            factor=1.0 if varies else factor,
            shared=not (varies or level.ndim),
            learned=blueprint.recipe.parts.find(LearnedNoise),
        )

    def sd(self, variables: xr.Dataset) -> xr.DataArray | None:
        """Draws of σ on the model's scale, if it has one."""
        if self.level is None:
            return None
        sigma = self.factor * variables[self.level] ** self.power
        return self.learned.whole_sd(sigma, variables) if self.learned else sigma


def _power_law(
    model: pm.Model, scale: Variable, level: Variable, point: xr.Dataset
) -> tuple[float | None, float]:
    """How the scale follows a standard deviation, a variance or a precision; or None."""
    values = {rv: rv.type() for rv in model.free_RVs}
    (graph,) = graph_replace([scale + 0.0], values, strict=False)
    function = interpreted(list(values.values()), [graph])

    def scale_at(value: float) -> float:
        draw = {rv: point[rv.name].values[0, 0] for rv in values}
        draw[level] = np.full_like(draw[level], value)
        return float(np.ravel(function(*draw.values())[0])[0])

    # Far out, so that no floor under the scale counts
    for size, powers in ((1e12, (1.0, 0.5)), (1e-12, (-0.5,))):
        power = np.log(scale_at(4 * size) / scale_at(size)) / np.log(4)
        if found := [own for own in powers if np.isclose(power, own, atol=1e-3)]:
            return found[0], float(f"{scale_at(size) / size ** found[0]:.9g}")
    return None, 1.0
