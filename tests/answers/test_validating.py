"""Which risk is scored, and by when."""

import numpy as np
import pandas as pd
import pytest

from bayesmlp import BayesianMLPClassifier, BayesianMLPSurvival, load
from bayesmlp.cli import main
from bayesmlp.estimators.reporting.rows import predicted_rows
from bayesmlp.families import Survival

SHORT = {"prior": "normal", "chains": 2, "tune": 60, "draws": 60, "random_state": 0, "n_jobs": 1}


def trial(end, rows=150):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=rows)})
    wait = rng.exponential(2 * end * np.exp(-X["a"]))
    return X, pd.DataFrame({"days": np.minimum(wait, end), "died": wait < end})


def test_a_study_that_ends_at_one_time_is_scored_there_as_a_binary_outcome():
    X, y = trial(1095)
    model = BayesianMLPSurvival((), **SHORT).fit(X, y)
    table, risk = model.validate(X, y), model.predict_incidence(X, 1095)["mean"].to_numpy()
    assert table.columns.name.endswith("the event by days = 1095")
    assert table["value"]["brier"] == pytest.approx(np.mean((y["died"] - risk) ** 2))
    ratio = pytest.approx(y["died"].mean() / risk.mean())
    assert table["value"]["observed_over_expected"] == ratio
    parts = model._report_parts
    rows = predicted_rows(model, parts, *model.training_data())
    assert parts.headline(rows, rows)["observed over expected by 1095"] == ratio
    with pytest.raises(ValueError, match="only up to 1095"):
        model.validate(X, y, time=1096)
    with pytest.raises(ValueError, match="names a class"):
        model.validate(X, y, positive=True)


def test_one_late_visit_does_not_carry_the_horizon_past_the_end_of_the_study():
    _, y = trial(1095)
    y.loc[0] = 1200, False
    assert Survival.learn(y).horizon == 1095


def test_the_reports_brier_score_owes_nothing_to_the_censoring_in_training():
    X, y = trial(60)
    model, (new, ends) = BayesianMLPSurvival((), **SHORT).fit(X, y), trial(60)
    ends.loc[::2, "died"], ends.loc[::2, "days"] = False, 1e-3  # half are lost at once
    parts = model._report_parts
    training, half, kept = (
        predicted_rows(model, parts, *rows) for rows in ((X, y), (new, ends), (X[1::2], y[1::2]))
    )
    name = "integrated Brier score"
    assert parts.headline(training, half)[name] == pytest.approx(parts.headline(kept, kept)[name])


@pytest.mark.parametrize("ordered", [True, False])
def test_the_event_is_the_later_category_and_every_answer_names_it(ordered, tmp_path, capsys):
    X, ends = trial(60)
    y = pd.Series(
        pd.Categorical.from_codes(1 * ends["died"], ["control", "case"], ordered), name="y"
    )
    BayesianMLPClassifier((), **SHORT).fit(X, y).save(tmp_path / "m.nc")
    model = load(tmp_path / "m.nc")
    assert list(model.classes_) == ["case", "control"]
    for positive, name, risk in zip(
        (None, "control"), model.classes_, model.predict_proba(X).T, strict=True
    ):
        table = model.validate(X, y, positive=positive)
        assert table.columns.name.endswith(f"the risk of y = {name}")
        benefit = np.mean((risk >= 0.5) * np.where(y == name, 1, -1))
        assert table["value"]["net_benefit (0.5)"] == pytest.approx(benefit)
        assert f"y = {name}" in model.plot.decision_curve(positive=positive).get_xlabel()
    for table in (model.effect("a"), model.coefficients()):
        assert "y = case" in table.columns.name
        assert table["lower"].item() > 0
    with pytest.raises(ValueError, match="none of the classes"):
        model.validate(X, y, positive="cases")
    X.assign(y=y).to_csv(tmp_path / "t.csv", index=False)
    main(["validate", str(tmp_path / "m.nc"), str(tmp_path / "t.csv"), "--positive", "control"])
    assert "the risk of y = control" in capsys.readouterr().out


def test_the_command_line_keeps_a_files_own_order_of_the_classes(tmp_path):
    X, ends = trial(60)
    X["y"] = pd.Categorical.from_codes(1 * ends["died"], ["control", "case"])
    X.to_stata(tmp_path / "t.dta", write_index=False)
    options = ["--target", "y", "--hidden", "0", "--draws", "20", "--tune", "20", "--jobs", "1"]
    main(["fit", str(tmp_path / "t.dta"), "-o", str(tmp_path / "m.nc"), *options])
    assert "y = case" in load(tmp_path / "m.nc").validate(X, X["y"]).columns.name
