"""Rewrite a graph into forms that cannot overflow, such as log(sigmoid(x)) into −softplus(−x)."""

from collections.abc import Sequence

from pymc.pytensorf import rewrite_pregrad
from pytensor.compile import optdb
from pytensor.graph import FunctionGraph, Variable, rewrite_graph
from pytensor.graph.rewriting.db import RewriteDatabaseQuery

_NEEDLESS = ("shape_unsafe", "dot_diag_to_elemwise")  # the second is slow to rule out
_ALGEBRA = RewriteDatabaseQuery(
    include=["fast_run", "local_check_parameter_to_ninf_switch"],
    # These only arrange the work for PyTensor's backends, as do all that come after the cutoff.
    exclude=[
        "BlasOpt",
        "cxx_only",
        "dot_diag_to_elemwise",
        "local_pow_to_nested_squaring",
        "specialize_matmul_to_batched_dot",
    ],
    position_cutoff=3.1,
)


def stabilised(value: Variable, *, shipped: bool = False) -> Variable:
    """A log density in the form that PyMC differentiates. A shipped model needs fewer rewrites."""
    graph = FunctionGraph(outputs=[value], copy_inputs=False, copy_orphans=False)
    if shipped:
        rewrite_graph(graph, include=("canonicalize", "stabilize"), exclude=_NEEDLESS)
    else:
        rewrite_pregrad(graph)
    return graph.outputs[0]


def as_pymc_runs(outputs: Sequence[Variable]) -> list[Variable]:
    """The outputs after the algebra that PyMC applies when it compiles them.

    A gradient needs this. That of switch(a > 0, sqrt(a), 0) is written as 0 × NaN for a negative a,
    and only a rewrite that moves the product inside the switch makes it 0.
    """
    graph = FunctionGraph(outputs=list(outputs), copy_inputs=False, copy_orphans=False)
    optdb.query(_ALGEBRA).rewrite(graph)
    return list(graph.outputs)
