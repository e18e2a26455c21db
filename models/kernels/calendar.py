"""What repeats with the calendar. Each term's amplitude shrinks away unless the rows show it."""

from typing import ClassVar

import numpy as np

from bayesmlp.models.kernels.term import (
    UNITS,
    FittedTerm,
    KernelTerm,
    LogPrior,
    Slopes,
    Waves,
    cosine_waves,
)
from bayesmlp.models.views.inputs import Inputs, View
from bayesmlp.models.views.seasons import DAY_OF_MONTH, TIME_OF_YEAR, YEAR, day_of_month


class CalendarTerm(KernelTerm):
    """It acts along each date whose rows can show its `season`."""

    season: ClassVar[int]
    has_relevance = False
    starts_high = ("amplitude",)
    needs_seasons = True

    def own_inputs(self, inputs: Inputs, allowed: np.ndarray) -> np.ndarray | None:
        dates, seasons = inputs.seasons.T
        own = dates[(seasons == self.season) & allowed[dates]]
        return own if len(own) else None

    def variances(self, view: View, at: FittedTerm) -> float:
        return len(at.inputs) * at.scales["amplitude"] ** 2


class Seasons(CalendarTerm):
    """A yearly shape that may change slowly: amplitude² exp(−g |sin π Δ| − fading |Δ|), Δ in years.

    With this term, the others also get the time of year, the weekday and the time of day as
    inputs. So a season can differ by shop, or the hours by the day.
    """

    scales: ClassVar[dict[str, LogPrior]] = {
        "amplitude": (-2.0, 2.0),
        "inverse_length": (0.0, 1.0),
        "fading": (-4.0, 1.5),
    }
    season = TIME_OF_YEAR

    def coordinates(self, view: View, at: FittedTerm) -> np.ndarray:
        return view.inputs.calendar_days(view.seasonal)[:, at.inputs] / YEAR

    def _parts(
        self, x: np.ndarray, z: np.ndarray, amplitude: float, inverse_length: float, fading: float
    ) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each date, the covariances and the two parts of their exponent."""
        parts = []
        for first, second in zip(x.T, z.T, strict=True):
            turns = np.exp(1j * np.pi * first)[:, None] * np.exp(-1j * np.pi * second)
            within = inverse_length * np.abs(turns.imag)
            across = fading * np.abs(first[:, None] - second)
            parts.append((amplitude**2 * np.exp(-within - across), within, across))
        return parts

    def covariance(self, x: np.ndarray, z: np.ndarray, **scales: float) -> np.ndarray:
        return sum((part[0] for part in self._parts(x, z, **scales)), np.zeros(()))

    def with_slopes(self, view: View, at: FittedTerm) -> tuple[np.ndarray, Slopes]:
        x = self.coordinates(view, at)
        parts = self._parts(x, x, **at.scales)
        K = sum((part[0] for part in parts), np.zeros(()))

        def slopes(weights: np.ndarray) -> dict[str, np.ndarray]:
            by_within, by_across = np.zeros((2, len(K)))
            for own, within, across in parts:
                weighted = weights * own
                by_within -= np.vecdot(weighted, within)
                by_across -= np.vecdot(weighted, across)
            whole = np.vecdot(weights, K)
            return {"amplitude": 2 * whole, "inverse_length": by_within, "fading": by_across}

        return K, slopes

    def waves(self, view: View, at: FittedTerm, rng: np.random.Generator) -> Waves:
        """Whole harmonics of the year, each detuned by the fading."""
        shape = (len(at.inputs), UNITS)
        harmonics = np.round(at.scales["inverse_length"] / 2 * rng.standard_cauchy(shape))
        frequencies = 2 * np.pi * harmonics + at.scales["fading"] * rng.standard_cauchy(shape)
        one_date_each = np.arange(UNITS) % len(at.inputs) == np.arange(len(at.inputs))[:, None]
        return cosine_waves(frequencies * one_date_each, self.variances(view, at), rng)


class DayOfMonth(CalendarTerm):
    """amplitude² for two rows on the same day of their months. All last days are one day."""

    scales: ClassVar[dict[str, LogPrior]] = {"amplitude": (-4.0, 2.0)}
    season = DAY_OF_MONTH

    def coordinates(self, view: View, at: FittedTerm) -> np.ndarray:
        days = day_of_month(view.inputs.calendar_days(view.seasonal)[:, at.inputs])
        return 1.0 * (days[..., None] == np.arange(31)).reshape(len(days), -1)

    def covariance(self, x: np.ndarray, z: np.ndarray, amplitude: float) -> np.ndarray:
        return (amplitude**2 * x) @ z.T

    def with_slopes(self, view: View, at: FittedTerm) -> tuple[np.ndarray, Slopes]:
        K = self.between(view, view, at)
        return K, lambda weights: {"amplitude": 2 * np.vecdot(weights, K)}

    def waves(self, view: View, at: FittedTerm, rng: np.random.Generator) -> Waves:
        return Waves(np.zeros(0), np.zeros(0), np.full(31 * len(at.inputs), at.scales["amplitude"]))

    def features(self, x: np.ndarray, frequencies: np.ndarray, phases: np.ndarray) -> np.ndarray:
        return x
