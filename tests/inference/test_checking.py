"""The check at run time and the fallback, with a compiler that is made wrong on purpose."""

import math

import cloudpickle
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from llvmlite import binding
from pytensor.raise_op import Assert

from bayesmlp.inference import Hamiltonian, JointMetropolis
from bayesmlp.inference.backend.machine.arithmetic import Arithmetic
from bayesmlp.inference.backend.standing import CompilerMismatchError, compiler_notes, declare
from bayesmlp.inference.predictive import Predictor
from bayesmlp.inference.runs.problem import Lengths, Problem
from bayesmlp.inference.runs.samplers import sample

pytestmark = pytest.mark.usefixtures("quick_backend")
SAMPLERS = ["hamiltonian", "advi", "map", pytest.param("nuts", marks=pytest.mark.slow)]


@pytest.fixture
def wrong_above(monkeypatch):
    """Make our softplus(x) too large by 1 wherever x exceeds a bound."""

    def spoil(bound):
        right = Arithmetic.softplus
        monkeypatch.setattr(
            Arithmetic, "softplus", lambda m, x: m.add(right(m, x), m.compare("ogt", x, bound))
        )

    return spoil


def model_near_ten():
    """Chains start near a = 0, and end near 10; or near 9, under the wrong softplus."""
    with pm.Model() as model:
        X, targets = pm.Data("X", np.ones(1)), pm.Data("targets", np.full(1, 10.0))
        pm.Normal("y", pt.softplus(pm.Normal("a", 0, 10) * X), 0.1, observed=targets)
    return model


def run(model, sampler):
    steps = 400 if sampler in ("advi", "map") else 60
    problem = Problem(model, 1, lambda draws: draws, Lengths(2, 40, steps), n_jobs=1)
    return sample(problem, sampler)[0].q


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_mismatch_at_the_start_falls_back(wrong_above, sampler):
    wrong_above(-math.inf)
    model = model_near_ten()
    assert run(model, sampler).mean() == pytest.approx(10, abs=0.2)
    assert "disagreed on the log density" in compiler_notes(model)[0]


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_later_mismatch_is_an_error_that_names_the_switch(wrong_above, sampler):
    wrong_above(5.0)
    with pytest.raises(CompilerMismatchError, match="BAYESMLP_COMPILER=off"):
        run(model_near_ten(), sampler)


def test_the_step_checks_itself_under_pm_sample_also_as_a_copy(wrong_above):
    wrong_above(5.0)
    with model_near_ten():
        step = cloudpickle.loads(cloudpickle.dumps(JointMetropolis(proposal=Hamiltonian())))
    point = {"a": np.array(0.0)}
    for _ in range(50):
        point, _ = step.step(point)
    step.stop_tuning()
    with pytest.raises(CompilerMismatchError):
        step.step(point)


def test_a_wrong_gradient_alone_is_found(monkeypatch):
    monkeypatch.setattr(Arithmetic, "sigmoid", lambda m, x: m.named(0.0))
    assert JointMetropolis(proposal=Hamiltonian(), model=model_near_ten()).density.falls_back


def test_a_shipped_model_is_not_checked_until_something_is_added_to_it(wrong_above):
    wrong_above(-math.inf)
    with model_near_ten() as model:
        declare(model, shipped=True)
        assert not JointMetropolis().density.falls_back
        pm.Potential("more", -(model["a"] ** 2))
        assert JointMetropolis().density.falls_back


def test_the_switch_turns_the_compiler_off(wrong_above, monkeypatch):
    wrong_above(5.0)
    monkeypatch.setenv("BAYESMLP_COMPILER", "off")
    model = model_near_ten()
    declare(model, shipped=True)
    assert run(model, "hamiltonian").mean() == pytest.approx(10, abs=0.2)
    assert "BAYESMLP_COMPILER is off" in compiler_notes(model)[0]
    monkeypatch.setenv("BAYESMLP_COMPILER", "0")
    with pytest.raises(ValueError, match="must be on or off"):
        JointMetropolis(model=model)


def refuse():
    raise OSError("no executable memory")


@pytest.mark.parametrize(
    ("name", "broken"), [("check_jit_execution", refuse), ("address_of_symbol", lambda _: None)]
)
def test_code_that_cannot_be_linked_falls_back(monkeypatch, name, broken):
    monkeypatch.setattr(binding, name, broken)
    with pm.Model() as model:
        pm.Potential("p", 0.37 * pt.sin(pm.Flat("x")))
    assert JointMetropolis(model=model).density(np.ones(1)) == pytest.approx(0.37 * np.sin(1))
    assert "on this platform" in compiler_notes(model)[0]


def predictor_of(model):
    return Predictor(model, {rv.name: () for rv in model.free_RVs}, ["targets"], None)


def test_a_prediction_that_differs_at_once_falls_back(wrong_above):
    wrong_above(5.0)
    model = model_near_ten()
    found = predictor_of(model).mean(np.array([[9.0]]), {"X": np.ones(1)})
    assert found == pytest.approx(np.logaddexp(0, 9))
    assert "disagreed on a prediction" in compiler_notes(model)[0]


def test_a_prediction_that_differs_later_is_an_error(wrong_above):
    wrong_above(5.0)
    predictor, draws = predictor_of(model_near_ten()), np.ones((1, 1))
    assert predictor.mean(draws, {"X": np.ones(1)}) == pytest.approx(np.logaddexp(0, 1))
    with pytest.raises(CompilerMismatchError, match="a prediction"):
        predictor.mean(draws, {"X": np.full(1, 9.0)})


def test_a_prediction_raises_where_pymc_would():
    with pm.Model() as model:
        X, targets = pm.Data("X", np.ones(1)), pm.Data("targets", np.ones(1))
        pm.Normal("y", Assert("negative")(X * pm.Normal("a"), model["a"] > 0), 1, observed=targets)
    predictor, data = predictor_of(model), {"X": np.full(1, 2.0)}
    np.testing.assert_array_equal(predictor.mean(np.array([[1.0], [3.0]]), data), [[2], [6]])
    with pytest.raises(AssertionError, match="negative"):
        predictor.mean(np.array([[-1.0], [1.0], [3.0]]), data)
    assert not compiler_notes(model)
