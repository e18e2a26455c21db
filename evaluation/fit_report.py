"""The diagnostic report of one fit, from plain data about it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesmlp.evaluation import metrics, plots
from bayesmlp.evaluation.findings import MOST_OUTPUTS, PROB, Fit, Predictions, judge
from bayesmlp.evaluation.plots.draws import scalar_chains
from bayesmlp.evaluation.plots.explanations import split_outputs
from bayesmlp.evaluation.report import (
    Block,
    Chart,
    Items,
    Report,
    Section,
    Table,
    Text,
    render,
)

__all__ = ["fit_report"]

# Partial dependence is drawn for this many classes.
MOST_CLASSES = 7


def fit_report(fit: Fit, *, footer: str = "") -> Report:
    """Render the page."""
    task = "regression" if fit.classes is None else "classification"
    names = ", ".join(map(str, fit.targets[:MOST_OUTPUTS]))
    if len(fit.targets) > MOST_OUTPUTS:
        names += f" and {len(fit.targets) - MOST_OUTPUTS} more"
    sections = [
        Section("The data", _data(fit)),
        Section("The model", [Items(fit.formulas, formulas=True)]),
        Section("Sampling", _sampling(fit)),
        Section("Predictive checks", _checks(fit)),
        Section(
            f"Predictions on {fit.judged[0]} rows",
            _regression(fit) if fit.classes is None else _classification(fit, fit.classes),
        ),
        Section("What the predictions rest on", _explanations(fit)),
        Section("Left out of this report", [Items(fit.omissions)] if fit.omissions else []),
    ]
    return render(
        f"Bayesian neural network: {task} of {names}", judge(fit), sections, footer=footer
    )


def _data(fit: Fit) -> list[Block]:
    y = fit.training.y
    if fit.classes is None:
        summary = y.astype(float).describe().T[["mean", "std", "min", "50%", "max"]]
        summary = summary.rename(columns={"std": "sd", "50%": "median"}).rename_axis("target")
    else:
        summary = metrics.class_table(y, fit.training.mean, fit.classes)[["rows"]]
        summary["share"] = summary["rows"] / len(y)
    caption = f"The target, in the {len(y):,} training rows that the fit keeps for diagnostics."
    return [Items(fit.notes), Table(summary, caption)]


def _sampling(fit: Fit) -> list[Block]:
    run = fit.sampling
    figures = {"Sampler": run.sampler, "Chains": run.chains, "Kept draws a chain": run.draws}
    if run.approximate:
        note = (
            "This fit is an approximation, and not a Markov chain. Acceptance, R-hat, ESS and "
            "plots of chains cannot tell how close it is to the posterior."
        )
        return [_figures(figures), Text(note)]
    figures |= {
        "Proposals for each kept draw": run.thin,
        "Acceptance rate": run.acceptance,
        "Divergences": run.divergences,
        "Largest R-hat (should be at most 1.01)": run.max_rhat,
        "Smallest bulk ESS (should be at least 400)": float(np.floor(run.min_ess)),
    }
    blocks: list[Block] = [_figures(figures)]
    sizes = fit.monitored["posterior"].sizes
    if sizes["draw"] < 4:
        return [*blocks, Text("The chains are too short to plot.")]

    caption = (
        "The noise, if the model has any, and the predictions that mix most slowly, at training "
        "rows and at points between them. Weights are not judged: swapping two hidden units "
        "changes them and leaves the network the same."
    )
    blocks.append(Table(_mixing(fit.monitored), caption))
    charts: list[tuple[str, Callable[..., object], str]] = [
        (
            "Trace",
            plots.plot_trace,
            "The chains, one to a colour, should overlap without drifts or flat stretches.",
        ),
        (
            "Rank",
            plots.plot_rank,
            "Chains that agree stay near zero. Black dots mark any that clearly differ.",
        ),
        (
            "Autocorrelation (ACF)",
            plots.plot_acf,
            "The sooner it falls into the grey band, the more each draw is worth.",
        ),
    ]
    count, plotted = len(scalar_chains(fit.monitored, 4)), _readable(fit)
    for title, plot, caption in charts:
        if plot is not plots.plot_rank or sizes["chain"] > 1:
            blocks.append(Chart(title, caption, _on_axes(plot, plotted), count, (4.6, 2.4)))
    return blocks


def _figures(figures: dict[str, Any]) -> Table:
    return Table(pd.Series(figures, dtype=object).to_frame("value"), "The run.")


def _readable(fit: Fit) -> xr.DataTree:
    """Class probabilities as log odds: near 0 or 1, their traces would be flat lines and spikes."""
    draws = fit.monitored["posterior"].to_dataset()
    if fit.classes is None or "prediction" not in draws:
        return fit.monitored
    p = draws["prediction"].clip(1e-300, 1 - 1e-16)
    draws = draws.drop_vars("prediction").assign({"log odds": np.log(p / (1 - p))})
    return xr.DataTree.from_dict({"posterior": draws})


def _mixing(monitored: xr.DataTree) -> pd.DataFrame:
    import arviz as az

    rows = {}
    for name, values in scalar_chains(monitored, 16).items():
        moved = (np.ptp(values, axis=1) > 0).all()  # ArviZ gives a stuck chain a full ESS
        rows[name] = {
            "mean": values.mean(),
            "sd": values.std(),
            "R-hat": float(az.rhat(values)) if moved and len(values) > 1 else np.nan,
            "bulk ESS": np.floor(float(az.ess(values))) if moved else np.nan,
        }
    return pd.DataFrame(rows).T.rename_axis("quantity")


def _on_axes(plot: Callable[..., object], *data: Any, **options: Any) -> Callable[..., object]:
    return lambda axes: plot(*data, ax=axes, **options)


def _checks(fit: Fit) -> list[Block]:
    y = fit.training.y.iloc[:, :MOST_OUTPUTS]
    checks = [
        (
            "Prior predictive check",
            plots.plot_prior_predictive,
            fit.prior_predictive,
            "Targets simulated before the model has seen any. They should range widely around "
            "the observed ones, without being absurd.",
        ),
        (
            "Posterior predictive check",
            plots.plot_posterior_predictive,
            fit.posterior_predictive,
            "Targets simulated from the fit, for the training rows. The observed ones should "
            "look like one of the simulations; if not, another likelihood may suit them better.",
        ),
    ]
    blocks: list[Block] = []
    for title, plot, draws, caption in checks:
        if draws is not None:
            shown = draws[..., :MOST_OUTPUTS] if draws.ndim == 4 else draws
            draw = _on_axes(plot, shown, y, classes=fit.classes)
            blocks.append(Chart(title, caption, draw, y.shape[1], _size(y.shape[1])))
    return blocks


def _size(panels: int) -> tuple[float, float]:
    return (6.0, 3.2) if panels == 1 else (4.6, 3.2)


def _row_sets(fit: Fit) -> dict[str, Predictions]:
    sets = {"held-out": fit.held_out, "training": fit.training}
    return {f"{word} ({len(rows.y):,} rows)": rows for word, rows in sets.items() if rows}


def _regression(fit: Fit) -> list[Block]:
    scores = {}
    for label, rows in _row_sets(fit).items():
        if len(fit.targets) == 1:
            scores[label] = rows.output_scores(0)
        else:
            scores |= {f"{label}: {t}": rows.output_scores(i) for i, t in enumerate(fit.targets)}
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


def _classification(fit: Fit, classes: np.ndarray) -> list[Block]:
    scores = {
        label: metrics.classification_scores(rows.y, rows.mean, classes)
        for label, rows in _row_sets(fit).items()
    }
    word, rows = fit.judged
    data = (rows.y.iloc[:, 0], rows.mean, classes)

    def draw(axes: np.ndarray) -> None:
        plots.plot_roc(*data, ax=axes[0])
        plots.plot_calibration(*data, ax=axes[1])

    return [
        Table(
            pd.DataFrame(scores).T.drop(columns="log_density"),
            f"Higher is better, except for log loss. F-beta has β = {metrics.BETA}.",
        ),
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
            _on_axes(plots.plot_confusion, *data),
            size=(4.6, 3.8) if len(classes) <= 8 else (7.5, 6.5),
        ),
        Table(metrics.class_table(*data), f"Each class against the rest, {word} rows."),
    ]


def _first_outputs(frame: pd.DataFrame, most: int) -> pd.DataFrame:
    return frame if frame.columns.nlevels == 1 else frame[list(split_outputs(frame))[:most]]


def _explanations(fit: Fit) -> list[Block]:
    blocks: list[Block] = []
    if fit.importance is not None:
        frame = _first_outputs(fit.importance, MOST_OUTPUTS)
        count = len(split_outputs(frame))
        blocks.append(
            Chart(
                "Importance",
                "How much the output changes when a column is shuffled. A column near its cross "
                "matters no more than the prior assumed. Correlated columns share their credit.",
                _on_axes(plots.plot_importance, frame, top=15),
                count,
                (6.5, 1.5 + 0.25 * min(15, len(frame))),
                columns=1,
            )
        )
    if fit.partial_dependence:
        curves = _dependence_curves(fit)

        def draw(axes: np.ndarray) -> None:
            for ax, (frame, ylabel) in zip(axes, curves, strict=True):
                plots.plot_partial_dependence(frame, ylabel=ylabel, ax=ax)

        caption = (
            f"The average prediction as one column varies, with a {PROB:.0%} band, for the most "
            "important columns. It describes the model, and does not show cause."
        )
        blocks.append(Chart("Partial dependence", caption, draw, len(curves), _size(len(curves))))
    if fit.uncertainty is not None:
        frame = _first_outputs(fit.uncertainty, MOST_OUTPUTS)
        count = len(split_outputs(frame))
        ylabel = "Predictive variance" if fit.classes is None else "Predictive entropy"
        blocks.append(
            Chart(
                f"Uncertainty, {fit.judged[0]} rows",
                "More rows would shrink the model's part. The noise would stay.",
                _on_axes(plots.plot_uncertainty, frame, ylabel=ylabel),
                count,
                _size(count),
            )
        )
    return blocks


def _dependence_curves(fit: Fit) -> list[tuple[pd.DataFrame, str]]:
    """A frame and an axis label for each panel. Classes share a scale, and outputs do not."""
    if fit.classes is not None:
        frames = [_first_outputs(frame, MOST_CLASSES) for frame in fit.partial_dependence]
        return [(frame, "Average probability") for frame in frames]
    return [
        (table, f"Average {target}")
        for frame in fit.partial_dependence
        for target, table in zip(
            fit.targets[:MOST_OUTPUTS], split_outputs(frame).values(), strict=False
        )
    ]
