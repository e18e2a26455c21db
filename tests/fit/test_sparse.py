"""Wide tables: the sparse prior, its step method, and what is asked of it."""

import itertools

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import linalg, special, stats

from bayesmlp import BayesianMLPClassifier, BayesianMLPRegressor, BayesianMLPSurvival, load, models
from bayesmlp.features.scaling import Scaler
from bayesmlp.inference import JointMetropolis, SlotMetropolis
from bayesmlp.inference.runs.workers import Workers
from bayesmlp.inference.slots import odds
from bayesmlp.models import classification_model, regression_model
from bayesmlp.models.fitting.beforehand import fit_parts
from bayesmlp.models.fitting.building import Build
from bayesmlp.models.fitting.graphs import value_of
from bayesmlp.models.fitting.inputs import InputColumns
from bayesmlp.models.fitting.parts import Parts
from bayesmlp.models.sparse import dense
from bayesmlp.models.sparse import prior as sparse
from bayesmlp.specification.shipped import template_for

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RUN = {"random_state": 0, "n_jobs": 1}
SHORT = {"chains": 2, "tune": 100, "draws": 150, **RUN}
SCALES = ("amplitude", "strength", "sigma2")


def genes(rows=60, columns=300, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, columns)) * rng.uniform(0.5, 1.5, columns))
    return X.add_prefix("g"), rng


def kernel(X, linear, power):
    """The dense part's covariance, written out from Cho and Saul (2009)."""
    shares = np.minimum(X.std(axis=0), 3 * np.median(X.std(axis=0))) ** power
    rows = stats.zscore(X) * shares / np.linalg.norm(shares)
    K = rows @ rows.T
    if not linear:
        norms = np.sqrt(np.outer(np.diag(K) + 0.1, np.diag(K) + 0.1))
        angle = np.arccos(np.clip((K + 0.1) / norms, -1, 1))
        K = norms * (np.sin(angle) + (np.pi - angle) * np.cos(angle)) / np.pi
    centring = np.eye(len(X)) - 1 / len(X)
    return centring @ K @ centring / np.mean(np.diag(centring @ K @ centring))


def fitted_beforehand(X, y, task="regression", **extras):
    """The arrays that the prior takes as given."""

    plain = "normal" if task == "regression" else None  # as `regression_model` has it
    options = {"prior": "sparse", "likelihood": extras.pop("likelihood", plain)}
    exec(template_for(task, options, extras, "auto"), names := {})
    start = Build(Parts(), InputColumns.plain(X))
    parts = fit_parts(start, lambda each: each.run(lambda: names["build"](X, y, **extras))).parts
    return parts["sparse"].arrays


def chosen_power(X, y, task="regression", **extras):
    return float(fitted_beforehand(X, y, task, **extras)["power"])


