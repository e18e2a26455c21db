"""From the table named on the command line to the rows that a command works on."""

import dataclasses
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesmlp.families import FAMILIES
from bayesmlp.labels import counted, quote, quote_some
from bayesmlp.studies.tasks import observes_classes
from bayesmlp.tables.options import FileOptions
from bayesmlp.tables.reading import TableFile

_FEW_VALUES = 10


@dataclasses.dataclass
class Input:
    """Features indexed by their identifiers or else by data row from 1, and what goes with them."""

    X: pd.DataFrame
    notes: list[str]
    y: Any = None
    groups: Any = None
    family: Any = None


@contextmanager
def blaming(path: str) -> Iterator[None]:
    """Name the file in a refusal of its content."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{Path(path)}: {error}") from None


def read_training_rows(arguments: Namespace) -> Input:
    """The features and targets for `fit` and `evaluate`."""
    file = _open(arguments.table, arguments)
    targets, dropped, ids, categorical = (
        _locate(file, getattr(arguments, name)) for name in ("target", "drop", "id", "categorical")
    )
    group = file.locate([arguments.group]) if getattr(arguments, "group", None) else []
    for flag, positions in {"--drop": dropped, "--id": ids, "--group": group}.items():
        if clash := [file.names[position] for position in positions if position in targets]:
            raise ValueError(f"{quote_some(clash)} is given to both --target and {flag}.")
    ids += file.guess_ids(besides={*targets, *dropped, *ids, *categorical, *group})
    left_out = {*targets, *dropped, *ids, *group}
    features = [position for position in range(len(file.names)) if position not in left_out]
    if not features:
        raise ValueError(f"{file.path}: No column is left to predict from. Drop fewer.")
    labels = arguments.task and FAMILIES[arguments.task].labelled
    labelled = [*categorical, *group, *(targets if labels else [])]
    table = _to_frame(file, [*features, *targets, *group], ids, labelled)
    notes = table.attrs.pop("notes")
    with blaming(arguments.table):
        table = _without_missing_targets(table, [file.names[i] for i in targets], notes)
        y = table[[file.names[position] for position in targets]]
        family = FAMILIES[arguments.task or _guess_task(y, arguments, notes)]
        rows = Input(table.iloc[:, : len(features)], notes, family.from_table(y), family=family)
        family.learn(rows.y)
        if group:
            rows.groups = _as_groups(table.iloc[:, -1])
    return rows


def read_new_rows(path: str, model: Any, arguments: Namespace, *, targets: bool = False) -> Input:
    """The model's features, read as they were in training; on request, its targets too."""
    file, encoder = _open(path, arguments), model.encoder_
    family = model._posterior.family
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
    kinds = zip(features, encoder.kinds_, strict=True)
    labelled = [position for position, kind in kinds if kind in ("category", "empty")]
    table = _to_frame(
        file, features + answers, ids, labelled + (answers if family.labelled else [])
    )
    notes = table.attrs.pop("notes")
    y = None
    if targets:
        with blaming(path):
            table = _without_missing_targets(table, [file.names[i] for i in answers], notes)
            y = family.like_training(table.iloc[:, len(features) :])
    X = table.iloc[:, : len(features)].set_axis(encoder.columns_, axis=1)
    if n_missing := int(X.isna().to_numpy()[:, np.array(encoder.kinds_) != "empty"].sum()):
        notes.append(f"Filled {counted(n_missing, 'missing cell')} from the training rows.")
    return Input(X, notes, y, family=family)


def _open(path: str, arguments: Namespace) -> TableFile:
    names = [field.name for field in dataclasses.fields(FileOptions)]
    return TableFile(path, FileOptions(**{name: getattr(arguments, name) for name in names}))


def _to_frame(
    file: TableFile, columns: list[int], ids: list[int], labelled: list[int]
) -> pd.DataFrame:
    table = file.to_frame(columns, ids, labelled)
    if not ids:
        table.index = pd.RangeIndex(1, len(table) + 1)  # Messages count rows as people do.
    return table


def _locate(file: TableFile, given: list[str] | None) -> list[int]:
    """A value is one column's name if there is such a column, and otherwise a list."""
    names = []
    for value in given or []:
        whole = file.lookup.find(value) is not None
        names += [value] if whole else [part.strip() for part in value.split(",")]
    return list(dict.fromkeys(file.locate(names)))


def _locate_targets(file: TableFile, model: Any, arguments: Namespace) -> list[int]:
    found = _locate(file, arguments.target) or file.locate(model.target_names_)
    if len(found) != len(model.target_names_):
        raise ValueError(f"--target needs a column for each of {quote_some(model.target_names_)}.")
    return found


def _match_features(file: TableFile, encoder: Any, besides: list[int]) -> list[int]:
    """The position in the file of each feature."""
    found = [file.lookup.find(name) for name in encoder.columns_]
    # Of the features "a" and "A", a file's one column can only be the one that it spells.
    exact = {i for i, name in zip(found, encoder.columns_, strict=True) if _spells(file, i, name)}
    absent = [
        name
        for i, name in zip(found, encoder.columns_, strict=True)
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
            used, needed = (file.names[i] for i in rest), encoder.columns_
            file.notes.append(f"Matched in order: {quote_some(used)} as {quote_some(needed)}.")
        return rest
    raise ValueError(
        f"The table lacks {counted(len(absent), 'column')} that the model was fitted with: "
        f"{quote_some(absent)}. {file.lookup.suggest(absent[0])}"
    )


def _spells(file: TableFile, position: int | None, name: object) -> bool:
    return position is not None and file.names[position] == str(name)


def _without_missing_targets(
    table: pd.DataFrame, targets: list[str], notes: list[str]
) -> pd.DataFrame:
    missing = table[targets].isna().any(axis=1).to_numpy()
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
    n_values = column.nunique()
    if column.dtype.kind not in "iuf":
        notes.append(f"Task: classification, since {quote(column.name)} holds labels.")
        return "classification"
    if n_values == 1 or (column % 1 != 0).any():
        return "regression"
    classify = n_values <= min(_FEW_VALUES, max(2, len(column) / 2))
    if arguments.likelihood or arguments.target_transform or arguments.noise_prior:
        classify = False
    elif files := arguments.model_file:
        # Whole numbers under the user's own model are counts, unless it observes classes.
        classify = observes_classes(files if isinstance(files, str) else files[0])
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
