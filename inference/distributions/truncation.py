"""The distribution behind a truncated one."""

from typing import NamedTuple

import pymc as pm
from pymc.distributions.continuous import TruncatedNormalRV
from pymc.distributions.truncated import TruncatedRV
from pytensor.graph import Variable


class Truncation(NamedTuple):
    """Both ends are included."""

    base: Variable
    lower: Variable
    upper: Variable


def truncation_of(y: Variable) -> Truncation | None:
    op = y.owner.op
    if isinstance(op, TruncatedNormalRV):
        mean, sd, lower, upper = op.dist_params(y.owner)
        return Truncation(pm.Normal.dist(mean, sd), lower, upper)
    if isinstance(op, TruncatedRV):
        *inputs, lower, upper = y.owner.inputs
        return Truncation(op.base_rv_op.make_node(*inputs).default_output(), lower, upper)
    return None
