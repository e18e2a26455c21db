"""The report's parts for times to an event."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from sklearn.base import BaseEstimator

from bayesmlp.evaluation import arguments, outcome_metrics, plots
from bayesmlp.evaluation.plots.outcomes import plot_simulated_survival
from bayesmlp.evaluation.report.findings import (
    Findings,
    Parts,
    Predictions,
    decision_chart,
    weighted_mean,
)
from bayesmlp.evaluation.report.page import Block, Chart, on_axes
from bayesmlp.evaluation.validation import calibration


class SurvivalParts(Parts):
    """`as_array` gives a user's target as times and events. A `cause` has rivals that compete."""

    title, spread = "survival", "Variance of the time lost"

    def __init__(
        self, horizon: float, as_array: Callable[[arguments.Target], np.ndarray], cause: object
    ) -> None:
        self.horizon, self.as_array, self.times = horizon, as_array, np.linspace(0, horizon, 21)
        self.cause = cause

    def frame(self, y: arguments.Target, names: list) -> pd.DataFrame:
        return pd.DataFrame(self.as_array(y), columns=names)

    @staticmethod
    def _observed(rows: Predictions) -> np.ndarray:
        return np.column_stack([rows.y.to_numpy(float), np.asarray(rows.extra)])

    def _with_entry(self, rows: Predictions) -> pd.DataFrame:
        return pd.DataFrame(self._observed(rows), columns=[*rows.y.columns, None])

    def predict(self, estimator: BaseEstimator, X: arguments.Table, y: pd.DataFrame) -> Predictions:
        ended = estimator.predict_incidence(X, self.times)["mean"].to_numpy().reshape(len(y), -1)
        entry = estimator._extra(X, "entry", 0)
        return Predictions(y, estimator.predict(X)[:, None], alive=1 - ended, extra=entry)

    def left_out(
        self, estimator: BaseEstimator, X: arguments.Table, rows: Predictions, weights: np.ndarray
    ) -> Predictions:
        posterior = estimator._posterior
        data = posterior.blueprint.data(X)
        ended = [
            np.sum(weights * posterior.predictions.incidence(posterior.draws, data, time)[:, 0], 0)
            for time in self.times[:, None]
        ]
        mean = weighted_mean(estimator.sample_mean(X), weights)
        return replace(rows, mean=mean, alive=1 - np.transpose(ended))

    def predicted(self, targets: list, output: Hashable = None) -> str:
        event = "the event" if self.cause is None else f"{targets[1]} = {self.cause}"
        return f"the time lost to {event} before {targets[0]} = {self.horizon:g}"

    def _risks(self, rows: Predictions) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """By the horizon: whether the event occurred, its probability, and each row's weight."""
        observed = self._observed(rows)
        outcome, weights = outcome_metrics.outcomes_by(observed, self.times[-1:], observed)
        return outcome[:, 0], 1 - np.asarray(rows.alive)[:, -1], weights[:, 0]

    def headline(self, training: Predictions, rows: Predictions) -> dict[str, float]:
        y, train = self._observed(rows), self._observed(training)
        at_horizon = calibration(*self._risks(rows)) if y[:, 0].max() >= self.horizon else {}
        return {
            "concordance": outcome_metrics.concordance(y, rows.mean),
            "integrated Brier score": outcome_metrics.integrated_brier_score(
                y, np.asarray(rows.alive), self.times, train
            ),
        } | {f"{name.replace('_', ' ')} by {self.horizon:g}": v for name, v in at_horizon.items()}

    def uninformed(self, training: Predictions, rows: Predictions) -> Predictions:
        curve = 1 - outcome_metrics.aalen_johansen(self._observed(training), self.times)
        return replace(rows, mean=0 * rows.mean, alive=np.tile(curve, (len(rows.y), 1)))

    def warnings(self, fit: Findings, rows: Predictions) -> list[str]:
        ours, plain = (
            self.headline(fit.training, each)["integrated Brier score"]
            for each in (rows, self.uninformed(fit.training, rows))
        )
        return [] if ours < plain else ["Its curves are no better than one curve for all rows."]

    def check(
        self, draws: xr.DataArray, rows: Predictions, source: str, ax: Axes | None
    ) -> Axes | np.ndarray:
        return plot_simulated_survival(draws, self._with_entry(rows), source, ax=ax)

    def summary(self, fit: Findings) -> pd.DataFrame:
        time, event = (fit.training.y.iloc[:, i] for i in (0, 1))
        times = time.groupby(
            np.select([event > 1, event > 0], ["competing event", "event"], "censored")
        )
        return times.agg(["count", "min", "median", "max"]).rename_axis(time.name)

    def draw(self, rows: Predictions, ax: Axes | None) -> Axes | np.ndarray:
        y, alive = self._with_entry(rows), np.asarray(rows.alive)
        return plots.plot_kaplan_meier(y, alive, self.times, rows.mean, ax=ax)

    def performance(self, fit: Findings) -> list[Block]:
        caption = (
            "The rows are cut into thirds by their risk score. The further apart the thirds, the "
            "better the model orders them; each dashed curve should follow its solid one."
        )
        word, rows = fit.judged
        blocks: list[Block] = [
            Chart(f"Survival by risk, {word} rows", caption, partial(self.draw, rows))
        ]
        if rows.y.iloc[:, 0].max() >= self.horizon:
            curve = on_axes(plots.plot_decision_curve, *self._risks(rows))
            blocks.append(decision_chart(word, curve, f" by {fit.targets[0]} = {self.horizon:g}"))
        return blocks

    def curves(self, fit: Findings) -> list[tuple[pd.DataFrame, str]]:
        return [(frame, f"Time lost by {self.horizon:g}") for frame in fit.partial_dependence]
