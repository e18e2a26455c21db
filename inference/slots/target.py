"""The model's own log density, as a function of the slots, the scales and the weights."""

from typing import NamedTuple, Protocol

import numpy as np
import pymc as pm
from pytensor.graph import Variable
from scipy import linalg

from bayesmlp.inference.density import LogDensity
from bayesmlp.inference.parameters import Parameters, interpreted
from bayesmlp.inference.slots.working import Design

_NUDGE = 1e-3


class Layout(Protocol):
    """The tag of a model's variable `slots`, which says that its function of the rows is

        amplitude × features W1 + Σ fixed[name] name + z[:, slots − 1] slot_weights

    Here z = (table − means) × sizes, a slot of 0 is empty, and the weights have an sd near `tau`.
    The first of `fixed` is an intercept. `chances` is each slot's prior.
    """

    table: Variable
    features: Variable
    fixed: dict[str, Variable]
    tau: Variable
    means: np.ndarray
    sizes: np.ndarray
    chances: np.ndarray


def layout_of(model: pm.Model) -> Layout | None:
    return getattr(model["slots"].tag, "layout", None) if "slots" in model else None


class Place(NamedTuple):
    """`logs` are those of the amplitudes and then of any σ². `weights` is (outputs, weights)."""

    slots: np.ndarray
    logs: np.ndarray
    weights: np.ndarray


class Target:
    """`variables` are the value variables that a `Place` holds. All others are held still."""

    def __init__(self, model: pm.Model, layout: Layout) -> None:
        graphs = [layout.table, layout.features, layout.tau, *layout.fixed.values()]
        table, features, tau, *fixed = interpreted([], graphs)()
        table = ((table - layout.means) * (layout.sizes * tau)).astype(np.float32)
        self.design = Design(features * tau, np.hstack(fixed) * tau, table)
        self.log_chances, self._tau = np.log(layout.chances, dtype=np.float32), float(tau)

        parameters, value = Parameters(model), model.rvs_to_values
        weights = [value[model[name]] for name in ("W1", *layout.fixed, "slot_weights")]
        logs = [value[model["amplitude"]]]
        self.outputs = int(np.prod(parameters.shapes[logs[0]]))
        if (noise := model.named_vars.get("sigma2")) in model.free_RVs:
            in_logs = getattr(model.rvs_to_transforms[noise], "name", "") == "log"
            fits = np.prod(parameters.shapes[value[noise]]) in (1, self.outputs)
            logs += [value[noise]] if in_logs and fits else []
        shapes = {v: parameters.shapes[v] for v in (*logs, *weights)}
        held = {v: shape for v, shape in parameters.shapes.items() if v not in shapes}
        self.variables = [value[model["slots"]], *shapes]
        self.density = LogDensity(model, shapes, gradient=True, held=held)
        self._shapes = {v.name: shape for v, shape in shapes.items()}
        self._ends = np.cumsum([int(np.prod(shape)) for shape in shapes.values()])
        self.scales = int(self._ends[len(logs) - 1])
        self.start, self.slots = parameters.initial, len(parameters.initial["slots"])
        self._to_rows = linalg.pinv(np.hstack([features, fixed[0]]), rtol=1e-6)

    def place(self, point: dict[str, np.ndarray]) -> Place:
        """Take in a point, of which the other variables are held from now on."""
        self.density.hold(point)
        q = np.concatenate([np.ravel(point[name]) for name in self._shapes], dtype=float)
        weights = q[self.scales :].reshape(-1, self.outputs).T / self._tau
        return Place(np.array(point["slots"]), q[: self.scales], weights)

    def vector(self, place: Place) -> np.ndarray:
        return np.concatenate([place.logs, self._tau * place.weights.T.ravel()])

    def point(self, place: Place) -> dict[str, np.ndarray]:
        parts = zip(self._shapes.items(), np.split(self.vector(place), self._ends), strict=False)
        return {"slots": place.slots} | {name: part.reshape(shape) for (name, shape), part in parts}

    def __call__(self, place: Place) -> tuple[float, np.ndarray]:
        """The log density, and its gradient in the weights."""
        self.density.hold_one("slots", place.slots)
        found = self.density(self.vector(place))
        return found[0], self._tau * found[1 + self.scales :].reshape(-1, self.outputs).T

    def variances(self, logs: np.ndarray) -> np.ndarray:
        """σ² of each output, or 1 where the model has none."""
        noise = np.exp(logs[self.outputs :])
        return np.ones(self.outputs) * (noise if len(noise) else 1)

    def function(self, place: Place) -> np.ndarray:
        """Its value in each training row: (outputs, rows)."""
        design, count = self.design, self.design.features.shape[1]
        held = design.table[:, place.slots - 1] * (place.slots > 0)
        dense = np.exp(place.logs[: self.outputs, None]) * place.weights[:, :count]
        return (
            dense @ design.features.T + place.weights[:, count:] @ np.hstack([design.fixed, held]).T
        )

    def row_slopes(self, place: Place) -> np.ndarray:
        """The log likelihood's slope in that value, times σ². The weights' gradient gives it."""
        count = self.design.features.shape[1]
        by_weights = (self(place)[1] + place.weights)[:, : count + 1] / self._tau
        by_weights[:, :count] *= np.exp(-place.logs[: self.outputs, None])
        return self.variances(place.logs)[:, None] * (by_weights @ self._to_rows)

    def row_curvatures(self, place: Place, slopes: np.ndarray) -> np.ndarray:
        """How those slopes fall as the value rises. The intercept moves all rows at once."""
        curvatures, intercept = np.empty_like(slopes), self.design.features.shape[1]
        for output in range(self.outputs):
            weights = place.weights.copy()
            weights[output, intercept] += _NUDGE / self.design.fixed[0, 0]
            moved = self.row_slopes(place._replace(weights=weights))
            curvatures[output] = (slopes - moved)[output] / _NUDGE
        return curvatures
