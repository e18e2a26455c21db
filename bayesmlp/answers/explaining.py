"""Which columns matter, and how: importance and partial dependence."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from bayesmlp.families import Family
from bayesmlp.features.encoder import TableEncoder
from bayesmlp.features.rows import WEIGHTS, Rows
from bayesmlp.fit.posterior import MEANS, Posterior, Quantity
from bayesmlp.fit.result import Fit

_DRAWS, _ROWS = 200, 256
_SHUFFLED_UP_TO_COLUMNS = 100


def importance(posterior: Posterior, encoder: TableEncoder, prob: float) -> pd.DataFrame:
    """Each draw's RMS change in output when one column is shuffled, summarised."""
    measure = _measure(posterior, encoder.groups_)
    draws = np.concatenate([measure(batch) for batch in posterior.whole_draws(_DRAWS)])
    try:
        with np.errstate(all="ignore"):
            prior = np.concatenate([measure(b) for b in posterior.prior_draws(_DRAWS, 0)]).mean(0)
    except NotImplementedError:  # a flat prior has no draws
        prior = np.full(draws.shape[1:], np.nan)
    mean, family = draws.mean(axis=0), posterior.family
    frame = labelled(
        np.dstack([posterior.summary(draws, prob), prior]),
        pd.Index(encoder.columns_, name="column", tupleize_cols=False),
        None if family.levels else family.outputs,
        ["mean", "lower", "upper", "prior"],
    )
    # Several outputs, each in its own units, count alike in the order.
    shares = (mean / np.maximum(mean.max(axis=0), 1e-300)).sum(axis=1)
    return frame.iloc[np.argsort(-shares, kind="stable")]


