"""What the default regression must get right with no option: noise, trends and tall tables."""

import warnings

import numpy as np
import pandas as pd
import pytest

from bayesmlp import BayesianMLPClassifier, BayesianMLPRegressor, load
from bayesmlp.evaluation.datasets import split_rows

RUN = {"n_jobs": 1, "random_state": 0}


def table(n, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.uniform(-3, 3, n), "b": rng.normal(size=n)})
    return X.assign(site=rng.choice(["calm", "loud"], n)), X["a"] + 0.5 * X["b"], rng.normal(size=n)


X, MEAN, NOISE = table(200, 0)
NEW, NEW_MEAN, NEW_NOISE = table(3000, 1)


def fit(X, y, **options):
    model = BayesianMLPRegressor(**RUN | options).fit(X, y)
    assert model.convergence_.converged
    return model


def inside(ends, y):
    return (ends[..., 0] <= np.asarray(y)) & (np.asarray(y) <= ends[..., 1])


def test_each_output_has_its_own_noise():
    sds = np.array([0.1, 1])
    model = fit(X, MEAN.to_numpy()[:, None] + sds * np.c_[NOISE, NOISE[::-1]])
    covered = inside(
        model.predict_interval(NEW), NEW_MEAN.to_numpy()[:, None] + sds * NEW_NOISE[:, None]
    )
    np.testing.assert_allclose(covered.mean(axis=0), 0.9, atol=0.05)
    np.testing.assert_allclose(
        model.idata_.posterior["sigma"].mean(("chain", "draw")), sds, rtol=0.2
    )


def test_noise_that_differs_by_group_is_followed_and_a_named_likelihood_is_not_changed():
    y, truth = (
        m + np.where(x["site"] == "calm", 0.2, 2) * e
        for x, m, e in [(X, MEAN, NOISE), (NEW, NEW_MEAN, NEW_NOISE)]
    )
    model = fit(X, y)
    covered = pd.Series(inside(model.predict_interval(NEW), truth)).groupby(NEW["site"]).mean()
    np.testing.assert_allclose(covered, 0.9, atol=0.06)
    assert "noise varies" in " ".join(model.notes_)
    assert np.ptp(fit(X, y, likelihood="normal").uncertainty(NEW[:50])["noise"]) < 1e-9


def test_one_wild_target_leaves_the_other_intervals_nearly_as_they_were(tmp_path):
    y = (MEAN + NOISE)[:120]
    with warnings.catch_warnings(action="ignore"):
        model = fit(X[:120], y.mask(y.index == 7, 1234.5))
    ends = model.predict_interval(NEW)
    assert np.diff(ends).mean() < 1.25 * 3.29
    assert inside(ends, NEW_MEAN + NEW_NOISE).mean() > 0.85
    assert "heavy tails" in " ".join(model.notes_)
    model.save(tmp_path / "m.nc")
    np.testing.assert_array_equal(load(tmp_path / "m.nc").predict_interval(NEW), ends)


def test_copies_of_rows_do_not_drive_the_noise_to_zero():
    rows = np.tile(np.arange(80), 3)
    model = fit(X.iloc[rows], (MEAN + NOISE).iloc[rows])
    assert 0.84 < inside(model.predict_interval(NEW), NEW_MEAN + NEW_NOISE).mean() < 0.96
    assert model.idata_.posterior["sigma"].mean() > 0.7


def test_nor_do_copies_in_a_sample_that_has_lost_the_replicates(dataset):
    """The first 250 rows of this split hold copies alone."""
    X, y = (part.to_numpy() for part in dataset("concrete"))
    train, test = split_rows("concrete", len(y), 0)
    model = fit(X[train], y[train])
    assert inside(model.predict_interval(X[test]), y[test]).mean() > 0.75
    assert model.log_predictive_density(X[test], y[test]).mean() > -2.8


def test_a_straight_trend_goes_on_straight_and_the_far_row_is_known_for_one():
    model, far = fit(X, MEAN + 0.3 * NOISE), pd.DataFrame({"a": [10], "b": 0, "site": "calm"})
    ((lower, upper),) = model.predict_interval(far, noise=False)
    assert 9 < lower < 10 < upper < 11
    assert model.unfamiliar(far).all()


def test_layers_or_an_activation_bring_the_finite_network_and_do_not_go_with_the_infinite():
    short = {"draws": 2, "tune": 2, "chains": 1}
    assert "W2" in BayesianMLPRegressor(activation="tanh", **short).fit(X, MEAN).model_
    with pytest.raises(ValueError, match="takes no hidden_layer_sizes"):
        BayesianMLPRegressor((8,), prior="infinite").fit(X, MEAN)


@pytest.mark.parametrize("rows", [2, 5])
def test_a_few_rows_are_enough_to_fit(rows):
    short = {"draws": 20, "tune": 20, "chains": 1, "random_state": 0}
    table = X[["a"]][:rows]
    assert np.isfinite(
        BayesianMLPRegressor(**short).fit(table, MEAN[:rows]).predict_interval(table)
    ).all()
    assert BayesianMLPClassifier(**short).fit(table, np.arange(rows) % 3).predict(table).shape == (
        rows,
    )


def test_the_reports_scores_come_from_left_out_rows_and_find_nothing_in_noise():
    rng = np.random.default_rng(0)
    noise, y = rng.normal(size=(50, 25)), rng.normal(size=50)
    model = BayesianMLPRegressor(**RUN).fit(noise, y)
    errors = np.concatenate([fold.predict(X) - y[rows] for fold, X, rows, _ in model._folds()])
    assert len(errors) == 50
    assert np.sqrt(np.mean(errors**2)) > 0.95 * y.std()


def test_an_optimum_gives_no_interval_that_it_cannot_support():
    model = BayesianMLPRegressor((4,), sampler="map", chains=2, tune=200, **RUN).fit(
        X, MEAN + NOISE
    )
    with pytest.warns(UserWarning, match="cannot give this interval"):
        found = model.effect("a"), model.importance(), model.predict_interval(X[:3], noise=False)
    assert found[0].drop(columns="mean").isna().all(axis=None)
    assert found[1][["lower", "upper"]].isna().all(axis=None)
    assert np.isnan(found[2]).all()
    assert "approximation" in model.report().html


@pytest.mark.slow
def test_a_tall_table_gets_a_posterior_whose_intervals_hold():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(23_000, 17))
    mean = np.sin(X[:, 0]) + 0.5 * X[:, 1] * X[:, 2]
    model = fit(X[2000:], mean[2000:] + rng.normal(size=21_000))
    assert inside(model.predict_interval(X[:2000], noise=False), mean[:2000]).mean() > 0.82
    assert model.idata_.observed_data.attrs["rows"] == "1,000 of the 21,000 training rows"
    idle = pd.concat(model.effect(f"x{column}", X=X[:300]) for column in range(3, 8))
    assert (idle["lower"] * idle["upper"] > 0).sum() <= 2


@pytest.mark.slow
def test_intervals_hold_where_the_centres_leave_much_of_a_rough_layer(dataset):
    X, y = (part.to_numpy() for part in dataset("power"))
    train, test = split_rows("power", len(y), 2)
    model = BayesianMLPRegressor(random_state=0, n_jobs=1).fit(X[train], y[train])
    lower, upper = model.predict_interval(X[test]).T
    assert 0.86 < np.mean((lower < y[test]) & (y[test] < upper)) < 0.95
