"""One harness for every MCMC sampler: known posteriors, and wrong samplers that must fail."""

from dataclasses import replace
from functools import cache

import arviz as az
import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

from bayesmlp.inference import JointMetropolis, Langevin
from bayesmlp.inference.backend.calling import evaluate
from bayesmlp.inference.runs.problem import Lengths, Problem
from bayesmlp.inference.runs.samplers import sample
from bayesmlp.models import regression_model
from bayesmlp.models.reductions.output_layer import output_layer
from benchmarks import calibration

THIN = {"metropolis": 40, "langevin": 10, "hamiltonian": 2, "preconditioned": 1, "nuts": 1}
RNG = np.random.default_rng(0)
X = RNG.normal(size=(8, 2))
Y = X @ [1.0, -0.5] + 0.3 + 0.5 * RNG.normal(size=8)
TAU, ALPHA, BETA = 0.8, 2.0, 0.5


def draws_of(model, sampler, thin=None, draws=1500, layer=None):
    lengths = Lengths(chains=2, draws=draws, tune=300, thin=thin or THIN[sampler])
    problem = Problem(model, len(X), lambda posterior: posterior, lengths, n_jobs=1)
    problem.find_layer = lambda: layer
    return problem.parameters.posterior(sample(problem, sampler)[0].q)


def error_of(values):
    return float(az.mcse(xr.DataArray(values, dims=("chain", "draw"))))


def worst_z(pairs):
    """The largest error of a mean, in Monte Carlo standard errors."""
    return max(abs(values.mean() - exact) / error_of(values) for values, exact in pairs)


def linear_model():
    options = {"prior_scale": TAU, "noise_prior": (ALPHA, BETA), "fan_in": False}
    return regression_model(X, Y, hidden_layer_sizes=(), **options)


def exact_linear():
    """Given σ² the weights are Normal; the rest is a quadrature over log σ²."""
    A, grid = np.column_stack([X, np.ones(len(X))]), np.exp(np.linspace(-6, 5, 600))
    weight = stats.invgamma.pdf(grid, ALPHA, scale=BETA) * grid
    weight *= [stats.multivariate_normal.pdf(Y, cov=TAU**2 * A @ A.T + s * np.eye(8)) for s in grid]
    covariances = np.linalg.inv(A.T @ A / grid[:, None, None] + np.eye(3) / TAU**2)
    means = covariances @ (A.T @ Y) / grid[:, None]
    return grid, weight / weight.sum(), means, covariances


def linear_z(posterior):
    grid, weight, means, covariances = exact_linear()
    theta = np.dstack([posterior["W1"], posterior["b1"]])
    centre, log_noise = weight @ means, np.log(posterior["sigma2"].values)
    variances = weight @ ((means - centre) ** 2 + np.einsum("gii->gi", covariances))
    return worst_z(
        [
            *((theta[..., j], centre[j]) for j in range(3)),
            *(((theta[..., j] - centre[j]) ** 2, variances[j]) for j in range(3)),
            (log_noise, weight @ np.log(grid)),
            (log_noise**2, weight @ np.log(grid) ** 2),
        ]
    )


def awkward_model():
    with pm.Model() as model:
        pm.Gumbel("skewed", 1, 2)
        pm.Beta("bounded", 0.8, 3)
    return model


def awkward_z(posterior):
    return worst_z(
        (1.0 * (posterior[name].values < exact.ppf(p)), p)
        for name, exact in {"skewed": stats.gumbel_r(1, 2), "bounded": stats.beta(0.8, 3)}.items()
        for p in (0.05, 0.3, 0.7, 0.95)
    )


TARGETS = {"linear": (linear_model, linear_z), "skewed and bounded": (awkward_model, awkward_z)}


@pytest.mark.parametrize("sampler", THIN)
@pytest.mark.parametrize("target", TARGETS)
def test_sampler_matches_the_exact_posterior(sampler, target):
    build, z = TARGETS[target]
    assert z(draws_of(build(), sampler)) < 4


def test_integrating_out_the_weights_matches_it_unless_their_scale_is_wrong():
    model = linear_model()
    layer = output_layer(model)
    assert linear_z(draws_of(model, "hamiltonian", layer=layer)) < 4
    wrong = replace(layer, scales=layer.scales / 2, sds=layer.sds / 2)
    assert linear_z(draws_of(model, "hamiltonian", layer=wrong)) > 8


@pytest.mark.parametrize("step", [pm.Slice, pm.DEMetropolisZ])
def test_pymcs_own_steps_match_it_through_our_rounds(step):
    assert awkward_z(draws_of(awkward_model(), step, thin=2)) < 4


