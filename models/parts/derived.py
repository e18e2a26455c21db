"""Arrays that a part of a model derives from the training rows, such as the basis of its curves.

A fit keeps them in its recipe, and hands them back whenever it builds the model again. So a saved
model depends neither on a later release's constants nor on the signs that a machine gives an SVD.
In plain PyMC nothing is kept, and each build derives them anew.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

import numpy as np

type Arrays = dict[str, np.ndarray]


class _Build(NamedTuple):
    kept: dict[str, Arrays]
    constants: Mapping[str, Mapping[str, float]]
    calls: Counter[str]


_BUILD: ContextVar[_Build | None] = ContextVar("build", default=None)


@contextmanager
def keeping(
    kept: dict[str, Arrays], constants: Mapping[str, Mapping[str, float]] | None = None
) -> Iterator[None]:
    """During one build, take derived arrays from `kept`, and add to it those that it lacks.

    `constants` holds, by the arrays' name, keyword arguments for the function that derives them.
    """
    token = _BUILD.set(_Build(kept, constants or {}, Counter()))
    try:
        yield
    finally:
        _BUILD.reset(token)


def kept(name: str) -> Arrays:
    """The arrays that a recipe has put under this name, if it has."""
    build = _BUILD.get()
    return {} if build is None else build.kept.get(name, {})


def derived(name: str, derive: Callable[..., Arrays]) -> Arrays:
    """The arrays that are kept under this name, or else those that `derive` gives."""
    build = _BUILD.get()
    if build is None:
        return derive()
    # An edited model may call a part twice, as for a second network.
    build.calls[name] += 1
    key = name if build.calls[name] == 1 else f"{name}_{build.calls[name]}"
    if key not in build.kept:
        build.kept[key] = derive(**build.constants.get(name, {}))
    return build.kept[key]
