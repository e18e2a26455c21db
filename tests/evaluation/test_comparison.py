import numpy as np
import pandas as pd
import pytest

from bayesmlp.evaluation.comparison import make_folds, paired_differences, verdict


def table(n):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, 2)), rng.normal(size=n)


def held_out_rows(plan):
    return [test.tolist() for _, test in plan.splits]


def test_each_repeat_holds_out_every_row_once_in_a_new_order():
    plan = make_folds(*table(23), folds=4, repeats=2)
    tests = held_out_rows(plan)
    for repeat in (tests[:4], tests[4:]):
        assert sorted(np.concatenate(repeat)) == list(range(23))
        assert {len(test) for test in repeat} == {5, 6}
    assert sorted(tests[:4]) != sorted(tests[4:])
    assert all(sorted([*train, *test]) == list(range(23)) for train, test in plan.splits)
    assert plan.test_to_train == pytest.approx(1 / 3)


def test_the_seed_decides_the_folds():
    first, again, other = (held_out_rows(make_folds(*table(20), random_state=s)) for s in (1, 1, 2))
    assert first == again != other


def test_classes_are_spread_evenly():
    y = np.repeat(["a", "b", "c"], [25, 10, 5])
    for _, test in make_folds(table(40)[0], y, stratify=True).splits:
        assert pd.Series(y[test]).value_counts().to_dict() == {"a": 5, "b": 2, "c": 1}


def test_tiny_classes_are_in_every_training_set():
    y = np.repeat(["a", "b", "c"], [10, 2, 1])
    plan = make_folds(table(13)[0], y, stratify=True)
    assert all(set(y[train]) == {"a", "b", "c"} for train, _ in plan.splits)
    assert set(np.concatenate(held_out_rows(plan))) == set(range(12))
    assert "1 of 13 rows" in plan.notes[-1]


def test_duplicates_and_groups_stay_together_even_where_a_duplicate_links_two_groups():
    X, y = table(40)
    X[39], y[39] = X[0], y[0]
    groups = np.repeat(list("abcdefghij"), 4)
    for train, test in make_folds(X, y, groups=groups).splits:
        assert not set(groups[train]) & set(groups[test])
        assert (0 in test) == (39 in test)


def test_a_doubled_table_never_tests_on_a_training_row():
    X, y = (np.concatenate([part, part]) for part in table(15))
    assert all(not set(y[train]) & set(y[test]) for train, test in make_folds(X, y).splits)


def test_a_table_of_a_few_patterns_is_split_by_row_and_says_so():
    x = np.arange(40) % 2
    plan = make_folds(x[:, None], x, stratify=True)
    assert [len(test) for test in held_out_rows(plan)] == [8] * 10
    assert "not kept together" in plan.notes[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "2 or more"),
        ({"repeats": 0.5}, "whole number"),
        ({"folds": 13}, "too few"),
        ({"groups": [0, 1] * 6}, "only 2 separate groups"),
        ({"groups": [0, 1]}, "each of the 12 rows"),
        ({"groups": [*range(11), None]}, "Row 12 has no group"),
        ({"stratify": True}, "use a regressor"),
    ],
)
def test_impossible_folds_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        make_folds(*table(12), **options)


def fold_scores(**models):
    return pd.concat({name: pd.DataFrame({"mse": mse}) for name, mse in models.items()})


def test_the_standard_error_carries_nadeau_and_bengios_correction():
    scores = fold_scores(bnn=[2.0, 4, 6, 8, 10], ridge=[1.0, 2, 3, 4, 5])
    (row,) = paired_differences(scores, ["bnn"], ["mse"], test_to_train=1 / 4).itertuples()
    se = np.sqrt(2.5 * (1 / 5 + 1 / 4))  # the differences 1 to 5 have variance 2.5
    assert (row.difference, row.se) == pytest.approx((3, se))
    assert row.upper == pytest.approx(3 + 2.776445 * se)  # t with 4 degrees of freedom


def test_each_pair_is_compared_once():
    scores = fold_scores(a=[1.0, 2], b=[1.0, 2], ridge=[2.0, 2])
    frame = paired_differences(scores, ["a", "b"], ["mse"], test_to_train=1)
    assert list(frame["model"] + frame["against"]) == ["ab", "aridge", "bridge"]
    assert not frame["clear"].any()


@pytest.mark.parametrize(
    ("losses", "expected"),
    [
        ({"bnn": 1, "ridge": 1.01, "mean": 3}, ["no clear difference from ridge", "simpler"]),
        ({"bnn": 1, "ridge": 2, "mean": 3}, ["clearly better than ridge", "worth using here"]),
        ({"bnn": 2, "ridge": 1, "mean": 3}, ["clearly worse than ridge", "Prefer ridge"]),
        ({"bnn": 2, "ridge": 3, "lasso": 1, "mean": 4}, ["Prefer lasso"]),
        ({"bnn": 1, "ridge": 2, "lasso": 1.01, "mean": 4}, ["no clear difference from lasso"]),
        ({"bnn": 1, "ridge": 1, "mean": 1.01}, ["ignores the inputs"]),
        ({"bnn": 2, "bnn2": 1, "ridge": 3, "mean": 4}, ["bnn2 is clearly better than bnn:"]),
    ],
)
def test_the_verdict_follows_the_differences(losses, expected):
    noise = np.random.default_rng(0).normal(0, 0.1, (len(losses), 10))
    noise -= noise.mean(axis=1, keepdims=True)
    scores = fold_scores(**{name: losses[name] + noise[i] for i, name in enumerate(losses)})
    candidates = [name for name in losses if "bnn" in name]
    differences = paired_differences(scores, candidates, ["mse"], test_to_train=1 / 4)
    sentences = verdict(
        pd.Series(losses, name="mse"),
        differences,
        candidates=candidates,
        linear=["ridge"],
        trivial=["mean"],
    )
    for phrase in expected:
        assert phrase in " ".join(sentences)
