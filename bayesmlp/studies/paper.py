"""The paper's experiments, over many splits: its Tables 1 and 2, and its Figures 5 and 6."""

from collections.abc import Mapping
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesmlp.evaluation.baselines import classification_baselines, regression_baselines
from bayesmlp.evaluation.datasets import load_dataset, split_rows
from bayesmlp.evaluation.plots import plot_residuals, plot_roc
from bayesmlp.evaluation.plots.canvas import new_panels
from bayesmlp.outputs import FIGURE, REPORT, FilePath, check_output, replacing, write_text
from bayesmlp.studies.folds import Fold, family_of, prepare, run_fold
from bayesmlp.studies.jobs import fingerprint, make_folder, run_jobs
from bayesmlp.studies.tasks import share_options, with_the_paper
from bayesmlp.tables.replacing import table_kind

# Monemi, Taheri and Amini (2025), section 8. Each figure comes from one split.
PUBLISHED = {
    "riboflavin": {
        "paper's BNN": {"mse": 1.21, "mae": 0.88},
        "paper's ANN": {"mse": 30.75, "mae": 4.80},
    },
    "lung_cancer": {
        "paper's BNN": {"accuracy": 0.85, "f_measure": 0.84, "f_beta": 0.86, "jaccard": 0.75},
        "paper's ANN": {"accuracy": 0.42, "f_measure": 0.38, "f_beta": 0.36, "jaccard": 0.27},
    },
}
_COLUMNS = ["dataset", "split", "model", "metric", "value"]
_TABLES = {
    "riboflavin": (
        "Table 1. Riboflavin, 56 training and 15 test rows",
        ["mse", "mae", "log_density", "coverage"],
        "Coverage is that of 90% intervals.",
    ),
    "lung_cancer": (
        "Table 2. Lung cancer, 25 training and 7 test rows",
        ["accuracy", "f_measure", "f_beta", "jaccard", "auc", "log_loss"],
        "The paper's mean accuracy over 10 runs is 0.71 for its BNN, and 0.30 for its ANN.",
    ),
}
# The paper's ANN errs as only an unscaled one does. The figures show the scaled one as well.
_FIGURED = {"bnn": "BNN", "network (unscaled)": "ANN, unscaled", "network (scaled)": "ANN, scaled"}


def run_paper(
    out: FilePath,
    *,
    splits: int | Mapping[str, int] = 10,
    n_jobs: int | None = None,
    scheduler: str | None = None,
    progressbar: bool | None = None,
    overwrite: bool = False,
    **estimator_options: Any,
) -> pd.DataFrame:
    """Fit the network and the baselines to both data sets, print the tables, and fill `out`.

    `splits` is a count, or a count for each data set to run. Split number s seeds every model
    with s. The folder gets results.csv, whose content is also returned, and from split 0 the
    two figures and a report for each data set. Finished fits stay in its subfolder `fits`, where
    a later run with more splits finds them.
    """
    counts = _split_counts(splits)
    data = {name: load_dataset(name) for name in counts}
    regressor, classifier = map(with_the_paper, share_options(estimator_options))
    options = {"riboflavin": regressor, "lung_cancer": classifier}
    folder = make_folder(out)
    check_output(folder / "results.csv", table_kind(_COLUMNS), overwrite)
    for name in data:
        check_output(folder / f"{name}.html", REPORT, overwrite)
        check_output(folder / _FIGURES[name][0], FIGURE, overwrite)

    labels, jobs = [], []
    for name, (X, y) in data.items():
        table = fingerprint(X, y)
        for split in range(counts[name]):
            train, test = split_rows(name, len(y), split)
            for label, estimator in _models(name, split, options[name]).items():
                model, model_files = prepare(estimator, split)
                key = fingerprint(table, model, model_files, train, test, split == 0)
                fold = Fold(family_of(model), model, X, y, train, test, model_files, split == 0)
                jobs.append((key, fold))
                labels.append((name, split, label))
    finished = run_jobs(
        run_fold,
        jobs,
        n_jobs=n_jobs,
        scheduler=scheduler,
        checkpoint=folder / "fits",
        progressbar=progressbar,
    )
    outcomes = dict(zip(labels, finished, strict=True))

    results = pd.DataFrame(
        [(*label, *score) for label, fit in outcomes.items() for score in fit["scores"].items()],
        columns=_COLUMNS,
    )
    with replacing(folder / "results.csv") as scratch:
        results.to_csv(scratch, index=False)
    written = ["results.csv"]
    for name, (_, y) in data.items():
        print(_table(name, results[results["dataset"] == name]), end="\n\n")
        y_test = y.iloc[split_rows(name, len(y), 0)[1]]
        fits = {title: outcomes[name, 0, label] for label, title in _FIGURED.items()}
        file, draw = _FIGURES[name]
        _save(draw(y_test, fits), folder / file)
        write_text(folder / f"{name}.html", outcomes[name, 0, "bnn"]["report"])
        written += [file, f"{name}.html"]
    print(f"Wrote {', '.join(written)} in {folder}")
    return results


