"""Known signals in riboflavin's genes: does the default find them, and nothing else?"""

import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from numpy.random import Generator
from scipy import special, stats
from sklearn.linear_model import LassoCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bayesmlp import BayesianMLPClassifier, BayesianMLPRegressor
from bayesmlp.evaluation.datasets import load_dataset, split_rows
from bayesmlp.studies.jobs import fingerprint, run_jobs

type Figures = dict[str, float]

_SHORT = {"chains": 2, "draws": 200}


def _fit(rng: Generator, X, y, kind=BayesianMLPRegressor, **options):
    return kind(random_state=int(rng.integers(2**31)), n_jobs=1, **options).fit(X, y)


def _found(model, planted: list[str]) -> Figures:
    likely = model._shuffled().query("inclusion > 0.5").index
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


def _beside_the_lasso(rng: Generator, rows: int, weights: np.ndarray) -> Figures:
    """300 independent columns, of which the first have these weights. The noise's variance is 1."""
    X = pd.DataFrame(rng.normal(size=(rows + 500, 300))).add_prefix("x")
    y = X.iloc[:, : len(weights)] @ weights + rng.normal(size=len(X))
    model, lasso = _fit(rng, X[:rows], y[:rows]), LassoCV().fit(X[:rows], y[:rows])
    errors = {
        f"MSE of {name}": np.mean((each.predict(X[rows:]) - y[rows:]) ** 2)
        for name, each in {"the default": model, "the lasso": lasso}.items()
    }
    sigma = float(model.monitored_.posterior["sigma"].mean())
    return errors | {"sigma": sigma} | _found(model, X.columns[: len(weights)].tolist())


def many_signals(rng: Generator, X: pd.DataFrame, y: pd.Series) -> Figures:
    return _beside_the_lasso(rng, 150, rng.choice([-1, 1], 15) * rng.uniform(0.5, 1.2, 15))


def dominant_column(rng: Generator, X: pd.DataFrame, y: pd.Series) -> Figures:
    return _beside_the_lasso(rng, 70, np.array([100, 1.5, 1.5]))


def two_classes(rng: Generator, X: pd.DataFrame, y: pd.Series) -> Figures:
    """One gene, whose log odds ratio is 3 a standard deviation."""
    planted = str(rng.choice(X.columns))
    y = 3 * stats.zscore(X[planted].to_numpy()) + rng.logistic(size=len(X)) > 0
    return _found(_fit(rng, X, y, BayesianMLPClassifier), [planted])


def shuffled(rng: Generator, X: pd.DataFrame, y: pd.Series) -> Figures:
    model = _fit(rng, X, rng.permutation(y))
    return {
        "fits with a gene over 0.5": model._shuffled()["inclusion"].max() > 0.5,
        "fits with a signal": not model.signals().empty,
        "converged": model.convergence_.converged,
    }


def _effect(model, truth: float, column: str = "treated", values=None) -> Figures:
    mean, lower, upper, _ = model.effect(column, values).iloc[0]
    return {"bias": mean - truth, "covered": lower < truth < upper, "width": upper - lower}


def _told(y, truth: float, *columns, errors: str = "nonrobust") -> Figures:
    """Least squares on just the columns that matter, of which the first is asked about."""
    design = sm.add_constant(np.column_stack(columns))
    fit = sm.OLS(np.asarray(y), design, missing="drop").fit(cov_type=errors, use_t=True)
    lower, upper = fit.conf_int(0.1)[1]
    return {"classical covered": lower < truth < upper, "classical width": upper - lower}


def treatment(rng: Generator, X: pd.DataFrame, y: pd.Series) -> Figures:
    """A coin's toss adds 2, beside an age that adds 0.1 a year."""
    X = X.assign(treated=rng.integers(0, 2, len(X)), age=rng.normal(60, 10, len(X)))
    y = y + 2 * X["treated"] + 0.1 * X["age"]
    return _effect(_fit(rng, X, y), 2) | _told(y, 2, X["treated"], X["age"])


