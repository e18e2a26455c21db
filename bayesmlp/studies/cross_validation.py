"""Is the network worth it here? Cross-validation beside the baselines."""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from bayesmlp.evaluation import comparison
from bayesmlp.evaluation.arguments import Table, Target, check_order, unmasked
from bayesmlp.evaluation.censoring import marked_at
from bayesmlp.families import Family, Regression
from bayesmlp.features import cells
from bayesmlp.features.codings import Category, Date, choose_coding
from bayesmlp.features.encoder import TableEncoder
from bayesmlp.features.identifiers import check_groupings, check_idle
from bayesmlp.features.roles import ROLES
from bayesmlp.features.rows import take
from bayesmlp.features.weights import checked_weights, weight_kind_of
from bayesmlp.labels import quote, quote_some
from bayesmlp.limits import MAX_ROWS
from bayesmlp.outputs import FilePath
from bayesmlp.specification.target import count_rows, piles
from bayesmlp.studies.folds import Fold, family_of, final_step, prepare, run_fold
from bayesmlp.studies.jobs import fingerprint, run_jobs
from bayesmlp.studies.result import Evaluation

type Models = dict[str, BaseEstimator]

_RUN_FIGURES = ["converged", "approximate", "max_rhat", "min_ess", "acceptance"]


def evaluate(
    estimators: BaseEstimator | Mapping[str, BaseEstimator],
    X: Table,
    y: Target,
    *,
    folds: int = 5,
    repeats: int = 2,
    groups: Target | None = None,
    forward: Hashable = None,
    random_state: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
    scheduler: str | None = None,
    checkpoint: FilePath | None = None,
    progressbar: bool | None = None,
    sample_weight: Target | None = None,
) -> Evaluation:
    """Cross-validate one estimator, or a dict of them by name, beside the baselines.

    All models see the same folds, which are stratified for classes and keep duplicate rows
    together. Everything, the table's encoding included, is learned anew within each fold.

    Parameters
    ----------
    X, y
        As for `fit`: a raw table, and its target or targets.
    folds, repeats
        Each estimator is fitted `folds * repeats` times.
    groups
        A label for each row, such as its patient. A group is never split between folds.
    forward
        A column of dates or numbers. The later half of the rows is then predicted in `folds`
        stretches, each from the rows that come before it, and `repeats` does not apply.
    random_state
        Seeds the folds, the baselines, and any estimator that has no seed of its own.
    n_jobs, scheduler
        Run the fits in so many processes, or on the Dask cluster at that address.
    checkpoint
        A folder that keeps finished fits, so that an interrupted run resumes.
    sample_weight
        A whole number for each row: how many times it counts.
    """
    candidates = _by_name(estimators)
    # Beside one of ours, another library's estimator is scored as ours is.
    family = max(map(family_of, candidates.values()), key=lambda kind: len(kind.__mro__))
    check_order(X=X, y=y, groups=groups, sample_weight=sample_weight)
    roles, seed = _roles(candidates), _as_seed(random_state)
    kinds = (getattr(each, "weight_kind", None) for each in candidates.values())
    encoder, kind = TableEncoder(**roles), next(filter(None, kinds), None)
    options = _family_options(candidates, family)
    if forward is not None and groups is not None:
        raise ValueError("Folds follow either `forward` or `groups`. Leave one of them out.")
    labels = groups if forward is None else _times(X, forward)
    rows = _prepare_rows(
        X, y, labels, sample_weight, encoder, partial(family.learn, **options), kind
    )
    if forward is None:
        plan = comparison.make_folds(
            rows.encoded,
            rows.y,
            folds=folds,
            repeats=repeats,
            stratify=family.labelled,
            groups=rows.groups,
            random_state=seed,
        )
        plan.notes.extend(_shuffled_dates(encoder))
    else:
        classes = rows.y if family.labelled else None
        plan = comparison.forward_folds(np.asarray(rows.groups), classes, folds, quote(forward))
    baselines = _baselines(family, candidates, seed)
    measured = _as_measured(rows, plan, candidates) if family is Regression else None
    data, jobs = fingerprint(family.task, rows.X, rows.y, roles, options, measured), {}
    for name, estimator in (candidates | baselines).items():
        model, model_files = prepare(estimator, seed)
        for number, (train, test) in enumerate(plan.splits):
            fold = Fold(
                *(family, model, rows.X, rows.y, train, test, model_files),
                roles=roles,
                scored=rows.scored,
                measured=measured,
            )
            jobs[name, number] = fingerprint(data, model, model_files, train, test), fold
    finished = run_jobs(
        run_fold,
        list(jobs.values()),
        n_jobs=n_jobs,
        scheduler=scheduler,
        checkpoint=checkpoint,
        progressbar=progressbar,
    )
    notes = [*rows.notes, *plan.notes, *_group_notes(rows.extras.get("groups"), plan)]
    if measured is not None:
        notes.append(
            "In log_density, every model gives a row in a pile or on a bound its probability."
        )
    results = dict(zip(jobs, finished, strict=True))
    return _compare(results, family, list(candidates), baselines, plan, notes)


