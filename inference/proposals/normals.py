"""Standard Normal numbers by the ziggurat method (Marsaglia and Tsang, 2000), a vector at a time.

Drawing a random walk's steps one by one from NumPy costs more than evaluating a small network.
Here the 99% of draws that need no test come from one loop that the compiler vectorises.
"""

import numpy as np
from numpy import uint64

from bayesmlp.inference.backend.calling import callee

# The tail's start, and the area of each of the 256 layers under exp(−x² / 2).
_TAIL, _AREA = 3.6541528853610088, 4.92867323399e-3


def _layer_widths() -> np.ndarray:
    widths = [_AREA / np.exp(-0.5 * _TAIL**2), _TAIL]
    while len(widths) < 256:
        widths.append(np.sqrt(-2 * np.log(_AREA / widths[-1] + np.exp(-0.5 * widths[-1] ** 2))))
    return np.array([*widths, 0.0])


_WIDTHS = _layer_widths()


@callee
def standard_normals(size: int, rng: np.random.Generator) -> np.ndarray:
    """`size` independent N(0, 1) numbers."""
    normals, layers = np.empty(size), np.empty(size, np.uint8)
    seed = uint64(rng.random() * 2.0**53) << uint64(11)
    for i in range(size):
        # SplitMix64 (Steele, Lea and Flood, 2014): a hash of a counter.
        bits = seed + uint64(i) * uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ (bits >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)
        bits ^= bits >> uint64(31)
        layer = bits & uint64(255)
        normals[i] = (np.int64(bits) >> 11) * 2.0**-52 * _WIDTHS[layer]
        layers[i] = layer
    for i in range(size):
        drawn = int(np.int64(layers[i]))
        if abs(normals[i]) >= _WIDTHS[drawn + 1]:
            normals[i] = _at_the_edge(normals[i], drawn, rng)
    return normals


@callee
def _at_the_edge(x: float, layer: int, rng: np.random.Generator) -> float:
    if layer == 0:
        while True:
            beyond = rng.standard_exponential() / _TAIL
            if 2 * rng.standard_exponential() > beyond**2:
                return np.sign(x) * (_TAIL + beyond)
    low, high = np.exp(-0.5 * _WIDTHS[layer] ** 2), np.exp(-0.5 * _WIDTHS[layer + 1] ** 2)
    under_the_curve = low + (high - low) * rng.random() < np.exp(-0.5 * x * x)
    return x if under_the_curve else rng.standard_normal()
