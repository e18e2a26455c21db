"""Numeric outcomes."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from bayesmlp.families.base import Family, present, target_names
from bayesmlp.features.outliers import warn_of_wild_cells
from bayesmlp.features.warps import Warp
from bayesmlp.labels import quote, refuse

LOG_HINT = (
    "The target is positive, but some intervals reach below zero: "
    "try target_transform='log' (--log-target)."
)
_TIME = re.compile(r"time|surv|days|weeks|months|years|duration|follow", re.IGNORECASE)
_EVENT = re.compile(r"^(status|fustat|dead|died|death)$|event|cens", re.IGNORECASE)
_PLAINER = 3.0  # the log density that a warp must gain
_NOISE_HINT = (
    "The targets share one noise level, as in the paper, but some are far noisier than others, so "
    "their intervals will be too narrow: try likelihood='heteroscedastic', or fit them apart."
)


def numbers(y: Any) -> np.ndarray:
    from sklearn.utils import check_array

    values = present(y)
    if values.dtype.kind in "mM" or pd.api.types.infer_dtype(values.ravel()[:99]).startswith(
        ("date", "time", "period")
    ):
        raise ValueError(
            "The target holds dates or durations. Convert it to a number in a unit of your "
            "choice, as y / pandas.Timedelta(days=1) does for durations."
        )
    try:
        values = values if values.dtype.kind == "c" else values.astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"The target must be numbers ({error}). For classes, use BayesianMLPClassifier."
        ) from None
    if values.dtype.kind == "f":
        refuse(y, np.isinf(values), "The target is infinite", "Replace infinity with a number")
    return check_array(values, ensure_2d=False, order="C", input_name="y")


@dataclass(frozen=True)
class Regression(Family):
    """Numeric targets. The model sees (y − center) / scale, or that of log y or `warp`(y)."""

    center: np.ndarray
    scale: np.ndarray
    log: bool
    positive: bool
    warp: Warp | None = None

    task = "regression"
    settings: ClassVar[dict[str, Any]] = {"noise_prior": "auto"}

    @classmethod
    def learn(cls, y: Any, transform: str | None = None, standardize: bool = True) -> Self:
        if transform not in (None, "log"):
            raise ValueError(f"target_transform={transform!r} is unknown. Use None or 'log'.")
        values = numbers(y)
        positive = bool((values > 0).all())
        if transform and not positive:
            raise ValueError(
                f"target_transform='log' needs a positive target, and its least value is "
                f"{values.min():g}. Shift it, or leave the transform out."
            )
        values = np.log(values) if transform else values
        center, scale = np.zeros(values.shape[1:]), np.ones(values.shape[1:])
        if standardize:
            constant = np.ptp(values, axis=0) == 0
            center = np.where(constant, values[0], values.mean(axis=0))
            # A constant comes back as itself, to within rounding, whatever the draws.
            scale = np.where(constant, 1e-13 * np.where(center, abs(center), 1), values.std(axis=0))
        return cls(target_names(y, center.size), center, scale, bool(transform), positive)

    def adapt(self, y: Any, tables: list[np.ndarray]) -> tuple[Self, int, list[str]]:
        """Take the warp and the table under which a pilot gives y the highest density.

        A warp must not raise the pilot's squared error by more than a tenth.
        """
        from bayesmlp.models.defaults.pilot import Pilot

        values = self.read(y)
        if values[0].size > 1 or not np.ptp(values):
            return self, 0, []
        values, options, found = values.ravel(), [self], []
        for warp in [] if self.log else Warp.candidates(values):
            center, scale = (np.full_like(self.center, f(warp(values))) for f in (np.mean, np.std))
            options.append(replace(self, center=center, scale=scale, warp=warp))
        for number, pilot in enumerate(map(Pilot, tables) if options[1:] or tables[1:] else []):
            seen = values[pilot.rows]
            for option in options:
                z, jacobian = option.encode(seen)
                errors = pilot.residuals(z.ravel())[1]
                draws = z.ravel() - errors + errors.std() * np.array([[-1], [1]])
                miss = np.mean((option.decode(draws).mean(axis=0) - seen) ** 2)
                density = jacobian.sum() - len(z) * np.log(errors.std() + 1e-12)
                found.append((density - _PLAINER * bool(option.warp), miss, option, number))
        if not found:
            return self, 0, []
        plain = min(miss for _, miss, option, _ in found if not option.warp)
        *_, best, number = max((f for f in found if f[1] <= 1.1 * plain), key=lambda f: f[0])
        name = best.warp and best.warp.name
        return (
            best,
            number,
            [f"The model sees the target's {name}, which fits better."] * bool(name),
        )

    def read(self, y: Any) -> np.ndarray:
        """The user's targets as an array of the training shape."""
        y = y.to_pandas() if hasattr(y, "to_pandas") and hasattr(y, "columns") else y
        if isinstance(y, pd.DataFrame) and set(self.names) <= set(y.columns):
            y = y[self.names]
        values = numbers(y)
        if values[0].size != self.center.size:
            raise ValueError(f"y has {values[0].size} columns, and the model {self.center.size}.")
        return values.reshape(-1, *self.center.shape)

    def encode(self, y: Any) -> tuple[np.ndarray, np.ndarray]:
        values = self.read(y)
        jacobian = np.broadcast_to(-np.log(self.scale), values.shape)
        if self.log:
            possible, values = values > 0, np.log(np.where(values > 0, values, 1))
            jacobian = np.where(possible, jacobian - values, -np.inf)
        if self.warp:
            values, jacobian = self.warp(values), jacobian + np.log(self.warp.slope(values))
        return (values - self.center) / self.scale, jacobian.reshape(len(values), -1).sum(axis=1)

    def decode(self, values: Any, library: Any = np) -> Any:
        """With PyTensor as the `library`, this gives a graph."""
        if not (self.log or self.warp or self.center.any() or (self.scale != 1).any()):
            return values  # counts stay integers
        values = values * self.scale + self.center
        with np.errstate(over="ignore"):
            if self.warp:  # of a target that is never negative, but its tangent goes below zero
                return library.maximum(self.warp.inverse(values, library), 0)
            return library.exp(values) if self.log else values

    def doubts(self, y: Any, columns: list) -> list[str]:
        values, names = self.read(y).reshape(len(self.read(y)), -1), [*self.names, *columns]
        warn_of_wild_cells(
            values, self.names, y.index if hasattr(y, "iloc") else range(len(values))
        )
        first = values[:, 0]
        events = [name for name in names[1:] if _EVENT.search(str(name))]
        if first.min() >= 0 and events and _TIME.search(str(names[0])):
            return [
                f"{quote(names[0])} looks like a time, censored where {quote(events[0])} says so. "
                "A regression takes every time for an event: see BayesianMLPSurvival (--event)."
            ]
        whole = values.shape[1] == 1 and not (first % 1).any() and len(np.unique(first)) > 2
        if whole and 0 <= first.min() <= 1 and np.median(first) < first.max() / 2:
            return ["The target looks like counts: try likelihood='negative_binomial'."]
        return []

    @property
    def outputs(self) -> list | None:
        return self.names if self.center.ndim else None

    def meaning(self, standardized: bool) -> str:
        name = self.warp.name if self.warp else "log" * self.log
        seen = f"the {name} of the target" if name else "the target"
        return f", where y is {seen}{', standardised' * standardized}" * (self.log or standardized)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        arrays = {name: np.array(state[name]) for name in ("center", "scale")}
        warp = Warp(*state["warp"]) if state.get("warp") else None
        return super().from_state(state | arrays | {"warp": warp})

    def means(self, predictor: Any, draws: np.ndarray, data: Mapping) -> np.ndarray:
        if not (self.log or self.warp):
            return self.decode(predictor.mean(draws, data))
        return predictor.expected(draws, data, self.decode, light_tails=True)

    def uncertainty(self, predictor: Any, draws: np.ndarray, data: Mapping) -> tuple:
        means = self.means(predictor, draws, data)
        weights, values = predictor.nodes(draws, data, light_tails=bool(self.log or self.warp))
        squares = (self.decode(values) - means[:, None]) ** 2
        return np.tensordot(weights, squares.mean(axis=0), 1), means.var(axis=0)

    def stretch(self, means: np.ndarray) -> np.ndarray:
        if self.warp:
            return self.scale / self.warp.slope(means)
        return self.scale * (means if self.log else np.ones_like(means))

    def hints(self, posterior: Any) -> list[str]:
        rows, hints = posterior.blueprint.rows, []
        if rows.y[0].size > 1 and posterior.noise.shared:
            some = rows[posterior.subsample[:200]]
            means = posterior.predictor.mean(posterior.draws[::10], posterior.blueprint.data(some))
            noise = (some.y - means.mean(axis=0)).std(axis=0)
            hints += [_NOISE_HINT] if noise.max() > 1.5 * noise.min() else []
        if self.positive and not (self.log or self.warp):
            lowest = np.argsort(rows.y.reshape(len(rows), -1).min(axis=1))[:50]
            hints += [LOG_HINT] if (posterior.interval(rows[lowest], 0.9) < 0).any() else []
        return hints

    @classmethod
    def baselines(cls, candidates: Collection[Any], seed: int) -> dict[str, Any]:
        from bayesmlp.evaluation.baselines import regression_baselines

        found: dict[str, Any] = {}
        for transform in dict.fromkeys(getattr(c, "target_transform", None) for c in candidates):
            ending = "" if transform is None else f" on {transform} y"
            models = regression_baselines(target_transform=transform, random_state=seed)
            found |= {name + ending: model for name, model in models.items()}
        return found

    @classmethod
    def scores(cls, model: Any, X: Any, y: Any, y_train: Any) -> dict[str, float]:
        from bayesmlp.evaluation.metrics import regression_scores

        mean, targets = np.asarray(model.predict(X)), pd.DataFrame(y).astype(float)
        interval = model.predict_interval(X) if hasattr(model, "predict_interval") else None
        knows_density = hasattr(model, "log_predictive_density")
        density = model.log_predictive_density(X, y) if knows_density else None
        scores = regression_scores(y, mean, interval=interval, log_density=density)
        if targets.shape[1] > 1:
            # Outputs may differ in units, so the measure that pools them is a ratio.
            variances, ratios = np.asarray(y_train, dtype=float).var(axis=0), []
            for i, name in enumerate(targets.columns):
                ends = None if interval is None else np.asarray(interval)[:, i]
                own = regression_scores(targets.iloc[:, i], mean[:, i], interval=ends)
                scores |= {f"{metric} ({name})": value for metric, value in own.items()}
                ratios.append(own["mse"] / (variances[i] or 1.0))
            scores["relative_mse"] = float(np.mean(ratios))
        return scores

    @classmethod
    def shown(cls, scores: Collection[str]) -> list[str]:
        own = [name for name in scores if name.startswith("rmse (")]
        errors = ["relative_mse", *own] if own else ["mse", "rmse", "mae"]
        return [*errors, "log_density", "coverage"]

    def report_parts(self) -> Any:
        from bayesmlp.evaluation.report.regression import RegressionParts

        return RegressionParts()

    @classmethod
    def from_table(cls, y: pd.DataFrame) -> Any:
        for name, column in y.items():
            if column.dtype.kind not in "biuf":
                raise ValueError(
                    f"The target {quote(name)} holds {quote(column.iloc[0])}, and {cls.task} needs "
                    "numbers. For labels, give one target and --task classification."
                )
        return y.astype(float).squeeze(axis=1)

    def prediction_table(self, model: Any, X: pd.DataFrame, prob: float | None) -> pd.DataFrame:
        means = model.predict(X).reshape(len(X), -1)
        bounds = model.predict_interval(X, prob=prob or 0.9).reshape(len(X), -1, 2)
        columns = {}
        for output, name in enumerate(self.names):
            prefix = f"{name}_" if means.shape[1] > 1 else ""
            columns[f"{prefix}prediction"] = means[:, output]
            columns[f"{prefix}lower"], columns[f"{prefix}upper"] = bounds[:, output].T
        return pd.DataFrame(columns, index=X.index)
