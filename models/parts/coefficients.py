"""Columns with a coefficient of their own, which the network then does not see."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, NoReturn

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from bayesmlp.models.fitting.building import Build, current
from bayesmlp.models.fitting.declared import Function
from bayesmlp.models.fitting.parts import Guess, Names, Part


@dataclass(frozen=True)
class Coefficients(Part):
    """For each coefficient, its label, its input's place, and its prior's `mean` and `sd`."""

    labels: np.ndarray
    places: np.ndarray
    mean: np.ndarray
    sd: np.ndarray
    units: np.ndarray
    """A scaled input times these is in the user's units, as f is times the `target_units`."""
    target_units: np.ndarray
    hidden: np.ndarray
    """Marks all the inputs of those columns."""
    rough: np.ndarray
    """A guess at the posterior's means and sds."""

    name = "coefficients"

    def axis_labels(self, names: Names) -> dict[str, Sequence[str]]:
        return {"coefficients": self.labels.tolist()}

    def guesses(self, model: pm.Model) -> dict[str, Guess]:
        """In the user's units, the posterior sds may be far from 1."""
        rv = model.named_vars.get("coefficients")
        if rv not in model.free_RVs or model.rvs_to_transforms[rv]:
            return {}
        mean, sd = ((np.zeros(rv.type.shape).T + own).T for own in self.rough)
        return {rv.name: Guess(mean, sd)}

    def notes(self, names: Names) -> list[str]:
        listed = ", ".join(map(repr, self.labels.tolist()))
        return [f"Outside the network, each with its own prior on the link's scale: {listed}."]


class OwnCoefficients(NamedTuple):
    """The `mean` and `sd` of the priors, in the units of `coefficients()`, and their inputs."""

    mean: np.ndarray
    sd: np.ndarray
    design: Tensor
    target_units: np.ndarray
    against_first: bool
    hidden: np.ndarray

    def others(self, inputs: Tensor) -> Tensor:
        """The table's inputs, with zeros for those that have these coefficients."""
        masked = inputs * np.logical_not(self.hidden)
        if build := current():
            build.unmasked[masked] = inputs
        return masked

    def times(self, coefficients: Tensor) -> Tensor:
        """What they add to f(x)."""
        term = pt.dot(self.design, coefficients / self.target_units)
        if self.against_first:
            return pt.concatenate([pt.zeros_like(term[:, :1]), term], axis=1)
        return term


class _NoCoefficients:
    """It is false, so that a file can test for it."""

    def __bool__(self) -> bool:
        return False

    def __getattr__(self, name: str) -> NoReturn:
        raise ValueError("these coefficients are those of coefficient_priors, which is not set")


def own_coefficients(
    outputs: tuple[int, ...] = (), against_first: bool = False
) -> OwnCoefficients | _NoCoefficients:
    """Those that `coefficient_priors` asks for, if any. Each output has its own.

    With `against_first`, the first output has none, as the first class has no log odds.
    """
    build = current()
    if build is None or (part := build.use(Coefficients)) is None:
        return _NoCoefficients()
    against_first = against_first and bool(outputs)
    ones = np.ones(tuple(count - against_first for count in outputs))
    return OwnCoefficients(
        mean=np.multiply.outer(part.mean, ones),
        sd=np.multiply.outer(part.sd, ones),
        design=pm.modelcontext(None)["X"][:, part.places] * part.units,
        target_units=part.target_units * ones,
        against_first=against_first,
        hidden=part.hidden,
    )


def hidden_inputs(build: Build, function: Function) -> np.ndarray | bool:
    """The function's inputs that it must not see."""
    part = build.parts.find(Coefficients)
    return part is not None and function.given.marks(part.hidden)
