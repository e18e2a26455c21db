"""The text of one of our functions, as a model file shows it.

A function's keyword-only arguments are switches. Each `if` on a switch is settled here, so that a
file has no branch for a model that it does not fit. Annotations and unused arguments are left out.
"""

import ast
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

_MODELS = Path(__file__).parents[1]
_PACKAGE = "bayesmlp.models."


class FunctionText(NamedTuple):
    """`calls` has the module and the name of each other function of ours that it calls."""

    name: str
    arguments: list[str]
    text: str
    calls: list[tuple[str, str]]

    @property
    def call(self) -> str:
        """A call of it, from where its arguments have the same names."""
        return f"{self.name}({', '.join(self.arguments)})"


class _Module(NamedTuple):
    """`homes` has the module of each function that it defines or imports."""

    lines: list[str]
    functions: dict[str, ast.FunctionDef]
    homes: dict[str, str]


@cache
def _module(name: str) -> _Module:
    """By its name within `models`, or by the path of its file."""
    path = Path(name) if name.endswith(".py") else _MODELS / f"{name.replace('.', '/')}.py"
    text = path.read_text("utf-8")
    functions, homes = {}, {}
    for node in ast.parse(text).body:
        if isinstance(node, ast.FunctionDef):
            functions[node.name] = node
            homes[node.name] = name
        elif isinstance(node, ast.ImportFrom) and str(node.module).startswith(_PACKAGE):
            home = str(node.module).removeprefix(_PACKAGE)
            homes |= {alias.name: home for alias in node.names}
    return _Module(text.splitlines(), functions, homes)


def defines(module: str, name: str) -> bool:
    return name in _module(module).functions


def function_text(module: str, name: str, switches: Mapping[str, bool]) -> FunctionText:
    source = _module(module)
    function = source.functions[name]
    first = (function.returns or function).lineno + 1
    lines = {number: source.lines[number - 1] for number in range(first, _end(function) + 1)}
    settled = {switch.arg: switches[switch.arg] for switch in function.args.kwonlyargs}
    for node in ast.walk(function):
        if isinstance(node, ast.If) and isinstance(node.test, ast.Name) and node.test.id in settled:
            _keep_one_branch(lines, node, settled[node.test.id])
    body = "\n".join(lines.values())

    nodes = ast.walk(ast.parse(f"def body():\n{body}"))
    used = {node.id for node in nodes if isinstance(node, ast.Name)}
    arguments = [argument.arg for argument in function.args.args if argument.arg in used]
    keywords = [f"**{function.args.kwarg.arg}"] if function.args.kwarg else []
    text = f"def {name}({', '.join(arguments + keywords)}):\n{body}"
    calls = [(home, other) for other, home in source.homes.items() if other in used]
    return FunctionText(name, arguments, text, calls)


def _keep_one_branch(lines: dict[int, str], node: ast.If, is_on: bool) -> None:
    """`lines` are by their numbers in the module."""
    body_end = _end(node.body[-1])
    when_on = range(node.lineno + 1, body_end + 1)
    when_off = range(body_end + 2, _end(node) + 1)
    for number in lines.keys() & range(node.lineno, _end(node) + 1):
        if number in (when_on if is_on else when_off):
            lines[number] = lines[number].removeprefix("    ")
        else:
            del lines[number]


def _end(node: ast.stmt) -> int:
    return node.end_lineno or node.lineno