@pytest.fixture(scope="module")
def enumerated():
    """Ten columns, and their exact posterior: every filling of four slots, on a grid of scales."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(25, 10))
    X[:, 1] = 0.95 * X[:, 0] + 0.3 * X[:, 1]
    y = stats.zscore(X[:, 0] + 0.45 * X[:, 5] + 0.7 * rng.normal(size=25))
    arrays = fitted_beforehand(X, y)
    # The unit of f is the likeliest σ under a constant f, with its InverseGamma(2, 0.2) prior.
    unit = float(arrays["scale"])
    assert unit == pytest.approx(np.sqrt((25 + 0.4) / (25 + 4)), rel=0.02)
    values, axes = np.linalg.eigh(kernel(X, False, float(arrays["power"])))
    a, v, s = np.meshgrid(*np.geomspace([3e-4, 0.03, 0.15], [4, 3, 7], 24).T, indexing="ij")
    a, v, s = a[..., :1], v[..., :1], s[:1, :1]
    halves = 0.7 * stats.halfnorm.pdf(a, 0, 0.06 * unit) + 0.3 * stats.halfnorm.pdf(a, 0, unit)
    prior = halves * stats.invgamma(2, scale=0.2).pdf(v) * stats.lognorm(0.5).pdf(s) * a * v * s
    precisions, targets = 1 / (a**2 * values + v), axes.T @ y
    logs, found = [], []
    for filling in itertools.combinations_with_replacement(range(11), 4):
        counts, own = np.bincount(filling, minlength=11), [k - 1 for k in filling if k]
        # y and the columns are centred, so the intercept's axis only needs its variance.
        design = 0.45 * unit * axes.T @ stats.zscore(X)[:, own]
        gains, turn = np.linalg.eigh(np.einsum("ri,avr,rj->avij", design, precisions, design))
        pulls = np.einsum("avi,avij->avj", precisions * targets @ design, turn)
        spread = 1 + s[..., None] ** 2 * gains[:, :, None]
        fit = (s[..., None] ** 2 * pulls[:, :, None] ** 2 / spread - np.log(spread)).sum(axis=-1)
        fit += (np.log(precisions) - precisions * targets**2).sum(axis=-1, keepdims=True)
        fit += np.log(v / (v + 9 * unit**2 * len(y)))
        weights = prior * np.exp(fit / 2)
        logs.append(
            stats.multinomial(4, [0.6, *[0.04] * 10]).logpmf(counts) + np.log(weights.sum())
        )
        means = [np.sum(weights * np.log(scale)) / weights.sum() for scale in (a, s, v)]
        found.append([*(counts[1:] > 0), *means])
    return X, y, special.softmax(logs) @ np.array(found)


def sampled(model, columns, draws, prepare=lambda step: None):
    """Each column's inclusion, and then the mean log of each scale."""
    with model:
        prepare(step := SlotMetropolis())
        posterior = pm.sample(
            **{"draws": draws, "tune": 150, "chains": 2, "cores": 1, "random_seed": 0},
            **{"step": step, "progressbar": False, "compute_convergence_checks": False},
        ).posterior
    slots = posterior["slots"].values
    logs = [np.log(posterior[name]).mean() for name in SCALES if name in posterior]
    return np.r_[sparse.inclusion(slots.reshape(-1, slots.shape[-1]) - 1, columns), logs]


def spoil_the_stand_in(step):
    design = step.target.design
    errors = np.linspace(0.6, 1.3, design.table.shape[1], dtype=np.float32)
    step.target.design = design._replace(
        table=errors * design.table, features=0.7 * design.features
    )
    step.target.space.chances[1:] *= 2


@pytest.mark.slow
@pytest.mark.parametrize("fault", [None, "a poor proposal", "a wrong prior", "a wrong Jacobian"])
def test_the_step_method_under_pm_sample_matches_enumeration(enumerated, fault, monkeypatch):
    X, y, exact = enumerated
    monkeypatch.setattr(sparse, "SLOTS", 4)
    if fault == "a wrong prior":
        right = models.sparse_process
        monkeypatch.setattr(
            models,
            "sparse_process",
            lambda *given, **named: right(*given, **named | {"empty": 0.5}),
        )
    with regression_model(X, y, prior="sparse") as model:
        if fault == "a wrong Jacobian":
            pm.Potential("forgotten", -pm.math.log(model["strength"]))
    prepare = spoil_the_stand_in if fault == "a poor proposal" else lambda step: None
    errors = np.abs(sampled(model, 10, 5000, prepare) - exact) / [*[0.02] * 10, 0.07, 0.02, 0.02]
    assert (errors.max() < 1) == (fault in (None, "a poor proposal")), errors


