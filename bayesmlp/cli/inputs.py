"""From the table named on the command line to the rows that a command works on."""

from __future__ import annotations

import dataclasses
from argparse import Namespace
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesmlp.evaluation.arguments import Target
from bayesmlp.evaluation.censoring import split_limits
from bayesmlp.families import FAMILIES, Family
from bayesmlp.features import TableEncoder
from bayesmlp.features.codings import Category
from bayesmlp.features.roles import ROLES
from bayesmlp.features.weights import checked_weights
from bayesmlp.labels import counted, quote, quote_some
from bayesmlp.tables.names import ColumnNames
from bayesmlp.tables.options import FileOptions
from bayesmlp.tables.reading import TableFile

if TYPE_CHECKING:
    from bayesmlp.estimators.base import BayesianMLP

_FEW_VALUES = 10
# Where the table stands in its file. A new file may well be laid out more plainly.
_LAYOUT = ("sep", "header", "skip_rows", "transpose", "sheet")


@dataclasses.dataclass
class Input:
    """Features indexed by their identifiers or else by data row from 1, and what goes with them."""

    X: pd.DataFrame
    notes: list[str]
    family: type[Family]
    y: Target | None = None
    groups: np.ndarray | None = None
    weights: np.ndarray | None = None
    roles: dict[str, object] = dataclasses.field(default_factory=dict)
    by: list[Hashable] = dataclasses.field(default_factory=list)


@contextmanager
def blaming(path: str) -> Iterator[None]:
    """Name the file in a refusal of its content."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{Path(path)}: {error}") from None


def named(names: list, given: str) -> Hashable:
    """The one of these columns that the user has typed."""
    return names[ColumnNames(list(map(str, names))).locate([given])[0]]


def read_training_rows(arguments: Namespace) -> Input:
    """The features and targets for `fit` and `evaluate`."""
    file = _open(arguments.table, arguments, {})
    targets, dropped, ids, categorical = (
        _locate(file, getattr(arguments, name)) for name in ("target", "drop", "id", "categorical")
    )
    event = _event(file, arguments)
    given = {
        name: _locate(file, getattr(arguments, name, None), name) for name in ("group", *ROLES)
    }
    roles = {name: positions for name, positions in given.items() if positions}
    with_role = [position for positions in roles.values() for position in positions]
    targets += list(event)
    for name, positions in ({"drop": dropped, "id": ids} | roles).items():
        flag = f"--{name.replace('_', '-')}"
        if clash := [file.names[position] for position in positions if position in targets]:
            raise ValueError(f"{quote_some(clash)} is given to both --target and {flag}.")
        if name in roles and positions[1:] and not (name in ROLES and ROLES[name].several):
            raise ValueError(f"{flag} takes one column.")
    ids += file.guess_ids(besides={*targets, *dropped, *ids, *categorical, *with_role})
    left_out = {*targets, *dropped, *ids, *with_role}
    features = [position for position in range(len(file.names)) if position not in left_out]
    if not features and "random_effects" not in roles:
        raise ValueError(f"{file.path}: No column is left to predict from. Drop fewer.")
    in_table = {name: own for name, own in roles.items() if name in ROLES and ROLES[name].in_table}
    features += [position for positions in in_table.values() for position in positions]
    family = _asked_family(arguments)
    labelled = list(categorical)
    for name, positions in roles.items():
        labelled += positions if name == "group" or ROLES[name].read is None else []
    labelled += targets if (family and family.unordered) or arguments.order else []
    table = _to_frame(file, [*dict.fromkeys([*features, *targets, *with_role])], ids, labelled)
    notes = table.attrs.pop("notes")
    with blaming(arguments.table):
        names = [file.names[position] for position in targets]
        table = _without_missing_targets(table, names, notes, bool(event))
        y = _with_events(table[names], event, notes)
        y = _ordered(y, arguments.order) if arguments.order else y
        family = family or FAMILIES[_guess_task(y, arguments, notes)]
        rows = Input(table.iloc[:, : len(features)], notes, family, family.columns.target(y))
        family.learn(rows.y, **family.options_of(arguments))
        rows.X.attrs["task_given"] = bool(arguments.task)
        for name, positions in in_table.items():
            names = [file.names[position] for position in positions]
            rows.roles[name] = names if names[1:] else names[0]
        if arguments.random_effects:
            rows.roles["random_effects"] = _groupings(file, arguments.random_effects)
        if "group" in roles:
            rows.groups = _as_groups(table[file.names[roles["group"][0]]])
        if "weights" in roles:
            rows.weights = checked_weights(table[file.names[roles["weights"][0]]], len(table))
    return rows


def _asked_family(arguments: Namespace) -> type[Family] | None:
    """The family that the options name or imply, if they do."""
    implied = {"survival": arguments.event, "ordinal": arguments.order}
    asked = {FAMILIES[task] for task, given in implied.items() if given}
    if (file := _model_file(arguments)) or arguments.likelihood:
        from bayesmlp.specification.model_file import family_named  # which imports PyMC

        asked |= set(filter(None, [family_named(arguments.likelihood, file)]))
    elif not asked:
        roles = [role for name, role in ROLES.items() if getattr(arguments, name)]
        asked = {FAMILIES[role.tasks[0]] for role in roles if role.tasks}
    if arguments.task and not any(issubclass(family, FAMILIES[arguments.task]) for family in asked):
        asked.add(FAMILIES[arguments.task])
    if len(asked) > 1:
        tasks = " and ".join(sorted(family.task for family in asked))
        raise ValueError(f"The options ask for both {tasks}. Leave one of them out.")
    return asked.pop() if asked else None


def _model_file(arguments: Namespace) -> str | None:
    """The user's model file, or the first of several."""
    files = arguments.model_file
    return files[0] if isinstance(files, list) else files


