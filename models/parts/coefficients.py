"""Columns with a coefficient of their own, which the network then does not see."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from bayesmlp.models.fitting.building import Build, current
from bayesmlp.models.fitting.inputs import NetworkInputs
from bayesmlp.models.fitting.parts import Guess, Names, Part


class Coefficients(Part):
    """For each coefficient, its `label`, its input's place, and its prior's `mean` and `sd`.

    A scaled input times its `units` is in the user's units, and f times the `target_units`.
    `hidden` marks all the inputs of those columns, and `rough` has a guess at the posterior.
    """

    name = "coefficients"

    @property
    def hidden(self) -> np.ndarray:
        return self.arrays["hidden"] > 0

    def labels(self, names: Names) -> dict[str, Sequence[str]]:
        return {"coefficients": self.arrays["labels"].tolist()}

    def finish(self, model: pm.Model) -> None:
        """In the user's units, the posterior sds may be far from 1."""
        rv, arrays = model.named_vars.get("coefficients"), self.arrays
        if rv in model.free_RVs and not (model.rvs_to_transforms[rv] or hasattr(rv.tag, "guess")):
            rv.tag.guess = Guess(*((np.zeros(rv.type.shape).T + own).T for own in arrays["rough"]))

    def notes(self, names: Names) -> list[str]:
        listed = ", ".join(map(repr, self.arrays["labels"].tolist()))
        return [f"Outside the network, each with its own prior on the link's scale: {listed}."]


class OwnCoefficients(NamedTuple):
    """The `mean` and `sd` of the priors, in the units of `coefficients()`, and their inputs."""

    mean: np.ndarray
    sd: np.ndarray
    design: Tensor
    target_units: np.ndarray
    against_first: bool

    def times(self, coefficients: Tensor) -> Tensor:
        """What they add to f(x)."""
        term = pt.dot(self.design, coefficients / self.target_units)
        if self.against_first:
            return pt.concatenate([pt.zeros_like(term[:, :1]), term], axis=1)
        return term


def own_coefficients(
    outputs: tuple[int, ...] = (), against_first: bool = False
) -> OwnCoefficients | None:
    """Those that `coefficient_priors` asks for, if any. Each output has its own.

    With `against_first`, the first output has none, as the first class has no log odds.
    """
    if (build := current()) is None or (part := build.use(Coefficients)) is None:
        return None
    arrays, against_first = part.arrays, against_first and bool(outputs)
    ones = np.ones(tuple(count - against_first for count in outputs))
    return OwnCoefficients(
        np.multiply.outer(arrays["mean"], ones),
        np.multiply.outer(arrays["sd"], ones),
        pm.modelcontext(None)["X"][:, arrays["places"]] * arrays["units"],
        arrays["target_units"] * ones,
        against_first,
    )


def hidden_inputs(build: Build, inputs: Tensor) -> np.ndarray | bool:
    """The network's inputs that it must not see."""
    part = build.parts.find(Coefficients)
    return part is not None and NetworkInputs.behind(inputs).marks(part.hidden)
