"""A signal's set of columns, on draws whose probabilities are known."""

import numpy as np
import pytest
from scipy import special

from bayesmlp.answers.sets import credible_sets

COLUMNS, SLOTS, DRAWS = 4000, 8, 1200
CHANCES = np.full(COLUMNS, 0.4 / COLUMNS)


def table(block):
    """The first so many columns share a factor."""
    rng = np.random.default_rng(block)
    X = rng.normal(size=(50, COLUMNS))
    X[:, :block] += 2 * rng.normal(size=(50, 1)) * rng.choice([-1, 1], block)
    return X, rng


def draws(rng, *signals):
    held = np.full((DRAWS, SLOTS), -1)
    for slot, shares in enumerate(signals):
        held[:, slot] = rng.choice(len(shares), DRAWS, p=shares)
    return held


@pytest.mark.parametrize(("block", "tilt"), [(100, 0), (300, 0), (600, 0.2), (1500, 0.5)])
def test_a_large_set_has_its_probability_and_little_more(block, tilt):
    """The most visited of 300 equal columns would hold under 80%."""
    X, rng = table(block)
    aligned = X[:, :block] * np.sign(X[:, 0] @ X[:, :block])
    shares = np.zeros(COLUMNS)
    shares[:block] = special.softmax(tilt * rng.normal(size=50) @ aligned)
    found = [next(credible_sets(draws(rng, shares), X, CHANCES, 0.9)) for _ in range(10)]
    assert 0.89 < np.mean([shares[own].sum() for own in found]) < 0.92
    fewest = np.searchsorted(np.sort(shares)[::-1].cumsum(), 0.9) + 1
    assert np.mean([len(own) for own in found]) < 1.3 * fewest


def test_two_signals_in_one_block_get_a_set_each():
    X, rng = table(6)
    held = draws(rng, [0.7, 0.26, 0, 0, 0.04], [0, 0, 0.4, 0.6])
    assert [own.tolist() for own in credible_sets(held, X, CHANCES, 0.9)] == [[0, 1], [3, 2]]


def test_slots_that_follow_their_prior_give_no_set():
    X, rng = table(3800)
    held = np.where(rng.random((DRAWS, SLOTS)) < 0.4, rng.integers(0, COLUMNS, (DRAWS, SLOTS)), -1)
    assert not list(credible_sets(held, X, CHANCES, 0.8))


def test_a_constant_column_and_a_very_short_run_do_no_harm():
    X, _ = table(2)
    X[:, 5] = 1
    held = np.array([[3, 5], [-1, 3]])
    assert [own.tolist() for own in credible_sets(held, X, CHANCES, 0.9)] == [[3]]
