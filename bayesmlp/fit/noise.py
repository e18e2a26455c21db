"""Which of a model's variables describe the noise. The graph says, and not their names."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pytensor.tensor as pt
import xarray as xr
from pymc.logprob.transforms import LogTransform
from pytensor.graph.traversal import ancestors, toposort

from bayesmlp.models.infinite.noise import LearnedNoise
from bayesmlp.specification.blueprint import Blueprint


@dataclass(frozen=True)
class Noise:
    """`level` names the variable that holds σ, or σ² if `squared`.

    `shape` names the others that leave the mean alone. With `shared`, one σ serves every row
    and output.
    """

    level: str | None
    squared: bool
    shape: list[str]
    shared: bool
    learned: LearnedNoise | None = None

    @classmethod
    def find(cls, blueprint: Blueprint, point: xr.Dataset) -> Self:
        """Read the graph, and nudge each variable of one draw to see whether the mean moves."""
        bound = blueprint.sampled
        model, y = bound.model, getattr(bound.model["y"].tag, "latent", bound.model["y"])
        nudged = [point, *(point.assign({v.name: 0.9 * point[v.name]}) for v in model.free_RVs)]
        draws = np.vstack([bound.predictor.stack(each) for each in nudged])
        before, *after = bound.predictor.mean(draws, blueprint.data(blueprint.rows[:50]))
        idle = [
            rv
            for rv, mean in zip(model.free_RVs, after, strict=True)
            if np.allclose(mean, before, rtol=1e-14, atol=0)
        ]
        # A continuous distribution's last parameter is its scale.
        *others, scale = y.owner.op.dist_params(y.owner) or [y]
        in_scale, in_others = (set(ancestors(v, model.free_RVs)) for v in ([scale], others))
        levels = [
            rv
            for rv in model.free_RVs
            if y.dtype.startswith("float") and rv in in_scale
            if rv in idle or (others and rv not in in_others)
            if isinstance(model.rvs_to_transforms[rv], LogTransform)
        ]
        if len(levels) != 1:
            return cls(None, False, [rv.name for rv in idle], False)
        (level,) = levels
        readers = [node.op for node in toposort([y]) if level in node.inputs]
        varies = any(model[name] in in_scale for name in bound.inputs)
        shape = [rv.name for rv in idle if rv is not level]
        return cls(
            level.name,
            pt.sqrt in readers,
            shape,
            not (varies or level.ndim),
            blueprint.recipe.parts.find(LearnedNoise),
        )

    def sd(self, variables: xr.Dataset) -> xr.DataArray | None:
        """Draws of σ on the model's scale, if it has one."""
        if self.level is None:
            return None
        sigma = variables[self.level] ** (0.5 if self.squared else 1)
        return self.learned.whole_sd(sigma, variables) if self.learned else sigma
