"""The network of a model file, from the estimator's options."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable as Tensor

from bayesmlp.models.defaults.options import check_arrays, checked_options
from bayesmlp.models.defaults.settings import NetworkSettings, empirical_bayes, rounded
from bayesmlp.models.fitting.building import current
from bayesmlp.models.fitting.graphs import value_of
from bayesmlp.models.released.kernel import KernelPriors
from bayesmlp.models.released.network import Network, Outcome
from bayesmlp.models.released.priors import usual_activation
from bayesmlp.models.sparse.process import variance_left
from bayesmlp.models.templates.catalogue import prior_named

# The paper's outcomes choose their open settings from the rows. The others have these.
_OPEN = {"hidden_layer_sizes": None, "prior_scale": "auto", "input_gain": "auto"}
_SEARCHED = {"regression": _OPEN | {"noise_prior": "auto"}, "classification": _OPEN}
_FIXED = {"hidden_layer_sizes": (16,), "prior_scale": 1.0}


def choose_settings(
    X: np.ndarray,
    y: np.ndarray,
    hidden_layer_sizes: Sequence[int] | None = None,
    activation: str = "relu",
    fan_in: bool = True,
    prior_scale: float | str = "auto",
    input_gain: float | str = "auto",
    noise_prior: tuple[float, float] | str | None = None,
    prior: str = "normal",
) -> NetworkSettings:
    """`empirical_bayes`; or the usual settings, under a prior that learns its own scales."""
    needs = prior_named(prior)
    asked = hidden_layer_sizes, prior_scale, input_gain, noise_prior
    if not needs.learns_scales:
        return empirical_bayes(X, y, *asked, activation=activation, fan_in=fan_in)
    check_arrays(X, y)
    options = checked_options(dict(zip(NetworkSettings._fields, asked, strict=True)))
    given = {name: value for name, value in options.items() if value != "auto"}
    alpha, share = needs.noise_prior
    noise = (alpha, rounded(share * variance_left(y))) if y.var() else (len(y), len(y))
    tau = needs.class_scale if noise_prior is None else 1.0
    settings = NetworkSettings((16,), tau, 1.0, noise)._replace(**given)
    if build := current():
        left_open = set(settings._fields[: 3 if noise_prior is None else 4]) - given.keys()
        build.chosen |= {name: getattr(settings, name) for name in left_open}
    return settings


def choose_network(
    inputs: Tensor,
    outputs: tuple[int, ...],
    outcome: Outcome,
    prior: str = "normal",
    kernel: KernelPriors | None = None,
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
        return pm.Data(build.own_name(name) if build else name, float(value))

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
