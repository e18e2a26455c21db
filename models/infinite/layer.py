"""The default prior: a hidden layer of infinitely many units, as a fixed set of features.

With Normal output weights such a layer is a Gaussian process (Neal, 1996), whose covariance k is in
kernel.py. Given some training rows Z as centres, it is a linear model again:

    f(x) = Φ(x) W1 + 3 b1,   where Φ(x) = k(x, Z) k(Z, Z)^(−½)

so the posterior of W1 has one mode. Φ is rotated until that posterior is nearly independent. The
last few features are zero on every training row. They give a new row the rest of its prior
variance, which the centres do not span, and share it among new rows as the covariance does.
"""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor
from scipy import linalg

from bayesmlp.models.infinite import softmax
from bayesmlp.models.infinite.arrays import OfEachRow, by_block, packed, unpacked
from bayesmlp.models.infinite.kernel import Kernel
from bayesmlp.models.infinite.sample import Sample, row_codes
from bayesmlp.models.infinite.search import Found, Search
from bayesmlp.models.infinite.views import Inputs, View
from bayesmlp.models.parts.derived import Arrays, derived
from bayesmlp.models.parts.freed import freed_terms
from bayesmlp.models.parts.network import Network, Weights, value_of

_UNITS, _UNSPANNED = 96, 32  # random units of each layer, and the features that they are mixed into
_WEAKEST = 0.02  # the share of its prior precision that the rows must add to a feature's weight
_LINK_FACTORS = {"counts": 0.5, "survival": 0.5, "ordinal": 1.5}  # of f, in the model files


def infinite(network: Network, weights: Weights, tau: Tensor) -> Tensor:
    """f(x). Where the recipe says so, a learned `amplitude` revises the size of the features."""

    def derive() -> Arrays:
        search = search_for(network)
        return find_features(search.sample, search.find(search.sample.outcome.y))

    arrays = derived("layer", derive)
    count, further = len(arrays["curvatures"]), "further_axes" in arrays
    W1, b1 = weights("W1", (count, *network.outputs)), weights("b1", network.outputs)
    if "joint_axes" in arrays:
        b1, W1 = softmax.rotated(arrays["joint_axes"], b1, W1, *network.outputs)
    if len(sds := arrays["amplitude_sds"]):
        W1 = W1 * pm.LogNormal(
            "amplitude", 0, sds[0], shape=network.outputs if sds[1:].size else ()
        )
    features = OfEachRow(Features(arrays), (Features(arrays).count,))(network.inputs)
    if network.scale("features") != 1:
        features = network.scale("features") * features
    if further:
        features = pt.dot(pt.concatenate([features, freed_terms()], axis=1), arrays["further_axes"])
    return pt.dot(features, W1) + network.scale("intercept") * b1


def weight_precisions(
    kept: Mapping[str, Arrays], shapes: Mapping[str, tuple[int, ...]]
) -> dict[str, np.ndarray]:
    """The rough posterior precision of each weight, if a model of these shapes has the layer."""
    if "layer" not in kept or shapes.get("W1", ())[:1] != kept["layer"]["curvatures"].shape[:1]:
        return {}
    layer = kept["layer"]
    return {"W1": 1 + layer["curvatures"], "b1": 1 + layer["intercept_curvatures"]}


def search_for(network: Network) -> Search:
    """The search that a model in plain PyMC runs for itself. An estimator's recipe has done it."""
    if network.outcome is None:
        raise ValueError("The infinite layer is fitted to the targets: give Network its `outcome`.")
    return Search(Sample(value_of(network.inputs), network.outcome))


class Features:
    """Φ, from the arrays of `find_features`."""

    def __init__(self, arrays: Arrays) -> None:
        self.arrays = arrays
        self.inputs, self.kernel = unpacked(Inputs, arrays), unpacked(Kernel, arrays)

    @property
    def count(self) -> int:
        return self.arrays["mix"].shape[1] + self.arrays["unit_mix"].shape[1]

    @cached_property
    def centres(self) -> View:
        return self.inputs.view(self.arrays["centres"])

    def __call__(self, X: np.ndarray) -> np.ndarray:
        arrays, view = self.arrays, self.inputs.view(X)
        covariances = self.kernel.between(view, self.centres, self.inputs.measured)
        spanned = covariances @ arrays["mix"] - arrays["means"]
        # The features are centred on the training rows, and so is the variance that they leave.
        variance = self.kernel.within(view) - 2 * covariances @ arrays["middle"] + arrays["level"]
        rest = variance - np.vecdot(spanned, spanned) - arrays["left_in_training"]
        unspanned, new = np.zeros((len(X), arrays["unit_mix"].shape[1])), rest > 0
        if new.any():
            # Draws of f from its prior, less what the other features make of those draws
            draws = prior_draws(arrays, View(*(part[new] for part in view)))
            draws -= spanned[new] @ arrays["explained"] + arrays["draw_means"]
            unspanned[new] = (
                draws * np.sqrt(rest[new] / (np.vecdot(draws, draws) + 1e-300))[:, None]
            )
        return np.hstack([spanned, unspanned])


def prior_draws(arrays: Arrays, view: View) -> np.ndarray:
    """Sums of random units, whose covariance is the kernel (Rahimi and Recht, 2007)."""
    angles = [view.smooth @ arrays["smooth_units"], view.ranks @ arrays["stepped_units"]]
    return np.hstack([np.cos(np.hstack(angles) + arrays["phases"]), view.line]) @ arrays["unit_mix"]


