import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bayesmlp.features import TableEncoder, TableWarning
from bayesmlp.features.robust import RobustScaler
from bayesmlp.features.warps import Warp

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("zeros", [0, 30])
def test_a_warp_is_invertible_on_the_whole_line_and_knows_its_slope(zeros):
    x = np.linspace(-50, 500, 1001) + 0.01
    for warp in Warp.candidates(np.r_[np.zeros(zeros), RNG.lognormal(size=100)]):
        np.testing.assert_allclose(warp.inverse(warp(x)), x, atol=1e-9)
        np.testing.assert_allclose((warp(x + 1e-6) - warp(x - 1e-6)) / 2e-6, warp.slope(x), 1e-4)


def test_skew_and_a_wild_cell_are_tamed_but_far_rows_stay_far():
    X = np.column_stack([RNG.lognormal(size=300), np.r_[-1e9, RNG.normal(size=299)]])
    scaler = RobustScaler().fit(X)
    tamed = scaler.transform(X)
    assert abs(stats.skew(tamed[:, 0])) < 0.4
    assert 0.8 < tamed[1:, 1].std() < 1.1
    assert (np.diff(scaler.transform([[1, 4], [1, 40], [1, 400]])[:, 1]) > 2).all()
    np.testing.assert_allclose(
        RobustScaler.from_state(scaler.to_state()).inverse_transform(tamed), X
    )
    assert scaler.notes(["income", "b"])[1] == "Skewed, so the model sees their log: 'income'."


@pytest.mark.parametrize(("unit", "origin"), [(1e-200, 0), (1e200, 0), (1, -1000), (1, 1e6)])
def test_a_skewed_column_is_tamed_alike_whatever_its_unit_and_origin(unit, origin):
    X = np.random.default_rng(1).lognormal(size=(100, 1))
    moved = RobustScaler().fit_transform(unit * X + origin)
    np.testing.assert_allclose(moved, RobustScaler().fit_transform(X), atol=1e-6)


def test_gaps_get_an_indicator_that_is_saved():
    X = pd.DataFrame({"a": [1, np.nan, 3], "b": list("xyz"), "c": [1.0, 2, 4]})
    encoder = TableEncoder().fit(X)
    encoder.mark_gaps()
    encoded = TableEncoder.from_state(encoder.to_state()).transform(X)
    np.testing.assert_array_equal(encoded[:, [0, 1, -1]], [[1, 0, 1], [2, 1, 2], [3, 0, 4]])


def test_a_wild_cell_is_named():
    X = pd.DataFrame({"age": RNG.uniform(20, 80, 60), "income": RNG.lognormal(size=60)})
    with warnings.catch_warnings(action="error"):
        TableEncoder().fit(X)
    X.loc[[7, 9, 11], "age"] = 1e9
    with pytest.warns(TableWarning, match="'age' holds 1000000000 in 3 rows, first in row 7"):
        TableEncoder().fit(X)


@pytest.mark.parametrize(
    ("column", "codes"),
    [
        (np.linspace(20, 80, 60), [-999, -998]),
        (np.linspace(20, 80, 60), [-999.9, 9999]),
        (np.linspace(20, 80, 60), [-9]),
        (np.arange(60) % 2, [99]),
    ],
)
def test_a_column_with_codes_is_refused_until_they_are_declared(column, codes):
    X = pd.DataFrame({"a": np.r_[codes, column]})
    with pytest.raises(ValueError, match="If it is a code for missing"):
        TableEncoder().fit(X)
    assert TableEncoder(missing=codes).fit_transform(X)[0, 0] == pytest.approx(column.mean())


def test_ordinary_columns_are_not_called_wild():
    rng = np.random.default_rng(1)
    kinds = [rng.normal(size=(60, 50)), rng.lognormal(size=(60, 50)), rng.poisson(0.3, (60, 50))]
    with warnings.catch_warnings(action="error"):
        assert TableEncoder().fit_transform(np.hstack(kinds)).shape == (60, 150)


def test_text_digits_are_codes_with_leading_zeros_and_otherwise_noted():
    encoder = TableEncoder().fit(pd.DataFrame({"zip": ["00501", "2134"] * 3, "n": list("123123")}))
    assert encoder.kinds_ == ["category", "number"]
    assert "Text, read as numbers: 'n'" in encoder.notes_[-1]


def test_a_non_breaking_space_makes_no_new_level():
    encoded = TableEncoder().fit_transform(pd.DataFrame({"a": ["New York", "New\xa0York", "Rome"]}))
    assert encoded.ravel().tolist() == [0, 0, 1]


@pytest.mark.parametrize("cell", ["<0.05", "<LOD", "ND"])
def test_a_detection_limit_is_refused_as_one(cell):
    with pytest.raises(ValueError, match=f"'{cell}' in row 1.*detection limit"):
        TableEncoder().fit(pd.DataFrame({"a": ["0.3", cell, "0.7", "1.2"]}))
