import itertools

import numpy as np
import pytest

from bayesmlp.evaluation.outcome_metrics import concordance, integrated_brier_score


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("distinct", [1, 3, 1000])
def test_concordance_equals_a_count_of_all_pairs(seed, distinct):
    rng = np.random.default_rng(seed)
    time, risk = rng.integers(0, distinct + 1, 40), rng.integers(0, distinct, 40) - 1.5
    event, weights = rng.random(40) < 0.6, rng.integers(0, 4, 40) / 2
    right = pairs = 0
    for i, j in itertools.permutations(range(40), 2):
        if event[i] and (time[i] < time[j] or (time[i] == time[j] and not event[j])):
            pairs += weights[i] * weights[j]
            right += weights[i] * weights[j] * (0.5 if risk[i] == risk[j] else risk[i] > risk[j])
    assert concordance(np.column_stack([time, event]), risk, weights) == pytest.approx(
        right / pairs
    )


def test_concordance_is_unknown_without_an_event():
    assert np.isnan(concordance(np.array([[1, 0], [2, 0]]), [1, 2]))


def test_with_tied_times_censoring_leaves_the_brier_score_as_it_is():
    """Each death meets each end of follow-up once, so the two are exactly independent."""
    death, end = np.array(list(itertools.product([1, 1, 2, 2, 3, 5], [1, 2, 2, 3, 6]))).T
    y = np.column_stack([np.minimum(death, end), death <= end]).astype(float)
    times = np.array([1, 1.5, 2, 3, 4])
    alive = np.exp(-times / (1 + death[:, None]))
    uncensored = np.mean((alive - (death[:, None] > times)) ** 2)
    assert integrated_brier_score(y, alive, times) == pytest.approx(uncensored)
