"""Between records with named fields, and the flat arrays that a saved file holds.

A field is saved under its name. The entries of a named tuple, a dict or a list get that name as a
prefix, and the fields of a nested dataclass get none. A field that is None or private is left out.
"""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Any, NamedTuple, get_args, get_origin, get_type_hints

import numpy as np

type Arrays = dict[str, np.ndarray]


def packed(record: Any, prefix: str = "") -> Arrays:
    if is_dataclass(record):
        record = {field.name: getattr(record, field.name) for field in fields(record)}
    elif isinstance(record, tuple):
        record = record._asdict()  # type: ignore[attr-defined]
    arrays: Arrays = {}
    for name, value in record.items():
        if name.startswith("_") and not isinstance(value, np.ndarray):
            continue
        if isinstance(value, list):
            for number, entry in enumerate(value):
                arrays |= packed(entry, f"{prefix}{name}_{number}_")
        elif is_dataclass(value):
            arrays |= packed(value, prefix)
        elif isinstance(value, tuple | Mapping):
            arrays |= packed(value, f"{prefix}{name}_")
        elif value is not None:
            arrays[prefix + name] = np.asarray(value)
    return arrays


def unpacked[Record](kind: type[Record], arrays: Arrays, prefix: str = "") -> Record:
    """A field that the arrays lack has its default. If it has none, this raises a KeyError."""
    values = {}
    for name, hint, has_default in _fields(kind):  # type: ignore[arg-type]
        try:
            values[name] = _value(hint, arrays, prefix, name)
        except KeyError:
            if not has_default:
                raise
    return kind(**values)


@cache
def _fields(kind: type) -> list[tuple[str, Any, bool]]:
    hints, found = get_type_hints(kind), []
    for name, parameter in inspect.signature(kind).parameters.items():
        if name.startswith("_"):
            continue
        hint = hints[name]
        hint = get_args(hint)[0] if isinstance(hint, UnionType) else hint
        found.append((name, hint, parameter.default is not parameter.empty))
    return found


def _value(hint: Any, arrays: Arrays, prefix: str, name: str) -> Any:
    inner = f"{prefix}{name}_"
    if get_origin(hint) is dict:
        names = [key.removeprefix(inner) for key in arrays if key.startswith(inner)]
        return {own: _value(get_args(hint)[1], arrays, inner, own) for own in names}
    if get_origin(hint) is list:
        numbers = {int(key[len(inner) :].split("_")[0]) for key in arrays if key.startswith(inner)}
        return [unpacked(get_args(hint)[0], arrays, f"{inner}{own}_") for own in sorted(numbers)]
    if hint is np.ndarray:
        return arrays[prefix + name]
    if hint in (bool, int, float, str):
        return hint(arrays[prefix + name].item())
    return unpacked(hint, arrays, prefix if is_dataclass(hint) else inner)


def stacked[Record: NamedTuple](records: Sequence[Record]) -> Record:
    """Several named tuples as one, whose fields have a new first axis."""
    return records[0]._make(map(np.array, zip(*records, strict=True)))


def unstacked[Record: NamedTuple](records: Record) -> list[Record]:
    return [records._make(values) for values in zip(*records, strict=True)]
