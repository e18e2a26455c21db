"""What the command does before, or without, fitting anything."""

import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from bayesmlp.cli import commands, main
from bayesmlp.cli.arguments import build_parser
from bayesmlp.cli.inputs import read_new_rows, read_training_rows
from bayesmlp.families import Regression
from bayesmlp.features.encoder import TableEncoder

TABLE = "id,dose,site,grade,size,kind\n" + "".join(
    f"{i},{i}.5,{'ns'[i % 2]},{i % 3},{i * i},{['ill', 'well'][i % 2]}\n" for i in range(12)
)


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("t.csv").write_text(TABLE)


def rows(options, command="fit"):
    arguments = build_parser().parse_args([command, "t.csv", "-o", "out", *options.split()])
    return read_training_rows(arguments)


@pytest.mark.parametrize("line", ["--help", "--version", "fit --help"])
def test_help_imports_no_pymc(line):
    command = [sys.executable, "-X", "importtime", "-m", "bayesmlp", *line.split()]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    assert "bayesmlp" in result.stdout
    assert "pymc" not in result.stderr


@pytest.mark.parametrize("command", ["fit", "predict", "evaluate", "report", "demo", "paper"])
def test_help_gives_an_example_and_the_model_file_option(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    out = capsys.readouterr().out
    assert f"example:\n  bayesmlp {command}" in out
    assert "--model-file" in out


@pytest.mark.parametrize("option", ["--hidden 4,-1", "--draws 0", "--prior-scale nan", "--jobs 0"])
def test_a_bad_value_is_a_usage_error(option, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(f"fit t.csv --target dose -o m.nc {option}".split())
    assert f"not {option.split()[1]!r}" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (
            "fit t.csv --target dosee -o m.nc",
            "t.csv: There is no column 'dosee'. The nearest: 'dose'",
        ),
        ("fit t.csv --target dose -o ./t.csv", "would replace the input"),
        ("fit t.csv --target dose -o absent/m.nc", "does not exist"),
        ("fit absent.csv --target dose -o m.nc", "no such file"),
        ("fit t.csv --target dose -o m.nc --model-file absent.py", "absent.py"),
        ("fit t.csv --target dose --drop dose -o m.nc", "both --target and --drop"),
        ("fit t.csv --target kind --task regression -o m.nc", "regression needs numbers"),
        ("fit t.csv --target kind,site --task classification -o m.nc", "one target"),
        ("fit t.csv --target kind --log-target -o m.nc", "does not apply to classification"),
        ("predict t.csv t.csv -o out.json", "Cannot tell the format"),
    ],
)
def test_a_refusal_is_one_line_and_writes_nothing(line, message, capsys):
    assert main(line.split()) == 1
    (error,) = capsys.readouterr().err.splitlines()
    assert message in error
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"t.csv": TABLE}


def test_ctrl_c_exits_130_and_leaves_the_earlier_model(monkeypatch):
    class Interrupted:
        def fit(self, X, y, weights):
            raise KeyboardInterrupt

    monkeypatch.setattr(commands, "_estimator", lambda *_, **__: Interrupted())
    Path("m.nc").write_text("earlier")
    assert main(["fit", "t.csv", "--target", "dose", "-o", "m.nc", "--overwrite"]) == 130
    assert Path("m.nc").read_text() == "earlier"


@pytest.mark.parametrize(
    ("options", "classify", "note"),
    [
        ("--target kind", True, "classification"),
        ("--target grade", True, "assumed classification"),
        ("--target size", False, "assumed regression"),
        ("--target grade --likelihood student_t", False, "Row names"),
        ("--target grade --task regression", False, "Row names"),
        ("--target size --task classification", True, "Row names"),
        ("--target grade --target size", False, "Row names"),
    ],
)
def test_the_task_follows_the_target_and_a_guess_is_stated(options, classify, note):
    found = rows(options)
    assert found.family.labelled == classify
    assert note in found.notes[-1]


def test_whole_numbers_are_classes_only_under_a_model_of_classes(edited):
    edited('pm.Normal("y", f, sigma,', 'pm.Poisson("y", pm.math.exp(f),')
    assert not rows("--target grade --model-file mine.py").family.labelled
    edited(task="classification")
    assert rows("--target size --model-file mine.py").family.labelled


def test_columns_take_the_roles_that_they_are_given():
    found = rows("--target DOSE --drop kind --id size --categorical grade --group site", "evaluate")
    assert found.X.dtypes.astype(str).to_dict() == {"grade": "category"}
    assert found.X.index.names == ["size", "id"]
    assert found.groups.tolist() == [0, 1] * 6


def test_rows_without_a_target_are_left_out_and_counted():
    Path("t.csv").write_text(TABLE + "12,1.5,n,,1,ill\n13,1.5,n,NA,1,ill\n")
    found = rows("--target grade")
    assert found.y.tolist() == [0, 1, 2] * 4
    assert found.y.dtype == int
    assert "Left out 2 rows with a missing target." in found.notes


def headless_rows(training, options=""):
    Path("new.csv").write_text("7,1.5,2.5\n8,3.5,4.5\n")
    model = SimpleNamespace(encoder_=TableEncoder().fit(training), target_names_=["y"])
    model._posterior = SimpleNamespace(family=Regression.learn([0.0, 1]))
    model._fitted = SimpleNamespace(recipe=SimpleNamespace(reading={}))
    arguments = build_parser().parse_args(f"predict m.nc new.csv --no-header {options}".split())
    return read_new_rows("new.csv", model, arguments)


@pytest.mark.parametrize("training", [np.eye(2), pd.DataFrame(np.eye(2), columns=["x0", "x1"])])
def test_an_identifier_in_a_file_without_a_header_does_not_shift_the_features(training):
    new = headless_rows(training, "--id x0")
    assert (new.X.index.tolist(), new.X.to_numpy().tolist()) == ([7, 8], [[1.5, 2.5], [3.5, 4.5]])
    assert "Matched in order: 'x1', 'x2' as 'x0', 'x1'." in new.notes


def test_an_extra_column_is_refused_if_neither_side_has_names():
    with pytest.raises(ValueError, match="needs 2, and the table has 3"):
        headless_rows(np.eye(2))


def test_reading_a_plain_table_for_an_estimator_waits_for_no_slow_library(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n1,2\n3,5\n", "ascii")
    code = "import sys, bayesmlp.cli.commands, bayesmlp.estimators; bayesmlp.read_table('t.csv')"
    command = [sys.executable, "-c", f"{code}; print(*sys.modules)"]
    imported = subprocess.check_output(command, cwd=tmp_path, text=True).split()
    assert not {"chardet", "matplotlib", "scipy.stats", "sklearn.linear_model"} & set(imported)
