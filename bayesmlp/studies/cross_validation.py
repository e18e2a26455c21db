"""Is the network worth it here? Cross-validation beside the baselines."""

import os
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from html import escape
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesmlp.atomic import write_text
from bayesmlp.evaluation import comparison
from bayesmlp.evaluation.arguments import check_order, unmasked
from bayesmlp.evaluation.plots import plot_comparison
from bayesmlp.evaluation.report.page import (
    Chart,
    Items,
    Report,
    Section,
    Table,
    Verdict,
    format_cell,
    render,
)
from bayesmlp.families import Family
from bayesmlp.features import cells
from bayesmlp.features.encoder import TableEncoder
from bayesmlp.features.rows import take
from bayesmlp.features.weights import checked_weights
from bayesmlp.labels import quote_some
from bayesmlp.limits import MAX_ROWS
from bayesmlp.studies.folds import Fold, family_of, final_step, prepare, run_fold
from bayesmlp.studies.jobs import fingerprint, run_jobs

_RUN_FIGURES = ["converged", "approximate", "max_rhat", "min_ess", "acceptance"]


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation:
    """What `evaluate` found. It prints as a table and a verdict.

    Attributes
    ----------
    scores : DataFrame
        Each model's mean of each metric over the folds, best model first.
    fold_scores : DataFrame
        The same for each (model, fold), with R-hat, ESS and acceptance.
    differences : DataFrame
        Each estimator minus each other model: `model`, `against`, `metric`, `difference`, its
        corrected standard error `se`, its 95% interval `lower` to `upper`, and `clear`.
    metric : str
        The loss that the verdict goes by: "mse", "log_loss", or for several outputs
        "relative_mse", the mean of each one's MSE over its training variance.
    verdict : str
    notes : list of str
        How the folds were made, and what the fits warned of.
    unconverged : dict
        For each estimator that runs chains, the number of folds that did not converge.
    """

    scores: pd.DataFrame
    fold_scores: pd.DataFrame
    differences: pd.DataFrame
    metric: str
    verdict: str
    notes: list[str]
    unconverged: dict[str, int]
    _shown: list[str]

    def __repr__(self) -> str:
        table = self._table().map(format_cell).rename_axis(None).to_string()
        notes = "\n".join(textwrap.fill(line, 100) for line in [*self.notes, self._caption()])
        return f"{table}\n\n{notes}\n\n{self.verdict}"

    def _repr_html_(self) -> str:
        lines = [*self.notes, self._caption()]
        return (
            f"<p><strong>{escape(self.verdict)}</strong></p>"
            f"{self._table().map(format_cell).to_html()}<p>{escape(' '.join(lines))}</p>"
        )

    def plot(self, metric: str | None = None, *, ax: Axes | None = None) -> Axes:
        """Plot the paired differences in `metric`, by default the one that the verdict goes by."""
        known = self.differences["metric"]
        if metric is not None and metric not in set(known):
            raise ValueError(f"There is no metric {metric!r}. Use {', '.join(known.unique())}.")
        return plot_comparison(self.differences[known == (metric or self.metric)], ax=ax)

    def report(self, path: str | os.PathLike[str] | None = None) -> Report:
        """Write the comparison as one HTML page, if `path` is given, and return the page."""
        pairs = self.differences[self.differences["metric"] == self.metric]
        labels = pd.Index(pairs["model"] + " − " + pairs["against"], name="models")
        sections = [
            Section("Scores on held-out rows", [Table(self._table(), self._caption())]),
            Section(
                "Paired differences",
                [
                    Chart(
                        f"Differences in {self.metric}",
                        "Left of zero, the first model of a pair is the better one.",
                        lambda axes: self.plot(ax=axes[0]),
                        size=(8.5, 1.4 + 0.32 * len(pairs)),
                    ),
                    Table(
                        pairs.drop(columns=["model", "against", "metric"]).set_index(labels),
                        "Both models of a pair saw the same folds. Standard errors carry Nadeau "
                        "and Bengio's correction for the overlap of training sets.",
                    ),
                ],
            ),
            Section("Method", [Items(self.notes)]),
        ]
        finding, _, rest = self.verdict.partition("\n")
        doubtful = any(self.unconverged.values())
        opening = Verdict(finding, rest.splitlines(), "caution" if doubtful else "neutral")
        report = render("Cross-validation beside the baselines", opening, sections)
        if path is not None:
            write_text(path, report.html)
        return report

    def _table(self) -> pd.DataFrame:
        return self.scores[self._shown]

    def _caption(self) -> str:
        text = "Scores are means over the folds."
        return f"{text} Coverage is that of 90% intervals." if "coverage" in self._shown else text