@pytest.mark.slow
@pytest.mark.parametrize("classes", [2, 3])
def test_classes_match_importance_sampling_from_the_prior(classes):
    rng = np.random.default_rng(1)
    X, count, outputs = rng.normal(size=(rows := {2: 12, 3: 7}[classes], 6)), 1_600_000, classes - 1
    latent = X[:, 2] + 0.3 * rng.normal(size=rows)
    y = np.argsort(np.argsort(latent)) * classes // rows
    model = classification_model(X, y, prior="sparse")
    spread, slab = np.array([2.5, 1.5]) / np.sqrt(outputs)
    slots = rng.choice(7, (count, 8), p=[0.6, *[0.4 / 6] * 6])
    held = (slots[..., None] == np.arange(1, 7)).sum(axis=1)
    K, shape = kernel(X, False, chosen_power(X, y, "classification")), (outputs, count)
    amplitude = abs(rng.normal(size=shape)) * spread * rng.choice([0.06, 1], shape, p=[0.7, 0.3])
    strength = rng.lognormal(0, 0.2, count)
    f = amplitude[..., None] * rng.multivariate_normal(np.zeros(rows), K, shape, method="eigh")
    f += 3 * rng.normal(size=(*shape, 1))
    f += slab * strength[:, None] * np.sqrt(held) * rng.normal(size=(*shape, 6)) @ stats.zscore(X).T
    mix = [[0, 1]] if classes == 2 else linalg.helmert(3)
    logs = special.log_softmax(np.einsum("odr,oc->drc", f, mix), axis=-1)[:, np.arange(rows), y]
    wanted = np.column_stack([held > 0, np.log(amplitude).mean(axis=0), np.log(strength)])
    weights = special.softmax(logs.sum(axis=1))
    assert 1 / np.sum(weights**2) > 3000  # so the answer is sharp
    exact = weights @ wanted
    assert abs(exact[2] - 0.42) > 0.1  # which is the prior's
    np.testing.assert_array_less(abs(sampled(model, 6, 3000) - exact), [*[0.03] * 6, 0.1, 0.015])


@pytest.mark.slow
def test_uneven_noise_matches_importance_sampling_from_the_prior():
    """The stand-in follows the noise's slopes, which another step method moves."""
    rng = np.random.default_rng(2)
    X, count = np.column_stack([np.arange(16) % 2, rng.normal(size=16)]), 200_000
    y = stats.zscore(0.5 * X[:, 1] + (0.3 + 1.2 * X[:, 0]) * rng.normal(size=16))
    arrays = fitted_beforehand(X, y, likelihood="uneven")
    unit, centred = float(arrays["scale"]), y - arrays["offset"]
    Z, K = stats.zscore(X), kernel(X, False, float(arrays["power"]))
    held = rng.multinomial(8, [0.2, 0.2, 0.6], count)[:, :2]
    amplitude = abs(rng.normal(0, unit, count)) * rng.choice([0.06, 1], count, p=[0.7, 0.3])
    slab, variance = 0.45 * unit * rng.lognormal(0, 0.5, count), 0.2 / rng.gamma(2, size=count)
    slopes = 0.8 / np.sqrt(2) * rng.normal(size=(count, 2))
    logs = []
    for part in np.split(np.arange(count), 20):
        noise = variance[part, None] * np.exp(2 * slopes[part] @ Z.T)
        covariance = amplitude[part, None, None] ** 2 * K + noise[..., None] * np.eye(16)
        covariance += 9 * unit**2
        covariance += np.einsum("ic,dc,jc->dij", Z, held[part] * slab[part, None] ** 2, Z)
        squares = np.linalg.solve(covariance, centred) @ centred
        logs.append(-(np.linalg.slogdet(covariance)[1] + squares) / 2)
    weights = special.softmax(np.concatenate(logs))
    exact = weights @ np.column_stack([held > 0, slopes, np.log(variance)])
    assert 1 / np.sum(weights**2) > 1000  # so the answer is sharp
    assert exact[2] > 0.3  # where the prior has 0

    with regression_model(X, y, prior="sparse", likelihood="uneven") as model:
        steps = [SlotMetropolis(sweeps=2), JointMetropolis([model["noise_slopes"]], thin=5)]
        draws = pm.sample(
            **{"draws": 4000, "tune": 300, "chains": 2, "cores": 1, "random_seed": 0},
            **{"step": steps, "progressbar": False, "compute_convergence_checks": False},
        ).posterior
    found = [
        *sparse.inclusion(draws["slots"].values.reshape(-1, 8) - 1, 2),
        *draws["noise_slopes"].mean(["chain", "draw"]).values,
        np.log(draws["sigma2"].values).mean(),
    ]
    np.testing.assert_array_less(abs(found - exact), [0.025, 0.025, 0.04, 0.04, 0.05])


