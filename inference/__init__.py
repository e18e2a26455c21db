"""From a PyMC model to draws and predictions. Nothing here knows of networks."""

from bayesmlp.inference.convergence import thin_by_acf
from bayesmlp.inference.metropolis import JointMetropolis
from bayesmlp.inference.proposals.hamiltonian import Hamiltonian
from bayesmlp.inference.proposals.langevin import Langevin
from bayesmlp.inference.proposals.preconditioned import Preconditioned
from bayesmlp.inference.proposals.random_walk import RandomWalk
from bayesmlp.inference.slots.step import SlotMetropolis

__all__ = [
    "Hamiltonian",
    "JointMetropolis",
    "Langevin",
    "Preconditioned",
    "RandomWalk",
    "SlotMetropolis",
    "thin_by_acf",
]
