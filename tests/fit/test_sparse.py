"""Wide tables: the sparse prior, its step method, and what is asked of it."""

import itertools

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special, stats

from bayesmlp import BayesianMLPClassifier, BayesianMLPRegressor, BayesianMLPSurvival, load
from bayesmlp.features.scaling import Scaler
from bayesmlp.inference import SlotMetropolis
from bayesmlp.inference.slots import working
from bayesmlp.models import classification_model, regression_model
from bayesmlp.models.parts import sparse

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RUN = {"random_state": 0, "n_jobs": 1}
SHORT = {"chains": 2, "tune": 100, "draws": 150, **RUN}


def genes(rows=60, columns=300, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, columns)) * rng.uniform(0.5, 1.5, columns))
    return X.add_prefix("g"), rng


def kernel(X, linear):
    """The dense part's covariance, written out from Cho and Saul (2009)."""
    rows = (X - X.mean(axis=0)) / np.linalg.norm(X.std(axis=0))
    K = rows @ rows.T
    if not linear:
        norms = np.sqrt(np.outer(np.diag(K) + 0.1, np.diag(K) + 0.1))
        angle = np.arccos(np.clip((K + 0.1) / norms, -1, 1))
        K = norms * (np.sin(angle) + (np.pi - angle) * np.cos(angle)) / np.pi
    centring = np.eye(len(X)) - 1 / len(X)
    return centring @ K @ centring / np.mean(np.diag(centring @ K @ centring))


def exact_inclusion(X, y, slots):
    """By every filling of the slots, and a grid over the amplitude and σ²."""
    Z, (n, p) = stats.zscore(X), X.shape
    values, axes = np.linalg.eigh(kernel(X, linear=False))
    amplitudes = stats.halfnorm(scale=0.8).ppf((np.arange(30) + 0.5) / 30)
    variances = np.geomspace(0.02, 4, 40)
    log_prior = stats.invgamma(1.5, scale=0.15).logpdf(variances) + np.log(variances)
    precisions = 1 / (amplitudes[:, None, None] ** 2 * values + variances[:, None])
    found, held = [], []
    for filling in itertools.combinations_with_replacement(range(p + 1), slots):
        counts, own = np.bincount(filling, minlength=p + 1), [k - 1 for k in filling if k]
        design, targets = axes.T @ np.column_stack([np.full(n, 3), 0.5 * Z[:, own]]), axes.T @ y
        inner = np.einsum("ri,avr,rj->avij", design, precisions, design) + np.eye(len(own) + 1)
        pull = precisions * targets @ design
        misfit = precisions @ targets**2 - np.vecdot(
            pull, np.linalg.solve(inner, pull[..., None])[..., 0]
        )
        logs = (np.log(precisions).sum(axis=-1) - np.linalg.slogdet(inner)[1] - misfit) / 2
        chance = stats.multinomial(slots, [0.7, *[0.3 / p] * p]).logpmf(counts)
        found.append(chance + special.logsumexp(logs + log_prior))
        held.append(counts[1:] > 0)
    return special.softmax(found) @ np.array(held)


def sampled_inclusion(model, columns, draws):
    with model:
        idata = pm.sample(
            **{"draws": draws, "tune": 150, "chains": 2, "cores": 1, "random_seed": 0},
            **{"step": SlotMetropolis(), "progressbar": False, "compute_convergence_checks": False},
        )
    slots = idata.posterior["slots"].values
    return sparse.inclusion(slots.reshape(-1, slots.shape[-1]) - 1, columns)


@pytest.mark.slow
@pytest.mark.parametrize("fault", [None, "a poor proposal", "no Hastings ratio"])
def test_the_step_method_under_pm_sample_matches_enumeration_on_ten_columns(fault, monkeypatch):
    monkeypatch.setattr(sparse, "SLOTS", 4)  # which leaves 1,001 fillings
    rng = np.random.default_rng(0)
    X = rng.normal(size=(25, 10))
    X[:, 1] = 0.95 * X[:, 0] + 0.3 * X[:, 1]
    y = stats.zscore(X[:, 0] + 0.45 * X[:, 5] + 0.7 * rng.normal(size=25))
    odds, choose = working.Scaled.log_odds, SlotMetropolis._choose
    if fault == "a poor proposal":  # which the model's own density must correct
        monkeypatch.setattr(working.Scaled, "log_odds", lambda *given: 0.6 * odds(*given))
    if fault == "no Hastings ratio":

        def careless(self, old, new, log_hastings=0.0):
            moved = (old.place.slots != new.place.slots).any()
            return choose(self, old, new, 0.0 if moved else log_hastings)

        monkeypatch.setattr(SlotMetropolis, "_choose", careless)
    found = sampled_inclusion(regression_model(X, y, prior="sparse"), 10, 2500)
    error = np.abs(found - exact_inclusion(X, y, 4)).max()
    assert (error > 0.035) == (fault == "no Hastings ratio"), error


@pytest.mark.slow
def test_two_classes_match_importance_sampling_from_the_prior():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(14, 6))
    y, count = (X[:, 2] + 0.3 * rng.normal(size=14) > 0).astype(int), 600_000
    slots = rng.choice(7, (count, 8), p=[0.7, *[0.05] * 6])
    held = (slots[..., None] == np.arange(1, 7)).sum(axis=1)
    dense = rng.multivariate_normal(np.zeros(14), kernel(X, linear=False), count, method="eigh")
    f = abs(rng.normal(0, 1.7, (count, 1))) * dense + 3 * rng.normal(size=(count, 1))
    f += 1.5 * np.sqrt(held) * rng.normal(size=held.shape) @ stats.zscore(X).T
    exact = special.softmax(special.log_expit(f * (2 * y - 1)).sum(axis=1)) @ (held > 0)
    found = sampled_inclusion(classification_model(X, y, prior="sparse"), 6, 2000)
    assert exact[2] > 0.7
    np.testing.assert_allclose(found, exact, atol=0.04)


@pytest.mark.parametrize("linear", [False, True])
def test_the_dense_features_have_the_layers_covariance(linear):
    X = genes(20, 40)[0].to_numpy()
    arrays = sparse.sparse_arrays(X, "regression", linear)
    features = sparse.value_of(sparse.dense_features(sparse.pt.as_tensor(X), arrays))
    np.testing.assert_allclose(features @ features.T, kernel(X, linear), atol=1e-5)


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


def test_age_does_not_change_how_the_genes_are_scaled():
    X, rng = genes()
    alone, beside = Scaler().fit(X), Scaler().fit(X.assign(age=rng.uniform(30, 80, len(X))))
    assert beside.method_ == "common"
    np.testing.assert_allclose(beside.scale_[:-1], alone.scale_)


def test_what_the_sparse_prior_cannot_do_is_refused():
    X, rng = genes(20, 40)
    y = rng.normal(size=20)
    with pytest.raises(ValueError, match="cannot move the slots"):
        BayesianMLPRegressor(prior="sparse", sampler="nuts").fit(X, y)
    with pytest.raises(ValueError, match="needs prior='sparse'"):
        BayesianMLPRegressor(prior="normal", tune=5, draws=5).fit(X, y).signals()
