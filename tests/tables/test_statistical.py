"""Files from R, SPSS, Stata and SAS, and Parquet. from_r.R wrote the .rds files."""

import datetime
import gzip
import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
import rdata

from bayesmlp import read_table
from bayesmlp.features.encoder import TableEncoder, TableWarning

HERE = Path(__file__).parent
WRITERS = {"sav": pyreadstat.write_sav, "dta": pyreadstat.write_dta, "xpt": pyreadstat.write_xport}
DAYS = [pd.Timestamp("2024-01-31"), None, pd.Timestamp("1970-01-01"), pd.Timestamp("1970-01-02")]


def listed(column):
    return [None if pd.isna(value) else value for value in column]


def seconds(*counts, origin=None):
    spans = [None if count is None else pd.Timedelta(seconds=count) for count in counts]
    return [origin + span if origin and span is not None else span for span in spans]


@pytest.fixture
def through(tmp_path):
    def through(kind, values, options=None, **about):
        about = {key: {"a": value} for key, value in about.items()}
        frame = pd.DataFrame({"a": values, "y": 1.5})
        WRITERS[kind](frame, tmp_path / "t", **about)
        return read_table(tmp_path / "t", **options or {})["a"]

    return through


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "expected"),
    {
        "big": [3_000_000_000, -5_000_000_000, None, 0],
        "moment": seconds(86400, None, 0, 60, origin=pd.Timestamp("1970-01-01", tz="UTC")),
        "day": DAYS,
        "idate": DAYS,
        "span": seconds(2 * 3600, None, 26 * 3600, 50 * 3600),
        "clock": seconds(7200, None, 0, 90),
        "tagged": ["no", None, None, "yes"],
        "whole": ["no", None, "yes", "3"],
        "text": ["male", "female", None, "x"],
        "scaled": [-1, 0, None, 1],
        "with_na": ["a", None, "b", "a"],
        "grade": ["low", "high", None, "low"],
        "kept": [1.5, 2, None, 4],
        "named": [1, None, 3, 4],
        "sorted": list(pd.date_range("1970-01-01", periods=4)),
        "flag": [True, None, False, True],
        "word": ["é", None, "b", "c"],
    }.items(),
)
def test_a_column_of_r_keeps_its_meaning(name, expected):
    assert listed(read_table(HERE / "r_columns.rds")[name]) == expected


@pytest.mark.filterwarnings("error")
def test_the_columns_of_r_can_be_encoded_and_grades_keep_their_order():
    table = read_table(HERE / "r_columns.rds")
    assert table["grade"].dtype == pd.CategoricalDtype(["low", "high"], ordered=True)
    assert np.isfinite(TableEncoder().fit_transform(table)).all()


R_FAULTS = {
    "surv": "class 'Surv'",
    "roman": "class 'roman'",
    "matrix": "is a matrix",
    "list": "holds lists",
    "never": "outside the years",
}


@pytest.mark.parametrize("name", R_FAULTS)
def test_a_column_of_r_that_cannot_be_used_is_named(name):
    with pytest.raises(ValueError, match=f"Column '{name}' .*{R_FAULTS[name]}.*--drop"):
        read_table(HERE / "r_refused.rds", drop=list(R_FAULTS.keys() - {name}))


def test_such_columns_can_be_dropped():
    table = read_table(HERE / "r_refused.rds", drop=list(R_FAULTS))
    assert table.to_dict() == {"y": {"first": 1.5, "second": 2.5}}


def test_two_columns_of_one_name_in_r_are_refused():
    with pytest.raises(ValueError, match="repeated: 'a'"):
        read_table(HERE / "r_twice.rds")


@pytest.mark.parametrize(
    ("kind", "form", "unit"),
    [
        ("sav", "TIME8", 1),
        ("sav", "DTIME11", 1),
        ("xpt", "TIME8.", 1),
        ("dta", "%tcHH:MM", 1000),
    ],
)
def test_a_duration_keeps_its_days(through, kind, form, unit):
    column = through(kind, np.array([2, 26, 50, np.nan]) * 3600 * unit, variable_format=form)
    assert listed(column) == seconds(2 * 3600, 26 * 3600, 50 * 3600, None)


@pytest.mark.parametrize("kind", WRITERS)
def test_dates_and_moments(through, kind):
    moments = pd.to_datetime(["2024-01-31 10:30:15", "1931-05-06 00:00:00", None])
    assert listed(through(kind, moments)) == listed(moments)
    assert listed(through(kind, moments[:2].date)) == list(moments[:2].normalize())


