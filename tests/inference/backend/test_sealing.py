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

# The helper is too large to inline, and a private copy of it drops the unread argument.
SHARED_HELPER = """
import numpy as np
from numba import njit
from bayesmlp.inference.backend.sealing import Sealed

@njit
def helper(unread, a, v):
    return np.sort(np.dot(a, v))

def twice(a, v):
    return helper(v, a, helper(v, a, v))

a, v = np.arange(9.0).reshape(3, 3), np.ones(3)
print(njit(twice, pipeline_class=Sealed)(a, v).tolist(), njit(twice)(a, v).tolist())
"""


def test_the_fit_that_compiles_gives_the_same_bits_as_one_that_reads_the_cache(tmp_path):
    environment = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={tmp_path}"}
    first, second = (
        subprocess.check_output([sys.executable, "-c", FIT], env=environment) for _ in range(2)
    )
    assert list(tmp_path.rglob("*.nbc"))
    assert first == second


def test_other_code_that_shares_a_helper_does_not_call_the_sealed_copy():
    printed = subprocess.check_output([sys.executable, "-c", SHARED_HELPER], text=True)
    assert printed.strip() == "[54.0, 162.0, 270.0] [54.0, 162.0, 270.0]"
