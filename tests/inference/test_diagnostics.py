import arviz as az
import numpy as np
import pytest
import xarray as xr
from scipy import signal

from bayesmlp.inference.diagnostics import bulk_ess, rhat


@pytest.mark.parametrize(("chains", "draws"), [(2, 8), (2, 11), (4, 30), (4, 141), (3, 1000)])
def test_they_equal_arvizs_on_chains_that_are_fast_slow_tied_apart_or_unequally_wide(chains, draws):
    rng = np.random.default_rng(draws)
    noise = rng.normal(size=(5, chains, draws))
    series = np.vstack([signal.lfilter([1], [1, -a], noise) for a in (-0.9, -0.3, 0, 0.6, 0.99)])
    chain = np.arange(chains)[:, None]
    values = np.moveaxis(
        np.vstack([series, series.round(), series + chain, series * 3**chain]), 0, -1
    )
    labelled = xr.DataArray(values, dims=("chain", "draw", "quantity"))
    np.testing.assert_allclose(rhat(values), az.rhat(labelled), rtol=1e-9)
    np.testing.assert_allclose(bulk_ess(values), az.ess(labelled, method="bulk"), rtol=1e-9)
