"""What each kind of outcome predicts, in the user's units, from a model's draws."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import reduce
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import special

from bayesmlp.families.dispersion import binomial_hints, count_hints
from bayesmlp.features.rows import CENSORED

if TYPE_CHECKING:
    from pytensor.graph import Variable

    from bayesmlp.families import Family, Regression, Survival
    from bayesmlp.features.rows import Rows
    from bayesmlp.inference.predictive import Data, Predictor

# Gauss–Legendre nodes and weights on (0, 1)
_NODES, _WEIGHTS = special.roots_sh_legendre(8)
_SEARCHED = (1e-7, 1e3)  # where quantiles of a time are sought, in mean observed times
_HALVINGS = 20  # which leave five significant figures


class Scale(NamedTuple):
    """A `link` of the average `quantity` is compared by its difference. That is a `ratio`'s log."""

    meaning: str
    quantity: Callable[..., np.ndarray]  # of `Predictions`, draws and data
    outputs: list | None = None
    link: Callable[[np.ndarray], np.ndarray] = np.asarray
    ratio: bool = False


class Predictions:
    """Class probabilities, and what all kinds share. Methods take draws, and some rows' data."""

    gives_ratios = True
    """Whether the field states a change in `linear` by its exponential."""

    def __init__(self, family: Family, predictor: Predictor) -> None:
        self.family, self.predictor = family, predictor

    def summary(self) -> Variable | None:
        """The graph of what is predicted, unless that is y's mean or the class probabilities."""
        return None

    def means(self, draws: np.ndarray, data: Data) -> np.ndarray:
        """What is predicted, under each draw: (draws, rows, ...)."""
        return self.predictor.mean(draws, data)

    def linear(self, draws: np.ndarray, data: Data) -> np.ndarray:
        """The same on the scale of the linear predictor: log odds against the first class."""
        logs = _log_chance(self.predictor.mean(draws, data))
        odds = logs[..., 1:] - logs[..., :1]
        return odds[..., 0] if self.family.levels == 2 else odds

    def information(self, draws: np.ndarray, data: Data) -> np.ndarray:
        """How much each row, or each of its trials, tells of `linear`: a GLM's working weight."""
        p = self.predictor.mean(draws, data)
        return np.median(np.sum(p * (1 - p), axis=-1), axis=0)

    @property
    def linear_scale(self) -> tuple[str, list | None]:
        """What `linear` gives, in words, and the labels of its last axis if it has one."""
        first, *later = self.family.outputs or []
        if later[1:]:
            return f"the log odds against {self.family.names[0]} = {first}", later
        return f"the log odds of {self.family.event()}", None

    def measure(self, output: Hashable) -> str:
        """What a change in `linear` is called as the field states it, for one of its outputs."""
        if output is None:
            return f"odds ratio of {self.family.event()}"
        first = (self.family.outputs or [])[0]
        return f"odds ratio of {self.family.event(output)} against {first}"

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

    def hints(self, draws: np.ndarray, rows: Rows, data: Data) -> list[str]:
        """Signs, in some training rows, that another likelihood would suit them better."""
        return []


class GradePredictions(Predictions):
    def above(self, draws: np.ndarray, data: Data) -> np.ndarray:
        """The probability of a grade above each but the highest."""
        return self.predictor.mean(draws, data)[..., :0:-1].cumsum(axis=-1)[..., ::-1]

    def linear(self, draws: np.ndarray, data: Data) -> np.ndarray:
        below = self.predictor.mean(draws, data)[..., :-1].cumsum(axis=-1)
        return (_log_chance(self.above(draws, data)) - _log_chance(below)).mean(axis=-1)

    @property
    def linear_scale(self) -> tuple[str, list | None]:
        return f"the log odds of a higher {self.family.names[0]}", None

    def measure(self, output: Hashable) -> str:
        return f"odds ratio of a higher {self.family.names[0]}"


