"""The estimator of times to an event."""

from typing import cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from bayesmlp.estimators.base import ARGUMENTS, BayesianMLP
from bayesmlp.evaluation.arguments import Table, Target
from bayesmlp.evaluation.outcome_metrics import concordance
from bayesmlp.families import Survival
from bayesmlp.families.predictions import SurvivalPredictions
from bayesmlp.features.rows import Rows
from bayesmlp.fit.posterior import checked_quantiles
from bayesmlp.inference.predictive import Data


class BayesianMLPSurvival(BayesianMLP):
    __doc__ = """A Bayesian neural network for right-censored times to an event.

    y has two columns, the time and whether the event occurred; or it is scikit-survival's
    structured array.""" + ARGUMENTS.format(own="")

    _families = (Survival,)

    def predict(self, X: Table) -> np.ndarray:
        """A risk score, higher for an earlier event: the mean time lost before a fixed horizon."""
        return self._predict(X)

    def predict_survival(self, X: Table, times: ArrayLike, prob: float = 0.9) -> pd.DataFrame:
        """The probability of outlasting each time, by (row, time): `mean`, `lower` and `upper`."""
        given = np.atleast_1d(times)
        if (
            given.ndim != 1
            or given.dtype.kind not in "iuf"
            or not (given.size and (given >= 0).all())
        ):
            raise ValueError(f"times={times!r} must be numbers from 0 up, in the target's unit.")
        posterior, rows = self._posterior, self._rows(X)
        predictions = cast(SurvivalPredictions, posterior.predictions)

        def summary(data: Data, _: Rows) -> np.ndarray:
            alive = predictions.alive(posterior.draws, data, given.astype(float))
            return posterior.summary(alive, prob).swapaxes(0, 1)

        values = posterior.by_block(rows, summary, len(given)).reshape(-1, 3)
        index = pd.MultiIndex.from_product([self._labels(X, rows), given], names=["row", "time"])
        return pd.DataFrame(values, index, ["mean", "lower", "upper"])

    def predict_quantiles(self, X: Table, quantiles: ArrayLike) -> np.ndarray:
        """Times by which the event has these probabilities, (n, q): 0.5 gives the median."""
        return self._posterior.quantiles(self._rows(X), checked_quantiles(quantiles))

    def score(self, X: Table, y: Target, sample_weight: Target | None = None) -> float:
        """Harrell's concordance: 1 if the risk scores order the rows perfectly, 0.5 by chance."""
        weights = self._score_weights(X, y, sample_weight)
        family, risk = self._posterior.family, self.predict(X)
        observed = np.column_stack([family.encode(y)[0], family.extras(y)["event"]])
        if len(observed) != len(risk):
            raise ValueError(f"X has {len(risk):,} rows and y has {len(observed):,}.")
        return concordance(observed, risk, weights)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
