"""The default fit of a raw table, and what a user then asks of it."""

import itertools
import math
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytensor
import pytest
import sklearn
import xarray as xr
from matplotlib import pyplot as plt
from sklearn.base import clone

from bayesmlp import BayesianMLPClassifier, BayesianMLPRegressor, load
from bayesmlp.features import TableWarning

SHORT = {"chains": 2, "draws": 60, "tune": 50, "n_jobs": 1, "random_state": 0}
TINY = {"prior": "normal", "prior_scale": 1.0, "sampler": "metropolis", **SHORT, "thin": 5}


def table(n, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {"income": rng.lognormal(0, 1.2, n), "age": rng.normal(size=n), "idle": rng.normal(size=n)}
    )
    X["site"], gone = rng.choice(["north", "south"], n), rng.random(n) < 0.2
    signal = 0.5 * np.log(X["income"]) + 0.5 * X["age"] * (X["site"] == "south") + gone
    return X.assign(idle=X["idle"].mask(gone)), np.exp(signal + 0.3 * rng.normal(size=n)).rename(
        "cost"
    )


X, Y = table(120, 0)


@pytest.fixture(scope="module")
def fitted():
    return BayesianMLPRegressor(n_jobs=1, random_state=0).fit(X, Y)


def test_it_converges_says_what_it_did_and_its_intervals_hold(fitted):
    assert fitted.convergence_.converged
    notes = " ".join(fitted.notes_)
    for part in (
        "infinite",
        "The model sees the target's",
        "Fitted beforehand",
        "missing, in 'idle'",
        "integrated out",
    ):
        assert part in notes
    new, y = table(2000, 1)
    lower, upper = fitted.predict_interval(new).T
    assert lower.min() >= 0
    assert 0.85 < np.mean((lower < y) & (y < upper)) < 0.95
    assert np.std(np.log(fitted.predict(new) / y)) < 0.36


def test_a_warp_that_it_chose_rules_no_value_out_and_its_density_sums_to_one(fitted):
    assert np.isfinite(fitted.log_predictive_density(X[:3], [-5, 0, 1e9])).all()
    grid = np.linspace(0.01, 40, 3000)
    density = np.exp(fitted.log_predictive_density(X.iloc[[0] * len(grid)], grid))
    assert np.trapezoid(density, grid) == pytest.approx(1, abs=0.003)
    assert np.trapezoid(density * grid, grid) == pytest.approx(fitted.predict(X[:1])[0], rel=0.003)


def test_a_warped_target_is_never_predicted_below_zero():
    dose = np.linspace(0, 1, 60)[:, None]
    y = (0.1 + 3 * dose[:, 0] + 0.1 * np.random.default_rng(0).normal(size=60)) ** 2
    model, low = BayesianMLPRegressor(**SHORT).fit(dose, y), [[-0.4], [0.0]]
    assert "The model sees the target's" in " ".join(model.notes_)
    assert model.predict(low).min() >= 0
    assert model.sample_predictive(low, random_state=0).min() == 0


def test_the_papers_sampler_brings_the_papers_prior():
    model = BayesianMLPRegressor(sampler="metropolis", thin=5, **SHORT).fit(X, Y)
    assert [rv.name for rv in model.model_.free_RVs] == ["W1", "b1", "W2", "b2", "sigma2"]
    assert "prior='infinite'" in " ".join(model.notes_)


def test_the_papers_model_gets_none_of_the_transforms():
    model = BayesianMLPRegressor(**TINY).fit(X, Y)
    assert [rv.name for rv in model.model_.free_RVs] == ["W1", "b1", "W2", "b2", "sigma2"]
    for name, raw in {"targets": Y, "X": X["income"]}.items():
        seen = model.model_[name].get_value().reshape(120, -1)[:, 0]
        np.testing.assert_allclose(seen, (raw - raw.mean()) / raw.std(ddof=0))


def test_a_constant_target_gives_that_constant():
    model = BayesianMLPRegressor(n_jobs=1, random_state=0).fit(X[:60], np.full(60, 4.2))
    np.testing.assert_allclose(model.predict_interval(X), 4.2)