def _split_counts(splits: int | Mapping[str, int]) -> dict[str, int]:
    counts = dict(splits) if isinstance(splits, Mapping) else dict.fromkeys(PUBLISHED, splits)
    if not counts or not counts.keys() <= PUBLISHED.keys():
        raise ValueError(f"The paper's data sets are {' and '.join(PUBLISHED)}, not {[*counts]}.")
    for count in counts.values():
        if not isinstance(count, Integral) or count < 1:
            raise ValueError(f"splits is {count!r}. Use a whole number, 1 or more.")
    return counts


def _models(name: str, split: int, options: dict[str, Any]) -> dict[str, Any]:
    from bayesmlp.estimators import BayesianMLPClassifier, BayesianMLPRegressor

    if name == "riboflavin":
        network = BayesianMLPRegressor(random_state=split, **options)
        return {"bnn": network, **regression_baselines(random_state=split)}
    return {
        "bnn": BayesianMLPClassifier(random_state=split, **options),
        **classification_baselines(random_state=split),
    }


def _table(name: str, results: pd.DataFrame) -> str:
    title, metrics, remark = _TABLES[name]
    values = results.pivot(index=["model", "split"], columns="metric", values="value")
    rows = {
        model: {metric: f"{value:.2f}" for metric, value in published.items()}
        for model, published in PUBLISHED[name].items()
    }
    for model in results["model"].unique():
        rows[model] = {metric: _mean_and_error(values.loc[model, metric]) for metric in metrics}
    table = pd.DataFrame(rows).T.reindex(columns=metrics).fillna("–")

    ours = values.loc["bnn"]
    if "converged" in ours:
        run = (
            f"bnn converged on {int(ours['converged'].sum())} of {len(ours)} splits: R-hat at most "
            f"{ours['max_rhat'].max():.3f}, ESS at least {np.floor(ours['min_ess'].min()):.0f}, "
            f"acceptance {ours['acceptance'].min():.2f} to {ours['acceptance'].max():.2f}."
        )
    else:
        run = "bnn is an approximation, so it has no convergence to judge."
    method = "one split" if len(ours) == 1 else f"means ± standard errors over {len(ours)} splits"
    heading = f"{title}. Ours: {method}. The paper's: one split."
    return "\n".join([heading, table.to_string(), remark, run])


def _mean_and_error(values: pd.Series) -> str:
    values = values.dropna()
    if len(values) > 1:
        return f"{values.mean():.3f} ± {values.sem():.3f}"
    return f"{values.mean():.3f}" if len(values) else "–"


def _figure_5(y: pd.Series, fits: dict[str, dict[str, Any]]) -> np.ndarray:
    axes = new_panels(2, size=(5.2, 3.8))
    ours, *ordinary = fits
    for ax, other in zip(axes, ordinary, strict=True):
        plot_residuals(y, {name: fits[name]["predictions"] for name in (ours, other)}, ax=ax)
        ax.set_xlabel("Test row")
    axes[0].figure.suptitle("Figure 5. Test residuals on riboflavin, split 0")
    return axes


def _figure_6(y: pd.Series, fits: dict[str, dict[str, Any]]) -> np.ndarray:
    axes = new_panels(len(fits), columns=len(fits), size=(3.8, 4.0))
    for ax, (name, fit) in zip(axes, fits.items(), strict=True):
        classes = [f"class {label}" for label in fit["classes"]]
        plot_roc([f"class {label}" for label in y], fit["predictions"], classes, ax=ax)
        ax.set_title(name, fontsize="medium")
    axes[0].figure.suptitle("Figure 6. ROC curves on the 7 test rows of lung cancer, split 0")
    return axes


_FIGURES = {"riboflavin": ("figure5.png", _figure_5), "lung_cancer": ("figure6.png", _figure_6)}


def _save(axes: np.ndarray, path: Path) -> None:
    with replacing(path) as scratch:
        axes[0].figure.savefig(scratch, dpi=150)
