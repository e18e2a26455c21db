"""What is known about one fit, as plain data, and the verdict that follows from it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesmlp.evaluation import metrics
from bayesmlp.evaluation.report.page import Block, Verdict

PROB = 0.9
# The verdict and the pictures cover this many outputs.
MOST_OUTPUTS = 4


@dataclass(frozen=True)
class Predictions:
    """What was observed and predicted for n rows.

    `y` has a column for each target. For a regression `mean` is (n, p), `interval` (n, p, 2) at
    90%, and `log_density` (n,). For classes `mean` holds the probabilities, (n, k).
    """

    y: pd.DataFrame
    mean: np.ndarray
    interval: np.ndarray | None = None
    log_density: np.ndarray | None = None

    def output_scores(self, i: int) -> dict[str, float]:
        """The scores of output number `i` of a regression."""
        interval = None if self.interval is None else self.interval[:, i]
        return metrics.regression_scores(self.y.iloc[:, i], self.mean[:, i], interval=interval)


@dataclass(frozen=True)
class Findings:
    """Everything that the report shows. Simulated targets are (chain, draw, row[, output])."""

    parts: "Parts"
    notes: Sequence[str]
    formulas: Sequence[str]
    sampling: Any  # an estimator's `convergence_`
    monitored: xr.DataTree
    training: Predictions
    held_out: Predictions | None = None
    posterior_predictive: xr.DataArray | None = None
    prior_predictive: xr.DataArray | None = None
    importance: pd.DataFrame | None = None
    partial_dependence: Sequence[pd.DataFrame] = ()
    uncertainty: pd.DataFrame | None = None  # of the held-out rows, if there are any
    omissions: Sequence[str] = ()  # why any of the above is missing
    hints: Sequence[str] = ()  # further advice for the verdict

    @property
    def targets(self) -> list[Any]:
        return list(self.training.y.columns)

    @property
    def judged(self) -> tuple[str, Predictions]:
        """The rows that the pictures show, and the word for them."""
        return ("training", self.training) if self.held_out is None else ("held-out", self.held_out)

    @property
    def row_sets(self) -> dict[str, Predictions]:
        sets = {"held-out": self.held_out, "training": self.training}
        return {f"{word} ({len(rows.y):,} rows)": rows for word, rows in sets.items() if rows}


class Parts(ABC):
    """What the report says and draws for one kind of outcome."""

    title: str
    spread = "Predictive variance"
    classes: np.ndarray | None = None

    @abstractmethod
    def predict(self, estimator: Any, X: Any, y: pd.DataFrame) -> Predictions:
        """What the estimator says of these rows."""

    @abstractmethod
    def summary(self, fit: Findings) -> pd.DataFrame:
        """The training target, in a few figures."""

    @abstractmethod
    def held_out_findings(self, fit: Findings, rows: Predictions) -> tuple[list[str], list[str]]:
        """Sentences on the held-out rows, and warnings about them."""

    @abstractmethod
    def performance(self, fit: Findings) -> list[Block]:
        """The scores, and their pictures."""

    @abstractmethod
    def curves(self, fit: Findings) -> list[tuple[pd.DataFrame, str]]:
        """A frame of partial dependence and an axis label for each panel."""

    def traced(self, monitored: xr.DataTree) -> xr.DataTree:
        """The monitored draws, on a scale on which their traces can be read."""
        return monitored


def judge(fit: Findings) -> Verdict:
    """Whether the run converged, how it does on held-out rows, and what to do about it."""
    run = fit.sampling
    if fit.held_out is None:
        findings = [
            "The scores below come from the training rows, so they flatter the model. To see how "
            "well it predicts, give the report test rows, or cross-validate it with evaluate."
        ]
        worried = False
    else:
        findings, warnings = fit.parts.held_out_findings(fit, fit.held_out)
        if len(fit.held_out.y) < 30:
            findings.append("So few rows give only a rough idea of these scores.")
        findings, worried = findings + warnings, bool(warnings)
    verdict = Verdict(run.verdict, [*run.advice, *findings, *fit.hints], "caution")
    if run.converged and not worried:
        return replace(verdict, tone="good")
    return verdict if run.converged or run.approximate else replace(verdict, tone="bad")
