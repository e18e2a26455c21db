"""The model file of a fit that was given none. It follows from the recipe and the rows."""

from collections.abc import Collection, Mapping
from typing import Any

from bayesmlp.features.rows import Rows
from bayesmlp.models.defaults.options import checked_options
from bayesmlp.models.parts.coefficients import Coefficients
from bayesmlp.models.parts.departures import NoDepartures
from bayesmlp.models.parts.hazards import CauseCount
from bayesmlp.models.templates.catalogue import Prior, prior_named
from bayesmlp.models.templates.choice import ModelChoice
from bayesmlp.models.templates.joining import template
from bayesmlp.specification.model_file import ModelFile
from bayesmlp.specification.recipe import SEARCHED, Recipe

FOR_THE_PAPERS = "For the paper's model, set prior='normal'"


def shipped_file(recipe: Recipe, rows: Rows, sampler: object) -> ModelFile:
    """A step method of the user's own cannot be written into it."""
    task, parts = recipe.family.task, recipe.parts
    given = {name: v for name, v in recipe.options.items() if recipe.reasons.get(name) != SEARCHED}
    causes = parts.find(CauseCount)
    choice = ModelChoice.of(
        task,
        given,
        rows.extras,
        sampler=sampler if isinstance(sampler, str) else "auto",
        own_coefficients=parts.find(Coefficients) is not None,
        competing=causes is not None and causes.count > 1,
        classical=parts.find(NoDepartures) is not None,
    )
    text = template(choice.for_rows(rows.y, rows.extras))
    return ModelFile(text, f"{task}.py", shipped=True)


def template_for(
    task: str, options: Mapping[str, Any], by_row: Collection[str], sampler: str, **facts: bool
) -> str:
    """The text of the file that an ordinary table would get with these options."""
    options = checked_options(options)
    if "prior" not in options:
        options["prior"] = prior_by_options(options, sampler)[0]
    choice = ModelChoice.of(task, options, by_row, sampler=sampler, **facts)
    check_layers(choice.needs, options)
    return template(choice)


def prior_by_options(
    options: Mapping[str, Any], sampler: object, usual: str = "infinite", may_be_deep: bool = True
) -> tuple[str, str]:
    """The prior of an ordinary table, and the reason for it."""
    if "prior_scale" in options or not options.get("fan_in", True):
        return "normal", "the paper's in place of the default, since prior_scale or fan_in is set"
    if callable(sampler) or sampler == "metropolis":
        # A random walk cannot cross the default prior, and a callable may name the variables.
        return "normal", f"the paper's, with this sampler. Or set prior={usual!r}"
    needs = prior_named(usual)
    if not needs.finite and not finite_options(options, needs.may_be_linear):
        return usual, f"an infinitely wide layer. {FOR_THE_PAPERS}"
    if len(options.get("hidden_layer_sizes", ())) > 1 and may_be_deep:
        return "deep", f"a deep network. {FOR_THE_PAPERS}"
    return usual if needs.finite else "adaptive", f"a finite network. {FOR_THE_PAPERS}"


def check_layers(prior: Prior, options: Mapping[str, Any]) -> None:
    if not prior.finite and (named := finite_options(options, prior.may_be_linear)):
        raise ValueError(f"An infinite layer takes no {named.pop()}. Leave out one of the two.")
    if is_linear(options) and not prior.may_be_linear:
        raise ValueError("That prior needs hidden layers. Leave it out for a linear model.")


def finite_options(options: Mapping[str, Any], may_be_linear: bool) -> set[str]:
    """Those that ask for finite layers. The sparse prior can also have no hidden layer at all."""
    named = options.keys() & {"hidden_layer_sizes", "activation"}
    return named - {"hidden_layer_sizes"} if may_be_linear and is_linear(options) else named


def is_linear(options: Mapping[str, Any]) -> bool:
    return options.get("hidden_layer_sizes") in ((), [])
