"""Each answer of each outcome, under changes to the table that must not matter.

A change draws other random numbers, so answers agree only to within their Monte Carlo error. With
400 effective draws, that of an interval's end is about a twentieth of its width.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from bayesmlp import BayesianMLPClassifier, BayesianMLPRegressor, BayesianMLPSurvival
from bayesmlp.evaluation.censoring import split_limits, with_marks

pytestmark = pytest.mark.filterwarnings("ignore")
ROWS, SHARE_OF_WIDTH = 90, 0.25


@dataclass(frozen=True)
class Study:
    """Rows that occur `counts` times each, and how the table that is fitted spells them."""

    X: pd.DataFrame
    y: np.ndarray
    counts: np.ndarray
    estimator: type = BayesianMLPRegressor
    options: dict = field(default_factory=dict)
    sides: np.ndarray | float = 0.0
    event: np.ndarray | None = None
    has_unit: bool = False
    limits: tuple = ()

    y_unit: float = 1.0
    dose_unit: float = 1.0
    treated: str = "treated"
    jitter: float = 0.0
    shuffled: bool = False
    weighted: bool = False

    def table(self, rows):
        noise = np.random.default_rng(1).normal(size=(2, ROWS)) * self.jitter
        X = self.X.assign(
            dose=(self.X["dose"] + noise[0]) * self.dose_unit,
            arm=self.X["arm"].replace("treated", self.treated),
        )
        y = self.y * (1 + noise[1]) * self.y_unit if self.has_unit else self.y
        y = pd.Series(with_marks(y, self.sides + np.zeros(ROWS)), name="y")
        y = y if self.event is None else pd.DataFrame({"y": y, "event": self.event})
        return X.iloc[rows].reset_index(drop=True), y.iloc[rows].reset_index(drop=True)

    def fit(self):
        rows = np.arange(ROWS) if self.weighted else np.repeat(np.arange(ROWS), self.counts)
        rows = np.random.default_rng(2).permutation(rows) if self.shuffled else rows
        options = self.options | ({} if self.event is None else {"horizon": 1.5 * self.y_unit})
        model = self.estimator(random_state=0, n_jobs=1, **options)
        return model.fit(*self.table(rows), self.counts if self.weighted else None)


def studies() -> dict[str, Study]:
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"dose": rng.uniform(1, 5, ROWS), "arm": rng.choice(["placebo", "treated"], ROWS)}
    )
    f = (2 * np.log(X["dose"]) + 0.8 * (X["arm"] == "treated") - 2.4).to_numpy()
    z, grade = f + 0.7 * rng.normal(size=ROWS), f + rng.logistic(size=ROWS)
    counts = rng.choice([1, 2], ROWS, p=[0.9, 0.1])
    counts[z.argmax()] = 7  # which must not pass for a pile at the top
    site, death = np.arange(ROWS) % 10, rng.exponential(np.exp(-f))

    def number(y, **fields):
        return Study(fields.pop("X", X), y, counts, has_unit=True, **fields)

    def label(y, **options):
        return Study(X, y, counts, BayesianMLPClassifier, options)

    return {
        "numbers": number(z),
        "under a hundred": number(45 + 10 * z),
        "skewed": number(np.exp(z)),
        "pile": number(z.clip(0), limits=(0,)),
        "censored": number(z.clip(-0.5), sides=-1.0 * (z < -0.5)),
        "groups": number(
            z + rng.normal(size=10)[site], X=X.assign(site=site), options={"random_effects": "site"}
        ),
        "shares": Study(X, 100 * expit(1 + 2 * z), counts),
        "counts": Study(
            X, rng.poisson(3 * np.exp(f / 2)), counts, options={"likelihood": "poisson"}
        ),
        "successes": Study(
            *(X.assign(n=8), rng.binomial(8, expit(f)), counts),
            options={"likelihood": "binomial", "trials": "n"},
        ),
        "two classes": label(1 * (grade > 0)),
        "three classes": label(np.digitize(grade, [-0.8, 0.8])),
        "grades": label(np.digitize(grade, [-0.8, 0.8]), likelihood="ordinal"),
        "survival": number(death.clip(max=3), event=death < 3, estimator=BayesianMLPSurvival),
    }


STUDIES = studies()
CHANGES: dict[str, Callable[[Study], Study]] = {
    "the unit of y": lambda study: replace(study, y_unit=37.0),
    "the unit of a column": lambda study: replace(study, dose_unit=1e-3),
    "a jitter": lambda study: replace(study, jitter=1e-6),
    "the order of rows": lambda study: replace(study, shuffled=True),
    "a level's name": lambda study: replace(study, treated="active"),  # which then comes first
    "frequencies": lambda study: replace(study, weighted=True),
}


def triples(table, first="mean"):
    """The estimates and the ends of a table's intervals, for all its outputs: (..., 3)."""
    parts = table.columns.get_level_values(-1)
    return np.stack([table.loc[:, parts == part] for part in (first, "lower", "upper")], axis=-1)


