"""The moves of the weights, the scales and the slots, each judged by the model's own density.

Most act on whitened weights, so the weights follow any change of a scale or a slot. Numba
compiles them all into `sweep`.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayesmlp.inference.backend.calling import Target, callee, evaluate
from bayesmlp.inference.slots.odds import Products, draw_value, find_odds, update_products
from bayesmlp.inference.slots.whitening import (
    AMPLITUDE,
    STRENGTH,
    VARIANCE,
    Whitening,
    dot,
    to_weights,
    to_white,
    white_slopes,
    whitening,
)
from bayesmlp.inference.slots.working import Rotated

_MOST_TURNS = 8
_SCALE_ACCEPTANCE, _PATH_ACCEPTANCE = 0.4, 0.8
_SCALE_MOVES = 2  # of each scale in a sweep, since they cost far less than the slots' moves
# Whether the amplitude changes, whether the strength does, and whether the weights offset that
_STRETCHES = ((1, 1, 0), (1, 0, 0), (0, 1, 0), (1, 1, 0), (1, 0, 1), (0, 1, 1))
_POWERS = (1.0, 1.0, 2.0)  # of the target's unit, in the amplitude, the strength and the variance
_USUAL_SIGMA = 0.3
# The amplitudes that `_boost` favours: their median in units of σ, and the sd of their log
_BRIDGE, _BRIDGE_WIDTH = 0.8, 0.35


class Space(NamedTuple):
    """Where things are among the density's inputs, which begin with the scales' logs."""

    scales: np.ndarray
    """Each output's amplitude, strength, variance and sds of groups; −1 if it is always 1."""
    weights: int
    slots: int
    tau: float
    chances: np.ndarray
    boost: float = 0.0
    """The most that `_boost` adds."""


class _Visit(NamedTuple):
    """A point, with the log density of its whitened weights as its `height`."""

    q: np.ndarray
    slots: np.ndarray
    mapping: Whitening
    white: np.ndarray
    density: np.ndarray
    height: float


def sweep(
    target: Target,
    space: Space,
    rotated: Rotated,
    products: Products,
    q: np.ndarray,
    strides: np.ndarray,
    tuning_rate: float,
    sweeps: int,
    rng: Generator,
) -> tuple[np.ndarray, int, int, int]:
    """Move everything, so many times. Returns the point, and counts of the work done.

    Those are the moves accepted, the moves made, and the sweeps with any that `_boost` adds.
    `strides` holds the step of each scale, and lastly the angle of a path's turn.
    """
    visit, accepted, made = _visit_at(target, space, rotated, q, len(products.slots)), 0, 0
    done = 0
    while sweeps:
        visit, moved = _move_weights(target, space, rotated, visit, strides[-1], rng)
        strides[-1] = min(strides[-1] * np.exp(tuning_rate * (moved - _PATH_ACCEPTANCE)), np.pi / 2)
        accepted, made = accepted + moved, made + 1
        for turn in range(_SCALE_MOVES * space.weights):
            number = turn % space.weights
            visit, moved = _move_scale(target, space, rotated, visit, number, strides[number], rng)
            strides[number] *= np.exp(tuning_rate * (moved - _SCALE_ACCEPTANCE))
            accepted, made = accepted + moved, made + 1
        if space.scales[0, VARIANCE] < 0:  # with a σ, the stand-in is good enough
            for dense, strong, offset in _STRETCHES:
                visit, moved = _stretch(target, space, rotated, visit, dense, strong, offset, rng)
                accepted, made = accepted + moved, made + 1
        visit, moved, tried = _move_slots(target, space, rotated, products, visit, rng)
        accepted, made = accepted + moved, made + tried
        sweeps -= 0 if rng.random() * _boost(space, visit.q) > 1 else 1
        done += 1
    return visit.q, accepted, made, done


@callee
def _has_one_sigma(space: Space) -> bool:
    """Whether there is one output, with all three scales and no groups."""
    return space.scales.size == space.weights == len(_POWERS)


