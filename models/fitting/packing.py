"""Between named tuples of arrays, and the flat arrays that a part keeps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesmlp.models.fitting.parts import Arrays


def packed(*parts: NamedTuple) -> Arrays:
    """The fields of some named tuples, each under the name of its class and its own."""
    return {
        f"{type(part).__name__.lower()}_{name}": np.asarray(value)
        for part in parts
        for name, value in part._asdict().items()
    }


def unpacked[Part: NamedTuple](kind: type[Part], arrays: Arrays) -> Part:
    """A field that the arrays lack has its default."""
    keys = {name: f"{kind.__name__.lower()}_{name}" for name in kind._fields}
    values = kind._field_defaults | {name: arrays[k] for name, k in keys.items() if k in arrays}
    return kind._make(values[name] for name in kind._fields)


def stacked[Part: NamedTuple](parts: Sequence[Part]) -> Part:
    """Several named tuples as one, whose fields have a new first axis."""
    return parts[0]._make(map(np.array, zip(*parts, strict=True)))


def unstacked[Part: NamedTuple](parts: Part) -> list[Part]:
    return [parts._make(fields) for fields in zip(*parts, strict=True)]
