"""The rules that fill in a model's settings from its training rows."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
import scipy

from bayesmlp.models.defaults.limit import class_log_likelihood, kernel
from bayesmlp.models.defaults.options import (
    VAGUE_NOISE,
    check_arrays,
    checked_options,
    layer_widths,
)
from bayesmlp.models.fitting.building import current
from bayesmlp.models.fitting.marginal import Marginal

# The search costs the cube of its rows, so it sees a fixed sample of a taller table.
_REGRESSION_ROWS, _CLASSIFICATION_ROWS = 400, 200
_LINEAR_GAIN = 0.3
_VAGUE_ALPHA, _VAGUE_BETA = VAGUE_NOISE
_CLEAR, _DECISIVE = 2.0, 5.0  # in log marginal likelihood


class NetworkSettings(NamedTuple):
    """What `empirical_bayes` settles. A classifier's `noise_prior` means nothing."""

    hidden_layer_sizes: tuple[int, ...]
    prior_scale: float
    input_gain: float
    noise_prior: tuple[float, float]


def empirical_bayes(
    X: np.ndarray,
    y: np.ndarray,
    hidden_layer_sizes: Sequence[int] | None = None,
    prior_scale: float | str = "auto",
    input_gain: float | str = "auto",
    noise_prior: tuple[float, float] | str | None = None,
    *,
    activation: str = "relu",
    fan_in: bool = True,
) -> NetworkSettings:
    """Choose the settings that are None or "auto", by the network's marginal likelihood.

    Without a `noise_prior`, y holds class codes. A given `prior_scale` is the scale of every
    weight, as in the paper: the input gain is then 1 unless it is given too.
    """
    asked = hidden_layer_sizes, prior_scale, input_gain, noise_prior
    given = dict(zip(NetworkSettings._fields, asked, strict=True))
    checked_options(given | {"activation": activation, "fan_in": fan_in})
    check_arrays(X, y)
    left_open = [name for name, value in given.items() if isinstance(value, str)]
    if hidden_layer_sizes is None:
        left_open.insert(0, "hidden_layer_sizes")
    build = current()
    regression = noise_prior is not None
    if build and not build.searches and regression:
        # The search takes y to be standardised and Normal about f, and would misread any other.
        prior_scale = 1.0 if prior_scale == "auto" else prior_scale
        if isinstance(noise_prior, str):
            noise_prior = (_VAGUE_ALPHA, rounded(_VAGUE_BETA * min(1.0, y.var() or 1.0)))
    if prior_scale != "auto" and input_gain == "auto":
        input_gain = 1.0
    scales = {"tau": prior_scale, "gain": input_gain}
    known = {name: float(value) for name, value in scales.items() if value != "auto"}
    rows, columns = X.shape
    if regression and not np.ptp(y, axis=0).any():
        # A constant has nothing to teach, and would pull σ² to zero.
        known = {"tau": 1.0, "gain": 1.0} | known
        noise_prior = (rows, rows) if isinstance(noise_prior, str) else noise_prior

    @cache
    def search(sizes: tuple[int, ...]) -> dict[str, float]:
        found = _most_probable(X, y, sizes, activation, fan_in, known, noise_prior)
        if regression and sizes and fan_in and not known and found["gain"] < 1:
            # The limit draws a smooth curve from a great many units that each bend a little. A
            # small network cannot, so where the curve is plain it does better at unit scales.
            unit = {"tau": 1.0, "gain": 1.0}
            at_unit = _most_probable(X, y, sizes, activation, fan_in, unit, noise_prior)
            if at_unit["score"] > search(())["score"] + _DECISIVE:
                return at_unit
        return found

    if hidden_layer_sizes is None:
        sizes = _choose_layers(X, y, search if regression and not known else None)
    else:
        sizes = layer_widths(hidden_layer_sizes)
    found = known if len(known) == 2 and not isinstance(noise_prior, str) else search(sizes)
    if isinstance(noise_prior, str):
        # Few rows a column cannot tell noise from signal, so the prior holds σ² near the estimate.
        # With many it lies low and weak, and does not hold up a σ² that the network can bring down.
        width = min(1, columns / rows)
        shape = round(2 + 3 * width)
        noise_prior = (
            shape,
            rounded(max(shape * found["noise"] * min(1, 2 * width), 1e-4 * y.var())),
        )
    alpha, beta = (np.nan, np.nan) if noise_prior is None else noise_prior
    settings = NetworkSettings(sizes, found["tau"], found["gain"], (float(alpha), float(beta)))
    if build:  # which then passes them on, so that every later build agrees
        build.chosen |= {name: getattr(settings, name) for name in left_open}
        build.searched += left_open
    return settings


