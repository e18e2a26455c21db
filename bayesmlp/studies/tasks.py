"""The options of the demo and of the paper's experiments, which each run two tasks."""

from typing import Any

from bayesmlp.specification.model_file import ModelFile


def with_the_paper(options: dict[str, Any]) -> dict[str, Any]:
    """The paper's prior and sampler, unless the user has chosen otherwise, as in a model file."""
    return (
        options
        if options.get("model_file")
        else {"prior": "normal", "sampler": "metropolis"} | options
    )


def share_options(options: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options of a regressor and of a classifier. A model file goes to its own task only."""
    model_file = options.get("model_file")
    if model_file is None:
        return options, options
    shipped, classes = options | {"model_file": None}, ModelFile.read(model_file).observes_classes()
    print(f"{model_file} is the model for {'classification' if classes else 'regression'} only.")
    return (shipped, options) if classes else (options, shipped)
