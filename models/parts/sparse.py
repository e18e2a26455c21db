"""The default prior of a wide table: a network on all the columns, plus a few strong columns.

    f(x) = amplitude × Φ(x) W1 + strength × Σₖ slot_weightsₖ z[slotsₖ] + 3 b1

Φ holds the features of the paper's ReLU layer at infinite width, or of a line if there is no hidden
layer. It spreads a signal over all the columns. z is the standardised row.
Each slot is empty or holds one column, whose weight can then be large. This is the sparse mixed
model of Zhou, Carbonetto and Stephens (2013), in the slots of Wang and others (2020).
"""

from dataclasses import dataclass, field

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor
from scipy import linalg

from bayesmlp.models.parts.dense import dense_arrays, dense_features
from bayesmlp.models.parts.derived import Arrays, derived, kept
from bayesmlp.models.parts.freed import freed_terms
from bayesmlp.models.parts.network import Network, Outcome, Weights, value_of

SLOTS, EMPTY = 8, 0.6
MOST_ROWS = 2000  # the features cost their cube
_SPECIAL_EACH, _SPECIAL_ALL = 0.02, 0.2  # their shares of a filled slot's chances
_FAINT_CHANCE, _FAINT_SIZE = 0.7, 0.06  # that the amplitude is faint, and then its share of the sd
# The sds of the amplitude, of a slot's weight and of the strength's log. They allow for the factor
# that each model file puts on f. Where columns can separate classes, the data would let the
# strength grow without end, so its prior is tighter.
_SCALES = {
    "regression": (1.0, 0.45, 0.5),
    "classification": (2.5, 1.5, 0.2),
    "binomial": (1.2, 0.75, 0.25),
    "counts": (1.9, 1.1, 0.5),
    "ordinal": (1.6, 0.9, 0.25),
    "survival": (1.9, 1.3, 0.35),
}


def sparse(network: Network, weights: Weights, tau: Tensor) -> Tensor:
    """f(x). A slot's value is 0 if it is empty, and otherwise its input's position from 1."""
    X, task = network.inputs, network.outcome.task if network.outcome else "regression"
    linear = not np.size(network.hidden_layer_sizes)
    arrays = derived("sparse", lambda: sparse_arrays(value_of(X), network.outcome, linear))
    mix = _output_mix(network, task)
    own = network.outputs if mix is None else mix.shape[:1]

    features = network.scale("features") * dense_features(X, arrays)
    (amplitude, strength), intercept = _learned_scales(arrays, own), network.scale("intercept")
    W1 = weights("W1", (arrays["mix"].shape[1] + arrays["signs"].shape[1], *own))
    f = pt.dot(features, amplitude * W1) + intercept * weights("b1", own)

    slots = pm.Categorical("slots", arrays["chances"], shape=SLOTS)
    held = pt.clip(slots - 1, 0, len(arrays["means"]) - 1)
    sizes = network.scale("slots") * arrays["scales"][1] * arrays["inverse_sds"]
    z = (X[:, held] - pt.constant(arrays["means"])[held]) * pt.constant(sizes)[held] * (slots > 0)
    f += pt.dot(z, strength * weights("slot_weights", (SLOTS, *own)))

    fixed = {"b1": intercept * pt.ones_like(X[:, :1])}
    if kept("freed"):
        fixed["freed_weights"] = terms = freed_terms()
        f += pt.dot(terms, weights("freed_weights", (kept("freed")["terms"].shape[1], *own)))
    slots.tag.layout = Layout(X, features, fixed, tau, arrays["means"], sizes, arrays["chances"])
    return f if mix is None else pt.dot(f, mix)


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


def _output_mix(network: Network, task: str) -> np.ndarray | None:
    """Where fewer functions than outputs are needed, the (functions, outputs) that join them."""
    if task == "classification" and network.outputs:  # a softmax sees only contrasts
        return linalg.helmert(*network.outputs)
    if task == "survival" and np.size(network.hidden_layer_sizes):
        # So few rows cannot show how an effect drifts with time, which the later outputs hold.
        return np.eye(network.outputs[0] // 2, network.outputs[0])
    return None


def sparse_arrays(
    X: np.ndarray, outcome: Outcome | None, linear: bool, special: np.ndarray | None = None
) -> Arrays:
    """All that the prior derives from the training rows.

    A few `special` inputs, such as clinical columns beside genes, are likelier to fill a slot.
    """
    if len(X) > MOST_ROWS:
        raise ValueError(f"prior='sparse' takes at most {MOST_ROWS:,} rows. Leave `prior` out.")
    arrays, task = dense_arrays(X, outcome, linear), outcome.task if outcome else "regression"
    spread, slab, strength_sd = _SCALES.get(task, _SCALES["regression"])
    # Of more than two classes, a log odds is the difference of two outputs.
    share = 0.5**0.5 if outcome and task == "classification" and outcome.y.max() > 1 else 1.0
    return arrays | {
        "scales": share * np.array([spread, slab]),
        "shapes": np.array([_FAINT_CHANCE, _FAINT_SIZE, strength_sd]),
        "chances": _chances(arrays["inverse_sds"] > 0, special),
    }


def _chances(varies: np.ndarray, special: np.ndarray | None) -> np.ndarray:
    """Of an empty slot, and then of each input."""
    shares = (varies + 1e-12) / (varies + 1e-12).sum()
    if special is not None and (count := np.sum(special & varies)):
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
