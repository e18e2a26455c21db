"""A user's own model file means what it says. Each case has a known truth."""

import re

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special, stats

from bayesmlp import BayesianMLPClassifier, BayesianMLPRegressor, BayesianMLPSurvival, load

RUN = {"n_jobs": 1, "random_state": 0}
SHORT = {"chains": 2, "tune": 60, "draws": 100, **RUN}
RNG = np.random.default_rng(0)
ALL = pd.DataFrame({"x": RNG.uniform(-2, 2, 700), "z": RNG.normal(50, 10, 700)})
X, NEW = ALL[:200], ALL[200:]
CURVE = np.sin(1.5 * ALL["x"].to_numpy())
NORMAL = 'pm.Normal("y", f, pm.HalfNormal("sd", 1), observed=targets)'


def file(*lines, f="bm.gaussian_process(inputs)", arguments=""):
    body = "".join(f"        {line}\n" for line in lines)
    return (
        "import numpy as np\nimport pymc as pm\nimport bayesmlp.models as bm\n"
        f"def build(X, y{arguments}):\n    with pm.Model() as model:\n"
        '        inputs, targets = pm.Data("X", X), pm.Data("targets", y)\n'
        f"        f = {f}\n{body}    return model\n"
    )


def noise(sd=1.0):
    return sd * np.random.default_rng(1).normal(size=700)


def check_mean(model, truth, most=0.35):
    """Near the true means of new rows, which its intervals cover."""
    truth = truth[200:]
    assert np.sqrt(np.mean((model.predict(NEW) - truth) ** 2)) < most * truth.std()
    lower, upper = model.predict_interval(NEW, noise=False).T
    assert np.mean((lower < truth) & (truth < upper)) > 0.75


def test_a_file_of_ten_lines_does_everything(write, tmp_path):
    path, truth = write(file(NORMAL)), 1000 + 50 * CURVE
    assert len(path.read_text().splitlines()) <= 10
    model = BayesianMLPRegressor(model_file=path, **RUN).fit(X, (truth + noise(10))[:200])
    assert model.convergence_.converged
    check_mean(model, truth)
    assert model.monitored_.posterior["sigma"].mean() == pytest.approx(10, rel=0.15)
    effect = model.effect("x", [0, 1]).iloc[0]
    assert effect["lower"] < 50 * np.sin(1.5) < effect["upper"] < effect["lower"] + 25
    model.save(tmp_path / "m.nc")
    loaded = load(tmp_path / "m.nc", path)
    np.testing.assert_array_equal(loaded.predict(NEW), model.predict(NEW))
    assert "<h1>Gaussian process: regression" in loaded.report().html
    assert [rv.name for rv in loaded.model_.free_RVs] == ["W1", "b1", "sd"]


def test_the_printed_prior_of_the_noise_is_the_one_that_acts(write, template):
    y = (CURVE + noise(0.3))[:200]
    model = BayesianMLPRegressor(**SHORT).fit(X, y)
    assert not model.model_.potentials
    own = write(template(), "noise.alpha, noise.beta", "1e4, 2e4")
    model = BayesianMLPRegressor(model_file=own, **SHORT).fit(X, y)
    assert "sigma2 ~ InverseGamma(1e+04, 2e+04)" in model.formulas_
    assert model.idata_.posterior["sigma2"].mean() == pytest.approx(2, rel=0.02)


def test_the_learned_noise_goes_with_its_line(write, template):
    y = (CURVE + 0.2 * np.random.default_rng(1).standard_t(2, 700))[:200]
    plain = write(template(), 'noise.observe("y", f, sigma,', 'pm.Normal("y", f, sigma,')
    default, own = (BayesianMLPRegressor(model_file=p, **SHORT).fit(X, y) for p in (None, plain))
    assert "a new row's y ~ StudentT" in default.formulas_[0]
    assert "sigma_doubt" in default.model_
    assert [rv.name for rv in own.model_.free_RVs] == ["W1", "b1", "sigma2"]
    means, sigma = own.sample_mean(NEW).values, own.monitored_.posterior["sigma"].values
    exact = np.log(stats.norm.pdf(0, means, sigma[..., None]).mean(axis=(0, 1)))
    np.testing.assert_allclose(own.log_predictive_density(NEW, np.zeros(500)), exact)


