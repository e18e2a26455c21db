"""A first run of a user's file, which shows how the table must be prepared for it."""

from dataclasses import replace
from typing import NamedTuple

from bayesmlp.features.rows import Rows
from bayesmlp.specification.blueprint import Blueprint
from bayesmlp.specification.contract import BoundModel, bind
from bayesmlp.specification.graph.checks import check_as_written, predicting
from bayesmlp.specification.graph.units import suits_a_standardised_y
from bayesmlp.specification.model_file import ModelFile


class Needs(NamedTuple):
    fitted_prior: str | None
    """The name of the infinite or the sparse prior, if the file calls for one of those."""
    is_linear: bool
    standardizes: bool
    """Whether y may reach the file in another unit, without changing what the file says."""


def probe(blueprint: Blueprint) -> Needs:
    """The blueprint has y in its own units, and nothing fitted."""
    file, rows, family = blueprint.file, blueprint.rows, blueprint.family
    build = replace(blueprint.new_build(), searches=False)
    with file.blamed():
        bound = bind(file, rows, blueprint.recipe.options, family, build)
        check_as_written(blueprint, bound)
        declared = build.declared
        standardizes = file.standardize_y and not declared.reads_own_units
        if standardizes and not file.unedited:
            standardizes = family.takes_warp and _is_free_of_units(file, bound, rows)
    priors = {"layer": "infinite", "sparse": "sparse"}
    prior = next((priors[part] for part in build.pending if part in priors), None)
    return Needs(prior, any(function.linear for function in declared.functions), standardizes)


def _is_free_of_units(file: ModelFile, bound: BoundModel, rows: Rows) -> bool:
    if bound.predictor.mean_graph is None:
        return False
    with predicting(file):
        return suits_a_standardised_y(bound, rows)
