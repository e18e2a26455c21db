"""Importance, partial dependence and uncertainty, and the richer priors and likelihoods."""

import numpy as np
import pandas as pd
import pytest

from bayesmlp import BayesianMLPClassifier, BayesianMLPRegressor
from bayesmlp.answers import importance
from bayesmlp.models.templates.catalogue import PRIORS

SHORT = {"chains": 2, "draws": 100, "tune": 100, "thin": 1, "n_jobs": 1, "random_state": 0}
SHORT |= {"sampler": "hamiltonian", "hidden_layer_sizes": (16,)}
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(150, 3)), columns=["idle", "dose", "spare"])
X["site"] = RNG.choice(["north", "south", "west"], 150)
Y = 20 * X["dose"] + 15 * (X["site"] == "west") + 5 * RNG.normal(size=150)


@pytest.fixture(scope="module")
def fitted():
    return BayesianMLPRegressor(**SHORT).fit(X, Y)


def test_importance_is_the_rms_change_when_a_column_is_shuffled(fitted):
    table = fitted.importance()
    assert list(table) == ["mean", "lower", "upper", "prior", "gain", "gain_lower", "gain_upper"]
    assert list(table.index[:2]) == ["dose", "site"]
    assert table.loc["dose", "mean"] == pytest.approx(20 * np.sqrt(2) * X["dose"].std(), rel=0.1)
    assert table.loc["idle", "upper"] < 0.3 * table.loc["idle", "prior"]


def test_the_cheaper_measure_for_wide_tables_means_the_same(monkeypatch):
    fitted = BayesianMLPRegressor(prior="normal", **SHORT).fit(X, Y)  # wide tables have no curves
    shuffled = fitted.importance()["mean"]
    monkeypatch.setattr(importance, "_SHUFFLED_UP_TO_COLUMNS", 0)
    np.testing.assert_allclose(
        fitted.importance()["mean"][shuffled.index], shuffled, atol=0.05 * shuffled.max()
    )


def test_partial_dependence_is_in_the_users_units_and_levels(fitted):
    dose, site = fitted.partial_dependence("dose"), fitted.partial_dependence("site")
    assert np.polyfit(dose.index, dose["mean"], 1)[0] == pytest.approx(20, rel=0.1)
    assert ((dose["lower"] < dose["mean"]) & (dose["mean"] < dose["upper"])).all()
    assert site["mean"]["west"] - site["mean"]["north"] == pytest.approx(15, abs=3)
    with pytest.raises(ValueError, match="not a feature"):
        fitted.partial_dependence("does")


def test_model_uncertainty_grows_away_from_the_data(fitted):
    parts = fitted.uncertainty(X.iloc[[0, 0, 0]].assign(dose=[0, 4, 12]))
    assert parts["model"].is_monotonic_increasing
    assert parts["model"].iloc[2] > 10 * parts["model"].iloc[0]


def test_prior_predictive_draws_ignore_the_relation_in_the_data(fitted):
    draws = fitted.sample_prior_predictive(300)
    assert draws.shape == (1, 300, 150)
    correlations = np.corrcoef(draws[0], Y)[-1, :-1]
    assert abs(correlations.mean()) < 0.15


@pytest.mark.parametrize("prior", [name for name in PRIORS if name != "normal"])
def test_each_prior_classifies_and_finds_the_column_that_matters(prior):
    y = X["dose"] + 0.3 * np.random.default_rng(1).normal(size=150) > 0
    layers = {"hidden_layer_sizes": (16,) if PRIORS[prior].finite else None}
    options = SHORT | layers | {"prior": prior, "draws": 50, "tune": 50, "sampler": None}
    model = BayesianMLPClassifier(**options).fit(X, y)
    assert model.score(X, y) > 0.85
    assert model.importance().index[0] == "dose"


@pytest.mark.slow
def test_the_horseshoe_finds_5_planted_features_among_2000():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 2000))
    y = X[:, 100:105].sum(axis=1) + 0.5 * rng.normal(size=100)
    model = BayesianMLPRegressor(prior="horseshoe", n_jobs=1, random_state=0).fit(X, y)
    assert len({f"x{j}" for j in range(100, 105)} & set(model.importance().index[:10])) >= 4
    assert "sampled exactly" in " ".join(model.notes_)


@pytest.mark.slow
def test_student_t_shrugs_off_wild_outliers_where_the_normal_does_not():
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, (1200, 1))
    y = np.sin(x[:, 0]) + 0.2 * rng.normal(size=1200)
    wild = y[:200] + np.r_[rng.normal(0, 20, 10), np.zeros(190)]

    def error(targets, likelihood):
        model = BayesianMLPRegressor(likelihood=likelihood, **SHORT).fit(x[:200], targets)
        return np.sqrt(np.mean((model.predict(x[200:]) - y[200:]) ** 2))

    limit = 1.2 * error(y[:200], "normal")
    assert error(wild, "student_t") < limit < error(wild, "normal")


@pytest.mark.slow
@pytest.mark.parametrize("likelihood", ["heteroscedastic", "heteroscedastic_t"])
def test_heteroscedastic_intervals_cover_at_both_ends(likelihood):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, (6000, 1))
    y = 2 * x[:, 0] + (0.1 + x[:, 0]) * rng.normal(size=6000)
    model = BayesianMLPRegressor(likelihood=likelihood, **SHORT).fit(x[:1000], y[:1000])
    lower, upper = model.predict_interval(x[1000:]).T
    covered = (lower < y[1000:]) & (y[1000:] < upper)
    assert 0.85 < covered[x[1000:, 0] < 0.25].mean() < 0.95
    assert 0.85 < covered[x[1000:, 0] > 0.75].mean() < 0.95
