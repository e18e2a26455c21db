"""What each kind of outcome predicts, in the user's units, from a model's draws."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import special

if TYPE_CHECKING:
    from pytensor.graph import Variable

    from bayesmlp.families import Family, Regression, Survival
    from bayesmlp.inference.predictive import Data, Predictor

# Gauss–Legendre nodes and weights on (0, 1)
_NODES, _WEIGHTS = special.roots_sh_legendre(8)
_SEARCHED = (1e-7, 1e3)  # where quantiles of a time are sought, in mean observed times
_HALVINGS = 20  # which leave five significant figures


class Predictions:
    """Class probabilities, and what all kinds share. Methods take draws, and some rows' data."""

    def __init__(self, family: Family, predictor: Predictor) -> None:
        self.family, self.predictor = family, predictor

    def summary(self) -> Variable | None:
        """The graph of what is predicted, unless that is y's mean or the class probabilities."""
        return None

    def means(self, draws: np.ndarray, data: Data) -> np.ndarray:
        """What is predicted, under each draw: (draws, rows, ...)."""
        return self.predictor.mean(draws, data)

    def uncertainty(self, draws: np.ndarray, data: Data) -> tuple[np.ndarray, np.ndarray]:
        """The noise's part of each row's uncertainty, and the model's."""
        p = self.predictor.mean(draws, data)
        noise = special.entr(p).sum(axis=-1).mean(axis=0)
        return noise, np.maximum(special.entr(p.mean(axis=0)).sum(axis=-1) - noise, 0)

    def quantiles(self, draws: np.ndarray, data: Data, tails: np.ndarray) -> np.ndarray:
        """Predictive quantiles, with `tails` on the last axis."""
        values = np.moveaxis(self.predictor.spread(draws, data), 0, -1).copy()
        values.sort()  # faster than the partitions that np.quantile would make
        tails = tails + 1e-12 * np.sign(tails - 0.5)  # so that rounding cannot break a tie
        at = np.clip(np.round(tails * values.shape[-1] - 0.5), 0, values.shape[-1] - 1)
        ends = [self.family.decode(values[..., int(i)]) for i in at]
        return np.stack(ends, axis=-1).astype(float)

    def stretch(self, means: np.ndarray) -> np.ndarray:
        """How far `means` move when the mean of the model's y moves by 1."""
        return np.ones_like(means)


class NumberPredictions(Predictions):
    family: Regression

    def means(self, draws: np.ndarray, data: Data) -> np.ndarray:
        if not self.family.transformed:
            return self.family.decode(self.predictor.mean(draws, data))
        return self.predictor.expected(draws, data, self.family.decode, light_tails=True)

    def uncertainty(self, draws: np.ndarray, data: Data) -> tuple[np.ndarray, np.ndarray]:
        means = self.means(draws, data)
        weights, values = self.predictor.nodes(draws, data, light_tails=self.family.transformed)
        squares = (self.family.decode(values) - means[:, None]) ** 2
        return np.tensordot(weights, squares.mean(axis=0), 1), means.var(axis=0)

    def stretch(self, means: np.ndarray) -> np.ndarray:
        if self.family.warp:
            return self.family.scale / self.family.warp.slope(means)
        return self.family.scale * (means if self.family.log else np.ones_like(means))


class CountPredictions(NumberPredictions):
    def quantiles(self, draws: np.ndarray, data: Data, tails: np.ndarray) -> np.ndarray:
        try:
            return self.predictor.whole_quantiles(draws, data, tails)
        except NotImplementedError:  # an edited file's distribution may have no logcdf
            return super().quantiles(draws, data, tails)

    def uncertainty(self, draws: np.ndarray, data: Data) -> tuple[np.ndarray, np.ndarray]:
        predictor = self.predictor
        if predictor.distribution not in ("poisson", "negative_binomial"):
            return super().uncertainty(draws, data)
        means = predictor.mean(draws, data)
        p = 1 if predictor.distribution == "poisson" else predictor.parameters(draws, data)[1]
        return (means / p).mean(axis=0), means.var(axis=0)


class SurvivalPredictions(Predictions):
    """The mean time that is lost to the event before the horizon."""

    family: Survival

    def summary(self) -> Variable:
        end, times = self.family.horizon / self.family.scale, self.family.horizon * _NODES
        alive = self.predictor.log_density_at(self.family.scaled(times), event=0.0).exp()
        return end * ((1 - alive) * _WEIGHTS[:, None]).sum(axis=0)

    def alive(self, draws: np.ndarray, data: Data, times: np.ndarray) -> np.ndarray:
        """The probability of outlasting each time: (draws, times, rows)."""

        def graph(at: Variable) -> Variable:
            return self.predictor.log_density_at(at, event=0.0).exp()

        return self.predictor.run("alive", graph, draws, data, self.family.scaled(times))

    def means(self, draws: np.ndarray, data: Data) -> np.ndarray:
        return self.family.scale * self.predictor.mean(draws, data)

    def stretch(self, means: np.ndarray) -> np.ndarray:
        return np.full_like(means, self.family.scale)

    def quantiles(self, draws: np.ndarray, data: Data, tails: np.ndarray) -> np.ndarray:
        """By bisection of the log of time. A quantile beyond the range searched is infinite."""
        rows, found = len(next(iter(data.values()))), []
        censored, (first, last) = {**data, "event": np.zeros(rows)}, np.log(_SEARCHED)
        for tail in tails:
            low, high = np.full(rows, first), np.full(rows, last)
            for _ in range(_HALVINGS):
                middle = (low + high) / 2
                alive = np.exp(self.predictor.log_density(draws, censored, np.exp(middle)))
                low, high = np.where(1 - alive.mean(axis=0) >= tail, (low, middle), (middle, high))
            found.append(np.where(high < last, np.exp((low + high) / 2), np.inf))
        return self.family.decode(np.column_stack(found))

    def uncertainty(self, draws: np.ndarray, data: Data) -> tuple[np.ndarray, np.ndarray]:
        """Variances of the time lost, which is the horizon less the time, or 0."""
        horizon, lost = self.family.horizon, self.means(draws, data)
        ended = 1 - self.alive(draws, data, horizon * _NODES)
        square = np.einsum("t,str->sr", 2 * horizon**2 * _WEIGHTS * (1 - _NODES), ended)
        return np.maximum(square - lost**2, 0).mean(axis=0), lost.var(axis=0)
