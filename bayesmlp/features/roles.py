"""Columns that are not features, such as an exposure: what each role is, and how it is read.

The estimators, the command line, the folds, saved models and model files all follow `ROLES`. To
add a role, write the function that reads its column, and list it there.
"""

import hashlib
import secrets
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayesmlp.features.codings import Category, Number, categories, factorize, keys_of
from bayesmlp.features.identifiers import is_id_name, is_treatment, names_groups
from bayesmlp.features.rows import WEIGHTS
from bayesmlp.features.weights import checked_weights
from bayesmlp.labels import quote, quote_some, refuse


class ColumnRole(NamedTuple):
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


def _trials(column: pd.Series) -> np.ndarray:
    values = Number().encode(column)[:, 0]
    fault = f"The number of trials {quote(column.name)} is not a whole number from 1 to 2³¹"
    whole = (values >= 1) & (values < 2**31) & (values == values.round())
    refuse(column, ~whole, fault, "Correct or drop those rows")
    return values


def _entry(column: pd.Series) -> np.ndarray:
    fault, remedy = f"The entry {quote(column.name)}", "Give a number in the unit of the time"
    if column.dtype.kind in "mM":
        raise ValueError(f"{fault} holds dates or durations. {remedy}.")
    values = Number().encode(column)[:, 0]
    wrong = ~((values >= 0) & (values < np.inf))
    refuse(column, wrong, f"{fault} is missing or negative", f"{remedy}, or 0 from the start")
    return values


def _weights(column: pd.Series) -> np.ndarray:
    return checked_weights(column, len(column))