@pytest.mark.parametrize("prior", ["infinite", "adaptive"])
def test_a_column_is_an_offset_in_its_own_units(write, template, prior):
    text = template(prior=prior)
    text = text.replace("_network(inputs, outputs", '_network(bm.without(inputs, "z"), outputs', 2)
    text = text.replace('_network(bm.without(inputs, "z")', "_network(inputs", 1)
    text = re.sub(r"(?m)^(        f = \w+_network.*)", r'\1 + bm.column(inputs, "z")', text)
    truth = ALL["z"].to_numpy() + CURVE
    model = BayesianMLPRegressor(model_file=write(text), **SHORT).fit(X, (truth + noise(0.3))[:200])
    np.testing.assert_allclose(model.effect("z", [40, 41])[["lower", "upper"]], 1)
    assert np.abs(model.predict(NEW) - truth[200:]).mean() < 0.1


def test_a_level_is_a_column_and_a_wrong_name_is_refused(write):
    table = X.assign(site=np.resize(["a", "b", "c"], 200))
    y = (CURVE + noise(0.3))[:200] + 7 * (table["site"] == "c")
    f = 'bm.gaussian_process(bm.without(inputs, "site")) + 7 * bm.column(inputs, "site: c")'
    model = BayesianMLPRegressor(model_file=write(file(NORMAL, f=f)), **SHORT).fit(table, y)
    np.testing.assert_allclose(model.effect("site")["mean"], [0, 7], atol=1e-9)
    for name, message in (("site", "is a category.*'site: c'"), ("sit", "no column 'sit'.*'site'")):
        with pytest.raises(ValueError, match=message):
            model.set_params(model_file=write(file(NORMAL, f=f), "site: c", name)).fit(table, y)


def test_layers_that_cannot_reach_a_y_in_its_own_units_are_refused(write, template):
    path = write(
        template(prior="normal"), "(f, targets, alpha, beta)\n", "(g, targets, alpha, beta)\n"
    )
    path = write(path.read_text(), "likelihood(g,", 'likelihood(f + bm.column(inputs, "z"),')
    with pytest.raises(ValueError, match=r"must move by about 1e\+03.*f = 1e\+03 \+"):
        BayesianMLPRegressor(model_file=path, **SHORT).fit(X, 1000 + X["z"] + CURVE[:200])


def test_a_log_link_gets_the_target_as_it_is(write, template, edited):
    truth = 20 * np.exp(CURVE)
    y = (truth + noise(2))[:200]
    ours = template().replace('observe("y", f,', 'observe("y", pm.math.exp(f),')
    for make in (
        lambda: write(ours),
        lambda: edited('"y", f, sigma', '"y", pm.math.exp(f), sigma'),
    ):
        model = BayesianMLPRegressor(model_file=make(), **RUN).fit(X, y)
        assert model.formulas_[0].startswith("y ~ Normal(f(x), g(x, sigma2)), with a log link;")
        check_mean(model, truth, most=0.1)


@pytest.mark.parametrize(
    ("link", "p"),
    [
        ("logit", "pm.math.sigmoid(f)"),
        ("probit", "pm.math.invprobit(f)"),
        ("complementary log-log", "1 - pm.math.exp(-pm.math.exp(f))"),
        (None, "0.1 + 0.8 * pm.math.sigmoid(f)"),
    ],
)
def test_the_formulas_name_the_true_link(write, link, p):
    line = f'pm.Binomial("y", pm.Data("trials", trials.astype(int)), {p}, observed=targets)'
    path = write('TASK = "binomial"\n' + file(line, arguments=", trials"))
    y = np.random.default_rng(1).binomial(5, special.expit(CURVE[:200]))
    model = BayesianMLPRegressor(model_file=path, trials="n", **SHORT).fit(X.assign(n=5), y)
    assert re.findall("with a (.*) link", model.formulas_[0]) == ([link] if link else [])


WEIBULL = (
    'seen = pm.Data("event", event)',
    'time = pm.Weibull.dist(pm.Gamma("shape", 2, 1), pm.math.exp(f))',
    'pm.Censored("y", time, None, pm.math.where(seen > 0, np.inf, targets), observed=targets)',
)


