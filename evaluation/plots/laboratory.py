"""A dose-response curve, and a response surface."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesmlp.evaluation.plots.canvas import (
    BLUE,
    MARKERS,
    VERMILION,
    colour,
    legend,
    literal,
    name_of,
    panel,
)


def plot_dose_response(
    curves: Mapping[str, pd.DataFrame],
    points: Sequence[pd.Series | None],
    doses: np.ndarray,
    *,
    axis: str,
    label: str,
    findings: Mapping[str, Sequence[str]] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Each subgroup's curve with its band, its `points`, and its `doses` (responses, 3).

    The title gives the first few of the subgroups' `findings`.
    """
    ax, entries = panel(ax), []
    for i, ((name, curve), seen, found) in enumerate(
        zip(curves.items(), points, doses, strict=True)
    ):
        x = curve.index.to_numpy()
        ax.fill_between(x, curve["lower"], curve["upper"], color=colour(i), alpha=0.18, linewidth=0)
        entries.append((ax.plot(x, curve["mean"], color=colour(i))[0], literal(name, 30)))
        if seen is not None:
            inside = seen[(seen.index >= x[0]) & (seen.index <= x[-1])] if len(x) else seen
            ax.plot(inside, MARKERS[(i + 1) % len(MARKERS)], color=colour(i), ms=3.5, alpha=0.6)
        for median, lower, upper in found[~np.isnan(found[:, 0])]:
            height = np.interp(median, x, curve["mean"])
            ends = np.where(np.isnan([lower, upper]), x[[0, -1]], [lower, upper])
            ax.plot(ends, [height, height], color="black")
            mark = ax.plot(median, height, "o", color="black", markerfacecolor="white", zorder=3)
            ax.axvline(median, color=colour(i), linestyle=":", linewidth=1)
    entries = entries if len(entries) > 1 else [(entries[0][0], "curve, with its band")]
    if not np.isnan(doses[..., 0]).all():
        entries.append((mark[0], "the dose, with its interval"))
    legend(ax, entries, ncols=1 + len(entries) // 8)
    _set_scale(ax, "x", axis, *(own.index.to_numpy() for own in curves.values() if len(own)))
    lines = [
        f"{name}: " * bool(name) + text for name, own in (findings or {}).items() for text in own
    ]
    ax.set_title("\n".join(literal(line, 90) for line in lines[:4]), loc="left", fontsize="small")
    ax.set(xlabel=name_of(curve.index, "Dose"), ylabel=_title(label))
    return ax


def plot_surface(
    surface: pd.DataFrame,
    axes: Sequence[str],
    runs: pd.DataFrame,
    best: pd.DataFrame,
    rivals: pd.DataFrame,
    label: str,
    giving_way: Sequence = (),
    suggested: pd.DataFrame | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The mean over one or two columns, with the `best` setting and each draw's own best."""
    ax, names = panel(ax, (6.4, 5.2)), list(surface.index.names)
    grids = [surface.index.unique(level).to_numpy(float) for level in range(len(names))]
    if len(names) == 2:
        means = surface["mean"].to_numpy().reshape(len(grids[0]), -1)
        ax.figure.colorbar(ax.contourf(*grids, means.T, 14, cmap="cividis"), label=_title(label))
        ax.set_ylabel(literal(names[1]))
    else:
        ax.fill_between(grids[0], surface["lower"], surface["upper"], color=BLUE, alpha=0.2, lw=0)
        ax.plot(*grids, surface["mean"], color=BLUE)
        ax.set_ylabel(_title(label))

    def mark(table: pd.DataFrame, marker: str, size: float, fill: str, edge: float = 0.7) -> object:
        x, *y = table[names].to_numpy(float).T
        y = y or [np.interp(x, grids[0], surface["mean"])]
        inside = (x >= grids[0][0]) & (x <= grids[0][-1])
        inside &= (y[0] >= grids[1][0]) & (y[0] <= grids[1][-1]) if grids[1:] else True
        style: dict = {"edgecolors": "black", "linewidths": edge, "alpha": 1 if edge else 0.45}
        return ax.scatter(
            x[inside], y[0][inside], size, fill, marker=marker, clip_on=False, **style
        )

    entries: list = [
        (mark(rivals[:300], "o", 9, VERMILION, edge=0), "where the optimum may be"),
        (mark(runs, "o", 26, "white"), "runs"),
        (mark(best, "*", 240, VERMILION), "best setting"),
    ]
    if suggested is not None:
        entries.append((mark(suggested, "D", 50, colour(2)), "next runs"))
    for which, scale, grid in zip("xy", axes, grids, strict=False):
        _set_scale(ax, which, scale, grid)
    legend(ax, entries, loc="lower center", bbox_to_anchor=(0.5, 1.02), ncols=2)
    moving = {*names, *giving_way}
    held = [f"{name} = {own[0]}" for name, own in best.items() if name not in moving]
    clauses = [f"at {literal(', '.join(held), 70)}"] * bool(held)
    clauses += [f"the rest is {literal(', '.join(map(str, giving_way)), 50)}"] * bool(giving_way)
    ax.set_xlabel(literal(names[0]) + f"\n({'; '.join(clauses)})" * bool(clauses))
    return ax


def _title(label: str) -> str:
    return literal(label.removeprefix("the "), 60)


def _set_scale(ax: Axes, which: str, scale: str, *grids: np.ndarray) -> None:
    """A log axis that holds 0 is linear near it, as the grids are."""
    if scale == "linear":
        return
    if scale == "symlog":
        bend = 10 ** np.floor(np.log10(min(map(_first_uneven, grids))) + 1e-9)  # so at a tick
        getattr(ax, f"set_{which}scale")(scale, linthresh=bend, linscale=0.5)
        getattr(ax, f"set_{which}lim")(-0.2 * bend, 1.2 * max(grid[-1] for grid in grids))
    else:
        getattr(ax, f"set_{which}scale")(scale)
    getattr(ax, f"{which}axis").set_major_formatter("{x:,g}")


def _first_uneven(grid: np.ndarray) -> float:
    """Where the steps start to grow, or else the first value that is not 0."""
    steps = np.diff(grid)
    place = np.argmax(~np.isclose(steps, steps[0], rtol=0.02, atol=0))
    return grid[place] or grid[1]
