import re

import pytest

import bayesmlp
from bayesmlp.studies.demo import run_demo


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_demo_prints_scores_beside_baselines_and_writes_reports_and_models(tmp_path, capsys):
    out = tmp_path / "new" / "folder"
    tables = run_demo(out, chains=2, draws=30, tune=30, thin=5, n_jobs=1)
    printed = capsys.readouterr().out
    for phrase in ("bnn", "ridge (standardised)", "class shares", str(out / "wine.html")):
        assert phrase in printed
    rmse = tables["diabetes"]["rmse"]
    assert rmse["ridge (standardised)"] < rmse["training mean"]
    assert "On 111 held-out rows" in (out / "diabetes.html").read_text(encoding="utf-8")
    assert bayesmlp.load(out / "diabetes.nc").target_names_ == ["progression"]
    assert list(bayesmlp.load(out / "wine.nc").classes_) == ["class_0", "class_1", "class_2"]


@pytest.mark.slow
def test_the_demos_diabetes_report_finds_what_least_squares_does(tmp_path):
    run_demo(tmp_path, n_jobs=1)
    page = (tmp_path / "diabetes.html").read_text(encoding="utf-8")
    clear = set(re.search(r"Clear effects: (.*?)\.", page)[1].split(", "))
    assert clear >= {"bmi", "s5", "bp"}
    assert "age" not in clear
