"""Whether a run can be trusted, judged on predictions and σ.

Swapping hidden units leaves a network unchanged, so R-hat on its weights means nothing.
"""

import warnings
from dataclasses import dataclass
from html import escape
from importlib import import_module

import numpy as np
import xarray as xr

from bayesmlp.inference import diagnostics

MAX_RHAT, MIN_ESS, MAX_DIVERGING = 1.01, 400, 0.02
_CLOSE_RHAT, _FEWEST_DRAWS = 1.05, 8


def acf_lag(draws: xr.DataArray | xr.Dataset, threshold: float = 0.2) -> int:
    """The first lag at which every variable's ACF, averaged over chains, has fallen below
    `threshold`; or half the chain's length, if it has not by then."""
    import_module("arviz_stats")  # only here, since it is slow to import
    arrays = [draws] if isinstance(draws, xr.DataArray) else list(draws.data_vars.values())
    longest = max(1, arrays[0].sizes["draw"] // 2)
    lag = 1
    for array in arrays:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)  # a constant has no ACF
            acf = array.azstats.autocorr(dim="draw")
            acf = acf.mean("chain") if "chain" in acf.dims else acf
        below = ~(acf.transpose("draw", ...).values >= threshold)
        below[0], below[longest:] = False, True
        lag = max(lag, int(below.argmax(axis=0).max()))
    return lag


def thin_by_acf[Draws: (xr.DataArray, xr.Dataset, xr.DataTree)](
    draws: Draws, *, burn_in: int = 0, threshold: float = 0.2
) -> Draws:
    """Drop `burn_in` draws from each stored chain, and thin the rest by its autocorrelation.

    It keeps every k-th draw, where k is the first lag at which every variable's ACF is below
    `threshold`; the `draw` coordinate shows k. A DataTree is judged on its `posterior`. For a
    network, pass predictions rather than weights.
    """
    judged = draws["posterior"].to_dataset() if isinstance(draws, xr.DataTree) else draws
    if not 0 < threshold < 1:
        raise ValueError(f"threshold={threshold!r} must lie between 0 and 1.")
    length = judged.sizes.get("draw", 0)
    if not 0 <= burn_in <= length - _FEWEST_DRAWS:
        raise ValueError(f"burn_in={burn_in} leaves too few of {length} draws to estimate an ACF.")
    lag = acf_lag(judged.isel(draw=slice(burn_in, None)), threshold)
    if lag >= (length - burn_in) // 5:
        raise ValueError(
            f"The ACF stays above {threshold} for a fifth of the chain. Run it for longer."
        )
    return draws.isel(draw=slice(burn_in, None, lag), missing_dims="ignore")