@pytest.mark.slow
def test_groups_match_importance_sampling_from_the_prior():
    """One column is the same throughout each group, and so competes with the groups' effects."""
    rng = np.random.default_rng(3)
    groups, count = np.arange(18) // 3, 300_000
    X = np.column_stack([rng.normal(size=6)[groups], rng.normal(size=18)])
    y = stats.zscore(X @ [0.6, 0.3] + rng.normal(size=6)[groups] + 0.8 * rng.normal(size=18))
    Z, K = stats.zscore(X), kernel(X, False, chosen_power(X, y))
    held = rng.multinomial(8, [0.2, 0.2, 0.6], count)[:, :2]
    amplitude = abs(rng.normal(size=count)) * rng.choice([0.06, 1], count, p=[0.7, 0.3])
    slab, variance = 0.45 * rng.lognormal(0, 0.5, count), 0.2 / rng.gamma(2, size=count)
    sd, logs = abs(rng.normal(size=count)), []
    for part in np.split(np.arange(count), 30):
        covariance = amplitude[part, None, None] ** 2 * K + variance[part, None, None] * np.eye(18)
        covariance += sd[part, None, None] ** 2 * np.equal.outer(groups, groups) + 9
        covariance += np.einsum("ic,dc,jc->dij", Z, held[part] * slab[part, None] ** 2, Z)
        logs.append(-(np.linalg.slogdet(covariance)[1] + np.linalg.solve(covariance, y) @ y) / 2)
    logs, wanted = np.concatenate(logs), np.column_stack([held > 0, sd, np.log(variance)])
    weights = special.softmax(logs)
    assert 1 / np.sum(weights**2) > 5000  # so the answer is sharp

    with regression_model(X, y, prior="sparse", groups=groups) as model:
        step = SlotMetropolis(sweeps=3)
        assert set(step.vars) == set(model.value_vars)
        draws = pm.sample(
            **{"draws": 4000, "tune": 200, "chains": 2, "cores": 1, "random_seed": 0},
            **{"step": step, "progressbar": False, "compute_convergence_checks": False},
        ).posterior
    found = [
        *sparse.inclusion(draws["slots"].values.reshape(-1, 8) - 1, 2),
        draws["group_sd"].values.mean(),
        np.log(draws["sigma2"].values).mean(),
    ]
    np.testing.assert_array_less(abs(found - weights @ wanted), 0.025)
    without_jacobian = special.softmax(logs - np.log(sd + 0.01))
    assert abs(found - without_jacobian @ wanted).max() > 0.025


@pytest.mark.parametrize("linear", [False, True])
def test_the_dense_features_have_the_layers_covariance(linear):
    X, rng = genes(20, 40)
    X = X.assign(g0=10 * X["g0"]).to_numpy()
    arrays = dense.dense_part(X, rng.normal(size=(20, 1)), linear)
    features = value_of(dense.dense_features(pt.as_tensor(X), arrays))
    np.testing.assert_allclose(features @ features.T, kernel(X, linear, arrays.power), atol=1e-5)


@pytest.mark.parametrize("task", ["regression", "classification", "counts", "survival"])
def test_loud_columns_count_for_more_only_where_they_hold_the_signal(task):
    rng = np.random.default_rng(0)
    loud, quiet = (rng.normal(size=(80, 10)) @ rng.normal(size=(10, k)) for k in (20, 100))
    X, powers = np.hstack([2.5 * stats.zscore(loud), stats.zscore(quiet)]), []
    X += 0.5 * rng.normal(size=X.shape)
    for part in (loud, quiet):
        f, exposure = 2 * stats.zscore(part[:, :3].sum(axis=1)), rng.uniform(1, 100, 80)
        y, extras = {
            "regression": (f + rng.normal(size=80), {}),
            "classification": (1 * (f + rng.logistic(size=80) > 0), {}),
            "counts": (rng.poisson(exposure * np.exp(f / 2)), {"exposure": exposure}),
            "survival": (rng.exponential(np.exp(-f)), {"event": 1 * (rng.random(80) < 0.8)}),
        }[task]
        powers.append(chosen_power(X, y, task, **extras))
    assert powers[0] > 1.2
    assert powers[1] < 0.8


