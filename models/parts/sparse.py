"""The default prior of a wide table: a network on all the columns, plus a few strong columns.

    f(x) = amplitude × Φ(x) W1 + Σₖ slot_weightsₖ z[slotsₖ] + 3 b1

Φ holds the features of the paper's ReLU layer at infinite width (Cho and Saul, 2009), or of a line
if there is no hidden layer. It spreads a signal over all the columns. z is the standardised row.
Each slot is empty or holds one column, whose weight can then be large. This is the sparse mixed
model of Zhou, Carbonetto and Stephens (2013), in the slots of Wang and others (2020).
"""

from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor
from scipy import linalg

from bayesmlp.models.parts.derived import Arrays, derived, kept
from bayesmlp.models.parts.freed import freed_terms
from bayesmlp.models.parts.network import Network, Weights, value_of

SLOTS, EMPTY = 8, 0.7
MOST_ROWS = 2000  # the features cost their cube
_LOUDEST = 4  # no column's spread counts in Φ for more than this many times the median
_BIAS = 0.1  # the variance of a unit's bias, where its weighted inputs have 1
_UNSPANNED = 16
_SPECIAL_EACH, _SPECIAL_ALL = 0.02, 0.2  # their shares of a filled slot's chances
# The sds of the amplitude and of a slot's weight. They allow for the factor that each model file
# puts on f. The amplitude is half-Normal, so it can vanish where the strong columns explain all.
_SCALES = {
    "regression": (0.8, 0.5),
    "classification": (1.7, 1.5),
    "binomial": (0.9, 0.8),
    "counts": (1.5, 1.2),
    "ordinal": (1.2, 1.0),
    "survival": (1.5, 1.4),
}


def sparse(network: Network, weights: Weights, tau: Tensor) -> Tensor:
    """f(x). A slot's value is 0 if it is empty, and otherwise its input's position from 1."""
    X, task = network.inputs, network.outcome.task if network.outcome else "regression"
    linear = not np.size(network.hidden_layer_sizes)
    arrays = derived("sparse", lambda: sparse_arrays(value_of(X), task, linear))
    (spread, slab), mix = arrays["scales"], _output_mix(network, task)
    own = network.outputs if mix is None else mix.shape[:1]

    features, intercept = (
        network.scale("features") * dense_features(X, arrays),
        network.scale("intercept"),
    )
    amplitude = pm.HalfNormal("amplitude", spread, shape=own)
    W1 = weights("W1", (arrays["mix"].shape[1] + _UNSPANNED, *own))
    f = pt.dot(features, amplitude * W1) + intercept * weights("b1", own)

    slots = pm.Categorical("slots", arrays["chances"], shape=SLOTS)
    held = pt.clip(slots - 1, 0, len(arrays["means"]) - 1)
    sizes = network.scale("slots") * slab * arrays["inverse_sds"]
    z = (X[:, held] - pt.constant(arrays["means"])[held]) * pt.constant(sizes)[held] * (slots > 0)
    f += pt.dot(z, weights("slot_weights", (SLOTS, *own)))

    fixed = {"b1": intercept * pt.ones_like(X[:, :1])}
    if kept("freed"):
        fixed["freed_weights"] = terms = freed_terms()
        f += pt.dot(terms, weights("freed_weights", (kept("freed")["terms"].shape[1], *own)))
    slots.tag.layout = Layout(X, features, fixed, tau, arrays["means"], sizes, arrays["chances"])
    return f if mix is None else pt.dot(f, mix)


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