def test_an_effect_is_the_average_change_in_the_prediction_within_each_subgroup(fitted):
    chosen = clone(fitted).set_params(prior="normal").fit(X, Y)  # so that nothing is freed
    rows = X.dropna().reset_index(drop=True)
    found = chosen.effect("age", [-1, 1], by="site", X=rows)
    change = chosen.predict(rows.assign(age=1)) - chosen.predict(rows.assign(age=-1))
    np.testing.assert_allclose(
        found["mean"], pd.Series(change).groupby(rows["site"]).mean(), atol=0.02
    )
    assert found.loc[("1 vs -1", "south"), "lower"] > 0
    assert found.loc[("1 vs -1", "south"), "prob_positive"] == 1
    quartiles = fitted.effect("income", X["income"].quantile([0.25, 0.75]).round(2))
    pd.testing.assert_frame_equal(fitted.effect("income"), quartiles)
    assert fitted.effect("site", X=X[:9]).index.tolist() == ["south vs north"]
    with pytest.raises(ValueError, match="cannot be 'east'"):
        fitted.effect("site", ["north", "east"])
    with pytest.raises(ValueError, match="is a number, and cannot be 'old'"):
        fitted.effect("age", ["old", "young"])
    with pytest.warns(TableWarning, match="40 lies far outside the training values of 'age'"):
        fitted.effect("age", [0, 40])


def test_shapley_values_add_up_and_match_full_enumeration(fitted):
    found, row = fitted.explain(X[:2]), X.iloc[0]
    totals = found["mean"].groupby("row").sum() + found.attrs["baseline"]
    np.testing.assert_allclose(totals, fitted.predict(X[:2]))
    sets = [frozenset(s) for k in range(5) for s in itertools.combinations(X, k)]
    with warnings.catch_warnings(action="ignore"):
        worth = {s: fitted.predict(X.assign(**row[list(s)].to_dict())).mean() for s in sets}
    exact = [
        sum((worth[s | {c}] - worth[s]) / (4 * math.comb(3, len(s))) for s in sets if c not in s)
        for c in X
    ]
    np.testing.assert_allclose(found.loc[0, "mean"], exact, atol=0.02 * fitted.predict(X).std())


def test_a_wide_linear_model_is_explained_by_its_slopes():
    wide = np.random.default_rng(0).normal(size=(20, 120))
    model = BayesianMLPRegressor((), prior="normal", **SHORT | {"draws": 50}).fit(wide, wide[:, 0])
    draws = (
        model.sample_mean(np.vstack([np.zeros(120), np.eye(120)])).mean(("chain", "draw")).values
    )
    exact = (draws[1:] - draws[0]) * (wide[0] - wide.mean(axis=0))
    np.testing.assert_allclose(model.explain(wide[:1])["mean"], exact, atol=1e-8)


def test_quantiles_and_the_means_interval(fitted):
    ends, inner = fitted.predict_interval(X), fitted.predict_interval(X, noise=False)
    np.testing.assert_allclose(fitted.predict_quantiles(X, [0.05, 0.95]), ends, rtol=0.01)
    np.testing.assert_allclose(
        inner.T, fitted.sample_mean(X).quantile([0.05, 0.95], ("chain", "draw"))
    )


def test_far_rows_and_unseen_categories_are_unfamiliar(fitted):
    odd = X[:3].assign(age=[0, 40, 0], site=["north", "north", "east"])
    assert fitted.unfamiliar(odd).tolist() == [False, True, True]
    assert fitted.unfamiliar(table(500, 2)[0]).mean() < 0.01
    with pytest.warns(TableWarning, match="1 of 2 rows lie far outside") as caught:
        fitted.predict(odd[:2])
    assert len(caught) == 1


def test_a_run_goes_on_alike_in_memory_and_after_load(tmp_path):
    model = BayesianMLPRegressor(**SHORT | {"chains": 4}).fit(X[:30], Y[:30])
    rows = X.dropna()[:2]
    before = model.sample_mean(rows)
    model.save(tmp_path / "m.nc")
    after = load(tmp_path / "m.nc").sample_more().sample_mean(rows)
    xr.testing.assert_equal(model.sample_more().sample_mean(rows), after)
    xr.testing.assert_allclose(after[:, :60], before)
    assert model.convergence_.converged


