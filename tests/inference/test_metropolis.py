import multiprocessing

import numpy as np
import pymc as pm
import pytest

from bayesmlp.inference import Hamiltonian, JointMetropolis, RandomWalk
from bayesmlp.models import regression_model

RNG = np.random.default_rng(0)
X = RNG.normal(size=(30, 3))
Y = np.sin(X[:, 0]) + 0.3 * RNG.normal(size=30)
QUIET = {"quiet": True, "compute_convergence_checks": False, "random_seed": 0, "chains": 2}


@pytest.fixture(scope="module")
def model():
    return regression_model(X, Y, hidden_layer_sizes=(16,), prior_scale=1.0, noise_prior=(2, 0.2))


def run(model, draws=100, tune=100, cores=1, mp_ctx=None, **options):
    with model:
        step = JointMetropolis(**options)
        return pm.sample(draws, tune=tune, step=step, cores=cores, mp_ctx=mp_ctx, **QUIET)


def test_it_is_one_blocked_pymc_metropolis_step(model):
    step = JointMetropolis(model=model)
    assert isinstance(step, pm.Metropolis)
    assert step.vars == model.value_vars


def test_all_variables_move_together_or_not_at_all(model):
    posterior = run(model, thin=1).posterior
    moved = posterior["sigma2"].diff("draw") != 0
    assert 0 < moved.mean() < 1
    assert ((posterior["W1"].diff("draw") != 0) == moved).all()


def test_tuning_lands_in_the_papers_range_and_then_freezes(model):
    stats = run(model, thin=200, tune=200).sample_stats
    assert all(0.23 < rate < 0.45 for rate in stats["accepted"].mean("draw"))
    assert (stats["scaling"].diff("draw") == 0).all()


def test_scales_that_the_user_fixes_are_obeyed(model):
    posterior = run(model, 500, proposal=RandomWalk(scale=1e-5, noise_scale=1e-4)).posterior
    assert posterior["W1"].diff("draw").std() == pytest.approx(1e-5, rel=0.05)
    assert np.log(posterior["sigma2"]).diff("draw").std() == pytest.approx(1e-4, rel=0.1)


@pytest.mark.parametrize("fixed", [{"scale": 0.02}, {"noise_scale": 0.05}])
def test_one_fixed_scale_stays_while_the_other_is_tuned(model, fixed):
    posterior = run(model, 600, tune=2000, proposal=RandomWalk(**fixed)).posterior
    values = posterior["W1"] if "scale" in fixed else np.log(posterior["sigma2"])
    steps = values.diff("draw").values
    assert steps[steps != 0].std() == pytest.approx(*fixed.values(), rel=0.15)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("start_method", ["fork", pytest.param("spawn", marks=pytest.mark.slow)])
def test_draws_are_the_same_in_one_process_and_in_several(model, start_method):
    if start_method not in multiprocessing.get_all_start_methods():
        pytest.skip(f"This platform cannot {start_method}.")
    here = run(model, thin=20).posterior["W1"]
    np.testing.assert_array_equal(
        run(model, cores=2, mp_ctx=start_method, thin=20).posterior["W1"], here
    )
    assert not np.array_equal(here[0], here[1])


def test_the_order_of_the_variables_given_does_not_matter(model):
    backwards = run(model, vars=model.free_RVs[::-1], thin=5).posterior
    np.testing.assert_array_equal(backwards["W1"], run(model, thin=5).posterior["W1"])


def test_pymcs_progress_bar_shows_the_acceptance_rate(model, capsys):
    with model:
        pm.sample(20, tune=20, step=JointMetropolis(), cores=1, chains=1)
    shown = capsys.readouterr()
    assert "Accept" in shown.out + shown.err


def test_divergent_paths_are_rejected_and_counted(model):
    idata = run(model, tune=0, proposal=Hamiltonian(step_size=50.0), thin=3)
    assert (idata.sample_stats["divergences"] == 3).all()
    assert (idata.posterior["W1"].diff("draw") == 0).all()


def test_it_shares_a_model_with_a_discrete_step():
    with pm.Model():
        z = pm.Bernoulli("z", 0.3)
        x = pm.Normal("x", 2 * z, 1)
        with pytest.raises(ValueError, match="continuous variables only, not z"):
            JointMetropolis()
        idata = pm.sample(3000, step=JointMetropolis([x], thin=5), cores=1, **QUIET)
    draws = idata.posterior
    assert draws["x"].where(draws["z"] == 1).mean() == pytest.approx(2, abs=0.15)
    assert draws["z"].mean() == pytest.approx(0.3, abs=0.06)


@pytest.mark.parametrize(
    "make",
    [
        lambda: JointMetropolis(thin=0),
        lambda: JointMetropolis(proposal="hamiltonian"),
        lambda: RandomWalk(scale=-1),
        lambda: Hamiltonian(target_accept=1.2),
    ],
)
def test_bad_options_are_refused(model, make):
    with model, pytest.raises(ValueError, match="must"):
        make()
