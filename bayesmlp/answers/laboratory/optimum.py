"""The setting with the best expected outcome, and where the true optimum may lie."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesmlp.answers.explaining import described
from bayesmlp.answers.laboratory.settings import Goal, Settings, utility
from bayesmlp.fit.posterior import tail_probabilities
from bayesmlp.labels import quote_some

_EVERY_ROW = 1000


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
    tails, best = tail_probabilities(prob), find_best(settings, goal)
    chosen, rivals = settings.table(best.point[None]), settings.table(best.draws)
    rows, at_limit, chances = [], [], {}
    for (name, factor), point in zip(settings.factors.items(), best.point, strict=True):
        value, ends = chosen[name].tolist()[0], [np.nan, np.nan]
        if settings.fit.encoder.kinds_[settings.fit.encoder.place(name)] == "category":
            chances[name] = rivals[name].value_counts(normalize=True).to_dict()
        else:
            lower, upper = np.quantile(rivals[name], tails, method="nearest").tolist()
            ends = [min(lower, value), max(upper, value)]
            at_limit += [name] if factor.axis and factor.at(np.round([point])) == value else []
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


def surface(settings: Settings, goal: Goal, shown: list | None, prob: float) -> dict:
    """For a plot along one or two numbers, with the other columns at their best."""
    numbers = [name for name, factor in settings.factors.items() if factor.axis]
    names = numbers[:2] if shown is None else shown
    if not 0 < len(set(names)) == len(names) <= 2 or not set(names) <= set(numbers):
        raise ValueError(f"The plot takes one or two of the numbers to choose: {numbers}.")
    best, places = find_best(settings, goal), list(map([*settings.factors].index, names))
    steps = np.meshgrid(*[np.linspace(0, 1, 50)] * len(names), indexing="ij")
    points = np.tile(best.point, (steps[0].size, 1))
    points[:, places] = np.column_stack([own.ravel() for own in steps])
    grid = settings.table(points)[names].drop_duplicates()
    summary = settings.fit.posterior.summary(settings.outcomes(points[grid.index]), prob)
    rows = settings.fit.posterior.blueprint.rows[settings.fit.posterior.subsample]
    return {
        "surface": pd.DataFrame(
            summary, pd.MultiIndex.from_frame(grid), ["mean", "lower", "upper"]
        ),
        "axes": [settings.factors[name].axis for name in names],
        "runs": pd.concat([settings.fit.values(name, rows) for name in names], axis=1),
        "best": settings.table(best.point[None]),
        "rivals": settings.table(best.draws),
        "label": settings.scale.meaning,
    }
