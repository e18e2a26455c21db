"""Dates as people write them, on the clock that they live by."""

import numpy as np
import pandas as pd
import pytest

from bayesmlp import BayesianMLPRegressor, load, read_table
from bayesmlp.features import TableEncoder, TableWarning

RUN = {"random_state": 0, "n_jobs": 1}
MONTHS = pd.date_range("2016-01-01", periods=30, freq="MS")
FORMS = [
    *("%Y-%m", "%Y/%m", "%YM%m", "%Y %b", "%b %Y", "%B %Y", "%b-%Y", "%b-%y", "%m/%Y", "%m-%Y"),
    *("%d/%m/%Y", "%m/%d/%Y"),
]


def days(dates):
    return (dates - pd.Timestamp(0)) / pd.Timedelta(days=1)


def through_csv(tmp_path, table):
    table.to_csv(tmp_path / "table.csv", index=False)
    return read_table(tmp_path / "table.csv")


@pytest.mark.parametrize("form", FORMS)
def test_months_are_dates_in_files_and_in_frames(form, tmp_path):
    table = pd.DataFrame({"month": MONTHS.strftime(form), "x": np.arange(30) % 7, "y": 1.5})
    assert through_csv(tmp_path, table)["month"].tolist() == MONTHS.tolist()
    encoder = TableEncoder().fit(table)
    np.testing.assert_array_equal(encoder.transform(table)[:, 0], days(MONTHS))
    assert encoder.transform(table[13:14])[0, 0] == days(MONTHS[13])


@pytest.mark.parametrize(
    "form",
    [
        *("%A, %B %d, %Y", "%a %d %b %Y", "%a, %d/%m/%Y", "%Y-%b-%d", "%b-%d-%Y", "%d/%b/%Y"),
        *("%d. %m. %Y", "%dth %B %Y", "%B %dth, %Y"),
    ],
)
def test_days_in_words_are_dates_and_not_the_names_of_rows(form, tmp_path):
    dates = pd.date_range("2021-03-04", periods=17)
    table = pd.DataFrame({"day": dates.strftime(form), "y": 1.5})
    assert through_csv(tmp_path, table)["day"].tolist() == dates.tolist()
    np.testing.assert_array_equal(TableEncoder().fit_transform(table)[:, 0], days(dates))


@pytest.mark.parametrize("form", ["%YQ%q", "%Y-Q%q", "Q%q %Y"])
def test_quarters_are_dates(form, tmp_path):
    quarters = pd.period_range("2016", periods=12, freq="Q")
    table = pd.DataFrame({"quarter": quarters.strftime(form), "y": 1.5})
    assert through_csv(tmp_path, table)["quarter"].tolist() == quarters.to_timestamp().tolist()


@pytest.mark.parametrize(
    "cells",
    [
        [f"{year}-{(year + 1) % 100:02}" for year in range(2000, 2014)],
        ["2000-02", "2003-05", "2006-08", "2009-11"],
        ["1/2000", "1/2000", "1/4000"],
        ["Jan-05", "Jan-12", "Jan-19", "Feb-02"],
        ["4711-01", "4711-02", "4712-01"],
    ],
)
def test_what_only_resembles_months_stays_text(cells, tmp_path):
    table = pd.DataFrame({"x": 1.5, "label": cells * 3})
    assert through_csv(tmp_path, table)["label"].tolist() == cells * 3
    assert TableEncoder().fit(table).kinds_ == ["number", "category"]


def test_the_firsts_of_one_year_could_be_days_of_january(tmp_path):
    with pytest.raises(ValueError, match="the day or the month could come first"):
        through_csv(tmp_path, pd.DataFrame({"month": MONTHS[:12].strftime("%d/%m/%Y"), "y": 1.5}))


@pytest.mark.parametrize("first", [2001, 20240101, 1_700_000_000])
def test_numbers_taken_for_nanoseconds_are_refused_with_the_remedy(first):
    wrong = pd.DataFrame({"year": pd.to_datetime(first + np.arange(20))})
    fitted = TableEncoder().fit(pd.DataFrame({"year": MONTHS}))
    for step in (TableEncoder().fit, fitted.transform):
        with pytest.raises(ValueError, match=f"number {first}, .*format='%Y'"):
            step(wrong)


def test_the_remedy_and_true_times_of_1970_are_accepted():
    years = pd.to_datetime(pd.Series(range(1970, 1990)).astype(str), format="%Y")
    seconds = pd.to_datetime(pd.Series(np.arange(20) / 10), unit="s")
    assert TableEncoder().fit(pd.DataFrame({"a": years, "b": seconds})).kinds_ == ["date"] * 2


