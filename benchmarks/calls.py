"""Every public call, in Python and at the command line, as a multiple of a plain regression's fit.

Each call runs in a forked process, so that it finds the imports done and no earlier answer kept.
"""

import contextlib
import gc
import io
import multiprocessing
import resource
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special
from sklearn.base import clone
from sklearn.datasets import load_digits

import bayesmlp
from bayesmlp import BayesianMLPClassifier, BayesianMLPRegressor, BayesianMLPSurvival
from bayesmlp.cli import main

SMALL, GROWTH = 200, 10
SETTINGS = {"n_jobs": 1, "random_state": 0}
Regressor = partial(BayesianMLPRegressor, **SETTINGS)
Classifier = partial(BayesianMLPClassifier, **SETTINGS)


class Case(NamedTuple):
    """A model, its table, and the same model's options at the command line."""

    model: Any
    X: pd.DataFrame
    y: Any
    flags: str = ""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def columns(rows: int, levels: int = 3) -> tuple[pd.DataFrame, np.ndarray, np.random.Generator]:
    """Four numbers and two categories, and a signal with a bend and an interaction."""
    rng = np.random.default_rng(rows)
    X = pd.DataFrame(rng.normal(size=(rows, 4)), columns=["dose", "age", "weight", "idle"])
    treated, site = rng.integers(2, size=rows), rng.integers(levels, size=rows)
    X["arm"], X["site"] = np.array(["control", "drug"])[treated], [f"site {i}" for i in site]
    f = np.tanh(X["dose"]) + 0.4 * X["age"] * (1 + treated) + 0.3 * rng.normal(size=levels)[site]
    return X, f.to_numpy() + 0.5 * treated, rng


def outcome(name: str, rows: int) -> Case:
    X, f, rng = columns(rows)
    noisy = f + 0.5 * rng.normal(size=rows)
    grades = np.digitize(2 * f + rng.logistic(size=rows), [-1, 1, 3])
    ends, leaves = rng.exponential(np.exp(-f)), rng.exponential(2, rows)
    patient = np.arange(rows) // 4
    cases = {
        "number": Case(Regressor(), X, noisy),
        "pile": Case(Regressor(), X, np.maximum(noisy, 0)),
        "groups": Case(
            Regressor(random_effects="patient"),
            X.assign(patient=patient),
            noisy + rng.normal(size=rows)[patient],
            "--random-effects patient",
        ),
        "classes": Case(Classifier(), X, np.where(grades > 1, "yes", "no")),
        "grades": Case(Classifier(likelihood="ordinal"), X, grades, "--likelihood ordinal"),
        "counts": Case(
            Regressor(likelihood="negative_binomial"),
            X,
            rng.poisson(np.exp(0.6 * noisy + 1)),
            "--likelihood negative_binomial",
        ),
        "successes": Case(
            Regressor(likelihood="binomial", trials="n"),
            X.assign(n=10),
            rng.binomial(10, special.expit(f)),
            "--trials n",
        ),
        "survival": Case(
            BayesianMLPSurvival(**SETTINGS),
            X,
            pd.DataFrame({"y": np.minimum(ends, leaves), "event": ends < leaves}),
            "--event event",
        ),
    }
    case = cases[name]
    return case if name == "survival" else case._replace(y=pd.Series(case.y, name="y"))


OUTCOMES = ["number", "pile", "groups", "classes", "grades", "counts", "successes", "survival"]


def python_calls(model: Any, X: pd.DataFrame, y: Any) -> dict[str, Callable[[], object]]:
    given: dict[str, tuple] = {
        **dict.fromkeys(["predict", "predict_proba", "predict_interval", "uncertainty"], (X,)),
        **dict.fromkeys(["unfamiliar", "sample_mean", "sample_predictive"], (X,)),
        **dict.fromkeys(["score", "log_predictive_density", "validate", "prior_check"], (X, y)),
        **dict.fromkeys(["predict_survival", "predict_incidence"], (X, [0.5, 1])),
        **dict.fromkeys(["effect", "partial_dependence", "dose_for"], ("dose",)),
        **dict.fromkeys(["coefficients", "coefficient_draws", "variance_components"], ()),
        **dict.fromkeys(["importance", "interactions", "loo", "sample_prior_predictive"], ()),
        **dict.fromkeys(["sample_more", "template", "report"], ()),
        "predict_quantiles": (X, [0.1, 0.9]),
        "explain": (X[:5],),
        "save": ("copy.nc",),
    }
    calls = {k: partial(getattr(model, k), *v) for k, v in given.items() if hasattr(model, k)}
    return calls | {
        "optimum": partial(model.optimum, goal="max"),
        "suggest": partial(model.suggest, 3, goal="max"),
        "report about": partial(model.report, about="arm"),
        "idata_": lambda: model.idata_,
        "load": partial(bayesmlp.load, "model.nc"),
    }


