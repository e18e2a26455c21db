"""Each term against scikit-learn's or PyMC's kernel, and its slopes against differences."""

import pickle

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from sklearn.gaussian_process import kernels

import bayesmlp
import bayesmlp.models as bm
from bayesmlp import BayesianMLPRegressor
from bayesmlp.models.functions import infinite
from bayesmlp.models.kernels.either import usual_kernel
from bayesmlp.models.kernels.kernel import KernelFamily, Pairs
from bayesmlp.models.views.inputs import Inputs

RNG = np.random.default_rng(0)
X = np.column_stack([np.sort(RNG.choice(900, 60, replace=False)) / 300, RNG.normal(size=(60, 2))])
PLAIN = Inputs.learn(X, np.arange(3), np.zeros(3, bool))
DATED = Inputs.learn(X, np.arange(3), np.zeros(3, bool), days=np.array([300.0, 0, 0]))
RUN = {"random_state": 0, "n_jobs": 1, "chains": 2, "draws": 200}


class RationalQuadratic(bm.KernelTerm):
    scales = {"amplitude": (0, 1), "inverse_length": (0, 1)}  # noqa: RUF012

    def covariance(self, x, z, amplitude, inverse_length):
        squares = np.sum((x[:, None] - z) ** 2, axis=-1)
        return amplitude**2 / (1 + inverse_length**2 * squares / 2)


def periodic():
    return bm.Periodic("day", period=0.7).on(np.arange(3) == 0, np.ones(3))


def of_pymc(covariance):
    return lambda x: covariance(x).eval(mode="FAST_COMPILE")


# With an amplitude of 2 and an inverse length of 0.5, for coordinates over the root of 3.
LENGTH = 2 * np.sqrt(3)
KNOWN = {
    "Matern32": (bm.Matern32(), "smooth", kernels.Matern(LENGTH * np.sqrt(3), nu=1.5)),
    "Matern52": (bm.Matern52(), "smooth", kernels.Matern(LENGTH * np.sqrt(5), nu=2.5)),
    "Gaussian": (bm.Gaussian(), "smooth", kernels.RBF(LENGTH)),
    "own": (RationalQuadratic(), "smooth", kernels.RationalQuadratic(LENGTH, alpha=1)),
    "Line": (bm.Line(), "line", kernels.DotProduct(0) * (1 / 3)),
    "Quadratic": (bm.Quadratic(), "line", (kernels.DotProduct(0) * (1 / 3)) ** 2),
    "Exponential": (
        bm.Exponential(),
        "ranks",
        kernels.PairwiseKernel(0.5 / 3, metric="laplacian"),
    ),
    "Periodic": (periodic(), "seasonal", lambda x: kernels.ExpSineSquared(2, 0.7)(x[:, :1])),
}


def family_of(term, inputs):
    return KernelFamily(term.candidates()[0], inputs)


def covariance_at(term, inputs, *scales):
    family, view = family_of(term, inputs), inputs.view(X)
    logs = np.zeros(len(family.priors))
    count = len(family.at(logs).terms[0].scales)
    logs[:count] = np.log(scales[:count])
    kernel = family.at(logs)
    K = kernel.between(view, view)
    np.testing.assert_allclose(kernel.within(view), np.diag(K))
    np.testing.assert_allclose(Pairs(family, X).covariance(logs), K, atol=1e-4)
    return K


@pytest.mark.parametrize("name", KNOWN)
def test_a_term_is_scikit_learns(name):
    term, seen, known = KNOWN[name]
    expected = 4 * known(getattr(PLAIN.view(X), seen))
    np.testing.assert_allclose(covariance_at(term, PLAIN, 2, 0.5), expected, atol=1e-6)


def test_wandering_is_pymcs_matern_of_order_a_half():
    known = of_pymc(pm.gp.cov.Matern12(1, ls=2))(DATED.view(X).wandering[:, :1])
    found = covariance_at(bm.OrnsteinUhlenbeck(), DATED, 2, 0.5)
    np.testing.assert_allclose(found, 4 * known, atol=1e-5)


def test_the_calendars_terms_are_their_formulas():
    days = np.round(300 * X[:, 0])
    years = (days[:, None] - days) / 365.2425
    expected = 4 * np.exp(-0.5 * np.abs(np.sin(np.pi * years)) - 0.1 * np.abs(years))
    np.testing.assert_allclose(covariance_at(bm.Seasons(), DATED, 2, 0.5, 0.1), expected, 1e-6)
    dates = pd.to_datetime(days, unit="D")
    codes = np.where(dates.is_month_end, 31, dates.day)
    np.testing.assert_allclose(
        covariance_at(bm.DayOfMonth(), DATED, 2), 4 * (codes[:, None] == codes)
    )


