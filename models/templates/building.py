"""The text of a model file's `build`, which holds the data and joins f(x) to the likelihood."""

import re
from collections.abc import Iterator
from textwrap import indent
from typing import Any

from bayesmlp.models.templates.choice import ModelChoice
from bayesmlp.models.templates.source import FunctionText

_OPTIONS = {"sizes": "hidden_layer_sizes", "tau": "prior_scale", "gain": "input_gain"}
_WIDTH = 92  # of a line inside `with`
_OUTPUTS = {
    "regression": "outputs = y.shape[1:]  # () for one target",
    "classification": "outputs = (y.max() + 1,) if y.max() > 1 else ()",
}
_GROUPS = (
    "# u[group] ~ Normal(0, group_sd), group_sd ~ HalfNormal(1); and slopes, if notes_ says so"
)


def build_text(choice: ModelChoice, network: FunctionText, likelihood: FunctionText) -> str:
    settings = _settings(choice, network)
    arguments = [f"{name}={value!r}".replace("'", '"') for name, value in settings.items()]
    # Only what a kind of outcome cannot do without has no default.
    needed = [name for name in choice.by_row if name in ("event", "trials", "exposure", "entry")]
    optional = [f"{name}=None" for name in choice.by_row if name not in needed]
    signature = ", ".join(["X", "y", *needed, *arguments, *optional])

    is_count = choice.task in ("counts", "binomial")  # PyMC would hold whole numbers in 32 bits
    inside = [
        'inputs = pm.Data("X", X)',
        f'targets = pm.Data("targets", {"y.astype(float)" if is_count else "y"})',
        *_predictor(choice, network),
        *_noise_prior(choice, likelihood),
        likelihood.call,
    ]
    if "censored" in choice.by_row:
        inside.append(
            "bm.with_censoring(censored)  # makes y a pm.Censored, in the rows at a limit"
        )
    body = [
        *_settled(choice, settings),
        *_outputs(choice),
        "with pm.Model() as model:",
        indent("\n".join(map(_within_width, inside)), "    "),
        "return model",
    ]
    return f"def build({signature}):\n{indent('\n'.join(body), '    ')}"


def _within_width(line: str) -> str:
    if len(line) <= _WIDTH:
        return line
    code, _, comment = line.partition("  # ")
    if comment:
        return f"# {comment}\n{_within_width(code)}"
    if not line.endswith(")"):
        return line
    start, _, arguments = line.removesuffix(")").partition("(")
    return f"{start}(\n    {arguments}\n)"


def _settings(choice: ModelChoice, network: FunctionText) -> dict[str, Any]:
    """The options that `build` takes, with their defaults."""
    usual: dict[str, Any] = {}
    if choice.is_searched:
        usual = {"hidden_layer_sizes": None, "prior_scale": "auto", "input_gain": "auto"}
        if choice.task == "regression":
            usual["noise_prior"] = "auto"
    else:
        if "sizes" in network.arguments:
            usual["hidden_layer_sizes"] = choice.needs.layers
        if "tau" in network.arguments:
            is_class = choice.task == "classification"
            usual["prior_scale"] = choice.needs.class_scale if is_class else 1.0
        if "gain" in network.arguments:
            usual["input_gain"] = 1.0
        if "noise_prior" in choice.settings:
            usual["noise_prior"] = None
    return {name: choice.settings.get(name, default) for name, default in usual.items()}


def _settled(choice: ModelChoice, settings: dict[str, Any]) -> Iterator[str]:
    """The lines that choose the open settings."""
    if choice.is_searched:
        noise = "(alpha, beta)" if choice.task == "regression" else "_"
        activation = f', activation="{choice.activation}"' * (choice.activation != "relu")
        fan_in = ", fan_in=False" * (not choice.fan_in)
        yield '# What is None or "auto" above is chosen from the rows. notes_ gives the values.'
        yield f"asked = {', '.join(settings)}"
        yield f"sizes, tau, gain, {noise} = bm.empirical_bayes(X, y, *asked{activation}{fan_in})"


def _outputs(choice: ModelChoice) -> Iterator[str]:
    if choice.task == "classification" and not choice.needs.learns_scales:
        yield "outputs = (y.max() + 1,)  # one for each class"
    elif choice.competing:
        yield "causes = bm.cause_count(event)"
        yield "outputs = (causes,)"
    else:
        yield _OUTPUTS.get(choice.task, "outputs = ()")


def _predictor(choice: ModelChoice, network: FunctionText) -> Iterator[str]:
    """The lines from the inputs to the f that the likelihood gets."""
    call = network.call
    if not choice.is_searched:
        call = re.sub(r"\w+", lambda word: _OPTIONS.get(word[0], word[0]), call)
    if choice.own_coefficients:
        against_first = ", against_first=True" * (choice.task == "classification")
        yield f"own = bm.own_coefficients(outputs{against_first})  # those of coefficient_priors"
        call = call.replace("inputs", "own.others(inputs)")
    if choice.effect_terms:
        yield "# effect() adds weak terms here for its column"
        call = f"bm.with_effect_terms({call}, inputs{', linear=True' * choice.is_linear})"
    if choice.task == "survival":
        yield from _hazard_ratios(choice, call)
    elif choice.task == "counts":
        yield f"f = 0.5 * {call}  # log rates vary less than a standardised y"
    else:
        yield f"f = {call}"
    if "groups" in choice.by_row:
        yield _GROUPS
        yield "f = bm.with_groups(f, groups, outputs)"
    if choice.task == "ordinal":
        yield "f = 1.5 * f  # log odds vary more than a standardised y"
    if choice.own_coefficients:
        yield 'f = f + own.times(pm.Normal("coefficients", own.mean, own.sd))'
    if choice.task == "binomial":
        yield "f = f + np.log((y.sum() + 0.5) / (trials.sum() - y.sum() + 0.5))  # the overall odds"
    elif "exposure" in choice.by_row:
        yield "f = f + np.log((y.sum() + 0.5) / exposure.sum())  # the overall rate"
        yield 'f = f + pm.math.log(pm.Data("exposure", exposure))'
    elif choice.task == "counts":
        yield "f = f + np.log((y.sum() + 0.5) / len(y))  # the overall rate"


def _hazard_ratios(choice: ModelChoice, call: str) -> Iterator[str]:
    """f is a row's log hazard ratio, and g is how that changes with time."""
    if not choice.is_linear:
        shape = "(2 * causes,)" if choice.competing else "(2,)"
        first, second = (":causes", "causes:") if choice.competing else ("0", "1")
        yield f"both = 0.5 * {call.replace('outputs', shape)}"
        yield f"f, g = both[:, {first}], both[:, {second}]  # a log hazard ratio, and its drift"
    elif choice.competing:
        yield f"f = 0.5 * {call}  # the log hazard ratios"
    else:
        yield f"f = 0.5 * {call.replace('outputs', '(1,)')}[:, 0]  # the log hazard ratio"


def _noise_prior(choice: ModelChoice, likelihood: FunctionText) -> Iterator[str]:
    if "alpha" not in likelihood.arguments:
        return
    needs = choice.needs
    alpha, share = needs.noise_prior
    if "noise_prior" in choice.settings and not choice.is_searched:
        yield "alpha, beta = noise_prior"
    elif needs.for_wide_tables:
        yield f"alpha, beta = {alpha}, {share} * bm.variance_left(y)  # by the strongest columns"
    elif not choice.is_searched:
        yield f"alpha, beta = {alpha}, {share} * y.var()"
    if needs.for_wide_tables or choice.likelihood in ("learned", "flexible"):
        yield "beta = np.full(outputs, beta)  # each output has its own σ²"
