"""How each kind of outcome is judged: its baselines and its scores.

The baselines are slow to import, and a fit does not need them.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesmlp import evaluation
from bayesmlp.evaluation.arguments import Table, Target
from bayesmlp.evaluation.censoring import expected_errors, split_limits
from bayesmlp.evaluation.validation import risk_scores
from bayesmlp.features.rows import Extras

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

    from bayesmlp.evaluation.baselines.base import Baseline

type Scores = dict[str, float]


class Scoring:
    """For numbers. The other kinds of outcome replace what differs."""

    def baselines(self, candidates: Collection[BaseEstimator], seed: int) -> dict[str, Baseline]:
        """The models, by name, that these estimators have to beat."""
        found: dict[str, Baseline] = {}
        for transform in dict.fromkeys(getattr(c, "target_transform", None) for c in candidates):
            ending = "" if transform is None else f" on {transform} y"
            models = evaluation.baselines.regression_baselines(
                target_transform=transform, random_state=seed
            )
            found |= {name + ending: model for name, model in models.items()}
        return found

    def scores(self, model: BaseEstimator, X: Table, y: Target, y_train: Target) -> Scores:
        """Every score that a fitted model allows on the rows X, given `Family.scored` targets."""
        mean = np.asarray(model.predict(X))
        interval = model.predict_interval(X) if hasattr(model, "predict_interval") else None
        # An optimum gives no interval.
        interval = None if interval is None or np.isnan(interval).all() else np.asarray(interval)
        score = evaluation.metrics.regression_scores
        density = self.log_densities(model, X, y)
        scores = score(np.asarray(y), mean, interval=interval, log_density=density)
        targets = pd.DataFrame(y)
        if targets.shape[1] > 1:
            # Outputs may differ in units, so the measure that pools them is a ratio.
            values, sides = split_limits(np.asarray(y_train))
            values, ratios = np.asarray(values, float), []
            for i, name in enumerate(targets.columns):
                ends = None if interval is None else interval[:, i]
                own = score(targets.iloc[:, i], mean[:, i], interval=ends)
                scores |= {f"{metric} ({name})": value for metric, value in own.items()}
                spread = expected_errors(values[:, i], sides[:, i], centred=True)
                ratios.append(own["mse"] / (spread.squared.mean() or 1.0))
            scores["relative_mse"] = float(np.mean(ratios))
        return scores

    @staticmethod
    def log_densities(model: BaseEstimator, X: Table, y: Target) -> np.ndarray | None:
        """Those of the rows, if the model has them. Another library's takes no limits."""
        ours = type(model).__module__.startswith("bayesmlp.") or hasattr(model, "convergence_")
        if not hasattr(model, "log_predictive_density") or (split_limits(y)[1].any() and not ours):
            return None
        return model.log_predictive_density(X, y)

    def further_scores(self, y: np.ndarray, mean: np.ndarray, extras: Extras) -> Scores:
        """What `validate` adds for this kind of outcome, from one output's values and means."""
        centred = mean - mean.mean()
        slope = centred @ y / (centred @ centred)
        return {"calibration_slope": slope, "calibration_intercept": np.mean(y - mean)}

    def shown(self, scores: Collection[str]) -> list[str]:
        """The scores to print. The first is the loss by which a verdict goes."""
        own = [name for name in scores if name.startswith("rmse (")]
        errors = ["relative_mse", *own] if own else ["mse", "rmse", "mae"]
        return [*errors, "log_density", "coverage"]


class CountScoring(Scoring):
    def baselines(self, candidates: Collection[BaseEstimator], seed: int) -> dict[str, Baseline]:
        from bayesmlp.evaluation.baselines.classical import count_baselines

        names = (str(getattr(each, "likelihood", "")) for each in candidates)
        return dict(count_baselines(any(name.startswith("zero_inflated") for name in names)))

    def scores(self, model: BaseEstimator, X: Table, y: Target, y_train: Target) -> Scores:
        deviance = evaluation.outcome_metrics.poisson_deviance(y, model.predict(X))
        return {"deviance": deviance} | super().scores(model, X, y, y_train)

    def further_scores(self, y: np.ndarray, mean: np.ndarray, extras: Extras) -> Scores:
        deviance = evaluation.outcome_metrics.poisson_deviance(y, mean)
        return {"deviance": deviance, "observed_over_expected": y.sum() / mean.sum()}

    def shown(self, scores: Collection[str]) -> list[str]:
        return ["deviance", "rmse", "log_density", "coverage"]


