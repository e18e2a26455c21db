"""For each signal, the fewest columns that hold it with a given probability.

A signal that is spread over hundreds of columns visits each in few draws. A set of the most visited
would hold those draws far more often than it holds new ones. So the rarely visited columns are
ranked by their likeness to the others, and a set's size is judged on draws that did not rank it.
"""

from collections.abc import Iterator

import numpy as np

from bayesmlp.models.sparse.prior import visits_of

# Each column of a set is correlated this much with its leader (Wang and others, 2020). A looser set
# would say only that some column or other matters.
_LEAST_CORRELATION = 0.5
_LEAST_EVIDENCE = 10  # the factor by which the data must raise the odds of a set of several
_LEAST_VISITS = 6  # fewer draws than this say little of a column's own probability
_PENALTY = 0.02  # on the trend of visits, which has a weight for each row
_SHAPE = 3  # of the Gamma factor by which a column's rate of visits departs from that trend


def credible_sets(
    held: np.ndarray, X: np.ndarray, chances: np.ndarray, prob: float
) -> Iterator[np.ndarray]:
    """The positions of each set's columns in X, with the likeliest first.

    `held` is (draws, slots), chain after chain, where −1 is an empty slot. `chances` is the prior
    probability that a slot holds each column.
    """
    Z = (X - X.mean(axis=0)).astype(np.float32)
    Z /= np.fmax(Z.std(axis=0), np.finfo(np.float32).tiny)
    visits = visits_of(held, X.shape[1])
    free, tried = np.ones(X.shape[1], bool), visits < min(_LEAST_VISITS, prob * len(held))
    for leader in np.argsort(-visits, kind="stable")[: np.sum(~tried)]:
        if tried[leader]:
            continue
        correlations = Z[:, leader] @ Z / len(Z)
        near = np.flatnonzero(free & (np.abs(correlations) >= _LEAST_CORRELATION))
        places = np.full(X.shape[1] + 1, -1)
        places[near] = np.arange(len(near))
        if np.mean((places[held] >= 0).any(axis=1)) < prob:
            continue
        aligned = (Z[:, near] * np.sign(correlations[near])).T
        members = near[_smallest_set(places[held], aligned, places[leader], prob)]
        tried[members] = True
        if len(members) == 1 or _is_earned(held, members, chances):
            free[members] = False
            yield members[np.argsort(-visits[members], kind="stable")]


def _is_earned(held: np.ndarray, members: np.ndarray, chances: np.ndarray) -> bool:
    """A large enough set would be held in most draws whatever y is."""
    prior = 1 - (1 - chances[members].sum()) ** held.shape[1]
    posterior = np.isin(held, members).any(axis=1).mean()
    return posterior * (1 - prior) >= _LEAST_EVIDENCE * prior * (1 - posterior)


def _smallest_set(held: np.ndarray, columns: np.ndarray, leader: int, prob: float) -> np.ndarray:
    """Its size must also suffice for each half of the draws, in the order that the other gives."""
    if np.mean((held == leader).any(axis=1)) >= prob:
        return np.array([leader])
    order, (first, second) = _order(held, columns, leader), np.array_split(held, 2)
    crossed = [
        _sizes_needed(first, _order(second, columns, leader)),
        _sizes_needed(second, _order(first, columns, leader)),
    ]
    sizes = [_sizes_needed(held, order), np.concatenate(crossed)]
    return order[: np.quantile(sizes, prob, axis=1, method="inverted_cdf").max()]


def _sizes_needed(held: np.ndarray, order: np.ndarray) -> np.ndarray:
    """For each draw, how many columns must be taken in this order until it holds one."""
    return 1 + np.append(np.argsort(order), len(order))[held].min(axis=1)


def _order(held: np.ndarray, columns: np.ndarray, leader: int) -> np.ndarray:
    """Next comes the column that adds the most draws, for as long as that is clear.

    The rest follow by their visits, shrunk to a trend whose log is linear in a column's values.
    """
    order, lacking = [leader], held[(held != leader).all(axis=1)]
    while (gains := visits_of(lacking, len(columns))).max() >= _LEAST_VISITS:
        order.append(int(gains.argmax()))
        lacking = lacking[(lacking != order[-1]).all(axis=1)]
    rest = np.setdiff1d(np.arange(len(columns)), order)
    if gains.any():
        from sklearn.linear_model import PoissonRegressor  # which is slow to import

        line = PoissonRegressor(alpha=_PENALTY, max_iter=1000).fit(columns[rest], gains[rest])
        trend = line.predict(columns[rest])
        expected = trend * (_SHAPE + gains[rest]) / (_SHAPE + trend)
        rest = rest[np.argsort(-expected, kind="stable")]
    return np.concatenate([order, rest])
