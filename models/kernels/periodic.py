"""The periodic kernel of MacKay (1998)."""

from collections.abc import Hashable
from numbers import Real
from typing import ClassVar, Self

import numpy as np

from bayesmlp.models.kernels.radial import Gaussian
from bayesmlp.models.kernels.term import FittedTerm, LogPrior
from bayesmlp.models.views.inputs import Inputs, View


class Periodic(Gaussian):
    """amplitude² exp(−2 g² sin²(π (x − x′) / period)), with the inverse length g.

    That is a Gaussian kernel on a circle. The period is in the column's units: for a date, in days.
    """

    scales: ClassVar[dict[str, LogPrior]] = {"amplitude": (-0.3, 1.2), "inverse_length": (0.0, 1.0)}
    has_relevance = False

    def __init__(self, column: Hashable, period: float, **priors: LogPrior) -> None:
        if not (isinstance(period, Real) and 0 < period < np.inf):
            raise ValueError(f"period={period!r} must be a positive number, in its column's units")
        super().__init__(column, **priors)
        self.period: float = float(period)

    def on(self, marks: np.ndarray, units: np.ndarray) -> Self:
        first = np.arange(len(marks)) == marks.argmax()  # any other marks the column's gaps
        if not units[first] > 0:
            raise ValueError(
                f"a period needs {self.columns[0]!r} as a number or a date, just as it is given"
            )
        term = super().on(first, units)
        term.turns = units[first].item() / self.period
        return term

    turns: float
    """How many periods one step of the scaled input is."""

    def own_inputs(self, inputs: Inputs, allowed: np.ndarray) -> np.ndarray | None:
        own = np.flatnonzero(allowed[: len(inputs.days)])
        return own if len(own) else None

    def coordinates(self, view: View, at: FittedTerm) -> np.ndarray:
        angles = 2 * np.pi * self.turns * view.seasonal[:, at.inputs]
        return np.hstack([np.sin(angles), np.cos(angles)])
