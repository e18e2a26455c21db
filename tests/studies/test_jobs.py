import importlib
import math
import os
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import bayesmlp
from bayesmlp.studies.jobs import code_version, fingerprint, run_jobs

NETWORK = bayesmlp.BayesianMLPRegressor(chains=2, draws=30, tune=30, thin=5, n_jobs=1)
SQUARES = [(f"job {n}", n * n) for n in range(4)]


def recording(calls, stop_at=None):
    def root(square):
        if square == stop_at:
            raise KeyboardInterrupt
        calls.append(square)
        return math.isqrt(square)

    return root


def test_an_interrupted_run_resumes_where_it_stopped(tmp_path):
    calls = []
    with pytest.raises(KeyboardInterrupt):
        run_jobs(recording(calls, stop_at=4), SQUARES, checkpoint=tmp_path)
    assert run_jobs(recording(calls), SQUARES, checkpoint=tmp_path) == [0, 1, 2, 3]
    assert calls == [0, 1, 4, 9]
    assert {path.suffix for path in tmp_path.iterdir()} == {".json"}


def test_a_damaged_result_is_computed_again(tmp_path):
    run_jobs(math.isqrt, SQUARES, checkpoint=tmp_path)
    next(tmp_path.iterdir()).write_text('{"resu')
    calls = []
    assert run_jobs(recording(calls), SQUARES, checkpoint=tmp_path) == [0, 1, 2, 3]
    assert len(calls) == 1


def test_another_version_of_the_package_reuses_nothing(tmp_path, monkeypatch):
    run_jobs(math.isqrt, SQUARES, checkpoint=tmp_path)
    monkeypatch.setattr(bayesmlp, "__version__", "99")
    calls = []
    run_jobs(recording(calls), SQUARES, checkpoint=tmp_path)
    assert len(calls) == 4


def test_a_checkpoint_that_cannot_be_a_folder_is_refused_before_any_work(tmp_path):
    (tmp_path / "file").touch()
    calls = []
    with pytest.raises(ValueError, match="as a folder"):
        run_jobs(recording(calls), SQUARES, checkpoint=tmp_path / "file")
    assert calls == []


@pytest.mark.parametrize(("progressbar", "shown"), [(None, False), (False, False), (True, True)])
def test_a_pipe_gets_a_progress_bar_only_on_request(capsys, progressbar, shown):
    run_jobs(math.isqrt, SQUARES, progressbar=progressbar)
    out, err = capsys.readouterr()
    assert out == ""
    assert "100%" in err if shown else err == ""


def test_a_fingerprint_follows_every_cell_name_and_type_of_a_table():
    table = pd.DataFrame({"a": np.arange(2000.0), "b": ["x", "y"] * 1000})
    edited = table.copy()
    edited.loc[1000, "a"] += 1e-9
    variants = [
        table,
        edited,
        table[::-1],
        table.rename(columns={"a": "c"}),
        table.astype({"a": "category"}),
    ]
    assert len({fingerprint(variant) for variant in variants}) == len(variants)
    assert fingerprint(table.copy()) == fingerprint(table)


def test_a_fingerprint_follows_nested_settings_and_functions_but_not_verbosity():
    def pipeline(function, alpha, verbose=False):
        return make_pipeline(FunctionTransformer(function), Ridge(alpha), verbose=verbose)

    first, second = (lambda x: x + 1), (lambda x: x + 2)
    assert fingerprint(pipeline(first, 1)) == fingerprint(pipeline(first, 1, verbose=True))
    assert fingerprint(pipeline(first, 1)) != fingerprint(pipeline(first, 2))
    assert fingerprint(pipeline(first, 1)) != fingerprint(pipeline(second, 1))


def test_processes_return_results_in_the_order_of_the_jobs():
    assert run_jobs(math.isqrt, SQUARES, n_jobs=2) == [0, 1, 2, 3]