def test_the_summary_and_the_plots(fitted):
    html = fitted._repr_mimebundle_()["text/html"]
    assert all(part in html for part in ("Converged", "monitored_", "&#x27;income&#x27;"))
    assert fitted.plot.effect("age", by="site").get_xlabel() == "Difference in the mean of cost"
    assert fitted.plot.partial_dependence(["age", "income"]).get_ylabel() == "income"
    assert len(fitted.plot.partial_dependence(["age", "site"]).lines) == 2
    assert len(fitted.plot.explain(X[:1]).get_yticks()) == 4
    assert fitted.plot.residuals().get_xlabel() == "Predicted cost"
    with pytest.raises(ValueError, match="for classification"):
        fitted.plot.roc()
    with pytest.raises(ValueError, match="output='price' is none of 'cost'"):
        fitted.plot.partial_dependence("age", output="price")
    plt.close("all")


def test_the_report_opens_with_effects_and_left_out_scores():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"dose": rng.normal(size=200), "age": rng.normal(size=200)})
    model = BayesianMLPClassifier((), **SHORT | {"draws": 200}).fit(
        X, X["dose"] > rng.logistic(size=200)
    )
    ends, html = model.predict_interval(X), model.report().html
    assert ((ends[..., 0] < model.predict_proba(X)) & (model.predict_proba(X) < ends[..., 1])).all()
    assert "Clear effects: dose" in html
    assert html.index("Leaving each row out in turn, the AUC is") < html.index("<h2>Sampling")


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (Y.sort_values(), "same row labels as X, in another order"),
        (np.ma.masked_greater(Y.to_numpy(), 9), "masked"),
        (pd.to_timedelta(Y, unit="D"), "dates or durations"),
    ],
)
def test_targets_that_would_be_misread_are_refused(y, message):
    with pytest.raises(ValueError, match=message):
        BayesianMLPRegressor().fit(X, y)


def test_outputs_are_scored_by_name_and_a_wild_target_is_named():
    targets = pd.DataFrame({"p": X["age"], "q": Y.mask(Y.index == 4, 1e9)})
    with pytest.warns(TableWarning, match="'q' holds 1000000000 in 1 row, first in row 4"):
        model = BayesianMLPRegressor(**TINY).fit(X, targets)
    assert model.score(X, targets[["q", "p"]]) == model.score(X, targets)


def test_a_lone_class_is_named_and_a_non_breaking_space_makes_no_class():
    y = ["a b", "a\xa0b", "odd"] + ["a b", "c", "c"] * 38 + ["a b", "c", "c "]
    with pytest.warns(TableWarning, match="Only one row has the class 'odd'"):
        model = BayesianMLPClassifier(**TINY).fit(X, y)
    assert model.classes_.tolist() == ["a b", "c", "odd"]


def test_other_libraries_settings_and_frames_change_nothing(tmp_path):
    model = BayesianMLPRegressor(**SHORT | {"draws": 5, "tune": 5}).fit(X, Y)
    model.save(tmp_path / "m.nc")
    with (
        sklearn.config_context(transform_output="pandas"),
        pytensor.config.change_flags(floatX="float32"),
    ):
        np.testing.assert_allclose(load(tmp_path / "m.nc").predict(X), model.predict(X))
        again = clone(model).fit(pl.from_pandas(X), pl.from_pandas(Y))
        np.testing.assert_allclose(again.predict(pl.from_pandas(X)), model.predict(X))
    assert again.target_names_ == ["cost"]
    assert str(model.convergence_).encode("cp1252")


def test_an_optimum_says_that_loo_does_not_apply_and_has_no_chains():
    model = BayesianMLPRegressor(sampler="map", chains=1, tune=50, prior_scale=1.0).fit(X, Y)
    with pytest.warns(UserWarning, match="az.loo"):
        assert model.idata_.posterior.sizes["draw"] == 1
    with pytest.raises(ValueError, match="no chains to continue"):
        model.sample_more()
