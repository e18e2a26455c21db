"""The multilayer perceptron, as a PyTensor graph whose weights come from a prior."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pytensor.tensor as pt
from pytensor import shared
from pytensor.tensor import TensorVariable

from bayesmlp.models.defaults.options import ACTIVATION_GAINS, layer_widths, lookup
from bayesmlp.models.fitting.graphs import value_of
from bayesmlp.models.parts.scales import Weights
from bayesmlp.models.released.kernel import KernelPriors

_ACTIVATIONS = {
    "relu": lambda z: pt.switch(z > 0, z, 0.0),
    "smooth_relu": lambda z: pt.switch(z > 0.5, z, 0.5 * pt.switch(z > -0.5, z + 0.5, 0.0) ** 2),
    "sigmoid": pt.sigmoid,
    "tanh": pt.tanh,
}

# What a model file's SCALES holds, and what a file without one gets. Saved models rely on these.
USUAL_SCALES = {
    "features": 1.0,
    "slots": 1.0,
    "line": 1.0,
    "curves": 0.6,
    "network": 1.25,
    "intercept": 3.0,
}


@dataclass(frozen=True)
class Outcome:
    """A model's kind of outcome, its targets, and what else is known of each row."""

    task: str
    y: np.ndarray
    extras: Mapping[str, np.ndarray | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Network:
    """A network on given inputs. Call it with a prior for its weights to get f(x).

    `inputs` is a tensor, such as a `pm.Data`, of shape (rows, columns), and `outputs` the shape of
    one row's output: () or (p,). When `inputs` holds a wide table's row space, `unreduced` is the
    table itself, whose width is still the first layer's fan-in. `scales` are the factors on the
    default priors' parts, and `kernel` has the priors of the infinite layer's scales.
    """

    inputs: TensorVariable
    outputs: tuple[int, ...]
    hidden_layer_sizes: Sequence[int]
    activation: str = "relu"
    fan_in: bool = True
    input_gain: TensorVariable | float = 1.0
    unreduced: np.ndarray | None = None
    outcome: Outcome | None = None
    scales: Mapping[str, float] = field(default_factory=dict)
    kernel: KernelPriors | None = None
    prior_scale: TensorVariable | float = 1.0
    noise_prior: tuple = ()
    """τ₀ and (α₀, β₀), where `choose_network` has settled them."""

    @property
    def is_linear(self) -> bool:
        return not layer_widths(self.hidden_layer_sizes)

    def scale(self, part: str) -> float:
        """The factor on one part of a default prior."""
        for name in self.scales:
            lookup(USUAL_SCALES, name, "a key of SCALES")
        return self.scales.get(part, USUAL_SCALES[part])

    @property
    def table_shape(self) -> tuple[int, ...]:
        """The number of training rows, and of all their columns."""
        return self._input_shape if self.unreduced is None else self.unreduced.shape

    @cached_property
    def _input_shape(self) -> tuple[int, ...]:
        return tuple(value_of(pt.shape(self.inputs)).tolist())

    def __call__(self, weights: Weights) -> TensorVariable:
        """f(x), with layer l's weights and biases named `Wl` and `bl`."""
        activate = lookup(_ACTIVATIONS, self.activation, "activation")
        hidden_gain = ACTIVATION_GAINS[self.activation]
        shapes = [*((width,) for width in layer_widths(self.hidden_layer_sizes)), self.outputs]
        h, width = self.inputs, self._input_shape[1]
        # A shared value, not a constant, so that tables of any width compile to the same code.
        gain = self.input_gain * shared(self.table_shape[1] ** -0.5 if self.fan_in else 1.0)
        for layer, shape in enumerate(shapes, start=1):
            W, b = weights(f"W{layer}", (width, *shape)), weights(f"b{layer}", shape)
            h = pt.dot(h, W * gain) + b
            if layer < len(shapes):
                h, (width,) = activate(h), shape
                gain = hidden_gain / np.sqrt(width) if self.fan_in else 1.0
        return h
