"""The default prior: a hidden layer of infinitely many units, as a fixed set of features.

With Normal output weights such a layer is a Gaussian process (Neal, 1996), whose covariance k is in
covariance/. Given some training rows Z as centres, it is a linear model again:

    f(x) = offset + Φ(x) W1 + 3 b1,   where Φ(x) = k(x, Z) k(Z, Z)^(−½)

so the posterior of W1 has one mode. Φ is rotated until that posterior is nearly independent. The
last few features are zero on every training row. They give a new row the rest of its prior
variance, which the centres do not span, and share it among new rows as the covariance does.
"""

from functools import cached_property
from typing import Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor
from scipy import linalg

from bayesmlp.models.fitting.baseline import set_guesses, weak_scale
from bayesmlp.models.fitting.beforehand import Draft
from bayesmlp.models.fitting.building import required
from bayesmlp.models.fitting.graphs import OfEachRow, by_block
from bayesmlp.models.fitting.packing import packed, unpacked
from bayesmlp.models.fitting.parts import Arrays, Guess, Names, NetworkPart, Question
from bayesmlp.models.fitting.propagation import MOST_OUTPUTS
from bayesmlp.models.infinite.covariance.kernel import Kernel
from bayesmlp.models.infinite.covariance.seasons import SEASONS
from bayesmlp.models.infinite.covariance.views import Inputs, View
from bayesmlp.models.infinite.finding import find
from bayesmlp.models.infinite.sample import Sample, row_codes
from bayesmlp.models.infinite.search import Found
from bayesmlp.models.parts.freed import LAGS, freed_terms
from bayesmlp.models.parts.network import Network, Weights
from bayesmlp.models.reductions import softmax

_UNITS, _UNSPANNED = 96, 32  # random units of each layer, and the features that they are mixed into
_WEAKEST = 0.02  # the share of its prior precision that the rows must add to a feature's weight
_FREQUENCIES = np.geomspace(0.05, 500, 64)  # of a date's units. Saved models depend on them
_GRADIENTS = 10_000  # that a chain needs


def infinite(network: Network, weights: Weights, tau: Tensor) -> Tensor:
    """f(x). Where the recipe says so, a learned `amplitude` revises the size of the features."""
    build = required("The infinite layer")
    layer = build.fitted(Layer, lambda draft: Layer.fit(draft, network))
    if layer is None:  # a draft, which needs only the variables
        return weights("W1", (_UNSPANNED, *network.outputs)) + weights("b1", network.outputs)
    arrays, outputs = layer.arrays, network.outputs
    W1, b1 = weights("W1", (len(arrays["curvatures"]), *outputs)), weights("b1", outputs)
    b1.tag.guess, W1.tag.guess = layer.guesses(outputs)
    if "joint_axes" in arrays:
        b1, W1 = softmax.rotated(arrays["joint_axes"], b1, W1, *outputs)
    if len(sds := arrays["amplitude_sds"]):
        W1 = W1 * pm.LogNormal("amplitude", 0, sds[0], shape=outputs if sds[1:].size else ())
    inputs = network.inputs
    if "lags" in arrays:
        inputs = pt.concatenate([inputs, pm.Data(LAGS, arrays["lags"])], axis=1)
    features = OfEachRow(Features(arrays), (Features(arrays).count,))(inputs)
    if network.scale("features") != 1:
        features = network.scale("features") * features
    if "further_axes" in arrays:
        features = pt.dot(pt.concatenate([features, freed_terms()], axis=1), arrays["further_axes"])
    intercept = network.scale("intercept") * layer.scale * b1
    return (
        pt.dot(features, W1)
        + intercept
        + (arrays["offset"] if outputs else arrays["offset"].item())
    )