class _Rows(NamedTuple):
    """The rows to split. `encoded` serves only to find duplicates."""

    X: Table
    y: Target
    scored: Target
    groups: Target | None
    encoded: np.ndarray
    extras: dict[str, np.ndarray]
    notes: list[str]


def _as_measured(rows: _Rows, plan: comparison.Folds, candidates: Models) -> Target | None:
    """The target, with a limit wherever any model in any fold would score a probability."""
    family = Regression.learn(rows.y)
    ours = [step for step in map(final_step, candidates.values()) if hasattr(step, "_family")]
    ends = [Regression.learn(rows.y, bounds=each.bounds).bounds for each in ours]
    for part in (np.arange(len(rows.y)), *(train for train, _ in plan.splits)):
        y = take(rows.y, part)
        ends.append(piles(family, y, count_rows(rows.encoded[part], family.read(y))))
    measured = rows.y
    for own in ends:
        measured = measured if own is None else marked_at(measured, own)
    return None if measured is rows.y else measured


def _times(X: Table, name: Hashable) -> np.ndarray:
    """The column, or the index, that puts the rows in order."""
    table = X.to_pandas() if hasattr(X, "to_pandas") else X
    if not isinstance(table, pd.DataFrame):
        table = pd.DataFrame(_as_array(table)).add_prefix("x")
    if name not in table.columns and name not in table.index.names:
        raise ValueError(f"forward={name!r} is none of the columns {quote_some(table.columns)}.")
    column = table[name] if name in table.columns else table.index.to_frame()[name]
    if isinstance(coding := choose_coding(column), Category):
        raise ValueError(f"forward={name!r} must hold dates or numbers, to put the rows in order.")
    times = coding.encode(column)[:, 0]
    if np.isnan(times).any():
        row = quote(table.index[np.isnan(times)][0])
        raise ValueError(f"{quote(name)} is missing in row {row}. Leave such rows out.")
    return times


def _shuffled_dates(encoder: TableEncoder) -> list[str]:
    return [
        f"The folds shuffle {quote(name)}, so these are not the scores of a forecast. For those, "
        f"set forward={name!r} (--forward)."
        for name, kind in zip(encoder.columns_, encoder.kinds_, strict=True)
        if kind == Date.kind
    ][:1]


def _roles(candidates: Models) -> dict[str, object]:
    """The columns that any of the candidates gives a role, and its codes for missing."""
    return {
        role: getattr(each, role)
        for each in reversed(candidates.values())
        for role in (*ROLES, "missing")
        if role != "weights" and getattr(each, role, None) is not None
    }


def _family_options(candidates: Models, family: type[Family]) -> dict[str, Any]:
    """What the candidates say of the target. They must be scored on the same one."""
    ours = [step for step in map(final_step, candidates.values()) if hasattr(step, "_family")]
    given = [family.options_of(each) for each in ours] or [{}]
    if any(own.get("cause") != given[0].get("cause") for own in given):
        raise ValueError(
            "Models of different causes cannot be compared. Give all the same `cause`."
        )
    return given[0]


