"""A new kind of outcome, defined here alone: shares between 0 and 1, with a Beta likelihood."""

from pathlib import Path

import numpy as np
import pymc as pm
import pytest

from bayesmlp import BayesianMLPRegressor, evaluate, load
from bayesmlp.families import Regression
from bayesmlp.families.scoring import Scoring
from bayesmlp.models import Network

STANDARDIZE_Y = False


def build(X, y):
    with pm.Model() as model:
        network = Network(pm.Data("X", X), (), ())
        mean = pm.math.sigmoid(network(lambda name, shape: pm.Normal(name, 0, 2, shape=shape)))
        pm.Beta(
            "y",
            mu=mean,
            nu=pm.Gamma("nu", 2, 0.05),
            observed=pm.Data("targets", y),
            shape=mean.shape,
        )
    return model


if __name__ != "__bayesmlp_model__":  # this file is the family's model file too

    class ShareScoring(Scoring):
        def shown(self, scores):
            return ["mae", "coverage"]

    class Shares(Regression):
        task, scoring = "shares", ShareScoring()

        @classmethod
        def model_path(cls):
            return Path(__file__)

        @classmethod
        def learn(cls, y, transform=None, standardize=False):
            if np.max(y) >= 1:
                raise ValueError("A share lies below 1.")
            return super().learn(y, None, False)

    class ShareRegressor(BayesianMLPRegressor):
        _families = (Shares,)


def test_a_family_from_outside_fits_predicts_is_cross_validated_and_reported(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 2))
    truth = 1 / (1 + np.exp(-X[:, 0]))
    y = rng.beta(30 * truth, 30 * (1 - truth))
    model = ShareRegressor(
        sampler="metropolis", draws=50, tune=60, thin=20, n_jobs=1, random_state=0
    )
    np.testing.assert_allclose(model.fit(X, y).predict(X), truth, atol=0.08)
    assert "Beta" in model.report().html
    model.save(tmp_path / "shares.nc")
    assert isinstance(load(tmp_path / "shares.nc"), ShareRegressor)
    result = evaluate(model, X, y, folds=2, repeats=1)
    assert result.metric == "mae"
    assert result.scores["mae"]["ShareRegressor"] < result.scores["mae"]["training mean"] / 2
    with pytest.raises(ValueError, match="below 1"):
        evaluate(model, X, y + 1)
