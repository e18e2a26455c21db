"""The one budget of work, which decides whether a model, a shortcut or a sampler is affordable.

Work counts multiplications and not time, so that a seed gives the same draws on a slower machine.
"""

BUDGET = 1.3e11
"""What one chain, or one step before the chains, may cost: about ten seconds of a recent core."""
CHAIN = 10_000
"""The gradients that a chain needs."""


def gradient_work(rows: int, weights: int) -> float:
    """The rough cost of one gradient, or of one random-walk proposal."""
    return (rows + 40) * (weights + 100) + 30_000


def affords(work: float, times: int = 1) -> bool:
    """Whether the budget allows this work so many times."""
    return work * times <= BUDGET
