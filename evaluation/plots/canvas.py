"""The colours, panels and labels that all plots share."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's palette, which stays distinct under colour blindness, without its yellow.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, VERMILION = COLOURS[:2]
GREY = "#767676"
# The first of each are those of the paper's Figures 5 and 6.
MARKERS = ("s", "o", "^", "D", "v")
LINES = ("-", ":", "--", "-.")

Panels = Axes | np.ndarray


def colour(i: int) -> str:
    return COLOURS[i % len(COLOURS)]


def literal(name: object, width: int = 40) -> str:
    """A user's name as plain text of bounded length: Matplotlib would read `$x$` as a formula."""
    text = " ".join(str(name).split())
    if len(text) > width:
        text = f"{text[: width // 2]}…{text[1 - width // 2 :]}"
    return text.replace("$", r"\$")


def name_of(values: object, default: str) -> str:
    """The name of a Series or an Index, fit to be drawn."""
    name = getattr(values, "name", None)
    return default if name is None else literal(name)


def new_panels(
    count: int = 1,
    *,
    columns: int = 2,
    size: tuple[float, float] | None = None,
    make_figure: Callable[..., Figure] = Figure,
) -> np.ndarray:
    """`count` axes of `size` inches each, by default on a figure that pyplot does not know of."""
    width, height = size or ((6.0, 4.0) if count == 1 else (4.6, 3.0))
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = make_figure(figsize=(width * columns, height * rows), layout="constrained")
    axes = np.array([figure.add_subplot(rows, columns, i + 1) for i in range(count)])
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
    return axes


def panels(ax: Panels | None, count: int, size: tuple[float, float] | None = None) -> np.ndarray:
    """The user's axes as a flat array, or new ones that a notebook will show."""
    if ax is None:
        from matplotlib import pyplot

        return new_panels(count, size=size, make_figure=pyplot.figure)
    axes = np.asarray(ax, dtype=object).ravel()
    if len(axes) != count:
        raise ValueError(f"This plot has {count} panels, but ax holds {len(axes)} axes.")
    return axes


def panel(ax: Panels | None, size: tuple[float, float] | None = None) -> Axes:
    return panels(ax, 1, size)[0]


def unwrapped(axes: np.ndarray) -> Panels:
    return axes[0] if len(axes) == 1 else axes


def legend(ax: Axes, entries: Iterable[tuple[Artist | tuple, str]], **options: Any) -> None:
    """A legend from (artist, label) pairs, which keeps labels that start with an underscore."""
    artists, labels = zip(*entries, strict=True)
    options.setdefault("loc", "best")
    ax.legend(artists, labels, fontsize="small", edgecolor="0.8", **options)


def label_categories(ax: Axes, labels: Iterable[object]) -> None:
    """Name the positions 0, 1, ... of the x axis, slanted if the names would collide."""
    texts = [literal(label, 20) for label in labels]
    step = -(-len(texts) // 25)
    ax.set_xticks(range(0, len(texts), step), texts[::step])
    if len(texts) * max(map(len, texts)) > 36:
        for text in ax.get_xticklabels():
            text.set(rotation=40, horizontalalignment="right", rotation_mode="anchor")
    ax.set_xlim(-0.5, len(texts) - 0.5)
