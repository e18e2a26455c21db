import numpy as np
import pymc as pm
import pytest
from scipy import linalg, special, stats

from bayesmlp.inference.parameters import Parameters, interpreted
from bayesmlp.models import (
    choose_settings,
    classification_model,
    counts_model,
    ordinal_model,
    regression_model,
    survival_model,
)
from bayesmlp.models.defaults.limit import kernel
from bayesmlp.models.parts.curves import curve_shapes

RNG = np.random.default_rng(0)
X = RNG.normal(size=(12, 4))
ACTIVATIONS = {
    "relu": lambda z: np.maximum(z, 0),
    "smooth_relu": lambda z: np.maximum(z, 0) + np.maximum(0.5 - np.abs(z), 0) ** 2 / 2,
    "tanh": np.tanh,
    "sigmoid": special.expit,
}


def at_random_point(model):
    parameters = Parameters(model)
    point = parameters.split(parameters.scattered(np.random.default_rng(1)))
    return point, interpreted(model.value_vars, [model.logp(jacobian=False)])(*point.values())[0]


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_regression_is_the_papers_model(activation):
    y, phi = RNG.normal(size=(12, 2)), ACTIVATIONS[activation]
    options = {"prior_scale": 0.7, "noise_prior": (3, 0.5), "fan_in": False}
    model = regression_model(X, y, hidden_layer_sizes=(5, 3), activation=activation, **options)
    w, logp = at_random_point(model)
    noise = np.exp(w.pop("sigma2_log__"))
    f = phi(phi(X @ w["W1"] + w["b1"]) @ w["W2"] + w["b2"]) @ w["W3"] + w["b3"]
    expected = sum(stats.norm.logpdf(value, 0, 0.7).sum() for value in w.values())
    expected += stats.invgamma.logpdf(noise, 3, scale=0.5)
    assert logp == pytest.approx(expected + stats.norm.logpdf(y, f, np.sqrt(noise)).sum())


def test_classification_is_the_papers_model_with_fan_in_scaling():
    y = np.arange(12) % 3
    w, logp = at_random_point(classification_model(X, y, hidden_layer_sizes=(5,), prior_scale=2))
    f = np.maximum(X @ w["W1"] / 2 + w["b1"], 0) @ w["W2"] * np.sqrt(2 / 5) + w["b2"]
    expected = sum(stats.norm.logpdf(value, 0, 2).sum() for value in w.values())
    assert logp == pytest.approx(expected + special.log_softmax(f, axis=1)[np.arange(12), y].sum())


def one_layer(w, X=X, scales=(1, 1)):
    hidden = np.maximum(X @ (w["W1"] * scales[0]) / 2 + w["b1"], 0)
    return hidden @ w["W2"] * scales[1] * np.sqrt(2 / 5) + w["b2"]


def under(prior):
    """A random point, and its log density less that of σ² and of the likelihood of some f."""
    options = {"hidden_layer_sizes": (5,), "prior_scale": 0.7, "noise_prior": (3, 0.5)}
    point, logp = at_random_point(regression_model(X, X[:, 0], prior=prior, **options))
    w = {n.removesuffix("_log__"): np.exp(v) if "_log__" in n else v for n, v in point.items()}
    noise = w.pop("sigma2")
    logp -= stats.invgamma.logpdf(noise, 3, scale=0.5)
    return w, lambda f: logp - stats.norm.logpdf(X[:, 0], f, np.sqrt(noise)).sum()


def normal_weights(w):
    return sum(stats.norm.logpdf(w[name], 0, 0.7).sum() for name in ("W1", "b1", "W2", "b2"))


def test_the_laplace_prior_is_scipys_at_the_normals_variance():
    w, log_prior = under("laplace")
    exact = stats.laplace(0, 0.7 / np.sqrt(2))
    assert exact.std() == pytest.approx(0.7)
    assert log_prior(one_layer(w)) == pytest.approx(sum(exact.logpdf(v).sum() for v in w.values()))