@pytest.mark.parametrize("stray", ["2013-01-11", "2022-01-11", "2024-01-11", "2033-01-11"])
def test_a_mistyped_year_is_named_and_leaves_the_trend(stray):
    X = pd.DataFrame({"day": pd.date_range("2023-01-01", periods=120)})
    X.loc[10, "day"] = pd.Timestamp(stray)
    y = np.random.default_rng(0).normal(200 + 0.2 * np.arange(120), 2)
    with pytest.warns(TableWarning, match=f"{stray} in 1 row, first in row 10"):
        model = BayesianMLPRegressor(**RUN).fit(X, y)
    assert model.effect("day")["mean"].item() == pytest.approx(12, abs=1)
    lower, upper = model.coefficients().loc["day", ["lower", "upper"]]
    assert 0.12 < lower < 0.2 < upper < 0.28
    later = pd.DataFrame({"day": [pd.Timestamp("2023-05-30")]})
    assert model.predict(later).item() == pytest.approx(229.8, abs=2)
    assert not any("time of year" in note for note in model.notes_)


def test_a_few_late_rows_at_another_level_lead_the_forecast():
    steps = np.r_[np.arange(150), 600 + np.arange(7)]
    X = pd.DataFrame({"day": pd.Timestamp("2020-01-01") + pd.to_timedelta(steps, "D")})
    y = np.random.default_rng(0).normal(np.where(steps < 600, 100 + 0.1 * steps, 80), 1)
    model = BayesianMLPRegressor(**RUN).fit(X[:-1], y[:-1])
    assert model.predict(X[-1:]).item() == pytest.approx(80, abs=2)


def hours(last, zone="Europe/Berlin"):
    return pd.DataFrame({"hour": pd.date_range("2023-03-17", last, freq="h", tz=zone)})


def test_the_time_of_day_follows_the_local_clock_also_after_saving(tmp_path):
    X = hours("2023-03-26")
    y = np.random.default_rng(0).normal(110 + 20.0 * X["hour"].dt.hour.between(8, 16), 1)
    BayesianMLPRegressor(**RUN).fit(X, y).save(tmp_path / "model.nc")
    model = load(tmp_path / "model.nc")
    new = pd.to_datetime(["2023-03-27 07:00", "2023-03-27 08:00"]).tz_localize("Europe/Berlin")
    for written in (new, new.tz_convert("UTC"), new.astype(str)):
        predicted = model.predict(pd.DataFrame({"hour": written}))
        np.testing.assert_allclose(predicted, [110, 130], atol=2)
    assert model.effect("hour", new)["mean"].item() == pytest.approx(20, abs=2)


OF_DATEUTIL = pytest.param(
    "dateutil/Europe/Berlin",
    marks=pytest.mark.skipif(pd.__version__ < "3", reason="pandas 2 cannot make such times"),
)


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Europe/London", OF_DATEUTIL])
def test_a_file_keeps_the_local_clock_in_its_offsets(zone, tmp_path):
    X = hours("2023-03-29", zone).assign(y=1.5)
    X.loc[3, "hour"] = pd.NaT
    local = days(X["hour"].dt.tz_localize(None)).drop(3)
    for table in (X, X.astype({"hour": str}), through_csv(tmp_path, X)):
        encoder = TableEncoder.from_state(TableEncoder().fit(table).to_state())
        encoded = encoder.transform(table.drop(3))
        np.testing.assert_allclose(encoded[:, 0], local, rtol=1e-12)
        again = encoder.setting("hour", encoder.values("hour", encoded))
        np.testing.assert_allclose(again[:, 0], local, rtol=1e-12)


def test_offsets_from_winter_serve_in_summer_and_a_doubtful_hour_is_refused(tmp_path):
    new = pd.DataFrame({"hour": ["2023-07-01 08:00+02:00", "2023-07-01 07:00Z"]})
    winter = TableEncoder().fit(through_csv(tmp_path, hours("2023-03-25")))
    np.testing.assert_allclose(winter.transform(new) % 1 * 24, 8)
    both = TableEncoder().fit(through_csv(tmp_path, hours("2023-03-29")))
    with pytest.raises(ValueError, match="row 1, in another time zone"):
        both.transform(new)


def test_the_rows_of_one_night_keep_their_true_distances():
    times = pd.date_range("2023-10-29", periods=30, freq="10min", tz="Europe/Berlin")
    encoded = TableEncoder().fit_transform(pd.DataFrame({"time": times}))
    np.testing.assert_allclose(np.diff(encoded[:, 0]) * 24 * 60, 10, rtol=1e-6)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("months", [[0, 6, 12, 18], [0, 1, 2, 12], [0, 3, 6, 9]])
def test_the_waves_of_a_study_are_no_stray_dates(months):
    table = pd.DataFrame({"wave": MONTHS[months].repeat(20)})
    assert TableEncoder().fit(table).kinds_ == ["date"]


def test_a_doubtful_date_to_compare_is_refused_with_the_remedy():
    encoder = TableEncoder().fit(pd.DataFrame({"month": MONTHS}))
    with pytest.raises(ValueError, match="Write each as 2024-01-31"):
        encoder.setting("month", pd.Series(["03.01.2017", "08.01.2017"]))
