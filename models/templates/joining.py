"""Join a model file: a heading, the functions of its two halves, and a `build` that calls them."""

import re
from collections.abc import Iterator

from bayesmlp.models.templates.building import build_text
from bayesmlp.models.templates.catalogue import LIKELIHOODS
from bayesmlp.models.templates.choice import ModelChoice
from bayesmlp.models.templates.source import FunctionText, defines, function_text

_OUTCOMES = {
    "regression": (
        "Regression",
        "y arrives standardised, unless the file has a link or states a unit, as bm.column does.",
    ),
    "classification": ("Classification", "y holds each row's class as a code from 0."),
    "counts": ("Counts", "y holds the counts."),
    "binomial": ("Successes out of trials", "y holds the successes."),
    "ordinal": ("Ordered classes", "y holds each row's class as a code from 0, for the lowest."),
    "survival": (
        "Survival",
        "y is each time over the mean time. Once you edit a function, it is the time itself.\n"
        "event is 0 if the time is censored, or its cause from 1.",
    ),
}
_INPUTS = (
    'X arrives encoded and scaled, and bm.column(inputs, "name") gives a column in its own units.'
)
_FAN_IN = (
    r" / np\.sqrt\((?:width|bm\.width\(h\))\)| / √width"
    r"|(?<=return )np\.sqrt\(2\) \* |  # √2 keeps.*"
)


def template(choice: ModelChoice) -> str:
    """The text of the model file, which is also the code that the fit runs."""
    network = _function(*_network_source(choice), choice)
    likelihood = _function(*_likelihood_source(choice), choice)
    functions = [*_with_calls(network, choice), *_with_calls(likelihood, choice)]
    texts = {function.name: function.text for function in functions}
    code = "\n\n\n".join([*texts.values(), build_text(choice, network, likelihood)])
    code = re.sub(r"\brelu\(", f"{choice.activation}(", code)
    if not choice.fan_in:
        code = re.sub(_FAN_IN, "", code)
    return f"{_heading(choice, code)}\n\n\n{code}\n"


def _network_source(choice: ModelChoice) -> tuple[str, str]:
    module, line = choice.needs.module, f"{choice.prior}_line"
    if choice.is_linear and defines(module, line):
        return module, line
    return module, f"{choice.prior}_network"


def _likelihood_source(choice: ModelChoice) -> tuple[str, str]:
    name, module = choice.likelihood, LIKELIHOODS[choice.likelihood].module
    if name == "categorical" and not choice.needs.learns_scales:
        module = "classification"  # the paper's has an output for each of two classes, too
    if name == "binomial" and choice.departs:
        name = "beta_binomial"
    if name == "hazard" and choice.competing:
        name = "competing"
    return module, f"{name}_likelihood"


def _function(module: str, name: str, choice: ModelChoice) -> FunctionText:
    if name == "relu" and choice.activation != name:
        module, name = "functions.activations", choice.activation
    switches = {
        "given_scale": "prior_scale" in choice.settings,
        "given_noise": "noise_prior" in choice.settings,
        "noise_floor": choice.noise_floor,
        "classes": choice.task == "classification",
        "departures": choice.departs,
        "late_entry": "entry" in choice.by_row,
        "drifts": choice.task == "survival" and not choice.is_linear,
    }
    return function_text(module, name, switches)


def _with_calls(function: FunctionText, choice: ModelChoice) -> Iterator[FunctionText]:
    """The functions that it calls, and then itself."""
    for module, name in function.calls:
        yield from _with_calls(_function(module, name, choice), choice)
    yield function


def _heading(choice: ModelChoice, code: str) -> str:
    outcome, targets = _OUTCOMES[choice.task]
    title = "a linear model" if choice.is_linear and choice.needs.finite else choice.needs.title
    lines = [f'"""{outcome} by {title}.', "", _INPUTS, targets, '"""', ""]
    if "np." in code:
        lines.append("import numpy as np")
    lines.append("import pymc as pm")
    if "bm." in code:
        lines += ["", "import bayesmlp.models as bm"]
    return "\n".join([*lines, "", *_constants(choice)])


def _constants(choice: ModelChoice) -> Iterator[str]:
    needs = choice.needs
    if choice.task not in ("regression", "classification"):
        yield f'TASK = "{choice.task}"'
    if not needs.for_wide_tables:  # whose slots have their own sampler
        others = 'or "metropolis", which is the paper\'s, "nuts", or a step method'
        others = others if choice.sampler == "auto" else 'or "auto", or a step method'
        yield f'SAMPLER = "{choice.sampler}"  # {others}'
    if needs.transforms and needs.finite:
        yield "IMPUTE = True  # a missing cell is marked, and predicted from its row"
    if needs.transforms and not (choice.is_linear or choice.own_coefficients):
        skewed = ["the columns"] * needs.finite + ["y"] * (choice.task == "regression")
        if skewed:
            yield f"TRANSFORM = True  # the fit may take a log or a root of {' and '.join(skewed)}"
