"""The model's own log density, as a function of the slots, the scales and the weights."""

from typing import NamedTuple, Protocol

import numpy as np
import pymc as pm
from pytensor.graph import Variable
from scipy import linalg

from bayesmlp.inference.density import LogDensity
from bayesmlp.inference.parameters import Parameters, interpreted
from bayesmlp.inference.slots.moves import Space
from bayesmlp.inference.slots.whitening import AMPLITUDE
from bayesmlp.inference.slots.working import Design

_NUDGE = 1e-3
_SCALES = ("amplitude", "strength", "sigma2")


class Layout(Protocol):
    """The tag of a model's variable `slots`, which says that its function of the rows is

        amplitude × features W1 + Σ fixed[name] name + strength × z[:, slots − 1] slot_weights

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
    """`logs` are those of the scales. `weights` is (outputs, weights), in units of `tau`."""

    slots: np.ndarray
    logs: np.ndarray
    weights: np.ndarray


class Target:
    """`variables` are the value variables that a `Place` holds. All others are held still."""

    def __init__(self, model: pm.Model, layout: Layout) -> None:
        graphs = [layout.table, layout.features, layout.tau, *layout.fixed.values()]
        table, features, tau, *fixed = interpreted([], graphs)()
        table = (table - layout.means).astype(np.float32)
        table *= layout.sizes * tau
        table.flags.writeable = False  # so that threads share it
        self.design = Design(features * tau, np.hstack(fixed) * tau, table)

        parameters, value = Parameters(model), model.rvs_to_values
        names = ("W1", *layout.fixed, "slot_weights")
        if derived := [name for name in names if model.named_vars.get(name) not in model.free_RVs]:
            raise ValueError(
                f"prior='sparse' moves the weights itself, so {derived[0]} must be a random "
                "variable of that name, and not derived from others. Or set prior='normal'."
            )
        weights = [value[model[name]] for name in names]
        self.outputs = parameters.initial[weights[1].name].size
        logs, places = _log_scales(parameters, self.outputs)
        shapes = {v: parameters.shapes[v] for v in (*logs, *weights)}
        held = {v: shape for v, shape in parameters.shapes.items() if v not in shapes}
        self.variables = [value[model["slots"]], *shapes]
        self.density = LogDensity(model, shapes, gradient=True, held=held)
        self.start, self.slots = parameters.initial, len(parameters.initial["slots"])
        self.space = Space(
            scales=places,
            weights=int(places.max() + 1),
            slots=int(self.density.held["slots"].start),
            tau=float(tau),
            chances=layout.chances.astype(np.float32),
        )
        ends = np.cumsum([parameters.initial[v.name].size for v in shapes]).tolist()
        self._parts = {
            v.name: (slice(start, end), shapes[v])
            for v, start, end in zip(shapes, [0, *ends], ends, strict=False)
        }
        self.size = ends[-1]
        self._to_rows = linalg.pinv(np.hstack([features, fixed[0]]), rtol=1e-6)

    def inputs(self, point: dict[str, np.ndarray]) -> np.ndarray:
        """A point as the density's inputs. The other variables are held there from now on."""
        self.density.hold(point)
        q = self.density.inputs
        for name, (part, _) in self._parts.items():
            q[part] = np.ravel(point[name])
        return q

    def place(self, q: np.ndarray) -> Place:
        space = self.space
        weights = q[space.weights : self.size].reshape(-1, self.outputs).T / space.tau
        return Place(self._slots_in(q), q[: space.weights], weights)

    def _slots_in(self, q: np.ndarray) -> np.ndarray:
        return q[self.density.held["slots"]].astype(int)

    def point(self, q: np.ndarray) -> dict[str, np.ndarray]:
        moved = {name: q[part].reshape(shape) for name, (part, shape) in self._parts.items()}
        return moved | {"slots": self._slots_in(q)}

    def scales(self, place: Place) -> np.ndarray:
        """Each output's amplitude, strength and σ², as three columns."""
        return np.exp(np.append(place.logs, 0)[self.space.scales].T)[..., None]

    def function(self, place: Place) -> np.ndarray:
        """Its value in each training row: (outputs, rows)."""
        design, (amplitude, strength, _) = self.design, self.scales(place)
        ends = np.cumsum([design.features.shape[1], design.fixed.shape[1]])
        dense, fixed, strong = np.split(place.weights, ends, axis=1)
        held = design.table[:, place.slots - 1] * (place.slots > 0)
        spread = amplitude * dense @ design.features.T
        return spread + fixed @ design.fixed.T + strength * strong @ held.T

    def row_slopes(self, place: Place) -> np.ndarray:
        """The log likelihood's slope in that value, times σ². The weights' gradient gives it."""
        (amplitude, _, variance), space = self.scales(place), self.space
        count = self.design.features.shape[1]
        # The same function at an amplitude of 1. At a tiny one, the gradient would be rounding.
        logs, weights = place.logs.copy(), place.weights.copy()
        logs[space.scales[:, AMPLITUDE]] = 0
        weights[:, :count] *= amplitude
        self.density.hold_one("slots", place.slots)
        found = self.density(np.concatenate([logs, space.tau * weights.T.ravel()]))
        by_weights = found[1 + space.weights :].reshape(-1, self.outputs).T + weights / space.tau
        return variance * (by_weights[:, : count + 1] @ self._to_rows)

    def row_curvatures(self, place: Place, slopes: np.ndarray) -> np.ndarray:
        """How those slopes fall as the value rises. The intercept moves all rows at once."""
        curvatures, intercept = np.empty_like(slopes), self.design.features.shape[1]
        for output in range(self.outputs):
            weights = place.weights.copy()
            weights[output, intercept] += _NUDGE / self.design.fixed[0, 0]
            moved = self.row_slopes(place._replace(weights=weights))
            curvatures[output] = (slopes - moved)[output] / _NUDGE
        return curvatures

    def is_quadratic(self, place: Place) -> bool:
        """Whether the curvatures are the same here as at half the weights, as a Normal's are."""
        places = place, place._replace(weights=place.weights / 2)
        here, there = (self.row_curvatures(each, self.row_slopes(each)) for each in places)
        return bool(np.all(here > 0) and np.allclose(here, there, rtol=1e-4, atol=0))


def _log_scales(parameters: Parameters, outputs: int) -> tuple[list[Variable], np.ndarray]:
    """The scales that are sampled as logs, and where each output's are when laid end to end."""
    model, logs, places = parameters.model, [], np.full((outputs, len(_SCALES)), -1)
    for kind, name in enumerate(_SCALES):
        if (scale := model.named_vars.get(name)) not in model.free_RVs:
            continue
        value = model.rvs_to_values[scale]
        size = parameters.initial[value.name].size
        if getattr(model.rvs_to_transforms[scale], "name", "") == "log" and size in (1, outputs):
            logs.append(value)
            places[:, kind] = places.max() + 1 + np.arange(size)
    return logs, places
