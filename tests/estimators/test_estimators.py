import pickle
import warnings

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from bayesmlp import BayesianMLPClassifier, BayesianMLPRegressor
from bayesmlp.evaluation.datasets import split_rows

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(60, 3)), columns=["dose", "age", "mass/kg"])
Y = 50 + 10 * (np.abs(X["dose"]) + 0.3 * RNG.normal(size=60)).rename("yield")
SHORT = {
    "prior": "normal",
    "sampler": "metropolis",
    "chains": 2,
    "draws": 100,
    "tune": 60,
    "thin": 100,
    "n_jobs": 1,
    "random_state": 0,
}
CHECKED = {"hidden_layer_sizes": (16,), "prior_scale": 1.0, **SHORT, "draws": 20, "tune": 30}


def regressor(**options):
    return BayesianMLPRegressor(**SHORT | options)


@pytest.fixture(scope="module")
def fitted():
    return regressor().fit(X, Y)


def unequal_draws(estimator):
    return {
        "check_sample_weight_equivalence_on_dense_data": "It shuffles the rows, and so the draws."
    }


@pytest.mark.slow
@parametrize_with_checks(
    [BayesianMLPRegressor(noise_prior=(2, 0.2), **CHECKED), BayesianMLPClassifier(**CHECKED)],
    expected_failed_checks=unequal_draws,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "kind"), [("riboflavin", BayesianMLPRegressor), ("lung_cancer", BayesianMLPClassifier)]
)
def test_the_papers_data_converge_under_the_papers_sampler(dataset, name, kind):
    X, y = dataset(name)
    train, _ = split_rows(name, len(y), 0)
    run = (
        kind(prior="normal", sampler="metropolis", random_state=0)
        .fit(X.iloc[train], y.iloc[train])
        .convergence_
    )
    assert (run.sampler, run.converged) == ("metropolis", True)
    assert 0.23 <= run.acceptance <= 0.45


def test_every_prediction_follows_from_the_same_draws(fitted):
    means, sigma = fitted.sample_mean(X).values, fitted.idata_.posterior["sigma"].values[..., None]
    np.testing.assert_allclose(fitted.predict(X), means.mean(axis=(0, 1)))
    density = np.log(stats.norm.pdf(Y, means, sigma).mean(axis=(0, 1)))
    np.testing.assert_allclose(fitted.log_predictive_density(X, Y), density)
    for end, p in zip(fitted.predict_interval(X, prob=0.8).T, (0.1, 0.9), strict=True):
        np.testing.assert_allclose(stats.norm.cdf(end, means, sigma).mean((0, 1)), p, atol=0.01)
    parts = fitted.uncertainty(X)
    np.testing.assert_allclose(parts["noise"], np.mean(sigma**2))
    np.testing.assert_allclose(parts["model"], means.var(axis=(0, 1)))
    residuals = (fitted.sample_predictive(X, random_state=0).values - means) / sigma
    assert residuals.std() == pytest.approx(1, abs=0.03)
    assert residuals.mean(axis=-1).std() == pytest.approx(60**-0.5, rel=0.2)


def test_a_row_gets_what_it_would_get_alone_in_any_order_of_rows_and_columns(fitted):
    many = X.sample(2500, replace=True, random_state=0)[["age", "mass/kg", "dose"]]
    np.testing.assert_allclose(
        fitted.predict_interval(many), fitted.predict_interval(X)[many.index]
    )
    np.testing.assert_allclose(fitted.predict(X[7:8]), fitted.predict(X)[7:8])


def test_arviz_and_pymc_work_on_the_results_bare(fitted):
    other = regressor(prior_scale=0.02).fit(X, Y)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # Pareto k
        assert az.compare({"tight": other.idata_, "default": fitted.idata_}).index[0] == "default"
    assert len(az.summary(fitted.monitored_)) == 13
    np.testing.assert_allclose(fitted.idata_.observed_data["y"], Y)
    again = pm.sample_posterior_predictive(
        fitted.idata_, model=fitted.model_, progressbar=False, random_seed=0
    )
    assert float(again.posterior_predictive["y"].std()) == pytest.approx(1, abs=0.15)


