"""A fit's model as lines of plain text, read from its graph so that they follow an edit."""

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.elemwise import DimShuffle

from bayesmlp.inference.parameters import interpreted
from bayesmlp.models.fitting.graphs import value_of
from bayesmlp.models.parts.network import Network, layer_widths
from bayesmlp.specification.blueprint import Blueprint


def formulas(blueprint: Blueprint) -> list[str]:
    """The likelihood, the network, and each prior."""
    bound, file = blueprint.full, blueprint.file
    model, network = bound.model, bound.build.network
    inputs = {model[name] for name in bound.inputs}

    def distribution(rv: Variable) -> str:
        op, letters = rv.owner.op, iter("fghijklm")
        name = getattr(op, "_print_name", (type(op).__name__,))[0]
        if name == "Mixture":  # as of extra zeros. Its inputs are a generator, weights and parts
            weights, *parts = rv.owner.inputs[1:]
            parameters = [weights]
        elif hasattr(rv.tag, "latent"):
            parameters, parts = [], [rv.tag.latent]
        else:
            parameters, parts = op.dist_params(rv.owner) if hasattr(op, "dist_params") else [], []

        def shown(parameter: Variable) -> str:
            sources = set(ancestors([parameter], blockers=model.free_RVs))
            if sources & inputs:
                return f"{next(letters)}(x)"
            if random := [rv.name for rv in model.free_RVs if rv in sources]:
                return _expression(parameter) or f"function of {', '.join(random)}"
            values = np.unique(interpreted([], [parameter])()[0])
            return (
                f"{values[0]:.3g}" if len(values) == 1 else f"{values[0]:.3g} to {values[-1]:.3g}"
            )

        listed = [*map(shown, parameters), *map(distribution, parts)]
        if name in (
            "Gamma",
            "Exponential",
        ):  # the file gives a rate, and PyTensor holds its inverse
            listed[-1] = f"scale {listed[-1]}"
        return f"{name}({', '.join(listed)})"

    lines = [f"y ~ {distribution(model['y'])}{blueprint.family.meaning(file.standardize_y)}"]
    if (new := getattr(model["y"].tag, "for_new_rows", None)) is not None:
        lines[0] += f"; a new row's y ~ {distribution(new)}"
    if network:
        sizes = network.table_shape[1], bound.predictor.outputs
        described = blueprint.recipe.parts.network.formula(*sizes) or _layers(network, *sizes)
        lines.append(f"network: {described}")
    for rv in model.free_RVs:
        shape = " × ".join(map(str, bound.shapes[rv.name]))
        lines.append(f"{rv.name}{f' ({shape})' if shape else ''} ~ {distribution(rv)}")
    return lines


def _layers(network: Network, inputs: int, outputs: int) -> str:
    widths = [inputs, *layer_widths(network.hidden_layer_sizes), outputs]
    details = [] if network.is_linear else [network.activation]
    details += ["each layer's input divided by √fan-in"] if network.fan_in else []
    gain = float(value_of(pt.as_tensor(network.input_gain)))
    details += [f"input gain {gain}"] if gain != 1 else []
    return ", ".join([" → ".join(map(str, widths)), *details])


def _expression(variable: Variable) -> str | None:
    """The name of a variable, or of its square root, once broadcasting is stripped."""
    if variable.name or not variable.owner:
        return variable.name
    op, inner = variable.owner.op, variable.owner.inputs[0]
    if isinstance(op, DimShuffle):
        return _expression(inner)
    return f"√{inner.name}" if op == pt.sqrt and inner.name else None
