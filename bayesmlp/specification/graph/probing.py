"""A first run of a user's file, which shows how the table must be prepared for it."""

from dataclasses import replace
from typing import NamedTuple

from bayesmlp.specification.blueprint import Blueprint
from bayesmlp.specification.contract import bind
from bayesmlp.specification.graph.links import centres_y_on_f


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
        declared = build.declared
        standardizes = family.takes_warp and file.standardize_y and not declared.reads_own_units
        standardizes = standardizes and (file.unedited or centres_y_on_f(bound, rows))
    priors = {"layer": "infinite", "sparse": "sparse"}
    prior = next((priors[part] for part in build.pending if part in priors), None)
    return Needs(prior, any(function.linear for function in declared.functions), standardizes)
