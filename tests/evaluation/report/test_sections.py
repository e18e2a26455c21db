import re
from dataclasses import replace
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pytest

from bayesmlp.evaluation.report.page import Chart
from bayesmlp.evaluation.report.sections import fit_report

pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")


def pictures(report):
    return re.findall(r'<img alt="([^"]*)"', report.html)


def opening(report):
    return re.search(r'<section id="verdict".*?</section>', report.html, re.DOTALL).group()


def with_run(fit, **changes):
    return replace(fit, sampling=SimpleNamespace(**vars(fit.sampling) | changes))


@pytest.fixture
def undrawn(monkeypatch):
    """Skip the drawing, for tests of the words."""
    monkeypatch.setattr(Chart, "image", lambda chart: ("data:,", 1))


def test_a_regression_of_two_outputs_has_every_part_and_leaves_no_figure_open(make_fit):
    before = plt.get_fignums()
    report = fit_report(make_fit(targets=["fat", "water"]))
    assert pictures(report) == [
        "Residuals and intervals of fat, held-out rows",
        "Residuals and intervals of water, held-out rows",
        "Importance",
        "Partial dependence",
        "Uncertainty, held-out rows",
        "Prior predictive check",
        "Posterior predictive check",
        "Trace",
        "Rank",
        "Autocorrelation (ACF)",
    ]
    assert "θ ~ Normal(0, 1)" in report.html
    assert 'class="good"' in opening(report)
    assert plt.get_fignums() == before


def test_a_stuck_chain_is_drawn_and_gets_no_ess(make_fit):
    fit = with_run(make_fit(shape=(2, 4)), converged=False, max_rhat=np.nan, min_ess=np.nan)
    fit.monitored["posterior"]["sigma"][:] = 0.5
    report = fit_report(replace(fit, importance=None, partial_dependence=[], uncertainty=None))
    assert "Rank" in pictures(report)
    assert "sigma</th><td>0.5</td><td>0</td><td>–</td><td>–</td>" in report.html


@pytest.mark.usefixtures("undrawn")
class TestWords:
    def test_training_scores_are_marked_as_such(self, make_fit):
        report = fit_report(replace(make_fit(classes=["a", "b"]), held_out=None))
        assert "flatter" in opening(report)
        assert "Confusion matrix, training rows" in pictures(report)
        assert "specificity" in report.html
        assert "held-out" not in report.html

    def test_a_run_that_did_not_converge_opens_with_its_remedy(self, make_fit):
        fit = with_run(make_fit(), converged=False, verdict="Not converged.", advice=["Run on."])
        text = opening(fit_report(fit))
        assert 'class="bad"' in text
        assert text.index("Not converged.") < text.index("Run on.")

    def test_converged_chains_do_not_hide_bad_predictions(self, make_fit):
        text = opening(fit_report(make_fit(bias=30)))
        assert "too narrow" in text
        assert 'class="caution"' in text

    def test_a_classifier_is_set_against_the_class_shares(self, make_fit):
        fit = make_fit(classes=["a", "b"])
        backwards = replace(fit, held_out=replace(fit.held_out, mean=1 - fit.held_out.mean))
        assert "no better than the class shares" not in opening(fit_report(fit))
        assert "no better than the class shares" in opening(fit_report(backwards))

    def test_an_approximation_gets_no_chain_diagnostics(self, make_fit):
        report = fit_report(with_run(make_fit(shape=(1, 1)), converged=False, approximate=True))
        assert "approximation" in report.html
        assert "Trace" not in pictures(report)
        assert 'class="caution"' in opening(report)

    def test_one_chain_gets_no_rank_plot(self, make_fit):
        shown = pictures(fit_report(with_run(make_fit(shape=(1, 50)), converged=False)))
        assert "Trace" in shown
        assert "Rank" not in shown
