import re

import numpy as np
import pandas as pd
import pytest

import bayesmlp

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

TINY = {"chains": 2, "draws": 30, "tune": 30, "thin": 5, "n_jobs": 1, "random_state": 0}


def table(n, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"$dose$": rng.normal(size=n), "<b>site": rng.choice(["north", "south"], n)})
    return X, pd.Series(100 + 10 * X["$dose$"] + rng.normal(size=n), name="yield")


def pictures(report):
    return re.findall(r'<img alt="([^"]*)"', report.html)


@pytest.fixture(scope="module")
def regressor():
    return bayesmlp.BayesianMLPRegressor(**TINY).fit(*table(40, 0))


def test_a_regressors_report_scores_the_held_out_rows_and_passes_warnings_on(regressor, tmp_path):
    X, y = table(12, 1)
    X.loc[0, "<b>site"] = "east"
    report = regressor.report(tmp_path / "report.html", X, y)
    assert (tmp_path / "report.html").read_text(encoding="utf-8") == report.html
    assert report.verdict == regressor.convergence_.verdict
    with pytest.warns(UserWarning, match="east"):
        rmse = np.sqrt(np.mean((regressor.predict(X) - y) ** 2))
    assert report.html.count("holds levels not seen in training, in 1 row") == 1
    assert "&#39;east&#39;" not in report.html
    assert f"On 12 held-out rows the RMSE of yield is {rmse:.3g} (90% interval" in report.html
    assert len(pictures(report)) == 11
    assert "How well the chains agree" in pictures(report)
    assert "<b>" not in report.html
    assert "Provisional, since the chains have not converged" in report.html  # 60 draws cannot
    assert re.search(r">sigma</th><td>[\d.]+</td>", report.html)


def test_a_classifiers_report_shows_its_labels_on_left_out_rows():
    X, y = table(40, 0)
    labels = np.where(y > 100, "high", "low")
    report = bayesmlp.BayesianMLPClassifier(**TINY).fit(X, labels).report()
    assert "Confusion matrix, left-out rows" in pictures(report)
    assert f"high</th><td>{np.sum(y > 100)}</td>" in report.html
    assert len(pictures(report)) == 12


def test_one_optimum_for_two_outputs_is_reported_with_test_columns_matched_by_name():
    X, y = table(40, 0)
    targets = pd.DataFrame({"fat": y, "water": -y})
    model = bayesmlp.BayesianMLPRegressor(sampler="map", chains=1, n_jobs=1, random_state=0)
    report = model.fit(X, targets).report(None, X, targets[["water", "fat"]])
    assert "Trace" not in pictures(report)
    assert "Residuals and intervals of water, held-out rows" in pictures(report)
    assert "no better than the training mean" not in report.html


def test_a_part_that_the_model_cannot_give_is_left_out_with_its_reason(regressor, monkeypatch):
    def refuse(self):
        raise NotImplementedError("Cannot sample from flat variable")

    monkeypatch.setattr(type(regressor), "sample_prior_predictive", refuse)
    report = regressor.report()
    assert "Prior predictive check" not in pictures(report)
    assert "Cannot sample from flat variable" in report.html


@pytest.mark.parametrize(
    ("y_test", "message"),
    [(None, "or neither"), ([1.0, 2.0], "needs 3 rows"), ([1.0, np.nan, 2.0], "missing in row 2")],
)
def test_bad_test_rows_are_refused_and_an_earlier_report_stays(
    regressor, tmp_path, y_test, message
):
    path = tmp_path / "report.html"
    path.write_text("earlier")
    with pytest.raises(ValueError, match=message):
        regressor.report(path, table(3, 1)[0], y_test, overwrite=True)
    assert path.read_text() == "earlier"
