"""Predictions at posterior draws, all from the distribution of the model's observed `y`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from types import ModuleType
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pytensor.graph import Variable
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.basic import CategoricalRV
from scipy import special

from bayesmlp.inference.backend.compiled import Program, in_doubles
from bayesmlp.inference.backend.rewriting import stabilised
from bayesmlp.inference.backend.standing import standing_of
from bayesmlp.inference.distributions.drawing import numpy_sampler
from bayesmlp.inference.distributions.summaries import mean_graph, quantile_graph
from bayesmlp.inference.distributions.tails import log_above, log_at_least
from bayesmlp.inference.parameters import seeded

Data = Mapping[str, np.ndarray]
"""New values for the model's per-row `pm.Data`, by name.

A value that is uncertain has several imputations, on an axis after that of the rows.
"""

BLOCK_ROWS = 256
_INTERVAL_DRAWS = 2000  # the fewest values of y behind an interval
_DRAWS_A_MEAN = 400  # which leave it an error of a twentieth of y's sd
# Gauss–Hermite nodes on the probability scale: exact moments for a Normal, close for others.
_Z, _WEIGHTS = special.roots_hermitenorm(12)
_NODES, _WEIGHTS = special.ndtr(_Z), _WEIGHTS / _WEIGHTS.sum()
_INNER = (
    special.ndtr(special.roots_hermitenorm(7)[0]),
    special.roots_hermitenorm(7)[1] / np.sqrt(2 * np.pi),
)


class Predictor:
    """The model's graph, compiled for one draw and looped over many.

    `draws` are (draws, size) arrays from `stack`. Results have the draws on their first axis and
    the rows on their second, so give a few thousand rows at most. `by_row` names the `pm.Data`
    that `y` observes, and then the extras. `classes` is the number of classes that it codes, if it
    does. `summary` may give a graph to predict in place of y's mean. `new_y` is the distribution
    that predicts: the model's y, less what only training rows have. `starts` are the times at which
    the shares of competing causes can change.
    """

    @in_doubles()
    def __init__(
        self,
        model: pm.Model,
        shapes: Mapping[str, tuple],
        by_row: Sequence[str],
        classes: int | None,
        summary: Callable[["Predictor"], Variable | None] = lambda _: None,
        new_y: Variable | None = None,
        starts: ArrayLike = (0.0,),
    ) -> None:
        self._model, self._targets, targets = model, by_row[0], by_row[0]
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
        self.starts = np.asarray(starts)
        self.extras = by_row[1:]
        new_y = model["y"] if new_y is None else new_y
        self._y = y = graph_replace(new_y, inputs | lengths, strict=False)
        self.distribution = getattr(y.owner.op, "name", None)
        self._fillers = {name: model[name].get_value()[:1] for name in by_row}
        self._programs: dict[tuple, Program] = {}
        self._standing = standing_of(model)
        own = summary(self)
        if own is None:
            own = _probabilities(y, classes) if classes else mean_graph(y)
        self.mean_graph: Any = own
        """It is None if the mean must come from random draws."""

    @cached_property
    def _has_quantiles(self) -> bool:
        return (
            self.shape == self._filler.shape[1:]
            and quantile_graph(self._y, pt.dvector()) is not None
        )

    @cached_property
    def _learns_degrees(self) -> bool:
        degrees = self._y.owner.op.dist_params(self._y.owner)[0]
        return not set(self._shapes).isdisjoint(ancestors([degrees]))

    def log_density_at(self, values: Variable | np.ndarray, **constants: float) -> Variable:
        """The graph of log p(y = value), with the values first, and these extras held constant."""
        held = {
            self._model[name]: pt.zeros_like(self._model[name]) + value
            for name, value in constants.items()
            if name in self.extras
        }
        y = graph_replace(self._y, held, strict=False)
        return self._logp(y, pt.shape_padright(values, 1), constants.get("event"))

    @cached_property
    def is_of_uncensored_times(self) -> bool:
        """Whether y is a time to an event, whose distribution knows nothing of censoring."""
        return "event" in self.extras and self._model["event"] not in set(ancestors([self._y]))

    def _logp(self, y: Variable, value: Variable, event: float | None = None) -> Variable:
        """Without an event, a time has the probability of being outlasted."""
        if not self.is_of_uncensored_times:
            return pm.logp(y, value)
        if event is None:
            return pt.switch(self._model["event"] > 0, pm.logp(y, value), log_above(y, value))
        return pm.logp(y, value) if event else log_above(y, value)

    def stack(self, variables: Mapping[Any, ArrayLike], leading: int = 2) -> np.ndarray:
        """Named draws, with `leading` axes such as (chain, draw), as one (draws, size) array."""
        arrays = [np.asarray(variables[variable.name]) for variable in self._shapes]
        count = int(np.prod(arrays[0].shape[:leading]))
        return np.ascontiguousarray(np.hstack([a.reshape(count, -1) for a in arrays]), dtype=float)

    def mean(self, draws: np.ndarray, data: Data) -> np.ndarray:
        """The mean of y, or the class probabilities: (draws, rows, ...)."""
        if self.mean_graph is not None:
            return self.run("mean", lambda _: self.mean_graph, draws, data)
        repeated = {name: np.repeat(v, _DRAWS_A_MEAN, axis=0) for name, v in data.items()}
        batches = np.array_split(draws, -(-len(draws) // 16))
        values = (self.simulate(batch, repeated, seed) for seed, batch in enumerate(batches))
        return np.concatenate(
            [own.reshape(len(own), -1, _DRAWS_A_MEAN, *self.shape).mean(axis=2) for own in values]
        )

    def log_density(self, draws: np.ndarray, data: Data, y: np.ndarray) -> np.ndarray:
        """log p(y | draw): (draws, rows).

        Where `data["censored"]` is −1 or 1, it is the probability of at most or at least y.
        """
        value = self._model.rvs_to_values[self._model["y"]]
        data = {**data, self._targets: y}
        sides = data.pop("censored", None)

        def graph(log_of: Callable, _: Variable) -> Variable:
            logs = log_of(self._y, value)
            logs = logs.sum(axis=tuple(range(1, logs.ndim))) if sides is None else logs
            return stabilised(logs, shipped=self._standing.shipped)

        if sides is None:
            return self.run("log_density", partial(graph, self._logp), draws, data, tail=())
        logs = np.zeros((len(draws), *sides.shape))
        for side, log_of in {-1: pm.logcdf, 0: pm.logp, 1: log_at_least}.items():
            if (own := sides == side).any():
                logs[:, own] = self.run(f"side {side}", partial(graph, log_of), draws, data)[:, own]
        return logs.reshape(*logs.shape[:2], -1).sum(axis=-1)

    def spread(self, draws: np.ndarray, data: Data) -> np.ndarray:
        """Values of y, (many, rows, ...), whose quantiles are the posterior predictive's.

        Each draw gets fixed, evenly spread probabilities, shared by all rows. So the result
        repeats, and does not depend on the rows beside it.
        """
        each = -(-_INTERVAL_DRAWS // len(draws))
        if not self._has_quantiles:
            return self.simulate(np.repeat(draws, each, axis=0), data, seed=0)
        shifts = (np.random.default_rng(0).permutation(len(draws)) + 0.5) / (each * len(draws))
        at = np.arange(each) / each + shifts[:, None]
        values = self._quantiles_at(draws, data, at)
        return values.reshape(each * len(draws), -1, *self.shape)

    def _quantiles_at(self, draws: np.ndarray, data: Data, at: np.ndarray) -> np.ndarray:
        if self.distribution != "t":
            return self.run("quantiles", partial(quantile_graph, self._y), draws, data, at)
        # The compiler has no loops for a Student-t's quantiles, and SciPy needs few calls.
        degrees, centre, scale = (value[:, None] for value in self.parameters(draws, data))
        if (degrees == degrees[:, :, :1]).all():
            degrees = degrees[:, :, :1]
        return centre + scale * special.stdtrit(
            degrees, at.reshape(-1, at.shape[-1], *[1] * (centre.ndim - 2))
        )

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
        values = self._quantiles_at(draws, data, _NODES)
        return _WEIGHTS, _lightened(values.swapaxes(0, 1), np).swapaxes(
            0, 1
        ) if light_tails else values

    def expected(
        self, draws: np.ndarray, data: Data, of: Callable, *, light_tails: bool
    ) -> np.ndarray:
        """The mean of `of(y, library)` under each draw, by `nodes`. It is compiled if it can be."""
        if not self._has_quantiles or (self.distribution == "t" and self._learns_degrees):
            weights, values = self.nodes(draws, data, light_tails=light_tails)
            return np.einsum("m,sm...->s...", weights, of(values, np))

        def graph(_: Variable) -> Variable:
            values = quantile_graph(self._y, pt.constant(_NODES))
            values = of(_lightened(values, pt) if light_tails else values, pt)
            return (values * pt.shape_padright(_WEIGHTS, self._y.ndim)).sum(axis=0)

        return self.run("expected", graph, draws, data)

    def expected_within(
        self, draws: np.ndarray, data: Data, of: Callable, ends: np.ndarray, power: int = 1
    ) -> np.ndarray:
        """The mean of a power of `of`, which is level beyond its two `ends`, under each draw.

        The nodes lie between the ends, since a quadrature across a corner would be coarse.
        """
        if not self._has_quantiles:
            return self.expected(draws, data, lambda y, at: of(y, at) ** power, light_tails=False)

        def graph(_: Variable) -> Variable:
            y, shares, outside = self._y, [0.0, 1.0], 0.0
            for side, end in enumerate(ends):
                if (finite := np.isfinite(end)).any():
                    end = np.where(finite, end, 0)
                    shares[side] = pt.where(finite, pt.exp(pm.logcdf(y, end)), side)
                    outside += abs(shares[side] - side) * of(end, np) ** power
            nodes, weights = (pt.shape_padright(each, y.ndim) for each in _INNER)
            at = pt.clip(shares[0] + (shares[1] - shares[0]) * nodes, 1e-15, 1 - 1e-15)
            inside = (weights * of(pm.icdf(y, at), pt) ** power).sum(axis=0)
            return outside + (shares[1] - shares[0]) * inside

        return self.run(f"within {power}", graph, draws, data)

    def whole_quantiles(self, draws: np.ndarray, data: Data, tails: np.ndarray) -> np.ndarray:
        """Predictive quantiles of a y that counts from 0, by bisection: (rows, tails).

        Each draw gives its whole distribution function, so a few hundred of them suffice.
        """
        draws = draws[:: max(1, len(draws) // _DRAWS_A_MEAN)]
        mean, found = self.mean(draws, data).mean(axis=0), []
        value = self._model.rvs_to_values[self._model["y"]]
        for tail in tails:
            low, high = (
                np.full(len(mean), -1.0),
                np.ceil(np.minimum(mean / (1 - tail), 1e15)),
            )  # Markov
            while (high - low > 1).any():
                middle = np.where(high - low > 1, (low + high) // 2, high)
                at = {**data, self._targets: middle}
                below = self.run("cdf", lambda _: pt.exp(pm.logcdf(self._y, value)), draws, at)
                enough = below.mean(axis=0) >= tail
                low, high = np.where(enough, low, middle), np.where(enough, middle, high)
            found.append(high)
        return np.column_stack(found)

    def parameters(self, draws: np.ndarray, data: Data) -> list[np.ndarray]:
        """Each parameter of y's distribution: (draws, rows, ...)."""
        node = self._y.owner
        pairs = zip(node.op.dist_params(node), node.op.ndims_params, strict=True)
        return [self._by_row(value, core, draws, data) for value, core in pairs]

    def _by_row(self, value: Variable, core: int, draws: np.ndarray, data: Data) -> np.ndarray:
        """A variable of the graph, broadcast to the rows. It has `core` further axes."""
        zero = pt.shape_padright(pt.zeros(self._model[self._targets].shape), core)
        found = self.run(f"{id(value)}", lambda _: value + zero, draws, data, tail=(-1,))
        found = found.astype(value.dtype) if value.dtype.startswith("int") else found
        return found.reshape(*found.shape[:2], *self._filler.shape[1:], *[-1] * core)

    def simulate(self, draws: np.ndarray, data: Data, seed: int) -> np.ndarray:
        """One random y for each draw and row."""
        if self._imputations(data):
            return self._by_imputation(
                lambda own, one: self.simulate(draws[own], one, seed + own.start), len(draws), data
            )
        if sampler := numpy_sampler(self._y):
            rng, rows = np.random.default_rng(seed), len(next(iter(data.values())))
            batches = np.array_split(draws, -(-len(draws) * rows * self.outputs // 500_000))
            values = []
            for batch in filter(len, batches):
                size = (len(batch), rows, *self._filler.shape[1:])
                values.append(sampler(rng, partial(self._by_row, draws=batch, data=data), size))
            return np.concatenate(values).astype(self._y.dtype)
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
        if (name, "slopes") not in self._programs:
            direction = pt.tensor("direction", dtype="float64", shape=(self.outputs,))
            mean = self.mean_graph if self._standing.shipped else stabilised(self.mean_graph)
            total = (mean.reshape((mean.shape[0], self.outputs)) * direction).sum()
            inputs = self._shapes | {direction: (self.outputs,)}
            gradient = pt.grad(total, self._model[name])
            self._programs[name, "slopes"] = Program([gradient], inputs, self._standing)
        bound = self._programs[name, "slopes"].checked(self._filled(data))
        return lambda draw: (
            bound(np.append(draw, unit)[None]).reshape(data[name].shape)
            for unit in np.eye(self.outputs)
        )

    def _imputations(self, data: Data) -> dict[str, np.ndarray]:
        """The data that have an axis of imputations, after that of the rows."""
        return {name: value for name, value in data.items() if value.ndim > self._model[name].ndim}

    def _by_imputation(
        self, compute: Callable[[slice, Data], np.ndarray], draws: int, data: Data
    ) -> np.ndarray:
        """Let the draws take the imputations in turn, and join what `compute` gives for each."""
        imputations = self._imputations(data)
        count = next(iter(imputations.values())).shape[1]
        turns = [slice(first, None, count) for first in range(min(count, draws))]
        parts = [
            compute(turn, {**data, **{name: v[:, turn.start] for name, v in imputations.items()}})
            for turn in turns
        ]
        order = np.concatenate([np.arange(draws)[turn] for turn in turns])
        return np.concatenate(parts)[np.argsort(order)]

    def _filled(self, data: Data) -> dict[Variable, np.ndarray]:
        count = len(next(iter(data.values())))
        data = {name: np.repeat(row, count, axis=0) for name, row in self._fillers.items()} | dict(
            data
        )
        return {
            self._model[name]: np.asarray(value, dtype=self._model[name].dtype)
            for name, value in data.items()
        }

    def run(
        self,
        name: str,
        graph: Callable[..., Variable],
        draws: np.ndarray,
        data: Data,
        at: np.ndarray | None = None,
        tail: tuple[int, ...] | None = None,
    ) -> np.ndarray:
        """Evaluate `graph(at)`, compiled once under its `name`: (draws, [at,] rows, *tail)."""
        rows, count = len(next(iter(data.values()))), 0 if at is None else np.shape(at)[-1]
        if self._imputations(data):
            each = np.broadcast_to(0 if at is None else at, (len(draws), count))
            return self._by_imputation(
                lambda own, one: self.run(
                    name, graph, draws[own], one, each[own] if count else None, tail
                ),
                *(len(draws), data),
            )
        if (name, count) not in self._programs:
            inputs = pt.dvector("at")
            with in_doubles():
                result = graph(inputs)
            self._programs[name, count] = Program(
                [result], self._shapes | {inputs: (count,)}, self._standing
            )
        if at is not None:
            draws = np.hstack([draws, np.broadcast_to(at, (len(draws), count))])
        # Code is compiled for each size of block, so there are few sizes.
        size, blocks = min(BLOCK_ROWS, max(16, 1 << (rows - 1).bit_length())), []
        shape = (len(draws), count or 1, size, *(self.shape if tail is None else tail))
        for start in range(0, rows, size):
            chosen = np.arange(start, start + size) % rows
            block = self._filled({key: value[chosen] for key, value in data.items()})
            blocks.append(
                self._programs[name, count]
                .checked(block)(draws)
                .reshape(shape)[:, :, : rows - start]
            )
        result = np.concatenate(blocks, axis=2) if blocks[1:] else blocks[0]
        return result if count else result[:, 0]


def _lightened[Values: (np.ndarray, Variable)](values: Values, library: ModuleType) -> Values:
    """Values at the nodes, within the range that a Normal of the same central spread would give."""
    half = len(_NODES) // 2
    below, above = values[half - 1], values[half]
    middle, reach = (above + below) / 2, (above - below) / 2 * _Z[-1] / _Z[half]
    return library.clip(values, middle - reach, middle + reach)


def _probabilities(y: Variable, classes: int) -> Variable:
    if isinstance(y.owner.op, CategoricalRV):
        return y.owner.op.dist_params(y.owner)[0]
    return pt.stack([pt.exp(pm.logp(y, code)) for code in range(classes)], axis=-1)
