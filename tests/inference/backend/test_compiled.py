"""Our machine code, against PyTensor's own evaluation of the same graphs."""

import pickle

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import special

from bayesmlp.inference.backend.compiled import Program
from bayesmlp.inference.density import LogDensity
from bayesmlp.inference.parameters import Parameters, interpreted
from bayesmlp.models import classification_model, regression_model

RNG = np.random.default_rng(0)
INDEX = pytensor.shared(np.array([2, 0, -1, 2]))


def assert_compiles(graph, *shapes, native=True):
    """The value and the gradients of a graph of random arrays."""
    inputs = [pt.tensor(shape=shape) for shape in shapes]
    values = [RNG.normal(size=shape) for shape in shapes]
    result = graph(*inputs)
    outputs = [result, *pt.grad(pt.sin(result).sum(), inputs)]
    bound = Program(outputs, dict(zip(inputs, shapes, strict=True))).bind()
    expected = np.hstack([np.ravel(v) for v in interpreted(inputs, outputs)(*values)])
    q = np.hstack([value.ravel() for value in values])
    np.testing.assert_allclose(bound(q[None])[0], expected, rtol=1e-10, atol=1e-11)
    assert native != ("(ptr %q, ptr %values, ptr %work)" in bound.machine.text)


@pytest.mark.parametrize("shape", [(1, 1, 1), (7, 5, 1), (1, 9, 70), (19, 1, 3), (21, 17, 35)])
def test_products_of_every_shape_and_layout(shape):
    n, k, m = shape
    data = pytensor.shared(RNG.normal(size=(n, k)))
    assert_compiles(lambda a, b, c: a @ b + c.T @ b + data @ b, (n, k), (k, m), (k, n))


GRAPHS = {
    "sums": lambda x: x.sum(0)[:, None] + x.sum(1) + x.max(1) * x.min() + x[:3].mean(),
    "slices": lambda x: x[::-2, 1:4] * x[3, :3] + x.reshape((-1, 3))[:6],
    "joins": lambda x: (
        pt.concatenate([x, 2 * x[:, :3], pt.ones((11, 1))], 1) * pt.stack([x[0, 0], x[1, 1]]).sum()
    ),
    "picks": lambda x: x[INDEX] * x[INDEX, INDEX][:, None] + x[:4, INDEX].sum(),
    "updates": lambda x: x[INDEX].inc(x[0])[2:5, ::2].set(x[1, 1]),
    "logic": lambda x: pt.switch(
        (x > 0) & ~(x > 1) | pt.eq(x, 3), abs(x) ** 1.7, pt.clip(x, -1, 0.5)
    ),
    "softmax": lambda x: pt.special.log_softmax(x, axis=1) + pt.special.softmax(x.T, axis=0).T,
    "special": lambda x: pt.gammaln(x**2 + 1) + pt.erf(x) + pt.log1mexp(-(x**2)) + pt.tanh(x),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_each_kind_of_operation(name):
    assert_compiles(GRAPHS[name], (11, 18))


def test_an_operation_without_loops_is_run_by_python():
    assert_compiles(
        lambda x: pt.linalg.cholesky(x @ x.T + pt.eye(4)).cumsum(0) + pt.arctan(x),
        (4, 4),
        native=False,
    )


@pytest.mark.parametrize(
    ("ours", "exact"),
    [
        *((pt.exp, np.exp), (pt.log, np.log), (pt.log1p, np.log1p), (pt.sigmoid, special.expit)),
        (pt.softplus, lambda x: np.logaddexp(0, x)),
    ],
)
def test_elementary_functions_are_exact_to_rounding_and_keep_their_limits(ours, exact):
    sizes = np.append(np.logspace(-300, 300, 601), RNG.uniform(0, 30, 500))
    x, variable = np.r_[sizes, -sizes, 0, np.inf, -np.inf, np.nan], pt.dvector()
    with np.errstate(all="ignore"):
        found = Program([ours(variable)], {variable: x.shape}).bind()(x[None])[0]
        np.testing.assert_allclose(found, exact(x), rtol=2e-15)


def network(rows, build=regression_model, **options):
    X = RNG.normal(size=(rows, 3))
    return build(X, np.arange(rows) % 3, hidden_layer_sizes=(16,), prior_scale=1.0, **options)


def density_of(model):
    return LogDensity(model, Parameters(model).shapes, gradient=True)


def assert_matches_pymc(model, density):
    parameters = Parameters(model)
    q = parameters.scattered(np.random.default_rng(0))
    reference = interpreted(model.value_vars, [model.logp(), model.dlogp()])
    np.testing.assert_allclose(
        density(q), np.hstack(reference(*parameters.split(q).values())), 1e-8
    )


def test_a_tall_table_is_summed_in_blocks_also_after_pickling():
    model = network(2500, classification_model, prior="adaptive")
    density = density_of(model)
    assert len(density.blocks) == 3
    assert_matches_pymc(model, density)
    assert_matches_pymc(model, pickle.loads(pickle.dumps(density)))


def test_rows_that_depend_on_one_another_are_not_cut_into_blocks():
    with pm.Model() as model:
        x, y = pm.Data("x", RNG.normal(size=1500)), pm.Data("targets", RNG.normal(size=1500))
        pm.Normal("y", pm.Normal("slope") * (x - x.mean()), observed=y)
    density = density_of(model)
    assert len(density.blocks) == 1
    assert_matches_pymc(model, density)


def test_a_model_of_another_kind_and_a_parameter_out_of_range():
    with pm.Model() as model:
        sd = pm.Normal("sd", 3, 0.1)
        pm.Dirichlet("shares", np.ones(3))
        pm.MvNormal("y", np.zeros(3), sd * np.eye(3) + 0.5, observed=RNG.normal(size=(5, 3)))
        pm.Normal("z", 0, sd, observed=1.0)
    density = pickle.loads(pickle.dumps(density_of(model)))
    assert_matches_pymc(model, density)
    assert not np.isfinite(density(np.array([-1.0, 0, 0]))[0])
