import numpy as np
import pytest
from scipy import stats
from sklearn.datasets import make_blobs

from bayesmlp.evaluation.baselines import (
    classification_baselines,
    regression_baselines,
)
from bayesmlp.evaluation.baselines.classification import BaselineClassifier
from bayesmlp.evaluation.baselines.regression import BaselineRegressor
from bayesmlp.evaluation.datasets import split_rows
from bayesmlp.evaluation.metrics import regression_scores

pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")


def linear_table(n, p=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return X, 2 * X[:, 0] - X[:, 1] + 0.5 * rng.normal(size=n)


@pytest.mark.parametrize("name", [name for name in regression_baselines() if "mean" not in name])
def test_each_regression_baseline_learns_a_line(name):
    model = regression_baselines()[name].fit(*linear_table(80))
    assert model.score(*linear_table(200, seed=1)) > 0.85


@pytest.mark.parametrize(
    "name", [name for name in classification_baselines() if "shares" not in name]
)
def test_each_classifier_separates_blobs_beside_a_class_of_one_row(name):
    X, codes = make_blobs(90, centers=[[0, 0], [6, 0], [0, 6]], random_state=0)
    y = np.array(["a", "b", "c"])[codes]
    model = classification_baselines()[name].fit(X[:40], ["_", *y[1:40]])
    assert model.score(X[40:], y[40:]) > 0.9
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)


def test_the_trivial_baselines_give_the_mean_and_the_shares():
    X = np.arange(4.0)[:, None]
    assert BaselineRegressor("mean").fit(X, [1, 2, 3, 6]).predict(X[:1]) == pytest.approx(3)
    shares = BaselineClassifier("shares").fit(X, list("abbb")).predict_proba(X[:1])
    np.testing.assert_allclose(shares, [[0.25, 0.75]])


@pytest.mark.parametrize("method", ["mean", "ridge", "lasso"])
def test_intervals_cover_new_rows(method):
    model = BaselineRegressor(method).fit(*linear_table(400))
    X, y = linear_table(2000, seed=1)
    scores = regression_scores(y, model.predict(X), interval=model.predict_interval(X))
    assert scores["coverage"] == pytest.approx(0.9, abs=0.04)


def test_ordinary_networks_claim_no_intervals():
    assert not hasattr(BaselineRegressor("network"), "predict_interval")


def test_lasso_beats_ridge_on_a_sparse_wide_table():
    train, test = linear_table(40, 300), linear_table(100, 300, seed=1)
    assert BaselineRegressor("lasso").fit(*train).score(*test) > 0.8
    assert BaselineRegressor("ridge").fit(*train).score(*test) < 0.4


@pytest.mark.parametrize("method", ["ridge", "lasso"])
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_tuning_does_not_depend_on_the_units(method, unit):
    X, y = linear_table(30)
    model = BaselineRegressor(method, scaling="common")
    expected = model.fit(X, y).predict(X)
    np.testing.assert_allclose(model.fit(X * unit, y * unit).predict(X * unit) / unit, expected)


def test_a_log_target_gives_a_lognormal_prediction():
    X, z = linear_table(50)
    plain = BaselineRegressor().fit(X, z)
    logged = BaselineRegressor(target_transform="log").fit(X, np.exp(z))
    law = stats.lognorm(plain.sd_[0], scale=np.exp(plain.predict(X)))
    np.testing.assert_allclose(logged.predict(X), law.mean())
    np.testing.assert_allclose(logged.predict_interval(X), np.transpose(law.interval(0.9)))
    np.testing.assert_allclose(logged.log_predictive_density(X, np.exp(z)), law.logpdf(np.exp(z)))


@pytest.mark.parametrize("method", ["mean", "ridge", "lasso"])
def test_each_output_is_fitted_alone_even_a_constant_one(method):
    X, y = linear_table(30)
    both = BaselineRegressor(method).fit(X, np.column_stack([y, np.full(30, 7.0)]))
    alone = BaselineRegressor(method).fit(X, y)
    np.testing.assert_allclose(both.predict_interval(X)[:, 0], alone.predict_interval(X))
    np.testing.assert_allclose(both.predict(X)[:, 1], 7)


@pytest.mark.parametrize(
    ("name", "expected"), [("training mean", 0.816), ("ridge (centred)", 0.235)]
)
def test_riboflavin_baselines_reach_their_known_errors(dataset, name, expected):
    X, y = (part.to_numpy() for part in dataset("riboflavin"))
    errors = []
    for split in range(20):
        train, test = split_rows("riboflavin", len(y), split)
        predicted = regression_baselines()[name].fit(X[train], y[train]).predict(X[test])
        errors.append(regression_scores(y[test], predicted)["mse"])
    assert np.mean(errors) == pytest.approx(expected, rel=0.03)
