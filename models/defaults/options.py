"""Check the options of a model, and turn them into plain Python values."""

from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

ACTIVATION_GAINS = {"relu": 2**0.5, "smooth_relu": 2**0.5, "sigmoid": 1.0, "tanh": 1.0}
"""The factor that keeps a signal's variance from one layer to the next."""

VAGUE_NOISE = 0.5, 1e-4
"""α₀ and β₀ of a weak prior on σ², the second as a share of the variance of y."""


def lookup[T](table: Mapping[str, T], key: str, option: str) -> T:
    """Return `table[key]`, or say which values the option takes."""
    if not isinstance(key, str) or key not in table:
        raise ValueError(f"{option}={key!r} is unknown. Use one of {', '.join(map(repr, table))}.")
    return table[key]


def layer_widths(hidden_layer_sizes: Sequence[int] | int) -> tuple[int, ...]:
    """The hidden layers' widths as a tuple, checked."""
    if _is_auto(hidden_layer_sizes):
        raise ValueError(
            "hidden_layer_sizes='auto' is settled by a fit. Here, leave it out for the default "
            "model, or give (16, 16, 16) for the deep network."
        )
    sizes = np.atleast_1d(np.asarray(hidden_layer_sizes, dtype=object))
    if not all(isinstance(size, Integral) and int(size) > 0 for size in sizes):
        raise ValueError(
            f"hidden_layer_sizes={hidden_layer_sizes!r} must be a tuple of positive whole "
            "numbers, such as (16,) or (16, 16); () gives a linear model. Or give 'auto'."
        )
    return tuple(int(size) for size in sizes)


def checked_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are not None. An option that is not one of ours passes as it is."""
    given = {name: value for name, value in options.items() if value is not None}
    if "hidden_layer_sizes" in given:
        given["hidden_layer_sizes"] = layer_widths(given["hidden_layer_sizes"])
    if "activation" in given:
        lookup(ACTIVATION_GAINS, given["activation"], "activation")
    if "fan_in" in given:
        if not isinstance(given["fan_in"], bool | np.bool_):
            raise ValueError(f"fan_in={given['fan_in']!r} must be True or False.")
        given["fan_in"] = bool(given["fan_in"])
    for name in ("prior_scale", "input_gain"):
        if not _is_auto(scale := given.get(name, "auto")):
            if not _is_positive(scale):
                raise ValueError(f"{name}={scale!r} must be a positive number or 'auto'.")
            given[name] = float(scale)
    if not _is_auto(pair := given.get("noise_prior", "auto")):
        if np.shape(pair) != (2,) or not all(map(_is_positive, pair)):
            raise ValueError(
                f"noise_prior={pair!r} must be two positive numbers (α₀, β₀) or 'auto'."
            )
        given["noise_prior"] = tuple(map(float, pair))
    return given


def check_arrays(X: np.ndarray, y: np.ndarray) -> None:
    if X.ndim != 2 or y.ndim not in (1, 2) or len(X) != len(y):
        raise ValueError(f"X must be (n, d) and y (n,) or (n, p), not {X.shape} and {y.shape}.")
    if not (np.isfinite(X).all() and np.isfinite(y).all()):
        raise ValueError(
            "y and the network's inputs must hold finite numbers. The estimators fill in missing "
            "cells, and centre and scale X."
        )


def class_codes(y: np.ndarray) -> np.ndarray:
    """y as integer class codes, checked."""
    codes = np.asarray(y)
    if codes.ndim != 1 or codes.dtype.kind not in "biuf" or np.any((codes < 0) | (codes % 1 != 0)):
        raise ValueError(
            "y must hold one class code from 0 to k − 1 for each row. "
            "np.unique(y, return_inverse=True) makes them from labels."
        )
    return codes.astype(np.int64)


def _is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def _is_positive(value: object) -> bool:
    return isinstance(value, Real) and 0 < float(value) < np.inf
