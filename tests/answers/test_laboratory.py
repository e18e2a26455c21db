"""Doses, optima, next runs and interactions, where the truth is known."""

import io
from itertools import product

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, special

from bayesmlp import BayesianMLPClassifier, BayesianMLPRegressor, BayesianMLPSurvival, load
from bayesmlp.answers.laboratory.settings import representatives
from bayesmlp.cli import main
from bayesmlp.features.rows import Rows

RUN = {"random_state": 0, "n_jobs": 1}
ENDS = ["lower", "upper"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("laboratory")


def saved(folder, name, X, y):
    BayesianMLPRegressor(**RUN).fit(X, y).save(folder / name)
    return load(folder / name)


@pytest.fixture(scope="module")
def assay(folder):
    """The response falls from 100 to 0, with an EC50 of 3 for one drug and 12 for the other."""
    doses = np.tile(np.repeat([0, *np.geomspace(0.1, 1000, 9)], 3), 2)
    X = pd.DataFrame({"dose": doses, "drug": np.repeat(["a", "b"], 30)})
    y = 100 / (1 + (doses / np.where(X["drug"] == "a", 3, 12)) ** 1.3)
    return saved(folder, "assay.nc", X, np.random.default_rng(0).normal(y, 2))


def yields(X):
    return 80 - (X.heat - 62) ** 2 / 40 - 2 * (X.passes - 4) ** 2 + 6 * (X.metal == "Ni")


@pytest.fixture(scope="module")
def reaction(folder):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"heat": rng.uniform(40, 80, 45), "passes": rng.integers(1, 7, 45)})
    X["metal"] = rng.choice(["Ni", "Pd", "Pt"], 45)
    return saved(folder, "reaction.nc", X, rng.normal(yields(X), 0.5))


def logistic(dose, first, last, middle, slope):
    return last + (first - last) / (1 + (dose / middle) ** slope)


def test_an_ec50_and_a_relative_potency(assay):
    table = assay.dose_for("dose", by="drug")
    assert table.columns.tolist() == ["median", *ENDS, "prob_reached"]
    rows, y = assay.training_data()
    doses, classical = assay._fit.values("dose", rows).to_numpy(), []
    for own in (slice(30), slice(30, 60)):
        fitted = optimize.curve_fit(logistic, doses[own], y[own], [100, 0, 5, 1])[0]
        classical.append(fitted[2])
    np.testing.assert_allclose(table["median"][["a", "b"]], classical, rtol=0.05)
    ratio = assay.dose_for("dose", by="drug", compare=True).loc["b vs a"]
    assert 3 < ratio["lower"] < classical[1] / classical[0] < ratio["upper"] < 6
    of_b = assay.dose_for("dose", X=pd.DataFrame({"dose": [1], "drug": "b"}))
    assert of_b["median"].item() == pytest.approx(classical[1], rel=0.05)


def test_no_dose_is_invented_beyond_the_data(assay):
    table = assay.dose_for("dose", [80, 20, 150], limits=(0, 1000))
    assert table["median"][80] < table["median"][20]
    assert table.loc[150].isna().tolist() == [True, True, True, False]
    assert table["prob_reached"].tolist() == [1, 1, 0]
    assert np.isnan(assay.dose_for("dose", 20, limits=(0, 2))["median"].item())


def test_an_unknown_sample_has_its_own_noise(assay):
    widths = [
        np.ptp(np.log(assay.dose_for("dose", 50, by="drug", replicates=count).loc["a", ENDS]))
        for count in (1, 9, None)
    ]
    assert widths[0] > 1.15 * widths[1] > 1.15 * 0.98 * widths[2]


def test_a_straight_line_gives_fiellers_interval_for_a_sample():
    x = np.repeat(np.arange(6.0), 10)
    y = np.random.default_rng(0).normal(2 * x, 1)
    model = BayesianMLPRegressor((), prior_scale=10, draws=1000, **RUN).fit(x[:, None], y)
    (slope, intercept), sigma = np.polyfit(x, y, 1), model.idata_.posterior["sigma"].mean().item()
    reach = 1.66 * sigma / slope * np.sqrt(1 / 4 + 1 / 60)
    expected = (5 - intercept) / slope + reach * np.array([0, -1, 1])
    np.testing.assert_allclose(
        model.dose_for("x0", 5, replicates=4).iloc[0, :3], expected, atol=0.04
    )