class NumberPredictions(Predictions):
    family: Regression
    gives_ratios = False

    def linear(self, draws: np.ndarray, data: Data) -> np.ndarray:
        """A transform that the fit chose is undone, and one that the user chose is kept."""
        if self.family.log or self.family.of_latent:
            return self.family.center + self.family.scale * self.predictor.mean(draws, data)
        return self.means(draws, data)

    def information(self, draws: np.ndarray, data: Data) -> np.ndarray:
        return np.ones(_count(data))

    @property
    def linear_scale(self) -> tuple[str, list | None]:
        target = "the target" if self.family.outputs else self.family.names[0]
        return f"the mean of {self._scale}{target}", self.family.outputs

    def measure(self, output: Hashable) -> str:
        target = self.family.names[0] if output is None else output
        return f"difference in the mean of {self._scale}{target}"

    @property
    def _scale(self) -> str:
        latent = self.family.of_latent or (self.family.log and self.family.bounds is not None)
        return "latent " * latent + "log " * self.family.log

    @property
    def _piles_up(self) -> bool:
        return self.family.bounds is not None and CENSORED in self.predictor.extras

    def means(self, draws: np.ndarray, data: Data) -> np.ndarray:
        if self._piles_up:
            return self.predictor.expected_within(draws, data, self.family.decode, self.family.ends)
        if not self.family.transformed and self.family.bounds is None:
            return self.family.decode(self.predictor.mean(draws, data))
        return self.predictor.expected(draws, data, self.family.decode, light_tails=True)

    def uncertainty(self, draws: np.ndarray, data: Data) -> tuple[np.ndarray, np.ndarray]:
        means, family = self.means(draws, data), self.family
        if self._piles_up:
            squares = self.predictor.expected_within(draws, data, family.decode, family.ends, 2)
            return np.maximum(squares - means**2, 0).mean(axis=0), means.var(axis=0)
        weights, values = self.predictor.nodes(draws, data, light_tails=self.family.transformed)
        squares = (self.family.decode(values) - means[:, None]) ** 2
        return np.tensordot(weights, squares.mean(axis=0), 1), means.var(axis=0)

    def stretch(self, means: np.ndarray) -> np.ndarray:
        if self.family.warp:
            return self.family.scale / self.family.warp.slope(means)
        return self.family.scale * (means if self.family.log else np.ones_like(means))


class CountPredictions(NumberPredictions):
    gives_ratios = True

    def linear(self, draws: np.ndarray, data: Data) -> np.ndarray:
        return _log(self.means(draws, data))

    def information(self, draws: np.ndarray, data: Data) -> np.ndarray:
        mean, variance = (
            np.median(self.means(draws, data), axis=0),
            self.uncertainty(draws, data)[0],
        )
        return mean**2 / np.maximum(variance, 1e-300)

    @property
    def linear_scale(self) -> tuple[str, list | None]:
        return f"the log rate of {self.family.names[0]}", None

    def measure(self, output: Hashable) -> str:
        return f"rate ratio of {self.family.names[0]}"

    def quantiles(self, draws: np.ndarray, data: Data, tails: np.ndarray) -> np.ndarray:
        try:
            return self.predictor.whole_quantiles(draws, data, tails)
        except (NotImplementedError, TypeError):  # PyMC has no logcdf, or one for a single value
            return super().quantiles(draws, data, tails)

    def uncertainty(self, draws: np.ndarray, data: Data) -> tuple[np.ndarray, np.ndarray]:
        predictor = self.predictor
        if predictor.distribution not in ("poisson", "negative_binomial"):
            return super().uncertainty(draws, data)
        means = predictor.mean(draws, data)
        p = 1 if predictor.distribution == "poisson" else predictor.parameters(draws, data)[1]
        return (means / p).mean(axis=0), means.var(axis=0)

    def hints(self, draws: np.ndarray, rows: Rows, data: Data) -> list[str]:
        return count_hints(self.predictor, draws, rows, data)


class BinomialPredictions(CountPredictions):
    def chance(self, draws: np.ndarray, data: Data) -> np.ndarray:
        """The probability of a success in one trial."""
        return self.means(draws, data) / data["trials"]

    def linear(self, draws: np.ndarray, data: Data) -> np.ndarray:
        chance = self.chance(draws, data)
        return _log_chance(chance) - _log_chance(1 - chance)

    def information(self, draws: np.ndarray, data: Data) -> np.ndarray:
        chance = self.chance(draws, data)
        return np.median(chance * (1 - chance), axis=0)

    @property
    def linear_scale(self) -> tuple[str, list | None]:
        return f"the log odds of {self.family.names[0]}", None

    def measure(self, output: Hashable) -> str:
        return f"odds ratio of {self.family.names[0]}"

    def hints(self, draws: np.ndarray, rows: Rows, data: Data) -> list[str]:
        return binomial_hints(self.predictor, draws, rows, data)


