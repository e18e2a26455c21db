from pathlib import Path
from types import SimpleNamespace
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import LinearRegression, LogisticRegression

import bayesmlp
from bayesmlp.evaluation.baselines.regression import BaselineRegressor
from bayesmlp.studies.cross_validation import evaluate

TINY = {
    "prior_scale": 1.0,
    "sampler": "metropolis",
    "chains": 2,
    "draws": 30,
    "tune": 30,
    "thin": 5,
    "n_jobs": 1,
}
QUICK = {"folds": 2, "repeats": 1}


def table(n=60):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 3))
    return X, X[:, 0] + 0.3 * rng.normal(size=n)


class FromFile(RegressorMixin, BaseEstimator):
    """Predicts the number in its model file, and records the rows of each fit."""

    fits: ClassVar[list] = []
    after_fit = None

    def __init__(self, model_file=None, target_transform=None):
        self.model_file = model_file
        self.target_transform = target_transform

    def fit(self, X, y):
        self.fits.append(X)
        self.value_ = float(Path(self.model_file).read_text()) if self.model_file else 0.0
        self.convergence_ = SimpleNamespace(
            converged=len(self.fits) % 2 == 0,
            approximate=False,
            max_rhat=1.1,
            min_ess=10,
            acceptance=0.3,
        )
        if self.after_fit:
            self.after_fit()
        return self

    def predict(self, X):
        return np.full(len(X), self.value_)


@pytest.fixture(autouse=True)
def small_forests(monkeypatch):
    monkeypatch.setattr("bayesmlp.evaluation.baselines.base.TREES", 10)


@pytest.fixture
def fits(monkeypatch):
    monkeypatch.setattr(FromFile, "fits", [])
    return FromFile.fits


@pytest.fixture(scope="module")
def linear():
    return evaluate({"<b>ols</b>": LinearRegression()}, *table(), repeats=1)


def test_a_linear_table_gives_no_clear_difference_from_ridge(linear):
    assert "no clear difference from ridge" in linear.verdict
    assert linear.scores.index[-1] == "training mean"
    assert linear.scores.loc["ridge (centred)", "coverage"] == pytest.approx(0.9, abs=0.1)
    assert len(linear.fold_scores.loc["<b>ols</b>"]) == 5


def test_the_result_prints_displays_plots_and_reports(linear, tmp_path):
    assert "lasso (standardised)" in str(linear)
    assert str(linear).endswith(linear.verdict)
    ax = linear.plot("mae", ax=Figure().add_subplot())
    assert len(ax.get_yticks()) == len(linear.scores) - 1
    linear.report(tmp_path / "report.html")
    for page in (linear._repr_html_(), (tmp_path / "report.html").read_text(encoding="utf-8")):
        assert "&lt;b&gt;ols" in page
        assert "<b>" not in page


def test_the_network_is_cross_validated_on_a_raw_table_with_a_class_of_one_row():
    X, y = table(41)
    raw = pd.DataFrame({"x": X[:, 0], "site": np.where(X[:, 1] > 0, "north", "south")})
    raw.loc[3, "x"] = np.nan
    labels = np.where(y > 0, "high", "low")
    labels[0] = "odd"
    result = evaluate(bayesmlp.BayesianMLPClassifier(**TINY), raw, labels, **QUICK)
    assert result.scores[["log_loss", "accuracy"]].notna().all(axis=None)
    assert result.scores.loc["logistic regression (standardised)", "accuracy"] > 0.7
    assert result.unconverged == {"bnn": 2}


def test_unconverged_folds_are_counted_in_the_verdict(fits):
    result = evaluate(FromFile(), *table(), folds=3, repeats=1)
    assert "2 of 3 folds of FromFile did not converge" in result.verdict


def test_a_model_that_predicts_nan_loses(fits, tmp_path):
    (tmp_path / "mine.py").write_text("nan")
    result = evaluate(FromFile(tmp_path / "mine.py"), *table(20), **QUICK)
    assert "clearly worse than ridge" in result.verdict


