"""The report's parts for numeric targets."""

from collections.abc import Hashable
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from scipy import stats

from bayesmlp.evaluation import plots
from bayesmlp.evaluation.censoring import expected_errors, split_limits
from bayesmlp.evaluation.outcome_metrics import binomial_deviance, poisson_deviance
from bayesmlp.evaluation.plots.explanations import split_outputs
from bayesmlp.evaluation.report.findings import (
    MOST_OUTPUTS,
    Findings,
    PredictedRows,
    ReportParts,
)
from bayesmlp.evaluation.report.page import Block, Chart, Table, supported


def three_digits(score: float) -> float:
    return float(f"{score:.3g}")


class RegressionParts(ReportParts):
    title = "regression"
    wider = "likelihood='student_t' or 'heteroscedastic'"
    funnel = ": a funnel asks for a heteroscedastic likelihood"

    def summary(self, fit: Findings) -> pd.DataFrame:
        summary = fit.training.y.astype(float).describe().T[["mean", "std", "min", "50%", "max"]]
        rounded = [supported([mean, sd], -sd, sd) for mean, sd in summary.to_numpy()[:, :2]]
        summary = summary.assign(mean=[own[0] for own in rounded], std=[own[1] for own in rounded])
        return summary.rename(columns={"std": "sd", "50%": "median"}).rename_axis("target")

    def check(
        self,
        draws: xr.DataArray,
        y: pd.DataFrame,
        extra: np.ndarray | None,
        source: str,
        ax: Axes | None,
    ) -> Axes | np.ndarray:
        """A censored cell stands at a posterior draw beyond its limit (Gelman and others, 2005)."""
        cells, sides = split_limits(y)
        values = np.array(cells, float)
        if source == "posterior":
            simulated = draws.to_numpy().reshape(-1, len(y), draws.sizes.get("output", 1))
            rng = np.random.default_rng(0)
            for row, output in zip(*np.nonzero(sides[:, : simulated.shape[2]]), strict=True):
                own = simulated[:, row, output]
                beyond = own[sides[row, output] * (own - values[row, output]) > 0]
                if len(beyond):
                    values[row, output] = rng.choice(beyond)
        return super().check(draws, pd.DataFrame(values, y.index, y.columns), extra, source, ax)

    def predicted(self, targets: list, output: Hashable = None) -> str:
        return str(
            output if output is not None else targets[0] if len(targets) == 1 else "the target"
        )

    def headline(self, training: PredictedRows, rows: PredictedRows) -> dict[str, float]:
        scores = {}
        for i, target in enumerate(rows.y.columns[:MOST_OUTPUTS]):
            own = rows.output_scores(i, self.prob)
            scores[f"RMSE of {target}"] = own["rmse"]
            scores[f"share of {target} inside its {self.percent} interval"] = own.get(
                "coverage", np.nan
            )
        return scores

    def uninformed(self, training: PredictedRows, rows: PredictedRows) -> PredictedRows:
        means = []
        for i, values in enumerate(training.y.to_numpy(float).T):
            sides = training.output_sides(i)
            errors = expected_errors(values, sides, centred=True).signed
            means.append(np.mean((values - errors)[sides == 0]))
        return PredictedRows(rows.y, np.tile(means, (len(rows.y), 1)), sides=rows.sides)

    def residuals(self, rows: PredictedRows) -> pd.Series:
        return (rows.y.iloc[:, 0] - rows.mean[:, 0])[rows.output_sides(0) == 0]

    def warnings(self, fit: Findings, rows: PredictedRows) -> list[str]:
        n, found = len(rows.y), []
        for i, target in enumerate(fit.targets[:MOST_OUTPUTS]):
            ours = rows.output_scores(i, self.prob)
            plain = self.uninformed(fit.training, rows).output_scores(i, self.prob)
            if ours["mse"] >= plain["mse"] > 0:
                found.append(
                    f"It predicts {target} no better than the training mean there. "
                    "Cross-validate it with evaluate before you rely on it."
                )
            covered = ours.get("coverage", self.prob)
            chance = stats.binom.cdf(round(covered * n), n, self.prob)
            if covered < self.prob - 0.03 and chance < 0.01:
                found.append(
                    f"The intervals for {target} are too narrow. Check that these rows resemble "
                    f"the training rows, and try {self.wider}."
                )
        return found

    def performance(self, fit: Findings) -> list[Block]:
        scores = {}
        for label, rows in fit.row_sets.items():
            if len(fit.targets) == 1:
                scores[label] = rows.output_scores(0, self.prob)
            else:
                scores |= {
                    f"{label}: {t}": rows.output_scores(i, self.prob)
                    for i, t in enumerate(fit.targets)
                }
            if rows.log_density is not None:
                scores.setdefault(label, {})["log_density"] = float(np.mean(rows.log_density))
        caption = (
            f"Errors in the target's units, the coverage of {self.percent} intervals, and the "
            "mean log predictive density of a row (higher is better)."
        )
        blocks: list[Block] = [Table(pd.DataFrame(scores).T.map(three_digits), caption)]
        word, rows = fit.judged

        def draw(i: int, axes: np.ndarray) -> None:
            measured = rows[rows.output_sides(i) == 0]
            y, mean = measured.y.iloc[:, i], measured.mean[:, i]
            plots.plot_residuals(y, mean, against="prediction", ax=axes[0])
            if measured.interval is not None:
                plots.plot_intervals(y, mean, measured.interval[:, i], prob=self.prob, ax=axes[1])

        caption = (
            f"Residuals should scatter about zero{self.funnel}. "
            f"About one row in {1 / (1 - self.prob):.0f} should lie outside its interval."
        )
        if np.any(rows.sides):
            caption += " Censored rows are not drawn, so near a limit the others lie to one side."
        for i, target in enumerate(fit.targets[:MOST_OUTPUTS]):
            title = f"Residuals and intervals of {target}, {word} rows"
            if not rows.output_sides(i).all():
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
    funnel, role = ", and more widely for larger counts", ("exposure", 1)

    def uninformed(self, training: PredictedRows, rows: PredictedRows) -> PredictedRows:
        """The overall rate, times each row's exposure or trials."""
        rate = training.y.to_numpy().sum() / np.asarray(training.extra).sum()
        return PredictedRows(rows.y, rate * np.asarray(rows.extra)[:, None], extra=rows.extra)

    def predicted(self, targets: list, output: Hashable = None) -> str:
        return f"the expected count of {targets[0]}"

    def headline(self, training: PredictedRows, rows: PredictedRows) -> dict[str, float]:
        return {
            "Poisson deviance of a row": poisson_deviance(rows.y, rows.mean)
        } | super().headline(training, rows)

    def check(
        self,
        draws: xr.DataArray,
        y: pd.DataFrame,
        extra: np.ndarray | None,
        source: str,
        ax: Axes | None,
    ) -> Axes | np.ndarray:
        if source == "prior":
            return super().check(draws.astype(float), y, extra, source, ax)
        return plots.plot_rootogram(draws, y.iloc[:, 0], prob=self.prob, ax=ax)


class BinomialParts(CountParts):
    title, role = "binomial model", ("trials", 1)
    wider = "`random_effects` for the rows' groups"

    def headline(self, training: PredictedRows, rows: PredictedRows) -> dict[str, float]:
        deviance = binomial_deviance(
            rows.y.to_numpy().ravel(), np.asarray(rows.extra), rows.mean.ravel()
        )
        return {"binomial deviance of a row": deviance} | RegressionParts.headline(
            self, training, rows
        )
