"""The result of a cross-validation, as a table, a plot and a page."""

import textwrap
from dataclasses import dataclass
from html import escape

import pandas as pd
from matplotlib.axes import Axes

from bayesmlp.evaluation.plots import plot_comparison
from bayesmlp.evaluation.report.page import (
    Chart,
    Items,
    Report,
    Section,
    Table,
    Verdict,
    format_cell,
    render,
)
from bayesmlp.outputs import REPORT, FilePath, write_text


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation:
    """What `evaluate` found. It prints as a table and a verdict.

    Attributes
    ----------
    scores : DataFrame
        Each model's mean of each metric over the folds, best model first.
    fold_scores : DataFrame
        The same for each (model, fold), with R-hat, ESS and acceptance.
    differences : DataFrame
        Each estimator minus each other model: `model`, `against`, `metric`, `difference`, its
        corrected standard error `se`, its 95% interval `lower` to `upper`, and `clear`.
    metric : str
        The loss that the verdict goes by: "mse", "log_loss", or for several outputs
        "relative_mse", the mean of each one's MSE over its training variance.
    verdict : str
    notes : list of str
        How the folds were made, and what the fits warned of.
    unconverged : dict
        For each estimator that runs chains, the number of folds that did not converge.
    """

    scores: pd.DataFrame
    fold_scores: pd.DataFrame
    differences: pd.DataFrame
    metric: str
    verdict: str
    notes: list[str]
    unconverged: dict[str, int]
    _shown: list[str]

    def __repr__(self) -> str:
        table = self._table().map(format_cell).rename_axis(None).to_string()
        notes = "\n".join(textwrap.fill(line, 100) for line in [*self.notes, self._caption()])
        return f"{table}\n\n{notes}\n\n{self.verdict}"

    def _repr_html_(self) -> str:
        lines = [*self.notes, self._caption()]
        return (
            f"<p><strong>{escape(self.verdict)}</strong></p>"
            f"{self._table().map(format_cell).to_html()}<p>{escape(' '.join(lines))}</p>"
        )

    def plot(self, metric: str | None = None, *, ax: Axes | None = None) -> Axes:
        """Plot the paired differences in `metric`, by default the one that the verdict goes by."""
        known = self.differences["metric"]
        if metric is not None and metric not in set(known):
            raise ValueError(f"There is no metric {metric!r}. Use {', '.join(known.unique())}.")
        return plot_comparison(self.differences[known == (metric or self.metric)], ax=ax)

    def report(self, path: FilePath | None = None, overwrite: bool = False) -> Report:
        """Write the comparison as one HTML page, if `path` is given, and return the page."""
        pairs = self.differences[self.differences["metric"] == self.metric]
        labels = pd.Index(pairs["model"] + " − " + pairs["against"], name="models")
        sections = [
            Section("Scores on held-out rows", [Table(self._table(), self._caption())]),
            Section(
                "Paired differences",
                [
                    Chart(
                        f"Differences in {self.metric}",
                        "Left of zero, the first model of a pair is the better one.",
                        lambda axes: self.plot(ax=axes[0]),
                        size=(8.5, 1.4 + 0.32 * len(pairs)),
                    ),
                    Table(
                        pairs.drop(columns=["model", "against", "metric"]).set_index(labels),
                        "Both models of a pair saw the same folds. Standard errors carry Nadeau "
                        "and Bengio's correction for the overlap of training sets.",
                    ),
                ],
            ),
            Section("Method", [Items(self.notes)]),
        ]
        finding, _, rest = self.verdict.partition("\n")
        doubtful = any(self.unconverged.values())
        opening = Verdict(finding, rest.splitlines(), "caution" if doubtful else "neutral")
        report = render("Cross-validation beside the baselines", opening, sections)
        if path is not None:
            write_text(path, report.html, REPORT, overwrite)
        return report

    def _table(self) -> pd.DataFrame:
        return self.scores[self._shown]

    def _caption(self) -> str:
        text = "Scores are means over the folds."
        return f"{text} Coverage is that of 90% intervals." if "coverage" in self._shown else text