def _prepare_rows(
    X: Table,
    y: Target,
    groups: Target | None,
    sample_weight: Target | None,
    encoder: TableEncoder,
    learn: Callable[[Target], Family],
    weight_kind: str | None,
) -> _Rows:
    """Refuse a bad table before any fit, and repeat each row as its weight says."""
    encoded = encoder.fit_transform(X)
    y = _checked_target(y, len(encoded))
    learned = learn(y)
    learned.check_extras(y, encoder.extras(X))
    check_idle(encoder.guessed_ids(X), encoded, learned.as_columns(learned.encode(y)[0]))
    if encoder.roles_.guessed:
        groupings = encoder.roles_.names["random_effects"]
        check_groupings(X, groupings, encoded, learned.as_columns(learned.encode(y)[0]))
    X, notes = _for_folds(X, encoder)
    notes += learned.remarks(y)
    if groups is None and encoder.roles_.guessed:
        groups = encoder.extras(X)["groups"].reshape(len(y), -1)[:, 0]
        grouping = quote_some(encoder.roles_.names["random_effects"][:1])
        notes.append(f"Grouped by {grouping}, an identifier that repeats.")
    if sample_weight is not None:
        counts = checked_weights(sample_weight, len(y))
        kind = weight_kind_of(counts, encoded, learned.encode(y)[0], weight_kind)
        if kind == "sampling" or (counts % 1).any() or counts.sum() > MAX_ROWS:
            raise ValueError(
                f"Cross-validation repeats each row, so it takes whole frequencies that add up to "
                f"at most {MAX_ROWS:,}, and no sampling weights. Leave them out."
            )
        rows = np.repeat(np.arange(len(y)), counts.astype(int))
        X, y, encoded = (take(part, rows) for part in (X, y, encoded))
        groups = None if groups is None else take(unmasked(groups), rows)
    extras = encoder.extras(X)
    encoded = np.column_stack([encoded, *extras.values()])
    return _Rows(X, y, learned.scored(y, extras), groups, encoded, extras, notes)


def _baselines(family: type[Family], candidates: Models, seed: int) -> Models:
    found = family.scoring.baselines([final_step(each) for each in candidates.values()], seed)
    baselines = {name: model for name, model in found.items() if model.role != "none"}
    if clash := sorted(candidates.keys() & baselines.keys()):
        raise ValueError(f"{clash[0]!r} is the name of a baseline. Give your estimator another.")
    return baselines


def _compare(
    results: dict[tuple[str, int], dict[str, Any]],
    family: type[Family],
    candidates: list[str],
    baselines: Models,
    plan: comparison.Folds,
    notes: list[str],
) -> Evaluation:
    """From the result of each model and fold to the tables and the verdict."""
    index = pd.MultiIndex.from_tuples(results, names=["model", "fold"])
    fold_scores = pd.DataFrame([result["scores"] for result in results.values()], index=index)
    shown = family.scoring.shown(fold_scores.columns)
    metric = shown[0]
    # A fold without usable predictions must count against its model, and not drop out of a mean.
    fold_scores[metric] = fold_scores[metric].fillna(np.inf)
    metrics = fold_scores.drop(columns=_RUN_FIGURES, errors="ignore")
    scores = metrics.groupby("model", sort=False).mean().sort_values(metric, kind="stable")
    differences = comparison.paired_differences(
        metrics, candidates, list(metrics), test_to_train=plan.test_to_train
    )
    sentences = comparison.verdict(
        scores[metric],
        differences,
        candidates=candidates,
        linear=[name for name in baselines if baselines[name].role == "linear"],
        trivial=[name for name in baselines if baselines[name].role == "trivial"],
    )
    unconverged, cautions, remarks = _convergence(fold_scores, candidates)
    return Evaluation(
        scores=scores,
        fold_scores=fold_scores,
        differences=differences,
        metric=metric,
        verdict="\n".join([*sentences, *cautions]),
        notes=[*notes, *remarks, *_warnings(results)],
        unconverged=unconverged,
        _shown=shown,
    )


def _by_name(estimators: BaseEstimator | Mapping[str, BaseEstimator]) -> Models:
    if isinstance(estimators, Mapping):
        named = {str(name): estimator for name, estimator in estimators.items()}
    else:
        kind = type(estimators).__name__
        named = {"bnn" if kind.startswith("BayesianMLP") else kind: estimators}
    if not named or any(isinstance(e, type) or not hasattr(e, "fit") for e in named.values()):
        raise ValueError(
            "Give one estimator, such as BayesianMLPRegressor(), or a dict of them by name."
        )
    if len({family_of(e).labelled for e in named.values()}) > 1:
        raise ValueError("Regressors and classifiers cannot be compared. Give one kind only.")
    return named


