"""One run of a model file's `build`: what it is told, and what its parts ask for.

    table → build(X, y) with a stand-in for f(x) → fit the parts to that model → build(X, y)

The model with the stand-in is a draft. It shows which inputs the network is given, and how y
depends on f(x). `beforehand.py` runs the two builds.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable as Tensor

from bayesmlp.models.fitting.declared import Declared, Function
from bayesmlp.models.fitting.graphs import OfEachRow, shape_of
from bayesmlp.models.fitting.inputs import InputColumns, Interpret, NetworkInputs
from bayesmlp.models.fitting.parts import Part, Parts

if TYPE_CHECKING:
    from bayesmlp.models.fitting.beforehand import Draft


class Placeholder(NamedTuple):
    """In a draft, `f` stands for any f(x). The free `variables` of its prior are not fitted."""

    f: Tensor
    outputs: tuple[int, ...]
    variables: list[Tensor]


def _in_python(inputs: Iterable[Tensor], outputs: Sequence[Tensor]) -> Callable:
    mode = pytensor.compile.Mode("py", "minimum_compile")
    return pytensor.function(list(inputs), list(outputs), mode=mode, on_unused_input="ignore")


@dataclass
class Build:
    """The `parts` that are settled. Those that need no draft are added to them as the file runs."""

    parts: Parts
    columns: InputColumns
    searches: bool = True
    """Whether open settings are searched for. The search takes numbers to be standardised."""
    constants: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """By a part's name, keyword arguments for the function that derives it."""
    interpret: Interpret = _in_python
    budget: float = np.inf
    """The multiplications that one step of a fit may cost."""
    taken_names: frozenset[str] = frozenset()
    """Those that the file gives to its own variables, and that ours would have had."""

    declared: Declared = field(default_factory=Declared, init=False)
    pending: dict[str, Callable[["Draft"], Part]] = field(default_factory=dict, init=False)
    stand_in: Placeholder | None = field(default=None, init=False)
    log_noise: Tensor | None = field(default=None, init=False)
    """The stand-in for the log of each row's factor on σ."""
    learns_tails: bool = field(default=False, init=False)
    """Whether the learned noise may also choose its tails, and hold back outlying rows."""
    groups: np.ndarray | None = field(default=None, init=False)
    chosen: dict[str, Any] = field(default_factory=dict, init=False)
    """The values of the options that were left open. The `searched` ones depend on the rows."""
    searched: list[str] = field(default_factory=list, init=False)
    calls: Counter[str] = field(default_factory=Counter, init=False)
    """How often the file has asked for each part."""
    unmasked: dict[Tensor, Tensor] = field(default_factory=dict, init=False)
    """From inputs with zeros for those that have their own coefficients, to the whole inputs."""
    last_steps: list[Callable[[pm.Model], None]] = field(default_factory=list, init=False)
    """What the helpers of a released file do once it has built its whole model."""
    _used: list[Part] = field(default_factory=list, init=False)
    _own_names: list[str] = field(default_factory=list, init=False)

    def run(self, build: Callable[[], pm.Model]) -> pm.Model:
        token = _BUILD.set(self)
        try:
            self.model = build()
        except ValueError as error:
            taken = {name for name in self._own_names if f"name {name} already ex" in str(error)}
            if not taken:
                raise
            afresh = replace(self, taken_names=self.taken_names | taken)
            for own in fields(self):
                setattr(self, own.name, getattr(afresh, own.name))
            return self.run(build)
        finally:
            _BUILD.reset(token)
        if isinstance(self.model, pm.Model):
            self._finish(self.model)
        return self.model

    def _finish(self, model: pm.Model) -> None:
        model.declared = self.declared
        for step in self.last_steps:
            step(model)
        for part in sorted(self._used, key=lambda part: not part.of_targets):
            self.declared.guesses = part.guesses(model) | self.declared.guesses

    def own_name(self, name: str) -> str:
        """The name for one of our variables. It gives way to any that the file declares itself."""
        if name in self.taken_names or name in pm.modelcontext(None):
            return self.own_name(f"f_{name}")
        self._own_names.append(name)
        return name

    def key(self, name: str) -> str:
        """An edited model may ask for a part twice, as for a second network."""
        self.calls[name] += 1
        return name if self.calls[name] == 1 else f"{name}_{self.calls[name]}"

    def fitted[Kind: Part](self, kind: type[Kind], fit: Callable[["Draft"], Kind]) -> Kind | None:
        """The part, or None if this build is the draft that it will be fitted to."""
        key = self.key(kind.name)
        part = self.parts.get(key)
        if not isinstance(part, kind):
            self.pending[key] = fit
            return None
        self._used.append(part)
        return part

    def use[Kind: Part](self, kind: type[Kind]) -> Kind | None:
        """A part that only an estimator can make, if it has."""
        if part := self.parts.find(kind):
            self.key(kind.name)
            self._used.append(part)
        return part

    def add_function(self, inputs: Tensor, outputs: tuple[int, ...], linear: bool) -> Function:
        """Take note of an f(x), and of the table's inputs that it reads."""
        if not isinstance(inputs, Tensor):
            raise ValueError('a network reads inputs = pm.Data("X", X), and not the array X itself')
        inputs = self.unmasked.get(inputs, inputs)
        if inputs.ndim != 2:
            raise ValueError("a network's inputs must have two axes: (rows, columns)")
        if inputs.owner is None or free_variables([inputs]):
            given = derived(NetworkInputs, NetworkInputs)
        else:
            select = partial(NetworkInputs.of, inputs, self.columns.X, self.interpret)
            given = derived(NetworkInputs, select)
        function = Function(inputs, outputs, given, linear=linear)
        self.declared.functions.append(function)
        return function

    def function_behind(self, f: Tensor) -> Function:
        """The first f(x) that we have noted. For plain PyMC layers, it is of the whole table."""
        if self.declared.functions:
            return self.declared.functions[0]
        read = set(ancestors([f]))
        for data in pm.modelcontext(None).data_vars:
            if data in read and np.array_equal(data.get_value(borrow=True), self.columns.X):
                return Function(data, shape_of(f), NetworkInputs(), f=f)
        raise ValueError('f must depend on the inputs as given, held as pm.Data("X", X)')

    def columns_of(self, function: Function) -> InputColumns:
        """What is known of a function's inputs, to which its prior is to be fitted."""
        if not set(self.model.free_RVs).isdisjoint(ancestors([function.inputs])):
            raise ValueError(
                "the network's inputs depend on a free variable, so its prior cannot be fitted to "
                "them before sampling. Use fixed inputs, or a finite network"
            )
        return function.given.columns(function.inputs, self.columns, self.interpret)

    def stand_for(self, function: Function, variables: list[Tensor]) -> Tensor:
        """f(x) in a draft: a free constant. Its prior's `variables` exist, for a file to name."""
        if self.stand_in:
            raise ValueError(
                "only one network's prior can be fitted before sampling. Write the other one as "
                "layers, as `bayesmlp template regression --prior normal` shows"
            )
        constant = pm.Flat("stand_in", shape=function.outputs)
        function.f = zeros_by_row(function.inputs, function.outputs) + constant
        self.stand_in = Placeholder(function.f, function.outputs, [constant, *variables])
        return function.f


