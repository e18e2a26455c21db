"""`with_likelihood` and its kin, which declare y by a likelihood's name."""

from dataclasses import replace
from functools import partial

import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable as Tensor

from bayesmlp.models.defaults.options import lookup
from bayesmlp.models.fitting.building import kept, required
from bayesmlp.models.infinite.noise.learned import NoiseAround
from bayesmlp.models.parts.departures import NoDepartures, departing_gaps, departure
from bayesmlp.models.parts.rounding import with_rounding
from bayesmlp.models.parts.scales import learned_scale
from bayesmlp.models.parts.uneven import uneven_factor
from bayesmlp.models.released.network import Network
from bayesmlp.models.templates.catalogue import LIKELIHOODS, usual_likelihood


def is_classical(network: Network) -> bool:
    """Whether y has just its textbook distribution, as it does without hidden layers."""
    return network.is_linear or kept(NoDepartures) is not None


def varying_gaps(gaps: Tensor, network: Network, scale: float) -> Tensor:
    return gaps if is_classical(network) else departing_gaps(gaps, network.inputs, scale)


def noise_factor(likelihood: str, network: Network) -> Tensor | float:
    """Each row's factor on σ: 1, unless the likelihood is "learned" or "uneven"."""
    if likelihood == "uneven":
        return uneven_factor(network.inputs)
    if likelihood != "learned":
        return 1.0
    build = required("The learned noise")
    if not build.declared.functions:
        raise ValueError("the learned noise is fitted around f(x), which must come from with_prior")
    function = build.declared.functions[0]
    noise = NoiseAround(build, function, function.f)
    build.learns_tails = True
    build.last_steps.append(partial(_finish_noise, noise))
    return noise.factor


def _finish_noise(noise: NoiseAround, model: pm.Model) -> None:
    """These files do not show the errors' evidence on σ², so it enters as a potential."""
    y, errors, factor = model.observed_RVs[0], noise.part.errors, noise.factor
    if errors is None or factor not in set(ancestors([y])):
        return
    f, sd = y.owner.op.dist_params(y.owner)
    sigma = graph_replace(sd, {factor: pt.ones(factor.type.shape[1:], "float64")[None]})[0]
    power, weight = errors.evidence()
    ratio = errors.variances / sigma.ravel() ** 2
    with model:
        pm.Potential("noise_estimate", (power * pt.log(ratio) - weight * ratio).sum())
        noise.declare_new_rows(y, f, sigma)


def with_likelihood(
    likelihood: str,
    f: Tensor,
    sigma: Tensor | None,
    targets: Tensor,
    network: Network,
    noise_floor: bool = False,
) -> Tensor:
    """Declare `y` under the likelihood of that name: for numbers or, without a `sigma`, counts."""
    task = "counts" if sigma is None else "regression"
    lookup({k: v for k, v in LIKELIHOODS.items() if v.task == task}, likelihood, "likelihood")
    if likelihood == usual_likelihood(task):
        raise ValueError(f"likelihood={likelihood!r} is declared by the model file itself.")
    observed = {"observed": targets, "shape": f.shape}
    if sigma is None:
        return _counts(likelihood, f, network, observed)

    def varying(spread: float, floor: float) -> Tensor:
        small = replace(
            network, hidden_layer_sizes=(4,), activation="relu", fan_in=True, input_gain=1
        )
        g = small(lambda name, shape: pm.Normal(f"noise_{name}", 0, spread, shape=shape))
        scale = sigma * pt.exp(g / pt.sqrt(1 + (g / 4) ** 2))
        return with_rounding(scale, targets, floor) if noise_floor else scale

    if likelihood == "student_t":
        return pm.StudentT("y", 2 + pm.Gamma("nu_excess", 2, 0.1), mu=f, sigma=sigma, **observed)
    if likelihood == "heteroscedastic_t":
        return pm.StudentT("y", 8, mu=f, sigma=varying(0.5, 0.1), **observed)
    if likelihood == "heteroscedastic":
        return pm.Normal("y", f, varying(0.7, 12**-0.5), **observed)
    return pm.Normal("y", f, sigma * noise_factor(likelihood, network), **observed)


def _counts(likelihood: str, f: Tensor, network: Network, observed: dict) -> Tensor:
    if likelihood == "poisson":
        return pm.Poisson("y", pt.exp(f), **observed)
    distribution = pm.ZeroInflatedPoisson
    if likelihood == "zero_inflated_negative_binomial":
        size = 1 / (1e-6 + learned_scale("dispersion") ** 2)
        distribution = partial(pm.ZeroInflatedNegativeBinomial, alpha=size)
    psi = 1 - pm.Beta("zero_share", 1, 1)
    if not is_classical(network):
        psi = pt.sigmoid(pm.math.logit(psi) - departure(network.inputs, 0.02))
    return distribution("y", psi=psi, mu=pt.exp(f) / psi, **observed)