@pytest.fixture(scope="module")
def planted():
    X, rng = genes()
    X["g8"] = X["g7"] + 0.03 * rng.normal(size=len(X))
    X["age"], X["treated"] = rng.uniform(30, 80, len(X)), rng.choice(["no", "yes"], len(X))
    y = 2 * X["g3"] - 1.5 * X["g7"] + 0.1 * X["age"] + 2 * (X["treated"] == "yes")
    y += 0.5 * rng.normal(size=len(X))
    return BayesianMLPRegressor(**SHORT).fit(X, y), X


def test_a_wide_table_finds_its_genes_and_its_clinical_columns(planted):
    model, _ = planted
    importance, signals = model.importance(), model.signals()
    assert importance["inclusion"].is_monotonic_decreasing
    assert set(importance.index[:5]) == {"g3", "g7", "g8", "age", "treated"}
    assert (importance["inclusion"].iloc[5:] < 0.2).all()
    sets = {frozenset(own.index.droplevel(0)) for _, own in signals.groupby("signal")}
    assert sets == set(map(frozenset, [["g3"], ["g7", "g8"], ["age"], ["treated"]]))
    weights = signals.droplevel(0)["mean"]
    np.testing.assert_allclose(weights[["g3", "age", "treated"]], [2, 0.1, 2], rtol=0.2)
    assert "inclusion" in model.monitored_["posterior"]


def test_a_treatment_beside_the_genes_is_not_shrunk(planted):
    _, lower, upper, _ = planted[0].effect("treated").iloc[0]
    assert 1.3 < lower < 2 < upper < 2.7


def test_intervals_are_wider_where_a_treatment_makes_the_noise_larger(tmp_path):
    X, rng = genes(100, 150)
    X["treated"] = 1 * (np.arange(100) % 4 == 0)
    noise = np.where(X["treated"], 2, 0.4) * rng.normal(size=100)
    model = BayesianMLPRegressor(**SHORT).fit(X, y := X["g3"] + X["treated"] + noise)
    widths = np.ptp(model.predict_interval(X), axis=1)
    assert 3 < widths[::4].mean() / widths[1::4].mean() < 6
    told = 2 * 1.645 * np.hypot(stats.sem(noise[::4]), 0.4 / np.sqrt(75))
    effect = model.effect("treated").iloc[0]
    assert 0.85 < (effect["upper"] - effect["lower"]) / told < 1.3
    even = BayesianMLPRegressor(likelihood="normal", **SHORT).fit(X, y).effect("treated").iloc[0]
    assert (even["upper"] - even["lower"]) / told < 0.85
    model.save(tmp_path / "uneven.nc")
    again = load(tmp_path / "uneven.nc")
    np.testing.assert_allclose(again.predict_interval(X), model.predict_interval(X))


def test_the_noise_also_follows_a_gene_whose_effect_is_asked():
    X, rng = genes(60, 100)
    model = BayesianMLPRegressor(**SHORT).fit(
        X, np.exp(stats.zscore(X["g3"])) * rng.normal(size=60)
    )
    assert "noise_slopes" not in model.model_
    model.effect("g3")
    (freed,) = model._fitted.freed.values()
    rows, arrays = freed.fit.posterior.blueprint.rows, freed.fit.recipe.parts["uneven"].arrays
    slope = float(freed.fit.posterior.variables["noise_slopes"].mean()) / arrays["units"][0]
    assert 0.7 < slope * rows.X[:, 3].std() < 1.3


