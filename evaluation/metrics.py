"""The metrics of the paper's section 5, and those that judge a predictive distribution."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesmlp.evaluation.arguments import check_order, unmasked
from bayesmlp.evaluation.censoring import covered, expected_errors, split_limits

__all__ = ["class_table", "classification_scores", "confusion_matrix", "regression_scores"]

# The paper does not state its β. Below 1 it favours precision, as its Table 2 suggests.
BETA = 0.5
# One confident mistake then costs 34.5 in log loss, and not infinity.
SMALLEST_PROBABILITY = 1e-15


def regression_scores(
    y: ArrayLike,
    mean: ArrayLike,
    *,
    interval: ArrayLike | None = None,
    log_density: ArrayLike | None = None,
    prob: float = 0.9,
) -> dict[str, float]:
    """`mse`, `rmse` and `mae`, and `coverage` and `log_density` if their inputs are given.

    `y` and `mean` are (n,) or (n, p), `interval` is (n, 2) or (n, p, 2), and `log_density` is
    the log predictive density of each row, (n,). Several outputs are pooled.

    A cell of y such as "<0.05" counts with the error that is expected beyond its limit, and with
    its chance of lying in an interval of probability `prob`.
    """
    check_order(y=y, mean=mean, interval=interval, log_density=log_density)
    if isinstance(y, pd.DataFrame) and isinstance(mean, pd.DataFrame) and set(y) == set(mean):
        y = y[mean.columns]
    values, sides = split_limits(y)
    truth, sides, predicted = _as_columns(values), _as_columns(sides), _as_columns(mean)
    if truth.shape != predicted.shape or truth.size == 0:
        raise ValueError(
            f"y has shape {np.shape(y)} and the predictions {np.shape(mean)}. "
            "Give one prediction for each value of y, and at least one."
        )
    errors = list(map(expected_errors, (truth - predicted).T, sides.T))
    mse = float(np.mean([own.squared for own in errors]))
    scores = {"mse": mse, "rmse": mse**0.5, "mae": float(np.mean([own.absolute for own in errors]))}
    if interval is not None:
        ends = np.asarray(interval, dtype=float)
        if ends.shape[-1] != 2 or len(ends) != len(truth) or ends.size != 2 * truth.size:
            raise ValueError(f"The intervals have shape {ends.shape}, not {(*np.shape(y), 2)}.")
        ends = ends.reshape(*truth.shape, 2)
        scores["coverage"] = float(np.mean(covered(truth, sides, ends, prob)))
    if log_density is not None:
        scores["log_density"] = float(np.mean(np.asarray(log_density, dtype=float)))
    return scores


def classification_scores(
    y: ArrayLike, proba: ArrayLike, classes: ArrayLike, *, beta: float = BETA
) -> dict[str, float]:
    """`accuracy`, `f_measure`, `f_beta`, `jaccard`, `auc`, `log_loss` and `log_density`.

    `proba` is (n, k), with its columns in the order of `classes`. The F scores are means over
    the classes that occur in `y` or are predicted. `auc` is the mean over the classes that have
    a ROC curve, and NaN if none has. A label outside `classes` counts as given probability 0.
    """
    codes, probabilities, _ = encode_labels(y, proba, classes)
    counts = _count_pairs(codes, probabilities)
    hits, actual, predicted = np.diag(counts), counts.sum(axis=1), counts.sum(axis=0)
    seen = actual + predicted > 0

    def f_score(b: float) -> float:
        # (1 + β²) A R / (β² A + R), with precision A = hits / predicted, recall R = hits / actual
        return float(np.mean((1 + b**2) * hits[seen] / (b**2 * actual[seen] + predicted[seen])))

    n, right = len(codes), hits.sum()
    areas = _areas_under_roc(codes, probabilities)
    given = np.maximum(probabilities[np.arange(n), codes], SMALLEST_PROBABILITY)
    log_density = float(np.mean(np.log(given)))
    return {
        "accuracy": float(right / n),
        "f_measure": f_score(1.0),
        "f_beta": f_score(beta),
        "jaccard": float(right / (2 * n - right)),
        "auc": float("nan") if np.isnan(areas).all() else float(np.nanmean(areas)),
        "log_loss": -log_density,
        "log_density": log_density,
    }


def confusion_matrix(y: ArrayLike, proba: ArrayLike, classes: ArrayLike) -> pd.DataFrame:
    """Counts of rows, by observed class (down) and most probable class (across)."""
    codes, probabilities, labels = encode_labels(y, proba, classes)
    return pd.DataFrame(
        _count_pairs(codes, probabilities),
        index=labels.rename("observed"),
        columns=labels.rename("predicted"),
    )


def class_table(y: ArrayLike, proba: ArrayLike, classes: ArrayLike) -> pd.DataFrame:
    """Each class against the rest: `rows`, `sensitivity`, `specificity`, `precision`, `auc`.

    A rate that has no rows to go on is NaN.
    """
    codes, probabilities, labels = encode_labels(y, proba, classes)
    counts = _count_pairs(codes, probabilities)
    hits, actual, predicted = np.diag(counts), counts.sum(axis=1), counts.sum(axis=0)
    with np.errstate(invalid="ignore"):
        columns = {
            "rows": actual,
            "sensitivity": hits / actual,
            "specificity": 1 - (predicted - hits) / (len(codes) - actual),
            "precision": hits / predicted,
            "auc": _areas_under_roc(codes, probabilities),
        }
    return pd.DataFrame(columns, index=labels.rename("class"))


def encode_labels(
    y: ArrayLike, proba: ArrayLike, classes: ArrayLike
) -> tuple[np.ndarray, np.ndarray, pd.Index]:
    """Each row's class number, the probabilities, and the labels that number their columns.

    Labels that `classes` lacks are appended, with probability 0.
    """
    check_order(y=y, proba=proba)
    observed = np.asarray(unmasked(y), dtype=object).ravel()
    if pd.isna(observed).any():
        raise ValueError(f"y is missing in row {pd.isna(observed).argmax()}. Leave such rows out.")
    known = list(np.asarray(classes, dtype=object))
    if isinstance(proba, pd.DataFrame) and set(proba) == set(known):
        proba = proba[known]
    probabilities = np.asarray(proba, dtype=float)
    if probabilities.shape != (len(observed), len(known)) or len(observed) == 0:
        raise ValueError(
            f"The probabilities have shape {probabilities.shape}, but there are {len(observed)} "
            f"rows and {len(known)} classes. Give one for each row and class, and at least one row."
        )
    number = {label: code for code, label in enumerate(known)}
    codes = np.array([number.setdefault(label, len(number)) for label in observed])
    padded = np.pad(probabilities, [(0, 0), (0, len(number) - len(known))])
    return codes, padded, pd.Index(list(number))


def _as_columns(values: ArrayLike) -> np.ndarray:
    array = np.asarray(unmasked(values), dtype=float)
    return array[:, None] if array.ndim == 1 else array


def _count_pairs(codes: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    k = probabilities.shape[1]
    return np.bincount(codes * k + probabilities.argmax(axis=1), minlength=k * k).reshape(k, k)


def area_under_roc(outcome: np.ndarray, risk: np.ndarray, weights: np.ndarray | float = 1) -> float:
    """Mann and Whitney's share of the pairs that are in order, with ties as a half; or NaN."""
    ranks = np.unique(risk, return_inverse=True)[1]
    cases, others = (np.bincount(ranks, weights * kind) for kind in (outcome, 1 - outcome))
    pairs = cases.sum() * others.sum()
    return cases @ (others.cumsum() - others / 2) / pairs if pairs else np.nan


def _areas_under_roc(codes: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    return np.array([area_under_roc(codes == code, p) for code, p in enumerate(probabilities.T)])