def test_survival_as_a_censored_distribution_predicts_the_uncensored_time(write, tmp_path):
    rng, scale = np.random.default_rng(1), 30 * np.exp(0.7 * CURVE)
    times, ends = scale * rng.weibull(2, 700), rng.exponential(60, 700)
    y = np.c_[np.minimum(times, ends), times < ends]
    path = write(file(*WEIBULL, arguments=", event"))
    BayesianMLPSurvival(model_file=path, **RUN).fit(X, y[:200]).save(tmp_path / "m.nc")
    model, at = load(tmp_path / "m.nc", path), np.array([10, 30, 60])
    truth = np.exp(-((at / scale[200:, None]) ** 2))
    assert np.abs(model.predict_survival(NEW, at)["mean"] - truth.ravel()).mean() < 0.04
    exact = stats.weibull_min(2, scale=scale)
    exact = np.where(y[:, 1], exact.logpdf(y[:, 0]), exact.logsf(y[:, 0]))[200:]
    found = model.log_predictive_density(NEW, y[200:])
    assert found.mean() == pytest.approx(exact.mean(), abs=0.05)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('pm.Weibull("y", 2, pm.math.exp(f), observed=targets)', "does not depend on.*event"),
        ('pm.Weibull("y", 2, pm.math.exp(f - 0.1 * seen), observed=targets)', "of outlasting"),
    ],
)
def test_survival_that_gets_censoring_wrong_is_refused(write, line, message):
    y = np.c_[np.exp(CURVE + noise())[:200], np.arange(200) % 3 > 0]
    with pytest.raises(ValueError, match=message):
        BayesianMLPSurvival(model_file=write(file(WEIBULL[0], line, arguments=", event"))).fit(X, y)


def unusual(kind):
    """The arguments of y's distribution, draws of it, and their means."""
    rng, mean = np.random.default_rng(1), 2 * np.exp(CURVE)
    kept = rng.random(700) < 0.7
    psi, shape, sd = 'pm.Beta("psi", 2, 2)', 'pm.Gamma("k", 2, 0.2)', 'pm.HalfNormal("sd", 2)'
    if kind == "hurdle gamma":
        line = f'HurdleGamma("y", {psi}, k := {shape}, k / pm.math.exp(f)'
        return line, kept * rng.gamma(8, mean / 8), 0.7 * mean
    if kind == "hurdle poisson":
        counts = stats.poisson(mean).ppf(rng.uniform(np.exp(-mean), 1))
        line = f'HurdlePoisson("y", {psi}, pm.math.exp(f)'
        return line, kept * counts, 0.7 * mean / -np.expm1(-mean)
    if kind == "truncated normal":
        exact = stats.truncnorm(-1 - 2 * CURVE, np.inf, 1 + 2 * CURVE)
        line = f'TruncatedNormal("y", f, {sd}, lower=0'
        return line, exact.rvs(random_state=rng), exact.mean()
    if kind == "truncated poisson":
        chances = stats.poisson.pmf(np.arange(1, 7)[:, None], mean)
        chances /= chances.sum(axis=0)
        line = 'Truncated("y", pm.Poisson.dist(pm.math.exp(f)), lower=1, upper=6'
        return line, 1 + np.sum(rng.random(700) > chances.cumsum(0), 0), np.arange(1, 7) @ chances
    line = f'Censored("y", pm.Normal.dist(f, {sd}), lower=0, upper=None'
    truth = 2 * CURVE * stats.norm.cdf(2 * CURVE) + stats.norm.pdf(2 * CURVE)
    return line, np.maximum(2 * CURVE + noise(), 0), truth


@pytest.mark.parametrize(
    "kind", ["hurdle gamma", "hurdle poisson", "truncated normal", "truncated poisson", "tobit"]
)
def test_a_distribution_without_a_mean_in_pymc_is_predicted(write, kind):
    line, y, truth = unusual(kind)
    path = write(file(f"pm.{line}, observed=targets)"))
    model = BayesianMLPRegressor(model_file=path, **SHORT).fit(X, y[:200])
    check_mean(model, truth)
    lower, upper = model.predict_interval(NEW).T
    assert lower.min() >= y.min() - 0.01
    assert np.mean((lower <= y[200:]) & (y[200:] <= upper)) > 0.85
    assert model.sample_predictive(NEW).mean() == pytest.approx(model.predict(NEW).mean(), rel=0.02)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('pm.Cauchy("y", f, 1, observed=targets)', "no finite mean"),
        ('pm.CustomDist("y", f, logp=lambda y, f: -abs(y - f), observed=targets)', "cannot draw"),
    ],
)
def test_a_distribution_that_cannot_predict_is_refused_with_that_cause(write, line, message):
    with pytest.raises(ValueError, match=message):
        BayesianMLPRegressor(model_file=write(file(line)), **SHORT).fit(X, (CURVE + noise())[:200])


