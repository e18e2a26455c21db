"""The default prior of a wide table: a network on all the columns, plus a few strong columns.

    f(x) = offset + amplitude × Φ(x) W1 + strength × Σₖ slot_weightsₖ z[slotsₖ] + 3 b1

Φ holds the features of the paper's ReLU layer at infinite width, or of a line if there is no hidden
layer. It spreads a signal over all the columns. z is the standardised row.
Each slot is empty or holds one column, whose weight can then be large. This is the sparse mixed
model of Zhou, Carbonetto and Stephens (2013), in the slots of Wang and others (2020).
"""

import math
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor
from scipy import linalg

from bayesmlp.models.fitting.baseline import fit_baseline, guess_arrays, set_guesses, weak_scale
from bayesmlp.models.fitting.beforehand import Draft
from bayesmlp.models.fitting.building import required
from bayesmlp.models.fitting.inputs import NetworkInputs
from bayesmlp.models.fitting.parts import Arrays, NetworkPart
from bayesmlp.models.fitting.propagation import MOST_OUTPUTS
from bayesmlp.models.parts.freed import freed_terms
from bayesmlp.models.parts.network import Network, Weights
from bayesmlp.models.sparse.dense import column_factors, dense_arrays, dense_features
from bayesmlp.models.sparse.screening import screen

SLOTS, EMPTY = 8, 0.6
_FILLING = 5  # so many strong columns get SLOTS slots, twice as many get twice that, and so on
_USUALLY_LEFT = 0.25  # where strong columns leave less of y's sd, the other priors shrink with it
MOST_ROWS = 2000  # the features cost their cube
_SPECIAL_EACH, _SPECIAL_ALL = 0.02, 0.2  # their shares of a filled slot's chances
_FAINT_CHANCE, _FAINT_SIZE = 0.7, 0.06  # that the amplitude is faint, and then its share of the sd
# In the unit of f, the sds of the amplitude and of a slot's weight; and that of the strength's log.
# Where columns can separate classes, the data would let the strength grow without end. So its prior
# is tighter, and the weights' wider, unless y is a continuous number.
_OF_NUMBERS, _OF_OTHERS = (1.0, 0.45, 0.5), (1.1, 0.65, 0.2)


def sparse(network: Network, weights: Weights, tau: Tensor) -> Tensor:
    """f(x). A slot's value is 0 if it is empty, and otherwise its input's position from 1."""
    build, X = required("The sparse prior"), network.inputs
    part = build.fitted(Sparse, lambda draft: Sparse.fit(draft, network))
    if part is None:  # a draft, which needs only the variables
        _learned_scales({"scales": np.ones(1), "shapes": np.full(3, 0.5)}, network.outputs)
        for name, count in {"W1": (SLOTS,), "b1": (), "slot_weights": (SLOTS,)}.items():
            weights(name, (*count, *network.outputs))
        return pm.Categorical("slots", [EMPTY, 1 - EMPTY], shape=SLOTS)
    arrays, mix = part.arrays, _output_mix(network)
    own = network.outputs if mix is None else mix.shape[:1]

    features = network.scale("features") * dense_features(X, arrays)
    amplitude, strength = _learned_scales(arrays, own)
    intercept = network.scale("intercept") * part.scale
    W1 = weights("W1", (arrays["mix"].shape[1] + arrays["signs"].shape[1], *own))
    f = pt.dot(features, amplitude * W1) + intercept * weights("b1", own)

    slots = pm.Categorical("slots", arrays["chances"], shape=part.slots)
    held = pt.clip(slots - 1, 0, len(arrays["means"]) - 1)
    sizes = network.scale("slots") * arrays["scales"][1] * arrays["inverse_sds"]
    z = (X[:, held] - pt.constant(arrays["means"])[held]) * pt.constant(sizes)[held] * (slots > 0)
    f += pt.dot(z, strength * weights("slot_weights", (part.slots, *own)))

    fixed = {"b1": intercept * pt.ones_like(X[:, :1])}
    if (terms := freed_terms()) is not None:
        fixed["freed_weights"] = terms
        f += pt.dot(terms, weights("freed_weights", (terms.get_value().shape[1], *own)))
    slots.tag.layout = Layout(X, features, fixed, tau, arrays["means"], sizes, arrays["chances"])
    offset = arrays["offset"] if network.outputs else arrays["offset"].item()
    return (f if mix is None else pt.dot(f, mix)) + offset