def test_a_sparse_fit_is_saved_continued_explained_and_reported(planted, tmp_path):
    model, X = planted
    model.save(tmp_path / "wide.nc")
    again = load(tmp_path / "wide.nc")
    pd.testing.assert_frame_equal(again.signals(), model.signals())
    np.testing.assert_allclose(again.predict(X), model.predict(X))
    shares = again.explain(X[:1])
    assert shares["mean"].sum() + shares.attrs["baseline"] == pytest.approx(model.predict(X[:1])[0])
    page = again.report().html
    assert "a strong column is g3." in page
    assert "Leaving each fifth of the rows out" in page
    assert again.sample_more().convergence_.draws >= 300
    with pytest.raises(ValueError, match="signals"):
        model.coefficients()


def test_with_no_signal_nothing_is_ranked():
    X, rng = genes(seed=1)
    model = BayesianMLPRegressor(**SHORT).fit(X, rng.normal(size=len(X)))
    assert model.signals().empty
    assert "no column stands out" in model.importance().columns.name
    assert "No column stands out" in model.plot.importance().texts[0].get_text()
    page = model.report(None, X, rng.normal(size=len(X))).html
    assert "No column stands out." in page
    assert not any(f">{name}" in page for name in X)


def test_a_set_that_the_prior_alone_would_hold_is_no_signal():
    X, rng = genes(30, 40)
    X = 0.3 * X + rng.normal(size=(30, 1))
    assert BayesianMLPRegressor(**SHORT).fit(X, rng.normal(size=30)).signals(0.8).empty


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["two classes", "three classes", "counts", "grades", "times"])
def test_every_kind_of_outcome_finds_its_gene(kind):
    X, rng = genes(90, 200)
    f = stats.zscore(X["g5"].to_numpy())
    latent, wait = 3 * f + rng.logistic(size=90), rng.exponential(np.exp(-1.2 * f))
    model, y = {
        "two classes": (BayesianMLPClassifier(), latent > 0),
        "three classes": (BayesianMLPClassifier(), np.digitize(latent, [-1.5, 1.5])),
        "counts": (
            BayesianMLPRegressor(likelihood="negative_binomial"),
            rng.poisson(np.exp(1 + 0.7 * f)),
        ),
        "grades": (BayesianMLPClassifier(likelihood="ordinal"), np.digitize(latent, [-2, 0, 2])),
        "times": (BayesianMLPSurvival(), np.column_stack([np.minimum(wait, 3), wait < 3])),
    }[kind]
    model.set_params(**RUN).fit(X, y)
    assert model.convergence_.converged
    assert model.signals().index.tolist() == [(1, "g5")]


@pytest.mark.parametrize("standardised", [False, True])
def test_age_does_not_change_how_the_genes_are_scaled(standardised):
    X, rng = genes()
    X, ages = (X / X.std(), (65, 80)) if standardised else (X, (30, 80))
    alone, beside = Scaler().fit(X), Scaler().fit(X.assign(age=rng.uniform(*ages, len(X))))
    assert beside.method_ == "common"
    assert np.flatnonzero(beside.apart_).tolist() == [X.shape[1]]
    np.testing.assert_allclose(beside.scale_[:-1], alone.scale_)


def test_what_the_sparse_prior_cannot_do_is_refused():
    X, rng = genes(20, 40)
    y = rng.normal(size=20)
    with pytest.raises(ValueError, match="cannot move the slots"):
        BayesianMLPRegressor(prior="sparse", sampler="nuts").fit(X, y)
    with pytest.raises(ValueError, match="needs prior='sparse'"):
        BayesianMLPRegressor(prior="normal", tune=5, draws=5).fit(X, y).signals()


@pytest.mark.parametrize("likelihood", [None, "negative_binomial"])
def test_the_draws_do_not_depend_on_the_number_of_workers(likelihood):
    X, rng = genes(30, 60)
    y = rng.poisson(np.exp(1 + X["g1"]))
    run = {"likelihood": likelihood, "chains": 3, "tune": 20, "draws": 20, "random_state": 0}
    one, two = (BayesianMLPRegressor(**run, n_jobs=jobs).fit(X, y) for jobs in (1, 2))
    np.testing.assert_array_equal(one.idata_.posterior["slots"], two.idata_.posterior["slots"])
    np.testing.assert_array_equal(one.predict(X), two.predict(X))


