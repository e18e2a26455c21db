"""The estimator of numbers."""

import os
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from bayesmlp.estimators.base import ARGUMENTS, BayesianMLP, RandomState
from bayesmlp.families.regression import LOG_HINT, Regression

_REGRESSION = """
    noise_prior : (α₀, β₀) of the InverseGamma prior on σ², for a standardised target. By default
        it is chosen from the training rows.
    likelihood : "normal" (the default), "student_t", "heteroscedastic" or "heteroscedastic_t".
    target_transform : None or "log". Results stay in the target's own units."""


class BayesianMLPRegressor(RegressorMixin, BayesianMLP):
    __doc__ = "A Bayesian neural network for one or several numeric targets." + ARGUMENTS.format(
        own=_REGRESSION
    )

    _families = (Regression,)
    _options = (*BayesianMLP._options, "noise_prior", "likelihood")

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | None = None,
        *,
        activation: str | None = None,
        prior: str | None = None,
        prior_scale: float | None = None,
        noise_prior: tuple[float, float] | None = None,
        fan_in: bool | None = None,
        likelihood: str | None = None,
        target_transform: str | None = None,
        scaling: str = "auto",
        sampler: str | Callable[[], Any] | None = None,
        model_file: str | os.PathLike[str] | None = None,
        chains: int = 4,
        draws: int | None = None,
        tune: int | None = None,
        thin: int | None = None,
        n_jobs: int | None = None,
        progressbar: bool | None = None,
        random_state: RandomState = None,
    ) -> None:
        self._keep(locals())

    def predict(self, X: Any) -> np.ndarray:
        """The predictive mean: (n,), or (n, p) for p targets."""
        return self._posterior.mean(self._rows(X))

    def predict_interval(self, X: Any, prob: float = 0.9) -> np.ndarray:
        """Equal-tailed intervals for y, noise included: (n, 2) or (n, p, 2)."""
        ends = self._posterior.interval(self._rows(X), prob)
        if getattr(self._posterior.family, "positive", False) and (ends < 0).any():
            warnings.warn(LOG_HINT, stacklevel=2)
        return ends

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