@pytest.mark.parametrize("sampler", THIN)
def test_leaving_out_the_jacobian_fails(sampler, monkeypatch):
    logp = pm.Model.logp
    monkeypatch.setattr(pm.Model, "logp", lambda m, vars, jacobian, sum: logp(m, vars, False, sum))
    assert linear_z(draws_of(linear_model(), sampler)) > 8


def drift_without_hastings(target, state, rng):
    q, density, step, scales, _ = state
    new = q.copy()
    for i in range(len(q)):
        sd = step * scales[i]
        new[i] += 0.5 * sd**2 * density[1 + i] + sd * rng.standard_normal()
    return new, evaluate(target, new), 0.0, 1


class WrongLangevin(Langevin):
    kernel = staticmethod(drift_without_hastings)


@pytest.mark.parametrize("target", TARGETS)
def test_leaving_out_the_hastings_ratio_fails(target):
    build, z = TARGETS[target]
    assert z(draws_of(build(), lambda: JointMetropolis(proposal=WrongLangevin()), thin=10)) > 8


@cache
def network_summaries(sampler, prior_scale=1.0, collapsed=False):
    options = {"prior_scale": prior_scale, "noise_prior": (ALPHA, BETA)}
    model = regression_model(X, Y, hidden_layer_sizes=(3,), **options)
    thin = THIN[sampler] * (1 if sampler == "nuts" or collapsed else 3)
    w = draws_of(model, sampler, thin, layer=output_layer(model) if collapsed else None)
    hidden = np.maximum(np.array([2.0, -2.0]) @ w["W1"].values / np.sqrt(2) + w["b1"].values, 0)
    f = (hidden * w["W2"].values).sum(-1) * np.sqrt(2 / 3) + w["b2"].values
    return f, f**2, np.log(w["sigma2"].values)


def z_against_nuts(summaries):
    return max(
        abs(ours.mean() - theirs.mean()) / np.hypot(error_of(ours), error_of(theirs))
        for ours, theirs in zip(summaries, network_summaries("nuts"), strict=True)
    )


@pytest.mark.parametrize("sampler", ["metropolis", "langevin", "hamiltonian", "preconditioned"])
def test_sampler_agrees_with_nuts_on_a_network(sampler):
    assert z_against_nuts(network_summaries(sampler)) < 4


def test_integrating_out_a_networks_last_layer_agrees_with_nuts():
    assert z_against_nuts(network_summaries("hamiltonian", collapsed=True)) < 4


def test_another_prior_does_not_agree_with_nuts():
    assert z_against_nuts(network_summaries("hamiltonian", prior_scale=0.7)) > 8


@pytest.mark.slow
def test_ranks_of_the_truth_are_uniform_unless_the_prior_is_wrong():
    assert calibration.p_value(calibration.ranks("collapsed", 40)) > 0.01
    assert calibration.p_value(calibration.ranks("collapsed", 25, prior_scale=0.2)) < 0.001


@pytest.mark.slow
@pytest.mark.parametrize("prior", ["infinite", "adaptive"])
def test_ranks_are_uniform_under_the_default_priors_unless_the_truth_is_not_theirs(prior):
    assert calibration.p_value(calibration.prior_ranks(prior, 200)) > 0.01
    assert calibration.p_value(calibration.prior_ranks(prior, 25, inflated=5)) < 0.001


def test_map_is_the_maximum_of_likelihood_times_prior_without_a_jacobian():
    found = draws_of(linear_model(), "map", thin=1).isel(chain=0, draw=0)
    A, noise = np.column_stack([X, np.ones(len(X))]), 1.0
    for _ in range(200):
        theta = np.linalg.solve(A.T @ A / noise + np.eye(3) / TAU**2, A.T @ Y / noise)
        noise = (BETA + 0.5 * np.sum((Y - A @ theta) ** 2)) / (ALPHA + 1 + len(Y) / 2)
    np.testing.assert_allclose([*found["W1"], found["b1"], found["sigma2"]], [*theta, noise], 1e-3)


def test_advi_finds_the_exact_means_and_conditional_spread():
    problem = Problem(linear_model(), len(X), lambda posterior: posterior)
    result, _ = sample(problem, "advi")
    _, weight, means, covariances = exact_linear()
    theta = result.q[..., :3].reshape(-1, 3)
    mean_field_sd = np.einsum("g,gii->i", weight, np.linalg.inv(covariances)) ** -0.5
    np.testing.assert_allclose(theta.mean(axis=0), weight @ means, atol=0.05)
    np.testing.assert_allclose(theta.std(axis=0), mean_field_sd, rtol=0.15)
    assert result.convergence.approximate
    assert not result.convergence.converged
