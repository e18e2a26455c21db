"""A new column role and a new likelihood, each from one function and one entry in a table."""

import shlex

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from sklearn.base import clone

from bayesmlp import BayesianMLPRegressor, evaluate, load
from bayesmlp.cli import main
from bayesmlp.features.roles import ROLES, ColumnRole
from bayesmlp.models.templates.catalogue import LIKELIHOODS, Likelihood

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(80, 3)), columns=["dose", "drift", "tare"])
SHORT = {"chains": 2, "draws": 60, "tune": 50, "n_jobs": 1, "random_state": 0}
FLAGS = "--hidden 0 --chains 2 --draws 60 --tune 50 --jobs 1"


def offset(column):
    return column.to_numpy(dtype=float)


def geometric_likelihood(f, targets):
    chance = 1 / (1 + pm.math.exp(f))
    pm.NegativeBinomial("y", n=1, p=chance, observed=targets, shape=f.shape)


def test_a_role_of_several_columns_reaches_every_part(monkeypatch, edited, tmp_path):
    role = ColumnRole("offsets", "their sum is added", offset, several=True, absent=0.0)
    monkeypatch.setitem(ROLES, "offsets", role)
    monkeypatch.chdir(tmp_path)
    path = edited(
        *("STANDARDIZE_Y = True", "STANDARDIZE_Y = False"),
        *("    **options: Any,", "    offsets=None,\n    **options: Any,"),
        *(
            "        sigma2 = ",
            "        f += pm.Data('offsets', offsets).sum(1)\n        sigma2 = ",
        ),
    )
    y = X.sum(axis=1) + 0.1 * RNG.normal(size=80)
    model = BayesianMLPRegressor((), offsets=["drift", "tare"], model_file=path, **SHORT)
    model = clone(model).fit(X, y)
    assert model.encoder_.columns_ == ["dose"]
    np.testing.assert_allclose(model.predict(X), X.sum(axis=1), atol=0.15)
    np.testing.assert_allclose(model.predict(X[["dose"]]), X["dose"], atol=0.15)
    assert model.explain(X[:1]).index.unique("column").tolist() == ["dose", "drift and tare"]
    model.save("m.nc")
    np.testing.assert_array_equal(load("m.nc", path).predict(X), model.predict(X))
    assert evaluate(model, X, y, folds=2, repeats=1).scores["rmse"]["bnn"] < 0.15

    X.assign(y=y).to_csv("t.csv", index=False)
    for line in (
        f"fit t.csv --target y --offsets drift,tare --model-file mine.py {FLAGS} -o m.nc",
        "predict m.nc t.csv --model-file mine.py -o out.csv",
    ):
        assert main(shlex.split(line)) == 0
    np.testing.assert_allclose(pd.read_csv("out.csv")["prediction"], model.predict(X), atol=1e-6)


def test_an_argument_that_is_no_role_of_the_estimator_is_refused():
    with pytest.raises(TypeError, match="no argument 'exposur'"):
        BayesianMLPRegressor(exposur="years")


def test_a_likelihood_of_counts_reaches_the_estimator_and_the_command(monkeypatch, tmp_path):
    monkeypatch.setitem(LIKELIHOODS, "geometric", Likelihood("counts", __file__))
    monkeypatch.chdir(tmp_path)
    y = RNG.geometric(1 / (1 + np.exp(X["dose"]))) - 1
    X.assign(y=y).to_csv("t.csv", index=False)
    assert main(shlex.split(f"fit t.csv --target y --likelihood geometric {FLAGS} -o m.nc")) == 0
    model = load("m.nc")
    exact = stats.geom.logpmf(y + 1, 1 / (1 + model.sample_mean(X).values))
    np.testing.assert_allclose(model.idata_.log_likelihood["y"], exact, rtol=1e-8)
