"""One run of a model file's `build`: what it is told, and what its parts ask for.

    table → build(X, y) with a stand-in for f(x) → fit the parts to that model → build(X, y)

The model with the stand-in is a draft. It shows which inputs the network is given, and how y
depends on f(x). `beforehand.py` runs the two builds.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor
from pytensor.tensor import TensorVariable as Tensor

from bayesmlp.models.fitting.graphs import OfEachRow
from bayesmlp.models.fitting.parts import Arrays, Part, Parts

if TYPE_CHECKING:
    from bayesmlp.models.fitting.beforehand import Draft
    from bayesmlp.models.parts.network import Network


class Columns(NamedTuple):
    """What an estimator knows of the inputs X, and a bare array does not show.

    `owners` numbers the table's column that each input belongs to. `indicators` marks the inputs
    of categories, and `clinical` the few of a wide table that are not of its bulk. For the
    positions of some rows, `impute` gives (rows, imputations, inputs), if any cells are missing.
    `days` is how many days a unit of each input is, if it is a date.
    """

    X: np.ndarray
    owners: np.ndarray
    indicators: np.ndarray
    clinical: np.ndarray
    impute: Callable[[np.ndarray], np.ndarray] | None = None
    days: np.ndarray | float = 0.0

    @classmethod
    def plain(cls, X: np.ndarray) -> "Columns":
        every = np.ones(X.shape[-1], bool)
        return cls(X, np.arange(len(every)), indicators=~every, clinical=every)


class StandIn(NamedTuple):
    """In a draft, f(x) is a free `constant`, in place of a prior's `variables`."""

    f: Tensor
    constant: Tensor
    outputs: tuple[int, ...]
    variables: list[Tensor]


def _in_python(inputs: Iterable[Tensor], outputs: Sequence[Tensor]) -> Callable:
    mode = pytensor.compile.Mode("py", "minimum_compile")
    return pytensor.function(list(inputs), list(outputs), mode=mode, on_unused_input="ignore")


@dataclass
class Build:
    """The `parts` that are settled. Those that need no draft are added to them as the file runs."""

    parts: Parts
    columns: Columns
    standardized: bool = True
    """Whether numeric targets are on the scale that Normal noise would have."""
    constants: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """By a part's name, keyword arguments for the function that derives it."""
    interpret: Callable[[Iterable[Tensor], Sequence[Tensor]], Callable] = _in_python
    budget: float = np.inf
    """The multiplications that one step of a fit may cost."""
    any_prior_stands_in: bool = False

    pending: dict[str, Callable[["Draft"], Part]] = field(default_factory=dict, init=False)
    stand_in: StandIn | None = field(default=None, init=False)
    log_noise: Tensor | None = field(default=None, init=False)
    """The stand-in for the log of each row's factor on σ."""
    groups: np.ndarray | None = field(default=None, init=False)
    chosen: dict[str, Any] = field(default_factory=dict, init=False)
    """The values of the options that were left open. The `searched` ones depend on the rows."""
    searched: list[str] = field(default_factory=list, init=False)
    network: "Network | None" = field(default=None, init=False)
    """The first that the file makes."""
    calls: Counter[str] = field(default_factory=Counter, init=False)
    """How often the file has asked for each part."""
    _used: list[Part] = field(default_factory=list, init=False)

    def run(self, build: Callable[[], pm.Model]) -> pm.Model:
        token = _BUILD.set(self)
        try:
            self.model = build()
        finally:
            _BUILD.reset(token)
        if isinstance(self.model, pm.Model) and not self.pending:
            for part in self._used:
                part.finish(self.model)
        return self.model

    def key(self, name: str) -> str:
        """An edited model may ask for a part twice, as for a second network."""
        self.calls[name] += 1
        return name if self.calls[name] == 1 else f"{name}_{self.calls[name]}"

    def fitted[Kind: Part](self, kind: type[Kind], fit: Callable[["Draft"], Kind]) -> Kind | None:
        """The part, or None if this build is the draft that it will be fitted to."""
        key = self.key(kind.name)
        if not isinstance(part := self.parts.get(key), kind):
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

    def stand_for(
        self, inputs: Tensor, outputs: tuple[int, ...], variables: list[Tensor]
    ) -> Tensor:
        """f(x) in a draft."""
        if self.stand_in:
            raise ValueError(
                "only one network's prior can be fitted before sampling. Give the other one "
                'a prior whose scales are sampled, as in with_prior("adaptive", ...)'
            )
        constant = pm.Flat("stand_in", shape=outputs)
        self.stand_in = StandIn(
            zeros_by_row(inputs, outputs) + constant, constant, outputs, variables
        )
        return self.stand_in.f


_BUILD: ContextVar[Build | None] = ContextVar("build", default=None)


def zeros_by_row(inputs: Tensor, shape: tuple[int, ...]) -> Tensor:
    return OfEachRow(lambda X: np.zeros((len(X), *shape)), shape)(inputs)


def current() -> Build | None:
    """The build that is running, unless a part is called in plain PyMC."""
    return _BUILD.get()


def required(what: str) -> Build:
    """The same, for a part that cannot do without it."""
    if (build := current()) is None:
        raise ValueError(
            f"{what} is fitted to the model before it is sampled, so the model is built twice. "
            "Put it in a function build(X, y), and call bayesmlp.models.fitted(build)(X, y)."
        )
    return build


def kept[Kind: Part](kind: type[Kind]) -> Kind | None:
    """The part of this kind that an estimator has put in its recipe, if it has."""
    return build.parts.find(kind) if (build := current()) else None


def derived(name: str, derive: Callable[..., Arrays]) -> Arrays:
    """The arrays of a part that needs no draft: those that are kept, or else new ones."""
    if (build := current()) is None:
        return derive()
    if (key := build.key(name)) not in build.parts:
        build.parts |= Parts.from_arrays({key: derive(**build.constants.get(name, {}))})
    return build.parts[key].arrays