@callee
def _boost(space: Space, q: np.ndarray) -> float:
    """The factor by which a chain favours this point, so that it crosses between two modes.

    Either the dense part or a few columns may explain y, and amplitudes in between are unlikely.
    Those are measured against σ, since strong clinical columns make both a smaller share of y.
    A sweep counts only with one over this factor for a chance, which undoes the favour exactly.
    """
    if not _has_one_sigma(space):
        return 1.0
    distance = (q[AMPLITUDE] - q[VARIANCE] / 2 - np.log(_BRIDGE)) / _BRIDGE_WIDTH
    return 1 + space.boost * np.exp(-distance * distance / 2)


@callee
def _scales(space: Space, q: np.ndarray) -> np.ndarray:
    scales = np.empty(space.scales.shape)
    for o in range(len(scales)):
        for kind, place in enumerate(space.scales[o]):
            scales[o, kind] = np.exp(q[place]) if place >= 0 else 1.0
    return scales


@callee
def _by_output(flat: np.ndarray, mapping: Whitening, rotated: Rotated, factor: float) -> np.ndarray:
    """The model's weights, or their gradient, as (outputs, weights) and times a factor."""
    outputs, count = len(mapping.root), rotated.axes.shape[1] + mapping.root.shape[1]
    values = np.empty((outputs, count))
    for o in range(outputs):
        for j in range(count):
            values[o, j] = factor * flat[j * outputs + o]
    return values


@callee
def _visit(
    target: Target,
    space: Space,
    rotated: Rotated,
    q: np.ndarray,
    slots: np.ndarray,
    mapping: Whitening,
    white: np.ndarray,
) -> _Visit:
    q, weights = q.copy(), to_weights(rotated, mapping, white)
    for o in range(len(weights)):
        for j in range(weights.shape[1]):
            q[space.weights + j * len(weights) + o] = space.tau * weights[o, j]
    for k in range(len(slots)):
        q[space.slots + k] = slots[k]
    density = evaluate(target, q)
    height = density[0] + mapping.log_jacobian + np.log(_boost(space, q))
    return _Visit(q, slots, mapping, white, density, height)


@callee
def _visit_at(target: Target, space: Space, rotated: Rotated, q: np.ndarray, count: int) -> _Visit:
    slots = np.empty(count, np.int64)
    for k in range(count):
        slots[k] = q[space.slots + k]
    mapping = whitening(rotated, _scales(space, q), slots)
    weights = _by_output(q[space.weights :], mapping, rotated, 1 / space.tau)
    return _visit(target, space, rotated, q, slots, mapping, to_white(rotated, mapping, weights))


@callee
def _choose(old: _Visit, new: _Visit, log_hastings: float, rng: Generator) -> tuple[_Visit, int]:
    log_ratio = new.height - old.height + log_hastings
    if np.isfinite(new.height) and np.log(rng.random()) < log_ratio:
        return new, 1
    return old, 0


@callee
def _move_weights(
    target: Target, space: Space, rotated: Rotated, start: _Visit, angle: float, rng: Generator
) -> tuple[_Visit, int]:
    """A Hamiltonian path that is exact under the stand-in (Shahbaba and others, 2014).

    Some paths take small turns, which get them out of places where the stand-in is poor.
    """
    angle *= 0.25 ** rng.random()
    turns, size = min(int(np.ceil(1.2 / angle)), _MOST_TURNS), start.white.size
    angle *= 0.6 + 0.4 * rng.random()
    visit, momentum, cos, sin = start, np.empty(size), np.cos(angle), np.sin(angle)
    for i in range(size):
        momentum[i] = rng.standard_normal()
    energy = dot(momentum, momentum, size) / 2
    for turn in range(turns + 1):
        by_weights = _by_output(
            visit.density[1 + space.weights :], start.mapping, rotated, space.tau
        )
        slopes, white = white_slopes(rotated, start.mapping, by_weights).ravel(), visit.white.copy()
        position, kick = white.ravel(), angle if 0 < turn < turns else angle / 2
        for i in range(size):
            momentum[i] += kick * (slopes[i] + position[i])
        if turn < turns:
            for i in range(size):
                x, p = position[i], momentum[i]
                position[i], momentum[i] = cos * x + sin * p, cos * p - sin * x
            visit = _visit(target, space, rotated, start.q, start.slots, start.mapping, white)
    return _choose(start, visit, energy - dot(momentum, momentum, size) / 2, rng)


