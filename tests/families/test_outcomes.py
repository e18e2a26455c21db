"""Counts, ordered classes, survival, groups and weights: against SciPy and the classical fits."""

import shlex

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.miscmodels.ordinal_model import OrderedModel

from bayesmlp import (
    BayesianMLPClassifier,
    BayesianMLPRegressor,
    BayesianMLPSurvival,
    evaluate,
    load,
)
from bayesmlp.cli import main
from bayesmlp.evaluation import outcome_metrics
from bayesmlp.features import weights
from bayesmlp.inference.parameters import Parameters, interpreted

RNG, N = np.random.default_rng(0), 200
X = pd.DataFrame({"dose": RNG.normal(size=N), "age": RNG.normal(size=N)})
YEARS, FARM = RNG.uniform(0.5, 4, N), np.arange(N) % 20
COUNTS = pd.Series(RNG.poisson(YEARS * np.exp(0.6 * X["dose"])), name="visits")
LATENT = 1.2 * X["dose"] + RNG.logistic(size=N)
GRADES = pd.cut(LATENT, [-np.inf, -1, 1, np.inf], labels=["low", "mid", "high"]).rename("grade")
ENDS, LEFT = 30 * RNG.weibull(1.5, N) * np.exp(-0.5 * X["dose"]), RNG.uniform(5, 90, N)
TIMES = pd.DataFrame({"days": np.minimum(ENDS, LEFT), "died": ENDS <= LEFT})
SHORT = {"chains": 2, "draws": 200, "tune": 80, "n_jobs": 1, "random_state": 0}
WEAK = {"hidden_layer_sizes": (), "prior_scale": 10.0, **SHORT}
CASES = {
    "counts": (
        BayesianMLPRegressor(likelihood="poisson", exposure="years", **WEAK),
        X.assign(years=YEARS),
        COUNTS,
    ),
    "ordinal": (BayesianMLPClassifier(likelihood="ordinal", **WEAK), X, GRADES),
    "survival": (BayesianMLPSurvival(**WEAK), X, TIMES),
}
POINTS = pd.DataFrame({"dose": [0.0, 1], "age": 0.0, "years": 1.0})


@pytest.fixture(scope="module")
def fits():
    return {task: model.fit(X, y) for task, (model, X, y) in CASES.items()}


def test_counts_follow_their_exposure_and_have_exact_whole_intervals(fits):
    model, rows = fits["counts"], CASES["counts"][1][:20]
    assert np.diff(np.log(model.predict(POINTS))) == pytest.approx(0.6, abs=0.1)
    np.testing.assert_allclose(model.predict(POINTS.assign(years=3)), 3 * model.predict(POINTS))
    means = model.sample_mean(rows).values.reshape(-1, 20, 1)
    below = stats.poisson.cdf(np.arange(99), means).mean(axis=0)
    exact = np.column_stack([(below < p).sum(axis=1) for p in (0.05, 0.95)])
    np.testing.assert_array_equal(model.predict_interval(rows), exact)
    np.testing.assert_allclose(model.uncertainty(rows)["noise"], model.predict(rows))
    assert model.log_predictive_density(rows[:2], [1.5, -1]).tolist() == [-np.inf] * 2


def test_the_exposure_divides_an_effect_and_the_reports_baseline_but_has_no_effect(fits):
    model, (_, X, y) = fits["counts"], CASES["counts"]
    assert model.effect("dose", by="years")["mean"].is_monotonic_increasing
    with pytest.raises(ValueError, match="'years' is an exposure"):
        model.effect("years")
    baseline = outcome_metrics.poisson_deviance(y, YEARS * y.sum() / YEARS.sum())
    assert f"{baseline:.3g}" in model.report(None, X, y).html


@pytest.mark.parametrize(
    ("options", "columns", "message"),
    [
        ({"likelihood": "poison"}, ["dose"], "'poisson'"),
        ({"likelihood": "poisson", "exposure": "years"}, ["years"], "a feature besides 'years'"),
        (
            {"likelihood": "poisson", "exposure": "years", "random_effects": "years"},
            ["dose", "years"],
            "the same column",
        ),
    ],
)
def test_a_slip_in_the_options_is_named(options, columns, message):
    with pytest.raises(ValueError, match=message):
        BayesianMLPRegressor(**options).fit(X.assign(years=YEARS)[columns], COUNTS)


def test_a_weight_in_a_survival_score_repeats_its_row(fits):
    model, rows = fits["survival"], np.r_[np.arange(30), np.arange(10)]
    weighted = model.score(X[:30], TIMES[:30], np.bincount(rows))
    assert weighted == pytest.approx(model.score(X.iloc[rows], TIMES.iloc[rows]))


