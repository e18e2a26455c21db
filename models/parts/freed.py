"""What a question adds to a fitted model: the terms of an effect, or the f(x) of left-out rows."""

import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from bayesmlp.models.fitting.building import kept, zeros_by_row
from bayesmlp.models.fitting.parts import Part

LAGS = "freed_lags"
"""The data by which a changed date's wandering, and then its seasons, stay as they were."""


class FreedTerms(Part):
    """The `terms` of each training row, already multiplied by the sds of their weights."""

    name = "freed"


class LeftOut(Part):
    """The `moments` of each row's f(x) without that row, and its factor of any learned noise."""

    name = "left_out"

    def f(self, inputs: Tensor, outputs: tuple[int, ...]) -> Tensor:
        """It takes the place of the network and of the groups."""
        moments = pm.Data(
            self.name, self.arrays["moments"], shape=(None, *self.arrays["moments"].shape[1:])
        )
        mean, sd = (moments[:, :, part] if outputs else moments[:, 0, part] for part in (0, 1))
        return zeros_by_row(inputs, outputs) + mean + sd * pm.Normal("left_out_z", shape=outputs)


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
