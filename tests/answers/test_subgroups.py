"""How the rows count in an average effect."""

import numpy as np
import pandas as pd
import pytest

from bayesmlp import BayesianMLPRegressor, load
from bayesmlp.cli import main

SHORT = {"prior": "normal", "chains": 2, "tune": 50, "draws": 50, "random_state": 0, "n_jobs": 1}


def people(seed, measured):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"treated": rng.integers(0, 2, 60), "sex": rng.integers(0, 2, 60)})
    X = X.assign(age=rng.normal(size=60)) if measured else X
    return X, 2 * X["treated"] * X["sex"] + 0.3 * rng.normal(size=60)


def average_gain(model, X, weights):
    gains = model.predict(X.assign(treated=1)) - model.predict(X.assign(treated=0))
    return pytest.approx(np.average(gains, weights=weights), abs=1e-4)


@pytest.mark.parametrize("measured", [True, False])
@pytest.mark.parametrize("unit", [1, 0.37], ids=["frequency", "sampling"])
def test_training_rows_keep_their_weights_and_other_rows_take_theirs(unit, measured, tmp_path):
    (X, y), (new, _) = people(0, measured), people(1, measured)
    weights = unit * (1 + 5 * X["sex"]) * (X.index > 2)
    BayesianMLPRegressor((4,), **SHORT).fit(X, y, sample_weight=weights).save(tmp_path / "m.nc")
    model = load(tmp_path / "m.nc")
    cases = [
        (X, None, weights, "their training weights"),
        (X[::-1], None, weights[::-1], "their training weights"),
        (new, None, None, "count equally"),
        (new, new["sex"] + 0.1, new["sex"] + 0.1, "the given weights"),
        (X, 1, None, "the given weights"),
    ]
    cases += [(X[10:30], None, weights[10:30], "their training weights")] if measured else []
    for rows, given, counting, title in cases:
        found = model.effect("treated", X=rows, sample_weight=given)
        assert found["mean"].item() == average_gain(model, rows, counting)
        assert found.columns.name.endswith(title)
    men = model.effect("treated", X=new, sample_weight=new["sex"], by="sex")
    assert men["mean"].item() == average_gain(model, new, new["sex"])
    with pytest.raises(ValueError, match="Give X too"):
        model.effect("treated", sample_weight=weights)


def test_the_command_line_takes_a_table_and_its_weights(tmp_path, monkeypatch, capsys):
    (X, y), (new, _) = people(0, True), people(1, True)
    model = BayesianMLPRegressor((4,), **SHORT).fit(X, y)
    monkeypatch.chdir(tmp_path)
    model.save("m.nc")
    new.assign(w=new["sex"] + 0.1).to_csv("new.csv", index=False)
    assert not main(["effect", "m.nc", "treated", "--table", "new.csv", "--sample-weight", "w"])
    line = next(line for line in capsys.readouterr().out.splitlines() if "1 vs 0" in line)
    expected = model.effect("treated", X=new, sample_weight=new["sex"] + 0.1)["mean"].item()
    assert float(line.split()[3]) == pytest.approx(expected, abs=0.01)


def test_rows_with_blanks_are_recognised():
    X, y = people(0, measured=True)
    X["age"] = X["age"].mask(X.index % 9 == 0)
    model = BayesianMLPRegressor(**SHORT | {"prior": None})
    model.fit(X, y, sample_weight=0.5 + 5 * X["sex"])
    given, own = model.effect("treated", X=X), model.effect("treated")
    assert given["mean"].item() == pytest.approx(own["mean"].item(), abs=0.05)
    assert given.columns.name.endswith("their training weights")