@callee
def _move_scale(
    target: Target,
    space: Space,
    rotated: Rotated,
    old: _Visit,
    number: int,
    stride: float,
    rng: Generator,
) -> tuple[_Visit, int]:
    """A random walk of one scale's log."""
    q = old.q.copy()
    q[number] += stride * _mixed_normal(rng)
    mapping = whitening(rotated, _scales(space, q), old.slots)
    return _choose(old, _visit(target, space, rotated, q, old.slots, mapping, old.white), 0.0, rng)


@callee
def _stretch(
    target: Target,
    space: Space,
    rotated: Rotated,
    old: _Visit,
    dense: int,
    strong: int,
    offset: int,
    rng: Generator,
) -> tuple[_Visit, int]:
    """Change scales without the stand-in's help, which is poor where classes nearly separate.

    Either the weights stay, so that the function grows with the scales, or they `offset` them.
    """
    q, change = old.q.copy(), (0.2 if offset else 0.4) * _mixed_normal(rng)
    outputs, size, log_jacobian = len(old.white), old.white.size, 0.0
    for kind, chosen, start, end in (
        (AMPLITUDE, dense, 0, outputs * rotated.axes.shape[1]),
        (STRENGTH, strong, size - outputs * len(old.slots), size),
    ):
        if chosen and space.scales[0, kind] >= 0:
            for place in range(space.scales[0, kind], space.scales[-1, kind] + 1):
                q[place] += change
            for j in range(start, end if offset else start):
                q[space.weights + j] *= np.exp(-change)
                log_jacobian -= change
    new = _visit_at(target, space, rotated, q, len(old.slots))
    # This move is of the weights themselves, so the whitening's part in the heights is undone.
    log_jacobian += old.mapping.log_jacobian - new.mapping.log_jacobian
    return _choose(old, new, log_jacobian, rng)


@callee
def _mixed_normal(rng: Generator) -> float:
    """A step of any size, since a scale's log is vague when it is small and sharp when not."""
    return np.exp(0.7 * rng.standard_normal()) * rng.standard_normal()


@callee
def _move_slots(
    target: Target,
    space: Space,
    rotated: Rotated,
    products: Products,
    visit: _Visit,
    rng: Generator,
) -> tuple[_Visit, int, int]:
    """Propose a Gibbs draw under the stand-in for each slot in turn.

    Where one output has its own σ, all its scales follow the misfit that the new column leaves.
    Otherwise a strong column could hardly leave, nor enter. The odds are then found at scales
    that keep only their ratios, which this move does not change.
    """
    scales, odds = _scales(space, visit.q), np.empty(len(space.chances), np.float32)
    follow = _has_one_sigma(space)
    if follow:
        factor = _USUAL_SIGMA / np.sqrt(scales[0, VARIANCE])
        for kind in range(len(_POWERS)):
            scales[0, kind] *= factor ** _POWERS[kind]
    current = whitening(rotated, scales, visit.slots)
    update_products(products, rotated, current, visit.slots, np.bool_(True))
    accepted, tried, found_for_empty = 0, 0, False
    for k in range(len(visit.slots)):
        old, slots = visit.slots[k], visit.slots.copy()
        if old or not found_for_empty:  # all empty slots have the same odds
            slots[k] = 0
            others = whitening(rotated, scales, slots) if old else current
            find_odds(odds, space.chances, products, scales, others, slots, follow)
        slots[k] = new = draw_value(odds, rng.random())
        if new != old:
            q, changed = visit.q.copy(), whitening(rotated, scales, slots)
            for kind in range(len(_POWERS) if follow else 0):
                q[kind] += _POWERS[kind] / 2 * np.log(changed.misfit / current.misfit)
            mapping = whitening(rotated, _scales(space, q), slots) if follow else changed
            proposed = _visit(target, space, rotated, q, slots, mapping, visit.white)
            visit, moved = _choose(visit, proposed, np.log(np.float64(odds[old]) / odds[new]), rng)
            accepted, tried = accepted + moved, tried + 1
            if moved:
                current = changed
            if moved and new:
                update_products(products, rotated, current, slots, np.bool_(False))
        found_for_empty = not visit.slots[k]
    return visit, accepted, tried
