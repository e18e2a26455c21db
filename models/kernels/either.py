"""A choice among sums of terms, which the rows make by their evidence."""

from dataclasses import dataclass

from bayesmlp.models.kernels.calendar import DayOfMonth, Seasons
from bayesmlp.models.kernels.exponential import Exponential
from bayesmlp.models.kernels.line import Line
from bayesmlp.models.kernels.quadratic import Quadratic
from bayesmlp.models.kernels.radial import Gaussian, Matern32, Matern52
from bayesmlp.models.kernels.term import Candidate, KernelPart
from bayesmlp.models.kernels.wandering import OrnsteinUhlenbeck


@dataclass(frozen=True)
class Either(KernelPart):
    """One of these parts. The last two compete only in a small table of a few numbers.

    The prior odds favour `usual` over `smooth`. `planned` takes part only if the rows look like a
    designed experiment, and the odds then favour it.
    """

    usual: KernelPart
    smooth: KernelPart | None = None
    planned: KernelPart | None = None

    def candidates(self) -> list[Candidate]:
        found = []
        for role, part in vars(self).items():
            if part is None:
                continue
            if not isinstance(part, KernelPart) or part.candidates()[1:]:
                raise ValueError(f"Either's {role} must be a sum of terms, such as bm.Line()")
            found.append(part.candidates()[0]._replace(role=role))
        return found


def usual_kernel() -> KernelPart:
    """That of a default fit, which models/functions/infinite.py spells out."""
    smooth = Matern52(amplitude=(0.3, 1), inverse_length=(0.7, 0.6)) + Quadratic()
    planned = Gaussian(amplitude=(0, 0.3), inverse_length=(0.3, 0.1)) + Quadratic()
    curves = Either(Matern32() + Exponential(), smooth, planned)
    return curves + Line() + OrnsteinUhlenbeck() + Seasons() + DayOfMonth()