def test_a_precision_is_not_called_sigma(write):
    mean = special.expit(CURVE[:200])
    y = np.random.default_rng(1).beta(21 * mean, 21 * (1 - mean))
    line = 'pm.Beta("y", mu=pm.math.sigmoid(f), nu=pm.Gamma("nu", 2, 0.1), observed=targets)'
    model = BayesianMLPRegressor(model_file=write(file(line)), **SHORT).fit(X, y)
    assert "sigma" not in {*model.idata_.posterior, *model.monitored_.posterior}
    assert model.idata_.posterior["nu"].mean() == pytest.approx(21, rel=0.25)


@pytest.mark.parametrize("scale", ['tau=pm.Gamma("tau", 1, 0.1)', 'sigma=3 * pm.HalfNormal("s")'])
def test_sigma_is_the_standard_deviation_however_it_is_written(write, scale):
    path = write(file(f'pm.Normal("y", f, {scale}, observed=targets)'))
    model = BayesianMLPRegressor(model_file=path, **SHORT).fit(X, (10 * CURVE + noise(2))[:200])
    assert model.idata_.posterior["sigma"].mean() == pytest.approx(2, rel=0.15)


@pytest.mark.parametrize("f", ["bm.gaussian_process(inputs)", "bm.sparse_process(inputs)"])
def test_the_users_names_are_the_users(write, tmp_path, f):
    names = ["tau", "alpha", "beta", "amplitude", "W1", "b1"]
    lines = [f'pm.Normal("{name}", {10 * (k + 1)}, 0.01)' for k, name in enumerate(names)]
    path = write(file(*lines, 'pm.Bernoulli("y", logit_p=f, observed=targets)', f=f))
    y = (2 * ALL["x"] + noise() > 0).to_numpy()
    BayesianMLPClassifier(model_file=path, **SHORT).fit(X, y[:200]).save(tmp_path / "m.nc")
    model = load(tmp_path / "m.nc", path)
    means = [model._posterior.variables[name].mean() for name in names]
    np.testing.assert_allclose(means, [10, 20, 30, 40, 50, 60], atol=0.02)
    assert model.score(NEW, y[200:]) > 0.85


def test_half_normal_weights_in_the_papers_layers_give_a_monotone_curve(write, template):
    path = write(
        template(prior="normal"), 'pm.Normal(f"W{layer}", 0,', 'pm.HalfNormal(f"W{layer}",'
    )
    model = BayesianMLPRegressor(model_file=path, **SHORT).fit(X[["x"]], (CURVE + noise(0.3))[:200])
    curves = model.sample_mean(pd.DataFrame({"x": np.linspace(-3, 3, 50)})).values
    assert np.diff(curves).min() >= 0 < np.ptp(curves, axis=-1).min()


LAYERS = {
    "numbers": "pm.math.tanh(inputs @ A / np.sqrt(X.shape[1]) + a).dot(v) / np.sqrt(8) + c",
    "shapes": "(pm.math.tanh(inputs / inputs.shape[1] ** 0.5 @ A + a) @ v + c) / v.shape[0]",
    "a column": "(0.35 * (pm.math.tanh(0.1 * (inputs @ A) + a) @ v[:, None]) - c)[:, 0]",
}


