"""Hamiltonian paths for a deep network, with a Kronecker-factored mass matrix.

The units of a layer are strongly correlated, so the posterior is far narrower along some mixes of
its weights than along any one weight. The gradient's covariance is the posterior's mean curvature.
As in Shampoo (Gupta, Koren and Singer, 2018), that of a matrix of weights is taken to be the
Kronecker product of one factor for its rows and one for its columns.
"""

from dataclasses import dataclass

import numpy as np

from bayesmlp.inference.backend.kronecker import Block, Kronecker, blocks_of
from bayesmlp.inference.density import LogDensity
from bayesmlp.inference.proposals.base import UPDATES, Proposal, Shapes, State, Tuning, positive
from bayesmlp.inference.proposals.hamiltonian import path_steps

_RENEW_EVERY, _WINDOW = 5, 30  # in paths
# The curvature changes as a chain moves, so the mass follows only a power of it.
_WITHIN_BLOCKS, _BETWEEN_BLOCKS, _DAMPING = 0.7, 0.5, 0.1
_NIMBLE_UPDATES = 15


def _path(target: LogDensity, state: State, rng: np.random.Generator) -> tuple:
    q, density, step, scales, settings = state
    blocks = blocks_of(target.shapes)
    inverse_mass, root_mass = (Kronecker(len(q), blocks, half) for half in scales.reshape(2, -1))
    steps = path_steps(step, settings, rng)
    white = rng.standard_normal(len(q))
    target.energy = 0.5 * (white @ white) - density[0]
    with np.errstate(all="ignore"):
        velocity = step * inverse_mass.times(root_mass.times(white) + 0.5 * step * density[1:])
        factors = inverse_mass.values.copy()
        factors[: len(q)] *= step**2
        new, velocity, density = target.leapfrog(q, velocity, factors, steps, blocks)
        final = root_mass.times(velocity / step - 0.5 * step * inverse_mass.times(density[1:]))
        return new, density, 0.5 * (white @ white - final @ final), steps


@dataclass(frozen=True)
class Preconditioned(Proposal):
    """A leapfrog path whose mass matrix is learned in warm-up, and follows the variables' shapes.

    The path takes its gradients in single precision. Its end is accepted or rejected by the exact
    density, so the chain is exact all the same.

    Parameters
    ----------
    target_accept, path_length, max_steps : as for `Hamiltonian`.
    """

    target_accept: float = 0.8
    path_length: float = 6.0
    max_steps: int = 120

    kernel = staticmethod(_path)
    compiled = False
    uses_gradient = True
    rough_gradient = True
    keeps_tuning = True

    def __post_init__(self) -> None:
        positive("path_length", self.path_length)
        positive("max_steps", self.max_steps)
        if not 0 < self.target_accept < 1:
            raise ValueError(f"target_accept={self.target_accept!r} must lie between 0 and 1.")

    def start(self, transformed: np.ndarray, shapes: Shapes) -> Tuning:
        size, blocks = len(transformed), blocks_of(shapes)
        identities = [np.eye(n).ravel() for own in blocks for n in (own.rows, own.columns)]
        scales = np.tile(np.concatenate([np.ones(size), *identities]), 2)
        settings = np.array([self.path_length, self.max_steps], dtype=float)
        tuning = Tuning(scales, settings, self.target_accept)
        tuning.found = {"blocks": blocks, "gradients": [], "paths": 0}
        tuning.restart(0.002)
        return tuning

    def observe(self, tuning: Tuning, gradient: np.ndarray) -> None:
        found = tuning.found
        found["paths"] += 1
        # The first paths are far from the posterior, so the window grows.
        window = int(np.clip(found["paths"] // 2, 4, _WINDOW))
        found["gradients"] = [*found["gradients"], gradient][-window:]
        gradients = np.array(found["gradients"])
        if found["paths"] % _RENEW_EVERY or not np.isfinite(gradients).all():
            return
        before = Kronecker(len(gradient), found["blocks"], tuning.scales.reshape(2, -1)[0])
        inverse_mass, root_mass = _mass(gradients, found["blocks"])
        # Keep the stiffest directions' step as it was.
        old, new = (np.sum(gradients * own.times(gradients)) for own in (before, inverse_mass))
        tuning.scales = np.concatenate([inverse_mass.values, root_mass.values])
        tuning.restart(tuning.step * np.sqrt((old + 1e-12) / (new + 1e-12)))
        tuning.adaptation[UPDATES] = min(found["paths"], _NIMBLE_UPDATES)


def _mass(gradients: np.ndarray, blocks: tuple[Block, ...]) -> tuple[Kronecker, Kronecker]:
    """The inverse and the square root of the mass matrix, from some recent gradients."""
    curvatures = 1 + np.mean(gradients**2, axis=0)
    masses, inverses, roots = curvatures**_BETWEEN_BLOCKS, [], []
    for block in blocks:
        own = block.of(gradients)
        for vectors in (np.concatenate(own, axis=1), np.concatenate(own).T):
            squares = vectors @ vectors.T
            values, axes = np.linalg.eigh(squares * len(squares) / (np.trace(squares) + 1e-300))
            values = (np.maximum(values, 0) + _DAMPING) ** _WITHIN_BLOCKS
            inverses.append((axes / values) @ axes.T)
            roots.append((axes * np.sqrt(values)) @ axes.T)
        shaped = 1 + np.mean(own * (inverses[-2] @ own @ inverses[-1]))
        masses[block.place] = shaped / curvatures[block.place].mean() ** (1 - _BETWEEN_BLOCKS)
    inverse = np.concatenate([1 / masses, *map(np.ravel, inverses)])
    root = np.concatenate([np.sqrt(masses), *map(np.ravel, roots)])
    return Kronecker(len(masses), blocks, inverse), Kronecker(len(masses), blocks, root)
