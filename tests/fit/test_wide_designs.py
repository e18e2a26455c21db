"""Wide tables with repeated measures, with gaps, and with clinical confounders."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

from bayesmlp import BayesianMLPRegressor, load
from bayesmlp.inference import SlotMetropolis
from bayesmlp.models import counts_model
from benchmarks import planted

RUN = {"random_state": 0, "n_jobs": 1}
SHORT = {"chains": 2, "tune": 100, "draws": 150, **RUN}


def genes(rows, columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns)) * rng.uniform(0.5, 1.5, columns)
    return pd.DataFrame(X).add_prefix("g"), rng


def least_squares(y, *columns):
    """The first column's coefficient, and the width of its 90% interval."""
    fit = sm.OLS(np.asarray(y), sm.add_constant(np.column_stack(columns))).fit()
    return fit.params[1], np.ptp(fit.conf_int(0.1)[1])


def effect_of(model, column):
    mean, lower, upper, _ = model.effect(column).iloc[0]
    return mean, upper - lower


def test_a_groups_effect_counts_as_much_in_the_stand_in_as_in_the_model():
    X, rng = genes(20, 40)
    groups = np.arange(20) // 4
    # The model of counts halves the prior's function, and then adds the effects.
    model = counts_model(X, rng.poisson(3, 20), prior="sparse", groups=groups)
    design = SlotMetropolis(model=model).target.design
    np.testing.assert_allclose(design.fixed[:, design.kinds >= 0], 2 * np.eye(6)[groups])


@pytest.mark.slow
def test_a_gene_and_a_treatment_are_found_under_repeated_measures():
    X, rng = genes(30, 200)
    X["treated"], patients = np.arange(30) % 2, np.arange(90) // 3
    levels = 1.5 * stats.zscore(X["g3"]) + X["treated"] + 0.7 * rng.normal(size=30)
    y = levels.to_numpy()[patients] + 0.3 * rng.normal(size=90)
    rows = X.iloc[patients].reset_index(drop=True).assign(patient=patients.astype(str))
    rows["pulse"] = rng.normal(70, 15, 90)  # so what the clinical columns predict varies by row
    model = BayesianMLPRegressor(random_effects="patient", **RUN).fit(rows, y)
    assert model.convergence_.converged
    assert model.importance().loc["g3", "inclusion"] > 0.95
    mean, width = effect_of(model, "treated")
    means, shares = y.reshape(30, 3).mean(axis=1), model.importance()["inclusion"]
    told, told_width = least_squares(means, X["treated"], X["g3"])
    # In these 30 patients another gene looks strong by chance, and is adjusted for in some draws.
    rival = shares.drop(["g3", "treated"]).idxmax()
    adjusted = least_squares(means, X["treated"], X["g3"], X[rival])[0]
    assert abs(mean - (told + shares[rival] * (adjusted - told))) < 0.25 * told_width
    assert 0.85 < width / told_width < 1.35


def test_gaps_in_a_confounder_do_not_pass_for_an_effect():
    X, rng = genes(120, 200)
    age = rng.normal(60, 10, 120)
    X["treated"] = 1 * (age + 6 * rng.normal(size=120) > 60)
    y = X["g3"] + 0.2 * age + 0.4 * rng.normal(size=120)
    X["age"] = np.where(np.arange(120) % 3, age, np.nan)
    mean, width = effect_of(BayesianMLPRegressor(**SHORT).fit(X, y), "treated")
    assert least_squares(y, X["treated"], X["age"].fillna(60), X["g3"])[0] > 1  # with the mean
    assert abs(mean) < width / 2 < 0.35


def test_an_effect_is_adjusted_for_many_weak_clinical_confounders():
    X, rng = genes(100, 250)
    clinical = pd.DataFrame(rng.normal(size=(100, 10))).add_prefix("c")
    burden = clinical.sum(axis=1)
    X = X.join(20 * clinical).assign(treated=1 * (burden + 2 * rng.normal(size=100) > 0))
    y = 0.2 * burden + rng.normal(size=100)
    mean, width = effect_of(BayesianMLPRegressor(**SHORT).fit(X, y), "treated")
    told, told_width = least_squares(y, X["treated"], clinical)
    assert least_squares(y, X["treated"])[0] - told > 0.6 * told_width
    assert abs(mean - told) < 0.2 * told_width
    assert 0.85 < width / told_width < 1.25


@pytest.mark.filterwarnings("ignore:.*Training had none")
@pytest.mark.parametrize("gaps", [0, 20])
def test_rows_without_an_age_get_intervals_that_hold(gaps):
    """Of so many genes, some would seem to predict an age that has nothing to do with them."""
    X, rng = genes(670, 1000)
    X["age"] = rng.normal(60, 10, 670)
    y = (X["g3"] + 0.1 * X["age"] + 0.4 * rng.normal(size=670)).to_numpy()
    X.loc[70 - gaps :, "age"] = np.nan
    model = BayesianMLPRegressor(**SHORT).fit(X[:70], y[:70])
    lower, upper = np.asarray(model.predict_interval(X[70:])).T
    assert np.mean((lower < y[70:]) & (y[70:] < upper)) > 0.8
    assert np.mean(upper - lower) < 1.25 * 2 * 1.645 * np.hypot(1, 0.4)


def test_a_column_that_is_a_signal_by_a_level_or_by_its_gaps_is_shown_once():
    X, rng = genes(60, 80)
    X["site"] = np.resize(["east", "north", "south", "west"], 60)
    X["age"] = np.where(np.arange(60) % 5, rng.normal(60, 10, 60), np.nan)
    y = 3 * (X["site"] == "north") + 3 * X["age"].isna() + 0.5 * rng.normal(size=60)
    axis = BayesianMLPRegressor(**SHORT).fit(X, y).plot.importance()
    assert {label.get_text() for label in axis.get_yticklabels()} == {"site: north", "age: missing"}


def test_of_many_columns_with_gaps_only_the_clinical_are_marked(tmp_path):
    X, rng = genes(40, 80)
    X = X.assign(age=rng.normal(60, 10, 40), smoker=np.arange(40) % 2)
    y = X["g3"] + rng.normal(size=40)
    X = X.mask(rng.random(X.shape) < 0.15)
    model = BayesianMLPRegressor(chains=2, tune=10, draws=10, **RUN).fit(X, y)
    assert "The model sees where cells are missing, in 'age', 'smoker'." in model.notes_
    model.save(tmp_path / "gaps.nc")
    np.testing.assert_allclose(load(tmp_path / "gaps.nc").predict(X), model.predict(X))


def test_a_dominant_column_hides_neither_the_others_nor_the_noise():
    found = planted.dominant_column(np.random.default_rng(0), None, None)
    assert found["MSE of the default"] < found["MSE of the lasso"]
    assert found["planted genes over 0.5"] == found["converged"] == 1
    assert found["sigma"] == pytest.approx(1, abs=0.25)


@pytest.mark.slow
def test_the_slots_are_as_many_as_the_strong_columns_need():
    found = planted.many_signals(np.random.default_rng(0), None, None)
    assert found["MSE of the default"] < found["MSE of the lasso"]
    assert found["planted genes over 0.5"] == found["converged"] == 1
