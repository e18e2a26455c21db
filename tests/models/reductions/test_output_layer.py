import numpy as np
import pytest
from scipy import stats

from bayesmlp.families import Regression
from bayesmlp.features.rows import Rows
from bayesmlp.inference import Hamiltonian
from bayesmlp.inference.collapsing import CollapsedMetropolis
from bayesmlp.inference.parameters import Parameters, interpreted
from bayesmlp.models import regression_model
from bayesmlp.models.fitting.beforehand import fit_parts
from bayesmlp.models.fitting.building import Build
from bayesmlp.models.fitting.inputs import InputColumns
from bayesmlp.models.fitting.parts import Parts
from bayesmlp.models.reductions.output_layer import output_layer
from bayesmlp.specification.contract import bind
from bayesmlp.specification.model_file import ModelFile
from bayesmlp.specification.shipped import template_for

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(45, 3)), RNG.normal(size=(45, 2))
OPTIONS = {"hidden_layer_sizes": (5,), "prior_scale": 1.0, "noise_prior": (2, 1)}
PRIOR = "pm.Normal(name, 0, tau, shape=shape)"


def built(path=None, extras=None, y=Y, **options):
    extras, family = extras or {}, Regression.learn(y)
    options = options | ({} if options.get("prior") == "infinite" else OPTIONS)
    own = template_for("regression", options, extras, "auto")
    file = ModelFile.read(path) if path else ModelFile(own, "regression.py", shipped=True)
    rows, start = Rows(X, y, extras), Build(Parts(), InputColumns.plain(X))
    return fit_parts(start, lambda build: bind(file, rows, options, family, build)).model


GROUPS, WEIGHTS = {"groups": np.arange(45) % 4}, {"sample_weight": RNG.uniform(0.5, 2, 45)}
INFINITE = {"prior": "infinite", "likelihood": "learned"}


@pytest.mark.parametrize(
    ("extras", "options", "drawn", "dense"),
    [
        (GROUPS | WEIGHTS, {"prior": "adaptive"}, "line_raw curves W2 b2 group_effects", None),
        ({}, INFINITE, "W1 b1", 0),
        (GROUPS, INFINITE, "W1 b1 group_effects", 5),
        (GROUPS, INFINITE | {"y": Y[:, 0] + X[:, 0]}, "W1 b1 group_effects", 5),
    ],
)
def test_the_marginal_density_and_its_gradient_are_the_full_models(extras, options, drawn, dense):
    """log p(rest) = log p(rest, w) − log p(w | rest) at any w. The last is Normal in w."""
    model = built(extras=extras, **options)
    layer, parameters = output_layer(model), Parameters(model)
    assert {v.name for v in layer.weights} == set(drawn.split())
    assert layer.orthogonal == (0 if dense is None else layer.size[0] - dense)
    step = CollapsedMetropolis(model=model, layer=layer, proposal=Hamiltonian())
    point = parameters.split(parameters.scattered(RNG))
    q = np.concatenate([point[v.name].ravel() for v in step.vars])
    step.density.hold({"noise": np.zeros(layer.size)})
    found = step.density(q)  # with no noise, its draw is the conditional mean

    full = interpreted(
        model.value_vars,
        [model.logp(), model.dlogp([model.values_to_rvs[v] for v in layer.weights])],
    )
    ends = np.cumsum([point[v.name].size for v in layer.weights])

    def at(w):
        parts = zip(layer.weights, np.split(w, ends[:-1]), strict=True)
        return full(*(point | {v.name: part.reshape(v.type.shape) for v, part in parts}).values())

    mean = found[1 + len(q) :]
    joint, slope = at(mean)
    np.testing.assert_allclose(slope, 0, atol=1e-8)
    precision = -np.array([at(mean + unit)[1] for unit in np.eye(len(mean))])
    conditional = stats.multivariate_normal.logpdf(mean, mean, np.linalg.inv(precision))
    assert found[0] == pytest.approx(joint - conditional)
    moves = []  # of the draw, for each Normal number behind it
    for unit in np.eye(len(mean)):
        step.density.hold({"noise": unit})
        moves.append(step.density(q)[1 + len(q) :] - mean)
    np.testing.assert_allclose(np.transpose(moves) @ moves, np.linalg.inv(precision), atol=1e-7)
    differences = [
        (step.density(q + h)[0] - step.density(q - h)[0]) / 2e-5 for h in 1e-5 * np.eye(len(q))
    ]
    np.testing.assert_allclose(found[1 : 1 + len(q)], differences, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("old", "new", "holds"),
    [
        (PRIOR, "pm.Normal(name, 0, 3, shape=shape)", True),
        (PRIOR, f"{PRIOR} if name[1] == '2' else pm.Laplace(name, 0, 1, shape=shape)", True),
        (PRIOR, "pm.Laplace(name, 0, 1, shape=shape)", False),
        (PRIOR, "pm.Normal(name, 0.1, tau, shape=shape)", False),
        (PRIOR, f"pm.math.abs({PRIOR})", False),
        (PRIOR, "pm.Normal(name, 0, 1 + np.indices(shape).sum(0), shape=shape)", False),
        ('"y", f, sigma', '"y", pm.math.tanh(f), sigma', False),
        ('"y", f, sigma', '"y", f, sigma * pm.math.exp(f)', False),
        (
            "        sigma2 = ",
            "        pm.Potential('p', -abs(model['W2']).sum())\n        sigma2 = ",
            False,
        ),
    ],
)
def test_it_follows_an_edit(edited, old, new, holds):
    assert (output_layer(built(edited(old, new))) is not None) == holds


def test_other_likelihoods_have_none():
    assert output_layer(regression_model(X, Y, likelihood="student_t", **OPTIONS)) is None
