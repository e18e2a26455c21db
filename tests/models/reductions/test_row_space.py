import arviz as az
import numpy as np
import pytest
import xarray as xr

from bayesmlp import BayesianMLPRegressor
from bayesmlp.families import Regression
from bayesmlp.features import TableEncoder
from bayesmlp.models import RowSpace
from bayesmlp.specification import blueprint
from bayesmlp.specification.choosing import draw_up
from bayesmlp.specification.model_file import ModelFile
from bayesmlp.specification.request import Request

RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(6, 30)), RNG.normal(size=(8, 30))
Y = X[:, 0] + 0.3 * RNG.normal(size=6)
PRIOR = "pm.Normal(name, 0, tau, shape=shape)"


def test_the_transformer_keeps_inner_products_and_measures_the_distance():
    space = RowSpace().fit(X)
    inside, new = space.transform(X), space.transform(NEW)
    assert inside.shape == (6, 7)
    assert not inside[:, -1].any()
    np.testing.assert_allclose(new @ inside.T, NEW @ X.T)
    np.testing.assert_allclose(np.linalg.norm(new, axis=1), np.linalg.norm(NEW, axis=1))


@pytest.fixture(scope="module")
def fits():
    options = {"prior_scale": 1.0, "noise_prior": (3, 1), "sampler": "hamiltonian", "n_jobs": 1}
    model = BayesianMLPRegressor(**options, draws=800, thin=2, random_state=0)
    reduced = BayesianMLPRegressor(**model.get_params()).fit(X, Y)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blueprint, "affords", lambda work: False)
        full = model.fit(X, Y)
    assert (reduced.model_["W1"].type.shape, full.model_["W1"].type.shape) == ((6, 16), (30, 16))
    return reduced, full


def row_by_row(model, draws=None):
    posterior = model._posterior
    rows = posterior.blueprint.data(model._rows(NEW))
    means = posterior.predictor.mean(posterior.draws if draws is None else draws, rows)
    return xr.DataArray(
        posterior.family.decode(means).reshape(4, -1, 8), dims=("chain", "draw", "row")
    )


def z(ours, theirs):
    """The largest difference in a mean or an sd, in Monte Carlo standard errors."""
    return max(
        float(
            (
                abs(getattr(ours, of)(("chain", "draw")) - getattr(theirs, of)(("chain", "draw")))
                / np.hypot(az.mcse(ours, method=method), az.mcse(theirs, method=method))
            ).max()
        )
        for of, method in {"mean": "mean", "std": "sd"}.items()
    )


def test_reduced_and_full_models_agree_on_new_rows_singly(fits):
    reduced, full = fits
    assert z(row_by_row(reduced), row_by_row(full)) < 4
    np.testing.assert_allclose(reduced.predict_interval(NEW), full.predict_interval(NEW), atol=0.35)


def test_without_the_distance_column_they_do_not(fits):
    reduced, full = fits
    variables = reduced._posterior.variables.copy(deep=True)
    variables["W1"][:, :, -1] = 0
    assert (
        z(row_by_row(reduced, reduced._posterior.predictor.stack(variables)), row_by_row(full)) > 8
    )


def test_they_agree_jointly_only_when_the_unseen_part_is_drawn_in_full(fits):
    reduced, full = fits
    truth = full.sample_mean(NEW)
    assert z(reduced.sample_mean(NEW), truth) < 4
    assert z(reduced.sample_mean(NEW).mean("row"), truth.mean("row")) < 4
    assert z(row_by_row(reduced).mean("row"), truth.mean("row")) > 8


def reduces(path=None, **options):
    file = ModelFile.given(path, Regression)
    options = {"prior_scale": 1.0} | options
    found = draw_up(Request(X, Y, None, file, options, TableEncoder(), Regression))
    notes = found.reduce()
    assert ("reduction: off" in notes[-1]) == (found.basis is None)
    return found.basis is not None


@pytest.mark.parametrize(
    ("options", "holds"),
    [
        ({"prior": "hierarchical"}, True),
        ({"prior": "horseshoe"}, True),
        ({"likelihood": "heteroscedastic"}, True),
        ({"hidden_layer_sizes": ()}, True),
        ({"prior": "laplace"}, False),
        ({"prior": "ard"}, False),
    ],
)
def test_the_reduction_is_on_for_the_options_that_allow_it(options, holds):
    assert reduces(**options) == holds


@pytest.mark.parametrize(
    ("old", "new", "holds"),
    [
        (PRIOR, "pm.Normal(name, 0, 3, shape=shape)", True),
        (PRIOR, "pm.Normal(name, 0, pm.HalfNormal(name + '_sd'), shape=shape)", True),
        (PRIOR, f"{PRIOR} if name == 'W1' else pm.Laplace(name, 0, 1, shape=shape)", True),
        (PRIOR, "pm.StudentT(name, nu=4, shape=shape)", False),
        (PRIOR, "pm.Normal(name, 0.1, tau, shape=shape)", False),
        (PRIOR, "pm.Normal(name, 0, 1 + np.indices(shape).sum(0), shape=shape)", False),
        (PRIOR, "pm.Normal(name, 0, 1 / np.prod(shape), shape=shape)", True),
        (PRIOR, f"pm.math.abs({PRIOR})", False),
        ("(inputs, outputs,", "(pm.math.tanh(inputs), outputs,", False),
        ("        sigma2 = ", "        f = f + inputs[:, 20]\n        sigma2 = ", True),
        (
            "        sigma2 = ",
            "        pm.Potential('p', -abs(model['W1']).sum())\n        sigma2 = ",
            False,
        ),
    ],
)
def test_the_reduction_follows_an_edit(edited, old, new, holds):
    assert reduces(edited(old, new)) == holds
