"""What the report says of each column."""

import numpy as np
import pandas as pd
import pytest

from bayesmlp import BayesianMLPClassifier, BayesianMLPRegressor, BayesianMLPSurvival
from bayesmlp.estimators.reporting.trends import trends
from bayesmlp.evaluation.plots.explanations import standing_out
from bayesmlp.evaluation.report.page import Chart

RUN = {"random_state": 0, "n_jobs": 1}
LINEAR = {
    "hidden_layer_sizes": (),
    "prior_scale": 3.0,
    "chains": 2,
    "tune": 60,
    "draws": 100,
    **RUN,
}


@pytest.fixture(autouse=True)
def undrawn(monkeypatch):
    monkeypatch.setattr(Chart, "image", lambda chart: ("data:,", 1))


@pytest.mark.parametrize("measure", ["difference", "odds ratio", "rate ratio", "hazard ratio"])
def test_table_curve_and_coefficient_state_one_effect_in_the_fields_measure(measure):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"period": np.arange(120) % 4 + 1, "arm": rng.choice(["a", "b"], 120)})
    X["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 99, 120), "D")
    f = 0.5 * X["period"] - (X["arm"] == "b")
    model, y = {
        "difference": (BayesianMLPRegressor(), f + rng.normal(size=120)),
        "odds ratio": (BayesianMLPClassifier(), f + rng.logistic(size=120) > 1),
        "rate ratio": (BayesianMLPRegressor(likelihood="poisson"), rng.poisson(np.exp(f))),
        "hazard ratio": (BayesianMLPSurvival(), np.c_[rng.exponential(np.exp(-f)), f < 9]),
    }[measure]
    period, arm, day = trends(model.set_params(**LINEAR).fit(X, y)._effects, list(X), 0.9)
    table, link = model.coefficients(), np.asarray if measure == "difference" else np.log
    assert period.measure.startswith(measure)
    assert list(period.contrasts.index) == ["3 vs 2"]
    np.testing.assert_allclose(link(period.contrasts), table.loc[["period"]], atol=1e-4)
    np.testing.assert_allclose(link(arm.contrasts), table.loc[["arm: b"]], atol=1e-4)
    steps = np.diff(link(period.curve[["mean", "trend"]]), axis=0)
    np.testing.assert_allclose(steps, table["mean"]["period"], atol=1e-4)
    assert period.departure == day.departure == ""
    assert arm.curve is None


def test_a_bend_is_located_and_does_not_pass_for_a_treatments_effect():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"bent": rng.integers(-20, 21, 200), "straight": rng.normal(size=200)})
    X["treated"] = 1 * (rng.random(200) < 0.1 + 0.8 * (X["bent"] / 20) ** 2)
    y = 5 * (X["bent"] / 20) ** 2 + X["straight"] + 0.5 * rng.normal(size=200)
    bent, straight, treated = trends(BayesianMLPRegressor(**RUN).fit(X, y)._effects, list(X), 0.99)
    assert bent.departure.startswith("above it from -20 to")
    assert "below it from -" in bent.departure
    assert (straight.departure, *straight.directions) == ("", "higher")
    assert list(treated.directions) == ["unclear"]


@pytest.mark.parametrize("options", [LINEAR, RUN | {"prior": "sparse"}], ids=["trends", "signals"])
def test_the_report_names_no_level_of_fewer_than_five_rows(options):
    rng = np.random.default_rng(0)
    names = ["Abigail"] * 4 + ["Bartholomew"] * 3 + ["Cordelia"] * 5 + ["Desmond"] * 28
    X = pd.DataFrame({"name": names, "x": rng.normal(size=40)})
    y = 9 * (X["name"] == "Abigail") + X["x"] + 0.3 * rng.normal(size=40)
    model = BayesianMLPRegressor(**options).fit(X, y)
    page = model.report(None, X.replace("Bartholomew", "Evangeline"), y).html
    assert not [name for name in ("Abigail", "Bartholomew", "Evangeline") if name in page]
    assert "fewer than 5 rows, which could identify someone: 2 of name." in page
    assert ("name: Desmond vs Cordelia" if options is LINEAR else "name: a rare level") in page


def test_a_signal_holds_the_column_that_owns_its_label_whatever_the_others_are_called():
    importance = pd.DataFrame({"inclusion": [0.9, 0.8]}, ["site", "site: b"])
    signals = pd.DataFrame({"inclusion": [0.95]}, pd.MultiIndex.from_tuples([(1, "site: b: c")]))
    signals.attrs["columns"] = ("site: b",)
    assert list(standing_out(importance, signals)[2].index) == ["site"]
