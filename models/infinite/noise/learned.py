"""The default noise of numbers: its size follows what left-out rows showed of it.

A training row's σ is multiplied by a factor that was fitted beforehand. The factors follow the
inputs where the noise does, and a new row gets that of the fitted `Spread`, v(x).

Under `observe`, outlying training rows also get a large factor. A new row may be one, so

    y ~ StudentT(ν, f(x), √(σ² v(x) + white))

with the ν and the white variance of `LeftOutErrors`.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pytensor.tensor import TensorVariable as Tensor

from bayesmlp.models.defaults.options import VAGUE_NOISE
from bayesmlp.models.fitting.beforehand import Draft
from bayesmlp.models.fitting.building import (
    Build,
    Placeholder,
    free_variables,
    required,
    zeros_by_row,
)
from bayesmlp.models.fitting.declared import Function
from bayesmlp.models.fitting.graphs import OfEachRow
from bayesmlp.models.fitting.parts import Guess, Names, Part
from bayesmlp.models.infinite.finding import find
from bayesmlp.models.infinite.noise.factors import LeftOutErrors, NoiseFactors
from bayesmlp.models.parts.freed import LeftOut

_WEAK_ALPHA, _WEAK_BETA = VAGUE_NOISE
_DOUBT_IN_DESIGNS = 2.0  # what the scatter of σ in simulated designs asked for


@dataclass(frozen=True)
class LearnedNoise(Part):
    """`alpha` and `beta` are those of σ²'s prior, before the `errors` add their evidence."""

    alpha: float = _WEAK_ALPHA
    beta: float = _WEAK_BETA
    fitted: NoiseFactors | None = None
    errors: LeftOutErrors | None = None

    name = "noise"
    of_targets = True

    @classmethod
    def fit(cls, draft: Draft, function: Function) -> Self:
        found = find(draft, function)[1]
        beta = _WEAK_BETA * (float(draft.density.y.var()) or 1.0)
        return cls(_WEAK_ALPHA, beta, found.noise, found.errors)

    def notes(self, names: Names) -> list[str]:
        if self.fitted is None:
            return []
        lowest, highest = np.exp(self.fitted.spread.limits.T / 2)
        ratio = (highest / lowest).max()
        shape = f"varies up to {ratio:.1f}-fold with the inputs" if ratio > 1.5 else "is even"
        if self.errors:
            heavy = f"heavy tails, a t with ν = {self.errors.degrees:g}"
            shape += f", and has {heavy if self.errors.degrees < np.inf else 'Normal tails'}"
        return [f"Fitted to left-out rows: the noise {shape}."]

    def whole_sd(self, sigma: xr.DataArray, variables: xr.Dataset) -> xr.DataArray:
        """Draws of the noise's sd, from those of the σ that the fitted kernel leaves over.

        They gain what the kernel may have taken: its nearly white variance, and the degrees of
        freedom of its scales. Half of that gain, in the log, is also their further doubt.
        Replicates leave the kernel nothing to take, but in so few rows the doubt is larger.
        """
        errors = self.errors
        if errors is None or errors.spent is None:
            return sigma
        gains = np.log1p(errors.nearly_white / errors.variances) / 2 + errors.spent
        gain = xr.DataArray(gains, dims="output")
        gain = gain.rename(output=sigma.dims[2]) if sigma.ndim > 2 else gain.mean()
        taken, share = (0.0, _DOUBT_IN_DESIGNS) if errors.has_pure_error else (errors.spent, 0.5)
        doubt = variables["sigma_doubt"] * share * gain
        return (sigma**2 + errors.nearly_white) ** 0.5 * np.exp(taken + doubt)

    def imputed_share(self, missing: np.ndarray) -> np.ndarray | float:
        return self.errors.gap_share if self.errors else 1.0