def test_an_ld50_from_successes_and_from_single_animals():
    doses, rng = np.geomspace(1, 100, 7), np.random.default_rng(0)
    dead = rng.binomial(60, special.expit(2 * np.log(doses / 12)))
    pooled = BayesianMLPRegressor(likelihood="binomial", trials="n", **RUN)
    pooled.fit(pd.DataFrame({"dose": doses, "n": 60}), dead)
    each = BayesianMLPClassifier(**RUN).fit(
        pd.DataFrame({"dose": np.repeat(doses, 60)}), (np.arange(60) < dead[:, None]).ravel()
    )
    design, family = sm.add_constant(np.log(doses)), sm.families.Binomial()
    intercept, slope = sm.GLM(np.c_[dead, 60 - dead], design, family).fit().params
    for model in (pooled, each):
        assert model.dose_for("dose", 0.5)["median"].item() == pytest.approx(
            np.exp(-intercept / slope), rel=0.06
        )
        assert len(model.suggest(2, goal="learn")) == 2
        with pytest.raises(ValueError, match="measured number or a count"):
            model.dose_for("dose", 0.5, replicates=2)


def test_a_curve_that_crosses_twice_needs_limits_and_a_flat_one_has_no_middle():
    X, rng = pd.DataFrame({"pH": np.repeat(np.linspace(3, 11, 17), 2)}), np.random.default_rng(0)
    model = BayesianMLPRegressor(**RUN).fit(X, rng.normal(100 * np.exp(-((X.pH - 7) ** 2) / 4), 3))
    for response in (None, 50):
        with pytest.raises(ValueError, match=r"twice.*limits="):
            model.dose_for("pH", response)
    found = [model.dose_for("pH", 50, limits=side)["median"].item() for side in ((3, 7), (7, 11))]
    np.testing.assert_allclose(found, 7 + np.array([-1.665, 1.665]), atol=0.15)
    flat = model.fit(X, np.tile([-1, 1], 17) * rng.uniform(0.9, 1.1, 34)).dose_for("pH")
    assert flat[ENDS].isna().all(axis=None)


def test_the_optimum_keeps_categories_and_whole_numbers(reaction):
    best = reaction.optimum()
    assert best["value"][["passes", "metal"]].tolist() == [4, "Ni"]
    assert best.loc["heat", "lower"] < 62 < best.loc["heat", "upper"]
    assert best["value"]["heat"] == pytest.approx(62, abs=3)
    outcome, row = best.attrs["outcome"], best[["value"]].T.infer_objects()
    assert outcome["mean"] == pytest.approx(reaction.predict(row)[0], abs=0.1)
    assert outcome["lower"] < outcome["mean"] < outcome["upper"]
    assert (best.attrs["at_limit"], best.attrs["prob_best"]["metal"]["Ni"] > 0.95) == ([], True)


def test_limits_fixed_columns_and_other_goals(reaction):
    best = reaction.optimum(limits={"heat": (40, 50.5), "metal": ["Pd", "Pt"]}, fixed={"passes": 2})
    assert (best["value"]["heat"], best.attrs["at_limit"]) == (50.5, ["heat"])
    assert "on a limit" in best.attrs["meaning"]
    assert best.attrs["outcome"]["mean"] == pytest.approx(80 - 3.3 - 8, abs=1.5)
    assert reaction.optimum("passes", goal="min")["value"].tolist() == [1]
    assert reaction.optimum("passes", limits={"passes": [1, 2, 6]}).index.tolist() == ["passes"]
    assert reaction.optimum(goal=70).attrs["outcome"]["mean"] == pytest.approx(70, abs=0.5)


