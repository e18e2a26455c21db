"""Fit a model's parts to the draft that its file builds, and then build the model itself."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, wraps
from typing import Any

import numpy as np
import pymc as pm

from bayesmlp.models.fitting.building import Build
from bayesmlp.models.fitting.density import Density
from bayesmlp.models.fitting.inputs import InputColumns
from bayesmlp.models.fitting.parts import Parts


class Draft:
    """A build in which f(x) is a stand-in. Parts keep the work that they share in `searches`."""

    def __init__(self, build: Build) -> None:
        self.build = build
        self.searches: dict[int, Any] = {}

    @cached_property
    def density(self) -> Density:
        return Density(self.build)

    @property
    def weights(self) -> np.ndarray:
        """Each row's weight in the likelihood."""
        weights = self.build.model.named_vars.get("sample_weight")
        return np.ones(len(self.build.columns.X)) if weights is None else weights.get_value()


def fit_parts(start: Build, run: Callable[[Build], object]) -> Build:
    """Add the parts that `start` lacks. `run` builds the model, and its last build is returned."""
    build = replace(start)
    run(build)
    if not build.pending:
        return build
    draft = Draft(build)
    start.parts.update({key: fit(draft) for key, fit in build.pending.items()})
    build = replace(start)
    run(build)
    return build


def fitted(build: Callable[..., pm.Model]) -> Callable[..., pm.Model]:
    """A model file's `build` for plain PyMC. It first fits whatever the model needs beforehand."""

    @wraps(build)
    def model(X: np.ndarray, y: np.ndarray, **options: object) -> pm.Model:
        columns = InputColumns.plain(X)
        X, y = columns.X, np.asarray(y)
        start = Build(Parts(), columns)
        return fit_parts(start, lambda each: each.run(lambda: build(X, y, **options))).model

    return model