def _event(file: TableFile, arguments: Namespace) -> dict[int, str | None]:
    """The position of --event's column, with the value that marks an event if one is given."""
    if not (given := getattr(arguments, "event", None)):
        return {}
    name, equals, value = given.rpartition("=")
    whole = not equals or file.lookup.find(given) is not None
    if not whole and getattr(arguments, "cause", None):
        raise ValueError(f"With --cause, give only the column: --event {name}.")
    return {file.locate([given if whole else name])[0]: None if whole else value}


def _with_events(y: pd.DataFrame, event: dict[int, str | None], notes: list[str]) -> pd.DataFrame:
    for value in filter(None, event.values()):
        codes, levels = pd.factorize(y.iloc[:, -1])
        (found,) = Category(levels.tolist()).find([value])
        if found < 0:
            raise ValueError(
                f"{quote(y.columns[-1])} holds {quote_some(levels)}, and never {value!r}."
            )
        if len(levels) > 2:
            notes.append(
                f"{quote_some(levels.delete(found))} all count as censoring. If one is a competing "
                "event, that overstates the risk: give --cause and --censored."
            )
        y = y.copy()
        y.isetitem(y.shape[1] - 1, np.where(codes < 0, np.nan, codes == found))
    return y


def _ordered(y: pd.DataFrame, order: str) -> pd.DataFrame:
    column, listed = y.iloc[:, 0], list(dict.fromkeys(part.strip() for part in order.split(",")))
    levels = column.unique().tolist()
    ranks = Category([name.casefold() for name in listed]).find([str(v).casefold() for v in levels])
    if (ranks < 0).any():
        absent = (level for level, rank in zip(levels, ranks, strict=True) if rank < 0)
        raise ValueError(f"--order lacks {quote_some(absent)}, which {quote(column.name)} holds.")
    codes = ranks[pd.Index(levels).get_indexer(column)]
    spelled = dict(enumerate(listed)) | dict(zip(ranks.tolist(), levels, strict=True))
    grades = pd.Categorical.from_codes(codes, pd.Index(list(spelled.values())), ordered=True)
    return y.assign(**{str(column.name): grades})


def read_new_rows(
    path: str, model: BayesianMLP, arguments: Namespace, *, targets: bool = False
) -> Input:
    """The model's features, read as they were in training; on request, its targets too."""
    reading = model._fitted.recipe.reading
    plain = {name: value for name, value in reading.items() if name not in _LAYOUT}
    try:
        return _new_rows(_open(path, arguments, plain), model, arguments, targets)
    except ValueError as refusal:
        with suppress(ValueError):
            if plain != reading:
                return _new_rows(_open(path, arguments, reading), model, arguments, targets)
        raise refusal


