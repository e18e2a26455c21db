"""Rows in time: seasons, forecasts, trends, and folds that train on the past."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal

from bayesmlp import BayesianMLPClassifier, BayesianMLPRegressor, evaluate, load
from bayesmlp.cli import main
from bayesmlp.evaluation.comparison import forward_folds
from bayesmlp.models.views.seasons import SEASONS, find_seasons

RUN = {"random_state": 0, "n_jobs": 1}


def dates(count, step="MS"):
    return pd.DataFrame({"date": pd.date_range("2015-01-01", periods=count, freq=step)})


@pytest.mark.parametrize(
    ("count", "step", "seasons"),
    [
        (24, "MS", ["time of year"]),
        (15, "MS", ["time of year"]),
        (12, "MS", []),
        (40, "QS", ["time of year"]),
        (40, "YS", []),
        (120, "W", ["time of year", "day of the month"]),
        (14, "D", ["weekday"]),
        (800, "D", ["time of year", "weekday", "day of the month"]),
        (48, "h", ["time of day"]),
        (400, "h", ["weekday", "time of day"]),
    ],
)
def test_a_season_needs_more_than_one_cycle_and_two_rows_in_each(count, step, seasons):
    days = (dates(count, step) - pd.Timestamp(0)).to_numpy() / np.timedelta64(1, "D")
    found = find_seasons(days / 30, np.array([30.0]))
    assert [SEASONS[key].name.removeprefix("the ") for key in found[:, 1]] == seasons


@pytest.mark.parametrize(("step", "last_days"), [("MS", "ME"), ("QS", "QE")])
def test_months_and_quarters_are_periods(step, last_days):
    X = dates(48, step)
    truth = 200 + 40.0 * (X["date"] + pd.tseries.frequencies.to_offset(last_days)).dt.is_year_end
    model = BayesianMLPRegressor(**RUN).fit(X[:36], np.random.default_rng(0).normal(truth[:36], 2))
    assert np.abs(model.predict(dates(48, last_days)[36:]) - truth[36:]).max() < 5


def test_the_day_of_the_month_is_a_season():
    X = dates(366, "D")
    y = np.random.default_rng(0).normal(150 + 30.0 * (X["date"].dt.day == 1), 2)
    lower, upper = BayesianMLPRegressor(**RUN).fit(X[:-1], y[:-1]).predict_interval(X[-1:])[0]
    assert 174 < lower < 180 < upper < 186


def test_an_unseen_weekday_is_as_uncertain_as_a_new_level():
    X = dates(100, "B")
    y = np.random.default_rng(0).normal(150 + np.array([8, 0, -3, 0, 6])[X["date"].dt.weekday])
    model = BayesianMLPRegressor(**RUN).fit(X, y)
    friday_and_saturday = pd.DataFrame({"date": pd.to_datetime(["2015-05-15", "2015-05-16"])})
    widths = np.ptp(model.predict_interval(friday_and_saturday), axis=1)
    assert widths[0] < 5 < 10 < widths[1]
    assert model.unfamiliar(friday_and_saturday).tolist() == [False, True]


def test_a_season_has_no_cliff_at_two_years():
    truth = 3 * np.sin(np.arange(36) * np.pi / 6)
    y = np.random.default_rng(0).normal(truth, 0.4)
    for rows in (20, 23, 24):
        model = BayesianMLPRegressor(**RUN).fit(dates(rows), y[:rows])
        assert np.sqrt(np.mean((model.predict(dates(36)[24:]) - truth[24:]) ** 2)) < 0.7


@pytest.fixture(scope="module")
def seasonal():
    months = np.arange(96)
    truth = 0.05 * months + 3 * np.sin(months * np.pi / 6)
    y = np.random.default_rng(0).normal(truth, 0.4)
    return BayesianMLPRegressor(**RUN).fit(dates(72), y[:72]), truth


def test_a_forecast_has_the_season_also_after_saving(seasonal, tmp_path):
    model, truth = seasonal
    model.save(tmp_path / "m.nc")
    forecast = load(tmp_path / "m.nc").predict(dates(96)[72:])
    assert np.abs(forecast - truth[72:]).max() < 0.8
    assert "'date' also gives the time of year." in model.notes_
    assert model.importance().index.tolist() == ["date"]


def test_a_trend_leaves_out_the_season_and_given_dates_have_it(seasonal):
    model = seasonal[0]
    mean, lower, upper = model.coefficients().loc["date"] * 365.2425 / 12
    assert 0.03 < lower < 0.05 < upper < 0.07
    trend = model.effect("date")
    later, earlier = map(pd.Timestamp, trend.index[0].split(" vs "))
    assert trend["mean"].item() == pytest.approx(mean * (later - earlier).days / 30.44, rel=0.1)
    autumn = model.effect("date", ["2017-04-01", "2017-10-01"])
    assert autumn["mean"].item() == pytest.approx(0.3 - 6, abs=0.5)
    assert autumn.attrs["meaning"].endswith("along the trend and the seasons")


def test_the_report_plots_residuals_in_time(seasonal):
    assert "Residuals in time, left-out rows" in seasonal[0].report().html


def test_the_doubt_of_a_random_walk_grows_and_that_of_plain_noise_does_not():
    steps, X = np.random.default_rng(0).normal(size=100), dates(124, "D")
    walk, plain = (
        np.diff(BayesianMLPRegressor(**RUN).fit(X[:100], y).predict_interval(X[100:])).ravel()
        for y in (steps.cumsum(), steps)
    )
    assert 2.5 < walk[-1] / walk[0] < 6  # it would be √24 with the model known
    assert plain[-1] / plain[0] < 1.15


@pytest.mark.slow
def test_wandering_is_seldom_taken_for_a_trend():
    rng, found, plain = np.random.default_rng(0), [], []
    for _ in range(15):
        y = signal.lfilter([1], [1, -0.8], rng.normal(size=100))
        for options, calls in (({}, found), ({"hidden_layer_sizes": ()}, plain)):
            model = BayesianMLPRegressor(**options, **RUN).fit(dates(100, "D"), y)
            calls.append(model.coefficients().loc["date", ["lower", "upper"]].prod() > 0)
    assert sum(found) <= 3 < 6 <= sum(plain)


def test_a_class_has_a_trend_and_a_season_too():
    rng, days = np.random.default_rng(0), np.arange(280)
    y = rng.logistic(0.01 * (days - 140) + 2 * np.sin(2 * np.pi * days / 7)) > 0
    model = BayesianMLPClassifier(**RUN).fit(dates(280, "D"), y)
    lower, upper = model.coefficients(0.99).loc["date", ["lower", "upper"]]
    assert 0 < lower < 0.01 < upper
    assert np.ptp(model.predict_proba(dates(147, "D")[140:])[:, 1]) > 0.5


def test_forward_folds_train_on_the_past_alone():
    times = np.random.default_rng(0).permutation(np.arange(60) // 2)
    splits = forward_folds(times, None, 3, "day").splits
    assert [
        (times[train].max(), *np.ptp(times[test], keepdims=True)) for train, test in splits
    ] == [
        (14, 4),
        (19, 4),
        (24, 4),
    ]
    assert all(times[train].max() < times[test].min() for train, test in splits)
    classes = np.where(times == 29, "new", np.where(times % 2, "odd", "even"))
    assert times[forward_folds(times, classes, 3, "day").splits[-1][1]].max() == 28


def test_a_forecast_scores_worse_than_shuffled_dates_suggest(tmp_path, capsys):
    X, y = dates(60, "D"), np.random.default_rng(0).normal(size=60).cumsum()
    model = BayesianMLPRegressor(chains=2, draws=100, **RUN)
    shuffled, forward = (
        evaluate(model, X, y, folds=2, repeats=1, forward=f) for f in (None, "date")
    )
    assert forward.scores.loc["bnn", "mse"] > 2 * shuffled.scores.loc["bnn", "mse"]
    assert any("forward='date'" in note for note in shuffled.notes)
    X.assign(y=y).to_csv(tmp_path / "t.csv", index=False)
    line = "--target y --forward DATE --folds 2 --chains 2 --draws 100 --jobs 1"
    assert main(["evaluate", str(tmp_path / "t.csv"), *line.split()]) == 0
    assert "2 forward folds: the last 30 of 60 rows by 'date'" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"forward": "day"}, "none of the columns"),
        ({"forward": "site"}, "dates or numbers"),
        ({"forward": "gappy"}, "missing in row 0"),
        ({"forward": "date", "folds": 11}, "20 distinct values"),
        ({"forward": "date", "groups": np.arange(20)}, "either"),
    ],
)
def test_a_wrong_forward_is_refused(options, message):
    X = dates(20).assign(site=["a", "b"] * 10, gappy=[np.nan, *range(19)])
    with pytest.raises(ValueError, match=message):
        evaluate(BayesianMLPRegressor(), X, np.sin(np.arange(20)), **options)
