"""The estimator of numbers."""

import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from bayesmlp.estimators.base import ARGUMENTS, BayesianMLP, Groupings
from bayesmlp.estimators.questions import RandomState
from bayesmlp.evaluation.arguments import Table, Target
from bayesmlp.evaluation.censoring import explained_share, split_limits
from bayesmlp.families import Binomial, Counts, Regression
from bayesmlp.fit.hints import LOG_HINT
from bayesmlp.fit.posterior import checked_quantiles
from bayesmlp.outputs import FilePath
from bayesmlp.specification.terms import CoefficientPriors

_REGRESSION = """
    noise_prior : (α₀, β₀) of the InverseGamma prior on σ², for a standardised target. By default
        it is chosen from the training rows.
    likelihood : "learned" (the infinite layer's default), "uneven" (the sparse prior's), "normal",
        "flexible" (the deep prior's), "student_t", "heteroscedastic" or "heteroscedastic_t"; for
        counts "poisson" or "negative_binomial", either of them after "zero_inflated_"; or
        "binomial" for successes out of trials.
    trials : the name or position of the column that holds a binomial's numbers of trials.
    exposure : the name or position of a column to which a count's mean is proportional.
    target_transform : None or "log". Results stay in the target's own units.
    bounds : the target's least and greatest possible values, such as (0, 100); either may be None.
        By default a pile at 0 or at full marks, 1 or 100, is one. (None, None) turns that off."""


class BayesianMLPRegressor(RegressorMixin, BayesianMLP):
    __doc__ = "A Bayesian neural network for one or several numeric targets." + ARGUMENTS.format(
        own=_REGRESSION
    )

    _families = (Regression, Counts, Binomial)
    _options = (*BayesianMLP._options, "noise_prior", "likelihood")

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | str | None = None,
        *,
        activation: str | None = None,
        prior: str | None = None,
        prior_scale: float | None = None,
        noise_prior: tuple[float, float] | None = None,
        fan_in: bool | None = None,
        likelihood: str | None = None,
        target_transform: str | None = None,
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
        exposure: Hashable | None = None,
        random_effects: Groupings = None,
        weight_kind: str | None = None,
        missing: ArrayLike | None = None,
        trials: Hashable | None = None,
        coefficient_priors: CoefficientPriors | None = None,
        bounds: tuple[float | None, float | None] | None = None,
        **roles: object,
    ) -> None:
        self._keep(locals())

    def predict(self, X: Table) -> np.ndarray:
        """The predictive mean: (n,), or (n, p) for p targets."""
        return self._predict(X)

    def predict_interval(self, X: Table, prob: float = 0.9, noise: bool = True) -> np.ndarray:
        """Equal-tailed intervals for y, or without `noise` for its mean: (n, 2) or (n, p, 2)."""
        if not noise:
            return self._posterior.mean_interval(self._rows(X), prob)
        ends = self._posterior.interval(self._rows(X), prob)
        if getattr(self._posterior.family, "positive", False) and (ends < 0).any():
            warnings.warn(LOG_HINT, stacklevel=2)
        return ends

    def predict_quantiles(self, X: Table, quantiles: ArrayLike) -> np.ndarray:
        """Quantiles of y, noise included: (n, q) or (n, p, q)."""
        return self._posterior.quantiles(self._rows(X), checked_quantiles(quantiles))

    def score(self, X: Table, y: Target, sample_weight: Target | None = None) -> float:
        """R², averaged over the outputs. A DataFrame's outputs are matched by name."""
        from sklearn.metrics import r2_score  # which a fit can spare

        weights = self._score_weights(X, y, sample_weight)
        family, predicted = cast(Regression, self._posterior.family), self.predict(X)
        values, sides = family.read(y), split_limits(family.cells(y))[1]
        if not sides.any():
            return r2_score(values, predicted, sample_weight=weights)
        outputs = (each.reshape(len(each), -1).T for each in (values, sides, predicted))
        shares = [explained_share(*own, weights=weights) for own in zip(*outputs, strict=True)]
        return float(np.mean(shares))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
