import datetime
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from bayesmlp.features.encoder import TableEncoder, TableWarning
from bayesmlp.labels import from_json_labels, to_json_labels

pytestmark = pytest.mark.filterwarnings("error")

SCATTERED = [i * 37 % 101 for i in range(12)]


@pytest.fixture
def table():
    return pd.DataFrame(
        {
            "patient_id": [11, 12, 13, 14],
            "dose": [1.0, np.nan, 3.0, 8.0],
            "site": ["north", "south", "None", "north"],
            "smoker": pd.array([True, False, pd.NA, True], dtype="boolean"),
            "visits": pd.array([1, pd.NA, 2, 3], dtype="Int64"),
            "grade": pd.Categorical([3, 1, 2, 3]),
            "seen": pd.to_datetime(["1970-01-02", "1970-01-04", None, "1970-01-06"]),
            "same": 0.1,
            "blank": np.nan,
        }
    )


def test_every_kind_of_column_is_encoded(table):
    encoder = TableEncoder().fit(table)
    encoded = encoder.transform(table)
    assert_allclose(
        encoded,
        [
            [1, 0, 1, 0, 1, 1, 0, 0, 1, 1, 0.1, 0],
            [4, 0, 0, 1, 0, 2, 1, 0, 0, 3, 0.1, 0],
            [3, 1, 0, 0, 2 / 3, 2, 0, 1, 0, 3, 0.1, 0],
            [8, 0, 1, 0, 1, 3, 0, 0, 1, 5, 0.1, 0],
        ],
    )
    assert encoded.flags.c_contiguous
    assert encoder.id_columns_ == ["patient_id"]
    assert [len(group) for group in encoder.groups_] == [1, 3, 1, 1, 3, 1, 1, 1]
    assert np.flatnonzero(encoder.indicators_).tolist() == [1, 2, 3, 4, 6, 7, 8]
    assert "Filled 4 missing cells" in encoder.notes_[-1]


def test_a_row_is_encoded_as_it_would_be_alone(table):
    encoder = TableEncoder().fit(table)
    alone = [encoder.transform(table.iloc[[row]])[0] for row in range(len(table))]
    assert_array_equal(alone, encoder.transform(table))


def test_the_state_survives_json_and_transform_leaves_it_alone(table):
    encoder = TableEncoder().fit(table)
    before = pickle.dumps(encoder)
    restored = TableEncoder.from_state(json.loads(json.dumps(encoder.to_state(), allow_nan=False)))
    assert_array_equal(restored.transform(table), encoder.transform(table))
    assert restored.to_state() == encoder.to_state()
    assert pickle.dumps(encoder) == before


def test_frames_are_matched_by_name_and_arrays_by_position(table):
    encoder = TableEncoder().fit(table)
    expected = encoder.transform(table)
    shuffled = table.iloc[:, :0:-1].assign(extra="x")
    assert_array_equal(encoder.transform(shuffled), expected)
    assert_array_equal(encoder.transform(table.to_numpy()), expected)
    with pytest.raises(ValueError, match=r"lacks 1 column .*'dose'"):
        encoder.transform(table.drop(columns="dose"))
    with pytest.raises(ValueError, match=r"X has 2 features, but \w+ is expecting 9"):
        encoder.transform(np.ones((3, 2)))


@pytest.mark.parametrize(
    ("trained", "given"),
    [
        (pd.Categorical([1, 2, 3]), [1.0, 2.0, 3.0]),
        (pd.Categorical([1.0, 2.0, 3.0]), ["1", "2.0", " 3"]),
        (pd.Categorical(["01", "02", "03"]), [1, 2, 3]),
        ([True, False, True], ["True", "FALSE", "true"]),
        (["True", "False", "True"], [1, 0, 1]),
        ([1.5, 2.0, -3.0], ["1.5", "۲", "−3"]),
        (pd.to_datetime(["2024-01-31", "2024-03-02"]), ["31/01/2024", "2 Mar 2024"]),
        (["31/01/2024", "02/03/2024"], [datetime.date(2024, 1, 31), "02/03/2024"]),
        (
            pd.to_datetime(["2024-01-01 01:00+01:00"] * 2),
            ["2024-01-01T00:00Z", "2024-01-01 0:00 UTC"],
        ),
    ],
)
def test_other_spellings_of_a_value_match(trained, given):
    encoder = TableEncoder()
    expected = encoder.fit_transform(pd.DataFrame({"a": trained}))
    assert_array_equal(encoder.transform(pd.DataFrame({"a": given})), expected)


def test_long_whole_numbers_stay_apart():
    table = pd.DataFrame({"dose": 1.5, "clinic": 123456789012345600 + np.arange(3)})
    assert_array_equal(TableEncoder().fit_transform(table)[:, 1:], np.eye(3))


def test_levels_that_are_equal_as_numbers_stay_apart():
    table = pd.DataFrame({"version": pd.Categorical(["1.1", "1.10", "2"])})
    assert_array_equal(TableEncoder().fit_transform(table), np.eye(3))


def test_an_unseen_category_warns_and_gets_the_training_mix(table):
    encoder = TableEncoder().fit(table)
    with pytest.warns(TableWarning, match="'site' holds 'west'"):
        encoded = encoder.transform(table.assign(site="west"))
    assert_allclose(encoded[0, encoder.groups_[1]], [0.25, 0.5, 0.25])


