"""The commands from end to end, on tiny runs."""

import contextlib
import io
import shlex

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesmlp
from bayesmlp.cli import main
from bayesmlp.tables import write_table

TINY = "--hidden 2 --chains 2 --draws 30 --tune 30 --thin 5 --jobs 1"


def run(line):
    """The exit status, and all that was printed."""
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        return main(shlex.split(line)), printed.getvalue()


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    dose = rng.normal(size=30).round(5)
    return pd.DataFrame(
        {
            "code": np.arange(30) + 500,
            "dose": dose,
            "plot": ["01", "02", "03"] * 10,
            "fat": np.exp(dose + 3).round(2),
            "water": (50 - dose).round(2),
            "kind": np.where(dose > 0, "=high", "low"),
        }
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory, table):
    folder = tmp_path_factory.mktemp("commands")
    table.to_csv(folder / "train.csv", sep=";", decimal=",", index=False)
    return folder


@pytest.fixture(autouse=True)
def inside(folder, monkeypatch):
    monkeypatch.chdir(folder)


def fit(folder, options):
    with contextlib.chdir(folder):
        status, printed = run(f"fit train.csv --id code --categorical plot {options} {TINY}")
    assert status == 0, printed
    return printed


@pytest.fixture(scope="module")
def regressor(folder):
    return fit(folder, "--target fat,water --drop kind --log-target --seed 3 -o regressor.nc")


@pytest.fixture(scope="module")
def classifier(folder):
    return fit(folder, "--target kind --drop fat --drop water -o classifier.nc")


def test_fit_says_how_it_read_the_table_and_draws_no_bar_in_a_pipe(regressor):
    for part in ("Decimal commas", "not features: 'code'", "Categories: 'plot'", "Saved the model"):
        assert regressor.count(part) == 1
    assert "\x1b" not in regressor
    assert "\r" not in regressor
    options = bayesmlp.load("regressor.nc").get_params()
    assert (options["target_transform"], options["random_state"]) == ("log", 3)


@pytest.mark.usefixtures("regressor")
def test_predict_matches_columns_by_name_and_carries_identifiers(table):
    new = table[["plot", "code", "dose"]].rename(columns=str.upper).iloc[::-1]
    new.assign(remark=[1.5] * 29 + ["stray"]).to_excel("new.xlsx", index=False)
    status, printed = run("predict regressor.nc new.xlsx -o out.parquet --prob 0.5")
    assert status == 0, printed
    out, model = pd.read_parquet("out.parquet"), bayesmlp.load("regressor.nc")
    parts = ["prediction", "lower", "upper"]
    assert list(out) == ["CODE"] + [f"{name}_{part}" for name in ("fat", "water") for part in parts]
    assert out["CODE"].tolist() == new["CODE"].tolist()
    assert_allclose(out[["fat_prediction", "water_prediction"]], model.predict(table)[::-1])
    assert_allclose(
        out[["water_lower", "water_upper"]], model.predict_interval(table, 0.5)[::-1, 1]
    )


@pytest.mark.usefixtures("classifier")
def test_predict_gives_probabilities_and_tells_what_it_worked_around(folder):
    (folder / "odd.csv").write_text("dose,plot\n2.5,01\n,09\n")
    status, printed = run("predict classifier.nc odd.csv -o out.csv")
    assert status == 0, printed
    out = pd.read_csv("out.csv")
    assert list(out) == ["prediction", "probability_=high", "probability_low"]
    assert_allclose(out.iloc[:, 1:].sum(axis=1), 1)
    assert out["prediction"][0] == "'=high"
    for part in ("Warning: Column 'plot' holds '09'", "Filled 1 missing cell", "apostrophe"):
        assert part in printed


@pytest.mark.usefixtures("classifier")
def test_predict_prints_only_csv_when_no_file_is_named(capsys, table):
    assert main(["predict", "classifier.nc", "train.csv"]) == 0
    assert pd.read_csv(io.StringIO(capsys.readouterr().out))["code"].equals(table["code"])


@pytest.mark.usefixtures("classifier")
def test_a_file_without_a_header_is_matched_in_order(table):
    table[["dose", "plot"]].to_csv("bare.csv", header=False, index=False)
    assert run("predict classifier.nc bare.csv --no-header -o bare.tsv")[0] == 0
    out = pd.read_csv("bare.tsv", sep="\t")
    assert_allclose(out.iloc[:, 1:], bayesmlp.load("classifier.nc").predict_proba(table))