@dataclass(frozen=True, repr=False)
class Convergence:
    """How a run went. It prints as a verdict and advice.

    `max_rhat` and `min_ess` (bulk) are the worst over σ and the monitored predictions. They and
    `acceptance` are NaN where they have no meaning. `thin` counts proposals for each kept draw.
    `chain_error` is how far those predictions would move with other chains, as a share of their
    posterior sd. `held_out_coverage` is that of the 90% intervals, if the fit held rows out.
    """

    sampler: str
    chains: int
    draws: int
    thin: int = 1
    max_rhat: float = np.nan
    min_ess: float = np.nan
    acceptance: float = np.nan
    divergences: int = 0
    approximate: bool = False
    stuck: bool = False
    separate_modes: bool = False
    interrupted: bool = False
    chain_error: float = np.nan
    held_out_coverage: float | None = None

    @property
    def converged(self) -> bool:
        """R-hat ≤ 1.01 and ESS ≥ 400, from several chains that all moved and seldom diverged."""
        sound = not (self.approximate or self.stuck or self._diverging)
        return bool(sound and self.max_rhat <= MAX_RHAT and self.min_ess >= MIN_ESS)

    @property
    def chains_disagree(self) -> bool:
        """Whether R-hat is over 1.05, be that from different modes or from slow mixing."""
        return bool(self.max_rhat > _CLOSE_RHAT)

    @property
    def _diverging(self) -> bool:
        return self.divergences > MAX_DIVERGING * self.chains * self.draws * self.thin

    @property
    def verdict(self) -> str:
        """One plain sentence."""
        return self._diagnosis()[0]

    @property
    def advice(self) -> list[str]:
        """What to do about it."""
        advice = self._diagnosis()[1:]
        if self.interrupted:
            advice.append("The run was interrupted; these are the draws that it had kept.")
        if self.sampler == "metropolis" and not 0.23 <= self.acceptance <= 0.45:
            advice.append("Acceptance is outside the paper's 0.23 to 0.45: raise tune or thin.")
        return advice

    def _diagnosis(self) -> list[str]:
        if self.approximate:
            return [
                f"This is an approximation ({self.sampler}), not a sample from the posterior.",
                "Its predictions can be good, but it understates what the model does not know, "
                "most of all with few rows. Check the intervals' coverage on held-out rows.",
            ]
        if self.converged:
            return ["Converged: the chains agree, and hold enough independent draws."]
        if self.stuck:
            return [
                "Not converged: a chain never moved.",
                f"Do not use these draws. Raise tune, or try another sampler than {self.sampler}.",
            ]
        if self.chains == 1:
            return ["Not converged: one chain cannot show it.", "Use chains=4."]
        if self.separate_modes and not self.acceptance < 0.05:  # or they have barely moved
            return [
                "Not converged: the chains settled in different modes, networks that fit the "
                "rows about equally well but predict differently.",
                f"The predictions average those networks, as an ensemble does. {self._movement}",
                "Each mode counts equally, not by its posterior weight, so the intervals are not "
                f"exact. {self._coverage}" + self._faster,
            ]
        if self._diverging:
            smaller = {
                "hamiltonian": ", or use the proposal Hamiltonian(target_accept=0.95)",
                "nuts": ", or set sampler=lambda: pm.NUTS(target_accept=0.95)",
            }
            return [
                "Not converged: many paths diverged, so part of the posterior may be unexplored.",
                f"For smaller steps, raise tune{smaller.get(self.sampler, '')}.",
            ]
        remedy = "Call sample_more(), or run the command bayesmlp continue, to go on from here."
        remedy += self._faster
        if self.max_rhat <= _CLOSE_RHAT and self.min_ess >= 100:
            return [
                "Not converged, but close: the chains nearly agree.",
                f"Means are usable; the intervals' ends are rough. {remedy}",
            ]
        return [
            "Not converged: the chains are too short for how slowly they mix.",
            f"The predictions average the chains. {self._movement}",
            f"The intervals are not exact. {self._coverage}",
            remedy,
        ]

    @property
    def _movement(self) -> str:
        if not np.isfinite(self.chain_error):
            return "More chains steady them."
        return (
            f"With {self.chains} other chains they would move by about {self.chain_error:.0%} of "
            f"their posterior sd, and chains={4 * self.chains} would halve that."
        )

    @property
    def _coverage(self) -> str:
        if self.held_out_coverage is None:
            return "Check their coverage on held-out rows, as validate and report do."
        return f"On held-out rows, the 90% intervals covered {self.held_out_coverage:.0%}."

    @property
    def _faster(self) -> str:
        takes_paths = self.sampler.lower() in ("hamiltonian", "preconditioned", "nuts", "slots")
        return "" if takes_paths else " sampler='hamiltonian' mixes faster."

    def _figures(self) -> str:
        if self.approximate:
            return f"{self.sampler}: {self.chains} independent runs."
        figures = [
            f"{self.sampler}: {self.chains} chains of {self.draws:,} draws, "
            f"thinned by {self.thin:,}",
            f"R-hat {self.max_rhat:.3f} (needs at most {MAX_RHAT})",
            f"ESS {np.floor(self.min_ess):,.0f} (needs at least {MIN_ESS})",
        ]
        figures += [f"acceptance {self.acceptance:.2f}"] if np.isfinite(self.acceptance) else []
        figures += [f"{self.divergences:,} divergent"] if self.divergences else []
        return "; ".join(figures) + "."

    def __repr__(self) -> str:
        return "\n".join([self.verdict, self._figures(), *self.advice])

    def _repr_html_(self) -> str:
        rest = "".join(f"<br>{escape(line)}" for line in [self._figures(), *self.advice])
        return f"<p><b>{escape(self.verdict)}</b>{rest}</p>"


def as_columns(monitored: xr.Dataset) -> xr.DataArray:
    """The monitored quantities that vary at all, as one array (chain, draw, quantity)."""
    shape = (monitored.sizes["chain"], monitored.sizes["draw"], -1)
    columns = np.concatenate([a.values.reshape(shape) for a in monitored.data_vars.values()], -1)
    return xr.DataArray(
        columns[..., np.ptp(columns, axis=(0, 1)) != 0], dims=("chain", "draw", "quantity")
    )


def bulk_ess(columns: xr.DataArray) -> np.ndarray:
    """Each quantity's bulk ESS, or NaN from too few draws."""
    if columns.sizes["draw"] < _FEWEST_DRAWS:
        return np.full(columns.shape[-1], np.nan)
    return diagnostics.bulk_ess(columns.values)


def diagnose(monitored: xr.Dataset) -> dict:
    """The fields of `Convergence` that follow from the monitored draws."""
    columns = as_columns(monitored)
    chains, draws, quantities = columns.shape
    found: dict = {"chains": chains, "draws": draws}
    if draws < _FEWEST_DRAWS:
        return found
    # ArviZ gives a chain that never moved a full ESS.
    if not quantities or (np.ptp(columns.values, axis=1) == 0).all(axis=1).any():
        return found | {"stuck": True}
    found["min_ess"] = float(bulk_ess(columns).min())
    if chains > 1:
        rhat = diagnostics.rhat(columns.values)
        found["max_rhat"] = float(rhat.max())
        predictions = monitored[["prediction"]] if "prediction" in monitored else monitored
        found["chain_error"] = _chain_error(as_columns(predictions).values)
        if draws >= 40 and rhat.max() > 1.1:
            found["separate_modes"] = _apart(columns.values[..., rhat > _CLOSE_RHAT])
    return found


def _chain_error(columns: np.ndarray) -> float:
    """The standard error of a mean over the chains, in sds: its RMS over the quantities."""
    if not columns.size:
        return np.nan
    squared_errors = columns.mean(axis=1).var(axis=0, ddof=1) / len(columns)
    return float(np.sqrt(np.mean(squared_errors / columns.var(axis=(0, 1)))))


def _apart(columns: np.ndarray) -> bool:
    """Whether the chains differ from one another by much more than each one's halves do."""
    halves = np.array([half.mean(axis=1) for half in np.array_split(columns, 2, axis=1)])
    between = halves.mean(axis=0).var(axis=0, ddof=1)
    within = halves.var(axis=0, ddof=1).mean(axis=0) / 2
    return bool(np.mean(between > 3 * within) > 0.5)
