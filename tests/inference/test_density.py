"""Models on which a careless compiler differs from PyMC."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.raise_op import Assert
from scipy import integrate, sparse, stats

from bayesmlp.inference import Hamiltonian, JointMetropolis, RandomWalk
from bayesmlp.inference.backend.standing import compiler_notes
from bayesmlp.inference.density import LogDensity
from bayesmlp.inference.parameters import Parameters

pytestmark = pytest.mark.usefixtures("quick_backend")


def density_of(model):
    return LogDensity(model, Parameters(model).shapes, gradient=True)


def sampled(model, proposal, draws=1000, thin=1):
    step = JointMetropolis(proposal=proposal, thin=thin, model=model)
    options = {"quiet": True, "compute_convergence_checks": False, "random_seed": 0}
    return pm.sample(draws, tune=200, step=step, chains=1, model=model, **options).posterior


def assert_mean(draws, density):
    """Within four Monte Carlo errors of the mean under an unnormalised density."""
    grid = np.linspace(-8, 8, 160_001)
    exact = integrate.trapezoid(grid * density(grid)) / integrate.trapezoid(density(grid))
    batches = np.reshape(draws.values, (20, -1)).mean(axis=1)
    assert batches.mean() == pytest.approx(exact, abs=4 * stats.sem(batches))
    assert stats.sem(batches) < 0.05


def test_a_shape_that_depends_on_a_parameter():
    with pm.Model() as model:
        w = pm.Normal("w", [1, -1], 1)
        pm.Potential("p", -1000 * (w[w < 0] ** 2).sum())
    draws = sampled(model, RandomWalk(), thin=10)["w"][..., 1]
    assert_mean(draws, lambda w: stats.norm.pdf(w, -1) * np.exp(-1000 * np.minimum(w, 0) ** 2))
    assert "PyTensor's own backend" in compiler_notes(model)[0]


def test_a_branch_that_is_not_taken_leaves_no_nan_in_the_gradient():
    with pm.Model() as model:
        a = pm.Normal("a", 1, 1)
        pm.Normal("y", pt.switch(a > 0, pt.sqrt(a), 0), 1, observed=0)
    assert density_of(model)(np.array([-1.0]))[1] == pytest.approx(2)
    draws = sampled(model, Hamiltonian(), draws=4000)["a"]
    assert_mean(draws, lambda a: stats.norm.pdf(a, 1) * np.exp(-np.maximum(a, 0) / 2))
    assert not compiler_notes(model)


LIKELIHOODS = {
    "TruncatedNormal": lambda m: pm.TruncatedNormal(
        "y", 50 + m, 1, lower=0, upper=100, observed=[49, 52]
    ),
    "SkewNormal": lambda m: pm.SkewNormal("y", mu=0, sigma=1, alpha=m, observed=[-0.5, 1]),
    "OrderedProbit": lambda m: pm.OrderedProbit(
        "y", m, np.array([-1.0, 1.0]), compute_p=False, observed=[0, 1, 2, 2]
    ),
}


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_a_gradient_that_is_finite_in_pymc_lets_the_chain_move(name, pymc_density):
    with pm.Model() as model:
        LIKELIHOODS[name](pm.Normal("m"))
    found, reference = density_of(model)(np.zeros(1)), pymc_density(model)
    np.testing.assert_allclose(found, reference([0]), rtol=1e-10, equal_nan=False)
    grid = np.linspace(-4, 4, 161)
    logp = [reference([m])[0] for m in grid]
    draws = sampled(model, Hamiltonian())["m"]
    assert_mean(draws, lambda m: np.exp(np.interp(m, grid, logp, -np.inf, -np.inf)))


def test_a_censored_time_far_in_the_tail():
    with pm.Model() as model:
        times = pm.Weibull.dist(2, pt.exp(pm.Normal("mu", 0, 10)))
        pm.Censored("y", times, None, 7, observed=[7, 0.5])
    weibull = stats.weibull_min(2)
    exact = stats.norm.logpdf(0, 0, 10) + weibull.logsf(7) + weibull.logpdf(0.5)
    assert density_of(model)(np.zeros(1))[0] == pytest.approx(exact, rel=1e-12)


@pytest.mark.parametrize("f", [-45.0, 4.0])
def test_the_complementary_log_log_link(f):
    with pm.Model() as model:
        pm.Bernoulli("y", 1 - pt.exp(-pt.exp(pm.Flat("f"))), observed=[0, 1])
    exact = np.log(-np.expm1(-np.exp(f))) - np.exp(f)
    assert density_of(model)(np.array([f]))[0] == pytest.approx(exact, rel=1e-12)


def test_a_sparse_matrix():
    ring = np.roll(np.eye(4), 1, 0) + np.roll(np.eye(4), -1, 0)
    with pm.Model() as model:
        pm.CAR("x", np.ones(4), sparse.csr_matrix(ring), alpha=0.5, tau=1.0)
    sd = np.linalg.inv(2 * np.eye(4) - 0.5 * ring)[0, 0] ** 0.5
    assert_mean(sampled(model, Hamiltonian(), 600)["x"][..., 0], stats.norm(1, sd).pdf)


def test_a_gradient_that_the_model_stops_stays_stopped(pymc_density):
    with pm.Model() as model:
        x = pm.Flat("x")
        pm.Potential("p", x * pytensor.gradient.zero_grad(x))
    np.testing.assert_array_equal(density_of(model)(np.array([3.0])), pymc_density(model)([3]))


@pytest.mark.parametrize("proposal", [RandomWalk(), Hamiltonian()])
def test_an_exception_in_the_model_reaches_the_user(proposal):
    with pm.Model() as model:
        x = pm.Normal("x")
        pm.Potential("p", Assert("x is too large")(-x, x < 1))
    with pytest.raises(AssertionError, match="x is too large"):
        sampled(model, proposal, thin=5)
