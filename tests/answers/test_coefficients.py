"""The regression table, against least squares and against a linear model's own coefficients."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from bayesmlp import BayesianMLPClassifier, BayesianMLPRegressor
from bayesmlp.answers.coefficients import coefficient_draws

RUN = {"random_state": 0, "n_jobs": 1}
SHORT = {"chains": 2, "tune": 100, "draws": 100, **RUN}


@pytest.mark.parametrize("case", ["plain", "skewed", "blanks"])
def test_where_the_truth_is_linear_the_table_is_nearly_that_of_least_squares(case):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=200), "t": rng.integers(0, 2, 200)})
    X["a"] = np.exp(1.5 * X["a"]) if case == "skewed" else X["a"]
    y = 0.2 * X["a"] + 2 * X["t"] + rng.normal(size=200)
    X["t"] = X["t"].mask((X.index < 4) & (case == "blanks"))
    ours = BayesianMLPRegressor(**RUN).fit(X, y).coefficients()
    theirs = sm.OLS(y, sm.add_constant(X), missing="drop").fit()
    ratios = (ours["upper"] - ours["lower"]) / theirs.conf_int(0.1).diff(axis=1)[1][ours.index]
    assert ratios.between(1 / 1.3, 1.3).all()
    assert ((ours["mean"] - theirs.params) / theirs.bse)[ours.index].abs().max() < 1


@pytest.mark.parametrize("kind", ["classes", "successes"])
def test_rows_whose_outcome_is_certain_do_not_decide_the_log_odds(kind):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": np.exp(1.5 * rng.normal(size=300)), "t": rng.integers(0, 2, 300)})
    y = 1 * (X["a"] + X["t"] - 2 + rng.logistic(size=300) > 0)
    theirs = sm.Logit(y, sm.add_constant(X)).fit(disp=0)
    if kind == "classes":
        model = BayesianMLPClassifier(**RUN).fit(X, y)
    else:
        model = BayesianMLPRegressor(likelihood="binomial", trials="n", **RUN).fit(X.assign(n=1), y)
    assert ((model.coefficients()["mean"] - theirs.params) / theirs.bse).abs().max() < 1


def test_a_linear_model_gets_its_own_coefficients_draw_by_draw():
    """Whatever its exposure, groups, blanks, collinear columns and names."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"dose": rng.normal(50, 9, 90), "site": rng.choice(["east", "north", "west"], 90)}
    )
    X = X.assign(twice=2 * X["dose"], years=np.exp(X["dose"] / 20), ward=np.arange(90) // 10, one=1)
    X["site: north"] = rng.normal(size=90)
    y = rng.poisson(X["years"] * np.exp(X["ward"] / 9))
    X.loc[:3, "site"] = None
    model = BayesianMLPRegressor(
        (), prior_scale=1.0, likelihood="poisson", exposure="years", random_effects="ward", **SHORT
    ).fit(X, y)
    draws, row = coefficient_draws(model._effects), X.iloc[[10]].assign(site="east")
    steps = {name: row.assign(**{name: row[name] + 1}) for name in ("dose", "twice", "site: north")}
    steps |= {
        "site: north (level)": row.assign(site="north"),
        "site: west": row.assign(site="west"),
    }
    assert draws.dims == ("chain", "draw", "coefficient")
    for label, changed in steps.items():
        own = np.log(model.sample_mean(changed).to_numpy() / model.sample_mean(row).to_numpy())
        np.testing.assert_allclose(draws.sel(coefficient=label), own[..., 0], atol=1e-4)
    table = model.coefficients()
    np.testing.assert_allclose(table["mean"], draws.mean(["chain", "draw"]))
    assert set(table.index) == {*steps, "one"}
    assert table.loc["one"].isna().all()


def test_a_network_gets_the_weighted_line_through_each_columns_share_of_each_output():
    rng = np.random.default_rng(0)
    X, weights = pd.DataFrame(rng.lognormal(size=(60, 2))), rng.uniform(0.2, 3, 60)
    y = np.column_stack([np.sin(X[0]), X[0] * X[1]]) + 0.3 * rng.normal(size=(60, 2))
    model = BayesianMLPRegressor((4,), prior="normal", **SHORT).fit(X, y, sample_weight=weights)
    table = model.coefficients().xs("mean", axis=1, level=1)
    for column in X:
        at_mean = X.copy()
        at_mean[column] = X[column].mean()
        share = model.predict(X) - model.predict(at_mean)
        line = sm.WLS(share, sm.add_constant(X[column].to_numpy()), weights).fit()
        np.testing.assert_allclose(table.loc[column], line.params[1], atol=1e-4)


def test_a_tall_table_is_evaluated_at_rows_that_keep_a_rare_value(monkeypatch):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=900), "rare": np.r_[1.0, 2, 3, np.zeros(897)]})
    y = np.abs(X["a"] + 1) + 3 * X["rare"] + 0.3 * rng.normal(size=900)
    model = BayesianMLPRegressor(**RUN).fit(X, y)
    whole = model.coefficients()
    monkeypatch.setattr("bayesmlp.answers.coefficients._ROWS_FOR_ALL_INPUTS", 0)
    np.testing.assert_allclose(model.coefficients(), whole, atol=0.06)
