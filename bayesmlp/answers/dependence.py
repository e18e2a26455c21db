"""Partial dependence: the average prediction as a column, or a pair, takes each of its values."""

from collections.abc import Hashable
from dataclasses import replace
from itertools import compress, product

import numpy as np
import pandas as pd

from bayesmlp.answers.effects import Effects, usual_values
from bayesmlp.answers.explaining import average_means, labelled, with_inputs
from bayesmlp.answers.laboratory.mixtures import exceeds_the_sum, giving_way
from bayesmlp.evaluation.censoring import split_limits
from bayesmlp.fit.posterior import Posterior
from bayesmlp.fit.result import Fit

_DRAWS, _MOST_DATES = 400, 250


def partial_dependence(
    effects: Effects, column: Hashable | list[Hashable], prob: float, smooth: bool = False
) -> pd.DataFrame:
    """The mean output over training rows as one column, or a pair, is set to each of its values.

    For a `smooth` curve along a number, `attrs` has the `observed` values and the `axis` to use,
    and for a single number as the outcome their `residuals`.
    """
    fit, posterior, encoder = effects.fit, effects.fit.posterior, effects.fit.encoder
    encoder.check_has_features()
    columns: list = [column]
    if isinstance(column, list | tuple) and column not in encoder.columns_:
        columns = list(column)
    if len(columns) not in (1, 2) or columns[1:] == columns[:1]:
        raise ValueError("Partial dependence takes one column, or a list of two different ones.")
    table = posterior.blueprint.rows[posterior.subsample]
    for name in columns:
        encoder.place(name)
        usual_values(fit.values(name, posterior.blueprint.rows))  # which refuses a constant
    grids = [grid(fit, name, *((12, False) if columns[1:] else (20, smooth))) for name in columns]
    groups, settings = zip(
        *(
            fit.setting(name, encoder.setting(name, pd.Series(values)))
            for name, (values, _) in zip(columns, grids, strict=True)
        ),
        strict=True,
    )
    count = min(256 // len(columns), max(10, 300_000 // table.X.shape[1]))
    rows = table[np.random.default_rng(0).permutation(len(table))[:count]]
    points = [np.concatenate(point) for point in product(*settings)]
    variants = [with_inputs(rows, np.concatenate(groups), point) for point in points]
    is_possible = np.array([not exceeds_the_sum(fit, columns, own) for own in variants])
    variants = list(compress(variants, is_possible))
    for name in columns:
        variants = giving_way(fit, name, variants, held=columns)[0]
    marks, subsets = (
        np.ones((1, len(posterior.blueprint.rows)), bool),
        np.ones((1, len(rows)), bool),
    )
    effects = effects._replace(together=effects.together or columns)
    posterior, variants = effects.answering(columns[0], marks, variants, rows, subsets)
    draws = average_means(posterior, variants, subsets, _DRAWS)[:, :, 0]
    summary = np.full((len(points), *draws.shape[2:], 3), np.nan)
    summary[is_possible] = posterior.summary(draws, prob)
    index = pd.MultiIndex.from_product([values for values, _ in grids], names=columns)
    index = index if columns[1:] else pd.Index(grids[0][0], name=columns[0])
    frame = labelled(summary, index, posterior.family.outputs, ["mean", "lower", "upper"])
    frame.attrs.update(grids[0][1])
    if "observed" in frame.attrs:
        frame.attrs["residuals"] = residuals(posterior, fit.values(columns[0], table))
    return frame


def residuals(posterior: Posterior, seen: pd.Series) -> tuple | None:
    """Those of the subsample's rows that have a value, if the outcome is a single number."""
    family, rows = posterior.family, posterior.blueprint.rows[posterior.subsample]
    if not family.takes_warp or family.outputs:
        return None
    if split_limits(family.observed(rows))[1].any():  # a censored row has no residual
        return None
    errors = family.decode(rows.y) - posterior.mean(replace(rows, gaps=None))
    return tuple(errors[seen.notna().to_numpy()])


def grid(
    fit: Fit, column: Hashable, count: int = 20, smooth: bool = False
) -> tuple[np.ndarray, dict[str, object]]:
    """The values at which to draw a column, and the `attrs` of a `smooth` curve along them."""
    encoder, table = fit.encoder, fit.posterior.blueprint.rows[fit.posterior.subsample]
    kind, seen = encoder.kinds_[encoder.place(column)], fit.values(column, table)
    if smooth and kind == "number" and seen.nunique() > 4:
        values, axis = _fine_grid(seen.dropna().to_numpy())
        return values, {"observed": tuple(seen.dropna()), "axis": axis}
    if kind == "date" and smooth:  # a coarse grid would alias its seasons
        count = _MOST_DATES
    known = seen.notna().to_numpy() | seen.isna().all()  # a filled cell is no value of the column
    return encoder.grid(column, fit.scaler.inverse_transform(table.X[known]), count)[0], {}


def _fine_grid(seen: np.ndarray, count: int = 32) -> tuple[np.ndarray, str]:
    """Steps over the bulk of some values."""
    low, high = np.quantile(seen, [0.01, 0.99], method="nearest")
    return spaced(seen, *((low, high) if low < high else (seen.min(), seen.max())), count)


def spaced(seen: np.ndarray, low: float, high: float, count: int) -> tuple[np.ndarray, str]:
    """Even steps, and their axis: in the log, if the values `seen` are spread as doses are."""
    least = seen[(seen >= low) & (seen > 0)].min(initial=np.inf)
    if min(seen.min(), low) < 0 or high < 30 * least or np.median(seen) > high / 6:
        return np.linspace(low, high, count), "linear"
    if low > 0:
        return np.geomspace(low, high, count), "log"
    first = np.linspace(0, least, count // 8, endpoint=False)
    return np.r_[first, np.geomspace(least, high, count - len(first))], "symlog"
