"""The manual's examples run as they stand, on made-up tables with the names that they use."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray

import bayesmlp
from bayesmlp.cli import main
from bayesmlp.models import regression_model

DOCS = Path(__file__).parents[1] / "docs"
pytestmark = pytest.mark.slow


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.S)


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, n = np.random.default_rng(0), 60
    frame = pd.DataFrame({"dose": rng.uniform(0, 20, n), "years": rng.uniform(1, 3, n)})
    frame = frame.assign(smoker=rng.random(n) < 0.5, sex=rng.choice(["f", "m"], n))
    for name in ("cost", "price", "yield", "fat", "water", "days"):
        frame[name] = np.exp(frame["dose"] / 20 + 0.2 * rng.normal(size=n))
    return frame.assign(died=rng.random(n) < 0.7, plot=np.arange(n) % 3, farm=np.arange(n) % 12)


@pytest.mark.parametrize(
    "page",
    [
        "start",
        "api",
        "evaluation",
        "input",
        "outcomes",
        "questions",
        "samplers",
        "saving",
        "arviz",
        "wide",
        "censoring",
        "networks",
        "time",
        "laboratory",
        "model-files",
    ],
)
def test_the_python_examples_run(page, table, dataset):
    X, y = table[["dose", "years", "smoker", "sex"]], table["cost"]
    names = {name: getattr(bayesmlp, name) for name in bayesmlp.__all__}
    names |= {"bayesmlp": bayesmlp, "json": json, "xarray": xarray}
    names |= {
        "pd": pd,
        "pm": pm,
        "Path": Path,
        "table": table,
        "new": X[:3],
        "X_test": X,
        "y_test": y,
    }
    names |= {"X": X, "y": table["died"] if page == "outcomes" else y}
    names["table"] = table.assign(
        end=np.resize(["alive", "relapse", "death"], len(table)), cured=y > 2, treated=3
    )
    names |= {"visits": y.round(), "grade": pd.qcut(y, 3, ["low", "mid", "high"]).astype(str)}
    if page in ("evaluation", "questions", "saving", "arviz"):
        names["bnn"] = bayesmlp.BayesianMLPRegressor(random_state=0).fit(X, y)
    if page == "time":
        X = names["X"] = pd.DataFrame({"month": pd.date_range("2015", periods=len(y), freq="MS")})
    if page == "laboratory":
        X = names["X"] = table[["dose", "years", "sex"]].set_axis(["dose", "hours", "drug"], axis=1)
        names["bnn"] = bayesmlp.BayesianMLPRegressor(random_state=0).fit(X, y)
    if page == "evaluation":
        dataset("riboflavin")  # skips where the data are absent, so that nothing is downloaded
    if page == "samplers":
        names["model"] = regression_model(X[["dose"]] / 20, y, hidden_layer_sizes=(2,))
    names |= {
        "genes": np.random.default_rng(0).normal(size=(len(y), 70)),
        "standardised_y": y - y.mean(),
    }
    table.to_csv("trial.csv", index=False)
    found = examples(f"{page}.md", "python")
    assert found
    for example in found:
        exec(example, names)


def test_the_commands_and_the_edit_of_a_model_file_run(table, capsys):
    for name in ("data.csv", "trial.csv"):
        table[["dose", "farm", "cost", "yield"]].to_csv(name, index=False)
    meat = table[["dose", "fat", "water"]].assign(batch=range(len(table)), remarks="none")
    meat.to_excel("meat.xlsx", index=False)
    script = "".join(examples("model-files.md", "sh") + examples("cli.md", "sh")).replace(
        "\\\n", ""
    )
    for line in script.splitlines():
        line, _, output = line.partition("#")[0].partition(">")
        quick = ["--folds", "2", "--repeats", "1", "--jobs", "1"] * ("evaluate" in line)
        capsys.readouterr()
        assert main(shlex.split(line)[1:] + quick) == 0, line
        if output:
            Path(output.strip()).write_text(with_gamma(capsys.readouterr().out), "utf-8")
    assert "shape" in bayesmlp.load("model.nc", model_file="mine.py").idata_.posterior


def with_gamma(template):
    """The manual's file from nothing, in place of the printed one."""
    assert "def build(X, y):" in template
    return examples("model-files.md", "python")[1]
