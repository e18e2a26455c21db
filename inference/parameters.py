"""A model's free variables as one flat vector, and back.

These graphs run a few times a fit, so they are interpreted: compiling them would take longer.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Protocol

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from pymc.initial_point import make_initial_point_expression
from pymc.pytensorf import collect_default_updates, find_rng_nodes, reseed_rngs
from pymc.vartypes import continuous_types
from pytensor.graph import Variable, vectorize_graph
from pytensor.graph.replace import clone_replace, graph_replace

from bayesmlp.inference.backend.fallback import interpreted


def seeded(outputs: Sequence[Variable], seed: int, inputs: Sequence[Variable] = ()) -> Callable:
    """An interpreted function that draws the `outputs` anew at each call, from its own seed."""
    fresh = {rng: pytensor.shared(np.random.default_rng()) for rng in find_rng_nodes(outputs)}
    outputs = clone_replace(list(outputs), fresh)
    reseed_rngs(list(fresh.values()), seed)
    return interpreted(inputs, outputs, collect_default_updates(outputs))


def for_each_draw(
    outputs: Sequence[Variable], draws: Mapping[Variable, np.ndarray]
) -> list[np.ndarray]:
    """The `outputs` at every draw of their inputs, stacked on a leading axis."""
    return _over_draws(outputs, list(draws))(*draws.values())


def _over_draws(outputs: Sequence[Variable], inputs: Sequence[Variable]) -> Callable:
    stacks = {v: pt.tensor(dtype=v.dtype, shape=(None, *v.type.shape)) for v in inputs}
    function = interpreted(stacks.values(), vectorize_graph(list(outputs), stacks))
    return lambda *draws: [
        np.broadcast_to(value, (len(draws[0]), *np.shape(value)[np.ndim(value) - output.ndim :]))
        for output, value in zip(outputs, function(*draws), strict=True)
    ]


class RoughPosterior(Protocol):
    """A variable's mean and sd. Weights that are `independent` are also nearly Normal."""

    @property
    def mean(self) -> np.ndarray: ...
    @property
    def sd(self) -> np.ndarray: ...
    @property
    def independent(self) -> bool: ...


