"""Generated tables, each a function of a seed that returns X and y, with 1,000 test rows last."""

import numpy as np

TEST_ROWS = 1000


def _with_noise(rng: np.random.Generator, X: np.ndarray, f: np.ndarray, sd: float) -> tuple:
    return X, f / f.std() + sd * rng.normal(size=len(f))


def collinear(seed: int) -> tuple:
    """100 spectra of 100 channels: smooth curves, whose faint components carry the signal."""
    rng, grid = np.random.default_rng(seed), np.linspace(0, 1, 100)
    shapes = np.cos(np.pi * np.arange(10)[:, None] * grid)
    scores = rng.normal(size=(100 + TEST_ROWS, 10))
    X = (scores * 0.45 ** np.arange(10)) @ shapes + 1e-3 * rng.normal(size=(len(scores), 100))
    return _with_noise(rng, X, scores[:, :6] @ rng.normal(size=6), 0.2)


def correlated(seed: int) -> tuple:
    """120 rows of 20 columns, every two correlated at 0.98, with the signal in their contrasts."""
    rng = np.random.default_rng(seed)
    own = rng.normal(size=(120 + TEST_ROWS, 20))
    X = 0.99 * rng.normal(size=(len(own), 1)) + 0.14 * own
    weights = rng.normal(size=20)
    return _with_noise(rng, X, X @ (weights - weights.mean()), 0.3)


def sparse(seed: int) -> tuple:
    """100 rows of 200 columns, of which 5 matter."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(100 + TEST_ROWS, 200))
    return _with_noise(rng, X, X[:, :5].sum(axis=1), 0.4)


def dense(seed: int) -> tuple:
    """100 rows of 30 columns, which all matter."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(100 + TEST_ROWS, 30))
    return _with_noise(rng, X, X @ rng.normal(size=30), 0.3)


def pure_noise(seed: int) -> tuple:
    """80 rows of 100 columns, of which none matters."""
    rng = np.random.default_rng(seed)
    return rng.normal(size=(80 + TEST_ROWS, 100)), rng.normal(size=80 + TEST_ROWS)


def mixed_units(seed: int) -> tuple:
    """60 rows of 500 columns that share 5 factors, in units from 0.001 to 1,000."""
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=(60 + TEST_ROWS, 5))
    X = factors @ rng.normal(size=(5, 500)) + 2 * rng.normal(size=(len(factors), 500))
    return _with_noise(rng, X * 10 ** rng.uniform(-3, 3, 500), factors @ rng.normal(size=5), 0.4)


TABLES = {f.__name__: f for f in (collinear, correlated, sparse, dense, pure_noise, mixed_units)}
