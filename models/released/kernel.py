"""The `KERNEL` of a released template, as today's terms."""

from collections.abc import Mapping
from functools import reduce
from operator import add

from bayesmlp.models.infinite.choosing import KernelOptions
from bayesmlp.models.kernels.calendar import DayOfMonth, Seasons
from bayesmlp.models.kernels.either import Either
from bayesmlp.models.kernels.exponential import Exponential
from bayesmlp.models.kernels.line import Line
from bayesmlp.models.kernels.quadratic import Quadratic
from bayesmlp.models.kernels.radial import Gaussian, Matern32
from bayesmlp.models.kernels.term import KernelPart, LogPrior, checked_prior
from bayesmlp.models.kernels.wandering import OrnsteinUhlenbeck

type KernelPriors = Mapping[str, Mapping[str, LogPrior]]

_TERMS = {"smooth": Matern32, "stepped": Exponential, "line": Line, "wandering": OrnsteinUhlenbeck}
_PARTS = [*_TERMS, "columns", "design"]


def kernel_options(priors: KernelPriors) -> KernelOptions:
    for part in priors.keys() - set(_PARTS):
        raise ValueError(f"KERNEL's {part!r} is not one of {', '.join(_PARTS)}")
    terms = {part: kind(**priors[part]) for part, kind in _TERMS.items() if part in priors}
    curves: list[KernelPart] = [terms.pop(own) for own in ("smooth", "stepped") if own in terms]
    if curves and "design" in priors:
        design = dict(priors["design"])
        surface = Quadratic(amplitude=design.pop("quadratic")) + Gaussian(**design)
        curves = [Either(reduce(add, curves), planned=surface)]
    kernel = reduce(add, [*curves, *terms.values(), Seasons(), DayOfMonth()])
    relevance = priors.get("columns", {}).get("scale", (0, 0))
    return KernelOptions(kernel.candidates(), checked_prior("relevance", relevance))
