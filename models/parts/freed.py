"""Weak terms for the columns whose effect is the question. `effect` adds them to a fit's model."""

import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from bayesmlp.models.fitting.building import kept
from bayesmlp.models.fitting.parts import Part


class FreedTerms(Part):
    """The `terms` of each training row, already multiplied by the sds of their weights."""

    name = "freed"


def freed_terms() -> Tensor | None:
    """The terms as data, if there are any that the model has not taken in yet."""
    if (freed := kept(FreedTerms)) is None or "freed" in pm.modelcontext(None):
        return None
    return pm.Data("freed", freed.arrays["terms"])


def with_freed_terms(f: Tensor, outputs: tuple[int, ...]) -> Tensor:
    """f(x) plus those terms."""
    if (terms := freed_terms()) is None:
        return f
    weights = pm.Normal("freed_weights", 0, 1, shape=(terms.get_value().shape[1], *outputs))
    return f + pt.dot(terms, weights)
