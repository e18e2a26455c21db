"""A fit's model as lines of plain text, read from its graph so that they follow an edit."""

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.elemwise import DimShuffle

from bayesmlp.inference.parameters import interpreted
from bayesmlp.specification.blueprint import Blueprint


def formulas(blueprint: Blueprint) -> list[str]:
    """The likelihood, the network, and each prior."""
    bound, file = blueprint.full, blueprint.file
    model, options = bound.model, file.defaults | blueprint.recipe.options
    inputs = {model[name] for name in bound.inputs}

    def distribution(rv: Variable) -> str:
        op, letters = rv.owner.op, iter("fghijklm")
        name = getattr(op, "_print_name", (type(op).__name__,))[0]
        if name == "Mixture":  # as of extra zeros. Its inputs are a generator, weights and parts
            weights, *parts = rv.owner.inputs[1:]
            parameters = [weights]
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

        return f"{name}({', '.join([*map(shown, parameters), *map(distribution, parts)])})"

    lines = [f"y ~ {distribution(model['y'])}{blueprint.family.meaning(file.standardize_y)}"]
    if (new := getattr(model["y"].tag, "for_new_rows", None)) is not None:
        lines[0] += f"; a new row's y ~ {distribution(new)}"
    if layer := blueprint.recipe.derived.get("layer"):
        shape = f"{blueprint.rows.X.shape[1]} → ∞ → {bound.predictor.outputs}"
        lines.append(f"network: {shape}, as {len(layer['curvatures']):,} fixed features")
    elif blueprint.has_slots:
        layers = " → ∞" if blueprint.recipe.derived["sparse"]["bias"] else ""
        shape = f"{blueprint.rows.X.shape[1]:,}{layers} → {bound.predictor.outputs}"
        lines.append(f"network: {shape}, plus up to {bound.shapes['slots'][0]} strong columns")
    elif options.get("hidden_layer_sizes") is not None:
        outputs = bound.predictor.outputs
        widths = [blueprint.rows.X.shape[1], *np.atleast_1d(options["hidden_layer_sizes"]), outputs]
        details = [options.get("activation")] if len(widths) > 2 else []
        details += ["each layer's input divided by √fan-in"] if options.get("fan_in") else []
        details += [f"input gain {gain}"] if (gain := options.get("input_gain", 1)) != 1 else []
        lines.append(
            ", ".join([f"network: {' → '.join(map(str, widths))}", *filter(None, details)])
        )
    for rv in model.free_RVs:
        shape = " × ".join(map(str, bound.shapes[rv.name]))
        lines.append(f"{rv.name}{f' ({shape})' if shape else ''} ~ {distribution(rv)}")
    return lines


def _expression(variable: Variable) -> str | None:
    """The name of a variable, or of its square root, once broadcasting is stripped."""
    if variable.name or not variable.owner:
        return variable.name
    op, inner = variable.owner.op, variable.owner.inputs[0]
    if isinstance(op, DimShuffle):
        return _expression(inner)
    return f"√{inner.name}" if op == pt.sqrt and inner.name else None
