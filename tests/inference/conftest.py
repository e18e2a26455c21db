"""PyMC's own answers, without the wait for Numba."""

import numpy as np
import pytensor
import pytest
from pytensor.compile import Mode


@pytest.fixture
def quick_backend():
    """PyTensor's backend applies its usual rewrites, and then runs the graph in Python."""
    with pytensor.config.change_flags(mode=Mode("py", "fast_run").excluding("fusion", "inplace")):
        yield


@pytest.fixture
def pymc_density(quick_backend):
    """A function from a model to its log density and gradient, as PyMC's NUTS gets them."""

    def make(model):
        function = model.logp_dlogp_function(ravel_inputs=True)
        function.set_extra_values({})
        return np.errstate(all="ignore")(lambda q: np.hstack(function(np.asarray(q, float))))

    return make
