"""The curves of the adaptive network, each of which bends along one column."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor
from scipy import linalg

from bayesmlp.models.fitting.building import derived
from bayesmlp.models.fitting.graphs import value_of
from bayesmlp.models.fitting.parts import Names, Part


@dataclass(frozen=True)
class Ramps:
    """Each ramp's input, start, width and mean. A shape is one of their `mixes`.

    `membership` is (shapes, curved columns), and `sds` has each shape's share of its column.
    """

    columns: np.ndarray
    starts: np.ndarray
    widths: np.ndarray
    centres: np.ndarray
    mixes: np.ndarray
    membership: np.ndarray
    sds: np.ndarray


@dataclass(frozen=True)
class CurveShapes(Part):
    """It has no ramps if the table allows no curves."""

    ramps: Ramps | None = None

    name = "curves"

    def axis_labels(self, names: Names) -> dict[str, list[str]]:
        places = np.unique(self.ramps.columns if self.ramps else []).astype(int)
        return {"curvature": [names.network_inputs[place] for place in places]}


@dataclass(frozen=True)
class CurveBasis:
    """`basis` is (rows, count), and belongs to so many `columns`."""

    basis: Tensor
    count: int
    columns: int
    ramps: Ramps

    def sds(self, curvature: Tensor) -> Tensor:
        """The prior sd of each shape's weight, from a scale for each column."""
        return pt.dot(self.ramps.membership, curvature) * self.ramps.sds / self.columns**0.5


def column_curves(inputs: Tensor) -> CurveBasis | None:
    """The shapes of a curve for each numeric column, unless they are too many or the rows few."""
    ramps = derived(CurveShapes, partial(curve_shapes, value_of(inputs))).ramps
    if ramps is None:
        return None
    rising = (inputs[:, ramps.columns] - ramps.starts) / ramps.widths
    # Not pt.clip, which PyTensor evaluates one element at a time.
    rising = pt.minimum(pt.maximum(rising, 0), 1) - ramps.centres
    count, columns = ramps.membership.shape
    return CurveBasis(pt.dot(rising, ramps.mixes), count, columns, ramps)


def curve_shapes(
    table: np.ndarray, quantiles: int = 13, shapes_a_column: int = 6, most_shapes: int = 64
) -> CurveShapes:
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
        return CurveShapes()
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
    found = Ramps(
        columns=np.concatenate([np.full(len(at) - 1, column) for column, at in knots.items()]),
        starts=np.concatenate([at[:-1] for at in knots.values()]),
        widths=np.concatenate([np.diff(at) for at in knots.values()]),
        centres=np.concatenate(centres),
        mixes=linalg.block_diag(*mixes),
        membership=linalg.block_diag(*(np.ones((len(sd), 1)) for sd in sds)),
        sds=np.concatenate(sds),
    )
    return CurveShapes(found)
