"""The laboratory's answers stay where the training rows are."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from bayesmlp import BayesianMLPRegressor, BayesianMLPSurvival, read_table
from bayesmlp.answers.effects import usual_values
from bayesmlp.cli import main
from bayesmlp.fit.region.relations import Relations

RUN = {"random_state": 0, "n_jobs": 1}
NUMBERS = ["median", "lower", "upper"]
STEPS = np.repeat(np.geomspace(0.01, 100, 9), 3)
SHARES = ["oil", "wax", "resin"]


def fit(X, means, noise):
    return BayesianMLPRegressor(**RUN).fit(X, np.random.default_rng(0).normal(means, noise))


@pytest.fixture(scope="module")
def drugs():
    """Two drugs around their own EC50s, an inactive one, and a control."""
    names = np.repeat(["a", "b", "inactive", "vehicle"], [27, 27, 27, 3])
    X = pd.DataFrame({"dose": np.r_[0.03 * STEPS, 30 * STEPS, STEPS, 0, 0, 0], "drug": names})
    return fit(X, np.r_[np.tile(100 / (1 + STEPS), 2), np.full(30, 100)], 2)


def test_each_drug_is_asked_within_its_own_doses(drugs):
    table = drugs.dose_for("dose", by="drug")
    np.testing.assert_allclose(table["median"][["a", "b"]], [0.03, 30], rtol=0.2)
    ratios = drugs.dose_for("dose", by="drug", compare=True)["median"]
    assert ratios["b vs a"] == pytest.approx(1000, rel=0.25)
    assert table.loc[["inactive", "vehicle"]].isna().all(axis=None)
    assert "For 'inactive', the response does not clearly change" in table.attrs["meaning"]
    assert table.attrs["findings"]["a"] == []
    of_b = drugs.dose_for("dose", X=pd.DataFrame({"dose": [1], "drug": "b"}))
    assert of_b["median"].item() == pytest.approx(30, rel=0.2)
    with pytest.raises(ValueError, match=r"different values of 'dose'.*`by`"):
        drugs.dose_for("dose")


def test_other_answers_know_each_drugs_doses(drugs):
    rows = pd.DataFrame({"dose": [1, 3000, 3000, 0.0003], "drug": list("aabb")})
    assert drugs.unfamiliar(rows).tolist() == [False, True, False, True]
    best = drugs.optimum(goal="min", fixed={"drug": "a"})
    assert 0.5 < best["value"]["dose"] <= best["upper"]["dose"] <= 3
    assert drugs.optimum(fixed={"dose": 1000})["value"]["drug"] == "b"
    runs = drugs.suggest(8, goal="learn")
    ends = {"a": (0.0003, 3), "b": (0.3, 3000), "inactive": (0.01, 100), "vehicle": (0, 0)}
    assert all(ends[drug][0] <= dose <= ends[drug][1] for dose, drug in runs.to_numpy())
    wider = drugs.suggest(goal="learn", fixed={"drug": "a"}, limits={"dose": (10, 100)})
    assert wider["dose"].item() >= 10
    with pytest.raises(ValueError, match="tested over different ranges"):
        drugs.optimum("dose")


def test_an_effect_says_when_it_leaves_a_drugs_doses(drugs):
    with pytest.warns(UserWarning, match="never seen near one of these values of 'dose'"):
        by_drug = drugs.effect("dose", [0.001, 1], by="drug")
    assert by_drug["mean"].notna().tolist() == [True, False, False, False]
    for table in (by_drug, drugs.effect("drug")):
        assert "leaves the range that a level was seen over" in table.attrs["meaning"]
    within = drugs.effect("dose", [0.3, 3], X=pd.DataFrame({"dose": 1.0, "drug": ["a", "b"]}))
    assert "leaves the range" not in within.attrs["meaning"]


def test_a_low_dose_is_not_rounded_to_a_control():
    doses = pd.Series(np.geomspace(0.001, 1e4, 29))
    assert usual_values(doses) == [0.056, 178]
    assert usual_values(pd.Series(np.r_[np.full(20, 1e-17), 1:30]))[0] == 0


def test_the_plot_draws_each_curve_over_its_own_doses(drugs):
    ax = drugs.plot.dose_for("dose", by="drug")
    curves = [line.get_xdata() for line in ax.lines if len(line.get_xdata()) > 100]
    np.testing.assert_allclose([x[[0, -1]] for x in curves], [[3e-4, 3], [0.3, 3000], [0.01, 100]])
    assert "inactive: the response does not clearly change" in ax.get_title("left")
    plt.close("all")


def one_curve(ec50):
    doses = np.r_[0, 0, 0, STEPS]
    return fit(pd.DataFrame({"dose": doses}), 100 / (1 + doses / ec50), 3)


def test_an_inactive_compound_has_no_ec50():
    model = one_curve(np.inf)
    table = model.dose_for("dose")
    assert table.isna().all(axis=None)
    assert "does not clearly change" in repr(table)
    assert model.dose_for("dose", 100)[NUMBERS].isna().all(axis=None)


@pytest.mark.parametrize("response", [None, 50])
def test_a_dose_between_zero_and_the_least_is_only_bounded(response):
    table = one_curve(0.0003).dose_for("dose", response)
    np.testing.assert_array_equal(table.iloc[0], [np.nan, np.nan, 0.01, 1])
    assert "under the least dose, 0.01" in table.attrs["meaning"]


def test_the_first_of_even_steps_can_be_read_off():
    x = np.repeat(np.arange(6.0), 3)
    table = fit(x[:, None], 10 * x, 0.3).dose_for("x0", 5)
    assert table["median"].item() == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize(("ec50", "end"), [(300, "highest"), (1, None), (0.01, "lowest")])
def test_half_way_is_no_ec50_without_a_plateau(ec50, end):
    table = fit(pd.DataFrame({"dose": STEPS}), 100 / (1 + STEPS / ec50), 2).dose_for("dose")
    finding = f"the curve has not levelled off at the {end} dose, so half way is no EC50"
    assert table.attrs["findings"][""] == ([finding] if end else [])
    assert ("no EC50" in table.attrs["meaning"]) == bool(end)


@pytest.fixture(scope="module")
def blend():
    lattice = [(a / 5, b / 5, (5 - a - b) / 5) for a in range(6) for b in range(6 - a)]
    X = pd.DataFrame(lattice * 2, columns=SHARES).assign(heat=np.repeat([20.0, 60.0], 21))
    return fit(X, X @ [170, 160, 140, 0.1], 0.5)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {"oil": 1, "wax": 0, "resin": 0, "heat": 60}),
        ({"limits": {"oil": (0, 0.3)}}, {"oil": 0.3, "wax": 0.7, "resin": 0, "heat": 60}),
        ({"columns": "oil", "fixed": {"wax": 0.25}}, {"oil": 0.75, "resin": 0}),
        ({"columns": "heat", "fixed": {"oil": 0.5}}, {"heat": 60, "wax": 0.5, "resin": 0}),
        ({"columns": "heat"}, {"heat": 60}),
    ],
)
def test_the_best_blend_keeps_its_sum(blend, options, expected):
    assert blend.optimum(**options)["value"].to_dict() == pytest.approx(expected)


@pytest.mark.parametrize("goal", ["max", "learn", 160])
def test_suggested_blends_keep_their_sum(blend, goal):
    runs = blend.suggest(4, goal=goal)
    np.testing.assert_allclose(runs[SHARES].sum(axis=1), 1, rtol=1e-12)
    assert runs.min(axis=None) >= 0
    assert not runs.duplicated().any()
    assert not blend.unfamiliar(runs).any()


def test_the_other_shares_give_way(blend):
    table = blend.effect("oil", [0, 0.5])
    assert table["mean"].item() == pytest.approx(0.5 * (170 - 150), abs=0.5)
    assert "'wax', 'resin' give way in proportion" in table.attrs["meaning"]
    assert "give way" not in blend.effect("heat").attrs["meaning"]
    assert blend.dose_for("oil", 164)["median"].item() == pytest.approx(0.5, abs=0.05)
    assert "the rest is resin" in blend.plot.optimum().get_xlabel()
    plt.close("all")


@pytest.mark.filterwarnings("ignore:.*far outside")
@pytest.mark.parametrize(
    ("question", "arguments", "message"),
    [
        ("effect", {"column": "oil", "values": [0, 1.5]}, "from 0 to 1"),
        ("optimum", {"fixed": {"oil": 0.7, "wax": 0.7}}, "linear relation"),
        ("optimum", {"fixed": dict.fromkeys(SHARES, 0.5)}, "linear relation"),
        ("suggest", {"limits": dict.fromkeys(SHARES, (0, 0.2))}, "Widen the limits"),
        ("interactions", {"columns": ["oil", "heat"]}, "cannot change alone"),
    ],
)
def test_what_breaks_the_sum_is_refused(blend, question, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(blend, question)(**arguments)


def test_whole_percentages_and_any_other_relation_are_kept():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.multinomial(100, rng.dirichlet([1, 1, 1], 40)), columns=SHARES)
    X["celsius"] = rng.uniform(20, 80, 40)
    X["fahrenheit"] = 1.8 * X["celsius"] + 32
    X["metal"] = rng.choice(["Ni", "Pd", "Pt"], 40)
    X["mass"] = X["metal"].map({"Ni": 58.7, "Pd": 106.4, "Pt": 195.1})
    model = fit(X, -((X["oil"] - 40) ** 2 + (X["celsius"] - 50) ** 2) / 100, 0.5)
    runs = model.suggest(4)
    assert (runs[SHARES].sum(axis=1).tolist(), runs["oil"].dtype.kind) == ([100] * 4, "i")
    np.testing.assert_allclose(runs["fahrenheit"], 1.8 * runs["celsius"] + 32)
    np.testing.assert_allclose(runs["mass"], runs["metal"].map(X.groupby("metal")["mass"].max()))
    assert not model.unfamiliar(X).any()
    assert model.unfamiliar(X.assign(oil=X["oil"] + 10)).all()


def test_rounded_shares_and_a_trace_have_a_sum_of_exactly_one():
    rng = np.random.default_rng(0)
    shares = rng.dirichlet([1, 1, 1, 1], 30)
    trace = shares * [1, 1, 1, 0.005]
    for X in (shares.round(2), trace / trace.sum(axis=1, keepdims=True), np.eye(4)):
        found = Relations.find(X)
        assert (found.coefficients.tolist(), found.constants.tolist()) == ([[1] * 4], [1])


@pytest.mark.parametrize("rows", [3, 6, 7, 11, 30])
def test_chance_makes_no_relation(rows):
    rng = np.random.default_rng(0)
    assert not any(len(Relations.find(rng.random((rows, 5))).constants) for _ in range(100))


def test_once_all_have_been_run_the_contenders_are_repeated():
    X = pd.DataFrame({"catalyst": np.repeat(list("abcdef"), 4)})
    model = fit(X, np.repeat([130, 110, 128, 127, 105, 100], 4), 3)
    runs = model.suggest(3)
    assert sorted(runs["catalyst"]) == list("acd")
    assert runs.attrs["meaning"].startswith("repeats that best settle")
    assert sorted(model.suggest(6)["catalyst"]) == list("aaccdd")
    assert set(model.suggest(2, goal="min")["catalyst"]) == set("ef")


def test_survival_must_state_its_goal(tmp_path, capsys):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"dose": rng.uniform(0, 10, 80)})
    y = np.c_[rng.exponential(np.exp(-X["dose"] / 2)), np.ones(80)]
    model = BayesianMLPSurvival(**RUN).fit(X, y)
    for question in (model.optimum, model.suggest, model.plot.optimum):
        with pytest.raises(ValueError, match=r"goal='min'.*if the event is bad"):
            question()
    assert model.optimum(goal="min")["value"].item() < 1.5
    model.save(tmp_path / "model.nc")
    assert main(["optimum", str(tmp_path / "model.nc")]) == 1
    assert "--goal min" in capsys.readouterr().err


def test_suggested_levels_come_back_from_a_file_as_they_were(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X = pd.DataFrame({"mix": ["+S9", "-S9"] * 10, "dose": np.arange(20.0)})
    fit(X, 10 * (X["mix"] == "+S9"), 0.5).save("model.nc")
    assert main(["suggest", "model.nc", "-n", "2", "-o", "next.csv"]) == 0
    assert "'+S9" in (tmp_path / "next.csv").read_text()
    assert read_table("next.csv")["mix"].tolist() == ["+S9"] * 2
    assert main(["predict", "model.nc", "next.csv"]) == 0
    assert "not seen" not in "".join(capsys.readouterr())
