"""What is fitted of the sparse prior: its dense part, and the priors of its scales and slots."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesmlp.models.fitting.baseline import fit_baseline, guess_arrays, weak_scale
from bayesmlp.models.fitting.beforehand import Draft
from bayesmlp.models.fitting.declared import Function
from bayesmlp.models.fitting.parts import NetworkPart
from bayesmlp.models.fitting.propagation import MOST_OUTPUTS
from bayesmlp.models.sparse.dense import DensePart, column_factors, dense_part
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


@dataclass(frozen=True, kw_only=True)
class Sparse(NetworkPart):
    dense: DensePart
    offset: np.ndarray
    scales: np.ndarray
    """The sds of the amplitude and of a slot's weight."""
    shapes: np.ndarray | None = None
    """The chance and the size of a faint amplitude, and the sd of the strength's log."""
    chances: np.ndarray
    """Those of an empty slot, and then of each input."""
    places: np.ndarray
    """The table's input behind each of the network's."""
    slots: int = SLOTS
    rest: float = 1.0
    """A factor on σ's default prior: under 1 where a few columns explain nearly all of y."""

    name = "sparse"
    kind = "Sparse Bayesian model"
    of_targets = True

    @classmethod
    def fit(cls, draft: Draft, function: Function, empty: float = EMPTY) -> Self:
        build, density = draft.build, draft.density
        columns = build.columns_of(function)
        X = columns.X * np.logical_not(function.hidden) if np.any(function.hidden) else columns.X
        if len(X) > MOST_ROWS:
            raise ValueError(f"prior='sparse' takes at most {MOST_ROWS:,} rows. Leave `prior` out.")
        if function.given.mixes:
            raise ValueError(
                "prior='sparse' selects among the table's columns, so none of the network's inputs "
                "may mix several. Add such a column to the table, or set prior='normal'"
            )
        offset, unit, others, sds, scores = fit_baseline(density, draft.weights)
        dense = dense_part(X, scores, function.linear)
        spread, slab, strength_sd = _OF_NUMBERS if density.is_continuous else _OF_OTHERS
        # Of more than two classes, a log odds is the difference of two outputs.
        share = 0.5**0.5 if density.is_softmax else 1.0
        is_number = density.is_continuous and density.y.size == scores.size
        targets = (density.y.reshape(scores.shape) if is_number else scores).T[:MOST_OUTPUTS]
        Z = (X - dense.means) * dense.inverse_sds
        counts, lefts = zip(*(screen(Z, own) for own in targets), strict=True)
        rest = float(np.clip(max(lefts) / _USUALLY_LEFT, 1e-3, 1)) if is_number else 1.0
        return cls(
            dense=dense,
            offset=offset,
            scale=weak_scale(unit),
            scales=share * unit * np.array([rest * spread, slab]),
            shapes=np.array([_FAINT_CHANCE, _FAINT_SIZE, strength_sd]),
            chances=_chances(dense.inverse_sds > 0, columns.clinical, empty),
            places=function.given.places(build.columns.X.shape[1]),
            slots=SLOTS * math.ceil(max(*counts, 1) / _FILLING),
            rest=rest,
            guess=guess_arrays(density, others, sds[density.outputs :]),
        )

    def held(self, slots: np.ndarray) -> np.ndarray:
        """The table's input in each of these slots, or −1."""
        return np.r_[-1, self.places][slots.astype(int)]

    def column_chances(self, count: int) -> np.ndarray:
        """A slot's prior chance of holding each of the table's `count` inputs."""
        return np.bincount(self.places, self.chances[1:], count) + 1e-300

    def factors(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those by which a slot and the dense part would multiply each column of a table."""
        return column_factors(X, self.dense.power)

    def formula(self, inputs: int, outputs: int) -> str:
        layers = " → ∞" if self.dense.bias else ""
        return f"{inputs:,}{layers} → {outputs}, plus up to {self.slots} strong columns"


def _chances(varies: np.ndarray, special: np.ndarray, empty: float) -> np.ndarray:
    """Of an empty slot, and then of each input. The few `special` ones are likelier."""
    shares = (varies + 1e-12) / (varies + 1e-12).sum()
    if count := np.sum(special & varies):
        total = min(_SPECIAL_EACH * count, _SPECIAL_ALL)
        shares = (1 - total) * shares + total * (special & varies) / count
    return np.r_[empty, (1 - empty) * shares]


def visits_of(held: np.ndarray, count: int) -> np.ndarray:
    """How many draws hold each column. `held` is (draws, slots), where −1 is none."""
    held = np.sort(held, axis=1)
    first = (np.diff(held, axis=1, prepend=-1) > 0) & (held >= 0)
    return np.bincount(held[first], minlength=count)


def inclusion(held: np.ndarray, count: int) -> np.ndarray:
    """The share of those draws that hold each column."""
    return visits_of(held, count) / len(held)
