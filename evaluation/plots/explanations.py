"""What a fitted model relies on, and how sure it is."""

import textwrap
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import LogLocator, MaxNLocator
from numpy.typing import ArrayLike

from bayesmlp.evaluation.plots.canvas import (
    BLUE,
    GREY,
    LINES,
    MARKERS,
    Panels,
    colour,
    label_categories,
    legend,
    literal,
    name_of,
    panel,
    panels,
    unwrapped,
)


def split_outputs(frame: pd.DataFrame) -> dict[Hashable, pd.DataFrame]:
    """One frame for each output of a two-level column index, or else the frame under None."""
    if frame.columns.nlevels == 1:
        return {None: frame}
    return {output: frame[output] for output in frame.columns.unique(level=0)}


def has_gains(importance: pd.DataFrame) -> bool:
    first = next(iter(split_outputs(importance).values()))
    return "gain" in first and bool(first["gain"].notna().any())


def plot_importance(frame: pd.DataFrame, *, top: int = 20, ax: Panels | None = None) -> Panels:
    """The `top` columns of an estimator's `importance()`: by their gain, if they have one."""
    outputs = split_outputs(frame)
    if gains := has_gains(frame):  # which all outputs share
        own = next(iter(outputs.values()))[["gain", "gain_lower", "gain_upper"]]
        outputs = {None: own.set_axis(["mean", "lower", "upper"], axis=1)}
    axes = panels(ax, len(outputs), (6.0, 1.5 + 0.25 * min(top, len(frame))))
    for axis, (output, table) in zip(axes, outputs.items(), strict=True):
        shown = (
            table.sort_values("mean", ascending=False, kind="stable")
            .dropna(subset="mean")
            .head(top)
        )
        position = np.arange(len(shown))
        axis.hlines(position, shown["lower"], shown["upper"], color=BLUE)
        axis.plot(shown["mean"], position, "o", color=BLUE)
        axis.set_yticks(position, [literal(name) for name in shown.index])
        axis.set_ylim(len(shown) - 0.5, -0.5)
        what = "the output" if output is None else literal(output)
        if gains:
            axis.axvline(0, color=GREY, linewidth=1)
            axis.set_xlabel("Gain in log density for each left-out row, with its interval")
        else:
            axis.set_xlim(left=0)
            axis.set_xlabel(f"RMS change in {what} when shuffled, with its interval")
        axis.set_ylabel("Column" if len(table) <= top else f"Column (top {top} of {len(table):,})")
    return unwrapped(axes)


def standing_out(
    importance: pd.DataFrame, signals: pd.DataFrame
) -> tuple[pd.Series, list[pd.Series], pd.Series]:
    """Inclusion probabilities: of all columns, of each signal's, and of others above a half."""
    shares, members = (
        frame.loc[:, frame.columns.get_level_values(-1) == "inclusion"].iloc[:, 0]
        for frame in (importance, signals)
    )
    sets = [own.droplevel(0) for _, own in members.groupby(level=0)]
    held = signals.attrs.get("columns", members.index.droplevel(0))
    return shares, sets, shares[(shares > 0.5) & ~shares.index.isin(held)]


