"""One term of a kernel. A subclass names its scales, and gives its covariance.

Its gradient and its random features have defaults, which our own terms replace with exact ones.
"""

import pickle
from collections.abc import Callable, Hashable
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any, ClassVar, NamedTuple, Self

import cloudpickle
import numpy as np

from bayesmlp.models.views.inputs import Inputs, View

type LogPrior = tuple[float, float]
"""The mean and the sd of a Normal prior on the log of a scale. An sd of 0 fixes the scale."""

type Slopes = Callable[[np.ndarray], dict[str, np.ndarray]]
"""From weights w, (rows, rows), to the slope of each row's Σₖ wᵢₖ Kᵢₖ in the log of each scale.

Under `RELEVANCE` it has those in the logs of the inputs' own scales: (rows, the term's inputs).
"""

RELEVANCE = "relevance"
UNITS = 96  # the random features of a term
_NUDGE = 1e-6
_KINDS: dict[str, type["KernelTerm"]] = {}


class Waves(NamedTuple):
    """Random features cos(x @ frequencies + phases), or others, and the sds of their weights."""

    frequencies: np.ndarray
    phases: np.ndarray
    sds: np.ndarray


class KernelPart:
    """A term, a sum of terms, or a choice among sums. `+` joins them."""

    def __add__(self, other: "KernelPart") -> "KernelSum":
        return KernelSum((self, other)) if isinstance(other, KernelPart) else NotImplemented

    def candidates(self) -> list["Candidate"]:
        raise NotImplementedError


class Candidate(NamedTuple):
    """A plain sum of terms, among which the rows may choose. `role` is its place in `Either`."""

    terms: tuple["KernelTerm", ...]
    role: str = "usual"


@dataclass(frozen=True)
class KernelSum(KernelPart):
    parts: tuple[KernelPart, KernelPart]

    def candidates(self) -> list[Candidate]:
        first, second = (part.candidates() for part in self.parts)
        if first[1:] and second[1:]:
            raise ValueError("a kernel can have only one Either")
        return [
            Candidate(a.terms + b.terms, a.role if first[1:] else b.role)
            for a in first
            for b in second
        ]


