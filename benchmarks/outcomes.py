"""Simulated outcomes with limits, extra zeros or extra spread, beside the true model's fit.

That fit is by maximum likelihood, and its intervals come from Normal draws around the maximum.
Most situations come in two forms: with the complication, and without it.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
from numpy.random import Generator
from scipy import optimize, stats
from scipy.special import expit, logit, roots_hermitenorm
from statsmodels.tools.numdiff import approx_hess

from bayesmlp import BayesianMLPClassifier
from benchmarks.situations import ROWS, TAILS, Answer, Situation, _effect, _fit

NEW_ROWS, DRAWS = 200, 1000
_Z, _WEIGHTS = roots_hermitenorm(20)


def trial(rng: Generator, rows: int = ROWS) -> pd.DataFrame:
    """Three measurements, of which two matter, and a randomised treatment."""
    X = pd.DataFrame(rng.normal(size=(rows, 3)), columns=list("abc"))
    return X.assign(treated=rng.integers(0, 2, rows))


def line(theta: np.ndarray, X: pd.DataFrame) -> np.ndarray:
    """The linear predictor, from the first four parameters: (..., rows)."""
    return theta[..., :4] @ np.array([np.ones(len(X)), X.a, X.b, X.treated])


def likeliest(log_likelihood: Callable, start: np.ndarray, rng: Generator) -> np.ndarray:
    """Draws around the maximum."""
    best = optimize.minimize(lambda theta: -log_likelihood(theta).sum(), start).x
    curvature = -approx_hess(best, lambda theta: log_likelihood(theta).sum())
    return rng.multivariate_normal(best, np.linalg.pinv(curvature), DRAWS)


def tobit(theta: np.ndarray, X: pd.DataFrame, y: np.ndarray, below: np.ndarray) -> np.ndarray:
    latent = stats.norm(line(theta, X), np.exp(theta[4]))
    return np.where(below, latent.logcdf(y), latent.logpdf(y))


def _answers(
    name: str,
    model,
    X: pd.DataFrame,
    new: pd.DataFrame,
    thetas: tuple[np.ndarray, np.ndarray],
    mean: Callable,
    simulate: Callable,
    scale: str = "difference",
) -> dict[str, Answer]:
    """The treatment's effect and new rows' values, from the true parameters and from draws."""
    truth, draws = thetas

    def effect(theta: np.ndarray) -> np.ndarray:
        treated, untreated = (mean(theta, X.assign(treated=t)).mean(axis=-1) for t in (1, 0))
        return treated / untreated if scale == "ratio" else treated - untreated

    predicted = np.quantile(simulate(draws, new), TAILS, axis=0, method="inverted_cdf").T
    return {
        f"{name}: an effect": Answer(
            _effect(model, "treated", scale=scale), np.quantile(effect(draws), TAILS), effect(truth)
        ),
        f"{name}: new rows": Answer(model.predict_interval(new), predicted, simulate(truth, new)),
    }


def _latent(rng: Generator, theta: np.ndarray, X: pd.DataFrame) -> np.ndarray:
    return rng.normal(line(theta, X), np.exp(theta[..., 4:5]))


def detection_limits(rng: Generator) -> dict[str, Answer]:
    X, truth = trial(rng), np.array([0, 1, 0.5, 0.6, 0])
    values, limits = _latent(rng, truth, X), rng.choice([-0.5, 0.3], ROWS)
    below, y = values < limits, np.maximum(values, limits)
    model = _fit(rng, X, [f"<{v}" if low else v for v, low in zip(y, below, strict=True)])
    draws = likeliest(partial(tobit, X=X, y=y, below=below), truth, rng)
    new = trial(rng, NEW_ROWS)
    return _answers("Detection limits", model, X, new, (truth, draws), line, partial(_latent, rng))


def pile(rng: Generator) -> dict[str, Answer]:
    def simulate(theta: np.ndarray, X: pd.DataFrame) -> np.ndarray:
        return np.maximum(_latent(rng, theta, X), 0)

    def mean(theta: np.ndarray, X: pd.DataFrame) -> np.ndarray:
        sd = np.exp(theta[..., 4:5])
        z = line(theta, X) / sd
        return sd * (z * stats.norm.cdf(z) + stats.norm.pdf(z))

    X, truth = trial(rng), np.array([-0.3, 1, 0.5, 0.6, 0])
    y = simulate(truth, X)
    draws = likeliest(partial(tobit, X=X, y=y, below=y == 0), truth, rng)
    new = trial(rng, NEW_ROWS)
    return _answers("A pile at zero", _fit(rng, X, y), X, new, (truth, draws), mean, simulate)


def percentages(rng: Generator) -> dict[str, Answer]:
    def simulate(theta: np.ndarray, X: pd.DataFrame) -> np.ndarray:
        return 100 * expit(_latent(rng, theta, X))

    def mean(theta: np.ndarray, X: pd.DataFrame) -> np.ndarray:
        latent = line(theta, X)[..., None] + np.exp(theta[..., 4:5, None]) * _Z
        return 100 * expit(latent) @ _WEIGHTS / _WEIGHTS.sum()

    X, truth = trial(rng), np.array([0.5, 1.5, 0.7, 0.6, 0])
    y = simulate(truth, X)
    draws = likeliest(partial(tobit, X=X, y=logit(y / 100), below=False), truth, rng)
    new = trial(rng, NEW_ROWS)
    return _answers("Percentages", _fit(rng, X, y), X, new, (truth, draws), mean, simulate)


def extra_zeros(rng: Generator, follow: bool = True) -> dict[str, Answer]:
    """The treatment raises the share of zeros from 10% to 60%, or it stays at 30%."""

    def share(theta: np.ndarray, X: pd.DataFrame) -> np.ndarray:
        return expit(theta[..., 4:5] + (theta[..., 5:6] * X.treated.to_numpy() if follow else 0))

    def mean(theta: np.ndarray, X: pd.DataFrame) -> np.ndarray:
        return (1 - share(theta, X)) * np.exp(line(theta, X))

    def simulate(theta: np.ndarray, X: pd.DataFrame) -> np.ndarray:
        counts = rng.poisson(np.exp(line(theta, X)))
        return counts * (rng.random(counts.shape) > share(theta, X))

    def log_likelihood(theta: np.ndarray) -> np.ndarray:
        zeros = share(theta, X)
        return np.log(zeros * (y == 0) + (1 - zeros) * stats.poisson.pmf(y, np.exp(line(theta, X))))

    X = trial(rng)
    truth = np.array([1.5, 0.3, 0.15, *([0, -2.2, 2.6] if follow else [-0.3, -0.85])])
    y = simulate(truth, X)
    model = _fit(rng, X, y, likelihood="zero_inflated_poisson")
    name = "Zeros that follow a treatment" if follow else "A constant share of zeros"
    thetas, new = (truth, likeliest(log_likelihood, truth, rng)), trial(rng, NEW_ROWS)
    return _answers(name, model, X, new, thetas, mean, simulate, "ratio")


def grades(rng: Generator, narrowing: float = 0.95) -> dict[str, Answer]:
    """The treatment turns shares near 10, 80 and 10 into 30, 40 and 30, or it shifts them all.

    `narrowing` is how much it lowers the log of the middle grade's width.
    """
    proportional = not narrowing

    def chances(theta: np.ndarray, X: pd.DataFrame) -> np.ndarray:
        change = 0 if proportional else theta[..., 5:6] * X.treated.to_numpy()
        half, f = np.exp(theta[..., 4:5] + change), line(theta, X)
        low, high = expit(-half - f), expit(f - half)
        return np.stack([low, 1 - low - high, high], axis=-1)

    def effects(theta: np.ndarray) -> np.ndarray:
        change = chances(theta, X.assign(treated=1)) - chances(theta, X.assign(treated=0))
        return change.mean(axis=-2)

    X, new = trial(rng, 300), trial(rng, NEW_ROWS)
    truth = np.array([0, 0.6, 0.3, *([0.8, 0.2] if proportional else [0, 0.79, -narrowing])])
    y = np.sum(rng.random((len(X), 1)) > chances(truth, X).cumsum(axis=1), axis=1)
    model = _fit(rng, X, y, BayesianMLPClassifier, likelihood="ordinal")
    draws = likeliest(lambda theta: np.log(chances(theta, X)[np.arange(len(y)), y]), truth, rng)
    ours = model.effect("treated").iloc[0].unstack()[["lower", "upper"]].to_numpy()
    theirs = np.moveaxis(np.quantile(chances(draws, new), TAILS, axis=0), 0, -1)
    name = "Proportional odds" if proportional else f"A middle grade that narrows by {narrowing}"
    return {
        f"{name}: an effect on each grade": Answer(
            ours, np.quantile(effects(draws), TAILS, axis=0).T, effects(truth)
        ),
        f"{name}: new rows' probabilities": Answer(
            model.predict_interval(new), theirs, chances(truth, new).ravel()
        ),
    }


def successes(rng: Generator, dispersed: bool = True) -> dict[str, Answer]:
    def mean(theta: np.ndarray, X: pd.DataFrame) -> np.ndarray:
        return expit(line(theta, X))

    def distribution(theta: np.ndarray, X: pd.DataFrame):
        p, trials = mean(theta, X), X.trials.to_numpy()
        if not dispersed:
            return stats.binom(trials, p)
        size = np.exp(theta[..., 4:5])
        return stats.betabinom(trials, size * p, size * (1 - p))

    def simulate(theta: np.ndarray, X: pd.DataFrame) -> np.ndarray:
        return distribution(theta, X).rvs(random_state=rng)

    X, new = (trial(rng, n).assign(trials=rng.integers(40, 120, n)) for n in (ROWS, NEW_ROWS))
    truth = np.array([-0.5, 0.5, 0.3, 0.4, *[np.log(8)] * dispersed])
    y = simulate(truth, X)
    model = _fit(rng, X, y, likelihood="binomial", trials="trials")
    draws = likeliest(lambda theta: distribution(theta, X).logpmf(y), truth, rng)
    name = "Overdispersed successes" if dispersed else "Binomial successes"
    return _answers(name, model, X, new, (truth, draws), mean, simulate)


def informative_weights(rng: Generator) -> dict[str, Answer]:
    """A survey takes people with a low outcome far more seldom."""
    truth, people = np.array([0, 0.7, 0.4, 0.6, 0]), trial(rng, 40_000)
    outcomes = _latent(rng, truth, people)
    chances = 0.1 + 0.9 * expit(2 * (outcomes + 0.3))
    taken = rng.choice(len(people), 400, replace=False, p=chances / chances.sum())
    X, y, weights = people.iloc[taken], outcomes[taken], 1 / chances[taken]
    model = _fit(rng, X, y, sample_weight=weights)
    design = sm.add_constant(X[["a", "b", "treated"]].to_numpy())
    told = sm.WLS(y, design, weights).fit(cov_type="HC3")
    log_sd = np.log(np.average(told.resid**2, weights=weights)) / 2
    slopes = rng.multivariate_normal(told.params, told.cov_params(), DRAWS)
    thetas, new = (truth, np.column_stack([slopes, np.full(DRAWS, log_sd)])), trial(rng, NEW_ROWS)
    name = "Weights that follow the outcome"
    return _answers(name, model, X, new, thetas, line, partial(_latent, rng))


SITUATIONS: dict[str, Situation] = {
    **{each.__name__: each for each in (detection_limits, pile, percentages, extra_zeros)},
    **{each.__name__: each for each in (grades, successes, informative_weights)},
    "constant_zeros": partial(extra_zeros, follow=False),
    "proportional_odds": partial(grades, narrowing=0),
    "nearly_proportional_odds": partial(grades, narrowing=0.25),
    "binomial_successes": partial(successes, dispersed=False),
}
