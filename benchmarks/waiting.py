"""What a user waits for, apart from sampling. It runs on any release."""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes, make_friedman1

from bayesmlp import BayesianMLPRegressor, load


def seconds(call: Callable[[], object], repeats: int = 1) -> float:
    found = []
    for _ in range(repeats):
        began = time.perf_counter()
        call()
        found.append(time.perf_counter() - began)
    return min(found)


def processes() -> dict:
    """Each as a whole process, over `import pymc`. A fit of ten draws is all but its sampling."""
    with tempfile.TemporaryDirectory() as folder:
        caches = {"NUMBA_CACHE_DIR": folder, "PYTENSOR_FLAGS": f"base_compiledir={folder}"}
        # A user's Python keeps its bytecode.
        environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
        for name, rows, columns in [("a", 300, 8), ("b", 300, 11), ("new", 100, 11)]:
            X, y = make_friedman1(rows, columns, noise=3.0, random_state=rows)
            pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv(
                Path(folder, f"{name}.csv"), index=False
            )

        def python(*arguments: str, repeats: int = 1) -> float:
            options = {
                "cwd": folder,
                "env": environment | caches,
                "check": True,
                "capture_output": True,
            }
            return seconds(lambda: subprocess.run([sys.executable, *arguments], **options), repeats)

        def command(line: str, repeats: int = 1) -> float:
            return python("-m", "bayesmlp", *line.split(), repeats=repeats)

        python("-c", "import bayesmlp.cli.inputs, bayesmlp.estimators")
        unit, fit = (
            python("-c", "import pymc", repeats=3),
            "--target y --tune 0 --thin 1 --jobs 1 -o m.nc",
        )
        found = {
            "import pymc, s": unit,
            "fit, empty cache": command(f"fit a.csv {fit} --draws 10") / unit,
        }
        found["fit, later"] = command(f"fit b.csv {fit} --draws 10", 2) / unit
        template = load(Path(folder, "m.nc")).template()
        edited = template.replace("noise.alpha,", "noise.alpha + 1,")
        assert edited != template
        Path(folder, "edited.py").write_text(edited, encoding="utf-8")
        own = command(f"fit b.csv {fit} --draws 10 --model-file edited.py", 2) / unit
        found["edited template ÷ shipped"] = own / found["fit, later"]
        command(f"fit b.csv {fit} --draws 250 --sampler metropolis")
        return found | {"predict 100 rows": command("predict m.nc new.csv -o out.csv", 2) / unit}


def long_tables() -> dict:
    """100,000 rows, over a NumPy forward pass of the paper's network for the same 1,000 draws."""
    X, y = make_friedman1(100_300, 10, noise=1.0, random_state=0)
    options = {"prior": "normal", "sampler": "metropolis", "draws": 250, "thin": 20, "n_jobs": 1}
    bnn = BayesianMLPRegressor((16,), random_state=0, **options).fit(X[:300], y[:300] - y.mean())
    draws = (
        bnn.idata_.posterior.to_dataset().stack(sample=("chain", "draw")).transpose("sample", ...)
    )
    weights, X = [np.ascontiguousarray(draws[name]) for name in ("W1", "b1", "W2", "b2")], X[300:]

    def forward() -> np.ndarray:
        return sum(np.maximum(X @ W + b, 0) @ v + c for W, b, v, c in zip(*weights, strict=True))

    unit = seconds(forward)
    found = {
        name: seconds(partial(getattr(bnn, name), X)) / unit
        for name in ("predict", "predict_interval")
    }
    return {"forward pass, s": unit} | found


def answers() -> dict:
    """A first report of the diabetes table, and one explanation of 200 × 50, each over its fit."""
    tables = load_diabetes(return_X_y=True), make_friedman1(200, 50, noise=1.0, random_state=0)
    questions = {
        "report": lambda bnn, _: bnn.report(),
        "explain": lambda bnn, X: bnn.explain(X[:1]),
    }
    found = {}
    for (name, ask), (X, y) in zip(questions.items(), tables, strict=True):
        ask(BayesianMLPRegressor(draws=20).fit(X[:30, :2], y[:30]), X[:, :2])  # for the imports
        bnn = BayesianMLPRegressor(random_state=0)
        found[f"the {name}'s fit, s"] = unit = seconds(partial(bnn.fit, X, y))
        found[name] = seconds(partial(ask, bnn, X)) / unit
    return found


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in (processes, long_tables, answers):
        print("; ".join(f"{name} {value:.2f}" for name, value in part().items()), flush=True)
