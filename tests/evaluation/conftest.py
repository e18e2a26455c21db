"""Made-up results of a fit, as the plain data that the plots and the report take."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import special, stats

from bayesmlp.evaluation.report.classification import ClassificationParts
from bayesmlp.evaluation.report.findings import Findings, PredictedRows
from bayesmlp.evaluation.report.regression import RegressionParts

SAMPLING = SimpleNamespace(
    sampler="metropolis",
    converged=True,
    approximate=False,
    chains=4,
    draws=200,
    thin=50,
    acceptance=0.31,
    divergences=0,
    max_rhat=1.004,
    min_ess=612.4,
    verdict="The chains converged.",
    advice=[],
)


def chains(rng, chains, draws):
    noise = rng.normal(size=(chains, draws + 1, 6))
    values = noise[:, 1:] + 0.6 * noise[:, :-1]
    posterior = xr.Dataset(
        {
            "prediction": (("chain", "draw", "point"), values[..., 1:]),
            "sigma": (("chain", "draw"), 0.5 + 0.05 * values[..., 0]),
        },
        {"chain": range(chains), "draw": range(draws), "point": [f"row {i}" for i in range(5)]},
    )
    return xr.DataTree.from_dict({"posterior": posterior})


def stacked(frames):
    return pd.concat(frames, axis=1) if len(frames) > 1 else next(iter(frames.values()))


def made_up(*, targets=("yield",), classes=None, columns=("dose", "site"), shape=(4, 200), bias=0):
    rng = np.random.default_rng(0)
    outputs = targets if classes is None else classes

    def predictions(n, bias=0):
        mean = rng.normal(size=(n, len(outputs)))
        if classes is not None:
            proba = special.softmax(2 * mean, axis=1)
            codes = [rng.choice(len(classes), p=row) for row in proba]
            return PredictedRows(pd.DataFrame({targets[0]: np.array(classes)[codes]}), proba)
        y = rng.normal(mean + bias, 0.5)
        interval = np.stack(stats.norm.interval(0.9, mean, 0.5), axis=-1)
        density = stats.norm.logpdf(y, mean, 0.5).sum(axis=1)
        return PredictedRows(pd.DataFrame(y, columns=targets), mean, interval, density)

    def simulated(sd):
        if classes is not None:
            return xr.DataArray(rng.choice(classes, (1, 50, 80)), dims=("chain", "draw", "row"))
        values = rng.normal(training.mean, sd, (1, 50, 80, len(targets)))
        draws = xr.DataArray(values, dims=("chain", "draw", "row", "output"))
        return draws if len(targets) > 1 else draws.isel(output=0)

    def band(index):
        def one():
            mean = np.sort(rng.uniform(0.2, 0.8, len(index)))
            return pd.DataFrame({"mean": mean, "lower": mean - 0.1, "upper": mean + 0.1}, index)

        return stacked({output: one() for output in outputs})

    training, model = predictions(80), rng.exponential(0.1, 40)
    parts = pd.DataFrame({"total": 0.25 + model, "noise": 0.25, "model": model})
    return Findings(
        parts=RegressionParts() if classes is None else ClassificationParts(np.array(classes)),
        kind="Bayesian neural network",
        notes=[f"80 rows and 2 columns: {', '.join(columns)}."],
        formulas=["θ ~ Normal(0, 1)", f"{targets[0]} ~ Normal(f(x), σ²)"],
        sampling=SAMPLING,
        monitored=chains(rng, *shape),
        training=training,
        held_out=predictions(40, bias),
        posterior_predictive=simulated(0.5),
        prior_predictive=simulated(4),
        importance=pd.DataFrame(
            {"mean": [1, 0.3], "lower": [0.8, 0.1], "upper": [1.3, 0.5], "prior": 0.4}, columns
        ),
        partial_dependence=[
            band(pd.Index(np.linspace(0, 5, 10), name=columns[0])),
            band(pd.Index(["north", "$south$", "<b>west"], name=columns[1])),
        ],
        uncertainty=stacked(dict.fromkeys(targets, parts)),
    )


@pytest.fixture(scope="session")
def make_fit():
    return made_up
