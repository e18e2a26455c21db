"""A Gaussian process as a fixed set of features.

Given some training rows Z as centres, the features are Φ(x) = k(x, Z) k(Z, Z)^(−½), rotated until
the posterior of their weights is nearly independent. The last few features are zero on every
training row. They give a new row the rest of its prior variance, which the centres do not span,
and share it among new rows as the covariance does.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg

from bayesmlp.models.fitting.graphs import by_block
from bayesmlp.models.infinite.sample import Sample, row_codes
from bayesmlp.models.infinite.search import Found
from bayesmlp.models.kernels.kernel import Kernel
from bayesmlp.models.views.inputs import Inputs, View

UNSPANNED = 32  # the features that random units are mixed into
_WEAKEST = 0.02  # the share of its prior precision that the rows must add to a feature's weight


@dataclass(frozen=True)
class RandomUnits:
    """One term's random features, and the `mix` that turns them into draws of f from its prior."""

    frequencies: np.ndarray
    phases: np.ndarray
    mix: np.ndarray


def _random_units(kernel: Kernel, view: View) -> list[RandomUnits]:
    rng, units = np.random.default_rng(0), []
    for at in kernel.terms:
        frequencies, phases, sds = at.term.waves(view, at, rng)
        mix = kernel.factor * sds[:, None] * rng.normal(size=(len(sds), UNSPANNED))
        units.append(RandomUnits(frequencies, phases, mix))
    return units


def _prior_draws(kernel: Kernel, units: list[RandomUnits], view: View) -> np.ndarray:
    """Their covariance is the kernel (Rahimi and Recht, 2007)."""
    draws = np.zeros((len(view), UNSPANNED))
    for at, own in zip(kernel.terms, units, strict=True):
        x = at.term.coordinates(view, at)
        draws += at.term.features(x, own.frequencies, own.phases) @ own.mix
    return draws


@dataclass(frozen=True)
class Features:
    """Φ, as a function of some rows. A row's inputs may be followed by their two lags."""

    inputs: Inputs
    kernel: Kernel
    units: list[RandomUnits]
    centres: np.ndarray
    mix: np.ndarray
    """From a row's covariances with the centres to its features, which have these `means`."""
    means: np.ndarray
    middle: np.ndarray
    """From the same to its covariance with the training rows' mean, whose variance is `level`."""
    level: float
    left_in_training: float
    """The variance that the features leave of the training rows, which counts as noise."""
    explained: np.ndarray
    """From a row's features to what they make of the prior draws, which have `draw_means`."""
    draw_means: np.ndarray

    @property
    def count(self) -> int:
        return self.mix.shape[1] + UNSPANNED

    @cached_property
    def _view_of_centres(self) -> View:
        return self.inputs.view(self.centres)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        X, *lags = np.hsplit(rows, rows.shape[1] // len(self.inputs.days))
        view = self.inputs.lagging(X, *lags) if lags else self.inputs.view(X)
        covariances = self.kernel.between(view, self._view_of_centres)
        spanned = covariances @ self.mix - self.means
        # The features are centred on the training rows, and so is the variance that they leave.
        variance = self.kernel.within(view) - 2 * covariances @ self.middle + self.level
        # A lagging row keeps its wandering, so none of what is left of it can be noise.
        as_noise = self.left_in_training * (~lags[0].any(axis=1) if lags else 1)
        rest = variance - np.vecdot(spanned, spanned) - as_noise
        unspanned = np.zeros((len(X), UNSPANNED))
        if (new := rest > 0).any():
            # Draws of f from its prior, less what the other features make of those draws
            draws = _prior_draws(self.kernel, self.units, view[new])
            draws -= spanned[new] @ self.explained + self.draw_means
            factors = np.sqrt(rest[new] / (np.vecdot(draws, draws) + 1e-300))
            unspanned[new] = draws * factors[:, None]
        return np.hstack([spanned, unspanned])


class FittedFeatures(NamedTuple):
    """`curvatures` says how firmly the rows hold each weight, and `start` is near its mean."""

    features: Features
    curvatures: np.ndarray
    start: np.ndarray
    offset: np.ndarray


def find_features(
    sample: Sample, found: Found, most_centres: int = 2500, most_features: int = 2500
) -> FittedFeatures:
    inputs, unit = sample.inputs, found.unit
    kernel = found.kernel.times(unit)
    curvatures = found.curvatures / unit**2
    X = sample.X[sample.order]
    within = by_block(lambda rows: kernel.within(inputs.view(rows)), X)
    centres = X[_centres(X, within, ~inputs.measured[: X.shape[1]], most_centres)]
    view = inputs.view(centres)
    K = kernel.between(view, view)
    root = linalg.cholesky(K + np.diag(1e-7 * np.diag(K) + 1e-300), lower=True, check_finite=False)

    def whitened(rows: np.ndarray) -> np.ndarray:
        between = K if rows is centres else kernel.between(inputs.view(rows), view)
        return linalg.solve_triangular(root, between.T, lower=True, check_finite=False).T

    features = whitened(centres) if len(centres) == len(X) else by_block(whitened, X)
    rest = within - np.vecdot(features, features)
    mean = curvatures @ features / curvatures.sum()
    features -= mean
    features *= np.sqrt(curvatures)[:, None]
    values, axes = linalg.eigh(features.T @ features, driver="evd", check_finite=False)
    dropped = len(values) - int(np.clip(np.sum(values > _WEAKEST), 1, most_features))
    kept = axes[:, dropped:][:, ::-1]
    rest += by_block(lambda some: np.sum((some @ axes[:, :dropped]) ** 2, 1), features) / curvatures

    # The weights that come nearest to the fitted means, whose own mean goes into the offset
    level = curvatures @ found.means / curvatures.sum()
    held = np.maximum(values[dropped:][::-1], 0)
    moments = kept.T @ (features.T @ (np.sqrt(curvatures)[:, None] * unit * found.means))
    start = np.pad(moments / np.maximum(held, _WEAKEST)[:, None], [(0, UNSPANNED), (0, 0)])

    units = _random_units(kernel, view)
    draws = linalg.solve_triangular(root, _prior_draws(kernel, units, view), lower=True)
    function = Features(
        inputs,
        kernel,
        units,
        centres,
        mix=np.ascontiguousarray(linalg.solve_triangular(root, kept, lower=True, trans="T")),
        means=mean @ kept,
        middle=linalg.solve_triangular(root, mean, lower=True, trans="T"),
        level=float(mean @ mean),
        left_in_training=float(1.001 * rest.max() + 1e-8 * within.max() + found.white * unit**2),
        explained=kept.T @ draws,
        draw_means=mean @ draws,
    )
    held = np.r_[held, np.zeros(UNSPANNED)]
    return FittedFeatures(function, held, start, offset=found.offset + unit * level)


def _centres(X: np.ndarray, within: np.ndarray, indicators: np.ndarray, most: int) -> np.ndarray:
    """All distinct rows; or the outermost, one of each rare level, and the rest at random."""
    distinct = np.unique(row_codes(X), return_index=True)[1]
    if len(distinct) <= most:
        return distinct
    outermost = distinct[np.argsort(-within[distinct])[: most // 10]]
    levels = distinct[X[distinct][:, indicators].argmax(axis=0)]
    first = np.union1d(outermost, levels)[:most]
    return np.r_[first, np.setdiff1d(distinct, first)][:most]