APRIL = pd.Timestamp("2021-04-01")
SAS_DAYS = (APRIL - pd.Timestamp("1960-01-01")).days
SPSS_SECONDS = (APRIL.date() - datetime.date(1582, 10, 14)).total_seconds()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("kind", "form", "stored", "start"),
    [
        ("dta", "%tm", 735, APRIL),
        ("dta", "%tmMon_CCYY", -1, "1959-12-01"),
        ("dta", "%tq", 245, APRIL),
        ("dta", "%th", 123, "2021-07-01"),
        ("dta", "%tw", 61 * 52 + 51, "2021-12-24"),
        *(("sav", form, SPSS_SECONDS, APRIL) for form in ("MOYR8", "QYR8", "WKYR10")),
        *(("xpt", form, SAS_DAYS, APRIL) for form in ("MONYY7.", "YYQ6.", "WEEKU5.", "YEAR4.")),
        ("xpt", "DTMONYY7.", SAS_DAYS * 86400, APRIL),
    ],
)
def test_months_quarters_and_weeks_are_dates(through, kind, form, stored, start):
    column = through(kind, [stored, np.nan], variable_format=form)
    assert listed(column) == [pd.Timestamp(start), None]


def test_months_that_came_to_r_from_stata_are_dates(tmp_path):
    table = rdata.conversion.convert_python_to_r_data(pd.DataFrame({"a": [735.0]}))
    table.object.value[
        0
    ].attributes = rdata.conversion.to_r.ConverterFromPythonToR().convert_to_r_attributes(
        {"format.stata": np.array(["%tm"])}
    )
    table.object.value[0].info.attributes = True
    rdata.unparser.unparse_file(tmp_path / "t.rds", table)
    assert listed(read_table(tmp_path / "t.rds")["a"]) == [APRIL]


def test_a_date_beyond_the_calendar_is_named(through, tmp_path):
    with pytest.raises(ValueError, match=r"Column 'a' .* years 1 to 9999"):
        through("sav", [1.4e10, 1e12], variable_format="DATE11")
    assert list(read_table(tmp_path / "t", drop="a")) == ["y"]


@pytest.mark.parametrize("kind", ["sav", "dta"])
@pytest.mark.parametrize(
    ("labels", "values", "expected"),
    [
        ({1: "no", 2: "yes"}, [1, 2, 3], ["no", "yes", "3"]),
        ({1: "no", 2: "yes"}, [np.nan, np.nan], [None, None]),
        ({10: "north", 20: "east", 30: "west"}, [10, 30, 40], ["north", "west", "40"]),
        ({1: "a", 2: "other", 3: "other"}, [1, 2, 3], ["a", "other (2)", "other (3)"]),
        ({1: "never", 7: "always"}, [1, 4, 7], [1, 4, 7]),
        ({0: "none", 5: "some", 10: "worst"}, [0, 3, 10], [0, 3, 10]),
        ({1: "Ely", 3: "Rye", 5: "Ayr", 7: "Wick"}, [1, 3, 5, 7], ["Ely", "Rye", "Ayr", "Wick"]),
        ({1: "Ely", 3: "Rye", 5: "Ayr"}, [1, 3, 7], ["Ely", "Rye", "7"]),
        ({1: "yes", 5: "no"}, [1, 5], ["yes", "no"]),
        ({0: "none", 1: "one"}, [0, 1, 2, 3, 6], [0, 1, 2, 3, 6]),
        ({0: "no", 1: "yes"}, [0, 1, 98, 99], ["no", "yes", "98", "99"]),
        ({98: "unsure", 99: "refused"}, [34, 98, 99], [34, 98, 99]),
        ({-9: "refused", -8: "unsure", 80: "80 or more"}, [34, 80, -9], [34, 80, -9]),
    ],
)
def test_a_labelled_value_means_the_same_alone_as_among_others(
    through, kind, labels, values, expected
):
    column = through(kind, values, variable_value_labels=labels)
    assert listed(column) == expected
    trained = TableEncoder(missing=()).fit(column.to_frame())
    encoder = TableEncoder.from_state(json.loads(json.dumps(trained.to_state())))
    for value, row in zip(values, trained.transform(column.to_frame()), strict=True):
        alone = through(kind, [value], variable_value_labels=labels)
        assert encoder.transform(alone.to_frame()).tolist() == [row.tolist()]


