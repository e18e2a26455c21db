"""The default prior of an ordinary table."""

from pytensor.tensor import TensorVariable as Tensor

import bayesmlp.models as bm


def infinite_network(inputs: Tensor, outputs: tuple, tau: float, *, given_scale: bool) -> Tensor:
    """f ~ a Gaussian process, which is a layer of infinitely many units, plus an intercept.

    The kernel's scales are fitted beforehand, by empirical Bayes, and f is then sampled.
    """
    kernel = (
        bm.Matern32()  # smooth curves
        + bm.Exponential()  # steps, along each column's ranks
        + bm.Line()
        + bm.OrnsteinUhlenbeck()  # wandering, along any date
        + bm.ResponseSurface()  # replaces the first two, if the rows are a designed experiment
    )
    if given_scale:
        return bm.gaussian_process(inputs, kernel, outputs, scale=tau)
    else:
        return bm.gaussian_process(inputs, kernel, outputs)
