"""Simulated experiments with planned levels, for `make bench-coverage`."""

from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import statsmodels.api as sm
from numpy.random import Generator
from scipy import linalg, optimize, stats
from sklearn.preprocessing import PolynomialFeatures

from benchmarks.situations import TAILS, Answer, Situation, _effect, _fit, _term

NOISE = 0.5
_CORNERS, _CENTRES = np.array(list(product([-1.0, 1], repeat=3))), np.zeros((3, 3))
_EDGES = np.array([np.insert(pair, free, 0) for free in range(3) for pair in _CORNERS[:4, 1:]])
DESIGNS = {
    "Box-Behnken": np.vstack([_EDGES, _CENTRES]),
    "central composite": np.vstack([_CORNERS, 1.682 * np.eye(3), -1.682 * np.eye(3), _CENTRES]),
}
GRID = np.array(list(product(np.linspace(-1, 1, 15), repeat=3)))


class Surface:
    """A yield with one peak within the cube, over which it ranges by 20."""

    def __init__(self, rng: Generator, shape: str, factors: int = 3) -> None:
        self.shape, self.peak = shape, rng.uniform(-0.5, 0.5, factors)
        turn = stats.ortho_group.rvs(factors, random_state=rng)
        self._axes = turn * rng.uniform(0.7, 1.3, factors)
        self._range = 1.0
        self._range = np.ptp(self(np.array([*product([-1, 1], repeat=factors), self.peak]))) / 20

    def __call__(self, X: np.ndarray) -> np.ndarray:
        squares = np.sum(((np.asarray(X) - self.peak) @ self._axes) ** 2, axis=1)
        drop = squares if self.shape == "quadratic" else 1 - np.exp(-squares / 2)
        return 80 - drop / self._range


def response_surface(rng: Generator, design: str, shape: str) -> dict[str, Answer | float]:
    """The design as planned, with its settings as measured, and with three runs near the peak."""
    X, truth = DESIGNS[design], Surface(rng, shape)
    y, new = rng.normal(truth(X), NOISE), rng.uniform(-1, 1, (200, 3))
    found = _surface_answers(rng, f"{design}, {shape}", X, y, truth, new)
    measured = X + rng.normal(0, 0.001, X.shape)
    found |= _surface_answers(rng, f"{design}, {shape}, jittered", measured, y, truth, new)
    further = rng.normal(truth.peak, 0.3, (3, 3)).clip(-1, 1)
    X, y = np.vstack([X, further]), np.r_[y, rng.normal(truth(further), NOISE)]
    return found | _surface_answers(rng, f"{design}, {shape}, three more runs", X, y, truth, new)


def _surface_answers(
    rng: Generator, name: str, X: np.ndarray, y: np.ndarray, truth: Surface, new: np.ndarray
) -> dict[str, Answer | float]:
    """The classical model is the full quadratic."""
    terms = PolynomialFeatures(2).fit(X).transform
    model, told = _fit(rng, X, y), sm.OLS(y, terms(X)).fit()
    ours, theirs = (
        80 - truth(GRID[[means.argmax()]])[0]
        for means in (model.predict(GRID), told.predict(terms(GRID)))
    )
    sigma = model.monitored_.posterior["sigma"]
    classical = np.sqrt(told.ssr / stats.chi2.isf(TAILS, told.df_resid))
    return {
        f"New runs: {name}": Answer(
            model.predict_interval(new),
            told.get_prediction(terms(new)).conf_int(True, 0.1),
            rng.normal(truth(new), NOISE),
        ),
        f"The RMSE of f: {name}": _error(model.predict(new), truth(new)),
        f"The loss at the best point: {name}": ours,
        f"The quadratic's loss: {name}": theirs,
        f"σ: {name}": Answer(np.quantile(sigma, TAILS), classical, NOISE),
    }


def _error(means: np.ndarray, truth: np.ndarray) -> float:
    return float(np.sqrt(np.mean((means - truth) ** 2)))


