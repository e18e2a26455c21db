"""Accuracy and calibration on held-out rows. Finished fits are kept, so a run resumes."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from bayesmlp import BayesianMLPClassifier, BayesianMLPRegressor
from bayesmlp.evaluation.baselines import regression_baselines
from bayesmlp.evaluation.datasets import load_dataset, split_rows
from bayesmlp.studies.folds import Fold, family_of, prepare, run_fold
from bayesmlp.studies.jobs import fingerprint, run_jobs
from bayesmlp.studies.paper import run_paper
from benchmarks import planted
from benchmarks.generated import TABLES, TEST_ROWS

OUT = Path("out/accuracy")
UCI_SPLITS = {"yacht": 20, "energy": 20, "concrete": 20, "wine-red": 20, "power": 5}
LINEAR = {
    name: model
    for name, model in regression_baselines().items()
    if name.startswith(("ridge", "lasso"))
}


def splits(name: str, count: int, validate: bool) -> Iterator[tuple]:
    """The standard splits; or, to choose settings, sevenths of split 0's training rows."""
    X, y = (part.to_numpy() for part in load_dataset(name))
    for number in range(count):
        train, test = split_rows(name, len(y), 0 if validate else number)
        if validate:
            held = np.random.default_rng(number // 7).permutation(len(train)) % 7 == number % 7
            train, test = train[~held], train[held]
        yield name, number, X, y, train, test


def compare(tables: list[tuple], models: dict, metrics: list[str]) -> pd.DataFrame:
    """Print means and standard errors over the splits, and return each split's scores."""
    labels, jobs = [], []
    for name, number, X, y, train, test in tables:
        for label, estimator in models.items():
            model = prepare(estimator, number)[0]
            jobs.append(
                (
                    fingerprint(X, y, model, train),
                    Fold(family_of(model), model, X, y, train, test, {}),
                )
            )
            labels.append((name, label, number))
    done = run_jobs(run_fold, jobs, n_jobs=-1, checkpoint=OUT / "fits")
    index = pd.MultiIndex.from_tuples(labels, names=["table", "model", "split"])
    scores = pd.DataFrame([fit["scores"] for fit in done], index=index)
    groups = scores[metrics].groupby(["table", "model"], sort=False)
    print(groups.agg(["mean", "sem"]).round(4).to_string(), flush=True)
    return scores


def ratios(scores: pd.DataFrame, to: str) -> None:
    """Mean MSE over that of the best model whose name matches `to`."""
    mse = scores["mse"].groupby(["table", "model"], sort=False).mean().unstack()
    print(mse.div(mse.filter(regex=to).min(axis=1), axis=0).round(3).T.to_string(), flush=True)


def uci(arguments: argparse.Namespace) -> None:
    tables = [
        table
        for name, count in UCI_SPLITS.items()
        if name in arguments.tables
        for table in splits(name, min(count, arguments.splits), arguments.validate)
    ]
    compare(
        tables,
        {"defaults": BayesianMLPRegressor()},
        ["rmse", "log_density", "coverage", "converged"],
    )


def wide(arguments: argparse.Namespace) -> None:
    tables = [
        t
        for name in ("riboflavin", "eye")
        for t in splits(name, arguments.splits, arguments.validate)
    ]
    models = {
        "defaults": BayesianMLPRegressor(),
        "the paper's": BayesianMLPRegressor(prior="normal"),
    }
    ratios(compare(tables, models | LINEAR, ["mse", "coverage", "converged"]), to="ridge|lasso")


def lung(arguments: argparse.Namespace) -> None:
    """Three classes in 32 rows of 56 columns."""
    tables = list(splits("lung_cancer", arguments.splits, arguments.validate))
    models = {
        "defaults": BayesianMLPClassifier(),
        "the paper's": BayesianMLPClassifier(prior="normal"),
    }
    compare(tables, models, ["log_loss", "accuracy", "converged"])


def genes(arguments: argparse.Namespace) -> None:
    planted.run(arguments.studies, arguments.repeats, OUT / "genes")


def generated(arguments: argparse.Namespace) -> None:
    tables = []
    for name, make in TABLES.items():
        for seed in range(min(3, arguments.splits)):
            X, y = make(seed + 100 * arguments.validate)
            tables.append((name, seed, X, y, *np.split(np.arange(len(y)), [len(y) - TEST_ROWS])))
    ridges = {name: model for name, model in LINEAR.items() if "ridge" in name}
    models = {"defaults": BayesianMLPRegressor()} | ridges
    ratios(compare(tables, models, ["mse", "coverage", "converged"]), to="ridge")


def paper(arguments: argparse.Namespace) -> None:
    run_paper("out/paper", splits={"riboflavin": 20, "lung_cancer": 50}, n_jobs=-1)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (paper, uci, wide, lung, genes, generated)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=parts, help="default: all")
    parser.add_argument("--splits", type=int, default=20, help="at most so many of each table")
    parser.add_argument("--tables", nargs="+", choices=UCI_SPLITS, default=list(UCI_SPLITS))
    parser.add_argument("--validate", action="store_true", help="touch no test rows")
    parser.add_argument("--repeats", type=int, default=100, help="of each study of planted genes")
    parser.add_argument("--studies", nargs="+", choices=planted.STUDIES, default=[*planted.STUDIES])
    chosen = parser.parse_args()
    for part in chosen.parts or parts:
        parts[part](chosen)
