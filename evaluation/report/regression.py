"""The report's parts for numeric targets."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from scipy import stats
from sklearn.base import BaseEstimator

from bayesmlp.evaluation import arguments, plots
from bayesmlp.evaluation.outcome_metrics import poisson_deviance
from bayesmlp.evaluation.plots.explanations import split_outputs
from bayesmlp.evaluation.report.findings import (
    MOST_OUTPUTS,
    PROB,
    Findings,
    Parts,
    Predictions,
    weighted_mean,
)
from bayesmlp.evaluation.report.page import Block, Chart, Table


class RegressionParts(Parts):
    title = "regression"
    wider = "likelihood='student_t' or 'heteroscedastic'"
    funnel = ": a funnel asks for a heteroscedastic likelihood"

    def predict(self, estimator: BaseEstimator, X: arguments.Table, y: pd.DataFrame) -> Predictions:
        interval = np.reshape(estimator.predict_interval(X, prob=PROB), (*y.shape, 2))
        return Predictions(
            y.astype(float),
            np.reshape(estimator.predict(X), y.shape),
            None if np.isnan(interval).all() else interval,
            np.asarray(estimator.log_predictive_density(X, y)),
        )

    def summary(self, fit: Findings) -> pd.DataFrame:
        summary = fit.training.y.astype(float).describe().T[["mean", "std", "min", "50%", "max"]]
        return summary.rename(columns={"std": "sd", "50%": "median"}).rename_axis("target")

    def left_out(
        self, estimator: BaseEstimator, X: arguments.Table, rows: Predictions, weights: np.ndarray
    ) -> Predictions:
        simulated = (
            estimator.idata_["posterior_predictive"]["y"].to_numpy().reshape(*weights.shape, -1)
        )
        spread = np.broadcast_to(weights[..., None], simulated.shape)
        ends = np.quantile(simulated, [0.05, 0.95], axis=0, weights=spread, method="inverted_cdf")
        mean = weighted_mean(estimator.sample_mean(X), weights)
        return replace(rows, mean=mean, interval=np.moveaxis(ends, 0, -1), log_density=None)

    def predicted(self, targets: list, output: Hashable = None) -> str:
        return str(
            output if output is not None else targets[0] if len(targets) == 1 else "the target"
        )

    def headline(self, fit: Findings, rows: Predictions) -> dict[str, float]:
        scores = {}
        for i, target in enumerate(fit.targets[:MOST_OUTPUTS]):
            own = rows.output_scores(i)
            scores[f"RMSE of {target}"] = own["rmse"]
            scores[f"share of {target} inside its 90% interval"] = own.get("coverage", np.nan)
        return scores

    def uninformed(self, fit: Findings, rows: Predictions) -> Predictions:
        return Predictions(rows.y, np.tile(fit.training.y.mean(), (len(rows.y), 1)))

    def warnings(self, fit: Findings, rows: Predictions) -> list[str]:
        n, found = len(rows.y), []
        for i, target in enumerate(fit.targets[:MOST_OUTPUTS]):
            ours, plain = rows.output_scores(i), self.uninformed(fit, rows).output_scores(i)
            if ours["mse"] >= plain["mse"] > 0:
                found.append(
                    f"It predicts {target} no better than the training mean there. "
                    "Cross-validate it with evaluate before you rely on it."
                )
            covered = ours.get("coverage", PROB)
            if covered < PROB - 0.03 and stats.binom.cdf(round(covered * n), n, PROB) < 0.01:
                found.append(
                    f"The intervals for {target} are too narrow. Check that these rows resemble "
                    f"the training rows, and try {self.wider}."
                )
        return found

    def performance(self, fit: Findings) -> list[Block]:
        scores = {}
        for label, rows in fit.row_sets.items():
            if len(fit.targets) == 1:
                scores[label] = rows.output_scores(0)
            else:
                scores |= {
                    f"{label}: {t}": rows.output_scores(i) for i, t in enumerate(fit.targets)
                }
            if rows.log_density is not None:
                scores.setdefault(label, {})["log_density"] = float(np.mean(rows.log_density))
        caption = (
            f"Errors in the target's units, the coverage of {PROB:.0%} intervals, and the mean log "
            "predictive density of a row (higher is better)."
        )
        blocks: list[Block] = [Table(pd.DataFrame(scores).T, caption)]
        word, rows = fit.judged

        def draw(i: int, axes: np.ndarray) -> None:
            y = rows.y.iloc[:, i]
            plots.plot_residuals(y, rows.mean[:, i], against="prediction", ax=axes[0])
            if rows.interval is not None:
                plots.plot_intervals(y, rows.mean[:, i], rows.interval[:, i], prob=PROB, ax=axes[1])

        caption = (
            f"Residuals should scatter about zero{self.funnel}. "
            "About one row in ten should lie outside its interval."
        )
        for i, target in enumerate(fit.targets[:MOST_OUTPUTS]):
            title = f"Residuals and intervals of {target}, {word} rows"
            blocks.append(Chart(title, caption, partial(draw, i), 2, (4.6, 3.6)))
        return blocks

    def curves(self, fit: Findings) -> list[tuple[pd.DataFrame, str]]:
        return [
            (table, f"Average {target}")
            for frame in fit.partial_dependence
            for target, table in zip(
                fit.targets[:MOST_OUTPUTS], split_outputs(frame).values(), strict=False
            )
        ]


class CountParts(RegressionParts):
    title, wider = "counts", "likelihood='negative_binomial'"
    funnel = ", and more widely for larger counts"

    def predict(self, estimator: BaseEstimator, X: arguments.Table, y: pd.DataFrame) -> Predictions:
        exposure = estimator._rows(X).extras.get("exposure", np.ones(len(y)))
        return replace(super().predict(estimator, X, y), exposure=exposure)

    def uninformed(self, fit: Findings, rows: Predictions) -> Predictions:
        """The overall rate, times each row's exposure."""
        rate = fit.training.y.to_numpy().sum() / np.asarray(fit.training.exposure).sum()
        return Predictions(rows.y, rate * np.asarray(rows.exposure)[:, None])

    def predicted(self, targets: list, output: Hashable = None) -> str:
        return f"the expected count of {targets[0]}"

    def headline(self, fit: Findings, rows: Predictions) -> dict[str, float]:
        return {
            "Poisson deviance of a row": poisson_deviance(rows.y, rows.mean)
        } | super().headline(fit, rows)

    def check(
        self, draws: xr.DataArray, y: pd.DataFrame, source: str, ax: Axes | None
    ) -> Axes | np.ndarray:
        if source == "prior":
            return super().check(draws.astype(float), y, source, ax)
        return plots.plot_rootogram(draws, y.iloc[:, 0], ax=ax)