def uneven_noise(rng: Generator, X: pd.DataFrame, y: pd.Series) -> Figures:
    """The same, but a quarter are treated, and they get further noise with an sd of 1.5."""
    X = X.assign(treated=rng.binomial(1, 0.25, len(X)), age=rng.normal(60, 10, len(X)))
    y = y + X["treated"] * rng.normal(2, 1.5, len(X)) + 0.1 * X["age"]
    told = _told(y, 2, X["treated"], X["age"], errors="HC3")
    return _effect(_fit(rng, X, y, **_SHORT), 2) | told


def gaps(rng: Generator, X: pd.DataFrame, y: pd.Series) -> Figures:
    """The old are treated more often, and a quarter of the ages are missing."""
    age = rng.normal(60, 10, len(X))
    X = X.assign(treated=rng.binomial(1, special.expit((age - 60) / 7)))
    X["age"], y = np.where(rng.random(len(X)) < 0.25, np.nan, age), y + X["treated"] + 0.1 * age
    return _effect(_fit(rng, X, y, **_SHORT), 1) | _told(y, 1, X["treated"], X["age"])


def repeated_measures(rng: Generator, X: pd.DataFrame, y: pd.Series) -> Figures:
    """Half of 24 patients are treated. Each gives three rows, whose genes differ a little."""
    patients, gene = np.arange(72) // 3, str(rng.choice(X.columns))
    rows = X.iloc[rng.choice(len(X), 24, replace=False)[patients]].reset_index(drop=True)
    rows = rows + 0.3 * X.std().to_numpy() * rng.normal(size=rows.shape)
    rows = rows.assign(treated=patients % 2, patient=patients.astype(str))
    y = rows["treated"] + 0.7 * stats.zscore(rows[gene])
    y += 0.8 * rng.normal(size=24)[patients] + 0.4 * rng.normal(size=72)
    means = rows[["treated", gene]].groupby(patients).mean()
    model = _fit(rng, rows, y, random_effects="patient", **_SHORT)
    return _effect(model, 1) | _told(y.groupby(patients).mean(), 1, means)


def weak_gene(rng: Generator, X: pd.DataFrame, y: pd.Series) -> Figures:
    """A gene that adds 0.25 a standard deviation, beside three strong ones."""
    planted = rng.choice(X.columns, 4, replace=False).tolist()
    Z, asked = stats.zscore(X[planted].to_numpy()), X[planted[0]]
    y = Z @ [0.25, 1, -0.8, 0.7] + 0.5 * rng.normal(size=len(X))
    values = asked.mean() + asked.std(ddof=0) * np.array([-0.5, 0.5])
    return _effect(_fit(rng, X, y, **_SHORT), 0.25, planted[0], values) | _told(y, 0.25, Z)


def repeat(job: tuple[Callable[..., Figures], int]) -> Figures:
    study, number = job
    warnings.simplefilter("ignore")
    rng = np.random.default_rng([number, *study.__name__.encode()])
    return {name: float(value) for name, value in study(rng, *load_dataset("riboflavin")).items()}


STUDIES = {
    study.__name__: study
    for study in (
        *(three_genes, two_classes, shuffled, many_signals, dominant_column),
        *(treatment, uneven_noise, gaps, repeated_measures, weak_gene),
    )
}


def run(studies: list[str], repeats: int, checkpoint: Path) -> None:
    """Print the means over the repeats of each study, with their standard errors."""
    for study in (STUDIES[name] for name in studies):
        jobs = [(fingerprint(study.__name__, number), (study, number)) for number in range(repeats)]
        found = pd.DataFrame(run_jobs(repeat, jobs, n_jobs=-1, checkpoint=checkpoint))
        print(f"{study.__name__}, {repeats} repeats", flush=True)
        print(found.agg(["mean", "sem"]).T.round(3).to_string(), flush=True)
