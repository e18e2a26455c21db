"""How the Gaussian process sees the inputs: their scales, ranks, seasons and planned levels."""