def answers(study):
    """By name, an estimate and its interval, in the units and labels of the unchanged table."""
    model, (X, y) = study.fit(), study.table(np.arange(ROWS))
    unit, is_number = study.y_unit, study.has_unit and study.event is None
    link_unit = unit if is_number else 1
    table = triples(model.coefficients()) / link_unit
    importance = model.importance().sort_index()
    found = {
        "the effect of the arm": triples(model.effect("arm", ["placebo", study.treated])) / unit,
        "the effect of the dose": triples(model.effect("dose", study.dose_unit * np.r_[2, 4]))
        / unit,
        "partial dependence": triples(model.partial_dependence("dose")) / unit,
        "the coefficient of the dose": table[0] * study.dose_unit,
        "the coefficient of the arm": table[1] if study.treated > "p" else -table[1][:, [0, 2, 1]],
        "Shapley values": triples(model.explain(X[:2])) / unit,
        "importance": triples(importance) / unit,
        "gain": importance[["gain", "gain_lower", "gain_upper"]].to_numpy(),
    }
    if study.event is None:
        ends = model.predict_interval(X)
        means = model.predict_proba(X) if ends.ndim > 2 else model.predict(X)
        found["predictions"] = np.concatenate([means[..., None], ends], axis=-1) / unit
    else:
        found["survival"] = triples(model.predict_survival(X, unit * np.r_[0.5, 2]))
    if "random_effects" in study.options:
        components = model.variance_components().loc[["site", "noise"]]
        found["variance components"] = triples(components, "sd") / unit

    # A density has a unit, and a probability has none.
    values, sides = split_limits(y)
    if study.event is not None:
        densities = study.event
    else:
        densities = study.has_unit & (sides == 0) & ~np.isin(values.astype(float), study.limits)
    logs = model.log_predictive_density(X, y) + np.log(unit) * densities
    margins = 1.645 * logs.std() / np.sqrt(ROWS) * np.r_[0, -1, 1]
    found["log density"] = logs.mean() + margins
    elpd = model.loo().elpd + np.log(unit) * (study.counts @ densities)
    found["loo"] = elpd / study.counts.sum() + margins
    scores = model.validate(X, y)
    for name in scores.index.intersection(["rmse", "log_loss", "brier"]):
        found[name] = scores.loc[name].to_numpy() / (unit if name == "rmse" else 1)
    return found


@cache
def unchanged(outcome):
    return answers(STUDIES[outcome])


def cases():
    for outcome, study in STUDIES.items():
        for change in CHANGES:
            if study.has_unit or change != "the unit of y":
                quick = outcome == "pile" or (outcome, change) == ("numbers", "frequencies")
                yield pytest.param(outcome, change, marks=[] if quick else [pytest.mark.slow])


@pytest.mark.parametrize(("outcome", "change"), list(cases()))
def test_no_answer_depends_on_how_the_table_is_written(outcome, change):
    before, after = unchanged(outcome), answers(CHANGES[change](STUDIES[outcome]))
    assert before.keys() == after.keys()
    moved = {}
    for name, old in before.items():
        widths = old[..., 2:] - old[..., 1:2]
        moved[name] = np.max(np.abs(after[name] - old) / np.maximum(widths, widths.mean()))
    assert {name: share for name, share in moved.items() if not share < SHARE_OF_WIDTH} == {}


@pytest.mark.parametrize("outcome", ["numbers", "under a hundred", "skewed", "pile", "shares"])
def test_no_interval_of_a_continuous_target_has_zero_width_away_from_a_limit(outcome):
    study = STUDIES[outcome]
    X = study.table(np.arange(ROWS))[0].assign(dose=np.linspace(-10, 30, ROWS))
    low, high = study.fit().predict_interval(X).T
    assert np.all((high > low) | (high == 0))