class Layer(NetworkPart):
    """The arrays of `find_features`. A `conjugate` layer's weights can be drawn exactly."""

    name, of_targets, differentiable = "layer", True, False

    @classmethod
    def fit(cls, draft: Draft, network: Network) -> Self:
        (sample, found), density, budget = find(draft, network), draft.density, draft.build.budget
        rows, outputs, conjugate = len(sample.X), density.outputs, density.is_normal
        # Finding the features costs the rows times the square of the centres.
        centres = count = int(np.clip(np.sqrt(budget / 2 / rows), 300, 2500))
        if not conjugate:
            count = int(np.clip(budget / _GRADIENTS / rows / max(1, outputs - 1), 60, 200))
            centres = min(centres, 4 * count)
        arrays = find_features(sample, found, centres, count) | found.guesses
        # Each of several outputs needs its own amplitude, and few rows leave even one in doubt.
        if outputs > 1 and not density.is_softmax:
            sds = np.full(outputs, 1.0 if conjugate else 0.7)
        else:
            sds = np.array([0.5] if not conjugate and sample.weights.sum() <= 1500 else [])
        arrays |= {"amplitude_sds": sds, "conjugate": np.array(conjugate)}
        if len(sample.rows) == len(sample.order) and outputs <= MOST_OUTPUTS:
            working = {k: v[sample.codes] if v.ndim == 2 else v for k, v in found.working.items()}
            working |= {"offset": found.offset, "unit": np.array(found.unit)}
            arrays |= {f"working_{name}": values for name, values in working.items()}
        if density.is_softmax:
            some = sample.order[: softmax.MOST_ROWS]
            counts = sample.weights[: len(some)] * len(sample.order) / len(some)
            features = by_block(Features(arrays), sample.X[some])
            arrays |= softmax.joint_rotation(
                features, arrays["curvatures"], density.y[some], counts, outputs
            )
        return cls(arrays)

    def guesses(self, outputs: tuple[int, ...]) -> list[Guess]:
        """Those of b1 and of W1."""
        arrays, count = self.arrays, len(self.arrays["curvatures"])
        W1 = arrays["start"].reshape(count, *outputs)
        b1 = np.zeros(outputs)
        if "joint_axes" in arrays:
            b1, W1 = softmax.unrotated(arrays["joint_axes"], b1, W1)
        curvatures = arrays["intercept_curvatures"], arrays["curvatures"]
        return [
            Guess(mean, (np.zeros(mean.shape).T + (1 + own.T) ** -0.5).T, independent=True)
            for mean, own in zip((b1, W1), curvatures, strict=True)
        ]

    @property
    def working(self) -> Arrays:
        """The Normal stand-in for each row's likelihood, unless rows or outputs are many."""
        own = {name: v for name, v in self.arrays.items() if name.startswith("working_")}
        return {name.removeprefix("working_"): values for name, values in own.items()}

    @property
    def guessed(self) -> int:
        """How many numbers the model's other variables have, that were fitted with the scales."""
        return sum(own[0].size for name, own in self.arrays.items() if name.startswith("guess_"))

    def finish(self, model: pm.Model) -> None:
        set_guesses(model, self.arrays)

    def freed(self, question: Question) -> Self:
        """Where a chain moves the weights, the terms join the features, and all are rotated."""
        arrays, (X, y, _, terms) = self.arrays, question
        if self.dates[question.asked].any():
            arrays = arrays | {"lags": np.zeros((len(X), 2 * X.shape[1]))}
        if arrays["conjugate"]:
            return type(self)(arrays)
        rows = np.random.default_rng(0).permutation(len(X))[: 4 * softmax.MOST_ROWS]
        features = np.hstack([by_block(Features(arrays), X[rows]), terms[rows]])
        counts = np.full(len(rows), len(X) / len(rows))
        curvatures = (counts * arrays["row_curvatures"][rows])[:, None]
        values, axes = linalg.eigh(features.T @ (curvatures * features), driver="evd")
        values, axes = np.maximum(values[::-1], 0), np.ascontiguousarray(axes[:, ::-1])
        start = axes[: len(arrays["start"])].T @ arrays["start"]
        arrays = arrays | {"further_axes": axes, "curvatures": values, "start": start}
        if "joint_axes" in arrays:
            classes = start.shape[1]
            arrays |= softmax.joint_rotation(features @ axes, values, y[rows], counts, classes)
        return type(self)(arrays)

    @property
    def dates(self) -> np.ndarray:
        return self.arrays["inputs_days"] > 0

    def view(self, X: np.ndarray) -> np.ndarray:
        return unpacked(Inputs, self.arrays).warped(X)

    def formula(self, inputs: int, outputs: int) -> str:
        count = len(self.arrays["curvatures"])
        return f"{inputs:,} → ∞ → {outputs}, a Gaussian process, as {count:,} fixed features"

    def notes(self, names: Names) -> list[str]:
        inputs, notes = unpacked(Inputs, self.arrays), []
        for place in np.unique(inputs.seasons[:, 0]):
            own = [[*SEASONS][kind] for date, kind in inputs.seasons if date == place]
            notes.append(f"{names.network_inputs[place]} also gives {' and '.join(own)}.")
        if inputs.designed:
            notes.append(
                "The rows look like a designed experiment, so f is smooth, with a quadratic part."
            )
        return [
            *notes,
            "Fitted beforehand, by empirical Bayes: the scales of the kernel, which has "
            f"{len(self.arrays['centres']):,} rows as its centres. The weights are sampled.",
        ]