def test_scikit_learns_settings_reach_the_workers():
    with sklearn.config_context(transform_output="pandas"):
        found = run_jobs(
            lambda name: sklearn.get_config()[name], [("", "transform_output")], n_jobs=2
        )
    assert found == ["pandas"]


def test_without_dask_a_scheduler_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ValueError, match=r"dask\[distributed\]"):
        run_jobs(math.isqrt, SQUARES, scheduler="unused")


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed", reason="The dask extra is not installed.")
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"allowed_failures": 1},
        silence_logs=50,
    ) as running:
        yield running


def cross_validate(estimator, **options):
    from bayesmlp.studies.cross_validation import evaluate

    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 3))
    return evaluate(estimator, X, X[:, 0] + rng.normal(size=60), folds=2, **options)


@pytest.mark.slow
def test_a_cluster_gives_the_networks_serial_results(cluster):
    remote = cross_validate(NETWORK, repeats=1, scheduler=cluster.scheduler_address)
    serial = cross_validate(NETWORK, repeats=1)
    pd.testing.assert_frame_equal(remote.fold_scores, serial.fold_scores, check_exact=True)


@pytest.mark.slow
def test_a_cluster_gives_the_serial_results_when_a_worker_ends_halfway(cluster, tmp_path):
    calls, ended = tmp_path / "calls", tmp_path / "ended"
    halfway = math.inf

    def end_one_worker(X):
        with calls.open("a") as tally:
            tally.write("x")
        if calls.stat().st_size >= halfway:
            with suppress(FileExistsError):
                ended.touch(exist_ok=False)
                os._exit(1)
        return X

    model = make_pipeline(FunctionTransformer(end_one_worker), NETWORK)
    serial = cross_validate(model, repeats=2)
    # The cluster makes as many calls again, however its workers share them.
    halfway = 1.5 * calls.stat().st_size
    remote = cross_validate(
        model, repeats=2, scheduler=cluster.scheduler_address, checkpoint=tmp_path / "kept"
    )
    assert ended.exists()
    pd.testing.assert_frame_equal(remote.fold_scores, serial.fold_scores, check_exact=True)


@pytest.mark.slow
def test_an_error_in_a_worker_reaches_the_caller(cluster):
    with pytest.raises(ValueError, match="nonnegative"):
        run_jobs(math.isqrt, [("bad", -1)], scheduler=cluster.scheduler_address)


@pytest.mark.slow
def test_workers_with_another_version_are_refused(cluster, monkeypatch):
    monkeypatch.setattr(bayesmlp, "__version__", "99")
    with pytest.raises(ValueError, match="Install the same one"):
        run_jobs(math.isqrt, SQUARES, scheduler=cluster.scheduler_address)


@pytest.mark.slow
def test_a_job_that_ends_every_worker_fails_and_does_not_hang(cluster):
    with pytest.raises(ValueError, match="memory"):
        run_jobs(os._exit, [("fatal", 1)], scheduler=cluster.scheduler_address)


def test_an_edit_to_any_file_of_the_package_changes_its_version(monkeypatch):
    before, read = code_version(), Path.read_bytes
    for name in ("fitting.py", "choosing.py", "metrics.py", "folds.py", "page.html"):
        monkeypatch.setattr(Path, "read_bytes", lambda p, n=name: read(p) + b"#" * (p.name == n))
        assert code_version() != before, name


def test_an_edit_to_a_module_of_the_users_is_seen(tmp_path, monkeypatch):
    (tmp_path / "my_priors.py").write_text("SCALE = 1")
    monkeypatch.syspath_prepend(tmp_path)
    calls = []

    def job(_):
        calls.append(importlib.import_module("my_priors"))

    for text in ("SCALE = 1", "SCALE = 1", "SCALE = 2"):
        (tmp_path / "my_priors.py").write_text(text)
        run_jobs(job, SQUARES[:1], checkpoint=tmp_path / "kept")
    assert len(calls) == 2