def test_the_horseshoe_is_the_regularised_one():
    w, log_prior = under("horseshoe")
    scale = w["global_scale"] * w["local_scale"]
    f = w["network_scale"] * one_layer(w) + X @ (w["beta_raw"] * scale / np.hypot(1, scale))
    terms = [
        stats.halfnorm.logpdf(w["global_scale"], scale=2 / (4 - 2) / np.sqrt(12)),
        stats.halfcauchy.logpdf(w["local_scale"]),
        stats.norm.logpdf(w["beta_raw"]),
        stats.halfnorm.logpdf(w["network_scale"]),
    ]
    assert log_prior(f) == pytest.approx(normal_weights(w) + sum(term.sum() for term in terms))


def test_the_hierarchical_prior_scales_each_layer_and_ard_each_input():
    w, log_prior = under("hierarchical")
    scales = [w["W1_scale"], w["W2_scale"]]
    expected = normal_weights(w) + stats.lognorm.logpdf(scales, 1).sum()
    assert log_prior(one_layer(w, scales=scales)) == pytest.approx(expected)
    w, log_prior = under("ard")
    expected = normal_weights(w) + np.log(2 * stats.t.pdf(w["relevance"], 3, scale=0.5)).sum()
    assert log_prior(one_layer(w, X * w["relevance"])) == pytest.approx(expected)


def test_the_richest_prior_and_likelihood_are_the_documented_ones():
    y = X[:, 0]
    options = {"hidden_layer_sizes": (5,), "prior_scale": 1, "noise_prior": (3, 0.5)}
    model = regression_model(
        X, y, prior="hierarchical_ard", likelihood="heteroscedastic_t", **options
    )
    w, logp = at_random_point(model)
    noise, relevance, scale = (
        np.exp(w.pop(f"{name}_log__")) for name in ("sigma2", "relevance", "W2_scale")
    )
    hidden = np.maximum((X * relevance) @ w["W1"] / 2 + w["b1"], 0)
    f = hidden @ w["W2"] * scale * np.sqrt(2 / 5) + w["b2"]
    hidden = np.maximum(X @ w["noise_W1"] / 2 + w["noise_b1"], 0)
    g = hidden @ w["noise_W2"] * np.sqrt(2 / 4) + w["noise_b2"]
    terms = [
        *(stats.norm.logpdf(w[name], 0, 0.5 if "noise" in name else 1) for name in w),
        np.log(2 * stats.t.pdf(relevance, 3, scale=0.5)),
        stats.lognorm.logpdf(scale, 1),
        stats.invgamma.logpdf(noise, 3, scale=0.5),
        stats.t.logpdf(y, 8, f, np.sqrt(noise) * np.exp(g / np.hypot(1, g / 4))),
    ]
    assert logp == pytest.approx(sum(term.sum() for term in terms))


@pytest.mark.parametrize("noise_floor", [True, False])
@pytest.mark.parametrize(
    ("likelihood", "floor"), [("heteroscedastic", 2 / np.sqrt(12)), ("heteroscedastic_t", 0.2)]
)
def test_varying_noise_has_a_floor_on_a_coarse_target_only(likelihood, floor, noise_floor):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 2)), np.c_[rng.choice([0, 2, 6], 60), rng.normal(size=60)]
    options = {"prior_scale": 1, "noise_prior": (2, 1e-20), "noise_floor": noise_floor}
    model = regression_model(X, y, likelihood=likelihood, **options)
    sd = model["y"].owner.op.dist_params(model["y"].owner)[-1]
    drawn = pm.draw(sd, random_seed=0, mode="FAST_COMPILE")
    np.testing.assert_allclose(drawn, [[noise_floor * floor, 0]] * 60, atol=1e-6)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_the_kernel_is_the_networks_prior_covariance(activation):
    options = {
        "activation": activation,
        "prior_scale": 1.3,
        "input_gain": 0.6,
        "noise_prior": (2, 1),
    }
    model = regression_model(X[:3], X[:3, 0], hidden_layer_sizes=(8,), **options)
    mean = model["y"].owner.op.dist_params(model["y"].owner)[0]
    f = pm.draw(mean, 6000, random_seed=0, mode="FAST_COMPILE")
    expected = kernel(X[:3] @ X[:3].T / 4, (8,), activation, True, 1.3, 0.6)
    np.testing.assert_allclose(np.cov(f.T), expected, rtol=0.1)