def test_the_negative_binomial_is_scipys():
    model = BayesianMLPRegressor(likelihood="negative_binomial", **SHORT | {"draws": 20}).fit(
        X, COUNTS
    )
    means = model.sample_mean(X).values
    size = 1 / (1e-6 + model.idata_.posterior["dispersion"].values[..., None] ** 2)
    exact = stats.nbinom(size, size / (size + means))
    mixed = np.log(exact.pmf(COUNTS).mean(axis=(0, 1)))
    np.testing.assert_allclose(model.log_predictive_density(X, COUNTS), mixed, rtol=1e-6)
    added = model.idata_.log_likelihood["y"].values - exact.logpmf(COUNTS)  # a constant for a row
    np.testing.assert_allclose(added - added[0, 0], 0, atol=1e-5)
    np.testing.assert_allclose(model.uncertainty(X)["noise"], exact.var().mean(axis=(0, 1)))


def test_ordered_classes_agree_with_proportional_odds(fits):
    model = fits["ordinal"]
    assert model.classes_.tolist() == ["high", "low", "mid"]
    classical = OrderedModel(GRADES, X, distr="logit").fit(method="bfgs", disp=False)
    ours = -np.diff(stats.logistic.ppf(model.sample_mean(POINTS).sel(output="low"))).mean()
    assert ours == pytest.approx(classical.params["dose"], abs=classical.bse["dose"] / 3)


def test_survival_agrees_with_cox_and_its_answers_with_one_another(fits):
    model, classical = fits["survival"], PHReg(TIMES["days"], X, TIMES["died"]).fit()
    alive = model.predict_survival(POINTS, [20])["mean"].to_numpy()
    assert np.diff(np.log(-np.log(alive))) == pytest.approx(
        classical.params[0], abs=classical.bse[0] / 3
    )
    median = model.predict_quantiles(POINTS, [0.5])[0]
    assert model.predict_survival(POINTS, median)["mean"].iloc[0] == pytest.approx(0.5, abs=1e-4)
    censored = model.log_predictive_density(POINTS, [[20, 0]] * 2)
    np.testing.assert_allclose(censored, np.log(alive))
    slope = np.diff(model.predict_survival(POINTS[:1], [20, 20.001])["mean"]) / -0.001
    np.testing.assert_allclose(
        np.exp(model.log_predictive_density(POINTS[:1], [[20, 1]])), slope, 1e-3
    )
    simulated = model.sample_predictive(POINTS.iloc[[0] * 30], 0)
    assert (simulated > 20).mean() == pytest.approx(alive[0], abs=0.02)
    structured = TIMES[["died", "days"]].to_records(index=False)
    assert model.score(X, structured) == model.score(X, TIMES) > 0.65


@pytest.mark.parametrize("task", CASES)
def test_each_is_saved_explained_and_reported(fits, task, tmp_path):
    fits[task].save(tmp_path / "m.nc")
    model, (_, X, y) = load(tmp_path / "m.nc"), CASES[task]
    np.testing.assert_array_equal(model.predict(X), fits[task].predict(X))
    assert model.importance().index[0] == "dose"
    assert len(model.explain(X[:1])) == X.shape[1]
    html = model.report(None, X, y).html
    assert "Clear effects: dose" in html
    assert {"counts": "Poisson deviance", "ordinal": "ranked probability", "survival": "Brier"}[
        task
    ] in html


@pytest.mark.parametrize(
    ("task", "classical", "trivial"),
    [
        ("counts", "Poisson GLM", "overall rate"),
        ("ordinal", "proportional odds", "class shares"),
        ("survival", "Cox model", "Kaplan-Meier"),
    ],
)
def test_each_is_cross_validated_beside_its_classical_model(task, classical, trivial):
    result = evaluate(*CASES[task], folds=2, repeats=1)
    scores = result.scores[result.metric]
    assert scores["bnn"] == pytest.approx(scores[classical], rel=0.04)
    assert scores[classical] < 0.9 * scores[trivial]


@pytest.mark.parametrize("task", CASES)
def test_each_fits_a_wide_table_with_groups_from_the_users_copy_of_its_file(edited, task):
    model, _, y = CASES[task]
    wide = np.column_stack([FARM[:24] % 3, RNG.normal(size=(24, 40))])
    path = edited("0, tau,", "0, tau / 2,", task=task)
    model = type(model)(model_file=path, random_effects=0, **SHORT | {"draws": 10, "tune": 10})
    for prior, note in {None: "SlotMetropolis", "normal": "sampled exactly"}.items():
        model.set_params(prior=prior).fit(wide, y[:24])
        assert np.isfinite(model.log_predictive_density(wide, y[:24])).all()
        assert note in " ".join(model.notes_)
    assert model._posterior.family.task == task


def test_a_new_group_gets_the_populations_mean_and_a_wider_interval():
    effects = 3 * np.random.default_rng(1).normal(size=20)
    table, y = X.assign(farm=FARM), X["dose"] + effects[FARM] + RNG.normal(size=N)
    model = BayesianMLPRegressor((), random_effects="farm", **SHORT).fit(table, y)
    rows = pd.DataFrame({"dose": 0.0, "age": 0.0, "farm": [0, 99]})
    np.testing.assert_allclose(model.predict(rows), [effects[0], effects.mean()], atol=0.7)
    widths = np.diff(model.predict_interval(rows)).ravel() / 3.29
    np.testing.assert_allclose(widths, [1.05, np.hypot(1, effects.std())], rtol=0.2)
    result = evaluate(model.set_params(draws=10), table, y, folds=2, repeats=1, groups=FARM)
    assert "for new groups" in " ".join(result.notes)


