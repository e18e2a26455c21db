"""Repeated cross-validation: its folds, paired differences between models, and the verdict."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse, stats
from scipy.sparse.csgraph import connected_components

from bayesmlp.evaluation.arguments import unmasked
from bayesmlp.evaluation.report.page import format_cell


@dataclass(frozen=True)
class Folds:
    """The (train, test) row numbers of every fold, and sentences on how they were made."""

    splits: list[tuple[np.ndarray, np.ndarray]]
    notes: list[str]

    @property
    def test_to_train(self) -> float:
        """The ratio of test rows to training rows."""
        train, test = np.sum([[len(rows) for rows in split] for split in self.splits], axis=0)
        return float(test / train)


def make_folds(
    X: ArrayLike,
    y: ArrayLike,
    *,
    folds: int = 5,
    repeats: int = 2,
    stratify: bool = False,
    groups: ArrayLike | None = None,
    random_state: int = 0,
) -> Folds:
    """Deal the rows into `folds` folds, `repeats` times over.

    Copies of a row, and rows that share a group, go into the same fold. With `stratify`,
    each class is spread evenly, and no training set lacks a class.
    """
    _check_count("folds", folds, 2)
    _check_count("repeats", repeats, 1)
    n = len(np.asarray(y))
    if n < max(folds, 4):
        raise ValueError(f"{n} rows are too few for {folds} folds. Use fewer folds or more rows.")
    unit, notes = _inseparable_rows(X, y, groups, folds)
    if unit.max() + 1 < folds:
        raise ValueError(
            f"There are only {unit.max() + 1} separate groups for {folds} folds. "
            "Use fewer folds, or finer groups."
        )
    stratum = pd.factorize(np.asarray(y, dtype=object).ravel())[0] if stratify else np.zeros(n, int)

    rng = np.random.default_rng(random_state)
    splits, tested = [], np.zeros(n, dtype=bool)
    for _ in range(repeats):
        fold = _deal(unit, stratum, folds, rng)
        for number in range(folds):
            test = fold == number
            # No model can predict a class that it never saw, so such rows train instead.
            test &= ~np.isin(unit, unit[~np.isin(stratum, stratum[~test])])
            if test.any():
                splits.append((np.flatnonzero(~test), np.flatnonzero(test)))
                tested |= test
    if len(splits) < 2:
        raise ValueError(
            "Nearly every class lies within one row or one group, so nothing can be held out. "
            "Check the target and the groups. If the target is a quantity, use a regressor."
        )
    if not tested.all():
        notes.append(
            f"Never held out, since training would have lacked a class: {np.sum(~tested):,} of "
            f"{n:,} rows."
        )
    manner = ", stratified by class" if stratify else ""
    times = "once" if repeats == 1 else f"{repeats} times"
    return Folds(splits, [f"{folds}-fold cross-validation of {n:,} rows, {times}{manner}.", *notes])


def forward_folds(times: np.ndarray, classes: ArrayLike | None, folds: int, name: str) -> Folds:
    """Cut the later half of the distinct times into stretches, and train on each one's past.

    A row is not tested if its past lacks its class.
    """
    _check_count("folds", folds, 2)
    order = np.unique(times, return_inverse=True)[1]
    if (count := order.max() + 1) < 2 * folds:
        raise ValueError(
            f"{name} has {count} distinct values, and {folds} forward folds need {2 * folds}."
        )
    stratum = 0 * order if classes is None else pd.factorize(np.ravel(np.array(classes, object)))[0]
    splits = []
    for stretch in np.array_split(np.arange(count // 2, count), folds):
        train = order < stretch[0]
        test = np.isin(order, stretch) & np.isin(stratum, stratum[train])
        if test.any() and (classes is None or len(set(stratum[train])) > 1):
            splits.append((np.flatnonzero(train), np.flatnonzero(test)))
    if len(splits) < 2:
        raise ValueError(f"The earlier rows by {name} lack the classes of the later ones.")
    tested = sum(len(test) for _, test in splits)
    note = (
        f"{len(splits)} forward folds: the last {tested:,} of {len(order):,} rows by {name} are "
        "predicted a stretch at a time, from earlier rows alone."
    )
    return Folds(splits, [note])


def _check_count(name: str, value: int, least: int) -> None:
    if not isinstance(value, Integral) or value < least:
        raise ValueError(f"{name} is {value!r}. Use a whole number, {least} or more.")


def _inseparable_rows(
    X: ArrayLike, y: ArrayLike, groups: ArrayLike | None, folds: int
) -> tuple[np.ndarray, list[str]]:
    """Number the sets of rows that must share a fold."""
    hashes = [pd.util.hash_pandas_object(pd.DataFrame(part), index=False) for part in (X, y)]
    distinct, twin = np.unique(np.column_stack(hashes), axis=0, return_inverse=True)
    n, notes = len(twin), []
    targets = hashes[1].groupby(hashes[0].to_numpy()).agg(["size", "nunique"]).query("size > 1")
    if len(distinct) < n and (len(distinct) < 2 * folds or (targets["nunique"] > 1).mean() > 0.2):
        # Discrete columns repeat by nature, and their rows then often differ in y. If equal rows
        # left together, their pattern would keep only its other outcomes.
        twin = np.arange(n)
        notes.append("Rows repeat by nature here, so duplicates are not kept together.")
    elif len(distinct) < n:
        notes.append(
            f"Duplicate rows ({n - len(distinct):,}) stay in the same fold as their twins."
        )
    if groups is None:
        return twin, notes

    if np.shape(groups) != (n,):
        raise ValueError(f"groups has shape {np.shape(groups)}. Give one for each of the {n} rows.")
    group, names = pd.factorize(np.asarray(unmasked(groups), dtype=object))
    if (group < 0).any():
        raise ValueError(f"Row {np.argmin(group) + 1} has no group. Give every row one.")
    links = sparse.coo_array((np.ones(n), (twin, n + group)), shape=(2 * n, 2 * n))
    component = connected_components(links, directed=False)[1][twin]
    notes.append(f"Each of the {len(names):,} groups stays within one fold.")
    return np.unique(component, return_inverse=True)[1], notes


def _deal(
    unit: np.ndarray, stratum: np.ndarray, folds: int, rng: np.random.Generator
) -> np.ndarray:
    """Give each unit, in random order, to the fold with fewest rows of its classes so far."""
    strata, size = stratum.max() + 1, np.bincount(unit)
    members = np.split(stratum[np.argsort(unit, kind="stable")], np.cumsum(size)[:-1])
    order = rng.permutation(len(size))
    # Large units go first, so that the small ones can even out the folds.
    order = order[np.argsort(size[order] < len(unit) / (2 * folds), kind="stable")]
    held, fold = np.zeros((folds, strata)), np.empty(len(size), dtype=int)
    for chosen in order:
        counts = np.bincount(members[chosen], minlength=strata)
        fold[chosen] = np.lexsort((held.sum(axis=1), held @ counts))[0]
        held[fold[chosen]] += counts
    return fold[unit]


def paired_differences(
    scores: pd.DataFrame, candidates: Sequence[str], metrics: Sequence[str], *, test_to_train: float
) -> pd.DataFrame:
    """Each candidate minus each other model, on the same folds.

    `scores` is indexed by (model, fold). The result has the columns `model`, `against`,
    `metric`, `difference`, `se`, `lower`, `upper` (a 95% interval) and `clear` (it excludes 0).

    Training sets overlap, so J folds are not J independent trials. Nadeau and Bengio (2003,
    "Inference for the generalization error") replace the variance s² / J of the mean
    difference by s² (1 / J + n_test / n_train).
    """
    models = list(scores.index.unique(level=0))
    rows = []
    for metric in metrics:
        for i, model in enumerate(candidates):
            for other in (name for name in models if name not in candidates[: i + 1]):
                gaps = (scores.loc[model, metric] - scores.loc[other, metric]).dropna()
                if len(gaps) < 2:
                    continue
                with np.errstate(invalid="ignore"):  # an infinite score has no variance
                    mean, se = gaps.mean(), gaps.std() * np.sqrt(1 / len(gaps) + test_to_train)
                reach = stats.t.ppf(0.975, len(gaps) - 1) * se
                clear = bool(np.isinf(mean) or abs(mean) > reach)
                rows.append((model, other, metric, mean, se, mean - reach, mean + reach, clear))
    columns = ["model", "against", "metric", "difference", "se", "lower", "upper", "clear"]
    return pd.DataFrame(rows, columns=columns)


def verdict(
    losses: pd.Series,
    differences: pd.DataFrame,
    *,
    candidates: Sequence[str],
    linear: Sequence[str],
    trivial: Sequence[str],
) -> list[str]:
    """Sentences that say whether the best candidate is worth using.

    `losses` holds each model's mean loss, and is named for that metric. The best candidate is
    set against the best of the `linear` baselines, against any baseline that does better
    still, and against the next candidate. The `trivial` baselines ignore the inputs.
    """
    table = differences[differences["metric"] == losses.name].set_index(["model", "against"])
    ranked = losses.sort_values(kind="stable").index
    best, *others = (name for name in ranked if name in candidates)
    baselines = [name for name in ranked if name not in candidates]
    rivals = list(dict.fromkeys([next(name for name in baselines if name in linear), baselines[0]]))
    plainest = next(name for name in baselines if name in trivial)

    def pair(other: str) -> pd.Series:
        return table.loc[(best, other) if (best, other) in table.index else (other, best)]

    def sign(other: str) -> int:
        """1 if the best candidate clearly wins, -1 if it clearly loses, and else 0."""
        return int(np.sign(losses[other] - losses[best])) if pair(other)["clear"] else 0

    def sentence(other: str) -> str:
        relation = {
            1: "is clearly better than",
            0: "shows no clear difference from",
            -1: "is clearly worse than",
        }[sign(other)]
        ours, theirs, se = map(format_cell, (losses[best], losses[other], pair(other)["se"]))
        return (
            f"{best} {relation} {other}: {losses.name} {ours} against {theirs}, with a standard "
            f"error of {se} for the difference."
        )

    if any(sign(rival) < 0 for rival in rivals):
        advice = f"Prefer {next(rival for rival in rivals[::-1] if sign(rival) < 0)} here."
    elif all(sign(rival) > 0 for rival in rivals):
        advice = "It is worth using here."
    elif sign(rivals[0]) > 0:
        advice = "It is worth using in place of a linear model here."
    elif sign(plainest) > 0:
        advice = "On this evidence the linear model predicts as well, and is simpler."
    else:
        advice = f"It does not clearly beat {plainest} either, which ignores the inputs."
    return [*map(sentence, rivals), advice, *map(sentence, others[:1])]