def evaluate(
    estimators: Any,
    X: Any,
    y: Any,
    *,
    folds: int = 5,
    repeats: int = 2,
    groups: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
    scheduler: str | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progressbar: bool | None = None,
    sample_weight: Any = None,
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
    finals = [final_step(each) for each in candidates.values()]
    exposure, grouping = (
        next(
            (c for each in candidates.values() if (c := getattr(each, name, None)) is not None),
            None,
        )
        for name in ("exposure", "random_effects")
    )
    encoder = TableEncoder(exposure, grouping)
    encoded = encoder.fit_transform(X)  # only to find duplicates, and to refuse early
    X, left_out = _for_folds(X, encoder)
    y = _checked_target(y, len(encoded), family)
    if sample_weight is not None:
        counts = checked_weights(sample_weight, len(y))
        if (counts % 1).any() or counts.sum() > MAX_ROWS:
            raise ValueError(
                f"Cross-validation repeats each row, so it takes whole weights that add up to at "
                f"most {MAX_ROWS:,}. Round them, or leave them out."
            )
        rows = np.repeat(np.arange(len(y)), counts.astype(int))
        X, y, encoded = (take(part, rows) for part in (X, y, encoded))
        groups = None if groups is None else take(unmasked(groups), rows)
    extras, seed = encoder.extras(X), _as_seed(random_state)
    plan = comparison.make_folds(
        np.column_stack([encoded, *extras.values()]),
        y,
        folds=folds,
        repeats=repeats,
        stratify=family.labelled,
        groups=groups,
        random_state=seed,
    )
    baselines = family.baselines(finals, seed)
    baselines = {name: model for name, model in baselines.items() if model.role != "none"}
    if clash := sorted(candidates.keys() & baselines.keys()):
        raise ValueError(f"{clash[0]!r} is the name of a baseline. Give your estimator another.")

    data, labels, jobs = fingerprint(family.task, X, y, exposure, grouping), [], []
    for name, estimator in (candidates | baselines).items():
        model, model_files = prepare(estimator, seed)
        for number, (train, test) in enumerate(plan.splits):
            key = fingerprint(data, model, model_files, train, test)
            jobs.append(
                (
                    key,
                    Fold(family, model, X, y, train, test, model_files, aside=(exposure, grouping)),
                )
            )
            labels.append((name, number))
    results = run_jobs(
        run_fold,
        jobs,
        n_jobs=n_jobs,
        scheduler=scheduler,
        checkpoint=checkpoint,
        progressbar=progressbar,
    )

    index = pd.MultiIndex.from_tuples(labels, names=["model", "fold"])
    fold_scores = pd.DataFrame([result["scores"] for result in results], index=index)
    shown = family.shown(fold_scores.columns)
    metric = shown[0]
    # A fold without usable predictions must count against its model, and not drop out of a mean.
    fold_scores[metric] = fold_scores[metric].fillna(np.inf)
    metrics = fold_scores.drop(columns=_RUN_FIGURES, errors="ignore")
    scores = metrics.groupby("model", sort=False).mean().sort_values(metric, kind="stable")
    differences = comparison.paired_differences(
        metrics, list(candidates), list(metrics), test_to_train=plan.test_to_train
    )
    sentences = comparison.verdict(
        scores[metric],
        differences,
        candidates=list(candidates),
        linear=[name for name in baselines if baselines[name].role == "linear"],
        trivial=[name for name in baselines if baselines[name].role == "trivial"],
    )
    unconverged, cautions, notes = _convergence(fold_scores, list(candidates))
    return Evaluation(
        scores=scores,
        fold_scores=fold_scores,
        differences=differences,
        metric=metric,
        verdict="\n".join([*sentences, *cautions]),
        notes=[
            *left_out,
            *plan.notes,
            *_group_notes(extras.get("groups"), plan),
            *notes,
            *_warnings(labels, results),
        ],
        unconverged=unconverged,
        _shown=shown,
    )


def _by_name(estimators: Any) -> dict[str, Any]:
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


def _for_folds(X: Any, encoder: TableEncoder) -> tuple[Any, list[str]]:
    """The table in a form that any part of it is read as the whole was, and notes on that."""
    if hasattr(X, "to_pandas") and hasattr(X, "columns"):  # Polars and Arrow
        X = X.to_pandas()
    if not isinstance(X, pd.DataFrame):
        return _as_array(X), []
    # With gaps, row numbers could pass for a feature, and give away a target that is sorted.
    numbering = [name for name in encoder.id_columns_ if X[name].dtype.kind in "iuf"]
    X = X.drop(columns=numbering)
    # Of the levels 1, 2 and 3+, a fold may hold too few of the last to see that they are levels.
    for name, kind in zip(encoder.columns_, encoder.kinds_, strict=True):
        if kind == "category" and X[name].dtype.kind == "O":
            levels = cells.as_text([str(level) for level in X[name].unique()])
            if cells.look_like_values(levels).any():
                X[name] = X[name].astype("category")
    return X, [f"Row names, not features: {quote_some(numbering)}."] if numbering else []


def _as_array(X: Any) -> np.ndarray:
    array = np.asarray(X)
    # NumPy would turn the numbers of a mixed list into text.
    return array if array.dtype.kind in "biuf" else np.asarray(X, dtype=object)


def _checked_target(y: Any, rows: int, family: type[Family]) -> Any:
    if isinstance(y, pd.Categorical):  # an array would lose its order
        y = pd.Series(y)
    y = y if isinstance(y, pd.Series | pd.DataFrame) else np.asanyarray(y)
    if y.ndim == 2 and y.shape[1] == 1:
        y = y.iloc[:, 0] if isinstance(y, pd.DataFrame) else y[:, 0]
    if y.ndim not in (1, 2) or len(y) != rows:
        raise ValueError(
            f"y has shape {y.shape}. Give a target for each of the {rows:,} rows of X."
        )
    family.learn(y)
    return y


def _group_notes(codes: np.ndarray | None, plan: comparison.Folds) -> list[str]:
    """Whether random effects are scored on groups that training has seen, or on new ones."""
    if codes is None:
        return []
    known = np.concatenate([np.isin(codes[test], codes[train]) for train, test in plan.splits])
    if not known.any():
        return ["Random effects: the scores are for new groups, which training has not seen."]
    return [
        f"Random effects: the scores are for known groups, as {known.mean():.0%} of held-out rows "
        "belong to one. To score new groups, give the same column as groups (--group)."
    ]


def _as_seed(random_state: Any) -> int:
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


def _warnings(labels: list[tuple[str, int]], results: list[dict[str, Any]]) -> list[str]:
    """What each model warned of in the first fold where it did: the others repeat it."""
    first: dict[str, list[str]] = {}
    for (name, _), result in zip(labels, results, strict=True):
        if result["warnings"]:
            first.setdefault(name, result["warnings"])
    return [f"{name} warned: {text}" for name in first for text in dict.fromkeys(first[name])]