@pytest.mark.parametrize("repeated_up_to", [0, 5000])
def test_a_weight_of_2_is_a_repeated_row(monkeypatch, repeated_up_to):
    monkeypatch.setattr(weights, "_REPEATED_UP_TO_ROWS", repeated_up_to)
    counts, y = np.arange(N) % 3 + (np.arange(N) < 9), X["dose"] > 0
    model = BayesianMLPClassifier(
        (3,), scaling="none", **SHORT | {"draws": 1, "tune": 0}, prior_scale=1.0
    )
    rows, densities = np.repeat(np.arange(N), counts), []
    for data in [(X, y, counts), (X.iloc[rows], y.iloc[rows])]:
        built = model.fit(*data).model_
        parameters = Parameters(built)
        point = parameters.split(parameters.scattered(np.random.default_rng(0)))
        densities += interpreted(built.value_vars, [built.logp()])(*point.values())
    assert densities[0] == pytest.approx(densities[1])


def test_the_scores_on_small_cases():
    y = np.array([[1, 1], [2, 0], [3, 1], [4, 1]], dtype=float)
    assert outcome_metrics.concordance(y, [3, 9, 1, 1]) == pytest.approx(2.5 / 4)
    # After the censoring at 2, each row stands for 3/2.
    brier = outcome_metrics.integrated_brier_score(y, np.full((4, 1), 0.8), np.array([2.5]))
    assert brier == pytest.approx((0.64 + 0 + 2 * 1.5 * 0.04) / 4)
    assert outcome_metrics.poisson_deviance([0, 2], [1, 1]) == pytest.approx(2 * np.log(2))
    rps = outcome_metrics.ranked_probability_score(
        ["mid"], [[0.2, 0.5, 0.3]], ["low", "mid", "high"]
    )
    assert rps == pytest.approx((0.04 + 0.09) / 2)


def spoiled(column, value):
    return column.astype(type(value)).mask(column.index == 5, value)


@pytest.mark.parametrize(
    ("task", "change", "message"),
    [
        ("counts", {"y": spoiled(COUNTS, -1)}, "'visits' is negative.*row 5"),
        ("counts", {"y": spoiled(COUNTS, 1.5)}, "not a whole number.*row 5"),
        (
            "counts",
            {"X": X.assign(years=spoiled(COUNTS + 1, 0))},
            "'years' is not a positive.*row 5",
        ),
        ("counts", {"X": X}, "'years' is not a column"),
        ("counts", {"sample_weight": spoiled(COUNTS, -1)}, "'visits' is negative.*row 5"),
        ("ordinal", {"y": GRADES.astype(str)}, "ordered=True"),
        (
            "survival",
            {"y": TIMES.assign(days=spoiled(TIMES["days"], -1.0))},
            "'days' is negative.*row 5",
        ),
        ("survival", {"y": TIMES.assign(died=False)}, "'died' shows no event"),
        ("survival", {"y": TIMES.assign(died=TIMES["died"] + 1)}, "coded 1 and 2"),
        ("survival", {"y": TIMES.assign(died=spoiled(TIMES["died"], 3))}, "'died'.*row 5"),
        ("survival", {"y": TIMES["days"]}, "two columns"),
    ],
)
def test_bad_input_names_its_column_and_row(task, change, message):
    model, X, y = CASES[task]
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": X, "y": y} | change)


def test_a_regression_of_counts_gets_a_hint():
    model = BayesianMLPRegressor(**WEAK | {"draws": 1, "tune": 0})
    assert "looks like counts" in " ".join(model.fit(X, COUNTS).notes_)


@pytest.mark.parametrize(
    ("options", "columns"),
    [
        (
            "--target visits --exposure years --random-effects farm --drop grade,days,status",
            "prediction lower upper",
        ),
        (
            "--target grade --order LOW,mid,high --weights visits --drop days,status",
            "prediction probability_low probability_mid",
        ),
        ("--target days --event status=2 --drop grade", "prediction lower upper risk"),
    ],
)
def test_the_command_line(tmp_path, monkeypatch, capsys, options, columns):
    monkeypatch.chdir(tmp_path)
    table = X.assign(
        years=YEARS,
        farm=FARM,
        visits=COUNTS,
        grade=GRADES,
        days=TIMES["days"],
        status=TIMES["died"] + 1,
    )
    table.to_csv("t.csv", index=False)
    table[:3].to_csv("new.csv", index=False)
    for line in (
        f"fit t.csv {options} --hidden 0 --draws 50 --tune 50 --jobs 1 -o m.nc",
        "predict m.nc new.csv --explain -o out.csv",
        "effect m.nc DOSE --values -1,1",
        "continue m.nc --jobs 1",
    ):
        assert main(shlex.split(line)) == 0, capsys.readouterr().err
    out = pd.read_csv("out.csv")
    assert " ".join(out).startswith(columns)
    assert out.filter(like="share_dose").size
    assert "1 vs -1" in capsys.readouterr().out
    assert load("m.nc").convergence_.draws >= 100
