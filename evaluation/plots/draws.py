"""Chains and simulated data. ArviZ does the drawing, on axes that the caller may supply."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from bayesmlp.evaluation.plots.canvas import (
    BLUE,
    GREY,
    Panels,
    colour,
    label_categories,
    legend,
    literal,
    name_of,
    panels,
    unwrapped,
)

SIMULATIONS = 40


def scalar_chains(draws: xr.DataTree, most: int | None = None) -> dict[str, np.ndarray]:
    """The (chain, draw) array of each scalar in the posterior, by name, or of the first `most`.

    Variables take turns, so that a long vector does not crowd out the others.
    """
    found = []
    for name, variable in draws["posterior"].data_vars.items():
        values = variable.transpose("chain", "draw", ...)
        labels = [values[dim].to_numpy() for dim in values.dims[2:]]
        for turn, index in zip(
            range(most or values.size), np.ndindex(values.shape[2:]), strict=False
        ):
            where = ", ".join(str(axis[i]) for axis, i in zip(labels, index, strict=True))
            title = f"{name}[{where}]" if where else str(name)
            found.append((turn, title, values.to_numpy()[:, :, *index]))
    found.sort(key=lambda entry: entry[0])
    return {title: values for _, title, values in found[:most]}


def plot_trace(draws: xr.DataTree, *, most: int = 4, ax: Panels | None = None) -> Panels:
    """Each chain's path in its own colour, for the first `most` quantities of a posterior."""
    import arviz as az

    axes = _plot_chains(az.plot_trace, draws, most, ax, ("Kept draw", "Value"))
    return unwrapped(axes)


def plot_rank(draws: xr.DataTree, *, most: int = 4, ax: Panels | None = None) -> Panels:
    """How far each chain's ranks are from uniform. Dots mark chains that clearly differ."""
    import arviz as az

    def draw(tree: xr.DataTree, *, visuals: dict[str, Any], **options: Any) -> None:
        # The test assumes independent draws: unthinned, it would mark healthy chains.
        values = tree["posterior"]["y"].to_numpy()
        step = np.nan_to_num(np.ceil(values.size / az.ess(values)))
        thinned = tree.isel(draw=slice(None, None, max(1, int(min(step, values.shape[1] / 25)))))
        az.plot_rank(thinned, visuals=visuals | {"remove_axis": False}, **options)

    if draws["posterior"].sizes["chain"] < 2:
        raise ValueError("A rank plot compares chains, so it needs at least two.")
    return unwrapped(_plot_chains(draw, draws, most, ax, ("Fractional rank", "ECDF − uniform")))


def plot_acf(
    draws: xr.DataTree, *, most: int = 4, max_lag: int = 40, ax: Panels | None = None
) -> Panels:
    """Each chain's autocorrelation. The grey band is where that of independent draws stays."""
    import arviz as az

    length = draws["posterior"].sizes["draw"]

    def draw(tree: xr.DataTree, *, visuals: dict[str, Any], **options: Any) -> None:
        # ArviZ's band goes by the number of lags, where it should go by the number of draws.
        visuals = visuals | {"credible_interval": False}
        az.plot_autocorr(tree, max_lag=min(max_lag, length), visuals=visuals, **options)

    axes = _plot_chains(draw, draws, most, ax, ("Lag, in kept draws", "Autocorrelation"))
    for axis in axes:
        axis.axhspan(-1.96 / length**0.5, 1.96 / length**0.5, color=GREY, alpha=0.2, linewidth=0)
    return unwrapped(axes)


