"""What is fitted of the learned noise: each row's factor on σ², and the shape of the errors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesmlp.models.fitting.packing import unstacked
from bayesmlp.models.infinite.noise.spread import Spread
from bayesmlp.models.kernels.kernel import Kernel
from bayesmlp.models.views.inputs import Inputs, View


@dataclass(frozen=True)
class NoiseFactors:
    """`factors` are those of the training rows. A new row's follows its inputs and its mean.

    That mean comes from the `weights` of some `rows` under a kernel. Models of format 3 have
    further kernels, which are draws of the scales. The first axis of `spread` runs over outputs.
    """

    factors: np.ndarray
    inputs: Inputs
    kernels: list[Kernel]
    rows: np.ndarray
    weights: np.ndarray
    intercepts: np.ndarray
    spread: Spread
    sizes: np.ndarray
    """A further factor for new rows, for each output."""

    @cached_property
    def _view(self) -> View:
        return self.inputs.view(self.rows)

    def of_new_rows(self, X: np.ndarray) -> np.ndarray:
        """(rows, outputs, kernels): the factor, and then how far each further kernel moves f."""
        view = self.inputs.view(X)
        fits = zip(self.kernels, self.weights, strict=True)
        means = [kernel.between(view, self._view) @ weights for kernel, weights in fits]
        terms = np.moveaxis(np.array(means) + self.intercepts[:, None], 0, -1)
        terms[..., 1:] -= terms[..., :1]
        for output, spread in enumerate(unstacked(self.spread)):
            terms[:, output, 0] = self.sizes[output] * spread(view, terms[:, output, 0])
        return terms


@dataclass(frozen=True)
class LeftOutErrors:
    """What the errors of left-out rows show of a plainly Normal y."""

    variances: np.ndarray
    """The estimate of each output's σ²."""
    degrees: float
    """Those of a new row's Student-t. They are infinite unless the errors had heavy tails."""
    white: float
    """The part of the kernel's variance that the training rows cannot tell from noise."""
    copies: float
    """How many rows merely repeat another."""
    gap_share: float = 1.0
    nearly_white: float = 0.0
    spent: float | None = None
    """The degrees of freedom of the kernel's scales, as a share of the rows."""
    has_pure_error: bool = False
    """Whether replicates in a designed experiment tell σ, whatever the kernel."""

    def evidence(self) -> tuple[float, float]:
        """What they add to the α of σ²'s prior, and to its β as a multiple of the `variances`.

        Copies of rows would drive σ to zero, so they hold it near the distinct rows' estimate. The
        first degree of freedom replaces the prior's, which stands for an error of zero.
        """
        weight = 0.5 + 5 * self.copies
        return weight - 0.5 * (self.spent is not None), weight