TERMS = {name: known[0] for name, known in KNOWN.items()} | {
    kind.__name__: kind() for kind in (bm.OrnsteinUhlenbeck, bm.Seasons, bm.DayOfMonth)
}


@pytest.mark.parametrize("name", TERMS)
def test_a_terms_slopes_are_its_differences(name):
    rng = np.random.default_rng(1)
    pairs = Pairs(family_of(TERMS[name], DATED), X)
    logs, weights = rng.normal(0, 0.3, len(pairs.priors)), rng.normal(size=(60, 60))
    differences = [
        np.vecdot(weights, pairs.covariance(logs + h) - pairs.covariance(logs - h)) / 0.02
        for h in 0.01 * np.eye(len(logs))
    ]
    pairs.covariance(logs)
    np.testing.assert_allclose(pairs.slopes(weights).T, differences, rtol=0.01, atol=0.01)


@pytest.mark.parametrize("name", [name for name in TERMS if name != "own"])
def test_a_terms_random_features_have_its_covariance(name):
    family, view, rng = family_of(TERMS[name], DATED), DATED.view(X), np.random.default_rng(1)
    kernel = family.at(family.priors[:, 0] / 4)
    at, total = kernel.terms[0], 0
    for _ in range(100):
        frequencies, phases, sds = at.term.waves(view, at, rng)
        features = sds * at.term.features(at.term.coordinates(view, at), frequencies, phases)
        total += features @ features.T / 100
    K = kernel.between(view, view)
    assert np.abs(total - K).max() < 0.12 * K.max()


FILE = """
import pickle

import numpy as np
import pymc as pm
import bayesmlp.models as bm

class Cauchy(bm.KernelTerm):
    scales = {"amplitude": (0, 1), "inverse_length": (0, 1)}

    def covariance(self, x, z, amplitude, inverse_length):
        squares = np.sum((x[:, None] - z) ** 2, axis=-1)
        return amplitude**2 / (1 + inverse_length**2 * squares)

def build(X, y):
    with pm.Model() as model:
        f = bm.gaussian_process(pm.Data("X", X), KERNEL)
        sigma = pm.HalfNormal("sigma", 1)
        pm.Normal("y", f, sigma, observed=pm.Data("targets", y), shape=f.shape)
    return model
"""


def truth(table):
    return 20 + 3 * np.sin(2 * np.pi * table["hour"] / 11) + np.sin(2 * table["load"])


def fitted(write, kernel):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"hour": np.arange(120.0), "load": rng.normal(size=120), "idle": 0.0})
    table["idle"] = rng.normal(size=120)
    model = BayesianMLPRegressor(model_file=write(FILE.replace("KERNEL", kernel)), **RUN)
    return model.fit(table[:90], rng.normal(truth(table[:90]), 0.2)), table[90:]


def test_a_period_and_an_own_term_forecast_and_are_saved(write, tmp_path):
    model, new = fitted(write, 'bm.Periodic("hour", period=11) + Cauchy("load")')
    means = model.predict(new)
    assert np.sqrt(np.mean((means - truth(new)) ** 2)) < 0.2
    np.testing.assert_allclose(model.predict(new.assign(idle=5.0)), means)
    np.testing.assert_allclose(model.predict(new.assign(hour=new["hour"] + 22)), means, atol=1e-6)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(model)).predict(new), means)
    model.save(tmp_path / "model.nc")
    np.testing.assert_allclose(
        bayesmlp.load(tmp_path / "model.nc", model.model_file).predict(new), means
    )


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        ('bm.Periodic("hours", period=11)', "hours"),
        ('bm.Periodic("hour", period=0)', "must be a positive number"),
        ("bm.Line(length=(0, 1))", "Line has no scale length"),
        ("bm.Line(amplitude=1)", "the mean and the sd of its log"),
        ("bm.Seasons()", "no term of the kernel applies"),
    ],
)
def test_a_mistaken_kernel_is_refused(write, kernel, message):
    with pytest.raises(ValueError, match=message):
        fitted(write, kernel)


def test_the_template_spells_out_the_usual_kernel(monkeypatch):
    monkeypatch.setattr(infinite.bm, "gaussian_process", lambda inputs, kernel, outputs: kernel)
    spelled = infinite.infinite_network(None, (), 1.0, given_scale=False)
    assert pickle.dumps(spelled.candidates()) == pickle.dumps(usual_kernel().candidates())
