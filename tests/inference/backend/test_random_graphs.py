"""Random graphs of random shapes, and their gradients, against PyTensor's evaluation of them."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest

from bayesmlp.inference.backend.compiled import Program
from bayesmlp.inference.backend.standing import Standing
from bayesmlp.inference.parameters import interpreted

LENGTHS = [1, 2, 3, 7, 8, 9, 17]  # around the width of a vector
UNARY = [
    *(pt.sin, pt.tanh, pt.sigmoid, pt.softplus, pt.erf, pt.neg),
    lambda x: pt.exp(-(x**2)),
    lambda x: pt.log1p(abs(x)),
    lambda x: pt.clip(x, -0.4, 0.9),
    lambda x: pt.special.softmax(x, axis=-1),
]
BINARY = [
    *(pt.add, pt.sub, pt.mul),
    lambda a, b: pt.maximum(a, b + 0.1),
    lambda a, b: a / (1 + b**2),
    lambda a, b: pt.switch((a > 0.2) | (b < -0.3), a, b),
]


class Graph:
    """Grows a graph of matrices from the top down, so that every shape fits."""

    def __init__(self, seed):
        self.rng, self.values, self.made = np.random.default_rng(seed), {}, []

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def matrix(self, n, m, depth):
        earlier = [matrix for shape, matrix in self.made if shape == (n, m)]
        if earlier and self.rng.random() < 0.3:
            return self.pick(earlier)
        grow = self.pick(self.OPERATIONS) if depth else Graph.leaf
        result = pt.specify_shape(grow(self, n, m, depth - 1), (n, m))
        self.made.append(((n, m), result))
        return result

    def leaf(self, n, m, _):
        value = self.rng.normal(size=(n, m))
        if self.values and self.rng.random() < 0.3:
            return self.pick([pytensor.shared, pt.constant])(value)
        variable = pt.tensor(shape=(n, m))
        self.values[variable] = value
        return variable

    def unary(self, n, m, depth):
        return self.pick(UNARY)(self.matrix(n, m, depth))

    def binary(self, n, m, depth):
        other = self.matrix(self.pick([1, n]), self.pick([1, m]), depth)
        return self.pick(BINARY)(self.matrix(n, m, depth), other)

    def product(self, n, m, depth):
        k = self.pick(LENGTHS)
        return self.matrix(n, k, depth) @ self.matrix(k, m, depth) / k

    def transposed(self, n, m, depth):
        return self.matrix(m, n, depth).T

    def reshaped(self, n, m, depth):
        return self.matrix(m, n, depth).reshape((n, m))

    def sliced(self, n, m, depth):
        return self.matrix(2 * n, m + 1, depth)[:: self.pick([2, -2]), 1:]

    def picked(self, n, m, depth):
        return self.matrix(3, m, depth)[self.rng.integers(-3, 3, n)]

    def joined(self, n, m, depth):
        k = int(self.rng.integers(m + 1))  # so either part may be empty
        parts = self.matrix(n, m, depth)[:, :k], self.matrix(n, m, depth)[:, k:]
        return pt.concatenate(parts, axis=1)

    def updated(self, n, m, depth):
        x, rows = self.matrix(n, m, depth), self.rng.integers(n, size=2)
        if self.rng.random() < 0.5:
            return x[rows].inc(self.matrix(2, m, depth))
        return x[rows[0] :].set(self.matrix(1, m, depth))

    def reduced(self, n, m, depth):
        k, reduce = self.pick(LENGTHS), self.pick([pt.mean, pt.max, pt.min])
        cube = self.matrix(n, k, depth)[:, :, None] + self.matrix(k, m, depth)
        return reduce(cube, axis=1) + cube.mean()

    OPERATIONS = (
        *(unary, unary, binary, binary, product, transposed),
        *(reshaped, sliced, picked, joined, updated, reduced),
    )


@pytest.mark.parametrize("seed", range(30))
def test_a_random_graph_and_its_gradient(seed):
    graph = Graph(seed)
    result = graph.matrix(graph.pick(LENGTHS), graph.pick(LENGTHS), depth=3)
    inputs, values = list(graph.values), list(graph.values.values())
    outputs = [result, *pt.grad(pt.sin(result).sum(), inputs)]
    expected = np.hstack([np.ravel(v) for v in interpreted(inputs, outputs)(*values)])
    shapes = {variable: variable.type.shape for variable in inputs}
    # A shipped model's graph reaches the compiler as it is written, and another's is rewritten.
    program = Program(outputs, shapes, Standing(shipped=bool(seed % 3)))
    found = program.bind()(np.hstack([value.ravel() for value in values])[None])[0]
    assert not program.falls_back
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-11)