def test_codes_that_were_categories_in_training_stay_so_among_new_values(through):
    labels = {1: "Ely", 3: "Rye", 5: "Ayr"}
    encoder = TableEncoder().fit(through("dta", [1, 3, 5], variable_value_labels=labels).to_frame())
    new = through("dta", [3, 4], variable_value_labels=labels)
    with pytest.warns(TableWarning, match=r"holds 4\.0, not seen in training, in 1 row"):
        assert encoder.transform(new.to_frame())[0].tolist() == [0, 1, 0]


def test_what_spss_declares_of_a_labelled_column_counts(through):
    ends = {1: "yes", 5: "no"}
    nominal = through("sav", [1, 3, 5], variable_value_labels=ends, variable_measure="nominal")
    assert listed(nominal) == ["yes", "3", "no"]
    scale = {1: "never", 7: "always", 8: "unsure"}
    declared = through("sav", [1, 4, 7, 8], variable_value_labels=scale, missing_ranges=[8])
    assert listed(declared) == [1, 4, 7, None]
    assert listed(through("sav", ["m", "", "x"], variable_value_labels={"m": "male"})) == [
        *("male", None, "x")
    ]


def test_an_spss_portable_file_is_refused_by_name(tmp_path):
    pyreadstat.write_por(pd.DataFrame({"A": [1.5, 2.5]}), tmp_path / "t")
    with pytest.raises(ValueError, match=r"SPSS portable file \(\.por\)"):
        read_table(tmp_path / "t")


@pytest.mark.parametrize("write", [pd.DataFrame.to_stata, pd.DataFrame.to_parquet])
def test_a_code_for_missing_is_matched_in_the_precision_of_its_column(tmp_path, write):
    frame = pd.DataFrame({"single": np.float32([-9.9, 1.5]), "wide": [-9.9, 1e8]})
    write(frame, tmp_path / "t")
    table = read_table(tmp_path / "t", missing=[-9.9, 99_999_999])
    assert [listed(table[name]) for name in frame] == [[None, 1.5], [None, 1e8]]


def test_a_code_for_missing_is_a_number_and_never_false(tmp_path):
    columns = {"flag": [False, True], "gap": [False, None], "n": [0, 1], "word": ["0", "a"]}
    pq.write_table(pa.table(columns | {"sum": [Decimal("0.0"), Decimal("1.5")]}), tmp_path / "t")
    table = read_table(tmp_path / "t", missing=0)
    assert [listed(table[name]) for name in table] == [
        *([False, True], [False, None], [None, 1], [None, "a"], [None, 1.5])
    ]


@pytest.mark.parametrize("cells", [[["p"], ["q", "r"]], [{"x": "p"}, {"x": "q"}], [[1], [2, 3]]])
def test_a_nested_column_in_parquet_is_named_and_can_be_dropped(tmp_path, cells):
    frame = pd.DataFrame({"tags": cells, "y": [1.5, 2.5]}, pd.Index(["a", "b"], name="plot"))
    frame.to_parquet(tmp_path / "t")
    with pytest.raises(ValueError, match=r"Column 'tags' holds lists or records.*--drop"):
        read_table(tmp_path / "t")
    assert read_table(tmp_path / "t", drop="tags").to_dict() == {"y": {"a": 1.5, "b": 2.5}}


@pytest.mark.parametrize("kind", [*WRITERS, "rds", "parquet", "xlsx"])
def test_a_file_that_is_cut_short_is_called_damaged(tmp_path, kind):
    frame, path = pd.DataFrame({"a": np.arange(50.0)}), tmp_path / f"t.{kind}"
    if kind == "rds":
        path.write_bytes(gzip.decompress((HERE / "r_columns.rds").read_bytes()))
    else:
        (WRITERS | {"parquet": pd.DataFrame.to_parquet, "xlsx": pd.DataFrame.to_excel})[kind](
            frame, path
        )
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(ValueError, match=rf"t\.{kind}: .*damaged"):
        read_table(path)


class Panic(BaseException):
    pass


@pytest.mark.parametrize("error", [KeyError, OverflowError, Panic])
def test_whatever_a_library_raises_names_the_file_and_the_cause(through, monkeypatch, error):
    def fail(*args, **kwargs):
        raise error("the cause")

    monkeypatch.setattr(pyreadstat, "read_sav", fail)
    with pytest.raises(ValueError, match=f"t: Reading failed with {error.__name__}: '?the cause"):
        through("sav", [1.5])
