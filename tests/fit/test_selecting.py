"""`hidden_layer_sizes="auto"`, and what a fit of the deep network says of its chains."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.ensemble import VotingClassifier, VotingRegressor
from sklearn.exceptions import ConvergenceWarning

from bayesmlp import BayesianMLPClassifier, BayesianMLPRegressor, BayesianMLPSurvival, load
from bayesmlp.inference.convergence import diagnose
from bayesmlp.specification.blueprint import Blueprint

SETTINGS = {"n_jobs": 1, "random_state": 0}
TINY = {"chains": 2, "draws": 12, "tune": 12} | SETTINGS


def ridge(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 6)), columns=list("abcdef"))
    return X, np.tanh(2 * X.sum(axis=1)) + 0.05 * rng.normal(size=rows)


def comparison(model):
    (note,) = [note for note in model.notes_ if "held-out training rows" in note]
    return note


@pytest.fixture(scope="module")
def chosen():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = BayesianMLPRegressor("auto", **SETTINGS).fit(*ridge(200))
        model.predict(ridge(5)[0])
        model.predict_interval(ridge(5)[0])
    return model, [str(own.message) for own in caught if own.category is ConvergenceWarning]


def test_the_network_wins_on_a_sharp_ridge_and_its_intervals_cover(chosen):
    (model, _), (X, y) = chosen, ridge(2000, seed=1)
    default = BayesianMLPRegressor(**SETTINGS).fit(*ridge(200))
    usual, deep = map(float, re.findall(r"RMSE of ([\d.]*\d)", comparison(model)))
    assert deep < usual
    assert "def deep_network" in model.template()
    assert 1 - model.score(X, y) < 0.2 * (1 - default.score(X, y))
    lower, upper = model.predict_interval(X).T
    assert 0.84 < np.mean((lower < y) & (y < upper)) < 0.96


def test_chains_in_different_modes_warn_once_with_their_movement_and_coverage(chosen):
    model, (message,) = chosen
    run = model.convergence_
    assert run.separate_modes
    assert not run.converged
    assert f"move by about {run.chain_error:.0%} of their posterior sd" in message
    assert f"intervals covered {run.held_out_coverage:.0%}" in message


def test_the_chosen_network_is_an_ordinary_fit(chosen, tmp_path):
    model, X = chosen[0], ridge(40, seed=1)[0]
    model.save(tmp_path / "model.nc")
    again = load(tmp_path / "model.nc")
    np.testing.assert_array_equal(again.predict(X), model.predict(X))
    assert again.hidden_layer_sizes == "auto"
    assert again.sample_more().convergence_.draws >= 2 * model.convergence_.draws
    assert again.convergence_.held_out_coverage == model.convergence_.held_out_coverage


@pytest.mark.slow
def test_the_report_of_an_ensemble_shows_how_its_chains_agree(chosen):
    page = chosen[0].report(None, *ridge(40, seed=1)).html
    assert 'alt="How well the chains agree"' in page


def test_the_movement_is_what_other_chains_would_show():
    rng = np.random.default_rng(0)
    draws = rng.normal(size=(2, 8, 1, 400)) + 0.5 * rng.normal(size=(2, 8, 50, 400))
    stated = diagnose(xr.Dataset({"prediction": (("chain", "draw", "point"), draws[0])}))
    moved = np.diff(draws.mean(axis=(1, 2)), axis=0) / draws[0].std(axis=(0, 1))
    assert stated["chain_error"] == pytest.approx(np.sqrt(np.mean(moved**2) / 2), rel=0.15)


def test_on_a_noisy_line_it_is_the_default_fit_itself():
    X, noise = ridge(120)[0], np.random.default_rng(1).normal(size=120)
    auto, default = (BayesianMLPRegressor(own, **SETTINGS) for own in ("auto", None))
    auto.fit(X, X["a"] + noise), default.fit(X, X["a"] + noise)
    assert "not clearly better" in comparison(auto)
    np.testing.assert_array_equal(auto.predict(X), default.predict(X))


def test_the_deep_network_does_not_go_on_fitting_the_noise_of_many_columns():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1120, 20))
    y = X[:, 0] + rng.normal(size=len(X))
    model = BayesianMLPRegressor((16, 16, 16), draws=60, **SETTINGS).fit(X[:120], y[:120])
    lower, upper = model.predict_interval(X[120:]).T
    assert 0.83 < np.mean((lower < y[120:]) & (y[120:] < upper)) < 0.95


def test_a_row_that_breaks_the_columns_relation_is_not_thrown_far_out():
    rng = np.random.default_rng(0)
    size = rng.normal(size=(200, 1))
    X = size + 0.02 * rng.normal(size=(200, 3))
    y = np.abs(size[:, 0]) + 20 * np.abs(X[:, 0] - X[:, 1]) + 0.05 * rng.normal(size=200)
    model = BayesianMLPRegressor((16, 16, 16), draws=60, **SETTINGS).fit(X, y)
    assert model.predict([[1.0, -1.0, 0.0]]).item() < 3 * y.max()


@pytest.mark.parametrize("dated", [False, True])
def test_held_out_rows_are_whole_groups_and_come_later(dated, monkeypatch):
    (X, y), trained, on_rows = ridge(80), [], Blueprint.on_rows
    ward = np.random.default_rng(0).permutation(80) // 4
    X["ward"] = ward
    if dated:
        X["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(ward, "D")
    monkeypatch.setattr(Blueprint, "on_rows", lambda b, at: trained.append(at) or on_rows(b, at))
    BayesianMLPRegressor("auto", random_effects="ward", **TINY).fit(X, y)
    assert len(trained) >= 2
    for rows in trained:
        assert set(np.bincount(ward[rows])) <= {0, 4}
        assert np.all(np.diff(np.unique(ward[rows])) == 1) == dated


OUTCOMES = {
    "classes": (BayesianMLPClassifier, {}, lambda f: np.digitize(f, [-0.5, 0.5])),
    "grades": (BayesianMLPClassifier, {"likelihood": "ordinal"}, lambda f: np.digitize(f, [-1, 1])),
    "counts": (BayesianMLPRegressor, {"likelihood": "poisson"}, lambda f: np.exp(f + 1).round()),
    "a pile": (BayesianMLPRegressor, {}, lambda f: np.maximum(f, 0)),
    "two targets": (BayesianMLPRegressor, {}, lambda f: np.column_stack([f, f**2])),
    "survival": (BayesianMLPSurvival, {}, lambda f: np.column_stack([np.exp(f), f < 1])),
}


@pytest.mark.slow
@pytest.mark.parametrize("outcome", OUTCOMES)
def test_every_outcome_gets_both_scores(outcome):
    (kind, options, target), (X, f) = OUTCOMES[outcome], ridge(60)
    model = kind("auto", **options, **TINY).fit(X, target(f))
    scores = re.findall(r"log density of (\S*\d)", comparison(model))
    assert np.isfinite(np.array(scores, float)).tolist() == [True, True]


def test_a_tiny_table_keeps_the_default_and_says_why():
    model = BayesianMLPRegressor("auto", **TINY).fit(*ridge(20))
    assert any("not tried, since fewer than 40 rows" in note for note in model.notes_)


@pytest.mark.parametrize("option", [{"prior": "normal"}, {"sampler": "nuts"}, {"prior_scale": 2}])
def test_an_option_of_one_model_is_refused(option):
    with pytest.raises(ValueError, match=f"takes no {next(iter(option))}"):
        BayesianMLPRegressor("auto", **option).fit(*ridge(50))


@pytest.mark.slow
def test_scikit_learns_voting_averages_two_fits():
    X, y = ridge(50)
    for voting, kind, target, method in [
        (VotingRegressor, BayesianMLPRegressor, y, "predict"),
        (VotingClassifier, BayesianMLPClassifier, y > 0, "predict_proba"),
    ]:
        both = voting([("default", kind(**TINY)), ("deep", kind((4, 4), **TINY))])
        both.set_params(**{"voting": "soft"} if method == "predict_proba" else {}).fit(X, target)
        each = [getattr(own, method)(X) for own in both.estimators_]
        np.testing.assert_allclose(getattr(both, method)(X), np.mean(each, axis=0))