class Sparse(NetworkPart):
    """The dense part's arrays, the priors of the scales, and each slot's `chances`.

    `places` has the table's input behind each of the network's.
    """

    name, of_targets = "sparse", True

    @classmethod
    def fit(cls, draft: Draft, network: Network) -> Self:
        build, density = draft.build, draft.density
        inputs = NetworkInputs.behind(network.inputs)
        columns = inputs.columns(network.inputs, build)
        X = columns.X
        if len(X) > MOST_ROWS:
            raise ValueError(f"prior='sparse' takes at most {MOST_ROWS:,} rows. Leave `prior` out.")
        if inputs.mixes:
            raise ValueError(
                "prior='sparse' selects among the table's columns, so none of the network's inputs "
                "may mix several. Add such a column to the table, or set prior='normal'"
            )
        offset, unit, others, sds, scores = fit_baseline(density, draft.weights)
        arrays = dense_arrays(X, scores, network.is_linear)
        spread, slab, strength_sd = _OF_NUMBERS if density.is_continuous else _OF_OTHERS
        # Of more than two classes, a log odds is the difference of two outputs.
        share = 0.5**0.5 if density.is_softmax else 1.0
        is_number = density.is_continuous and density.y.size == scores.size
        targets = (density.y.reshape(scores.shape) if is_number else scores).T[:MOST_OUTPUTS]
        Z = (X - arrays["means"]) * arrays["inverse_sds"]
        counts, lefts = zip(*(screen(Z, own) for own in targets), strict=True)
        rest = np.clip(max(lefts) / _USUALLY_LEFT, 1e-3, 1) if is_number else 1.0
        arrays |= guess_arrays(density, others, sds[density.outputs :]) | {
            "offset": offset,
            "scale": np.array(weak_scale(unit)),
            "scales": share * unit * np.array([rest * spread, slab]),
            "rest": np.array(rest),
            "slots": np.array(SLOTS * math.ceil(max(*counts, 1) / _FILLING)),
            "shapes": np.array([_FAINT_CHANCE, _FAINT_SIZE, strength_sd]),
            "chances": _chances(arrays["inverse_sds"] > 0, columns.clinical),
            "places": inputs.places(build.columns.X.shape[1]),
        }
        return cls(arrays)

    @property
    def slots(self) -> int:
        return int(self.arrays.get("slots", SLOTS))

    def held(self, slots: np.ndarray) -> np.ndarray:
        """The table's input in each of these slots, or −1."""
        return np.r_[-1, self.arrays["places"]][slots.astype(int)]

    def chances(self, count: int) -> np.ndarray:
        """A slot's prior chance of holding each of the table's `count` inputs."""
        return np.bincount(self.arrays["places"], self.arrays["chances"][1:], count) + 1e-300

    def factors(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those by which a slot and the dense part would multiply each column of a table."""
        return column_factors(X, float(self.arrays["power"]))

    def finish(self, model: pm.Model) -> None:
        set_guesses(model, self.arrays)

    def formula(self, inputs: int, outputs: int) -> str:
        layers = " → ∞" if self.arrays["bias"] else ""
        return f"{inputs:,}{layers} → {outputs}, plus up to {self.slots} strong columns"


def _learned_scales(arrays: Arrays, outputs: tuple[int, ...]) -> tuple[Tensor, Tensor | float]:
    """The amplitude may be faint, which leaves the whole signal to the slots."""
    spread = arrays["scales"][0]
    if "shapes" not in arrays:  # as some saved models have it
        return pm.HalfNormal("amplitude", spread, shape=outputs), 1.0
    chance, faint, strength_sd = arrays["shapes"]
    kinds = pm.HalfNormal.dist([faint * spread, spread])
    amplitude = pm.Mixture("amplitude", [chance, 1 - chance], kinds, shape=outputs)
    return amplitude, pm.LogNormal("strength", 0, strength_sd)


@dataclass(frozen=True)
class Layout:
    """What `SlotMetropolis` reads from the tag of `slots`. Its own protocol explains the fields."""

    table: Tensor
    features: Tensor
    fixed: dict[str, Tensor]
    tau: Tensor
    means: np.ndarray
    sizes: np.ndarray
    chances: np.ndarray
    groups: dict[str, tuple[str, Tensor]] = field(default_factory=dict)


def _output_mix(network: Network) -> np.ndarray | None:
    """Where fewer functions than outputs are needed, the (functions, outputs) that join them."""
    task = network.outcome and network.outcome.task
    if task == "classification" and network.outputs:  # a softmax sees only contrasts
        return linalg.helmert(*network.outputs)
    if task == "survival" and not network.is_linear:
        # So few rows cannot show how an effect drifts with time, which the later outputs hold.
        return np.eye(network.outputs[0] // 2, network.outputs[0])
    return None


def _chances(varies: np.ndarray, special: np.ndarray) -> np.ndarray:
    """Of an empty slot, and then of each input. The few `special` ones are likelier."""
    shares = (varies + 1e-12) / (varies + 1e-12).sum()
    if count := np.sum(special & varies):
        total = min(_SPECIAL_EACH * count, _SPECIAL_ALL)
        shares = (1 - total) * shares + total * (special & varies) / count
    return np.r_[EMPTY, (1 - EMPTY) * shares]


def visits_of(held: np.ndarray, count: int) -> np.ndarray:
    """How many draws hold each column. `held` is (draws, slots), where −1 is none."""
    held = np.sort(held, axis=1)
    first = (np.diff(held, axis=1, prepend=-1) > 0) & (held >= 0)
    return np.bincount(held[first], minlength=count)


def inclusion(held: np.ndarray, count: int) -> np.ndarray:
    """The share of those draws that hold each column."""
    return visits_of(held, count) / len(held)
