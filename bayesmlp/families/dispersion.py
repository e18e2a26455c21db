"""Signs that counts or successes vary more than their likelihood allows."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from bayesmlp.features.rows import Rows
    from bayesmlp.inference.predictive import Data, Predictor


def count_hints(predictor: Predictor, draws: np.ndarray, rows: Rows, data: Data) -> list[str]:
    found, name, seen = [], predictor.distribution, np.sum(rows.y == 0)
    if name in ("poisson", "negative_binomial"):
        zeros = np.sum(predictor.simulate(draws, data, 0) == 0, axis=1)
        more_zeros = seen > zeros.mean() + 2 * zeros.std() + 2
        means = _left_out_means(rows.y, predictor.mean(draws, data))
        more_spread = _overdispersed((rows.y - means) ** 2 / np.maximum(means, 0.1))
        if name == "poisson" and (_spread_without_zeros(rows) if more_zeros else more_spread):
            found.append(
                "The counts vary more than a Poisson's do, so the intervals will be too narrow: "
                "try likelihood='negative_binomial'."
            )
        elif more_zeros:
            found.append(
                f"There are {seen:,} zeros where the model expects {zeros.mean():,.0f}: try "
                f"likelihood='zero_inflated_{name}'."
            )
    most = rows.extras.get("exposure", np.zeros(1))
    if not (most % 1).any() and (rows.y <= most).all() and np.any(rows.y > most / 2):
        found.append(
            "No count exceeds its exposure. If that counts trials, try likelihood='binomial' "
            "with `trials`."
        )
    return found


def binomial_hints(predictor: Predictor, draws: np.ndarray, rows: Rows, data: Data) -> list[str]:
    means = predictor.mean(draws, data).mean(axis=0)
    variances = np.maximum(means * (1 - means / rows.extras["trials"]), 0.1)
    if predictor.distribution == "binomial" and _overdispersed((rows.y - means) ** 2 / variances):
        return [
            "The successes vary more than binomial ones do, so the intervals will be too narrow: "
            "leave out hidden_layer_sizes=(), or give `random_effects` the rows' groups."
        ]
    return []


def _overdispersed(squares: np.ndarray) -> bool:
    """Whether squared Pearson residuals are clearly larger than 1 on average."""
    return bool(squares.mean() > 1.3 + 3 / np.sqrt(len(squares)))


def _left_out_means(counts: np.ndarray, means: np.ndarray) -> np.ndarray:
    """From draws of Poisson means, by one Newton step. A flexible fit hides overdispersion."""
    mean, variance = means.mean(axis=0), np.log(means + 1e-300).var(axis=0)
    step = variance * (counts - mean) / (1 - np.minimum(variance * mean, 0.8))
    return mean * np.exp(-step.clip(-3, 3))


def _spread_without_zeros(rows: Rows) -> bool:
    """Whether the positive counts vary too much as well. A Poisson's root has a variance of ¼."""
    rows = rows[rows.y > 0]
    sizes = np.sqrt(rows.extras.get("exposure", np.ones(len(rows))))[:, None]
    design, roots = sizes * np.column_stack([np.ones(len(rows)), rows.X]), np.sqrt(rows.y)
    if (spare := len(rows) - design.shape[1]) < 5:
        return True
    errors = roots - design @ np.linalg.lstsq(design, roots)[0]
    return _overdispersed(4 * errors**2 * len(rows) / spare)
