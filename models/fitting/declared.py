"""What the lines of a model file declare beyond the model's graph."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pymc as pm
from pymc.distributions.censored import CensoredRV
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable as Tensor

from bayesmlp.models.fitting.inputs import NetworkInputs
from bayesmlp.models.fitting.parts import Guess


@dataclass
class Function:
    """An f(x) that one of our functions has made, or has been shown."""

    inputs: Tensor
    outputs: tuple[int, ...]
    given: NetworkInputs
    """Which of the table's inputs are behind its own."""
    hidden: np.ndarray | bool = False
    """Marks those of its inputs that have a coefficient of their own, and that it must not see."""
    linear: bool = False
    frees: bool = True
    """Whether a column whose effect is asked should get weak terms beside it."""
    f: Tensor | None = None
    kernel: Any = None
    """The `KernelOptions` of a Gaussian process."""
    weights: list[Tensor] = field(default_factory=list)
    """Those of a Gaussian process. With its `feature_scale` they should be as it was fitted."""
    feature_scale: float = 1.0


@dataclass(frozen=True)
class SlotLayout:
    """What `SlotMetropolis` must know of the sparse prior. Its own protocol explains the fields."""

    table: Tensor
    features: Tensor
    fixed: dict[str, Tensor]
    tau: Tensor
    means: np.ndarray
    sizes: np.ndarray
    chances: np.ndarray
    feature_weights: str
    slot_weights: str
    amplitude: str
    strength: str
    groups: dict[str, tuple[str, Tensor]] = field(default_factory=dict)


@dataclass
class Declared:
    """A built model has this as its attribute `declared`."""

    functions: list[Function] = field(default_factory=list)
    guesses: dict[str, Guess] = field(default_factory=dict)
    slots: SlotLayout | None = None
    hazard_starts: np.ndarray = field(default_factory=lambda: np.zeros(1))
    """Where the shares of competing causes can change."""
    uncensored: Tensor | None = None
    """What y was before `with_censoring`."""
    in_new_rows: dict[Tensor, Tensor] = field(default_factory=dict)
    """What takes the place of a value that only the training rows have, or of y itself."""
    reads_own_units: bool = False
    """Whether the file reads a column in its own units."""

    def latent_y(self, model: pm.Model) -> Tensor:
        """y, without any censoring at the training targets themselves."""
        if self.uncensored is not None:
            return self.uncensored
        y = model["y"]
        if not isinstance(y.owner.op, CensoredRV):
            return y
        latent, *limits = y.owner.inputs
        of_targets = {*ancestors([model.rvs_to_values[y]])}
        of_targets |= {model.named_vars.get(name) for name in ("event", "censored")}
        return y if of_targets.isdisjoint(ancestors(limits)) else latent

    def new_y(self, model: pm.Model) -> Tensor:
        """The y of a new row, which all predictions concern."""
        y = self.latent_y(model)
        if y in self.in_new_rows:
            return self.in_new_rows[y]
        return graph_replace(y, self.in_new_rows, strict=False) if self.in_new_rows else y
