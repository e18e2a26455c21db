"""The network of a model file, from the estimator's options."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable as Tensor

from bayesmlp.models.defaults.settings import choose_settings
from bayesmlp.models.fitting.building import current
from bayesmlp.models.fitting.graphs import value_of
from bayesmlp.models.infinite.covariance.kernel import USUAL_PRIORS, KernelPriors
from bayesmlp.models.parts.network import Network, Outcome
from bayesmlp.models.parts.priors import usual_activation

# The paper's outcomes choose their open settings from the rows. The others have these.
_OPEN = {"hidden_layer_sizes": None, "prior_scale": "auto", "input_gain": "auto"}
_SEARCHED = {"regression": _OPEN | {"noise_prior": "auto"}, "classification": _OPEN}
_FIXED = {"hidden_layer_sizes": (16,), "prior_scale": 1.0}


def choose_network(
    inputs: Tensor,
    outputs: tuple[int, ...],
    outcome: Outcome,
    prior: str = "normal",
    kernel: KernelPriors = USUAL_PRIORS,
    scales: Mapping[str, float] | None = None,
    /,
    *,
    unreduced_X: np.ndarray | None = None,
    **options: Any,
) -> Network:
    """The options are `hidden_layer_sizes`, `activation`, `fan_in` and `prior_scale`; for numbers
    and classes `input_gain`, which multiplies the first layer's weights; and for numbers
    `noise_prior`. `unreduced_X` is the whole of a wide table when X is only its row space.
    """
    usual: dict = {"activation": usual_activation(prior), "fan_in": True}
    usual |= _SEARCHED.get(outcome.task, _FIXED)
    if options.get("prior") == prior:  # given to a file that has only this one
        del options["prior"]
    for name in options.keys() - usual.keys():
        raise ValueError(f"build does not take the option {name}. Use it there, or leave it None")
    asked = usual | {name: value for name, value in options.items() if value is not None}
    if build := current():
        build.chosen |= {name: asked[name] for name in usual.keys() - options.keys()}
    if outcome.task in _SEARCHED:
        table = value_of(inputs) if unreduced_X is None else unreduced_X
        asked |= choose_settings(table, np.asarray(outcome.y), prior=prior, **asked)._asdict()

    def held(name: str, value: float) -> Tensor:
        """Settings that are held as data can change without a new compilation."""
        return pm.Data(build.key(name) if build else name, float(value))

    noise_prior = (
        zip(("alpha", "beta"), asked["noise_prior"], strict=True) if "noise_prior" in usual else []
    )
    return Network(
        *(inputs, outputs, asked["hidden_layer_sizes"], asked["activation"], asked["fan_in"]),
        input_gain=held("input_gain", asked["input_gain"]) if "input_gain" in asked else 1.0,
        unreduced=unreduced_X,
        outcome=outcome,
        scales=scales or {},
        kernel=kernel,
        prior_scale=held("tau", asked["prior_scale"]),
        noise_prior=tuple(held(name, value) for name, value in noise_prior),
    )