def test_the_chosen_prior_shrinks_noise_and_makes_room_for_signal():
    rng = np.random.default_rng(1)
    X, noise = rng.normal(size=(80, 5)), rng.normal(size=80)
    empty, clear = (
        choose_settings(X, y, (16,), noise_prior="auto")
        for y in (noise, np.abs(X[:, 0]) + noise / 20)
    )
    assert empty.prior_scale**2 * empty.input_gain < 0.3 * clear.prior_scale**2 * clear.input_gain
    assert empty.noise_prior[1] > 5 * clear.noise_prior[1]


def test_a_rare_class_is_seen_when_the_prior_is_chosen():
    X = np.random.default_rng(0).normal(size=(5000, 3))
    settings = choose_settings(X, (X[:, 0] > 3).astype(int))
    # The scale of f through two hidden layers. A sample of one class would leave it at 1 or less.
    assert settings.prior_scale**3 * settings.input_gain > 2


def test_a_given_prior_scale_is_the_scale_of_every_weight():
    settings = choose_settings(X, X[:, 0], prior_scale=0.3, noise_prior=(3, 1))
    assert settings == ((16,), 0.3, 1.0, (3, 1))


@pytest.mark.parametrize(
    "option",
    [
        {"activation": "elu"},
        {"prior": "flat"},
        {"likelihood": "poisson"},
        {"prior_scale": 0},
        {"noise_prior": 3},
        {"hidden_layer_sizes": (4, 0)},
        {"fan_in": "no"},
    ],
)
def test_a_bad_option_is_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        regression_model(X, X[:, 0], **option)


def test_labels_are_not_taken_for_class_codes():
    with pytest.raises(ValueError, match="class code"):
        classification_model(X, np.array(["a", "b"] * 6))


def softplus_point(model):
    """A random point with its scales in their own units, and the log density there."""
    point, logp = at_random_point(model)
    undo = {"_log__": np.exp, "_softplus__": lambda z: np.logaddexp(0, z), "": np.asarray}
    endings = {name: next(end for end in undo if name.endswith(end)) for name in point}
    return {name.removesuffix(end): undo[end](point[name]) for name, end in endings.items()}, logp


def test_the_adaptive_prior_is_a_line_plus_curves_plus_the_network():
    X = np.random.default_rng(2).normal(size=(60, 4))
    options = {"hidden_layer_sizes": (5,), "prior": "adaptive", "noise_prior": (3, 0.5)}
    w, logp = softplus_point(regression_model(X, X[:, 0], **options))
    c = curve_shapes(X).arrays
    shapes = (np.clip((X[:, c["columns"]] - c["starts"]) / c["widths"], 0, 1) - c["centres"]) @ c[
        "mixes"
    ]
    for column in range(4):  # three shapes each: orthonormal, and free of a constant and a line
        own = np.column_stack(
            [shapes[:, 3 * column :][:, :3], stats.zscore(X[:, column]), np.ones(60)]
        )
        np.testing.assert_allclose(own.T @ own / 60, np.eye(5), atol=1e-9)
    f = X @ (w["line_raw"] * w["line_scale"] * w["relevance"] / 2)
    f += shapes @ (
        0.6 * w["curve_scale"] * np.repeat(w["curvature"], 3) * c["sds"] / 2 * w["curves"]
    )
    hidden = ACTIVATIONS["smooth_relu"](1.25 * (X * w["relevance"]) @ w["W1"] / 2 + w["b1"])
    f += 1.25 * w["network_scale"] * hidden @ w["W2"] * np.sqrt(2 / 5) + 3 * w["b2"]
    scales = ("line_scale", "curve_scale", "network_scale", "relevance", "curvature")
    terms = [
        *(stats.norm.logpdf(w[name]) for name in ("line_raw", "curves", "W1", "b1", "W2", "b2")),
        *(stats.halfnorm.logpdf(w[name]) for name in scales),
        stats.invgamma.logpdf(w["sigma2"], 3, scale=0.5),
        stats.norm.logpdf(X[:, 0], f, np.sqrt(w["sigma2"])),
    ]
    assert logp == pytest.approx(sum(term.sum() for term in terms))


