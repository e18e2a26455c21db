"""The peers of the deep network. Each gets standardised columns and targets, and one thread."""

import os
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats
from sklearn.preprocessing import StandardScaler

from benchmarks.tables import peer


class Split(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray
    classes: bool
    seed: int


class Forecast(NamedTuple):
    """A fit's CPU seconds, and for each test row its mean or its class probabilities.

    A number also has its log density and its 90% interval.
    """

    seconds: float
    mean: np.ndarray
    log_density: np.ndarray | None = None
    interval: np.ndarray | None = None


def standardised(model: Callable[[Split], Forecast], rows: Split) -> Forecast:
    scaler = StandardScaler().fit(rows.X)
    rows = rows._replace(X=scaler.transform(rows.X), X_test=scaler.transform(rows.X_test))
    if rows.classes:
        return model(rows)
    mean, sd = rows.y.mean(), rows.y.std()
    found = model(rows._replace(y=(rows.y - mean) / sd, y_test=(rows.y_test - mean) / sd))
    density = found.log_density - np.log(sd)
    return Forecast(found.seconds, mean + sd * found.mean, density, mean + sd * found.interval)


def with_held_out_noise(make: Callable[[Split], Any], rows: Split) -> Forecast:
    """A model of the mean gets a Student-t, fitted to a second fit's errors on a fifth of the rows.

    That second fit is not timed.
    """
    held = len(rows.y) // 5
    second = make(rows).fit(rows.X[held:], rows.y[held:])
    began = time.process_time()
    model = make(rows).fit(rows.X, rows.y)
    seconds = time.process_time() - began
    if rows.classes:
        return Forecast(seconds, model.predict_proba(rows.X_test))
    noise = stats.t(*stats.t.fit(rows.y[:held] - second.predict(rows.X[:held]), floc=0))
    mean = model.predict(rows.X_test)
    interval = mean[:, None] + noise.interval(0.9)
    return Forecast(seconds, mean, noise.logpdf(rows.y_test - mean), interval)


def catboost(rows: Split) -> object:
    return peer("catboost", rows.classes)


def realmlp(rows: Split) -> object:
    """With its tuned defaults. Classes stop early on the log loss, by which they are scored."""
    from pytabkit import RealMLP_TD_Classifier, RealMLP_TD_Regressor

    options = {"device": "cpu", "n_threads": 1, "random_state": rows.seed}
    if rows.classes:
        return RealMLP_TD_Classifier(val_metric_name="cross_entropy", use_ls=False, **options)
    return RealMLP_TD_Regressor(**options)


def bde(rows: Split) -> Forecast:
    """Eight networks of 4 × 16 units. Compiling counts.

    A network whose chain diverged, so that it fits the training rows worse than their mean does,
    is left out.
    """
    os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
    from bde import BdeClassifier, BdeRegressor

    model = (BdeClassifier if rows.classes else BdeRegressor)(
        n_members=8,
        hidden_layers=[16] * 4,
        epochs=1000,
        patience=20,
        warmup_steps=5000,
        n_samples=2000,
        n_thinning=10,
        seed=rows.seed,
    )
    began = time.process_time()
    model.fit(rows.X, rows.y)
    seconds = time.process_time() - began
    members = np.asarray(model.predict(rows.X_test, raw=True), dtype=float)
    if rows.classes:
        return Forecast(seconds, special.softmax(members, axis=-1).mean(axis=(0, 1)))
    fitted = np.asarray(model.predict(rows.X[:200], raw=True), dtype=float)[..., 0]
    is_sound = np.mean((fitted - rows.y[:200]) ** 2, axis=(1, 2)) < 1
    draws = np.concatenate(members[is_sound] if is_sound.any() else members)
    means, sds = draws[..., 0], np.logaddexp(0, draws[..., 1]) + 1e-6
    density = special.logsumexp(stats.norm.logpdf(rows.y_test, means, sds), axis=0, b=1 / len(sds))
    simulated = np.random.default_rng(0).normal(means, sds, (4, *means.shape))
    interval = np.quantile(simulated, [0.05, 0.95], axis=(0, 1)).T
    return Forecast(seconds, means.mean(axis=0), density, interval)


PEERS: dict[str, Callable[[Split], Forecast]] = {
    "catboost": partial(standardised, partial(with_held_out_noise, catboost)),
    "bde": partial(standardised, bde),
    "realmlp": partial(standardised, partial(with_held_out_noise, realmlp)),
}