def _for_folds(X: Table, encoder: TableEncoder) -> tuple[Table, list[str]]:
    """The table in a form that any part of it is read as the whole was, and notes on that."""
    if hasattr(X, "to_pandas") and hasattr(X, "columns"):  # Polars and Arrow
        X = X.to_pandas()
    if not isinstance(X, pd.DataFrame):
        return _as_array(X), []
    # With gaps, row numbers could pass for a feature, and give away a target that is sorted.
    numbering = [name for name in encoder.id_columns_ if X[name].dtype.kind in "iuf"]
    X = X.drop(columns=numbering)
    X.attrs = {name: value for name, value in X.attrs.items() if name != "guessed_ids"}
    X.attrs["groupings_checked"] = True  # a fold's few groups could fail that test by chance
    # Of the levels 1, 2 and 3+, a fold may hold too few of the last to see that they are levels.
    for name, kind in zip(encoder.columns_, encoder.kinds_, strict=True):
        if kind == "category" and X[name].dtype.kind == "O":
            levels = cells.as_text([str(level) for level in X[name].unique()])
            if cells.look_like_values(levels).any():
                X[name] = X[name].astype("category")
    return X, [f"Row names, not features: {quote_some(numbering)}."] if numbering else []


def _as_array(X: Table) -> np.ndarray:
    array = np.asarray(X)
    # NumPy would turn the numbers of a mixed list into text.
    return array if array.dtype.kind in "biuf" else np.asarray(X, dtype=object)


def _checked_target(y: Target, rows: int) -> Target:
    if isinstance(y, pd.Categorical):  # an array would lose its order
        y = pd.Series(y)
    y = y if isinstance(y, pd.Series | pd.DataFrame) else np.asanyarray(y)
    if y.ndim == 2 and y.shape[1] == 1:
        y = y.iloc[:, 0] if isinstance(y, pd.DataFrame) else y[:, 0]
    if y.ndim not in (1, 2) or len(y) != rows:
        raise ValueError(
            f"y has shape {y.shape}. Give a target for each of the {rows:,} rows of X."
        )
    return y


def _group_notes(codes: np.ndarray | None, plan: comparison.Folds) -> list[str]:
    """Whether random effects are scored on groups that training has seen, or on new ones."""
    if codes is None:
        return []
    codes = codes.reshape(len(codes), -1)[:, 0]
    known = np.concatenate([np.isin(codes[test], codes[train]) for train, test in plan.splits])
    if not known.any():
        return ["Random effects: the scores are for new groups, which training has not seen."]
    return [
        f"Random effects: the scores are for known groups, as {known.mean():.0%} of held-out rows "
        "belong to one. To score new groups, give the same column as groups (--group)."
    ]


def _as_seed(random_state: int | np.random.Generator | None) -> int:
    if isinstance(random_state, Integral) and 0 <= int(random_state) < 2**32:
        return int(random_state)
    return int(np.random.default_rng(random_state).integers(2**31))


def _convergence(
    fold_scores: pd.DataFrame, candidates: list[str]
) -> tuple[dict[str, int], list[str], list[str]]:
    """The count of unconverged folds, sentences for the verdict, and sentences for the notes."""
    counts, cautions, notes = {}, [], []
    for name in candidates:
        runs = fold_scores.reindex(columns=_RUN_FIGURES).loc[name]
        if runs["approximate"].notna().any():
            notes.append(f"{name} is an approximation, so it has no convergence to judge.")
        if runs["converged"].notna().any():
            counts[name] = int((runs["converged"] == 0).sum())
            if counts[name]:
                cautions.append(
                    f"{counts[name]} of {len(runs)} folds of {name} did not converge. The scores "
                    "are those of the fits as they ran; longer chains may change them."
                )
            else:
                notes.append(f"All {len(runs)} folds of {name} converged.")
    return counts, cautions, notes


def _warnings(results: dict[tuple[str, int], dict[str, Any]]) -> list[str]:
    """What each model warned of in the first fold where it did: the others repeat it."""
    first: dict[str, list[str]] = {}
    for (name, _), result in results.items():
        if result["warnings"]:
            first.setdefault(name, result["warnings"])
    return [f"{name} warned: {text}" for name in first for text in dict.fromkeys(first[name])]