def years_by_region(rng: Generator) -> dict[str, float]:
    """A balanced table that is no experiment: a line over five years, forecast for three more."""

    def table(years: range, times: int) -> tuple[pd.DataFrame, np.ndarray]:
        X = pd.DataFrame([*product(years, "abcd")] * times, columns=["year", "region"])
        return X, (200 + 5 * (X["year"] - 2019) + 5 * (X["region"] == "b")).to_numpy()

    (X, means), (new, truth) = table(range(2019, 2024), 3), table(range(2024, 2027), 1)
    return _beside_a_jittered_copy(rng, "years by region", X, rng.normal(means, 4), new, truth)


def questionnaire(rng: Generator) -> dict[str, float]:
    """Four answers from 1 to 5, two of which act through thresholds."""
    X = pd.DataFrame(rng.integers(1, 6, (280, 4)), columns=[*"abcd"])
    means = (2.0 * (X["a"] >= 4) + 1.5 * (X["b"] >= 2) + 0.3 * X["c"]).to_numpy()
    y = rng.normal(means[:80], 1)
    return _beside_a_jittered_copy(rng, "a questionnaire", X[:80], y, X[80:], means[80:])


def _beside_a_jittered_copy(
    rng: Generator, name: str, X: pd.DataFrame, y: np.ndarray, new: pd.DataFrame, truth: np.ndarray
) -> dict[str, float]:
    numbers = X.select_dtypes("number")
    jittered = X.assign(**(numbers + rng.normal(0, 0.001, numbers.shape)))
    return {
        f"The RMSE of f: {name}": _error(_fit(rng, X, y).predict(new), truth),
        f"The RMSE of f: {name}, jittered": _error(_fit(rng, jittered, y).predict(new), truth),
    }


def logistic(dose: np.ndarray, low: float, high: float, middle: float, slope: float) -> np.ndarray:
    """The four-parameter logistic curve."""
    return low + (high - low) * dose**slope / (dose**slope + middle**slope)


def dilutions(rng: Generator) -> dict[str, Answer | float]:
    """Tenfold steps and a blank, in threes. The response goes from 0 to 100, with an EC50 of 50."""
    doses = np.repeat([0, *10.0 ** np.arange(-1, 5)], 3)
    y = rng.normal(logistic(doses, 0, 100, 50, 1), 4)
    model, fine = _fit(rng, pd.DataFrame({"dose": doses}), y), np.geomspace(10, 100, 30)
    curve = model.predict(pd.DataFrame({"dose": fine}))
    found = optimize.brentq(lambda dose: np.interp(dose, fine, curve) - 50, 10, 100)
    return {
        "The response at the EC50 of tenfold dilutions": np.interp(50, fine, curve),
        "Their EC50 over the truth": found / 50,
    }


def screening(rng: Generator) -> dict[str, Answer]:
    """Seven factors in the 12 runs of Plackett and Burman, of which three have an effect."""
    first = np.array([1, 1, -1, 1, 1, 1, -1, -1, -1, 1, -1])
    X = pd.DataFrame(
        np.vstack([linalg.circulant(first), -np.ones(11)])[:, :7], columns=[*"ABCDEFG"]
    )
    slopes = pd.Series([2, -1.2, 0.8, 0, 0, 0, 0], X.columns)
    y = X @ slopes + rng.normal(size=len(X))
    model, told = _fit(rng, X, y), sm.OLS(y, sm.add_constant(X)).fit()
    table = model.coefficients()[["lower", "upper"]]
    return {
        "Real effects in a screening design": Answer(
            [_effect(model, name)[0] / 2 for name in "ABC"],
            [_term(told, name) for name in "ABC"],
            slopes[:3],
        ),
        "All its coefficients": Answer(table, told.conf_int(0.1)[1:], slopes),
    }


SITUATIONS: dict[str, Situation] = {
    "box_behnken": partial(response_surface, design="Box-Behnken", shape="quadratic"),
    "box_behnken_bell": partial(response_surface, design="Box-Behnken", shape="bell"),
    "composite": partial(response_surface, design="central composite", shape="quadratic"),
    "composite_bell": partial(response_surface, design="central composite", shape="bell"),
    "years_by_region": years_by_region,
    "questionnaire": questionnaire,
    "dilutions": dilutions,
    "screening": screening,
}