def _new_rows(file: TableFile, model: BayesianMLP, arguments: Namespace, targets: bool) -> Input:
    path, encoder, family = str(file.path), model.encoder_, type(model._posterior.family)
    needed, count = _needed(file, encoder), len(encoder.columns_)
    answers = _locate_targets(file, model, arguments) if targets else []
    ids = _locate(file, getattr(arguments, "id", None))
    with blaming(path):
        features = _match_features(file, encoder, besides=[*answers, *ids])
        if not ids:
            known = (file.lookup.find(name) for name in encoder.index_names_ + encoder.id_columns_)
            ids = sorted({position for position in known if position is not None} - {*features})
            outcomes = (file.lookup.find(name) for name in model.target_names_)
            taken = {*features, *ids, *(i for i in outcomes if i is not None)}
            ids = sorted(ids + file.guess_ids(besides=taken))
    kinds = [
        *encoder.kinds_,
        *("category" if name in encoder.roles_.groups else "number" for name in needed[count:]),
    ]
    labelled = [
        position
        for position, kind in zip(features, kinds, strict=True)
        if kind in ("category", "empty")
    ]
    file.trained = dict(zip(features[:count], encoder._codings, strict=True))
    by = _locate(file, getattr(arguments, "by", None))
    further = [position for position in by if position not in features]
    table = _to_frame(
        file,
        [*dict.fromkeys(features + answers + further)],
        ids,
        labelled + (answers if family.labelled else []),
    )
    notes = table.attrs.pop("notes")
    y = None
    if targets:
        with blaming(path):
            table = _without_missing_targets(
                table, [file.names[i] for i in answers], notes, family is FAMILIES["survival"]
            )
            y = family.columns.new_target(
                model,
                _with_events(
                    table.iloc[:, len(features) : len(features + answers)],
                    _event(file, arguments),
                    notes,
                ),
            )
    X = table.iloc[:, : len(features)].set_axis(needed, axis=1)
    if n_missing := int(X.isna().to_numpy()[:, np.array(kinds) != "empty"].sum()):
        notes.append(f"Filled {counted(n_missing, 'missing cell')} from the training rows.")
    if not encoder.by_name_:  # then the model takes columns by position
        X = X[encoder.input_names_]
    names = dict(zip(features, needed, strict=True)) | {i: file.names[i] for i in further}
    X = X.assign(**{file.names[i]: table[file.names[i]] for i in further})
    return Input(X, notes, family, y, by=[names[i] for i in by])


def _open(path: str, arguments: Namespace, saved: dict[str, Any]) -> TableFile:
    """A file, under the reading options that are given, and otherwise those that were `saved`."""
    names = {field.name for field in dataclasses.fields(FileOptions)}
    given = {name: v for name, v in vars(arguments).items() if name in names and v is not None}
    if given.keys() & {"decimal", "thousands"}:  # each implies the other
        saved = {name: saved[name] for name in saved.keys() - {"decimal", "thousands"}}
    file = TableFile(path, FileOptions(**saved | given))
    if used := [f"{name}={value!r}" for name, value in saved.items() if name not in given]:
        file.notes.append(f"Read as the training table was: {', '.join(used)}.")
    return file


def _to_frame(
    file: TableFile, columns: list[int], ids: list[int], labelled: list[int]
) -> pd.DataFrame:
    table = file.to_frame(columns, ids, labelled)
    if not ids:
        table.index = pd.RangeIndex(1, len(table) + 1)  # Messages count rows as people do.
    return table


def _split(file: TableFile, values: list[str] | None, mark: str) -> list[str]:
    """A value is one column's name if there is such a column, and otherwise a list."""
    names = []
    for value in values or []:
        whole = file.lookup.find(value) is not None
        names += [value] if whole else [part.strip() for part in value.split(mark)]
    return names


def _locate(file: TableFile, given: list[str] | None, role: str = "") -> list[int]:
    names = _split(file, given, ",")
    if role == "random_effects":
        names = _split(file, [_split(file, [name], ":")[0] for name in names], "/")
    return list(dict.fromkeys(file.locate(names)))


def _groupings(file: TableFile, given: list[str]) -> list[str] | dict[str, list[str]]:
    """--random-effects, where school/class nests and patient:week adds a slope."""

    def spelled(names: list[str]) -> list[str]:
        return [file.names[position] for position in file.locate(names)]

    parts = [_split(file, [name], ":") for name in _split(file, given, ",")]
    found = {
        "/".join(spelled(_split(file, own[:1], "/"))): spelled([*filter(None, own[1:])])
        for own in parts
    }
    return found if any(own[1:] for own in parts) else list(found)


def _locate_targets(file: TableFile, model: BayesianMLP, arguments: Namespace) -> list[int]:
    event = list(_event(file, arguments))
    found = _locate(file, arguments.target) or file.locate(
        model.target_names_[: 1 if event else None]
    )
    found += event
    if len(found) != len(model.target_names_):
        raise ValueError(f"--target needs a column for each of {quote_some(model.target_names_)}.")
    return found