def test_gaps_where_training_had_none_are_filled_and_counted():
    encoder = TableEncoder().fit([[1.0, 2.0], [3.0, 6.0]])
    with pytest.warns(TableWarning, match="2 missing cells .*'x1'"):
        assert_array_equal(encoder.transform([[0, None], [0, np.nan]]), [[0, 4], [0, 4]])


def test_a_column_that_was_empty_is_ignored_later(table):
    encoder = TableEncoder().fit(table)
    assert_array_equal(encoder.transform(table.assign(blank="word")), encoder.transform(table))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1.5, 2.5, "oops", 4.0], "'oops' in row 2"),
        (["1", "2", "3", "x"], "'x' in row 3"),
        ([1.0, np.inf, 2.0], "infinity in row 1"),
        (["1,5", "2,5", "3"], "decimal comma"),
        (["01/02/2024", "03/04/2024"], "day or the month"),
        (["2024-01-02", "2024-01-03", "soon"], "'soon' in row 2, which is not a date"),
        ([[1], [2]], "must be a string"),
        ([1j, 2j], "Complex"),
        ([1.0], "1 sample"),
    ],
)
def test_a_bad_column_is_refused_with_its_row(values, message):
    with pytest.raises(ValueError, match=message):
        TableEncoder().fit(pd.DataFrame({"a": values}))


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.ones(3), "Reshape your data"),
        (np.ones((1, 3)), "1 sample"),
        (np.ones((3, 0)), "0 feature"),
        (np.ones((3, 2), complex), "Complex data not supported"),
        (sparse.eye_array(3), "[Ss]parse"),
        ([[1, 2], [3]], "differ in length"),
        (pd.DataFrame(np.eye(2), columns=["a", "a"]), "repeated: 'a'"),
        (np.broadcast_to(0.0, (10**6, 10**4)), "limit is 50,000,000 cells"),
    ],
)
def test_a_bad_table_is_refused(X, message):
    with pytest.raises((ValueError, TypeError), match=message):
        TableEncoder().fit(X)


def test_codes_with_a_common_word_are_categories():
    encoder = TableEncoder().fit(pd.DataFrame({"children": ["0", "1", "2", "3+"] * 5}))
    assert encoder.kinds_ == ["category"]


@pytest.mark.parametrize(
    ("name", "values", "is_id"),
    [
        ("Unnamed: 0", range(12), True),
        ("X", range(1, 13), True),
        ("PassengerId", range(5, 17), True),
        ("sample", list("abcdefghijkl"), True),
        ("lipid", range(12), False),
        ("year", range(2000, 2012), False),
        ("store_id", [1, 2, 3] * 4, False),
        ("index", np.linspace(0, 1, 12), False),
        ("index", SCATTERED, True),
        ("patient", SCATTERED, True),
        *((name, SCATTERED, False) for name in ("NO", "obs", "Index", "ID_mm", "ID (mm)")),
        ("NO", range(0, 120, 10), True),
        ("Obs", np.argsort(SCATTERED), True),
    ],
)
def test_only_identifiers_are_left_out(name, values, is_id):
    encoder = TableEncoder().fit(pd.DataFrame({name: values, "a": 1.0, "b": 2.0}))
    assert encoder.id_columns_ == ([name] if is_id else [])


@pytest.mark.parametrize(("n_levels", "width"), [(60, 61), (120, 1)])
def test_text_with_many_levels_warns(n_levels, width):
    table = pd.DataFrame({"town": [f"t{i % n_levels}" for i in range(120)], "a": 1.0})
    with pytest.warns(TableWarning, match=f"'town' has {n_levels} levels"):
        assert TableEncoder().fit_transform(table).shape == (120, width)


def test_levels_that_look_like_typing_slips_warn():
    table = pd.DataFrame({"site": ["north", "NORTH", "south"], "gene": ["AA", "Aa", "aa"]})
    with pytest.warns(TableWarning, match="'NORTH', 'north', kept apart"):
        TableEncoder().fit(table)


def test_indicators_count_towards_the_limits():
    table = pd.DataFrame({"town": [f"t{i // 2}" for i in range(12_000)]})
    with pytest.warns(TableWarning), pytest.raises(ValueError, match="'town' has 6,000"):
        TableEncoder().fit(table)


def test_the_grid_is_in_the_users_terms(table):
    encoder = TableEncoder()
    encoded = encoder.fit_transform(table)
    levels, rows = encoder.grid("site", encoded, 10)
    assert levels.tolist() == ["None", "north", "south"]
    assert_array_equal(rows, np.eye(3))
    assert encoder.grid("smoker", encoded, 10)[1].tolist() == [[0], [1]]
    assert encoder.grid("seen", encoded, 10)[0][0] == np.datetime64("1970-01-02")
    values, rows = encoder.grid("dose", encoded, 3)
    assert_array_equal(values, rows[:, 0])
    assert 1 < values[0] < values[1] < values[2] < 8


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["a", "bc"]),
        np.array([True, False]),
        np.array([-3, 7], np.int8),
        np.array([2**64 - 1], np.uint64),
        np.array([0.1, np.inf], np.float32),
        np.array(["2024-01-01"], "datetime64[ns]"),
        np.array(["1", 1, 1.0, True, None, 10**30, ("a", 2), pd.Timestamp(0)], object),
    ],
)
def test_labels_keep_their_types(labels):
    restored = from_json_labels(json.loads(json.dumps(to_json_labels(labels), allow_nan=False)))
    assert restored.dtype == labels.dtype
    assert [(type(x), x) for x in restored] == [(type(x), x) for x in labels]
