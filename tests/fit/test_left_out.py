"""σ, LOO and the gain say what new rows would show."""

import pickle

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special, stats
from sklearn.metrics import roc_auc_score

from bayesmlp import BayesianMLPClassifier, BayesianMLPRegressor, load
from bayesmlp.evaluation.comparison import make_folds
from bayesmlp.fit import inference_data, left_out
from bayesmlp.models.fitting.inputs import InputColumns
from bayesmlp.models.infinite.choosing import KernelOptions
from bayesmlp.models.infinite.left_out import LeftOutLayer
from bayesmlp.models.infinite.noise.spread import Spread
from bayesmlp.models.infinite.sample import Sample
from bayesmlp.models.infinite.search import Working

RUN = {"n_jobs": 1, "random_state": 0}
SHORT = {"chains": 2, "tune": 50, "draws": 150, **RUN}


def table(rows, columns, slope=0.5, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    return X, slope * X[:, 0] + rng.normal(size=rows)


@pytest.fixture(scope="module")
def weak():
    X, y = table(80, 15, slope=0.8)
    return BayesianMLPRegressor(**RUN).fit(X, y), X, y


def test_a_row_in_closed_form_is_a_gaussian_process_without_it():
    X, y = table(30, 2)
    search = KernelOptions.usual().search(Sample(InputColumns.plain(X), y), "usual")
    working = Working(y[:, None], np.full((30, 1), 0.5), offset=0, unit=1)
    layer, other = LeftOutLayer(search, working, lambda: None), X[::-1]
    rows, kernel, *_ = layer._folds[0]
    row, inputs = search.sample.rows[rows[0]], search.sample.inputs
    view, rest = inputs.view(np.vstack([X, other[row]])), np.delete(np.arange(30), row)
    K = kernel.between(view, view) + 1
    gain = np.linalg.solve(K[np.ix_(rest, rest)] + 0.5 * np.eye(29), K[rest]).T
    expected = gain[row] @ y[rest], np.sqrt(K[row, row] - gain[row] @ K[rest, row])
    np.testing.assert_allclose(layer.moments()[row, 0, :2], expected, atol=1e-3)
    assert layer.moments(other)[row, 0, 0] == pytest.approx(gain[30] @ y[rest], abs=1e-3)


def test_a_rows_own_target_does_not_reach_its_left_out_mean():
    X, y = table(30, 5)

    def means(y):
        working = Working(y[:, None], np.ones((30, 1)), offset=0, unit=1)
        search = KernelOptions.usual().search(Sample(InputColumns.plain(X), y), "usual")
        return LeftOutLayer(search, working, lambda: None).moments()[:, 0, 0]

    change = means(y + 3 * (np.arange(30) == 7)) - means(y)
    assert abs(change[7]) < 1e-9 < 0.01 < np.abs(change).max()


@pytest.mark.slow
def test_sigma_and_loo_hold_on_pure_noise_in_many_columns():
    covered, errors = [], []
    for seed in range(12):
        X, y = table(1060, 40, slope=0, seed=seed)
        model = BayesianMLPRegressor(**SHORT).fit(X[:60], y[:60])
        lower, upper = model.idata_.posterior["sigma"].quantile([0.05, 0.95])
        covered.append(lower < 1 < upper)
        on_new = model.log_predictive_density(X[60:], y[60:]) - stats.norm.logpdf(y[60:])
        errors.append(
            az.loo(model.idata_).elpd - stats.norm.logpdf(y[:60]).sum() - 60 * on_new.mean()
        )
    assert np.sum(covered) >= 8
    assert abs(np.mean(errors)) < 3 * stats.sem(errors) + 1


def test_bare_loo_is_the_models_own_and_survives_saving_and_pymc(weak, tmp_path):
    model = weak[0]
    before = model.loo()
    np.testing.assert_allclose(az.loo(model.idata_, pointwise=True).elpd_i, before.elpd_i)
    with model.model_:
        pm.compute_log_likelihood(model.idata_, progressbar=False)
    model.idata_.posterior["W1"].values[:] = 0
    assert az.loo(model.idata_).elpd == pytest.approx(before.elpd)
    assert model.idata_.posterior["W1"].std() > 0.1
    assert az.loo(pickle.loads(pickle.dumps(model.idata_))).elpd == pytest.approx(before.elpd)
    model.idata_.to_netcdf(tmp_path / "idata.nc")
    model.save(tmp_path / "m.nc")
    assert load(tmp_path / "m.nc").loo().elpd == pytest.approx(before.elpd)


def test_loo_compares_the_default_with_a_linear_model_and_with_noise(weak):
    model, X, y = weak
    others = {
        "linear": BayesianMLPRegressor((), **SHORT).fit(X, y),
        "noise": BayesianMLPRegressor(**SHORT).fit(X[:, 1:2], y),
    }
    ranks = az.compare(
        {name: m.loo() for name, m in (others | {"default": model}).items()}, round_to="none"
    )
    assert ranks.index[-1] == "noise"
    assert abs(ranks["elpd"]["default"] - ranks["elpd"]["linear"]) < 6


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["classes", "grades", "counts", "groups", "outputs"])
def test_the_closed_form_agrees_with_real_folds(kind):
    X, f = table(150, 3, slope=1.5)
    rng, farm = np.random.default_rng(1), np.arange(150) % 15
    model, X, y = {
        "classes": (BayesianMLPClassifier(), X, np.digitize(f, [-1, 1])),
        "grades": (BayesianMLPClassifier(likelihood="ordinal"), X, np.digitize(f, [-1, 1])),
        "counts": (
            BayesianMLPRegressor(likelihood="negative_binomial"),
            X,
            rng.poisson(np.exp(f / 2)),
        ),
        "groups": (BayesianMLPRegressor(random_effects=3), np.c_[X, farm], f + np.sin(farm) * 2),
        "outputs": (BayesianMLPRegressor(), X, np.c_[f, 100 * (X[:, 1] + rng.normal(size=150))]),
    }[kind]
    closed = model.set_params(**SHORT).fit(X, y).loo().elpd
    (fold,) = model._fitted.found.pop("left_out")
    assert fold.log_weights is None
    folds = left_out._by_refitting(model._fitted, left_out.Progress(False))
    model._fitted.found["left_out"] = folds
    assert closed == pytest.approx(model.loo().elpd, abs=8)