def test_coded_levels_are_not_whole_numbers():
    X = pd.DataFrame(product([-1, 0, 1], repeat=2), columns=["a", "b"])
    y = np.random.default_rng(0).normal(-((X.a - 0.4) ** 2) - (X.b + 0.5) ** 2, 0.01)
    model = BayesianMLPRegressor(**RUN).fit(X, y)
    np.testing.assert_allclose(model.optimum()["value"], [0.4, -0.5], atol=0.1)
    centred = [*range(9), *[4] * 8]  # whose quartiles are both the centre
    values = model.fit(X.iloc[centred], y[centred]).interactions().attrs["values"]
    assert values == {"a": [-1, 1], "b": [-1, 1]}


def test_the_next_runs_differ_and_seek_the_peak(reaction):
    runs = reaction.suggest(4)
    assert runs.columns.tolist() == ["heat", "passes", "metal"]
    assert (len(runs.drop_duplicates()), runs["passes"].dtype.kind) == (4, "i")
    assert yields(runs).min() > 82
    some = reaction.suggest(3, columns="metal", fixed={"heat": 50})
    assert sorted(some["metal"]) == ["Ni", "Pd", "Pt"]
    assert (some["heat"] == 50).all()
    assert some["passes"].isna().all()


def test_to_learn_it_goes_where_there_are_no_runs():
    x = np.r_[np.linspace(0, 4, 12), np.linspace(16, 20, 12)]
    y = np.random.default_rng(0).normal(np.sin(x), 0.05)
    runs = BayesianMLPRegressor(**RUN).fit(x[:, None], y).suggest(3, goal="learn")["x0"]
    assert runs.between(5, 15).all()
    assert np.diff(np.sort(runs)).min() > 1


def test_interactions_are_those_of_least_squares_and_the_report_shows_the_clear_ones():
    X = pd.DataFrame(product([-1, 1], repeat=4), columns=[*"ABCD"])
    y = np.random.default_rng(0).normal(70 + 11 * X.A + 5 * X.C - 9 * X.A * X.C + 8 * X.A * X.D, 2)
    model = BayesianMLPRegressor(**RUN).fit(X, y)
    table = model.interactions()
    classical = [4 * np.mean(y * X[first] * X[second]) for first, second in table.index]
    np.testing.assert_allclose(table["mean"], classical, atol=0.5)
    assert table.index[:2].tolist() == [("A", "C"), ("A", "D")]
    assert not table["aliases"].any()
    same = model.effect("A", by="C", compare=True)["mean"].item()
    assert same == pytest.approx(table["mean"].iloc[0], abs=1)
    headline = model.report().html.split("Clear interactions: ")[1].split(".")[0]
    assert {frozenset(pair.split(" × ")) for pair in headline.split(", ")} == {
        frozenset("AC"),
        frozenset("AD"),
    }


def test_rows_that_coincide_are_merged_with_their_weights():
    X = np.column_stack([np.arange(6), [0, 0, 0, 1, 1, 2]]).astype(float)
    rows = Rows(X, extras={"sample_weight": np.array([1, 1, 1, 1, 1, 5.0])})
    chosen, shares = representatives(rows, np.array([0]), np.ones((1, 6)), most=3)
    assert (chosen.X[:, 1].tolist(), shares.tolist()) == ([0, 1, 2], [[0.3, 0.2, 0.5]])
    assert representatives(rows, np.array([0]), np.ones((1, 6)), most=2)[1].tolist() == [[0.5, 0.5]]


@pytest.mark.parametrize("kind", ["groups", "gaps", "counts", "survival", "wide"])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_answers_serve_other_tables_and_outcomes(kind):
    rng, short = np.random.default_rng(0), {"chains": 2, "draws": 150, **RUN}
    X = pd.DataFrame({"dose": rng.uniform(0, 10, 60), "other": rng.normal(size=60)})
    f, model = (X.dose - 5) / 2, BayesianMLPRegressor(**short)
    y = rng.normal(f, 0.3)
    if kind == "groups":
        X["plate"], y = np.arange(60) % 6, y + rng.normal(size=6)[np.arange(60) % 6]
        model.set_params(random_effects="plate")
    elif kind == "gaps":
        X = X.mask(rng.random(X.shape) < 0.1)
    elif kind == "counts":
        X["area"], model = 2.0, model.set_params(likelihood="poisson", exposure="area")
        y = rng.poisson(10 * np.exp(f / 4))
    elif kind == "survival":
        model, y = BayesianMLPSurvival(**short), np.c_[rng.exponential(np.exp(-f)), np.ones(60)]
    else:
        X = X.join(pd.DataFrame(rng.normal(size=(60, 150))).add_prefix("g"))
    model.fit(X, y)
    assert 1.5 < model.dose_for("dose")["median"].item() < 8.5
    assert model.optimum("dose", goal="max")["value"].item() > 8.5
    assert model.suggest(2, columns="dose", goal="max")["dose"].max() > 8.5
    assert model.interactions(["dose", "other"]).index.tolist() == [("dose", "other")]


