"""The next runs: by noisy expected improvement, or by the variance that they would remove.

Both build a batch one run at a time, from joint draws (Letham and others, 2019; Cohn, 1996).
Where no run can improve on those before it, as when every setting has been run, the closest rivals
for the best are run again.
"""

import numpy as np
import pandas as pd
import scipy  # whose `spatial` loads on first use

from bayesmlp.answers.laboratory.outcome import is_probability
from bayesmlp.answers.laboratory.settings import Goal, Settings, utility

_MOST_RUNS, _TARGETS = 200, 256
_NEAREST = 0.02  # as a share of the ranges: nearer runs of a batch are as good as the same
_HOPELESS = 5.0  # the sds by which a setting trails the best, from which a repeat settles nothing


def suggest(settings: Settings, count: int, goal: Goal) -> pd.DataFrame:
    """The runs as rows of the user's table. A column that is averaged over is left missing."""
    if not isinstance(count, int | np.integer) or not 1 <= count <= _MOST_RUNS:
        raise ValueError(f"n={count!r} must be a whole number from 1 to {_MOST_RUNS}.")
    goal, points = settings.goal(goal), settings.spread()
    points = points[settings.table(points).drop_duplicates().index]
    if len(points) < count:
        raise ValueError(f"These limits allow only {len(points)} different runs, and n is {count}.")
    if isinstance(goal, str) and goal == "learn":
        table = settings.table(np.array(_most_informative(settings, points, count)))
        aim = "runs that remove the most doubt about"
    else:
        table = settings.table(_most_promising(settings, points, count, goal))
        aim = "runs that are likeliest to improve"
        if settings.were_run(table).all():
            aim = "repeats that best settle which setting is best for"
    encoder = settings.fit.encoder
    for name, value in settings.fixed.items():
        table[name] = value
    table = table.reindex(columns=[c for c in encoder.input_names_ if c not in encoder.id_columns_])
    table.attrs["meaning"] = f"{aim} {settings.scale.meaning}"
    return table


def _most_promising(settings: Settings, points: np.ndarray, count: int, goal: Goal) -> np.ndarray:
    """A run must beat the true, and not the measured, outcomes of the runs before it."""
    worth, draws, runs = utility(goal, ", 'learn'"), settings.outcomes(points), settings.runs()
    best_run = (
        worth(settings.outcomes(runs)).max(axis=1) if len(runs) else worth(draws).mean(axis=1)
    )
    best, unit = best_run, draws.std()
    chosen: list[np.ndarray] = []

    def leads(draws: np.ndarray) -> np.ndarray:
        """Over the best run so far, in sds of that difference."""
        differences = worth(draws) - best_run[:, None]
        return differences.mean(axis=0) / (differences.std(axis=0) + 1e-9 * unit)

    def improvement(points: np.ndarray, draws: np.ndarray) -> np.ndarray:
        expected = np.maximum(worth(draws) - best[:, None], 0).mean(axis=0) / unit
        # Among runs from which no draw gains, the one that trails the least comes first.
        score = expected + 1e-9 * np.arctan(leads(draws))
        if not chosen:
            return score
        apart = scipy.spatial.distance.cdist(points, chosen).min(axis=1)
        repeated = settings.table(np.vstack([*chosen, points])).duplicated()[len(chosen) :]
        return np.select([repeated, apart <= _NEAREST], [-np.inf, apart - 1], score)

    for _ in range(count):
        more, outcomes = settings.climb(points, draws, improvement)
        place = improvement(more, outcomes).argmax()
        best = np.maximum(best, worth(outcomes[:, place]))
        chosen.append(more[place])

    # A hopeless repeat gives its place to one more of the contenders, which are two at least.
    batch = np.array(chosen)
    useful = ~settings.were_run(settings.table(batch)) | (
        leads(settings.outcomes(batch)) > -_HOPELESS
    )
    useful[:2] = True
    return np.resize(batch[useful], batch.shape)


def _most_informative(settings: Settings, points: np.ndarray, count: int) -> list:
    """Each run lowers the outcome's variance the most, on average over the settings."""
    posterior, draws = settings.fit.posterior, settings.outcomes(points)
    rows = settings.rows(settings.table(points), most=1)[0]
    if is_probability(posterior.family):
        noise = np.mean(draws * (1 - draws), axis=0) / rows.extras.get("trials", 1)
    else:
        noise = posterior.uncertainty(rows)[:, 1]
    errors, chosen = (draws - draws.mean(axis=0)) / np.sqrt(len(draws)), list[int]()
    for _ in range(count):
        variances = np.sum(errors**2, axis=0) + 1e-300
        removed = np.sum((errors[:, :_TARGETS].T @ errors) ** 2, axis=0) / (variances + noise)
        removed[chosen] = -np.inf
        chosen.append(place := int(removed.argmax()))
        # The square-root form of the Kalman filter's update
        own, variance = errors[:, place], variances[place]
        gain = (1 - np.sqrt(noise[place] / (variance + noise[place]))) / variance
        errors = errors - gain * np.outer(own, own @ errors)
    return list(points[chosen])
