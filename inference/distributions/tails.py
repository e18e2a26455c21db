"""The log probability of a distribution's upper tail."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.censored import CensoredRV
from pytensor.graph import Variable
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import Alloc


def log_above(y: Variable, value: Variable) -> Variable:
    """log P(y > value), which stays finite far out in the tail.

    For most distributions PyMC takes log(1 − F), and F rounds to 1 where a hazard is high.
    """
    logs = pm.logccdf(y, value)
    return _complement(logs.owner.inputs[0]) if _is(logs, pt.log1mexp) else logs


def log_at_least(y: Variable, value: Variable) -> Variable:
    """log P(y ≥ value). That includes the probability of the value itself, as at a limit."""
    if isinstance(y.owner.op, CensoredRV):
        latent, lower, upper = y.owner.inputs
        within = pt.switch(value > upper, -np.inf, log_at_least(latent, value))
        return pt.switch(value <= lower, 0.0, within)
    return log_above(y, pt.ceil(value) - 1 if y.dtype.startswith("int") else value)


def _complement(log_chance: Variable) -> Variable:
    """log(1 − p) from the graph of log p, without forming p where that graph has 1 − p."""
    node = log_chance.owner
    if node and isinstance(node.op, CheckAndRaise | Alloc):  # these only pass a value on
        passed, *others = node.inputs
        return node.op(_complement(passed), *others)
    if _is(log_chance, pt.switch):
        condition, *branches = node.inputs
        return pt.switch(condition, *map(_complement, branches))
    if _is(log_chance, pt.log1mexp):
        return node.inputs[0]
    if _is(log_chance, pt.log) and _is(node.inputs[0], pt.gammainc):
        return pt.log(pt.gammaincc(*node.inputs[0].owner.inputs))
    return pt.log1mexp(log_chance)


def _is(variable: Variable, function: object) -> bool:
    return variable.owner is not None and variable.owner.op == function
