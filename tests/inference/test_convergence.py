import numpy as np
import pytest
import xarray as xr
from scipy import signal

from bayesmlp.inference import thin_by_acf
from bayesmlp.inference.convergence import Convergence, diagnose


def noise(chains=4, draws=1000):
    return np.random.default_rng(0).normal(size=(chains, draws, 3))


def dataset(values):
    coords = {"draw": np.arange(values.shape[1])}
    return xr.Dataset({"prediction": (("chain", "draw", "point"), values)}, coords)


def judged(values, **fields):
    return Convergence("hamiltonian", **diagnose(dataset(values)), **fields)


def test_independent_draws_converge():
    assert judged(noise()).converged


def test_a_stuck_chain_does_not():
    values = noise()
    values[2] = 0
    assert not judged(values).converged
    assert "never moved" in str(judged(values))


@pytest.mark.parametrize("shape", [(1, 5000), (4, 3), (4, 60)])
def test_one_chain_or_few_draws_do_not(shape):
    assert not judged(noise(*shape)).converged


def test_chains_in_different_modes_are_told_from_slow_ones():
    apart = judged(noise() + np.arange(4)[:, None, None])
    assert not apart.converged
    assert "different modes" in apart.verdict
    assert (
        "different modes"
        not in judged(noise() + np.arange(4)[:, None, None], acceptance=0.01).verdict
    )
    drifting = judged(noise() + np.linspace(0, 5, 1000)[:, None])
    assert not drifting.converged
    assert "too short" in drifting.verdict
    assert f"move by about {drifting.chain_error:.0%}" in str(drifting)


def test_many_divergences_block_convergence_and_a_few_are_only_reported():
    assert "diverged" in judged(noise(), divergences=500).verdict
    assert judged(noise(), divergences=3).converged
    assert "3 divergent" in str(judged(noise(), divergences=3))


def test_thinning_follows_the_acf_of_an_autoregression():
    draws = dataset(signal.lfilter([1], [1, -0.9], noise(draws=20_000), axis=1))
    for stored in (draws, draws["prediction"], xr.DataTree.from_dict({"posterior": draws})):
        thinned = thin_by_acf(stored, burn_in=100)
        kept = (thinned["posterior"] if isinstance(thinned, xr.DataTree) else thinned)["draw"]
        assert kept[0] == 100
        assert int(kept[1] - kept[0]) == pytest.approx(np.log(0.2) / np.log(0.9), abs=2)


def test_thinning_refuses_a_chain_too_short_to_judge():
    with pytest.raises(ValueError, match="too few"):
        thin_by_acf(dataset(noise(draws=20)), burn_in=18)
    with pytest.raises(ValueError, match="longer"):
        thin_by_acf(dataset(noise(draws=200).cumsum(axis=1).cumsum(axis=1)))
