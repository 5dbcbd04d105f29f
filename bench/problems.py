"""The random problems that the benchmarks share."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


def weights(k: int, n: int, seed: int = 0) -> tuple[Array, Array, Array]:
    """J with rows of length near 1, normal w, and a covariance with eigenvalues from 0.01 to 1."""
    rng = np.random.default_rng(seed)
    axes = np.linalg.qr(rng.normal(size=(n, n)))[0]
    cov = (axes * np.geomspace(1, 0.01, n)) @ axes.T
    return rng.normal(size=(k, n)) / np.sqrt(n), rng.normal(size=k), (cov + cov.T) / 2


def normal(*shape: int) -> Array:
    return np.random.default_rng(shape).normal(size=shape)
