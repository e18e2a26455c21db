import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import bayesmlp

STEP = """
import numpy as np
import pymc as pm
from bayesmlp.inference import JointMetropolis

with pm.Model():
    pm.Flat("x")
    print(JointMetropolis(rng=0).step({"x": np.array(0.0)})[0]["x"])
"""


@pytest.mark.slow
def test_an_edit_to_a_callee_takes_effect_and_a_damaged_cache_costs_only_time(tmp_path):
    copy = shutil.copytree(Path(bayesmlp.__file__).parent, tmp_path / "bayesmlp")

    def step():
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        return float(
            subprocess.check_output([sys.executable, "-c", STEP], cwd=tmp_path, env=environment)
        )

    before = step()
    for index in copy.rglob("*.nbi"):
        index.write_bytes(index.read_bytes()[:40])
    assert step() == before
    normals = copy / "inference/proposals/normals.py"
    normals.write_text(
        normals.read_text("utf-8").replace("return normals", "return 2 * normals"), "utf-8"
    )
    assert step() == pytest.approx(2 * before)


FIT = """
import sys
import numpy as np
from bayesmlp import BayesianMLPClassifier, load

X = np.arange(12.0)[:, None]
BayesianMLPClassifier(draws=5, tune=5).fit(X, [0, 1, 2] * 4).save("m.nc")
load("m.nc").predict(X)
print(sorted({"numba", "pytensor.link.c.lazylinker_c"} & set(sys.modules)))
"""


@pytest.mark.slow
def test_a_default_fit_waits_for_neither_numba_nor_a_c_compiler(tmp_path):
    assert subprocess.check_output([sys.executable, "-c", FIT], cwd=tmp_path).strip() == b"[]"
