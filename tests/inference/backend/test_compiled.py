"""The two files that reach into PyTensor, against PyMC's own evaluation of the same graphs."""

import pickle

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest

from bayesmlp.inference import compiled
from bayesmlp.inference.backend.narrow_dot import NarrowDot
from bayesmlp.inference.density import LogDensity
from bayesmlp.inference.parameters import Parameters, interpreted
from bayesmlp.models import regression_model


def network(rows, columns, prior_scale=1.0):
    rng = np.random.default_rng(rows)
    X, y = rng.normal(size=(rows, columns)), rng.normal(size=rows)
    options = {"prior_scale": prior_scale, "noise_prior": (2, 0.2)}
    return regression_model(X, y, hidden_layer_sizes=(16,), **options)


def density_of(model):
    return LogDensity(model, Parameters(model).shapes, gradient=True)


def assert_matches_pymc(model, density):
    parameters = Parameters(model)
    q = parameters.scattered(np.random.default_rng(0))
    reference = interpreted(model.value_vars, [model.logp(), model.dlogp()])
    np.testing.assert_allclose(
        density(q), np.hstack(reference(*parameters.split(q).values())), 1e-8
    )


def test_tables_of_other_sizes_and_settings_share_one_compilation():
    models = [network(20, 3), network(33, 7, prior_scale=0.4), network(2500, 5)]
    densities = [density_of(model) for model in models]
    assert len({id(density.compiled) for density in densities}) == 1
    assert [len(density.layouts) for density in densities] == [1, 1, 3]
    for model, density in zip(models, densities, strict=True):
        assert_matches_pymc(model, density)


def test_rows_that_depend_on_one_another_are_not_cut_into_blocks():
    rng = np.random.default_rng(0)
    with pm.Model() as model:
        x, y = pm.Data("x", rng.normal(size=1500)), pm.Data("targets", rng.normal(size=1500))
        pm.Normal("y", pm.Normal("slope") * (x - x.mean()), observed=y)
    density = density_of(model)
    assert len(density.layouts) == 1
    assert_matches_pymc(model, density)


def test_a_density_is_linked_again_after_pickling(monkeypatch):
    model = network(20, 3)
    density = density_of(model)
    pickled = pickle.dumps(density)
    monkeypatch.setattr(compiled, "_known", type(compiled._known)())
    copy = pickle.loads(pickled)
    assert copy.compiled is not density.compiled
    assert_matches_pymc(model, copy)


@pytest.mark.parametrize("columns", [1, 3, 35])
def test_narrow_products_equal_numpys_in_every_layout(columns):
    a, b = pt.dmatrices("a", "b")
    product = pytensor.function([a, b], NarrowDot(columns)(a, b), mode="NUMBA")
    rng = np.random.default_rng(0)
    for rows, inner, order in [(1, 1, "C"), (7, 5, "C"), (13, 9, "F")]:
        left = np.asarray(rng.normal(size=(rows, inner)), order=order)
        right = np.asarray(rng.normal(size=(inner, columns)), order=order)
        np.testing.assert_allclose(product(left, right), left @ right, atol=1e-12)
    with pytest.raises(ValueError, match="do not match"):
        product(np.ones((2, 3)), np.ones((4, columns)))