def plot_agreement(means: xr.DataArray, *, xlabel: str, ax: Axes | None = None) -> Axes:
    """How far each chain's prediction lies from that of all, given draws of (chain, draw, row)."""
    (axis,), pooled = panels(ax, 1), means.mean(["chain", "draw"])
    lower, upper = (means - pooled).quantile([0.05, 0.95], ["chain", "draw"])
    bars = axis.vlines(pooled, lower, upper, color=GREY, alpha=0.35, linewidth=2)
    for chain, own in enumerate(means.mean("draw") - pooled):
        (dots,) = axis.plot(pooled, own, ".", color=colour(chain), markersize=3.5)
    axis.set(xlabel=xlabel, ylabel="A chain's departure from it")
    entries = [(dots, "a chain's prediction"), (bars, "90% interval of the mean")]
    legend(axis, entries, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    return axis


@contextmanager
def _quietly() -> Iterator[None]:
    """Silence what a user cannot act on, such as the zero variance of a stuck chain."""
    with warnings.catch_warnings(), np.errstate(invalid="ignore", divide="ignore"):
        warnings.filterwarnings("ignore", category=FutureWarning, module="arviz")
        warnings.filterwarnings("ignore", ".*binary", UserWarning)
        yield


def _collection(ax: Axes, data: xr.Dataset, **aesthetics: Any) -> Any:
    """An ArviZ collection of one panel, the given one, for the variable `y`."""
    import arviz as az

    layout = {
        "/": xr.Dataset({"figure": np.array(ax.figure, dtype=object)}),
        "plot": xr.Dataset({"y": np.array(ax, dtype=object)}),
    }
    return az.PlotCollection(
        data, xr.DataTree.from_dict(layout), backend="matplotlib", **aesthetics
    )


def _plot_chains(
    draw: Callable[..., Any],
    draws: xr.DataTree,
    most: int,
    ax: Panels | None,
    labels: tuple[str, str],
) -> np.ndarray:
    chains, length = (draws["posterior"].sizes[dim] for dim in ("chain", "draw"))
    if length < 4:
        raise ValueError(f"This plot needs at least 4 draws a chain, and there are {length}.")
    quantities = scalar_chains(draws, most)
    colours = [colour(chain) for chain in range(chains)]
    axes = panels(ax, len(quantities))
    for axis, (title, values) in zip(axes, quantities.items(), strict=True):
        data = xr.Dataset(
            {"y": (("chain", "draw"), values)}, {"chain": range(chains), "draw": range(length)}
        )
        by_chain = {"color": ["chain"], "overlay": ["chain"]}
        with _quietly():
            draw(
                xr.DataTree.from_dict({"posterior": data}),
                plot_collection=_collection(axis, data, aes=by_chain, color=colours),
                visuals={"title": False, "xlabel": False},
            )
        for line in axis.lines:
            line.set(linewidth=0.9, alpha=0.8)
        axis.set(xlabel=labels[0], ylabel=labels[1])
        axis.set_title(literal(title), fontsize="medium")
    return axes


def plot_posterior_predictive(
    draws: xr.DataArray, y: ArrayLike, *, classes: ArrayLike | None = None, ax: Panels | None = None
) -> Panels:
    """The observed target beside targets simulated from the posterior, for the same rows.

    `draws` is (chain, draw, row[, output]). Numbers are compared by their cumulative
    distributions, with a panel for each output, and labels by the share of each class. Give
    `classes` where labels could be taken for numbers.
    """
    return _plot_simulated(draws, y, classes, ax, "posterior")


def plot_prior_predictive(
    draws: xr.DataArray, y: ArrayLike, *, classes: ArrayLike | None = None, ax: Panels | None = None
) -> Panels:
    """As `plot_posterior_predictive`, for targets simulated from the prior."""
    return _plot_simulated(draws, y, classes, ax, "prior")


def _plot_simulated(
    draws: xr.DataArray, y: ArrayLike, classes: ArrayLike | None, ax: Panels | None, source: str
) -> Panels:
    draws = draws.transpose("chain", "draw", ...)
    simulated = draws.to_numpy().reshape(-1, draws.shape[2], *(draws.shape[3:] or [1]))
    observed = np.asarray(y).reshape(simulated.shape[1:])
    if isinstance(y, pd.DataFrame):
        names = [literal(name) for name in y.columns]
    elif draws.ndim == 4:
        names = [literal(name) for name in draws[draws.dims[3]].to_numpy()]
    else:
        names = [name_of(y, "y")]
    if classes is None and simulated.dtype.kind != "f":
        values = pd.Index(np.append(observed.astype(object), pd.unique(simulated.ravel()))).unique()
        if simulated.dtype.kind not in "iu" or len(values) <= 10:
            classes = values.sort_values()

    axes = panels(ax, len(names))
    label = f"simulated from the {source}"
    for output, (axis, name) in enumerate(zip(axes, names, strict=True)):
        if classes is None:
            with _quietly():
                _compare_distributions(axis, simulated[..., output], observed[:, output], label)
        else:
            _compare_shares(axis, simulated[..., output], observed[:, output], classes, label)
        axis.set_xlabel(name)
    return unwrapped(axes)


def _compare_distributions(
    ax: Axes, simulated: np.ndarray, observed: np.ndarray, label: str
) -> None:
    import arviz as az

    observed = observed.astype(float)
    chosen = np.unique(np.linspace(0, len(simulated) - 1, SIMULATIONS).astype(int))
    # A prior can reach so far that the data would shrink to a line: cut the picture off.
    reach = 2 * (np.ptp(observed) or abs(observed[0]) or 1.0)
    left, right = observed.min() - reach, observed.max() + reach
    shown = np.clip(simulated[chosen].astype(float), left - reach / 20, right + reach / 20)
    data = xr.Dataset({"y": (("draw", "row"), shown)}, {"draw": range(len(shown))})
    tree = xr.DataTree.from_dict(
        {"posterior_predictive": data, "observed_data": xr.Dataset({"y": ("row", observed)})}
    )
    az.plot_ppc_dist(
        tree,
        kind="ecdf",
        sample_dims=["draw"],
        num_samples=len(shown),
        plot_collection=_collection(
            ax, data.stack(sample=["draw"]), aes={"overlay_ppc": ["sample"]}
        ),
        visuals={
            "predictive_dist": {"color": BLUE, "alpha": 0.25, "width": 0.8},
            "observed_dist": {"color": "black", "width": 2},
            "title": False,
            "remove_axis": False,
        },
    )
    # ArviZ leaves out the first step up, which for a constant target is the only one.
    ax.vlines(observed.min(), 0, np.mean(observed == observed.min()), color="black", linewidth=2)
    ax.set_xlim(max(left, ax.get_xlim()[0]), min(right, ax.get_xlim()[1]))
    ax.set_ylabel("Share of rows at or below")
    ax.xaxis.set_major_locator(MaxNLocator(6))
    entries = [(Line2D([], [], color="black"), "observed"), (Line2D([], [], color=BLUE), label)]
    legend(ax, entries, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)


def _compare_shares(
    ax: Axes, simulated: np.ndarray, observed: np.ndarray, classes: ArrayLike, label: str
) -> None:
    labels = list(np.asarray(classes, dtype=object))
    labels = labels[len(labels) == 2 :]  # of two classes, the second tells all
    position = np.arange(len(labels))
    simulated = simulated[:: max(1, len(simulated) // 500)]
    shares = np.array([(simulated == each).mean(axis=1) for each in labels])
    lower, middle, upper = np.quantile(shares, [0.05, 0.5, 0.95], axis=1)
    bars = ax.vlines(position, lower, upper, color=BLUE, alpha=0.35, linewidth=8)
    ax.plot(position, middle, "_", color=BLUE, markersize=14)
    (dots,) = ax.plot(position, [np.mean(observed == each) for each in labels], "o", color="black")
    label_categories(ax, labels)
    ax.set_ylim(bottom=0)
    ax.set_ylabel("Share of rows")
    entries = [(dots, "observed"), (bars, f"{label} (90%)")]
    legend(ax, entries, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
