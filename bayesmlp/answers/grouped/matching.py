"""Recognise matched sets, in which the design has fixed each group's number of cases.

Random intercepts take that number for an outcome. They then find that the groups do not differ, so
the matching is ignored, and an odds ratio is pulled towards 1.
"""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd
import scipy  # whose `stats` is slow to import, and loads on first use

from bayesmlp.features.rows import WEIGHTS, Rows
from bayesmlp.fit.result import Fit
from bayesmlp.labels import quote

_NEARLY_ALL = 0.9  # of the groups, since a set may have lost a member
_BY_CHANCE = 1e-3
_SIMULATIONS = 100


def check_not_matched(fit: Fit) -> None:
    """Refuse an effect where the groups are matched sets."""
    if "matched" not in fit.found:
        fit.found["matched"] = _matched_groupings(fit)
    for name in fit.found["matched"]:
        raise ValueError(
            f"Nearly every group of {quote(name)} has the same number or share of cases, as "
            "matched sets have by design. Random effects would pull each effect towards none, and "
            "the risks are those of the design. Use conditional logistic regression, such as "
            "statsmodels' ConditionalLogit."
        )


def _matched_groupings(fit: Fit) -> list[Hashable]:
    """Those whose groups agree in their cases far more often than the fitted risks would allow."""
    rows = replace(fit.posterior.blueprint.rows, gaps=None)
    if "groups" not in rows.extras or (outcomes := _cases(fit, rows)) is None:
        return []
    cases, trials, risks = outcomes
    simulated = np.random.default_rng(0).binomial(trials, risks, (_SIMULATIONS, len(rows)))
    names, matched = fit.encoder.roles_.names["random_effects"], []
    for name, codes in zip(names, rows.extras["groups"].reshape(len(rows), -1).T, strict=True):
        totals = pd.DataFrame(np.column_stack([trials, cases, *simulated])).groupby(codes).sum()
        sizes, counts = totals.to_numpy()[:, :1], totals.to_numpy()[:, 1:]
        mixed = (counts > 0) & (counts < sizes)
        if _fixed(counts, mixed) or _fixed(counts / sizes, mixed):
            matched.append(name)
    return matched


def _cases(fit: Fit, rows: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """Each row's cases, its trials and its fitted risk, if the outcome has those."""
    copies = np.ones(len(rows), int)
    if fit.recipe.weight_kind == "frequency" and WEIGHTS in rows.extras:
        copies = np.ceil(rows.extras[WEIGHTS]).astype(int)
    if fit.posterior.family.levels == 2:
        return copies * rows.y, copies, fit.posterior.mean(rows)[:, 1]
    if "trials" not in rows.extras:
        return None
    trials = rows.extras["trials"].astype(int)
    return copies * rows.y, copies * trials, np.clip(fit.posterior.mean(rows) / trials, 0, 1)


def _fixed(values: np.ndarray, mixed: np.ndarray) -> bool:
    """`values` is (groups, tables): the observed table, and then simulated ones."""
    usual = pd.Series(values[:, 0]).mode().iloc[0]
    agree = (values == usual) & mixed
    observed, chance = agree[:, 0].sum(), agree[:, 1:].mean()
    tail = scipy.stats.binom.sf(observed - 1, len(values), chance)
    return observed >= _NEARLY_ALL * len(values) and tail < _BY_CHANCE
