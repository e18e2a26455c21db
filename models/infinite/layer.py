"""What is fitted of the Gaussian process: its features, and where their weights may lie."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import linalg

from bayesmlp.models.fitting.baseline import weak_scale
from bayesmlp.models.fitting.beforehand import Draft
from bayesmlp.models.fitting.declared import Function
from bayesmlp.models.fitting.graphs import by_block
from bayesmlp.models.fitting.parts import Guess, Names, NetworkPart, Question
from bayesmlp.models.fitting.propagation import MOST_OUTPUTS
from bayesmlp.models.infinite.features import Features, find_features
from bayesmlp.models.infinite.finding import find
from bayesmlp.models.infinite.search import Working
from bayesmlp.models.reductions import softmax
from bayesmlp.models.views.seasons import SEASONS

_GRADIENTS = 10_000  # that a chain needs
_ROLES = {
    "smooth": ["The rows favour the smooth kernel."],
    "planned": ["The rows favour the kernel of a designed experiment, which has a quadratic part."],
}


@dataclass(frozen=True, kw_only=True)
class Layer(NetworkPart):
    """f(x) = offset + Φ(x) W1 + 3 b1."""

    features: Features
    offset: np.ndarray
    start: np.ndarray
    """The rough posterior mean of W1."""
    curvatures: np.ndarray
    """That of the log likelihood in each weight. The next two are in b1, and in each row's f."""
    intercept_curvatures: np.ndarray
    row_curvatures: np.ndarray
    conjugate: bool
    """Whether the weights can be drawn exactly."""
    amplitude_sds: np.ndarray
    """The sds of the logs of any learned factors on the features."""
    working: Working | None = None
    """The Normal stand-in for each row's likelihood, unless rows or outputs are many."""
    joint_axes: np.ndarray | None = None
    """The rotation of the weights of three or more classes."""
    further_axes: np.ndarray | None = None
    """That of the features together with the terms of an effect."""
    lags: np.ndarray | None = None

    name = "layer"
    kind = "Gaussian process"
    of_targets = True

    @classmethod
    def fit(cls, draft: Draft, function: Function) -> Self:
        sample, found = find(draft, function)
        density, budget = draft.density, draft.build.budget
        rows, outputs, conjugate = len(sample.X), density.outputs, density.is_normal
        # Finding the features costs the rows times the square of the centres.
        centres = count = int(np.clip(np.sqrt(budget / 2 / rows), 300, 2500))
        if not conjugate:
            count = int(np.clip(budget / _GRADIENTS / rows / max(1, outputs - 1), 60, 200))
            centres = min(centres, 4 * count)
        fitted = find_features(sample, found, centres, count)

        # Each of several outputs needs its own amplitude, and few rows leave even one in doubt.
        if outputs > 1 and not density.is_softmax:
            amplitude_sds = np.full(outputs, 1.0 if conjugate else 0.7)
        else:
            amplitude_sds = np.array([0.5] * (not conjugate and bool(sample.weights.sum() <= 1500)))
        has_every_row = len(sample.rows) == len(sample.order) and outputs <= MOST_OUTPUTS
        scale = weak_scale(found.unit)
        by_distinct_row = found.curvatures / found.unit**2
        layer = cls(
            **fitted._asdict(),
            scale=scale,
            guess=found.guesses,
            intercept_curvatures=9 * scale**2 * by_distinct_row.sum(),
            row_curvatures=(by_distinct_row / np.bincount(sample.codes))[sample.codes],
            conjugate=bool(conjugate),
            amplitude_sds=amplitude_sds,
            working=found.working.of_rows(sample.codes) if has_every_row else None,
        )
        if not density.is_softmax:
            return layer
        some = sample.order[: softmax.MOST_ROWS]
        counts = sample.weights[: len(some)] * len(sample.order) / len(some)
        features = by_block(layer.features, sample.X[some])
        return layer._jointly_rotated(features, density.y[some], counts)

    def _jointly_rotated(self, features: np.ndarray, codes: np.ndarray, counts: np.ndarray) -> Self:
        classes = self.start.shape[1]
        rotation = softmax.joint_rotation(features, self.curvatures, codes, counts, classes)
        return replace(self, **rotation._asdict())

    def weight_guesses(self, outputs: tuple[int, ...]) -> list[Guess]:
        """Those of b1 and of W1."""
        W1 = self.start.reshape(len(self.curvatures), *outputs)
        b1 = np.zeros(outputs)
        if self.joint_axes is not None:
            b1, W1 = softmax.unrotated(self.joint_axes, b1, W1)
        curvatures = self.intercept_curvatures, self.curvatures
        return [
            Guess(mean, (np.zeros(mean.shape).T + (1 + own.T) ** -0.5).T, independent=True)
            for mean, own in zip((b1, W1), curvatures, strict=True)
        ]

    @property
    def guessed(self) -> int:
        """How many numbers the model's other variables have, that were fitted with the scales."""
        return sum(mean.size for mean, _ in self.guess.values())

    def freed(self, question: Question) -> Self:
        """Where a chain moves the weights, the terms join the features, and all are rotated."""
        layer, X = self, question.X
        if self.dates[question.asked].any():
            layer = replace(layer, lags=np.zeros((len(X), 2 * X.shape[1])))
        if self.conjugate:
            return layer
        rows = np.random.default_rng(0).permutation(len(X))[: 4 * softmax.MOST_ROWS]
        features = np.hstack([by_block(self.features, X[rows]), question.terms[rows]])
        counts = np.full(len(rows), len(X) / len(rows))
        curvatures = (counts * self.row_curvatures[rows])[:, None]
        values, axes = linalg.eigh(features.T @ (curvatures * features), driver="evd")
        values = np.maximum(values[::-1], 0)
        axes = np.ascontiguousarray(axes[:, ::-1])
        start = axes[: len(self.start)].T @ self.start
        layer = replace(layer, further_axes=axes, curvatures=values, start=start)
        if self.joint_axes is None:
            return layer
        return layer._jointly_rotated(features @ axes, question.y[rows], counts)

    @property
    def dates(self) -> np.ndarray:
        return self.features.inputs.days > 0

    def view(self, X: np.ndarray) -> np.ndarray:
        return self.features.inputs.warped(X)

    def unseen(self, X: np.ndarray) -> np.ndarray:
        return self.features.inputs.has_unseen_weekday(X)

    def formula(self, inputs: int, outputs: int) -> str:
        count = len(self.curvatures)
        terms = " + ".join(type(at.term).__name__ for at in self.features.kernel.terms)
        return (
            f"{inputs:,} → ∞ → {outputs}, a Gaussian process ({terms}), as {count:,} fixed features"
        )

    def notes(self, names: Names) -> list[str]:
        inputs, notes = self.features.inputs, []
        for place in np.unique(inputs.seasons[:, 0]):
            own = [SEASONS[key].name for date, key in inputs.seasons if date == place]
            notes.append(f"{names.network_inputs[place]} also gives {' and '.join(own)}.")
        for place in np.flatnonzero(inputs.months).tolist():
            period = "month" if inputs.months[place] == 1 else "quarter"
            notes.append(f"Each date of {names.network_inputs[place]} stands for its {period}.")
        notes += _ROLES.get(self.features.kernel.role, [])
        return [
            *notes,
            "Fitted beforehand, by empirical Bayes: the scales of the kernel, which has "
            f"{len(self.features.centres):,} rows as its centres. The weights are sampled.",
        ]
