"""The default noise of numbers: its size follows what left-out rows showed of it.

A training row's σ is multiplied by a factor that was fitted beforehand. The factors follow the
inputs where the noise does, and a new row gets that of the fitted `Spread`, v(x).

Where y is plainly Normal, outlying training rows also get a large factor. A new row may be one, so

    y ~ StudentT(ν, f(x), √(σ² v(x) + white))

where ν is infinite unless the errors had heavy tails. `white` is the part of the kernel's variance
that the training rows cannot tell from noise.
"""

from functools import cached_property

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable as Tensor

from bayesmlp.models.fitting.building import required, zeros_by_row
from bayesmlp.models.fitting.graphs import OfEachRow
from bayesmlp.models.fitting.packing import unpacked, unstacked
from bayesmlp.models.fitting.parts import Arrays, Guess, Names, Part
from bayesmlp.models.infinite.covariance.kernel import Kernel
from bayesmlp.models.infinite.covariance.views import Inputs, View
from bayesmlp.models.infinite.finding import find
from bayesmlp.models.infinite.spread import Spread
from bayesmlp.models.parts.freed import LeftOut
from bayesmlp.models.parts.network import Network


def learned_factor(network: Network) -> Tensor:
    """Each training row's factor on σ."""
    build = required("The learned noise")
    noise = build.fitted(LearnedNoise, lambda draft: LearnedNoise(find(draft, network)[1].noise))
    if noise is None:
        build.log_noise = zeros_by_row(network.inputs, network.outputs)
        return pt.exp(build.log_noise)
    factors = noise.arrays["factors"] if network.outputs else noise.arrays["factors"][:, 0]
    factor = pt.sqrt(pm.Data("noise_factors", factors, shape=(None, *factors.shape[1:])))
    shape = (*network.outputs, len(noise.arrays["weights"]))
    factor.tag.new_rows = OfEachRow(NewRows(noise.arrays, bool(network.outputs)), shape)(
        network.inputs
    )
    return factor


class LearnedNoise(Part):
    """Only the noise of a plainly Normal y has `degrees` of freedom."""

    name, of_targets = "noise", True

    def finish(self, model: pm.Model) -> None:
        """Give y the distribution of a new row, as its `tag.for_new_rows`."""
        arrays, observed = self.arrays, model.observed_RVs[0]
        y = getattr(observed.tag, "latent", observed)
        factor = next((v for v in ancestors([y]) if hasattr(v.tag, "new_rows")), None)
        if factor is None:  # the file has asked for the factor, and not used it
            return
        terms = factor.tag.new_rows
        if "degrees" not in arrays:
            observed.tag.for_new_rows = graph_replace(y, {factor: pt.sqrt(terms[..., 0])})
            return
        if LeftOut.name in model:  # whose factors have not seen their own rows
            terms = arrays["sizes"][:, None] * model[LeftOut.name][:, :, 2:]
            terms = terms if y.ndim > 1 else terms[:, 0]
        f, sd = y.owner.op.dist_params(y.owner)
        sigma = graph_replace(sd, {factor: pt.ones(factor.type.shape[1:], "float64")[None]})[0]
        sigma, scale = sigma.ravel(), pt.sqrt(sigma**2 * terms[..., 0] + arrays["white"])
        with model:
            # Copies of rows would drive σ to zero, so it is held near the distinct rows' estimate.
            ratio, weight = arrays["variances"] / sigma**2, 0.5 + 5 * arrays["copies"]
            # Its first degree of freedom replaces the prior's, which stands for an error of zero.
            power = weight - 0.5 * ("spent" in arrays)
            pm.Potential("noise_estimate", (power * pt.log(ratio) - weight * ratio).sum())
            if "spent" in arrays:
                pm.Normal("sigma_doubt", 0, 1).tag.guess = Guess(np.zeros(()), np.ones(()))
            if draws := len(arrays["weights"]) - 1:  # saved in format 3, with draws of the scales
                shares = pm.Normal("scale_draws", 0, 1, shape=draws) / np.sqrt(draws)
                f = f + (terms[..., 1:] * (1 / draws + shares - shares.mean())).sum(axis=-1)
        if np.isfinite(degrees := float(arrays["degrees"])):
            observed.tag.for_new_rows = pm.StudentT.dist(degrees, mu=f, sigma=scale, shape=f.shape)
        else:
            observed.tag.for_new_rows = pm.Normal.dist(f, scale, shape=f.shape)

    def notes(self, names: Names) -> list[str]:
        lowest, highest = np.exp(self.arrays["spread_limits"].T / 2)
        ratio, degrees = (highest / lowest).max(), self.arrays.get("degrees")
        shape = f"varies up to {ratio:.1f}-fold with the inputs" if ratio > 1.5 else "is even"
        if degrees is not None:
            heavy = f"heavy tails, a t with ν = {degrees:g}"
            shape += f", and has {heavy if degrees < np.inf else 'Normal tails'}"
        return [f"Fitted to left-out rows: the noise {shape}. Its level is sampled."]

    def whole_sd(self, sigma: xr.DataArray, variables: xr.Dataset) -> xr.DataArray:
        """Draws of the noise's sd, from those of the σ that the fitted kernel leaves over.

        They gain what the kernel may have taken: its nearly white variance, and the degrees of
        freedom of its scales. Half of that gain, in the log, is also their further doubt.
        """
        if "spent" not in self.arrays:
            return sigma
        hidden, spent, variances = (self.arrays[k] for k in ("nearly_white", "spent", "variances"))
        gain = xr.DataArray(np.log1p(hidden / variances) / 2 + spent, dims="output")
        gain = gain.rename(output=sigma.dims[2]) if sigma.ndim > 2 else gain.mean()
        return (sigma**2 + hidden) ** 0.5 * np.exp(spent + variables["sigma_doubt"] * gain / 2)

    def imputed_share(self, missing: np.ndarray) -> np.ndarray | float:
        return self.arrays.get("gap_share", 1.0)


class NewRows:
    """For each row and output, v(x), and then how far any draws of the scales move the mean."""

    def __init__(self, arrays: Arrays, several: bool) -> None:
        self.arrays, self.inputs, self.several = arrays, unpacked(Inputs, arrays), several

    @cached_property
    def sample(self) -> View:
        return self.inputs.view(self.arrays["rows"])

    def __call__(self, X: np.ndarray) -> np.ndarray:
        arrays, view, measured = self.arrays, self.inputs.view(X), self.inputs.measured
        fits = zip(unstacked(unpacked(Kernel, arrays)), arrays["weights"], strict=True)
        means = [kernel.between(view, self.sample, measured) @ weights for kernel, weights in fits]
        terms = np.moveaxis(np.array(means) + arrays["intercepts"][:, None], 0, -1)
        terms[..., 1:] -= terms[..., :1]
        for output, spread in enumerate(unstacked(unpacked(Spread, arrays))):
            factors = spread(view, measured, terms[:, output, 0])
            terms[:, output, 0] = arrays["sizes"][output] * factors
        return terms if self.several else terms[:, 0]
