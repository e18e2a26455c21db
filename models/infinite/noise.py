"""The default likelihood of numbers: noise that follows what left-out rows showed of it.

In training, y ~ N(f(x), σ² × the row's factor). The factors were fitted beforehand: they follow the
inputs where the noise does, and are large for outlying rows. A new row has no factor of its own, so

    y ~ StudentT(ν, f(x) + δ(x), σ √v(x))

where v is the fitted `Spread`, and ν is infinite unless the errors had heavy tails. On a small
table, δ mixes in how the prediction would differ under other plausible scales of the layer.
"""

from functools import cached_property

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from bayesmlp.models.infinite.arrays import OfEachRow, unpacked, unstacked
from bayesmlp.models.infinite.kernel import Kernel
from bayesmlp.models.infinite.layer import search_for
from bayesmlp.models.infinite.spread import Spread
from bayesmlp.models.infinite.views import Inputs, View
from bayesmlp.models.parts.derived import Arrays, derived
from bayesmlp.models.parts.network import Network, value_of


def learned_noise(f: Tensor, sigma: Tensor, targets: Tensor, network: Network) -> Tensor:
    """Declare `y`, with the distribution of a new row as its `tag.for_new_rows`."""
    arrays = derived("noise", lambda: search_for(network).find(value_of(targets)).noise)
    factors = pm.Data(
        "noise_factors",
        arrays["factors"].reshape(-1, *[1] * (f.ndim - 1)),
        shape=(None, *[1] * (f.ndim - 1)),
    )
    y = pm.Normal("y", f, sigma * pt.sqrt(factors), observed=targets, shape=f.shape)
    # Copies of rows would drive σ to zero, so it is held near its estimate from the distinct rows.
    ratio = arrays["variances"] / sigma**2
    pm.Potential("noise_estimate", (0.5 + 5 * arrays["copies"]) * (pt.log(ratio) - ratio).sum())

    draws = len(arrays["intercepts"])
    terms = OfEachRow(NewRows(arrays, f.ndim > 1), (*network.outputs, draws))(network.inputs)
    scale = sigma * pt.sqrt(terms[..., 0])
    if draws > 1:
        shares = pm.Normal("scale_draws", 0, 1, shape=draws - 1) / np.sqrt(draws - 1)
        f = f + (terms[..., 1:] * (1 / (draws - 1) + shares - shares.mean())).sum(axis=-1)
    if np.isfinite(degrees := float(arrays["degrees"])):
        y.tag.for_new_rows = pm.StudentT.dist(degrees, mu=f, sigma=scale, shape=f.shape)
    else:
        y.tag.for_new_rows = pm.Normal.dist(f, scale, shape=f.shape)
    return y


class NewRows:
    """For each row and output, v(x), and then how far each draw of the scales moves the mean."""

    def __init__(self, arrays: Arrays, several: bool) -> None:
        self.arrays, self.inputs, self.several = arrays, unpacked(Inputs, arrays), several

    @cached_property
    def sample(self) -> View:
        return self.inputs.view(self.arrays["rows"])

    def __call__(self, X: np.ndarray) -> np.ndarray:
        arrays, view, measured = self.arrays, self.inputs.view(X), self.inputs.measured
        fits = zip(unstacked(unpacked(Kernel, arrays)), arrays["pulls"], strict=True)
        means = [kernel.between(view, self.sample, measured) @ pulls for kernel, pulls in fits]
        terms = np.moveaxis(np.array(means) + arrays["intercepts"][:, None], 0, -1)
        terms[..., 1:] -= terms[..., :1]
        for output, spread in enumerate(unstacked(unpacked(Spread, arrays))):
            factors = spread(view, measured, terms[:, output, 0])
            terms[:, output, 0] = arrays["sizes"][output] * factors
        return terms if self.several else terms[:, 0]