@pytest.mark.slow
def test_an_edited_prior_and_a_wide_table_get_real_folds(edited):
    X, y = table(40, 3, slope=3)
    path = edited("pm.Normal(name, 0, tau,", "pm.Normal(name, 0, tau / 50,")
    narrow = BayesianMLPRegressor(model_file=path, **SHORT).fit(X, y)
    assert az.loo(narrow.idata_).elpd < -40 * np.log(y.std() * 3.5)
    wide = BayesianMLPRegressor(**SHORT).fit(*table(30, 40, slope=3))
    assert len(wide.loo().elpd_i) == 30
    assert [len(model._fitted.found["left_out"]) for model in (narrow, wide)] == [5, 5]


def test_the_log_likelihood_holds_every_row_or_none(monkeypatch):
    X, y = table(1500, 2)
    model = BayesianMLPRegressor((), **SHORT).fit(X, y)
    expected = stats.norm.logpdf(y, 0.5 * X[:, 0]).sum()
    assert az.loo(model.idata_).elpd == pytest.approx(expected, abs=10)
    for numbers, draws in ((300_000, 75), (200_000, None)):
        monkeypatch.setattr(inference_data, "_LIKELIHOOD_NUMBERS", numbers)
        del model._fitted.found["idata"]
        if draws:
            assert model.idata_.log_likelihood["y"].shape == (2, draws, 1500)
            assert model.idata_.posterior.sizes["draw"] == draws
    assert "log_likelihood" not in model.idata_
    assert model.loo().elpd == pytest.approx(expected, abs=10)


@pytest.mark.parametrize(("times", "layers"), [(1, None), (10, None), (10, ())])
def test_a_frequency_is_so_many_rows(times, layers):
    X, y = pd.DataFrame({"dose": np.repeat(np.arange(4.0), 2)}), np.tile([0, 1], 4)
    counts = times * np.array([160, 40, 120, 80, 90, 110, 40, 160])
    model = BayesianMLPClassifier(layers, weight_kind="frequency", **RUN).fit(X, y, counts)
    saturated = special.xlogy(counts, counts / (200 * times)).sum()
    assert model.idata_.log_likelihood.sizes["row"] == counts.sum()
    assert saturated - (8 if layers is None else 20) < az.loo(model.idata_).elpd < saturated
    assert model.loo().elpd == pytest.approx(az.loo(model.idata_).elpd, abs=0.5)


