"""Each row's log density of y, as a function of f(x), read from the graph of a draft."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_expression
from pymc.logprob.utils import CheckParameterValue
from pytensor.graph import Variable, vectorize_graph
from pytensor.graph.replace import graph_replace
from pytensor.graph.rewriting.basic import dfs_rewriter, node_rewriter
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.basic import CategoricalRV, NormalRV

from bayesmlp.models.fitting.building import Build
from bayesmlp.models.fitting.graphs import row_data

# A check covers all rows at once. Without it, only the rows that are out of range get NaN.
_UNCHECKED = dfs_rewriter(node_rewriter([CheckParameterValue])(lambda _, node: node.inputs[:1]))


class Slopes(NamedTuple):
    """The gradient of a weighted sum of log densities. That in `others` includes their prior."""

    f: np.ndarray
    log_noise: np.ndarray
    others: np.ndarray
    log_prior: float


class Density:
    """p(y | f, others), for some of the training rows.

    f is (nodes, rows, outputs), for several values at once. `others` is a vector of the model's
    other free variables, such as a shape or cutpoints, on the scale that samplers use. `log_noise`
    is the log of each row's factor on σ, if the file asks for one.
    """

    def __init__(self, build: Build) -> None:
        model = self._model = build.model
        self._interpret = build.interpret
        if len(model.observed_RVs) != 1:
            raise ValueError("the model needs exactly one observed variable, named y")
        stand_in = build.stand_in
        assert stand_in is not None
        count = len(build.columns.X)
        (observed,) = model.observed_RVs
        self.outputs = int(np.prod(stand_in.outputs))
        read = set(ancestors([observed], blockers=[stand_in.f]))
        unused = set(stand_in.variables) - read
        self._free = [rv for rv in model.free_RVs if rv not in unused]
        self._values = [model.rvs_to_values[rv] for rv in self._free]
        self._potentials = [p for p in model.potentials if unused.isdisjoint(ancestors([p]))]

        self._f, self._log_noise = (pt.tensor(shape=(None, self.outputs)) for _ in range(2))
        given = dict(zip(self._free, model.replace_rvs_by_values(self._free), strict=True))
        for old, new in ((stand_in.f, self._f), (build.log_noise, self._log_noise)):
            if old is not None:
                given[old] = new if old.ndim > 1 else new[:, 0]
        graphs = [graph_replace(observed, given, strict=False), model.rvs_to_values[observed]]
        self._data = {v: v.type() for v in row_data(graphs, count)}
        self._y, self._observed = (
            self._data[g] if g in self._data else graph_replace(g, self._data, strict=False)
            for g in graphs
        )
        self.data = [v.get_value(borrow=True) for v in self._data]
        targets = set(ancestors(graphs[1:]))
        self.y = next(v.get_value() for v in self._data if v in targets)
        of_y = {*targets, model.named_vars.get("censored")}
        self.covariates = [v.get_value(borrow=True) for v in self._data if v not in of_y]
        """What else the density reads of each row, such as an exposure."""
        self.log_noise = np.zeros((count, self.outputs))
        self._functions: dict[str, Callable] = {}

    def at(self, rows: np.ndarray) -> Self:
        """The same for some of the rows."""
        some = copy(self)
        some.data, some.log_noise = [values[rows] for values in self.data], self.log_noise[rows]
        return some

    @cached_property
    def _initial(self) -> list[np.ndarray]:
        model = self._model
        own = {rv: value for rv, value in model.rvs_to_initial_values.items() if value is not None}
        graphs = make_initial_point_expression(
            free_rvs=self._free,
            rvs_to_transforms=model.rvs_to_transforms,
            initval_strategies=own,
            return_transformed=True,
        )
        return self._interpret([], graphs)() if graphs else []

    @property
    def initial(self) -> np.ndarray:
        """PyMC's starting point for the others."""
        return _joined(self._initial)

    def named(self, others: np.ndarray) -> dict[str, np.ndarray]:
        """A vector of the others, by the names of their variables."""
        pieces = np.split(others, np.cumsum([value.size for value in self._initial]))
        found = zip(self._free, pieces, self._initial, strict=False)
        return {
            rv.name: piece.reshape(value.shape).astype(value.dtype) for rv, piece, value in found
        }

    def _run(
        self, name: str, graphs: Callable, others: np.ndarray, f: np.ndarray, *weights: np.ndarray
    ) -> list[np.ndarray]:
        """Evaluate the `graphs` of f and any weights, which are made once for each name."""
        if name not in self._functions:
            tensors = [pt.tensor(shape=(*[None] * (f.ndim - 1), self.outputs))]
            tensors += [pt.dmatrix() for _ in weights]
            inputs = [*tensors, self._log_noise, *self._values, *self._data.values()]
            self._functions[name] = self._interpret(inputs, graphs(*tensors))
        try:
            with np.errstate(all="ignore"):
                point = self.named(others).values()
                return self._functions[name](f, *weights, self.log_noise, *point, *self.data)
        except (ValueError, AssertionError, IndexError) as error:
            raise ValueError(
                "the model cannot predict another number of rows. Only pm.Data may have a value "
                "for each row, and not a free variable or the array X itself"
            ) from error

    def _logp(self, f: Variable) -> Variable:
        logp = pm.logp(self._y, self._observed, warn_rvs=False)
        logp = logp.sum(axis=tuple(range(1, logp.ndim))) + 0 * self._f[:, 0]
        logp = rewrite_graph(logp, include=(), custom_rewrite=_UNCHECKED, clone=False)
        return vectorize_graph(logp, {self._f: f})

    def logs(self, f: np.ndarray, others: np.ndarray) -> np.ndarray:
        """(nodes, rows). It is −∞ where a parameter is out of its range."""
        (found,) = self._run("logs", lambda f: [self._logp(f)], others, f)
        return np.where(found < np.inf, found, -np.inf)

    def slopes(self, f: np.ndarray, others: np.ndarray, weights: np.ndarray) -> Slopes:
        """`weights` is (nodes, rows)."""

        def graphs(f: Variable, weights: Variable) -> list[Variable]:
            terms = [*self._free, *self._potentials]
            prior = self._model.logp(terms) if terms else pt.zeros(())
            prior = rewrite_graph(prior, include=(), custom_rewrite=_UNCHECKED)
            total = (weights * self._logp(f)).sum() + prior
            return [prior, *(_gradient(total, [f, self._log_noise, *self._values]))]

        prior, by_f, by_noise, *rest = self._run("slopes", graphs, others, f, weights)
        return Slopes(np.nan_to_num(by_f), np.nan_to_num(by_noise), _joined(rest), float(prior))

    @property
    def is_continuous(self) -> bool:
        """Whether y is a number that has a density."""
        return self._y.dtype.startswith("float")

    @property
    def is_softmax(self) -> bool:
        """Whether y is a class, and each class has an output."""
        return isinstance(self._y.owner.op, CategoricalRV) and self.outputs > 1

    @cached_property
    def is_normal(self) -> bool:
        """Whether y ~ N(f + a shift, σ × the row's factor), with a free σ. A trial confirms it."""
        if not isinstance(self._y.owner.op, NormalRV) or self.y.size != self.log_noise.size:
            return False
        sources = set(ancestors(self._y.owner.op.dist_params(self._y.owner)[1:]))
        if self._f in sources or sources.isdisjoint(self._values):
            return False
        trial, rng = copy(self), np.random.default_rng(0)
        f, factors = rng.normal(size=(2, *self.log_noise.shape))
        trial.log_noise = factors * (self._log_noise in sources)
        others = self.initial + 0.1 * rng.normal(size=len(self.initial))
        (shift, _), (mean, sd) = (trial.normal_parameters(at, others) for at in (0 * f, f))
        sd = sd / np.exp(trial.log_noise)
        return np.allclose(mean - shift, f) and np.allclose(sd, sd[0], atol=0)

    def normal_parameters(self, f: np.ndarray, others: np.ndarray) -> list[np.ndarray]:
        """The mean and the sd of a Normal y, each in the shape of f: (rows, outputs)."""

        def graphs(f: Variable) -> list[Variable]:
            rows = pt.zeros_like(self._observed)
            both = [value + rows for value in self._y.owner.op.dist_params(self._y.owner)]
            return graph_replace(both, {self._f: f}, strict=False)

        return [value.reshape(f.shape) for value in self._run("normal", graphs, others, f)]

    @property
    def shifts_with_others(self) -> bool:
        """Whether a Normal y's mean depends on more than f and the data."""
        mean, _ = self._y.owner.op.dist_params(self._y.owner)
        return not set(ancestors([mean])).isdisjoint(self._values)


def _gradient(total: Variable, variables: Sequence[Variable]) -> list[Variable]:
    """It is zero in a variable that is discrete, or that the total does not read."""
    return [
        pt.zeros_like(v, dtype="float64") if v.dtype.startswith("int") else slope
        for v, slope in zip(
            variables, pt.grad(total, list(variables), disconnected_inputs="ignore"), strict=True
        )
    ]


def _joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.zeros(0), *map(np.ravel, arrays)])