class Features:
    """Φ, from the arrays of `find_features`. A row's inputs may be followed by their two lags."""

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
        arrays, (X, *lags) = self.arrays, np.hsplit(X, X.shape[1] // len(self.inputs.days))
        view = self.inputs.lagging(X, *lags) if lags else self.inputs.view(X)
        covariances = self.kernel.between(view, self.centres, self.inputs.measured)
        spanned = covariances @ arrays["mix"] - arrays["means"]
        # The features are centred on the training rows, and so is the variance that they leave.
        variance = self.kernel.within(view) - 2 * covariances @ arrays["middle"] + arrays["level"]
        # A lagging row keeps its wandering, so none of what is left of it can be noise.
        as_noise = arrays["left_in_training"] * (~lags[0].any(axis=1) if lags else 1)
        rest = variance - np.vecdot(spanned, spanned) - as_noise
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
    units = [np.cos(np.hstack(angles) + arrays["phases"]), view.line]
    for date in view.dates.T:
        turns = np.outer(date, _FREQUENCIES)
        units += [np.sin(turns), np.cos(turns)]
    return np.hstack(units) @ arrays["unit_mix"]


def _random_units(kernel: Kernel, dates: int) -> Arrays:
    """The spectrum of the smooth layer is a Normal or a t, and that of the stepped one a Cauchy."""
    rng, shape = np.random.default_rng(0), (len(kernel.smooth), _UNITS)
    smooth = rng.normal(size=shape) / (1 if kernel.gaussian else np.sqrt(rng.chisquare(3, _UNITS)))
    # Random frequencies would miss the fine steps of a slow wandering, so its spectrum is binned.
    variance, rate = kernel.wandering
    waves = np.sqrt(variance * np.diff(np.arctan(_FREQUENCIES / rate), prepend=0) * 2 / np.pi)
    sds = np.repeat(np.sqrt(2 * kernel.variances / _UNITS), _UNITS)
    sds = np.r_[sds, kernel.line, np.tile(waves, 2 * dates)]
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
    inputs, unit, scale = sample.inputs, found.unit, weak_scale(found.unit)
    kernel, curvatures = found.kernel.times(unit), found.curvatures / unit**2
    X = sample.X[sample.order]
    within = by_block(lambda rows: kernel.within(inputs.view(rows)), X)
    centres = X[_centres(X, within, ~inputs.measured[: X.shape[1]], most_centres)]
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

    # The weights that come nearest to the fitted means, whose own mean goes into the offset
    level, held = curvatures @ found.means / curvatures.sum(), np.maximum(values[dropped:][::-1], 0)
    moments = kept.T @ (features.T @ (np.sqrt(curvatures)[:, None] * unit * found.means))
    start = np.pad(moments / np.maximum(held, _WEAKEST)[:, None], [(0, _UNSPANNED), (0, 0)])

    arrays = packed(inputs, kernel) | _random_units(kernel, view.dates.shape[1])
    draws = linalg.solve_triangular(root, prior_draws(arrays, view), lower=True)
    return arrays | {
        "centres": centres,
        "mix": np.ascontiguousarray(linalg.solve_triangular(root, kept, lower=True, trans="T")),
        "means": mean @ kept,
        "middle": linalg.solve_triangular(root, mean, lower=True, trans="T"),
        "level": np.array(mean @ mean),
        # What the features leave of the training rows counts as noise, as the white part does.
        "left_in_training": np.array(
            1.001 * rest.max() + 1e-8 * within.max() + found.white * unit**2
        ),
        "explained": kept.T @ draws,
        "draw_means": mean @ draws,
        "curvatures": np.r_[held, np.zeros(_UNSPANNED)],
        "intercept_curvatures": 9 * scale**2 * curvatures.sum(),
        "row_curvatures": (curvatures / np.bincount(sample.codes))[sample.codes],
        "start": start,
        "offset": found.offset + unit * level,
        "scale": np.array(scale),
    }


def _centres(X: np.ndarray, within: np.ndarray, indicators: np.ndarray, most: int) -> np.ndarray:
    """All distinct rows; or the outermost, one of each rare level, and the rest at random."""
    distinct = np.unique(row_codes(X), return_index=True)[1]
    if len(distinct) <= most:
        return distinct
    outermost = distinct[np.argsort(-within[distinct])[: most // 10]]
    levels = distinct[X[distinct][:, indicators].argmax(axis=0)]
    first = np.union1d(outermost, levels)[:most]
    return np.r_[first, np.setdiff1d(distinct, first)][:most]
