"""The best fit with a constant f(x). It gives the origin and the unit of f under any link."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy  # whose `optimize` loads on first use

from bayesmlp.models.fitting.density import Density
from bayesmlp.models.fitting.packing import Arrays

type Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]
"""A function to maximise, which also gives its gradient."""

# Whole numbers suit the log of a y in any unit, and powers of ten suit y itself.
_SIZES = np.r_[np.geomspace(5e-7, 0.5, 7), np.arange(1, 25), np.geomspace(50, 5e5, 5)]
_CONSTANTS = np.r_[0, _SIZES, -_SIZES]


class ConstantFit(NamedTuple):
    """f is `offset`, and would have to range over about a `unit` to explain all of y.

    `others` holds the model's other variables. `sds` are the rough posterior sds of both, and
    `scores` the slopes of each row's log density in f: (rows, outputs).
    """

    offset: np.ndarray
    unit: float
    others: np.ndarray
    sds: np.ndarray
    scores: np.ndarray


def guess_arrays(density: Density, others: np.ndarray, sds: np.ndarray) -> Arrays:
    """What a part keeps of the model's other variables, so that chains can start from there."""
    spreads = density.named(sds)
    return {
        name: np.array([mean, spreads[name]])
        for name, mean in density.named(others).items()
        if mean.dtype.kind == "f"
    }


def weak_scale(unit: float) -> float:
    """The unit of the weak priors on f. That of log odds and of log rates stays 1."""
    return unit / float(np.clip(unit, 1, 2.5))


def fit_baseline(density: Density, counts: np.ndarray) -> ConstantFit:
    """Each row counts so many times."""
    outputs, weights = density.outputs, counts[None]

    def constant(offset: np.ndarray) -> np.ndarray:
        return np.broadcast_to(offset, (1, len(counts), outputs))

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        f, others = constant(point[:outputs]), point[outputs:]
        slopes = density.slopes(f, others, weights)
        value = density.logs(f, others)[0] @ counts + slopes.log_prior
        return value, np.r_[slopes.f.sum(axis=(0, 1)), slopes.others]

    likeliest = _likeliest_constants(density, counts)
    starts = (np.r_[np.full(outputs, value), density.initial] for value in likeliest)
    point = next((start for start in starts if np.isfinite(objective(start)[0])), None)
    if point is None:
        raise ValueError(
            "the log density is not finite for any constant f(x). The targets may be outside the "
            "likelihood's support, or a parameter out of its range"
        )
    for _ in range(12):  # far from the peak, the sds are only a guess
        sds = conditional_sds(objective, point)
        point, gain = maximise(objective, point, sds, steps=25)
        if gain < 0.1 * counts.sum():
            break
    offset, others = point[:outputs], point[outputs:]
    scores = density.slopes(constant(offset), others, np.ones_like(weights)).f[0]
    squares = np.average(scores**2, axis=0, weights=counts)
    best, leading = density.logs(constant(offset), others)[0], np.eye(outputs)[squares.argmax()]

    def shift_that_costs(loss: float) -> float:
        """How far the leading output must move, either way, to cost each row so much."""
        low, high = np.log([1e-12, 1e12])
        for _ in range(16):
            middle = (low + high) / 2
            f = np.vstack([constant(offset + s * np.exp(middle) * leading) for s in (-1, 1)])
            losses = (best - density.logs(f, others)) @ counts / counts.sum()
            low, high = (middle, high) if losses.max() < loss else (low, middle)
        return float(np.exp(high)) if high < np.log(1e12) else 1.0

    # A standardised Normal y loses ½ at a shift of 1. Where no variable takes up the spread of y,
    # as under a Poisson likelihood, the scores vary more than that loss implies.
    unit = shift_that_costs(0.5)
    if (dispersion := squares.max() * unit**2) > 2:
        unit = shift_that_costs(dispersion / 4)
    return ConstantFit(offset, unit, others, sds, scores)


def _likeliest_constants(density: Density, counts: np.ndarray) -> np.ndarray:
    """Values of f to start from, in order. Far from the peak, slopes can overflow and mislead."""
    f = np.broadcast_to(_CONSTANTS[:, None, None], (len(_CONSTANTS), len(counts), density.outputs))
    with np.errstate(all="ignore"):
        means = density.logs(f, density.initial) @ counts / counts.sum()
    means[0] += 1  # 0 comes first, unless it is far off
    return _CONSTANTS[np.argsort(-means, kind="stable")]


def conditional_sds(objective: Objective, point: np.ndarray) -> np.ndarray:
    """From the curvature along each axis; or 1, where there is none."""
    slopes, nudges = objective(point)[1], 1e-5 * (np.abs(point) + 0.01)
    moved = [objective(point + step)[1][axis] for axis, step in enumerate(np.diag(nudges))]
    curvatures = np.nan_to_num(np.abs(slopes - moved) / nudges)
    return np.where(curvatures > 1e-30, curvatures, 1) ** -0.5


def maximise(
    objective: Objective, start: np.ndarray, sds: np.ndarray, steps: int
) -> tuple[np.ndarray, float]:
    """The best point that L-BFGS finds, and how much it gains."""
    tried: list[tuple[float, np.ndarray]] = []

    def loss(z: np.ndarray) -> tuple[float, np.ndarray]:
        value, slopes = objective(start + sds * z)
        if tried and not np.isfinite(value + slopes.sum()):  # a finite loss lets the step shrink
            return 2000 + z @ z, 2 * z
        tried.append((value, start + sds * z))
        # L-BFGS stops at a relative gain, which the constant turns into an absolute one.
        return 1000 + tried[0][0] - value, -sds * slopes

    options = {"maxfun": steps, "ftol": 2e-5, "gtol": 0.3}
    scipy.optimize.minimize(loss, 0 * start, jac=True, method="L-BFGS-B", options=options)
    value, point = max(tried, key=lambda each: each[0])
    return point, value - tried[0][0]
