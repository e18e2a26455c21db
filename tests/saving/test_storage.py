import datetime
import json
import os
import re
import subprocess
import sys
import uuid
from decimal import Decimal
from fractions import Fraction
from functools import partial

import arviz as az
import h5py
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from sklearn.exceptions import ConvergenceWarning

from bayesmlp import BayesianMLPClassifier, BayesianMLPRegressor, load
from bayesmlp.features import TableEncoder
from bayesmlp.outputs import MODEL, REPORT, check_output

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
    path, edited = tmp_path / "model.nc", partial(edited, released=True)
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


def test_a_file_with_any_64_bytes_zeroed_is_refused(path):
    whole = path.read_bytes()
    for start in np.linspace(8, len(whole) - 64, 60).astype(int):
        if any(whole[start : start + 64]):
            path.write_bytes(whole[:start] + bytes(64) + whole[start + 64 :])
            with pytest.raises(ValueError, match="damaged"):
                load(path)


def test_a_save_that_finds_no_room_fails_cleanly_and_leaves_the_earlier_file(fitted, path):
    resource = pytest.importorskip("resource")
    before, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (25_000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            fitted.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="Other systems have no such modes.")
def test_only_its_owner_can_read_it_even_where_it_replaces_an_open_file(fitted, path):
    assert path.stat().st_mode & 0o777 == 0o600
    path.chmod(0o644)
    fitted.save(path)
    assert path.stat().st_mode & 0o777 == 0o600


def test_group_labels_are_not_in_the_file_and_known_groups_still_predict(tmp_path):
    table = X.iloc[:, :2].assign(patient=[7700123, 7700456, 7700789] * 4)
    model = BayesianMLPRegressor(random_effects="patient", **SHORT).fit(table, np.arange(12) % 3)
    model.save(tmp_path / "m.nc")
    assert not re.search(rb"7700(123|456|789)", (tmp_path / "m.nc").read_bytes())
    loaded = load(tmp_path / "m.nc")
    for spelled in (table, table.astype({"patient": float}).astype({"patient": str})):
        np.testing.assert_array_equal(loaded.predict(spelled), model.predict(table))
    assert not np.allclose(loaded.predict(table.assign(patient=1)), model.predict(table))


@pytest.mark.parametrize(
    "levels",
    [
        pd.to_timedelta([1, 36], unit="h"),
        pd.period_range("2020-01", periods=2, freq="M"),
        pd.date_range("2020-01-01", periods=2, tz="Asia/Tehran"),
        [datetime.time(8), datetime.time(17, 30)],
        [Decimal("1.50"), Decimal("2.25")],
        [Fraction(1, 3), Fraction(2, 3)],
        [("a", 1), ("a", 2)],
        [uuid.UUID(int=1), uuid.UUID(int=2)],
    ],
)
def test_every_type_of_level_survives(levels):
    table = pd.DataFrame({"level": pd.Series([*levels] * 3).astype("category")})
    encoder = TableEncoder().fit(table)
    restored = TableEncoder.from_state(json.loads(json.dumps(encoder.to_state())))
    assert restored.transform(table).ravel().tolist() == [0, 1] * 3


def test_a_fit_that_did_not_converge_says_so_once_when_it_predicts(path):
    model = load(path)
    with pytest.warns(ConvergenceWarning, match="did not converge") as caught:
        model.predict(X), model.predict_interval(X), model.predict(X)
    assert len(caught) == 1


@pytest.mark.parametrize("write", ["save", "report"])
def test_a_file_of_another_kind_is_replaced_only_on_request(fitted, write, tmp_path):
    path = tmp_path / "train.csv"
    path.write_text("a,b\n1,2\n")
    with pytest.raises(ValueError, match="overwrite=True"):
        getattr(fitted, write)(path)
    assert path.read_text() == "a,b\n1,2\n"
    getattr(fitted, write)(path, overwrite=True)
    check_output(path, {"save": MODEL, "report": REPORT}[write])
    assert path.stat().st_size > 10_000
