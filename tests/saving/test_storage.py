import json
import subprocess
import sys

import arviz as az
import h5py
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr

from bayesmlp import BayesianMLPClassifier, BayesianMLPRegressor, load

SHORT = {
    "prior": "normal",
    "sampler": "metropolis",
    "chains": 2,
    "draws": 20,
    "tune": 30,
    "thin": 20,
    "n_jobs": 1,
    "random_state": 0,
}
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(12, 20))).add_prefix("gene/")
X["site"] = ["north", "south", None] * 4
Y = pd.DataFrame({"fat": np.exp(X["gene/0"]), 7: np.exp(X["gene/1"])})
PRIOR = "pm.Normal(name, 0, tau, shape=shape)"


@pytest.fixture(scope="module")
def fitted():
    return BayesianMLPRegressor(target_transform="log", **SHORT).fit(X, Y)


@pytest.fixture
def path(fitted, tmp_path):
    fitted.save(tmp_path / "model.nc")
    return tmp_path / "model.nc"


def test_a_loaded_model_is_whole(fitted, path):
    loaded = load(path)
    assert loaded.get_params() == fitted.get_params()
    assert (loaded.notes_, loaded.formulas_) == (fitted.notes_, fitted.formulas_)
    assert (loaded.convergence_, loaded.target_names_) == (fitted.convergence_, ["fat", 7])
    xr.testing.assert_equal(loaded.idata_, fitted.idata_)
    xr.testing.assert_equal(loaded.monitored_, fitted.monitored_)
    xr.testing.assert_equal(loaded.sample_mean(X), fitted.sample_mean(X))
    pd.testing.assert_frame_equal(loaded.importance(), fitted.importance())
    loaded.save(path)
    np.testing.assert_array_equal(load(path).predict_interval(X), fitted.predict_interval(X))


def test_a_new_process_predicts_the_same(fitted, path, tmp_path):
    X.to_parquet(tmp_path / "X.parquet")
    program = (
        "import bayesmlp, pandas; "
        "print(bayesmlp.load('model.nc').predict(pandas.read_parquet('X.parquet')).tolist())"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path)
    np.testing.assert_allclose(json.loads(printed), fitted.predict(X), rtol=1e-12)


def test_changing_the_data_of_the_exposed_model_leaves_the_fit_alone(fitted, path):
    pm.set_data({"targets": np.zeros((12, 2))}, model=fitted.model_)
    fitted.save(path)
    np.testing.assert_array_equal(load(path).predict(X), fitted.predict(X))


def test_a_file_that_another_program_has_locked_still_opens(fitted, path):
    fcntl = pytest.importorskip("fcntl")
    with path.open("rb") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        np.testing.assert_array_equal(load(path).predict(X), fitted.predict(X))


def test_arviz_opens_the_file(path):
    assert az.from_netcdf(path).posterior["sigma"].shape == (2, 20, 2)


@pytest.mark.parametrize(
    "labels",
    [[True, False], [-3, 10**12], ["1", "01"], [b"a", b"b"], list(pd.interval_range(0, 2))],
)
def test_labels_keep_their_type(labels, tmp_path):
    model = BayesianMLPClassifier(**SHORT).fit(X, labels * 6)
    model.save(tmp_path / "model.nc")
    np.testing.assert_array_equal(
        load(tmp_path / "model.nc").predict(X), model.predict(X), strict=True
    )


@pytest.mark.parametrize(
    "edit",
    [
        (PRIOR, "pm.Normal(name, 0, 2 * tau, shape=shape)"),
        ("activation: str | None = None", 'activation: str = "tanh"'),
        ('prior_scale: float | str = "auto"', "prior_scale: float = 3.0"),
        ('"sigma2"', '"variance"'),
    ],
)
def test_old_draws_are_refused_under_an_edited_file(edited, tmp_path, edit):
    path = tmp_path / "model.nc"
    model = BayesianMLPRegressor(model_file=edited(), **SHORT).fit(X, Y)
    model.save(path)
    with pytest.raises(ValueError, match=r"your own model file, mine\.py"):
        load(path)
    commented = edited("import numpy", "# only a comment\nimport numpy")
    np.testing.assert_array_equal(load(path, commented).predict(X), model.predict(X))
    with pytest.raises(ValueError, match="does not define the model"):
        load(path, edited(*edit))


def test_a_bad_file_is_told_apart(path):
    whole = path.read_bytes()
    with h5py.File(path, "r+") as file:
        file["posterior/W2"][0, 0] += 1
    with pytest.raises(ValueError, match="damaged"):
        load(path)
    with h5py.File(path, "r+") as file:
        file.attrs["bayesmlp_format"] = 99
    with pytest.raises(ValueError, match="newer"):
        load(path)
    path.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(ValueError, match="truncated"):
        load(path)
    for write in (lambda: path.write_text("a,b"), lambda: xr.Dataset().to_netcdf(path)):
        write()
        with pytest.raises(ValueError, match="not a bayesmlp model"):
            load(path)


def test_a_failed_save_leaves_the_earlier_file_whole(fitted, path, monkeypatch):
    def fail(tree, scratch, **options):
        scratch.write_bytes(b"half")
        raise OSError("disk full")

    before = path.read_bytes()
    monkeypatch.setattr(xr.DataTree, "to_netcdf", fail)
    with pytest.raises(OSError, match="disk full"):
        fitted.save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]
