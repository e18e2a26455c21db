"""Codes for missing, false identifiers and other odd values: read rightly, or refused by name."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_validate

from bayesmlp import BayesianMLPClassifier, BayesianMLPRegressor, load

SHORT = {"chains": 1, "tune": 30, "draws": 50, "n_jobs": 1, "random_state": 0}
RNG = np.random.default_rng(0)
X = pd.DataFrame({"age": RNG.uniform(20, 60, 120), "b": RNG.normal(size=120)})
Y = 0.1 * X.age + RNG.normal(size=120)
CODED = X.assign(age=X.age.mask(X.index < 6, -999))


@pytest.mark.parametrize(
    ("X", "y", "options"),
    [
        (X, Y.mask(Y.index == 3, -999), {}),
        (CODED, Y, {"hidden_layer_sizes": ()}),
        (X, np.r_[99999, RNG.poisson(3, 119)], {"likelihood": "poisson"}),
    ],
)
def test_a_far_code_for_missing_is_refused_until_it_is_declared_real(X, y, options):
    with pytest.raises(ValueError, match=r"holds -?9+ in .*missing=\(\)"):
        BayesianMLPRegressor(**SHORT, **options).fit(X, y)
    assert BayesianMLPRegressor(missing=(), **SHORT, **options).fit(X, y).n_features_in_ == 2


@pytest.mark.filterwarnings("ignore:Filled")
def test_a_declared_code_is_a_missing_cell_also_after_loading(tmp_path):
    blank = CODED.replace(-999, np.nan)
    expected = BayesianMLPRegressor(**SHORT).fit(blank, Y).predict(blank)
    BayesianMLPRegressor(missing=-999, **SHORT).fit(CODED, Y).save(tmp_path / "model.nc")
    np.testing.assert_allclose(load(tmp_path / "model.nc").predict(CODED), expected)


def test_a_code_that_first_comes_in_new_rows_is_refused():
    with pytest.raises(ValueError, match="'age' holds -999 in 6 rows"):
        BayesianMLPRegressor(**SHORT).fit(X, Y).predict(CODED)


@pytest.mark.parametrize("name", ["X", "sample"])
def test_a_guessed_identifier_that_predicts_the_target_is_refused(name):
    table = pd.concat([pd.Series(np.arange(1, 121), name=name), X], axis=1)
    with pytest.raises(ValueError, match=f"'{name}' looks like an identifier.*another name.*index"):
        BayesianMLPRegressor(**SHORT).fit(table, Y + 0.4 * table[name])
    assert BayesianMLPRegressor(**SHORT).fit(table, Y).predict(table).shape == (120,)


def test_grades_in_words_score_in_scikit_learn_as_their_codes_do():
    grades = pd.qcut(X.b + 0.4 * Y, 3, labels=["low", "medium", "high"])
    model = BayesianMLPClassifier(likelihood="ordinal", hidden_layer_sizes=(), **SHORT)
    folds, scoring = [(np.arange(80), np.arange(80, 120))], ["neg_log_loss", "roc_auc_ovr"]
    words, codes = (
        cross_validate(model, X, y, cv=folds, scoring=scoring) for y in (grades, grades.cat.codes)
    )
    for score in scoring:
        assert words[f"test_{score}"] == pytest.approx(codes[f"test_{score}"])
    assert model.fit(X, grades).classes_.tolist() == ["high", "low", "medium"]


def test_counts_beyond_32_bits_are_fitted():
    y = np.round(2.0**31 * np.exp(0.3 * X.b + 0.05 * Y))
    model = BayesianMLPRegressor(likelihood="negative_binomial", **SHORT).fit(X, y)
    assert np.median(model.predict(X) / y) == pytest.approx(1, abs=0.2)


def test_weights_that_leave_one_row_are_too_few():
    with pytest.raises(ValueError, match="needs at least 2 rows"):
        BayesianMLPRegressor().fit(X, Y, sample_weight=np.r_[3, np.zeros(119)])
