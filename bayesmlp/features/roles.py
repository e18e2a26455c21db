"""Columns that are not features, such as an exposure: what each role is, and how it is read.

The estimators, the command line, the folds, saved models and model files all follow `ROLES`. To
add a role, write the function that reads its column, and list it there.
"""

import hashlib
import secrets
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayesmlp.features.codings import Category, Number, categories, factorize, keys_of
from bayesmlp.features.rows import WEIGHTS
from bayesmlp.features.weights import checked_weights
from bayesmlp.labels import quote, quote_some, refuse


class Role(NamedTuple):
    """What a column can be, besides a feature or a target."""

    extra: str
    """The name of its values in `Rows.extras`, and of the argument of a model file's `build`."""
    meaning: str
    read: Callable[[pd.Series], np.ndarray] | None
    """Checks a column, and gives its numbers. None means that it holds the labels of groups."""
    tasks: tuple[str, ...] = ()
    """The kinds of outcome whose shipped model takes it, if not all do."""
    several: bool = False
    """Whether it takes a list of columns. Its values then have a second axis."""
    absent: float | None = None
    """Its value in new rows that lack the column. None means that new rows need it."""
    in_table: bool = True
    """Whether it names a column of X. Otherwise `fit` takes its values, under the name `extra`."""


def _exposure(column: pd.Series) -> np.ndarray:
    values = Number().encode(column)[:, 0]
    fault = f"The exposure {quote(column.name)} is not a positive number"
    refuse(column, ~((values > 0) & (values < np.inf)), fault, "Correct or drop those rows")
    return values


def _weights(column: pd.Series) -> np.ndarray:
    return checked_weights(column, len(column))


ROLES: dict[str, Role] = {
    "exposure": Role("exposure", "a count's mean is proportional to it", _exposure, ("counts",)),
    "random_effects": Role("groups", "rows that share a value share an intercept", None),
    "weights": Role(WEIGHTS, "how many times each row counts", _weights, in_table=False),
}
"""Each role by the name of its argument and of its flag."""


@dataclass
class Groups:
    """The groups of the training rows. Only salted digests of their labels are saved.

    Each group has two digests: of its label's spelling, and of its meaning, in which 3 meets "3.0".
    """

    salt: str
    spellings: list[str]
    meanings: list[str]
    labels: list[Hashable] | None = None

    @classmethod
    def of(cls, labels: list[Hashable]) -> Self:
        salt = secrets.token_hex(16)
        spellings, meanings = (_digests(keys, salt) for keys in keys_of(labels))
        return cls(salt, spellings, meanings, labels)

    @classmethod
    def learn(cls, column: pd.Series) -> Self:
        found = categories(column)
        groups = cls.of(found.levels if isinstance(found, Category) else [])
        unknown = groups.codes(column) == len(groups)
        refuse(column, unknown, f"The group {quote(column.name)} is missing", "Give every row one")
        if len(groups) < 2:
            raise ValueError(f"{quote(column.name)} holds one group, and random effects need more.")
        return groups

    def __len__(self) -> int:
        return len(self.spellings)

    def codes(self, column: pd.Series) -> np.ndarray:
        """Each row's position among the groups. All new groups get the next one."""
        codes, values = factorize(column)
        spellings, meanings = (_digests(keys, self.salt) for keys in keys_of(values))
        found = pd.Index(self.spellings).get_indexer(spellings)
        by_meaning = pd.Series(range(len(self)), index=self.meanings)
        by_meaning = by_meaning[~by_meaning.index.duplicated(keep=False)]
        found = np.where(found < 0, by_meaning.reindex(meanings, fill_value=len(self)), found)
        return np.append(found, len(self))[codes].astype(np.int64)

    def shown(self, codes: np.ndarray) -> pd.Series:
        """The labels of these codes. A model that was loaded can only number its groups."""
        labels = self.labels or [f"group {number + 1}" for number in range(len(self))]
        return pd.Series(np.array([*labels, "new"], dtype=object)[codes])

    def to_state(self) -> dict[str, Any]:
        return {"salt": self.salt, "spellings": self.spellings, "meanings": self.meanings}


