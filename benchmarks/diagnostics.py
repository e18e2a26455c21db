"""Simulated studies of σ, LOO, partial dependence and the gain, for `make bench-coverage`.

A case is an `Answer`, or a plain figure whose mean and range are reported.
"""

import arviz as az
import numpy as np
import pandas as pd
import statsmodels.api as sm
from numpy.random import Generator
from scipy import special, stats

from bayesmlp import BayesianMLPClassifier, BayesianMLPRegressor
from benchmarks.situations import TAILS, Answer, Situation, _fit

NEW_ROWS = 1000


def _lines(X: np.ndarray) -> np.ndarray:
    return X[:, :2]


def _curves(X: np.ndarray) -> np.ndarray:
    return np.column_stack([np.sin(2 * X[:, 0]), X[:, 1] * X[:, 2]])


def sigma(rng: Generator) -> dict[str, Answer | float]:
    """The truth is 1. Least squares is told the terms."""
    found: dict[str, Answer | float] = {}
    for rows, columns, terms, weights in (
        (15, 3, _lines, [1, 0.2]),
        (100, 10, _lines, [1, 0.2]),
        (60, 50, _lines, [1, 0.2]),
        (120, 6, _curves, [1.5, 1]),
    ):
        X = rng.normal(size=(rows + NEW_ROWS, columns))
        mean = terms(X) @ weights
        y, new = mean + rng.normal(size=len(X)), slice(rows, None)
        model, told = (
            _fit(rng, X[:rows], y[:rows]),
            sm.OLS(y[:rows], sm.add_constant(terms(X[:rows]))).fit(),
        )
        draws, name = model.monitored_.posterior["sigma"].to_numpy(), f"{rows} × {columns}"
        classical = np.sqrt(told.ssr / stats.chi2.isf(TAILS, told.df_resid))
        found[f"σ at {name}"] = Answer(np.quantile(draws, TAILS), classical, 1.0)
        found[f"The mean of σ at {name}"] = draws.mean()
        theirs = told.get_prediction(sm.add_constant(terms(X[new])))
        for what, noise, truth in (("New rows", True, y), ("The mean", False, mean)):
            ours = model.predict_interval(X[new], noise=noise)
            found[f"{what} at {name}"] = Answer(ours, theirs.conf_int(noise, 0.1), truth[new])
    return found


def _left_out(rng: Generator, classes: bool) -> dict[str, Answer | float]:
    found: dict[str, Answer | float] = {}
    for rows, columns, slope in ((80, 15, 1.0 if classes else 0.5), (100, 30, 0.0)):
        X = rng.normal(size=(rows + NEW_ROWS, columns))
        truth = (
            stats.bernoulli(special.expit(slope * X[:, 0]))
            if classes
            else stats.norm(slope * X[:, 0])
        )
        y = truth.rvs(random_state=rng)
        true = truth.logpmf(y) if classes else truth.logpdf(y)
        kind = BayesianMLPClassifier if classes else BayesianMLPRegressor
        models = {
            "default": _fit(rng, X[:rows], y[:rows], kind),
            "linear": _fit(rng, X[:rows], y[:rows], kind, hidden_layer_sizes=()),
        }
        on_new = {
            name: rows * np.mean(model.log_predictive_density(X[rows:], y[rows:]) - true[rows:])
            for name, model in models.items()
        }
        loos = {name: az.loo(model.idata_, pointwise=True) for name, model in models.items()}
        name = f"{rows} × {columns}, {'two classes' if classes else 'numbers'}"
        error = loos["default"].elpd - true[:rows].sum() - on_new["default"]
        found[f"LOO less new rows, at {name}"] = error
        ranks = az.compare(loos, round_to="none")
        sure = abs(ranks["elpd_diff"].iloc[1]) > 2 * ranks["dse"].iloc[1]
        found[f"Sure of the worse model, at {name}"] = sure and ranks.index[0] == min(
            on_new, key=on_new.get
        )
        if not slope:
            gains = models["default"].importance()
            excluded = (gains["gain_lower"] > 0) | (gains["gain_upper"] < 0)
            found[f"Gains that exclude zero, at {name}"] = excluded.mean()
    return found


def loo_of_numbers(rng: Generator) -> dict[str, Answer | float]:
    """The LOO figure and the density of new rows are each taken from the true model's."""
    return _left_out(rng, classes=False)


def loo_of_classes(rng: Generator) -> dict[str, Answer | float]:
    return _left_out(rng, classes=True)


def two_outputs(rng: Generator) -> dict[str, Answer | float]:
    X, rows = rng.normal(size=(100 + NEW_ROWS, 4)), 100
    terms = sm.add_constant(np.column_stack([X[:, 0], np.sin(2 * X[:, 1])]))
    means = terms @ np.array([[0, 0], [1, 0.5], [0.5, 1]])
    Y = means + np.array([1 / 30, 1]) * rng.normal(size=means.shape)
    ours, found = _fit(rng, X[:rows], Y[:rows]).predict_interval(X[rows:]), {}
    for output, name in enumerate(("quiet", "loud")):
        told = sm.OLS(Y[:rows, output], terms[:rows]).fit().get_prediction(terms[rows:])
        found[f"The {name} one of two outputs"] = Answer(
            ours[:, output], told.conf_int(True, 0.1), Y[rows:, output]
        )
    return found


def dependence(rng: Generator) -> dict[str, Answer | float]:
    """Of a weak column, and of the noise column that looks strongest."""
    X = pd.DataFrame(rng.normal(size=(100, 10))).add_prefix("x")
    slopes = pd.Series([1, 0.2] + [0] * 8, X.columns)
    y = X @ slopes + rng.normal(size=len(X))
    model, told, found = _fit(rng, X, y), sm.OLS(y, sm.add_constant(X)).fit(), {}
    top = model._shuffled().index.drop(["x0", "x1"])[0]
    for column, name in (("x1", "a weak column"), (top, "the top noise column")):
        band = model.partial_dependence(column)
        points = pd.DataFrame([X.mean()] * len(band)).assign(**{column: band.index})
        theirs = told.get_prediction(sm.add_constant(points, has_constant="add")).conf_int(
            alpha=0.1
        )
        found[f"The partial dependence of {name}"] = Answer(
            band[["lower", "upper"]], theirs, points @ slopes
        )
    return found


SITUATIONS: dict[str, Situation] = {
    situation.__name__: situation
    for situation in (sigma, loo_of_numbers, loo_of_classes, two_outputs, dependence)
}
