"""Predictions against what was observed, and models against one another."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from scipy import stats
from sklearn.metrics import auc, roc_curve

from bayesmlp.evaluation.arguments import check_order, unmasked
from bayesmlp.evaluation.metrics import confusion_matrix, encode_labels
from bayesmlp.evaluation.plots.canvas import (
    BLUE,
    GREY,
    LINES,
    MARKERS,
    VERMILION,
    colour,
    label_categories,
    legend,
    literal,
    name_of,
    panel,
)

MOST_CURVES = 10
MOST_INTERVALS = 120


def plot_residuals(
    y: ArrayLike,
    predictions: ArrayLike | Mapping[str, ArrayLike],
    *,
    against: Literal["row", "prediction"] = "row",
    ax: Axes | None = None,
) -> Axes:
    """Observed minus predicted, for one output: the paper's Figure 5.

    `predictions` is (n,), or a dict of such by model. The first model gets squares, and the
    second circles.
    """
    if against not in ("row", "prediction"):
        raise ValueError(f"against is {against!r}. Use 'row' or 'prediction'.")
    observed, target = np.asarray(unmasked(y), dtype=float).ravel(), name_of(y, "y")
    models = predictions if isinstance(predictions, Mapping) else {"": predictions}
    for mean in models.values():
        check_order(y=y, predictions=mean)
    means = {name: np.reshape(mean, observed.shape) for name, mean in models.items()}
    size, alpha = (6, 1.0) if len(observed) <= 100 else (3, 0.5)

    ax = panel(ax)
    ax.axhline(0, color=GREY, linewidth=1)
    entries = []
    for i, (name, mean) in enumerate(means.items()):
        x = np.arange(1, len(mean) + 1) if against == "row" else mean
        (points,) = ax.plot(x, observed - mean, MARKERS[i % len(MARKERS)], color=colour(i))
        points.set(markersize=size, alpha=alpha, fillstyle="none" if i else "full")
        entries.append((points, literal(name)))
    if isinstance(predictions, Mapping):
        legend(ax, entries)
    if against == "row":
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set_xlabel("Row" if against == "row" else f"Predicted {target}")
    ax.set_ylabel(f"Residual of {target}\n(observed − predicted)")
    return ax


def plot_residuals_in_time(residuals: pd.Series, *, ax: Axes | None = None) -> Axes:
    """Residuals along the dates of their index, with a running mean."""
    ax, residuals = panel(ax), residuals[residuals.index.notna()].sort_index()
    window = max(3, len(residuals) // 12)
    ax.axhline(0, color=GREY, linewidth=1)
    (points,) = ax.plot(residuals, "o", color=BLUE, markersize=3, alpha=0.6)
    (line,) = ax.plot(residuals.rolling(window, center=True).mean(), color=VERMILION)
    legend(ax, [(points, "rows"), (line, f"mean of {window} rows")])
    ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    ax.set_xlabel(name_of(residuals.index, "Date"))
    ax.set_ylabel(f"Residual of {name_of(residuals, 'y')}\n(observed − predicted)")
    return ax


def plot_intervals(
    y: ArrayLike, mean: ArrayLike, interval: ArrayLike, *, prob: float = 0.9, ax: Axes | None = None
) -> Axes:
    """Each row's interval, (n, 2), and its observed value, in the order of the predictions.

    Of many rows, 120 evenly spaced ones are drawn. `prob` is only for the legend.
    """
    check_order(y=y, mean=mean, interval=interval)
    observed = np.asarray(unmasked(y), dtype=float).ravel()
    n = len(observed)
    centre, (lower, upper) = np.reshape(mean, n), np.reshape(interval, (n, 2)).T
    rank = np.unique(np.linspace(0, n - 1, MOST_INTERVALS).round().astype(int))
    rows = np.argsort(centre, kind="stable")[rank]
    observed, centre, lower, upper, x = (
        *(v[rows] for v in (observed, centre, lower, upper)),
        rank + 1,
    )
    inside = (lower <= observed) & (observed <= upper)

    ax = panel(ax)
    bars = ax.vlines(x, lower, upper, color=BLUE, alpha=0.35, linewidth=2)
    (means,) = ax.plot(x, centre, "_", color=BLUE)
    (hits,) = ax.plot(x[inside], observed[inside], "o", color="black", markersize=3)
    (misses,) = ax.plot(x[~inside], observed[~inside], "x", color=VERMILION)
    labels = [f"{prob:.0%} interval", "prediction", "observed, inside", "observed, outside"]
    legend(ax, zip([bars, means, hits, misses], labels, strict=True))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    shown = "" if len(rows) == n else f" ({len(rows)} of {n:,} shown)"
    ax.set(xlabel=f"Rows in order of prediction{shown}", ylabel=name_of(y, "y"))
    return ax


def plot_roc(y: ArrayLike, proba: ArrayLike, classes: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """The ROC curve of each class against the rest: the paper's Figure 6.

    The first class is solid, the second dotted and the third dashed. Of many classes, the ten
    most common are drawn, and of two the second.
    """
    codes, probabilities, labels = encode_labels(y, proba, classes)
    counts = np.bincount(codes, minlength=len(labels))

    ax = panel(ax, (4.6, 4.4))
    (chance,) = ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.8)
    entries = []
    drawn = np.sort(np.argsort(-counts, kind="stable")[:MOST_CURVES])
    for i, code in enumerate(drawn[len(labels) == 2 :]):
        if 0 < counts[code] < len(codes):
            false, true, _ = roc_curve(codes == code, probabilities[:, code])
            note = f"AUC {auc(false, true):.2f}"
        else:
            false, true, note = [], [], "no other rows" if counts[code] else "no rows"
        (curve,) = ax.plot(false, true, LINES[i % len(LINES)], color=colour(i), linewidth=2)
        entries.append((curve, f"{literal(labels[code], 24)} ({note})"))
    legend(ax, [*entries, (chance, "chance")], loc="lower right")
    ax.set(
        xlabel="False positive rate (1 − specificity)", ylabel="True positive rate (sensitivity)"
    )
    return ax


def plot_calibration(
    y: ArrayLike, proba: ArrayLike, classes: ArrayLike, *, prob: float = 0.9, ax: Axes | None = None
) -> Axes:
    """How often a class occurs against the probability given to it, with Wilson intervals.

    With two classes this is the second one. With more, all classes are pooled.
    """
    codes, probabilities, labels = encode_labels(y, proba, classes)
    occurred = codes[:, None] == np.arange(len(labels))
    which = "a class"
    if len(labels) == 2:
        probabilities, occurred, which = probabilities[:, 1], occurred[:, 1], literal(labels[1], 24)
    given, occurred = probabilities.ravel(), occurred.ravel()
    count = int(np.clip(np.sqrt(len(codes)), 3, 10))
    bins = np.minimum((given * count).astype(int), count - 1)
    points = []
    for members in (bins == number for number in np.unique(bins)):
        test = stats.binomtest(int(occurred[members].sum()), int(members.sum()))
        points.append((given[members].mean(), test.statistic, *test.proportion_ci(prob, "wilson")))
    return draw_calibration(np.array(points), which, prob, ax)


def draw_calibration(points: np.ndarray, event: str, prob: float, ax: Axes | None) -> Axes:
    """Each row of `points` is a predicted probability, the observed share, and its interval."""
    ax, (x, share, lower, upper) = panel(ax, (4.6, 4.4)), points.T
    (diagonal,) = ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.8)
    bars = ax.vlines(x, lower, upper, color=BLUE, alpha=0.35, linewidth=3)
    (dots,) = ax.plot(x, share, "o", color=BLUE)
    legend(
        ax,
        [
            (dots, "observed"),
            (bars, f"{100 * prob:g}% interval"),
            (diagonal, "perfect calibration"),
        ],
    )
    ax.set(
        xlabel=f"Predicted probability of\n{event}", ylabel="Share of cases in which it occurred"
    )
    return ax


def plot_confusion(
    y: ArrayLike, proba: ArrayLike, classes: ArrayLike, *, ax: Axes | None = None
) -> Axes:
    """The confusion matrix: counts of rows, shaded by their share of the observed class."""
    table = confusion_matrix(y, proba, classes)
    counts, k = table.to_numpy(), len(table)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)

    ax = panel(ax, (4.6, 4.4))
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    if k <= 12:
        for (row, column), count in np.ndenumerate(counts):
            ink = "white" if shares[row, column] > 0.6 else "black"
            ax.text(column, row, str(count), color=ink, ha="center", va="center")
    label_categories(ax, table.columns)
    ax.set_yticks(ax.get_xticks(), [text.get_text() for text in ax.get_xticklabels()])
    target = name_of(y, "class")
    ax.set(xlabel=f"Predicted {target}", ylabel=f"Observed {target}")
    return ax


def plot_comparison(differences: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Paired differences in one metric with their 95% intervals, from `paired_differences`."""
    if differences["metric"].nunique() != 1:
        raise ValueError("Plot the differences in one metric at a time.")
    position, clear = np.arange(len(differences)), differences["clear"].to_numpy(dtype=bool)

    ax = panel(ax, (7.5, 1.4 + 0.32 * len(differences)))
    ax.axvline(0, color=GREY, linewidth=1)
    entries: list[tuple[Artist | tuple, str]] = []
    for chosen, shade, marker, label in [
        (clear, BLUE, "s", "clear difference"),
        (~clear, GREY, "o", "no clear difference"),
    ]:
        rows = differences[chosen]
        ax.hlines(position[chosen], rows["lower"], rows["upper"], color=shade)
        entries.append(
            (ax.plot(rows["difference"], position[chosen], marker, color=shade)[0], label)
        )
    pairs = zip(differences["model"], differences["against"], strict=True)
    ax.set_yticks(position, [f"{literal(a, 24)} − {literal(b)}" for a, b in pairs])
    ax.set_ylim(len(differences) - 0.5, -0.5)
    ax.set_xlabel(f"Difference in {literal(differences['metric'].iloc[0])}, with its 95% interval")
    ax.set_ylabel("Models")
    legend(ax, entries, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    return ax