def _digests(keys: Sequence[str], salt: str) -> list[str]:
    return [
        hashlib.blake2b(key.encode(), digest_size=12, key=salt.encode()).hexdigest() for key in keys
    ]


@dataclass
class RoleColumns:
    """`names` holds the columns of each role that a table has, and `groups` those of labels."""

    names: dict[str, list[Hashable]]
    groups: dict[Hashable, Groups]

    @classmethod
    def learn(cls, table: pd.DataFrame, given: Mapping[str, object]) -> Self:
        """From the value of each role's argument: None, or names or positions of columns."""
        names = {
            role: _named_columns(role, value, table.columns.tolist())
            for role, value in given.items()
            if value is not None
        }
        roles = cls(names, {})
        if len(set(roles.columns)) < len(roles.columns):
            raise ValueError(f"{' and '.join(names)} name the same column. Give each its own.")
        for role, columns in names.items():
            if ROLES[role].read is None:
                roles.groups |= {name: Groups.learn(table[name]) for name in columns}
        return roles

    @property
    def columns(self) -> list[Hashable]:
        return [name for columns in self.names.values() for name in columns]

    @property
    def optional(self) -> list[Hashable]:
        """The columns that new rows may lack."""
        roles = [role for role in self.names if ROLES[role].absent is not None]
        return [name for role in roles for name in self.names[role]]

    def encode(self, table: Mapping[Hashable, pd.Series], rows: int) -> dict[str, np.ndarray]:
        """The extras of some rows, from those of the columns that they have."""

        def values(role: Role, name: Hashable) -> np.ndarray:
            if name not in table:
                return np.full(rows, role.absent)
            return (role.read or self.groups[name].codes)(table[name])

        extras = {}
        for option, columns in self.names.items():
            found = [values(ROLES[option], name) for name in columns]
            extras[ROLES[option].extra] = np.column_stack(found) if found[1:] else found[0]
        return extras

    def values(self, name: Hashable, extras: Mapping[str, np.ndarray]) -> pd.Series:
        """One of the columns, back from the extras of some rows."""
        role = next(role for role, columns in self.names.items() if name in columns)
        found = extras[ROLES[role].extra]
        found = found.reshape(len(found), -1)[:, self.names[role].index(name)]
        return self.groups[name].shown(found) if name in self.groups else pd.Series(found)

    @property
    def notes(self) -> list[str]:
        notes = []
        for role, columns in self.names.items():
            counts = [f"{len(self.groups[name]):,}" for name in columns if name in self.groups]
            groups = f", with {' and '.join(counts)} groups" if counts else ""
            title = role.replace("_", " ").capitalize()
            notes.append(f"{title}: {quote_some(columns)}{groups}; {ROLES[role].meaning}.")
        return notes

    def to_state(self, columns: list[Hashable]) -> dict[str, Any]:
        """Plain values for JSON, in which a column is its position among `columns`."""
        return {
            "names": {role: list(map(columns.index, own)) for role, own in self.names.items()},
            "groups": [[columns.index(name), own.to_state()] for name, own in self.groups.items()],
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], columns: list[Hashable]) -> Self:
        return cls(
            {role: [columns[i] for i in own] for role, own in state["names"].items()},
            {columns[i]: Groups(**own) for i, own in state["groups"]},
        )


def _named_columns(role: str, given: object, columns: list[Hashable]) -> list[Hashable]:
    """The columns that have these names, or else these positions."""
    if ROLES[role].several and isinstance(given, list):
        return [name for each in given for name in _named_columns(role, each, columns)]
    if isinstance(given, Hashable) and given in columns:
        return [given]
    if isinstance(given, int | np.integer) and -len(columns) <= given < len(columns):
        return [columns[given]]
    shown = quote(given) if np.isscalar(given) else "A list or an array"
    raise ValueError(
        f"{shown} is not a column of X. `{role}` takes the name or the position of one of "
        f"{quote_some(columns)}."
    )
