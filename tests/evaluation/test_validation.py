"""The scores of a risk, against a calculation that shares no code with them."""

import itertools

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import special
from sklearn import metrics

from bayesmlp.evaluation.outcome_metrics import integrated_brier_score, outcomes_by
from bayesmlp.evaluation.validation import THRESHOLDS, risk_scores

HORIZON = 4.0


def cohort(rows, *, end=False, late=False, ties=False, competing=False, dropout=True):
    """The follow-up, and each row's true risk by the horizon."""
    rng = np.random.default_rng(0)
    own, rival = 0.15 * np.exp(rng.normal(size=rows)), 0.1 * competing
    wait = rng.exponential(1 / (own + rival))
    cause = np.where(rng.random(rows) < own / (own + rival), 1, 2)
    entry = rng.uniform(-2, 5, rows).clip(0) * late
    leaves = entry + (rng.exponential(8, rows) if dropout else np.inf)
    wait, entry, leaves = (np.ceil(t) if ties else t for t in (wait, entry, leaves))
    leaves = np.minimum(leaves, HORIZON if end else 30)
    y = np.column_stack([np.minimum(wait, leaves), cause * (wait <= leaves), entry])
    risk = own / (own + rival) * -np.expm1(-(own + rival) * HORIZON)
    return y[y[:, 0] > entry], risk[y[:, 0] > entry]


def masses(y):
    """Walk through time. Those at risk share the mass that is left, and an event keeps its part."""
    time, event, entry = y.T
    mass, left = np.zeros(len(y)), 1.0
    for moment in sorted({*time[time < HORIZON], HORIZON}):
        followed = (entry < moment) & (time >= moment)
        settled = followed & ((time == moment) & (event > 0) | (moment == HORIZON))
        mass[settled] = left / followed.sum()
        left -= mass[settled].sum()
    return mass


def plain_scores(outcome, risk, weights):
    outcome, risk, weights = (part[weights > 0] for part in (outcome, risk, weights))
    odds, glm = special.logit(risk), {"family": sm.families.Binomial(), "var_weights": weights}
    return {
        "auc": metrics.roc_auc_score(outcome, risk, sample_weight=weights),
        "brier": metrics.brier_score_loss(outcome, risk, sample_weight=weights),
        "calibration_slope": sm.GLM(outcome, sm.add_constant(odds), **glm).fit().params[1],
        "calibration_intercept": sm.GLM(outcome, 0 * odds + 1, offset=odds, **glm).fit().params[0],
        "observed_over_expected": np.sum(weights * outcome) / np.sum(weights * risk),
    } | {
        f"net_benefit ({t:g})": np.average(
            (risk >= t) * np.where(outcome, 1, -t / (1 - t)), weights=weights
        )
        for t in THRESHOLDS
    }


def scores(y, risk):
    outcome, weights = outcomes_by(y, HORIZON)
    return risk_scores(outcome, risk, weights)


@pytest.mark.parametrize(
    ("end", "late", "ties", "competing"), list(itertools.product([False, True], repeat=4))
)
def test_each_score_equals_an_independent_calculation(end, late, ties, competing):
    y, risk = cohort(300, end=end, late=late, ties=ties, competing=competing)
    expected = plain_scores(1.0 * ((y[:, 0] <= HORIZON) & (y[:, 1] == 1)), risk, 300 * masses(y))
    assert scores(y, risk) == pytest.approx(expected, abs=1e-5)
    brier = integrated_brier_score(y, 1 - risk[:, None], np.array([HORIZON]))
    assert brier == pytest.approx(expected["brier"])


@pytest.mark.parametrize("rounding", [0, 1e-14, -1e-14])
def test_with_no_earlier_censoring_each_score_is_the_plain_binary_one(rounding):
    y, risk = cohort(300, end=True, ties=True, dropout=False)
    expected = plain_scores(y[:, 1], risk, np.ones(300))
    assert scores(y + np.array([rounding, 0, 0]), risk) == pytest.approx(expected, abs=1e-5)


def test_under_late_entry_the_true_risks_are_calibrated():
    found = scores(*cohort(40_000, late=True, competing=True))
    assert found["observed_over_expected"] == pytest.approx(1, abs=0.03)  # three standard errors


def test_times_that_the_rows_cannot_show_do_not_count():
    y, _ = cohort(300, end=True, dropout=False)
    times = np.array([HORIZON, HORIZON + 1])
    everyone_dies = integrated_brier_score(y, np.zeros((300, 2)), times)
    assert everyone_dies == pytest.approx(np.mean(y[:, 1] == 0))
    alone_at_first = np.array([[1, 1, 0], [5, 0, 2], [3, 1, 2]])
    assert not outcomes_by(alone_at_first, HORIZON)[1].any()
