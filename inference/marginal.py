"""The likelihood of a linear layer with its weights integrated out, and a draw of them.

For Y ~ N(Φ S u, σ² I), with standard Normal u and diagonal S, the posterior of u has the precision
A = I + S ΦᵀΦ S / σ². Columns of Φ that are orthogonal give a diagonal block of A, which is
eliminated first. One Cholesky factor of the rest gives the density, its gradient and a draw.
"""

from typing import NamedTuple, Protocol

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable

from bayesmlp.inference.backend.machine.cholesky import InverseRoot
from bayesmlp.inference.density import CollapsedLikelihood


class ConjugateLayer(Protocol):
    """What the models' `OutputLayer` gives, and explains."""

    weights: list[Variable]
    squares: np.ndarray
    orthogonal: int
    moving: Variable | None
    known: np.ndarray
    roots: np.ndarray
    scales: Variable
    sds: Variable
    variances: Variable
    count: float
    constant: float
    potentials: list[Variable]
    size: tuple[int, int]

    def work(self, rows: int) -> float: ...


class _Solved(NamedTuple):
    """For some outputs: ½ log det A⁻¹, the squares that u explains, and the posterior of u."""

    half_log_det: Variable
    explained: Variable
    mean: Variable
    variance: Variable
    draw: Variable


def marginal(layer: ConjugateLayer, noise: Variable) -> CollapsedLikelihood:
    """The likelihood without the layer's weights, and a draw of them from Normal `noise`."""
    (size, p), scales, variances, slopes = layer.size, layer.scales, layer.variances, {}
    fixed, shared = len(layer.squares) - p, scales.type.shape[1] == 1
    gram, projected = layer.squares[:fixed, :fixed], layer.squares[:fixed, fixed:]
    if layer.moving is not None:
        solved, slopes[layer.moving] = _with_moving(layer, layer.moving, noise)
    elif layer.orthogonal == size:
        solved = _diagonal(np.diag(gram), projected, scales, variances, noise)
    else:
        outputs = [slice(None)] if shared else [slice(k, k + 1) for k in range(p)]
        parts = [
            _by_blocks(
                gram, layer.orthogonal, projected[:, k], scales[:, k], variances[k], noise[:, k]
            )
            for k in outputs
        ]
        solved = _Solved(*(pt.concatenate(each, axis=-1) for each in zip(*parts, strict=True)))
    misfit = np.diag(layer.squares)[fixed:] / variances - solved.explained
    value = solved.half_log_det - (misfit + layer.count * pt.log(2 * np.pi * variances)) / 2
    by_log_scale = solved.mean**2 - 1 + solved.variance
    by_log_variance = (misfit - by_log_scale.sum(axis=0) - layer.count) / 2
    if shared:
        by_log_scale = by_log_scale.sum(axis=1, keepdims=True)
        by_log_variance = by_log_variance.sum(keepdims=True)
    slopes |= {scales: by_log_scale / scales, variances: by_log_variance / variances}
    return CollapsedLikelihood(
        value.sum() + layer.constant, slopes, solved.draw * layer.sds, layer.potentials
    )


def _diagonal(
    squares: np.ndarray, projected: Variable, scales: Variable, variances: Variable, noise: Variable
) -> _Solved:
    precision = 1 + squares[:, None] * scales**2 / variances
    mean = projected * scales / (variances * precision)
    return _Solved(
        -pt.log(precision).sum(axis=0) / 2,
        (mean**2 * precision).sum(axis=0),
        mean,
        1 / precision,
        mean + noise / pt.sqrt(precision),
    )


def _dense(
    gram: Variable,
    size: int,
    projected: Variable,
    scales: Variable,
    variance: Variable,
    noise: Variable,
) -> tuple[_Solved, Variable]:
    """Also gives the inverse of A's Cholesky factor. Only the upper triangle of `gram` is read."""
    relative = scales / variance
    inverse = InverseRoot()(np.eye(size) + gram * scales * relative.T)
    white = inverse @ (relative * projected)
    solved = _Solved(
        pt.log(inverse.ravel()[:: size + 1]).sum(keepdims=True),  # its diagonal
        (white**2).sum(axis=0),
        inverse.T @ white,
        (inverse**2).sum(axis=0)[:, None],
        inverse.T @ (white + noise),
    )
    return solved, inverse


def _by_blocks(
    gram: np.ndarray,
    m: int,
    projected: np.ndarray,
    scales: Variable,
    variance: Variable,
    noise: Variable,
) -> _Solved:
    """The first m columns are orthogonal. The others see what those leave of them and of y."""
    if not m:
        return _dense(gram, len(gram), projected, scales, variance, noise)[0]
    cross = np.ascontiguousarray(gram[m:, :m])
    first = _diagonal(np.diag(gram)[:m], projected[:m], scales[:m], variance, noise[:m])
    gain = first.variance * scales[:m] / variance
    rest, inverse = _dense(
        gram[m:, m:] - cross @ (gain * scales[:m] * cross.T),
        len(cross),
        projected[m:] - cross @ (scales[:m] * first.mean),
        *(scales[m:], variance, noise[m:]),
    )
    doubt = ((inverse @ (scales[m:] * cross)) ** 2).sum(axis=0)[:, None]
    return _Solved(
        first.half_log_det + rest.half_log_det,
        first.explained + rest.explained,
        pt.concatenate([first.mean - gain * (cross.T @ (scales[m:] * rest.mean)), rest.mean]),
        pt.concatenate([first.variance + gain**2 * doubt, rest.variance]),
        pt.concatenate([first.draw - gain * (cross.T @ (scales[m:] * rest.draw)), rest.draw]),
    )


def _with_moving(
    layer: ConjugateLayer, design: Variable, noise: Variable
) -> tuple[_Solved, Variable]:
    """Also gives the density's slope in the moving design. All outputs share their scales."""
    (size, p), scales, known = layer.size, layer.scales, pt.constant(layer.known)
    k, moving = len(layer.squares) - p, layer.roots * design
    cross = known.T @ moving
    above = pt.concatenate([layer.squares[:k, :k], cross[:k]], axis=1)
    below = pt.concatenate([pt.zeros((size - k, k)), moving.T @ moving], axis=1)
    projected = pt.concatenate([layer.squares[:k, k:], cross[k:].T])
    solved, inverse = _dense(
        pt.concatenate([above, below]), size, projected, scales, layer.variances, noise
    )
    relative = (scales / layer.variances)[k:, 0]
    moments = p * (inverse[k:].T @ inverse[k:, k:]) + solved.mean @ solved.mean[k:].T
    mix = -scales * moments * relative
    by_known = pt.concatenate([mix[:k], solved.mean[k:].T * relative])
    return solved, layer.roots * (known @ by_known + moving @ mix[k:])