ROLES: dict[str, ColumnRole] = {
    "exposure": ColumnRole(
        "exposure", "a count's mean is proportional to it", _exposure, ("counts",)
    ),
    "trials": ColumnRole("trials", "the target counts successes out of it", _trials, ("binomial",)),
    "entry": ColumnRole(
        "entry", "a row is at risk only after this time", _entry, ("survival",), absent=0.0
    ),
    "random_effects": ColumnRole(
        "groups", "rows that share a value share an intercept", None, several=True
    ),
    "weights": ColumnRole(
        WEIGHTS, "how many times each row counts, or a survey's weights", _weights, in_table=False
    ),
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
    def of(cls, labels: list[list[Hashable]]) -> Self:
        """Each label lists the groups that it is nested in, and then its own."""
        salt = secrets.token_hex(16)
        shown = ["/".join(map(str, label)) if label[1:] else label[0] for label in labels]
        return cls(salt, *_digests(labels, salt), shown)

    @classmethod
    def learn(cls, columns: list[pd.Series]) -> Self:
        for column in columns:
            found = categories(column)
            known = found if isinstance(found, Category) else Category([])
            codes, values = factorize(column)
            unknown = np.append(known.find(values), -1)[codes] < 0
            refuse(
                column, unknown, f"The group {quote(column.name)} is missing", "Give every row one"
            )
        if columns[1:]:
            labels = _labels(columns)[1]
            first = np.unique(_digests(labels, "")[0], return_index=True)[1]
            groups = cls.of([labels[i] for i in np.sort(first)])
        else:
            groups = cls.of([[level] for level in known.levels])
        if len(groups) < 2:
            raise ValueError(
                f"{quote(columns[-1].name)} holds one group, and random effects need more."
            )
        return groups

    def __len__(self) -> int:
        return len(self.spellings)

    def codes(self, columns: list[pd.Series]) -> np.ndarray:
        """Each row's position among the groups. New groups are numbered on from there."""
        codes, labels = _labels(columns)
        spellings, meanings = _digests(labels, self.salt)
        found = pd.Index(self.spellings).get_indexer(spellings)
        by_meaning = pd.Series(range(len(self)), index=self.meanings)
        by_meaning = by_meaning[~by_meaning.index.duplicated(keep=False)]
        found = np.where(found < 0, by_meaning.reindex(meanings, fill_value=-1), found)
        found[found < 0] = len(self) + np.arange(np.sum(found < 0))
        return found[codes].astype(np.int64)

    def shown(self, codes: np.ndarray) -> pd.Series:
        """The labels of these codes. A model that was loaded can only number its groups."""
        labels = self.labels or [f"group {number + 1}" for number in range(len(self))]
        return pd.Series(np.array([*labels, "new"], dtype=object)[np.minimum(codes, len(self))])

    def to_state(self) -> dict[str, Any]:
        return {"salt": self.salt, "spellings": self.spellings, "meanings": self.meanings}


def _labels(columns: list[pd.Series]) -> tuple[np.ndarray, list[list[Hashable]]]:
    """Each row's place among the distinct combinations of some columns, and those."""
    codes, values = zip(*map(factorize, columns), strict=True)
    distinct, places = np.unique(np.column_stack(codes), axis=0, return_inverse=True)
    return places, [
        ["" if i < 0 else own[i] for own, i in zip(values, row, strict=True)] for row in distinct
    ]


def _digests(labels: list[list[Hashable]], salt: str) -> tuple[list[str], list[str]]:
    """Of each label's spelling, and of its meaning."""
    parts = [keys_of(list(part)) for part in zip(*labels, strict=True)]
    spellings, meanings = (
        [
            hashlib.blake2b("\0".join(key).encode(), digest_size=12, key=salt.encode()).hexdigest()
            for key in zip(*keys, strict=True)
        ]
        for keys in zip(*parts, strict=True)
    )
    return spellings, meanings


@dataclass
class RoleColumns:
    """`names` holds the columns of each role that a table has, and `groups` those of labels.

    A grouping may be nested within its `parents`. `slopes` holds the features along which each has
    random slopes, if the user listed them. `guessed` says that the user named no grouping. The
    groupings in `features` are among the encoder's columns too.
    """

    names: dict[str, list[Hashable]]
    groups: dict[Hashable, Groups] = field(default_factory=dict)
    parents: dict[Hashable, list[Hashable]] = field(default_factory=dict)
    slopes: dict[Hashable, list[Hashable]] | None = None
    guessed: bool = False
    features: list[Hashable] = field(default_factory=list)

    @classmethod
    def learn(cls, table: pd.DataFrame, given: Mapping[str, object]) -> Self:
        """From the value of each role's argument: None, or names or positions of columns."""
        roles, columns = cls({}), table.columns.tolist()
        for role, value in given.items():
            if value is not None:
                roles._name(role, value, columns)
        if given.get("random_effects") is None:
            free = [name for name in columns if is_id_name(name) and name not in roles.columns]
            found = [name for name in free if names_groups(name, table[name])]
            if found:
                roles.names["random_effects"], roles.guessed = found, True
        if len(set(roles.columns)) < len(roles.columns):
            raise ValueError(
                f"{' and '.join(roles.names)} name the same column. Give each its own."
            )
        for role, names in roles.names.items():
            for name in names if ROLES[role].read is None else []:
                roles.groups[name] = Groups.learn(roles._nest(name, table))
        for name in roles.parents:
            if is_treatment(name, table[name], len(roles.groups[name])):
                roles.features.append(name)
        return roles

    def _name(self, role: str, given: object, columns: list[Hashable]) -> None:
        listed = [given]
        if ROLES[role].several and isinstance(given, list | tuple | dict) and given not in columns:
            listed = list(given)
        for each in listed:
            nested = ROLES[role].read is None and isinstance(each, str) and each not in columns
            parts = str(each).split("/") if nested else [each]
            path = [_column(role, part, columns) for part in parts]
            names = self.names.setdefault(role, [])
            names += [name for name in path if name not in names]
            self.parents |= {name: path[:depth] for depth, name in enumerate(path) if depth}
            if isinstance(given, dict):
                along = given[each] if isinstance(given[each], list | tuple) else [given[each]]
                self.slopes = (self.slopes or {}) | {
                    path[-1]: [_column(role, c, columns) for c in along]
                }

    def _nest(self, name: Hashable, table: Mapping[Hashable, pd.Series]) -> list[pd.Series]:
        return [table[each] for each in (*self.parents.get(name, []), name)]

    @property
    def named(self) -> list[Hashable]:
        """Every column that has a role."""
        return [name for columns in self.names.values() for name in columns]

    @property
    def columns(self) -> list[Hashable]:
        """Those that are no features."""
        return [name for name in self.named if name not in self.features]

    @property
    def groupings(self) -> list[Hashable]:
        """Those that are only the labels of groups."""
        return [name for name in self.groups if name not in self.features]

    @property
    def optional(self) -> list[Hashable]:
        """The columns that new rows may lack."""
        roles = [role for role in self.names if ROLES[role].absent is not None]
        return [name for role in roles for name in self.names[role]]

    def encode(self, table: Mapping[Hashable, pd.Series], rows: int) -> dict[str, np.ndarray]:
        """The extras of some rows, from those of the columns that they have."""

        def values(role: ColumnRole, name: Hashable) -> np.ndarray:
            if name not in table:
                return np.full(rows, role.absent)
            if role.read is None:
                return self.groups[name].codes(self._nest(name, table))
            return role.read(table[name])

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
        if self.guessed:
            notes.append(
                "That grouping was guessed, since an identifier repeats. To make it a feature, set "
                "random_effects=[] or give it another name."
            )
        return notes

    def to_state(self, columns: list[Hashable]) -> dict[str, Any]:
        """Plain values for JSON, in which a column is its position among `columns`."""
        return {
            "names": {role: list(map(columns.index, own)) for role, own in self.names.items()},
            "groups": [[columns.index(name), own.to_state()] for name, own in self.groups.items()],
            "parents": [
                list(map(columns.index, [name, *own])) for name, own in self.parents.items()
            ],
            "features": list(map(columns.index, self.features)),
            "slopes": self.slopes
            and [list(map(columns.index, [name, *own])) for name, own in self.slopes.items()],
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], columns: list[Hashable]) -> Self:
        listed = state.get("slopes")
        return cls(
            {role: [columns[i] for i in own] for role, own in state["names"].items()},
            {columns[i]: Groups(**own) for i, own in state["groups"]},
            {columns[i]: [columns[j] for j in own] for i, *own in state["parents"]},
            listed and {columns[i]: [columns[j] for j in own] for i, *own in listed},
            features=[columns[i] for i in state.get("features", [])],
        )


def _column(role: str, given: object, columns: list[Hashable]) -> Hashable:
    """The column that has this name, or else this position."""
    if isinstance(given, Hashable) and given in columns:
        return given
    if isinstance(given, int | np.integer) and -len(columns) <= given < len(columns):
        return columns[given]
    shown = quote(given) if np.isscalar(given) else "A list or an array"
    raise ValueError(
        f"{shown} is not a column of X. `{role}` takes the name or the position of one of "
        f"{quote_some(columns)}."
    )
