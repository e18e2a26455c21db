"""The report's parts for numeric targets."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from bayesmlp.evaluation import metrics, plots
from bayesmlp.evaluation.plots.explanations import split_outputs
from bayesmlp.evaluation.report.findings import MOST_OUTPUTS, PROB, Findings, Parts, Predictions
from bayesmlp.evaluation.report.page import Block, Chart, Table


class RegressionParts(Parts):
    title = "regression"

    def predict(self, estimator: Any, X: Any, y: pd.DataFrame) -> Predictions:
        return Predictions(
            y.astype(float),
            np.reshape(estimator.predict(X), y.shape),
            np.reshape(estimator.predict_interval(X, prob=PROB), (*y.shape, 2)),
            np.asarray(estimator.log_predictive_density(X, y)),
        )

    def summary(self, fit: Findings) -> pd.DataFrame:
        summary = fit.training.y.astype(float).describe().T[["mean", "std", "min", "50%", "max"]]
        return summary.rename(columns={"std": "sd", "50%": "median"}).rename_axis("target")

    def held_out_findings(self, fit: Findings, rows: Predictions) -> tuple[list[str], list[str]]:
        n, findings, warnings = len(rows.y), [], []
        for i, target in enumerate(fit.targets[:MOST_OUTPUTS]):
            ours = rows.output_scores(i)
            plain = metrics.regression_scores(
                rows.y.iloc[:, i], np.full(n, fit.training.y.iloc[:, i].mean())
            )
            findings.append(
                f"On {n:,} held-out rows the RMSE of {target} is {ours['rmse']:.3g}; predicting "
                f"the training mean gives {plain['rmse']:.3g}. The {PROB:.0%} intervals cover "
                f"{ours['coverage']:.0%} of them."
            )
            if ours["mse"] >= plain["mse"] > 0:
                warnings.append(
                    f"It predicts {target} no better than the training mean there. "
                    "Cross-validate it with evaluate before you rely on it."
                )
            unlikely = stats.binom.cdf(round(ours["coverage"] * n), n, PROB) < 0.01
            if unlikely and ours["coverage"] < PROB - 0.03:
                warnings.append(
                    f"The intervals for {target} are too narrow. Check that these rows resemble "
                    "the training rows, and try likelihood='student_t' or 'heteroscedastic'."
                )
        return findings, warnings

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
            "Residuals should scatter evenly about zero: a funnel asks for a log target or a "
            "heteroscedastic likelihood. About one row in ten should lie outside its interval."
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
