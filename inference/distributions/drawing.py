"""Draw y for many posterior draws and rows at once, with NumPy."""

from collections.abc import Callable
from functools import partial

import numpy as np
from pymc.distributions.distribution import DiracDeltaRV
from pymc.distributions.mixture import _BaseMixtureRV as AnyMixtureRV
from pymc.distributions.truncated import TruncatedRV
from pytensor.graph import Variable
from pytensor.tensor.random.op import RandomVariable

from bayesmlp.inference.distributions.truncation import Truncation, truncation_of

type Evaluate = Callable[[Variable, int], np.ndarray]
"""From a parameter, and the number of its own axes, to its values: (draws, rows, ...)."""
type Sampler = Callable[[np.random.Generator, Evaluate, tuple], np.ndarray]

_MOST_REJECTIONS = 2000


def numpy_sampler(y: Variable) -> Sampler | None:
    """A function of a generator, of what evaluates parameters, and of a size; if there is one."""
    op = y.owner.op
    if isinstance(op, DiracDeltaRV):
        return lambda _, evaluate, size: evaluate(op.dist_params(y.owner)[0], 0)
    if _is_plain(y):
        return lambda rng, evaluate, size: _draw(y)(rng, *_parameters(y, evaluate), size)
    if isinstance(op, TruncatedRV) and (truncation := truncation_of(y)):
        return partial(_by_rejection, truncation) if _is_plain(truncation.base) else None
    if not isinstance(op, AnyMixtureRV):
        return None
    _, weights, *parts = y.owner.inputs
    samplers: list = [numpy_sampler(part) for part in parts]

    def mixed(rng: np.random.Generator, evaluate: Evaluate, size: tuple) -> np.ndarray:
        chosen = _categories(rng, evaluate(weights, 1), size)
        return np.choose(chosen, [each(rng, evaluate, size) for each in samplers])

    return mixed if parts[1:] and all(samplers) else None


def _is_plain(y: Variable) -> bool:
    return isinstance(y.owner.op, RandomVariable) and not y.owner.op.ndim_supp


def _draw(y: Variable) -> Callable:
    return _OWN_DRAWS.get(y.owner.op.name, y.owner.op.rng_fn)


def _parameters(y: Variable, evaluate: Evaluate) -> list[np.ndarray]:
    op = y.owner.op
    pairs = zip(op.dist_params(y.owner), op.ndims_params, strict=True)
    return [evaluate(parameter, axes) for parameter, axes in pairs]


def _by_rejection(
    truncation: Truncation, rng: np.random.Generator, evaluate: Evaluate, size: tuple
) -> np.ndarray:
    """A value that stays outside has nearly all its probability at that end, and is put there."""
    draw, parameters = _draw(truncation.base), _parameters(truncation.base, evaluate)
    lower, upper = evaluate(truncation.lower, 0).ravel(), evaluate(truncation.upper, 0).ravel()
    parameters = [own.reshape(len(lower), *own.shape[len(size) :]) for own in parameters]
    values, outside = np.empty(len(lower)), np.arange(len(lower))
    for _ in range(_MOST_REJECTIONS):
        values[outside] = draw(rng, *(own[outside] for own in parameters), outside.shape)
        outside = outside[(values[outside] < lower[outside]) | (values[outside] > upper[outside])]
        if not len(outside):
            break
    return values.clip(lower, upper).reshape(size)


def _categories(rng: np.random.Generator, p: np.ndarray, size: tuple) -> np.ndarray:
    """What PyTensor draws, without its Python loop over the cells."""
    return (rng.uniform(size=size)[..., None] > p.cumsum(axis=-1)[..., :-1]).sum(axis=-1)


def _poisson(rng: np.random.Generator, mean: np.ndarray, size: tuple) -> np.ndarray:
    """A weak prior can give a mean beyond the largest whole number, which NumPy would refuse."""
    return rng.poisson(np.fmin(mean, 1e18), size)


def _negative_binomial(
    rng: np.random.Generator, n: np.ndarray, p: np.ndarray, size: tuple
) -> np.ndarray:
    return _poisson(rng, rng.gamma(n, (1 - p) / np.maximum(p, 1e-200), size), size)


_OWN_DRAWS: dict[str, Callable] = {
    "categorical": _categories,
    "poisson": _poisson,
    "negative_binomial": _negative_binomial,
}
