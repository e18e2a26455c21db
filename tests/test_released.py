"""What a release saved still opens."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import linalg

from bayesmlp import BayesianMLPClassifier, BayesianMLPRegressor, load
from bayesmlp.features import robust, warps
from bayesmlp.models.parts import curves
from bayesmlp.models.views import axes
from bayesmlp.models.views import inputs as views

SAVED = Path(__file__).parent / "saved"


def opened(name):
    kind, task = name.split("-")[:2]
    file = SAVED / f"{'released' if kind == 'own' else kind}_{task}.py"
    return load(SAVED / f"{name}.nc", file if file.exists() else None)


def check_results(model, name):
    expected = json.loads((SAVED / f"{name}.json").read_text())
    rows, y = expected.pop("X"), expected.pop("y")
    rows = pd.DataFrame(rows) if hasattr(model, "feature_names_in_") else np.array(rows)
    density = expected.pop("density", None) or expected.pop("log_predictive_density")
    np.testing.assert_allclose(model.log_predictive_density(rows, y), density)
    for method, values in expected.items():
        np.testing.assert_allclose(getattr(model, method)(rows), values, rtol=1e-7)


@pytest.mark.parametrize("name", sorted(path.stem for path in SAVED.glob("*.nc")))
def test_a_saved_model_opens_with_the_results_of_its_day(name):
    check_results(opened(name), name)


@pytest.mark.parametrize("name", ["regressor-1", "edited-regression-2"])
def test_an_older_format_can_be_saved_again(name, tmp_path):
    model = opened(name)
    model.save(tmp_path / "again.nc")
    model = load(tmp_path / "again.nc", model.model_file)
    check_results(model, name)
    assert "R-hat" in model.report().html


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_departures_that_were_tuned_untransformed_are_warmed_up_again():
    model = opened("infinite-ordinal-4")
    assert not model._fit.tuning
    before = model.convergence_.draws
    assert model.sample_more().convergence_.draws > before
    assert model.convergence_.acceptance > 0.6


@pytest.fixture
def another_day(monkeypatch):
    """A function that changes each constant of a transform, and some signs of an SVD."""

    def svd(matrix, exact=linalg.svd, **options):
        left, values, right = exact(matrix, **options)
        signs = np.random.default_rng(0).choice([-1, 1], len(values))
        return left * signs, values, right * signs[:, None]

    def change():
        monkeypatch.setattr(linalg, "svd", svd)
        monkeypatch.setattr(robust, "_CLIP", 2.0)
        monkeypatch.setattr(axes, "_BENT_FROM", 0.5)
        monkeypatch.setattr(views, "_SKEWED", 9.0)
        monkeypatch.setattr(warps, "_POWERS", (0.25,))
        monkeypatch.setattr(curves.curve_shapes, "__defaults__", (7, 2, 10))

    return change


@pytest.mark.parametrize(
    "name",
    [
        "far-log-target-2",
        "far-classes-2",
        "edited-regression-2",
        "edited-survival-2",
        "deep-layers-5",
    ],
)
def test_other_constants_and_signs_leave_a_saved_model_as_it_was(name, another_day, tmp_path):
    model = opened(name)
    model.save(tmp_path / "again.nc")
    another_day()
    check_results(opened(name), name)
    check_results(load(tmp_path / "again.nc", model.model_file), name)


def test_an_older_file_with_a_damaged_draw_is_refused(tmp_path):
    path = shutil.copy(SAVED / "far-log-target-2.nc", tmp_path)
    with h5py.File(path, "r+") as file:
        file["posterior/slopes"][1, 5] = 0
    with pytest.raises(ValueError, match="damaged"):
        load(path)


@pytest.mark.parametrize(
    ("kind", "task"),
    [(BayesianMLPRegressor, "regression"), (BayesianMLPClassifier, "classification")],
)
def test_a_copy_of_the_released_template_still_fits(kind, task):
    X = np.random.default_rng(0).normal(size=(60, 3))
    short = {"chains": 2, "draws": 50, "tune": 60, "thin": 100, "n_jobs": 1, "random_state": 0}
    model = kind((16,), model_file=SAVED / f"released_{task}.py", sampler="metropolis", **short)
    y = X[:, 0] + 0.2 * np.sin(99 * X[:, 1]) if task == "regression" else X[:, 0] > 0
    assert model.fit(X, y).score(X, y) > 0.85
