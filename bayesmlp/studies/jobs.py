"""Many fits, through joblib or a Dask cluster, with finished ones kept so that a run resumes."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from sklearn import config_context, get_config
from threadpoolctl import threadpool_limits

import bayesmlp
from bayesmlp.atomic import write_text
from bayesmlp.inference.runs.progress import Progress

# These change how a fit is run or shown, and never its result.
_INCIDENTAL = ("n_jobs", "progressbar", "verbose")
_CONNECT_SECONDS = 30


def fingerprint(*parts: Any) -> str:
    """A name for tables, estimators and settings that changes whenever their content does."""
    return hashlib.sha256(repr(_content(parts)).encode()).hexdigest()[:32]


def _content(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | bytes | int | float):
        return value
    if isinstance(value, list | tuple):
        return [_content(part) for part in value]
    if isinstance(value, Mapping):
        return sorted((repr(name), _content(part)) for name, part in value.items())
    if isinstance(value, pd.DataFrame | pd.Series | np.ndarray) and value.ndim in (1, 2):
        table = pd.DataFrame(value)
        cells = pd.util.hash_pandas_object(table, index=False).to_numpy()
        kinds = [getattr(kind, "categories", None) for kind in table.dtypes]
        levels = [list(each) for each in kinds if each is not None]
        layout = (type(value).__name__, list(table.columns), list(table.dtypes), levels)
        return repr(layout), hashlib.sha256(cells.tobytes()).hexdigest()
    if hasattr(value, "get_params") and not isinstance(value, type):
        settings = {k: v for k, v in value.get_params(deep=False).items() if k not in _INCIDENTAL}
        if settings.get("model_file") is not None:
            path = Path(settings["model_file"]).expanduser()
            settings["model_file"] = path.read_bytes() if path.is_file() else str(path)
        return _content(type(value)), _content(settings)
    # Whatever was defined in a notebook or a script is serialised by value, code and all.
    return joblib.hash(joblib.wrap_non_picklable_objects([value], keep_wrapper=False))


def code_version() -> str:
    """The package's version, with the text of the models and samplers that a user may edit."""
    sources = [
        path.read_text(encoding="utf-8")
        for folder in (
            "bayesmlp.models",
            "bayesmlp.inference",
            "bayesmlp.families",
            "bayesmlp.features",
        )
        for path in sorted(Path(str(files(folder))).rglob("*.py"))
    ]
    return f"{bayesmlp.__version__}+{fingerprint(sources)[:12]}"


def run_jobs(
    function: Callable[[Any], Any],
    jobs: Sequence[tuple[str, Any]],
    *,
    n_jobs: int | None = None,
    scheduler: str | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progressbar: bool | None = None,
) -> list[Any]:
    """Return `function(argument)` for each (key, argument) of `jobs`, in their order.

    The key must change with anything that changes the result: see `fingerprint`. Results are
    plain values for JSON. As each arrives it is written to the folder `checkpoint`, by this
    process, and a later run with the same key and the same code reads it back.

    Jobs run in turn, or in `n_jobs` processes, or on the Dask cluster whose scheduler has the
    address `scheduler`, where every worker is used.
    """
    if n_jobs == 0:
        raise ValueError("n_jobs is 0. Give a number of processes, or -1 for one for each core.")
    paths = _result_paths(checkpoint, [key for key, _ in jobs])
    results = {i: kept["result"] for i, path in paths.items() if (kept := _read(path))}
    pending = [
        (i, function, argument, get_config())
        for i, (_, argument) in enumerate(jobs)
        if i not in results
    ]
    if pending:
        with _parallel(n_jobs, scheduler) as parallel, closing(Progress(progressbar)) as progress:
            progress.phase("Fits", len(jobs), len(results))
            # One tuple a job: joblib would scatter a bare array to a single worker, and the
            # run would be lost with that worker.
            for i, text in parallel(joblib.delayed(_run)(job) for job in pending):
                if i in paths:
                    write_text(paths[i], text)
                results[i] = json.loads(text)["result"]
                progress.advance()
    return [results[i] for i in range(len(jobs))]


def _run(job: tuple[int, Callable[[Any], Any], Any, dict]) -> tuple[int, str]:
    number, function, argument, settings = job
    # The order of a threaded sum depends on the machine, and a chain magnifies the last digit.
    with threadpool_limits(1), config_context(**settings):
        return number, json.dumps({"result": function(argument)})


def _result_paths(checkpoint: str | os.PathLike[str] | None, keys: list[str]) -> dict[int, Path]:
    if checkpoint is None:
        return {}
    folder, version = make_folder(checkpoint), code_version()
    return {i: folder / f"{fingerprint(key, version)}.json" for i, key in enumerate(keys)}


def make_folder(path: str | os.PathLike[str]) -> Path:
    """Make a folder for results, or refuse before any work is spent on them."""
    folder = Path(path).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ValueError(
            f"Cannot use {folder} as a folder for results: {error.strerror}. Give another path."
        ) from error
    if not os.access(folder, os.W_OK):
        raise ValueError(f"The folder {folder} is read-only. Give another path.")
    return folder


def _read(path: Path) -> dict[str, Any] | None:
    """A kept result. One that is absent or damaged is simply computed again."""
    try:
        kept = json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return None
    return kept if isinstance(kept, dict) and "result" in kept else None


@contextmanager
def _parallel(n_jobs: int | None, scheduler: str | None) -> Iterator[joblib.Parallel]:
    options = {"batch_size": 1, "return_as": "generator_unordered"}
    if scheduler is None:
        yield joblib.Parallel(n_jobs=n_jobs, **options)
        return
    with _connect(scheduler) as client:
        yield joblib.Parallel(
            n_jobs=-1, backend=_dask_backend(client), pre_dispatch="all", **options
        )


@contextmanager
def _connect(scheduler: str) -> Iterator[Any]:
    try:
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise ValueError("A scheduler needs Dask: pip install 'dask[distributed]'.") from error
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ValueError(
            f"No Dask scheduler answers at {scheduler}. Start one with `dask scheduler`, and give "
            "the address that it prints."
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except TimeoutError as error:
            raise ValueError(
                f"The scheduler at {scheduler} has no workers. Start some with "
                f"`dask worker {scheduler} --nthreads 1`."
            ) from error
        ours = code_version()
        for worker, theirs in client.run(code_version, on_error="return").items():
            if theirs != ours:
                raise ValueError(
                    f"The worker {worker} does not run this copy of bayesmlp ({ours}): it gives "
                    f"{theirs!r}. Install the same one on every machine."
                )
        try:
            yield client
        except KilledWorker as error:
            raise ValueError(
                "One fit ended every worker that tried it. Read the workers' logs: they may need "
                "more memory."
            ) from error


def _dask_backend(client: Any) -> Any:
    from joblib._dask import DaskDistributedBackend

    class Backend(DaskDistributedBackend):
        def submit(self, func: Any, callback: Any = None) -> Any:
            # When Dask gives up on a job that keeps killing its workers, joblib is never told,
            # and would wait for ever.
            future = super().submit(func, callback)
            future.add_done_callback(lambda done: done.exception() and callback(done.exception()))
            return future

    return Backend(client=client)