class KernelTerm(KernelPart):
    """It acts on the `columns` that it is given by name, or else on all.

    A keyword argument replaces the prior of one of its `scales`. An amplitude is in the unit of f,
    and a length in the sds of the inputs.
    """

    scales: ClassVar[dict[str, LogPrior]] = {}
    has_relevance: ClassVar[bool] = True
    """Whether its coordinates follow each column's own scale, which all such terms share."""
    starts_high: ClassVar[tuple[str, ...]] = ()
    """The scales whose search starts above their prior's mean, since from none it finds none."""
    needs_seasons: ClassVar[bool] = False

    columns: tuple[Hashable, ...] = ()
    given_priors: dict[str, LogPrior] | None = None
    marks: np.ndarray | bool = True
    """Those columns among the inputs, once `gaussian_process` has found them."""

    def __init_subclass__(cls) -> None:
        _KINDS[_kind_of(cls)] = cls

    def __init__(self, *columns: Hashable, **priors: LogPrior) -> None:
        if unknown := priors.keys() - self.scales.keys():
            listed = ", ".join(self.scales)
            raise ValueError(f"{type(self).__name__} has no scale {unknown.pop()}. It has {listed}")
        self.columns = columns
        self.given_priors = {name: checked_prior(name, own) for name, own in priors.items()}

    def candidates(self) -> list[Candidate]:
        return [Candidate((self,))]

    def on(self, marks: np.ndarray, units: np.ndarray) -> Self:
        """With its columns marked. One step of each input is so many `units` of its column."""
        term = copy(self)
        term.marks = marks
        return term

    def own_inputs(self, inputs: Inputs, allowed: np.ndarray) -> np.ndarray | None:
        """The places of those that it reads; or None, if this table has nothing for it."""
        return np.flatnonzero(allowed)

    def priors(self, inputs: Inputs, own: np.ndarray) -> dict[str, LogPrior]:
        return self.scales | (self.given_priors or {})

    def coordinates(self, view: View, at: "FittedTerm") -> np.ndarray:
        """Its inputs, standardised, each times its relevance and over the root of their number."""
        return view.smooth[:, at.inputs] * (at.relevance / np.sqrt(at.columns))

    def covariance(self, x: np.ndarray, z: np.ndarray, *scales: Any, **named: Any) -> np.ndarray:
        """Of each row of x with each of z. Each scale is an argument, under its name."""
        raise NotImplementedError(f"{type(self).__name__} needs a method covariance(x, z, ...)")

    def between(self, a: View, b: View, at: "FittedTerm") -> np.ndarray:
        return self.covariance(self.coordinates(a, at), self.coordinates(b, at), **at.scales)

    def variances(self, view: View, at: "FittedTerm") -> np.ndarray | float:
        blocks = np.array_split(self.coordinates(view, at), -(-len(view) // 64))
        return np.concatenate([np.diag(self.covariance(x, x, **at.scales)) for x in blocks])

    def with_slopes(self, view: View, at: "FittedTerm") -> tuple[np.ndarray, Slopes]:
        """The covariance of these rows, and its gradient: here by differences."""
        K = self.between(view, view, at)

        def slopes(weights: np.ndarray) -> dict[str, np.ndarray]:
            def toward(**changed: Any) -> np.ndarray:
                change = self.between(view, view, replace(at, **changed)) - K
                return np.vecdot(weights, change) / _NUDGE

            found = {
                name: toward(scales=at.scales | {name: value * np.exp(_NUDGE)})
                for name, value in at.scales.items()
            }
            if self.has_relevance and len(at.inputs):
                nudged = at.relevance * np.exp(_NUDGE * np.eye(len(at.inputs)))
                found[RELEVANCE] = np.column_stack([toward(relevance=own) for own in nudged])
            return found

        return K, slopes

    def waves(self, view: View, at: "FittedTerm", rng: np.random.Generator) -> Waves:
        """They decide only how new rows share the variance that the training rows leave them.

        So a term that does not know its spectrum can do with a Normal one.
        """
        frequencies = rng.normal(size=(self.coordinates(view, at).shape[1], UNITS))
        return cosine_waves(frequencies, float(np.mean(self.variances(view, at))), rng)

    def features(self, x: np.ndarray, frequencies: np.ndarray, phases: np.ndarray) -> np.ndarray:
        return np.cos(x @ frequencies + phases)


@dataclass(frozen=True)
class FittedTerm:
    """A term at some values of its scales, as a saved model holds it."""

    kind: str
    constants: dict[str, float]
    """The term's attributes that are numbers, such as a period."""
    scales: dict[str, float]
    inputs: np.ndarray
    """The places of its inputs, which belong to so many `columns`, and the `relevance` of each."""
    columns: int
    relevance: np.ndarray
    _term: list[KernelTerm] = field(default_factory=list, kw_only=True, repr=False)

    @classmethod
    def of(cls, term: KernelTerm, inputs: np.ndarray, columns: int) -> Self:
        """With every scale at 1."""
        numbers = {k: v for k, v in vars(term).items() if isinstance(v, Real) and k != "marks"}
        constants = {name: float(value) for name, value in numbers.items()}
        kind = _kind_of(type(term))
        return cls(kind, constants, {}, inputs, columns, np.ones(len(inputs)), _term=[term])

    def __post_init__(self) -> None:
        if self._term:
            return
        if self.kind not in _KINDS:
            raise ValueError(f"The model's kernel has a term {self.kind}, which its file lacks.")
        term = object.__new__(_KINDS[self.kind])
        vars(term).update(self.constants)
        self._term.append(term)

    @cached_property
    def term(self) -> KernelTerm:
        return self._term[0]

    def __getstate__(self) -> dict[str, Any]:
        """Plain pickle cannot find a class that a model file defines."""
        state = {name: value for name, value in vars(self).items() if name != "term"}
        return state | {"_term": cloudpickle.dumps(self._term)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _term=pickle.loads(state["_term"]))


def _kind_of(kind: type) -> str:
    is_ours = kind.__module__.startswith(__package__)
    return kind.__name__ if is_ours else f"own {kind.__name__}"


def checked_prior(name: str, prior: Any) -> LogPrior:
    numbers = np.shape(prior) == (2,) and all(isinstance(value, Real) for value in prior)
    if not (numbers and np.isfinite(prior).all() and prior[1] >= 0):
        raise ValueError(f"the prior of a kernel's {name} must be the mean and the sd of its log")
    return float(prior[0]), float(prior[1])


def cosine_waves(frequencies: np.ndarray, variance: float, rng: np.random.Generator) -> Waves:
    """From draws of a stationary kernel's spectrum (Rahimi and Recht, 2007)."""
    count = frequencies.shape[1]
    phases = 2 * np.pi * rng.random(size=(count,))
    return Waves(frequencies, phases, np.full(count, np.sqrt(2 * variance / count)))


def squared_distances(x: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Of each row of x from each of z."""
    squares = (-2 * x) @ z.T
    squares += (x**2).sum(axis=1)[:, None]
    squares += (z**2).sum(axis=1)
    return np.maximum(squares, 0, out=squares)


def weighted_squares(weights: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Σₖ weightsᵢₖ (xᵢⱼ − xₖⱼ)², for each row i and coordinate j."""
    return x**2 * weights.sum(axis=1)[:, None] - 2 * x * (weights @ x) + weights @ x**2
