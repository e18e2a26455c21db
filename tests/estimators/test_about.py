"""A report that is about one column."""

import re

import numpy as np
import pandas as pd
import pytest
from statsmodels.formula.api import mixedlm

from bayesmlp import BayesianMLPRegressor
from bayesmlp.cli import main
from bayesmlp.estimators.reporting.about import subject

SETTINGS = {"n_jobs": 1, "random_state": 0}
VISITS = ["Baseline", "Week 4", "Week 12"]


@pytest.fixture(scope="module")
def trial():
    """The drug adds 0, 2 and 4 at the three visits, and `sham` does nothing."""
    rng, patient, visit = np.random.default_rng(0), np.arange(120) // 3, np.arange(120) % 3
    arm = pd.Categorical.from_codes(patient % 2, ["placebo", "drug"])
    X = pd.DataFrame({"arm": arm, "visit": np.array(VISITS)[visit], "patient": patient})
    X["sham"] = patient // 2 % 4 + 1
    y = 10 + 2 * visit * arm.codes + 0.5 * rng.normal(size=40)[patient] + 0.3 * rng.normal(size=120)
    return BayesianMLPRegressor(random_effects="patient", **SETTINGS).fit(X, pd.Series(y, name="y"))


def test_it_has_the_effect_and_the_means_overall_and_by_visit_in_their_order(trial):
    about = subject(trial._effects, "arm", 0.9)
    assert about.contrasts.index.tolist() == ["drug vs placebo"]
    assert about.contrasts["mean"].item() == pytest.approx(about.means["mean"].diff().iloc[1])
    np.testing.assert_allclose(about.means["mean"], [10, 12], atol=0.35)
    assert about.contrasts_by_visit.index.get_level_values("visit").tolist() == VISITS
    np.testing.assert_allclose(about.contrasts_by_visit["mean"], [0, 2, 4], atol=0.5)
    np.testing.assert_allclose(about.means_by_visit["mean"], [10, 10, 10, 10, 12, 14], atol=0.4)


def test_dropout_makes_no_trend_in_the_adjusted_means():
    rng = np.random.default_rng(0)
    patient, visit = np.divmod(np.arange(400), 4)
    X = pd.DataFrame({"arm": np.array(["control", "drug"])[patient % 2], "visit": visit})
    y = pd.Series(50 + 8 * rng.normal(size=100)[patient] + 3 * rng.normal(size=400))
    stayed = (y > 53).groupby(patient).shift(fill_value=False).groupby(patient).cumsum() == 0
    model = BayesianMLPRegressor(random_effects="patient", **SETTINGS)
    model.fit(X.assign(patient=patient)[stayed], y[stayed])
    about = subject(model._effects, "arm", 0.9)
    assert about.missed == (~stayed).sum()
    assert y[stayed & (visit == 3)].mean() < y.mean() - 4
    by_visit = about.means_by_visit["mean"].groupby("visit").mean()
    mixed = mixedlm("y ~ 0 + C(visit)", X.assign(y=y)[stayed], groups=patient[stayed]).fit()
    np.testing.assert_allclose(by_visit, mixed.fe_params, atol=0.6)
    np.testing.assert_allclose(about.contrasts["mean"], about.contrasts_by_visit["mean"].mean())


def test_the_page_leads_with_a_column_whose_effect_is_unclear(trial, tmp_path):
    trial.save(tmp_path / "trial.nc")
    arguments = ["report", str(tmp_path / "trial.nc"), "-o", str(tmp_path / "page.html")]
    assert main([*arguments, "--about", "SHAM"]) == 0
    page = (tmp_path / "page.html").read_text("utf-8")
    headline = re.search(r'<p class="finding">(.*)</p>', page)[1]
    assert headline.startswith("sham, 2 vs 1, over every visit")
    assert re.findall("<h2>(.*)</h2>", page)[:2] == ["Verdict", "About sham"]
    assert "4 vs 1, at visit Week 12" in page
    assert "direction is unclear" in page
    assert re.search("<li>(.*)</li>", page)[1].startswith("Random effects: ")


def test_the_choices_that_change_the_meaning_come_first():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=60), "patient_id": np.arange(60) // 3})
    y = np.exp(1.5 * X["x"] + 0.2 * rng.normal(size=60))
    notes = BayesianMLPRegressor(draws=20, **SETTINGS).fit(X, y).notes_
    assert notes[0].startswith("The model sees the target's log")
    assert notes[1].startswith("Random effects: 'patient_id'")


def test_an_unknown_column_is_refused(trial):
    with pytest.raises(ValueError, match="'treatment'"):
        trial.report(about="treatment")
    with pytest.raises(ValueError, match="'y' is the target"):
        trial.report(about="y")