@pytest.mark.parametrize(
    ("question", "arguments", "message"),
    [
        ("dose_for", {"column": "metal"}, "must be a number"),
        ("dose_for", {"column": "heat", "limits": (70, 50)}, "from low to high"),
        ("dose_for", {"column": "heat", "limits": (90, 99)}, "no range"),
        ("dose_for", {"column": "heat", "response": "half"}, "must be a number"),
        ("dose_for", {"column": "heat", "replicates": 2}, "that response"),
        ("dose_for", {"column": "heat", "compare": True}, "needs `by`"),
        ("optimum", {"goal": "learn"}, "must be 'max', 'min' or a number"),
        ("optimum", {"limits": {"heat": (70, 50)}}, "from low to high"),
        ("optimum", {"limits": {"passes": (1.2, 1.8)}}, "No whole number"),
        ("optimum", {"limits": {"metal": ["Au"]}}, "cannot be 'Au'"),
        ("optimum", {"limits": (0, 1)}, "must be a dict"),
        ("optimum", {"columns": "heat", "fixed": {"heat": 50}}, "both chosen and fixed"),
        ("optimum", {"columns": "heat", "limits": {"passes": (1, 2)}}, "not among"),
        ("suggest", {"n": 0}, "whole number from 1"),
        ("suggest", {"n": 4, "columns": "metal"}, "only 3 different runs"),
        ("interactions", {"columns": ["heat"]}, "from 2 to 12"),
        ("interactions", {"columns": ["heat", "time"]}, "not a feature"),
    ],
)
def test_bad_input_is_refused(reaction, question, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(reaction, question)(**arguments)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_three_classes_have_no_best():
    model = BayesianMLPClassifier(chains=1, tune=5, draws=5, **RUN)
    with pytest.raises(ValueError, match="no best"):
        model.fit(np.arange(30.0)[:, None], list("abc") * 10).optimum()


def test_the_plots(assay, reaction):
    ax = assay.plot.dose_for("dose", by="drug")
    assert (ax.get_xscale(), ax.get_xlabel()) == ("symlog", "dose")
    assert sum(len(line.get_xdata()) for line in ax.lines if line.get_linestyle() == "None") == 62
    ax = reaction.plot.suggest(2)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("heat\n(at metal = Ni)", "passes")
    assert len(ax.collections[-1].get_offsets()) == 2
    assert reaction.plot.optimum(along=["heat"]).get_ylabel() == "mean of y"
    assert len(reaction.plot.interactions().get_yticklabels()) == 3
    plt.close("all")


def test_the_commands(assay, reaction, folder, capsys, monkeypatch):
    monkeypatch.chdir(folder)

    def printed(line, status=0):
        assert main(line.split()) == status
        return "".join(capsys.readouterr())

    assert "b vs a" in printed("dose-for assay.nc DOSE --by drug --compare --response 50")
    assert "on a limit of 'heat'" in printed("optimum reaction.nc --limits heat=40,50")
    assert "metal from" in printed("interactions reaction.nc --columns heat --columns metal")
    line = "suggest reaction.nc -n 2 --fixed passes=3 --limits metal=Pd,Pt"
    runs = pd.read_csv(io.StringIO(printed(line)))
    assert (runs["passes"].tolist(), "Ni" in set(runs["metal"])) == ([3, 3], False)
    assert "Wrote 2 runs" in printed(f"{line} -o next.csv")
    assert "--overwrite" in printed(f"{line} -o next.csv", status=1)
