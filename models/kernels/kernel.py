"""The kernel of the default Gaussian process, and its gradient in the logs of its scales.

With a scale sⱼ for each of the table's d columns, it is the sum of

    smooth    Matérn 3/2     a₁² (1 + r) exp(−r),  where r² = g₁² Σⱼ sⱼ² (xⱼ − x′ⱼ)² / d
    stepped   exponential    a₂² exp(−g₂ Σⱼ sⱼ^1.5 |uⱼ − u′ⱼ| / d),  where u is a rank
    line      linear         a₃² Σⱼ sⱼ² xⱼ x′ⱼ / d
    wandering exponential    a₅² exp(−g₃ |t − t′|) / 2g₃,  for each date t

A skewed column has one line in its log, and another in itself, with the amplitude a₄, which is also
that of the further line of stray dates. The last part is the Ornstein-Uhlenbeck process:
AR(1) noise, or a random walk as g₃ goes to 0.
A designed experiment has too few levels to show whether f has corners, so it gets a smooth surface:

    smooth    Gaussian       a₁² exp(−r² / 2)
    line      linear         as above
    quadratic                a₄² (Σⱼ sⱼ² xⱼ x′ⱼ / d)²
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from numbers import Real
from typing import NamedTuple

import numpy as np
import scipy  # whose `spatial` loads on first use

from bayesmlp.models.kernels.terms import USUAL_KERNEL, USUAL_RELEVANCE
from bayesmlp.models.kernels.views import Inputs, View

type KernelPriors = Mapping[str, Mapping[str, tuple[float, float]]]
"""For each part of the kernel, the mean and sd of the Normal prior on the log of each scale."""

USUAL_PRIORS: KernelPriors = USUAL_KERNEL.priors() | {"columns": {"scale": USUAL_RELEVANCE}}
_SHARED, _STEP = 8, 6  # the count of g₁, g₂, a₁ to a₅ and g₃; and the place of a₅
_OF_GROUPS, _ABSENT = (-1.2, 1.5), (-14.0, 1e-3)
_OF_FACTORS = 0.4  # the share of the sd of its log scale that a column keeps in a design


def scale_priors(priors: KernelPriors, hidden: np.ndarray, inputs: Inputs) -> np.ndarray:
    """(scales, 2), for the shared scales and then each column's. `hidden` columns get none."""
    for part, scales in priors.items():
        if part not in USUAL_PRIORS or set(scales) != set(USUAL_PRIORS[part]):
            listed = "; ".join(f"{name}: {', '.join(own)}" for name, own in USUAL_PRIORS.items())
            raise ValueError(f"KERNEL's {part!r} is not one of these, with its scales ({listed})")
        for name, prior in scales.items():
            numbers = np.shape(prior) == (2,) and all(isinstance(v, Real) for v in prior)
            if not (numbers and np.isfinite(prior).all() and prior[1] >= 0):
                raise ValueError(
                    f"the kernel's {part} {name} must be the mean and the sd of its log"
                )
    if not priors.keys() - {"columns", "design", "wandering"}:
        raise ValueError("the kernel needs a smooth term, a stepped one or a line")
    g1, g2 = (priors.get(part, {}).get("inverse_length", (0, 0)) for part in ("smooth", "stepped"))
    a1, a2, a3 = (
        priors.get(part, {}).get("amplitude", _ABSENT) for part in ("smooth", "stepped", "line")
    )
    own = priors.get("columns", {}).get("scale", (0, 0))
    a4, wandering = (a3[0] - 0.5, a3[1]), priors.get("wandering", {})
    a5, g3 = wandering.get("step", _ABSENT), wandering.get("inverse_length", (0, 0))
    if inputs.designed:
        a2, a4, own = _ABSENT, priors["design"]["quadratic"], (own[0], _OF_FACTORS * own[1])
        if inputs.measured.any():  # the rows cannot show what f does between their levels
            g1, a1 = priors["design"]["inverse_length"], priors["design"]["amplitude"]
    columns = [_ABSENT if out else own for out in hidden]
    table = np.array([g1, g2, a1, a2, a3, a4, a5, g3, *columns], dtype=float)
    return np.maximum(table, [-np.inf, _ABSENT[1]])


