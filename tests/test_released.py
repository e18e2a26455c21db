"""The two promises: what a release saved still opens, and what it documented still exists."""

import argparse
import inspect
import json
import pkgutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bayesmlp import BayesianMLPClassifier, BayesianMLPRegressor, load
from bayesmlp.cli.arguments import build_parser
from bayesmlp.models.parts import network, priors

SAVED = Path(__file__).parent / "saved"
INTERFACE = json.loads((SAVED / "interface.json").read_text("utf-8"))


def opened(name):
    kind, task = name.split("-")[:2]
    prefix = {"own": "released", "edited": "edited"}.get(kind)
    return load(SAVED / f"{name}.nc", prefix and SAVED / f"{prefix}_{task}.py")


def check_results(model, name):
    expected = json.loads((SAVED / f"{name}.json").read_text())
    rows, y = expected.pop("X"), expected.pop("y")
    rows = pd.DataFrame(rows) if hasattr(model, "feature_names_in_") else np.array(rows)
    density = expected.pop("density", None) or expected.pop("log_predictive_density")
    np.testing.assert_allclose(model.log_predictive_density(rows, y), density)
    for method, values in expected.items():
        np.testing.assert_allclose(getattr(model, method)(rows), values, rtol=1e-7)


@pytest.mark.parametrize("name", sorted(path.stem for path in SAVED.glob("*.nc")))
def test_a_saved_model_opens_with_the_results_of_its_day(name):
    check_results(opened(name), name)


def test_format_1_needs_no_shipped_part_and_can_be_saved_again(monkeypatch, tmp_path):
    monkeypatch.setattr(network, "ACTIVATIONS", {})
    monkeypatch.setattr(priors, "PRIORS", {})
    load(SAVED / "regressor-1.nc").save(tmp_path / "again.nc")
    model = load(tmp_path / "again.nc")
    check_results(model, "regressor-1")
    assert set(model.importance().index) == set(model.feature_names_in_)
    assert "R-hat" in model.report().html


@pytest.mark.parametrize(
    ("kind", "task"),
    [(BayesianMLPRegressor, "regression"), (BayesianMLPClassifier, "classification")],
)
def test_a_copy_of_the_released_template_still_fits(kind, task):
    X = np.random.default_rng(0).normal(size=(60, 3))
    short = {"chains": 2, "draws": 50, "tune": 60, "thin": 100, "n_jobs": 1, "random_state": 0}
    model = kind((16,), model_file=SAVED / f"released_{task}.py", sampler="metropolis", **short)
    y = X[:, 0] + 0.2 * np.sin(99 * X[:, 1]) if task == "regression" else X[:, 0] > 0
    assert model.fit(X, y).score(X, y) > 0.85


def test_released_names_take_their_released_arguments():
    for name, arguments in INTERFACE["names"].items():
        found = pkgutil.resolve_name(name)
        if not arguments:
            continue
        if name.endswith(":JointMetropolis"):  # PyMC's __new__ hides its signature
            found = found.__init__.__get__(object())
        now = inspect.signature(found).parameters
        for position, argument in enumerate(arguments.split()):
            parameter = now[argument.strip("*?")]
            assert argument[0] == "*" or list(now)[position] == parameter.name, (name, argument)
            assert argument[0] == "*" or parameter.kind != parameter.KEYWORD_ONLY, (name, argument)
            assert argument[-1] != "?" or parameter.default is not parameter.empty, (name, argument)
        released = {argument.strip("*?") for argument in arguments.split()}
        for added in (p for p in now.values() if p.name not in released):
            assert added.default is not added.empty or "VAR" in added.kind.name, (name, added)


def test_released_commands_take_their_released_flags():
    (commands,) = (a for a in build_parser()._actions if isinstance(a, argparse._SubParsersAction))
    for command, flags in INTERFACE["commands"].items():
        actions = commands.choices[command]._actions
        now = {flag: a.choices for a in actions for flag in a.option_strings or [a.dest]}
        for flag, _, choices in (each.partition("=") for each in flags.split()):
            assert flag in now, (command, flag)
            assert not choices or set(choices.split(",")) <= set(now[flag]), (command, flag)
