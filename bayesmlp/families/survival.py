"""Outcomes that are times to an event, some of them right-censored."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from bayesmlp.evaluation.arguments import unmasked
from bayesmlp.families.base import Family
from bayesmlp.families.regression import numbers
from bayesmlp.labels import quote, quote_some, refuse

# Gauss–Legendre nodes and weights on (0, 1)
_NODES, _WEIGHTS = special.roots_sh_legendre(8)
_SEARCHED = (1e-7, 1e3)  # where quantiles are sought, in mean observed times
_HALVINGS = 20  # which leave five significant figures


def split(y: Any) -> tuple[list, np.ndarray, np.ndarray]:
    """The names, the times, and the events as 0 or 1, checked."""
    if fields := getattr(getattr(y, "dtype", None), "names", None):
        # scikit-survival puts its boolean event first.
        y = pd.DataFrame(y)[sorted(fields, key=lambda name: y.dtype[name].kind == "b")]
    y = y.to_pandas() if hasattr(y, "to_pandas") else unmasked(y)
    if np.ndim(y) != 2 or np.shape(y)[1] != 2:
        raise ValueError("y needs two columns: the time, and then whether the event occurred.")
    if not isinstance(y, pd.DataFrame):
        y = pd.DataFrame(np.asarray(y), columns=["time", "event"]).infer_objects()
    time, event = y.iloc[:, 0], y.iloc[:, 1]
    refuse(
        y,
        event.isna().to_numpy(),
        f"The event {quote(event.name)} is missing",
        "Leave those rows out",
    )
    values = set(event.unique().tolist())
    if values in ({1, 2}, {2}):
        raise ValueError(
            f"The event {quote(event.name)} is coded 1 and 2. In R's survival package 2 is the "
            f"event, and elsewhere 1 is. Say which: pass `column == 2`, or --event {event.name}=2."
        )
    fault = f"The event {quote(event.name)} holds {quote_some(event.unique())}, and is not 0 or 1"
    remedy = "Give the time first, and then 1 or True for an event and 0 or False for censoring"
    refuse(y, ~event.astype(object).isin([0, 1]).to_numpy(), fault, remedy)
    refuse(
        y, time.isna().to_numpy(), f"The time {quote(time.name)} is missing", "Leave those rows out"
    )
    times = numbers(time)
    refuse(
        y, times <= 0, f"The time {quote(time.name)} is not positive", "Correct or drop those rows"
    )
    return y.columns.tolist(), times, event.to_numpy(dtype=float)


@dataclass(frozen=True)
class Survival(Family):
    """The model sees time / `scale`. The risk score is the mean time lost before `horizon`."""

    scale: float
    horizon: float

    task = "survival"

    @classmethod
    def learn(cls, y: Any, transform: str | None = None, standardize: bool = True) -> Self:
        names, time, event = split(y)
        if not event.any():
            raise ValueError(
                f"{quote(names[1])} shows no event in any row, so nothing can be learned."
            )
        return cls(names, float(time.mean()), float(f"{np.quantile(time, 0.9):.2g}"))

    def _split(self, y: Any) -> tuple[list, np.ndarray, np.ndarray]:
        named = isinstance(y, pd.DataFrame) and set(self.names) <= set(y.columns)
        return split(y[self.names] if named else y)

    def encode(self, y: Any) -> tuple[np.ndarray, np.ndarray]:
        _, time, event = self._split(y)
        return time / self.scale, -np.log(self.scale) * event

    def extras(self, y: Any) -> dict[str, np.ndarray]:
        return {"event": self._split(y)[2]}

    def decode(self, values: np.ndarray) -> np.ndarray:
        return values * self.scale

    def observed(self, rows: Any) -> pd.DataFrame:
        columns = self.decode(rows.y), rows.extras["event"] > 0
        return pd.DataFrame(dict(zip(self.names, columns, strict=True)))

    def doubts(self, y: Any, columns: list) -> list[str]:
        _, time, event = self._split(y)
        return [
            f"{event.sum():,.0f} events, and {len(time) - event.sum():,.0f} censored times. The "
            f"risk score is the mean time lost to the event within the first {self.horizon:g}."
        ]

    @property
    def outputs(self) -> None:
        return None

    def meaning(self, standardized: bool) -> str:
        return f", where y is the time divided by {self.scale:.3g}"

    def summary(self, predictor: Any) -> Any:
        end = self.horizon / self.scale
        alive = predictor.log_density_at(end * _NODES, event=0.0).exp()
        return end * ((1 - alive) * _WEIGHTS[:, None]).sum(axis=0)

    def alive(
        self, predictor: Any, draws: np.ndarray, data: Mapping, times: np.ndarray
    ) -> np.ndarray:
        """The probability of outlasting each time: (draws, times, rows)."""

        def graph(at: Any) -> Any:
            return predictor.log_density_at(at, event=0.0).exp()

        return predictor.run("alive", graph, draws, data, times / self.scale)

    def means(self, predictor: Any, draws: np.ndarray, data: Mapping) -> np.ndarray:
        return self.decode(predictor.mean(draws, data))

    def stretch(self, means: np.ndarray) -> np.ndarray:
        return np.full_like(means, self.scale)

    def quantiles(
        self, predictor: Any, draws: np.ndarray, data: Mapping, tails: np.ndarray
    ) -> np.ndarray:
        """By bisection of the log of time. A quantile beyond the range searched is infinite."""
        rows, found = len(next(iter(data.values()))), []
        censored, (first, last) = {**data, "event": np.zeros(rows)}, np.log(_SEARCHED)
        for tail in tails:
            low, high = np.full(rows, first), np.full(rows, last)
            for _ in range(_HALVINGS):
                middle = (low + high) / 2
                alive = np.exp(predictor.log_density(draws, censored, np.exp(middle))).mean(axis=0)
                low, high = np.where(1 - alive >= tail, (low, middle), (middle, high))
            found.append(np.where(high < last, np.exp((low + high) / 2), np.inf))
        return self.decode(np.column_stack(found))

    def uncertainty(self, predictor: Any, draws: np.ndarray, data: Mapping) -> tuple:
        """Variances of the time lost, which is `horizon` less the time, or 0."""
        lost, times = self.means(predictor, draws, data), self.horizon * _NODES
        ended = 1 - self.alive(predictor, draws, data, times)
        square = np.einsum("t,str->sr", 2 * self.horizon * _WEIGHTS * (self.horizon - times), ended)
        return np.maximum(square - lost**2, 0).mean(axis=0), lost.var(axis=0)

    @classmethod
    def baselines(cls, candidates: Collection[Any], seed: int) -> dict[str, Any]:
        from bayesmlp.evaluation.baselines.classical import Cox

        return {"Kaplan-Meier": Cox("mean"), "Cox model": Cox()}

    @classmethod
    def for_baselines(cls, y: Any) -> Any:
        return np.column_stack(split(y)[1:])

    @classmethod
    def scores(cls, model: Any, X: Any, y: Any, y_train: Any) -> dict[str, float]:
        from bayesmlp.evaluation import outcome_metrics

        test, train = cls.for_baselines(y), cls.for_baselines(y_train)
        scores = {"concordance": outcome_metrics.concordance(test, model.predict(X))}
        if hasattr(model, "steps"):
            X, model = model[:-1].transform(X), model[-1]
        if hasattr(model, "predict_survival"):
            times = outcome_metrics.brier_times(train)
            alive = model.predict_survival(X, times)["mean"].to_numpy().reshape(len(test), -1)
            scores["brier"] = outcome_metrics.integrated_brier_score(test, alive, times, train)
        return scores

    @classmethod
    def shown(cls, scores: Collection[str]) -> list[str]:
        return ["brier", "concordance"]

    def report_parts(self) -> Any:
        from bayesmlp.evaluation.report.survival import SurvivalParts

        return SurvivalParts(self.horizon, self.for_baselines)

    @classmethod
    def from_table(cls, y: pd.DataFrame) -> pd.DataFrame:
        if y.shape[1] != 2:
            raise ValueError("Survival takes one --target, the time, and one --event.")
        return y

    def prediction_table(self, model: Any, X: pd.DataFrame, prob: float | None) -> pd.DataFrame:
        tail = (1 - (prob or 0.9)) / 2
        times = model.predict_quantiles(X, [0.5, tail, 1 - tail])
        table = pd.DataFrame(times, X.index, ["prediction", "lower", "upper"])
        return table.assign(risk=model.predict(X))
