"""The report's parts for times to an event."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from bayesmlp.evaluation import arguments, outcome_metrics, plots
from bayesmlp.evaluation.plots.outcomes import plot_risk_calibration, plot_simulated_survival
from bayesmlp.evaluation.report.findings import (
    Findings,
    PredictedRows,
    ReportParts,
    decision_chart,
)
from bayesmlp.evaluation.report.page import Block, Chart, on_axes
from bayesmlp.evaluation.validation import calibration


class SurvivalParts(ReportParts):
    """`as_array` gives a user's target as times and events. A `cause` has rivals that compete."""

    title, spread = "survival", "Variance of the time lost"
    role = "entry", 0

    def __init__(
        self, horizon: float, as_array: Callable[[arguments.Target], np.ndarray], cause: object
    ) -> None:
        self.horizon, self.as_array, self.times = horizon, as_array, np.linspace(0, horizon, 21)
        self.cause = cause

    def frame(self, y: arguments.Target, names: list) -> pd.DataFrame:
        return pd.DataFrame(self.as_array(y), columns=names)

    @staticmethod
    def _observed(rows: PredictedRows) -> np.ndarray:
        return np.column_stack([rows.y.to_numpy(float), np.asarray(rows.extra)])

    @staticmethod
    def _with_entry(y: pd.DataFrame, entry: np.ndarray | None) -> pd.DataFrame:
        return pd.DataFrame(np.column_stack([y, np.asarray(entry)]), columns=[*y.columns, None])

    def _cause(self, targets: list) -> str:
        return "the event" if self.cause is None else f"{targets[1]} = {self.cause}"

    def event(self, targets: list) -> str:
        return f"{self._cause(targets)} by {targets[0]} = {self.horizon:g}"

    def predicted(self, targets: list, output: Hashable = None) -> str:
        return f"the time lost to {self._cause(targets)} before {targets[0]} = {self.horizon:g}"

    def _risks(self, rows: PredictedRows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """By the horizon: whether the event occurred, its probability, and each row's weight."""
        outcome, weights = outcome_metrics.outcomes_by(self._observed(rows), self.horizon)
        return outcome, 1 - np.asarray(rows.alive)[:, -1], weights

    def headline(self, training: PredictedRows, rows: PredictedRows) -> dict[str, float]:
        y, (outcome, risk, weights) = self._observed(rows), self._risks(rows)
        at_horizon = calibration(outcome, risk, weights) if weights.any() else {}
        return {
            "concordance": outcome_metrics.concordance(y, rows.mean),
            "integrated Brier score": outcome_metrics.integrated_brier_score(
                y, np.asarray(rows.alive), self.times
            ),
        } | {f"{name.replace('_', ' ')} by {self.horizon:g}": v for name, v in at_horizon.items()}

    def uninformed(self, training: PredictedRows, rows: PredictedRows) -> PredictedRows:
        curve = 1 - outcome_metrics.aalen_johansen(self._observed(training), self.times)
        return replace(rows, mean=0 * rows.mean, alive=np.tile(curve, (len(rows.y), 1)))

    def warnings(self, fit: Findings, rows: PredictedRows) -> list[str]:
        ours, plain = (
            self.headline(fit.training, each)["integrated Brier score"]
            for each in (rows, self.uninformed(fit.training, rows))
        )
        return [] if ours < plain else ["Its curves are no better than one curve for all rows."]

    def check(
        self,
        draws: xr.DataArray,
        y: pd.DataFrame,
        extra: np.ndarray | None,
        source: str,
        ax: Axes | None,
    ) -> Axes | np.ndarray:
        return plot_simulated_survival(draws, self._with_entry(y, extra), source, ax=ax)

    def summary(self, fit: Findings) -> pd.DataFrame:
        time, event = (fit.training.y.iloc[:, i] for i in (0, 1))
        times = time.groupby(
            np.select([event > 1, event > 0], ["competing event", "event"], "censored")
        )
        return times.agg(["count", "min", "median", "max"]).rename_axis(time.name)

    def draw(self, rows: PredictedRows, ax: Axes | None) -> Axes | np.ndarray:
        y, alive = self._with_entry(rows.y, rows.extra), np.asarray(rows.alive)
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
        (outcome, risk, weights), event = self._risks(rows), self.event(fit.targets)
        if not weights.any():
            return blocks
        caption = (
            f"The rows are grouped by their risk of {event}, and each group's observed share "
            "allows for censoring. Points near the diagonal mean that the risks can be taken at "
            "their word."
        )
        draw = on_axes(
            plot_risk_calibration, self._observed(rows), risk, self.horizon, event, prob=self.prob
        )
        calibrated = Chart(f"Calibration, {word} rows", caption, draw, size=(4.8, 4.4))
        return [*blocks, calibrated, decision_chart(word, (outcome, risk, weights), event)]

    def curves(self, fit: Findings) -> list[tuple[pd.DataFrame, str]]:
        return [(frame, f"Time lost by {self.horizon:g}") for frame in fit.partial_dependence]
