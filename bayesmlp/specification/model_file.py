"""Read and run a model file, and say where in it a mistake lies."""

import inspect
import linecache
import os
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np
import pymc as pm
from pytensor.tensor.random.basic import BernoulliRV, CategoricalRV

from bayesmlp.families import FAMILIES, Family
from bayesmlp.features.rows import FREED, WEIGHTS, Rows
from bayesmlp.models.fitting.building import Build
from bayesmlp.models.fitting.inputs import InputColumns
from bayesmlp.models.fitting.parts import Parts
from bayesmlp.models.parts.freed import LAGS, LeftOut
from bayesmlp.models.templates.catalogue import LIKELIHOODS
from bayesmlp.models.templates.recognising import is_a_template, written_options
from bayesmlp.outputs import FilePath
from bayesmlp.text import encoding_of

_FLAGS = {
    "groups": "--random-effects",
    "censored": "--bounds",
    "exposure": "--exposure",
    "entry": "--entry",
    "trials": "the outcome binomial",
    "event": "the outcome survival",
}


class ModelFileError(ValueError):
    """A model file fails, or breaks the contract."""


class _Unusable:
    """Stands in for an option's value, and fails wherever it is used."""

    def _fail(self, *_: object) -> NoReturn:
        raise TypeError("the option is used")

    __bool__ = __eq__ = __hash__ = __str__ = _fail


class ModelFile:
    """A model file's text, run once: its `build`, and the settings that it has in capitals."""

    def __init__(self, text: str, name: str, shipped: bool) -> None:
        self.text, self.name, self.shipped = text, name, shipped
        self._origin = f"<model file {name}>"
        linecache.cache[self._origin] = (len(text), None, text.splitlines(True), self._origin)
        names: dict[str, Any] = {"__name__": "__bayesmlp_model__", "__file__": name}
        with self.blamed():
            exec(compile(text, self._origin, "exec"), names)
        if not callable(names.get("build")):
            raise self.error("it defines no function build(X, y)")
        self._build = names["build"]
        self.sampler = names.get("SAMPLER", "auto")
        self.task = names.get("TASK")
        self.imputes = bool(names.get("IMPUTE"))
        self.transforms = bool(names.get("TRANSFORM"))
        # A released template serves every prior and likelihood, and these are its defaults.
        self.prior = names.get("PRIOR")
        self.likelihood = names.get("LIKELIHOOD")
        if self.task is not None and self.task not in FAMILIES:
            raise self.error(f"TASK is {self.task!r}, and not one of {', '.join(FAMILIES)}")
        self.standardize_y = bool(names.get("STANDARDIZE_Y", True))
        self._parameters = list(inspect.signature(self._build).parameters.values())[2:]

    @classmethod
    def given(cls, path: FilePath | None, family: type[Family]) -> Self | None:
        """The user's file, or else the family's own if it has one."""
        if path is not None:
            return cls.read(path, family.task)
        own = family.model_path()
        return None if own is None else cls(own.read_text("utf-8"), own.name, shipped=True)

    @classmethod
    def read(cls, path: FilePath, task: str = "regression") -> Self:
        if not isinstance(path, str | os.PathLike) or not Path(path).expanduser().is_file():
            raise ModelFileError(
                f"There is no model file {path}. `bayesmlp template {task}` prints one."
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

    @cached_property
    def unedited(self) -> bool:
        """Whether it has the code of a shipped file, apart from comments and layout."""
        arguments = [parameter.name for parameter in self._parameters]
        return self.shipped or is_a_template(self.text, self.defaults, arguments, self.sampler)

    @cached_property
    def written(self) -> dict[str, Any]:
        """The options that the lines of a template have settled, as its functions' names show."""
        return written_options(self.text)

    def names(self, argument: str) -> bool:
        """Whether `build` has an argument of this name."""
        return any(parameter.name == argument for parameter in self._parameters)

    def _settles(self, option: str, value: object) -> bool:
        if self.names(option):
            return False
        return self.shipped or (option in self.written and self.written[option] == value)

    def takes(self, option: str) -> bool:
        """Whether `build` accepts the option, by its name or through `**options`."""
        return any(p.name == option or p.kind is p.VAR_KEYWORD for p in self._parameters)

    def check_reads(
        self, given: Iterable[str], rows: Rows, options: dict[str, Any], build: Build
    ) -> None:
        """Refuse a `given` option that `build` accepts and ignores: any value then does for it."""
        for name in filter(self.takes, given):
            try:
                self.build(rows, options | {name: _Unusable()}, replace(build))
            except ModelFileError:
                continue
            raise self.unused(name)

    def unused(self, option: str) -> ModelFileError:
        if option in _FLAGS:
            return self.error(
                f"build does not take `{option}`, which these rows have. `bayesmlp template` "
                f"prints the lines for it with {_FLAGS[option]}, as does template() after a fit"
            )
        return self.error(
            f"build does not take the option {option}. The file is the whole model, so leave the "
            "option None and edit the file, or print another with `bayesmlp template`"
        )

    def observes_classes(self) -> bool:
        """Whether `y` has a distribution over classes, in the model of a made-up table."""
        if self.task:
            return FAMILIES[self.task].labelled
        made_up = Rows(np.random.default_rng(0).normal(size=(20, 100)), np.arange(20) % 2)
        with suppress(ModelFileError, KeyError):  # then the file is written for one table
            model = self.build(made_up, {}, Build(Parts(), InputColumns.plain(made_up.X)))
            return isinstance(model["y"].owner.op, CategoricalRV | BernoulliRV)
        return False

    def build(self, rows: Rows, options: dict[str, Any], build: Build) -> pm.Model:
        """The file's model of these rows; or its draft, if `build` lacks a part that needs one."""
        if pm.Model.get_context(error_if_none=False) is not None:
            raise ValueError(
                "An estimator builds its own model, so use it outside `with pm.Model():`. To put "
                "a network inside your model, copy the layers from bayesmlp/models/regression.py."
            )
        extras = {
            name: rows.extras[name]
            for name in rows.extras
            if name not in (WEIGHTS, FREED, LAGS, LeftOut.name)
        }
        options = {name: own for name, own in options.items() if not self._settles(name, own)}
        for name in [*options, *extras]:
            if not self.takes(name):
                raise self.unused(name)
        for parameter in self._parameters:
            is_needed = parameter.default is parameter.empty and parameter.name in _FLAGS
            if is_needed and parameter.name not in extras:
                raise self.error(f"build needs `{parameter.name}`, and no column has that role")
        with self.blamed():
            model = build.run(lambda: self._build(rows.X, rows.y, **options, **extras))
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


def family_named(likelihood: object, model_file: FilePath | None) -> type[Family] | None:
    """The family that a likelihood asks for, or that a model file's `TASK` names."""
    task = None
    if isinstance(likelihood, str) and likelihood in LIKELIHOODS:
        task = LIKELIHOODS[likelihood].task
    elif isinstance(model_file, str | os.PathLike) and Path(model_file).expanduser().is_file():
        task = ModelFile.read(model_file).task
    return FAMILIES[task] if task else None
