"""Zeros, grades and successes that depart from their classical models, and informative weights."""

import warnings

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
import statsmodels.api as sm
from scipy import integrate
from scipy.special import expit

from bayesmlp import BayesianMLPClassifier, BayesianMLPRegressor, load
from bayesmlp.features.weights import effective_weights
from bayesmlp.models.parts.departures import _Arcsinh

RUN = {"n_jobs": 1, "random_state": 0}
SHORT = RUN | {"chains": 2, "draws": 150, "tune": 150}
X = pd.DataFrame({"age": np.random.default_rng(0).normal(size=400), "treated": np.arange(400) % 2})
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize("jacobian", [True, False])
def test_a_transformed_departure_keeps_its_cauchy_prior(jacobian):
    with pm.Model() as model:
        pm.Cauchy("slope", 0, 1, default_transform=_Arcsinh())
    density = model.compile_logp(jacobian=jacobian, mode="FAST_COMPILE")
    end = float(_Arcsinh().forward(pt.constant(40.0)).eval(mode="FAST_COMPILE"))
    mass, _ = integrate.quad(lambda u: np.exp(density({"slope_arcsinh__": u})), 0, end)
    assert (mass == pytest.approx(np.arctan(40) / np.pi, rel=1e-5)) == jacobian


def test_a_treatment_that_adds_zeros_lowers_the_mean(tmp_path):
    rng = np.random.default_rng(1)
    y = rng.poisson(6, 400) * (rng.random(400) > 0.1 + 0.5 * X["treated"])
    model = BayesianMLPRegressor(likelihood="zero_inflated_poisson", **RUN).fit(X, y)
    model.save(tmp_path / "m.nc")
    means, zeros = (own.groupby(X["treated"]).mean() for own in (y, y == 0))
    ratio = load(tmp_path / "m.nc").effect("treated", scale="ratio").iloc[0]
    assert ratio["mean"] == pytest.approx(means[1] / means[0], abs=0.03)
    simulated = (model.sample_predictive(X, 0) == 0).mean(["chain", "draw"]).to_numpy()
    np.testing.assert_allclose(pd.Series(simulated).groupby(X["treated"]).mean(), zeros, atol=0.04)


@pytest.mark.parametrize(
    "shares", [([10, 80, 10], [30, 40, 30]), ([10, 40, 10, 30, 10], [10, 10, 40, 30, 10])]
)
def test_an_input_may_act_differently_at_each_cut(shares):
    y = np.zeros(400, int)
    for arm, own in enumerate(shares):
        grades = np.repeat(np.arange(len(own)), 2 * np.array(own))
        y[arm::2] = np.random.default_rng(arm).permutation(grades)
    model = BayesianMLPClassifier(likelihood="ordinal", **RUN).fit(X, y)
    found, change = model.effect("treated").iloc[0].unstack(), np.diff(shares, axis=0)[0] / 100
    assert ((found["lower"] < change) & (change < found["upper"])).all()
    assert (found["upper"] - found["lower"]).max() < 0.17  # that of two plain shares is 0.15
    far = pd.DataFrame({"age": [-50, 50], "treated": [0, 1]})
    with warnings.catch_warnings(action="ignore"):
        chances = model.predict_proba(far)
    assert (chances > 0).all()
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    linear = BayesianMLPClassifier((), likelihood="ordinal", **SHORT).fit(X, y)
    above = linear.sample_mean(X[:2]).to_numpy()[0, 0, :, :0:-1].cumsum(axis=1)
    assert np.ptp(np.diff(np.log(above / (1 - above)), axis=0)) < 1e-8


@pytest.mark.parametrize("size", [8, 1e9])
def test_the_dispersion_of_successes_is_learned(size):
    rng, table = np.random.default_rng(2), X.assign(n=80)
    chance = expit(0.5 * X["age"])
    y, new = rng.binomial(80, rng.beta(size * chance, size * (1 - chance), (2, 400)))
    model = BayesianMLPRegressor(likelihood="binomial", trials="n", **RUN).fit(table, y)
    dispersion = model.idata_.posterior["dispersion"].mean()
    assert dispersion == pytest.approx(size**-0.5, abs=0.04)
    low, high = model.predict_interval(table).T
    assert 0.86 < np.mean((low <= new) & (new <= high)) < 0.96


@pytest.mark.parametrize("advice", ["'negative_binomial'", "'zero_inflated_poisson'"])
def test_a_poissons_hint_names_what_is_wrong(advice):
    rng, means = np.random.default_rng(3), 4 * np.exp(0.3 * X["age"])
    factors = rng.random(400) > 0.4 if "zero" in advice else rng.gamma(1, 1, 400)
    model = BayesianMLPRegressor(likelihood="poisson", **SHORT).fit(X, rng.poisson(means * factors))
    (hint,) = (note for note in model.notes_ if "try likelihood" in note)
    assert advice in hint


@pytest.mark.parametrize("informative", [True, False])
def test_scaled_sampling_weights_give_the_sandwichs_width(informative):
    rng = np.random.default_rng(4)
    inputs, errors = rng.normal(size=(40_000, 2)), rng.normal(size=40_000)
    chances = 0.1 + 0.9 * expit(2 * (errors if informative else rng.normal(size=40_000)) + 2)
    taken = rng.random(40_000) < chances / 5
    inputs, y, weights = inputs[taken], (inputs[:, 0] + errors)[taken], 1 / chances[taken]
    scaled = effective_weights(weights, inputs, y[:, None])
    sandwich = sm.WLS(y, sm.add_constant(inputs), weights).fit(cov_type="HC0").bse[1:]
    np.testing.assert_allclose(scaled.sum() ** -0.5, sandwich.mean(), rtol=0.06)
    kish = weights.sum() ** 2 / (weights @ weights)
    assert (scaled.sum() < 0.7 * kish) if informative else abs(scaled.sum() / kish - 1) < 0.1
