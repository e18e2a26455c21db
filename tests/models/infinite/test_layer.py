"""The infinite layer against its formulas, and against a Gaussian process in plain NumPy."""

import numpy as np
import pytest
from scipy import special, stats

from bayesmlp import BayesianMLPRegressor
from bayesmlp.inference.parameters import Parameters, interpreted
from bayesmlp.models import regression_model
from bayesmlp.models.fitting.beforehand import fit_parts
from bayesmlp.models.fitting.building import Build
from bayesmlp.models.fitting.inputs import InputColumns
from bayesmlp.models.fitting.parts import Parts
from bayesmlp.models.infinite.choosing import KernelOptions
from bayesmlp.models.infinite.features import find_features
from bayesmlp.models.infinite.normal import NormalSearch
from bayesmlp.models.infinite.sample import Sample
from bayesmlp.models.infinite.scales import ScalePosterior, Targets
from bayesmlp.models.kernels.kernel import KernelFamily, Pairs
from bayesmlp.models.views.inputs import Inputs

RNG = np.random.default_rng(0)
ALL = np.column_stack([RNG.normal(size=(90, 2)), RNG.lognormal(size=90), RNG.random(90) < 0.5])
X, NEW = ALL[:60], 1.5 * ALL[60:]
Y = stats.zscore(np.sin(2 * X[:, 0]) + X[:, 3] + 0.2 * RNG.normal(size=60))
INPUTS = Inputs.learn(X, np.arange(4), np.zeros(4, bool))
FAMILY = KernelFamily(KernelOptions.usual().candidates[0], INPUTS)


def test_the_views_are_a_bent_log_a_rank_and_two_straight_lines():
    view, far = INPUTS.view(X), INPUTS.view(X + np.array([100, 0, 100, 0]))
    assert (INPUTS.measured.tolist(), (INPUTS.offsets > 0).tolist()) == ([1, 1, 1, 0], [0, 0, 1, 0])
    logs = np.log(X[:, 2] - X[:, 2].min() + INPUTS.offsets[2])
    assert np.corrcoef(view.line[:, 2], logs)[0, 1] == pytest.approx(1)
    np.testing.assert_allclose(
        view.ranks[:, 0], 3 * (stats.rankdata(X[:, 0]) - 0.5) / 60, atol=0.04
    )
    np.testing.assert_allclose(
        np.c_[far.line - view.line, far.further - view.further][:, [0, 4]],
        [100 / INPUTS.spreads[[0, 4]]] * 60,
    )
    np.testing.assert_allclose(far.smooth[:, 0], 3 + np.arcsinh(far.line[:, 0] - 3))
    beyond = (X[:, 0] + 100 - X[:, 0].max()) / np.ptp(X[:, 0])
    np.testing.assert_allclose(far.ranks[:, 0], view.ranks[:, 0].max() + 3 * beyond)


def test_the_kernel_is_its_formula():
    a1, g1, a2, g2, a3, a4, *s = scales = RNG.uniform(0.5, 2, 10)
    view, s = INPUTS.view(X), np.array(s)
    r = g1 * np.sqrt(np.mean(s**2 * (view.smooth[:, None] - view.smooth) ** 2, axis=-1))
    steps = g2 * np.mean(s**1.5 * np.abs(view.ranks[:, None] - view.ranks), axis=-1)
    lines = np.c_[view.line, view.further] * np.r_[a3 * s, a4 * s[2]] / 2
    expected = a1**2 * (1 + r) * np.exp(-r) + a2**2 * np.exp(-steps) + lines @ lines.T
    kernel = FAMILY.at(np.log(scales))
    np.testing.assert_allclose(kernel.between(view, view), expected, atol=1e-9)
    np.testing.assert_allclose(kernel.within(view), np.diag(expected))
    np.testing.assert_allclose(Pairs(FAMILY, X).covariance(np.log(scales)), expected, atol=1e-4)


@pytest.mark.parametrize(
    "response",
    [
        Targets(Y, np.linspace(0.5, 2, 60) / (1 + np.arange(60) % 2), repeats=30),
        Targets(Y, np.linspace(0.1, 1, 60)),
    ],
)
def test_the_slopes_of_the_marginal_likelihood_are_its_differences(response):
    farms = np.equal.outer(np.arange(60) % 6, np.arange(60) % 6) * 1.0
    posterior = ScalePosterior(Pairs(FAMILY, X, [farms]), [response])
    logs = posterior.centres + 0.3
    slopes = posterior._slopes(posterior.at(logs))
    steps = 0.02 * np.eye(len(logs))
    differences = [
        (posterior.at(logs + h).log_density - posterior.at(logs - h).log_density) / 0.04
        for h in steps
    ]
    np.testing.assert_allclose(slopes, differences, rtol=0.02, atol=0.03)


def centred_covariance(features, rows):
    """That of f less its mean over the training rows."""
    inputs = features.inputs
    view = inputs.view(np.vstack([X, rows]))
    centring = np.eye(60 + len(rows)) - np.r_[np.full(60, 1 / 60), np.zeros(len(rows))]
    return centring @ features.kernel.between(view, view) @ centring.T


