"""Find the inputs and targets in a model file's model, and check that it keeps the contract."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors

from bayesmlp.families import Family
from bayesmlp.families.predictions import Predictions
from bayesmlp.features.rows import WEIGHTS, Rows
from bayesmlp.inference.backend.compiled import in_doubles
from bayesmlp.inference.backend.standing import declare, standing_of
from bayesmlp.inference.parameters import seeded
from bayesmlp.inference.predictive import Predictor
from bayesmlp.models.fitting.building import Build
from bayesmlp.models.reductions.row_space import NotReducibleError, in_row_space
from bayesmlp.specification.model_file import ModelFile

WEIGHTING = "weighting"
"""The name of the potential by which rows count as their weights say."""


@dataclass
class BoundModel:
    """A model, and the names of its `pm.Data` for X, for a wide table's `unreduced` X, and y."""

    model: pm.Model
    inputs: list[str]
    unreduced: list[str]
    targets: str
    extras: list[str]
    family: Family
    build: Build
    new_y: Variable
    """The y of a new row, which predictions concern."""

    def data(self, rows: Rows, unreduced: np.ndarray | None = None) -> dict[str, Any]:
        """New values for those data. An extra is held under its own name."""
        inputs = dict.fromkeys(self.inputs, rows.X) | dict.fromkeys(self.unreduced, unreduced)
        return inputs | rows.extras

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of every free variable and `Deterministic`."""
        return shapes_of(self.model)

    @property
    def size(self) -> int:
        """How many numbers one draw holds."""
        return sum(int(np.prod(shape)) for shape in self.shapes.values())

    @cached_property
    def predictor(self) -> Predictor:
        def summary(predictor: Predictor) -> Variable | None:
            return self.family.predictions(self.family, predictor).summary()

        by_row = [self.targets, *self.extras]
        starts = self.build.declared.hazard_starts
        levels = self.family.levels
        return Predictor(self.model, self.shapes, by_row, levels, summary, self.new_y, starts)

    @cached_property
    def predictions(self) -> Predictions:
        return self.family.predictions(self.family, self.predictor)

    @in_doubles()
    def in_row_space(self, Z: np.ndarray) -> "BoundModel":
        """The model of a wide table's coordinates Z. Or it raises `NotReducibleError`."""
        if len(self.inputs) > 1:
            raise NotReducibleError("the file holds the inputs twice")
        reduced = in_row_space(self.model, self.model[self.inputs[0]], Z, [self.new_y])
        declare(reduced.model, shipped=standing_of(self.model).shipped)
        (new_y,) = reduced.further
        return replace(self, model=reduced.model, unreduced=reduced.unreduced, new_y=new_y)


@in_doubles()
def bind(
    file: ModelFile, rows: Rows, options: dict[str, Any], family: Family, build: Build
) -> BoundModel:
    """Build the file's model, and recognise its data by their values."""
    model = file.build(rows, options, build)
    X, y = rows.X, rows.y
    for name in rows.extras.keys() - {WEIGHTS, *(data.name for data in model.data_vars)}:
        raise file.error(f'{name} must be held as pm.Data("{name}", {name}), as X is')
    if [rv.name for rv in model.observed_RVs] != ["y"]:
        found = ", ".join(rv.name for rv in model.observed_RVs) or "none"
        raise file.error(f"the model needs exactly one observed variable, named y; it has {found}")
    if not model.free_RVs:
        raise file.error("the model has no free variables, so nothing to learn")

    def holding(array: np.ndarray, root: Variable) -> list[str]:
        used = set(ancestors([root]))
        held = {v.name: v.get_value(borrow=True) for v in model.data_vars if v in used}
        return [
            name
            for name, value in held.items()
            if name not in rows.extras
            if value.shape == array.shape and np.allclose(value, array)
        ]

    if model["y"].dtype.startswith("int") and np.any(y % 1):
        raise file.error(
            "y's distribution is of whole numbers, and the targets are not, or have a transform"
        )
    targets = holding(y, model.rvs_to_values[model["y"]])
    if len(targets) != 1:
        raise file.error(
            'y must observe the targets as given, as in observed=pm.Data("targets", y)'
        )
    inputs = [name for name in holding(X, model["y"]) if name not in targets]
    if not inputs:
        raise file.error(
            'y must depend on the inputs as given, held as pm.Data("X", X), so that new rows can '
            "take their place. Transform them after that, with pm.math"
        )
    if WEIGHTS in rows.extras:
        with model:  # each row is counted once already
            logp = observed_log_density(model)
            further = pm.Data(WEIGHTS, rows.extras[WEIGHTS]) - 1
            pm.Potential(WEIGHTING, further * logp.sum(axis=tuple(range(1, logp.ndim))))
    declare(model, shipped=file.unedited)
    new_y = build.declared.new_y(model)
    return BoundModel(model, inputs, [], targets[0], list(rows.extras), family, build, new_y)


def observed_log_density(model: pm.Model) -> Variable:
    """That of each target, as a graph of the model's free variables."""
    # PyMC copies the graph of a censored y, and any random variables in it.
    held = {rv: rv.type() for rv in model.free_RVs}
    y = graph_replace(model["y"], held, strict=False)
    logp = pm.logp(y, model.rvs_to_values[model["y"]], warn_rvs=False)
    return graph_replace(logp, {value: rv for rv, value in held.items()}, strict=False)


def shapes_of(model: pm.Model) -> dict[str, tuple[int, ...]]:
    variables = [*model.free_RVs, *model.deterministics]
    shapes = {variable.name: variable.type.shape for variable in variables}
    if unknown := [variable for variable in variables if None in shapes[variable.name]]:
        sized = [rv for rv in model.free_RVs if rv not in unknown]  # a flat prior has no draws
        ones = {rv: pt.ones(rv.type.shape, rv.dtype) for rv in sized}
        found = seeded(graph_replace([v.shape for v in unknown], ones, strict=False), 0)()
        shapes |= {v.name: tuple(map(int, shape)) for v, shape in zip(unknown, found, strict=True)}
    return shapes
