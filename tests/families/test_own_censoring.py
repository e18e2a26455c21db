"""Times and limits that a user's file declares, in their own units and far out in their tails."""

import re

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

from bayesmlp import BayesianMLPRegressor, BayesianMLPSurvival, load
from bayesmlp.inference.distributions.tails import log_above, log_at_least
from bayesmlp.models.examples import EXAMPLES
from bayesmlp.models.fitting.graphs import value_of

RUN = {"n_jobs": 1, "random_state": 0}
RNG = np.random.default_rng(0)
X = pd.DataFrame({"a": RNG.normal(size=150), "b": RNG.normal(size=150)})
TIMES, ENDS = np.exp(3 + X["a"]) * RNG.weibull(3, 150), RNG.exponential(80, 150)
FOLLOWED = pd.DataFrame({"time": np.minimum(TIMES, ENDS), "event": TIMES < ENDS})
WEIBULL = EXAMPLES["weibull"].read_text("utf-8")
PROCESS = "bm.gaussian_process(inputs)"


@pytest.mark.parametrize(
    ("y", "reference"),
    [
        (pm.Weibull.dist(3, 2), stats.weibull_min(3, scale=2)),
        (pm.Exponential.dist(20), stats.expon(scale=0.05)),
        (pm.Gamma.dist(3, 2), stats.gamma(3, scale=0.5)),
        (pm.LogNormal.dist(0, 0.1), stats.lognorm(0.1)),
    ],
)
def test_log_survival_is_exact_far_out(y, reference):
    times = np.array([1e-3, 1, 10, 100])
    logs = value_of(log_above(y, pt.constant(times)))
    np.testing.assert_allclose(logs, reference.logsf(times), rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize(
    ("latent", "at_least"),
    [(pm.Normal.dist(3, 2), stats.norm(3, 2).sf), (pm.Poisson.dist(3), stats.poisson(3, 1).sf)],
)
def test_at_least_a_limit_includes_the_limit(latent, at_least):
    logs = log_at_least(pm.Censored.dist(latent, 1, 5), pt.constant([1.0, 3, 5, 6]))
    np.testing.assert_allclose(np.exp(value_of(logs)), [1, at_least(3), at_least(5), 0])


@pytest.mark.slow
def test_a_weibull_with_a_strong_column_has_its_hazard_ratio(tmp_path):
    model = BayesianMLPSurvival(model_file=EXAMPLES["weibull"], **RUN).fit(X, FOLLOWED)
    ratio = model.effect("a", [0, 1], scale="hazard_ratio").iloc[0]
    assert np.exp(-4) < ratio["lower"] < ratio["mean"] < ratio["upper"] < np.exp(-2)
    model.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    stated = re.search(r"the event is ([\d.]+) \(90% interval ([\d.]+) to ([\d.]+)\)", page)
    middle, lower, upper = map(float, stated.groups())
    assert 0 < lower <= middle <= upper


@pytest.mark.parametrize(
    ("slope", "heading"),
    [
        ('bm.column(inputs, "a")', ""),
        ("inputs[:, 0]", "STANDARDIZE_Y = False"),
        ("inputs[:, 0]", ""),
    ],
)
def test_an_own_file_has_its_priors_in_the_units_of_time(slope, heading, write):
    line = f'pm.Normal("level", 3, 0.1) + pm.Normal("slope", 0, 1) * {slope}'
    model = BayesianMLPSurvival(model_file=write(WEIBULL + heading, PROCESS, line), **RUN)
    draws = model.fit(X, FOLLOWED).idata_.posterior
    assert draws["level"].mean() == pytest.approx(3, abs=0.15)
    assert draws["shape"].mean() == pytest.approx(3, rel=0.2)
    assert "divided" not in model.formulas_[0]


@pytest.mark.parametrize("edited", [True, False])
def test_a_file_that_suits_any_unit_predicts_the_same_in_seconds(edited, template, write, tmp_path):
    text = template("survival").replace("both = 0.5", "both = 0.6") if edited else WEIBULL
    path, quartiles = write(text), []
    for unit in (1, 86400):
        y = FOLLOWED.assign(time=unit * FOLLOWED["time"])
        model = BayesianMLPSurvival(model_file=path, **RUN).fit(X, y)
        assert "divided" not in model.formulas_[0]
        model.save(tmp_path / f"{unit}.nc")
        loaded = load(tmp_path / f"{unit}.nc", path)
        quartiles.append(loaded.predict_quantiles(0 * X[:1], [0.25, 0.75]) / unit)
    np.testing.assert_allclose(*quartiles, rtol=0.05)


def test_an_unedited_template_has_time_over_its_mean(template, write):
    model = BayesianMLPSurvival(model_file=write(template("survival")), **RUN).fit(X, FOLLOWED)
    assert f"divided by {FOLLOWED['time'].mean():.3g}" in model.formulas_[0]


@pytest.mark.parametrize("limits", [(None, 110), (90, None), (90, 110)])
def test_rows_at_a_fixed_limit_get_its_probability(limits, write):
    means = 100 + 20 * X["a"]
    y = np.clip(np.random.default_rng(1).normal(means, 5), *limits)
    path = write(
        EXAMPLES["gamma"].read_text("utf-8"),
        *('pm.Gamma("y", shape, shape / mean', f'pm.Censored("y", latent, *{limits}'),
        *("shape = pm.LogNormal(", "latent = pm.Normal.dist(mean, pm.LogNormal("),
        *("1.5, 2)", "1.5, 2))", f"pm.math.exp({PROCESS})", PROCESS),
    )
    model = BayesianMLPRegressor(model_file=path, **RUN).fit(X, y)
    truth = stats.norm(means, 5)
    tails = [truth.logcdf(y), truth.logsf(y)]
    expected = np.select([y == limit for limit in limits], tails, truth.logpdf(y))
    assert np.abs(model.log_predictive_density(X, y) - expected).mean() < 0.15
    assert model.loo().elpd == pytest.approx(expected.sum(), abs=10)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"hidden_layer_sizes": ()}])
def test_causes_compete_in_a_wide_table(options):
    rng = np.random.default_rng(0)
    genes = rng.normal(size=(80, 120))
    waits = rng.exponential(size=(3, 80)) / np.exp([0 * genes[:, 0] - 1, *2 * genes[:, :2].T])
    y = pd.DataFrame({"time": waits.min(axis=0), "end": waits.argmin(axis=0)})
    model = BayesianMLPSurvival(cause=1, chains=2, tune=150, draws=150, **options, **RUN)
    risks = model.fit(genes, y).predict(genes)
    assert stats.spearmanr(risks, genes[:, 0]).statistic > 0.6
