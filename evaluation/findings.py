"""What is known about one fit, as plain data, and the verdict that follows from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

from bayesmlp.evaluation import metrics
from bayesmlp.evaluation.report import Verdict

__all__ = ["Fit", "Predictions", "Sampling", "judge"]

PROB = 0.9
# The verdict and the pictures cover this many outputs.
MOST_OUTPUTS = 4


@dataclass(frozen=True)
class Sampling:
    """How the run went."""

    sampler: str
    converged: bool
    approximate: bool
    chains: int
    draws: int
    thin: int
    acceptance: float
    divergences: int
    max_rhat: float
    min_ess: float
    verdict: str
    advice: Sequence[str]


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
class Fit:
    """Everything that the report shows. Simulated targets are (chain, draw, row[, output])."""

    notes: Sequence[str]
    formulas: Sequence[str]
    sampling: Sampling
    monitored: xr.DataTree
    training: Predictions
    held_out: Predictions | None = None
    classes: np.ndarray | None = None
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


def judge(fit: Fit) -> Verdict:
    """Whether the run converged, how it does on held-out rows, and what to do about it."""
    run = fit.sampling
    if fit.held_out is None:
        findings = [
            "The scores below come from the training rows, so they flatter the model. To see how "
            "well it predicts, give the report test rows, or cross-validate it with evaluate."
        ]
        worried = False
    else:
        findings, worried = _held_out_findings(fit, fit.held_out)
    verdict = Verdict(run.verdict, [*run.advice, *findings, *fit.hints], "caution")
    if run.converged and not worried:
        return replace(verdict, tone="good")
    return verdict if run.converged or run.approximate else replace(verdict, tone="bad")


def _held_out_findings(fit: Fit, rows: Predictions) -> tuple[list[str], bool]:
    """Sentences on the held-out rows, and whether any of them is a warning."""
    n, findings, warnings = len(rows.y), [], []
    if fit.classes is not None:
        shares = metrics.encode_labels(fit.training.y, fit.training.mean, fit.classes)[0]
        shares = np.bincount(shares, minlength=len(fit.classes)) / len(shares)
        ours = metrics.classification_scores(rows.y, rows.mean, fit.classes)
        plain = metrics.classification_scores(rows.y, np.tile(shares, (n, 1)), fit.classes)
        findings.append(
            f"On {n:,} held-out rows the accuracy is {ours['accuracy']:.0%}; always naming the "
            f"commonest class gives {plain['accuracy']:.0%}."
        )
        if ours["log_loss"] >= plain["log_loss"]:
            warnings.append(
                "Its probabilities are no better than the class shares there. Cross-validate it "
                "with evaluate before you rely on it."
            )
    else:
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
    if n < 30:
        findings.append("So few rows give only a rough idea of these scores.")
    return findings + warnings, bool(warnings)