def _choose_layers(
    X: np.ndarray, y: np.ndarray, search: Callable[[tuple[int, ...]], dict[str, float]] | None
) -> tuple[int, ...]:
    """One layer of 16 units, or two on a long table. A regression's `search` may say otherwise."""
    rows, columns = X.shape
    long = rows >= max(200, 10 * columns)
    if rows > 500 or search is None:
        return (16, 16) if long and rows > 500 else (16,)
    found = search((16,))
    # At a small gain few units ever switch, and the network is a linear model, but slow.
    if found["gain"] <= _LINEAR_GAIN and search(())["score"] > found["score"]:
        return ()
    return (16, 16) if long and found["noise"] < 0.1 * y.var() else (16,)


def _most_probable(
    X: np.ndarray,
    y: np.ndarray,
    sizes: tuple[int, ...],
    activation: str,
    fan_in: bool,
    known: dict[str, float],
    noise_prior: tuple[float, float] | str | None,
) -> dict[str, float]:
    """The most probable τ₀, input gain and noise variance, apart from the `known` ones."""
    rows, columns = X.shape
    regression = noise_prior is not None
    most = _REGRESSION_ROWS if regression else _CLASSIFICATION_ROWS
    order = np.random.default_rng(0).permutation(rows)
    sample = np.sort(order[:most] if regression else _with_rare_classes(order, y, most))
    gram = X[sample] @ X[sample].T / (columns if fan_in else 1)
    spread = float(y.var()) or 1.0
    if noise_prior is None or isinstance(noise_prior, str):
        width = min(1.0, columns / rows)
        alpha, beta = 1 + width, 0.3 * spread * width**3
    else:
        alpha, beta = noise_prior
    free = [name for name in ("tau", "gain", "noise")[: 2 + regression] if name not in known]
    if not free:
        return known

    def loss(logs: np.ndarray) -> float:
        at = known | dict(zip(free, np.exp(logs), strict=True))
        K = kernel(gram, sizes, activation, fan_in, at["tau"], at["gain"])
        # Log-Normal priors keep the scales near 1 unless the rows insist.
        penalty = 0.5 * (np.log(at["tau"]) ** 2 + (np.log(at["gain"]) / 1.5) ** 2)
        try:
            if not regression:
                return penalty - class_log_likelihood(K, y[sample])
            penalty += alpha * np.log(at["noise"]) + beta / at["noise"]
            return penalty - Marginal(K, y[sample], at["noise"]).log
        except np.linalg.LinAlgError:
            return np.finfo(float).max

    # "It is all noise" is often a local optimum, so start from the best of a coarse grid.
    coarse = {"tau": [0.5, 2, 8], "gain": [0.1, 0.5, 2.5], "noise": np.array([0.02, 0.5]) * spread}
    start = min(np.log(list(product(*(coarse[name] for name in free)))), key=loss)
    simplex = np.vstack([start, start + 0.7 * np.eye(len(free))])
    options = {"initial_simplex": simplex, "xatol": 0.15, "fatol": 0.1, "maxfev": 100}
    best = scipy.optimize.minimize(loss, start, method="Nelder-Mead", options=options)
    if not regression and loss(np.zeros(len(free))) - best.fun < _CLEAR:
        # A few dozen labels say little about a scale, and following them adds more noise than fit.
        return dict.fromkeys(free, 1.0) | known
    found = {name: rounded(np.exp(log)) for name, log in zip(free, best.x, strict=True)}
    return known | found | {"score": -best.fun}


def _with_rare_classes(order: np.ndarray, codes: np.ndarray, most: int) -> np.ndarray:
    """The first `most` rows of `order`, once each class has had its share of half of them."""
    classes = np.unique(codes)
    quota = max(1, most // (2 * len(classes)))
    first = np.concatenate([order[codes[order] == code][:quota] for code in classes])
    return np.concatenate([first, order[~np.isin(order, first)]])[:most]


def rounded(value: float) -> float:
    return float(f"{value:.2g}")