def plot_inclusion(
    importance: pd.DataFrame, signals: pd.DataFrame, *, top: int = 20, ax: Panels | None = None
) -> Axes:
    """Under the sparse prior: the columns of each signal, and any other likely one."""
    shares, sets, alone = standing_out(importance, signals)
    groups = {f"signal {number}": own for number, own in enumerate(sets, start=1)}
    groups |= {"in no signal": alone} if len(alone) else {}
    each, entries = max(1, top // max(1, len(groups))), []
    labels: list[str] = []
    ax = panel(ax, (6.0, 1.5 + 0.25 * max(2, sum(min(each, len(own)) for own in groups.values()))))
    for i, (name, own) in enumerate(groups.items()):
        shown = own.head(each)
        bars = ax.barh(
            len(labels) + np.arange(len(shown)), shown, color=GREY if own is alone else colour(i)
        )
        labels += [literal(label) for label in shown.index]
        entries.append((bars, name + f" ({each} of its {len(own)} columns)" * (len(own) > each)))
    if entries:
        legend(ax, entries, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
    else:
        text = f"No column stands out.\nThe largest probability is {shares.max():.2f}."
        ax.text(0.5, 0.5, text, ha="center", va="center", transform=ax.transAxes)
    ax.set_yticks(range(len(labels)), labels)
    ax.set(xlim=(0, 1), ylim=(max(len(labels), 1) - 0.4, -0.6))
    ax.set(xlabel="Probability of being a strong column", ylabel=f"Column (of {len(shares):,})")
    return ax


def plot_partial_dependence(
    frame: pd.DataFrame, *, ylabel: str = "Average prediction", ax: Axes | None = None
) -> Axes:
    """An estimator's `partial_dependence(column)`: a line and band, or a point for each level.

    Several outputs or classes share the axes. Pass `frame[output]` to draw one of them alone.
    Two numeric columns give a map of the mean, and otherwise each level gets its own curve.
    """
    if frame.index.nlevels == 2:
        return _plot_pair(frame, ylabel, ax)
    outputs = split_outputs(frame)
    ordered = frame.index.dtype.kind in "iufM" and len(frame) > 2

    ax = panel(ax)
    entries = []
    for i, (output, table) in enumerate(outputs.items()):
        mean, lower, upper = (table[part].to_numpy(float) for part in ("mean", "lower", "upper"))
        if ordered:
            x = frame.index.to_numpy(None if frame.index.dtype.kind == "M" else float)
            ax.fill_between(x, lower, upper, color=colour(i), alpha=0.2, linewidth=0)
            (artist,) = ax.plot(x, mean, LINES[i % len(LINES)], color=colour(i))
        else:
            x = np.arange(len(frame)) + 0.5 * ((i + 0.5) / len(outputs) - 0.5)
            ax.vlines(x, lower, upper, color=colour(i))
            (artist,) = ax.plot(x, mean, MARKERS[i % len(MARKERS)], color=colour(i))
        entries.append((artist, literal(output, 24)))
    if "trend" in frame:
        (line,) = ax.plot(x, frame["trend"], "--", color="black", linewidth=1)
        legend(ax, [(artist, "curve"), (line, "trend")])
    if not ordered:
        label_categories(ax, frame.index)
    elif frame.index.dtype.kind == "M":
        ax.tick_params(axis="x", labelrotation=30)
    if frame.attrs.get("ratio"):
        ax.set_yscale("log", base=2)
        mark_ratios(ax.yaxis, frame.to_numpy())
    if frame.attrs.get("residuals"):  # partial residuals: the curve, plus each row's own error
        seen = np.array(frame.attrs["observed"])
        inside, errors = (x.min() <= seen) & (seen <= x.max()), np.array(frame.attrs["residuals"])
        points = seen[inside], (np.interp(seen, x, mean) + errors)[inside]
        ax.scatter(*points, s=8, color=GREY, alpha=0.4, linewidths=0, zorder=0)
    if "observed" in frame.attrs:
        _mark_rows(ax, np.array(frame.attrs["observed"]), frame.index, frame.attrs["axis"])
    if None not in outputs:
        legend(ax, entries, ncols=1 + len(entries) // 8)
    ax.set(xlabel=name_of(frame.index, "Value"), ylabel=textwrap.fill(literal(ylabel, 90), 36))
    return ax


def _mark_rows(ax: Axes, observed: np.ndarray, grid: pd.Index, scale: str) -> None:
    """A tick at the foot of the axes for each row. A log axis that holds 0 is linear near it."""
    if scale != "linear":
        least = observed[observed > 0].min()
        ax.set_xscale(scale, **({"linthresh": least, "linscale": 0.4} if scale == "symlog" else {}))
        ax.xaxis.set_major_formatter("{x:,g}")
    inside = observed[(observed >= grid.min()) & (observed <= grid.max())]
    ax.vlines(inside, 0, 0.04, transform=ax.get_xaxis_transform(), color="black", alpha=0.3, lw=0.8)
    ax.margins(x=0.02, y=0.08)


def _plot_pair(frame: pd.DataFrame, label: str, ax: Axes | None) -> Axes:
    if frame.columns.nlevels > 1:
        raise ValueError("Two columns are drawn for one output at a time. Choose it with `output`.")
    first, second = (frame.index.unique(level) for level in (0, 1))
    if min(len(first), len(second)) > 4 and {first.dtype.kind, second.dtype.kind} <= set("iufM"):
        ax, means = panel(ax), frame["mean"].to_numpy().reshape(len(first), -1)
        shades = ax.contourf(first, second, means.T, 12, cmap="viridis")
        ax.figure.colorbar(shades, ax=ax, label=literal(label, 60))
        ax.set(xlabel=name_of(first, "Value"), ylabel=name_of(second, "Value"))
        return ax
    by = int(len(second) <= len(first))
    curves = {f"{frame.index.names[by]} = {v}": frame.xs(v, level=by) for v in (first, second)[by]}
    return plot_partial_dependence(pd.concat(curves, axis=1), ylabel=label, ax=ax)


def mark_ratios(axis: Axis, ratios: np.ndarray) -> None:
    axis.set_major_formatter("{x:.3g}")
    if max(ratios.max(), 1) < 8 * min(ratios.min(), 1):  # too narrow for the powers of 2
        axis.set_major_locator(MaxNLocator(6))
    elif ratios.max() > 500 * ratios.min():
        axis.set_major_locator(LogLocator(10, numticks=6))


def plot_contrasts(frame: pd.DataFrame, *, xlabel: str = "Change", ax: Axes | None = None) -> Axes:
    """An estimator's `effect`, or one row of `explain`.

    A filled mark's interval misses the line of no effect.
    """
    outputs, none = split_outputs(frame), int(frame.attrs.get("ratio", 0))
    ax, entries = panel(ax, (6.5, 1.2 + 0.3 * len(frame) * len(outputs) ** 0.6)), []
    ax.axvline(none, color=GREY, linewidth=1)
    if none:
        ends = frame.loc[:, frame.columns.get_level_values(-1) != "prob_positive"].to_numpy()
        ax.set_xscale("log", base=2)
        mark_ratios(ax.xaxis, ends)
    for i, (output, table) in enumerate(outputs.items()):
        y = np.arange(len(frame)) + 0.6 * ((i + 0.5) / len(outputs) - 0.5)
        clear = ((table["lower"] > none) | (table["upper"] < none)).to_numpy()
        ax.hlines(y, table["lower"], table["upper"], color=colour(i))
        style: Any = {
            "marker": MARKERS[(i + 1) % len(MARKERS)],
            "linestyle": "",
            "color": colour(i),
        }
        entries.append((ax.plot(table["mean"][clear], y[clear], **style)[0], literal(output, 24)))
        ax.plot(table["mean"][~clear], y[~clear], markerfacecolor="white", **style)
    labels = (", ".join(map(str, row)) if frame.index.nlevels > 1 else row for row in frame.index)
    ax.set_yticks(range(len(frame)), [literal(label) for label in labels])
    names = ", ".join(str(name) for name in frame.index.names if name is not None)
    ax.set(xlabel=literal(xlabel, 90), ylabel=literal(names), ylim=(len(frame) - 0.5, -0.5))
    if None not in outputs:
        legend(ax, entries, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=min(5, len(entries)))
    return ax


def plot_uncertainty(
    frame: pd.DataFrame,
    x: ArrayLike | None = None,
    *,
    ylabel: str = "Variance, or entropy for classes",
    ax: Panels | None = None,
) -> Panels:
    """An estimator's `uncertainty(X)`, as noise with the model's ignorance stacked on top.

    Rows run along the numbers `x`, or else in order of their total. Each output gets a panel.
    """
    outputs = split_outputs(frame)
    along = None if x is None else np.asarray(x, dtype=float).reshape(len(frame))
    axes = panels(ax, len(outputs))
    for axis, (output, table) in zip(axes, outputs.items(), strict=True):
        total, noise = table["total"].to_numpy(float), table["noise"].to_numpy(float)
        order = np.argsort(total if along is None else along, kind="stable")
        position = np.arange(1, len(order) + 1) if along is None else along[order]
        total, noise = total[order], noise[order]
        low = axis.fill_between(position, 0, noise, color=GREY, alpha=0.3, linewidth=0)
        high = axis.fill_between(position, noise, total, color=BLUE, alpha=0.7, linewidth=0)
        (top,) = axis.plot(position, total, "-" if len(order) > 1 else "o", color="black")
        legend(axis, [(top, "total"), (high, "model"), (low, "noise")])
        axis.set_ylim(bottom=0)
        if along is None:
            axis.xaxis.set_major_locator(MaxNLocator(integer=True))
        axis.set_xlabel("Rows in order of uncertainty" if x is None else name_of(x, "x"))
        axis.set_ylabel(literal(ylabel, 60))
        if output is not None:
            axis.set_title(literal(output))
    return unwrapped(axes)


def first_outputs(frame: pd.DataFrame, most: int) -> pd.DataFrame:
    """The frame, cut to its first outputs if it has several."""
    return frame if frame.columns.nlevels == 1 else frame[list(split_outputs(frame))[:most]]


def plot_means(means: pd.DataFrame, *, ylabel: str, joined: bool, ax: Axes | None = None) -> Axes:
    """`mean`, `lower` and `upper` by a column's values, or by (value, visit), perhaps `joined`."""
    axis, by_visit = panel(ax), means.index.nlevels > 1
    across = means.index.unique(level=-1)
    lines = list(means.groupby(level=0, sort=False)) if by_visit else [(None, means)]
    entries = []
    for number, (value, own) in enumerate(lines):
        shift = 0.3 * (number - (len(lines) - 1) / 2) / len(lines)
        x = across.get_indexer(own.index.get_level_values(-1)) + shift
        axis.vlines(x, own["lower"], own["upper"], color=colour(number))
        (line,) = axis.plot(x, own["mean"], "o-" if joined else "o", color=colour(number))
        entries.append((line, literal(value)))
    label_categories(axis, across)
    axis.set(xlabel=name_of(across, ""), ylabel=literal(ylabel, 50))
    if by_visit:
        legend(axis, entries, title=literal(means.index.names[0]))
    return axis
