"""Predictions at posterior draws, all from the distribution of the model's observed `y`."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.moments.means import mean as mean_of
from pytensor.graph import Variable
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.basic import CategoricalRV
from scipy import special

from bayesmlp.inference.backend.compiled import Program, stabilised
from bayesmlp.inference.parameters import seeded

Data = Mapping[str, np.ndarray]
"""New values for the model's per-row `pm.Data`, by name."""

BLOCK_ROWS = 256
_INTERVAL_DRAWS = 2000  # the fewest values of y behind an interval
# Gauss–Hermite nodes on the probability scale: exact moments for a Normal, close for others.
_Z, _WEIGHTS = special.roots_hermitenorm(12)
_NODES, _WEIGHTS = special.ndtr(_Z), _WEIGHTS / _WEIGHTS.sum()


class Predictor:
    """The model's graph, compiled for one draw and looped over many.

    `draws` are (draws, size) arrays from `stack`. Results have the draws on their first axis and
    the rows on their second, so give a few thousand rows at most. `targets` names the `pm.Data`
    that `y` observes, and `classes` is the number of classes that it codes, if it does.
    """

    def __init__(
        self, model: pm.Model, shapes: Mapping[str, tuple], targets: str, classes: int | None
    ) -> None:
        self._model, self._targets = model, targets
        inputs = {rv: rv.type(rv.name) for rv in model.free_RVs}
        self._shapes = {variable: shapes[variable.name] for variable in inputs.values()}
        self._filler = model[targets].get_value()[:1]
        self.shape: tuple[int, ...] = (classes,) if classes else self._filler.shape[1:]
        self.outputs = int(np.prod(self.shape))

        fixed = set(ancestors(model.free_RVs))
        row_dims = [
            length
            for length in model.dim_lengths.values()
            if length not in fixed and length.eval() == len(model[targets].get_value(borrow=True))
        ]
        lengths = dict.fromkeys(row_dims, model[targets].shape[0])
        self._y = y = graph_replace(model["y"], inputs | lengths, strict=False)
        self._mean = _probabilities(y, classes) if classes else _mean(y)
        self._programs: dict[Any, Program] = {}

    @cached_property
    def _has_quantiles(self) -> bool:
        return (
            self.shape == self._filler.shape[1:] and _quantiles(self._y, pt.dvector()) is not None
        )

    def stack(self, variables: Mapping[Any, Any], leading: int = 2) -> np.ndarray:
        """Named draws, with `leading` axes such as (chain, draw), as one (draws, size) array."""
        arrays = [np.asarray(variables[variable.name]) for variable in self._shapes]
        count = int(np.prod(arrays[0].shape[:leading]))
        return np.ascontiguousarray(np.hstack([a.reshape(count, -1) for a in arrays]), dtype=float)

    def mean(self, draws: np.ndarray, data: Data) -> np.ndarray:
        """The mean of y, or the class probabilities: (draws, rows, ...)."""
        return self._run(draws, data, "mean")

    def log_density(self, draws: np.ndarray, data: Data, y: np.ndarray) -> np.ndarray:
        """log p(y | draw): (draws, rows)."""
        return self._run(draws, {**data, self._targets: y}, "log_density")

    def spread(self, draws: np.ndarray, data: Data) -> np.ndarray:
        """Values of y, (many, rows, ...), whose quantiles are the posterior predictive's.

        Each draw gets fixed, evenly spread probabilities, shared by all rows. So the result
        repeats, and does not depend on the rows beside it.
        """
        each = -(-_INTERVAL_DRAWS // len(draws))
        if not self._has_quantiles:
            return self.simulate(np.repeat(draws, each, axis=0), data, seed=0)
        shifts = (np.random.default_rng(0).permutation(len(draws)) + 0.5) / (each * len(draws))
        values = self._run(draws, data, "quantiles", np.arange(each) / each + shifts[:, None])
        return values.reshape(each * len(draws), -1, *self.shape)

    def nodes(
        self, draws: np.ndarray, data: Data, *, light_tails: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Weights (m,) and values of y (draws, m, rows, ...), to take means under each draw.

        `light_tails` keeps the values within the range that a Normal of the same central spread
        would give. Without that, the mean of exp(y) is infinite for a Student-t.
        """
        m, shape = len(_NODES), (len(draws), len(_NODES), -1, *self.shape)
        if not self._has_quantiles:
            return np.full(m, 1 / m), self.simulate(np.repeat(draws, m, 0), data, 0).reshape(shape)
        values = self._run(draws, data, "quantiles", _NODES).reshape(shape)
        if light_tails:
            below, above = values[:, m // 2 - 1, None], values[:, m // 2, None]
            middle, reach = (above + below) / 2, (above - below) / 2 * _Z[-1] / _Z[m // 2]
            values = np.clip(values, middle - reach, middle + reach)
        return _WEIGHTS, values

    def simulate(self, draws: np.ndarray, data: Data, seed: int) -> np.ndarray:
        """One random y for each draw and row."""
        held = {
            v: v.type.filter_variable(pytensor.shared(a)) for v, a in self._filled(data).items()
        }
        draw = seeded([graph_replace(self._y, held, strict=False)], seed, list(self._shapes))
        ends = np.cumsum([int(np.prod(shape)) for shape in self._shapes.values()])[:-1]
        columns = [
            part.reshape(-1, *shape).astype(variable.dtype)
            for part, (variable, shape) in zip(
                np.split(draws, ends, axis=1), self._shapes.items(), strict=True
            )
        ]
        return np.array([draw(*values)[0] for values in zip(*columns, strict=True)])

    def slopes(self, name: str, data: Data) -> Callable[[np.ndarray], Iterator[np.ndarray]]:
        """A function of one draw that yields each output's gradient in the data `name`."""
        direction = pt.dvector("direction")
        total = (self._mean.reshape((self._mean.shape[0], -1)) * direction).sum()
        inputs = self._shapes | {direction: (self.outputs,)}
        bound = Program([pt.grad(total, self._model[name])], inputs).bind(self._filled(data))
        return lambda draw: (
            bound(np.append(draw, unit)[None]).reshape(data[name].shape)
            for unit in np.eye(self.outputs)
        )

    def _filled(self, data: Data) -> dict[Variable, np.ndarray]:
        count = len(next(iter(data.values())))
        data = {self._targets: np.repeat(self._filler, count, axis=0), **data}
        return {
            self._model[name]: np.asarray(value, dtype=self._model[name].dtype)
            for name, value in data.items()
        }

    def _program(self, part: str, count: int) -> Program:
        """Each part is compiled when it is first asked for. Quantiles take `count` more inputs."""
        if (part, count) not in self._programs:
            at = pt.dvector("probabilities")
            if part == "log_density":
                logp = pm.logp(self._y, self._model.rvs_to_values[self._model["y"]])
                result = stabilised(logp.sum(axis=tuple(range(1, logp.ndim))))
            else:
                result = self._mean if part == "mean" else _quantiles(self._y, at)
            self._programs[part, count] = Program([result], self._shapes | {at: (count,)})
        return self._programs[part, count]

    def _run(self, draws: np.ndarray, data: Data, part: str, at: Any = None) -> np.ndarray:
        """(draws, [probabilities `at`,] rows, ...), from blocks of rows that all have one size."""
        rows, count = len(next(iter(data.values()))), 0 if at is None else at.shape[-1]
        if count:
            draws = np.hstack([draws, np.broadcast_to(at, (len(draws), count))])
        size, program = min(BLOCK_ROWS, -(-rows // 32) * 32), self._program(part, count)
        shape = (len(draws), count or 1, size, *(() if part == "log_density" else self.shape))
        blocks = []
        for start in range(0, rows, size):
            chosen = np.arange(start, start + size) % rows
            bound = program.bind(
                self._filled({name: value[chosen] for name, value in data.items()})
            )
            if bound.size != np.prod(shape[1:]):
                raise ValueError(
                    "The distribution of y does not take its shape from the inputs' rows."
                )
            blocks.append(bound(draws).reshape(shape)[:, :, : rows - start])
        result = np.concatenate(blocks, axis=2) if blocks[1:] else blocks[0]
        return result if count else result[:, 0]


def _quantiles(y: Variable, probabilities: Variable) -> Variable | None:
    """y's inverse distribution function, with the probabilities on a new first axis."""
    try:
        return pm.icdf(y, pt.shape_padright(probabilities, y.ndim))
    except NotImplementedError:
        return None


def _mean(y: Variable) -> Variable:
    try:
        return mean_of(y).astype("float64")
    except NotImplementedError:
        quantiles = _quantiles(y, pt.constant(_NODES))
        if quantiles is None:
            raise ValueError(
                f"PyMC knows neither the mean nor the quantiles of y's distribution ({y.owner.op})."
            ) from None
        return (quantiles * pt.shape_padright(_WEIGHTS, y.ndim)).sum(axis=0)


def _probabilities(y: Variable, classes: int) -> Variable:
    if isinstance(y.owner.op, CategoricalRV):
        return y.owner.op.dist_params(y.owner)[0]
    return pt.stack([pt.exp(pm.logp(y, code)) for code in range(classes)], axis=-1)
