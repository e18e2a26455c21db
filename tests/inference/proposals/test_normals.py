import numpy as np
from numba import njit
from scipy import stats

from bayesmlp.inference import RandomWalk
from bayesmlp.inference.loop import compiled_loop
from bayesmlp.inference.proposals.normals import standard_normals


def test_they_are_standard_normal_into_the_tails_and_uncorrelated():
    compiled_loop(RandomWalk.kernel)  # which tells Numba of its callees
    rng, normals = np.random.default_rng(0), njit(standard_normals)
    z = np.array([normals(1000, rng) for _ in range(5000)])
    edges = np.r_[-np.inf, np.linspace(-4.2, 4.2, 169), np.inf]
    counts, expected = np.histogram(z, edges)[0], z.size * np.diff(stats.norm.cdf(edges))
    assert stats.chisquare(counts, expected).pvalue > 0.001
    for a, b in [(z[1:], z[:-1]), (z[:, 1:], z[:, :-1]), (z[:, 1:] ** 2, z[:, :-1] ** 2)]:
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 4 / np.sqrt(z.size)