@pytest.mark.parametrize("kind", LAYERS)
def test_layers_by_hand_get_both_exact_reductions(write, kind):
    rng = np.random.default_rng(0)
    wide = rng.normal(size=(15, 60))
    shapes = {"A": "(X.shape[1], 8)", "a": 8, "v": 8, "c": ()}
    weights = [f'{name} = pm.Normal("{name}", shape={shape})' for name, shape in shapes.items()]
    text = file(*weights, f"f = {LAYERS[kind]}", NORMAL, f="None")
    model = BayesianMLPRegressor(model_file=write(text), **SHORT).fit(wide, wide[:, :9].sum(axis=1))
    notes = " ".join(model.notes_)
    assert "60 inputs sampled exactly in 14 dimensions" in notes
    assert "The output layer is integrated out" in notes
    assert model.formulas_[1] == "network: 60 → 8 → 1, tanh"
    in_full = model.sample_mean(wide).mean(("chain", "draw"))
    np.testing.assert_allclose(model.predict(wide), in_full, atol=1e-9)


@pytest.mark.parametrize("options", [{}, {"hidden_layer_sizes": (3,)}, {"sampler": "nuts"}])
def test_arviz_plots_the_energy_of_hamiltonian_paths(options):
    model = BayesianMLPClassifier(**SHORT, **options).fit(X, (CURVE + noise())[:200] > 0)
    az.plot_energy(model.idata_)
    energy = model.idata_.sample_stats["energy"].values
    # Under a nearly Normal posterior, its variance is the number of dimensions.
    dimensions = model._posterior.draws.shape[1]
    assert 0.4 < energy.var() / dimensions < 3


@pytest.mark.parametrize("step", [pm.Metropolis, pm.Slice])
def test_slow_chains_of_a_linear_model_are_not_called_modes(step):
    rng = np.random.default_rng(0)
    collinear = rng.normal(size=(60, 1)) + 0.02 * rng.normal(size=(60, 4))
    y = 30 * (collinear[:, 0] - collinear[:, 1]) + 0.05 * rng.normal(size=60)
    options = {"prior_scale": 100.0, "sampler": step, "tune": 50, "draws": 100, "thin": 1}
    run = BayesianMLPRegressor((), **options, **RUN).fit(collinear, y).convergence_
    assert run.max_rhat > 1.1
    assert "too short for how slowly they mix" in run.verdict
    assert "sampler='hamiltonian'" in str(run)


LINE = 50 + 10 * ALL["x"].to_numpy()


@pytest.mark.parametrize(
    ("lines", "f", "sd"),
    [
        (['pm.Normal("y", f, 5.0, observed=targets)'], "bm.gaussian_process(inputs)", 5),
        (
            ['pm.Normal("y", f, pm.HalfNormal("cv", 1) * f, observed=targets)'],
            "bm.gaussian_process(inputs)",
            LINE / 10,
        ),
        (
            ['pm.Normal("y", f, pm.HalfNormal("sd", 10), observed=targets)'],
            'pm.Normal("a", 50, 2) + inputs @ pm.Normal("b", 0, 20, shape=2)',
            5,
        ),
    ],
    ids=["a known sd", "a constant coefficient of variation", "a known intercept"],
)
def test_a_file_that_states_the_unit_of_y_gets_y_in_it(write, lines, f, sd):
    model = BayesianMLPRegressor(model_file=write(file(*lines, f=f)), **SHORT)
    check_mean(model.fit(X, (LINE + noise(sd))[:200]), LINE)
    assert np.ptp(model.predict_interval(NEW), axis=1).mean() == pytest.approx(16.5, rel=0.15)


def test_the_papers_file_with_a_lognormal_learns_its_own_noise(write, template):
    text = template(prior="normal").replace('pm.Normal("y"', 'pm.LogNormal("y"')
    y = np.exp(3 + 0.5 * ALL["x"] + noise(0.3))[:200]
    model = BayesianMLPRegressor(model_file=write(text), **SHORT).fit(X, y)
    assert model.idata_.posterior["sigma2"].mean() == pytest.approx(0.09, rel=0.3)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("pm.Normal(", 'pm.Deterministic("mu", f); pm.Normal(', "mu has a value for each row"),
        ("process(inputs)", "process(X)", "not the array X itself"),
        ("process(inputs)", "process(inputs) + X[:, 1]", "use that pm.Data everywhere"),
        ("observed=targets", "observed=pm.math.log(targets)", "observe the targets as given"),
    ],
)
def test_habits_of_plain_pymc_get_their_true_cause(write, old, new, message):
    with pytest.raises(ValueError, match=message):
        BayesianMLPRegressor(model_file=write(file(NORMAL).replace(old, new))).fit(X, LINE[:200])
