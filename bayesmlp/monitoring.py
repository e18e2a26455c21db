"""What must converge: σ, and the predictions at fixed rows."""

import numpy as np
import xarray as xr

from bayesmlp.blueprint import Blueprint
from bayesmlp.inference.convergence import bulk_ess
from bayesmlp.targets import Classes, Quantities

_ROWS, _PREDICTIONS, _SHOWN = 100, 300, 12


def noise_sd(posterior: xr.Dataset) -> xr.DataArray | None:
    """σ on the model's scale, from a variable named `sigma` or `sigma2`, if there is one."""
    if "sigma" in posterior:
        return posterior["sigma"]
    return posterior["sigma2"] ** 0.5 if "sigma2" in posterior else None


def in_user_units(sigma: xr.DataArray, target: Quantities | Classes) -> xr.DataArray:
    """σ in the target's units, or in those of its log: one for each output."""
    if isinstance(target, Classes) or sigma.shape[2:] not in ((), target.scale.shape):
        return sigma
    if target.outputs is None:
        return sigma * target.scale
    values = sigma.values.reshape(*sigma.shape[:2], -1) * target.scale
    coords = {
        "chain": sigma["chain"],
        "draw": sigma["draw"],
        "output": list(map(str, target.names)),
    }
    return xr.DataArray(values, coords=coords)


class Monitor:
    """Maps draws to σ and to the mean, or the class probabilities, on up to 100 rows.

    Half are training rows and half lie between two of them, where the data pin the network less.
    """

    def __init__(self, blueprint: Blueprint, target: Quantities | Classes) -> None:
        self._predictor, self._target = blueprint.sampled.predictor, target
        X, rng = blueprint.X, np.random.default_rng(0)
        count = int(np.clip(_PREDICTIONS // self._predictor.outputs, 4, _ROWS))
        chosen = np.sort(rng.permutation(len(X))[: count // 2])
        first = rng.integers(len(X), size=count - len(chosen))
        second = (first + rng.integers(1, len(X), size=len(first))) % len(X)
        share = rng.uniform(0.2, 0.8, size=(len(first), 1))
        self._rows = blueprint.rows(
            np.vstack([X[chosen], share * X[first] + (1 - share) * X[second]])
        )
        places = [f"row {i}" for i in chosen]
        places += [f"between {i + 1}" for i in range(len(first))]
        outputs = [f", {name}" for name in target.outputs or []] or [""]
        self._labels = [place + output for place in places for output in outputs]

    def __call__(self, posterior: xr.Dataset) -> xr.Dataset:
        means = self._predictor.mean(self._predictor.stack(posterior), self._rows)
        means = means.reshape(posterior.sizes["chain"], posterior.sizes["draw"], -1)
        monitored = xr.Dataset(
            {"prediction": (("chain", "draw", "point"), means)},
            coords={"chain": posterior["chain"], "draw": posterior["draw"], "point": self._labels},
        )
        sigma = noise_sd(posterior)
        return monitored if sigma is None else monitored.assign(sigma=sigma)

    def shown(self, posterior: xr.Dataset) -> xr.Dataset:
        """σ and the dozen predictions that mix most slowly, in the user's units."""
        monitored, target = self(posterior), self._target
        prediction = monitored["prediction"]
        with np.errstate(all="ignore"):
            slowest = np.argsort(bulk_ess(prediction), kind="stable")[:_SHOWN]
        if isinstance(target, Quantities):
            values = prediction.values.reshape(*prediction.shape[:2], -1, *target.scale.shape)
            prediction = prediction.copy(data=target.decode(values).reshape(prediction.shape))
        shown = xr.Dataset({"prediction": prediction.isel(point=slowest)})
        if "sigma" not in monitored:
            return shown
        sigma = in_user_units(monitored["sigma"], target)
        sigma = sigma.isel(output=slice(_SHOWN), missing_dims="ignore")
        return xr.Dataset({"sigma": sigma, **shown.data_vars})
