"""Groups whose levels and effects differ, beside the classical estimates by moments."""

from functools import partial

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import stats
from scipy.special import expit, logit
from statsmodels.stats.meta_analysis import combine_effects, effectsize_2proportions

from bayesmlp import BayesianMLPClassifier
from benchmarks.situations import TAILS, Answer, Situation, _effect, _fit


def trials_that_differ(rng: Generator, spread: float = 0.5) -> dict[str, Answer]:
    """Thirteen trials, with a row for each arm. `spread` is the sd of their log odds ratios.

    The classical model is Paule and Mandel's meta-analysis, with Hartung and Knapp's interval.
    """
    trial, treated = np.divmod(np.arange(26), 2)
    sizes = np.round(np.exp(rng.uniform(5.5, 8.5, 13))).astype(int)[trial]
    levels, effects = rng.normal(-3, 0.8, 13)[trial], rng.normal(-0.7, spread, 13)[trial]
    X = pd.DataFrame({"trial": trial, "treated": treated, "size": sizes})
    y = rng.binomial(sizes, expit(levels + effects * (treated - 0.5)))
    model = _fit(rng, X, y, likelihood="binomial", trials="size", random_effects="trial")
    arms = y[1::2], sizes[1::2], y[::2], sizes[::2]
    pooled = combine_effects(*effectsize_2proportions(*arms, "or", zero_correction=0.5))
    classical = pooled.conf_int(0.1, use_t=True)[3]
    risks = [np.average(expit(levels - 0.7 * arm), weights=sizes) for arm in (0.5, -0.5)]
    name = "Trials that differ" if spread else "Trials that agree"
    return {
        f"{name}: effect": Answer(
            np.log(_effect(model, "treated", scale="odds_ratio")),
            classical,
            logit(risks[0]) - logit(risks[1]),
        ),
        f"{name}: coefficients": Answer(_ends(model.coefficients(), "treated"), classical, -0.7),
    }


def _ends(table: pd.DataFrame, row: str) -> np.ndarray:
    return table.loc[row, ["lower", "upper"]].to_numpy()


def _sd_interval(variance: float, degrees: float) -> np.ndarray:
    return np.sqrt(variance * degrees / stats.chi2.isf(TAILS, degrees))


def _between(estimates: np.ndarray, error: float) -> np.ndarray:
    """The interval of the sd of some groups' true values, given the variance of their errors."""
    total = _sd_interval(estimates.var(ddof=1), len(estimates) - 1)
    return np.sqrt(np.maximum(total**2 - error, 0))


def groups_alone(rng: Generator) -> dict[str, Answer]:
    """Twelve groups of four, and no feature."""
    values = 50 + 7 * rng.normal(size=(12, 1)) + 5 * rng.normal(size=(12, 4))
    X = pd.DataFrame({"batch": np.repeat(np.arange(12), 4)})
    model = _fit(rng, X, values.ravel(), random_effects="batch")
    ours, means = model.variance_components(), values.mean(axis=1)
    noise = values.var(axis=1, ddof=1).mean()
    pooled = stats.t.interval(0.9, 11, means.mean(), stats.sem(means))
    return {
        "Groups alone: their sd": Answer(_ends(ours, "batch"), _between(means, noise / 4), 7),
        "Groups alone: the noise": Answer(_ends(ours, "noise"), _sd_interval(noise, 36), 5),
        "Groups alone: their mean": Answer(_ends(model.coefficients(), "pooled mean"), pooled, 50),
    }


def growth_curves(rng: Generator) -> dict[str, Answer]:
    """Twenty patients over eight weeks. Level and slope are independent in the first week."""
    weeks = np.arange(8)
    starts, slopes = 2 * rng.normal(size=(20, 1)), rng.normal(0.8, 0.5, (20, 1))
    values = starts + slopes * weeks + rng.normal(size=(20, 8))
    X = pd.DataFrame({"patient": np.repeat(np.arange(20), 8), "week": np.tile(weeks, 20)})
    ours = _fit(rng, X, values.ravel(), random_effects="patient").variance_components()
    (levels, trends), (squares, *_) = np.polynomial.polynomial.polyfit(
        weeks - 3.5, values.T, 1, full=True
    )
    noise = squares.sum() / 120
    return {
        "Growth curves: the sd of levels": Answer(
            _ends(ours, "patient"), _between(levels, noise / 8), np.hypot(2, 0.5 * 3.5)
        ),
        "Growth curves: the sd of slopes": Answer(
            _ends(ours, "week by patient"), _between(trends, noise / 42), 0.5
        ),
        "Growth curves: the noise": Answer(_ends(ours, "noise"), _sd_interval(noise, 120), 1),
    }


def clustered_classes(rng: Generator) -> dict[str, Answer]:
    """Thirty clinics of twelve. There is no classical interval by moments."""
    X = pd.DataFrame({"clinic": np.repeat(np.arange(30), 12), "a": rng.normal(size=360)})
    y = rng.binomial(1, expit(0.7 * X.a + rng.normal(size=30)[X.clinic]))
    ours = _fit(rng, X, y, BayesianMLPClassifier, random_effects="clinic").variance_components()
    return {"Two classes: the sd of groups": Answer(_ends(ours, "clinic"), [np.nan, np.nan], 1)}


SITUATIONS: dict[str, Situation] = {
    **{each.__name__: each for each in (trials_that_differ, groups_alone, growth_curves)},
    "clustered_classes": clustered_classes,
    "trials_that_agree": partial(trials_that_differ, spread=0),
}
