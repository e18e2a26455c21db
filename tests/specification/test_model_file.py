import pickle

import numpy as np
import pytest
from scipy import stats

from bayesmlp import BayesianMLPClassifier, BayesianMLPRegressor, load

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 3))
Y = np.abs(X[:, 0]) + 0.3 * RNG.normal(size=60)
SHORT = {
    "sampler": "metropolis",
    "chains": 2,
    "draws": 60,
    "tune": 60,
    "thin": 50,
    "n_jobs": 1,
    "random_state": 0,
}
PRIOR = "pm.Normal(name, 0, tau, shape=shape)"
LIKELIHOOD = 'pm.Normal("y", f, sigma, observed=targets, shape=f.shape)'
POISSON = (LIKELIHOOD, 'pm.Poisson("y", pm.math.exp(f), observed=targets)')
RAW_Y = ("STANDARDIZE_Y = True", "STANDARDIZE_Y = False")
NOISE = "        sigma2 = "


def fit(path, y=Y, **options):
    return BayesianMLPRegressor(model_file=path, **SHORT | {"prior": "normal"} | options).fit(X, y)


def test_an_unedited_copy_of_a_released_template_gives_the_shipped_draws(edited):
    np.testing.assert_allclose(fit(edited()).predict(X), fit(None).predict(X), atol=1e-9)


def test_an_edited_prior_changes_draws_and_predictions_and_is_reread_at_every_fit(edited):
    model = fit(edited())
    before, kept = model.predict(X), pickle.dumps(model)
    edited(PRIOR, "pm.Laplace(name, 0, 0.01, shape=shape)")
    model.fit(X, Y)
    assert model.idata_.posterior["W1"].std() < 0.1
    assert model.predict(X).std() < 0.1 * before.std()
    assert "Laplace(0, 0.01)" in " ".join(model.formulas_)
    np.testing.assert_array_equal(pickle.loads(kept).predict(X), before)


def test_the_files_sampler_and_defaults_hold_until_an_argument_overrides_them(edited):
    path = edited(
        'SAMPLER = "auto"',
        'SAMPLER = "map"',
        'float | str = "auto",\n    noise',
        "float = 0.5,\n    noise",
        released=True,
    )
    model = fit(path, sampler=None, prior=None)
    assert model.convergence_.sampler == "map"
    assert model.model_["tau"].get_value() == 0.5
    assert fit(path, sampler="metropolis").convergence_.sampler == "metropolis"


def test_a_poisson_edit_is_followed_through_prediction_saving_and_the_report(edited, tmp_path):
    rate = np.exp(1 + 0.7 * X[:, 0])
    counts, path = np.random.default_rng(0).poisson(rate), edited(*POISSON, *RAW_Y)
    model = fit(path, counts, thin=200)
    assert np.corrcoef(model.predict(X), rate)[0, 1] > 0.9
    ends, means = model.predict_interval(X), model.sample_mean(X).values
    assert (ends >= 0).all()
    assert not (ends % 1).any()
    density = np.log(stats.poisson.pmf(counts, means).mean(axis=(0, 1)))
    np.testing.assert_allclose(model.log_predictive_density(X, counts), density)
    assert model.uncertainty(X)["noise"].mean() == pytest.approx(means.mean(), rel=0.05)
    model.save(tmp_path / "counts.nc")
    loaded = load(tmp_path / "counts.nc", model_file=path)
    np.testing.assert_array_equal(loaded.predict_interval(X), ends)
    assert "Poisson" in loaded.report().html


def test_a_file_of_ones_own_may_name_its_data_freely(tmp_path):
    path = tmp_path / "logit.py"
    path.write_text(
        "import pymc as pm\n"
        "def build(X, y, **options):\n"
        "    with pm.Model(coords={'row': range(len(y))}) as model:\n"
        "        x, t = pm.Data('x', X), pm.Data('t', y, dims='row')\n"
        "        w = pm.Normal('w', 0, 3, shape=X.shape[1])\n"
        "        pm.Bernoulli('y', logit_p=x @ w, observed=t, dims='row')\n"
        "    return model\n",
        encoding="utf-16",
    )
    model = BayesianMLPClassifier(model_file=path, **SHORT).fit(X, X[:, 0] > 0)
    assert model.score(X[:25], X[:25, 0] > 0) > 0.85
    assert model.sample_predictive(X[:5]).shape == (2, 60, 5)
    with pytest.raises(ValueError, match="does not take the option prior_scale"):
        model.set_params(prior_scale=2.0).fit(X, X[:, 0] > 0)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ((PRIOR, "pm.Normol(name, 0, tau)"), r"line \d+:\n.*Normol.*\nAttributeError"),
        ((PRIOR, "pm.Normal(name, 0, tau"), r"line \d+:\n.*\nSyntaxError"),
        (("def build(", "def make("), "no function build"),
        (("    return model", "    return f"), "must return a pm.Model"),
        (('pm.Normal("y"', 'pm.Normal("outcome"'), "named y; it has outcome"),
        (("observed=targets", "observed=y"), "must observe the targets"),
        (('pm.Data("X", X)', 'pm.Data("X", X**2)'), "inputs as given"),
        (
            (NOISE, f"        pm.Deterministic('f', f)\n{NOISE}"),
            "Deterministic f has a value for each row",
        ),
        (
            (NOISE, f"        f += pm.Normal('u', shape=len(y))\n{NOISE}"),
            "variable u has a value for each row",
        ),
        ((NOISE, f"        f += X[:, 0]\n{NOISE}"), "another number of rows"),
        ((NOISE, f"        f -= f.mean()\n{NOISE}"), "depends on the other rows"),
        (POISSON, "of whole numbers, and the targets are not"),
        ((LIKELIHOOD, 'pm.LogNormal("y", f, sigma, observed=targets)'), "not finite"),
    ],
)
def test_a_mistake_is_explained(edited, edit, message):
    with pytest.raises(ValueError, match=message) as caught:
        fit(edited(*edit))
    assert "mine.py" in str(caught.value)


def test_a_missing_file_points_to_the_template():
    with pytest.raises(ValueError, match="bayesmlp template regression"):
        fit("nowhere.py")
