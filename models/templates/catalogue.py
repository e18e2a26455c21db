"""The priors and the likelihoods by name: where the source of each is, and what it needs of a fit.

Saved models rely on what each name means, so a changed prior or likelihood needs a new name.
"""

from typing import NamedTuple

from bayesmlp.models.defaults.options import VAGUE_NOISE


class Prior(NamedTuple):
    """`module` has the function NAME_network, and NAME_line if it has one without hidden layers."""

    module: str
    title: str
    activation: str = "relu"
    learns_scales: bool = False
    """Whether it finds its own scales, as the defaults do. No τ₀ is then searched for, and
    two classes share one output."""
    class_scale: float = 1.0
    noise_prior: tuple[float, float] = VAGUE_NOISE
    """In place of that search: τ₀ for classes, and the prior of σ² on a standardised target."""
    finite: bool = True
    """Whether it has layers and an activation. Otherwise it has fixed features."""
    layers: tuple[int, ...] = (16,)
    """Its default widths, unless they are searched for."""
    may_be_linear: bool = True
    for_wide_tables: bool = False
    likelihood: str = "normal"
    """Its default for numbers."""
    transforms: bool = False
    """Whether a skewed target is transformed for it, and missing cells are imputed."""


PRIORS: dict[str, Prior] = {
    "infinite": Prior(
        "functions.infinite",
        "a Gaussian process",
        learns_scales=True,
        finite=False,
        may_be_linear=False,
        likelihood="learned",
        transforms=True,
    ),
    "sparse": Prior(
        "functions.sparse",
        "a few strong columns, beside a small part of every column",
        learns_scales=True,
        noise_prior=(2.0, 0.2),
        finite=False,
        for_wide_tables=True,
        likelihood="uneven",
    ),
    "adaptive": Prior(
        "functions.adaptive",
        "a network with learned scales",
        activation="smooth_relu",
        learns_scales=True,
        class_scale=1.4,  # log odds range more widely than a standardised target does
        noise_prior=(0.5, 0.005),
        transforms=True,
    ),
    "deep": Prior(
        "functions.deep",
        "a deep network with learned scales",
        activation="smooth_relu",
        learns_scales=True,
        class_scale=1.4,
        may_be_linear=False,
        likelihood="flexible",
        transforms=True,
        layers=(16, 16, 16),
    ),
    "normal": Prior("regression", "the network of Monemi, Taheri and Amini (2025)"),
    "laplace": Prior("functions.laplace", "a network with Laplace weights"),
    "hierarchical": Prior("functions.scaled", "a network with a scale for each layer"),
    "ard": Prior("functions.scaled", "a network with a scale for each input"),
    "hierarchical_ard": Prior("functions.scaled", "a network with scales for inputs and layers"),
    "horseshoe": Prior("functions.horseshoe", "a network beside a sparse line"),
}


def prior_named(prior: object) -> Prior:
    """What a name needs. One that only a user's model file knows needs what the paper's does."""
    return PRIORS.get(prior, PRIORS["normal"]) if isinstance(prior, str) else PRIORS["normal"]


class Likelihood(NamedTuple):
    """The kind of outcome that it is for, and the module with the function NAME_likelihood."""

    task: str
    module: str


# The first of each task is its usual one.
LIKELIHOODS: dict[str, Likelihood] = {
    "normal": Likelihood("regression", "regression"),
    "learned": Likelihood("regression", "outcomes.numbers"),
    "uneven": Likelihood("regression", "outcomes.numbers"),
    "flexible": Likelihood("regression", "outcomes.numbers"),
    "student_t": Likelihood("regression", "outcomes.numbers"),
    "heteroscedastic": Likelihood("regression", "outcomes.numbers"),
    "heteroscedastic_t": Likelihood("regression", "outcomes.numbers"),
    "negative_binomial": Likelihood("counts", "outcomes.counts"),
    "poisson": Likelihood("counts", "outcomes.counts"),
    "zero_inflated_poisson": Likelihood("counts", "outcomes.counts"),
    "zero_inflated_negative_binomial": Likelihood("counts", "outcomes.counts"),
    "binomial": Likelihood("binomial", "outcomes.successes"),
    "categorical": Likelihood("classification", "outcomes.classes"),
    "ordinal": Likelihood("ordinal", "outcomes.classes"),
    "hazard": Likelihood("survival", "outcomes.survival"),
}
NORMAL_LIKELIHOODS = ("normal", "learned", "uneven")


def usual_likelihood(task: str) -> str:
    return next(name for name, entry in LIKELIHOODS.items() if entry.task == task)
