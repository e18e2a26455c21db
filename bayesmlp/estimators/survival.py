"""The estimator of times to an event."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from bayesmlp.estimators.base import ARGUMENTS, BayesianMLP, Groupings
from bayesmlp.estimators.questions import RandomState
from bayesmlp.evaluation.arguments import Table, Target
from bayesmlp.evaluation.outcome_metrics import concordance
from bayesmlp.families import Survival
from bayesmlp.families.predictions import SurvivalPredictions
from bayesmlp.features.rows import Rows
from bayesmlp.fit.posterior import checked_quantiles
from bayesmlp.inference.predictive import Data
from bayesmlp.outputs import FilePath
from bayesmlp.specification.terms import CoefficientPriors

_SURVIVAL = """
    entry : the name or position of a column of times before which the rows were not followed.
    cause, censored : where events compete, the event column's value for the one to predict, and
        its value for no event (by default 0).
    horizon : the time up to which time lost is counted. By default 90% of times lie before it."""


class BayesianMLPSurvival(BayesianMLP):
    __doc__ = """A Bayesian neural network for right-censored times to an event.

    y has two columns, the time and whether the event occurred; or it is scikit-survival's
    structured array.""" + ARGUMENTS.format(own=_SURVIVAL)

    _families = (Survival,)

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | str | None = None,
        *,
        activation: str | None = None,
        prior: str | None = None,
        prior_scale: float | None = None,
        fan_in: bool | None = None,
        scaling: str = "auto",
        sampler: str | Callable | None = None,
        model_file: FilePath | None = None,
        chains: int = 4,
        draws: int | None = None,
        tune: int | None = None,
        thin: int | None = None,
        n_jobs: int | None = None,
        progressbar: bool | None = None,
        random_state: RandomState = None,
        random_effects: Groupings = None,
        weight_kind: str | None = None,
        missing: ArrayLike | None = None,
        entry: Hashable | None = None,
        cause: Hashable | None = None,
        censored: Hashable | None = None,
        horizon: float | None = None,
        coefficient_priors: CoefficientPriors | None = None,
        **roles: object,
    ) -> None:
        self._keep(locals())

    def predict(self, X: Table) -> np.ndarray:
        """A risk score, higher for an earlier event: the mean time lost before a fixed horizon."""
        return self._predict(X)

    def predict_survival(self, X: Table, times: ArrayLike, prob: float = 0.9) -> pd.DataFrame:
        """The probability of no event of any kind, by (row, time): `mean`, `lower` and `upper`."""
        return self._over_time(X, times, prob, self._predictions.alive)

    def predict_incidence(
        self, X: Table, times: ArrayLike, prob: float = 0.9, cause: Hashable | None = None
    ) -> pd.DataFrame:
        """The probability of the event by each time, in the same form; or of another `cause`."""
        code = self._predictions.family.cause_code(cause)
        return self._over_time(X, times, prob, partial(self._predictions.incidence, cause=code))

    @property
    def _predictions(self) -> SurvivalPredictions:
        return cast(SurvivalPredictions, self._posterior.predictions)

    def _over_time(
        self, X: Table, times: ArrayLike, prob: float, chance: Callable[..., np.ndarray]
    ) -> pd.DataFrame:
        given = np.atleast_1d(times)
        if (
            given.ndim != 1
            or given.dtype.kind not in "iuf"
            or not (given.size and (given >= 0).all())
        ):
            raise ValueError(f"times={times!r} must be numbers from 0 up, in the target's unit.")
        posterior, rows = self._posterior, self._rows(X)
        causes = self._predictions.family.causes
        copies = len(given) if causes == 1 else (len(given) + 10) * (causes + 2)

        def summary(data: Data, _: Rows) -> np.ndarray:
            chances = chance(posterior.draws, data, given.astype(float))
            return posterior.summary(chances, prob).swapaxes(0, 1)

        values = posterior.by_block(rows, summary, copies).reshape(-1, 3)
        index = pd.MultiIndex.from_product([self._labels(X, rows), given], names=["row", "time"])
        return pd.DataFrame(values, index, ["mean", "lower", "upper"])

    def predict_quantiles(self, X: Table, quantiles: ArrayLike) -> np.ndarray:
        """Times by which any event has these probabilities, (n, q): 0.5 gives the median."""
        return self._posterior.quantiles(self._rows(X), checked_quantiles(quantiles))

    def score(self, X: Table, y: Target, sample_weight: Target | None = None) -> float:
        """Harrell's concordance: 1 if the risk scores order the rows perfectly, 0.5 by chance."""
        weights = self._score_weights(X, y, sample_weight)
        family, risk = self._posterior.family, self.predict(X)
        if len(y) != len(risk):
            raise ValueError(f"X has {len(risk):,} rows and y has {len(y):,}.")
        observed = family.scored(y, {"entry": self._extra(X, "entry", 0)})
        return concordance(np.asarray(observed), risk, weights)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