def test_the_features_have_the_kernels_covariance_also_in_new_rows():
    search = KernelOptions.usual().search(Sample(InputColumns.plain(X), Y), "usual")
    function, *_ = find_features(
        search.sample,
        NormalSearch(search, Y[:, None])
        .found(with_layer=False)
        ._replace(curvatures=np.full(60, 1e4)),
    )
    features, expected = function(np.vstack([X, NEW])), centred_covariance(function, NEW)
    assert not features[:60, -32:].any()
    np.testing.assert_allclose(features[:60] @ features.T, expected[:60], atol=1e-4)
    np.testing.assert_allclose(np.sum(features**2, axis=1), np.diag(expected), atol=1e-4)
    # Among new rows, what the centres do not span is shared through random units.
    rest = expected[60:, 60:] - features[60:, :-32] @ features[60:, :-32].T
    assert np.mean(features[60:, -32:], axis=0) @ np.mean(
        features[60:, -32:], axis=0
    ) == pytest.approx(rest.mean(), rel=0.6)


def test_the_posterior_is_the_gaussian_processes_and_another_noise_is_not():
    options = {"likelihood": "normal", "scaling": "none", "noise_prior": (1e5, 1e4), "draws": 1000}
    model = BayesianMLPRegressor(prior="infinite", n_jobs=1, random_state=0, **options).fit(X, Y)
    layer = model._fit.recipe.parts["layer"]
    K = centred_covariance(layer.features, NEW) + 9 * layer.scale**2
    draws = model.sample_mean(NEW).values.reshape(-1, 30)

    def worst_z(noise):
        gain = np.linalg.solve(K[:60, :60] + noise * np.eye(60), K[:60, 60:]).T
        sd = np.sqrt(np.diag(K[60:, 60:] - gain @ K[:60, 60:]))
        errors = (draws.mean(axis=0) - gain @ Y) / sd, (draws.std(axis=0) / sd - 1) * 2**0.5
        return np.abs(errors).max() * len(draws) ** 0.5

    assert worst_z(0.1) < 4.5 < 8 < worst_z(0.2)


def at_random_point(text, y):
    exec(text, names := {})
    start = Build(Parts(), InputColumns.plain(X))
    build = fit_parts(start, lambda each: each.run(lambda: names["build"](X, y)))
    model, kept = build.model, {name: part.arrays for name, part in build.parts.items()}
    parameters = Parameters(model)
    point = parameters.split(parameters.scattered(np.random.default_rng(1)))
    logp = interpreted(model.value_vars, [model.logp(jacobian=False)])(*point.values())[0]
    weights = stats.norm.logpdf(point["W1"]).sum() + stats.norm.logpdf(point["b1"]).sum()
    return point, kept, build.parts["layer"].features(X), logp - weights


def test_the_default_regression_is_scipys_density_also_in_plain_pymc(template):
    w, kept, features, rest = at_random_point(template(), Y)
    noise, estimate = np.exp(w["sigma2_log__"]), kept["noise"]["variances"][0]
    sd = np.sqrt(noise * kept["noise"]["factors"][:, 0])
    f = kept["layer"]["offset"] + features @ w["W1"] + 3 * kept["layer"]["scale"] * w["b1"]
    expected = stats.norm.logpdf(Y, f, sd).sum()
    expected += stats.invgamma.logpdf(noise, 0.5, scale=1e-4 + estimate / 2)
    assert rest == pytest.approx(expected + stats.norm.logpdf(w["sigma_doubt"]))
    assert regression_model(X, Y, prior="infinite")["W1"].type.shape == w["W1"].shape


def test_three_classes_have_a_softmax_of_rotated_weights(template):
    y = np.digitize(Y, [-0.5, 0.5])
    w, kept, features, rest = at_random_point(template("classification"), y)
    axes, amplitude = kept["layer"]["joint_axes"], np.exp(w["amplitude_log__"])
    np.testing.assert_allclose(axes @ axes.T, np.eye(len(axes)), atol=1e-10)
    flat = np.r_[w["b1"], w["W1"].ravel()]
    flat[: len(axes)] = axes @ flat[: len(axes)]
    f = kept["layer"]["offset"] + 3 * kept["layer"]["scale"] * flat[:3]
    f = f + amplitude * features @ flat[3:].reshape(-1, 3)
    expected = special.log_softmax(f, axis=1)[np.arange(60), y].sum()
    assert rest == pytest.approx(expected + stats.lognorm.logpdf(amplitude, 0.5))


def test_the_marginal_likelihood_exists_at_the_largest_scales_and_the_least_noise():
    """A search tries those where y has no noise, as a treatment of whole patients has none."""
    posterior = ScalePosterior(Pairs(FAMILY, X), [Targets(Y, np.ones(60), repeats=0)])
    signs = np.array([-1, -1, -1, -1, 1, 1, 1, 1, 1, 1, -1])
    assert np.isfinite(posterior.at(posterior.centres + 6 * signs * posterior.sds).log_density)