def _random_units(kernel: Kernel) -> Arrays:
    """The spectrum of the smooth layer is a t with 3 degrees, and of the stepped one a Cauchy."""
    rng, shape = np.random.default_rng(0), (len(kernel.smooth), _UNITS)
    smooth = rng.normal(size=shape) / np.sqrt(rng.chisquare(3, _UNITS))
    sds = np.r_[np.repeat(np.sqrt(2 * kernel.variances / _UNITS), _UNITS), kernel.line]
    return {
        "smooth_units": kernel.smooth[:, None] * smooth,
        "stepped_units": kernel.stepped[:, None] * rng.standard_cauchy(shape),
        "phases": rng.uniform(0, 2 * np.pi, 2 * _UNITS),
        "unit_mix": sds[:, None] * rng.normal(size=(len(sds), _UNSPANNED)),
    }


def find_features(
    sample: Sample, found: Found, most_centres: int = 2500, most_features: int = 2500
) -> Arrays:
    """All that `Features` needs. `curvatures` says how firmly the rows hold each weight."""
    inputs, task = sample.inputs, sample.outcome.task
    factor = _LINK_FACTORS.get(task, 1.0)
    kernel, curvatures = found.kernel.times(1 / factor), found.curvatures * factor**2
    X = sample.X[sample.order]
    within = by_block(lambda rows: kernel.within(inputs.view(rows)), X)
    centres = X[_centres(X, within, ~inputs.measured, most_centres)]
    view = inputs.view(centres)
    K = kernel.between(view, view, inputs.measured)
    root = linalg.cholesky(K + np.diag(1e-7 * np.diag(K)), lower=True, check_finite=False)

    def whitened(rows: np.ndarray) -> np.ndarray:
        between = K if rows is centres else kernel.between(inputs.view(rows), view, inputs.measured)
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

    arrays = packed(inputs, kernel) | _random_units(kernel)
    draws = linalg.solve_triangular(root, prior_draws(arrays, view), lower=True)
    arrays |= {
        "centres": centres,
        "mix": np.ascontiguousarray(linalg.solve_triangular(root, kept, lower=True, trans="T")),
        "means": mean @ kept,
        "middle": linalg.solve_triangular(root, mean, lower=True, trans="T"),
        "level": np.array(mean @ mean),
        # What the features leave of the training rows counts as their noise.
        "left_in_training": np.array(1.001 * rest.max() + 1e-8 * within.max()),
        "explained": kept.T @ draws,
        "draw_means": mean @ draws,
        "curvatures": np.r_[np.maximum(values[dropped:][::-1], 0), np.zeros(_UNSPANNED)],
        "intercept_curvatures": 9 * curvatures.sum(),
        "row_curvatures": (curvatures / np.bincount(sample.codes))[sample.codes],
        "amplitude_sds": _amplitude_sds(sample),
    }
    if task != "classification" or sample.outcome.y.max() < 2:
        return arrays
    rows = sample.order[: softmax.MOST_ROWS]
    counts = sample.weights[: len(rows)] * len(sample.order) / len(rows)
    features = by_block(Features(arrays), sample.X[rows])
    return arrays | softmax.joint_rotation(
        features, arrays["curvatures"], sample.outcome.y[rows], counts
    )


def with_further_features(
    arrays: Arrays, X: np.ndarray, y: np.ndarray, further: np.ndarray
) -> Arrays:
    """The layer with more features on the training rows, and all of them rotated anew."""
    rows = np.random.default_rng(0).permutation(len(X))[: 4 * softmax.MOST_ROWS]
    features = np.hstack([by_block(Features(arrays), X[rows]), further[rows]])
    counts = np.full(len(rows), len(X) / len(rows))
    curvatures = (counts * arrays["row_curvatures"][rows])[:, None]
    values, axes = linalg.eigh(features.T @ (curvatures * features), driver="evd")
    values, axes = np.maximum(values[::-1], 0), np.ascontiguousarray(axes[:, ::-1])
    arrays = arrays | {"further_axes": axes, "curvatures": values}
    if "joint_axes" in arrays:
        arrays |= softmax.joint_rotation(features @ axes, values, y[rows], counts)
    return arrays


def _centres(X: np.ndarray, within: np.ndarray, indicators: np.ndarray, most: int) -> np.ndarray:
    """All distinct rows; or the outermost, one of each rare level, and the rest at random."""
    distinct = np.unique(row_codes(X), return_index=True)[1]
    if len(distinct) <= most:
        return distinct
    outermost = distinct[np.argsort(-within[distinct])[: most // 10]]
    levels = distinct[X[distinct][:, indicators].argmax(axis=0)]
    first = np.union1d(outermost, levels)[:most]
    return np.r_[first, np.setdiff1d(distinct, first)][:most]


def _amplitude_sds(sample: Sample) -> np.ndarray:
    """The evidence settles the amplitude of one number, and of any outcome of many rows.

    Several outputs each need their own, and Laplace's method is too timid with few rows.
    """
    y = sample.outcome.y
    if sample.outcome.task == "regression":
        return np.ones(y[0].size if y[0].size > 1 else 0)
    if np.max(sample.extras.get("event", 1)) > 1:  # competing causes
        return np.full(2, 0.7)
    return np.array([0.5] if sample.weights.sum() <= 1500 else [])