def test_the_deep_prior_is_a_line_plus_scaled_layers_on_partly_whitened_columns():
    rng = np.random.default_rng(2)
    X = rng.normal(size=(60, 1)) + 0.1 * rng.normal(size=(60, 3))
    X[0, 1] += 2  # far out along a narrow axis
    y, options = X[:, 0], {"hidden_layer_sizes": (5, 2), "prior": "deep", "noise_prior": (3, 0.5)}
    w, logp = softplus_point(regression_model(X, y, likelihood="flexible", **options))
    share, covariance = special.expit(w["whitening_interval__"]), np.cov(X.T, ddof=0)
    unit = np.trace(covariance) / 3
    variances, axes = linalg.eigh(covariance + 1e-4 * unit * np.eye(3))
    z = (X - X.mean(axis=0)) @ axes / np.sqrt(variances)
    z = np.where(abs(z) > 3, np.sign(z) * (3 + np.arcsinh(abs(z) - 3)), z)
    h = z * np.sqrt(variances) * (variances / unit) ** (-share / 2) @ axes.T * w["relevance"]
    for layer in "12":
        z = 1.25 * w[f"scale{layer}"] * h @ w[f"W{layer}"] / np.sqrt(h.shape[1]) + w[f"b{layer}"]
        h = np.sqrt(2) * ACTIVATIONS["smooth_relu"](z) - 0.5
    f = X @ (w["line_raw"] * w["line_scale"] * w["relevance"] / np.sqrt(3))
    f += 1.25 * w["network_scale"] * h @ w["W3"] / np.sqrt(2) + 3 * w["b3"]
    g = stats.zscore(X) @ w["noise_slopes"] + w["noise_trend"] * f / np.hypot(1, f / 3)
    scales = ("line_scale", "network_scale", "relevance", "scale1", "scale2")
    terms = [
        *(stats.norm.logpdf(w[name]) for name in w if name[0] in "Wb" or name == "line_raw"),
        *(stats.halfnorm.logpdf(w[name]) for name in scales),
        stats.invgamma.logpdf(w["sigma2"], 3, scale=0.5),
        stats.gamma.logpdf(w["nu_excess"], 3, scale=2),
        stats.norm.logpdf(w["noise_slopes"], 0, 0.15 / np.sqrt(3)),
        stats.norm.logpdf(w["noise_trend"], 0, 0.15),
        stats.t.logpdf(y, 4 + w["nu_excess"], f, np.sqrt(w["sigma2"]) * np.exp(g)),
    ]
    assert logp == pytest.approx(sum(term.sum() for term in terms))


LINE = {"hidden_layer_sizes": (), "prior_scale": 1.0}


def line_and_rest(model):
    """A linear model's point, its f(x), and its log density less that of its weights."""
    w, logp = softplus_point(model)
    weights = stats.norm.logpdf(w["W1"]).sum() + stats.norm.logpdf(w["b1"]).sum()
    return w, X @ w["W1"] / 2 + w["b1"], logp - weights