class Parameters:
    """The free variables, in the model's order, on the unconstrained scale that samplers use."""

    def __init__(
        self,
        model: pm.Model,
        initvals: Mapping[Variable, float] | None = None,
        guesses: Mapping[str, RoughPosterior] | None = None,
    ) -> None:
        self.model = model
        free = {rv.name for rv in model.free_RVs}
        self._guesses = {name: own for name, own in (guesses or {}).items() if name in free}
        own = {rv: value for rv, value in model.rvs_to_initial_values.items() if value is not None}
        self._initvals = {**(initvals or {}), **own}
        values = seeded(self._starts("support_point"), 0)()
        self.initial = dict(zip((v.name for v in model.value_vars), values, strict=True))
        self.shapes = {v: np.shape(self.initial[v.name]) for v in model.value_vars}
        self.size = sum(int(np.prod(shape)) for shape in self.shapes.values())

    def _starts(self, strategy: str) -> list[Variable]:
        return make_initial_point_expression(
            free_rvs=self.model.free_RVs,
            rvs_to_transforms=self.model.rvs_to_transforms,
            initval_strategies=self._initvals if strategy != "prior" else {},
            default_strategy=strategy,
            return_transformed=True,
        )

    def flatten(self, point: Mapping[str, np.ndarray]) -> np.ndarray:
        """One point as a vector."""
        return np.concatenate([np.ravel(point[v.name]) for v in self.shapes], dtype=float)

    def split(self, q: np.ndarray) -> dict[str, np.ndarray]:
        """Vectors along the last axis of `q`, as named arrays."""
        ends = np.cumsum([int(np.prod(shape)) for shape in self.shapes.values()])
        return {
            variable.name: part.reshape((*q.shape[:-1], *shape)).astype(variable.dtype)
            for (variable, shape), part in zip(
                self.shapes.items(), np.split(q, ends[:-1], axis=-1), strict=True
            )
        }

    @cached_property
    def spread(self) -> np.ndarray:
        """Each element's rough prior sd; for a transformed variable, such as a scale, 1."""
        plain = {
            variable: start
            for variable, start in zip(self.shapes, self._starts("prior"), strict=True)
            if not self.transformed(variable)
        }
        sds = {v: float(v.dtype in continuous_types) for v in self.shapes}
        # A flat prior has no draws.
        with suppress(NotImplementedError), np.errstate(all="ignore"):
            draw = seeded(list(plain.values()), 0)
            for variable, *draws in zip(plain, *(draw() for _ in range(8)), strict=True):
                sd = 1.48 * np.median(np.abs(np.array(draws) - self.initial[variable.name]))
                sds[variable] *= sd if 0 < sd < np.inf else 1.0
        return self.flatten({v.name: np.full(shape, sds[v]) for v, shape in self.shapes.items()})

    @cached_property
    def guess(self) -> tuple[np.ndarray, np.ndarray]:
        """Each element's rough posterior mean and sd, from its variable's guess; or NaN."""
        means, sds = (
            {v.name: np.full(s, np.nan) for v, s in self.shapes.items()} for _ in range(2)
        )
        initial, spread = self.initial, self.split(self.spread)
        for variable, shape in self.shapes.items():
            name = variable.name
            guess = self._guesses.get(self.model.values_to_rvs[variable].name)
            if guess is None or np.shape(guess.mean) != shape:
                continue
            means[name], sds[name] = guess.mean, np.minimum(guess.sd, spread[name])
            if guess.independent and self.transformed(variable):  # an edit has bounded the weights
                means[name] = initial[name]
            elif guess.independent:  # or it may have narrowed their prior
                means[name] = np.clip(
                    guess.mean, *(initial[name] + k * spread[name] for k in (-6, 6))
                )
        return self.flatten(means), self.flatten(sds)

    @property
    def nearly_normal(self) -> bool:
        """Whether the main weights' posterior is known to be nearly Normal and independent."""
        return any(guess.independent for guess in self._guesses.values())

    def transformed(self, variable: Variable) -> bool:
        """Whether the sampler sees this variable through a transform, as it does log σ²."""
        return self.model.rvs_to_transforms[self.model.values_to_rvs[variable]] is not None

    def scattered(self, rng: np.random.Generator) -> np.ndarray:
        """A random start. A network's usual one, all zeros, is a saddle point."""
        spread = np.minimum(self.spread, 1.5)  # a weak prior's draws would saturate a link
        noise, (mean, sd) = rng.standard_normal(self.size), self.guess
        at_random = self.flatten(self.initial) + 0.5 * spread * noise
        return np.where(np.isnan(mean), at_random, mean + sd * noise)

    def unconstrained(self, variables: xr.Dataset) -> np.ndarray:
        """The inverse of `posterior`."""
        model, shape = self.model, (variables.sizes["chain"], variables.sizes["draw"])
        inputs = {rv: rv.type() for rv in model.free_RVs}
        graphs = [
            transform.forward(rv, *rv.owner.inputs)
            if (transform := model.rvs_to_transforms[rv])
            else rv
            for rv in inputs
        ]
        flat = {
            v: variables[rv.name].values.reshape(-1, *variables[rv.name].shape[2:])
            for rv, v in inputs.items()
        }
        values = for_each_draw(
            [inputs[g] if g in inputs else graph_replace(g, inputs, strict=False) for g in graphs],
            flat,
        )
        return np.concatenate([value.reshape(*shape, -1) for value in values], axis=-1, dtype=float)

    def posterior(self, q: np.ndarray) -> xr.Dataset:
        """Draws of shape (chain, draw, size) as the model's variables and `Deterministic`s."""
        variables, flat = (
            [*self.model.free_RVs, *self.model.deterministics],
            self.split(q.reshape(-1, self.size)),
        )
        values = self._constrained(*flat.values())
        return posterior_dataset(
            {
                variable.name: np.array(value).reshape(*q.shape[:2], *value.shape[1:])
                for variable, value in zip(variables, values, strict=True)
            }
        )

    @cached_property
    def _constrained(self) -> Callable[..., list[np.ndarray]]:
        variables = [*self.model.free_RVs, *self.model.deterministics]
        return _over_draws(self.model.replace_rvs_by_values(variables), list(self.shapes))


def posterior_dataset(draws: Mapping[str, np.ndarray]) -> xr.Dataset:
    """Arrays of shape (chain, draw, ...) under the dimension names that PyMC would give them."""
    dataset = xr.Dataset(
        {
            name: (("chain", "draw", *(f"{name}_dim_{i}" for i in range(value.ndim - 2))), value)
            for name, value in draws.items()
        }
    )
    return dataset.assign_coords({dim: np.arange(n) for dim, n in dataset.sizes.items()})