def learned_noise(f: Tensor) -> "NoiseAround":
    """The noise about f, as the errors of left-out rows show it. It is fitted beforehand."""
    build = required("The learned noise")
    return NoiseAround(build, build.function_behind(f), f)


class NoiseAround:
    """What a model file takes of the learned noise. Only what it takes enters the model."""

    def __init__(self, build: Build, function: Function, f: Tensor) -> None:
        self._build, self._function = build, function
        part = build.fitted(LearnedNoise, partial(LearnedNoise.fit, function=function))
        self.part = part or LearnedNoise()
        self._is_draft = part is None
        if self._is_draft and build.stand_in is None:  # f has layers, which need no fit
            build.stand_in = Placeholder(f, function.outputs, free_variables([f]))

    @property
    def alpha(self) -> float:
        """With `beta`, the InverseGamma prior that holds σ² near its left-out estimate."""
        errors = self.part.errors
        return self.part.alpha + (errors.evidence()[0] if errors else 0)

    @property
    def beta(self) -> np.ndarray:
        """It has a value for each output."""
        errors, outputs = self.part.errors, self._function.outputs
        added = errors.evidence()[1] * errors.variances.reshape(outputs) if errors else 0
        return np.full(outputs, self.part.beta) + added

    @cached_property
    def factor(self) -> Tensor:
        """Each row's factor on σ, for any distribution of y."""
        inputs, outputs, fitted = self._function.inputs, self._function.outputs, self.part.fitted
        if fitted is None:
            self._build.log_noise = zeros_by_row(inputs, outputs)
            return pt.exp(self._build.log_noise)
        factors = fitted.factors if outputs else fitted.factors[:, 0]
        factor = pt.sqrt(pm.Data("noise_factors", factors, shape=(None, *factors.shape[1:])))
        self._build.declared.in_new_rows[factor] = pt.sqrt(self._of_new_rows[..., 0])
        return factor

    @cached_property
    def _of_new_rows(self) -> Tensor:
        fitted, outputs = self.part.fitted, self._function.outputs
        assert fitted is not None
        shape = (*outputs, len(fitted.weights))
        terms = OfEachRow(lambda X: fitted.of_new_rows(X).reshape(len(X), *shape), shape)
        return terms(self._function.inputs)

    def observe(self, name: str, f: Tensor, sigma: Tensor, observed: Tensor) -> Tensor:
        """Declare y ~ Normal(f, σ × factor), with all that the module's heading describes."""
        self._build.learns_tails = True
        y = pm.Normal(name, f, sigma * self.factor, observed=observed, shape=f.shape)
        if self.part.errors:
            self.declare_new_rows(y, f, sigma)
        return y

    def declare_new_rows(self, y: Tensor, f: Tensor, sigma: Tensor) -> None:
        fitted, errors, declared = self.part.fitted, self.part.errors, self._build.declared
        assert fitted is not None
        assert errors is not None
        terms, model = self._of_new_rows, pm.modelcontext(None)
        if LeftOut.name in model:  # whose factors have not seen their own rows
            terms = fitted.sizes[:, None] * model[LeftOut.name][:, :, 2:]
            terms = terms if y.ndim > 1 else terms[:, 0]
        scale = pt.sqrt(sigma**2 * terms[..., 0] + errors.white)
        if errors.spent is not None:
            pm.Normal("sigma_doubt", 0, 1)
            declared.guesses["sigma_doubt"] = Guess(np.zeros(()), np.ones(()))
        if draws := len(fitted.weights) - 1:
            shares = pm.Normal("scale_draws", 0, 1, shape=draws) / np.sqrt(draws)
            f = f + (terms[..., 1:] * (1 / draws + shares - shares.mean())).sum(axis=-1)
        if np.isfinite(errors.degrees):
            new_y = pm.StudentT.dist(errors.degrees, mu=f, sigma=scale, shape=f.shape)
        else:
            new_y = pm.Normal.dist(f, scale, shape=f.shape)
        declared.in_new_rows[y] = new_y
