"""The terms of a kernel, as a model file lists them. `+` joins them.

Each scale has a Normal prior on its log, given as a mean and an sd. An sd of 0 fixes the scale.
Amplitudes are in the unit of f, and lengths in the sds of the inputs.
"""

from dataclasses import asdict, dataclass
from typing import ClassVar

type LogPrior = tuple[float, float]


@dataclass(frozen=True)
class KernelTerm:
    part: ClassVar[str]

    @property
    def terms(self) -> tuple["KernelTerm", ...]:
        return (self,)

    def __add__(self, other: "KernelTerm") -> "KernelSum":
        if not isinstance(other, KernelTerm):
            return NotImplemented
        return KernelSum(self.terms + other.terms)

    def priors(self) -> dict[str, dict[str, LogPrior]]:
        """By part, and then by scale."""
        priors = {term.part: asdict(term) for term in self.terms}
        if len(priors) < len(self.terms):
            raise ValueError("a kernel can have each kind of term only once")
        return priors


@dataclass(frozen=True)
class KernelSum(KernelTerm):
    summands: tuple[KernelTerm, ...]

    @property
    def terms(self) -> tuple[KernelTerm, ...]:
        return self.summands


@dataclass(frozen=True)
class Matern32(KernelTerm):
    """Smooth curves in all the inputs."""

    amplitude: LogPrior = (-0.3, 1.2)
    inverse_length: LogPrior = (-0.7, 1.0)
    part = "smooth"


@dataclass(frozen=True)
class Exponential(KernelTerm):
    """Steps along the inputs' ranks, such as trees make."""

    amplitude: LogPrior = (-0.7, 1.2)
    inverse_length: LogPrior = (-0.7, 1.0)
    part = "stepped"


@dataclass(frozen=True)
class Line(KernelTerm):
    """A straight line in the inputs."""

    amplitude: LogPrior = (-1.0, 1.5)
    part = "line"


@dataclass(frozen=True)
class OrnsteinUhlenbeck(KernelTerm):
    """Wandering along each date: AR(1) noise, or a random walk as the inverse length goes to 0."""

    step: LogPrior = (-2.0, 4.0)
    inverse_length: LogPrior = (-4.0, 2.0)
    part = "wandering"


@dataclass(frozen=True)
class ResponseSurface(KernelTerm):
    """In a designed experiment, a quadratic and a Gaussian kernel replace the first two terms."""

    quadratic: LogPrior = (0.0, 1.0)
    amplitude: LogPrior = (0.0, 0.3)
    inverse_length: LogPrior = (0.3, 0.1)
    part = "design"


USUAL_KERNEL = Matern32() + Exponential() + Line() + OrnsteinUhlenbeck() + ResponseSurface()
USUAL_RELEVANCE = (0.0, 0.7)
"""The prior of each column's own scale, which all terms share."""
