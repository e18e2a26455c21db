"""With our compiler off, the estimators give the same answers from PyTensor's own backend."""

import numpy as np
import pytensor
import pytest
from pytensor.compile import Mode
from sklearn.base import clone

from bayesmlp import BayesianMLPClassifier, BayesianMLPRegressor, BayesianMLPSurvival
from bayesmlp.inference.backend.lowering import Lowering

RNG = np.random.default_rng(0)
X = RNG.normal(size=(30, 2))
Y = X[:, 0] + 0.3 * RNG.normal(size=30)
# The chains are so short that differences in rounding have no time to grow.
SHORT = {"hidden_layer_sizes": (2,), "chains": 2, "draws": 4, "tune": 0, "random_state": 0}
CASES = {
    "regression": (BayesianMLPRegressor(**SHORT), X[:, :1], Y),
    "classes": (BayesianMLPClassifier(prior="normal", **SHORT), X, np.digitize(Y, [-0.5, 0.5])),
    "survival": (BayesianMLPSurvival(prior="normal", **SHORT), X, np.c_[np.exp(Y), Y < 1]),
}


def answers(estimator, X, y):
    estimator = clone(estimator).fit(X, y)
    found = [estimator.log_predictive_density(X, y), estimator.importance().select_dtypes(float)]
    methods = [name for name in ("predict", "predict_interval") if hasattr(estimator, name)]
    return estimator, found + [getattr(estimator, name)(X) for name in methods]


def assert_the_same_when_off(monkeypatch, *case):
    compiled, expected = answers(*case)
    monkeypatch.setenv("BAYESMLP_COMPILER", "off")
    monkeypatch.setattr(Lowering, "__init__", lambda *_, **__: pytest.fail("It was compiled."))
    fallen_back, found = answers(*case)
    for ours, theirs in zip(expected, found, strict=True):
        np.testing.assert_allclose(theirs, ours, rtol=1e-5, atol=1e-7)
    (note,) = set(fallen_back.notes_) - set(compiled.notes_)
    assert "BAYESMLP_COMPILER is off" in note


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_each_kind_of_outcome(name, monkeypatch):
    with pytensor.config.change_flags(mode=Mode("py", "fast_run").excluding("fusion", "inplace")):
        assert_the_same_when_off(monkeypatch, *CASES[name])


@pytest.mark.slow
def test_the_papers_sampler_on_pytensors_default_backend(monkeypatch):
    options = SHORT | {"hidden_layer_sizes": (), "thin": 5, "n_jobs": 1}
    linear = BayesianMLPRegressor(sampler="metropolis", **options)
    assert_the_same_when_off(monkeypatch, linear, X, Y)