def test_a_fit_sees_no_row_of_a_held_out_group(fits):
    X, y = table()
    evaluate(FromFile(), pd.DataFrame(X), y, groups=np.arange(60) // 30, **QUICK)
    assert sorted(list(rows.index) for rows in fits) == [list(range(30)), list(range(30, 60))]


def test_baselines_share_a_log_target(fits):
    X, z = table()
    models = {"plain": FromFile(), "log": FromFile(target_transform="log")}
    density = evaluate(models, X, np.exp(z), **QUICK).scores["log_density"]
    assert density["ridge (centred) on log y"] > density["ridge (centred)"] + 0.5


def test_outputs_in_different_units_count_alike():
    X, y = table()
    targets = pd.DataFrame({"small": y, "large": 1e6 * X[:, 1]})
    result = evaluate(LinearRegression(), X, targets, **QUICK)
    assert result.metric == "relative_mse"
    assert result.scores.loc["training mean", "relative_mse"] == pytest.approx(1, abs=0.4)
    assert "rmse (small)" in str(result)


def test_kept_folds_are_reused_until_the_model_file_or_the_data_changes(fits, tmp_path):
    X, y = table(20)
    path = tmp_path / "mine.py"
    path.write_text("1")

    def run(y):
        return evaluate(FromFile(path), X, y, checkpoint=tmp_path / "kept", **QUICK).fold_scores

    pd.testing.assert_frame_equal(run(y), run(y), check_exact=True)
    assert len(fits) == 2
    path.write_text("100")
    assert run(y).loc["FromFile", "mae"].min() > 90
    run(y + 1)
    assert len(fits) == 6


def test_an_edit_during_a_run_does_not_reach_its_later_folds(fits, tmp_path, monkeypatch):
    path = tmp_path / "mine.py"
    path.write_text("0")
    monkeypatch.setattr(FromFile, "after_fit", lambda self: path.write_text("100"))
    assert evaluate(FromFile(path), *table(20), **QUICK).scores.loc["FromFile", "mae"] < 5


@pytest.mark.parametrize(
    ("estimators", "y", "message"),
    [
        (LinearRegression(), [1.0] * 9, "each of the 10 rows"),
        (LinearRegression(), [1.0] * 9 + [np.nan], "missing .* row 9"),
        (LinearRegression(), [np.inf] + [1.0] * 9, "infinite .* row 0"),
        (LinearRegression(), ["a", "b"] * 5, "For classes"),
        (LogisticRegression(), ["a"] * 10, "one class"),
        (LinearRegression, range(10), "Give one estimator"),
        ({"a": LinearRegression(), "b": LogisticRegression()}, range(10), "one kind"),
        ({"training mean": LinearRegression()}, range(10), "name of a baseline"),
        (FromFile("absent.py"), range(10), "absent.py does not exist"),
    ],
)
def test_bad_input_is_refused_with_its_cause(estimators, y, message):
    with pytest.raises(ValueError, match=message):
        evaluate(estimators, table(10)[0], y)


def test_row_numbers_do_not_give_away_a_sorted_target():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"X": np.arange(1, 41), "a": rng.normal(size=40), "b": rng.normal(size=40)})
    y = rng.normal(size=40)
    with pytest.raises(ValueError, match="'X' looks like an identifier of the rows, and yet"):
        evaluate(BaselineRegressor("mean"), X, np.sort(y), **QUICK)
    result = evaluate(BaselineRegressor("mean"), X, y, **QUICK)
    assert "Row names, not features: 'X'." in result.notes


def test_a_rare_level_among_numbered_levels_is_a_level_in_every_fold():
    X = pd.DataFrame({"children": ["0", "1", "2"] * 6 + ["3+"] * 2, "age": np.arange(20.0)})
    result = evaluate(BaselineRegressor("mean"), X, X["age"] % 7, **QUICK)
    assert np.isfinite(result.scores["mse"]).all()
    assert X["children"].dtype != "category"
