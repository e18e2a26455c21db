"""The default prior of a wide table."""

from pytensor.tensor import TensorVariable as Tensor

import bayesmlp.models as bm


def sparse_network(
    inputs: Tensor, outputs: tuple, tau: float, *, classes: bool, drifts: bool
) -> Tensor:
    """f = amplitude × g(x) + strength × Σₖ wₖ z[slotsₖ] + an intercept,  wₖ ~ Normal(0, τ₀).

    g is a Gaussian process: the paper's ReLU layer at infinite width. z is the standardised row.
    Each of the few `slots` is empty with the chance below, or holds one strong column.
    """
    if classes:
        return bm.sparse_process(inputs, outputs, scale=tau, empty=0.6, softmax=True)
    else:
        if drifts:
            varying = outputs[0] // 2  # the rest are constants: few rows cannot show their drift
            return bm.sparse_process(inputs, outputs, scale=tau, empty=0.6, varying=varying)
        else:
            return bm.sparse_process(inputs, outputs, scale=tau, empty=0.6)


def sparse_line(inputs: Tensor, outputs: tuple, tau: float, *, classes: bool) -> Tensor:
    """f = amplitude × x·β + strength × Σₖ wₖ z[slotsₖ] + an intercept,  wₖ ~ Normal(0, τ₀).

    β is a small Normal slope on every column, and z is the standardised row.
    Each of the few `slots` is empty with the chance below, or holds one strong column.
    """
    if classes:
        return bm.sparse_process(inputs, outputs, scale=tau, empty=0.6, linear=True, softmax=True)
    else:
        return bm.sparse_process(inputs, outputs, scale=tau, empty=0.6, linear=True)