class BinomialScoring(CountScoring):
    def baselines(self, candidates: Collection[BaseEstimator], seed: int) -> dict[str, Baseline]:
        from bayesmlp.evaluation.baselines.classical import BinomialGLM

        return {"overall share": BinomialGLM("mean"), "binomial GLM": BinomialGLM()}

    def scores(self, model: BaseEstimator, X: Table, y: Target, y_train: Target) -> Scores:
        successes, trials = np.transpose(y)
        deviance = evaluation.outcome_metrics.binomial_deviance(successes, trials, model.predict(X))
        return super().scores(model, X, successes, y_train) | {"deviance": deviance}

    def further_scores(self, y: np.ndarray, mean: np.ndarray, extras: Extras) -> Scores:
        trials, outcome = extras["trials"], np.repeat([1.0, 0.0], len(y))
        scores = risk_scores(outcome, np.tile(mean / trials, 2), np.r_[y, trials - y])
        return {"deviance": evaluation.outcome_metrics.binomial_deviance(y, trials, mean)} | scores


class ClassScoring(Scoring):
    def baselines(self, candidates: Collection[BaseEstimator], seed: int) -> dict[str, Baseline]:
        return evaluation.baselines.classification_baselines(random_state=seed)

    def scores(self, model: BaseEstimator, X: Table, y: Target, y_train: Target) -> Scores:
        return evaluation.metrics.classification_scores(y, model.predict_proba(X), model.classes_)

    def further_scores(self, y: np.ndarray, mean: np.ndarray, extras: Extras) -> Scores:
        return {}

    def shown(self, scores: Collection[str]) -> list[str]:
        return ["log_loss", "accuracy", "f_measure", "auc"]


class OrdinalScoring(ClassScoring):
    def baselines(self, candidates: Collection[BaseEstimator], seed: int) -> dict[str, Baseline]:
        from bayesmlp.evaluation.baselines.classical import ProportionalOdds

        return super().baselines(candidates, seed) | {"proportional odds": ProportionalOdds()}

    def scores(self, model: BaseEstimator, X: Table, y: Target, y_train: Target) -> Scores:
        # A model's columns may be in alphabetical order.
        seen = pd.DataFrame(y_train).iloc[:, 0]
        grades = seen.drop_duplicates().sort_values().to_numpy()
        proba = model.predict_proba(X)[:, pd.Index(model.classes_).get_indexer(pd.Index(grades))]
        rps = evaluation.outcome_metrics.ranked_probability_score(y, proba, grades)
        return {"rps": rps} | super().scores(model, X, y, y_train)

    def further_scores(self, y: np.ndarray, mean: np.ndarray, extras: Extras) -> Scores:
        grades = np.arange(mean.shape[1])
        return {"rps": evaluation.outcome_metrics.ranked_probability_score(y, mean, grades)}

    def shown(self, scores: Collection[str]) -> list[str]:
        return ["rps", "log_loss", "accuracy"]


class SurvivalScoring(Scoring):
    def baselines(self, candidates: Collection[BaseEstimator], seed: int) -> dict[str, Baseline]:
        from bayesmlp.evaluation.baselines.classical import Cox

        return {"Kaplan-Meier": Cox("mean"), "Cox model": Cox()}

    def scores(self, model: BaseEstimator, X: Table, y: Target, y_train: Target) -> Scores:
        metrics = evaluation.outcome_metrics
        test, train = np.asarray(y), np.asarray(y_train)
        scores = {"concordance": metrics.concordance(test, model.predict(X))}
        if hasattr(model, "steps"):
            X, model = model[:-1].transform(X), model[-1]
        if hasattr(model, "predict_incidence"):
            times = metrics.brier_times(train)
            alive = 1 - model.predict_incidence(X, times)["mean"].to_numpy().reshape(len(test), -1)
            scores["brier"] = metrics.integrated_brier_score(test, alive, times)
        return scores

    def shown(self, scores: Collection[str]) -> list[str]:
        return ["brier", "concordance"]
