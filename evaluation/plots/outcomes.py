"""Plots of counts, of survival times and of decisions."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from bayesmlp.evaluation.outcome_metrics import aalen_johansen, kaplan_meier, outcomes_by
from bayesmlp.evaluation.plots.canvas import (
    BLUE,
    COLOURS,
    GREY,
    LINES,
    colour,
    legend,
    literal,
    name_of,
    panel,
)
from bayesmlp.evaluation.plots.explanations import mark_ratios
from bayesmlp.evaluation.plots.predictions import draw_calibration
from bayesmlp.evaluation.validation import bootstrapped, net_benefit


def plot_rootogram(
    draws: xr.DataArray, y: ArrayLike, *, prob: float = 0.9, ax: Axes | None = None
) -> Axes:
    """The number of rows with each count, on a square-root scale, beside simulated numbers.

    `draws` is (chain, draw, row). Counts past 30 share their bars, and the last bar holds the rest.
    """
    observed = np.ravel(y).astype(int)
    simulated = draws.to_numpy().reshape(-1, len(observed))
    width = int(np.quantile(observed, 0.98)) // 30 + 1
    last = int(np.quantile(observed, 0.98)) // width + 1

    def frequencies(counts: np.ndarray) -> np.ndarray:
        return np.bincount(np.minimum(counts // width, last).astype(int), minlength=last + 1)

    expected = np.array([frequencies(row) for row in simulated[:: max(1, len(simulated) // 500)]])
    x, ax = width * np.arange(last + 1) + (width - 1) / 2, panel(ax)
    bars = ax.bar(x, frequencies(observed), 0.85 * width, color=GREY, alpha=0.35)
    spans = ax.vlines(
        x, *np.quantile(expected, [(1 - prob) / 2, (1 + prob) / 2], axis=0), color=BLUE
    )
    (dots,) = ax.plot(x, expected.mean(axis=0), "o", color=BLUE, markersize=4)
    ax.set_yscale("function", functions=(lambda v: np.sqrt(np.maximum(v, 0)), np.square))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(
        xlabel=f"{name_of(y, 'Count')} (the last bar is {last * width} or more)",
        ylabel="Rows",
        ylim=0,
    )
    legend(ax, [(bars, "observed"), ((spans, dots), f"expected, with a {100 * prob:g}% interval")])
    return ax


def plot_hazard_ratio(
    frame: pd.DataFrame, overall: float, *, title: str, ax: Axes | None = None
) -> Axes:
    """A hazard ratio's `mean`, `lower` and `upper` by time, and its `overall` value."""
    ax = panel(ax)
    ax.axhline(1, color=GREY, linewidth=1)
    ax.fill_between(frame.index, frame["lower"], frame["upper"], color=BLUE, alpha=0.2, linewidth=0)
    (curve,) = ax.plot(frame["mean"], "o-", color=BLUE, markersize=3)
    average = ax.axhline(overall, color="black", linestyle="--", linewidth=1)
    ax.set_yscale("log", base=2)
    mark_ratios(ax.yaxis, frame.to_numpy())
    ax.set(xlabel=name_of(frame.index, "Time"), ylabel="Hazard ratio", title=literal(title, 60))
    legend(ax, [(curve, "at that time"), (average, "overall")])
    return ax


def plot_survival(frame: pd.DataFrame, *, xlabel: object = "Time", ax: Axes | None = None) -> Axes:
    """An estimator's `predict_survival(X, times)`: a curve and a band for each of a few rows."""
    rows = frame.index.unique("row")
    if len(rows) > len(COLOURS):
        raise ValueError(
            f"{len(rows):,} curves cannot be told apart. Give at most {len(COLOURS)} rows."
        )
    ax, entries = panel(ax), []
    for i, row in enumerate(rows):
        curve = frame.xs(row, level="row").sort_index()
        ax.fill_between(
            curve.index, curve["lower"], curve["upper"], color=colour(i), alpha=0.2, linewidth=0
        )
        entries.append(
            (ax.plot(curve["mean"], LINES[i % len(LINES)], color=colour(i))[0], literal(row))
        )
    legend(ax, entries)
    ax.set(xlabel=literal(xlabel), ylabel="Probability of no event yet", ylim=(0, 1.02))
    return ax


