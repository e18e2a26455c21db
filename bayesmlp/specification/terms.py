"""The rows of a regression table, and the priors that a user gives to some of them."""

from collections.abc import Hashable, Mapping, Sequence
from difflib import get_close_matches
from numbers import Real
from typing import NamedTuple

import numpy as np

from bayesmlp.families import Family
from bayesmlp.features import TableEncoder
from bayesmlp.features.scaling import Scaler
from bayesmlp.labels import quote, quote_some
from bayesmlp.models.parts.coefficients import Coefficients

type CoefficientPriors = Mapping[Hashable, tuple[float, float]]

_WEAK = 2.5  # the sd for a level that has no prior of its own, on the scale of f


class Term(NamedTuple):
    """A row of the table: one unit of a number, or a level against the first.

    `change` is that step in each of the encoded inputs. A number's `level` is None.
    """

    label: Hashable
    column: Hashable
    level: Hashable
    change: np.ndarray


def terms(encoder: TableEncoder, columns: Sequence[Hashable]) -> list[Term]:
    """The rows of the table for some columns. No two have the same label."""
    found, taken = [], set(encoder.columns_)
    for column in columns:
        place = encoder.place(column)
        group, change = encoder.groups_[place], np.zeros(len(encoder.owners_))
        if encoder.kinds_[place] != "category":
            change[group[0]] = 1
            found.append(Term(column, column, None, change))
            continue
        levels, encodings = encoder.grid(column, np.empty((0, len(change))))
        for level, encoding in zip(levels[1:], encodings[1:], strict=True):
            label, change[group] = f"{column}: {level}", encoding - encodings[0]
            while label in taken:
                label += " (level)"
            taken.add(label)
            found.append(Term(label, column, level, change.copy()))
    return found


def coefficient_part(
    priors: CoefficientPriors, X: np.ndarray, encoder: TableEncoder, scaler: Scaler, family: Family
) -> Coefficients:
    """The part that takes these columns out of the network. X holds the scaled training rows."""
    every = terms(encoder, encoder.columns_)
    _check(priors, [term.label for term in every])
    columns = list(dict.fromkeys(term.column for term in every if term.label in priors))
    own = [term for term in every if term.column in columns]
    weak = 0.0, _WEAK * float(np.max(family.link_units))
    means, sds = np.array([priors.get(term.label, weak) for term in own], dtype=float).T
    places = np.array([term.change.argmax() for term in own])
    units = scaler.scale_[places]
    # As if the rows showed no effect, with noise of twice the unit of f
    information = len(X) * (X[:, places].std(axis=0) * units / np.max(family.link_units) / 2) ** 2
    precisions = information + sds**-2
    return Coefficients(
        labels=np.array([str(term.label) for term in own]),
        mean=means,
        sd=sds,
        places=places,
        units=units,
        target_units=family.link_units,
        rough=np.array([means / sds**2 / precisions, precisions**-0.5]),
        hidden=np.isin(encoder.owners_, [encoder.place(column) for column in columns]),
    )


def _check(priors: object, labels: list[Hashable]) -> None:
    if not isinstance(priors, Mapping):
        raise ValueError(
            f"coefficient_priors={priors!r} must be a dict, such as {{'age': (0, 0.1)}}."
        )
    for label, prior in priors.items():
        if label not in labels:
            names = list(map(str, labels))
            near = [name for name in names if name.startswith(f"{str(label).split(':')[0]}:")]
            near = near or get_close_matches(str(label), names) or names
            raise ValueError(
                f"coefficient_priors names {quote(label)}, which is no row of coefficients(). A "
                f"category's first level has none. There are {quote_some(near, 8)}."
            )
        numbers = np.shape(prior) == (2,) and all(isinstance(value, Real) for value in prior)
        if not (numbers and np.isfinite(prior).all() and prior[1] > 0):
            raise ValueError(
                f"The prior of {quote(label)} must be a mean and a positive sd, not {prior!r}."
            )