def command_calls(flags: str) -> dict[str, Callable[[], object]]:
    lines = [
        f"fit table.csv --target y {flags} --jobs 1 -o copy.nc",
        "predict model.nc table.csv -o out.csv",
        "validate model.nc table.csv",
        "continue model.nc --jobs 1 -o copy.nc",
        "report model.nc -o report.html",
        *(f"{name} model.nc dose" for name in ("effect", "dose-for")),
        *(f"{name} model.nc --goal max" for name in ("optimum", "suggest")),
        *(f"{name} model.nc" for name in ("coefficients", "importance", "interactions")),
        "variance-components model.nc",
    ]

    def run(line: str) -> None:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            if main(line.split()):
                raise ValueError(line)

    return {f"bayesmlp {line.split()[0]}": partial(run, line) for line in lines}


def cost(call: Callable[[], object]) -> Cost:
    """CPU seconds, and how far the peak memory rose. NaN if this outcome has no such answer."""

    def measure() -> None:
        before, began = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
        try:
            call()
        except ValueError:
            sender.send(Cost(np.nan, np.nan))
            return
        risen = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
        sender.send(Cost(time.process_time() - began, risen / 1024))

    gc.freeze()
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=measure)
    child.start()
    sender.close()
    child.join()
    return receiver.recv()


def fit_cost(case: Case) -> Cost:
    return cost(partial(clone(case.model).fit, case.X, case.y))


def of_outcome(name: str, rows: int, commands: bool) -> pd.DataFrame:
    case = outcome(name, rows)
    found = {"fit": fit_cost(case)}
    model = case.model.fit(case.X, case.y)
    model.save("model.nc")
    case.X.join(case.y).to_csv("table.csv", index=False)
    calls = python_calls(model, case.X, case.y) | (command_calls(case.flags) if commands else {})
    found |= {label: cost(call) for label, call in calls.items()}
    return pd.DataFrame(found, Cost._fields).T.dropna()


def every_call(outcomes: list[str], sizes: list[int], commands: bool) -> None:
    seconds = {}
    for rows in sizes:
        unit = min(fit_cost(outcome("number", rows)).seconds for _ in range(3))
        found = pd.concat({name: of_outcome(name, rows, commands) for name in outcomes}, axis=1)
        seconds[rows] = own = found.xs("seconds", axis=1, level=1)
        print(f"\n{rows:,} rows: plain fits, of {unit:.2f} CPU seconds each")
        print((own / unit).round(1).to_string(na_rep=""))
        print("\nThe rise in peak memory, in MB")
        print(found.xs("megabytes", axis=1, level=1).round().to_string(na_rep=""))
        ratios = (own / own.loc["fit"]).drop(index="fit").stack().dropna()
        print("\nThe dearest, in fits of their own model")
        print(ratios.nlargest(12).round(1).to_string(), flush=True)
    if len(sizes) > 1:
        print("\nThe steepest growth from the first size to the last")
        growth = (seconds[sizes[-1]] / seconds[sizes[0]]).stack().dropna()
        print(growth.nlargest(12).round(1).to_string())


def hard_cases() -> None:
    """Sizes at which a method changes, and tables that are hard in other ways than by rows."""

    def show(title: str, costs: dict[object, Cost]) -> None:
        print(f"{title}: " + "; ".join(f"{k}: {v.seconds:.1f} s" for k, v in costs.items()))

    def piled(rows: int) -> Case:
        X, f, rng = columns(rows)
        return Case(Regressor(), X, np.maximum(f + 0.02 * rng.normal(size=rows), 0))

    def grouped(rows: int, *counts: int) -> Case:
        X, f, rng = columns(rows)
        groups = {f"group {i}": rng.integers(count, size=rows) for i, count in enumerate(counts)}
        y = f + sum(rng.normal(size=rows)[own] for own in groups.values()) + rng.normal(size=rows)
        return Case(Regressor(random_effects=list(groups)), X.assign(**groups), y)

    def answer(name: str, rows: int, levels: int = 3) -> Cost:
        X, f, rng = columns(rows, levels)
        return cost(getattr(Regressor().fit(X, f + 0.5 * rng.normal(size=rows)), name))

    show("A plain fit, by rows", {n: fit_cost(outcome("number", n)) for n in (60, 300, 900, 3000)})
    show("A pile with little noise, by rows", {n: fit_cost(piled(n)) for n in (60, 70, 600)})
    show("loo, by rows", {n: answer("loo", n) for n in (300, 1200, 3000, 3001)})
    show("interactions, by levels", {n: answer("interactions", 300, n) for n in (10, 30, 50, 100)})
    groupings = [(100,), (1000,), (30, 30), (300, 300)]
    show("3,000 rows, by groups", {own: fit_cost(grouped(3000, *own)) for own in groupings})
    X, y = load_digits(return_X_y=True)
    show("Digits, by rows", {900: fit_cost(Case(Classifier(), X[:900], y[:900]))})


def run(outcomes: list[str], sizes: list[int], commands: bool) -> None:
    """Without any `outcomes`, the hard cases."""
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(Path(folder)):
        first = outcome("number", 40)  # for the imports
        first.model.fit(first.X, first.y).report()
        first.model.save("model.nc")
        first.model.loo()
        first.X.to_csv("table.csv", index=False)
        command_calls("")["bayesmlp predict"]()
        if outcomes:
            every_call(outcomes, sizes, commands)
        else:
            hard_cases()