def test_the_coefficient_draws_are_the_tables(weak):
    summary = az.summary(weak[0].coefficient_draws(), round_to="none")
    assert summary.index[0] == "coefficient[x0]"
    np.testing.assert_allclose(summary["mean"], weak[0].coefficients()["mean"])


def test_no_weight_of_a_linear_model_goes_under_a_columns_name():
    model = BayesianMLPRegressor((), **SHORT).fit(*table(30, 2))
    named = {row.split("[")[0] for row in az.summary(model.idata_).index if "[x" in row}
    assert named == {"relevance"}


def test_partial_dependence_agrees_with_the_effect(weak):
    curve = weak[0].partial_dependence("x3")["mean"]
    effect = weak[0].effect("x3", [curve.index[2], curve.index[-3]])["mean"].item()
    assert curve.iloc[-3] - curve.iloc[2] == pytest.approx(effect, abs=0.03)
    assert len(weak[0].plot.partial_dependence("x0").collections[1].get_offsets()) > 70


def test_the_gain_finds_the_one_real_column(weak):
    table = weak[0].importance()
    excluded = table.index[(table["gain_lower"] > 0) | (table["gain_upper"] < 0)]
    assert excluded.tolist() == ["x0"]
    # A slope of 0.8 beside noise of 1 is worth half of log(1.64).
    assert table.loc["x0", "gain_lower"] < 0.247 < table.loc["x0", "gain_upper"]


def test_one_wild_row_of_a_rare_level_does_not_take_all_the_noise():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=300), np.eye(300)[:, :40]])
    inputs = Sample(InputColumns.plain(X), X[:, 0]).inputs
    squares, view = rng.chisquare(1, 300) * np.r_[400, 400, np.ones(298)], inputs.view(X)
    factors = Spread.fit(view, X[:, 0], np.zeros(300), squares)(view, X[:, 0])
    assert np.median(factors) > 0.25


@pytest.mark.parametrize("seed", range(3))
def test_the_noise_of_a_table_of_two_arms_is_even(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"arm": rng.choice(["drug", "placebo"], 1120)})
    y = (X["arm"] == "drug") + rng.normal(size=1120)
    model = BayesianMLPRegressor(**SHORT).fit(X[:120], y[:120])
    lower, upper = model.predict_interval(X[120:]).T
    assert 0.83 < np.mean((lower < y[120:]) & (y[120:] < upper)) < 0.96
    assert model.loo().elpd / 120 == pytest.approx(-1.42, abs=0.2)


@pytest.fixture(scope="module")
def repeating():
    """Three binary columns, of which the first moves the risk from 25% to 65%."""
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (300, 3))
    return X, rng.random(300) < 0.25 + 0.4 * X[:, 0]


@pytest.mark.parametrize("edit", [(), ('"features": 1,', '"features": 0.99,')])
def test_rows_that_repeat_by_nature_leave_one_at_a_time(edited, repeating, edit):
    path = edited(*edit, task="classification")
    model = BayesianMLPClassifier(model_file=path, **SHORT).fit(*repeating)
    # The entropies are 0.605 with the column, and 0.688 without it.
    assert model.loo().elpd / 300 == pytest.approx(-0.605, abs=0.05)
    gains = model.importance()["gain"].sort_index()
    np.testing.assert_allclose(gains, [0.1, 0, 0], atol=0.06)
    assert gains[1:].abs().max() < 0.02


def test_evaluate_does_not_hold_out_all_of_a_patterns_events(repeating):
    X, y = repeating
    for train, test in make_folds(X, y, stratify=True).splits:
        risks = pd.Series(y[train]).groupby(X[train] @ [1, 2, 4]).mean()
        assert roc_auc_score(y[test], risks[X[test] @ [1, 2, 4]]) > 0.55


def test_the_only_row_of_a_class_is_not_scored_as_certain():
    X, f = table(30, 2)
    y, tiny = np.r_[2, f[1:] > 0], {"chains": 2, "tune": 10, "draws": 10, **RUN}
    found = BayesianMLPClassifier((), **tiny).fit(X, y).loo()
    assert found.warning
    assert found.elpd_i[0] < -0.5


def test_a_penalty_on_f_rules_out_the_closed_form(edited):
    path = edited(
        "    return model", '        pm.Potential("flat", -200 * (f**2).sum())\n    return model'
    )
    model = BayesianMLPRegressor(model_file=path, chains=1, tune=5, draws=5, **RUN)
    assert not left_out._is_its_gaussian_process(model.fit(*table(30, 2))._posterior.blueprint)
