"""Sham columns, which have no effect, beside columns whose effect is strong and curved.

An interval that misses zero calls the sham clear. The classical model is told the true curve.
"""

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy.special import expit

from bayesmlp import BayesianMLPClassifier, BayesianMLPSurvival
from benchmarks.situations import Answer, Situation, _effect, _fit, _term


def _wave(x: ArrayLike) -> np.ndarray:
    """A dip and then a smaller rise over (0, 1), much as a helmet's acceleration in a crash."""
    x = np.asarray(x)
    return 0.4 * np.exp(-(((x - 0.55) / 0.08) ** 2)) - np.exp(-(((x - 0.35) / 0.09) ** 2))


def _with_shams(rng: Generator, rows: int) -> pd.DataFrame:
    return pd.DataFrame({"x": rng.uniform(size=rows), "coin": rng.integers(0, 2, rows)})


def _both_calls(
    case: str, model, column: str, classical: np.ndarray, scale: str = "difference"
) -> dict[str, Answer]:
    """`classical` is per unit, on the scale of the linear predictor."""
    row = model.coefficients().loc[column, ["lower", "upper"]].to_numpy()
    ends = _effect(model, column, [0, 1], scale=scale)
    return {
        f"{case}: coefficients": Answer(row, classical, 0),
        f"{case}: effect": Answer(ends if scale == "difference" else np.log(ends), classical, 0),
    }


def sham_beside_a_curve(rng: Generator) -> dict[str, Answer]:
    X = _with_shams(rng, 133).assign(number=rng.normal(size=133))
    y = 120 * _wave(X.x) + 15 * rng.normal(size=len(X))
    told = smf.ols("y ~ coin + number + curve", X.assign(y=y, curve=_wave(X.x))).fit()
    model, answers = _fit(rng, X, y), {}
    for column in ("coin", "number"):
        answers |= _both_calls(
            f"A sham {column} beside a curve", model, column, _term(told, column)
        )
    return answers


def sham_in_a_panel(rng: Generator) -> dict[str, Answer]:
    """Half of 30 states pass a law, each in its own year. A state's errors persist, with ρ = 0.5.

    The classical model has two-way fixed effects, and errors that are clustered by state.
    """
    state, year = np.divmod(np.arange(30 * 12), 12)
    passed = np.where(rng.permutation(30) < 15, rng.integers(3, 10, 30), 99)
    X = pd.DataFrame({"state": state, "year": year, "law": 1 * (year >= passed[state])})
    lags = np.abs(np.subtract.outer(np.arange(12), np.arange(12)))
    errors = rng.multivariate_normal(np.zeros(12), 0.5**lags, 30).ravel()
    y = 3 * rng.normal(size=30)[state] + 8 * np.exp(-year / 2) + 6 * _wave(year / 11) + errors
    told = smf.ols("y ~ law + C(state) + C(year)", X.assign(y=y))
    told = told.fit(cov_type="cluster", cov_kwds={"groups": state})
    model = _fit(rng, X, y, random_effects="state")
    return _both_calls("A sham law in a panel", model, "law", _term(told, "law"))


def sham_for_classes(rng: Generator) -> dict[str, Answer]:
    X = _with_shams(rng, 300)
    y = rng.binomial(1, expit(0.5 + 4 * _wave(X.x)))
    told = smf.logit("y ~ coin + curve", X.assign(y=y, curve=_wave(X.x))).fit(disp=0)
    model = _fit(rng, X, y, BayesianMLPClassifier)
    return _both_calls("A sham for two classes", model, "coin", _term(told, "coin"), "odds_ratio")


def sham_for_survival(rng: Generator) -> dict[str, Answer]:
    X = _with_shams(rng, 200)
    death, end = rng.exponential(np.exp(-2.5 * _wave(X.x))), rng.uniform(1, 6, len(X))
    y = pd.DataFrame({"time": np.minimum(death, end), "event": death < end})
    told = sm.PHReg(y.time, np.column_stack([X.coin, _wave(X.x)]), y.event).fit()
    model = _fit(rng, X, y, BayesianMLPSurvival)
    return _both_calls("A sham for survival", model, "coin", told.conf_int(0.1)[0], "hazard_ratio")


SITUATIONS: dict[str, Situation] = {
    each.__name__: each
    for each in (sham_beside_a_curve, sham_in_a_panel, sham_for_classes, sham_for_survival)
}