def _output_mix(network: Network, task: str) -> np.ndarray | None:
    """Where fewer functions than outputs are needed, the (functions, outputs) that join them."""
    if task == "classification" and network.outputs:  # a softmax sees only contrasts
        return linalg.helmert(*network.outputs)
    if task == "survival" and np.size(network.hidden_layer_sizes):
        # So few rows cannot show how an effect drifts with time, which the later outputs hold.
        return np.eye(network.outputs[0] // 2, network.outputs[0])
    return None


def sparse_arrays(
    X: np.ndarray, task: str, linear: bool, special: np.ndarray | None = None
) -> Arrays:
    """All that the prior derives from the training rows. It does not see the targets.

    A few `special` inputs, such as clinical columns beside genes, are likelier to fill a slot.
    """
    if len(X) > MOST_ROWS:
        raise ValueError(f"prior='sparse' takes at most {MOST_ROWS:,} rows. Leave `prior` out.")
    means, sds = X.mean(axis=0), X.std(axis=0)
    varies = sds > 1e-12 * np.abs(X).max(axis=0)
    inverse_sds = np.divide(1, sds, out=np.zeros_like(sds), where=varies)
    counted = np.minimum(sds, _LOUDEST * np.median(sds[varies] if varies.any() else 0))
    gains = counted * inverse_sds / (np.linalg.norm(counted) or 1)
    rows = (X - means) * gains
    arrays = {
        "scales": np.array(_SCALES.get(task, _SCALES["regression"])),
        "chances": _chances(varies, special),
        "means": means,
        "inverse_sds": inverse_sds,
        "gains": gains,
        "centres": rows,
        "bias": np.array(0.0 if linear else _BIAS),
        "signs": np.random.default_rng(0).choice(
            np.array([-1, 1], np.int8), (len(means), _UNSPANNED)
        ),
    }
    K = value_of(_covariances(pt.as_tensor(rows), arrays)[0])
    middle = K.mean(axis=0)
    values, axes = linalg.eigh(K - middle - middle[:, None] + middle.mean())
    held, variance = values > 1e-8 * max(values[-1], 1e-3), max(values.mean(), 1e-3)
    mix = (axes[:, held] / np.sqrt(values[held]))[:, ::-1]
    return arrays | {
        "middle": middle,
        "mix": np.ascontiguousarray(mix),
        "explained": mix.T @ (rows @ arrays["signs"]),
        "variance": np.array(variance),
    }


def _chances(varies: np.ndarray, special: np.ndarray | None) -> np.ndarray:
    """Of an empty slot, and then of each input."""
    shares = (varies + 1e-12) / (varies + 1e-12).sum()
    if special is not None and (count := np.sum(special & varies)):
        total = min(_SPECIAL_EACH * count, _SPECIAL_ALL)
        shares = (1 - total) * shares + total * (special & varies) / count
    return np.r_[EMPTY, (1 - EMPTY) * shares]


def _covariances(rows: Tensor, arrays: Arrays) -> tuple[Tensor, Tensor]:
    """Of some scaled rows with the centres, and of each with itself."""
    centres, bias = arrays["centres"], float(arrays["bias"])
    products, squares = pt.dot(rows, centres.T) + bias, (rows * rows).sum(axis=1) + bias
    if not bias:
        return products, squares
    norms = pt.sqrt(squares)[:, None] * np.sqrt(np.vecdot(centres, centres) + bias)
    cos = pt.minimum(pt.maximum(products / norms, -1 + 1e-12), 1 - 1e-12)
    return norms * (pt.sqrt(1 - cos**2) + (np.pi - pt.arccos(cos)) * cos) / np.pi, squares


def dense_features(X: Tensor, arrays: Arrays) -> Tensor:
    """Φ, centred on the training rows, where its mean variance is 1.

    The last features are zero on those rows. They give a new row the rest of its prior variance,
    and share that among new rows much as the covariance does.
    """
    rows, middle = (X - arrays["means"]) * arrays["gains"], arrays["middle"]
    between, within = _covariances(rows, arrays)
    spanned = pt.dot(between - middle, arrays["mix"])
    rest = within - 2 * between.mean(axis=1) + middle.mean() - (spanned**2).sum(axis=1)
    directions = pt.dot(rows, arrays["signs"].astype(float)) - pt.dot(spanned, arrays["explained"])
    lengths = (directions**2).sum(axis=1) + 1e-12
    unspanned = directions * pt.sqrt(pt.maximum(rest, 1e-30) / lengths)[:, None]
    return pt.concatenate([spanned, unspanned], axis=1) / np.sqrt(arrays["variance"])


def inclusion(held: np.ndarray, count: int) -> np.ndarray:
    """The share of draws that hold each column. `held` is (draws, slots), where −1 is none."""
    held = np.sort(held, axis=1)
    first = (np.diff(held, axis=1, prepend=-1) > 0) & (held >= 0)
    return np.bincount(held[first], minlength=count) / len(held)
