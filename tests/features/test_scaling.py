import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import check_estimator

from bayesmlp.features.scaling import Scaler


@pytest.fixture
def wide():
    rng = np.random.default_rng(0)
    return rng.normal(8, rng.lognormal(0, 0.35, 300), (40, 300))


class Renamed(Scaler):
    """scikit-learn's checks take any class called Scaler for its own StandardScaler."""


def test_it_is_a_scikit_learn_transformer():
    results = check_estimator(Renamed(), on_skip=None, on_fail=None)
    assert [result["check_name"] for result in results if result["status"] == "failed"] == []


def test_wide_data_in_one_unit_shares_one_scale(wide):
    wide[:, :5] = 2.0
    scaler = Scaler().fit(wide)
    assert scaler.method_ == "common"
    assert len(set(scaler.scale_)) == 1
    assert_allclose(scaler.transform(wide).var(axis=0).mean(), 1)


@pytest.mark.parametrize(("n_columns", "factor"), [(1, 100), (1, 0.01), (3, 1e6)])
def test_a_few_columns_in_another_unit_get_their_own_scale(wide, n_columns, factor):
    wide[:, :n_columns] *= factor
    scaler = Scaler().fit(wide)
    assert_allclose(scaler.transform(wide)[:, :n_columns].std(axis=0), 1)
    assert_allclose(scaler.scale_[n_columns:], Scaler().fit(wide[:, n_columns:]).scale_)


@pytest.mark.parametrize(("n_columns", "factor"), [(30, 100), (150, 10)])
def test_wide_data_in_mixed_units_is_standardised(wide, n_columns, factor):
    wide[:, :n_columns] *= factor
    scaler = Scaler().fit(wide)
    assert scaler.method_ == "standard"
    assert "mixed units" in scaler.note_


def test_a_table_that_is_not_wide_is_standardised(wide):
    assert_allclose(Scaler().fit_transform(wide[:, :40]).std(axis=0), 1)


@pytest.mark.parametrize("scaling", ["standard", "common"])
@pytest.mark.parametrize(("factor", "shift"), [(1e9, 0), (1e-9, 0), (1, 1e9), (1e200, 0)])
def test_units_make_no_difference(wide, scaling, factor, shift):
    expected = Scaler(scaling).fit_transform(wide)
    assert_allclose(Scaler(scaling).fit_transform(wide * factor + shift), expected, atol=1e-5)


@pytest.mark.parametrize("scaling", ["standard", "common"])
def test_constants_give_zeros_and_indicators_are_only_centred(scaling):
    X = np.array([[0.1, 0, 10], [0.1, 1, 20], [0.1, 1, 60]])
    scaler = Scaler(scaling).fit(X, indicators=[False, True, False])
    assert_allclose(scaler.transform([[1e9, 1, 30]]), [[0, 1 / 3, 0]], atol=1e-12)
    assert_allclose(scaler.inverse_transform(scaler.transform(X)), X, atol=1e-12)


def test_none_changes_nothing(wide):
    wide[:, 0] = 3.0
    assert_array_equal(Scaler("none").fit_transform(wide), wide)


def test_the_state_survives_json(wide):
    wide[:, 0] = 3.0
    scaler = Scaler().fit(wide)
    restored = Scaler.from_state(json.loads(json.dumps(scaler.to_state())))
    assert_array_equal(restored.transform(wide + 1), scaler.transform(wide + 1))


def test_an_unknown_scaling_is_refused(wide):
    with pytest.raises(ValueError, match="'standard', 'common' or 'none', not 'robust'"):
        Scaler("robust").fit(wide)
