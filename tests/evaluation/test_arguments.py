"""Wherever labelled or masked values are passed, neither is silently lost."""

import numpy as np
import pandas as pd
import pytest

from bayesmlp import Scaler
from bayesmlp.evaluation import metrics, outcome_metrics, plots
from bayesmlp.features import TableEncoder
from bayesmlp.features.weights import checked_weights

Y = pd.Series([1.0, 2, 4, 8])
MASKED = np.ma.masked_equal([[1.0], [-999], [3]], -999)


@pytest.mark.parametrize(
    "meet",
    [
        metrics.regression_scores,
        outcome_metrics.poisson_deviance,
        plots.plot_residuals,
        lambda y, mean: plots.plot_intervals(y, mean, np.ones((4, 2))),
        lambda y, risk: outcome_metrics.concordance(y.to_frame().assign(event=1), risk),
        lambda y, p: metrics.classification_scores(y > 3, pd.concat([p, 1 - p], axis=1), [0, 1]),
    ],
)
def test_the_same_rows_in_another_order_are_refused(meet):
    with pytest.raises(ValueError, match="same row labels as y, in another order"):
        meet(Y, Y[::-1] / 10)


def test_outputs_and_classes_are_matched_by_name():
    y = pd.DataFrame({"p": Y, "q": -Y})
    assert metrics.regression_scores(y, y[["q", "p"]])["mse"] == 0
    proba = pd.DataFrame({"b": [0.1, 0.9], "a": [0.9, 0.1]})
    assert metrics.classification_scores(["a", "b"], proba, ["a", "b"])["accuracy"] == 1


@pytest.mark.parametrize("X", [MASKED, list(MASKED)])
def test_a_masked_feature_is_missing(X):
    assert TableEncoder().fit_transform(X).ravel().tolist() == [1, 2, 3]
    with pytest.raises(ValueError, match="NaN"):
        Scaler().fit(X)


@pytest.mark.parametrize("weights", [MASKED.ravel(), pd.to_timedelta([1, 2, 3], unit="D")])
def test_masked_weights_and_durations_are_refused(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        checked_weights(weights, 3)
