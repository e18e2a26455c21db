"""A sum of terms: at given scales, and as a function of the logs of its scales."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayesmlp.models.kernels.exponential import JITTER, Exponential
from bayesmlp.models.kernels.term import RELEVANCE, Candidate, FittedTerm, LogPrior, Slopes
from bayesmlp.models.views.designs import count_replicates
from bayesmlp.models.views.inputs import Inputs, View

USUAL_RELEVANCE = (0.0, 0.7)
"""The prior of each column's own scale, which the terms share."""
_OF_GROUPS = (-1.2, 1.5)
_LEAST_SD = 1e-3
_OF_FACTORS = 0.4  # the share of the sd of its log scale that a column keeps in a design


@dataclass(frozen=True)
class Kernel:
    """The sum of its terms, for f times a `factor`. `role` is the part of `Either` that it has."""

    terms: list[FittedTerm]
    role: str = "usual"
    factor: float = 1.0

    def times(self, factor: float) -> Self:
        """That of f multiplied by a number."""
        return replace(self, factor=self.factor * factor)

    def between(self, a: View, b: View) -> np.ndarray:
        """The covariances of the rows of a with those of b."""
        total = np.zeros((len(a), len(b)))
        for at in self.terms:
            total += at.term.between(a, b, at)
        total *= self.factor**2
        return total

    def within(self, view: View) -> np.ndarray:
        """Each row's variance."""
        total = np.zeros(len(view))
        for at in self.terms:
            total += at.term.variances(view, at)
        return self.factor**2 * total


class KernelFamily:
    """The kernels of some terms on some inputs. It leaves out the `hidden` inputs.

    The logs of the scales stand in one vector: those of each term in turn, and then one for each
    column. `priors` has their means and sds, and `start` is where a search begins.
    """

    def __init__(
        self,
        candidate: Candidate,
        inputs: Inputs,
        relevance: LogPrior = USUAL_RELEVANCE,
        hidden: np.ndarray | bool = False,
    ) -> None:
        self.inputs, self.role = inputs, candidate.role
        self._terms: list[FittedTerm] = []
        priors: list[LogPrior] = []
        starts = []
        for term in candidate.terms:
            given = np.broadcast_to(term.marks & np.logical_not(hidden), inputs.days.shape)
            own = term.own_inputs(inputs, given[inputs.sources])
            if own is None:
                continue
            scales = term.priors(inputs, own)
            columns = max(1, len(np.unique(inputs.columns[own])))
            fitted = FittedTerm.of(term, own, columns)
            self._terms.append(replace(fitted, scales=dict.fromkeys(scales, 1.0)))
            priors += scales.values()
            starts += [
                m + 0.6 * sd * (name in term.starts_high) for name, (m, sd) in scales.items()
            ]
        if not self._terms:
            raise ValueError("no term of the kernel applies to these columns. Add bm.Line()")

        self._shared, columns = len(priors), inputs.columns.max() + 1
        mean, sd = relevance
        priors += [(mean, _OF_FACTORS * sd if self.role == "planned" else sd)] * columns
        self.priors = np.maximum(np.array(priors, dtype=float), [-np.inf, _LEAST_SD])
        self.start = np.array([*starts, *[mean] * columns])

    def at(self, logs: np.ndarray) -> Kernel:
        """Any further logs are ignored."""
        shared = iter(np.exp(logs[: self._shared]).tolist())
        relevance = np.exp(logs[self._shared :])[self.inputs.columns]
        terms = [
            replace(
                at,
                scales={name: next(shared) for name in at.scales},
                relevance=relevance[at.inputs],
            )
            for at in self._terms
        ]
        return Kernel(terms, self.role)


class Pairs:
    """The covariance of a sample of rows at any scales, and its slopes in their logs.

    Each of the `others`, such as that of a grouping, is added with an amplitude of its own.
    """

    def __init__(
        self, family: KernelFamily, X: np.ndarray, others: Sequence[np.ndarray] = ()
    ) -> None:
        self.family, self.inputs, self.others = family, family.inputs, others
        self.view = family.inputs.view(X)
        self.priors = np.vstack([family.priors, *[_OF_GROUPS] * len(others)])
        self.start = np.r_[family.start, [_OF_GROUPS[0]] * len(others)]

    @cached_property
    def has_pure_error(self) -> bool:
        """Whether the rows are a designed experiment with replicates, which tell σ from f."""
        return self.family.role == "planned" and count_replicates(self.view.line) >= 2

    def covariance(self, logs: np.ndarray) -> np.ndarray:
        """It also sets the scales at which `slopes` are taken."""
        self._kernel = self.family.at(logs)
        self._variances = np.exp(2 * logs[len(logs) - len(self.others) :])
        self._slopes: list[Slopes] = []
        total = np.zeros((len(self.view),) * 2)
        for at in self._kernel.terms:
            part, slopes = at.term.with_slopes(self.view, at)
            total += part
            self._slopes.append(slopes)
        for variance, other in zip(self._variances, self.others, strict=True):
            total += variance * other
        # Rounding could make it indefinite, at the huge scales that a search for no noise tries.
        total[np.diag_indices_from(total)] *= 1 + 1e-11
        return total

    @property
    def jitter(self) -> float:
        """What the last covariance has on its diagonal, beyond the kernel."""
        stepped = [at for at in self._kernel.terms if isinstance(at.term, Exponential)]
        return JITTER * sum(at.scales["amplitude"] ** 2 for at in stepped)

    def slopes(self, weights: np.ndarray) -> np.ndarray:
        """The slopes of each row of `weights` times that of the covariance: (rows, scales)."""
        shared = []
        by_column = np.zeros((self.inputs.columns.max() + 1, len(weights)))
        for at, slopes in zip(self._kernel.terms, self._slopes, strict=True):
            found = slopes(weights)
            shared += [found[name] for name in at.scales]
            if at.term.has_relevance and len(at.inputs):
                np.add.at(by_column, self.inputs.columns[at.inputs], found[RELEVANCE].T)
        pairs = zip(self._variances, self.others, strict=True)
        by_other = [2 * variance * np.vecdot(weights, other) for variance, other in pairs]
        return np.column_stack([*shared, by_column.T, *by_other])
