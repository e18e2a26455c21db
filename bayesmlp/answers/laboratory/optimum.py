"""The setting with the best expected outcome, and where the true optimum may lie."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesmlp.answers.explaining import described
from bayesmlp.answers.laboratory.settings import Goal, Settings, utility
from bayesmlp.fit.posterior import tail_probabilities
from bayesmlp.labels import quote_some

_EVERY_ROW = 1000
_LEAST_SHOWN = 0.05  # the share of a plot's grid that must be allowed


class Best(NamedTuple):
    """The `point` that is best on average, and the one that is best in each of the `draws`."""

    point: np.ndarray
    draws: np.ndarray


def find_best(settings: Settings, goal: Goal) -> Best:
    worth, points = utility(goal), settings.spread()

    def expected(_: np.ndarray, draws: np.ndarray) -> np.ndarray:
        return worth(draws).mean(axis=0)

    points, draws = settings.climb(points, settings.outcomes(points), expected)
    return Best(points[expected(points, draws).argmax()], points[worth(draws).argmax(axis=1)])


def optimum(settings: Settings, goal: Goal, prob: float) -> pd.DataFrame:
    """`value`, `lower` and `upper` by column. A category has each level's probability instead."""
    tails, goal = tail_probabilities(prob), settings.goal(goal)
    best = find_best(settings, goal)
    chosen, rivals = settings.table(best.point[None]), settings.table(best.draws)
    rows, at_limit, chances = [], [], {}
    for name, factor in settings.factors.items():
        value, ends = chosen[name].tolist()[0], [np.nan, np.nan]
        if factor.is_category:
            chances[name] = rivals[name].value_counts(normalize=True).to_dict()
        else:
            lower, upper = np.quantile(rivals[name], tails, method="nearest").tolist()
            ends = [min(lower, value), max(upper, value)]
            at_limit += [name] if factor.axis and _is_at_limit(settings, chosen, name) else []
        rows.append([value, *ends])

    draws = settings.outcomes(best.point[None], _EVERY_ROW)[:, 0]
    mean, lower, upper = settings.fit.posterior.summary(draws, prob).tolist()
    what = settings.scale.meaning
    wanted = {"max": "highest", "min": "lowest"}.get(str(goal), f"nearest to {goal}")
    sentences = [
        f"There {what} is {mean:.4g} ({100 * prob:g}% interval {lower:.4g} to {upper:.4g})."
    ]
    if at_limit:
        sentences.append(f"It lies on a limit of {quote_some(at_limit)}, so beyond may be better.")
    if tied := settings.constraints.tied:
        sentences.append(
            f"It keeps the linear relations of {quote_some(tied)} in the training rows."
        )
    for name, own in chances.items():
        level = chosen[name].tolist()[0]
        sentences.append(f"{name} = {level} is best with probability {own.get(level, 0):.0%}.")
    index = pd.Index(list(settings.factors), name="column", tupleize_cols=False)
    return described(
        pd.DataFrame(rows, index, ["value", "lower", "upper"]),
        f"setting at which {what} is {wanted}" + ", which lies on a limit" * bool(at_limit),
        basis=" ".join(sentences),
        outcome={"mean": mean, "lower": lower, "upper": upper},
        at_limit=at_limit,
        prob_best=chances,
    )


def _is_at_limit(settings: Settings, chosen: pd.DataFrame, name: Hashable) -> bool:
    """Nothing lies beyond a share that is none or all of its mixture."""
    value, mixture = chosen[name].item(), settings.fit.region.mixture(name)
    if mixture and value in (0, mixture[1]):
        return False
    return value in np.ravel(settings.constraints.ends(chosen, name))


def surface(settings: Settings, goal: Goal, shown: list | None, prob: float) -> dict:
    """For a plot along one or two numbers, with the other columns at their best.

    Columns that are tied to those numbers give way. A setting that is not allowed has NaN.
    """
    goal = (settings.usual_goal or "min") if goal == "learn" else settings.goal(goal)
    numbers = [name for name, factor in settings.factors.items() if factor.axis]
    names = numbers[:2] if shown is None else shown
    if not 0 < len(set(names)) == len(names) <= 2 or not set(names) <= set(numbers):
        raise ValueError(f"The plot takes one or two of the numbers to choose: {numbers}.")
    best, places = find_best(settings, goal), list(map([*settings.factors].index, names))
    steps = np.meshgrid(*[np.linspace(0, 1, 50)] * len(names), indexing="ij")
    points = np.tile(best.point, (steps[0].size, 1))
    points[:, places] = np.column_stack([own.ravel() for own in steps])
    table, allowed = settings.constrained(points, held=names)
    if allowed.mean() < _LEAST_SHOWN and names[1:] and shown is None:
        return surface(settings, goal, names[:1], prob)
    if allowed.mean() < _LEAST_SHOWN:
        raise ValueError(
            f"The training rows leave {quote_some(names)} no room to vary freely. Plot along one "
            "column, or along another."
        )
    grid = table[names].drop_duplicates()
    summary = settings.fit.posterior.summary(settings.outcomes_at(table.loc[grid.index]), prob)
    summary[~allowed[grid.index]] = np.nan
    moving = [name for name in table if table[name][allowed].nunique() > 1]
    rows = settings.fit.posterior.blueprint.rows[settings.fit.posterior.subsample]
    return {
        "surface": pd.DataFrame(
            summary, pd.MultiIndex.from_frame(grid), ["mean", "lower", "upper"]
        ),
        "axes": [settings.factors[name].axis for name in names],
        "runs": pd.concat([settings.fit.values(name, rows) for name in names], axis=1),
        "best": settings.table(best.point[None]),
        "rivals": settings.table(best.draws),
        "giving_way": [name for name in moving if name not in names],
        "label": settings.scale.meaning,
    }