class SurvivalPredictions(Predictions):
    """The mean time that is lost to the event before the horizon. No prediction uses the entry.

    Among competing causes, each gets its share of the hazard. The shares are constant within the
    steps of the hazard, so a cause's incidence is a sum over those.
    """

    family: Survival

    @property
    def _starts(self) -> np.ndarray:
        return self.predictor.starts

    @property
    def origin(self) -> float:
        """The earliest entry. Nothing is known of the risk before it."""
        return float(self.family.decode(self._starts[0]))

    def _nodes(self) -> tuple[np.ndarray, np.ndarray]:
        """Times and weights that integrate up to the horizon."""
        length = max(self.family.horizon - self.origin, 0)
        return self.origin + length * _NODES, length * _WEIGHTS

    def _log_density(self, times: Variable | np.ndarray, event: int) -> Variable:
        return self.predictor.log_density_at(times, event=float(event), entry=0.0)

    def _run(self, draws: np.ndarray, data: Data, times: np.ndarray, event: int) -> np.ndarray:
        """The same, at times on the model's scale: (draws, times, rows)."""
        return self.predictor.run(
            f"event {event}", lambda at: self._log_density(at, event), draws, data, times
        )

    def _spans(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The ends and the middles of spans of constant shares, and those before each time."""
        times = self.family.scaled(times)
        soon = 1e-12 * self.family.mean_time
        ends = np.unique([0, *self._starts[self._starts < times.max()], *times, soon])
        return ends, (ends[1:] + ends[:-1]) / 2, 1.0 * (ends[1:] <= times[:, None])

    def summary(self) -> Variable:
        import pytensor.tensor as pt

        times, weights = self._nodes()
        if self.family.causes == 1:
            ended = 1 - self._log_density(self.family.scaled(times), 0).exp()
        else:
            ends, middles, before = self._spans(times)
            alive, causes = self._log_density(ends, 0).exp(), range(1, self.family.causes + 1)
            share = _share([self._log_density(middles, cause) for cause in causes], 1, pt)
            ended, weights = share * (alive[:-1] - alive[1:]), weights @ before
        return (ended * weights[:, None] / self.family.scale).sum(axis=0)

    def alive(self, draws: np.ndarray, data: Data, times: np.ndarray) -> np.ndarray:
        """The probability of outlasting each time without any event: (draws, times, rows)."""
        return np.exp(self._run(draws, data, self.family.scaled(times), 0))

    def _by_cause(
        self, draws: np.ndarray, data: Data, times: np.ndarray, cause: int, of: Callable
    ) -> np.ndarray:
        """A cause's part in the rise, up to each time, of a function `of` the log survival."""
        if self.family.causes == 1:
            return of(self._run(draws, data, self.family.scaled(times), 0))
        ends, middles, before = self._spans(times)
        causes = range(1, self.family.causes + 1)
        share = _share([self._run(draws, data, middles, each) for each in causes], cause, np)
        return before @ (share * np.diff(of(self._run(draws, data, ends, 0)), axis=1))

    def incidence(
        self, draws: np.ndarray, data: Data, times: np.ndarray, cause: int = 1
    ) -> np.ndarray:
        """The probability of an event of one cause by each time: (draws, times, rows)."""
        return self._by_cause(draws, data, times, cause, lambda log_alive: -np.expm1(log_alive))

    def cumulative_hazard(self, draws: np.ndarray, data: Data, times: np.ndarray) -> np.ndarray:
        """That of the cause of interest: (draws, times, rows)."""
        return self._by_cause(draws, data, times, 1, np.negative)

    def linear(self, draws: np.ndarray, data: Data, time: float | None = None) -> np.ndarray:
        """The log of the cause's cumulative hazard, by default up to the horizon."""
        times = np.array([self.family.horizon if time is None else time], float)
        return _log(self.cumulative_hazard(draws, data, times)[:, 0])

    def information(self, draws: np.ndarray, data: Data) -> np.ndarray:
        return np.median(self.incidence(draws, data, np.array([self.family.horizon]))[:, 0], axis=0)

    @property
    def linear_scale(self) -> tuple[str, list | None]:
        return f"the log {'cause-specific ' * (self.family.causes > 1)}hazard", None

    def measure(self, output: Hashable) -> str:
        return (
            f"{'cause-specific ' * (self.family.causes > 1)}hazard ratio of {self.family.event()}"
        )

    def means(self, draws: np.ndarray, data: Data) -> np.ndarray:
        return self.family.scale * self.predictor.mean(draws, data)

    def stretch(self, means: np.ndarray) -> np.ndarray:
        return np.full_like(means, self.family.scale)

    def quantiles(self, draws: np.ndarray, data: Data, tails: np.ndarray) -> np.ndarray:
        """By bisection of the log of time. A quantile beyond the range searched is infinite."""
        rows, found = _count(data), []
        censored = {
            **data,
            **dict.fromkeys({"event", "entry"} & {*self.predictor.extras}, np.zeros(rows)),
        }
        first, last = np.log(_SEARCHED) + np.log(self.family.mean_time)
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
        (times, weights), lost = self._nodes(), self.means(draws, data)
        ended = self.incidence(draws, data, times)
        square = np.einsum("t,str->sr", 2 * weights * (self.family.horizon - times), ended)
        return np.maximum(square - lost**2, 0).mean(axis=0), lost.var(axis=0)


def _share[Values: (np.ndarray, Variable)](
    log_densities: list[Values], cause: int, library: ModuleType
) -> Values:
    return library.exp(log_densities[cause - 1] - reduce(library.logaddexp, log_densities))


def _count(data: Data) -> int:
    return len(next(iter(data.values())))


def _log_chance(p: np.ndarray) -> np.ndarray:
    """A probability of 0 is a rounded 1 − p, so it gets the least value that 1 − p can take."""
    return np.log(np.where(p > 0, p, np.finfo(float).epsneg))


def _log(values: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(values, 1e-300))
