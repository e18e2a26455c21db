"""The default prior of an ordinary table."""

from pytensor.tensor import TensorVariable as Tensor

import bayesmlp.models as bm


def infinite_network(inputs: Tensor, outputs: tuple, tau: float, *, given_scale: bool) -> Tensor:
    """f ~ a Gaussian process, which is a layer of infinitely many units, plus an intercept.

    The kernel's scales are fitted beforehand, by empirical Bayes, and f is then sampled.
    """
    rough = bm.Matern32() + bm.Exponential()  # curves, and steps along each column's ranks
    smooth = bm.Matern52(amplitude=(0.3, 1), inverse_length=(0.7, 0.6)) + bm.Quadratic()
    planned = bm.Gaussian(amplitude=(0, 0.3), inverse_length=(0.3, 0.1)) + bm.Quadratic()
    kernel = (
        bm.Either(rough, smooth, planned)  # the first, unless a small table's rows choose another
        + bm.Line()
        + bm.OrnsteinUhlenbeck()  # this and the next two act along any date
        + bm.Seasons()
        + bm.DayOfMonth()
    )
    if given_scale:
        return bm.gaussian_process(inputs, kernel, outputs, scale=tau)
    else:
        return bm.gaussian_process(inputs, kernel, outputs)