def test_an_edited_model_has_its_own_posterior(tmp_path, template):
    """The stand-in knows nothing of a potential that bars the planted column."""
    X, rng = genes(40, 60)
    y, text = 2 * X["g3"] + rng.normal(size=40), template(prior="sparse")
    barred = (
        '        pm.Potential("bar", -200 * pm.math.eq(model["slots"], 4).sum())\n    return model'
    )
    (file := tmp_path / "edited.py").write_text(text.replace("    return model", barred))
    shipped, edited = (
        BayesianMLPRegressor(model_file=each, **SHORT).fit(X, y).importance()
        for each in (None, file)
    )
    assert shipped.loc["g3", "inclusion"] > 0.95
    assert edited.loc["g3", "inclusion"] == 0


@pytest.mark.slow
def test_the_moves_can_call_pytensors_own_backend(monkeypatch):
    monkeypatch.setenv("BAYESMLP_COMPILER", "off")
    X, rng = genes(40, 60)
    model = BayesianMLPRegressor(**SHORT).fit(X, 2 * X["g3"] + rng.normal(size=40))
    assert any("own backend" in note for note in model.notes_)
    assert model.signals().index.tolist() == [(1, "g3")]


@pytest.mark.parametrize("width", [1, 63, 64, 65, 4096, 4097, 9000])
def test_a_value_is_drawn_where_the_running_odds_pass_the_share(width):
    rng = np.random.default_rng(width)
    weights = rng.exponential(size=width) ** 4
    for share in (0, *rng.random(10), 1 - 1e-15):
        wanted = min(np.searchsorted(weights.cumsum(), share * weights.sum(), "right"), width - 1)
        assert odds.draw_value(weights, share) == wanted


@pytest.mark.slow
def test_a_column_that_acts_on_many_outputs_is_found():
    X, rng = genes(40, 50)
    Y = np.outer(X["g3"], rng.normal(size=60)) + 0.2 * rng.normal(size=(40, 60))
    model = BayesianMLPRegressor(chains=2, tune=5, draws=5, **RUN).fit(X, Y)
    assert (model.idata_.posterior["slots"] == 4).any("slots_dim_0").all()


def test_weights_that_the_step_cannot_move_are_refused(tmp_path, released):
    X, rng = genes(20, 40)
    text = released()
    text = text.replace("pm.Normal(name, 0, tau,", 'tau * pm.Normal(f"{name}_raw", 0, 1,')
    (file := tmp_path / "edited.py").write_text(text)
    with pytest.raises(ValueError, match="W1 must be a random variable of that name"):
        BayesianMLPRegressor(model_file=file).fit(X, rng.normal(size=20))


def test_threads_share_the_table_and_nothing_that_they_change():
    X, rng = genes(20, 40)
    step = SlotMetropolis(model=regression_model(X, rng.normal(size=20), prior="sparse"))
    for own in Workers(step, 2, threads=True).map(lambda copy, _: copy, range(2)):
        assert np.shares_memory(own.target.design.table, step.target.design.table)
        assert np.shares_memory(own.density.blocks[0].values, step.density.blocks[0].values)
        assert not np.shares_memory(own.strides, step.strides)


@pytest.mark.slow
def test_the_step_method_runs_in_the_processes_of_pm_sample():
    X, rng = genes(30, 60)
    with regression_model(X, stats.zscore(3 * X["g3"] + rng.normal(size=30)), prior="sparse"):
        run = {"cores": 2, "chains": 2, "mp_ctx": "spawn", "random_seed": 0, "progressbar": False}
        posterior = pm.sample(50, tune=50, step=SlotMetropolis(), **run).posterior
    assert (posterior["slots"] == 4).any("slots_dim_0").all()
