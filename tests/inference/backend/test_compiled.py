"""Our machine code, against PyTensor's own evaluation of the same graphs."""

import gc
import pickle

import cloudpickle
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import linalg, special

from bayesmlp.inference.backend.compiled import Program
from bayesmlp.inference.backend.kronecker import Kronecker, blocks_of
from bayesmlp.inference.backend.machine import assembly
from bayesmlp.inference.backend.machine.cholesky import InverseRoot
from bayesmlp.inference.backend.standing import Standing
from bayesmlp.inference.density import LogDensity
from bayesmlp.inference.parameters import Parameters, interpreted
from bayesmlp.models import classification_model, regression_model

INDEX = pytensor.shared(np.array([2, 0, -1, 2]))


def normals(shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def assert_compiles(graph, *shapes, native=True):
    """The value and the gradients of a graph of random arrays."""
    inputs = [pt.tensor(shape=shape) for shape in shapes]
    values = [normals(shape, seed) for seed, shape in enumerate(shapes, start=1)]
    result = graph(*inputs)
    outputs = [result, *pt.grad(pt.sin(result).sum(), inputs)]
    program = Program(outputs, dict(zip(inputs, shapes, strict=True)))
    bound = program.bind()
    expected = np.hstack([np.ravel(v) for v in interpreted(inputs, outputs)(*values)])
    q = np.hstack([value.ravel() for value in values])
    np.testing.assert_allclose(bound(q[None])[0], expected, rtol=1e-10, atol=1e-11)
    assert native != program.falls_back


@pytest.mark.parametrize("shape", [(1, 1, 1), (7, 5, 1), (1, 9, 70), (19, 1, 3), (21, 17, 35)])
def test_products_of_every_shape_and_layout(shape):
    n, k, m = shape
    data = pytensor.shared(normals((n, k)))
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


def test_an_operation_without_loops_falls_back(quick_backend):
    assert_compiles(
        lambda x: pt.linalg.cholesky(x @ x.T + pt.eye(4)).cumsum(0) + pt.arctan(x),
        (4, 4),
        native=False,
    )


def compiled(graph, x):
    """An element-wise graph's values at x, from our machine code."""
    variable = pt.dvector()
    program = Program([graph(variable)], {variable: x.shape})
    found = program.bind()(x[None])[0]
    assert not program.falls_back
    return found


def log1mexp(x):
    return np.where(x < -0.7, np.log1p(-np.exp(x)), np.log(-special.expm1(x)))


@pytest.mark.parametrize(
    ("ours", "exact", "rtol"),
    [
        (pt.exp, np.exp, 2e-15),
        (pt.log, np.log, 2e-15),
        (pt.log1p, np.log1p, 2e-15),
        (pt.sigmoid, special.expit, 2e-15),
        (pt.softplus, lambda x: np.logaddexp(0, x), 2e-15),
        (pt.log1mexp, log1mexp, 2e-15),
        (pt.tanh, np.tanh, 1e-13),
    ],
)
def test_elementary_functions_are_exact_to_rounding_and_keep_their_limits(ours, exact, rtol):
    ordinary = np.random.default_rng(0).uniform(0, 30, 500)
    sizes = np.r_[np.logspace(-323, 307, 631), ordinary, np.arange(705, 750, 0.25)]
    x = np.r_[sizes, -sizes, 0, np.inf, -np.inf, np.nan]
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(compiled(ours, x), exact(x), rtol=rtol, atol=1e-323)


@pytest.mark.parametrize(
    "graph",
    [
        *(lambda x: pt.maximum(0, x), lambda x: pt.maximum(x, 0), pt.sign, pt.max),
        *(lambda x: pt.minimum(0, x), lambda x: pt.minimum(x, 0), pt.min),
    ],
)
def test_nan_is_passed_on(graph):
    assert np.isnan(compiled(graph, np.array([1.0, np.nan, -1.0]))).sum() == 1


def test_equal_products_cancel_exactly():
    x = np.full(2, 0.1)
    assert compiled(lambda x: x[0] * 0.3 - x[1] * 0.3, x) == 0


@pytest.mark.parametrize("size", [1, 8, 21])
def test_the_inverse_root_and_a_matrix_without_one(size):
    upper, factor = pt.dmatrix(), normals((size, size))
    matrix = factor @ factor.T + np.eye(size)
    program = Program([InverseRoot()(upper)], {upper: matrix.shape})
    expected = np.linalg.inv(np.linalg.cholesky(matrix)).ravel()
    for function in (lambda q: program.bind()(q[None])[0], program.expected):
        np.testing.assert_allclose(function(np.triu(matrix).ravel()), expected, atol=1e-12)
        assert np.isnan(function(-matrix.ravel())[0])


@pytest.mark.parametrize(
    "graph",
    [
        lambda w, x: w[: (x > 0).sum()].sum(),
        lambda w, x: w.sum() * x[x > 0].shape[0] + (w[0] * x[x > 0]).sum(),
        lambda w, x: w[x > 0].sum(),
    ],
)
def test_a_shape_that_follows_the_values_of_the_data_follows_new_data(graph):
    w, x = pt.dvector(), pytensor.shared(np.array([1.0, -1, -1]))
    program, q = Program([graph(w, x)], {w: (3,)}), np.array([1.0, 10, 100])
    for data in ({x: np.array([1.0, -1, -1])}, {x: np.array([2.0, 3, -1])}):
        assert program.bind(data)(q[None])[0] == program.expected(q, data)
    assert not program.falls_back


def test_machine_code_is_shared_by_copies_and_freed_with_the_last():
    x = pt.dvector()
    bound = Program([pt.exp(x) * 0.123], {x: (3,)}).bind()
    copy, text = pickle.loads(pickle.dumps(bound)), bound.machine.text
    assert copy.machine.link() == bound.machine.link()
    engine = assembly._in_use[text].engine
    del bound
    gc.collect()
    np.testing.assert_allclose(copy(np.zeros((1, 3))), 0.123)
    del copy
    gc.collect()
    assert engine.closed


def network(rows, build=regression_model, **options):
    X = normals((rows, 3))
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


def test_a_model_of_another_kind_and_a_parameter_out_of_range(quick_backend):
    with pm.Model() as model:
        sd = pm.Normal("sd", 3, 0.1)
        pm.Dirichlet("shares", np.ones(3))
        pm.MvNormal("y", np.zeros(3), sd * np.eye(3) + 0.5, observed=normals((5, 3)))
        pm.Normal("z", 0, sd, observed=1.0)
    density = pickle.loads(cloudpickle.dumps(density_of(model)))
    assert_matches_pymc(model, density)
    assert not np.isfinite(density(np.array([-1.0, 0, 0]))[0])


@pytest.mark.parametrize(
    ("name", "x", "tolerance"),
    [
        ("erfc", np.r_[np.linspace(-30, 26, 999), np.inf, -np.inf, np.nan], {"rtol": 1e-12}),
        ("erfcx", np.r_[np.linspace(-26, 60, 999), 1e9, np.inf, -np.inf, np.nan], {"rtol": 1e-12}),
        ("erfcinv", np.r_[np.geomspace(1e-300, 1, 99), np.linspace(-1, 3, 401)], {"atol": 1e-12}),
    ],
)
def test_the_error_functions_of_a_shipped_model_are_scipys(name, x, tolerance):
    given = pt.dvector()
    bound = Program([getattr(pt, name)(given)], {given: x.shape}, Standing(shipped=True)).bind()
    assert "routine" not in bound.machine.text
    np.testing.assert_allclose(bound(x[None])[0], getattr(special, name)(x), **tolerance)


@pytest.mark.parametrize("rows", [37, 1100])
def test_a_rough_gradient_is_close_and_the_value_beside_it_is_exact(rows):
    X, groups = normals((rows, 3)), np.arange(rows) % 7
    model = regression_model(X, X[:, 0], prior="deep", hidden_layer_sizes=(19, 5), groups=groups)
    parameters = Parameters(model)
    exact, rough = (
        LogDensity(model, parameters.shapes, gradient=True, rough=own) for own in (False, True)
    )
    q = parameters.scattered(np.random.default_rng(0))
    expected, found = exact(q), rough(q)
    assert not rough.falls_back
    assert found[0] == pytest.approx(expected[0], rel=1e-13)
    assert 1e-10 < np.abs(found - expected).max() / np.abs(expected[1:]).max() < 1e-5


def test_a_path_with_a_kronecker_mass_is_that_of_the_full_matrix_and_can_be_retraced():
    X = normals((30, 3))
    model = regression_model(X, X[:, 0], hidden_layer_sizes=(4, 2), activation="tanh")
    parameters = Parameters(model)
    density = LogDensity(model, parameters.shapes, gradient=True, rough=True)
    size, blocks = parameters.size, blocks_of(density.shapes)
    assert [(own.rows, own.columns) for own in blocks] == [(4, 4), (5, 2), (3, 1)]
    factors = [np.cov(normals((n, 9), n)).reshape(n, n) for own in blocks for n in own[1:]]
    values = np.concatenate([np.full(size, 1e-6), *map(np.ravel, factors)])
    pairs = zip(factors[::2], factors[1::2], strict=True)
    full = 1e-6 * linalg.block_diag(*(np.kron(*pair) for pair in pairs), 1)
    start, velocity = parameters.scattered(np.random.default_rng(0)), 0.01 * normals(size)
    np.testing.assert_allclose(Kronecker(size, blocks, values).times(start), full @ start)

    q, v = start, velocity
    for _ in range(20):
        q = q + v
        v = v + full @ density(q)[1:]
    end, last, there = density.leapfrog(start, velocity, values, 20, blocks)
    np.testing.assert_allclose([end, last], [q, v], atol=1e-8, equal_nan=False)
    back = density.leapfrog(end, full @ there[1:] - last, values, 20, blocks)[0]
    np.testing.assert_allclose(back, start, atol=1e-8)
