"""Read and run a model file, and say where in it a mistake lies."""

import dis
import inspect
import linecache
import os
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np
import pymc as pm

from bayesmlp.features.rows import WEIGHTS, Rows
from bayesmlp.text import encoding_of


class ModelFileError(ValueError):
    """A model file fails, or breaks the contract."""


class ModelFile:
    """A model file's text, run once: its `build`, `PRIOR`, `SAMPLER` and `STANDARDIZE_Y`."""

    def __init__(self, text: str, name: str, shipped: bool) -> None:
        self.text, self.name, self.shipped = text, name, shipped
        self._origin = f"<model file {name}>"
        linecache.cache[self._origin] = (len(text), None, text.splitlines(True), self._origin)
        names: dict[str, Any] = {"__name__": "__bayesmlp_model__", "__file__": name}
        with self.blamed():
            exec(compile(text, self._origin, "exec"), names)
        if not callable(names.get("build")):
            raise self.error("it defines no function build(X, y, **options)")
        self._build = names["build"]
        self.sampler = names.get("SAMPLER", "auto")
        self.prior = names.get("PRIOR")
        self.standardize_y = bool(names.get("STANDARDIZE_Y", True))
        self._parameters = list(inspect.signature(self._build).parameters.values())[2:]

    @classmethod
    def read(cls, path: str | os.PathLike[str] | None, shipped: Path) -> Self:
        """The user's file at `path`, or else the `shipped` one."""
        if path is None:
            return cls(shipped.read_text(encoding="utf-8"), shipped.name, shipped=True)
        if not isinstance(path, str | os.PathLike) or not Path(path).expanduser().is_file():
            raise ModelFileError(
                f"There is no model file {path}. `bayesmlp template {shipped.stem}` prints one."
            )
        file = Path(path).expanduser()
        try:
            content = file.read_bytes()
            text = content.decode(encoding_of(content)).removeprefix("\ufeff")
        except UnicodeError:
            raise ModelFileError(f"The model file {path} is not text in UTF-8.") from None
        return cls(text, str(path), shipped=False)

    def __reduce__(self) -> tuple:
        return type(self), (self.text, self.name, self.shipped)

    @property
    def defaults(self) -> dict[str, Any]:
        """The options that `build` names, with the file's own values."""
        return {p.name: p.default for p in self._parameters if p.default is not p.empty}

    def takes(self, option: str) -> bool:
        """Whether `build` reads the option, by its name or through `**options`."""
        named = [p for p in self._parameters if p.name == option]
        others = [p for p in self._parameters if p.kind is p.VAR_KEYWORD]
        return any(self._reads(p.name) for p in named or others)

    def _reads(self, name: str) -> bool:
        code = getattr(inspect.unwrap(self._build), "__code__", None)
        if code is None or name in code.co_cellvars:
            return True
        return any(
            "LOAD_FAST" in step.opname and name in np.atleast_1d(step.argval)
            for step in dis.get_instructions(code)
        )

    def build(self, rows: Rows, options: dict[str, Any]) -> pm.Model:
        """The file's model of these rows."""
        if pm.Model.get_context(error_if_none=False) is not None:
            raise ValueError(
                "An estimator builds its own model, so use it outside `with pm.Model():`. To put "
                "a network inside your model, use bayesmlp.models.Network."
            )
        extras = {name: values for name, values in rows.extras.items() if name != WEIGHTS}
        for name in [*options, *extras]:
            if not self.takes(name):
                raise self.error(
                    f"build does not take the option {name}. Use it there, or leave it None"
                )
        with self.blamed():
            model = self._build(rows.X, rows.y, **options, **extras)
        if not isinstance(model, pm.Model):
            raise self.error(f"build must return a pm.Model, not {type(model).__name__}")
        return model

    def error(self, cause: str) -> ModelFileError:
        """An error that names this file."""
        return ModelFileError(f"In the model file {self.name}: {cause}.")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Turn a failure inside the user's file into a message with its line."""
        try:
            yield
        except Exception as error:
            if self.shipped or isinstance(error, ModelFileError):
                raise
            lines = [
                frame.lineno
                for frame in traceback.extract_tb(error.__traceback__)
                if frame.filename == self._origin
            ]
            cause = str(error).strip().split("\nApply node")[0]
            if isinstance(error, SyntaxError) and error.filename == self._origin:
                lines, cause = [error.lineno], error.msg
            cause = f"{type(error).__name__}: {cause}"
            if not (lines and lines[-1]):
                raise self.error(cause.rstrip(".")) from error
            source = linecache.getline(self._origin, lines[-1]).strip()
            raise ModelFileError(
                f"In the model file {self.name}, line {lines[-1]}:\n    {source}\n{cause}"
            ) from error
