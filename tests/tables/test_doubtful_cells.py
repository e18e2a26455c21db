"""Cells with two readings: NA among codes, and years of two digits."""

import datetime
from argparse import Namespace
from types import SimpleNamespace

import pandas as pd
import pytest

from bayesmlp import read_table
from bayesmlp.cli.inputs import read_new_rows
from bayesmlp.families import Regression
from bayesmlp.features.encoder import TableEncoder
from bayesmlp.tables import write_table

THIS_YEAR = datetime.date.today().year


@pytest.fixture
def path_of(tmp_path):
    def path_of(cells):
        (tmp_path / "t").write_text("y,a\n" + "".join(f"1.5,{cell}\n" for cell in cells.split()))
        return tmp_path / "t"

    return path_of


def listed(column):
    return [None if pd.isna(value) else value for value in column]


def new_rows(path, trained):
    """The column as `bayesmlp predict` reads it for a model that was fitted on `trained`."""
    model = SimpleNamespace(
        encoder_=TableEncoder().fit(pd.DataFrame({"a": trained})),
        target_names_=["y"],
        _fitted=SimpleNamespace(recipe=SimpleNamespace(reading={})),
        _posterior=SimpleNamespace(family=Regression.__new__(Regression)),
    )
    return read_new_rows(path, model, Namespace()).X["a"]


@pytest.mark.parametrize("categorical", [(), "a"])
@pytest.mark.parametrize(
    ("cells", "missing", "expected"),
    [
        ('"EU" "NA" "AS"', None, ["EU", "NA", "AS"]),
        ('EU "NA" NA ""', None, ["EU", "NA", None, None]),
        ('"EU" NA "AS"', None, ["EU", None, "AS"]),
        ('"EU" NA "AS"', (), ["EU", None, "AS"]),
        ('"NA"', None, ["NA"]),
        ('"wild" "null" "?"', None, ["wild", "null", None]),
        ('"a,""b""" "NA"', None, ['a,"b"', "NA"]),
        ("EU NA AS", (), ["EU", "NA", "AS"]),
        ("EU NA -9", ["", -9], ["EU", "NA", None]),
        ("EU NA AS", "NA", ["EU", None, "AS"]),
        ('"EU" "NA"', "NA", ["EU", None]),
        ("north NA south", None, ["north", None, "south"]),
        ("YES NA NO", None, ["YES", None, "NO"]),
        ("M NA F", None, ["M", None, "F"]),
        ('"1" "NA" "2"', None, [1, None, 2]),
        ("1 NA 2", (), [1, None, 2]),
    ],
)
def test_na_is_a_word_where_quotes_or_the_user_say_so(
    path_of, cells, missing, expected, categorical
):
    table = read_table(path_of(cells), missing=missing, categorical=categorical)
    assert listed(table["a"]) == expected


@pytest.mark.parametrize("options", [{}, {"categorical": "a"}, {"id_column": "a"}, {"missing": -9}])
@pytest.mark.parametrize("cells", ["EU NA AS", "EU NA APAC", "NO NA SE", "LHR NAN JFK"])
def test_a_bare_na_among_codes_like_it_is_refused(path_of, cells, options):
    with pytest.raises(ValueError, match=r"'NAN?' on line 3.*--missing 'NAN?'.*--missing=''"):
        read_table(path_of(cells), **options)
    assert list(read_table(path_of(cells), drop="a")) == ["y"]


def test_the_level_na_is_noted_encoded_and_written_back(path_of, tmp_path):
    table = read_table(path_of('"EU" "NA" "AS" ""'))
    assert table.attrs["notes"] == ["Cells such as NA are words, and not missing, in 'a'."]
    assert TableEncoder().fit_transform(table)[1, 1:].tolist() == [0, 0, 1]
    write_table(table, tmp_path / "out.csv")
    assert listed(read_table(tmp_path / "out.csv")["a"]) == ["EU", "NA", "AS", None]


def test_a_bare_na_in_a_new_row_is_refused_if_training_had_that_level(path_of):
    assert listed(new_rows(path_of("NA"), ["EU", "AS"])) == [None]
    assert listed(new_rows(path_of('"NA"'), ["EU", "NA"])) == ["NA"]
    with pytest.raises(ValueError, match="a category or a missing cell"):
        new_rows(path_of("NA"), ["EU", "NA"])


def test_a_table_whose_values_were_declared_real_is_fitted_so(path_of):
    table = read_table(path_of(" ".join(map(str, [*range(20), -999]))), missing=())
    assert TableEncoder().fit_transform(table)[-1, 1] == -999


@pytest.mark.parametrize(
    "cells", ["25/03/48 14/07/85", "25-Mar-48", "25.03.48", "25/03/48 14/07/2020"]
)
def test_a_year_whose_century_is_in_doubt_is_refused(path_of, cells):
    with pytest.raises(ValueError, match=r"48' on line 2.*century.*last_year \(--last-year\)"):
        read_table(path_of(cells))
    with pytest.raises(ValueError, match="48' in row 0, whose century"):
        TableEncoder().fit(pd.DataFrame({"a": cells.split() * 2}))
    assert read_table(path_of(cells), last_year=2025)["a"][0] == pd.Timestamp("1948-03-25")
    assert read_table(path_of(cells), last_year=2048)["a"][0] == pd.Timestamp("2048-03-25")


@pytest.mark.parametrize(
    ("cells", "years"),
    [
        ("25/03/48 14/07/1955 14/07/72", [1948, 1955, 1972]),
        ("25/03/24 14/07/1931", [1924, 1931]),
        (
            f"25/03/{THIS_YEAR % 100} 25/03/{(THIS_YEAR - 40) % 100:02}",
            [THIS_YEAR, THIS_YEAR - 40],
        ),
    ],
)
def test_a_column_can_settle_its_century(path_of, cells, years):
    dates = read_table(path_of(cells))["a"]
    assert dates.dt.year.tolist() == years
    as_text = TableEncoder().fit_transform(pd.DataFrame({"a": cells.split()}))
    assert as_text.tolist() == TableEncoder().fit_transform(dates.to_frame()).tolist()


def test_training_settles_the_century_of_new_rows(path_of):
    births = pd.to_datetime(["1924-03-25", "1960-01-01"])
    assert new_rows(path_of("25/03/24"), births).tolist() == [births[0]]
    state = TableEncoder().fit(pd.DataFrame({"a": births})).to_state()
    new = pd.DataFrame({"a": ["25/03/24"]})
    assert TableEncoder.from_state(state).transform(new) == (births[0] - pd.Timestamp(0)).days
    del state["codings"][0]["years"]  # A model that was saved without them keeps its meaning.
    assert TableEncoder.from_state(state).transform(new) == 19807
