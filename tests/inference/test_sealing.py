import os
import subprocess
import sys

FIT = """
import numpy as np
from bayesmlp import BayesianMLPRegressor

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 3))
y = X[:, 0] + rng.normal(size=60)
model = BayesianMLPRegressor(chains=2, draws=30, tune=30, thin=5, n_jobs=1, random_state=0)
print(model.fit(X[:30], y[:30]).predict(X).tolist())
"""


def test_the_fit_that_compiles_gives_the_same_bits_as_one_that_reads_the_cache(tmp_path):
    environment = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={tmp_path}"}
    first, second = (
        subprocess.check_output([sys.executable, "-c", FIT], env=environment) for _ in range(2)
    )
    assert list(tmp_path.rglob("*.nbc"))
    assert first == second
