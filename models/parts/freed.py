"""What a question adds to a fitted model: the terms of an effect, or the f(x) of left-out rows."""

from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from bayesmlp.models.fitting.building import current, kept, zeros_by_row
from bayesmlp.models.fitting.graphs import shape_of
from bayesmlp.models.fitting.parts import Part

LAGS = "freed_lags"
"""The data by which a changed date's wandering, and then its seasons, stay as they were."""


@dataclass(frozen=True)
class FreedTerms(Part):
    terms: np.ndarray
    """Those of each training row, already multiplied by the sds of their weights."""

    name = "freed"


@dataclass(frozen=True)
class LeftOut(Part):
    moments: np.ndarray
    """The mean and sd of each row's f(x) without that row, and its factor of any learned noise."""

    name = "left_out"

    def f(self, inputs: Tensor, outputs: tuple[int, ...]) -> Tensor:
        """It takes the place of the network and of the groups."""
        moments = pm.Data(self.name, self.moments, shape=(None, *self.moments.shape[1:]))
        mean, sd = (moments[:, :, part] if outputs else moments[:, 0, part] for part in (0, 1))
        return zeros_by_row(inputs, outputs) + mean + sd * pm.Normal("left_out_z", shape=outputs)


def with_effect_terms(f: Tensor, inputs: Tensor, linear: bool = False) -> Tensor:
    """f(x) as it is; but in the further fit for an effect, plus weak terms for that column.

    A prior that predicts well shrinks a weak effect, and these terms undo that. `inputs` are those
    of f. Unless f is `linear`, the terms include a curve.
    """
    if (build := current()) is None:
        return f
    function = build.add_function(inputs, shape_of(f), linear)
    function.f = plus_freed_terms(f, function.outputs)
    return function.f


def freed_terms() -> Tensor | None:
    """The terms as data, if there are any that the model has not taken in yet."""
    if (freed := kept(FreedTerms)) is None or "freed" in pm.modelcontext(None):
        return None
    return pm.Data("freed", freed.terms)


def plus_freed_terms(f: Tensor, outputs: tuple[int, ...]) -> Tensor:
    if (terms := freed_terms()) is None:
        return f
    weights = pm.Normal("freed_weights", 0, 1, shape=(terms.get_value().shape[1], *outputs))
    return f + pt.dot(terms, weights)
