"""Many fits, through joblib or a Dask cluster, with finished ones kept so that a run resumes."""

import hashlib
import json
import os
import site
import sys
import sysconfig
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from sklearn import config_context, get_config
from threadpoolctl import threadpool_limits

import bayesmlp
from bayesmlp.inference.runs.progress import Progress
from bayesmlp.outputs import FilePath, write_text
from bayesmlp.stopping import sigterm_as_interrupt

# These change how a fit is run or shown, and never its result.
_INCIDENTAL = ("n_jobs", "progressbar", "verbose")
_CONNECT_SECONDS = 30
_SOURCES = (".py", ".html", ".css")
_LIBRARIES = ("numpy", "scipy", "pymc", "pytensor", "scikit-learn", "statsmodels")

type _Job = tuple[int, Callable, object, dict]


def fingerprint(*parts: object) -> str:
    """A name for tables, estimators and settings that changes whenever their content does."""
    return hashlib.sha256(repr(_content(parts)).encode()).hexdigest()[:32]


def _content(value: Any) -> object:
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
    """The package's version, with a digest of all its text, which a user may have edited."""
    packages = ("bayesmlp", "bayesmlp.models", "bayesmlp.inference", "bayesmlp.evaluation")
    folders = [Path(str(files(package))) for package in packages]
    paths = [path for folder in folders for path in folder.rglob("*") if path.suffix in _SOURCES]
    digests = sorted(set(map(_digest, paths)))
    return f"{bayesmlp.__version__}+{fingerprint(digests)[:12]}"


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()


def _own_modules() -> dict[str, str]:
    """A digest of each imported file that is not installed, such as one that a model file uses."""
    installed = (*sysconfig.get_paths().values(), *site.getsitepackages())
    paths = [
        getattr(module, "__dict__", {}).get("__file__")
        for name, module in list(sys.modules.items())
        if name != "__main__" and name.partition(".")[0] != "bayesmlp"
    ]
    own = [Path(path) for path in paths if path and not path.startswith(installed)]
    return {str(path): _digest(path) for path in own if path.is_file()}


def run_jobs(
    function: Callable[[Any], Any],
    jobs: Sequence[tuple[str, Any]],
    *,
    n_jobs: int | None = None,
    scheduler: str | None = None,
    checkpoint: FilePath | None = None,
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
    pending: list[_Job] = [
        (i, function, argument, get_config())
        for i, (_, argument) in enumerate(jobs)
        if i not in results
    ]
    if pending:
        with (
            sigterm_as_interrupt(),
            closing(_finish(pending, n_jobs, scheduler)) as finished,
            closing(Progress(progressbar)) as progress,
        ):
            progress.phase("Fits", len(jobs), len(results))
            for i, text in finished:
                if i in paths:
                    write_text(paths[i], text)
                results[i] = json.loads(text)["result"]
                progress.advance()
    return [results[i] for i in range(len(jobs))]


def _run(job: _Job) -> tuple[int, str]:
    number, function, argument, settings = job
    # The order of a threaded sum depends on the machine, and a chain magnifies the last digit.
    with threadpool_limits(1), config_context(**settings):
        return number, json.dumps({"result": function(argument), "modules": _own_modules()})


def _result_paths(checkpoint: FilePath | None, keys: list[str]) -> dict[int, Path]:
    if checkpoint is None:
        return {}
    folder, code = make_folder(checkpoint), [code_version(), *map(version, _LIBRARIES)]
    return {i: folder / f"{fingerprint(key, code)}.json" for i, key in enumerate(keys)}


def make_folder(path: FilePath) -> Path:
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
    """A kept result. One that is absent, damaged or from since-edited modules is computed again."""
    try:
        kept = json.loads(path.read_text(encoding="utf-8"))
        used = {Path(name): digest for name, digest in kept["modules"].items()}
    except (OSError, ValueError, KeyError, TypeError):
        return None
    # A worker on another machine may have used files that are not on this one.
    edited = any(file.is_file() and _digest(file) != digest for file, digest in used.items())
    return None if edited else kept


def _finish(
    jobs: list[_Job], n_jobs: int | None, scheduler: str | None
) -> Generator[tuple[int, str]]:
    """Each job's number and result, as it finishes. Closing this stops the rest."""
    if scheduler is None:
        parallel = joblib.Parallel(n_jobs, batch_size=1, return_as="generator_unordered")
        yield from parallel(joblib.delayed(_run)(job) for job in jobs)
        return
    with _connect(scheduler) as client:
        from distributed import as_completed

        # As a partial, so that Dask does not take the tuples inside a job for tasks of its own.
        futures = [client.submit(partial(_run, job), pure=False) for job in jobs]
        yield from (future.result() for future in as_completed(futures, loop=client.loop))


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
