"""Weak terms for the columns whose effect is the question. `effect` adds them to a fit's model."""

import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from bayesmlp.models.parts.derived import kept


def freed_terms() -> Tensor:
    """Those of each row, already multiplied by the sds of their weights."""
    return pm.Data("freed", kept("freed")["terms"])


def with_freed_terms(f: Tensor, outputs: tuple[int, ...]) -> Tensor:
    """f(x) plus the terms, if there are any that the prior has not taken in itself."""
    if not kept("freed") or "freed" in pm.modelcontext(None):
        return f
    weights = pm.Normal("freed_weights", 0, 1, shape=(kept("freed")["terms"].shape[1], *outputs))
    return f + pt.dot(freed_terms(), weights)
