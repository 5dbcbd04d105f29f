"""Large symmetric eigenproblems, which SciPy does best. SciPy is imported only when needed."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from .._support.arrays import Array

if TYPE_CHECKING:
    from scipy.sparse.linalg import LinearOperator


def diagonalise_in_place(matrix: Array, values: Array, vectors: bool) -> None:
    """For the core. Fills `values`, and if asked puts the eigenvectors in the rows of `matrix`."""
    from scipy.linalg import eigh, eigvalsh

    if vectors:
        values[:], matrix.T[:] = eigh(matrix.T, overwrite_a=True, check_finite=False, driver="evd")
    else:
        values[:] = eigvalsh(matrix.T, overwrite_a=True, check_finite=False)


def symmetric_operator(size: int, apply: Callable[[Array], Array]) -> LinearOperator[np.float64]:
    from scipy.sparse.linalg import LinearOperator

    methods: dict[str, Any] = dict.fromkeys(("matvec", "rmatvec", "matmat", "rmatmat"), apply)
    return LinearOperator(shape=(size, size), dtype=np.dtype(np.float64), **methods)


def fill_largest_eigenpairs(
    apply: Callable[[Array], Array], trace: float, values: Array, vectors: Array
) -> None:
    """For the core. Fills `values`, and the rows of `vectors`."""
    count, size = vectors.shape
    values[:], vectors.T[:] = _largest_eigenpairs(size, apply, count, trace)


def _largest_eigenpairs(
    size: int, apply: Callable[[Array], Array], count: int, trace: float
) -> tuple[Array, Array]:
    """Lanczos on a positive semi-definite operator. Values ascend, and vectors are columns.

    Lanczos can miss copies of a repeated eigenvalue, which Σ = σ²I gives F in plenty. So the search
    is repeated, orthogonally to what was found, until it finds nothing larger.
    """
    from scipy.sparse.linalg import eigsh

    rng = np.random.default_rng(0)
    if trace == 0:
        return np.zeros(count), np.eye(size, count)
    values, vectors = np.empty(0), np.empty((size, 0))

    def deflated(v: Array) -> Array:
        # The mean eigenvalue as a shift keeps the operator from being zero once its range is found.
        v = v - vectors @ (vectors.T @ v)
        image = apply(v) * (size / trace) + v
        return image - vectors @ (vectors.T @ image)

    wanted = count
    while True:
        operator = symmetric_operator(size, deflated)
        found, directions = eigsh(operator, wanted, which="LA", v0=rng.normal(size=size), tol=1e-13)
        if values.size and found.max() <= values[0] + 1e-12 * values[-1]:
            break
        wanted = min(count, 2 * wanted) if values.size else 1
        values, vectors = np.append(values, found), np.hstack([vectors, directions])
        keep = np.argsort(values)[-count:]
        values, vectors = values[keep], vectors[:, keep]
        if count == 1:
            break
    return np.maximum(values - 1, 0) * (trace / size), vectors