@pytest.mark.parametrize("likelihood", ["student_t", "heteroscedastic"])
def test_the_other_likelihoods_of_numbers_are_scipys(likelihood):
    y = X[:, 0]
    w, f, rest = line_and_rest(
        regression_model(X, y, likelihood=likelihood, noise_prior=(3, 1), **LINE)
    )
    sd, expected = np.sqrt(w["sigma2"]), stats.invgamma.logpdf(w["sigma2"], 3)
    if likelihood == "student_t":
        expected += stats.gamma.logpdf(w["nu_excess"], 2, scale=10)
        expected += stats.t.logpdf(y, 2 + w["nu_excess"], f, sd).sum()
    else:
        g = (
            np.maximum(X @ w["noise_W1"] / 2 + w["noise_b1"], 0) @ w["noise_W2"] / 2**0.5
            + w["noise_b2"]
        )
        expected += sum(stats.norm.logpdf(w[n], 0, 0.7).sum() for n in w if n.startswith("noise"))
        expected += stats.norm.logpdf(y, f, sd * np.exp(g / np.hypot(1, g / 4))).sum()
    assert rest == pytest.approx(expected)


def test_counts_with_an_exposure_and_groups_are_scipys():
    y, years, farm = np.arange(12) % 5, np.linspace(1, 3, 12), np.arange(12) % 3
    w, f, rest = line_and_rest(
        counts_model(X, y, likelihood="poisson", exposure=years, groups=farm, **LINE)
    )
    mean = (
        years
        * (y.sum() + 0.5)
        / years.sum()
        * np.exp(f / 2 + w["group_sd"] * w["group_effects"][farm])
    )
    expected = stats.norm.logpdf(w["group_effects"]).sum() + stats.halfnorm.logpdf(w["group_sd"])
    assert rest == pytest.approx(expected + stats.poisson.logpmf(y, mean).sum())


def test_ordered_classes_have_the_cumulative_logit():
    y = np.arange(12) % 4
    w, f, rest = line_and_rest(ordinal_model(X, y, **LINE))
    cuts = np.r_[0, np.cumsum(w["gaps"])]
    cuts = np.r_[-np.inf, cuts - cuts.mean(), np.inf]
    p = special.expit(cuts[y + 1] - 1.5 * f) - special.expit(cuts[y] - 1.5 * f)
    assert rest == pytest.approx(stats.halfnorm.logpdf(w["gaps"], scale=5).sum() + np.log(p).sum())


def test_survival_has_a_hazard_that_is_constant_in_each_step():
    times, event = np.arange(1.0, 13), np.arange(12) != 3
    w, f, rest = line_and_rest(survival_model(X, times, event=event, **LINE))
    walk, edge = np.cumsum(w["baseline_steps"]), np.median(times[event])
    hazards = 11 / times.sum() * np.exp(walk - walk.mean() + f / 2)
    spent = np.column_stack([np.minimum(times, edge), np.maximum(times - edge, 0)])
    logp = event * np.log(np.where(times > edge, *hazards.T[::-1])) - (spent * hazards).sum(axis=1)
    steps = np.r_[w["baseline_steps"], w["later_steps"]]
    assert rest == pytest.approx(stats.norm.logpdf(steps).sum() + logp.sum())


def test_a_time_at_a_visit_has_the_mean_density_since_the_visit_before():
    times, event = np.tile([1.0, 3.0], 6), np.arange(12) != 3
    w, f, rest = line_and_rest(survival_model(X, times, event=event, **LINE))
    walk = np.cumsum(w["baseline_steps"])
    first, second = (11 / times.sum() * np.exp(walk - walk.mean() + f / 2)).T
    alive = np.exp(-first), np.exp(-first - 2 * second)
    density = np.where(times == 1, 1 - alive[0], (alive[0] - alive[1]) / 2)
    logp, steps = np.log(np.where(event, density, alive[1])), ["baseline_steps", "later_steps"]
    assert rest == pytest.approx(sum(stats.norm.logpdf(w[s]).sum() for s in steps) + logp.sum())
