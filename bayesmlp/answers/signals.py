"""Which columns fill the sparse prior's slots: their inclusion, and the sets that share one."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayesmlp.answers.explaining import described, labelled
from bayesmlp.answers.sets import credible_sets
from bayesmlp.features.rows import Rows
from bayesmlp.fit.posterior import LINEAR, MEANS, Posterior, Quantity, tail_probabilities
from bayesmlp.fit.result import Fit
from bayesmlp.models.sparse.prior import Sparse, inclusion

NOTHING = "no column stands out"
_ROWS, _DRAWS, _PRIOR_DRAWS = 128, 2000, 200
_LEAST_DRAWS = 20  # that hold a column, for its weight to be given


def _sparse(posterior: Posterior) -> Sparse:
    if (sparse := posterior.blueprint.sparse) is None:
        raise ValueError("signals() needs prior='sparse', which is the default on a wide table.")
    return sparse


def _held(posterior: Posterior, draws: np.ndarray) -> np.ndarray:
    """The input in each slot of each draw, or −1."""
    return _sparse(posterior).held(draws[:, posterior.places(["slots"])])


def _rows(posterior: Posterior) -> Rows:
    rows = posterior.blueprint.rows
    return replace(rows[np.random.default_rng(0).permutation(len(rows))[:_ROWS]], gaps=None)


def _parts(
    posterior: Posterior, draws: np.ndarray, units: np.ndarray, of: Quantity
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pair of a draw and a unit that it holds, and what the rows lose without that unit.

    `units` names what each slot of each draw holds, or is −1.
    """
    numbers, slots = np.nonzero(units >= 0)
    numbers, held = np.unique([numbers, units[numbers, slots]], axis=1)
    emptied, places = draws[numbers], posterior.places(["slots"])
    emptied[:, places] *= units[numbers] != held[:, None]
    values = posterior.whole_means(np.vstack([draws, emptied]), _rows(posterior), of)
    changes = values[numbers] - values[len(draws) :]
    return numbers, held, changes.reshape(len(held), values.shape[1], values[0, 0].size)


def importance(fit: Fit, prob: float) -> pd.DataFrame:
    """Each column's `inclusion`, and the RMS change in output when it is shuffled in its slot.

    The network's part is left out. It spreads over all columns by their variance, whatever y is.
    """
    posterior, owners, columns = (
        fit.posterior,
        np.append(fit.encoder.owners_, -1),
        fit.encoder.columns_,
    )

    def sizes(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        numbers, held, changes = _parts(posterior, draws, owners[_held(posterior, draws)], MEANS)
        squares = 2 * changes.var(axis=1)  # of the difference between two rows
        return numbers, held, np.sqrt(squares.mean(1, keepdims=True) if family.levels else squares)

    family, draws = posterior.family, np.concatenate(list(posterior.whole_draws(_DRAWS)))
    numbers, held, found = sizes(draws)
    summary = np.zeros((len(columns), found.shape[1], 3))
    for column in np.unique(held):
        own = np.zeros((len(draws), found.shape[1]))
        own[numbers[held == column]] = found[held == column]
        summary[column] = posterior.summary(own, prob)
    chances = np.bincount(owners[:-1], _sparse(posterior).column_chances(len(owners) - 1))
    in_prior = sizes(np.concatenate(list(posterior.prior_draws(_PRIOR_DRAWS, 0))))[2]
    prior = np.outer(chances / chances.sum(), in_prior.sum(axis=0) / _PRIOR_DRAWS)
    shares = inclusion(owners[_held(posterior, posterior.draws)], len(columns))
    frame = labelled(
        np.dstack([summary, prior, np.broadcast_to(shares[:, None], prior.shape)]),
        pd.Index(columns, name="column", tupleize_cols=False),
        None if family.levels else family.outputs,
        ["mean", "lower", "upper", "prior", "inclusion"],
    ).iloc[np.argsort(-shares, kind="stable")]
    if shares.max() > 0.5 or _sets(posterior, 0.9):
        return frame
    return described(frame, f"{NOTHING}, so this order means little")


def _sets(posterior: Posterior, prob: float) -> list[np.ndarray]:
    """The inputs of each signal."""
    blueprint, held = posterior.blueprint, _held(posterior, posterior.draws)
    chances = _sparse(posterior).column_chances(blueprint.rows.X.shape[1])
    return list(credible_sets(held, blueprint.rows.X, chances, prob))


def signals(fit: Fit, prob: float) -> pd.DataFrame:
    """By (signal, column): its `inclusion`, and its weight per unit in the draws that hold it."""
    posterior = fit.posterior
    tail_probabilities(prob)
    sets, draws = enumerate(_sets(posterior, prob), start=1), posterior.draws
    members = [(number, place) for number, own in sets for place in own]
    held, (what, outputs) = _held(posterior, draws), posterior.predictions.linear_scale
    values = np.full((len(members), len(outputs or [0]), 4), np.nan)
    if members:
        units = np.where(np.isin(held, [place for _, place in members]), held, -1)
        _, places, changes = _parts(posterior, draws, units, LINEAR)
        table = fit.scaler.inverse_transform(_rows(posterior).X)
    for row, (_, place) in zip(values, members, strict=True):
        x = table[:, place] - table[:, place].mean()
        weights = x @ changes[places == place] / (x @ x)
        row[:, 0] = len(weights) / len(draws)
        if len(weights) >= _LEAST_DRAWS:
            row[:, 1:] = posterior.summary(weights, prob)
    labels = fit.encoder.input_labels
    index = pd.MultiIndex.from_arrays(
        [[number for number, _ in members], [labels[place] for _, place in members]],
        names=["signal", "column"],
    )
    frame = labelled(values, index, outputs, ["inclusion", "mean", "lower", "upper"])
    # A signal may hold a column by one level or by its gaps, as "site: north" or "age: missing".
    owners = tuple(fit.encoder.columns_[fit.encoder.owners_[place]] for _, place in members)
    return described(frame, f"change in {what}, per unit" if members else NOTHING, columns=owners)
