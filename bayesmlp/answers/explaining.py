"""What the answers share: averages over variants of some rows, and labelled tables."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesmlp.families import Family
from bayesmlp.features.rows import WEIGHTS, Rows
from bayesmlp.fit.posterior import MEANS, Posterior, Quantity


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
