"""Known signals in riboflavin's genes: does the default find them, and nothing else?"""

import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import stats
from sklearn.linear_model import LassoCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bayesmlp import BayesianMLPClassifier, BayesianMLPRegressor
from bayesmlp.evaluation.datasets import load_dataset, split_rows
from bayesmlp.studies.jobs import fingerprint, run_jobs

type Figures = dict[str, float]


def _fit(rng: Generator, X, y, kind=BayesianMLPRegressor):
    return kind(random_state=int(rng.integers(2**31)), n_jobs=1).fit(X, y)


def _found(model, planted: list[str]) -> Figures:
    likely = model.importance().query("inclusion > 0.5").index
    signals = model.signals().reset_index()
    sets = signals["column"].isin(planted).groupby(signals["signal"]).agg(["any", "size"])
    return {
        "planted genes over 0.5": np.isin(planted, likely).mean(),
        "other genes over 0.5": len(likely.difference(planted)),
        "planted genes in a 90% set": np.isin(planted, signals["column"]).mean(),
        "sets": len(sets),
        "sets with no planted gene": (~sets["any"]).sum(),
        "sets of over 100 genes": (sets["size"] > 100).sum(),
        "sets of one gene": (sets["size"] == 1).sum(),
        "converged": model.convergence_.converged,
    }


def three_genes(rng: Generator, X: pd.DataFrame, y: pd.Series) -> Figures:
    """Their weights are 1, −0.8 and 0.7 a standard deviation, and the noise's variance is 0.25."""
    planted = rng.choice(X.columns, 3, replace=False).tolist()
    y = stats.zscore(X[planted].to_numpy()) @ [1, -0.8, 0.7] + 0.5 * rng.normal(size=len(X))
    train, test = split_rows("riboflavin", len(y), int(rng.integers(20)))
    model = _fit(rng, X.iloc[train], y[train])
    lasso = make_pipeline(StandardScaler(), LassoCV()).fit(X.iloc[train], y[train])
    errors = {
        f"MSE of {name}": np.mean((each.predict(X.iloc[test]) - y[test]) ** 2)
        for name, each in {"the default": model, "the lasso": lasso}.items()
    }
    return errors | _found(model, planted)


def two_classes(rng: Generator, X: pd.DataFrame, y: pd.Series) -> Figures:
    """One gene, whose log odds ratio is 3 a standard deviation."""
    planted = str(rng.choice(X.columns))
    y = 3 * stats.zscore(X[planted].to_numpy()) + rng.logistic(size=len(X)) > 0
    return _found(_fit(rng, X, y, BayesianMLPClassifier), [planted])


def shuffled(rng: Generator, X: pd.DataFrame, y: pd.Series) -> Figures:
    model = _fit(rng, X, rng.permutation(y))
    return {
        "fits with a gene over 0.5": model.importance()["inclusion"].max() > 0.5,
        "fits with a signal": not model.signals().empty,
        "converged": model.convergence_.converged,
    }


def _effect(rng: Generator, X: pd.DataFrame, y: pd.Series) -> Figures:
    model = _fit(rng, X, y + 2 * X["treated"] + 0.1 * X["age"])
    mean, lower, upper, _ = model.effect("treated").iloc[0]
    return {"effect": mean, "covered": lower < 2 < upper, "width": upper - lower}


def treatment(rng: Generator, X: pd.DataFrame, y: pd.Series) -> Figures:
    """A coin's toss adds 2, beside an age that adds 0.1 a year."""
    X = X.assign(treated=rng.integers(0, 2, len(X)), age=rng.normal(60, 10, len(X)))
    return _effect(rng, X, y)


def uneven_noise(rng: Generator, X: pd.DataFrame, y: pd.Series) -> Figures:
    """The same, but a quarter are treated, and they get further noise with an sd of 1.5."""
    X = X.assign(treated=rng.binomial(1, 0.25, len(X)), age=rng.normal(60, 10, len(X)))
    return _effect(rng, X, y + 1.5 * X["treated"] * rng.normal(size=len(X)))


def repeat(job: tuple[Callable[..., Figures], int]) -> Figures:
    study, number = job
    warnings.simplefilter("ignore")
    rng = np.random.default_rng([number, *study.__name__.encode()])
    return {name: float(value) for name, value in study(rng, *load_dataset("riboflavin")).items()}


def run(repeats: int, checkpoint: Path) -> None:
    """Print the means over the repeats of each study, with their standard errors."""
    for study in (three_genes, two_classes, shuffled, treatment, uneven_noise):
        jobs = [(fingerprint(study.__name__, number), (study, number)) for number in range(repeats)]
        found = pd.DataFrame(run_jobs(repeat, jobs, n_jobs=-1, checkpoint=checkpoint))
        print(f"{study.__name__}, {repeats} repeats", flush=True)
        print(found.agg(["mean", "sem"]).T.round(3).to_string(), flush=True)
