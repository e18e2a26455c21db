"""A fit's model as lines of plain text, read from its graph so that they follow an edit."""

from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.censored import CensoredRV
from pymc.distributions.mixture import _BaseMixtureRV as AnyMixtureRV
from pymc.distributions.truncated import TruncatedRV
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.elemwise import DimShuffle

from bayesmlp.inference.distributions.truncation import truncation_of
from bayesmlp.inference.parameters import interpreted
from bayesmlp.specification.blueprint import Blueprint
from bayesmlp.specification.contract import WEIGHTING, BoundModel
from bayesmlp.specification.graph.layers import Layers
from bayesmlp.specification.graph.links import link_of

# PyTensor holds these by other parameters than a file gives, so that none of them is f.
_REPARAMETRISED = ("Gamma", "Exponential", "Beta", "InverseGamma")


def formulas(blueprint: Blueprint) -> list[str]:
    """The likelihood, the network, each prior, and any potential."""
    bound = blueprint.full
    model = bound.model
    lines = [_likelihood(blueprint)]
    if network := _network(blueprint):
        lines.append(f"network: {network}")
    for rv in model.free_RVs:
        shape = " × ".join(map(str, bound.shapes[rv.name]))
        lines.append(f"{rv.name}{f' ({shape})' if shape else ''} ~ {_distribution(rv, bound)}")
    for term in model.potentials:
        if term.name != WEIGHTING:
            lines.append(f"{term.name}: a potential, in {', '.join(_sources(term, bound))}")
    return lines


def kind_of_model(blueprint: Blueprint) -> str:
    """For a title."""
    if kind := blueprint.recipe.parts.network.kind:
        return kind
    return "Bayesian neural network" if Layers.of(blueprint.full).are_hidden else "Bayesian model"


def _likelihood(blueprint: Blueprint) -> str:
    bound = blueprint.full
    y = bound.model["y"]
    line = f"y ~ {_distribution(y, bound)}"
    if blueprint.family.task != "survival":
        link = link_of(bound, blueprint.rows)
        line += "" if link in (None, "identity") else f", with a {link} link"
    line += blueprint.family.meaning()
    if bound.new_y is not y:
        line += f"; a new row's y ~ {_distribution(bound.new_y, bound)}"
    return line


def _network(blueprint: Blueprint) -> str | None:
    bound = blueprint.full
    outputs = bound.predictor.outputs
    if functions := bound.build.declared.functions:
        inputs = len(functions[0].given.places(blueprint.rows.X.shape[1]))
        if fitted := blueprint.recipe.parts.network.formula(inputs, outputs):
            return fitted
    layers = Layers.of(bound)
    if not layers.products:
        return None
    widths = " → ".join(map(str, [*layers.widths, outputs]))
    return f"{widths}, {layers.activation or 'own activation'}" if layers.are_hidden else widths


def _distribution(rv: Variable, bound: BoundModel) -> str:
    op, inputs = rv.owner.op, rv.owner.inputs
    name = getattr(op, "_print_name", (type(op).__name__,))[0]
    parameters, parts, limits = [], [], []
    if isinstance(op, AnyMixtureRV):  # whose inputs are a generator, weights and parts
        parameters, parts = inputs[1:2], inputs[2:]
    elif isinstance(op, CensoredRV):
        parts, limits = inputs[:1], inputs[1:]
    elif isinstance(op, TruncatedRV) and (truncation := truncation_of(rv)):
        name, parts, limits = "Truncated", [truncation.base], list(truncation[1:])
    elif hasattr(op, "dist_params"):
        parameters = op.dist_params(rv.owner)

    listed = _parameters(parameters, bound, "ghijklm" if name in _REPARAMETRISED else "fghijklm")
    listed += [_distribution(part, bound) for part in parts]
    listed += [_parameter(limit, bound) or "the row's limit" for limit in limits]
    if name in ("Gamma", "Exponential"):  # the file gives a rate, and PyTensor holds its inverse
        listed[-1] = f"scale {listed[-1]}"
    return f"{name}({', '.join(listed)})"


def _parameters(parameters: Sequence[Variable], bound: BoundModel, letters: str) -> list[str]:
    """Those that differ by row get a letter, and the single numbers that no earlier one reads."""
    listed, seen, unused = [], set[str](), iter(letters)
    for parameter in parameters:
        if text := _parameter(parameter, bound):
            listed.append(text)
            continue
        sources = _sources(parameter, bound)
        own = [name for name in sources if seen and name not in seen and not bound.shapes[name]]
        listed.append(f"{next(unused)}({', '.join(['x', *own])})")
        seen.update(sources)
    return listed


def _parameter(parameter: Variable, bound: BoundModel) -> str | None:
    """In words or numbers, unless it differs from row to row."""
    model = bound.model
    read = set(ancestors([parameter], blockers=model.free_RVs))
    if any(data in read and data.ndim for data in model.data_vars):
        return None
    if random := _sources(parameter, bound):
        return _expression(parameter) or f"function of {', '.join(random)}"
    values = np.unique(interpreted([], [parameter])()[0])
    return f"{values[0]:.3g}" if len(values) == 1 else f"{values[0]:.3g} to {values[-1]:.3g}"


def _sources(graph: Variable, bound: BoundModel) -> list[str]:
    read = set(ancestors([graph], blockers=bound.model.free_RVs))
    return [rv.name for rv in bound.model.free_RVs if rv in read]


def _expression(variable: Variable) -> str | None:
    """The name of a variable, or of its square root, once broadcasting is stripped."""
    if variable.name or not variable.owner:
        return variable.name
    op, inner = variable.owner.op, variable.owner.inputs[0]
    if isinstance(op, DimShuffle):
        return _expression(inner)
    return f"√{inner.name}" if op == pt.sqrt and inner.name else None
