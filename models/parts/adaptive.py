"""The default prior of a finite network: a line, plus a curve for each column, plus the network.

    f(x) = x·β + Σⱼ gⱼ(xⱼ) + network(x)

Every weight is one of the model file's own, multiplied by half-Normal scales that the sampler
learns: one for each of the three parts, and for each column its `relevance` and its `curvature`. So
the rows decide which columns matter, and whether they act in lines, along curves, or together.
"""

from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import LogExpM1
from pytensor.tensor import TensorVariable as Tensor
from scipy import linalg

from bayesmlp.models.fitting.building import derived
from bayesmlp.models.fitting.graphs import value_of
from bayesmlp.models.fitting.parts import Arrays, Names, Part
from bayesmlp.models.parts.network import Network, Weights, layer_widths


def adaptive(network: Network, weights: Weights, tau: Tensor) -> Tensor:
    """f(x). Without hidden layers it is the line alone."""
    X, outputs, sizes = network.inputs, network.outputs, layer_widths(network.hidden_layer_sizes)
    table = value_of(X)
    columns, last = table.shape[1], len(sizes) + 1

    def scaled(name: str, scales: Tensor, count: int) -> Tensor:
        return (weights(name, (count, *outputs)).T * scales).T

    relevance = learned_scale("relevance", shape=columns)
    line, intercept = (
        network.scale("line") * learned_scale("line_scale"),
        network.scale("intercept"),
    )
    name = str(derived("line", lambda: {"name": np.array("line_raw")})["name"])
    f = pt.dot(X, scaled(name, line * relevance / columns**0.5, columns))
    if not sizes:
        return f + intercept * weights("b1", outputs)

    if curves := derived(Curves.name, partial(column_curves, table)):
        # Not pt.clip, which PyTensor evaluates one element at a time.
        ramps = (X[:, curves["columns"]] - curves["starts"]) / curves["widths"]
        ramps = pt.minimum(pt.maximum(ramps, 0), 1) - curves["centres"]
        basis, membership, sds = pt.dot(ramps, curves["mixes"]), curves["membership"], curves["sds"]
        count = membership.shape[1]
        scales = pt.dot(membership, learned_scale("curvature", shape=count)) * sds / count**0.5
        scales = network.scale("curves") * learned_scale("curve_scale") * scales
        f += pt.dot(basis, scaled("curves", scales, len(sds)))

    def layers(name: str, shape: tuple[int, ...]) -> Tensor:
        if name == "W1":
            return weights(name, shape) * (1.25 * relevance[:, None])
        if name == f"W{last}":
            return weights(name, shape) * (
                network.scale("network") * learned_scale("network_scale")
            )
        return weights(name, shape) * (intercept if name == f"b{last}" else 1)

    return f + network(layers)


class Curves(Part):
    """The arrays of `column_curves`."""

    name = "curves"

    def labels(self, names: Names) -> dict[str, list[str]]:
        places = np.unique(self.arrays.get("columns", [])).astype(int)
        return {"curvature": [names.network_inputs[place] for place in places]}


class Softplus(LogExpM1):
    """PyMC's transform, under a name without underscores, which PyMC itself cannot take apart."""

    name = "softplus"


def learned_scale(name: str, sd: float = 1.0, **shape: int) -> Tensor:
    """Half-Normal, and sampled through softplus.

    Sampled as a log, a scale's effect would grow exponentially, and force tiny steps on a chain.
    """
    return pm.HalfNormal(name, sd, default_transform=Softplus(), **shape)


def column_curves(
    table: np.ndarray, quantiles: int = 13, shapes_a_column: int = 6, most_shapes: int = 64
) -> Arrays:
    """Shapes that each bend along one column, or nothing if the table allows none.

    A curve is a random walk over a column's quantiles, joined by straight lines, less its linear
    trend and flat beyond the training rows. Its leading principal components are the shapes. Each
    is a mix of ramps, which rise from 0 to 1 between two quantiles of one column.
    """
    knots = {}
    for column, x in enumerate(table.T):
        at = np.unique(np.quantile(x, np.linspace(0, 1, quantiles), method="nearest"))
        if len(at) > 2 and np.diff(at).min() > 1e-9:
            knots[column] = at
    each = min(shapes_a_column, most_shapes // max(1, len(knots)), len(table) // 20)
    if not (knots and each):
        return {}
    mixes, sds, centres = [], [], []
    for column, at in knots.items():
        ramps = np.clip((table[:, [column]] - at[:-1]) / np.diff(at), 0, 1)
        centres.append(ramps.mean(axis=0))
        ramps -= centres[-1]
        line = ramps @ np.diff(at)
        detrend = np.eye(len(at) - 1) - np.outer(np.diff(at), line @ ramps / (line @ line))
        _, sd, axes = linalg.svd(ramps @ detrend / np.sqrt(len(table)), full_matrices=False)
        count = min(each, len(at) - 2)
        mixes.append(detrend @ axes[:count].T / sd[:count])
        sds.append(sd[:count] / np.linalg.norm(sd[:count]))
    return {
        "columns": np.concatenate([np.full(len(at) - 1, column) for column, at in knots.items()]),
        "starts": np.concatenate([at[:-1] for at in knots.values()]),
        "widths": np.concatenate([np.diff(at) for at in knots.values()]),
        "centres": np.concatenate(centres),
        "mixes": linalg.block_diag(*mixes),
        "membership": linalg.block_diag(*(np.ones((len(sd), 1)) for sd in sds)),
        "sds": np.concatenate(sds),
    }
