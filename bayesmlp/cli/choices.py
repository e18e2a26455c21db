"""The options' choices, read from the code's own tables without running it, which takes seconds."""

import ast
from importlib.util import find_spec
from pathlib import Path


def source(package: str, file: str) -> Path:
    """A file of one of our packages, found without importing that."""
    found = find_spec(f"bayesmlp.{package}")
    return Path(str(found and found.origin)).parent / file


def keys(package: str, file: str, table: str) -> list[str]:
    """The keys of the dict that a file assigns to the name `table`."""
    for node in ast.parse(source(package, file).read_bytes()).body:
        match node:
            case ast.AnnAssign(ast.Name(name), _, ast.Dict(found)) if name == table:
                return [ast.literal_eval(key) for key in found if key]
    raise LookupError(f"{file} has no table {table}.")


def _likelihoods(family: Path) -> list[str]:
    nodes = (
        node for node in ast.walk(ast.parse(family.read_bytes())) if isinstance(node, ast.Assign)
    )
    return [
        n
        for a in nodes
        if ast.unparse(a.targets[0]) == "likelihoods"
        for n in ast.literal_eval(a.value)
    ]


TASKS = sorted(path.stem for path in source("models", "").glob("[!_]*.py"))
PRIORS = keys("models", "parts/priors.py", "PRIORS")
ACTIVATIONS = keys("models", "parts/network.py", "ACTIVATIONS")
LIKELIHOODS = ["normal", *keys("models", "parts/likelihoods.py", "LIKELIHOODS")]
LIKELIHOODS += [name for file in source("families", "").glob("*.py") for name in _likelihoods(file)]
SAMPLERS = ["auto", *keys("inference", "runs/samplers.py", "SAMPLERS")]
SCALINGS = ["auto", *keys("features", "scaling.py", "SCALINGS")]
