"""Expectation propagation through a draft's own density, against exact answers."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

from bayesmlp.models import Network, fitted, with_prior
from bayesmlp.models.fitting.baseline import fit_baseline, maximise
from bayesmlp.models.fitting.building import Build
from bayesmlp.models.fitting.density import Density
from bayesmlp.models.fitting.inputs import InputColumns
from bayesmlp.models.fitting.parts import Parts
from bayesmlp.models.fitting.propagation import Sites

X = np.linspace(-1, 1, 8)[:, None]
K = 0.8 * np.exp(-np.abs(X - X.T))
SIGNS = np.array([0, 0, 1, 0, 1, 1, 0, 1])


def build(X, y, observe):
    with pm.Model() as model:
        network = Network(pm.Data("X", X), (), (16,))
        f = with_prior("infinite", network, lambda name, shape: pm.Normal(name, shape=shape))
        observe(f, pm.Data("targets", y))
    return model


def density_of(observe, y, X=X):
    draft = Build(Parts(), InputColumns.plain(X))
    draft.run(lambda: build(X, y, observe))
    return Density(draft)


LIKELIHOODS = {
    "bernoulli": (
        lambda f, y: pm.Bernoulli("y", logit_p=f, observed=y),
        lambda f, y: stats.bernoulli.logpmf(y, special.expit(f)),
        SIGNS,
    ),
    "gamma": (
        lambda f, y: pm.Gamma("y", 2, 2 / pm.math.exp(f), observed=y),
        lambda f, y: stats.gamma.logpdf(y, 2, scale=np.exp(f) / 2),
        1000 * np.exp(X[:, 0] + SIGNS),
    ),
    "laplace": (
        lambda f, y: pm.Laplace("y", f, 1, observed=y),
        lambda f, y: stats.laplace.logpdf(y, f),
        X[:, 0] + SIGNS,
    ),
}


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_the_sites_give_the_posterior_of_importance_sampling_and_another_prior_does_not(name):
    observe, logp, y = LIKELIHOODS[name]
    density, ones = density_of(observe, y), np.ones(len(y))
    baseline = fit_baseline(density, ones)
    sites = Sites(density, baseline, baseline.scores, ones)
    for _ in range(10):
        sites.listen(0, sites.marginal(K, 0))
        sites.update(0)

    def error(K):
        u = np.random.default_rng(0).multivariate_normal(0 * ones, K, 200_000)
        weights = special.softmax(logp(baseline.offset + baseline.unit * u, y).sum(axis=1))
        return np.abs(weights @ u - sites.posterior_means()[:, 0]).max()

    assert error(K) < 0.05 < 0.1 < error(K / 3)


@pytest.mark.parametrize("size", [1e-6, 1, 1e6])
def test_the_baseline_has_the_origin_and_the_unit_of_any_target(size):
    rng = np.random.default_rng(0)
    y = size * rng.normal(10, 2, 200)

    def observe(f, y):
        pm.Normal("y", f, pm.HalfFlat("sigma"), observed=y)

    found = fit_baseline(density_of(observe, y, rng.normal(size=(200, 1))), np.ones(200))
    assert found.offset[0] == pytest.approx(y.mean(), rel=0.01)
    assert found.unit == pytest.approx(y.std(), rel=0.06)


@pytest.mark.parametrize(
    ("mean", "sd", "normal"),
    [
        (lambda f: f, lambda f: pm.HalfNormal("s"), True),
        (lambda f: f + 3, lambda f: 2 * pm.HalfNormal("s"), True),
        (lambda f: 2 * f, lambda f: pm.HalfNormal("s"), False),
        (lambda f: f, lambda f: 0.3, False),
        (lambda f: f, lambda f: pm.HalfNormal("s") * pm.math.exp(f), False),
    ],
)
def test_the_exact_shortcut_needs_a_plain_normal(mean, sd, normal):
    density = density_of(lambda f, y: pm.Normal("y", mean(f), sd(f), observed=y), 1.0 * SIGNS)
    assert density.is_normal == normal


def test_the_search_for_a_peak_ends_where_it_meets_nan():
    def objective(x):
        return (np.nan, np.nan * x) if x[0] > 1 else (x[0], np.ones(1))

    point, gain = maximise(objective, np.zeros(1), np.ones(1), steps=10)
    assert point[0] == gain <= 1


def test_a_model_of_ones_own_needs_fitted_and_is_told_so():
    observe = LIKELIHOODS["bernoulli"][0]
    assert "W1" in fitted(build)(X, SIGNS, observe=observe)
    with pytest.raises(ValueError, match=r"models.fitted\(build\)"):
        build(X, SIGNS, observe)