def test_a_log_target_has_its_jacobian_and_a_mean_in_its_own_units():
    y = np.exp((Y - 50) / 10)
    model, plain = regressor(target_transform="log").fit(X, y), regressor().fit(X, np.log(y))
    densities = plain.log_predictive_density(X, np.log(y)) - np.log(y)
    np.testing.assert_allclose(model.log_predictive_density(X, y), densities)
    np.testing.assert_allclose(model.predict_interval(X), np.exp(plain.predict_interval(X)))
    means = np.exp(plain.sample_mean(X) + plain.idata_.posterior["sigma"] ** 2 / 2)
    np.testing.assert_allclose(model.predict(X), means.mean(("chain", "draw")))
    shift = model.idata_.log_likelihood["y"] - plain.idata_.log_likelihood["y"]
    np.testing.assert_allclose(shift[0, 0], -np.log(y))
    assert model.log_predictive_density(X[:1], [-1.0]) == -np.inf
    with pytest.raises(ValueError, match="positive target"):
        model.fit(X, y - 2)


def test_a_positive_target_whose_intervals_go_negative_gets_a_hint():
    model = regressor().fit(X, np.exp(2 * X["age"]))
    assert "target_transform='log'" in model.notes_[-1]
    with pytest.warns(UserWarning, match="target_transform='log'"):
        model.predict_interval(X)


def test_several_outputs_each_keep_their_name_and_units():
    y = pd.DataFrame({"fat": Y * 1e9, "water": X["age"] * 1e-9})
    model = regressor(thin=300).fit(X, y)
    assert model.predict_interval(X).shape == (60, 2, 2)
    assert model.score(X, y) > 0.6
    assert model.idata_.log_likelihood["y"].shape == (2, 100, 60)
    assert model.importance()["water"]["mean"].idxmax() == "age"
    sigma = model.monitored_.posterior["sigma"].mean(("chain", "draw"))
    assert sigma.sel(output="fat") > 1e15 * sigma.sel(output="water")
    swapped = model.log_predictive_density(X, y[["water", "fat"]])
    np.testing.assert_array_equal(swapped, model.log_predictive_density(X, y))


def test_outputs_of_unequal_noise_get_a_hint():
    y = np.column_stack([X["age"], np.random.default_rng(1).normal(size=60)])
    assert "share one noise level" in regressor().fit(X, y).notes_[-1]


def test_heavy_tails_under_a_log_target_give_finite_means():
    y = np.exp(3 + X["age"] + 0.2 * np.random.default_rng(1).standard_t(2.5, 60))
    model = regressor(likelihood="student_t", target_transform="log", sampler="metropolis")
    np.testing.assert_allclose(np.log(model.fit(X, y).predict(X)), 3 + X["age"], atol=0.8)


def test_a_constant_target_is_predicted_as_that_constant():
    model = regressor().fit(X, np.full(60, 4.2))
    np.testing.assert_allclose(model.predict_interval(X), 4.2)
    assert np.isfinite(model.log_predictive_density(X, np.full(60, 4.2))).all()


@pytest.mark.parametrize("labels", [["no", "yes", "odd"], [-5, 2**40, 7], [False, True, True]])
def test_labels_come_back_as_given_and_a_class_may_have_one_row(labels):
    y = np.array(labels)[np.r_[2, (X["dose"][1:] > 0).astype(int)]]
    model = BayesianMLPClassifier(**SHORT).fit(X, y)
    assert model.predict(X).dtype == y.dtype
    assert model.score(X, y) > 0.85
    given = model.predict_proba(X)[np.arange(60), np.searchsorted(model.classes_, y)]
    np.testing.assert_allclose(model.log_predictive_density(X, y), np.log(given))
    entropy = stats.entropy(model.predict_proba(X), axis=1)
    np.testing.assert_allclose(model.uncertainty(X)["total"], entropy)
    assert set(model.sample_predictive(X).values.ravel()) == set(labels)


@pytest.mark.parametrize(
    "seed", [lambda: 3, lambda: np.random.RandomState(3), lambda: np.random.default_rng(3)]
)
def test_a_seed_repeats_for_any_number_of_processes(seed):
    one, two = (regressor(random_state=seed(), n_jobs=n).fit(X, Y) for n in (1, 2))
    weights = one._posterior.variables["W1"]
    np.testing.assert_array_equal(weights, two._posterior.variables["W1"])
    assert not np.array_equal(weights[0], weights[1])


