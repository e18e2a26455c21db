import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from bayesmlp.evaluation.metrics import (
    class_table,
    classification_scores,
    confusion_matrix,
    regression_scores,
)

# Six of seven are right: the second "a" is taken for a "b".
Y = list("aabbbcc")
PROBA = np.array(
    [
        [0.8, 0.1, 0.1],
        [0.2, 0.6, 0.2],
        [0.3, 0.5, 0.2],
        [0.1, 0.8, 0.1],
        [0.1, 0.7, 0.2],
        [0.1, 0.1, 0.8],
        [0.1, 0.4, 0.5],
    ]
)


def test_regression_scores_match_a_worked_case():
    scores = regression_scores(
        [1, 2, 3, 4],
        [2, 2, 1, 1],
        interval=[[0, 3], [2, 2.5], [0, 2], [5, 6]],
        log_density=[-1, -2, -3, -6],
    )
    expected = {"mse": 3.5, "rmse": 3.5**0.5, "mae": 1.5, "coverage": 0.5, "log_density": -3}
    assert scores == pytest.approx(expected)


def test_several_outputs_are_pooled():
    interval = [[[0, 2], [0, 1]], [[0, 4], [0, 5]]]
    scores = regression_scores([[1, 2], [3, 4]], [[1, 4], [3, 4]], interval=interval)
    assert (scores["mse"], scores["coverage"]) == (1.0, 0.75)


def test_a_column_of_targets_is_not_broadcast_against_a_vector():
    assert regression_scores([[1], [2]], [1, 2])["mse"] == 0
    with pytest.raises(ValueError, match="one prediction for each"):
        regression_scores([1, 2], [1])


def test_classification_scores_match_the_papers_formulas():
    precision, recall = np.array([1, 3 / 4, 1]), np.array([1 / 2, 1, 1])
    log_loss = -np.log([0.8, 0.2, 0.5, 0.8, 0.7, 0.8, 0.5]).mean()
    assert classification_scores(Y, PROBA, list("abc")) == pytest.approx(
        {
            "accuracy": 6 / 7,
            "f_measure": np.mean(2 / (1 / recall + 1 / precision)),
            "f_beta": np.mean(1.25 * precision * recall / (0.25 * precision + recall)),
            "jaccard": 0.75,
            "auc": np.mean([9 / 10, 11 / 12, 1]),  # the shares of pairs in the right order
            "log_loss": log_loss,
            "log_density": -log_loss,
        }
    )


def test_scores_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    y, proba = rng.integers(4, size=60), rng.dirichlet(np.ones(4), size=60)
    scores = classification_scores(y, proba, range(4), beta=2)
    assert scores["f_beta"] == pytest.approx(
        metrics.fbeta_score(y, proba.argmax(axis=1), beta=2, average="macro")
    )
    assert scores["auc"] == pytest.approx(metrics.roc_auc_score(y, proba, multi_class="ovr"))


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
def test_a_test_set_may_lack_classes():
    scores = classification_scores(Y[2:], PROBA[2:], list("abc"))
    assert (scores["f_measure"], scores["auc"]) == (1, 1)
    alone = classification_scores(Y[5:], PROBA[5:], list("abc"))
    assert alone["accuracy"] == 1
    assert np.isnan(alone["auc"])
    assert np.isnan(class_table(Y[5:], PROBA[5:], list("abc")).loc["a", "sensitivity"])


def test_a_class_that_training_lacked_counts_as_a_mistake():
    scores = classification_scores(["a", "new"], [[0.9, 0.1], [0.9, 0.1]], ["a", "b"])
    assert scores["accuracy"] == 0.5
    assert 10 < scores["log_loss"] < np.inf


def test_columns_follow_the_order_of_the_classes_for_any_labels():
    y = pd.Series([True, False], dtype="boolean")
    assert classification_scores(y, np.eye(2), np.array([True, False]))["accuracy"] == 1


def test_sensitivity_and_specificity_follow_from_the_confusion_matrix():
    counts = confusion_matrix(Y, PROBA, list("abc"))
    np.testing.assert_array_equal(counts, [[1, 1, 0], [0, 3, 0], [0, 0, 2]])
    table = class_table(Y, PROBA, list("abc"))
    np.testing.assert_allclose(table["sensitivity"], [0.5, 1, 1])
    np.testing.assert_allclose(table["specificity"], [1, 0.75, 1])
