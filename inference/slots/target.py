"""The model's own log density, as a function of the slots, the scales and the weights."""

from typing import NamedTuple, Protocol

import numpy as np
import pymc as pm
from pytensor.graph import Variable
from scipy import linalg

from bayesmlp.inference.density import LogDensity
from bayesmlp.inference.parameters import Parameters, interpreted
from bayesmlp.inference.slots.moves import Space
from bayesmlp.inference.slots.whitening import AMPLITUDE, STRENGTH, VARIANCE
from bayesmlp.inference.slots.working import Design

_NUDGE = 1e-3
_SCALES = 3  # the amplitude, the strength and σ²


class SlotFunction(Protocol):
    """It says that the function of the rows, in a model with the variable `slots`, is

        amplitude × features W1 + Σ fixed[name] name + strength × z[:, slots − 1] slot_weights

    Here z = (table − means) × sizes, a slot of 0 is empty, and the weights have an sd near `tau`.
    The last four fields hold the variables' names. The first of `fixed` is an intercept, and
    `chances` is each slot's prior.

    `groups` has the name of each variable of standard Normal effects, with that of their sd and
    their columns. The first are intercepts. The model adds them to some multiple of the function.
    """

    @property
    def table(self) -> Variable: ...
    @property
    def features(self) -> Variable: ...
    @property
    def fixed(self) -> dict[str, Variable]: ...
    @property
    def tau(self) -> Variable: ...
    @property
    def means(self) -> np.ndarray: ...
    @property
    def sizes(self) -> np.ndarray: ...
    @property
    def chances(self) -> np.ndarray: ...
    @property
    def groups(self) -> dict[str, tuple[str, Variable]]: ...
    @property
    def feature_weights(self) -> str: ...
    @property
    def slot_weights(self) -> str: ...
    @property
    def amplitude(self) -> str: ...
    @property
    def strength(self) -> str: ...


class Place(NamedTuple):
    """`logs` are those of the scales. `weights` is (outputs, weights), in units of `tau`."""

    slots: np.ndarray
    logs: np.ndarray
    weights: np.ndarray


class Target:
    """`variables` are the value variables that a `Place` holds. All others are held still."""

    def __init__(self, model: pm.Model, layout: SlotFunction) -> None:
        parameters, value = Parameters(model), model.rvs_to_values
        groups = _movable_groups(parameters, layout)
        graphs = [layout.table, layout.features, layout.tau, *layout.fixed.values()]
        graphs += [columns for _, columns in groups.values()]
        table, features, tau, *fixed = interpreted([], graphs)()
        table = (table - layout.means).astype(np.float32)
        table *= layout.sizes * tau
        table.flags.writeable = False  # so that threads share it
        of_terms = np.r_[[-1] * len(layout.fixed), _SCALES + np.arange(len(groups))]
        kinds = np.repeat(of_terms, [columns.shape[1] for columns in fixed])

        names = (layout.feature_weights, *layout.fixed, *groups, layout.slot_weights)
        if derived := [name for name in names if model.named_vars.get(name) not in model.free_RVs]:
            raise ValueError(
                f"prior='sparse' moves the weights itself, so {derived[0]} must be a random "
                "variable of that name, and not derived from others. Or set prior='normal'."
            )
        weights = [value[model[name]] for name in names]
        self.outputs = parameters.initial[weights[1].name].size
        scales = [layout.amplitude, layout.strength, "sigma2", *(sd for sd, _ in groups.values())]
        logs, places = _log_scales(parameters, self.outputs, scales)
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
        self._kinds = np.r_[[AMPLITUDE] * features.shape[1], kinds, [STRENGTH] * self.slots]
        self._prior_variances = np.where(self._kinds > VARIANCE, 1, tau**2)
        columns = np.hstack(fixed)
        if groups:
            columns[:, kinds >= 0] *= self._groups_factor(fixed[0][0, 0])
        self.design = Design(features * tau, columns * tau, table, kinds)
        self._to_rows = linalg.pinv(np.hstack([features, columns]), rtol=1e-6)

    def _groups_factor(self, intercept: float) -> float:
        """What a group's effect is worth in the function: all of them together are an intercept."""
        weights = np.ones((self.outputs, 1)) * (self._kinds == -1)
        self.inputs(self.start)
        place = Place(np.zeros(self.slots), np.zeros(self.space.weights), 0.1 * weights)
        slopes = self._weight_slopes(place)[0]
        return intercept * slopes[self._kinds == _SCALES].sum() / slopes[self._kinds == -1][0]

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

    def _scales(self, place: Place) -> np.ndarray:
        """Each output's scales, and lastly a 1."""
        logs = np.append(place.logs, 0)[self.space.scales]
        return np.exp(np.pad(logs, [(0, 0), (0, 1)]))

    def function(self, place: Place) -> np.ndarray:
        """Its value in each training row: (outputs, rows)."""
        design = self.design
        held = design.table[:, place.slots - 1] * (place.slots > 0)
        weights = place.weights * self._scales(place)[:, self._kinds]
        return weights @ np.hstack([design.features, design.fixed, held]).T

    def row_slopes(self, place: Place) -> np.ndarray:
        """The log likelihood's slope in that value, times σ². The weights' gradient gives it."""
        # The same function at scales of 1. At a tiny one, the gradient would be rounding.
        scales, logs = self._scales(place), place.logs.copy()
        places = np.delete(self.space.scales, VARIANCE, axis=1)
        logs[places[places >= 0]] = 0
        slopes = self._weight_slopes(
            Place(place.slots, logs, place.weights * scales[:, self._kinds])
        )
        return scales[:, [VARIANCE]] * (slopes[:, : -self.slots] @ self._to_rows)

    def _weight_slopes(self, place: Place) -> np.ndarray:
        """The log likelihood's gradient in the model's weights: (outputs, weights)."""
        space, weights = self.space, self.space.tau * place.weights
        self.density.hold_one("slots", place.slots)
        found = self.density(np.concatenate([place.logs, weights.T.ravel()]))
        slopes = found[1 + space.weights :].reshape(-1, self.outputs).T
        return slopes + weights / self._prior_variances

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


def _movable_groups(
    parameters: Parameters, layout: SlotFunction
) -> dict[str, tuple[str, Variable]]:
    """All of them, unless their outputs are not the function's, as with three classes."""
    initial = parameters.initial
    intercept = initial.get(next(iter(layout.fixed)))
    if intercept is None or any(initial[name][0].size != intercept.size for name in layout.groups):
        return {}
    return layout.groups


def _log_scales(
    parameters: Parameters, outputs: int, names: list[str]
) -> tuple[list[Variable], np.ndarray]:
    """The scales that are sampled as logs, and where each output's are when laid end to end."""
    model, logs, places = parameters.model, [], np.full((outputs, len(names)), -1)
    for kind, name in enumerate(names):
        if (scale := model.named_vars.get(name)) not in model.free_RVs:
            continue
        value = model.rvs_to_values[scale]
        size = parameters.initial[value.name].size
        if getattr(model.rvs_to_transforms[scale], "name", "") == "log" and size in (1, outputs):
            logs.append(value)
            places[:, kind] = places.max() + 1 + np.arange(size)
    return logs, places
