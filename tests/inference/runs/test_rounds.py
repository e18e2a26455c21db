import importlib
import re

import numpy as np
import pymc as pm
import pytest

from bayesmlp.inference import JointMetropolis
from bayesmlp.inference.runs import samplers
from bayesmlp.inference.runs.optimise import starts
from bayesmlp.inference.runs.problem import Lengths, Problem
from bayesmlp.inference.runs.progress import Progress
from bayesmlp.inference.runs.rounds import Plan, run_step
from bayesmlp.inference.runs.samplers import choose_sampler, sample
from bayesmlp.models import regression_model


def gaussian(sds=(1.0, 1.0, 1.0), n_jobs=1, **lengths):
    with pm.Model() as model:
        pm.Normal("x", 0, pm.Data("sds", np.array(sds)), shape=3)
    return Problem(model, 1, lambda draws: draws, Lengths(**lengths), n_jobs=n_jobs)


def walk(problem, cap):
    plan = Plan("metropolis", tune=200, draws=50, thin=1, first_round=0, cap=cap)
    points = np.random.default_rng(0).normal(size=(4, 3))
    return run_step(problem, JointMetropolis(model=problem.model), points, plan)


def test_a_run_extends_itself_until_it_converges_in_bounded_memory():
    result = walk(gaussian(), cap=100)
    assert result.convergence.converged
    assert 50 < result.q.shape[1] <= 1000
    assert result.convergence.thin > 1


def test_at_its_cap_a_run_returns_its_draws_unconverged():
    result = walk(gaussian(), cap=1e-4)
    assert not result.convergence.converged
    assert result.q.shape[1] >= 50


def test_lengths_that_are_given_are_obeyed():
    result, _ = sample(gaussian(chains=3, draws=17, tune=5, thin=7), "metropolis")
    assert result.q.shape == (3, 17, 3)
    assert (result.stats["evaluations"] == 7 + 1).all()


def test_under_auto_a_large_thin_shortens_the_paths():
    result, _ = sample(gaussian((1, 1, 1e-3), draws=5, tune=0, thin=100), "auto")
    assert 100 < result.stats["evaluations"].max() <= 301


def test_thinning_grows_with_autocorrelation():
    even, uneven = (sample(gaussian(sds), "metropolis")[0] for sds in [(1, 1, 1.0), (1, 1, 0.03)])
    assert uneven.convergence.thin > 3 * even.convergence.thin


def test_a_population_sampler_runs():
    result, _ = sample(gaussian(draws=800, thin=2), pm.DEMetropolis)
    assert result.q.std() == pytest.approx(1, abs=0.15)


class CtrlC(Progress):
    def advance(self, units=1):
        if self.label.endswith("extending"):
            raise KeyboardInterrupt


def test_an_interrupt_keeps_the_draws_so_far():
    problem = gaussian()
    problem.progress = CtrlC(shown=False)
    result = walk(problem, cap=100)
    assert result.convergence.interrupted
    assert result.q.shape == (4, 50, 3)


def test_chains_that_have_not_settled_are_tuned_again_and_an_interrupt_keeps_the_first_draws(
    monkeypatch,
):
    steps = []

    def run_once(problem, step, *rest):
        steps.append(step.proposal.target_accept)
        if len(steps) == 2:
            raise KeyboardInterrupt
        return run_step(problem, step, *rest)

    monkeypatch.setattr(samplers, "_unsettled", lambda run: True)
    monkeypatch.setattr(samplers, "run_step", run_once)
    result, _ = sample(gaussian(), "auto")
    assert steps[0] < steps[1]
    assert result.convergence.interrupted
    assert result.q.shape == (4, 140, 3)


def test_a_step_that_drops_its_history_after_tuning_does_so_once(monkeypatch):
    calls = []
    stop = pm.DEMetropolisZ.stop_tuning
    monkeypatch.setattr(pm.DEMetropolisZ, "stop_tuning", lambda step: calls.append(stop(step)))
    monkeypatch.setattr("bayesmlp.inference.runs.chains.SECOND", 1e8)  # many slices
    sample(gaussian(chains=2, draws=200, tune=50, thin=1), pm.DEMetropolisZ)
    assert len(calls) == 2


def test_a_random_noise_model_does_not_weigh_the_rows_while_the_mean_is_fitted():
    with pm.Model() as model:
        mean, tilt = pm.Normal("mean", 0, 3), pm.Normal("tilt", 0, 2)
        side = pm.Data("side", np.array([-1.0, 1.0]))
        pm.Normal("y", mean, pm.math.exp(tilt * side), observed=side)
    problem = Problem(model, 2, lambda draws: draws, Lengths(chains=8), noise_variables=["tilt"])
    assert np.abs(starts(problem, optimised=True)[:, 0]).max() < 0.6


def test_progress_shows_the_phase_and_the_time_left(capsys):
    problem = gaussian(draws=20)
    problem.progress = Progress(shown=True)
    sample(problem, "metropolis")
    problem.progress.close()
    assert re.search(r"Sampling .* 100% 0:00:00", capsys.readouterr().err)


def test_progress_is_shown_in_a_running_kernel_and_not_for_importing_one(monkeypatch):
    importlib.import_module("ipykernel")
    assert not Progress(None).shown
    shell = type("ZMQInteractiveShell", (), {})
    monkeypatch.setattr("builtins.get_ipython", shell, raising=False)
    assert Progress(None).shown


@pytest.mark.parametrize(
    ("shape", "options", "expected"),
    [
        ((56, 56), {}, "hamiltonian"),
        ((2000, 8), {}, "hamiltonian"),
        ((100_000, 20), {}, "advi"),
        ((2000, 1000), {}, "advi"),
    ],
)
def test_auto_follows_its_written_rule(shape, options, expected):
    fixed = {"hidden_layer_sizes": (16,), "prior_scale": 1.0, "noise_prior": (2, 1)}
    model = regression_model(np.ones(shape), np.arange(shape[0]), **fixed | options)
    assert choose_sampler(Problem(model, shape[0], lambda draws: draws))[0] == expected
