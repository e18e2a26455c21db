"""The piecewise exponential distribution of a time that may be right-censored."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from bayesmlp.models.parts.derived import derived


def hazard_steps(times: np.ndarray, event: np.ndarray, most: int = 10) -> np.ndarray:
    """Where each step of the hazard starts. The steps hold equally many events, five or more."""
    seen = times[event > 0]
    count = int(np.clip(len(seen) // 5, 1, most))
    inner = np.quantile(seen, np.arange(1, count) / count)
    starts = np.unique([0.0, *inner[inner < seen.max()]])
    return derived("hazard_steps", lambda: {"starts": starts})["starts"]


def piecewise_exponential(
    name: str, log_hazard: Tensor, starts: np.ndarray, event: Tensor, observed: Tensor
) -> Tensor:
    """Declare times whose hazard is exp(log_hazard[row, k]) after `starts[k]`, up to the next.

    Where `event` is 0, the density is the probability of outlasting the time.
    """
    ends = np.append(starts[1:], np.inf)

    def logp(time: Tensor, log_hazard: Tensor, event: Tensor) -> Tensor:
        time = time[..., None]
        at_risk = pt.clip(time, starts, ends) - starts
        ended = event[..., None] * ((time > starts) & (time <= ends))
        return (ended * log_hazard - at_risk * pt.exp(log_hazard)).sum(axis=-1)

    def random(
        log_hazard: np.ndarray, event: np.ndarray, rng: np.random.Generator, size: tuple
    ) -> np.ndarray:
        waits = rng.standard_exponential(log_hazard.shape) * np.exp(-log_hazard)
        return np.where(waits < ends - starts, starts + waits, np.inf).min(axis=-1)

    options = {"logp": logp, "random": random, "signature": "(k),()->()"}
    return pm.CustomDist(
        name, log_hazard, event, observed=observed, class_name="PiecewiseExponential", **options
    )
