"""The report's parts for classes."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
import xarray as xr

from bayesmlp.evaluation import metrics, plots
from bayesmlp.evaluation.outcome_metrics import ranked_probability_score
from bayesmlp.evaluation.report.findings import (
    Findings,
    PredictedRows,
    ReportParts,
    decision_chart,
)
from bayesmlp.evaluation.report.page import Block, Chart, Table, on_axes
from bayesmlp.evaluation.validation import calibration

MOST_CLASSES = 7  # in one panel of partial dependence


class ClassificationParts(ReportParts):
    title, spread = "classification", "Predictive entropy"
    classes: np.ndarray

    def __init__(self, classes: np.ndarray) -> None:
        self.classes = classes

    def summary(self, fit: Findings) -> pd.DataFrame:
        return self._shares(fit.training)

    def _shares(self, rows: PredictedRows) -> pd.DataFrame:
        summary = metrics.class_table(rows.y, rows.mean, self.classes)[["rows"]]
        return summary.assign(share=(summary["rows"] / len(rows.y)))

    def residuals(self, rows: PredictedRows) -> pd.Series:
        y, last = rows.y.iloc[:, 0], self.classes[-1]
        return ((y == last) - rows.mean[:, -1]).rename(f"{y.name} = {last}")

    def predicted(self, targets: list, output: Hashable = None) -> str:
        output = self.classes[1] if output is None and len(self.classes) == 2 else output
        return (
            "the probability" if output is None else f"the probability of {targets[0]} = {output}"
        )

    def headline(self, training: PredictedRows, rows: PredictedRows) -> dict[str, float]:
        scores = metrics.classification_scores(rows.y, rows.mean, self.classes)
        found = {
            "AUC": scores["auc"],
            "log loss": scores["log_loss"],
            "accuracy": scores["accuracy"],
        }
        if len(self.classes) > 2:
            return found
        outcome, risk, weights = self._risks(rows)
        return (
            found
            | {"Brier score": np.mean((outcome - risk) ** 2)}
            | {
                name.replace("_", " "): value
                for name, value in calibration(outcome, risk, weights).items()
            }
        )

    def event(self, targets: list) -> str | None:
        return f"{targets[0]} = {self.classes[1]}" if len(self.classes) == 2 else None

    def _risks(self, rows: PredictedRows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of the second class: whether it occurred, its probability, and equal weights."""
        codes = metrics.encode_labels(rows.y, rows.mean, self.classes)[0]
        return 1.0 * (codes == 1), rows.mean[:, 1], np.ones(len(codes))

    def uninformed(self, training: PredictedRows, rows: PredictedRows) -> PredictedRows:
        shares = self._shares(training)["share"].to_numpy()
        return PredictedRows(rows.y, np.tile(shares, (len(rows.y), 1)))

    def warnings(self, fit: Findings, rows: PredictedRows) -> list[str]:
        ours, plain = (
            self.headline(fit.training, each)["log loss"]
            for each in (rows, self.uninformed(fit.training, rows))
        )
        if ours < plain:
            return []
        return [
            "Its probabilities are no better than the class shares there. Cross-validate it "
            "with evaluate before you rely on it."
        ]

    def performance(self, fit: Findings) -> list[Block]:
        classes = self.classes
        word, rows = fit.judged
        data = (rows.y.iloc[:, 0], rows.mean, classes)

        def draw(axes: np.ndarray) -> None:
            plots.plot_roc(*data, ax=axes[0])
            plots.plot_calibration(*data, prob=self.prob, ax=axes[1])

        blocks: list[Block] = [
            Chart(
                f"ROC curves and calibration, {word} rows",
                "A curve near the top left corner separates its class from the rest. Points near "
                "the diagonal mean that the probabilities can be taken at their word.",
                draw,
                2,
                (4.6, 4.2),
            ),
            Chart(
                f"Confusion matrix, {word} rows",
                "Each row is given its most probable class. Those on the diagonal are right.",
                on_axes(plots.plot_confusion, *data),
                size=(4.6, 3.8) if len(classes) <= 8 else (7.5, 6.5),
            ),
            Table(
                metrics.class_table(*data).round(2), f"Each class against the rest, {word} rows."
            ),
        ]
        if len(classes) == 2:
            decisions = decision_chart(word, self._risks(rows), str(self.event(fit.targets)))
            return [blocks[0], decisions, *blocks[1:]]
        scores = {
            label: metrics.classification_scores(rows.y, rows.mean, classes)
            for label, rows in fit.row_sets.items()
        }
        caption = f"Higher is better, except for log loss. F-beta has β = {metrics.BETA}."
        return [
            Table(pd.DataFrame(scores).T.drop(columns="log_density").round(2), caption),
            *blocks,
        ]

    def curves(self, fit: Findings) -> list[tuple[pd.DataFrame, str]]:
        if len(self.classes) == 2:
            label = f"Probability of {fit.targets[0]} = {self.classes[1]}"
            return [(frame[self.classes[1]], label) for frame in fit.partial_dependence]
        parts = np.array_split(self.classes, -(-len(self.classes) // MOST_CLASSES))
        frames = fit.partial_dependence[: max(1, 8 // len(parts))]
        return [(frame[list(own)], "Average probability") for frame in frames for own in parts]

    def traced(self, monitored: xr.DataTree) -> xr.DataTree:
        """Log odds: near 0 or 1, the traces of probabilities would be flat lines and spikes."""
        draws = monitored["posterior"].to_dataset()
        p = draws["prediction"].clip(1e-300, 1 - 1e-16)
        draws = draws.drop_vars("prediction").assign({"log odds": np.log(p / (1 - p))})
        return xr.DataTree.from_dict({"posterior": draws})


class OrdinalParts(ClassificationParts):
    title = "ordered classes"

    def headline(self, training: PredictedRows, rows: PredictedRows) -> dict[str, float]:
        score = ranked_probability_score(rows.y, rows.mean, self.classes)
        return {"ranked probability score": score} | super().headline(training, rows)