@pytest.mark.usefixtures("classifier")
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("doses,plot\n1,01\n", "lacks 1 column that the model was fitted with: 'dose'"),
        ("dose,plot\nhigh,01\n", "bad.csv: Column 'dose' holds 'high' in row 1"),
    ],
)
def test_a_refused_prediction_leaves_the_earlier_output(folder, content, message):
    (folder / "bad.csv").write_text(content)
    (folder / "kept.csv").write_text("earlier")
    status, printed = run("predict classifier.nc bad.csv -o kept.csv --overwrite")
    assert (status, (folder / "kept.csv").read_text()) == (1, "earlier")
    assert message in printed


@pytest.mark.usefixtures("classifier")
def test_report_scores_held_out_rows(folder):
    status, printed = run("report classifier.nc -o report.html --test train.csv")
    assert status == 0, printed
    assert "held-out" in (folder / "report.html").read_text("utf-8").lower()


def test_evaluate_compares_a_prior_with_a_model_file_and_keeps_its_folds(folder):
    (folder / "mine.py").write_text(run("template classification --hidden 2")[1], "utf-8")
    status, printed = run(
        "evaluate train.csv --target kind --drop fat,water --id code --group plot --folds 2 "
        f"--repeats 1 --prior normal --model-file mine.py -o cv.html {TINY}"
    )
    assert status == 0, printed
    for name in ("bnn normal", "mine.py", "logistic"):
        assert name in printed
        assert name in (folder / "cv.html").read_text("utf-8")
    assert any((folder / "cv.folds").iterdir())


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("demo --seed 2 --jobs 1", {"seed": 2, "n_jobs": 1}),
        ("paper --splits 3", {"splits": 3, "n_jobs": None, "scheduler": None}),
    ],
)
def test_demo_and_paper_pass_on_only_the_options_given(monkeypatch, line, expected):
    name, calls = line.split()[0], []
    monkeypatch.setattr(f"bayesmlp.studies.{name}.run_{name}", lambda *a, **k: calls.append((a, k)))
    assert run(f"{line} --out results --hidden 0 --no-fan-in")[0] == 0
    model = {"hidden_layer_sizes": (), "fan_in": False, "progressbar": False, "overwrite": False}
    assert calls == [(("results",), expected | model)]


@pytest.mark.usefixtures("classifier", "regressor")
@pytest.mark.filterwarnings("default::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", ["book.xlsx", "other.csv", "other.parquet"])
def test_predict_replaces_only_predictions_unless_told(folder, table, name):
    write_table(table, name)
    before = (folder / name).read_bytes()
    status, printed = run(f"predict classifier.nc train.csv -o {name}")
    assert (status, (folder / name).read_bytes()) == (1, before)
    assert "--overwrite" in printed
    assert run(f"predict classifier.nc train.csv -o {name} --overwrite")[0] == 0
    status, printed = run(f"predict regressor.nc train.csv -o {name}")
    assert (status, printed.count("did not converge")) == (0, 1)
    annotated = bayesmlp.read_table(name).assign(checked=True)
    write_table(annotated, name, overwrite=True)
    assert run(f"predict regressor.nc train.csv -o {name}")[0] == 1


@pytest.mark.usefixtures("classifier")
@pytest.mark.parametrize("line", ["fit train.csv --target dose", "report classifier.nc"])
def test_other_commands_do_not_replace_a_table(folder, line):
    (folder / "precious.csv").write_text("a,b\n1,2\n")
    assert run(f"{line} -o precious.csv")[0] == 1
    assert (folder / "precious.csv").read_text() == "a,b\n1,2\n"


def test_new_tables_are_read_as_the_training_table_was(folder, table):
    coded = table[["dose", "water", "fat"]].assign(water=[-999, *table["water"][1:]])
    coded.T.to_csv("coded.csv")
    status, printed = run(f"fit coded.csv --target fat --transpose --missing=-999 -o c.nc {TINY}")
    assert "holds the training rows" in printed
    coded.to_csv("plain.csv", index=False)
    expected = bayesmlp.load("c.nc").predict(coded.replace(-999, np.nan))
    for name in ("coded.csv", "plain.csv"):
        status, printed = run(f"predict c.nc {name} -o c.csv")
        assert status == 0, printed
        assert_allclose(pd.read_csv("c.csv")["prediction"], expected)