_BUILD: ContextVar[Build | None] = ContextVar("build", default=None)


def zeros_by_row(inputs: Tensor, shape: tuple[int, ...]) -> Tensor:
    return OfEachRow(lambda X: np.zeros((len(X), *shape)), shape)(inputs)


def free_variables(graphs: Sequence[Tensor]) -> list[Tensor]:
    """Those of the model that is being built, on which these graphs depend."""
    read = set(ancestors(graphs))
    return [rv for rv in pm.modelcontext(None).free_RVs if rv in read]


def current() -> Build | None:
    """The build that is running, unless a part is called in plain PyMC."""
    return _BUILD.get()


def required(what: str) -> Build:
    """The same, for a part that cannot do without it."""
    if (build := current()) is None:
        raise ValueError(
            f"{what} needs to know the table, or is fitted to the model before it is sampled. "
            "Put it in a function build(X, y), and call bayesmlp.models.fitted(build)(X, y)."
        )
    return build


def kept[Kind: Part](kind: type[Kind]) -> Kind | None:
    """The part of this kind that an estimator has put in its recipe, if it has."""
    return build.parts.find(kind) if (build := current()) else None


def derived[Kind: Part](kind: type[Kind], derive: Callable[..., Kind]) -> Kind:
    """A part that needs no draft: the one that is kept, or else a new one."""
    if (build := current()) is None:
        return derive()
    key = build.key(kind.name)
    if key not in build.parts:
        build.parts[key] = derive(**build.constants.get(kind.name, {}))
    part = build.parts[key]
    assert isinstance(part, kind)
    return part
