import datetime

import numpy as np
import pandas as pd
import pytest

from bayesmlp.features.codings import Category, choose_coding
from bayesmlp.features.encoder import TableEncoder

ZONED, PLAIN = ["2024-01-13 10:00+02:00", "2024-01-14 10:00+02:00"], ["2024-01-13 10:00"] * 2


def frame(values):
    return pd.DataFrame({"t": values})


@pytest.mark.parametrize("form", [pd.to_datetime, list])
@pytest.mark.parametrize(("trained", "given"), [(ZONED, PLAIN), (PLAIN, ZONED)])
def test_times_that_lose_or_gain_a_zone_are_refused(form, trained, given):
    encoder = TableEncoder().fit(frame(form(trained)))
    with pytest.raises(ValueError, match=r"'t' holds .* in row 0, with(out)? a time zone"):
        encoder.transform(frame(form(given)))


def test_one_time_without_a_zone_among_others_is_refused():
    with pytest.raises(ValueError, match="in row 2, without a time zone"):
        TableEncoder().fit(frame(ZONED + PLAIN))


def test_times_with_a_zone_can_be_explained():
    encoder = TableEncoder()
    encoded = encoder.fit_transform(frame(ZONED))
    shown, settings = encoder.grid("t", encoded)
    for moments in (pd.Series(shown), encoder.values("t", encoded)):
        assert moments.dt.round("s").tolist() == list(pd.to_datetime(ZONED))
    np.testing.assert_allclose(settings, encoded, rtol=1e-11)  # A grid keeps 12 digits.


@pytest.mark.parametrize(
    "given",
    [
        ["0:30", "13:45", None],
        ["12:30 AM", "1:45 p.m.", "NA"],
        ["00:30:00", "0 days 13:45:00", ""],
        [datetime.time(0, 30), datetime.time(13, 45), None],
        pd.to_timedelta(["30min", "825min", None]),
    ],
)
def test_times_of_day_count_in_hours_however_they_are_written(given):
    trained = TableEncoder().fit(frame([datetime.time(hour) for hour in range(13)]))
    encoder = TableEncoder.from_state(trained.to_state())
    assert encoder.transform(frame(given[:2])).ravel().tolist() == [0.5, 13.75]
    assert np.isnan(choose_coding(pd.Series(["1:00", "2:00"])).encode(pd.Series(given))[2, 0])


def test_a_time_that_could_be_minutes_or_hours_is_refused():
    with pytest.raises(ValueError, match="'45:30' in row 1, which could be hours or minutes"):
        TableEncoder().fit(frame(["1:02:10", "45:30"]))


def test_dilutions_are_not_times():
    assert choose_coding(pd.Series(["1:10", "1:20", "1:40"] * 9 + ["1:80"])).kind == "category"


def test_times_of_day_that_a_saved_model_took_for_categories_stay_so():
    saved = Category.from_state(Category([datetime.time(8), datetime.time(12)]).to_state())
    assert saved.encode(pd.Series([datetime.time(12), datetime.time(8)])).tolist() == [[1], [0]]


def test_whole_numbers_that_floats_would_merge_are_categories():
    assert choose_coding(pd.Series(123456789012345600 + np.arange(20))).width == 20


def test_a_float_that_could_be_either_of_two_codes_is_refused():
    encoder = TableEncoder().fit(frame(["1.1", "1.10", "1.2"]))
    assert encoder.transform(frame([1.2])).tolist() == [[0, 0, 1]]
    with pytest.raises(ValueError, match="more than one of its codes"):
        encoder.transform(frame([1.1]))
