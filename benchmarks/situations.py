"""Simulated studies with a known answer, each analysed by the default fit and a classical model.

The classical model is told the truth: which terms matter, and what the noise is like.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import patsy
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy.special import expit
from statsmodels.miscmodels.tmodel import TLinearModel

from bayesmlp import BayesianMLPClassifier, BayesianMLPRegressor, BayesianMLPSurvival

ROWS, TAILS = 200, [0.05, 0.95]


class Answer(NamedTuple):
    """Two 90% intervals, or two arrays of them, and what they should hold."""

    ours: ArrayLike
    classical: ArrayLike
    truth: ArrayLike


type Situation = Callable[[Generator], dict[str, Answer]]


def _fit(rng: Generator, X, y, kind=BayesianMLPRegressor, sample_weight=None, **roles):
    model = kind(random_state=int(rng.integers(2**31)), n_jobs=1, **roles)
    return model.fit(X, y, sample_weight=sample_weight)


def _effect(model, *arguments, **options) -> np.ndarray:
    return model.effect(*arguments, **options)[["lower", "upper"]].to_numpy()


def _term(fit, name: str) -> np.ndarray:
    return fit.conf_int(0.1).loc[name].to_numpy()


def _patients(rng: Generator, rows: int = ROWS, selection: float = 1.0) -> pd.DataFrame:
    """Four measurements and a sex. Those with high `a` and `b` are treated more often."""
    X = pd.DataFrame(rng.normal(size=(rows, 4)), columns=list("abcd"))
    X["sex"] = rng.integers(0, 2, rows)
    X["treated"] = rng.binomial(1, expit(selection * (X.a + 0.5 * X.b)))
    return X


def _background(X: pd.DataFrame) -> pd.Series:
    return X.a + 0.5 * X.b + 0.4 * X.b**2


_ADJUSTED = "y ~ treated + a + b + I(b ** 2)"


def confounding(rng: Generator) -> dict[str, Answer]:
    X = _patients(rng).assign(smoker=rng.integers(0, 2, ROWS))
    gain = 0.3 + 0.8 * X.sex
    y = _background(X) + gain * X.treated + rng.normal(size=ROWS)
    model, table = _fit(rng, X, y), X.assign(y=y, male=X.sex - X.sex.mean())
    told = smf.ols(f"{_ADJUSTED} + treated * male", table).fit()
    by_smoking = smf.ols(f"{_ADJUSTED} + treated * male + treated * smoker", table).fit()
    return {
        "An average effect under confounding": Answer(
            _effect(model, "treated"), _term(told, "treated"), gain.mean()
        ),
        "A difference between subgroups": Answer(
            _effect(model, "treated", by="sex", compare=True), _term(told, "treated:male"), 0.8
        ),
        "A difference of zero": Answer(
            _effect(model, "treated", by="smoker", compare=True),
            _term(by_smoking, "treated:smoker"),
            gain.groupby(X.smoker).mean().diff().iloc[-1],  # zero, but for their shares of men
        ),
    }


def two_classes(rng: Generator) -> dict[str, Answer]:
    X = _patients(rng, 300)
    truth = np.array([-0.5, 0.8, 0.4, 0, 0.3, 1.0])

    def design(treated: ArrayLike) -> np.ndarray:
        return np.column_stack(np.broadcast_arrays(1, X.a, X.b, X.sex, treated, treated * X.sex))

    def contrasts(coefficients: np.ndarray) -> np.ndarray:
        gain = expit(coefficients @ design(1).T) - expit(coefficients @ design(0).T)
        men, women = gain[..., X.sex == 1].mean(axis=-1), gain[..., X.sex == 0].mean(axis=-1)
        untreated = expit(coefficients @ design(0).T).mean(axis=-1)
        return np.array([gain.mean(axis=-1), men - women, 1 + gain.mean(axis=-1) / untreated])

    y = rng.binomial(1, expit(design(X.treated) @ truth))
    model, told = _fit(rng, X, y, BayesianMLPClassifier), sm.Logit(y, design(X.treated)).fit(disp=0)
    draws = contrasts(rng.multivariate_normal(told.params, told.cov_params(), 4000))
    (average, difference, ratio), right = np.quantile(draws, TAILS, axis=1).T, contrasts(truth)
    return {
        "An average effect on two classes": Answer(_effect(model, "treated"), average, right[0]),
        "A difference between subgroups, on two classes": Answer(
            _effect(model, "treated", by="sex", compare=True), difference, right[1]
        ),
        "A risk ratio": Answer(_effect(model, "treated", scale="ratio"), ratio, right[2]),
    }


def curved_dose(rng: Generator) -> dict[str, Answer]:
    X = _patients(rng).drop(columns="treated")
    X["dose"] = np.exp(0.25 * X.a + 0.45 * rng.normal(size=ROWS))

    def response(dose: ArrayLike) -> np.ndarray:
        return 3 * (1 - np.exp(-np.asarray(dose)))

    y, doses = _background(X) + response(X.dose) + rng.normal(size=ROWS), [0.6, 1.0, 1.8]
    spline = patsy.dmatrix("cr(dose, df=4, constraints='center')", X)
    told = sm.OLS(y.to_numpy(), np.column_stack([spline, X.a, X.b, X.b**2])).fit()
    basis = np.pad(patsy.dmatrix(spline.design_info, {"dose": doses}), ((0, 0), (0, 3)))
    return {
        "A curved dose": Answer(
            _effect(_fit(rng, X, y), "dose", doses),
            told.t_test(basis[1:] - basis[0]).conf_int(0.1),
            response(doses[1:]) - response(doses[0]),
        )
    }


def uneven_noise(rng: Generator) -> dict[str, Answer]:
    X = _patients(rng)
    X["treated"] = rng.binomial(1, expit(X.a - 1.2))
    sd = np.where(X.treated, 2.0, 0.5)
    y = _background(X) + X.treated + sd * rng.normal(size=ROWS)
    told = smf.wls(_ADJUSTED, X.assign(y=y), weights=sd**-2).fit()
    ours = _effect(_fit(rng, X, y), "treated")
    return {"An effect under uneven noise": Answer(ours, _term(told, "treated"), 1)}


def _measured(rng: Generator, rows: int) -> tuple[pd.DataFrame, pd.Series]:
    X = pd.DataFrame(rng.normal(size=(rows, 4)), columns=list("abcd"))
    X["a"] = 0.6 * X.b + 0.8 * X.a
    return X, 2 * X.a + X.b - X.c + 0.5 * rng.normal(size=rows)


def _blanks(rng: Generator, X: pd.DataFrame, at_random: bool) -> pd.Series:
    return pd.Series(rng.random(len(X)) < (0.25 if at_random else expit(1.5 * X.b - 1.5)))


def _new_rows_with_blanks(rng: Generator, model, X, y, at_random: bool) -> Answer:
    new, truth = _measured(rng, 200)
    blank = _blanks(rng, new, at_random)
    told = smf.ols("y ~ b + c", X.assign(y=y)).fit().get_prediction(new[blank])
    ours = model.predict_interval(new[blank].assign(a=np.nan))
    return Answer(ours, told.conf_int(obs=True, alpha=0.1), truth[blank])


def blanks(rng: Generator) -> dict[str, Answer]:
    X, y = _measured(rng, ROWS)
    complete, answers = _fit(rng, X, y), {}
    for at_random, kind in ((True, "at random"), (False, "that depend on another column")):
        gappy = _fit(rng, X.assign(a=X.a.mask(_blanks(rng, X, at_random))), y)
        for model, when in ((gappy, "in training too"), (complete, "only later")):
            answers[f"Blanks {kind}, {when}"] = _new_rows_with_blanks(rng, model, X, y, at_random)
    return answers


def new_level(rng: Generator) -> dict[str, Answer]:
    shifts = 1.5 * rng.normal(size=112)
    sites = np.r_[np.arange(ROWS) % 12, np.arange(12, 112)]
    X = pd.DataFrame({"a": rng.normal(size=len(sites)), "site": [f"site {s}" for s in sites]})
    y, old = X.a + shifts[sites] + 0.5 * rng.normal(size=len(X)), sites < 12
    told = smf.mixedlm("y ~ a", X[old].assign(y=y), groups="site").fit()
    sd = np.sqrt(told.cov_re.iloc[0, 0] * 13 / 12 + told.scale)
    classical = told.predict(X[~old]).to_numpy()[:, None] + 1.796 * sd * np.array([-1, 1])  # t, 11
    ours = _fit(rng, X[old], y[old]).predict_interval(X[~old])
    return {"A new level": Answer(ours, classical, y[~old])}


def random_slopes(rng: Generator) -> dict[str, Answer]:
    patient, week = np.divmod(np.arange(24 * 8), 8)
    X = pd.DataFrame({"patient_id": patient, "week": week, "arm": patient % 2})
    start, slope = 2 * rng.normal(size=24), 0.8 + 0.5 * rng.normal(size=24)
    y = start[patient] + slope[patient] * week + rng.normal(size=len(X))
    table = X.assign(y=y, half=X.arm - 0.5, span=week / 7)
    told = smf.mixedlm("y ~ span * half", table, groups="patient_id", re_formula="~span").fit()
    model = _fit(rng, X, y)
    return {
        "A trend under random slopes": Answer(
            _effect(model, "week", [0, 7]), _term(told, "span"), 0.8 * 7
        ),
        "A difference in trend of zero": Answer(
            _effect(model, "week", [0, 7], by="arm", compare=True), _term(told, "span:half"), 0
        ),
    }


def survey_weights(rng: Generator) -> dict[str, Answer]:
    """Men are sampled at a third of the rate of women, and gain more from the treatment."""
    X = _patients(rng)
    X["sex"] = rng.binomial(1, 0.25, ROWS)
    weights = np.where(X.sex, 1500, 500) * rng.uniform(0.7, 1.3, ROWS)
    gain = 0.5 + X.sex
    y = _background(X) + gain * X.treated + rng.normal(size=ROWS)
    table = X.assign(y=y, male=X.sex - np.average(X.sex, weights=weights))
    told = smf.wls(f"{_ADJUSTED} + treated * male", table, weights=weights).fit(cov_type="HC3")
    ours = _effect(_fit(rng, X, y, sample_weight=weights), "treated")
    truth = np.average(gain, weights=weights)
    return {"An effect under survey weights": Answer(ours, _term(told, "treated"), truth)}


def coarse_times(rng: Generator) -> dict[str, Answer]:
    """Deaths are known to the year, for four years. The classical model is the grouped Cox."""
    X, years = pd.DataFrame(rng.normal(size=(300, 3)), columns=list("abc")), np.arange(1, 5)
    death = np.ceil(rng.exponential(2 * np.exp(-0.5 * X.a))).astype(int)
    y = pd.DataFrame({"time": np.minimum(death, 4), "event": death <= 4})
    row, year = np.nonzero(y.time.to_numpy()[:, None] >= years)
    family = sm.families.Binomial(sm.families.links.CLogLog())
    design = np.column_stack([np.eye(4)[year], X.a.to_numpy()[row]])
    told = sm.GLM((death[row] == years[year]).astype(float), design, family).fit()
    draws = rng.multivariate_normal(told.params, told.cov_params(), 4000)
    new = X[:10]
    risks = np.exp(draws[:, 4, None, None] * new.a.to_numpy()[:, None])
    alive = np.exp(-risks * np.exp(draws[:, None, :3]).cumsum(axis=-1)).reshape(len(draws), -1)
    ours = _fit(rng, X, y, BayesianMLPSurvival).predict_survival(new, years[:3])
    truth = np.exp(-np.outer(np.exp(0.5 * new.a), years[:3]) / 2).ravel()
    classical = np.quantile(alive, TAILS, axis=0).T
    return {"Survival under coarse times": Answer(ours[["lower", "upper"]], classical, truth)}


def survival_at_a_time(rng: Generator) -> dict[str, Answer]:
    """Under confounding. The classical model is the exponential one."""
    X, truth = _patients(rng), np.array([-0.7, 0.5, 0.3, -0.6])

    def design(treated: ArrayLike) -> np.ndarray:
        return np.column_stack(np.broadcast_arrays(1, X.a, X.b, treated))

    def gain(coefficients: np.ndarray) -> np.ndarray:
        alive = [np.exp(-2 * np.exp(coefficients @ design(treated).T)) for treated in (0, 1)]
        return (alive[1] - alive[0]).mean(axis=-1)

    death, end = rng.exponential(np.exp(-design(X.treated) @ truth)), rng.uniform(1, 6, ROWS)
    y = pd.DataFrame({"time": np.minimum(death, end), "event": death < end})
    told = sm.GLM(1.0 * y.event, design(X.treated), sm.families.Poisson(), exposure=y.time).fit()
    draws = gain(rng.multivariate_normal(told.params, told.cov_params(), 4000))
    ours = _effect(_fit(rng, X, y, BayesianMLPSurvival), "treated", time=2)
    return {"An effect on survival to a time": Answer(ours, np.quantile(draws, TAILS), gain(truth))}


def poor_overlap(rng: Generator) -> dict[str, Answer]:
    X = _patients(rng, selection=3)
    y = _background(X) + 0.5 * X.treated + rng.normal(size=ROWS)
    ours, told = _effect(_fit(rng, X, y), "treated"), smf.ols(_ADJUSTED, X.assign(y=y)).fit()
    return {"An effect where few rows overlap": Answer(ours, _term(told, "treated"), 0.5)}


def wild_outcomes(rng: Generator) -> dict[str, Answer]:
    X = _patients(rng)
    y = _background(X) + 0.5 * X.treated + rng.standard_t(2.5, ROWS)
    design = np.column_stack([X.treated, np.ones(ROWS), X.a, X.b, X.b**2])
    told = TLinearModel(y.to_numpy(), design, fix_df=2.5).fit(method="bfgs", disp=0)
    ours = _effect(_fit(rng, X, y), "treated")
    return {"An effect under wild outcomes": Answer(ours, told.conf_int(0.1)[0], 0.5)}


def weak_confounders(rng: Generator) -> dict[str, Answer]:
    """Each of twenty columns matters too little for a prior to keep it, but together they do."""
    X = pd.DataFrame(rng.normal(size=(150, 20))).add_prefix("x")
    total = X.sum(axis=1) / np.sqrt(20)
    X["treated"] = rng.binomial(1, expit(1.2 * total))
    y = 0.6 * total + 0.5 * X.treated + rng.normal(size=150)
    ours, told = _effect(_fit(rng, X, y), "treated"), sm.OLS(y, sm.add_constant(X)).fit()
    return {"An effect under twenty weak confounders": Answer(ours, _term(told, "treated"), 0.5)}


def regression_table(rng: Generator) -> dict[str, Answer]:
    """The truth is linear. Least squares drops the rows with a blank."""
    X = pd.DataFrame({"a": rng.normal(size=ROWS), "b": rng.normal(size=ROWS)})
    X["t"], noise, answers = rng.integers(0, 2, ROWS), rng.normal(size=ROWS), {}
    truth, skewed = pd.Series({"a": 0.2, "b": 0.0, "t": 2.0}), X.assign(a=np.exp(1.5 * X.a))
    for case, complete, seen in (
        ("plain columns", X, X),
        ("a skewed column", skewed, skewed),
        ("a few blanks", X, X.assign(t=X.t.mask(X.index < 4))),
    ):
        y = complete @ truth + noise
        ours, told = _fit(rng, seen, y).coefficients(), smf.ols("y ~ a + b + t", seen.assign(y=y))
        for name, value in truth.items():
            answers[f"The coefficient of {name}, with {case}"] = Answer(
                ours.loc[name, ["lower", "upper"]].to_numpy(), _term(told.fit(), name), value
            )
    return answers


SITUATIONS: dict[str, Situation] = {
    situation.__name__: situation
    for situation in (
        *(confounding, two_classes, curved_dose, uneven_noise, blanks, new_level, random_slopes),
        *(survey_weights, coarse_times, poor_overlap, wild_outcomes, weak_confounders),
        *(survival_at_a_time, regression_table),
    )
}