@pytest.mark.slow
def test_it_works_in_a_parallel_search_over_a_pipeline_and_in_a_pickle():
    pipeline = make_pipeline(FunctionTransformer(), regressor(n_jobs=None))
    grid = {"bayesianmlpregressor__prior_scale": [0.01, 1.0]}
    search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2, error_score="raise").fit(X, Y)
    assert search.best_index_ == 1
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


@pytest.mark.parametrize(
    "sampler",
    [
        "langevin",
        "hamiltonian",
        "nuts",
        "advi",
        "map",
        pytest.param(pm.Metropolis, marks=pytest.mark.slow),
    ],
)
def test_every_sampler_gives_the_same_kind_of_result(sampler):
    approximate = sampler in ("advi", "map")
    lengths = {"tune": None} if approximate else {"thin": 30 if sampler == "langevin" else 1}
    model = regressor(sampler=sampler, **lengths).fit(X, Y)
    assert model.score(X, Y) > 0.5
    ends = model.predict_interval(X)
    if sampler == "map":
        assert np.isnan(ends).all()
    else:
        assert 0.75 < np.mean((ends[:, 0] < Y) & (ends[:, 1] > Y)) <= 1
    assert {"W1", "sigma"} <= set(model.idata_.posterior)
    assert ("approximation" in model.convergence_.verdict) == approximate
    assert model.convergence_.sampler == getattr(sampler, "__name__", sampler)


@pytest.mark.slow
def test_minibatches_reach_the_noise_level_of_a_tall_table():
    X, y = make_friedman1(21_000, 20, noise=1.0, random_state=0)
    model = BayesianMLPRegressor(prior="normal", sampler="map", chains=2, random_state=0)
    ends = model.fit(X[1000:], y[1000:]).predict_interval(X[:1000])
    assert np.std(model.predict(X[:1000]) - y[:1000]) < 1.12
    assert 0.85 < np.mean((ends[:, 0] < y[:1000]) & (y[:1000] < ends[:, 1])) < 0.95


def test_an_unconverged_fit_warns_once_with_the_remedy():
    with pytest.warns(ConvergenceWarning, match="Not converged") as caught:
        regressor(draws=10).fit(X, Y)
    assert len(caught) == 1


def test_a_fit_says_what_it_did_when_it_shows_progress(capsys, fitted):
    regressor(progressbar=True).fit(X, Y)
    assert "60 rows and 3 features" in capsys.readouterr().out
    regressor().fit(X, Y)
    assert capsys.readouterr() == ("", "")
    assert "R-hat" in fitted._repr_mimebundle_()["text/html"]


@pytest.mark.parametrize(
    ("options", "X", "y", "message"),
    [
        ({}, X.assign(age=np.inf), Y, "infinity"),
        ({}, X, Y.where(Y.index != 4), "missing .* row 4"),
        ({}, X[:1], Y[:1], "1 sample"),
        ({}, X, Y[:-1], "inconsistent"),
        ({}, X, ["a"] * 60, "BayesianMLPClassifier"),
        ({"sampler": "gibbs"}, X, Y, "sampler='gibbs' is unknown"),
        ({"sampler": lambda: 3}, X, Y, "not a PyMC step method"),
        ({"chains": 0}, X, Y, "chains=0"),
        ({"random_state": "x"}, X, Y, "random_state"),
        ({"hidden_layer_sizes": (3000, 3000)}, X, Y, "limit"),
    ],
)
def test_bad_input_is_refused_and_the_earlier_fit_kept(fitted, options, X, y, message):
    model = pickle.loads(pickle.dumps(fitted)).set_params(**options)
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)
    assert model.convergence_ == fitted.convergence_


def test_a_classifier_refuses_one_class_missing_labels_and_quantities():
    model = BayesianMLPClassifier(**SHORT)
    with pytest.raises(ValueError, match="one class"):
        model.fit(X, ["a"] * 60)
    with pytest.raises(ValueError, match="missing"):
        model.fit(X, ["a", np.nan, "b"] * 20)
    with pytest.raises(ValueError, match="BayesianMLPRegressor"):
        clone(model).fit(X, Y)