def _measure(posterior: Posterior, groups: list[np.ndarray]) -> Callable[[np.ndarray], np.ndarray]:
    """A function from draws to their importances, (draws, columns, outputs)."""
    table, rng = posterior.blueprint.rows.X, np.random.default_rng(0)
    wide = len(groups) > _SHUFFLED_UP_TO_COLUMNS and posterior.blueprint.has_gradient
    affordable = max(20, min(4 * len(table), 500_000 // table.shape[1]))
    count = min(_ROWS, affordable) if wide else _ROWS
    # A small table is shuffled several times over, so that no one shuffle decides.
    chosen = np.resize(rng.permutation(len(table)), count)
    rows, shuffled = (
        replace(posterior.blueprint.rows[chosen], gaps=None),
        table[rng.permutation(chosen)],
    )
    X, pooled = rows.X, posterior.family.levels

    def rms(squares: np.ndarray) -> np.ndarray:
        return np.sqrt(squares.mean(axis=-1, keepdims=True) if pooled else squares)

    def by_shuffling(draws: np.ndarray) -> np.ndarray:
        before, squares = posterior.whole_means(draws, rows), []
        for group in groups:
            changed = X.copy()
            changed[:, group] = shuffled[:, group]
            change = posterior.whole_means(draws, replace(rows, X=changed)) - before
            squares.append((change**2).mean(axis=1).reshape(len(draws), -1))
        return rms(np.stack(squares, axis=1))

    if not wide:
        return by_shuffling

    # One of thousands of columns moves the output little, so its slope gives the change.
    full, moves, starts = posterior.blueprint.full, shuffled - X, [group[0] for group in groups]
    slopes = full.predictor.slopes(full.inputs[0], full.data(rows))

    def squared_changes(draw: np.ndarray) -> Iterator[np.ndarray]:
        units = posterior.predictions.stretch(posterior.whole_means(draw[None], rows)).reshape(
            count, -1
        )
        for slope, unit in zip(slopes(draw), units.T, strict=True):
            change = slope * moves
            if len(starts) < X.shape[1]:
                change = np.add.reduceat(change, starts, axis=1)
            yield unit**2 @ change**2 / count

    return lambda draws: np.array([rms(np.column_stack([*squared_changes(d)])) for d in draws])


def partial_dependence(
    fit: Fit, column: Hashable | list[Hashable], prob: float, smooth: bool = False
) -> pd.DataFrame:
    """The mean output over training rows as one column, or a pair, is set to each of its values.

    For a `smooth` curve along a number, `attrs` has the `observed` values and the `axis` to use.
    """
    posterior, encoder = fit.posterior, fit.encoder
    columns: list = [column]
    if isinstance(column, list | tuple) and column not in encoder.columns_:
        columns = list(column)
    if len(columns) not in (1, 2) or columns[1:] == columns[:1]:
        raise ValueError("Partial dependence takes one column, or a list of two different ones.")
    table = posterior.blueprint.rows[posterior.subsample]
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
    draws = average_means(posterior, variants, np.ones((1, len(rows))), 2 * _DRAWS)[:, :, 0]
    summary = posterior.summary(draws, prob)
    index = pd.MultiIndex.from_product([values for values, _ in grids], names=columns)
    index = index if columns[1:] else pd.Index(grids[0][0], name=columns[0])
    frame = labelled(summary, index, posterior.family.outputs, ["mean", "lower", "upper"])
    frame.attrs.update(grids[0][1])
    return frame


def grid(
    fit: Fit, column: Hashable, count: int = 20, smooth: bool = False
) -> tuple[np.ndarray, dict[str, object]]:
    """The values at which to draw a column, and the `attrs` of a `smooth` curve along them."""
    encoder, table = fit.encoder, fit.posterior.blueprint.rows[fit.posterior.subsample]
    kind, seen = encoder.kinds_[encoder.place(column)], fit.values(column, table)
    if smooth and kind == "number" and seen.nunique() > 4:
        values, axis = _fine_grid(seen.dropna().to_numpy())
        return values, {"observed": tuple(seen.dropna()), "axis": axis}
    known = seen.notna().to_numpy() | seen.isna().all()  # a filled cell is no value of the column
    return encoder.grid(column, fit.scaler.inverse_transform(table.X[known]), count)[0], {}


def _fine_grid(seen: np.ndarray, count: int = 32) -> tuple[np.ndarray, str]:
    """Even steps over the bulk of some values: in their log, if they are spread as doses are."""
    low, middle, high = np.quantile(seen, [0.01, 0.5, 0.99], method="nearest")
    low, high = (low, high) if low < high else (seen.min(), seen.max())
    least = seen[seen >= low][seen[seen >= low] > 0].min(initial=np.inf)
    if seen.min() < 0 or high < 30 * least or middle > high / 6:
        return np.linspace(low, high, count), "linear"
    if low > 0:
        return np.geomspace(low, high, count), "log"
    return np.r_[np.arange(4) / 4 * least, np.geomspace(least, high, count - 4)], "symlog"


def with_inputs(rows: Rows, places: np.ndarray, values: np.ndarray) -> Rows:
    """The rows with some inputs set alike. Their other gaps stay at their expected values."""
    X = rows.X.copy()
    X[:, places] = values
    return replace(rows, X=X, gaps=None)


def average_means(
    posterior: Posterior,
    variants: Sequence[Rows],
    subsets: np.ndarray,
    most: int,
    own_slopes: bool = False,
    of: Quantity = MEANS,
) -> np.ndarray:
    """The output for each variant of some rows, averaged over each of their `subsets`.

    `subsets` is (subsets, rows), and the result (draws, variants, subsets, ...). Groups have the
    population's slopes, unless they are to keep their `own_slopes`.
    """
    shares = subsets * row_shares(variants[0], of)
    shares = shares / shares.sum(axis=1, keepdims=True)
    return weighted_sums(posterior, variants, shares, most, own_slopes, of)


def row_shares(rows: Rows, of: Quantity) -> np.ndarray:
    """How much each row counts in an average: by its weight, and per trial by its trials."""
    shares = np.ones(len(rows)) * rows.extras.get(WEIGHTS, 1.0)
    shares = shares if of is MEANS else shares * rows.extras.get("trials", 1.0)
    return shares / shares.sum()


def weighted_sums(
    posterior: Posterior,
    variants: Sequence[Rows],
    shares: np.ndarray,
    most: int,
    own_slopes: bool = False,
    of: Quantity = MEANS,
) -> np.ndarray:
    """As `average_means`, for any matrix (sums, rows) of `shares`."""

    def average(draws: np.ndarray, rows: Rows) -> np.ndarray:
        total = np.zeros(())
        for start in range(0, len(rows), 2048):
            part = slice(start, start + 2048)
            means = posterior.whole_means(draws, rows[part], of)
            total = total + np.einsum("gr,sr...->sg...", shares[:, part], means, optimize=True)
        return total

    found = []
    for draws in posterior.whole_draws(most):
        draws = draws if own_slopes else posterior.without_random_slopes(draws)
        found.append(np.stack([average(draws, rows) for rows in variants], axis=1))
    return np.concatenate(found)


def telling_outputs(family: Family, values: np.ndarray) -> tuple[np.ndarray, list | None]:
    """Values with the outputs on their last axis, and those outputs. Of two classes, the second."""
    return (values[..., 1], None) if family.levels == 2 else (values, family.outputs)


def labelled(
    values: np.ndarray, index: pd.Index | None, outputs: list | None, parts: list[str]
) -> pd.DataFrame:
    """(rows[, outputs], parts) as a frame, whose columns have two levels if there are outputs."""
    columns = parts if outputs is None else pd.MultiIndex.from_product([outputs, parts])
    return pd.DataFrame(values.reshape(len(values), len(columns)), index=index, columns=columns)


class Described(pd.DataFrame):
    """As text, its title gets a line of its own. In the corner, it would crowd out the numbers."""

    @property
    def _constructor(self) -> type["Described"]:
        return Described

    def __repr__(self) -> str:
        *others, title = self.columns.names
        plain = repr(pd.DataFrame(self).rename_axis(columns=[*others, None]))
        return plain if title is None else f"{title}\n{plain}"


def described(table: pd.DataFrame, meaning: str, **attrs: object) -> pd.DataFrame:
    """The table, with what its numbers mean in `attrs` and as the title of its columns."""
    table = Described(table).rename_axis(columns=[*table.columns.names[:-1], meaning])
    table.attrs.update(meaning=meaning, **attrs)
    return table
