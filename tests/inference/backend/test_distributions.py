"""Every distribution of PyMC's that has a log density, at ordinary and extreme points."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

from bayesmlp.inference.density import LogDensity

RING = np.roll(np.eye(3, dtype=int), 1, 0) + np.roll(np.eye(3, dtype=int), -1, 0)
COUNTS, START = np.array([0, 1, 7]), pm.Normal.dist(0, 1)


def arguments(q):
    """Parameters (m, s, t, p and their arrays) and values (x, positive, share) from 4 numbers."""
    m, s, t, x = q[0], pt.exp(q[1]), pt.exp(q[2]), q[3]
    return SimpleNamespace(
        **{"m": m, "s": s, "t": t, "p": pt.sigmoid(q[2]), "mean": pt.exp(m)},
        **{"ms": q[:3], "ss": pt.exp(q[:3]), "ps": pt.special.softmax(q[:3], axis=0)},
        **{"cov": s * np.eye(3) + t, "cuts": pt.stack([-s, t])},
        **{"x": x, "positive": pt.exp(x), "share": pt.sigmoid(x), "xs": x + np.arange(3.0)},
        shares=pt.special.softmax(x * np.arange(3.0), axis=0),
    )


# From those arguments to the distribution's own, and then the value.
CASES = {
    "AR": lambda a: ({"rho": [a.p], "sigma": a.s, "init_dist": START, "shape": 3}, a.xs),
    "AsymmetricLaplace": lambda a: ({"kappa": a.t, "mu": a.m, "b": a.s}, a.x),
    "Bernoulli": lambda a: ([a.p], [0, 1]),
    "Beta": lambda a: ([a.s, a.t], a.share),
    "BetaBinomial": lambda a: ({"alpha": a.s, "beta": a.t, "n": 7}, COUNTS),
    "Binomial": lambda a: ([7, a.p], COUNTS),
    "CAR": lambda a: ([a.ms, RING, 0.9 * a.p, a.s], a.xs),
    "Categorical": lambda a: ([a.ps], [0, 2]),
    "Cauchy": lambda a: ([a.m, a.s], a.x),
    "Censored": lambda a: ([pm.Normal.dist(a.m, a.s), -1, 2], [-1, 0.5, 2]),
    "ChiSquared": lambda a: ([a.s], a.positive),
    "CustomDist": lambda a: ([a.m], a.positive),
    "DiracDelta": lambda a: ([a.m], a.x),
    "Dirichlet": lambda a: ([a.ss], a.shares),
    "DirichletMultinomial": lambda a: ([8, a.ss], COUNTS),
    "DiscreteUniform": lambda a: ([0, 7 + (a.m > 0)], COUNTS),
    "DiscreteWeibull": lambda a: ([a.p, a.s], COUNTS),
    "EulerMaruyama": lambda a: (
        {"dt": 0.1, "sde_fn": lambda x, m, s: (m * x, s), "sde_pars": (a.m, a.s)}
        | {"init_dist": START, "shape": 3},
        a.xs,
    ),
    "ExGaussian": lambda a: ({"mu": a.m, "sigma": a.s, "nu": a.t}, a.x),
    "Exponential": lambda a: ([a.s], a.positive),
    "Flat": lambda a: ([], a.x),
    "GARCH11": lambda a: (
        {"omega": a.s, "alpha_1": a.p / 2, "beta_1": 0.3, "initial_vol": 1.0, "shape": 3},
        a.xs,
    ),
    "Gamma": lambda a: ([a.s, a.t], a.positive),
    "GaussianRandomWalk": lambda a: (
        {"mu": a.m, "sigma": a.s, "init_dist": START, "steps": 2},
        a.xs,
    ),
    "Geometric": lambda a: ([a.p], COUNTS + 1),
    "Gumbel": lambda a: ([a.m, a.s], a.x),
    "HalfCauchy": lambda a: ([a.s], a.positive),
    "HalfFlat": lambda a: ([], a.x),
    "HalfNormal": lambda a: ([a.s], a.positive),
    "HalfStudentT": lambda a: ([a.t, a.s], a.positive),
    "HurdleGamma": lambda a: ([a.p, a.s, a.mean], [0, 0.5, 7]),
    "HurdleLogNormal": lambda a: ([a.p, a.m, a.s], [0, 0.5, 7]),
    "HurdleNegativeBinomial": lambda a: ([a.p, a.mean, 2.0], COUNTS),
    "HurdlePoisson": lambda a: ([a.p, a.mean], COUNTS),
    "HyperGeometric": lambda a: ([20, 8 + (a.m > 0), 9], COUNTS),
    "ICAR": lambda a: ([RING, a.s], a.xs),
    "Interpolated": lambda a: ([np.linspace(-9, 9, 7), np.hanning(9)[1:-1]], a.x),
    "InverseGamma": lambda a: ([a.s, a.t], a.positive),
    "KroneckerNormal": lambda a: ({"mu": a.ms, "covs": [RING + 3 * np.eye(3)], "sigma": a.s}, a.xs),
    "Kumaraswamy": lambda a: ([a.s, a.t], a.share),
    "LKJCholeskyCov": lambda a: (
        {"n": 2, "eta": 2.0, "sd_dist": pm.Exponential.dist(a.s), "compute_corr": False},
        pt.stack([a.t, a.x, a.positive]),
    ),
    "LKJCorr": lambda a: ([2, 2.0], pt.stacklists([[1, 0], [a.share, pt.sqrt(1 - a.share**2)]])),
    "Laplace": lambda a: ([a.m, a.s], a.x),
    "LogNormal": lambda a: ([a.m, a.s], a.positive),
    "Logistic": lambda a: ([a.m, a.s], a.x),
    "LogitNormal": lambda a: ([a.m, a.s], a.share),
    "MatrixNormal": lambda a: ({"mu": a.m, "rowcov": a.cov, "colcov": np.eye(1)}, a.xs[:, None]),
    "Mixture": lambda a: ([a.ps, pm.Poisson.dist(a.ss)], COUNTS),
    "Moyal": lambda a: ([a.m, a.s], a.x),
    "Multinomial": lambda a: ([8, a.ps], COUNTS),
    "MvGaussianRandomWalk": lambda a: (
        {"mu": a.ms, "cov": a.cov, "init_dist": pm.MvNormal.dist(0, np.eye(3)), "steps": 1},
        pt.stack([a.ms, a.xs]),
    ),
    "MvNormal": lambda a: ([a.ms, a.cov], a.xs),
    "MvStudentT": lambda a: ({"nu": a.mean, "mu": a.ms, "scale": a.cov}, a.xs),
    "MvStudentTRandomWalk": lambda a: (
        {"nu": 4, "mu": a.ms, "scale": a.cov, "steps": 1}
        | {"init_dist": pm.MvNormal.dist(0, np.eye(3))},
        pt.stack([a.ms, a.xs]),
    ),
    "NegativeBinomial": lambda a: ([a.mean, a.s], COUNTS),
    "Normal": lambda a: ([a.m, a.s], a.x),
    "NormalMixture": lambda a: ([a.ps, a.ms, a.ss], a.x),
    "OrderedLogistic": lambda a: ([a.m, a.cuts], [0, 1, 2]),
    "OrderedMultinomial": lambda a: ([a.m, a.cuts, 8], COUNTS),
    "OrderedProbit": lambda a: ([a.m, a.cuts], [0, 1, 2]),
    "Pareto": lambda a: ([a.s, a.t], a.t + a.positive),
    "Poisson": lambda a: ([a.mean], COUNTS),
    "RandomWalk": lambda a: (
        {"init_dist": START, "innovation_dist": pm.Laplace.dist(a.m, a.s), "steps": 2},
        a.xs,
    ),
    "Rice": lambda a: ([a.t, a.s], a.positive),
    "SkewNormal": lambda a: ({"alpha": a.m, "mu": 0, "sigma": a.s}, a.x),
    "SkewStudentT": lambda a: ({"a": a.t, "b": 2, "mu": a.m, "sigma": a.s}, a.x),
    "StickBreakingWeights": lambda a: ([a.s, 2], a.shares),
    "StudentT": lambda a: ({"nu": a.t, "mu": a.m, "sigma": a.s}, a.x),
    "Triangular": lambda a: ({"lower": 0, "c": a.p, "upper": 1}, a.share),
    "Truncated": lambda a: ([pm.Logistic.dist(a.m, a.s), 0, 1], a.share),
    "TruncatedNormal": lambda a: ({"mu": a.m, "sigma": a.s, "lower": 0, "upper": 100}, a.positive),
    "Uniform": lambda a: ([-a.s, 1 + a.t], a.share),
    "VonMises": lambda a: ([a.m, a.s], a.share),
    "Wald": lambda a: ([a.s, a.t], a.positive),
    "Weibull": lambda a: ([a.s, a.t], a.positive),
    "Wishart": lambda a: ([4 + a.mean, a.cov], a.positive * np.eye(3)),
    "ZeroInflatedBinomial": lambda a: ([a.p, 7, pt.sigmoid(a.m)], COUNTS),
    "ZeroInflatedNegativeBinomial": lambda a: ([a.p, a.mean, a.s], COUNTS),
    "ZeroInflatedPoisson": lambda a: ([a.p, a.mean], COUNTS),
    "ZeroSumNormal": lambda a: ({"sigma": a.s, "shape": 3}, a.x * np.array([-1, 0, 1])),
}
BASES = {"Continuous", "Discrete", "Distribution", "SymbolicRandomVariable"}
ALIASES = {"DensityDist", "Lognormal", "WishartBartlett"}
# The first's density is random, and the second's is in a package that PyMC does not require.
WITHOUT_A_DENSITY = {"Simulator", "PolyaGamma"}


def points():
    """Zero, some ordinary points, and each number in turn far out to either side."""
    ordinary = np.random.default_rng(0).normal(size=(5, 4))
    extreme = [ordinary[0] * (1 - unit) + far * unit for unit in np.eye(4) for far in FAR]
    return [np.zeros(4), *ordinary, *extreme]


FAR = (-720, -50, -8, 8, 50, 720)


def model_of(name):
    with pm.Model() as model:
        parameters, value = CASES[name](arguments(model.rvs_to_values[pm.Flat("q", shape=4)]))
        make = getattr(pm, name).dist
        if name == "CustomDist":
            make = partial(make, dist=lambda m, size: pt.exp(pm.Logistic.dist(m, size=size)))
        distribution = make(**parameters) if isinstance(parameters, dict) else make(*parameters)
        pm.Potential("density", pm.logp(distribution, value, warn_rvs=False))
    return model


def test_no_distribution_is_left_out():
    assert set(pm.distributions.__all__) - BASES - ALIASES - WITHOUT_A_DENSITY == set(CASES)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_the_density_and_its_gradient_are_pymcs(name, pymc_density):
    model = model_of(name)
    density = LogDensity(model, {model.value_vars[0]: (4,)}, gradient=True)
    reference, finite = pymc_density(model), 0
    for q in points():
        found, expected = density(q), reference(q)
        if not np.isfinite(expected[0]):
            assert not np.isfinite(found[0]), q
            continue
        known, finite = np.isfinite(expected), finite + 1
        rounding = 1e-7 + 1e-12 * np.abs(expected[known]).max()
        np.testing.assert_allclose(found[known], expected[known], 1e-7, rounding, err_msg=str(q))
    assert finite