class Kernel(NamedTuple):
    """The factor of each input in each part, and the variances of the first two parts.

    The smooth part is `gaussian`, or else Matérn's. `wandering` has that part's variance and rate.
    """

    smooth: np.ndarray
    stepped: np.ndarray
    line: np.ndarray
    variances: np.ndarray
    gaussian: np.ndarray
    wandering: np.ndarray

    @classmethod
    def of(cls, logs: np.ndarray, inputs: Inputs) -> "Kernel":
        """From the logs of the shared scales, followed by those of the columns."""
        (g1, g2, a1, a2, a3, a4, a5, g3), own = np.split(np.exp(logs), [_SHARED])
        s, d = own[inputs.columns], inputs.columns.max() + 1
        first, second = inputs.products
        products = s[first] * s[second] * np.sqrt((1 + (first != second)) / d)
        line = np.r_[a3 * s, a4 * s[inputs.further], a4 * products] / np.sqrt(d)
        variances, wandering = np.array([a1, a2]) ** 2, np.array([a5**2 / (2 * g3), g3])
        return cls(
            g1 * s / np.sqrt(d), g2 * s**1.5 / d, line, variances, inputs.designed, wandering
        )

    def times(self, factor: float) -> "Kernel":
        """That of f multiplied by a number."""
        return self._replace(
            line=self.line * factor,
            variances=self.variances * factor**2,
            wandering=self.wandering * [factor**2, 1],
        )

    def between(self, a: View, b: View, measured: np.ndarray) -> np.ndarray:
        """The covariances of the rows of a with those of b."""
        steps = self.indicator_steps(a, b, measured)
        if measured.any():
            scaled = ((view.ranks * self.stepped)[:, measured] for view in (a, b))
            steps = steps + scipy.spatial.distance.cdist(
                *map(np.ascontiguousarray, scaled), "cityblock"
            )
        total = (a.line * self.line**2) @ b.line.T
        total += np.exp(np.log(self.variances[1]) - steps)
        total += self.smooth_part(a, b)[0]
        for part, _ in self.wandering_parts(a, b):
            total += part
        return total

    def wandering_parts(self, a: View, b: View) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each date, the covariances and the distances in units of the length scale."""
        variance, rate = self.wandering
        for first, second in zip(a.dates.T, b.dates.T, strict=True):
            distances = rate * np.abs(first[:, None] - second)
            yield variance * np.exp(-distances), distances

    def smooth_part(self, a: View, b: View) -> tuple[np.ndarray, np.ndarray]:
        """Its covariances, and how fast they decay with r² / 2."""
        squares = squared_distances(a.smooth * self.smooth, b.smooth * self.smooth)
        if self.gaussian:
            decay = self.variances[0] * np.exp(-squares / 2)
            return decay, decay
        r = np.sqrt(squares, out=squares)
        decay = np.exp(np.log(self.variances[0]) - r)
        r += 1
        return np.multiply(r, decay, out=r), decay

    def within(self, a: View) -> np.ndarray:
        """Each row's variance."""
        return (
            self.variances.sum() + self.wandering[0] * a.dates.shape[1] + a.line**2 @ self.line**2
        )

    def indicator_steps(self, a: View, b: View, measured: np.ndarray) -> np.ndarray | float:
        """For values that differ by 0 or 1, a distance is its square, which one product gives."""
        if measured.all():
            return 0.0
        root = np.sqrt(self.stepped[~measured])
        return squared_distances(a.ranks[:, ~measured] * root, b.ranks[:, ~measured] * root)


def squared_distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    squares = (-2 * a) @ b.T
    squares += (a**2).sum(axis=1)[:, None]
    squares += (b**2).sum(axis=1)
    return np.maximum(squares, 0, out=squares)