def _needed(file: TableFile, encoder: TableEncoder) -> list[Hashable]:
    """The features, and the columns with roles that the file must have or does have."""
    lacking = [name for name in encoder.roles_.optional if file.lookup.find(name) is None]
    return [*encoder.columns_, *(name for name in encoder.roles_.columns if name not in lacking)]


def _match_features(file: TableFile, encoder: TableEncoder, besides: list[int]) -> list[int]:
    """The position in the file of each feature."""
    needed = _needed(file, encoder)
    found = [file.lookup.find(name) for name in needed]
    # Of the features "a" and "A", a file's one column can only be the one that it spells.
    exact = {i for i, name in zip(found, needed, strict=True) if _spells(file, i, name)}
    absent = [
        name
        for i, name in zip(found, needed, strict=True)
        if i is None or (i in exact and not _spells(file, i, name))
    ]
    headless = file.options.header is False
    others = {*range(len(file.names))} - {*besides}
    just_features = headless and len(others) == len(found)
    # The names x0, x1... only count columns, so an identifier or a target in front shifts them.
    shifted = just_features or (headless and not encoder.by_name_)
    if not absent and not shifted:
        return [position for position in found if position is not None]
    if not encoder.by_name_ or headless:
        # One side has no names, so only the order can match them.
        rest = sorted(others if just_features else others - {*file.guess_ids(besides)})
        if len(rest) != len(found):
            raise ValueError(
                f"Without names, columns are matched in order. The model needs {len(found):,}, "
                f"and the table has {len(rest):,}."
            )
        if rest != found:
            used = (file.names[i] for i in rest)
            file.notes.append(f"Matched in order: {quote_some(used)} as {quote_some(needed)}.")
        return rest
    raise ValueError(
        f"The table lacks {counted(len(absent), 'column')} that the model was fitted with: "
        f"{quote_some(absent)}. {file.lookup.suggest(absent[0])}"
    )


def _spells(file: TableFile, position: int | None, name: object) -> bool:
    return position is not None and file.names[position] == str(name)


def _without_missing_targets(
    table: pd.DataFrame, targets: list[str], notes: list[str], survival: bool
) -> pd.DataFrame:
    """Leaving out a row that lacks only its time or its status would bias a survival curve."""
    missing = table[targets].isna()
    missing = (missing.all(axis=1) if survival else missing.any(axis=1)).to_numpy()
    if missing.all():
        raise ValueError(f"No row has a value for the target {quote_some(targets)}.")
    if missing.any():
        notes.append(f"Left out {counted(int(missing.sum()), 'row')} with a missing target.")
    return table[~missing]


def _guess_task(y: pd.DataFrame, arguments: Namespace, notes: list[str]) -> str:
    """Regression or classification. Where either could be meant, a note says which is assumed."""
    column = y.iloc[:, 0]
    if y.shape[1] > 1 or column.dtype.kind in "Mm":
        return "regression"
    n_values, (limits, sides) = column.nunique(), split_limits(column)
    numbers = pd.to_numeric(limits, errors="coerce")
    if sides.any() and numbers.notna().all():
        measured = np.unique(numbers[sides == 0])
        # <1, 1, 2 and >2 may well be classes, but titres such as <10, 10, 20 and 40 are not.
        if n_values > _FEW_VALUES or (numbers % 1).any() or (np.diff(measured) > 1).any():
            return "regression"
    if column.dtype.kind not in "iuf":
        notes.append(f"Task: classification, since {quote(column.name)} holds labels.")
        return "classification"
    if n_values == 1 or (column % 1 != 0).any():
        return "regression"
    classify = n_values <= min(_FEW_VALUES, max(2, len(column) / 2))
    if (
        arguments.likelihood
        or arguments.target_transform
        or arguments.noise_prior
        or arguments.bounds
    ):
        classify = False
    elif file := _model_file(arguments):
        from bayesmlp.specification.model_file import ModelFile

        # Whole numbers under the user's own model are counts, unless it observes classes.
        classify = ModelFile.read(file).observes_classes()
    assumed, other = ("classification", "regression")[:: 1 if classify else -1]
    notes.append(
        f"Task: assumed {assumed} for {quote(column.name)}, which holds {n_values:,} different "
        f"whole numbers. Otherwise, set --task {other}."
    )
    return assumed


def _as_groups(column: pd.Series) -> np.ndarray:
    if column.isna().any():
        raise ValueError(
            f"The group {quote(column.name)} is missing in row "
            f"{quote(column.index[column.isna()][0])}. Give every row a group."
        )
    return pd.factorize(column)[0]
