"""The mean and the quantiles of a distribution, as graphs of its parameters."""

from contextlib import suppress

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.censored import CensoredRV
from pymc.distributions.mixture import _BaseMixtureRV as AnyMixtureRV
from pymc.distributions.moments.means import mean as mean_of
from pymc.exceptions import UndefinedMomentException
from pytensor.graph import Variable
from pytensor.tensor.exceptions import NotScalarConstantError
from pytensor.tensor.random.basic import NormalRV, StudentTRV
from scipy import special

from bayesmlp.inference.distributions.truncation import Truncation, truncation_of

# Gauss–Hermite nodes on the probability scale. They are many, since a limit makes a corner.
_Z, _WEIGHTS = special.roots_hermitenorm(64)
_NODES = special.ndtr(_Z[np.abs(_Z) < 6])
_WEIGHTS = _WEIGHTS[np.abs(_Z) < 6] / _WEIGHTS.sum()
_MOST_CUT_OFF = 100  # whole numbers, whose probabilities are then summed


def quantile_graph(y: Variable, probabilities: Variable) -> Variable | None:
    """y's inverse distribution function, with the probabilities on a new first axis."""
    try:
        return _inverse(y, pt.shape_padright(probabilities, y.ndim))
    except NotImplementedError:
        return None


def _inverse(y: Variable, probabilities: Variable) -> Variable:
    truncation = truncation_of(y)
    if truncation is not None and not y.dtype.startswith("int"):
        return _truncated_inverse(truncation, probabilities)
    with suppress(NotImplementedError):
        return pm.icdf(y, probabilities)
    if not isinstance(y.owner.op, CensoredRV):
        raise NotImplementedError
    base, lower, upper = y.owner.inputs
    return pt.clip(_inverse(base, probabilities), lower, upper)


def _truncated_inverse(truncation: Truncation, probabilities: Variable) -> Variable:
    """A Normal is mirrored where only its upper tail is left, since shares near 1 lose digits."""
    base, lower, upper = truncation
    if not isinstance(base.owner.op, NormalRV):
        return _inverse_between(base, lower, upper, probabilities)
    mean, sd = base.owner.op.dist_params(base.owner)
    is_mirrored = lower > mean
    sign = pt.switch(is_mirrored, -1.0, 1.0)
    ends = sign * (lower - mean) / sd, sign * (upper - mean) / sd
    probabilities = pt.switch(is_mirrored, 1 - probabilities, probabilities)
    z = _inverse_between(pm.Normal.dist(), pt.minimum(*ends), pt.maximum(*ends), probabilities)
    return mean + sign * sd * z


def _inverse_between(
    y: Variable, lower: Variable, upper: Variable, probabilities: Variable
) -> Variable:
    below, within = _share_up_to(y, lower), _share_up_to(y, upper)
    shares = pt.clip(below + probabilities * (within - below), 1e-300, 1 - 1e-16)
    return pt.clip(_inverse(y, shares), lower, upper)


def _share_up_to(y: Variable, end: Variable) -> Variable:
    is_finite = ~pt.isinf(end)
    return pt.switch(is_finite, pt.exp(pm.logcdf(y, pt.switch(is_finite, end, 1.0))), end > 0)


def mean_graph(y: Variable) -> Variable | None:
    """y's mean, unless only random draws can give it."""
    op = y.owner.op
    if isinstance(op, NormalRV | StudentTRV):
        *degrees, centre, _ = op.dist_params(y.owner)
        # PyMC's mean would also compute the scale, which can be as dear as the network.
        if centre.type.broadcastable == y.type.broadcastable and not _may_be_below_1(degrees):
            return centre.astype("float64")
    try:
        return mean_of(y).astype("float64")
    except UndefinedMomentException as error:
        raise ValueError(f"y has no finite mean to predict. {error}") from None
    except NotImplementedError:
        pass
    if isinstance(op, AnyMixtureRV) and len(y.owner.inputs) > 3:  # as a hurdle is
        _, weights, *parts = y.owner.inputs
        means = [mean_graph(part) for part in parts]
        if any(mean is None for mean in means):
            return None
        return sum(weights[..., number] * mean for number, mean in enumerate(means))
    if y.dtype.startswith("int"):
        truncation = truncation_of(y)
        return _mean_of_larger_counts(truncation) if truncation else None
    quantiles = quantile_graph(y, pt.constant(_NODES))
    if quantiles is None:
        return None
    return (quantiles * pt.shape_padright(_WEIGHTS, y.ndim)).sum(axis=0)


def _mean_of_larger_counts(truncation: Truncation) -> Variable | None:
    """Of counts that start from a small whole number, and have no upper end."""
    base, lower, upper = truncation
    try:
        lower, upper = map(pt.get_underlying_scalar_constant_value, (lower, upper))
    except NotScalarConstantError:
        return None
    whole = mean_graph(base)
    if whole is None or np.isfinite(upper) or not 1 <= lower <= _MOST_CUT_OFF:
        return None
    cut_off = sum(count * pt.exp(pm.logp(base, count)) for count in range(1, int(lower)))
    logs = pt.stack([pm.logp(base, count) for count in range(int(lower))])
    return (whole - cut_off) / -pt.expm1(pt.logsumexp(logs, axis=0))


def _may_be_below_1(degrees: list[Variable]) -> bool:
    try:
        return any(pt.get_underlying_scalar_constant_value(each) <= 1 for each in degrees)
    except NotScalarConstantError:
        return True
