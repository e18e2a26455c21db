"""Turn the kernels of formats 3 and 4 into sums of terms.

Those held one factor for each input in each of three parts. Here a term gets the factors as its
own relevances, at an inverse length of 1.
"""

from dataclasses import replace

import numpy as np

from bayesmlp.models.fitting.packing import Arrays, packed
from bayesmlp.models.infinite.features import RandomUnits
from bayesmlp.models.kernels.kernel import Kernel
from bayesmlp.models.kernels.term import FittedTerm

_UNITS = 96


def with_terms(arrays: Arrays) -> Arrays:
    """The arrays of a layer, which has one kernel, or of a learned noise, which has a stack."""
    old = {
        name.removeprefix("kernel_"): v for name, v in arrays.items() if name.startswith("kernel_")
    }
    arrays = {name: v for name, v in arrays.items() if not name.startswith("kernel_")}
    dates = np.flatnonzero(arrays["inputs_days"])
    arrays["inputs_origins"] = np.zeros(len(arrays["inputs_days"]))
    arrays["inputs_months"] = np.zeros(len(arrays["inputs_days"]), int)
    further = np.flatnonzero(arrays["inputs_offsets"])
    if old["line"].ndim == 1:
        kernel = _kernel(old, further, dates)
        return arrays | packed(kernel) | packed({"units": _units(arrays, kernel)})
    stack = [{name: own[k] for name, own in old.items()} for k in range(len(old["line"]))]
    return arrays | packed({"kernels": [_kernel(own, further, dates) for own in stack]})


def _kernel(old: Arrays, further: np.ndarray, dates: np.ndarray) -> Kernel:
    count, designed = len(old["smooth"]), bool(old["gaussian"])
    line, rest = np.split(old["line"], [count])
    smooth, stepped = np.sqrt(old["variances"]).tolist()

    def term(kind: str, relevance: np.ndarray, **scales: float) -> FittedTerm:
        return FittedTerm(kind, {}, scales, np.arange(count), 1, relevance)

    radial = "Gaussian" if designed else "Matern32"
    terms = [
        term(radial, old["smooth"], amplitude=smooth, inverse_length=1.0),
        term("Exponential", old["stepped"] ** (2 / 3), amplitude=stepped, inverse_length=1.0),
    ]
    if len(further):
        terms.append(term("Line", line, amplitude=1.0, further=float(rest[0] / line[further[0]])))
    else:
        terms.append(term("Line", line, amplitude=1.0))
    if designed:
        terms.append(term("Quadratic", line, amplitude=float(rest[0] / line[0] ** 2)))
    if len(dates):
        variance, rate = old["wandering"].tolist()
        wandering = term(
            "OrnsteinUhlenbeck",
            np.ones(len(dates)),
            step=(2 * rate * variance) ** 0.5,
            inverse_length=rate,
        )
        terms.append(replace(wandering, inputs=dates))
    return Kernel(terms, "planned" if designed else "usual")


def _units(arrays: Arrays, kernel: Kernel) -> list[RandomUnits]:
    """One matrix mixed the units of all terms, which were of the inputs without their factors."""
    radial, stepped, line, *others = kernel.terms
    phases = np.split(arrays["phases"], 2)
    of_radial, of_stepped, mix = np.split(arrays["unit_mix"], [_UNITS, 2 * _UNITS])
    units = [
        RandomUnits(arrays["smooth_units"] / radial.relevance[:, None], phases[0], of_radial),
        RandomUnits(
            arrays["stepped_units"] / stepped.relevance[:, None] ** 1.5, phases[1], of_stepped
        ),
    ]
    further = line.scales.get("further", 0) * line.relevance[arrays["inputs_offsets"] > 0]
    factors = [np.r_[line.relevance, further]]
    for at in others:
        first, second = np.triu_indices(len(at.inputs))
        products = at.relevance[first] * at.relevance[second]
        factors.append(products if at.kind == "Quadratic" else np.ones(128 * len(at.inputs)))
    for own in factors:
        rows, mix = np.split(mix, [len(own)])
        units.append(RandomUnits(np.zeros(0), np.zeros(0), rows / own[:, None]))
    return units