def plot_kaplan_meier(
    y: pd.DataFrame,
    alive: np.ndarray,
    times: np.ndarray,
    risk: ArrayLike,
    *,
    ax: Axes | None = None,
) -> Axes:
    """In thirds of the rows by `risk`, the mean of `alive`, (n, times), and Kaplan-Meier's.

    Where events compete, it draws the incidence, which is 1 − `alive`, and Aalen-Johansen's.
    """
    observed, ax, entries = y.to_numpy(dtype=float), panel(ax), []
    competing = observed[:, 1].max() > 1
    estimate, curves = (aalen_johansen, 1 - alive) if competing else (kaplan_meier, alive)
    thirds = np.array_split(np.argsort(np.ravel(risk), kind="stable"), 3)
    for i, (name, rows) in enumerate(zip(("low", "middle", "high"), thirds, strict=True)):
        if len(rows):
            fine = np.linspace(0, min(times.max(), observed[rows, 0].max()), 300)
            ax.step(
                fine, estimate(observed[rows], fine), where="post", color=colour(i), linewidth=1
            )
            (line,) = ax.plot(times, curves[rows].mean(axis=0), "--", color=colour(i), linewidth=2)
            entries.append((line, f"predicted, {name} risk"))
    name, label = (
        ("Aalen-Johansen", "Share with the event")
        if competing
        else ("Kaplan-Meier", "Share with no event yet")
    )
    legend(ax, [*entries, (Line2D([], [], color=GREY, linewidth=1), name)])
    ax.set(xlabel=literal(y.columns[0]), ylabel=label, ylim=(0, None if competing else 1.02))
    return ax


def plot_simulated_survival(
    draws: xr.DataArray, y: pd.DataFrame, source: str, *, ax: Axes | None = None
) -> Axes:
    """The Kaplan-Meier curve beside the curves of simulated times, (chain, draw, row)."""
    observed, ax = y.to_numpy(dtype=float), panel(ax)
    simulated, times = (
        draws.to_numpy().reshape(-1, len(y)),
        np.linspace(0, observed[:, 0].max(), 200),
    )
    for row in simulated[:: max(1, len(simulated) // 40)]:
        (thin,) = ax.plot(
            times, (row > times[:, None]).mean(axis=1), color=BLUE, alpha=0.25, linewidth=0.8
        )
    (thick,) = ax.step(
        times, kaplan_meier(observed, times), where="post", color="black", linewidth=2
    )
    legend(ax, [(thick, "Kaplan-Meier"), (thin, f"simulated from the {source}")])
    ax.set(xlabel=literal(y.columns[0]), ylabel="Share with no event yet", ylim=(0, 1.02))
    return ax


def plot_decision_curve(
    outcome: np.ndarray,
    risk: np.ndarray,
    weights: np.ndarray,
    event: str = "the event",
    *,
    ax: Axes | None = None,
) -> Axes:
    """The net benefit of treating by the risks, beside that of treating everyone and no one."""
    share, ax = np.average(outcome, weights=weights), panel(ax)
    thresholds = np.linspace(0, np.clip(np.quantile(risk, 0.99), 0.05, 0.9), 100)
    lines = {
        "by the model": (net_benefit(outcome, risk, weights, thresholds), "-", BLUE),
        "everyone": (net_benefit(outcome, 0 * risk + 1, weights, thresholds), "--", GREY),
        "no one": (0 * thresholds, ":", "black"),
    }
    drawn = [
        (ax.plot(thresholds, benefit, style, color=ink)[0], f"treat {name}")
        for name, (benefit, style, ink) in lines.items()
    ]
    legend(ax, drawn)
    top = max(share, 0.01)
    ax.set_xlabel(f"Risk of {literal(event, 50)} at which to treat")
    ax.set(ylabel="Net benefit", ylim=(-0.2 * top, 1.1 * top))
    return ax


def plot_risk_calibration(
    y: np.ndarray,
    risk: np.ndarray,
    time: float,
    event: str = "the event",
    *,
    prob: float = 0.9,
    ax: Axes | None = None,
) -> Axes:
    """In groups of rows by their `risk`, its mean against Aalen-Johansen's estimate by `time`."""

    def scorer(rows: np.ndarray) -> dict[str, float]:
        outcome, weights = outcomes_by(y[rows], time)
        return {"predicted": risk[rows].mean(), "observed": weights @ outcome / weights.sum()}

    groups = np.array_split(np.argsort(risk, kind="stable"), np.clip(len(y) // 50, 2, 10))
    tables = [
        bootstrapped(scorer, rows, np.arange(len(y)), prob, 200) for rows in groups if rows.size
    ]
    points = [(table["value"]["predicted"], *table.loc["observed"]) for table in tables]
    return draw_calibration(np.array(points), literal(event, 36), prob, ax)
