"""How a proposal calls the log density, whether Python runs the proposal or Numba does."""

from collections.abc import Callable

import numpy as np

type Addresses = tuple[np.ndarray, np.ndarray, np.ndarray, int]
"""A density as machine code sees it: the addresses of each block's code and data, all inputs,
working memory, and the size of a result."""

type Target = Callable[[np.ndarray], np.ndarray]
"""A `LogDensity`. Under Numba, its `Addresses` are passed in its place."""

CALLEES: list[Callable] = []
"""The functions that Numba has yet to be told of. It is slow to import, so it comes when needed."""


def callee[Function: Callable](function: Function) -> Function:
    """Mark a function that compiled kernels call."""
    CALLEES.append(function)
    return function


def evaluate(target: Target, q: np.ndarray) -> np.ndarray:
    """The log density at q, followed by its gradient if that was compiled."""
    return target(q)
