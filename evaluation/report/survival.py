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
from bayesmlp.evaluation.report.findings import Findings, Parts, Predictions, weighted_mean
from bayesmlp.evaluation.report.page import Block, Chart


class SurvivalParts(Parts):
    """`as_array` turns a user's target into an (n, 2) array of times and events."""

    title, spread = "survival", "Variance of the time lost"

    def __init__(self, horizon: float, as_array: Callable[[arguments.Target], np.ndarray]) -> None:
        self.horizon, self.as_array, self.times = horizon, as_array, np.linspace(0, horizon, 21)

    def frame(self, y: arguments.Target, names: list) -> pd.DataFrame:
        return pd.DataFrame(self.as_array(y), columns=names)

    def predict(self, estimator: BaseEstimator, X: arguments.Table, y: pd.DataFrame) -> Predictions:
        alive = estimator.predict_survival(X, self.times)["mean"].to_numpy().reshape(len(y), -1)
        return Predictions(y, estimator.predict(X)[:, None], alive=alive)

    def left_out(
        self, estimator: BaseEstimator, X: arguments.Table, rows: Predictions, weights: np.ndarray
    ) -> Predictions:
        times = estimator.idata_["posterior_predictive"]["y"]
        alive = np.hstack([weighted_mean(times > time, weights) for time in self.times])
        return replace(rows, mean=weighted_mean(estimator.sample_mean(X), weights), alive=alive)

    def predicted(self, targets: list, output: Hashable = None) -> str:
        return f"the time lost before {targets[0]} = {self.horizon:g}"

    def headline(self, fit: Findings, rows: Predictions) -> dict[str, float]:
        y, train = rows.y.to_numpy(float), fit.training.y.to_numpy(float)
        return {
            "concordance": outcome_metrics.concordance(y, rows.mean),
            "integrated Brier score": outcome_metrics.integrated_brier_score(
                y, np.asarray(rows.alive), self.times, train
            ),
        }

    def uninformed(self, fit: Findings, rows: Predictions) -> Predictions:
        curve = outcome_metrics.kaplan_meier(fit.training.y.to_numpy(float), self.times)
        return Predictions(rows.y, 0 * rows.mean, alive=np.tile(curve, (len(rows.y), 1)))

    def warnings(self, fit: Findings, rows: Predictions) -> list[str]:
        ours, plain = (
            self.headline(fit, r)["integrated Brier score"]
            for r in (rows, self.uninformed(fit, rows))
        )
        if ours < plain:
            return []
        return ["Its curves are no better than one Kaplan-Meier curve for all rows."]

    def check(
        self, draws: xr.DataArray, y: pd.DataFrame, source: str, ax: Axes | None
    ) -> Axes | np.ndarray:
        return plot_simulated_survival(draws, y, source, ax=ax)

    def summary(self, fit: Findings) -> pd.DataFrame:
        time, event = (fit.training.y.iloc[:, i] for i in (0, 1))
        times = time.groupby(np.where(event > 0, "event", "censored"))
        return times.agg(["count", "min", "median", "max"]).rename_axis(time.name)

    def draw(self, rows: Predictions, ax: Axes | None) -> Axes | np.ndarray:
        return plots.plot_kaplan_meier(rows.y, np.asarray(rows.alive), self.times, rows.mean, ax=ax)

    def performance(self, fit: Findings) -> list[Block]:
        caption = (
            "The rows are cut into thirds by their risk score. The further apart the thirds, the "
            "better the model orders them; each dashed curve should follow its solid one."
        )
        word, rows = fit.judged
        return [Chart(f"Survival by risk, {word} rows", caption, partial(self.draw, rows))]

    def curves(self, fit: Findings) -> list[tuple[pd.DataFrame, str]]:
        return [(frame, f"Time lost by {self.horizon:g}") for frame in fit.partial_dependence]
