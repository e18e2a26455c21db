"""Overheads, memory and growth. Each function returns its figures, and runs in a fresh process."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pymc as pm
from numba import njit
from sklearn.datasets import make_friedman1
from sklearn.linear_model import LassoCV

from bayesmlp import BayesianMLPRegressor
from bayesmlp.evaluation.datasets import load_dataset, split_rows
from bayesmlp.inference import Hamiltonian, JointMetropolis, RandomWalk
from bayesmlp.inference.backend.calling import evaluate
from bayesmlp.inference.backend.standing import declare
from bayesmlp.inference.loop import compiled_loop
from bayesmlp.inference.proposals.normals import standard_normals
from bayesmlp.models import regression_model
from benchmarks.peers import OPTIONS, problem

ONE_DRAW = {"chains": 1, "draws": 1, "tune": 0, "thin": 1, "n_jobs": 1}


def timed(call: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    began = clock()
    call()
    return clock() - began


def peak_gb() -> float:
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1e6


def split(name: str, number: int) -> tuple:
    X, y = load_dataset(name)
    train, test = split_rows(name, len(y), number)
    return X.to_numpy()[train], y.to_numpy()[train], X.to_numpy()[test], y.to_numpy()[test]


def _bare(data, q, repeats, noise, rng):
    point, total = q.copy(), 0.0
    for _ in range(repeats):
        if noise:
            point = standard_normals(len(q), rng)
            for i in range(len(q)):
                point[i] = q[i] + noise * point[i]
        total += evaluate(data, point)[0]
    return total


def microseconds_a_step(model: pm.Model, step: JointMetropolis, draws: int) -> float:
    """For one proposal or leapfrog step under pm.sample, after warm-up."""
    clock = []
    stats = pm.sample(
        **{"draws": draws, "tune": draws // 2, "chains": 1, "random_seed": 0, "quiet": True},
        **{"step": step, "model": model, "compute_convergence_checks": False},
        callback=lambda **_: clock.append(time.process_time()),
    ).sample_stats
    # Each kept step evaluates its start again. That is overhead, not a step.
    return 1e6 * (clock[-1] - clock[-1 - draws]) / float((stats["evaluations"] - 1).sum())


def overhead() -> dict:
    model, found = problem("riboflavin, reduced")[0].sampled.model, {}
    compiled_loop(RandomWalk.kernel)  # which tells Numba of the callees
    bare, rng = njit(_bare, fastmath={"contract", "reassoc"}), np.random.default_rng(0)
    for name, proposal, thin, noise in [
        ("proposal", RandomWalk(), 200, 0.01),
        ("gradient step", Hamiltonian(), 3, 0.0),
    ]:
        step = JointMetropolis(proposal=proposal, thin=thin, model=model)
        q = 0.5 * rng.normal(size=len(step.tuning.scales))
        loop = partial(bare, step.density.data, q, 50_000, noise, rng)
        pairs = [
            (microseconds_a_step(model, step, 400), timed(loop, time.process_time) * 20)
            for _ in range(5)
        ]
        found[f"{name}, µs under pm.sample"], found[f"{name}, µs bare"] = np.median(pairs, axis=0)
        found[f"{name}, ratio"] = np.median([ours / alone for ours, alone in pairs])
    return found


def predicting() -> dict:
    X, y = make_friedman1(100_300, 10, noise=1.0, random_state=0)
    bnn = BayesianMLPRegressor(random_state=0)
    bnn.fit(X[:300], y[:300] - y.mean())
    few, many = (
        timed(lambda rows=rows: (bnn.predict(rows), bnn.predict_interval(rows)))
        for rows in (X[-10_000:], X[-100_000:])
    )
    return {"10,000 rows, s": few, "100,000 rows, s": many, "ratio": many / few, "GB": peak_gb()}


def more_rows() -> dict:
    costs = {}
    for rows in (1000, 10_000, 100_000):
        X, y = make_friedman1(rows, 10, noise=1.0, random_state=0)
        model = regression_model(X, (y - y.mean()) / y.std(), **OPTIONS)
        declare(model, shipped=True)
        step = JointMetropolis(proposal=Hamiltonian(1e-5, max_steps=30), model=model)
        costs[f"{rows:,} rows, µs a step"] = microseconds_a_step(model, step, 4_000_000 // rows)
    few, some, many = costs.values()
    return costs | {"first ratio": some / few, "second ratio": many / some}


def more_columns() -> dict:
    """The paper's fits of riboflavin, and of the same rows rotated into ten times the columns."""
    X, y, *_ = split("riboflavin", 0)
    rng = np.random.default_rng(0)
    left, values, _ = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    wider = left * values @ np.linalg.qr(rng.normal(size=(10 * X.shape[1], len(X))))[0].T
    bnn = BayesianMLPRegressor(sampler="metropolis", draws=300, thin=1500, n_jobs=1, random_state=0)
    BayesianMLPRegressor(**ONE_DRAW).fit(X, y)
    narrow, wide = (timed(partial(bnn.fit, table, y)) for table in (X, wider))
    return {"4,088 columns, s": narrow, "40,880 columns, s": wide, "ratio": wide / narrow}


def more_proposals() -> dict:
    X, y, *_ = split("riboflavin", 0)
    found = {}
    for thin in (50, 500):
        BayesianMLPRegressor(
            sampler="metropolis", draws=250, thin=thin, n_jobs=1, random_state=0
        ).fit(X, y)
        found[f"GB after thin={thin}"] = peak_gb()
    return found


def default_riboflavin() -> dict:
    """CPU time on each split, over that of scikit-learn's lasso with its own cross-validation."""
    BayesianMLPRegressor(tune=1, draws=1, n_jobs=1).fit(*split("riboflavin", 0)[:2])  # imports
    found = []
    for number in range(20):
        X, y, *_ = split("riboflavin", number)
        fits = BayesianMLPRegressor(n_jobs=1, random_state=number), LassoCV()
        seconds = [timed(partial(each.fit, X, y), time.process_time) for each in fits]
        found.append([*seconds, fits[0].convergence_.converged])
    ours, lasso, converged = np.transpose(found)
    ratios = {"over LassoCV": np.median(ours / lasso), "at most": np.max(ours / lasso)}
    return {"s": ours.mean(), **ratios, "converged": converged.mean()}


def very_wide() -> dict:
    """200 rows by 50,000 columns, of which three matter. The time is that of all cores."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 50_000))
    y = X[:, :3] @ [1, -0.8, 0.6] + 0.5 * rng.normal(size=200)
    bnn = BayesianMLPRegressor(random_state=0)
    found = {"s": timed(partial(bnn.fit, X, y), time.process_time), "GB": peak_gb()}
    return found | {"converged": bnn.convergence_.converged, "signals": len(bnn.signals())}


def tall() -> dict:
    X, y = make_friedman1(110_000, 20, noise=1.0, random_state=0)
    bnn = BayesianMLPRegressor(random_state=0)
    seconds = timed(partial(bnn.fit, X[10_000:], y[10_000:]))
    X, y = X[:10_000], y[:10_000]
    lower, upper = bnn.predict_interval(X).T
    return {
        "wall s": seconds,
        "GB": peak_gb(),
        "RMSE, noise sd 1": np.sqrt(np.mean((bnn.predict(X) - y) ** 2)),
        "coverage": np.mean((lower < y) & (y < upper)),
    }
