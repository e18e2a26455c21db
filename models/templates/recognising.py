"""Tell which of our models a user's file is a copy of, or began as."""

import ast
from collections.abc import Collection, Mapping
from itertools import product
from typing import Any

from bayesmlp.models.defaults.options import ACTIVATION_GAINS
from bayesmlp.models.templates.catalogue import LIKELIHOODS, PRIORS, prior_named
from bayesmlp.models.templates.choice import SETTINGS, ModelChoice
from bayesmlp.models.templates.joining import template

_OTHER_NAMES = {"beta_binomial": "binomial", "competing": "hazard"}


def written_options(text: str) -> dict[str, Any]:
    """The options that a template's lines have settled, from the names of its functions."""
    defined = {node.name for node in ast.parse(text).body if isinstance(node, ast.FunctionDef)}
    options: dict[str, Any] = {}
    for prior, needs in PRIORS.items():
        if f"{prior}_line" in defined:
            options |= {"prior": prior, "hidden_layer_sizes": ()}
        elif f"{prior}_network" in defined and options.get("prior") != "horseshoe":
            options["prior"] = prior
            if needs.finite:
                options["fan_in"] = "np.sqrt(width)" in text or "np.sqrt(bm.width(h))" in text
    for name in [*LIKELIHOODS, *_OTHER_NAMES]:
        if f"{name}_likelihood" in defined:
            options["likelihood"] = _OTHER_NAMES.get(name, name)
    for activation in defined.intersection(ACTIVATION_GAINS):
        options["activation"] = activation
    return options


def is_a_template(
    text: str, defaults: Mapping[str, Any], arguments: Collection[str], sampler: object
) -> bool:
    """Whether it has the code of one, apart from comments and layout."""
    options = written_options(text)
    if not ({"prior", "likelihood"} <= options.keys() and isinstance(sampler, str)):
        return False
    options |= {name: defaults[name] for name in SETTINGS if name in defaults}
    options["effect_terms"] = (
        "with_effect_terms" in text and not prior_named(options["prior"]).learns_scales
    )
    task, code = LIKELIHOODS[options["likelihood"]].task, ast.dump(ast.parse(text))
    facts = {
        "sampler": sampler,
        "competing": "competing_likelihood" in text,
        "own_coefficients": "own_coefficients" in text,
    }
    for classical, noise_floor in product([False, True], [True, False]):
        try:
            given = options | {"noise_floor": noise_floor}
            choice = ModelChoice.of(task, given, arguments, classical=classical, **facts)
        except ValueError:
            return False
        if code == ast.dump(ast.parse(template(choice))):
            return True
    return False
