"""What the training rows cannot tell apart: aliased terms, and columns that others determine."""

from collections.abc import Hashable, Sequence
from itertools import combinations

import numpy as np
from scipy import linalg

from bayesmlp.fit.result import Fit

_MOST_ROWS, _MOST_INPUTS = 2000, 64
_ALIASED = 0.999  # a correlation
_UNEXPLAINED, _MOST_NAMED = 0.05, 3  # the former inflates a variance twentyfold


def subgroup_aliases(
    fit: Fit, column: Hashable, splits: Sequence[Hashable], marks: np.ndarray
) -> list[str]:
    """The other columns and pairs that equal a column's interaction with some subgroups.

    `marks` is a boolean (subgroups, training rows). A pair with the column itself is no rival,
    since its effect then does differ between the subgroups.
    """
    return _aliases(fit, column, splits, marks.T) if len(marks) > 1 else []


def pair_aliases(fit: Fit, first: Hashable, second: Hashable) -> list[str]:
    """The same for the interaction of two columns."""
    inputs = fit.encoder.groups_[fit.encoder.place(second)]
    return _aliases(fit, first, [second], fit.posterior.blueprint.rows.X[:, inputs])


def _aliases(
    fit: Fit, column: Hashable, splits: Sequence[Hashable], partner: np.ndarray
) -> list[str]:
    if len(fit.encoder.owners_) > _MOST_INPUTS:
        return []
    (X, rows), encoder = _some_inputs(fit), fit.encoder
    owners = [encoder.columns_[place] for place in encoder.owners_]
    own, groups = X[:, encoder.groups_[encoder.place(column)]], partner[rows]
    free = [place for place, name in enumerate(owners) if name != column]
    rivals: list[tuple[int, ...]] = [(place,) for place in free if owners[place] not in splits]
    rivals += [(a, b) for a, b in combinations(free, 2) if owners[a] != owners[b]]
    if not rivals:
        return []
    lower_order = np.column_stack([np.ones(len(X)), own, groups])
    asked = _unit_residuals((own[:, :, None] * groups[:, None]).reshape(len(X), -1), lower_order)
    terms = _unit_residuals(np.column_stack([X[:, each].prod(1) for each in rivals]), lower_order)
    equal = np.flatnonzero(np.abs(asked.T @ terms).max(axis=0) > _ALIASED)
    names = (" × ".join(str(owners[place]) for place in rivals[number]) for number in equal)
    return list(dict.fromkeys(names))


def determining_columns(fit: Fit, column: Hashable) -> list[Hashable]:
    """The few other columns whose cubics explain 95% of this one, if there are such.

    They are found by forward selection, and judged by the adjusted R².
    """
    if len(fit.encoder.owners_) > min(_MOST_INPUTS, len(fit.posterior.blueprint.rows)):
        return []
    X, encoder = _some_inputs(fit)[0], fit.encoder
    place = encoder.place(column)
    inputs = encoder.groups_[place]
    own = X[:, inputs[: max(1, len(inputs) - encoder.marked_[inputs[0]])]]
    if not (total := np.sum(own**2)):
        return []
    cubics = {
        name: np.hstack([X[:, group] ** power for power in (1, 2, 3)])
        for name, group in zip(encoder.columns_, encoder.groups_, strict=True)
        if name != column
    }
    design, named = np.ones((len(X), 1)), list[Hashable]()

    def unexplained(name: Hashable) -> float:
        basis = linalg.orth(np.hstack([design, cubics[name]]), rcond=1e-9)
        spare = len(X) - basis.shape[1]
        left = np.sum((own - basis @ (basis.T @ own)) ** 2) / total
        return left * (len(X) - 1) / spare if 2 * spare >= len(X) else np.inf

    left = 1.0
    while cubics and len(named) < _MOST_NAMED:
        shares = {name: unexplained(name) for name in cubics}
        best = min(shares, key=shares.__getitem__)
        if shares[best] > 0.8 * left:
            break
        named.append(best)
        design, left = np.hstack([design, cubics.pop(best)]), shares[best]
        if left < _UNEXPLAINED:
            return named
    return []


def _some_inputs(fit: Fit) -> tuple[np.ndarray, np.ndarray]:
    """The standardised inputs of some training rows, and the positions of those."""
    X = fit.posterior.blueprint.rows.X
    rows = np.random.default_rng(0).permutation(len(X))[:_MOST_ROWS]
    centred = X[rows] - X[rows].mean(axis=0)
    return centred * (np.ptp(centred, axis=0) > 0) / (centred.std(axis=0) + 1e-300), rows


def _unit_residuals(terms: np.ndarray, design: np.ndarray) -> np.ndarray:
    """What a design leaves of each term, at a length of 1; or 0 if it leaves nothing."""
    left = terms - design @ linalg.lstsq(design, terms, cond=1e-9)[0]
    lengths = np.linalg.norm(left, axis=0)
    return left / np.where(lengths > 1e-6, lengths, np.inf)