class Pairs:
    """The covariance of a sample of rows at any scales, and its slopes in their logs.

    Each of the `others`, such as that of a grouping, is added with an amplitude of its own.
    """

    def __init__(
        self, inputs: Inputs, X: np.ndarray, priors: np.ndarray, others: Sequence[np.ndarray] = ()
    ) -> None:
        self.inputs, self.view, self.others = inputs, inputs.view(X), others
        ranks = np.ascontiguousarray(self.view.ranks[:, inputs.measured].T, dtype=np.float32)
        self._gaps = ranks[:, :, None] - ranks[:, None, :]
        np.abs(self._gaps, out=self._gaps)
        self.priors = np.vstack([priors, *[_OF_GROUPS] * len(others)])

    @cached_property
    def has_pure_error(self) -> bool:
        """Whether the rows are a designed experiment with replicates, which tell σ from f."""
        line = self.view.line
        return bool(self.inputs.designed) and len(np.unique(line, axis=0)) + 2 <= len(line)

    @property
    def start(self) -> np.ndarray:
        """The priors' means, but with much wandering: a search would hardly find that from none."""
        logs = self.priors[:, 0].copy()
        logs[_STEP] += 0.6 * self.priors[_STEP, 1] * self.view.dates.any()
        return logs

    def covariance(self, logs: np.ndarray) -> np.ndarray:
        """It also sets the scales at which `slopes` are taken."""
        view, measured = self.view, self.inputs.measured
        self._kernel = kernel = Kernel.of(logs, self.inputs)
        steps = np.tensordot(kernel.stepped[measured].astype(np.float32), self._gaps, 1)
        self._stepped = kernel.variances[1] * np.exp(
            -kernel.indicator_steps(view, view, measured) - steps, dtype=float
        )
        self._smooth, self._decay = kernel.smooth_part(view, view)
        line = view.line * kernel.line
        self._variances = np.exp(2 * logs[len(logs) - len(self.others) :])
        total = line @ line.T
        total += self._smooth
        total += self._stepped
        self._wandering = list(kernel.wandering_parts(view, view))
        for part, _ in self._wandering:
            total += part
        # The ranks' gaps are in single precision, whose rounding could make the matrix indefinite.
        total[np.diag_indices_from(total)] += self.jitter
        for variance, other in zip(self._variances, self.others, strict=True):
            total += variance * other
        # So could that of double precision, at the huge scales that a search for no noise tries.
        total[np.diag_indices_from(total)] *= 1 + 1e-11
        return total

    @property
    def jitter(self) -> float:
        """What the last covariance has on its diagonal, beyond the kernel."""
        return 1e-5 * self._kernel.variances[1]

    def slopes(self, weights: np.ndarray) -> np.ndarray:
        """The slopes of each row of `weights` times that of the covariance: (rows, scales)."""
        view, kernel, inputs, measured = self.view, self._kernel, self.inputs, self.inputs.measured
        stepped = weights * self._stepped
        by_smooth = -_weighted_squares(weights * self._decay, view.smooth) * kernel.smooth**2
        by_steps = np.empty_like(by_smooth)
        by_steps[:, measured] = np.vecdot(self._gaps, stepped.astype(np.float32)).T
        by_steps[:, ~measured] = _weighted_squares(stepped, view.ranks[:, ~measured])
        by_steps *= -kernel.stepped
        by_line = 2 * view.line * (weights @ view.line) * kernel.line**2
        by_line, by_further = np.split(by_line, [len(measured)], axis=1)
        by_input = by_smooth + 1.5 * by_steps + by_line
        for owners in inputs.products if inputs.designed else [inputs.further]:
            np.add.at(by_input.T, owners, by_further.T)
        by_column = np.zeros((inputs.columns.max() + 1, len(weights)))
        np.add.at(by_column, inputs.columns, by_input.T)
        shared = [by_smooth, by_steps, 2 * np.vecdot(weights, self._smooth)[:, None], 2 * stepped]
        by_wandering = np.zeros((2, len(weights)))
        for part, distances in self._wandering:
            by_wandering += [
                2 * np.vecdot(weights, part),
                -np.vecdot(weights, part * (1 + distances)),
            ]
        return np.column_stack(
            [
                *(part.sum(axis=1) for part in (*shared, by_line, by_further)),
                by_wandering.T,
                by_column.T,
                *(
                    2 * v * np.vecdot(weights, o)
                    for v, o in zip(self._variances, self.others, strict=True)
                ),
            ]
        )


def _weighted_squares(weights: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Σₖ weightsᵢₖ (xᵢⱼ − xₖⱼ)², for each row i and input j."""
    return x**2 * weights.sum(axis=1)[:, None] - 2 * x * (weights @ x) + weights @ x**2
