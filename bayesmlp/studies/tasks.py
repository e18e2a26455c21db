"""Which task a model file is written for, judged from its text without running it."""

import os
import re
from pathlib import Path
from typing import Any

_CLASSES = re.compile(rb"""(Categorical|Bernoulli|Ordered\w+)\(\s*["']y["']""")


def with_the_paper(options: dict[str, Any]) -> dict[str, Any]:
    """The paper's prior and sampler, unless the user has chosen otherwise, as in a model file."""
    return (
        options
        if options.get("model_file")
        else {"prior": "normal", "sampler": "metropolis"} | options
    )


def observes_classes(model_file: str | os.PathLike[str]) -> bool:
    """Whether the file's `y` has a distribution over classes."""
    path = Path(model_file).expanduser()
    if not path.is_file():
        raise ValueError(f"The model file {path} does not exist. Check its path.")
    return bool(_CLASSES.search(path.read_bytes().replace(b"\0", b"")))  # UTF-16 too


def share_options(options: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options of a regressor and of a classifier. A model file goes to its own task only."""
    model_file = options.get("model_file")
    if model_file is None:
        return options, options
    shipped, classes = options | {"model_file": None}, observes_classes(model_file)
    print(f"{model_file} is the model for {'classification' if classes else 'regression'} only.")
    return (shipped, options) if classes else (options, shipped)
