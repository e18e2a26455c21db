"""How a proposal calls the log density, whether Python runs the proposal or Numba does."""

from collections.abc import Callable
from typing import Any

import numpy as np

CALLEES: list[Callable] = []
"""The functions that Numba has yet to be told of. It is slow to import, so it comes when needed."""


def callee[Function: Callable](function: Function) -> Function:
    """Mark a function that compiled kernels call."""
    CALLEES.append(function)
    return function


def evaluate(target: Any, q: np.ndarray) -> np.ndarray:
    """The log density at q, followed by its gradient if that was compiled."""
    return target(q)
